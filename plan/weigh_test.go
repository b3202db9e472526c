package plan_test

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
)

// weigh generates a plan, and checks what every plan must keep to.
func weigh(t *testing.T, c plan.Cluster, opts plan.Options) plan.Plan {
	t.Helper()
	before := c.Clone()
	p, err := plan.Generate(c, opts)
	if err = cmp.Or(err, plantest.Check(c, p, plantest.Rules{Brokers: opts.Brokers})); err != nil {
		t.Fatal(err)
	}
	if diff := plantest.Diff(before, c); diff != "" {
		t.Errorf("the input changed:\n%s", diff)
	}
	cost, limit := p.Cost(), opts.Budget
	if cost.Bytes > limit.Bytes.Or(cost.Bytes) || cost.Moves > limit.Moves.Or(cost.Moves) || cost.LeaderChanges > limit.LeaderChanges.Or(cost.LeaderChanges) {
		t.Errorf("the cost %+v is over the budget %+v", cost, limit)
	}
	if limit == (plan.Budget{}) {
		if again, err := plan.Generate(c.After(p), opts); err != nil || !again.Empty() {
			t.Errorf("a second run gives %v, %v", again, err)
		}
	}
	return p
}

func TestBalancingLoad(t *testing.T) {
	bytes, traffic := plan.Options{Balance: plan.ByBytes}, plan.Options{Balance: plan.ByTraffic}
	with := func(edit func(*plan.Options)) plan.Options {
		opts := bytes
		edit(&opts)
		return opts
	}
	const three, twelve = "broker 1..3\n", "t-0..11 1 size=10\n"
	for _, tt := range []struct {
		name, cluster string
		opts          plan.Options
		want          []plan.Bytes // by broker
		copied        plan.Bytes
		cause         plan.Cause
		names         string
	}{
		{"evenly", three + twelve, bytes, []plan.Bytes{40, 40, 40}, 80, "", ""},
		{"only to the edge of the band", "broker 1,2\nt-0..199 1 size=1", bytes, []plan.Bytes{105, 95}, 95, "", ""},
		{"after a miss by a hair", "t-0..19 1 size=1000000000\nu-0 1 size=1000001000\nv-0..18 2 size=1000000000", bytes, []plan.Bytes{20_000_001_000, 20_000_000_000}, 1_000_000_000, "", ""},
		{"by capacity", "broker 1,2 dirs=/d:1000\nbroker 3 dirs=/d:1000,/e:1000\n" + twelve, bytes, []plan.Bytes{30, 30, 60}, 90, "", ""},
		{"with a capacity unknown", "broker 1 dirs=/d:1000\nbroker 2 dirs=/d:3000\nbroker 3\n" + twelve, bytes, []plan.Bytes{20, 60, 40}, 100, "", ""},
		{"by weight before capacity", "broker 1,2 dirs=/d:9000\nbroker 3 weight=4 dirs=/d:1000\n" + twelve, bytes, []plan.Bytes{20, 20, 80}, 100, "", ""},
		{"by default, with even counts", "t-0..1 1 size=30\nt-2..3 2 size=10", plan.Options{}, []plan.Bytes{40, 40}, 40, "", ""},
		{"by default with a size unknown", "t-0..1 1 size=30\nt-2 2 size=0\nt-3 2", plan.Options{}, []plan.Bytes{30, 30}, 30, "", ""},
		{"traffic with the fewest moves", "broker 1,2\nt-0 1 size=7 traffic=10\nu-0..9 1 size=1 traffic=1", traffic, []plan.Bytes{10, 7}, 7, "", ""},
		{"with excluded topics as load", three + twelve + "u-0 2 size=60", with(func(o *plan.Options) { o.Topics.Exclude = []string{"u"} }), []plan.Bytes{60, 60, 60}, 60, "", ""},
		{"around a huge partition", three + twelve + "u-0 2 size=900", bytes, []plan.Bytes{60, 900, 60}, 60, plan.CauseTooLarge, "u-0"},
		{"a huge partition stays", "broker 1..3\nt-0 1 size=900\nu-0..2 1 size=10\nv-0..1 2 size=10", plan.Options{Balance: plan.ByCount | plan.ByBytes}, []plan.Bytes{910, 20, 20}, 20, plan.CauseTooLarge, "t-0"},
		{"huge partitions part", "broker 1,2\nbroker 3 weight=0.9\nt-0..1 1 size=900", bytes, []plan.Bytes{900, 900, 0}, 900, plan.CauseTooLarge, "t-"},
		{"followers, when leaders may not change", three + "t-0..59 1,2 size=10\nu-0..59 2,1 size=10", with(func(o *plan.Options) { o.Tolerance, o.Budget.LeaderChanges = 0.01, plan.Known(0) }),
			[]plan.Bytes{800, 800, 800}, 800, plan.CauseBudget, "leader changes"},
		{"not much for little", "t-0 1 size=600\nt-1 1 size=590\nu-0 2 size=595\nu-1 2 size=5", bytes, []plan.Bytes{1190, 600}, 0, plan.CauseTooLarge, "broker"},
		{"within uneven racks", "broker 1 rack=a\nbroker 2,3 rack=b\nt-0..11 1,2 size=10", bytes, []plan.Bytes{120, 60, 60}, 60, plan.CauseRack, `rack "a"`},
		{"around a barred broker", three + twelve, with(func(o *plan.Options) { o.Barred = []int32{3} }), []plan.Bytes{60, 60, 0}, 60, plan.CauseBarred, "broker 3"},
		{"as far as the scope goes", "broker 1,2\n" + twelve + "u-0 1 size=10", with(func(o *plan.Options) { o.Topics.Include = []string{"u"} }), []plan.Bytes{120, 10}, 10, plan.CauseScope, "broker 1"},
		{"under a ceiling", "broker 1,2 dirs=/d:200\n" + twelve, with(func(o *plan.Options) { o.MaxDiskFill = 0.1 }), []plan.Bytes{100, 20}, 20, plan.CauseDiskFull, "broker 2"},
		{"the worst first on a budget", "t-0..19 1 size=10\nu-0..11 2 size=10\nv-0..7 3 size=10\nw-0..1 4 size=10", with(func(o *plan.Options) { o.Budget.Bytes = plan.Known(plan.Bytes(45)) }),
			[]plan.Bytes{160, 120, 80, 60}, 40, plan.CauseBudget, "budget"},
		{"the largest first on a budget of moves", "broker 1,2\nu-0 1 size=40\n" + twelve, with(func(o *plan.Options) { o.Budget.Moves = plan.Known(1) }), []plan.Bytes{120, 40}, 40, plan.CauseBudget, "budget"},
	} {
		t.Run(tt.name, func(t *testing.T) {
			c := plantest.Cluster(t, tt.cluster)
			p := weigh(t, c, tt.opts)
			var got []plan.Bytes
			for _, l := range c.After(p).Loads() {
				got = append(got, l.Bytes)
			}
			if !slices.Equal(got, tt.want) || p.Cost().Bytes != tt.copied {
				t.Errorf("the brokers hold %d, want %d with %d copied:\n%v", got, tt.want, tt.copied, p)
			}
			if (len(p.Shortfalls) == 0) != (tt.cause == "") || tt.cause != "" && (p.Shortfalls[0].Cause != tt.cause || !strings.Contains(p.Shortfalls[0].Detail, tt.names)) {
				t.Errorf("shortfalls %+v, want the cause %q naming %s", p.Shortfalls, tt.cause, tt.names)
			}
		})
	}
}

func TestBalancingLoadKeepsEachSiteSpreadOverItsRacks(t *testing.T) {
	// Rack b is in both sites, and the first site needs its replica on broker 3.
	c := plantest.Cluster(t, "broker 1,2 rack=a\nbroker 3,4 rack=b\nt-0..9 1,3,4 size=10")
	c.Rules.Topics = []plan.TopicRule{{Topics: []string{"t"}, Spread: []plan.Site{
		{Selector: plan.Selector{IDs: []int32{1, 2, 3}}, Replicas: 2}, {Selector: plan.Selector{IDs: []int32{4}}, Replicas: 1},
	}}}
	p := weigh(t, c, plan.Options{Balance: plan.ByBytes})
	if loads := c.After(p).Loads(); loads[0].Replicas != 5 || loads[2].Replicas != 10 {
		t.Errorf("want brokers 1 and 2 to share, and broker 3 to keep all:\n%v", p)
	}
}

func TestCapacityIsALimit(t *testing.T) {
	for _, tt := range []struct {
		name     string
		cores    [2]float64
		most     float64 // on broker 1
		tooSmall bool
	}{
		{"below the top of the band", [2]float64{51, 200}, 51, false},
		{"below the share", [2]float64{48, 200}, 48, false},
		{"too small", [2]float64{40, 40}, 52, true},
	} {
		t.Run(tt.name, func(t *testing.T) {
			c := plantest.Cluster(t, "broker 1,2 weight=1\nt-0..99 1,2")
			for i := range c.Partitions {
				c.Partitions[i].CPU, c.Partitions[i].FollowerCPU = plan.Known(1.0), plan.Known(0.0)
			}
			for i, cores := range tt.cores {
				c.Brokers[i].Limits.CPU = plan.Known(cores)
			}
			p := weigh(t, c, plan.Options{Balance: plan.ByCPU})
			if got := c.After(p).Loads()[0].Of(plan.ByCPU).Load; got != tt.most || p.Cost().Moves > 0 {
				t.Errorf("broker 1 ends with %v cores, want %v by leaders alone:\n%v", got, tt.most, p)
			}
			said := slices.ContainsFunc(p.Shortfalls, func(s plan.Shortfall) bool {
				return s.Cause == plan.CauseCapacity && strings.Contains(s.Detail, "the cluster is too small for its cpu")
			})
			if said != tt.tooSmall || !said && len(p.Shortfalls) > 0 {
				t.Errorf("shortfalls: %v", p.Shortfalls)
			}
		})
	}
}

func TestBalancingLoadNamesBadInput(t *testing.T) {
	for _, tt := range []struct {
		edit  func(*plan.Cluster, *plan.Options)
		class error
		names string
	}{
		{func(c *plan.Cluster, _ *plan.Options) { c.Partitions[1].Size.Known = false }, plan.ErrMissingData, "t-1: missing data: its size"},
		{func(_ *plan.Cluster, o *plan.Options) { o.Balance = plan.ByTraffic }, plan.ErrMissingData, "t-0: missing data: its traffic"},
		{func(_ *plan.Cluster, o *plan.Options) { o.Balance = plan.ByCPU }, plan.ErrMissingData, "t-0: missing data: its cpu"},
		{func(c *plan.Cluster, _ *plan.Options) { c.Brokers[1].Weight = plan.Known(math.NaN()) }, plan.ErrInvalid, "broker 2: invalid input: weight NaN"},
		{func(c *plan.Cluster, _ *plan.Options) { c.Brokers[1].Weight = plan.Known(-1.0) }, plan.ErrInvalid, "broker 2: invalid input: weight -1"},
		{func(_ *plan.Cluster, o *plan.Options) { o.Tolerance = 5 }, plan.ErrInvalid, "tolerance 5"},
	} {
		c, opts := plantest.Cluster(t, "t-0..1 1,2 size=1"), plan.Options{Balance: plan.ByBytes}
		tt.edit(&c, &opts)
		if _, err := plan.Generate(c, opts); !errors.Is(err, tt.class) || !strings.Contains(err.Error(), tt.names) {
			t.Errorf("got %v, want %v naming %s", err, tt.class, tt.names)
		}
	}
}

// awkward returns a cluster and options with some of everything that gets in
// the way of a balance.
func awkward(seed uint64) (plan.Cluster, plan.Options) {
	rng := rand.New(rand.NewPCG(seed, 1))
	sometimes := func() bool { return rng.IntN(5) == 0 }
	c := synth.Spec{
		Seed: seed, Partitions: 20 + rng.IntN(200), Brokers: 6 + rng.IntN(4), Empty: rng.IntN(3), Skew: rng.Float64(),
		Racks: [...]string{"", "abc", "aab", "abcd"}[rng.IntN(4)], Factors: [...][]int{{3}, {1, 2, 3}, {2}}[rng.IntN(3)], RackBlind: sometimes(),
	}.Loaded()
	opts := plan.Options{Balance: plan.Aim(rng.IntN(4) | (1+rng.IntN(3))<<2), Tolerance: 0.02 + rng.Float64()/10}
	opts.Balance |= [...]plan.Aim{0, 0, plan.ByEgress, plan.ByEgress | plan.ByCPU}[seed%4]
	var total plan.Bytes
	for _, l := range c.Loads() {
		total += l.Bytes
	}
	for i, sized := 0, sometimes(); sized && i < len(c.Brokers); i++ {
		disk := 2 * total / plan.Bytes(len(c.Brokers))
		c.Brokers[i].LogDirs = []plan.LogDir{{Path: "/d", Total: plan.Known(disk), Other: plan.Bytes(rng.Int64N(int64(disk) / 2))}}
		opts.MaxDiskFill = 0.85
	}
	c.Brokers[0].Offline, c.Brokers[1].Cordoned = sometimes(), sometimes()
	if sometimes() {
		c.Brokers[2].Weight = plan.Known(1.5)
	}
	if sometimes() {
		opts.Topics.Exclude = []string{c.Partitions[0].Topic}
	}
	for i, drain := 0, sometimes(); drain && i < len(c.Brokers)-1; i++ {
		opts.Brokers = append(opts.Brokers, c.Brokers[i].ID)
	}
	switch rng.IntN(10) {
	case 0:
		opts.Budget.Bytes = plan.Known(total / plan.Bytes(3+rng.IntN(30)))
	case 1:
		opts.Budget.Moves = plan.Known(rng.IntN(40))
	case 2:
		opts.Budget.LeaderChanges = plan.Known(rng.IntN(20))
	}
	return c, opts
}

// squares returns the sums of squares of the replicas per broker, and per topic
// and broker. Each count is taken from the broker's share by weight, rounded down.
func squares(c plan.Cluster, opts plan.Options) (sums [2]int) {
	weights, all := map[int32]float64{}, 0.0
	for _, b := range c.Brokers {
		if !b.Offline && (opts.Brokers == nil || slices.Contains(opts.Brokers, b.ID)) {
			weights[b.ID], all = b.Weight.Or(1), all+b.Weight.Or(1)
		}
	}
	counts, totals := map[plan.PartitionID]int{}, map[string]float64{}
	for _, p := range c.Partitions {
		for _, b := range p.Replicas {
			if totals[p.Topic]++; weights[b] > 0 {
				totals[""]++
			}
		}
	}
	for _, p := range c.Partitions {
		for _, b := range p.Replicas {
			for i, topic := range [...]string{"", p.Topic} {
				key := plan.PartitionID{Topic: topic, Partition: b}
				sums[i] += 2*(counts[key]-int(totals[topic]*weights[b]/all+1e-7)) + 1
				counts[key]++
			}
		}
	}
	return sums
}

var awkwardSeeds = flag.Int("awkward-seeds", 32, "how many clusters TestBalancingLoadKeepsItsPromises plans")

func TestBalancingLoadKeepsItsPromises(t *testing.T) {
	for seed := range uint64(*awkwardSeeds) {
		t.Run("", func(t *testing.T) {
			c, opts := awkward(seed)
			p := weigh(t, c, opts)
			for _, ch := range p.Changes {
				if slices.Contains(opts.Topics.Exclude, ch.Topic) {
					t.Errorf("%v is out of scope", ch)
				}
			}
			if opts.Budget != (plan.Budget{}) || opts.MaxDiskFill > 0 {
				return
			}
			if opts.Balance &= plan.ByCount | plan.ByTopics; opts.Balance == 0 {
				return
			}
			got, best := squares(c.After(p), opts), squares(c.After(weigh(t, c, opts)), opts)
			for i, aim := range [...]plan.Aim{plan.ByCount, plan.ByTopics} {
				if opts.Balance.Has(aim) && got[i] != best[i] {
					t.Errorf("the squares by %v are %d, and %d when load is left out", aim, got[i], best[i])
				}
			}
		})
	}
}

// The whole plan puts other leaders first, and a budget takes only part of it.
func TestPartOfAPlanForLeaderLoadsIsValid(t *testing.T) {
	for seed := range uint64(4) {
		c := synth.Spec{Seed: seed, Partitions: 200, Brokers: 6, Empty: 2, Skew: 1}.Loaded()
		opts := plan.Options{Balance: plan.ByCount | plan.LoadAims(), Tolerance: 0.2}
		whole := weigh(t, c, opts).Cost().Bytes
		for _, tenths := range []plan.Bytes{1, 5, 9} {
			opts.Budget.Bytes = plan.Known(whole / 10 * tenths)
			if p := weigh(t, c, opts); p.Empty() {
				t.Errorf("seed %d: %v buys nothing", seed, opts.Budget.Bytes.Value)
			}
		}
	}
}

func TestLeadersThatRulesForbidChangeWithinTheBudget(t *testing.T) {
	c := plantest.Cluster(t, "t-0..9 1,2 traffic=1 egress=1")
	c.Rules.Brokers = []plan.BrokerRule{{Selector: plan.Selector{IDs: []int32{1}}, Demoted: true}}
	p := weigh(t, c, plan.Options{Balance: plan.ByEgress, Budget: plan.Budget{LeaderChanges: plan.Known(3)}})
	if p.Cost().LeaderChanges != 3 || !slices.ContainsFunc(p.Shortfalls, func(s plan.Shortfall) bool { return strings.Contains(s.Detail, "7 leader changes") }) {
		t.Errorf("want 3 leader changes, and 7 left for later:\n%v", p)
	}
}

// Rack c must take more than its shares, and its heavier brokers take more of that.
func TestLoadsKeepTheCountsOfWeightedBrokers(t *testing.T) {
	for seed := range uint64(3) {
		c := synth.Spec{Seed: seed, Partitions: 60, Brokers: 11, Racks: "cabcabcabab"}.Cluster()
		for i := range c.Brokers {
			c.Brokers[i].Weight = plan.Known([...]float64{1, 1, 1, 2, 1, 1, 2, 2, 2, 2, 2}[i])
		}
		counts := func(aim plan.Aim) [3]int {
			loads := c.After(weigh(t, c, plan.Options{Balance: aim, Tolerance: 0.4})).Loads()
			return [3]int{loads[0].Replicas, loads[3].Replicas, loads[6].Replicas}
		}
		if got, want := counts(plan.ByCount|plan.ByBytes), counts(plan.ByCount); got != want {
			t.Errorf("seed %d: rack c holds %d replicas, and %d when bytes are left out", seed, got, want)
		}
	}
}

func TestDefaultBalanceIsNearItsBound(t *testing.T) {
	// The first round over this cluster ends more than 5% above the bound, so the search must go on.
	oneTopic := synth.ScaleOut(100_000, 144)
	oneTopic.TopicSize = oneTopic.Partitions
	for name, spec := range map[string]synth.Spec{"many topics": synth.ScaleOut(10_000, 36), "one topic": oneTopic} {
		t.Run(name, func(t *testing.T) {
			p, err := plan.Generate(spec.Cluster(), plan.Options{})
			if err != nil || len(p.Shortfalls) > 0 {
				t.Fatal(err, p.Shortfalls)
			}
			if ratio := float64(p.Cost().Bytes) / float64(p.Bound.Bytes); ratio < 1 || ratio > 1.05 {
				t.Errorf("it copies %.3f times its bound", ratio)
			}
		})
	}
}

// A large cluster is searched by its heaviest partitions first.
func TestLargeClustersMeetFourLoadsWithFewMoves(t *testing.T) {
	c := synth.ScaleOut(10_000, 36).Loaded()
	p := weigh(t, c, plan.Options{Balance: plan.LoadAims()})
	// A sixth of the replicas would be 5,000.
	if cost := p.Cost(); len(p.Shortfalls) > 0 || cost.Bytes < p.Bound.Bytes || cost.Bytes > p.Bound.Bytes/20*21 || cost.Moves > 2500 {
		t.Errorf("cost %+v, bound %+v, shortfalls %v", cost, p.Bound, p.Shortfalls)
	}
}

func BenchmarkFourLoads(b *testing.B) {
	for _, spec := range synth.ScaleOuts() {
		b.Run(fmt.Sprint(spec.Partitions), func(b *testing.B) {
			c := spec.Loaded()
			synth.Measure(b, c, func() (plan.Plan, error) { return plan.Generate(c, plan.Options{Balance: plan.LoadAims()}) })
		})
	}
}
