package plan_test

import (
	"errors"
	"math/rand/v2"
	"reflect"
	"slices"
	"testing"

	"github.com/kmove/kmove/internal/synth"
	"github.com/kmove/kmove/leader"
	"github.com/kmove/kmove/logdir"
	"github.com/kmove/kmove/plan"
	"github.com/kmove/kmove/plan/plantest"
	"github.com/kmove/kmove/plan/relief"
	"github.com/kmove/kmove/throttle"
)

// request is a planner with its options, and what the checker is to allow it.
type request struct {
	name string
	run  planner
	// anyFactor lets it change factors.
	anyFactor bool
	// neverFails says that whatever is wrong must come back as a shortfall.
	neverFails bool
	// settles says that a plan without shortfalls leaves a second run nothing to do.
	settles bool
	budget  plan.Budget
}

func with[O any](run func(plan.Cluster, O) (plan.Plan, error), opts O) planner {
	return func(c plan.Cluster) (plan.Plan, error) { return run(c, opts) }
}

// everyRequest returns a random request for every planner that kmove has.
func everyRequest(rng *rand.Rand, c plan.Cluster) []request {
	redirect, order := rng.IntN(2) == 0, rng.Perm(len(c.Brokers))
	broker, other := c.Brokers[order[0]].ID, c.Brokers[order[1]].ID
	one, budget := []int32{broker}, plan.Budget{Moves: plan.Known(rng.IntN(12))}
	topic := c.Partitions[rng.IntN(len(c.Partitions))].Topic
	var debts []plan.Debt
	for _, p := range c.Partitions {
		if p.Topic == topic && len(p.Replicas) < 3 && !slices.Contains(p.Replicas, broker) {
			debts = append(debts, plan.Debt{Partition: p.ID(), Was: plan.Placement{Replicas: append(slices.Clone(p.Replicas), broker)}})
		}
	}
	relieve := func(c plan.Cluster) (plan.Plan, error) {
		outcome, err := relief.Relieve(c, relief.Options{
			Hot: one, Reduce: 0.7, Rate: throttle.Rate(100), Accept: []plan.Risk{plan.RiskFewerReplicas, plan.RiskKeyRemap},
		})
		return outcome.Plan, err
	}
	return []request{
		{name: "generate", run: generating(plan.Options{Redirect: redirect}), settles: true},
		{name: "without", run: generating(plan.Options{Brokers: liveBut(c, broker), Balance: plan.ByCount, Redirect: redirect}), settles: true},
		{name: "budget", run: generating(plan.Options{Budget: budget, Redirect: redirect}), budget: budget},
		{name: "topic", run: generating(plan.Options{Topics: only(topic), Redirect: redirect}), settles: true},
		{name: "loads", run: balanceBy(plan.ByTraffic | plan.ByEgress | plan.ByFailover)},
		{name: "drain", run: drainingBy(plan.DrainOptions{Brokers: one, Partial: true, Redirect: redirect}), neverFails: true, settles: true},
		{name: "heal", run: healing(plan.HealOptions{Redirect: redirect}), neverFails: true, settles: true},
		{name: "repair", run: with(plan.Repair, plan.RepairOptions{Partial: true, Redirect: redirect}), neverFails: true, settles: true},
		{name: "replace", run: with(plan.Replace, plan.ReplaceOptions{Successors: map[int32]int32{broker: (broker+2)%9 + 1}, Redirect: redirect})},
		{name: "replicas", run: with(plan.SetReplicas, plan.ReplicaOptions{Factor: 1 + rng.IntN(3), Topics: only(topic), Redirect: redirect}), anyFactor: true, settles: true},
		{name: "leaders", run: with(leader.Rebalance, leader.Options{}), neverFails: true, settles: true},
		{name: "leaders-by-load", run: with(leader.Rebalance, leader.Options{Balance: plan.ByEgress})},
		{name: "demote", run: with(leader.Demote, leader.DemoteOptions{Brokers: one}), neverFails: true, settles: true},
		{name: "elect", run: with(leader.Elect, leader.ElectOptions{}), neverFails: true, settles: true},
		{name: "disks", run: with(logdir.Rebalance, logdir.Options{})},
		{name: "empty-disk", run: with(logdir.Empty, logdir.EmptyOptions{Dirs: []logdir.Dir{{Broker: broker, Path: "/a"}}})},
		{name: "shift", run: with(relief.ShiftLeaders, relief.ShiftOptions{Hot: one})},
		{name: "move", run: with(relief.Move, relief.MoveOptions{Hot: []int32{broker, other}, Budget: budget}), budget: budget},
		{name: "shed", run: with(relief.Shed, relief.ShedOptions{Hot: one}), anyFactor: true},
		{name: "restore", run: with(relief.Restore, relief.RestoreOptions{Debts: debts}), anyFactor: true},
		{name: "relieve", run: relieve, anyFactor: true},
		{name: "add-partitions", run: with(relief.AddPartitions, relief.AddOptions{Topic: topic, Share: 0.4})},
		{name: "create", run: with(relief.Create, relief.CreateOptions{Topic: topic + "-new", Partitions: 6, Factor: 2 + rng.IntN(2), Size: 20})},
		{name: "recreate", run: with(relief.Recreate, relief.RecreateOptions{Topic: topic})},
		{name: "unclean", run: with(relief.ElectUnclean, relief.UncleanOptions{})},
	}
}

func TestNoPlannerDoesUndeclaredHarm(t *testing.T) {
	planned := map[string]int{}
	eachRuledCluster(t, true, func(t *testing.T, rng *rand.Rand, c plan.Cluster) {
		c.Rules.MaxDiskFill = []float64{0, 0.8}[rng.IntN(2)]
		for i := range c.Partitions {
			if p := &c.Partitions[i]; len(p.ISR) > 1 && rng.IntN(5) == 0 {
				p.Leader = plan.Known(p.ISR[1])
			}
		}
		shuffled := synth.Shuffled(rng, c)
		for _, r := range everyRequest(rng, c) {
			t.Run(r.name, func(t *testing.T) {
				p := harmless(t, c, r)
				if again, _ := r.run(shuffled); !reflect.DeepEqual(p, again) {
					t.Errorf("shuffled input gave another plan:\n%s", plantest.Diff(p, again))
				}
				planned[r.name] += count(!p.Empty())
			})
		}
	})
	for name, n := range planned {
		if n == 0 {
			t.Errorf("%s planned nothing for any cluster, and so was not tested", name)
		}
	}
	t.Log("plans that change something:", planned)
}

func harmless(t *testing.T, c plan.Cluster, r request) plan.Plan {
	before := c.Clone()
	p, err := r.run(c)
	if !reflect.DeepEqual(before, c) {
		t.Error("the input was changed")
	}
	if !r.neverFails && (errors.Is(err, plan.ErrImpossible) || errors.Is(err, plan.ErrMissingData)) {
		return p
	}
	// Full disks may force a poor spread over racks. Warned demands that the plan says so.
	if err := errors.Join(err, plantest.Check(c, p, plantest.Rules{AnyFactor: r.anyFactor, IgnoreRacks: true, Warned: true})); err != nil {
		t.Fatalf("%v\n%v\nunder %+v", err, p, c.Rules)
	}
	if _, err := logdir.Place(c, p); err != nil && !errors.Is(err, plan.ErrMissingData) {
		t.Errorf("the new replicas do not fit: %v\n%v", err, p)
	}
	if moves := p.Cost().Moves; moves > r.budget.Moves.Or(moves) {
		t.Errorf("%d moves exceed the budget of %v", moves, r.budget.Moves)
	}
	for _, w := range p.Warnings {
		if w.Kind == plan.WarnDegraded || w.Kind == plan.WarnDiskFill && c.Rules.MaxDiskFill > 0 {
			t.Errorf("no planner may do this, even with a warning: %v\n%v", w, p)
		}
	}
	if r.settles && len(p.Shortfalls) == 0 {
		if second, err := r.run(c.After(p)); err != nil || !second.Empty() {
			t.Errorf("after\n%v\na second run gave %v and\n%v", p, err, second)
		}
	}
	if r.name == "heal" {
		explainsWhatStaysOffline(t, c, p)
	}
	return p
}

func explainsWhatStaysOffline(t *testing.T, c plan.Cluster, p plan.Plan) {
	t.Helper()
	problems, err := plan.Problems(c.After(p))
	if err != nil {
		t.Fatal(err)
	}
	for _, problem := range problems {
		explains := func(s plan.Shortfall) bool { return s.Topic == problem.Topic && s.Partition == problem.Partition }
		if problem.Kind == plan.ProblemOffline && !slices.ContainsFunc(p.Shortfalls, explains) {
			t.Errorf("no shortfall explains %v\n%v", problem, p)
		}
	}
}
