package relief

import (
	"fmt"
	"maps"
	"slices"

	"github.com/kmove/kmove/internal/rules"
	"github.com/kmove/kmove/plan"
)

// The reasons that are not the rulebook's.
var (
	outOfScope = because(plan.CauseScope, "is in a topic that may not change")
	moving     = because(plan.CauseMoving, "is being reassigned; plan again when that has ended")
	overBudget = because(plan.CauseBudget, "costs more than is left of the budget")
	tooLarge   = because(plan.CauseTooLarge, "would overload another broker; add brokers, or partitions")
	outOfSync  = because(plan.CauseOutOfSync, "has too few other replicas that are in sync and not on hot brokers")
	risky      = because(plan.CauseRisk, "cannot change without a further risk")
	sharedRack = because(plan.CauseRack, "would be spread over racks less evenly; add a broker in the hot one's rack")
)

// obstacle is the load that one cause keeps on a hot broker.
type obstacle struct {
	load float64
	// at is the place in Partitions of the partition with the largest part of it,
	// and why is the reason for that one.
	at      int
	largest float64
	why     rules.Refusal
}

// keep notes that the load of partition i has to stay on g.
func (g *giver) keep(i int, load float64, why rules.Refusal) {
	o := g.stuck[plan.Cause(why.Cause)]
	if o.load += load; load > o.largest {
		o.at, o.largest, o.why = i, load, why
	}
	g.stuck[plan.Cause(why.Cause)] = o
}

func (g *giver) overloaded() bool { return g.heat(0) > g.enough+g.noise }

// shortfalls says why a hot broker stays above its goal, and which of its
// capacities it stays above.
func (k *cooler) shortfalls(g *giver) []plan.Shortfall {
	var out []plan.Shortfall
	add := func(cause plan.Cause, unit plan.Unit, what string, load float64, limitName string, limit float64, rest string) {
		out = append(out, plan.Shortfall{Cause: cause, Broker: plan.Known(g.ID), Detail: fmt.Sprintf(
			"broker %d keeps %s of %s, above its %s of %s%s", g.ID, unit.Format(load), what, limitName, unit.Format(limit), rest)})
	}
	if g.overloaded() {
		var worst obstacle
		for _, cause := range slices.Sorted(maps.Keys(g.stuck)) {
			if o := g.stuck[cause]; o.load > worst.load {
				worst = o
			}
		}
		if o := g.stuck[plan.CauseBudget]; o.load > 0 {
			worst = o
		}
		cause, why := plan.CauseScope, ": this measure can take no more off it"
		if worst.load > 0 {
			cause, why = plan.Cause(worst.why.Cause), fmt.Sprintf(": %v, for one, stays because %v", k.Partitions[worst.at].ID(), worst.why)
		}
		add(cause, k.rows[0].Unit, "load", g.load.sum, "goal", g.goal*g.portion, why)
	}
	for d, r := range k.rows {
		if g.load.rows[d] <= g.capacity[d]*(1+1e-9) {
			continue
		}
		spare, advice := 0.0, ""
		for _, b := range g.pool.brokers {
			if !b.Offline {
				spare += b.capacity[d] - b.load.rows[d]
			}
		}
		if spare < 0 {
			advice = "; the cluster is too small for its " + r.Name + ", so add brokers, or larger ones"
		}
		add(plan.CauseCapacity, r.Unit, r.Name, g.load.rows[d], "capacity", g.capacity[d], advice)
	}
	return out
}
