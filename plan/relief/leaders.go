package relief

import (
	"cmp"
	"slices"

	"github.com/kmove/kmove/plan"
)

// ShiftOptions says what [ShiftLeaders] should do. Its fields are as in [Options].
type ShiftOptions struct {
	Hot    []int32
	Topics plan.Scope
	Reduce float64
	Budget plan.Budget
	By     plan.Aim `json:",omitempty"`
}

// ShiftLeaders plans to hand the busiest partitions that hot brokers lead to
// their coolest followers in sync. It copies nothing, and needs the load. The new
// leader goes first in the list, so Kafka's own balancing does not undo the
// change; [plan.Plan.Reverse] does.
func ShiftLeaders(c plan.Cluster, opts ShiftOptions) (plan.Plan, error) {
	k, err := newCooler(c, Options{By: opts.By, Hot: opts.Hot, Topics: opts.Topics, Reduce: opts.Reduce, Budget: opts.Budget, IgnoreRacks: true})
	if err != nil {
		return plan.Plan{}, err
	}
	if err := k.needLoad(); err != nil {
		return plan.Plan{}, err
	}
	k.shiftLeaders(k.upToUsual)
	k.shiftLeaders(belowGiver)
	return k.plan(), nil
}

// leading returns what a partition's leader carries beyond what a follower does.
func (k *cooler) leading(i int) load {
	d := k.demand(i, len(k.edits[i].replicas))
	return d.leader.plus(-1, d.follower)
}

func (k *cooler) shiftLeaders(allowed limit) {
	k.cool(toGoal, func(g *giver, i int) (candidate, bool) {
		if k.edits[i].leader != g.ID {
			return candidate{}, false
		}
		gain := k.leading(i).sum
		return candidate{at: i, worth: gain}, gain > 0
	}, func(g *giver, i int) {
		p, e, gain := &k.Partitions[i], k.edits[i], k.leading(i)
		var best *broker
		why := outOfSync
		for _, id := range e.replicas {
			b := k.byID(id)
			// A replica that the plan adds is elected once it is in sync.
			if b.hot || slices.Contains(p.Replicas, id) && !k.healthy(p, id) {
				continue
			}
			if no := cmp.Or(k.book.MayLead(p.Topic, id), k.overloads(b, g, gain, k.served(i), allowed)); no.Refused() {
				why = nearer(why, no)
			} else if best == nil || b.heat(gain.sum) < best.heat(gain.sum) {
				best = b
			}
		}
		if best == nil {
			g.keep(i, gain.sum, why)
			return
		}
		e.leader = best.ID
		k.take(g, i, e)
	})
}
