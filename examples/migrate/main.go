// Migrate is a migration script to copy. It raises a topic's replication factor
// to three and then retires a disk, as one plan in which nothing is copied twice.
//
//	go run ./examples/migrate --bootstrap-server HOSTS --topic orders --broker 1 --dir /data2/kafka
//
// If it is stopped, run it again: it finishes the run in its journal.
package main

import (
	"context"
	"flag"
	"fmt"
	"log"
	"log/slog"
	"os"
	"slices"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/kmove/kmove/logdir"
	"github.com/kmove/kmove/plan"
	"github.com/kmove/kmove/reassign"
	"github.com/kmove/kmove/reassign/connect"
	"github.com/kmove/kmove/throttle"
)

// migration plans each step against the cluster as the step before leaves it.
func migration(c plan.Cluster, topic string, retired logdir.Dir) (plan.Plan, error) {
	// A snapshot is plain data. Cordoning the disk in a copy keeps new replicas off it.
	c = c.Clone()
	broker, _ := c.Broker(retired.Broker)
	if i := slices.IndexFunc(broker.LogDirs, func(d plan.LogDir) bool { return d.Path == retired.Path }); i >= 0 {
		broker.LogDirs[i].Cordoned = true
	}

	c.Rules.MaxDiskFill = 0.85 // for both planners
	raise, err := plan.AddReplicas(c, plan.ReplicaOptions{Factor: 3, Topics: plan.Scope{Include: []string{topic}}})
	if err != nil {
		return plan.Plan{}, err
	}
	retire, err := logdir.Empty(c.After(raise), logdir.EmptyOptions{Dirs: []logdir.Dir{retired}})
	if err != nil {
		return plan.Plan{}, err
	}
	return raise.Then(retire)
}

func migrate(ctx context.Context, kafka reassign.Admin, cfg reassign.Config, topic string, retired logdir.Dir) error {
	// Once a run is through, planning again finds nothing to do.
	_, err := reassign.New(kafka, cfg).Reconcile(ctx, func(c plan.Cluster) (plan.Plan, error) {
		p, err := migration(c, topic, retired)
		if err == nil && len(p.Shortfalls) > 0 {
			err = fmt.Errorf("the migration cannot be done in full:\n%v", p)
		}
		return p, err
	})
	return err
}

func main() {
	bootstrap := flag.String("bootstrap-server", "", "the cluster's `hosts`")
	properties := flag.String("command-config", "", "a `file` of Java client properties, for TLS and SASL")
	topic := flag.String("topic", "", "the topic that gets three replicas")
	broker := flag.Int("broker", -1, "the broker whose disk is retired")
	dir := flag.String("dir", "", "the log dir on that disk")
	journal := flag.String("journal", "migrate.journal", "the `file` that records the run")
	if flag.Parse(); *topic == "" || *broker < 0 || *dir == "" || flag.NArg() > 0 {
		flag.Usage()
		os.Exit(2)
	}

	// In your own program, use the franz-go client that you have.
	options, err := connect.Options(*bootstrap, *properties)
	if err != nil {
		log.Fatal(err)
	}
	client, err := kgo.NewClient(options...)
	if err != nil {
		log.Fatal(err)
	}
	defer client.Close()

	cfg := reassign.Config{Throttle: throttle.At(50 * throttle.MiBps), Journal: reassign.FileJournal(*journal), Logger: slog.Default()}
	if err := migrate(context.Background(), reassign.Kafka(client), cfg, *topic, logdir.Dir{Broker: int32(*broker), Path: *dir}); err != nil {
		log.Fatal(err)
	}
	log.Printf("%q has three replicas, and %q of broker %d is empty", *topic, *dir, *broker)
}
