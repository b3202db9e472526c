package flow

import (
	"math"
	"slices"
)

// chooser finds what a partition would choose if brokers charged it prices and
// no other partition mattered.
type chooser struct {
	*network
	price    []int64 // by broker
	least    []int64 // by rack, the lowest price of an open broker
	cheapest int64   // the lowest of those
	used     []int32 // by rack, the choices so far
	// rank orders brokers that are otherwise equal, the lowest first.
	rank func(b int32) int64
}

func (n *network) newChooser(rank func(b int32) int64) *chooser {
	return &chooser{n, make([]int64, len(n.Brokers)), make([]int64, n.Racks), 0, make([]int32, n.Racks), rank}
}

// priced is to be called after price changes.
func (c *chooser) priced() {
	for r, open := range c.open {
		c.least[r] = math.MaxInt64
		for _, b := range open {
			c.least[r] = min(c.least[r], c.price[b])
		}
	}
	c.cheapest = slices.Min(c.least)
}

// choose appends the brokers of p to out, the pinned ones first, and returns how
// many those are. Taking the best one each time is exact, since the cost of
// sharing a rack is convex.
func (c *chooser) choose(p int32, out []int32) (chosen []int32, pins int) {
	first, end := c.offers.Start[p], c.offers.Start[p+1]
	take := func(b int32) {
		out = append(out, b)
		c.used[c.Brokers[b].Rack]++
	}
	for i := first; i < end; i++ {
		if c.terms[i] == pinned {
			take(c.offers.At[i])
		}
	}
	pins = len(out)
	want := int(c.slots[p+1] - c.slots[p])
	if int(end-first) == want && c.content(first, end) {
		for i := first; i < end; i++ {
			if c.terms[i] != pinned {
				take(c.offers.At[i])
			}
		}
	}
	for len(out) < want {
		take(c.best(first, end, out))
	}
	for _, b := range out {
		c.used[c.Brokers[b].Rack] = 0
	}
	return out, pins
}

// content reports whether nothing beats taking all of these offers, which spares
// most partitions a look at other brokers.
func (c *chooser) content(first, end int32) bool {
	for i := first; i < end && c.roam; i++ {
		if b := c.offers.At[i]; c.price[b]+(c.terms[i].moves()-1)*c.moveCost > c.cheapest {
			return false
		}
	}
	return !c.roam || c.Racks == 1 || c.Crowding(c.offers.At[first:end]) == 0
}

func (c *chooser) best(first, end int32, held []int32) int32 {
	best, used, cost := int32(none), int32(math.MaxInt32), int64(0)
	beats := func(u int32, v int64, tie bool) bool { return u < used || u == used && (v < cost || tie && v == cost) }
	ranks := c.rank != nil && end-first > 1
	for i := first; i < end; i++ {
		b := c.offers.At[i]
		u, v := c.used[c.Brokers[b].Rack], c.price[b]+c.terms[i].moves()*c.moveCost
		if beats(u, v, ranks) && !slices.Contains(held, b) && (beats(u, v, false) || c.prefers(i, best, first, end)) {
			best, used, cost = b, u, v
		}
	}
	roams, rank := false, int64(0)
	for r, open := range c.open {
		u := c.used[r]
		if len(open) == 0 || !beats(u, c.least[r]+c.moveCost, roams) {
			continue
		}
		for _, b := range open {
			v := c.price[b] + c.moveCost
			if !beats(u, v, roams) || slices.Contains(held, b) {
				continue
			}
			if c.rank == nil {
				if best, used, cost = b, u, v; c.price[b] == c.least[r] {
					break
				}
			} else if k := c.rank(b); k < rank || beats(u, v, false) {
				best, used, cost, roams, rank = b, u, v, true, k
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
			if n.terms[i] != paid {
				counts[n.offers.At[i]] += delta
			}
		}
	}
	count(load, 0, int32(n.offers.Len()), 1)
	mean := int32(len(n.chosen.At) / max(1, len(n.ranked)))
	c := n.newChooser(func(b int32) int64 {
		return int64(min(1, max(0, load[b]-mean)))<<62 | int64(inTopic[b])<<31 | int64(load[b])
	})
	for _, b := range n.ranked {
		if n.aims.Count && load[b] > mean {
			c.price[b], n.nodes[b].price = 1, 1
		}
	}
	c.priced()
	for t := range len(n.topics) - 1 {
		first, end := n.topics[t], n.topics[t+1]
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
		n.nodes[b].flow = load[b]
	}
	if len(n.ranked) == 0 {
		return
	}
	n.bands[0] = band{int32(len(n.ranked)), 0, int32(len(n.chosen.At))}
	if n.aims.Count {
		n.share(0, int32(len(n.ranked)))
		n.skim()
	}
}
