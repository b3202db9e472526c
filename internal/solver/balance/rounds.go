package balance

import (
	"math"
	"slices"

	"github.com/kmove/kmove/internal/solver"
)

// Effort is counted in turns of one partition, and never in time, so that equal
// input gives an equal plan.
const (
	// baseEffort is under a second, and is what a small cluster needs to fit its
	// large partitions together. Beyond manyPartitions it shrinks, since the pieces
	// are then fine enough to fit at once.
	baseEffort, manyPartitions = 1_000_000, 10_000
	// effortPerItem allows any cluster a second round over its heaviest partitions.
	effortPerItem = 2.0
	// The search ends once it is within a gap of the bound. The gap widens from
	// firstGap to lastGap as the effort is spent, or as the cluster nears
	// manyPartitions, and so stays under the 5% that plans are held to.
	firstGap, lastGap = 0.002, 0.04
	// mostRounds and patience end the search of a cluster so small that a round
	// costs next to nothing: after so many in all, or so many without a gain.
	mostRounds, patience = 32, 10
	// The first full round raises the stiffness by firstStep on each sweep. Each later
	// one takes twice as many sweeps, until the step is slowestStep. Beyond that,
	// more rounds gain more than slower ones.
	firstStep, slowestStep = 2.0, 1.1
	// usualReach is how many new brokers a replica tries on a turn. More turns gain
	// as much as more brokers would.
	usualReach = 2
	// A layout that stays uneven is worth a plan if it gains as much as copying
	// worthOfBroker of a broker's replicas, worthOfMiss of them for each band that
	// is missed, and worthOfReplica of one. Without that, plans would never be empty.
	worthOfBroker, worthOfMiss, worthOfReplica = 0.01, 0.002, 0.02
	// shuffledLeaders is how many of the heaviest partitions get a random leader
	// when a round starts afresh. Lighter ones move freely enough without that.
	shuffledLeaders = 20
)

// outcome is how good a pool's part of a layout is.
type outcome struct {
	even bool
	// paid is the bytes or moves of the copies, and total adds the costs that
	// break ties and the true penalties.
	paid, total float64
}

// rounds is the search of one pool, and the best that it has found.
type rounds struct {
	*search
	pl   *pool
	best outcome
	// first and layout hold the lists of the pool's items, one after another: as
	// they were when the search began, and as they are in best.
	first, layout []int32
	// heaviest lists the pool's heaviest partitions from the top down.
	heaviest []int32
	// hopeless says that no layout is even, so that it is no use to insist.
	hopeless bool
	// round counts those begun, and idle those since one gained.
	round, idle int
	effort      float64
}

// run searches each pool without a budget.
func (s *search) run() {
	s.prepare(s.boundPools())
	n := float64(s.now.Len())
	for _, pl := range s.pools {
		if items := float64(len(pl.items)); items > 0 {
			r := rounds{search: s, pl: pl, effort: items * (effortPerItem + baseEffort/n*min(1, manyPartitions/n))}
			r.improve()
		}
	}
	s.recount()
}

// improve anneals the pool again and again, each time more slowly, and keeps the
// best outcome.
func (r *rounds) improve() {
	pl := r.pl
	if r.keep(r.judge(pl)); r.content() {
		return
	}
	if r.first = slices.Clone(r.layout); !r.best.even {
		r.best.total -= pl.meanCost * max(worthOfReplica, max(worthOfBroker, worthOfMiss*r.missed())*pl.perBroker)
		r.hopeless = r.outOfReach(pl)
	}
	switch r.quickRound(); {
	case r.content():
	case !r.large() || !r.best.even:
		r.enlist(pl, pl.items)
	case r.hopeless || !r.LeastBytes:
		// Only for bytes is the bound close enough to tell that more rounds over a
		// large cluster would pay.
		r.effort = 0
	}
	for step := firstStep; r.goesOn(); step = max(math.Sqrt(step), slowestStep) {
		r.fullRound(step)
	}
	r.load(r.layout)
}

func (s *search) large() bool { return s.now.Len() >= manyPartitions }

func (r *rounds) goesOn() bool {
	return !r.content() && r.pl.turns < r.effort && r.round < mostRounds && r.idle <= patience && (!r.hopeless || r.idle == 0)
}

// fullRound anneals the enlisted partitions, and learns a bound from the prices.
func (r *rounds) fullRound(step float64) {
	if r.idle > 0 {
		r.startAfresh()
	}
	fine := usualFine
	if !r.hopeless && r.round%2 == 1 {
		fine = insistentFine
	}
	r.round, r.idle = r.round+1, r.idle+1
	prices := r.anneal(r.pl, step, fine, 0)
	if r.settle(fine); r.best.even && !r.content() {
		r.raiseBound(r.pl, prices, r.effort)
	}
}

// startAfresh takes every partition back to where it began, and keeps the prices.
// The heaviest partitions stop moving early in the first round, so a search that
// only went on from there would never mend a bad choice for one of them.
func (r *rounds) startAfresh() {
	r.load(r.first)
	for _, p := range r.heaviest[:min(len(r.heaviest), shuffledLeaders)] {
		at := r.now.Of(p)
		if b := at[r.rng.IntN(len(at))]; r.leading && r.poolOf[at[0]] == r.pl && r.poolOf[b] == r.pl && r.mayLead(p, b) {
			solver.Promote(at, b)
		}
	}
	r.recount()
	r.judge(r.pl)
}

// load gives the pool's items the lists of a saved layout. It leaves the loads to recount.
func (r *rounds) load(lists []int32) {
	for _, p := range r.pl.items {
		lists = lists[copy(r.now.Of(p), lists):]
	}
}

// missed returns the number of the pool's bands that are missed.
func (r *rounds) missed() (n float64) {
	for _, b := range r.pl.brokers {
		for d := range r.dims {
			if r.beyond(b, d) != 0 {
				n++
			}
		}
	}
	return n
}

// settle ends a round under the true penalties. If that leaves the pool uneven,
// it learns whether more copying would help.
func (r *rounds) settle(fine float64) {
	if r.descend(r.pl, fine); !r.note() && !r.hopeless && fine == usualFine {
		r.descend(r.pl, insistentFine)
		r.note()
	}
}

// content reports whether the best outcome is near enough to the bound.
func (r *rounds) content() bool {
	spent := max(r.pl.turns/r.effort, float64(r.round)/mostRounds, float64(r.now.Len())/manyPartitions)
	return r.best.even && r.best.paid <= r.pl.bound*(1+firstGap+(lastGap-firstGap)*min(1, spent))
}

// note keeps the layout if it is the best so far, and reports whether it is even.
func (r *rounds) note() bool {
	o := r.judge(r.pl)
	if o.even && !r.best.even || o.even == r.best.even && o.total < r.best.total {
		if o.even != r.best.even || o.total < r.best.total*(1-firstGap) {
			r.idle = 0
		}
		r.keep(o)
	}
	return o.even
}

func (r *rounds) keep(o outcome) {
	r.best, r.layout = o, slices.Grow(r.layout[:0], len(r.pl.items)*len(r.now.Of(r.pl.items[0])))
	for _, p := range r.pl.items {
		r.layout = append(r.layout, r.now.Of(p)...)
	}
}

// judge returns the pool's outcome as it stands. It leaves the true penalties set.
func (s *search) judge(pl *pool) outcome {
	s.setPenalties(pl, exact, usualFine)
	o := outcome{even: s.even(pl.brokers)}
	for _, p := range pl.items {
		others := 0
		for i, b := range s.now.Of(p) {
			if s.poolOf[b] != pl {
				continue
			}
			if s.isCopy(p, b) {
				o.paid, o.total, others = o.paid+s.unit(p), o.total+s.copyCost(p, others), others+1
			}
			if s.leading && i == 0 {
				o.total += s.leadCost(p, b)
			}
		}
	}
	for _, b := range pl.brokers {
		for _, g := range s.gaugesOf(b) {
			o.total += g.penalty
		}
	}
	if s.KeepCounts && !s.evenIn(pl.brokers, len(s.Measures)) {
		o.total = math.Inf(1)
	}
	pl.paid = o.paid
	return o
}
