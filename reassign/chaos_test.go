package reassign_test

import (
	"errors"
	"flag"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/kmove/kmove/plan"
	"github.com/kmove/kmove/reassign"
	"github.com/kmove/kmove/reassign/reassigntest"
	"github.com/kmove/kmove/throttle"
)

var (
	chaosSeeds = flag.Int("seeds", 100, "how many seeds the chaos tests run")
	firstSeed  = flag.Int("first-seed", 0, "the seed that they start from")
)

// storm is how long faults last. It is shorter than the executor's patience
// with a leader, so that every change that nobody meddles with must succeed.
const storm = 4 * time.Minute

// TestChaos runs the executor on random plans under random faults, replaces the
// plans, and kills or pauses the executor before and after writes of every kind.
// Replay one seed with -v -run TestChaos -first-seed 17 -seeds 1.
func TestChaos(t *testing.T) {
	eachSeed(t, (*chaos).run)
}

// TestNoRunWaitsForEver has brokers die or lag for good under random plans. With
// a stall limit the run must end all the same, and once the brokers are back one
// more call must leave nothing moving and every config as it was.
func TestNoRunWaitsForEver(t *testing.T) {
	eachSeed(t, func(c *chaos) {
		const limit = 3 * time.Minute
		c.cfg.StallLimit, c.cfg.PollInterval = limit, 8*time.Second
		broken := c.replicas(1 + c.rnd.IntN(2))
		for _, b := range broken {
			c.After(time.Second+c.within(2*time.Minute), func() {
				if c.chance(0.7) {
					c.must(c.Kill(b))
				} else {
					c.must(c.SetLagging(b, true))
				}
			})
		}
		var x *reassign.Runner
		replaceAt := c.Elapsed() + c.within(4*limit)
		c.cfg.OnStatus = func(s reassign.Status) {
			if c.Elapsed() > replaceAt && !s.Ended {
				replaceAt = c.Elapsed() + c.within(20*limit)
				p := c.redirection()
				// A change that involves a broken broker could have the whole plan refused.
				p.Changes = slices.DeleteFunc(p.Changes, func(ch plan.Change) bool { return slices.ContainsFunc(broken, ch.To.Has) })
				_, _ = x.Replace(c.t.Context(), p) // it may still be refused
			}
			if c.Elapsed() > 3*time.Hour {
				c.t.Fatalf("the run does not end: %+v", s)
			}
		}
		x = c.runner()
		if s, err := x.Apply(c.t.Context(), c.plan); s.Started && !s.Ended {
			c.t.Fatalf("the run stopped as %+v: %v", s, err)
		} else if !s.Started {
			return // a broker died before the plan was checked
		}
		for _, b := range broken {
			c.must(errors.Join(c.Restart(b), c.SetLagging(b, false)))
		}
		c.Advance(time.Minute)
		if s, err := x.Resume(c.t.Context()); !s.Ended || len(s.Owed) > 0 {
			c.t.Fatalf("the clean-up stopped as %+v: %v", s, err)
		}
		c.wantClean()
		for _, p := range c.State().Partitions {
			if p.Moving() || len(p.FutureDirs) > 0 {
				c.t.Errorf("still moving: %+v", p)
			}
		}
	})
}

func eachSeed(t *testing.T, test func(*chaos)) {
	t.Helper()
	for seed := *firstSeed; seed < *firstSeed+*chaosSeeds; seed++ {
		t.Run(fmt.Sprint(seed), func(t *testing.T) { test(newChaos(t, uint64(seed))) })
	}
}

type chaos struct {
	*world
	rnd     *rand.Rand
	opts    reassigntest.Options
	brokers int
	plan    plan.Plan
	referee *referee
	journal *reassigntest.Journal

	// calm is when the faults end. Until then, mortal and sleepy are the chances
	// of a kill and of a pause at each write.
	calm           time.Duration
	mortal, sleepy float64
	// leaky lets a request arrive after its process has lost the lock.
	leaky   bool
	paused  bool
	running *process
	next    *plan.Plan // is to replace the run's plan
	cancel  bool       // the run is to be cancelled from now on
}

func (c *chaos) chance(p float64) bool { return c.rnd.Float64() < p }

func (c *chaos) within(d time.Duration) time.Duration { return time.Duration(c.rnd.Int64N(int64(d))) }

func (c *chaos) replicas(n int) []int32 {
	var out []int32
	for _, i := range c.rnd.Perm(c.brokers)[:n] {
		out = append(out, int32(i+1))
	}
	return out
}

func newChaos(t *testing.T, seed uint64) *chaos {
	t.Helper()
	c := &chaos{rnd: rand.New(rand.NewPCG(seed, 1))}
	c.brokers = 4 + c.rnd.IntN(3)
	c.opts.AwaitAll = c.chance(0.3)
	if c.chance(0.5) {
		c.opts.Lag, c.opts.Latency = c.within(2*time.Second), c.within(50*time.Millisecond)
	}
	var text strings.Builder
	fmt.Fprintf(&text, "cluster c\nbroker 1..%d dirs=/a:1TiB,/b:1TiB\n", c.brokers)
	for _, topic := range []string{"a", "b", "c"} {
		fmt.Fprintf(&text, "topic %s id=%s min-isr=%d %s\n", topic, topic, 1+c.rnd.IntN(2), []string{"", "", "unclean"}[c.rnd.IntN(3)])
		for i := range 2 + c.rnd.IntN(4) {
			list := strings.ReplaceAll(strings.Trim(fmt.Sprint(c.replicas(1+c.rnd.IntN(3))), "[]"), " ", ",")
			fmt.Fprintf(&text, "%s-%d %s size=%dMiB traffic=%dKiB\n", topic, i, list, c.rnd.IntN(2)*c.rnd.IntN(900), c.rnd.IntN(100))
		}
	}
	c.world = newWorldWith(t, text.String(), c.opts)
	for _, s := range []reassign.Setting{
		{Broker: reassign.AllBrokers, Key: throttle.OutRateConfig, Value: "50000000"},
		{Broker: 1, Key: throttle.OutRateConfig, Value: "20000000"},
		{Broker: 2, Key: throttle.InRateConfig, Value: "30000000"},
		{Broker: 3, Key: throttle.DiskRateConfig, Value: "40000000"},
		{Topic: "a", Key: throttle.OutListConfig, Value: "*"},
		{Topic: "b", Key: throttle.InListConfig, Value: "0:2,9:9"},
	} {
		if c.chance(0.3) {
			c.preset(s)
		}
	}
	c.Advance(time.Minute)
	c.plan, c.journal = c.planFrom(c.State()), new(reassigntest.Journal)
	c.journal.UseLease(c.Cluster, chaosLease)
	c.cfg.Journal = c.journal
	c.cfg.Window = reassign.Window{Out: c.rnd.IntN(3), In: c.rnd.IntN(3), Total: c.rnd.IntN(5), Leaders: c.rnd.IntN(3), DiskBrokers: c.rnd.IntN(2)}
	c.cfg.Accept = []plan.Risk{plan.RiskUnderMinISR}
	c.referee = newReferee(c.world, c.plan, 20*c.opts.Latency+c.opts.Lag)
	return c
}

func (c *chaos) planFrom(state plan.Cluster) plan.Plan {
	target := plan.Assignment{}
	for _, p := range state.Partitions {
		to := plan.Placement{Replicas: slices.Clone(p.Replicas)}
		switch c.rnd.IntN(6) {
		case 0:
			continue
		case 1:
			slices.Reverse(to.Replicas)
		case 2:
			to.Replicas = c.replicas(1 + c.rnd.IntN(3))
		case 3, 4:
			to.Replicas = c.replicas(len(p.Replicas))
		}
		if c.chance(0.4) {
			for range to.Replicas {
				to.Dirs = append(to.Dirs, []string{"", "/a", "/b"}[c.rnd.IntN(3)])
			}
		}
		target[p.ID()] = to
	}
	p, err := plan.Assign(state, target)
	c.must(err)
	return p
}

// brew schedules the faults of the cluster.
func (c *chaos) brew() {
	ref := c.referee
	at := func(d time.Duration, f func() error) {
		c.After(d, func() {
			ref.disturbed = c.Elapsed()
			c.must(f())
		})
	}
	for range c.rnd.IntN(5) {
		b, from := c.replicas(1)[0], c.within(storm)
		until := from + c.within(storm-from)
		switch c.rnd.IntN(3) {
		case 0:
			at(from, func() error { return c.SetLagging(b, true) })
			at(until, func() error { return c.SetLagging(b, false) })
		case 1:
			at(from, func() error { return c.Kill(b) })
			at(until, func() error { return c.Restart(b) })
		default:
			c.After(from, func() { c.FailController(min(until-from, 30*time.Second)) })
		}
	}
	if c.chance(0.2) {
		again := c.chance(0.5)
		at(c.within(storm), func() error {
			ref.deleted("c")
			if err := c.DeleteTopic("c"); err != nil || !again {
				return err
			}
			_ = c.CreateTopic("c", []int32{1, 2}, []int32{2, 3}) // fails while those are down
			return nil
		})
	}
	for range c.rnd.IntN(4) / 2 {
		id, to := pid("b", c.rnd.Int32N(2)), c.replicas(2)
		at(c.within(storm), func() error {
			ref.meddled[id] = true
			if p, _ := c.State().Partition(id.Topic, id.Partition); p.Moving() {
				to = nil
			}
			_ = c.Reassign(id, to...) // Kafka may refuse the meddler
			return nil
		})
	}
	// Kafka has no compare-and-swap, so a change that no broker shows yet cannot be respected.
	if c.opts.Lag == 0 && c.chance(0.4) {
		s := reassign.Setting{Broker: c.replicas(1)[0], Key: throttle.InRateConfig, Value: "12345678"}
		at(c.within(storm), func() error {
			if c.paused { // nor can one between a runner's look and its write
				return nil
			}
			ref.expect(s)
			return c.Set(s)
		})
	}
}
