// Package balance brings any number of loads within a tolerance of each broker's
// share, and copies as little as it can. A "broker" here is whatever holds load:
// a broker, a disk, or a broker in its role as leader.
//
// It uses the method of multipliers. Each load on each broker has a price, which
// rises while the broker carries too much and falls while it carries too little.
// The partitions take turns to make the move that is cheapest at those prices,
// counting what it copies. At first a move barely shifts the prices, and they
// settle near those of the linear program. Then they are made to react more and
// more sharply, which stops the large partitions first and leaves the small ones
// to close the gaps. The prices also prove a lower bound.
package balance

import (
	"fmt"
	"slices"

	"github.com/kmove/kmove/internal/solver"
)

// Measure is one load to balance.
type Measure struct {
	// Load is what any replica of each partition adds to its broker, and Lead is
	// what the first replica adds on top of that. A nil Lead means nothing.
	Load, Lead []float64
	// Portion sets each broker's share of its pool's load. Nil means equal shares.
	Portion []float64
	// Capacity is the most that each broker can carry, or zero where that is
	// unknown. It may be nil.
	Capacity []float64
	// Base is what each broker carries besides. Nil means nothing.
	Base []float64
}

// Sizes returns the model's sizes as a load.
func Sizes(m *solver.Model) []float64 {
	load := make([]float64, len(m.Size))
	for p, size := range m.Size {
		load[p] = float64(size)
	}
	return load
}

// Problem says what to balance, and what must stay as it is.
type Problem struct {
	solver.Model
	// Start is where the search begins: Home, or a layout of the same shape that
	// obeys the policies and is best in what outranks the measures. No partition
	// ends less well spread over racks than it is here, or in another pool.
	Start    solver.Layout
	Measures []Measure
	// Tolerance is how far a broker may lie from its share, relative to that
	// share. The range that it allows is the broker's band.
	Tolerance float64
	// LeastBytes minimises the bytes copied, which must then be the first
	// measure. Otherwise the number of moves is minimised.
	LeastBytes bool
	// KeepCounts and KeepTopics keep the replicas per broker, and per topic and
	// broker, as even as they are in Start.
	KeepCounts, KeepTopics bool
	// OutOfSync marks the entries of Home.At that cannot take over as leader. It
	// may be nil.
	OutOfSync []bool
	// Choices, if it has any partitions, makes this a problem of leadership: each
	// partition has one entry, its leader, and Choices lists where that may go.
	Choices solver.Layout
}

// CheckTolerance reports a tolerance that is not a fraction from 0 to 1.
func CheckTolerance(t float64) error {
	if t >= 0 && t <= 1 {
		return nil
	}
	return fmt.Errorf("the tolerance %v is not a fraction between 0 and 1; write 5%% as 0.05", t)
}

// ChoosesLeaders reports whether a measure depends on which replica leads. The
// first replica of each partition in a Result is then part of the answer.
func (pr *Problem) ChoosesLeaders() bool {
	return slices.ContainsFunc(pr.Measures, func(m Measure) bool { return m.Lead != nil })
}

// Result is the best layout found.
type Result struct {
	// Layout is arranged like Home, apart from the leaders that were chosen.
	Layout solver.Layout
	// Misses tells of the brokers left outside their bands.
	Misses []Miss
	// Bound is the least bytes, or moves, of any layout that is as good as
	// Start in what is kept and, if Layout is within the bands, within them too.
	Bound int64
	// LeaderBound is the least leader changes of any such layout that copies
	// nothing. It is zero unless leaders alone have met the bands.
	LeaderBound int64
	// Misled counts the partitions that keep a leader which the rules forbid,
	// because the budget does not pay for another.
	Misled int
}

// Fits reports whether the budget pays for the result.
func (pr *Problem) Fits(r Result, budget solver.Spending) bool {
	return !budget.Minus(pr.distance(r.Layout)).Overdrawn()
}

// Solve balances the measures. Solving again from the result changes nothing.
func (pr *Problem) Solve() Result {
	first := pr.solveOnce()
	s := first
	// A search that falls short might get further from where it ended, and a
	// second plan would then not be empty. Each further search that changes
	// anything lowers the penalty by a fixed amount, so this ends.
	for next := *pr; s.spent != (solver.Spending{}) && !s.even(s.balanced); {
		next = next.From(pr.Arranged(s.now))
		s = next.solveOnce()
	}
	r := Result{Layout: pr.Arranged(s.now), Misses: s.misses(false)}
	r.Bound, r.LeaderBound = first.bound(s.even(s.balanced)), first.leaderBound
	return r
}

// From returns the problem as it stands once the replicas have moved to l.
func (pr *Problem) From(l solver.Layout) Problem {
	next := *pr
	next.Home, next.Start, next.OutOfSync = l, l, pr.outOfSyncIn(l)
	return next
}

// solveOnce tries leaders alone, then replicas and leaders together, and last
// looks for fewer leader changes among the replicas that it has placed.
func (pr *Problem) solveOnce() *search {
	s := newSearch(pr, unlimited)
	var fewest int64
	if s.leading && !s.even(s.balanced) && s.evenButForLeaders() {
		fewest = s.reelect()
	}
	if s.spent.Moves == 0 && s.even(s.balanced) {
		s.leaderBound = fewest
		return s
	}
	s.run()
	if s.leading && s.even(s.balanced) {
		s.reelect()
	}
	return s
}

// SolveWithin spends a budget that the whole result does not fit, on the
// brokers that lie furthest out. Start must fit it. There is no Bound.
func (pr *Problem) SolveWithin(budget solver.Spending, whole Result) Result {
	limited, needed := *pr, pr.distance(whole.Layout)
	part := func(budget, needed int64) float64 { return float64(budget) / float64(max(1, needed)) }
	if part(budget.Moves, needed.Moves) < min(1, part(budget.Bytes, needed.Bytes)) {
		// Moves are what is scarce, so each should carry as much as it can.
		limited.LeastBytes = false
	}
	s := newSearch(&limited, budget)
	s.runWithin()
	return Result{Layout: pr.Arranged(s.now), Misses: s.misses(true), Misled: s.misled}
}

// Arranged orders each partition of l like Home, with its leader first.
func (pr *Problem) Arranged(l solver.Layout) solver.Layout {
	out := pr.Arrange(l)
	if pr.ChoosesLeaders() {
		for p := range int32(l.Len()) {
			solver.Promote(out.Of(p), l.Of(p)[0])
		}
	}
	return out
}

// distance returns what it costs to go from Home to l.
func (pr *Problem) distance(l solver.Layout) solver.Spending {
	var c solver.Spending
	leading := pr.ChoosesLeaders()
	for p := range int32(l.Len()) {
		home, at := pr.Home.Of(p), l.Of(p)
		for _, b := range at {
			if !slices.Contains(home, b) {
				c.Bytes += pr.Size[p]
				c.Moves++
			}
		}
		if at[0] != home[0] && (leading || !slices.Contains(at, home[0])) {
			c.Leaders++
		}
	}
	return c
}

// mayStay reports whether a replica of p that is on broker b may remain there.
func (pr *Problem) mayStay(p, b int32) bool {
	if pr.Choices.Start != nil {
		return slices.Contains(pr.Choices.Of(p), b)
	}
	return pr.Brokers[b].Role != solver.Leaving && pr.MayHold(p, b)
}
