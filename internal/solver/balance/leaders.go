package balance

import (
	"slices"

	"github.com/kmove/kmove/internal/solver"
)

// mayLead reports whether a replica of p on broker b may be its leader.
func (pr *Problem) mayLead(p, b int32) bool {
	if !pr.MayLead(p, b) || !pr.Brokers[b].Role.Balanced() {
		return false
	}
	return pr.OutOfSync == nil || b == pr.Home.Of(p)[0] || !pr.outOfSync(p, b)
}

func (pr *Problem) outOfSync(p, b int32) bool {
	i := slices.Index(pr.Home.Of(p), b)
	return i >= 0 && pr.OutOfSync[int(pr.Home.Start[p])+i]
}

// outOfSyncIn returns OutOfSync for the entries of another layout.
func (pr *Problem) outOfSyncIn(l solver.Layout) []bool {
	if pr.OutOfSync == nil {
		return nil
	}
	marks := make([]bool, 0, len(l.At))
	for p := range int32(l.Len()) {
		for _, b := range l.Of(p) {
			marks = append(marks, pr.outOfSync(p, b))
		}
	}
	return marks
}

// repairLeaders puts a replica first that may lead, wherever there is one and the
// budget pays. A first replica that is offline stays, since its broker may be back soon.
func (s *search) repairLeaders() {
	left := s.budget.Leaders - s.distance(s.now).Leaders
	for p := range int32(s.now.Len()) {
		at := s.now.Of(p)
		if s.Fixed[p] || s.MayLead(p, at[0]) && (s.mayLead(p, at[0]) || !s.Brokers[at[0]].Role.Balanced()) {
			continue
		}
		i := slices.IndexFunc(at, func(b int32) bool { return s.mayLead(p, b) })
		switch paid := at[0] != s.Home.Of(p)[0]; {
		case i < 0:
		case paid:
			solver.Promote(at, at[i])
		case left > 0:
			solver.Promote(at, at[i])
			left--
		default:
			s.misled++
		}
	}
}

// evenButForLeaders reports whether the loads that no leader changes are even.
func (s *search) evenButForLeaders() bool {
	for d, m := range s.Measures {
		if m.Lead == nil && !s.evenIn(s.balanced, d) {
			return false
		}
	}
	return true
}

// reelect looks for the fewest leader changes that meet the bands with the
// replicas where they are. If it finds none that do, nothing changes.
// Otherwise it returns a lower bound on their number.
func (s *search) reelect() int64 {
	n := s.now.Len()
	pr := &Problem{Model: s.Model, Tolerance: s.Tolerance, Choices: solver.NewLayout(n, len(s.now.At))}
	pr.Home, pr.Start = solver.NewLayout(n, n), solver.NewLayout(n, n)
	for p := range int32(n) {
		at := s.now.Of(p)
		for i, b := range at {
			if i == 0 || s.mayLead(p, b) {
				pr.Choices.At = append(pr.Choices.At, b)
			}
		}
		pr.Home.At, pr.Start.At = append(pr.Home.At, s.Home.Of(p)[0]), append(pr.Start.At, at[0])
		pr.Choices.End()
		pr.Home.End()
		pr.Start.End()
	}
	for d, m := range s.Measures {
		if m.Lead == nil {
			continue
		}
		base := make([]float64, len(s.Brokers))
		for b := range base {
			base[b] = s.gaugesOf(int32(b))[d].load
		}
		for p, b := range pr.Start.At {
			base[b] -= m.Lead[p]
		}
		pr.Measures = append(pr.Measures, Measure{Load: m.Lead, Portion: m.Portion, Capacity: m.Capacity, Base: base})
	}
	led := pr.solveOnce()
	if !led.even(led.balanced) {
		return 0
	}
	for p, b := range led.now.At {
		solver.Promote(s.now.Of(int32(p)), b)
	}
	s.recount()
	return led.bound(true)
}
