package plan

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"github.com/kmove/kmove/internal/rules"
)

// Generate plans a balanced placement. In order of rank, it:
//
//  1. repairs what breaks the cluster's [Rules], otherwise keeps each partition's
//     replication factor, moves replicas off brokers that are left out, and
//     spreads each partition over racks as evenly as they allow;
//  2. balances what [Options.Balance] asks for;
//  3. copies the least;
//  4. spreads topics, then evens out bytes, where that is free;
//  5. evens out preferred leaders by reordering, with the fewest changes.
//
// Like every planner that copies replicas, it gives each new one the log dir that
// leaves its broker's disks the most evenly filled; [Plan.AnyDisk] undoes that.
//
// A partition with an offline replica stays as it is unless step 1 must move it,
// and then that replica is replaced too.
//
// For [ByCount] and [ByTopics], steps 1 to 3 are exactly optimal unless a budget
// or a full disk intervenes, and Bound.Moves is the proof: no placement as even
// takes fewer moves. Whatever stays uneven is explained in Shortfalls.
//
// The loads of [Resources] are met by a search, and Bound says how far from the
// least copying it can be. Where their tolerance cannot be met, the plan makes
// only the moves that are worth their cost. With [ByEgress] or [ByCPU], the search
// chooses the leaders in place of step 5, and tries leaders alone first.
func Generate(c Cluster, opts Options) (Plan, error) {
	if err := opts.validate(); err != nil {
		return Plan{}, err
	}
	return redirection{on: opts.Redirect, planner: opts.rebalance, topics: opts.Topics, budget: opts.Budget, balances: true}.plan(c)
}

func (o Options) model(c Cluster) (*model, error) {
	return newModel(c, request{
		topics: o.Topics, holders: o.Brokers, barred: o.Barred, maxDiskFill: o.MaxDiskFill, ignoreRacks: o.IgnoreRacks, repair: true,
	})
}

// rebalance is Generate for a cluster whose moving partitions stay as they are.
func (o Options) rebalance(c Cluster) (Plan, error) {
	m, err := o.model(c)
	if err != nil {
		return Plan{}, err
	}
	if err := m.screen(m.mustMove, m.ruledFactor); err != nil {
		return Plan{}, err
	}
	p, err := o.repairThenBalance(m, m.beyondBalancing)
	if err == nil && !p.fallsShort(CauseBudget) && m.leavesUnmoved(p) {
		// What must move gets the first pick of room, and beyond the default ceiling.
		p, err = o.repairThenBalance(m, func(p int32) bool { return m.mustMove(p) || m.beyondBalancing(p) })
	}
	if err != nil {
		return Plan{}, err
	}
	p.Warnings = joinWarnings(o.leftOut(m), p.Warnings)
	return p, nil
}

// beyondBalancing reports whether p needs a repair that the balancing solvers
// cannot make: another factor, a new order while it is pinned or degraded, or a
// way off a failed log dir on a live broker.
func (m *model) beyondBalancing(p int32) bool {
	switch {
	case m.ruledFactor(p) != m.factor(p):
		return true
	case !m.mustMove(p):
		return m.misled(p) && (m.Fixed[p] || m.degraded[p])
	}
	return m.failedDirs(p) != nil
}

// repairThenBalance repairs the partitions that first picks, balances what that
// leaves, and returns the net plan.
func (o Options) repairThenBalance(m *model, first func(p int32) bool) (Plan, error) {
	picked := make([]bool, len(m.Fixed))
	for p := range int32(len(picked)) {
		picked[p] = m.inScope[m.Topic[p]] && first(p)
	}
	if !slices.Contains(picked, true) {
		return m.balanceOnDisks(o)
	}
	if o.Budget.Bytes.Known {
		if err := m.needSizes("limit moves and not bytes"); err != nil {
			return Plan{}, err
		}
	}
	repairs, err := m.repairs(func(p int32) bool { return picked[p] })
	if err != nil {
		return Plan{}, err
	}
	o.Budget = o.Budget.spendOn(&repairs)
	rest, err := o.model(m.cluster.After(repairs))
	if err != nil {
		return Plan{}, err
	}
	if err := rest.screen(rest.mustMove, rest.ruledFactor); err != nil {
		return Plan{}, err
	}
	for p := range int32(len(picked)) {
		// The solvers must not undo a repair by going back to a failed log dir.
		rest.Fixed[p] = rest.Fixed[p] || picked[p] && (m.failedDirs(p) != nil || rest.mustMove(p))
	}
	balanced, err := rest.balanceOnDisks(o)
	if err != nil {
		return Plan{}, err
	}
	both, err := repairs.Then(balanced)
	if err != nil {
		return Plan{}, err
	}
	return both.net(m.cluster), nil
}

// maxRefits is how often balancing may try a broker with less room before it
// sends that broker nothing.
const maxRefits = 6

// balanceOnDisks balances so that every new replica fits on one disk. The solvers
// know only a broker's room as a whole and its largest gap, so where the replicas
// that they send do not pack, it asks again with less room.
func (m model) balanceOnDisks(o Options) (Plan, error) {
	m.Fixed, m.Brokers, m.blocked = slices.Clone(m.Fixed), slices.Clone(m.Brokers), maps.Clone(m.blocked)
	for p := range int32(len(m.Fixed)) {
		if !m.Fixed[p] && m.degraded[p] && !m.mustMove(p) {
			m.Fixed[p], m.blocked[m.order[p]] = true, offlineReplica
		}
	}
	ceiling := cmp.Or(m.ceiling(), m.defaultCeiling(o.Tolerance))
	for b, broker := range m.brokers {
		m.Brokers[b].Room, m.Brokers[b].Largest = m.book.Disks(broker.ID).Under(ceiling).Room()
	}
	for try := 0; ; try++ {
		p, err := m.generate(o)
		if err != nil || !m.choosesDirs() {
			return p, err
		}
		packs, uses := true, p.diskUse(m.cluster, m.book, ceiling)
		for id, use := range uses {
			b := &m.Brokers[m.index.Find(id)]
			if len(use.stranded) == 0 || b.Room < 0 {
				continue
			}
			if packs, b.Room = false, min(b.Room-1, use.after.Stored()); try >= maxRefits {
				b.Room = -1
			}
		}
		if packs {
			if p.nameDirs(uses) {
				p = p.For(m.cluster)
			}
			return p, nil
		}
	}
}

// defaultCeiling returns [DefaultDiskFill], or for a cluster that is fuller as a
// whole, the fill of a broker that is at the top of its tolerance.
func (m *model) defaultCeiling(tolerance float64) float64 {
	var all rules.Usage
	for b, broker := range m.brokers {
		disks := m.book.Disks(broker.ID)
		if m.Brokers[b].Role.Balanced() {
			for _, use := range disks.Usage() {
				all.Used, all.Total = all.Used+use.Used, all.Total+use.Total
			}
		} else if !broker.Offline || m.book.Leaving(broker.ID) {
			all.Used += disks.Stored()
		}
	}
	if all.Fill() <= DefaultDiskFill {
		return DefaultDiskFill
	}
	return min(1, all.Fill()*(1+cmp.Or(tolerance, DefaultTolerance)))
}

// leavesUnmoved reports whether a partition that can and must move still must after p.
func (m *model) leavesUnmoved(p Plan) bool {
	changes := p.Changes
	for part := range int32(len(m.Fixed)) {
		if m.Fixed[part] || !m.mustMove(part) {
			continue
		}
		id := m.partition(part).ID()
		for len(changes) > 0 && changes[0].ID().Compare(id) < 0 {
			changes = changes[1:]
		}
		if len(changes) == 0 || changes[0].ID() != id {
			return true
		}
		if to := changes[0].To.Replicas; slices.ContainsFunc(to, m.book.Leaving) || m.policy(part).Misplaced(to).Refused() {
			return true
		}
	}
	return false
}

// leftOut warns of what balancing could not take into account.
func (o Options) leftOut(m *model) []Warning {
	var out []Warning
	var unsized []int32
	degraded := 0
	for p := range int32(len(m.Fixed)) {
		part, inScope := m.partition(p), m.inScope[m.Topic[p]]
		if !part.Size.Known {
			unsized = append(unsized, p)
		}
		degraded += oneIf(inScope && m.degraded[p] && !m.mustMove(p))
		if held := m.policy(p).Held; inScope && held.Refused() && (p == 0 || m.Topic[p-1] != m.Topic[p]) {
			out = append(out, Warning{Kind: WarnLeftOut, Topic: part.Topic, Detail: fmt.Sprintf("topic %q stays in place: %v", part.Topic, held)})
		}
	}
	if degraded > 0 {
		out = append(out, Warning{Kind: WarnLeftOut, Detail: fmt.Sprintf(
			"balancing leaves out %s with an offline replica; bring the brokers back, or heal first", plural(degraded, "partition"))})
	}
	switch {
	case o.Balance != 0 || len(unsized) == 0:
	case len(o.Topics.Include) > 0 && slices.Contains(m.inScope, false):
		// Named topics are spread by count, which needs no size.
	case len(unsized) == len(m.Fixed):
		out = append(out, Warning{Kind: WarnMissingData, Detail: "bytes are not balanced, since no partition's size is known"})
	default:
		out = append(out, Warning{Kind: WarnMissingData, Detail: fmt.Sprintf(
			"the size of %s, such as %v, is unknown and counts as zero", plural(len(unsized), "partition"), m.partition(unsized[0]).ID())})
	}
	return out
}
