package plan_test

import (
	"errors"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/kmove/kmove/leader"
	"github.com/kmove/kmove/plan"
	"github.com/kmove/kmove/plan/plantest"
)

// onCordon has t-0 on brokers 1, 2 and 3, of which 3 is cordoned.
func onCordon() plan.Cluster {
	return plan.Cluster{
		Brokers:    []plan.Broker{{ID: 1}, {ID: 2}, {ID: 3, Cordoned: true}, {ID: 4}, {ID: 5}},
		Partitions: []plan.Partition{{Topic: "t", Replicas: []int32{1, 2, 3}, Leader: plan.Known[int32](2)}},
	}
}

func TestCheckRefusesNewListsThatNameACordonedBroker(t *testing.T) {
	c := onCordon()
	to := func(replicas ...int32) plan.Change {
		return c.Partitions[0].Change(plan.Placement{Replicas: replicas}, plan.ReasonRequested)
	}
	elect, disk, done := to(1, 2, 3), to(1, 2, 3), to(1, 2, 3)
	elect.Elect, disk.To.Dirs, done.From.Replicas = true, []string{"/d", "", ""}, []int32{3, 2, 1}
	for _, ch := range []plan.Change{elect, disk, done, to(1, 2, 4), to(2, 1)} {
		if err := (plan.Plan{Changes: []plan.Change{ch}}).Check(c); err != nil {
			t.Errorf("%+v: %v", ch, err)
		}
	}
	for _, ch := range []plan.Change{to(2, 1, 3), to(1, 4, 3), to(1, 3), to(1, 2, 3, 4)} {
		err := plantest.Check(c, plan.Plan{Changes: []plan.Change{ch}}, plantest.Rules{AnyFactor: true})
		if at, ok := errors.AsType[*plan.BrokerError](err); !ok || at.Broker != 3 || !errors.Is(err, plan.ErrImpossible) || !strings.Contains(err.Error(), "lift the cordon") {
			t.Errorf("%v: got %v", ch.To.Replicas, err)
		}
	}
}

func drainOf(ids ...int32) planner {
	return func(c plan.Cluster) (plan.Plan, error) { return plan.Drain(c, plan.DrainOptions{Brokers: ids}) }
}

func demotionOf(ids ...int32) planner {
	return func(c plan.Cluster) (plan.Plan, error) { return leader.Demote(c, leader.DemoteOptions{Brokers: ids}) }
}

func TestACordonHoldsBackOnlyWhatWouldStayOnIt(t *testing.T) {
	for name, test := range map[string]struct {
		run  planner
		held bool
	}{
		"drain another":     {drainOf(1), true},
		"drain it":          {drainOf(3), false},
		"drain both":        {drainOf(1, 3), false},
		"demote by reorder": {demotionOf(1), true},
		"demote by vote":    {demotionOf(2), false},
		"replace another": {func(c plan.Cluster) (plan.Plan, error) {
			return plan.Replace(c, plan.ReplaceOptions{Successors: map[int32]int32{1: 4}})
		}, true},
	} {
		p, err := test.run(onCordon())
		if err := errors.Join(err, p.Check(onCordon())); err != nil || p.Empty() != test.held || slices.Contains(causes(p), plan.CauseBarred) != test.held {
			t.Errorf("%s: %v\n%v", name, err, p)
		}
	}
}

// Budgets and full disks can leave a partition halfway off the cordoned brokers.
func TestNoPlannerChangesWhatStaysOnACordonedBroker(t *testing.T) {
	rough(t, 20, 60, 10, func(t *testing.T, rng *rand.Rand, c plan.Cluster) {
		c.Brokers[0].Cordoned, c.Brokers[1].Cordoned = true, true
		for i, load := range c.Loads() {
			total := float64(load.Bytes+plan.GiB) * (1 + rng.Float64())
			c.Brokers[i].LogDirs = []plan.LogDir{{Path: "/d", Total: plan.Known(plan.Bytes(total))}}
		}
		runs := []planner{drainOf(1), drainOf(1, 2), demotionOf(1, 3), balanceBy(0), func(c plan.Cluster) (plan.Plan, error) {
			return leader.Rebalance(c, leader.Options{Balance: plan.ByTraffic})
		}}
		for _, budget := range []plan.Budget{{}, {Moves: plan.Known(1 + rng.IntN(20))}, {LeaderChanges: plan.Known(rng.IntN(5))}} {
			opts := plan.Options{Brokers: liveBut(c, 1), Budget: budget, Balance: []plan.Aim{plan.ByCount, plan.ByBytes, 0}[rng.IntN(3)]}
			opts.Brokers = slices.DeleteFunc(opts.Brokers, func(id int32) bool { return id == 2 })
			runs = append(runs, func(c plan.Cluster) (plan.Plan, error) { return plan.Generate(c, opts) })
		}
		for i, run := range runs {
			if p, err := run(c); !errors.Is(err, plan.ErrImpossible) {
				if err := errors.Join(err, plantest.Check(c, p, plantest.Rules{})); err != nil {
					t.Errorf("planner %d: %v", i, err)
				}
			}
		}
	})
}
