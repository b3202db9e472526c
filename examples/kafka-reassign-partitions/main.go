// Command kafka-reassign-partitions stands in for Kafka's
// kafka-reassign-partitions.sh: it takes the same flags and files, and prints
// the same lines with the same exit codes. Like that tool it keeps no state, so
// either can verify or cancel what the other started.
//
// docs/stock-tool.md lists the deliberate differences.
package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/kmove/kmove/internal/kafka"
	"github.com/kmove/kmove/plan"
	"github.com/kmove/kmove/reassign"
	"github.com/kmove/kmove/reassign/connect"
)

const (
	// version names the release of Kafka whose tool this one matches.
	version = "4.4.0 (kmove)"
	// patience bounds a wait for the cluster to show a change.
	patience = time.Minute
	// pause is the time between two looks during such a wait.
	pause = 100 * time.Millisecond
)

func main() { os.Exit(run(context.Background(), os.Args[1:], os.Stdout, os.Stderr)) }

// tool is one call of the program.
type tool struct {
	options
	// out takes the stock tool's lines, errors included. Whatever it would not
	// have said goes to notes, where scripts do not look.
	out, notes io.Writer
	// kafka and driver are one cluster. The driver takes the requests that the stock
	// tool sends as they are, with none of the pacing and clean-up of a reassign.Runner.
	kafka  reassign.Admin
	driver *kafka.Driver
}

// bareError is a failure that the stock tool prints without "Error: " in front.
type bareError string

func (e bareError) Error() string { return string(e) }

// stockf returns a failure in the stock tool's words, capitals and all.
func stockf(format string, args ...any) error { return fmt.Errorf(format, args...) }

// run returns the exit code.
func run(ctx context.Context, args []string, stdout, stderr io.Writer) int {
	opts, err := parse(args)
	if err == nil {
		err = (&tool{options: opts, out: stdout, notes: stderr}).do(ctx)
	}
	switch {
	case err == nil:
		return 0
	case errors.As(err, new(usageError)):
		fmt.Fprintf(stderr, "%v\n%s", err, usage())
	case errors.As(err, new(bareError)):
		fmt.Fprintln(stdout, err)
	default:
		fmt.Fprintln(stdout, "Error:", err)
	}
	return 1
}

func (t *tool) do(ctx context.Context) error {
	if t.has(flagVersion) {
		fmt.Fprintln(t.out, version)
		return nil
	}
	for _, arg := range t.strays {
		t.notef("ignoring %q, which follows no option that takes a value", arg)
	}
	opts, err := connect.Options(t.values[flagServer]+t.values[flagController], t.values[flagConfig])
	if err != nil {
		return err
	}
	// Brokers' quotas and audit logs know the tool by this name.
	opts = append([]kgo.Opt{kgo.ClientID("reassign-partitions-tool")}, opts...)
	client, err := kgo.NewClient(opts...)
	if err != nil {
		return err
	}
	defer client.Close()
	t.driver = kafka.New(client)
	t.kafka = t.driver

	var target plan.Assignment
	if t.has(flagFile) {
		if target, err = readTarget(t.values[flagFile]); err != nil {
			return err
		}
	}
	switch {
	case t.has(flagController):
		return t.throughController(ctx, client, opts, target)
	case t.has(flagGenerate):
		return t.generate(ctx)
	case t.has(flagExecute):
		return t.execute(ctx, target)
	case t.has(flagVerify):
		return t.verify(ctx, target)
	case t.has(flagCancel):
		return t.cancel(ctx, target)
	}
	return t.list(ctx)
}

func (t *tool) notef(format string, args ...any) {
	fmt.Fprintf(t.notes, "Note: "+format+"\n", args...)
}

// state is a snapshot with its partitions at hand by name.
type state struct {
	plan.Cluster
	byID map[plan.PartitionID]plan.Partition
}

func newState(c plan.Cluster) state {
	s := state{c, make(map[plan.PartitionID]plan.Partition, len(c.Partitions))}
	for _, p := range c.Partitions {
		s.byID[p.ID()] = p
	}
	return s
}

func (t *tool) look(ctx context.Context) (state, error) {
	c, err := reassign.Snapshot(ctx, t.kafka)
	return newState(c), err
}

func (s state) live(broker int32) bool {
	b, ok := s.Broker(broker)
	return ok && !b.Offline
}

// hasTopic goes by partition 0, which every topic has.
func (s state) hasTopic(name string) bool {
	_, ok := s.byID[plan.PartitionID{Topic: name}]
	return ok
}

// await calls done until it says so or fails, and reports false if time runs out first.
func await(ctx context.Context, limit time.Duration, done func() (bool, error)) (bool, error) {
	for began := time.Now(); ; {
		if ok, err := done(); ok || err != nil || time.Since(began) >= limit {
			return ok, err
		}
		select {
		case <-ctx.Done():
			return false, ctx.Err()
		case <-time.After(pause):
		}
	}
}
