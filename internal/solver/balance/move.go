package balance

import (
	"math"
	"slices"

	"github.com/kmove/kmove/internal/solver"
)

// move takes a replica of partition p from one broker to another. If leaders are
// chosen, it also makes leader the first replica, and may do only that: from and
// to are then none.
type move struct{ p, from, to, leader int32 }

// offer is a move, or two that are made together, and what they add to the cost
// and the penalties.
type offer struct {
	first, second move
	rise          float64
}

var noMove = move{none, none, none, none}

// secondCopy is the surcharge on copying more than one replica of a partition.
// It is small enough only to break ties. Those go to plans that copy one replica
// each of many partitions, and so mix new brokers with old ones.
const secondCopy = 0.005

// copies returns the number of p's replicas that have to be copied.
func (s *search) copies(p int32) (n int) {
	for _, b := range s.now.Of(p) {
		if s.isCopy(p, b) {
			n++
		}
	}
	return n
}

// copyCost returns the cost of a copy of p, given how many others it has.
func (s *search) copyCost(p int32, others int) float64 {
	return (s.unit(p) + s.moveCost) * (1 + secondCopy*float64(others))
}

// leadCost returns the cost of having broker b lead p.
func (s *search) leadCost(p, b int32) float64 {
	if b == s.Home.At[s.Home.Start[p]] {
		return 0
	}
	return s.leaderCost
}

// visit gives partition p its turn: it makes the best move that it can find for
// one of its replicas in the pool, if that lowers the cost plus the penalties.
// It returns by how much.
func (s *search) visit(pl *pool, p int32) float64 {
	// A gain must be more than the rounding of the sums.
	best := offer{noMove, noMove, -pl.meanCost * 1e-7}
	at, copies := s.now.Of(p), s.copies(p)
	handover := offer{first: noMove, rise: math.Inf(1)}
	leads := s.leading && s.poolOf[at[0]] == pl
	var resign float64 // what it adds for the leader to become a follower
	if leads {
		resign = s.rise(at[0], s.leadOf(p), -1) - s.leadCost(p, at[0])
		handover = s.successor(pl, p)
		if o := (offer{handover.first, noMove, resign + handover.rise}); o.rise < best.rise && s.affordable(o) {
			best = o
		}
	}
	for i, a := range at {
		if s.poolOf[a] != pl {
			continue
		}
		// d gives the two ways for a replica to arrive in place of this one: as a
		// follower, and as the leader.
		d := departure{p: p, from: a, leader: at[0], asLeader: math.Inf(1)}
		others, saved := copies, 0.0
		if copies > 0 && s.isCopy(p, a) {
			others--
			saved = s.copyCost(p, others)
		}
		d.copyCost, d.quoted = s.copyCost(p, others), -saved-s.quote(a, s.loadOf(p))
		if leads && i == 0 {
			d.asLeader = s.rise(a, s.carried(p, a, 0), -1) - saved - s.leadCost(p, a)
			d.leader, d.asFollower = handover.first.leader, d.asLeader+handover.rise
		} else if d.asFollower = s.rise(a, s.loadOf(p), -1) - saved; leads {
			d.asLeader = d.asFollower + resign
		}
		s.relocate(&d, &best)
	}
	if best.first == noMove {
		return 0
	}
	if s.apply(best.first); best.second != noMove {
		s.apply(best.second)
	}
	return -best.rise
}

// successor returns the follower of p that it costs least to make the leader.
func (s *search) successor(pl *pool, p int32) offer {
	best := offer{noMove, noMove, math.Inf(1)}
	for _, b := range s.now.Of(p)[1:] {
		if rise := s.rise(b, s.leadOf(p), 1) + s.leadCost(p, b); rise < best.rise && s.poolOf[b] == pl && s.mayLead(p, b) {
			best.first, best.rise = move{p, none, none, b}, rise
		}
	}
	return best
}

// departure is a replica that looks for another broker.
type departure struct {
	p, from int32
	// asFollower and asLeader are what its leaving adds, if what arrives in its
	// place follows or leads. In the first case, leader leads.
	asFollower, asLeader float64
	leader               int32
	// quoted is what its leaving adds at today's prices, leadership aside.
	quoted float64
	// copyCost is the cost of arriving anywhere but at home.
	copyCost float64
}

// relocate improves on best with a move of the departing replica, if it can.
func (s *search) relocate(d *departure, best *offer) {
	p, a, load := d.p, d.from, s.loadOf(d.p)
	list, v := s.candidates(p, a)
	// wish is the broker that the prices recommend most. If the move there is
	// too much at once, or harms the topic, it may work as half of a swap.
	wish, wished := int32(none), -s.leaderCost/2
	for _, b := range list {
		cost := d.copyCost
		if !s.isCopy(p, b) {
			cost = 0
		}
		quote := cost + s.quote(b, load)
		follow := d.asFollower+quote < best.rise
		lead := s.leading && d.asLeader+quote+s.quote(b, s.leadOf(p)) < best.rise
		wishes := d.quoted+quote < wished
		if !follow && !lead && !wishes || !s.legal(p, a, b) {
			continue
		}
		if wishes {
			wish, wished = b, d.quoted+quote
		}
		if !s.hasRoom(b, s.Size[p]) || !s.topics.allows(a, b) {
			continue
		}
		if follow {
			s.consider(best, offer{move{p, a, b, d.leader}, noMove, d.asFollower + cost + s.rise(b, load, 1)})
		}
		if lead && s.mayLead(p, b) {
			s.consider(best, offer{move{p, a, b, b}, noMove, d.asLeader + cost + s.leadCost(p, b) + s.rise(b, s.led(p, 0), 1)})
		}
	}
	if wish == none {
		return
	}
	if s.isCopy(p, wish) {
		v.favour(wish)
	}
	if best.first.from != a && (s.swapping || !s.topics.allows(a, wish)) {
		s.swap(p, a, wish, best)
	}
}

func (s *search) consider(best *offer, o offer) {
	if o.rise < best.rise && s.affordable(o) {
		*best = o
	}
}

// led returns the vector of p's leader, in the given one of the scratch vectors.
func (s *search) led(p int32, scratch int) []float64 {
	sum, lead := s.scratch[scratch*s.dims:][:s.dims], s.leadOf(p)
	for d, load := range s.loadOf(p) {
		sum[d] = load + lead[d]
	}
	return sum
}

// carried returns the vector of p's replica on broker b.
func (s *search) carried(p, b int32, scratch int) []float64 {
	if s.leading && s.now.Of(p)[0] == b {
		return s.led(p, scratch)
	}
	return s.loadOf(p)
}

// charge adds what a move spends to c.
func (s *search) charge(c *solver.Spending, m move) {
	count := func(yes bool) int64 {
		if yes {
			return 1
		}
		return 0
	}
	first := s.Home.Of(m.p)[0]
	if m.from != none {
		n := count(s.isCopy(m.p, m.to)) - count(s.isCopy(m.p, m.from))
		c.Moves, c.Bytes = c.Moves+n, c.Bytes+n*s.Size[m.p]
	}
	if s.leading {
		c.Leaders += count(s.now.Of(m.p)[0] == first) - count(m.leader == first)
	} else {
		c.Leaders += count(m.from == first) - count(m.to == first)
	}
}

// affordable reports whether the budget pays for an offer. A limit that the
// rules have already exceeded forbids only spending more.
func (s *search) affordable(o offer) bool {
	if s.budget == unlimited {
		return true
	}
	c := s.spent
	if s.charge(&c, o.first); o.second != noMove {
		s.charge(&c, o.second)
	}
	return c.Bytes <= s.budget.Bytes && c.Moves <= s.budget.Moves && c.Leaders <= max(s.budget.Leaders, s.spent.Leaders)
}

var unlimited = solver.Spending{Bytes: solver.NoLimit, Moves: solver.NoLimit, Leaders: solver.NoLimit}

func (s *search) apply(m move) {
	moves := s.spent.Moves
	s.charge(&s.spent, m)
	at := s.now.Of(m.p)
	was := at[0]
	if m.from != none {
		s.poolOf[m.to].paid += float64(s.spent.Moves-moves) * s.unit(m.p)
		at[slices.Index(at, m.from)] = m.to
		s.add(m.from, s.loadOf(m.p), -1)
		s.add(m.to, s.loadOf(m.p), 1)
		s.stored[m.from] -= s.Size[m.p]
		s.stored[m.to] += s.Size[m.p]
		s.topics.moved(s.Topic[m.p], m.from, m.to)
	}
	if s.leading && m.leader != was {
		s.add(was, s.leadOf(m.p), -1)
		s.add(m.leader, s.leadOf(m.p), 1)
		solver.Promote(at, m.leader)
	}
}
