// Package admintest is the one suite that every [admin.Driver] must pass. It
// runs on the simulator and on real Kafka, so that what holds in offline tests
// holds on a cluster.
package admintest

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/kmove/kmove/internal/admin"
	"github.com/kmove/kmove/plan"
	"github.com/kmove/kmove/throttle"
)

// Topic is a topic that a check starts from.
type Topic struct {
	// Replicas holds the brokers of each partition.
	Replicas [][]int32
	// Size is about that of each partition.
	Size plan.Bytes
}

// Cluster is a cluster under test. It has the brokers 1 to 4, all up, each with
// a rack and two log dirs.
type Cluster struct {
	Driver admin.Driver
	// Topics holds the names of the topics that were asked for, in order.
	Topics []string
	// Stop and Restart return once the other brokers know.
	Stop, Restart func(broker int32)
	// Write adds some records to each partition of a topic.
	Write func(topic string)
	// Consume starts a group that reads a topic from its start, and commits often.
	Consume func(group, topic string) (stop func())
	// Release is the Kafka that the cluster is or models, as major and minor.
	Release [2]int
	// ZooKeeper says that it is not in KRaft mode.
	ZooKeeper bool
}

// Run runs every check as a subtest, on a cluster from start.
func Run(t *testing.T, start func(t *testing.T, topics []Topic) Cluster) {
	for _, c := range slices.Concat(moveChecks, configChecks, dirChecks, topicChecks, loadChecks, outageChecks) {
		t.Run(c.name, func(t *testing.T) {
			cluster := start(t, c.topics)
			// Unlike the test's own, this context lasts through its clean-up.
			c.run(&trial{T: t, Cluster: cluster, d: cluster.Driver, ctx: context.WithoutCancel(t.Context())})
		})
	}
}

type check struct {
	name   string
	topics []Topic
	run    func(*trial)
}

// bulk is the size of a partition whose copy a throttle can hold up.
const bulk = 512 * plan.KiB

func on(size plan.Bytes, replicas ...[]int32) Topic { return Topic{replicas, size} }

func list(brokers ...int32) []int32 { return brokers }

// trial is one check on one cluster.
type trial struct {
	*testing.T
	Cluster
	d   admin.Driver
	ctx context.Context
}

func (t *trial) since(major, minor int) bool {
	return slices.Compare(t.Release[:], []int{major, minor}) >= 0
}

func (t *trial) id(topic int, partition int32) plan.PartitionID {
	return plan.PartitionID{Topic: t.Topics[topic], Partition: partition}
}

func (t *trial) ok(errs ...error) {
	t.Helper()
	if err := errors.Join(errs...); err != nil {
		t.Fatal(err)
	}
}

// gives checks the results of a request, of which nil stands for success.
func (t *trial) gives(what string, got []error, want ...error) {
	t.Helper()
	if !slices.EqualFunc(got, want, errors.Is) {
		t.Errorf("%s gave %v, want %v", what, got, want)
	}
}

// await waits, by the cluster's clock, until look returns want.
func (t *trial) await(what, want string, look func() string) {
	t.Helper()
	for began := t.d.Now(); ; {
		got := look()
		if got == want {
			return
		}
		if t.d.Now().Sub(began) > 45*time.Second {
			t.Fatalf("%s is %q, want %q", what, got, want)
		}
		t.pause(25 * time.Millisecond)
	}
}

func (t *trial) pause(d time.Duration) {
	t.Helper()
	t.ok(t.d.Sleep(t.ctx, d))
}

func (t *trial) partition(id plan.PartitionID) admin.Partition {
	t.Helper()
	view, err := t.d.Partitions(t.ctx, []plan.PartitionID{id})
	t.ok(err)
	return view.Partitions[0]
}

// becomes waits until a partition reads as in "[4 2 1] +[4] -[1] leader 1 isr [1 2]".
// The ISR of a partition without a leader is left out: it differs by release.
func (t *trial) becomes(id plan.PartitionID, want string) {
	t.Helper()
	t.await(id.String(), want, func() string {
		p := t.partition(id)
		if p.Err != nil {
			return "unknown"
		}
		text := fmt.Sprint(p.Replicas)
		if len(p.Adding)+len(p.Removing) > 0 {
			text += fmt.Sprintf(" +%v -%v", p.Adding, p.Removing)
		}
		if p.Leader == plan.NoLeader {
			return text + " no leader"
		}
		return fmt.Sprintf("%s leader %d isr %v", text, p.Leader, slices.Sorted(slices.Values(p.ISR)))
	})
}

// stays checks that a partition has come to read as want, and still does a little later.
func (t *trial) stays(id plan.PartitionID, want string) {
	t.Helper()
	t.becomes(id, want)
	t.pause(500 * time.Millisecond)
	t.becomes(id, want)
}

func (t *trial) move(id plan.PartitionID, replicas ...int32) {
	t.Helper()
	t.ok(t.d.Reassign(t.ctx, []admin.Target{{Partition: id, Replicas: replicas}})...)
}

func (t *trial) cancel(id plan.PartitionID) []error {
	return t.d.Reassign(t.ctx, []admin.Target{{Partition: id, Cancel: true}})
}

func (t *trial) elect(how admin.Election, ids ...plan.PartitionID) []error {
	return t.d.Elect(t.ctx, how, ids)
}

// config returns a config as "own VALUE", "inherited VALUE" or "absent".
func (t *trial) config(r admin.Resource, key string, from int32) string {
	t.Helper()
	report := t.d.Configs(t.ctx, []admin.ConfigQuery{{Resource: r, Keys: []string{key}, From: from}})[0]
	t.ok(report.Err)
	switch {
	case len(report.Entries) == 0:
		return "absent"
	case len(report.Entries) > 1 || report.Entries[0].Key != key:
		return fmt.Sprint(report.Entries)
	case report.Entries[0].Own:
		return "own " + report.Entries[0].Value
	}
	return "inherited " + report.Entries[0].Value
}

// set sets a config, waits until the brokers show it, and returns the function
// that deletes it, which also runs when the check ends.
func (t *trial) set(r admin.Resource, key, value string) (unset func()) {
	t.Helper()
	write := func(w admin.ConfigWrite) {
		t.Helper()
		t.ok(t.d.AlterConfigs(t.ctx, []admin.ConfigWrite{w})...)
		view, err := t.d.Partitions(t.ctx, nil)
		t.ok(err)
		for _, from := range view.Live {
			t.await(key+" shown", "true", func() string { return fmt.Sprint((t.config(r, key, from) == "own "+value) != w.Delete) })
		}
	}
	write(admin.ConfigWrite{Resource: r, Key: key, Value: value})
	unset = func() { write(admin.ConfigWrite{Resource: r, Key: key, Delete: true}) }
	if r.Topic == "" {
		t.Cleanup(unset)
	}
	return unset
}

// hold all but stops the copies of the first topic's partitions to broker 4, until release.
func (t *trial) hold() (release func()) {
	t.Helper()
	t.set(admin.Resource{Topic: t.Topics[0]}, throttle.InListConfig, "*")
	return t.set(admin.Resource{Broker: 4}, throttle.InRateConfig, "1")
}

// holding returns a broker's dirs, and what it holds of a partition.
func (t *trial) holding(broker int32, id plan.PartitionID) ([]admin.Dir, admin.Replica) {
	t.Helper()
	report := t.d.LogDirs(t.ctx, []admin.DirQuery{{Broker: broker, Partitions: []plan.PartitionID{id}}})[0]
	t.ok(report.Err)
	return report.Dirs, report.Replicas[0]
}

// liesIn waits until a replica is in dir, and on its way to future.
func (t *trial) liesIn(broker int32, id plan.PartitionID, dir, future string) {
	t.Helper()
	t.await(fmt.Sprintf("%v on %d", id, broker), dir+" > "+future, func() string {
		_, r := t.holding(broker, id)
		return r.Dir + " > " + r.FutureDir
	})
}
