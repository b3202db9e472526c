package flow

import (
	"math"

	"github.com/kmove/kmove/internal/solver"
)

// Load is something that replicas add to their brokers, such as bytes or CPU.
type Load struct {
	// Leader and Follower say by partition what one such replica adds.
	Leader, Follower []float64
	// Base is what each broker carries besides. It may be nil.
	Base []float64
	// Portion sets each broker's share of its pool's load.
	Portion []float64
	// Capacity is the most that each broker can carry, or zero. It may be nil.
	Capacity []float64
}

// carried returns what each broker carries in l, and its share of that.
func (d Load) carried(m *solver.Model, l solver.Layout) (held, shares []float64) {
	held = make([]float64, len(m.Brokers))
	copy(held, d.Base)
	for p := range int32(l.Len()) {
		for i, b := range l.Of(p) {
			if i == 0 {
				held[b] += d.Leader[p]
			} else {
				held[b] += d.Follower[p]
			}
		}
	}
	brokers := append([]solver.Broker(nil), m.Brokers...)
	for b := range d.Portion {
		brokers[b].Weight = d.Portion[b]
	}
	return held, solver.Apportion(brokers, held)
}

// gauge keeps a load within a range on each broker while followers trade places.
type gauge struct {
	follower        []float64 // by partition
	held, low, high []float64 // by broker
}

// newGauge returns the gauge that keeps each broker within a tolerance of its
// share, or no further off than it is. It reports whether all are within.
func newGauge(m *solver.Model, l solver.Layout, d Load, tolerance float64) (g gauge, within bool) {
	held, shares := d.carried(m, l)
	g, within = gauge{d.Follower, held, make([]float64, len(held)), make([]float64, len(held))}, true
	const margin = 1e-9 // for the rounding of sums that are taken in another order
	for b, share := range shares {
		low, high := share*(1-tolerance), share*(1+tolerance)
		if d.Capacity != nil && d.Capacity[b] > 0 {
			high = math.Min(high, d.Capacity[b])
		}
		within = within && (!m.Brokers[b].Role.Balanced() || low*(1-margin) <= held[b] && held[b] <= high*(1+margin))
		g.low[b], g.high[b] = min(held[b], low*(1+margin)), max(held[b], high*(1-margin))
	}
	return g, within
}

// allows reports whether broker a may give partition p to broker b in return for q.
func (g *gauge) allows(p, a, q, b int32) bool {
	shift := g.follower[p] - g.follower[q]
	if shift < 0 {
		a, b, shift = b, a, -shift
	}
	return shift == 0 || g.held[a]-shift >= g.low[a] && g.held[b]+shift <= g.high[b]
}

func (g *gauge) exchange(p, a, q, b int32) {
	shift := g.follower[p] - g.follower[q]
	g.held[a], g.held[b] = g.held[a]-shift, g.held[b]+shift
}
