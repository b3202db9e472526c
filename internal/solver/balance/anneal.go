package balance

import (
	"math"
	"slices"
)

// A stiffness is how far an average replica shifts a price, relative to the
// load's worth and to the pool's level of prices.
const (
	// At softest, prices waver too little to tempt a partition to a wrong move. At
	// stiffest, even a small replica sees nearly the true penalty.
	softest, stiffest = 0.005, 30
	// swapFrom is where large replicas cease to move alone, and swaps begin to pay.
	swapFrom = 0.1
	// Annealing ends early if the pool is even, once a whole broker's load would
	// shift a price by settled. What is left to gain is then under 1%.
	settled = 100
	// leastLevel keeps a pool whose prices are all near zero from annealing forever.
	leastLevel = 0.01
	// mostDescents limits the sweeps under the true penalties. Few need over five.
	mostDescents = 20
)

// anneal sweeps a pool while its penalties stiffen by the given factor each
// time. After each sweep the multipliers become the prices that it ended with.
// It stops early if the pool is even and its copies cost less than enough.
// It returns the mean of the prices while they were soft enough to be near those
// of the linear program, and leaves that as the multipliers for the next time.
func (s *search) anneal(pl *pool, step, fine, enough float64) (mean []float64) {
	mean = make([]float64, len(pl.brokers)*s.dims)
	// A replica that is too large for any band would follow the prices from broker
	// to broker and gain nothing. It waits for the true penalties.
	if widest := s.widest(pl, 0); widest > 0 {
		s.mostMobile = widest
		defer func() { s.mostMobile = math.Inf(1) }()
	}
	var sweeps, weights float64
	first := max(softest, 1/pl.perBroker) * pl.level
	for stiffness := first; stiffness < stiffest; stiffness *= step {
		s.setPenalties(pl, stiffness, fine)
		s.swapping = stiffness > swapFrom*pl.level
		s.sweep(pl)
		sweeps++
		// Prices count for more as they settle, and for less as they grow jumpy.
		weight := sweeps * sweeps * first * first / (stiffness * stiffness)
		weights += weight
		for i, b := range pl.brokers {
			for d, price := range s.pricesOf(b) {
				s.multipliers[int(b)*s.dims+d] = price
				mean[i*s.dims+d] += (price - mean[i*s.dims+d]) * weight / weights
			}
		}
		if (pl.paid < enough || stiffness*pl.perBroker > settled*pl.level) && s.even(pl.brokers) {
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
	pl.level = min(1, max(level, leastLevel))
	return mean
}

// descend sweeps a pool under the true penalties for as long as that pays.
func (s *search) descend(pl *pool, fine float64) {
	s.setPenalties(pl, exact, fine)
	s.swapping = true
	for range mostDescents {
		if fine == insistentFine {
			s.drawIn(pl)
		}
		gain := s.sweep(pl)
		if gain == 0 || gain <= pl.bound*firstGap && (fine != insistentFine || s.even(pl.brokers)) {
			return
		}
	}
}

// blockSize is how many partitions a sweep takes together when it need not go by
// topic: enough to read memory in order.
const blockSize = 16

// enlist names the partitions that sweeps visit. The first sweep takes them in
// the given order, unless it must go by topic.
func (s *search) enlist(pl *pool, items []int32) {
	if s.KeepTopics {
		slices.Sort(items)
	}
	pl.blocks = pl.blocks[:0]
	for len(items) > 0 {
		n := min(blockSize, len(items))
		if s.KeepTopics {
			n, _ = slices.BinarySearch(items, s.topics.starts[s.Topic[items[0]]+1])
		}
		pl.blocks, items = append(pl.blocks, items[:n]), items[n:]
	}
}

// sweep gives each enlisted partition of a pool one turn, and returns by how much
// that lowered the cost plus the penalties. The next sweep takes another order.
func (s *search) sweep(pl *pool) (gain float64) {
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
		pl.turns += float64(len(block))
	}
	s.rng.Shuffle(len(pl.blocks), func(i, j int) { pl.blocks[i], pl.blocks[j] = pl.blocks[j], pl.blocks[i] })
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

const (
	// On a budget, the steepest price starts at firstPrice of the load's worth, so
	// that no move pays yet, and all prices rise by budgetStep on each sweep.
	firstPrice, budgetStep = 0.25, 1.3
	// budgetReach is wide, since a budget that is spent badly is not given back.
	budgetReach = 8
)

// runWithin spends a budget. The penalties are squares alone, and rise slowly from
// nothing, so that the brokers which lie furthest out are the first for which a
// move pays.
func (s *search) runWithin() {
	s.prepare(0)
	s.reach, s.swapping = budgetReach, true
	var steepest float64
	for _, pl := range s.pools {
		s.enlist(pl, pl.items)
		s.setPenalties(pl, exact, 0)
		for _, b := range pl.brokers {
			for d, price := range s.pricesOf(b) {
				if price != 0 {
					steepest = max(steepest, math.Abs(price)/pl.scales[d].worth)
				}
			}
		}
	}
	for part := firstPrice / steepest; part < 1; part *= budgetStep {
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
	for _, pl := range s.pools {
		s.descend(pl, usualFine)
	}
	s.recount()
}
