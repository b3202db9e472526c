package balance

import "slices"

const (
	// The heaviest partitions are at least heavyPart of all. With one copy each,
	// they add up to heavyCover times what the bound says is left to copy.
	heavyPart, heavyCover = 0.125, 1.25
	// One in lightStride of the others joins them, to make up counts and close gaps.
	lightStride = 20
	// quickStep is the rise in stiffness on each sweep of the quick round, which
	// ends within quickGap of the bound. Further sweeps would only polish.
	quickStep, quickGap = 2.5, 0.01
	// The last replica that is worth moving is dearer than the average one, by
	// about marginalPrice.
	marginalPrice = 2
)

// quickRound anneals the heaviest partitions alone. They carry most of the load, so
// they often come as near to the bound, in a fraction of the time and of the moves.
func (r *rounds) quickRound() {
	pl := r.pl
	if r.KeepTopics && r.LeastBytes {
		r.sortCopies(pl)
	}
	r.heaviest = r.heaviestOf(pl)
	r.enlist(pl, slices.Clone(r.heaviest))
	if !r.LeastBytes {
		pl.level = r.guessLevel(pl)
	}
	pl.leeway = quickGap / 2 * pl.bound / float64(len(pl.brokers))
	r.anneal(pl, quickStep, usualFine, pl.bound*(1+quickGap))
	pl.leeway = 0
	if !r.note() || !r.content() && !r.large() {
		r.settle(usualFine)
	}
}

// guessLevel estimates the level of a pool's prices, from what the bound pays for
// the load that lies outside the bands. Where moves are counted, a few heavy
// partitions do all the work, and the prices are far below the loads' worth.
func (s *search) guessLevel(pl *pool) float64 {
	worth := 1.0
	for d := range s.Measures {
		var above, below float64
		for _, b := range pl.brokers {
			above, below = above+max(0, s.beyond(b, d)), below+max(0, -s.beyond(b, d))
		}
		worth = max(worth, max(above, below)*pl.scales[d].worth)
	}
	return min(1, max(marginalPrice*pl.bound/worth, leastLevel))
}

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
