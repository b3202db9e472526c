package relief

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/kmove/kmove/internal/rules"
	"github.com/kmove/kmove/plan"
)

// RestoreOptions says what [Restore] should do.
type RestoreOptions struct {
	// Debts come from the status or the journal of the run that shed followers.
	Debts []plan.Debt
	// Onto lists the brokers that may receive. Empty means all.
	Onto []int32
	// Barred, MaxDiskFill and IgnoreRacks are as in [plan.Options].
	Barred      []int32
	MaxDiskFill float64
	IgnoreRacks bool
}

// Restore plans to give partitions back the replicas that were shed. Each goes
// to its old broker if that may receive it and has room, and otherwise to the
// coolest that racks and rules allow. A partition that gets all its old brokers back gets
// their order too. Debts that are paid, or whose topic is gone, are passed over.
// Those with the fewest replicas start first. It needs sizes.
//
// Redundancy comes before capacity: if every suitable broker would exceed its
// capacity, one does, and the plan warns of it.
func Restore(c plan.Cluster, opts RestoreOptions) (plan.Plan, error) {
	m, err := newModel(c, request{onto: opts.Onto, barred: opts.Barred, maxDiskFill: opts.MaxDiskFill, ignoreRacks: opts.IgnoreRacks})
	if err != nil {
		return plan.Plan{}, err
	}
	if err := m.needSizes(); err != nil {
		return plan.Plan{}, err
	}
	was := make(map[plan.PartitionID][]int32, len(opts.Debts))
	for _, d := range opts.Debts {
		if len(d.Was.Replicas) > len(was[d.Partition]) {
			was[d.Partition] = d.Was.Replicas
		}
	}
	var owed []int
	for i := range c.Partitions {
		if part := &c.Partitions[i]; len(part.To().Replicas) < len(was[part.ID()]) {
			owed = append(owed, i)
		}
	}
	slices.SortFunc(owed, m.byName)
	p, takers := plan.Plan{MaxDiskFill: m.ceiling}, m.where(isChosen)
	var lists []newList
	var dirs []map[int32]string
	for _, i := range owed {
		part := &c.Partitions[i]
		old := was[part.ID()]
		list, in, why := m.refill(i, old, takers)
		if len(list) < len(old) {
			p.Shortfalls = append(p.Shortfalls, undone(part.ID(), plan.Cause(why.Cause), fmt.Sprintf("stays at %d of %d replicas: %v", len(list), len(old), why)))
		}
		if len(list) > len(part.To().Replicas) {
			lists, dirs = append(lists, newList{i, part.Topic, list, slices.Equal(list, old)}), append(dirs, in)
		}
	}
	m.orderFollowers(lists)
	for n, l := range lists {
		part := &c.Partitions[l.at]
		ch := part.Change(placement(l.replicas, dirs[n]), plan.ReasonFactor)
		ch.Priority = len(was[part.ID()]) - len(part.Replicas)
		p.Changes = append(p.Changes, ch)
		p.Bound.Moves += ch.Cost().Moves
		p.Bound.Bytes += ch.Cost().Bytes
	}
	return p.For(c), nil
}

// refill returns a list with as many replicas as old and the dirs of the new ones,
// or else the longest list that can be had and why.
func (m *model) refill(i int, old []int32, takers []*broker) (list []int32, dirs map[int32]string, why rules.Refusal) {
	p := &m.Partitions[i]
	list, policy, size := slices.Clone(p.To().Replicas), m.book.Policy(p.Topic), int64(p.Size.Value)
	switch why = cmp.Or(m.stays(p), m.book.MayRelist(list)); {
	case p.Moving():
		return list, nil, moving
	case !m.hasLeader(p):
		return list, nil, because(plan.CauseOutOfSync, "has no leader to copy from")
	case why.Refused():
		return list, nil, why
	}
	follower := m.demand(i, len(old)).follower
	isNew := func(id int32) bool { return !slices.Contains(old, id) }
	compare := func(a, b *broker) int {
		if order := cmp.Or(falseFirst(m.exceeds(a, follower).Refused(), m.exceeds(b, follower).Refused()),
			falseFirst(isNew(a.ID), isNew(b.ID)), cmp.Compare(a.heat(0), b.heat(0))); order != 0 {
			return order
		}
		return emptier(a, b)
	}
	ask := func(b *broker) rules.Refusal {
		no := m.book.MayAdd(p.Topic, list, b.ID, size)
		// The old placement may have ignored racks, and is still what is owed.
		if no.Cause == rules.CauseRack && !isNew(b.ID) && !slices.ContainsFunc(list, isNew) {
			_, no = m.book.Fit(b.ID, "", size)
		}
		return no
	}
	var returning []*broker
	for _, id := range old {
		if b := m.byID(id); b != nil && b.chosen {
			returning = append(returning, b)
		}
	}
	for len(list) < len(old) {
		if policy.Factor != 0 && len(list) >= policy.Factor {
			return list, dirs, policy.MayHave(len(old))
		}
		var b *broker
		m.underCeiling(func() bool {
			// An old broker comes first, and asking those alone saves asking all.
			if b, _ = choose(returning, list, compare, ask); b == nil || m.exceeds(b, follower).Refused() {
				b, why = choose(takers, list, compare, ask)
			}
			return b == nil
		})
		if b == nil {
			return list, dirs, why
		}
		list, dirs, b.load = append(list, b.ID), b.arrive(p.Size.Value, dirs), b.load.plus(1, follower)
	}
	if !slices.ContainsFunc(list, isNew) && (!p.To().Has(old[0]) || m.healthy(p, old[0])) &&
		!policy.MayChange(rules.Change{From: p.Replicas, To: old}).Refused() {
		list = slices.Clone(old)
	}
	return list, dirs, why
}
