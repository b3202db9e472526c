package resilience_test

import (
	"cmp"
	"errors"
	"flag"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/kmove/kmove/internal/synth"
	"github.com/kmove/kmove/plan"
	"github.com/kmove/kmove/plan/plantest"
	"github.com/kmove/kmove/plan/resilience"
)

// proven checks a sizing without the package: it applies the plan, holds the
// elections for each lost rack or broker by hand, and weighs what is left.
func proven(t *testing.T, s resilience.Sizing) {
	t.Helper()
	if err := s.Plan.Check(s.Cluster); err != nil {
		t.Fatal(err)
	}
	after, domains := s.Cluster.After(s.Plan), map[string][]int32{}
	for _, l := range after.Loads() {
		switch {
		case slices.Contains(s.Remove, l.Broker):
			same(t, 0, l.Replicas)
		case len(s.ByRack) > 1:
			domains[l.Rack] = append(domains[l.Rack], l.Broker)
		default:
			domains[fmt.Sprint(l.Broker)] = []int32{l.Broker}
		}
	}
	kept, peak := 0, 0.0
	for _, down := range domains {
		kept += len(down)
		for _, l := range without(after, down).Loads() {
			for _, u := range l.Usage {
				if !slices.Contains(down, l.Broker) {
					peak = max(peak, s.Growth*u.Utilisation().Value)
				}
			}
		}
	}
	if kept != s.Brokers || peak > s.Target*(1+1e-6) || s.Least > s.Brokers {
		t.Errorf("%d brokers reach %.3f, and the answer was %v", kept, peak, s)
	}
}

func TestSizeIsProvenAndNearItsBound(t *testing.T) {
	for seed, c := range []struct {
		racks       string
		utilisation []float64
		growth      float64
		resource    string
	}{
		{"abc", []float64{0.7, 0.2, 0.2, 0.2}, 1.5, "bytes"},
		{"abc", []float64{0.2, 0.45, 0.1, 0.1}, 1, "traffic"},
		{"abc", []float64{0.2, 0.2, 0.7, 0.2}, 1, "egress"},
		{"abcd", []float64{0.2, 0.2, 0.2, 0.4}, 2, "cpu"},
		{"ab", []float64{0.2, 0.2, 0.5, 0.2}, 1, "egress"},
		{"", []float64{0.2, 0.2, 0.5, 0.2}, 1, "egress"},
	} {
		cluster := equip(loaded(synth.Spec{Seed: uint64(seed), Partitions: 600, Brokers: 12, Racks: c.racks, TopicSize: 10}), c.utilisation...)
		before := cluster.Clone()
		s, err := resilience.Size(cluster, resilience.SizeOptions{Growth: c.growth})
		if err != nil {
			t.Fatalf("%+v: %v", c, err)
		}
		proven(t, s)
		same(t, before, cluster)
		if s.Resource != c.resource || s.Brokers > s.Least+1 || s.Brokers != 12+len(s.Add)-len(s.Remove) {
			t.Errorf("%+v: got %v", c, s)
		}
	}
}

func TestSizeGivesBrokersToThePoolsAndSitesThatNeedThem(t *testing.T) {
	tenant := []string{"topic-000000?"}
	pool := func(s plan.Selector, exclusive bool) plan.TopicRule {
		return plan.TopicRule{Topics: tenant, Brokers: s, Exclusive: exclusive}
	}
	east, west := plan.Selector{Racks: []string{"a", "b"}}, plan.Selector{Racks: []string{"c", "d"}}
	sites := plan.TopicRule{Topics: []string{"*"}, Leaders: east, Spread: []plan.Site{{Selector: east, Replicas: 2}, {Selector: west, Replicas: 2}}}
	for name, c := range map[string]struct {
		racks  string
		rule   plan.TopicRule
		growth float64
	}{
		"a pool that must grow":   {"abc", pool(plan.Selector{IDs: []int32{1, 2, 3}}, true), 2},
		"a pool that can shrink":  {"abc", pool(plan.Selector{IDs: []int32{1, 2, 3, 4, 5, 6, 7, 8, 9}}, true), 0.8},
		"a shared pool":           {"abc", pool(plan.Selector{IDs: []int32{1, 2, 3}}, false), 1.5},
		"a pool without racks":    {"", pool(plan.Selector{IDs: []int32{1, 2, 3}}, true), 2},
		"leaders in one rack":     {"abc", plan.TopicRule{Topics: []string{"*"}, Leaders: plan.Selector{Racks: []string{"a"}}}, 1},
		"two sites, led from one": {"abcd", sites, 1},
	} {
		t.Run(name, func(t *testing.T) {
			cluster := equip(loaded(synth.Spec{Seed: 3, Partitions: 800, Brokers: 12, Racks: c.racks, TopicSize: 20}), 0.2, 0.2, 0.55, 0.2)
			cluster.Rules.Topics = []plan.TopicRule{c.rule}
			s := size(t, cluster, resilience.SizeOptions{Growth: c.growth})
			if err := plantest.Obeys(s.Cluster.After(s.Plan)); err != nil || s.Brokers > s.Least {
				t.Errorf("got %v and %v", err, s)
			}
		})
	}
}

var sizeSeeds = flag.Int("size-seeds", 6, "how many random clusters with rules to size")

func TestSizeIsProvenUnderRandomRules(t *testing.T) {
	for seed := range uint64(*sizeSeeds) {
		rng := rand.New(rand.NewPCG(seed, 2))
		spec := synth.Spec{Seed: seed, Partitions: 300, Brokers: 9, Racks: []string{"abc", "abc", "aab", ""}[rng.IntN(4)], Factors: []int{1, 2, 3, 3}, TopicSize: 15}
		c := equip(loaded(spec), 0.1+rng.Float64()/2, 0.1+rng.Float64()/2, 0.1+rng.Float64()/3, 0.2)
		c.Brokers[rng.IntN(9)].Limits.BytesOutPerSec.Value *= 2
		some := func(n int) (s plan.Selector) {
			for _, i := range rng.Perm(9)[:n] {
				s.IDs = append(s.IDs, int32(i+1))
			}
			return s
		}
		c.Rules.Topics = []plan.TopicRule{[]plan.TopicRule{
			{Brokers: some(4), Exclusive: true}, {Brokers: some(5)}, {Leaders: some(3)}, {ReplicationFactor: 2},
			{Spread: []plan.Site{{Selector: plan.Selector{IDs: []int32{1, 2, 3, 4}}, Replicas: 2}, {Selector: plan.Selector{IDs: []int32{5, 6}}, Replicas: 1}}},
		}[rng.IntN(5)]}
		c.Rules.Topics[0].Topics = []string{"topic-000000[0-5]"}
		if rng.IntN(3) == 0 {
			c.Rules.Brokers = []plan.BrokerRule{{Selector: some(1), Demoted: true}}
		}
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			s := size(t, c, resilience.SizeOptions{})
			if err := plantest.Obeys(s.Cluster.After(s.Plan)); err != nil {
				t.Error(err)
			}
			t.Logf("%d brokers, and a bound of %d", s.Brokers, s.Least)
		})
	}
}

// even has 540 GiB on six brokers, of which broker 4, 2 and 6 hold least.
const even = `
	broker 1..6 rack=a,b,c dirs=/d:400GiB
	t-0..11 1,5,3 size=10GiB
	u-0..5  4,2,6 size=10GiB
`

func size(t *testing.T, c plan.Cluster, opts resilience.SizeOptions) resilience.Sizing {
	t.Helper()
	s, err := resilience.Size(c, opts)
	if err != nil {
		t.Fatal(err)
	}
	proven(t, s)
	return s
}

func TestSizeRemovesTheCheapestAndAddsTheirLike(t *testing.T) {
	c := plantest.Cluster(t, even)
	s := size(t, c, resilience.SizeOptions{})
	says(t, s, "3 brokers carry the load at up to 80% of capacity with a rack lost; today there are 6", "decided by replicas; fewer cannot",
		"cheapest to remove: brokers 2, 4, 6", "copies 18 replicas, 180 GiB", "bytes 180 GiB (45% of 400 GiB)")

	s = size(t, c, resilience.SizeOptions{Target: 0.35})
	says(t, s, "6 brokers", "decided by bytes", "today's placement does it already")

	// Each rack must hold 720 GiB, and a broker may hold 320.
	s = size(t, c, resilience.SizeOptions{Growth: 4})
	same(t, map[string]int{"a": 3, "b": 3, "c": 3}, s.ByRack)
	same(t, []resilience.NewBroker{{ID: 7, Rack: "a", Like: 1}, {ID: 8, Rack: "b", Like: 5}, {ID: 9, Rack: "c", Like: 3}}, s.Add)
	same(t, plan.Bytes(s.Plan.Cost().Moves)*10*plan.GiB, s.Plan.Cost().Bytes)
}

func TestSizeKeepsWhatItMust(t *testing.T) {
	for name, c := range map[string]struct {
		extra  string
		change func(*plan.Cluster)
		remove []int32
	}{
		"a larger broker": {change: func(c *plan.Cluster) { c.Brokers[3].LogDirs[0].Total.Value *= 2 }, remove: []int32{1, 2, 6}},
		"hidden replicas": {extra: "hidden secret-0 2", remove: []int32{4, 5, 6}},
		"a move's target": {extra: "v-0 4,5,3,1 adding=4 removing=1 isr=5,3,1 leader=1 size=100GiB", remove: []int32{1, 2, 6}},
		"a pinned topic": {change: func(c *plan.Cluster) {
			c.Rules.Topics = []plan.TopicRule{{Topics: []string{"u"}, Pin: true}}
		}, remove: []int32{1, 3, 5}},
		"not a retired broker": {change: func(c *plan.Cluster) {
			c.Rules.Brokers = []plan.BrokerRule{{Selector: plan.Selector{IDs: []int32{1}}, Retired: true}}
		}, remove: []int32{1, 2, 6}},
		"not an offline broker": {change: func(c *plan.Cluster) { c.Brokers[4].Offline = true }, remove: []int32{4, 5, 6}},
		"a lower disk ceiling":  {change: func(c *plan.Cluster) { c.Rules.MaxDiskFill = 0.4 }, remove: []int32{}},
		"room for other files": {change: func(c *plan.Cluster) {
			for i := range c.Brokers {
				c.Brokers[i].LogDirs = []plan.LogDir{{Path: "/d", Total: plan.Known(400 * plan.GiB), Other: 150 * plan.GiB}}
			}
		}, remove: []int32{}},
	} {
		t.Run(name, func(t *testing.T) {
			cluster := plantest.Cluster(t, even+c.extra).Clone()
			if c.change != nil {
				c.change(&cluster)
			}
			same(t, c.remove, size(t, cluster, resilience.SizeOptions{}).Remove)
		})
	}
}

func TestSizeSaysWhatItCannotVouchFor(t *testing.T) {
	s := size(t, plantest.Cluster(t, even+"solo-0 1 size=1GiB traffic=1MB"), resilience.SizeOptions{})
	says(t, s, "not more brokers; without rack a: 1 partition offline", "load figures: traffic")
}

func TestSizeRefusesBadInput(t *testing.T) {
	pinned := plan.Rules{Topics: []plan.TopicRule{{Topics: []string{"u"}, Pin: true}}}
	for _, c := range []struct {
		cluster string
		rules   plan.Rules
		opts    resilience.SizeOptions
		class   error
		says    string
	}{
		{opts: resilience.SizeOptions{Target: 80}, class: plan.ErrInvalid, says: "such as 0.8"},
		{opts: resilience.SizeOptions{Growth: math.NaN()}, class: plan.ErrInvalid, says: "such as 1.5"},
		{opts: resilience.SizeOptions{Growth: 40}, class: plan.ErrImpossible, says: "t-0: impossible: its bytes alone comes to 400 GiB"},
		{opts: resilience.SizeOptions{Growth: 6}, rules: pinned, class: plan.ErrImpossible, says: "more brokers do not help"},
		{cluster: "t-0 1,2 size=1GiB", class: plan.ErrMissingData, says: `"capacity" in the rules`},
		{cluster: "broker 1,2 dirs=/d:1TiB\nt-0 1,2", class: plan.ErrMissingData, says: "measure the load"},
		{cluster: even + "broker 7 rack=a", class: plan.ErrMissingData, says: "broker 7: missing data: its capacity for bytes"},
		{cluster: even + "broker 7 dirs=/d:1TiB", class: plan.ErrMissingData, says: "give it its rack"},
		{cluster: "broker 1 offline", class: plan.ErrMissingData, says: "no broker is live"},
	} {
		cluster := plantest.Cluster(t, cmp.Or(c.cluster, even))
		cluster.Rules = c.rules
		if _, err := resilience.Size(cluster, c.opts); !errors.Is(err, c.class) || !strings.Contains(err.Error(), c.says) {
			t.Errorf("got %v, want %v with %q", err, c.class, c.says)
		}
	}
}
