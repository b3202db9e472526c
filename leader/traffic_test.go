package leader_test

import (
	"errors"
	"math"
	"slices"
	"strings"
	"testing"

	"github.com/kmove/kmove/internal/synth"
	"github.com/kmove/kmove/leader"
	"github.com/kmove/kmove/plan"
	"github.com/kmove/kmove/plan/plantest"
)

// byTraffic rebalances, checks what every plan must keep to, and returns the
// plan and the loads after it.
func byTraffic(t *testing.T, c plan.Cluster, opts leader.Options) (plan.Plan, []plan.Load) {
	t.Helper()
	opts.Balance |= plan.ByTraffic
	p, err := leader.Rebalance(c, opts)
	if err = errors.Join(err, plantest.Check(c, p, plantest.Rules{})); err != nil || p.Cost().Moves > 0 {
		t.Fatal(p, err)
	}
	if again, err := leader.Rebalance(c.After(p), opts); opts.Budget == (plan.Budget{}) && (err != nil || !again.Empty()) {
		t.Errorf("a second run gives %v, %v", again, err)
	}
	return p, c.After(p).Loads()
}

func TestRebalanceByTraffic(t *testing.T) {
	const hot = "t-0 1,2 traffic=10\nu-0..9 1,2 traffic=1\n"
	for _, tt := range []struct {
		name, cluster string
		opts          leader.Options
		want          []float64
		changes       int
		cause         plan.Cause
	}{
		{"with the fewest changes", hot, leader.Options{}, []float64{10, 10}, 1, ""},
		{"by weight", "broker 1 weight=3\nbroker 2\n" + hot, leader.Options{}, []float64{15, 5}, 5, ""},
		{"with even counts", "t-0..1 1,2 traffic=3\nt-2..3 2,1 traffic=1", leader.Options{Balance: plan.ByCount}, []float64{4, 4}, 2, ""},
		{"along a chain", "t-0..1 1,2 traffic=5\nu-0 2,3 traffic=5", leader.Options{}, []float64{5, 5, 5}, 2, ""},
		{"among replicas in sync", "t-0 1,2 traffic=10 isr=1\nu-0..9 1,2 traffic=1", leader.Options{}, []float64{10, 10}, 10, ""},
		{"in scope", hot, leader.Options{Topics: plan.Scope{Include: []string{"u"}}}, []float64{10, 10}, 10, ""},
		{"on a budget", "t-0 1,2 traffic=6\nu-0..13 1,2 traffic=1", leader.Options{Budget: plan.Budget{LeaderChanges: plan.Known(1)}}, []float64{14, 6}, 1, plan.CauseBudget},
		{"around a hot partition", "t-0 1,2 traffic=90\nt-1 1,2 traffic=10", leader.Options{}, []float64{90, 10}, 1, plan.CauseTooLarge},
		{"beside an empty broker", "broker 1..3\n" + hot, leader.Options{}, []float64{10, 10, 0}, 1, plan.CauseOutOfSync},
	} {
		t.Run(tt.name, func(t *testing.T) {
			p, loads := byTraffic(t, plantest.Cluster(t, tt.cluster), tt.opts)
			var got []float64
			for _, l := range loads {
				got = append(got, l.LeaderTraffic)
			}
			if !slices.Equal(got, tt.want) || len(p.Changes) != tt.changes {
				t.Errorf("the brokers lead %v, want %v by %d changes:\n%v", got, tt.want, tt.changes, p)
			}
			if (len(p.Shortfalls) == 0) != (tt.cause == "") || tt.cause != "" && p.Shortfalls[0].Cause != tt.cause {
				t.Errorf("shortfalls %+v, want the cause %q", p.Shortfalls, tt.cause)
			}
		})
	}
}

func TestRebalanceByTrafficMeetsTheTolerance(t *testing.T) {
	for seed := range uint64(4) {
		c := synth.Spec{Seed: seed, Partitions: 3000, Brokers: 18, Racks: "abc", Skew: 0.5, Factors: []int{2, 3}}.Cluster()
		aim := plan.Aim(seed)
		p, loads := byTraffic(t, c, leader.Options{Balance: aim})
		var mean float64
		for _, l := range loads {
			mean += l.LeaderTraffic / float64(len(loads))
		}
		for _, l := range loads {
			if math.Abs(l.LeaderTraffic/mean-1) > 0.05001 || aim.Has(plan.ByCount) && l.Leaders != 166 && l.Leaders != 167 {
				t.Errorf("seed %d: %+v is uneven:\n%v", seed, l, p)
			}
		}
	}
}

func TestRebalanceByEgressAndCPU(t *testing.T) {
	for seed := range uint64(3) {
		c := synth.Spec{Seed: seed, Partitions: 3000, Brokers: 12, Racks: "abc", Skew: 0.3}.Loaded()
		p, loads := byTraffic(t, c, leader.Options{Balance: plan.ByEgress | plan.ByCPU})
		for _, l := range loads {
			if egress, cpu := l.Of(plan.ByEgress).Off(), l.Of(plan.ByCPU).Off(); max(math.Abs(egress), math.Abs(cpu)) > 0.05001 {
				t.Errorf("seed %d: broker %d is %.3f off in egress and %.3f in cpu", seed, l.Broker, egress, cpu)
			}
		}
		if n := p.Cost().LeaderChanges; p.Bound.LeaderChanges == 0 || n < p.Bound.LeaderChanges || n > len(c.Partitions)/25 {
			t.Errorf("seed %d: %d leaders change, with a bound of %d", seed, n, p.Bound.LeaderChanges)
		}
	}
}

func TestRebalanceByTrafficNeedsTraffic(t *testing.T) {
	_, err := leader.Rebalance(plantest.Cluster(t, "t-0 1,2 traffic=1\nt-1 1,2"), leader.Options{Balance: plan.ByTraffic})
	if !errors.Is(err, plan.ErrMissingData) || !strings.Contains(err.Error(), "t-1") {
		t.Errorf("got %v, want missing data for t-1", err)
	}
}
