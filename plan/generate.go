package plan

import (
	"cmp"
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
	leaderAims := flow.Aims{Count: opts.Balance != ByFailover}
	if opts.Balance == 0 && len(opts.Topics.Include) > 0 && slices.Contains(m.inScope, false) {
		// Whoever names topics wants those spread, whatever the others look like.
		m, opts.Balance, leaderAims.Topics = m.scoped(), ByCount|ByTopics, true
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
	m.settle(&p, layout, opts, leaderAims)
	p.Shortfalls = append(p.Shortfalls, m.unmoved(m.misplaced)...)
	return m.finish(p, layout, why), nil
}

// settle chooses among the layouts that are as good as l for one that fails over
// evenly, and puts its leaders and followers in order.
func (m *model) settle(p *Plan, l solver.Layout, opts Options, leaderAims flow.Aims) {
	aim := cmp.Or(opts.Balance, m.defaultAims())
	pickLeaders := func(p *Plan) {
		if !m.leadersChosen(aim) {
			m.pickLeaders(p, l, m.Fixed, opts.Budget.LeaderChanges, leaderAims)
		}
	}
	// Where l is not known to be the best, another might leave work for a second plan.
	if p.Bound == (Cost{}) {
		pickLeaders(p)
		m.orderFollowersFor(l, aim)
		return
	}
	mixing := m.mixing(l, aim, opts)
	if len(mixing.Loads) > 0 { // the count solver thins its own moves
		flow.ThinMoves(&m.Model, l, mixing)
	}
	pickLeaders(p)
	if flow.SpreadFollowers(&m.Model, l, mixing, aim.Has(ByFailover)) {
		pickLeaders(&Plan{}) // other followers may allow better leaders
		m.ArrangeFollowers(l)
	}
	m.orderFollowersFor(l, aim)
	// Only a plan that copies trades leaders, so that a second one finds nothing to do.
	if aim.Has(ByFailover) && leaderAims.Count && !m.leadersChosen(aim) && !opts.Budget.LeaderChanges.Known {
		m.tradeLeaders(l, aim)
	}
}

// defaultAims returns what is balanced if the caller asks for nothing.
func (m *model) defaultAims() Aim {
	if m.sized {
		return ByCount | ByTopics | ByBytes
	}
	return ByCount | ByTopics
}

// scoped returns the model of the topics in scope alone.
func (m *model) scoped() *model {
	only := *m
	var partitions []int32
	only.Model, partitions = m.Only(m.inScope, m.Home.Of)
	only.order, only.inScope = solver.Pick(m.order, partitions), slices.Repeat([]bool{true}, only.Topics())
	only.degraded, only.policies = solver.Pick(m.degraded, partitions), slices.Clone(m.policies[:only.Topics()])
	for i, p := range partitions {
		only.policies[only.Topic[i]] = m.policy(p)
	}
	return &only
}

func (o Options) validate() error {
	if all := ByCount | ByTopics | LoadAims() | ByFailover; !all.Has(o.Balance) {
		return fmt.Errorf("%w: %d is no set of aims; join any of %v with |", ErrInvalid, o.Balance, all)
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
	if r.Full != nil && m.lackOfRoomMatters(r.Layout, aims) {
		p.Shortfalls = append(p.Shortfalls, m.noRoom(r.Full)...)
	} else if aims.Count {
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

// lackOfRoomMatters reports whether disks without limit would allow a better layout than l.
func (m *model) lackOfRoomMatters(l solver.Layout, aims flow.Aims) bool {
	roomy := m.Model
	roomy.Brokers = slices.Clone(m.Brokers)
	for b := range roomy.Brokers {
		roomy.Brokers[b].Room, roomy.Brokers[b].Largest = solver.NoLimit, 0
	}
	return flow.Measure(&roomy, l, aims) != flow.Measure(&roomy, flow.Balance(&roomy, aims, false).Layout, aims)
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
		if !m.Obeys(p, home) && m.Obeys(p, now) {
			return ReasonRule
		}
		if why == ReasonLeader && now[0] == home[0] {
			return ReasonFailover
		}
		if why != ReasonLeader && m.Crowding(now) < m.Crowding(home) {
			return ReasonRack
		}
		return why
	}
}
