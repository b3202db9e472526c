package e2e

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/kmove/kmove/internal/admin"
	"github.com/kmove/kmove/internal/journal"
	"github.com/kmove/kmove/internal/kafkatest"
	"github.com/kmove/kmove/internal/launch"
	"github.com/kmove/kmove/plan"
	"github.com/kmove/kmove/reassign"
	"github.com/kmove/kmove/throttle"
)

// The steps share a cluster that has never had a transaction, and leave it broken.
func TestFirstJournalOutagesAndAFailedDisk(t *testing.T) {
	k := kafkatest.Dedicated(t, launch.Config{Brokers: 4, Racks: []string{"a", "b", "c"}})
	ctx, kafka, seeds := t.Context(), reassign.Kafka(k.Client()), kgo.SeedBrokers(k.Cluster.Addrs()...)
	snapshot := func() plan.Cluster {
		c, err := reassign.Snapshot(ctx, kafka)
		kafkatest.Must(t, err)
		return c
	}
	topic := k.Topic([][]int32{{1, 2}})
	k.Fill(topic, 100_000)

	// Broker 2 is alone in its rack, so Kafka gives it a replica of every new partition.
	drain, err := plan.Drain(snapshot(), plan.DrainOptions{Brokers: []int32{2}})
	kafkatest.Must(t, err)
	first := reassign.TopicJournal("first", seeds)
	if err := first.(journal.Preparer).Prepare(ctx, plan.Plan{Drained: []int32{1, 2, 3, 4}}); !errors.Is(err, plan.ErrImpossible) || len(snapshot().Topics) > 1 {
		t.Errorf("with no room for the transaction log, Prepare gave %v and left %v", err, snapshot().Topics)
	}
	_, err = reassign.New(kafka, reassign.Config{Throttle: throttle.At(10 * throttle.MiBps), Journal: first}).Apply(ctx, drain)
	kafkatest.Must(t, err)
	c := snapshot()
	if len(c.Topics) != 3 || slices.ContainsFunc(c.Partitions, func(p plan.Partition) bool { return p.To().Has(2) }) {
		t.Errorf("after the drain the partitions are %+v", c.Partitions)
	}

	if k.Cluster.Version.AtLeast(4, 0) {
		topicThatRefusesConfigsFailsAlone(t, k)
	}

	// With two brokers down, a new journal still gets three replicas.
	strayed := k.Topic([][]int32{{1, 4}})
	k.Fill(strayed, 100_000)
	k.Stop(3)
	k.Stop(4)
	kafkatest.Must(t, reassign.TopicJournal("second", seeds).(journal.Preparer).Prepare(ctx, plan.Plan{}))
	if p, _ := snapshot().Partition("second", 0); len(p.Replicas) != 3 {
		t.Errorf("the journal made during an outage is %+v", p)
	}
	if k.Cluster.Version.ZooKeeper() {
		return // the rest is about KRaft
	}

	// A replica that leaves an offline broker becomes a directory that no request shows.
	kafkatest.Must(t, k.Reassign(strayed, 0, 1, 2))
	kafkatest.Eventually(t, func(ctx context.Context) error {
		moves, err := kafka.Driver().Reassignments(ctx)
		if len(moves) > 0 {
			return errors.New("the move is in flight")
		}
		return err
	})
	k.Restart(4)
	if found, _ := filepath.Glob(filepath.Join(filepath.Dir(k.Cluster.LogDirs(4)[0]), "*", strayed+"-0*-stray")); len(found) != 1 {
		t.Errorf("the stray directories are %q, against the warning %q", found, admin.StrayWarning(4))
	}
	t.Logf("the snapshot's strays are %+v", snapshot().Strays)

	// A disk fails under a live broker.
	dir, id := k.Cluster.LogDirs(4)[1], plan.PartitionID{Topic: k.Topic([][]int32{{1, 4}})}
	kafkatest.Must(t, kafka.Driver().MoveDirs(ctx, []admin.DirMove{{Partition: id, Broker: 4, Dir: dir}})[0])
	await := func(ok func(plan.Partition) bool) {
		kafkatest.Eventually(t, func(context.Context) error {
			if p, _ := snapshot().Partition(id.Topic, 0); !ok(p) {
				return fmt.Errorf("the partition is %+v", p)
			}
			return nil
		})
	}
	await(func(p plan.Partition) bool { return p.To().Dir(4) == dir })
	kafkatest.Must(t, errors.Join(os.Rename(dir, dir+".failed"), os.WriteFile(dir, nil, 0o600)))
	await(func(p plan.Partition) bool { return slices.Equal(p.Offline, []int32{4}) })
}

// The controller validates a topic's configs together with its own static defaults.
// A new default can so make it refuse every change to the topic (KAFKA-19851).
func topicThatRefusesConfigsFailsAlone(t *testing.T, k *kafkatest.Kafka) {
	t.Helper()
	refusing := k.Topic([][]int32{{1, 4}}, "min.compaction.lag.ms=9000000")
	m := newMigration(t, k, 10_000, [][]int32{{1, 4}})
	file := filepath.Join(k.Cluster.LogDirs(1)[0], "..", "..", "controller", "server.properties")
	properties, err := os.ReadFile(file)
	kafkatest.Must(t, err)
	kafkatest.Must(t, os.WriteFile(file, append(properties, "\nlog.cleaner.max.compaction.lag.ms=8000000\n"...), 0o600))
	kafkatest.Must(t, k.Cluster.RestartController(t.Context()))

	to := plan.Placement{Replicas: []int32{1, 3}}
	p := m.planned(plan.Assign(m.snapshot(), plan.Assignment{m.id(0): to, {Topic: refusing}: to}))
	status, err := m.runner(reassign.Config{Throttle: throttle.At(brisk)}).Apply(t.Context(), p)
	if !errors.Is(err, reassign.ErrIncomplete) || !strings.Contains(err.Error(), refusing) || status.Done != 1 || status.Failed != 1 || len(status.Owed) > 0 {
		t.Fatalf("it ended as %v, owing %v: %v", status, status.Owed, err)
	}
	k.AwaitReplicas(m.topic, [][]int32{{1, 3}})
	k.AwaitReplicas(refusing, [][]int32{{1, 4}})
	k.AwaitConfigs(m.found)
}
