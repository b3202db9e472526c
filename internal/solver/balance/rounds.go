package balance

import (
	"math"
	"slices"
)

const (
	// A pool may take baseEffort turns, times its part of all partitions, and
	// effortPerItem more for each of its own. The first is under a second, and is
	// what a small cluster needs to fit its large partitions together. The second
	// allows a large cluster one annealing of every partition.
	baseEffort, effortPerItem = 1_000_000, 10.0
	// The search ends once it is within a gap of the bound. The gap widens from
	// firstGap to lastGap as the effort is spent, and so stays under the 5% that
	// plans are held to.
	firstGap, lastGap = 0.002, 0.04
	// manyPartitions is the size at which a round takes so long that the shortcut
	// comes first, and lastGap is accepted from the start.
	manyPartitions = 10_000
	// mostRounds and patience end the search of a cluster so small that a round
	// costs next to nothing: after so many in all, or so many without a gain.
	mostRounds, patience = 24, 6
	// The first round raises the stiffness by firstStep on each sweep. Each later
	// one takes twice as many sweeps, until the step is slowestStep. Beyond that,
	// more rounds gain more than slower ones.
	firstStep, slowestStep = 2.0, 1.05
	// usualReach is how many new brokers a replica tries on a turn. More turns gain
	// as much as more brokers would.
	usualReach = 2
	// A layout that stays uneven is worth a plan if it gains as much as copying
	// worthOfBroker of a broker's replicas, worthOfMiss of them for each band that
	// is missed, and worthOfReplica of one. Without that, plans would never be empty.
	worthOfBroker, worthOfMiss, worthOfReplica = 0.01, 0.002, 0.02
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
	pl     *pool
	best   outcome
	layout []int32 // the lists of the pool's items in best, one after another
	// round counts those begun, and idle those since one gained.
	round, idle int
	effort      float64
}

// run searches each pool without a budget.
func (s *search) run() {
	s.prepare(s.boundPools())
	for _, pl := range s.pools {
		if items := float64(len(pl.items)); items > 0 {
			r := rounds{search: s, pl: pl, effort: items * (effortPerItem + baseEffort/float64(s.now.Len()))}
			r.improve()
		}
	}
	s.recount()
}

// improve anneals the pool again and again, each time more slowly, and keeps the
// best outcome.
func (r *rounds) improve() {
	pl := r.pl
	r.keep(r.judge(pl))
	if !r.best.even {
		r.best.total -= pl.meanCost * max(worthOfReplica, max(worthOfBroker, worthOfMiss*r.missed())*pl.perBroker)
	}
	hopeless := !r.best.even && r.hopeless(pl)
	if r.now.Len() >= manyPartitions && !r.content() {
		// Only for bytes without topics is the bound close enough to tell that a
		// round over every partition would pay.
		if r.shortcut(hopeless); hopeless || r.best.even && (r.KeepTopics || !r.LeastBytes) {
			r.effort = 0
		}
	}
	r.enlist(pl, pl.items)
	for step := firstStep; !r.content() && pl.turns < r.effort && r.round < mostRounds && r.idle <= patience; step = max(math.Sqrt(step), slowestStep) {
		fine := usualFine
		if !hopeless && r.round%2 == 1 {
			fine = insistentFine
		}
		r.round, r.idle = r.round+1, r.idle+1
		prices := r.anneal(pl, step, fine, 0)
		if r.settle(fine, hopeless); r.best.even && !r.content() {
			r.raiseBound(pl, prices)
		}
		if hopeless && r.idle > 0 {
			break
		}
	}
	r.restore()
}

// restore puts the best layout back. It leaves the loads to recount.
func (r *rounds) restore() {
	rest := r.layout
	for _, p := range r.pl.items {
		rest = rest[copy(r.now.Of(p), rest):]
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

// shortcut tries the heaviest partitions alone. They carry most of the load, so
// they usually come as near to the bound, in a fraction of the time and of the moves.
func (r *rounds) shortcut(hopeless bool) {
	pl := r.pl
	if r.KeepTopics && r.LeastBytes {
		r.sortCopies(pl)
	}
	r.enlist(pl, r.heaviestOf(pl))
	enough := pl.bound * (1 + quickGap)
	if r.anneal(pl, quickStep, usualFine, enough); pl.level < lowLevel && pl.paid > enough {
		r.anneal(pl, quickStep, usualFine, enough)
	}
	if r.note(); !r.content() {
		r.settle(usualFine, hopeless)
	}
}

const (
	// The heaviest partitions are at least heavyPart of all. With one copy each,
	// they add up to heavyCover times what the bound says is left to copy.
	heavyPart, heavyCover = 0.125, 1.25
	// One in lightStride of the others joins them, to make up counts and close gaps.
	lightStride = 20
	// quickStep is the rise in stiffness on each sweep of the shortcut, which ends
	// within quickGap of the bound. Further sweeps would only polish.
	quickStep, quickGap = 2.5, 0.005
	// Prices that settle below lowLevel, as when a few heavy partitions do all the
	// work, show that the annealing began too stiff. It is then done again.
	lowLevel = 0.5
)

// heaviestOf returns a pool's heaviest partitions, by all of their loads together
// and from the top down, and a sample of the others.
func (s *search) heaviestOf(pl *pool) []int32 {
	order := sortedBy(pl.items, func(p int32) (weight float64) {
		for d, load := range s.carried(p, s.now.Of(p)[0], 0)[:len(s.Measures)] {
			weight += load * pl.scales[d].worth
		}
		return weight
	})
	slices.Reverse(order)
	n := 0
	for left := heavyCover * (pl.bound - pl.paid); n < len(order) && (left > 0 || float64(n) < heavyPart*float64(len(order))); n++ {
		left -= s.unit(order[n])
	}
	heavy := order[:n]
	for i := n; i < len(order); i += lightStride {
		heavy = append(heavy, order[i])
	}
	return heavy
}

// settle ends a round under the true penalties. If that leaves the pool uneven,
// it learns whether more copying would help.
func (r *rounds) settle(fine float64, hopeless bool) {
	if r.descend(r.pl, fine); !r.note() && !hopeless && fine == usualFine {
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
