// Reconciler is a service to copy. It embeds the autopilot, which heals and balances
// the topics that it is given. It needs no disk: its journal and its state are Kafka
// topics, so any instance finishes what another began, and of several only one acts.
//
//	go run ./examples/reconciler --bootstrap-server HOSTS --topics 'orders*'
package main

import (
	"context"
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
	"github.com/kmove/kmove/reassign/autopilot"
	"github.com/kmove/kmove/reassign/connect"
	"github.com/kmove/kmove/throttle"
)

// serve looks after the topics until ctx ends. Copies then in flight stay throttled, for the next instance to finish.
func serve(ctx context.Context, kafka reassign.Admin, store autopilot.Store, topics []string, rate throttle.Rate, every time.Duration) error {
	pilot, err := autopilot.New(kafka, autopilot.Config{
		Settings: autopilot.Settings{Topics: plan.Scope{Include: topics}, Balance: plan.ByCount | plan.ByTopics, Settle: every},
		Store:    store,
		Throttle: throttle.At(rate),
		Interval: every,
		Logger:   slog.Default(),
	})
	if err != nil {
		return err
	}
	return pilot.Run(ctx)
}

func main() {
	bootstrap := flag.String("bootstrap-server", "", "the cluster's `hosts`")
	properties := flag.String("command-config", "", "a `file` of Java client properties, for TLS and SASL")
	topics := flag.String("topics", "", "the topics to look after, as names or `patterns` with commas between")
	journal := flag.String("journal-topic", "kmove-journal", "the `topic` that records the runs; the state is in a second one, which ends in -autopilot")
	rate := flag.Int64("throttle", int64(50*throttle.MiBps), "`bytes` per second for each broker")
	every := flag.Duration("every", 10*time.Minute, "the time between two passes")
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
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err = serve(ctx, reassign.Kafka(client), autopilot.TopicStore(*journal, options...), strings.Split(*topics, ","), throttle.Rate(*rate), *every)
	stop()
	if client.Close(); err != nil {
		log.Fatal(err)
	}
}
