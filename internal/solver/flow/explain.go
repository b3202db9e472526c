package flow

import (
	"slices"

	"github.com/kmove/kmove/internal/solver"
)

// Obstacle is what keeps a replica from going to another broker.
type Obstacle uint8

// The obstacles.
const (
	Duplicate Obstacle = iota // the other broker holds that partition already
	Fixed                     // the partition may not change
	Rules                     // its policy forbids it
	Racks                     // it would be spread over fewer racks
	obstacles
)

// Surplus says why a broker stays above its share while another of its pool is below.
type Surplus struct {
	Broker, Short int32
	// Obstacle is the most common among the broker's replicas, leaving Duplicate
	// aside unless it is the only one. Partition is one that it applies to.
	Obstacle  Obstacle
	Partition int32
}

// Explain lists the brokers that keep too much in l, which is as even as it can be.
func Explain(m *solver.Model, l solver.Layout) []Surplus {
	counts := m.Counts(l)
	costs, short := newCountCosts(m, counts), map[int32]int32{} // by pool
	for i, broker := range m.Brokers {
		b := int32(i)
		if least, ok := short[broker.Pool]; broker.Role.Balanced() && (!ok || costs.of(b, counts[b]+1) < costs.of(least, counts[least]+1)) {
			short[broker.Pool] = b
		}
	}
	type tally struct {
		to              int32
		count, examples [obstacles]int32
	}
	tallies := make([]*tally, len(m.Brokers))
	for i, broker := range m.Brokers {
		b, to := int32(i), short[broker.Pool]
		if broker.Role.Balanced() && counts[b] > costs.shares[b].Low && costs.of(b, counts[b]) > costs.of(to, counts[to]+1) {
			tallies[b] = &tally{to: to}
		}
	}
	book := newRulebook(m)
	for p := range int32(l.Len()) {
		for _, b := range l.Of(p) {
			if t := tallies[b]; t != nil {
				o := book.obstacle(p, l.Of(p), b, t.to)
				t.count[o], t.examples[o] = t.count[o]+1, p
			}
		}
	}
	var out []Surplus
	for b, t := range tallies {
		if t != nil {
			t.count[Duplicate] = 0
			o := Obstacle(slices.Index(t.count[:], slices.Max(t.count[:])))
			out = append(out, Surplus{int32(b), t.to, o, t.examples[o]})
		}
	}
	return out
}

func (k *rulebook) obstacle(p int32, held []int32, from, to int32) Obstacle {
	switch r := k.ruleOf(p); {
	case slices.Contains(held, to):
		return Duplicate
	case k.Fixed[p]:
		return Fixed
	case r.adding(held, from, to).ofRules() > r.adding(held, from, from).ofRules():
		return Rules
	}
	return Racks
}
