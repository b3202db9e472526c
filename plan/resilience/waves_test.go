package resilience_test

import (
	"errors"
	"fmt"
	"slices"
	"testing"

	"github.com/kmove/kmove/internal/synth"
	"github.com/kmove/kmove/plan"
	"github.com/kmove/kmove/plan/plantest"
	"github.com/kmove/kmove/plan/resilience"
)

// bearable judges a wave on a healthy cluster, without the package.
func bearable(c plan.Cluster, wave []int32) bool {
	for _, p := range c.Partitions {
		left := slices.DeleteFunc(slices.Clone(p.Replicas), func(id int32) bool { return slices.Contains(wave, id) })
		if len(left) < max(1, c.Topics[p.Topic].MinISR) {
			return false
		}
	}
	return !slices.ContainsFunc(without(c, wave).Loads(), func(l plan.Load) bool {
		return !slices.Contains(wave, l.Broker) && slices.ContainsFunc(l.Usage[:], func(u plan.Usage) bool { return u.Utilisation().Value > 1 })
	})
}

// fewestWaves tries every way to split the brokers.
func fewestWaves(c plan.Cluster) int {
	n := len(c.Brokers)
	fewest, ok := make([]int, 1<<n), make([]bool, 1<<n)
	for set := 1; set < 1<<n; set++ {
		var wave []int32
		for b := range n {
			if set>>b&1 == 1 {
				wave = append(wave, int32(b+1))
			}
		}
		ok[set], fewest[set] = bearable(c, wave), n+1
		for part := set; part > 0; part = (part - 1) & set {
			if ok[part] {
				fewest[set] = min(fewest[set], 1+fewest[set^part])
			}
		}
	}
	return fewest[1<<n-1]
}

func TestWavesAreSafeAndTheFewest(t *testing.T) {
	limited := 0
	for seed := range uint64(80) {
		c := loaded(synth.Spec{Seed: seed, Partitions: 4 + int(seed%9), Brokers: 7, Factors: []int{2, 3, 3, 4}, TopicSize: 1})
		free := len(must(resilience.RestartWaves(c, resilience.WaveOptions{})).Waves)
		if seed%2 == 1 {
			// Each broker can just bear the worst loss of one other.
			for _, lost := range c.Brokers {
				for i, l := range without(c, []int32{lost.ID}).Loads() {
					limits := &c.Brokers[i].Limits
					limits.CPU = plan.Known(max(limits.CPU.Value, 1e-6, 1.001*l.Of(plan.ByCPU).Load))
				}
			}
		}
		s := must(resilience.RestartWaves(c, resilience.WaveOptions{}))
		same(t, []int32{1, 2, 3, 4, 5, 6, 7}, slices.Sorted(slices.Values(slices.Concat(s.Waves...))))
		if fewest := fewestWaves(c); len(s.Waves) != fewest || s.Least > fewest || seed%2 == 0 && s.Least != fewest || !s.Safe() {
			t.Errorf("seed %d: %d waves will do, and got %v", seed, fewest, s)
		}
		for _, wave := range s.Waves {
			if !bearable(c, wave) {
				t.Errorf("seed %d: wave %v is not safe", seed, wave)
			}
		}
		if len(s.Waves) > free {
			limited++
		}
	}
	if limited == 0 {
		t.Error("capacity never cost a wave, so it was not tested")
	}
}

func TestSixtyBrokersInThreeRacks(t *testing.T) {
	c := loaded(synth.Spec{Seed: 1, Partitions: 3000, Brokers: 60, Racks: "abc"})
	says(t, must(resilience.RestartWaves(c, resilience.WaveOptions{})), "3 waves, the fewest possible")
	says(t, must(resilience.RestartWaves(c, resilience.WaveOptions{MaxBrokers: 5})), "12 waves, the fewest possible")
	says(t, must(resilience.RestartWaves(c, resilience.WaveOptions{Brokers: []int32{1, 4, 7}, Apart: []int32{1, 4}})), "2 waves, the fewest possible")
	c.Topics = nil // with a min ISR of 1, two racks are down together only on request
	says(t, must(resilience.RestartWaves(c, resilience.WaveOptions{})), "3 waves, the fewest possible", "two replicas in sync for 3000 partitions")
	says(t, must(resilience.RestartWaves(c, resilience.WaveOptions{MinISR: 1})), "2 waves, the fewest possible", "leaves 3000 partitions of three or more replicas with one")
	says(t, must(resilience.RestartWaves(c, resilience.WaveOptions{MinISR: 2})), "3 waves, the fewest possible")
}

func TestTwoRacksRestartInTwoWaves(t *testing.T) {
	c := synth.Spec{Seed: 1, Partitions: 300, Brokers: 8, Racks: "ab"}.Cluster()
	says(t, must(resilience.RestartWaves(c, resilience.WaveOptions{})), "2 waves", "leaves 300 partitions")
}

func TestTheCallersMinISRIsWaitedForWhereThatHelps(t *testing.T) {
	c := plantest.Cluster(t, "t-0 1,2,3 isr=1,2\nt-1 1,2")
	s := must(resilience.RestartWaves(c, resilience.WaveOptions{MinISR: 2}))
	same(t, "t-0", s.Waiting.String())
	same(t, true, s.Safe())
}

func TestWavesNameWhatTheyCannotProtect(t *testing.T) {
	c := plantest.Cluster(t, `
		broker 1..5
		broker 6 offline
		topic t min-isr=2
		t-0 1,2
		t-1 1,2,3 isr=1,2
		t-2 1,2,6 isr=1,2
		u-0 3
		hidden secret-0 3,4`)
	s := must(resilience.RestartWaves(c, resilience.WaveOptions{}))
	says(t, s, "waiting will not help; add replicas or lower min.insync.replicas: t-0, u-0\n", "to spare: t-1, t-2\n", "harmed: secret-0\n", "in no wave: broker 6")
	// Broker 3 need not wait, and broker 4 shares the hidden partition with it.
	if len(s.Waves) != 3 || !slices.Contains(s.Waves[0], 3) || slices.Contains(s.Waves[0], 4) || s.Safe() {
		t.Errorf("got %v", s)
	}
	same(t, true, must(resilience.RestartWaves(c, resilience.WaveOptions{Brokers: []int32{5}})).Safe())
}

func TestWavesHoldWhenAMoveEnds(t *testing.T) {
	// Brokers 3 and 4 never hold a replica that counts at the same time.
	c := plantest.Cluster(t, "topic t min-isr=2\nt-0 4,1,2,3 adding=4 removing=3 isr=1,2,3 leader=1")
	same(t, "[[1] [2] [3 4]]", fmt.Sprint(must(resilience.RestartWaves(c, resilience.WaveOptions{})).Waves))
}

func TestWavesSayWhereCapacityCannotBeKept(t *testing.T) {
	c := plantest.Cluster(t, "t-0 1,2\nt-1 2,1")
	c.Rules.Brokers = []plan.BrokerRule{{Limits: plan.Limits{CPU: plan.Known(4.0)}}}
	says(t, must(resilience.RestartWaves(c, resilience.WaveOptions{})), "capacity is not fully checked: cpu")
	for i := range c.Partitions {
		c.Partitions[i].CPU, c.Partitions[i].FollowerCPU = plan.Known(3.0), plan.Known(0.0)
	}
	s := must(resilience.RestartWaves(c, resilience.WaveOptions{}))
	says(t, s, "2 waves", "stopping broker 1 alone puts broker 2 at cpu 6 cores (150% of 4 cores)")
	same(t, false, s.Safe())
}

func TestBadWaveOptions(t *testing.T) {
	for class, opts := range map[error]resilience.WaveOptions{plan.ErrInvalid: {MaxBrokers: -1}, plan.ErrNotFound: {Apart: []int32{9}}} {
		if _, err := resilience.RestartWaves(plantest.Cluster(t, "t-0 1,2"), opts); !errors.Is(err, class) {
			t.Errorf("%+v: got %v, want %v", opts, err, class)
		}
	}
}
