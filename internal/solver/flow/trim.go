package flow

import (
	"cmp"
	"slices"

	"github.com/kmove/kmove/internal/solver"
)

// step is one entry in which two layouts differ.
type step struct {
	partition, slot, from, to int32
	charge                    solver.Spending
	done                      bool
}

type trimmer struct {
	*tally
	book   rulebook
	costs  countCosts
	aims   Aims
	left   solver.Spending
	steps  []step
	counts []int32
	stored []int64
}

const (
	// Steps this close to the most useful are taken in the same sweep. Sizes
	// span many orders, so usefulness per byte gets the coarser share.
	sweepShare, sweepShareByBytes = 0.99, 0.85
	longestChain                  = 16
)

// Trim returns to if the budget pays for every entry in which it differs from
// from. Otherwise it returns a layout with the most useful of those changes, and
// the number left out: first those that empty leaving brokers, then those that
// mend a rule, then those that spread racks, then those that gain the most for their charge. The two layouts
// must be arranged alike, and charge prices the change of p's entry i.
func Trim(m *solver.Model, from, to solver.Layout, aims Aims, budget solver.Spending, charge func(p, i int32) solver.Spending) (solver.Layout, int) {
	if budget == (solver.Spending{Bytes: solver.NoLimit, Moves: solver.NoLimit, Leaders: solver.NoLimit}) {
		return to, 0
	}
	t := trimmer{aims: aims, left: budget}
	for p := range int32(from.Len()) {
		for s := from.Start[p]; s < from.Start[p+1]; s++ {
			if from.At[s] != to.At[s] {
				t.steps = append(t.steps, step{p, s, from.At[s], to.At[s], charge(p, s-from.Start[p]), false})
				budget = budget.Minus(t.steps[len(t.steps)-1].charge)
			}
		}
	}
	if !budget.Overdrawn() {
		return to, 0
	}
	t.tally, t.counts, t.stored = newTally(m, from.Clone()), m.Counts(from), m.Stored(from)
	t.book, t.costs = newRulebook(m), newCountCosts(m, m.Counts(to))
	perByte := budget.Bytes < 0
	t.takeBest(perByte, func(s *step) bool { return m.Brokers[s.from].Role == solver.Leaving })
	t.takeBest(perByte, func(s *step) bool { return t.strain(s) <= -noLeader })
	t.takeBest(perByte, func(s *step) bool { return t.strain(s) < 0 })
	t.takeBest(perByte, func(s *step) bool { return t.worth(s) > 0 })
	t.takeChains()
	return t.layout, len(slices.DeleteFunc(t.steps, func(s step) bool { return s.done }))
}

// worth returns what a step gains in the first aim.
func (t *trimmer) worth(s *step) int64 {
	if t.aims.Count {
		return t.costs.of(s.from, t.counts[s.from]) - t.costs.of(s.to, t.counts[s.to]+1)
	}
	return t.gain(s.partition, s.from, s.to)
}

// strain returns what a step adds to the strain of its partition. The change in
// racks is left out if there is one in the rules.
func (t *trimmer) strain(s *step) strain {
	r, held := t.book.ruleOf(s.partition), t.layout.Of(s.partition)
	before, after := r.adding(held, s.from, s.from), r.adding(held, s.from, s.to)
	return cmp.Or(after.ofRules()-before.ofRules(), after-before)
}

// affords reports whether a step is still to take, can be paid for, fits, and
// breaks no rule by being taken without the other steps of its partition.
func (t *trimmer) affords(s *step) bool {
	return !s.done && t.strain(s) < noLeader && !t.left.Minus(s.charge).Overdrawn() &&
		(s.charge.Moves == 0 || fits(&t.Brokers[s.to], t.stored[s.to], t.Size[s.partition]))
}

// toggle takes a step, or takes it back.
func (t *trimmer) toggle(s *step) {
	from, to, charge := s.from, s.to, s.charge
	if s.done {
		from, to, charge = to, from, solver.Spending{}.Minus(charge)
	}
	t.move(s.partition, s.slot, to)
	t.counts[from]--
	t.counts[to]++
	t.stored[from] -= t.Size[s.partition]
	t.stored[to] += t.Size[s.partition]
	t.left, s.done = t.left.Minus(charge), !s.done
}

// takeBest takes wanted steps, the most useful first, until none is affordable.
func (t *trimmer) takeBest(perByte bool, wanted func(*step) bool) {
	share := sweepShare
	if perByte {
		share = sweepShareByBytes
	}
	use := func(s *step) float64 {
		if !t.affords(s) || !wanted(s) {
			return 0
		}
		use := max(float64(t.worth(s)), 0.5)
		if perByte {
			use /= float64(s.charge.Bytes + 1)
		}
		return use
	}
	for {
		best := 0.0
		for i := range t.steps {
			best = max(best, use(&t.steps[i]))
		}
		if best == 0 {
			return
		}
		for i := range t.steps {
			if s := &t.steps[i]; use(s) >= best*share {
				t.toggle(s)
			}
		}
	}
}

// takeChains takes the steps that help only together: each hands a replica on
// from the broker that the last one gave to.
func (t *trimmer) takeChains() {
	leaving := make([][]*step, len(t.Brokers))
	for i := range t.steps {
		s := &t.steps[i]
		leaving[s.from] = append(leaving[s.from], s)
	}
	var chain []*step
	for i := range t.steps {
		var counts, topics int64
		chain = chain[:0]
		for s := &t.steps[i]; s != nil && t.affords(s) && len(chain) < longestChain; {
			counts += t.worth(s)
			topics += t.gain(s.partition, s.from, s.to)
			t.toggle(s)
			if chain = append(chain, s); counts >= 0 {
				break
			}
			onward := &leaving[s.to]
			for s = nil; len(*onward) > 0 && (s == nil || !t.affords(s)); {
				s, *onward = (*onward)[0], (*onward)[1:]
			}
		}
		if counts < 0 || counts == 0 && (topics <= 0 || !t.aims.Topics) {
			for _, s := range slices.Backward(chain) {
				t.toggle(s)
			}
		}
	}
}
