package balance

import "math"

// gauge is one load on one broker, and the penalty that the search pays for it.
//
// The true penalty is zero inside the band. Outside, it is fine for each unit of
// distance, plus a gentle square that evens out brokers which cannot reach their
// bands. A local search sticks at the kink on the edge of the band. So while the
// prices settle, the kink is rounded off by a parabola of some stiffness, and is
// shifted so that the slope on the edge is the price: an augmented Lagrangian.
type gauge struct {
	load float64
	// floor and ceiling are the edges of the band after the shift. The parabola
	// reaches from them to a distance of knee, where its slope has risen to fine.
	// From there on the slope rises by tail for each unit.
	floor, ceiling              float64
	stiffness, knee, fine, tail float64
	// penalty is the value of at(load).
	penalty float64
}

// band is the range that one load on one broker should end in. A broker that has
// no share has no limits.
type band struct{ lo, hi, share float64 }

// beyond returns how far a load lies above the band, or below it if negative.
func (b band) beyond(load float64) float64 { return max(0, load-b.hi) + min(0, load-b.lo) }

// at returns the penalty for a load.
func (g *gauge) at(load float64) float64 {
	z := load - g.ceiling
	if z <= 0 {
		if z = g.floor - load; z <= 0 {
			return 0
		}
	}
	if z < g.knee {
		return g.stiffness * z * z / 2
	}
	past := z - g.knee
	return g.fine*(z-g.knee/2) + g.tail*past*past/2
}

// price returns the slope of the penalty: what one more unit of load costs.
func (g *gauge) price() float64 {
	z, sign := g.load-g.ceiling, 1.0
	if z <= 0 {
		if z, sign = g.floor-g.load, -1; z <= 0 {
			return 0
		}
	}
	if z < g.knee {
		return sign * g.stiffness * z
	}
	return sign * (g.fine + g.tail*(z-g.knee))
}

// scale relates one load of a pool to the cost of copying.
type scale struct {
	// load is that of the average replica, and worth is what it costs to copy
	// one unit of load in such replicas.
	load, worth float64
}

const (
	// usualFine is the most that is worth paying to take a unit of load from just
	// outside a band, as a multiple of its worth. It allows for a swap, or a chain
	// of moves, in place of one direct move.
	usualFine = 4.0
	// insistentFine is used to learn whether the bands can be met at any cost.
	insistentFine = 256.0
	// insistentInset then draws in the edges of the bands that are missed, by this
	// part of an average replica, so that a miss by a hair is worth a move too.
	insistentInset = 1.0 / 64
	// countFine puts counts above any load. It is finite so that sums stay exact.
	countFine = 1 << 24
	// leastTolerance keeps the square of the penalty finite when the band is narrow.
	leastTolerance = 0.01
)

const (
	// inset is how far inside its band a broker aims, as the part of a load's
	// worth that the price may waver by without taking the broker outside.
	inset = 0.05
	// countStiffness makes counts softer than loads, since a stiff count forbids
	// every move that is not a swap.
	countStiffness = 0.3
)

// exact is the stiffness that gives the true penalty.
var exact = math.Inf(1)

// setPenalties shapes the penalties of a pool around its multipliers. With a
// stiffness of 1, an average replica shifts a price by the load's worth.
func (s *search) setPenalties(pl *pool, stiffness, fine float64) {
	for _, b := range pl.brokers {
		for d, sc := range pl.scales {
			i := int(b)*s.dims + d
			g, in := &s.gauges[i], s.bands[i]
			*g = gauge{load: g.load, floor: in.lo, ceiling: in.hi, fine: fine * sc.worth}
			if in.share == 0 || sc.load == 0 {
				g.floor, g.ceiling = math.Inf(-1), math.Inf(1)
				continue
			}
			g.tail = 2 * sc.worth / (in.share * max(s.Tolerance, leastTolerance))
			g.stiffness = stiffness * sc.worth / sc.load
			margin := min(max(inset*pl.level*sc.worth/g.stiffness, pl.leeway/(sc.worth*pl.level)), (in.hi-in.lo)/4)
			if d == len(s.Measures) {
				g.fine, g.stiffness, margin = countFine*sc.worth, g.stiffness*countStiffness, 0
			}
			if stiffness != exact {
				shift := s.multipliers[i] / g.stiffness
				g.floor, g.ceiling = in.lo+margin-shift, in.hi-margin-shift
				g.knee, g.tail = g.fine/g.stiffness, g.tail*g.stiffness/(g.tail+g.stiffness)
			}
		}
		s.add(b, nil, 0)
	}
}

// drawIn narrows the true penalties of the bands that are missed.
func (s *search) drawIn(pl *pool) {
	for _, b := range pl.brokers {
		for d, sc := range pl.scales[:len(s.Measures)] {
			if i := int(b)*s.dims + d; s.beyond(b, d) != 0 {
				in := s.bands[i]
				margin := min(insistentInset*sc.load, (in.hi-in.lo)/4)
				s.gauges[i].floor, s.gauges[i].ceiling = in.lo+margin, in.hi-margin
			}
		}
		s.add(b, nil, 0)
	}
}

// add puts n times a vector of loads on broker b, and updates its prices.
func (s *search) add(b int32, loads []float64, n float64) {
	gauges, prices := s.gaugesOf(b), s.pricesOf(b)
	for d, load := range loads {
		gauges[d].load += n * load
	}
	for d := range gauges {
		g := &gauges[d]
		g.penalty, prices[d] = g.at(g.load), g.price()
	}
}

// rise returns what adding n times a vector of loads would add to b's penalty.
func (s *search) rise(b int32, loads []float64, n float64) (sum float64) {
	gauges := s.gaugesOf(b)[:len(loads)]
	for d, load := range loads {
		if g := &gauges[d]; load != 0 {
			sum += g.at(g.load+n*load) - g.penalty
		}
	}
	return sum
}

// quote returns a vector of loads at b's prices. The penalties are convex, so
// this is never more than rise, and is a quick way to rule out a move.
func (s *search) quote(b int32, loads []float64) (sum float64) {
	prices := s.prices[int(b)*s.dims:][:len(loads)]
	for d, load := range loads {
		sum += prices[d] * load
	}
	return sum
}

func (s *search) gaugesOf(b int32) []gauge { return s.gauges[int(b)*s.dims:][:s.dims] }

func (s *search) pricesOf(b int32) []float64 { return s.prices[int(b)*s.dims:][:s.dims] }

// beyond returns how far broker b lies above its band in load d, or below it.
func (s *search) beyond(b int32, d int) float64 {
	i := int(b)*s.dims + d
	return s.bands[i].beyond(s.gauges[i].load)
}

// evenIn reports whether all of the brokers lie within their bands in load d.
func (s *search) evenIn(brokers []int32, d int) bool {
	for _, b := range brokers {
		if s.beyond(b, d) != 0 {
			return false
		}
	}
	return true
}

// even reports whether all of the brokers lie within all of their bands.
func (s *search) even(brokers []int32) bool {
	for d := range s.dims {
		if !s.evenIn(brokers, d) {
			return false
		}
	}
	return true
}
