package e2e

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/kmove/kmove/internal/kafkatest"
	"github.com/kmove/kmove/plan"
	"github.com/kmove/kmove/plan/resilience"
	"github.com/kmove/kmove/reassign"
)

// reorder gives a partition a new order and holds no election, so that its leader
// is not its preferred one.
func reorder(t *testing.T, k *kafkatest.Kafka, topic string, partition int32, replicas ...int32) {
	t.Helper()
	kafkatest.Must(t, k.Reassign(topic, partition, replicas...))
	k.Await(topic, func(p []kafkatest.Partition) bool { return slices.Equal(p[partition].Replicas, replicas) })
}

func TestWhatIfPredictsTheLeadersAfterAKill(t *testing.T) {
	k := kafkatest.Shared(t)
	topic := k.Topic([][]int32{{4, 1, 2}, {4, 3, 1}, {4, 2, 3}, {1, 4, 2}, {4, 1, 2}, {4, 2, 3}, {2, 3, 4}}, "min.insync.replicas=2")
	pair, solo := k.Topic([][]int32{{4, 3}}, "min.insync.replicas=2"), k.Topic([][]int32{{4}})
	// The order of the replicas decides, and not that of the ISR.
	reorder(t, k, topic, 4, 2, 1, 4)
	reorder(t, k, topic, 5, 3, 4, 2)
	reorder(t, k, topic, 6, 4, 3, 2)
	// A copy that is held back keeps its first replica out of sync.
	moving := k.Topic([][]int32{{4, 3, 2}}, "follower.replication.throttled.replicas=0:1", "leader.replication.throttled.replicas=*")
	k.Fill(moving, 8<<20)
	k.SetConfigs(kafkatest.OfBroker(1), "follower.replication.throttled.rate=1000")
	kafkatest.Must(t, k.Reassign(moving, 0, 1, 3, 2))
	k.Await(moving, func(p []kafkatest.Partition) bool { return len(p[0].Replicas) == 4 })

	c, err := reassign.Snapshot(t.Context(), reassign.Kafka(k.Client()))
	kafkatest.Must(t, err)
	o, err := resilience.WhatIf(c, resilience.Failure{Brokers: []int32{4}})
	kafkatest.Must(t, err)
	predicted := map[plan.PartitionID]int32{}
	for _, p := range c.Partitions {
		if !c.Topics[p.Topic].Internal {
			predicted[p.ID()] = p.CurrentLeader()
		}
	}
	for _, e := range o.Elections {
		if !c.Topics[e.Topic].Internal {
			predicted[e.ID()] = e.To
		}
	}

	k.Kill(4)
	found := map[plan.PartitionID]int32{}
	for _, name := range []string{topic, pair, solo, moving} {
		elected := func(all []kafkatest.Partition) bool {
			return !slices.ContainsFunc(all, func(p kafkatest.Partition) bool { return p.Leader == 4 })
		}
		for i, p := range k.Await(name, elected) {
			id := plan.PartitionID{Topic: name, Partition: int32(i)}
			found[id] = p.Leader
			offline := p.Leader == plan.NoLeader
			if o.Offline.Has(id) != offline || o.UnderMinISR.Has(id) != (!offline && len(p.ISR) < c.Topics[name].MinISR) {
				t.Errorf("%v is %+v, and the prediction was %v", id, p, o)
			}
		}
	}
	if diff := cmp.Diff(predicted, found); diff != "" {
		t.Errorf("leaders (-predicted +found):\n%s", diff)
	}
}

func TestTheCommandsAnswerQuestionsAboutALiveCluster(t *testing.T) {
	o := newOperator(t)
	topic := o.Topic([][]int32{{1, 2, 3}, {4, 3, 2}, {2, 3, 1}, {3, 4, 2}}, "min.insync.replicas=2")
	o.Fill(topic, 1<<20)
	load := o.Load(topic, 100_000)
	capacity := func(bytesPerSec int) string {
		return "--rules=" + kafkatest.File(t, fmt.Sprintf("kmove_rules: 1\nbrokers: [{capacity: {bytes_in_per_sec: %d, bytes_out_per_sec: %[1]d}}]", bytesPerSec))
	}
	small, large := capacity(1000), capacity(1<<30)

	// The capacities alone make it measure the load.
	o.expect(o.run(1, "kmove", "check", small).Stderr, "of traffic, above its capacity")
	o.expect(o.kmove("what-if", "--lose=4", "--sample=2s", small), fmt.Sprintf(`{"topic":%q,"partition":1,"from":4,"to":3}`, topic), `"overloaded":[3`)
	o.expect(o.kmove("what-if", "--each"), `{"racks":["a"]}`)
	o.expect(o.kmove("restart-waves"), `"waves":[[1,4],[2],[3]]`)

	// Brokers 1 and 4 share a rack, and one of them is enough.
	file := filepath.Join(t.TempDir(), "plan.json")
	o.expect(o.kmove("size", "--target=100%", "--sample=2s", large, "--plan", file), `"brokers":3,`, `"add":[]`)
	o.kmove("apply", "--throttle=20MiB", file)
	o.Await(topic, func([]kafkatest.Partition) bool {
		held := o.holding(topic)
		return held == [4]int{4, 4, 4, 0} || held == [4]int{0, 4, 4, 4}
	})
	load.Verify()
}

// watchISR reads a topic's ISRs until stop is called, which returns the smallest
// that it saw and how often it looked.
func watchISR(t *testing.T, k *kafkatest.Kafka, topic string) (stop func() (smallest, looks int)) {
	ctx, cancel := context.WithCancel(t.Context())
	driver := reassign.Kafka(k.Client()).Driver()
	var wg sync.WaitGroup
	smallest, looks := len(k.Cluster.Brokers()), 0
	wg.Go(func() {
		for ; ctx.Err() == nil; time.Sleep(100 * time.Millisecond) {
			c, err := driver.Metadata(ctx)
			for _, p := range c.Partitions {
				if err == nil && p.Topic == topic {
					smallest, looks = min(smallest, len(p.ISR)), looks+1
				}
			}
		}
	})
	return func() (int, int) {
		cancel()
		wg.Wait()
		return smallest, looks
	}
}

func TestRollingRestartLosesNothingAndEndsWithItsLeaders(t *testing.T) {
	k := kafkatest.Shared(t)
	topic := k.Topic([][]int32{{1, 2, 3}, {2, 3, 4}, {3, 1, 2}, {4, 3, 2}, {2, 1, 3}, {4, 2, 3}}, "min.insync.replicas=2")
	reorder(t, k, topic, 4, 1, 3, 2)
	reorder(t, k, topic, 5, 3, 4, 2)
	state := func() (leaders []string) {
		for _, p := range k.Partitions(topic) {
			leaders = append(leaders, fmt.Sprint(p.Leader, " of ", p.Replicas, " with ", len(p.ISR), " in sync"))
		}
		return leaders
	}
	began, load, stopWatching := state(), k.Load(topic, 30_000), watchISR(t, k, topic)

	interrupted := errors.New("interrupted")
	var (
		calls    [][]int32
		starting sync.WaitGroup
	)
	restart := reassign.RollingRestart{
		Journal: reassign.FileJournal(filepath.Join(t.TempDir(), "journal")),
		Settle:  time.Second,
		OnEvent: func(e reassign.Event) { t.Log(e) },
		// Earlier tests may have left internal topics with one replica.
		AcceptUnprotected: true,
		Restart: func(ctx context.Context, brokers []int32) error {
			starting.Wait()
			calls = append(calls, brokers)
			k.Await(topic, func(all []kafkatest.Partition) bool {
				return !slices.ContainsFunc(all, func(p kafkatest.Partition) bool { return slices.Contains(brokers, p.Leader) })
			})
			for _, id := range brokers {
				if len(calls) == 1 {
					// The metadata shows a killed broker as in sync for some seconds more.
					k.Cluster.Kill(id)
				} else if slices.Contains(k.Cluster.Running(), id) {
					k.Stop(id)
				}
			}
			if len(calls) == 2 {
				return interrupted // with the wave down
			}
			starting.Go(func() {
				if err := k.Cluster.StartAll(ctx); err != nil {
					t.Error(err)
				}
			})
			return nil
		},
	}
	ctx, cancel := context.WithTimeout(t.Context(), 8*time.Minute)
	defer starting.Wait()
	defer cancel()
	if err := restart.Run(ctx, reassign.Kafka(k.Client())); !errors.Is(err, interrupted) {
		t.Fatalf("the first run ended with %v", err)
	}
	kafkatest.Must(t, restart.Run(ctx, reassign.Kafka(k.Client())))
	starting.Wait()

	if smallest, looks := stopWatching(); smallest != 2 {
		t.Errorf("the smallest ISR in %d looks had %d replicas, want 2", looks, smallest)
	}
	if diff := cmp.Diff(began, state()); diff != "" {
		t.Errorf("partitions (-began +ended):\n%s", diff)
	}
	restarted := slices.Compact(slices.Sorted(slices.Values(slices.Concat(calls...))))
	if len(calls) != 4 || !slices.Equal(calls[1], calls[2]) || !slices.Equal(restarted, k.Cluster.Brokers()) {
		t.Errorf("restarted %v, want every broker in three waves, and the second wave twice", calls)
	}
	load.Verify()
}
