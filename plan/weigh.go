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
	aim := opts.Balance
	if aim == 0 {
		if aim = ByCount | ByTopics; m.sized {
			aim |= ByBytes
		}
	}
	if aim&(ByBytes|ByTraffic) == 0 {
		layout := m.balanceCounts(p, aim, opts.Budget)
		return layout, m.reasons(layout, aim), nil
	}
	w, err := m.newWeighing(aim, cmp.Or(opts.Tolerance, DefaultTolerance))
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
		r = w.SolveWithin(limit, r)
	case full:
		// The bound takes the counts of Start for the best, which is then unproven.
	case w.LeastBytes:
		p.Bound.Bytes = Bytes(r.Bound)
	default:
		p.Bound.Moves = max(p.Bound.Moves, int(r.Bound))
	}
	for _, miss := range r.Misses {
		p.Shortfalls = append(p.Shortfalls, w.shortfall(miss))
	}
	return r.Layout, w.reasons(r.Layout), nil
}

// weighing is the problem of balancing bytes, traffic or both.
type weighing struct {
	balance.Problem
	m     *model
	aim   Aim
	names []Reason // by measure
}

func (m *model) newWeighing(aim Aim, tolerance float64) (*weighing, error) {
	w := &weighing{m: m, aim: aim, Problem: balance.Problem{
		Model: m.Model, Tolerance: tolerance,
		LeastBytes: aim.Has(ByBytes), KeepCounts: aim.Has(ByCount), KeepTopics: aim.Has(ByTopics),
	}}
	var f faults
	for i := range m.cluster.Partitions {
		switch p := &m.cluster.Partitions[i]; {
		case aim.Has(ByBytes) && !p.Size.Known:
			f.partition(p.ID(), errUnsized("do not balance bytes"))
		case aim.Has(ByTraffic) && !p.Traffic.Known:
			f.partition(p.ID(), fmt.Errorf("%w: its traffic is unknown; sample it or fill it in, or do not balance traffic", ErrMissingData))
		}
	}
	weights := m.weights()
	if aim.Has(ByBytes) {
		bytes := balance.Measure{Load: balance.Sizes(&m.Model), Capacity: weights}
		if weights == nil {
			bytes.Capacity = m.capacities()
		}
		w.Measures, w.names = append(w.Measures, bytes), append(w.names, ReasonBytes)
	}
	if aim.Has(ByTraffic) {
		w.Measures, w.names = append(w.Measures, balance.Measure{Load: m.Traffic, Capacity: weights}), append(w.names, ReasonTraffic)
	}
	return w, f.err()
}

// weights returns each broker's weight, or nil if none has one.
func (m *model) weights() []float64 {
	if !slices.ContainsFunc(m.brokers, func(b Broker) bool { return b.Weight.Known }) {
		return nil
	}
	weights := make([]float64, len(m.brokers))
	for i, b := range m.brokers {
		weights[i] = b.Weight.Or(1)
	}
	return weights
}

// capacities returns each broker's disk capacity, or nil if none is known. One
// that is unknown, as on a broker yet to be bought, is the mean of the others.
func (m *model) capacities() []float64 {
	capacities := make([]float64, len(m.brokers))
	var sum, known float64
	for i, b := range m.brokers {
		if total := b.Capacity().Value; total > 0 && m.Brokers[i].Role.Balanced() {
			capacities[i], sum, known = float64(total), sum+float64(total), known+1
		}
	}
	if known == 0 {
		return nil
	}
	for i := range capacities {
		capacities[i] = cmp.Or(capacities[i], sum/known)
	}
	return capacities
}

// refit goes on from a result that full disks held back. Evening out the load
// can make room for the aims of higher rank, which a second plan would use.
func (w *weighing) refit(p *Plan, r balance.Result) balance.Result {
	m, pr := *w.m, w.Problem
	for {
		m.Home, *p = r.Layout, Plan{}
		pr.Home, pr.Start = m.Home, m.balanceCounts(p, w.aim, Budget{})
		if p.Bound = (Cost{}); slices.Equal(pr.Start.At, pr.Home.At) {
			r.Layout = w.Arrange(r.Layout)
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
	// The whole layout has the cheapest moves in bytes, so choose among those.
	aims := flow.Aims{Count: w.KeepCounts, Topics: w.KeepTopics}
	layout, left := flow.Trim(&m.Model, m.Home, whole, aims, limit, m.charge)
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
		return w.names[0]
	}
}

func (w *weighing) shortfall(miss balance.Miss) Shortfall {
	m := w.m
	id, culprit := m.brokers[miss.Broker].ID, m.brokers[miss.Culprit].ID
	s, why := Shortfall{Cause: CauseTooLarge, Broker: Known(id)}, "the partitions are too few or too large to do better; widen the tolerance"
	switch miss.Cause {
	case balance.Coarse:
		if kept := w.aim & (ByCount | ByTopics); kept != 0 {
			why = fmt.Sprintf("the partitions are too few or too large to do better without harm to %v; widen the tolerance, or balance %s alone", kept, w.names[miss.Measure])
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
	case balance.Budget:
		s.Cause, why = CauseBudget, "the budget leaves the rest for a later plan"
	}
	s.Detail = miss.Describe(fmt.Sprint("broker ", id), string(w.names[miss.Measure])) + ": " + why
	return s
}
