package leader

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/kmove/kmove/internal/solver"
	"github.com/kmove/kmove/internal/solver/balance"
	"github.com/kmove/kmove/internal/solver/flow"
	"github.com/kmove/kmove/plan"
)

// Options says what [Rebalance] should do. The zero value evens out the leaders
// of every topic.
type Options struct {
	Topics plan.Scope
	// Balance defaults to [plan.ByCount] and [plan.ByTopics], and then counts only
	// the topics that Topics.Include names, if it names any. It cannot include
	// [plan.ByBytes], which no leader changes.
	Balance plan.Aim
	// Tolerance applies to the loads. Zero means [plan.DefaultTolerance].
	Tolerance float64
	// Budget limits leader changes. Its other limits are always met.
	Budget plan.Budget
}

func (o Options) validate() error {
	if all := plan.ByCount | plan.ByTopics | loadAims() | plan.ByFailover; !all.Has(o.Balance) {
		return fmt.Errorf("%w: leaders can be balanced by %v, and not by %q", plan.ErrInvalid, all, o.Balance)
	}
	if err := balance.CheckTolerance(o.Tolerance); err != nil {
		return fmt.Errorf("%w: %w", plan.ErrInvalid, err)
	}
	return o.Budget.Validate()
}

// Rebalance plans to even out leaders, by the brokers' weights and within the
// cluster's rules. It puts each chosen leader first in its list and elects it.
// Changes are counted from who leads now, so making that broker first is free.
//
// By count and by topics it is exactly optimal, first in evenness and then in
// changes, and Bound.LeaderChanges is the proof. By a load it searches for the
// fewest changes that take each broker within the tolerance of its share.
//
// It orders the followers of the partitions that it reorders so that a lost
// broker's leaders fall evenly on the others, and with [plan.ByFailover] those of
// every partition in scope.
//
// A partition whose first replica is offline keeps its order, since that broker
// may be back soon; [Demote] overrules that. So does one on a cordoned broker,
// which Kafka refuses to reorder.
func Rebalance(c plan.Cluster, opts Options) (plan.Plan, error) {
	if err := opts.validate(); err != nil {
		return plan.Plan{}, err
	}
	m, err := newModel(c, opts.Topics)
	if err != nil {
		return plan.Plan{}, err
	}
	if opts.Balance == 0 && len(opts.Topics.Include) > 0 {
		m.leaveOutOthers()
	}
	aim := cmp.Or(opts.Balance, plan.ByCount|plan.ByTopics)
	leading := m.startFromLeaders(aim != plan.ByFailover)
	budget := int64(solver.NoLimit)
	if limit := opts.Budget.LeaderChanges; limit.Known {
		budget = int64(limit.Value)
	}
	costless := func(p, b int32) bool { return b == m.first[p] || b == leading[p] }
	r := flow.Leaders(&m.Model, costless, flow.Aims{Count: aim.Has(plan.ByCount), Topics: aim.Has(plan.ByTopics)}, budget)
	var misses []plan.Shortfall
	if counted := r.Bound; aim&loadAims() != 0 {
		if misses, err = m.balanceLoads(&r, aim, cmp.Or(opts.Tolerance, plan.DefaultTolerance), budget); err != nil {
			return plan.Plan{}, err
		}
		// The search takes every change from Home to cost one.
		for p, b := range leading {
			if r.Bound > counted && !m.Fixed[p] && b != m.first[p] {
				r.Bound--
			}
		}
	}
	p := plan.Plan{Bound: plan.Cost{LeaderChanges: r.Bound}}
	if p.Changes, err = m.changes(r.Picked, aim); err != nil {
		return plan.Plan{}, err
	}
	if r.Left > 0 {
		p.Shortfalls = append(p.Shortfalls, plan.Shortfall{
			Cause: plan.CauseBudget, Detail: fmt.Sprintf("the budget leaves %d of the leader changes for a later plan", r.Left),
		})
	} else if p.Shortfalls = m.misled(r.Picked); aim.Has(plan.ByCount) {
		p.Shortfalls = append(p.Shortfalls, m.uneven(r.Picked)...)
	}
	p.Shortfalls = append(p.Shortfalls, misses...)
	return p.For(c), nil
}

// leaveOutOthers narrows the model to the topics in scope.
func (m *model) leaveOutOthers() {
	var partitions []int32
	m.Model, partitions = m.Only(m.inScope, func(p int32) []int32 { return m.first[p : p+1] })
	m.order, m.first, m.inScope = solver.Pick(m.order, partitions), solver.Pick(m.first, partitions), slices.Repeat([]bool{true}, m.Topics())
	lists := solver.NewLayout(len(partitions), 0)
	for _, p := range partitions {
		lists.At = append(lists.At, m.lists.Of(p)...)
		lists.End()
	}
	m.lists = lists
}

// startFromLeaders returns who leads each partition, and fixes those whose first
// replica is offline. If promote is set, it also puts the leader first in Home,
// unless the first replica is out of sync: Kafka will elect that one when it can.
func (m *model) startFromLeaders(promote bool) []int32 {
	leading := make([]int32, len(m.first))
	for i, first := range m.first {
		p := int32(i)
		part, id := m.partition(p), m.index.IDs[first]
		switch leading[p] = m.leading(p); {
		case m.Fixed[p] || leading[p] == first:
		case m.lost(part, id):
			m.Fixed[p] = m.MayLead(p, first)
		case promote && m.electable(part, id) && slices.Contains(m.Home.Of(p), leading[p]):
			m.first[p] = leading[p]
			solver.Promote(m.Home.Of(p), leading[p])
		}
	}
	return leading
}

// changes returns those that make the picked brokers first replica and leader,
// with the followers in order for failover.
func (m *model) changes(picked []int32, aim plan.Aim) ([]plan.Change, error) {
	to := m.lists.Clone()
	for i, b := range picked {
		if p := int32(i); m.MayLead(p, b) {
			solver.Promote(to.Of(p), b)
		}
	}
	var loads []flow.Load
	for _, r := range aim.Resources() {
		measure, err := m.measure(r)
		if err != nil {
			return nil, err
		}
		loads = append(loads, flow.Load{Leader: measure.Load, Follower: make([]float64, len(picked)), Base: measure.Base, Portion: measure.Portion})
	}
	flow.OrderFollowers(&m.Model, to, func(p int32) bool {
		return !m.Fixed[p] && (aim.Has(plan.ByFailover) || to.Of(p)[0] != m.preferred(p))
	}, loads)
	elects := func(p int32) bool { return picked[p] != m.first[p] }
	var changed []int32
	for p := range int32(to.Len()) {
		if elects(p) || !slices.Equal(to.Of(p), m.lists.Of(p)) {
			changed = append(changed, p)
		}
	}
	out := make([]plan.Change, len(changed))
	for i, p := range changed {
		out[i] = m.change(p, to.Of(p), elects(p))
	}
	return out, nil
}

// misled explains each partition in scope whose picked leader breaks a rule.
func (m *model) misled(picked []int32) (out []plan.Shortfall) {
	for i, b := range picked {
		p := int32(i)
		if !m.inScope[m.Topic[p]] || m.MayLead(p, b) {
			continue
		}
		part := m.partition(p)
		r := m.book.MayLead(part.Topic, m.index.IDs[b])
		r.Reason += ", and no replica that may lead is in sync; wait for one to catch up, or move a replica"
		out = append(out, refused(part, cmp.Or(m.mayReorder(part), r)))
	}
	return out
}

// uneven explains why brokers miss their share of the leaders, if they do.
func (m *model) uneven(picked []int32) []plan.Shortfall {
	l := solver.Layout{Start: make([]int32, len(picked)+1), At: picked}
	for p := range l.Start {
		l.Start[p] = int32(p)
	}
	surpluses, counts := flow.Explain(flow.LeaderModel(&m.Model), l), m.Counts(l)
	if len(surpluses) == 0 {
		return nil
	}
	s := slices.MaxFunc(surpluses, func(a, b flow.Surplus) int { return cmp.Compare(counts[a.Broker], counts[b.Broker]) })
	cause, why := plan.CauseOutOfSync, "too few partitions in scope have replicas in sync where leaders are short; move replicas first"
	part := m.partition(s.Partition)
	switch r := m.mayReorder(part); {
	case s.Obstacle == flow.Rules:
		cause, why = plan.CauseRule, fmt.Sprintf("the rules do not let the first lead topics such as %q; allow them more leaders", part.Topic)
	case s.Obstacle != flow.Fixed:
	case !m.inScope[m.Topic[s.Partition]]:
		cause, why = plan.CauseScope, "too many of the partitions are out of scope; widen it"
	case r.Refused():
		cause, why = plan.Cause(r.Cause), fmt.Sprintf("partitions such as %v keep their order: %v", part.ID(), r)
	}
	short := m.index.IDs[s.Short]
	return []plan.Shortfall{{Cause: cause, Broker: plan.Known(short), Detail: fmt.Sprintf(
		"broker %d leads %d and broker %d leads %d, since %s", short, counts[s.Short], m.index.IDs[s.Broker], counts[s.Broker], why)}}
}
