package plan_test

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/kmove/kmove/plan"
	"github.com/kmove/kmove/plan/plantest"
)

func TestRedirect(t *testing.T) {
	const toTwo = " 2,1 adding=2 removing=1 size=100"
	drain := func(ids ...int32) planner { return drainingBy(plan.DrainOptions{Brokers: ids, Redirect: true}) }
	heal := func(ids ...int32) planner { return healing(plan.HealOptions{Brokers: ids, Redirect: true}) }
	balance := generating(plan.Options{Balance: plan.ByCount, Redirect: true})
	runScenarios(t, map[string]scenario{
		"a copy to a drained broker is cancelled": {"broker 1..3; t-0" + toTwo, drain(2), "t-0 [1] redirect"},
		"or goes elsewhere if its source drains":  {"broker 1..3; t-0" + toTwo, drain(1, 2), "t-0 [3] drain"},
		"a copy that is not in the way goes on":   {"broker 1..4; t-0" + toTwo + "; u-0 3,1 size=1; v-0..2 2 size=1", drain(3), "u-0 [4 1] drain"},
		"a useful copy goes on":                   {"broker 1,2; t-0" + toTwo + " copied=2:1; t-1 1 size=100", balance, ""},
		"a harmful copy is cancelled":             {"broker 1,2; t-0" + toTwo + "; t-1 2 size=100", balance, "t-0 [1] redirect"},
		"a needless copy is cancelled":            {"broker 1,2; t-0" + toTwo, balance, "t-0 [1] redirect"},
		"of two, the one further on is kept": {
			"broker 1,2; t-0" + toTwo + " copied=2:90; t-1" + toTwo + " copied=2:10", balance, "t-1 [1] redirect",
		},
		"whichever that is": {"broker 1,2; t-0" + toTwo + " copied=2:10; t-1" + toTwo + " copied=2:90", balance, "t-0 [1] redirect"},
		"topics out of scope go on": {
			"broker 1,2; t-0" + toTwo + "; u-0 1 size=1", generating(plan.Options{Topics: only("u"), Redirect: true}), "",
		},
		"a copy to a dead broker is cancelled":   {"broker 1,3; t-0" + toTwo + " isr=1", heal(), "t-0 [1] redirect"},
		"a healing copy gets another target":     {"broker 1,5; t-0 1,4,3 adding=4 removing=3 isr=1", heal(), "t-0 [1 5] heal"},
		"a healing copy is not needless":         {"broker 1,4; t-0 1,4,3 adding=4 removing=3 isr=1", balance, ""},
		"until its broker is back in sync":       {"broker 1,3,4; t-0 1,4,3 adding=4 removing=3 isr=1,3", heal(3), "t-0 [1 3] redirect"},
		"and not before":                         {"broker 1,3,4; t-0 1,4,3 adding=4 removing=3 isr=1", heal(3), ""},
		"healing cancels nobody else's copy":     {"broker 1..3; t-0" + toTwo, heal(3), ""},
		"Kafka cannot cancel without an old one": {"broker 2,3; t-0 2,4,1 adding=2,4 removing=1 isr=2 leader=2", drain(2), "short: moving"},
		"a copy that breaks a rule is not started again": {
			"broker 1,2,4,5; t-0 4,3,1 adding=4 removing=1 isr=1; rule t pool=1..3", heal(), "t-0 [2 1] heal",
		},
		"nothing goes back to a failed dir": {
			"broker 1,4; broker 3 dirs=/a; dir 3 /b offline; t-0 1,4,3 adding=4 removing=3 isr=1 dirs=any,any,/b", drain(4), "short: moving",
		},
		"a higher factor is taken back": {
			"broker 1,2; t-0 1,2 adding=2",
			func(c plan.Cluster) (plan.Plan, error) {
				return plan.SetReplicas(c, plan.ReplicaOptions{Factor: 1, Redirect: true})
			}, "t-0 [1] redirect",
		},
	})
}

func TestAChangeThatReplacesAMove(t *testing.T) {
	c := textCluster(t, "broker 1..4; t-0 1,3,2 adding=3 removing=2 isr=1 size=7 dirs=/a,/c,/b")
	p, err := plan.Drain(c, plan.DrainOptions{Brokers: []int32{3}, Redirect: true})
	if err != nil || p.Empty() || p.Cost() != (plan.Cost{}) || !strings.Contains(p.String(), "cancelling the move to [1 3]") || !p.Reverse().Empty() {
		t.Fatalf("got %v and\n%v", err, p)
	}
	after := c.After(p)
	if diff := plantest.Diff(textCluster(t, "broker 1..4; t-0 1,2 isr=1 size=7 dirs=/a,/b"), after); diff != "" {
		t.Error(diff)
	}
	for state, stale := range map[string]bool{"1,2": false, "1,3": false, "1,4": true, "1,4,2 adding=4 removing=2": true} {
		if err := p.Check(textCluster(t, "broker 1..4; t-0 "+state)); errors.Is(err, plan.ErrStale) != stale || !stale && err != nil {
			t.Errorf("at %s: got %v", state, err)
		}
	}
	onward, _ := assigning(1, 4)(after)
	if net, err := p.Then(onward); err != nil || !slices.Equal(net.Changes[0].Replaces.Replicas, []int32{1, 3}) || net.Cost().Bytes != 7 || net.Check(c) != nil {
		t.Errorf("got %v and\n%v", err, net)
	}
	back, _ := assigning(1, 3)(after)
	p.Drained = nil
	if net, err := p.Then(back); err != nil || !net.Empty() {
		t.Errorf("a move that is wanted after all gave %v and\n%v", err, net)
	}
}

// underWay starts every other copy of p, and returns the cluster with those partly
// done and the number of them.
func underWay(rng *rand.Rand, c plan.Cluster, p plan.Plan) (plan.Cluster, int) {
	c, started := c.Clone(), 0
	for i, ch := range p.Changes {
		part := &c.Partitions[slices.IndexFunc(c.Partitions, func(part plan.Partition) bool { return part.ID() == ch.ID() })]
		if i%2 == 1 || ch.Added() == nil {
			continue
		}
		part.Leader, part.ISR, part.Copied = plan.Known(part.CurrentLeader()), part.Replicas, map[int32]plan.Bytes{}
		part.Replicas, part.Adding, part.Removing = slices.Concat(ch.To.Replicas, ch.Removed()), ch.Added(), ch.Removed()
		for _, id := range part.Adding {
			part.Copied[id] = part.Size.Value * plan.Bytes(1+rng.IntN(9)) / 10
		}
		started++
	}
	return c, started
}

func TestRedirectingAScaleOutKeepsItsUsefulCopies(t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 2))
	text := "broker 1..9 rack=a,b,c"
	for topic := range 12 {
		text += fmt.Sprintf("; t%d-0..11 1..6 rf=3 size=%d", topic, 100+rng.IntN(900))
	}
	before := textCluster(t, text)
	first, err := plan.Generate(before, plan.Options{})
	if err != nil {
		t.Fatal(err)
	}
	c, started := underWay(rng, before, first)
	for name, test := range map[string]struct {
		run planner
		// unwanted is the broker to which copies are no longer of use.
		unwanted int32
	}{
		"the same request":         {generating(plan.Options{Redirect: true}), 0},
		"a drain of a new broker":  {drainingBy(plan.DrainOptions{Brokers: []int32{9}, Redirect: true}), 9},
		"a rebalance without that": {generating(plan.Options{Brokers: liveBut(c, 9), Redirect: true}), 9},
	} {
		p, err := test.run(c)
		if err := errors.Join(err, plantest.Check(c, p, plantest.Rules{Warned: true})); err != nil {
			t.Fatalf("%s: %v", name, err)
		}
		for _, ch := range p.Changes {
			if ch.Redirects() && !ch.Replaces.Has(test.unwanted) {
				t.Errorf("%s: of %d copies in flight, it gives up a useful one: %v", name, started, ch)
			}
		}
		if slices.ContainsFunc(c.After(p).Partitions, func(p plan.Partition) bool { return p.To().Has(test.unwanted) }) {
			t.Errorf("%s: broker %d still gets replicas", name, test.unwanted)
		}
	}
}
