// Quickstart spreads a cluster's partitions onto its new brokers.
//
//	go run ./examples/quickstart                                    # in memory
//	go run ./examples/quickstart --bootstrap-server HOSTS           # plan for a real cluster
//	go run ./examples/quickstart --bootstrap-server HOSTS --apply   # and change it
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"os/signal"
	"syscall"

	"github.com/cheggaaa/pb/v3"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/kmove/kmove/plan"
	"github.com/kmove/kmove/plan/plantest"
	"github.com/kmove/kmove/plan/report"
	"github.com/kmove/kmove/reassign"
	"github.com/kmove/kmove/reassign/connect"
	"github.com/kmove/kmove/reassign/reassigntest"
	"github.com/kmove/kmove/throttle"
)

// rebalance is the whole job: look, plan, show, apply. It is the same for a
// real cluster and for one in memory.
func rebalance(ctx context.Context, out io.Writer, kafka reassign.Admin, apply bool) error {
	cluster, err := reassign.Snapshot(ctx, kafka)
	if err != nil {
		return err
	}
	p, err := plan.Generate(cluster, plan.Options{})
	if err != nil {
		return err
	}
	if err := report.Bars(out, cluster, cluster.After(p)); err != nil {
		return err
	}
	fmt.Fprintf(out, "\n%v\n\n", p)
	if p.Empty() {
		return nil
	}
	if !apply {
		fmt.Fprintln(out, "The cluster was not changed. Add --apply to carry out the plan.")
		return nil
	}

	executor := reassign.New(kafka, reassign.Config{
		Throttle: throttle.At(50 * throttle.MiBps),
		OnStatus: progressBar(out),
	})
	status, err := executor.Apply(ctx, p)
	if ctx.Err() != nil && !status.Ended {
		// With no journal to resume from, leave nothing in flight and no throttle behind.
		_, err = executor.Cancel(context.WithoutCancel(ctx), p)
		return errors.Join(errors.New("interrupted, and cancelled what was in flight"), err)
	}
	if err != nil {
		return err
	}
	fmt.Fprintln(out, "Done:", status)
	return nil
}

// grown is a cluster that has just gone from three brokers to six.
const grown = `
	broker 1..6 rack=a,b,c
	orders-0..23   1..3 rf=3 size=4GiB
	clicks-0..11   1..3 rf=2 size=10GiB
	payments-0..5  1..3 rf=3 size=1GiB
`

func run(ctx context.Context, out io.Writer, bootstrap, properties string, apply bool) error {
	if bootstrap == "" && properties == "" {
		cluster, err := plantest.Parse(grown)
		if err != nil {
			return err
		}
		kafka, err := reassigntest.New(cluster, reassigntest.Options{})
		if err != nil {
			return err
		}
		fmt.Fprint(out, "A cluster in memory, with virtual time, has grown from three brokers to six.\n\n")
		return rebalance(ctx, out, kafka, true)
	}

	// In your own program, use the franz-go client that you have.
	options, err := connect.Options(bootstrap, properties)
	if err != nil {
		return err
	}
	client, err := kgo.NewClient(options...)
	if err != nil {
		return err
	}
	defer client.Close()
	return rebalance(ctx, out, reassign.Kafka(client), apply)
}

// progressBar redraws one line on a terminal, and elsewhere prints one for each quarter of the way.
func progressBar(out io.Writer) func(reassign.Status) {
	bar := pb.ProgressBarTemplate(`{{bar . "|" "█" "█" "░" "|"}} {{string . "copied"}}`).New(0).SetWriter(out).SetWidth(56).Set(pb.Static, true).Start()
	shown := int64(-1)
	return func(s reassign.Status) {
		all := s.BytesDone + s.BytesLeft
		bar.SetTotal(int64(all)).SetCurrent(int64(s.BytesDone)).Set("copied", fmt.Sprintf("%v of %v", s.BytesDone, all))
		if s.Ended {
			bar.Finish()
		}
		if bar.GetBool(pb.Terminal) {
			bar.Write()
		} else if quarter := 4 * bar.Current() / max(1, bar.Total()); quarter > shown {
			shown = quarter
			fmt.Fprintln(out, bar)
		}
	}
}

func main() {
	bootstrap := flag.String("bootstrap-server", "", "plan for the real cluster at these `hosts`")
	properties := flag.String("command-config", "", "a `file` of Java client properties, for TLS and SASL")
	apply := flag.Bool("apply", false, "change the real cluster")
	if flag.Parse(); flag.NArg() > 0 {
		flag.Usage()
		os.Exit(2)
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop) // a second signal kills
	if err := run(ctx, os.Stdout, *bootstrap, *properties, *apply); err != nil {
		fmt.Fprintln(os.Stderr, "quickstart:", err)
		os.Exit(1)
	}
}
