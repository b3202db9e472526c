package flow

import (
	"cmp"
	"math"
	"slices"

	"github.com/kmove/kmove/internal/solver"
)

// chooser finds what a partition would choose if brokers charged it prices and
// no other partition mattered.
type chooser struct {
	*network
	price    []int64 // by broker
	least    []int64 // by group, the lowest price of its brokers
	cheapest int64   // the lowest of those
	// rank orders brokers that are otherwise equal, the lowest first.
	rank func(b int32) int64
}

func (n *network) newChooser(rank func(b int32) int64) *chooser {
	return &chooser{n, make([]int64, len(n.Brokers)), make([]int64, len(n.groups)), 0, rank}
}

// priced is to be called after price changes.
func (c *chooser) priced() {
	c.cheapest = math.MaxInt64
	for i, g := range c.groups {
		c.least[i] = math.MaxInt64
		for _, b := range g.brokers {
			c.least[i] = min(c.least[i], c.price[b])
		}
		c.cheapest = min(c.cheapest, c.least[i])
	}
}

// choose appends the brokers of p to out, the pinned ones first, and returns how
// many those are. Taking the best one each time is exact unless the rule is
// tangled, since strain is convex in sets of brokers that nest.
func (c *chooser) choose(p int32, out []int32) (chosen []int32, pins int) {
	first, end := c.offers.Start[p], c.offers.Start[p+1]
	for i := first; i < end; i++ {
		if c.terms[i] == pinned {
			out = append(out, c.offers.At[i])
		}
	}
	pins = len(out)
	r, want := c.rule(p), int(c.slots[p+1]-c.slots[p])
	if pins < want && int(end-first) == want && c.content(r, first, end) {
		for i := first; i < end; i++ {
			if c.terms[i] != pinned {
				out = append(out, c.offers.At[i])
			}
		}
	}
	for len(out) < want {
		out = append(out, c.best(r, first, end, out))
	}
	return out, pins
}

// content reports whether nothing beats taking all of these offers, which spares
// most partitions a look at other brokers.
func (c *chooser) content(r *rule, first, end int32) bool {
	for i := first; i < end && c.roam; i++ {
		if b := c.offers.At[i]; c.price[b]+(c.terms[i].moves()-1)*c.moveCost > c.cheapest {
			return false
		}
	}
	return !c.roam || c.Racks == 1 && r.plain || r.strain(c.offers.At[first:end]) == 0
}

// best returns the broker that adds the least strain to those held, and then
// costs the least. An offered broker wins a tie with one that is not.
func (c *chooser) best(r *rule, first, end int32, held []int32) int32 {
	best, least, cost := int32(none), strain(math.MaxInt64), int64(0)
	beats := func(s strain, v int64, tie bool) bool {
		return s < least || s == least && (v < cost || tie && v == cost)
	}
	ranks := c.rank != nil && end-first > 1
	for i := first; i < end; i++ {
		b := c.offers.At[i]
		s, v := r.adding(held, none, b), c.price[b]+c.terms[i].moves()*c.moveCost
		if beats(s, v, ranks) && !slices.Contains(held, b) && (beats(s, v, false) || c.prefers(i, best, first, end)) {
			best, least, cost = b, s, v
		}
	}
	roams, rank := false, int64(0)
	for _, g := range c.roams(r) {
		s := r.adding(held, none, g.brokers[0])
		if !beats(s, c.least[g.number]+c.moveCost, roams) {
			continue
		}
		for _, b := range g.brokers {
			v := c.price[b] + c.moveCost
			if !beats(s, v, roams) || slices.Contains(held, b) {
				continue
			}
			if c.rank == nil {
				if best, least, cost = b, s, v; c.price[b] == c.least[g.number] {
					break
				}
			} else if k := c.rank(b); k < rank || beats(s, v, false) {
				best, least, cost, roams, rank = b, s, v, true, k
			}
		}
	}
	return best
}

// prefers settles a tie between offer i and the offered broker best. Staying
// put comes first.
func (c *chooser) prefers(i, best, first, end int32) bool {
	if other := c.terms[first+int32(slices.Index(c.offers.At[first:end], best))]; other != c.terms[i] {
		return c.terms[i] < other
	}
	return c.rank(c.offers.At[i]) < c.rank(best)
}

// seed guesses the prices, and lets each partition choose by them. Any guess
// gives a sound start; this one is right when crowded brokers can simply hand
// their surplus to the others.
func (n *network) seed() {
	load, inTopic := make([]int32, len(n.Brokers)), make([]int32, len(n.Brokers))
	count := func(counts []int32, first, end, delta int32) {
		for i := n.offers.Start[first]; i < n.offers.Start[end]; i++ {
			if n.terms[i] <= free {
				counts[n.offers.At[i]] += delta
			}
		}
	}
	count(load, 0, int32(n.offers.Len()), 1)
	expected, busier := n.expectedShares(), make([]int64, len(n.Brokers))
	for i, b := range solver.Sorted(len(busier), func(a, b int32) int { return cmp.Compare(n.Brokers[a].Elsewhere, n.Brokers[b].Elsewhere) }) {
		if n.Brokers[b].Elsewhere > 0 {
			busier[b] = int64(i << 10 / len(busier))
		}
	}
	// A price would drive partitions to their spare brokers for no reason.
	guess := n.aims.Count && !slices.Contains(n.terms, spare)
	var shares []solver.Share // of the topic in hand
	c := n.newChooser(func(b int32) int64 {
		over := int64(load[b] - expected[b].Low)
		return min(1, max(0, over))<<61 + int64(inTopic[b]-shares[b].Low)<<36 + over<<10 + busier[b]
	})
	for _, b := range n.ranked {
		if guess && load[b] > expected[b].Low {
			c.price[b], n.nodes[b].price = 1, 1
		}
	}
	c.priced()
	for t := range len(n.topics) - 1 {
		first, end := n.topics[t], n.topics[t+1]
		shares = n.shares.Of(int32(t))
		count(inTopic, first, end, 1)
		for p := first; p < end; p++ {
			count(load, p, p+1, -1)
			count(inTopic, p, p+1, -1)
			chosen, pins := c.choose(p, n.chosen.Of(p)[:0])
			for i, b := range chosen {
				load[b]++
				inTopic[b]++
				if n.owner[int(n.slots[p])+i] = p; i < pins {
					n.owner[int(n.slots[p])+i] = none
				}
			}
		}
		for _, b := range n.chosen.Span(first, end) {
			inTopic[b] = 0
		}
	}
	for _, b := range n.ranked {
		n.nodes[b].flow, n.limits[b].High = load[b], int32(len(n.chosen.At))
	}
	n.costs = newCountCosts(n.Model, load)
	if len(n.ranked) == 0 {
		return
	}
	n.bandEnd[0] = int32(len(n.ranked))
	if n.aims.Count {
		n.makeBand(0, int32(len(n.ranked)))
		n.skim()
	}
}

// expectedShares estimates each broker's share before any slot is placed, by
// counting each topic towards the pool of a broker that may take it.
func (n *network) expectedShares() []solver.Share {
	counts := make([]int32, len(n.Brokers))
	for t := range len(n.topics) - 1 {
		if groups := n.ruleOf(n.topics[t]).groups; len(groups) > 0 {
			counts[groups[0].brokers[0]] += n.slots[n.topics[t+1]] - n.slots[n.topics[t]]
		}
	}
	return n.CountShares(counts)
}
