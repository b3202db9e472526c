// Sandbox starts a throwaway Kafka cluster on this machine, to try kmove on.
//
//	go run ./examples/sandbox --brokers 4
//
// It puts a few topics and some 100 MB of records on all brokers but the last,
// prints the bootstrap address on standard output, and runs until SIGINT or
// SIGTERM, when it deletes its data. It needs Java 17, and Maven to fetch Kafka
// the first time unless KAFKA_HOME names an unpacked release.
//
// If it was started with --socket FILE, other calls can hurt and mend its brokers:
//
//	sandbox --socket FILE kill 3
//	sandbox --socket FILE start 3
//	sandbox --socket FILE restart 1 2
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"net"
	"os"
	"os/signal"
	"strings"
	"syscall"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/kmove/kmove/internal/launch"
)

const maxBrokers = 32 // each is a JVM of some 300 MB

func main() {
	brokers := flag.Int("brokers", 4, "how many brokers to start; the last one stays empty")
	racks := flag.String("racks", "", "racks to deal to the brokers in turn, such as a,b,c (default: a rack each)")
	socket := flag.String("socket", "", "the `file` through which other calls kill, start and restart brokers")
	flag.Parse()
	if flag.NArg() > 0 && *socket != "" {
		if order, ok := parseOrder(flag.Args()); ok {
			exitOn(order.send(*socket))
			return
		}
	}
	if flag.NArg() > 0 || *brokers < 2 || *brokers > maxBrokers {
		say(fmt.Sprintf("usage: sandbox [--brokers N] [--racks a,b,c] [--socket FILE], with N from 2 to %d", maxBrokers))
		say("and while that runs: sandbox --socket FILE kill|start|restart BROKER...")
		os.Exit(2)
	}
	signals := []os.Signal{os.Interrupt, syscall.SIGTERM}
	if !signal.Ignored(syscall.SIGHUP) { // as it is under nohup
		signals = append(signals, syscall.SIGHUP)
	}
	ctx, stop := signal.NotifyContext(context.Background(), signals...)
	err := run(ctx, launch.Config{Brokers: *brokers, Racks: rackNames(*racks, *brokers)}, *socket)
	stop()
	exitOn(err)
}

func exitOn(err error) {
	if err != nil && !errors.Is(err, context.Canceled) {
		say(err.Error())
		os.Exit(1)
	}
}

func say(message string) { fmt.Fprintln(os.Stderr, "sandbox:", message) }

// rackNames defaults to a rack for each broker, so that racks never stand in the way of an even spread.
func rackNames(list string, brokers int) []string {
	racks := strings.FieldsFunc(list, func(r rune) bool { return r == ',' || r == ' ' })
	if len(racks) == 0 {
		for id := 1; id <= brokers; id++ {
			racks = append(racks, fmt.Sprintf("rack%d", id))
		}
	}
	return racks
}

func run(ctx context.Context, config launch.Config, socket string) (err error) {
	var listener net.Listener
	if socket != "" {
		if listener, err = net.Listen("unix", socket); err != nil {
			return fmt.Errorf("%w; if no sandbox is running, delete that file or name another", err)
		}
		defer func() { err = errors.Join(err, listener.Close()) }()
	}
	kafka, err := launch.Install(ctx, say)
	if err != nil {
		return err
	}
	say(fmt.Sprintf("starting %d brokers of Kafka %s", config.Brokers, kafka.Version))
	cluster, err := kafka.Start(ctx, config)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, cluster.Close()) }()
	say("writing records")
	if err := seed(ctx, cluster); err != nil {
		return err
	}
	if listener != nil {
		if err := (remote{ctx, cluster}).serve(listener); err != nil {
			return err
		}
	}
	fmt.Println(cluster.Addrs()[0])
	say(fmt.Sprintf("ready, with broker %d empty; Ctrl-C stops it and deletes the data", config.Brokers))
	<-ctx.Done()
	return nil
}

// topics differ in size and shape, so that a plan has choices to make.
var topics = []struct {
	name                           string
	partitions, factor, totalBytes int
}{
	{"orders", 12, 3, 30e6},
	{"clicks", 12, 2, 55e6},
	{"payments", 6, 2, 15e6},
}

func seed(ctx context.Context, cluster *launch.Cluster) error {
	client, err := kgo.NewClient(append(launch.ProducerOptions(), kgo.SeedBrokers(cluster.Addrs()...))...)
	if err != nil {
		return err
	}
	defer client.Close()
	used := cluster.Brokers()
	used = used[:len(used)-1]
	next := 0
	for _, t := range topics {
		replicas, sizes := make([][]int32, t.partitions), make([]int, t.partitions)
		for p := range replicas {
			for r := range min(t.factor, len(used)) {
				replicas[p] = append(replicas[p], used[(next+r)%len(used)])
			}
			next++
			// From half the mean to one and a half times it.
			sizes[p] = t.totalBytes / t.partitions * (t.partitions - 1 + 2*p) / (2 * (t.partitions - 1))
		}
		if err := launch.CreateTopic(ctx, client, t.name, replicas, nil); err != nil {
			return err
		}
		if err := launch.Fill(ctx, client, t.name, sizes); err != nil {
			return err
		}
	}
	return nil
}
