package plan

import (
	"fmt"
	"slices"

	"github.com/kmove/kmove/internal/solver"
	"github.com/kmove/kmove/internal/solver/balance"
	"github.com/kmove/kmove/internal/solver/flow"
)

// generate plans what [Generate] describes, for a model with enough brokers.
func (m *model) generate(opts Options) (Plan, error) {
	if opts.Budget.Bytes.Known {
		if err := m.needSizes("limit moves and not bytes"); err != nil {
			return Plan{}, err
		}
	}
	var p Plan
	layout, why, err := m.balance(&p, opts)
	if err != nil {
		return Plan{}, err
	}
	for rest, again := m.strand(layout); again; rest, again = rest.strand(layout) {
		// The shortfalls stay those of the whole problem, which name the cause.
		p.Bound = Cost{}
		if layout, why, err = rest.balance(&Plan{}, opts); err != nil {
			return Plan{}, err
		}
	}
	m.evenLeaders(&p, layout, m.Fixed, opts.Budget.LeaderChanges)
	p.Shortfalls = append(p.Shortfalls, m.unmoved(m.misplaced)...)
	return m.finish(p, layout, why), nil
}

func (o Options) validate() error {
	if o.Balance >= ByTraffic<<1 {
		return fmt.Errorf("%w: %d is no set of aims; join ByCount, ByTopics, ByBytes and ByTraffic with |", ErrInvalid, o.Balance)
	}
	if err := balance.CheckTolerance(o.Tolerance); err != nil {
		return fmt.Errorf("%w: %w", ErrInvalid, err)
	}
	return o.Budget.Validate()
}

// balanceCounts returns the layout for the aims that count replicas, and puts
// its bound and shortfalls in p.
func (m *model) balanceCounts(p *Plan, aim Aim, budget Budget) solver.Layout {
	aims := flow.Aims{Count: aim.Has(ByCount), Topics: aim.Has(ByTopics), Bytes: aim.Has(ByTopics | ByBytes)}
	r := flow.Balance(&m.Model, aims, false)
	p.Shortfalls = append(p.Shortfalls, m.noRoom(r.Full)...)
	if aims.Count && r.Full == nil {
		p.Shortfalls = append(p.Shortfalls, m.unevenCounts(r.Layout)...)
	}
	limit := budget.spending()
	if m.newFirsts(r.Layout) > limit.Leaders {
		// Followers even out the counts just as well, as far as there are any.
		best := r.Layout
		if r = flow.Balance(&m.Model, aims, true); flow.Measure(&m.Model, r.Layout, aims) != flow.Measure(&m.Model, best, aims) {
			p.Shortfalls = append(p.Shortfalls, Shortfall{
				Cause: CauseBudget, Detail: "leaders stay on their brokers to fit the budget of leader changes, which leaves the load less even",
			})
		}
		r.Bound = 0
	}
	layout, left := flow.Trim(&m.Model, m.Home, r.Layout, aims, limit, m.charge)
	if left > 0 {
		p.Shortfalls = append(p.Shortfalls, overBudget(left, "move"))
	} else {
		p.Bound.Moves = r.Bound
	}
	return layout
}

// charge returns the cost of moving replica i of partition p.
func (m *model) charge(p, i int32) solver.Spending {
	return solver.Spending{Bytes: m.Size[p], Moves: 1, Leaders: int64(1 - min(i, 1))}
}

func (b Budget) spending() solver.Spending {
	limit := func(o Optional[int]) int64 { return Optional[int64]{int64(o.Value), o.Known}.Or(solver.NoLimit) }
	return solver.Spending{Bytes: int64(b.Bytes.Or(solver.NoLimit)), Moves: limit(b.Moves), Leaders: limit(b.LeaderChanges)}
}

// newFirsts counts the partitions whose first replica in l is not that at home.
func (m *model) newFirsts(l solver.Layout) (n int64) {
	for p := range int32(l.Len()) {
		if l.Of(p)[0] != m.Home.Of(p)[0] {
			n++
		}
	}
	return n
}

// evenLeaders reorders l so that first replicas are even, leaving alone the
// partitions that are fixed or on a cordoned broker. Changes that l makes
// already count against limit.
func (m *model) evenLeaders(p *Plan, l solver.Layout, fixed []bool, limit Optional[int]) {
	leaders := m.Model
	leaders.Fixed, leaders.Home = fixed, solver.NewLayout(l.Len(), len(l.At))
	was := make([]int32, l.Len())
	for part := range int32(l.Len()) {
		home, partition := m.Home.Of(part), m.partition(part)
		for i, b := range l.Of(part) {
			if i == 0 || (m.healthy(partition, b) || !slices.Contains(home, b)) && !m.stranded(l, part) {
				leaders.Home.At = append(leaders.Home.At, b)
			}
		}
		leaders.Home.End()
		was[part] = home[0]
	}
	budget := Budget{LeaderChanges: limit}.spending().Leaders
	if limit.Known {
		budget = max(0, budget-m.newFirsts(l))
	}
	r := flow.Leaders(&leaders, was, flow.Aims{Count: true}, budget)
	for part, b := range r.Picked {
		solver.Promote(l.Of(int32(part)), b)
	}
	if r.Left > 0 {
		p.Shortfalls = append(p.Shortfalls, overBudget(r.Left, "leader change"))
	}
}

// reasons returns a function that says why a partition changes in l.
func (m *model) reasons(l solver.Layout, aim Aim) func(p int32) Reason {
	before, after := m.Counts(m.Home), m.Counts(l)
	return func(p int32) Reason {
		home, now := m.Home.Of(p), l.Of(p)
		why := ReasonLeader
		for _, b := range home {
			switch {
			case slices.Contains(now, b):
			case m.Brokers[b].Role == solver.Leaving:
				return ReasonDrain
			case aim.Has(ByCount) && (after[b] < before[b] || !aim.Has(ByTopics)):
				why = ReasonCount
			case why == ReasonLeader:
				why = ReasonTopics
			}
		}
		if why != ReasonLeader && m.Crowding(now) < m.Crowding(home) {
			return ReasonRack
		}
		return why
	}
}
