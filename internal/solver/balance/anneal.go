package balance

import (
	"math"
	"slices"

	"github.com/kmove/kmove/internal/solver"
)

const (
	softest       = 0.005
	stiffest      = 30.0
	firstStep     = 2.0
	slowestStep   = 1.05
	swapFrom      = 0.1
	settled       = 100.0
	baseEffort    = 1_000_000.0
	effortPerItem = 10.0
	firstGap      = 0.002
	lastGap       = 0.04
	levelFloor    = 0.01
	mostRounds    = 24
)

// outcome is a pool's part of a layout, and how good it is.
type outcome struct {
	at   []int32 // the lists of the pool's items, one after another
	even bool
	// paid is the bytes or moves of the copies, and total adds the costs that
	// break ties and the true penalties.
	paid, total float64
}

// run searches each pool without a budget.
func (s *search) run() {
	s.prepare(s.boundPools())
	for _, pl := range s.pools {
		s.improve(pl, baseEffort*float64(len(pl.items))/float64(max(1, s.now.Len())))
	}
	s.recount()
}

// improve anneals a pool again and again, each time more slowly, and keeps the
// best outcome. It stops when that is close to the bound, and is content with
// less as its effort, counted in turns of partitions, runs out.
func (s *search) improve(pl *pool, effort float64) {
	best := s.judge(pl)
	if len(pl.items) == 0 {
		return
	}
	s.keep(pl, &best)
	if !best.even {
		// A layout that stays uneven must be better by enough to be worth a plan.
		best.total -= pl.meanCost * max(0.02, pl.perBroker/100)
	}
	hopeless := !best.even && s.hopeless(pl)
	sweeps, most := 0, effortPerItem+effort/float64(len(pl.items))
	idle, patience := 0, 6
	if hopeless {
		patience, most = 0, min(most, 40)
	}
	note := func() bool {
		o := s.judge(pl)
		if o.even && !best.even || o.even == best.even && o.total < best.total {
			if o.even != best.even || o.total < best.total*(1-firstGap) {
				idle = 0
			}
			o.at = best.at
			best = o
			s.keep(pl, &best)
		}
		return o.even
	}
	for round, step := 0, firstStep; round < mostRounds && float64(sweeps) < most && idle <= patience; round++ {
		idle++
		spent := max(float64(sweeps)/most, float64(round)/float64(mostRounds))
		if best.even && best.paid <= pl.bound*(1+firstGap+lastGap*spent) {
			break
		}
		s.reach = 2 + min(round/2, 2)
		fine := float64(usualFine)
		if !hopeless && round%2 == 1 {
			fine = insistentFine
		}
		n, prices := s.anneal(pl, step, fine)
		if n += s.descend(pl, fine); !note() && !hopeless && fine == usualFine {
			n += s.descend(pl, insistentFine)
			note()
		}
		if best.even && best.paid > pl.bound*(1+firstGap+lastGap*spent) {
			s.raiseBound(pl, prices)
		}
		sweeps, step = sweeps+n*s.reach/2, max(math.Sqrt(step), slowestStep)
	}
	s.restore(pl, best)
}

// anneal sweeps a pool while its penalties stiffen by the given factor each
// time. After each sweep the multipliers become the prices that it ended with.
// It returns the number of sweeps, and the mean of the prices while they were
// soft enough to be near those of the linear program.
func (s *search) anneal(pl *pool, step, fine float64) (sweeps int, mean []float64) {
	mean = make([]float64, len(pl.brokers)*s.dims)
	var weights float64
	// A replica that is too large for any band would follow the prices from broker
	// to broker and gain nothing. It waits for the true penalties.
	if widest := s.widest(pl, 0); s.LeastBytes && widest > 0 {
		s.heaviest = int64(widest)
		defer func() { s.heaviest = solver.NoLimit }()
	}
	first := max(softest, 1/pl.perBroker) * pl.level
	for stiffness := first; stiffness < stiffest; stiffness *= step {
		s.setPenalties(pl, stiffness, fine)
		s.swapping = stiffness > swapFrom*pl.level
		s.sweep(pl)
		sweeps++
		weight := float64(sweeps*sweeps) * first * first / (stiffness * stiffness)
		weights += weight
		for i, b := range pl.brokers {
			for d, price := range s.pricesOf(b) {
				s.multipliers[int(b)*s.dims+d] = price
				mean[i*s.dims+d] += (price - mean[i*s.dims+d]) * weight / weights
			}
		}
		if stiffness*pl.perBroker > settled*pl.level && s.even(pl.brokers) {
			break
		}
	}
	var level float64
	for i, b := range pl.brokers {
		copy(s.multipliers[int(b)*s.dims:], mean[i*s.dims:][:s.dims])
		for d, sc := range pl.scales {
			if sc.worth > 0 {
				level = max(level, math.Abs(mean[i*s.dims+d])/sc.worth)
			}
		}
	}
	pl.level = min(1, max(level, levelFloor))
	return sweeps, mean
}

// descend sweeps a pool under the true penalties for as long as that pays, and
// returns the number of sweeps.
func (s *search) descend(pl *pool, fine float64) (sweeps int) {
	s.setPenalties(pl, exact, fine)
	s.swapping = true
	for sweeps < 20 {
		gain := s.sweep(pl)
		if sweeps++; gain <= pl.bound*firstGap {
			break
		}
	}
	return sweeps
}

// sweep gives each partition of a pool one turn, in a random order, and returns
// by how much that lowered the cost plus the penalties.
func (s *search) sweep(pl *pool) (gain float64) {
	s.rng.Shuffle(len(pl.blocks), func(i, j int) { pl.blocks[i], pl.blocks[j] = pl.blocks[j], pl.blocks[i] })
	if s.swapping {
		s.listReplicas(pl)
	}
	for _, block := range pl.blocks {
		if s.KeepTopics {
			s.topics.enter(s.now, s.Topic[block[0]])
		}
		first := s.rng.IntN(len(block))
		for _, p := range block[first:] {
			gain += s.visit(pl, p)
		}
		for _, p := range block[:first] {
			gain += s.visit(pl, p)
		}
		if s.KeepTopics {
			s.topics.leave(s.now)
		}
	}
	return gain
}

func (s *search) listReplicas(pl *pool) {
	if s.anyone.next == nil {
		s.anyone = newRoster(s)
	}
	clear(s.anyone.last)
	for _, block := range pl.blocks {
		for _, p := range block {
			for i := s.now.Start[p]; i < s.now.Start[p+1]; i++ {
				s.anyone.add(s.now.At[i], i)
			}
		}
	}
}

// judge returns the pool's outcome as it stands, without its layout. It leaves
// the true penalties set.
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
	return o
}

// keep stores the pool's layout in o.
func (s *search) keep(pl *pool, o *outcome) {
	o.at = o.at[:0]
	for _, p := range pl.items {
		o.at = append(o.at, s.now.Of(p)...)
	}
}

// restore puts the pool's layout back as it is in o. It leaves the loads to recount.
func (s *search) restore(pl *pool, o outcome) {
	for _, p := range pl.items {
		o.at = o.at[copy(s.now.Of(p), o.at):]
	}
}

// runWithin spends a budget. The penalties are squares alone, and rise slowly from
// nothing, so that the brokers which lie furthest out are the first for which a
// move pays.
func (s *search) runWithin(budget solver.Spending) {
	s.budget, s.reach, s.swapping = budget, 8, true
	s.prepare(0)
	var steepest float64
	for _, pl := range s.pools {
		s.setPenalties(pl, exact, 0)
		for _, b := range pl.brokers {
			for d, price := range s.pricesOf(b) {
				if price != 0 {
					steepest = max(steepest, math.Abs(price)/pl.scales[d].worth)
				}
			}
		}
	}
	for part := 0.25 / steepest; part < 1; part *= 1.3 {
		for _, pl := range s.pools {
			s.setPenalties(pl, exact, 0)
			for _, b := range pl.brokers {
				for d := range s.Measures {
					s.gaugesOf(b)[d].tail *= part
				}
				s.add(b, nil, 0)
			}
			s.sweep(pl)
		}
	}
	for _, pl := range slices.Clone(s.pools) {
		s.descend(pl, usualFine)
	}
	s.recount()
}
