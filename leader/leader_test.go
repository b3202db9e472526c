package leader_test

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/kmove/kmove/leader"
	"github.com/kmove/kmove/plan"
	"github.com/kmove/kmove/plan/plantest"
)

type planner func(plan.Cluster) (plan.Plan, error)

func demoting(brokers ...int32) planner {
	return func(c plan.Cluster) (plan.Plan, error) {
		return leader.Demote(c, leader.DemoteOptions{Brokers: brokers})
	}
}

func rebalancing(opts leader.Options) planner {
	return func(c plan.Cluster) (plan.Plan, error) { return leader.Rebalance(c, opts) }
}

func electing(c plan.Cluster) (plan.Plan, error) { return leader.Elect(c, leader.ElectOptions{}) }

func TestOutcomes(t *testing.T) {
	onlyU := plan.Scope{Include: []string{"u"}}
	for name, test := range map[string]struct {
		cluster string
		run     planner
		want    string
	}{
		"a dead replica is passed over":     {"broker 3,5; t-0 1,3,5 leader=3 isr=3,5", demoting(3), "t-0 [5 1 3];"},
		"a preferred replica is elected":    {"t-0 1,3,5 leader=3", demoting(3), "t-0 [1 3 5];"},
		"the only one in sync keeps it":     {"t-0 1,2 isr=1", demoting(1), "out-of-sync;"},
		"a move in flight keeps its leader": {"t-0 1,3,2 adding=3 removing=2", demoting(1), "moving;"},
		"demotion goes to who leads least":  {"t-0 1,2,3; t-1 2,1", demoting(1), "t-0 [3 2 1];"},
		"only strays are elected":           {"t-0 1,2 leader=2; t-1 1,2", electing, "t-0 [1 2];"},
		"a lagging replica is not elected":  {"t-0 1,2 leader=2 isr=2", electing, "out-of-sync;"},
		"a lagging replica gains nothing":   {"t-0..1 1,2 isr=1", rebalancing(leader.Options{}), "out-of-sync;"},
		"other topics count as load": {
			"t-0 1,2; u-0 1,2", rebalancing(leader.Options{Topics: onlyU, Balance: plan.ByCount}), "u-0 [2 1];",
		},
		"named topics are spread whatever the others do": {
			"t-0..9 1,2; u-0 1,2; u-1 2,1", rebalancing(leader.Options{Topics: onlyU}), "",
		},
		"a demoted broker gives up its leaders": {"broker 1 demoted; broker 2; t-0 1,2; t-1 2,1", rebalancing(leader.Options{}), "t-0 [2 1];"},
		"a retired broker gets no leader":       {"broker 1; broker 2 retired; t-0..1 1,2", rebalancing(leader.Options{}), ""},
		"a demoted broker is not elected":       {"broker 1 demoted; broker 2; t-0 1,2 leader=2", electing, "rule;"},
		"a demoted broker is no successor":      {"broker 1,3; broker 2 demoted; t-0 1,2,3; t-1..5 3", demoting(1), "t-0 [3 2 1];"},
		"a leader rule is repaired":             {"t-0 1,2; u-0 2; rule t leaders=2", rebalancing(leader.Options{Balance: plan.ByTopics}), "t-0 [2 1];"},
		"a leader rule is kept":                 {"t-0..1 1,2; u-0 1,2; rule t leaders=1", rebalancing(leader.Options{Balance: plan.ByCount}), "u-0 [2 1];"},
		"a leader rule waits for the ISR":       {"t-0 1,2 isr=1; rule t leaders=2", rebalancing(leader.Options{Balance: plan.ByTopics}), "rule;"},
		"a leader rule outranks a demotion":     {"t-0 1,2; rule t leaders=1", demoting(1), "rule;"},
		"a budget of nothing": {
			"t-0..3 1,2", rebalancing(leader.Options{Budget: plan.Budget{LeaderChanges: plan.Known(0)}}), "budget;",
		},
		"a budget goes where it helps most": {
			"t-0 1,2; t-1..5 1; u-0 3,4; u-1 3", rebalancing(leader.Options{Budget: plan.Budget{LeaderChanges: plan.Known(1)}}), "t-0 [2 1];budget;",
		},
	} {
		t.Run(name, func(t *testing.T) {
			p, err := test.run(plantest.Cluster(t, strings.ReplaceAll(test.cluster, ";", "\n")))
			var got strings.Builder
			for _, ch := range p.Changes {
				fmt.Fprint(&got, ch.ID(), ch.To.Replicas, ";")
			}
			for _, s := range p.Shortfalls {
				fmt.Fprint(&got, s.Cause, ";")
			}
			if err != nil || got.String() != test.want || p.Cost() != (plan.Cost{LeaderChanges: len(p.Changes)}) {
				t.Errorf("got %q at %v and %v, want %q", &got, p.Cost(), err, test.want)
			}
		})
	}
}

func TestBadRequests(t *testing.T) {
	for i, test := range []struct {
		run   planner
		class error
	}{
		{demoting(), plan.ErrInvalid},
		{demoting(9), plan.ErrNotFound},
		{rebalancing(leader.Options{Balance: plan.ByBytes}), plan.ErrInvalid},
		{rebalancing(leader.Options{Topics: plan.Scope{Include: []string{"x"}}}), plan.ErrNotFound},
	} {
		if _, err := test.run(plantest.Cluster(t, "t-0 1,2")); !errors.Is(err, test.class) {
			t.Errorf("request %d: got %v, want %v", i, err, test.class)
		}
	}
}

func TestElectKeepsToItsBudget(t *testing.T) {
	c := plantest.Cluster(t, "t-0..2 1,2 leader=2")
	for limit, undone := range []int{1, 1, 1, 0} {
		p, err := leader.Elect(c, leader.ElectOptions{Budget: plan.Budget{LeaderChanges: plan.Known(limit)}})
		if err != nil || len(p.Changes) != limit || len(p.Shortfalls) != undone {
			t.Errorf("with a budget of %d: %v, %v", limit, p, err)
		}
	}
}

func leaderCounts(c plan.Cluster) map[int32]int {
	counts := map[int32]int{}
	for _, p := range c.Partitions {
		counts[p.Replicas[0]]++
	}
	return counts
}

func TestLeadersFollowWeights(t *testing.T) {
	c := plantest.Cluster(t, "broker 1..2\nbroker 3 weight=2\nt-0..39 1..3 rf=3")
	p, err := leader.Rebalance(c, leader.Options{})
	if got, want := leaderCounts(c.After(p)), (map[int32]int{1: 10, 2: 10, 3: 20}); err != nil || !maps.Equal(got, want) || len(p.Shortfalls) > 0 {
		t.Errorf("got %v, %v and %v, want %v", got, p.Shortfalls, err, want)
	}
}

func TestChangesAreCountedFromWhoLeadsNow(t *testing.T) {
	// Broker 1 is back in sync after a restart, and the others still lead.
	c := plantest.Cluster(t, "t-0..4 1,2,3 leader=2\nt-5..8 1,2,3 leader=3")
	for _, budget := range []plan.Optional[int]{{}, plan.Known(3)} {
		p, err := leader.Rebalance(c, leader.Options{Budget: plan.Budget{LeaderChanges: budget}})
		got, want := leaderCounts(c.After(p)), map[int32]int{1: 3, 2: 3, 3: 3}
		if err != nil || !maps.Equal(got, want) || p.Cost() != (plan.Cost{LeaderChanges: 3}) || p.Bound != p.Cost() {
			t.Errorf("budget %v: leaders end as %v at %v, with a bound of %v and %v", budget, got, p.Cost(), p.Bound, err)
		}
	}
}

func TestDemotingADeadBrokerElectsNobody(t *testing.T) {
	p, err := demoting(1)(plantest.Cluster(t, "broker 2\nt-0 1,2 leader=2 isr=2"))
	if err != nil || len(p.Changes) != 1 || !slices.Equal(p.Changes[0].To.Replicas, []int32{2, 1}) || p.Cost() != (plan.Cost{}) {
		t.Errorf("got %v at %v and %v", p.Changes, p.Cost(), err)
	}
}
