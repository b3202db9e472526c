package balance

import (
	"math"
	"slices"

	"github.com/kmove/kmove/internal/solver"
)

// bidsPerTurn is how many bids of one broker for one partition take as long as a turn.
const bidsPerTurn = 30

// raiseBound improves a pool's bound with the one that a set of prices proves.
//
// Take any prices. A layout within the bands pays at most what the edges of the
// bands are worth at those prices. It also pays, in copies and load together, at
// least what each partition would if it chose its cheapest placement alone. The
// difference is therefore a lower bound on its copies: the Lagrangian dual.
//
// It is not worked out where that alone would take more than the given effort.
func (s *search) raiseBound(pl *pool, prices []float64, effort float64) {
	work := float64(len(pl.items)*len(pl.brokers)) / bidsPerTurn
	if s.Choices.Start != nil {
		work = float64(len(s.Choices.At)) / bidsPerTurn
	}
	if work > effort {
		return
	}
	d := dual{search: s, pl: pl, prices: make([]float64, len(s.prices))}
	if s.KeepCounts {
		d.counts = s.countRanges(1)
	}
	// Prices that are a little too high tempt far too many partitions, and those
	// that are a little too low lose little. The dual is concave along the way.
	last := math.Inf(-1)
	for _, factor := range [...]float64{1, 0.98, 0.95, 0.9, 0.8} {
		for i, b := range pl.brokers {
			for k := range s.dims {
				d.prices[int(b)*s.dims+k] = factor * prices[i*s.dims+k]
			}
		}
		value := d.value()
		pl.turns += work
		if !(value > last) {
			return
		}
		pl.bound, last = max(pl.bound, value), value
		if pl.turns >= effort {
			return
		}
	}
}

// dual works out the Lagrangian dual of a pool.
type dual struct {
	*search
	pl     *pool
	prices []float64
	counts []span
	bids   []bid
}

// bid is what a partition would pay on one broker for a follower, and for the leader.
type bid struct {
	follower, leader float64
	rack             int32
}

func (d *dual) cost(b int32, loads []float64) (sum float64) {
	prices := d.prices[int(b)*d.dims:][:len(loads)]
	for k, load := range loads {
		sum += prices[k] * load
	}
	return sum
}

// value returns the bound, or minus infinity if it cannot be worked out. It starts
// from the loads as they are, and adds what each partition could save.
func (d *dual) value() (sum float64) {
	for _, b := range d.pl.brokers {
		for k, g := range d.gaugesOf(b) {
			in, price := d.bands[int(b)*d.dims+k], d.prices[int(b)*d.dims+k]
			if k == len(d.Measures) {
				in.lo, in.hi = float64(d.counts[b].lo), float64(d.counts[b].hi)
			}
			if price > 0 {
				sum += price * (g.load - in.hi)
			} else if price < 0 {
				sum += price * (g.load - in.lo)
			}
		}
	}
	for _, p := range d.pl.items {
		at := d.now.Of(p)
		for _, b := range at {
			if pl := d.poolOf[b]; pl != nil && pl != d.pl {
				return math.Inf(-1)
			}
			sum -= d.cost(b, d.loadOf(p))
		}
		if d.leading {
			sum -= d.cost(at[0], d.leadOf(p))
		}
		sum += d.cheapest(p)
	}
	return sum
}

// cheapest returns the least that p's replicas in the pool can pay together. It
// knows nothing of topics or room, which can only make that less.
func (d *dual) cheapest(p int32) float64 {
	at := d.now.Of(p)
	var sum, lead float64
	if d.leading && d.mayLead(p, at[0]) {
		lead = math.Inf(1)
	} else if d.leading {
		// No replica may lead, or the leader is offline. It may end anywhere.
		for _, b := range d.pl.brokers {
			lead = min(lead, d.cost(b, d.leadOf(p)))
		}
	}
	// Each site is filled by itself, from the venue of its first replica.
	for i, a := range at {
		if d.poolOf[a] == nil || slices.ContainsFunc(at[:i], func(b int32) bool { return d.sameVenue(p, a, b) }) {
			continue
		}
		replicas, perRack := 0, 1
		for _, b := range at {
			if d.sameVenue(p, a, b) {
				replicas, perRack = replicas+1, max(perRack, d.inZone(p, b))
			}
		}
		followers, leader := d.fill(d.gather(p, a), replicas, perRack)
		sum, lead = sum+followers, min(lead, leader)
	}
	return sum + lead
}

func (d *dual) sameVenue(p, a, b int32) bool {
	return d.poolOf[b] != nil && (d.venues == nil || d.venue(p, a) == d.venue(p, b))
}

// gather returns the bids of the brokers that could hold p in place of a.
func (d *dual) gather(p, a int32) []bid {
	d.bids = d.bids[:0]
	load, unit := d.loadOf(p), d.unit(p)
	add := func(b int32) {
		x := bid{d.cost(b, load), math.Inf(1), d.Brokers[b].Rack}
		if d.isCopy(p, b) {
			x.follower += unit
		}
		if d.leading && d.mayLead(p, b) {
			x.leader = x.follower + d.cost(b, d.leadOf(p))
		}
		d.bids = append(d.bids, x)
	}
	if d.venues == nil {
		for _, b := range d.Choices.Of(p) {
			add(b)
		}
		return d.bids
	}
	for _, b := range d.venue(p, a).brokers {
		add(b)
	}
	for _, b := range d.home.Of(p) {
		if x := &d.Brokers[b]; (x.Role != solver.Open || !d.MayHold(p, b)) && x.Role.Balanced() && d.groupOf[b] == d.groupOf[a] {
			add(b)
		}
	}
	return d.bids
}

// fill returns the least sum of so many bids with at most perRack from one rack,
// and the least that it adds to have a leader among them. Such sets form a
// matroid, so the greedy choice is best, and the best set around another leader
// differs from it by one bid.
func (d *dual) fill(bids []bid, replicas, perRack int) (followers, leader float64) {
	inRack := func(bids []bid, rack int32) (n int, dearest float64) {
		for _, x := range bids {
			if x.rack == rack {
				n, dearest = n+1, x.follower
			}
		}
		return n, dearest
	}
	for n := range replicas {
		pick := none
		for i := n; i < len(bids); i++ {
			if pick == none || bids[i].follower < bids[pick].follower {
				if held, _ := inRack(bids[:n], bids[i].rack); held < perRack {
					pick = i
				}
			}
		}
		if pick == none {
			return math.Inf(-1), 0
		}
		bids[n], bids[pick] = bids[pick], bids[n]
		followers += bids[n].follower
	}
	leader = math.Inf(1)
	for i := 0; d.leading && i < len(bids); i++ {
		replaced := bids[min(i, replicas-1)].follower
		if held, dearest := inRack(bids[:replicas], bids[i].rack); i >= replicas && held == perRack {
			replaced = dearest
		}
		leader = min(leader, bids[i].leader-replaced)
	}
	return followers, leader
}
