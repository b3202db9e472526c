// Reconciler is a service to copy. It keeps a cluster balanced, and needs no disk:
// its journal is a Kafka topic, so any instance finishes what another began, and
// of several instances only one runs a plan at a time.
//
//	go run ./examples/reconciler --bootstrap-server HOSTS --topics 'orders*'
package main

import (
	"context"
	"errors"
	"flag"
	"log"
	"log/slog"
	"os"
	"os/signal"
	"strings"
	"syscall"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/kmove/kmove/plan"
	"github.com/kmove/kmove/reassign"
	"github.com/kmove/kmove/reassign/connect"
	"github.com/kmove/kmove/throttle"
)

// reconcile finishes the run in the journal, if there is one, and then plans and runs the next.
func reconcile(ctx context.Context, kafka reassign.Admin, cfg reassign.Config, want plan.Options) error {
	_, err := reassign.New(kafka, cfg).Reconcile(ctx, func(c plan.Cluster) (plan.Plan, error) {
		p, err := plan.Generate(c, want)
		if err == nil {
			cfg.Logger.Info("planned", "changes", len(p.Changes), "copies", p.Cost().Bytes, "shortfalls", len(p.Shortfalls))
		}
		return p, err
	})
	return err
}

// serve reconciles until ctx ends. Copies then in flight stay throttled, for the next instance to finish.
func serve(ctx context.Context, kafka reassign.Admin, cfg reassign.Config, want plan.Options, every time.Duration) {
	for ctx.Err() == nil {
		switch err := reconcile(ctx, kafka, cfg, want); {
		case errors.Is(err, reassign.ErrBusy):
			cfg.Logger.Info("another instance is at work")
		case err != nil && ctx.Err() == nil:
			cfg.Logger.Error("will try again", "error", err)
		}
		select {
		case <-ctx.Done():
		case <-time.After(every):
		}
	}
}

func main() {
	bootstrap := flag.String("bootstrap-server", "", "the cluster's `hosts`")
	properties := flag.String("command-config", "", "a `file` of Java client properties, for TLS and SASL")
	topics := flag.String("topics", "", "the topics to keep balanced, as names or `patterns` with commas between")
	journal := flag.String("journal-topic", "kmove-journal", "the `topic` that records the runs")
	rate := flag.Int64("throttle", int64(50*throttle.MiBps), "`bytes` per second for each broker")
	every := flag.Duration("every", 10*time.Minute, "the pause between two passes")
	if flag.Parse(); *topics == "" || *rate <= 0 || *every <= 0 || flag.NArg() > 0 {
		flag.Usage()
		os.Exit(2)
	}

	// In your own program, use the franz-go options that you have.
	options, err := connect.Options(*bootstrap, *properties)
	if err != nil {
		log.Fatal(err)
	}
	client, err := kgo.NewClient(options...)
	if err != nil {
		log.Fatal(err)
	}
	defer client.Close()

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	cfg := reassign.Config{
		Throttle: throttle.At(throttle.Rate(*rate)),
		Journal:  reassign.TopicJournal(*journal, options...),
		Logger:   slog.Default(),
	}
	// Sizes drift all the time and counts do not, so balancing counts comes to rest.
	want := plan.Options{Topics: plan.Scope{Include: strings.Split(*topics, ",")}, Balance: plan.ByCount | plan.ByTopics, MaxDiskFill: 0.85}
	serve(ctx, reassign.Kafka(client), cfg, want, *every)
}
