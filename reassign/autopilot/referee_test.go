package autopilot_test

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/kmove/kmove/internal/synth"
	"github.com/kmove/kmove/plan"
	"github.com/kmove/kmove/reassign/reassigntest"
	"github.com/kmove/kmove/throttle"
)

var seeds = flag.Uint64("stories", 12, "how many random stories to play")

// referee judges a cluster by what happens to it. It sees only the simulator's truth,
// and knows nothing of the autopilot, its decisions or its state.
type referee struct {
	testing.TB
	kafka  *reassigntest.Cluster
	budget plan.Bytes
	// last is each partition at the last look, and wasUp the brokers that were up.
	last  map[plan.PartitionID]plan.Partition
	wasUp map[int32]bool
	// downAt is when each broker was last seen down.
	downAt map[int32]time.Duration
	// sizes holds those that each partition has had, and copies the copies that were no healing.
	sizes  map[plan.PartitionID][]timedBytes
	copies []timedBytes
	// changedAt is when a partition last got other replicas, or another order.
	changedAt time.Duration
}

type timedBytes struct {
	at    time.Duration
	bytes plan.Bytes
}

func lastDay(all []timedBytes, now time.Duration) []timedBytes {
	return slices.DeleteFunc(all, func(b timedBytes) bool { return b.at <= now-day })
}

// watch has a referee look before each write, just after it, and twice an hour.
func watch(t testing.TB, kafka *reassigntest.Cluster, budget plan.Bytes) *referee {
	r := &referee{
		TB: t, kafka: kafka, budget: budget, last: map[plan.PartitionID]plan.Partition{},
		downAt: map[int32]time.Duration{}, sizes: map[plan.PartitionID][]timedBytes{},
	}
	kafka.OnRequest(func(req reassigntest.Request) reassigntest.Fault {
		if req.API == "AlterPartitionReassignments" || req.API == "ElectLeaders" {
			r.look()
			kafka.After(0, r.look)
		}
		return reassigntest.NoFault
	})
	var tick func()
	tick = func() {
		r.look()
		kafka.After(30*minute, tick)
	}
	tick()
	return r
}

func (r *referee) look() {
	c, now, up := r.kafka.State(), r.kafka.Elapsed(), map[int32]bool{}
	for _, b := range c.Brokers {
		if up[b.ID] = !b.Offline; b.Offline {
			r.downAt[b.ID] = now
		}
	}
	for _, p := range c.Partitions {
		was, seen := r.last[p.ID()]
		r.last[p.ID()] = p
		if sizes := lastDay(r.sizes[p.ID()], now-day); len(sizes) == 0 || sizes[len(sizes)-1].bytes != p.Size.Value {
			r.sizes[p.ID()] = append(sizes, timedBytes{now, p.Size.Value})
		}
		if seen {
			r.judgeRisk(was, p, up)
			r.judgeBudget(was, p, now)
		}
		if seen && !slices.Equal(was.Replicas, p.Replicas) {
			r.changedAt = now
		}
	}
	r.wasUp = up
}

// judgeRisk allows a partition to lose a replica in sync only with its broker.
func (r *referee) judgeRisk(was, p plan.Partition, up map[int32]bool) {
	factor := len(was.Replicas) - len(was.Adding)
	if got := len(p.Replicas) - len(p.Removing); got != factor {
		r.Fatalf("at %v, %v is to have %d replicas and had %d", r.kafka.Elapsed(), p.ID(), got, factor)
	}
	count := func(isr []int32, counts func(int32) bool) (n int) {
		for _, id := range isr {
			if counts(id) {
				n++
			}
		}
		return n
	}
	survivors := count(was.ISR, func(id int32) bool { return up[id] && r.wasUp[id] && !slices.Contains(was.Adding, id) })
	// A move that ended since the last look may have put a replica on a broker that then died.
	unlucky := count(p.Replicas, func(id int32) bool { return !up[id] && r.wasUp[id] && !slices.Contains(was.ISR, id) })
	if count(p.ISR, func(id int32) bool { return up[id] })+unlucky < survivors {
		r.Fatalf("at %v, %v went from %v with %v in sync to %v with %v", r.kafka.Elapsed(), p.ID(), was.Replicas, was.ISR, p.Replicas, p.ISR)
	}
}

// judgeBudget charges a new copy, unless it replaces a broker that was down lately. The
// price is the least size that the partition can have had when the copy was planned.
func (r *referee) judgeBudget(was, p plan.Partition, now time.Duration) {
	heals := slices.ContainsFunc(p.Removing, func(id int32) bool {
		at, wasDown := r.downAt[id]
		return wasDown && now-at < 6*hour
	})
	for _, id := range p.Adding {
		if heals || slices.Contains(was.Replicas, id) {
			continue
		}
		size := slices.MinFunc(r.sizes[p.ID()], func(a, b timedBytes) int { return int(a.bytes - b.bytes) }).bytes
		r.copies = append(lastDay(r.copies, now), timedBytes{now, size})
		var sum plan.Bytes
		for _, c := range r.copies {
			sum += c.bytes
		}
		if sum > r.budget {
			r.Fatalf("at %v, %v were copied within a day, and the budget is %v", now, sum, r.budget)
		}
	}
}

// judgeRest wants no change since a time, nothing in flight, no throttle on a topic
// or live broker, no replica left on a broker that is the only one down, and every
// partition in as many racks as it can be.
func (r *referee) judgeRest(since time.Duration) {
	r.look()
	if r.changedAt > since {
		r.Errorf("a partition changed at %v, and all should have been at rest since %v", r.changedAt, since)
	}
	deadHolders, stranded := map[int32]bool{}, false
	for _, p := range r.last {
		for _, id := range p.Replicas {
			if !r.wasUp[id] && p.Leader.Value != plan.NoLeader {
				deadHolders[id] = true
			}
		}
		// Without a leader a move can go neither on nor back, and must keep its throttle.
		if len(p.Adding) > 0 && p.Leader.Value == plan.NoLeader {
			stranded = true
		} else if len(p.Adding) > 0 {
			r.Errorf("%v is still moving", p.ID())
		}
	}
	if len(deadHolders) == 1 && len(slices.DeleteFunc(r.kafka.State().Brokers, func(b plan.Broker) bool { return !b.Offline })) == 1 {
		r.Errorf("a dead broker was not healed: %v", deadHolders)
	}
	rackOf, racks := map[int32]string{}, map[string]bool{}
	for _, b := range r.kafka.State().Brokers {
		if rackOf[b.ID] = b.Rack; !b.Offline {
			racks[b.Rack] = true
		}
	}
	for _, p := range r.last {
		used := map[string]bool{}
		for _, id := range p.Replicas {
			used[rackOf[id]] = true
		}
		if len(deadHolders) == 0 && p.Leader.Value != plan.NoLeader && len(used) < min(len(racks), len(p.Replicas)) {
			r.Errorf("%v is on %v, which are in %d racks", p.ID(), p.Replicas, len(used))
		}
	}
	for _, s := range r.kafka.Settings() {
		if !stranded && (s.Topic != "" || r.wasUp[s.Broker]) {
			r.Errorf("left behind: %v", s)
		}
	}
}

// randomScene has up to ten things happen to a random cluster within two days.
func randomScene(t testing.TB, seed uint64) *scene {
	rng := rand.New(rand.NewPCG(seed, 0))
	spec := synth.Spec{Seed: seed, Partitions: 40, Brokers: 5 + rng.IntN(5), Racks: []string{"", "abc"}[rng.IntN(2)], TopicSize: 10, Factors: []int{2, 3}, Skew: rng.Float64()}
	c := spec.Cluster()
	var stored plan.Bytes
	for i := range c.Partitions {
		p := &c.Partitions[i]
		p.Size.Value, p.Traffic.Value = plan.Bytes(1+rng.IntN(20))*plan.GiB, float64(1+rng.IntN(50))*1000
		p.Egress, stored = p.Traffic, stored+p.Size.Value*plan.Bytes(len(p.Replicas))
	}
	// Every other cluster is an older Kafka, whose brokers are slow to learn what the controller has done.
	s := sceneOn(t, c, []reassigntest.Options{{}, {Lag: 2 * time.Second, AwaitAll: true}}[seed%2])
	s.cfg.Balance = []plan.Aim{0, plan.ByBytes, plan.ByCount | plan.ByEgress, allLoads}[rng.IntN(4)]
	s.cfg.DailyBytes, s.cfg.Throttle = plan.Known(stored/plan.Bytes(2+rng.IntN(6))), throttle.At(throttle.Rate(20+rng.IntN(80))*throttle.MiBps)
	s.story.Seed, s.story.Noise = seed, 0.1*float64(rng.IntN(3))
	joined, dead := int32(spec.Brokers), 0
	for at, n := time.Duration(0), 3+rng.IntN(8); n > 0; n-- {
		at += time.Duration(1+rng.IntN([]int{20, 280}[rng.IntN(2)])) * minute
		broker := 1 + rng.Int32N(joined)
		switch kind := rng.IntN(6); {
		case kind == 0 && dead < 2:
			s.stop(at, broker)
			dead++
		case kind <= 3:
			s.stop(at, broker)
			s.start(at+time.Duration(1+rng.IntN(150))*minute, broker)
		case kind == 4:
			joined++
			s.join(at, joined, c.Brokers[rng.IntN(spec.Brokers)].Rack)
		default:
			s.scale(at, c.Partitions[rng.IntN(len(c.Partitions))].Topic, 0.5+2*rng.Float64())
		}
	}
	return s
}

func TestRandomStories(t *testing.T) {
	for seed := range *seeds {
		t.Run(fmt.Sprint("seed=", seed), func(t *testing.T) {
			t.Parallel()
			s := randomScene(t, seed)
			r := watch(t, s.kafka, s.cfg.DailyBytes.Value)
			for _, e := range s.story.Events {
				t.Log(e.At, e)
				s.at(e.At-time.Nanosecond, r.look)
				s.at(e.At+time.Nanosecond, r.look)
			}
			// New instances take over now and then.
			for _, until := range []time.Duration{47 * minute, 5*hour + minute, 19 * hour, 11 * day} {
				s.play(until)
			}
			r.judgeRest(7 * day)
			s.neverSawOthers()
		})
	}
}

// verdicts is a test whose failures are only counted.
type verdicts struct {
	testing.TB
	failures int
}

func (v *verdicts) Errorf(string, ...any) { v.failures++ }
func (v *verdicts) Fatalf(string, ...any) { v.failures++ }

func TestTheRefereeCatchesEachFoul(t *testing.T) {
	x := plan.PartitionID{Topic: "x"}
	for name, foul := range map[string]func(*referee) error{
		"fewer replicas":  func(r *referee) error { return r.kafka.Reassign(x, 1) },
		"fewer in sync":   func(r *referee) error { return r.kafka.SetLagging(2, true) },
		"over the budget": func(r *referee) error { return r.kafka.Reassign(x, 1, 3) },
		"in one rack": func(r *referee) error {
			defer r.judgeRest(day)
			return r.kafka.AddBroker(plan.Broker{ID: 4, Rack: "b"})
		},
		"not at rest": func(r *referee) error {
			defer r.judgeRest(-1)
			return r.kafka.Reassign(x, 2, 1)
		},
	} {
		v := &verdicts{TB: t}
		r := watch(v, newScene(t, "broker 1..3 rack=a\nx-0 1,2 size=10GiB").kafka, 5*plan.GiB)
		must(t, foul(r))
		if r.look(); v.failures == 0 {
			t.Errorf("%s passed", name)
		}
	}
}
