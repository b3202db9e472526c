package flow

import (
	"slices"

	"github.com/kmove/kmove/internal/solver"
)

// heirSlack is the part of its own leaders that a broker may inherit from another,
// beyond an even part, before leaders are traded to relieve it.
const heirSlack = 0.09

// TradeLeaders relieves the heirs that no order of followers can, as where every
// partition of one broker has the same follower. Some of those partitions get
// another leader, and the fewest others then restore the counts. The brokers that
// may be elected are those in m.Home, the present leader first. It changes l only
// if leaders stay as even and the worst loss is milder, and reports whether it did.
func TradeLeaders(m *solver.Model, l solver.Layout) bool {
	h := newHeirs(m, l)
	before, crowded := h.worst()
	if !crowded {
		return false
	}
	next, rest := l.Clone(), *m
	rest.Home, rest.Fixed = m.Home.Clone(), slices.Clone(m.Fixed)
	// The stride takes from every topic in turn, and not all from the first.
	const stride = 16
	for first := range int32(stride) {
		for p := first; int(p) < l.Len(); p += stride {
			if !m.Fixed[p] && h.turn(p, next.Of(p)) {
				solver.Promote(rest.Home.Of(p), next.Of(p)[0])
				rest.Fixed[p] = true
			}
		}
	}
	for p, b := range Leaders(&rest, func(p, b int32) bool { return b == next.Of(p)[0] }, Aims{Count: true}, solver.NoLimit).Picked {
		solver.Promote(next.Of(int32(p)), b)
	}
	OrderFollowers(m, next, func(p int32) bool { return !m.Fixed[p] }, nil)
	after := newHeirs(m, next)
	if worst, _ := after.worst(); worst >= before || after.unevenness() > h.unevenness() {
		return false
	}
	copy(l.At, next.At)
	return true
}

// heirs counts what each broker would inherit from each other.
type heirs struct {
	*solver.Model
	leads   []int32
	even    []float64 // by leader, what each other broker would inherit if all did alike
	inherit []table   // by leader and heir
}

func newHeirs(m *solver.Model, l solver.Layout) *heirs {
	n := len(m.Brokers)
	h, others := &heirs{m, make([]int32, n), make([]float64, n), make([]table, n)}, -1.0
	for b, broker := range m.Brokers {
		if h.inherit[b] = newTable(0); broker.Role.Balanced() {
			others++
		}
	}
	for p := range int32(l.Len()) {
		replicas := l.Of(p)
		if h.leads[replicas[0]]++; len(replicas) > 1 {
			h.inherit[replicas[0]].add(replicas[1], 1)
			h.even[replicas[0]] += 1 / max(1, others)
		}
	}
	return h
}

// room returns how many more partitions an heir may inherit from a leader.
func (h *heirs) room(leader, heir int32) int32 {
	return max(int32(h.even[leader])+1, int32(h.even[leader]+heirSlack*float64(h.leads[heir]))) - h.inherit[leader].get(heir)
}

// worst returns the most that a broker leads after the loss of another, over its
// weight, and whether any heir inherits beyond its room.
func (h *heirs) worst() (most float64, crowded bool) {
	for leader, t := range h.inherit {
		for _, r := range t.rows {
			if heir := r.key - 1; heir != none {
				most = max(most, float64(h.leads[heir]+r.value)/h.Brokers[heir].Heft())
				crowded = crowded || h.room(int32(leader), heir) < 0
			}
		}
	}
	return most, crowded
}

// unevenness returns the cost of the numbers of leaders; see countCosts.
func (h *heirs) unevenness() (sum int64) {
	costs := newCountCosts(LeaderModel(h.Model), h.leads)
	for b, n := range h.leads {
		for k := range n {
			sum += costs.of(int32(b), k+1)
		}
	}
	return sum
}

// turn gives partition p the leader and heir with the most room, if its heir has
// too much and that helps.
func (h *heirs) turn(p int32, replicas []int32) bool {
	if len(replicas) < 2 || h.room(replicas[0], replicas[1]) >= 0 {
		return false
	}
	leader, heir, most := int32(none), int32(none), h.room(replicas[0], replicas[1])+1
	for _, a := range h.Home.Of(p)[1:] {
		for _, b := range replicas {
			if room := h.room(a, b); a != b && room > most && h.MayLead(p, a) && h.Brokers[a].Role.Balanced() && h.Brokers[b].Role.Balanced() {
				leader, heir, most = a, b, room
			}
		}
	}
	if leader == none {
		return false
	}
	h.inherit[replicas[0]].add(replicas[1], -1)
	h.inherit[leader].add(heir, 1)
	solver.Promote(replicas, heir)
	solver.Promote(replicas, leader)
	return true
}
