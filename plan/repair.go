package plan

import "github.com/kmove/kmove/internal/rules"

// RepairOptions says what [Repair] should do.
type RepairOptions struct {
	Topics Scope
	// Barred, MaxDiskFill, IgnoreRacks and Redirect are as in [Options].
	Barred      []int32
	MaxDiskFill float64
	IgnoreRacks bool
	Redirect    bool
	// Partial repairs all that can be repaired. Rules that contradict each other
	// or cannot be met are then a [Shortfall] and not an error.
	Partial bool
}

// Repair plans only what brings c in line with its [Rules], with the least
// copying: it empties retired brokers, moves replicas into their pools and sites,
// sets replication factors, and reorders lists whose first replica may not lead.
// [Generate] does the same and balances as well.
//
// A partition that must move also has its offline replicas replaced. One that
// only needs reordering waits, as a [Shortfall], until they are back.
func Repair(c Cluster, opts RepairOptions) (Plan, error) {
	return redirection{on: opts.Redirect, planner: func(c Cluster) (Plan, error) {
		m, err := newModel(c, request{
			topics: opts.Topics, barred: opts.Barred, maxDiskFill: opts.MaxDiskFill, ignoreRacks: opts.IgnoreRacks,
			repair: true, partial: opts.Partial,
		})
		if err != nil {
			return Plan{}, err
		}
		return m.repairs(func(int32) bool { return true })
	}}.plan(c)
}

// repairs plans what the rules and the request demand of the chosen partitions.
func (m *model) repairs(chosen func(p int32) bool) (Plan, error) {
	needs := func(p int32) bool { return chosen(p) && (m.mustMove(p) || m.policy(p).Conflict.Refused()) }
	pl, err := refill{model: m, needs: needs, want: m.ruledFactor}.place()
	if err != nil {
		return Plan{}, err
	}
	p := pl.start(needs)
	reorders := func(part int32) bool {
		return m.inScope[m.Topic[part]] && m.misled(part) && chosen(part) && !needs(part)
	}
	pl.evenLeaders(&p, func(part int32) bool {
		return pl.needsLeader(part) || reorders(part) && !m.mayReorder(part).Refused()
	})
	for part := range int32(m.Home.Len()) {
		if reorders(part) && !pl.changes(part) {
			p.Shortfalls = append(p.Shortfalls, m.stillMisled(part))
		}
	}
	return pl.finish(p, func(part int32) Reason {
		if m.mustLeave(part) {
			return ReasonDrain
		}
		return ReasonRule
	}), nil
}

// mayReorder says why p's replica list cannot be put in another order. A pin
// does not forbid that.
func (m *model) mayReorder(p int32) rules.Refusal {
	if r := m.obstacle(p); r != m.policy(p).Pinned {
		return r
	}
	if m.degraded[p] {
		return offlineReplica
	}
	return rules.Refusal{}
}

// stillMisled explains a partition that keeps a first replica which may not lead.
func (m *model) stillMisled(p int32) Shortfall {
	r := m.mayReorder(p)
	if !r.Refused() {
		r = rules.Refusal{Cause: rules.Cause(CauseOutOfSync), Broker: rules.NoBroker, Reason: "has no replica in sync that the rules let lead; plan again when it has"}
	}
	return m.refused(p, r)
}
