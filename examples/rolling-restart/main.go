// Rolling-restart restarts a cluster's brokers in the fewest safe waves, with a
// command of your own.
//
//	go run ./examples/rolling-restart --bootstrap-server HOSTS -- ./restart-brokers.sh --env prod
//
// The ids of a wave's brokers are added to the command's arguments, and no shell
// sees them. The command must stop those brokers and start them again, and also
// start one that is down. If this program is stopped, run it again: it goes on from
// its journal, and ends with the leaders that the first run began with.
package main

import (
	"bytes"
	"context"
	"flag"
	"fmt"
	"log"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/kmove/kmove/plan"
	"github.com/kmove/kmove/plan/format"
	"github.com/kmove/kmove/reassign"
	"github.com/kmove/kmove/reassign/connect"
)

// command returns a Restart function that runs a program. The program is left to
// finish if the restart is interrupted, since one that is cut short may leave
// brokers down.
func command(program string, args ...string) func(context.Context, []int32) error {
	return func(_ context.Context, brokers []int32) error {
		all := slices.Clone(args)
		for _, id := range brokers {
			all = append(all, strconv.Itoa(int(id)))
		}
		cmd := exec.Command(program, all...)
		cmd.Stdout, cmd.Stderr = os.Stderr, os.Stderr
		return cmd.Run()
	}
}

// ids parses a flag's list of broker ids.
func ids(into *[]int32) func(string) error {
	return func(list string) error {
		for text := range strings.SplitSeq(list, ",") {
			id, err := strconv.ParseUint(strings.TrimSpace(text), 10, 31)
			if err != nil {
				return fmt.Errorf("%q is no broker id", text)
			}
			*into = append(*into, int32(id))
		}
		return nil
	}
}

// rulesFile reads the rules in a flag's file.
func rulesFile(into *plan.Rules) func(string) error {
	return func(path string) error {
		text, err := os.ReadFile(path)
		if err == nil {
			*into, err = format.ReadRules(bytes.NewReader(text))
		}
		return err
	}
}

// dial connects to a cluster. In your own program, use the franz-go client that you have.
func dial(bootstrap, properties string) reassign.Admin {
	options, err := connect.Options(bootstrap, properties)
	if err != nil {
		log.Fatal(err)
	}
	client, err := kgo.NewClient(options...)
	if err != nil {
		log.Fatal(err)
	}
	return reassign.Kafka(client)
}

func main() { run(os.Args[1:], dial) }

// run carries out a command line, and exits if that fails.
func run(args []string, dial func(bootstrap, properties string) reassign.Admin) {
	flags := flag.NewFlagSet("rolling-restart", flag.ExitOnError)
	restart := reassign.RollingRestart{OnEvent: func(e reassign.Event) { log.Print(e.Detail) }}
	bootstrap := flags.String("bootstrap-server", "", "the cluster's `hosts`; name some in different racks")
	properties := flags.String("command-config", "", "a `file` of Java client properties, for TLS and SASL")
	journal := flags.String("journal", "restart.journal", "the `file` that records the restart")
	cancel := flags.Bool("cancel", false, "give up the restart in the journal, and put the leaders back")
	flags.Func("brokers", "the `ids` to restart, such as 1,2,3 (default: all)", ids(&restart.Waves.Brokers))
	flags.Func("apart", "`ids` of which no two may be down together, such as brokers that are also controllers", ids(&restart.Waves.Apart))
	flags.Func("rules", "a JSON rules `file`; if it gives capacities, the load is measured before each wave", rulesFile(&restart.Rules))
	flags.IntVar(&restart.Waves.MaxBrokers, "max-brokers", 0, "the most brokers in a wave (default: no limit)")
	flags.IntVar(&restart.Waves.MinISR, "min-isr", 0, "keep this many replicas in sync, even where a topic asks for fewer (default: 2, where the racks allow)")
	flags.DurationVar(&restart.Settle, "settle", reassign.DefaultSettle, "how long restarted brokers must stay in sync")
	flags.BoolVar(&restart.AcceptUnprotected, "accept-unprotected", false, "go on although some partitions have no replica to spare")
	flags.Usage = func() {
		fmt.Fprintln(os.Stderr, "usage: rolling-restart --bootstrap-server HOSTS [flags] -- COMMAND [ARGS...]")
		flags.PrintDefaults()
	}
	if err := flags.Parse(args); err != nil || *bootstrap == "" && *properties == "" || flags.NArg() == 0 && !*cancel {
		flags.Usage()
		os.Exit(2)
	}
	restart.Journal = reassign.FileJournal(*journal)
	kafka := dial(*bootstrap, *properties)
	if slices.ContainsFunc(restart.Rules.Brokers, func(r plan.BrokerRule) bool { return r.Limits != plan.Limits{} }) {
		restart.Meter.Sources = []reassign.LoadSource{reassign.Sampler{Admin: kafka}}
	}

	if *cancel {
		if err := restart.Cancel(context.Background(), kafka); err != nil {
			log.Fatal(err)
		}
		log.Print("the restart is cancelled, and the leaders are as they were")
		return
	}
	// A misspelt command should fail before any leader has moved.
	program, err := exec.LookPath(flags.Arg(0))
	if err != nil {
		log.Fatal(err)
	}
	restart.Restart = command(program, flags.Args()[1:]...)
	if err := restart.Run(context.Background(), kafka); err != nil {
		log.Fatalf("%v\nPut that right and run this again, or give up with --cancel. Harm that no order avoids takes --accept-unprotected.", err)
	}
	log.Print("the restart is complete")
}
