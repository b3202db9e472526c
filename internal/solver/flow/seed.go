package flow

import (
	"cmp"
	"math"
	"slices"

	"github.com/kmove/kmove/internal/solver"
)

// A rank has what a broker holds of the topic from this bit up, and its load below.
const topicShift = 36

// chooser finds what a partition would choose if brokers charged it prices and
// no other partition mattered.
type chooser struct {
	*network
	price    []int64 // by broker
	least    []int64 // by group, the lowest price of its brokers
	cheapest int64   // the lowest of those
	// rank orders brokers that are otherwise equal, the lowest first. It may be nil.
	rank []int64
	// followed counts how often each broker was chosen beside each first replica,
	// where that breaks ties. Of the partition in hand, the counts are in beside.
	followed []table
	beside   *table
}

func (n *network) newChooser(rank []int64) *chooser {
	return &chooser{network: n, price: make([]int64, len(n.Brokers)), least: make([]int64, len(n.groups)), rank: rank}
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
			if roams && c.rank[b] >= rank && !beats(s, v, false) || !beats(s, v, roams) || slices.Contains(held, b) {
				continue
			}
			if c.rank == nil {
				if best, least, cost = b, s, v; c.price[b] == c.least[g.number] {
					break
				}
			} else {
				best, least, cost, roams, rank = b, s, v, true, c.rank[b]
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
	b := c.offers.At[i]
	if c.beside != nil && c.rank[b]>>topicShift == c.rank[best]>>topicShift && c.beside.get(b) != c.beside.get(best) {
		return c.beside.get(b) < c.beside.get(best)
	}
	return c.rank[b] < c.rank[best]
}

// seed guesses the prices, and lets each partition choose by them. Any guess
// gives a sound start; this one is right when crowded brokers can simply hand
// their surplus to the others.
func (n *network) seed() {
	load, inTopic := make([]int32, len(n.Brokers)), make([]int32, len(n.Brokers))
	for i, b := range n.offers.At {
		if n.terms[i] <= free {
			load[b]++
		}
	}
	expected, busier := n.expectedShares(), make([]int64, len(n.Brokers))
	for i, b := range solver.Sorted(len(busier), func(a, b int32) int { return cmp.Compare(n.Brokers[a].Elsewhere, n.Brokers[b].Elsewhere) }) {
		if n.Brokers[b].Elsewhere > 0 {
			busier[b] = int64(i << 10 / len(busier))
		}
	}
	// A price would drive partitions to their spare brokers for no reason.
	guess := n.aims.Count && !slices.Contains(n.terms, spare)
	c := n.newChooser(make([]int64, len(n.Brokers)))
	for range n.Brokers {
		if n.drops {
			c.followed = append(c.followed, newTable(0))
		}
	}
	// count changes what a broker has in all, and beyond its share of the topic in
	// hand. Brokers within their share rank first, then by the topic, then by load.
	count := func(b, all, ofTopic int32) {
		load[b], inTopic[b] = load[b]+all, inTopic[b]+ofTopic
		over := int64(load[b] - expected[b].Low)
		c.rank[b] = min(1, max(0, over))<<61 + int64(inTopic[b])<<topicShift + 1<<(topicShift-1) + over<<10 + busier[b]
	}
	countKept := func(first, end, all, ofTopic int32) {
		for i := n.offers.Start[first]; i < n.offers.Start[end]; i++ {
			if n.terms[i] <= free {
				count(n.offers.At[i], all, ofTopic)
			}
		}
	}
	owed := make([][]int32, len(n.shares.Rows)) // by row, the brokers whose share is at least one
	for b := range int32(len(n.Brokers)) {
		count(b, 0, 0)
		for row, shares := range n.shares.Rows {
			if shares[b].Low > 0 {
				owed[row] = append(owed[row], b)
			}
		}
	}
	for _, b := range n.ranked {
		if guess && load[b] > expected[b].Low {
			c.price[b], n.nodes[b].price = 1, 1
		}
	}
	c.priced()
	for t := range len(n.topics) - 1 {
		first, end := n.topics[t], n.topics[t+1]
		shares, owed := n.shares.Of(int32(t)), owed[n.shares.RowOf[t]]
		for _, b := range owed {
			count(b, 0, -shares[b].Low)
		}
		countKept(first, end, 0, 1)
		for p := first; p < end; p++ {
			countKept(p, p+1, -1, -1)
			if c.followed != nil {
				c.beside = &c.followed[n.Home.Of(p)[0]]
			}
			chosen, pins := c.choose(p, n.chosen.Of(p)[:0])
			for i, b := range chosen {
				if c.beside != nil {
					c.beside.add(b, 1)
				}
				count(b, 1, 1)
				if n.owner[int(n.slots[p])+i] = p; i < pins {
					n.owner[int(n.slots[p])+i] = none
				}
			}
		}
		for _, brokers := range [...][]int32{owed, n.chosen.Span(first, end)} {
			for _, b := range brokers {
				count(b, 0, -inTopic[b])
			}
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
