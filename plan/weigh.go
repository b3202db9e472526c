package plan

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/kmove/kmove/internal/solver"
	"github.com/kmove/kmove/internal/solver/balance"
	"github.com/kmove/kmove/internal/solver/flow"
)

// balance returns the layout for all of the aims and the reason for each change,
// and puts the bounds and shortfalls in p.
func (m *model) balance(p *Plan, opts Options) (solver.Layout, func(int32) Reason, error) {
	aim := cmp.Or(opts.Balance, m.defaultAims())
	if aim&LoadAims() == 0 {
		layout := m.balanceCounts(p, aim, opts.Budget)
		return layout, m.reasons(layout, aim), nil
	}
	w, err := m.newWeighing(aim, opts)
	if err != nil {
		return solver.Layout{}, nil, err
	}
	w.Start = m.balanceCounts(p, aim, Budget{})
	r := w.Solve()
	full := slices.ContainsFunc(p.Shortfalls, func(s Shortfall) bool { return s.Cause == CauseDiskFull })
	if full {
		r = w.refit(p, r)
	}
	switch limit := opts.Budget.spending(); {
	case !w.Fits(r, limit):
		w.Start = w.affordable(p, r.Layout, opts.Budget)
		if r = w.SolveWithin(limit, r); r.Misled > 0 {
			p.Shortfalls = append(p.Shortfalls, overBudget(r.Misled, "leader change"))
		}
	case full:
		// The bound takes the counts of Start for the best, which is then unproven.
	case w.LeastBytes:
		p.Bound.Bytes = Bytes(r.Bound)
	default:
		p.Bound.Moves = max(p.Bound.Moves, int(r.Bound))
	}
	if r.LeaderBound > 0 && m.firstsLead() {
		p.Bound.LeaderChanges = int(r.LeaderBound)
	}
	for _, miss := range r.Misses {
		p.Shortfalls = append(p.Shortfalls, w.shortfall(miss))
	}
	return r.Layout, w.reasons(r.Layout), nil
}

// firstsLead reports whether every partition is led by its first replica, so that
// each new first replica is a leader change.
func (m *model) firstsLead() bool {
	for p := range int32(m.Home.Len()) {
		if m.partition(p).CurrentLeader() != m.brokers[m.Home.Of(p)[0]].ID {
			return false
		}
	}
	return true
}

// CauseCapacity says that the brokers together cannot carry a load.
const CauseCapacity Cause = "capacity"

// weighing is the problem of balancing some of the [Resources].
type weighing struct {
	balance.Problem
	m         *model
	aim       Aim
	resources []Resource // by measure
}

func (m *model) newWeighing(aim Aim, opts Options) (*weighing, error) {
	w := &weighing{m: m, aim: aim, resources: aim.Resources(), Problem: balance.Problem{
		Model: m.Model, Tolerance: cmp.Or(opts.Tolerance, DefaultTolerance),
		LeastBytes: aim.Has(ByBytes), KeepCounts: aim.Has(ByCount), KeepTopics: aim.Has(ByTopics),
	}}
	var f faults
	for _, r := range w.resources {
		measure, unknown := m.measure(r)
		w.Measures = append(w.Measures, measure)
		// Only a load that was asked for by name must be known throughout.
		for i := 0; opts.Balance != 0 && i < len(unknown); i++ {
			f.partition(m.partition(unknown[i]).ID(), r.errUnknown())
		}
	}
	if w.ChoosesLeaders() {
		w.OutOfSync = make([]bool, 0, len(m.Home.At))
		for p := range int32(m.Home.Len()) {
			for _, b := range m.Home.Of(p) {
				w.OutOfSync = append(w.OutOfSync, !m.healthy(m.partition(p), b))
			}
		}
	}
	return w, f.err()
}

// measure returns a resource in the solver's terms, and the partitions whose
// load is unknown.
func (m *model) measure(r Resource) (measure balance.Measure, unknown []int32) {
	n := m.Home.Len()
	measure.Load = make([]float64, n)
	for p := range int32(n) {
		follower, leader := r.Follower(m.partition(p), m.factor(p)), r.Leader(m.partition(p), m.factor(p))
		if !leader.Known || !follower.Known && m.factor(p) > 1 {
			unknown = append(unknown, p)
		}
		if measure.Load[p] = follower.Value; leader.Value != follower.Value {
			if measure.Lead == nil {
				measure.Lead = make([]float64, n)
			}
			measure.Lead[p] = leader.Value - follower.Value
		}
	}
	var sharing []Broker
	for b, x := range m.Brokers {
		if x.Role.Balanced() {
			sharing = append(sharing, m.brokers[b])
		}
	}
	portions := r.Portions(sharing)
	measure.Portion, measure.Capacity = make([]float64, len(m.Brokers)), make([]float64, len(m.Brokers))
	for b, x := range m.Brokers {
		if x.Role.Balanced() {
			measure.Portion[b], measure.Capacity[b], portions = portions[0], r.Capacity(m.brokers[b]).Value, portions[1:]
		}
	}
	return measure, unknown
}

// leadersChosen reports whether the aims include a load that depends on who
// leads. The layout that balance returns then has the right leaders first.
func (m *model) leadersChosen(aim Aim) bool {
	for _, r := range aim.Resources() {
		for p := range int32(m.Home.Len()) {
			if r.Leader(m.partition(p), m.factor(p)).Value != r.Follower(m.partition(p), m.factor(p)).Value {
				return true
			}
		}
	}
	return false
}

// mostRefits limits how often balancing goes on from a result that full disks held
// back. Each time improves an aim of higher rank, and few need more than two.
const mostRefits = 16

// refit goes on from a result that full disks held back. Evening out the load
// can make room for the aims of higher rank, which a second plan would use.
func (w *weighing) refit(p *Plan, r balance.Result) balance.Result {
	m, pr := *w.m, w.Problem
	for round := 0; ; round++ {
		m.Home, *p = r.Layout, Plan{}
		pr = pr.From(m.Home)
		pr.Start = m.balanceCounts(p, w.aim, Budget{})
		if p.Bound = (Cost{}); slices.Equal(pr.Start.At, pr.Home.At) || round == mostRefits {
			r.Layout = w.Arranged(r.Layout)
			return r
		}
		r = pr.Solve()
	}
}

// affordable returns a layout that spends as much of the budget as the aims of
// higher rank need, given the whole layout that it does not pay for. It starts p
// afresh.
func (w *weighing) affordable(p *Plan, whole solver.Layout, budget Budget) solver.Layout {
	m, limit := w.m, budget.spending()
	if !w.KeepCounts && !w.KeepTopics || m.newFirsts(whole) > limit.Leaders || limit.Bytes == solver.NoLimit {
		*p = Plan{}
		return m.balanceCounts(p, w.aim, budget)
	}
	// The whole layout has the cheapest moves in bytes, so choose among those. Trim
	// pairs replicas with those of Home by position, so chosen leaders cannot stay first.
	aims := flow.Aims{Count: w.KeepCounts, Topics: w.KeepTopics}
	layout, left := flow.Trim(&m.Model, m.Home, m.Arrange(whole), aims, limit, m.charge)
	if flow.Measure(&m.Model, layout, aims) != flow.Measure(&m.Model, whole, aims) {
		p.Bound, p.Shortfalls = Cost{}, append(p.Shortfalls, overBudget(left, "move"))
	}
	return layout
}

// reasons returns a function that says why a partition changes in l.
func (w *weighing) reasons(l solver.Layout) func(p int32) Reason {
	m := w.m
	spread := make([]bool, m.Topics()) // the topics that would have moved anyway
	for p := range int32(l.Len()) {
		if w.KeepTopics && !slices.Equal(w.Start.Of(p), m.Home.Of(p)) {
			spread[m.Topic[p]] = true
		}
	}
	counted := m.reasons(l, w.aim|ByTopics)
	return func(p int32) Reason {
		if why := counted(p); why != ReasonTopics || spread[m.Topic[p]] {
			return why
		}
		return Reason(w.resources[0].Name)
	}
}

func (w *weighing) shortfall(miss balance.Miss) Shortfall {
	m, r := w.m, w.resources[miss.Measure]
	id, culprit := m.brokers[miss.Broker].ID, m.brokers[miss.Culprit].ID
	s, why := Shortfall{Cause: CauseTooLarge, Broker: Known(id)}, "the partitions are too few or too large to do better; widen the tolerance"
	switch miss.Cause {
	case balance.Coarse:
		if kept := w.aim & (ByCount | ByTopics); kept != 0 {
			why = fmt.Sprintf("the partitions are too few or too large to do better without harm to %v; widen the tolerance, or balance %s alone", kept, r.Name)
		}
	case balance.Huge:
		part := m.partition(miss.Partition).ID()
		s.Topic, s.Partition = part.Topic, Known(part.Partition)
		why = fmt.Sprintf("%v alone is more than the share of broker %d; give its topic more partitions", part, culprit)
	case balance.Fixed:
		_, causes := m.fixedCounts()
		s.Cause = cmp.Or(causes[miss.Culprit], cmp.Or(causes...), CauseScope)
		why = fmt.Sprintf("too much of what would even out broker %d is out of scope, in mid-move, without a leader or on a cordoned broker", culprit)
	case balance.Closed:
		s.Cause, why = CauseBarred, fmt.Sprintf("broker %d is barred or cordoned", culprit)
	case balance.Full:
		s.Cause, why = CauseDiskFull, fmt.Sprintf("broker %d has reached the disk ceiling; add disks or brokers, or raise it", culprit)
	case balance.Rack:
		s.Cause, s.Rack = CauseRack, m.racks[m.Brokers[miss.Culprit].Rack]
		why = fmt.Sprintf("spreading partitions over racks does not let rack %q hold its brokers' shares; give the racks equal capacity", s.Rack)
	case balance.Rule:
		s.Cause, why = CauseRule, fmt.Sprintf("the rules do not let broker %d carry its share; widen the pools, sites or leader sets that concern it, or change its weight", culprit)
	case balance.TooSmall:
		return r.tooSmall(miss.Load, miss.Capacity, m.poolIDs(miss.Broker))
	case balance.Budget:
		s.Cause, why = CauseBudget, "the budget leaves the rest for a later plan"
	}
	s.Detail = miss.Describe(fmt.Sprint("broker ", id), r.Name) + ": " + why
	return s
}

// poolIDs lists the balanced brokers of broker b's pool, or none if there is
// only one pool.
func (m *model) poolIDs(b int32) (ids []int32) {
	several := false
	for i, x := range m.Brokers {
		if x.Role.Balanced() && x.Pool == m.Brokers[b].Pool {
			ids = append(ids, m.brokers[i].ID)
		} else if x.Role.Balanced() {
			several = true
		}
	}
	if !several {
		return nil
	}
	return ids
}
