package autopilot

import (
	"fmt"
	"slices"

	"github.com/kmove/kmove/logdir"
	"github.com/kmove/kmove/plan"
)

// proposal is a plan that is safe to run, with what the state must know of it.
type proposal struct {
	plan      plan.Plan
	situation string
	// shortfall says what it leaves undone, and overBudget that the budget left some out.
	shortfall  string
	overBudget bool
	// earlier is what the plans that it replaces have spent.
	earlier plan.Bytes
	// healing lists the brokers whose replicas it replaces.
	healing []int32
	// residue is the imbalance that balancing leaves, and recent says that it went by the recent means.
	residue *residue
	recent  bool
	// helps lists the large imbalances that it makes smaller.
	helps []Imbalance
}

// vet makes a proposal of the changes in p that may run unattended. It drops those
// that run a risk or touch someone else's move, gives the rest their present sizes,
// and chooses their disks.
func (d *pass) vet(p plan.Plan) proposal {
	changes := make([]plan.Change, 0, len(p.Changes))
	for _, ch := range p.Changes {
		if part := d.partition(ch.ID()); !ch.Redirects() || d.own(part) {
			ch.Size, ch.Traffic = part.Size, part.Traffic
			changes = append(changes, ch)
		}
	}
	var out proposal
	var undone []string
	for _, s := range p.Shortfalls {
		undone = append(undone, s.Detail)
	}
	out.plan = d.planOf(changes, p.MaxDiskFill)
	if hazards := out.plan.Hazards; len(hazards) > 0 {
		undone = slices.Insert(undone, 0, fmt.Sprintf("a person must accept a risk first, with 'kmove apply --accept %s': %v", hazards[0].Risk, hazards[0]))
		out.plan = d.without(out.plan, func(ch plan.Change) bool {
			return slices.ContainsFunc(hazards, func(h plan.Hazard) bool {
				return h.Topic == ch.Topic && (h.Partitions == nil || slices.Contains(h.Partitions, ch.Partition))
			})
		})
	}
	if len(undone) > 0 {
		out.shortfall = firstOf(undone)
	}
	// Where sizes are missing Kafka chooses the disk, and the executor still guards the ceiling.
	if placed, err := logdir.Place(d.c, out.plan); err == nil {
		out.plan = placed
	}
	return out
}

func (d *pass) planOf(changes []plan.Change, ceiling float64) plan.Plan {
	return plan.Plan{Changes: changes, MaxDiskFill: ceiling}.For(d.c)
}

func (d *pass) without(p plan.Plan, drop func(plan.Change) bool) plan.Plan {
	return d.planOf(slices.DeleteFunc(slices.Clone(p.Changes), drop), p.MaxDiskFill)
}

// withinBudget keeps the changes that what is left of the daily budget pays for.
func (d *pass) withinBudget(p proposal) proposal {
	left := d.bytesLeft()
	if p.plan.Cost().Bytes > left {
		p.overBudget, p.plan = true, d.without(p.plan, func(ch plan.Change) bool {
			cost := ch.Cost().Bytes
			if cost > left {
				return true
			}
			left -= cost
			return false
		})
	}
	return p
}

// warned reports whether a change adds to what a plan warns of.
func warned(p plan.Plan, kinds ...plan.WarningKind) func(plan.Change) bool {
	return func(ch plan.Change) bool {
		return slices.ContainsFunc(p.Warnings, func(w plan.Warning) bool {
			if !slices.Contains(kinds, w.Kind) {
				return false
			}
			if w.Topic != "" {
				return w.Topic == ch.Topic && (w.Partitions == nil || slices.Contains(w.Partitions, ch.Partition))
			}
			return w.Broker.Known && slices.Contains(ch.Added(), w.Broker.Value)
		})
	}
}
