package flow

import (
	"cmp"
	"slices"
)

// relay moves excess between brokers in bulk, along ways that are free at the
// present prices.
//
// When such ways grow rare, each search crosses much of the network and forgets
// what it saw. A relay looks at each item once, in the order of memory, notes
// the brokers that it leads to, and routes over those notes. It may miss ways,
// which searches then find, but it takes none that a search could not.
type relay struct {
	*network
	level    []int32   // the fewest links from an excess
	tried    []int     // how many links have been ruled out at these levels
	cheapest [][]int32 // see cheapestBrokers
}

// link notes that a unit could get to a broker through an item: a cell, or a slot
// while there are no cells. With no item it goes to or from a sink. Other moves
// may have spoiled it since.
type link struct{ to, item int32 }

// A probe looks at no more than probeWork arcs, and for each slot at only
// probeRoams of a rack's open brokers, and as many of those that are short.
const probeWork, probeRoams = 256, 4

// relayEase is how many of a relay's arcs take as long as one of a search's.
const relayEase = 4

// pace says when the next relay is due: once searches have cost a fair part of
// what it does. One that does worse than they did makes the next thorough, or else later.
type pace struct{ start, wait, pushes int }

func (n *network) newPace() pace { return pace{start: n.work, wait: n.items() / relayEase} }

// items returns the number of cells, or of slots if there are no cells.
func (n *network) items() int {
	if n.cells == nil {
		return len(n.owner)
	}
	return len(n.nodes) - 2*len(n.Brokers)
}

// relayIfDue is to be called after each push.
func (n *network) relayIfDue(p *pace) {
	if p.pushes++; n.work-p.start <= p.wait {
		return
	}
	searched, excess := n.work-p.start, n.surplus()
	n.relay()
	cost := (n.work - p.start - searched) / relayEase
	switch {
	case (excess-n.surplus())*searched >= p.pushes*cost:
	case n.cells != nil && n.roam && !n.thorough:
		n.thorough = true
	default:
		cost = max(cost, 4*p.wait)
	}
	*p = pace{start: n.work, wait: cost}
}

// relay routes what it can, looking at twice as many items each time until no
// excess is left.
func (n *network) relay() {
	first := 2 * len(n.Brokers)
	if n.links == nil {
		n.links = make([][]link, first)
	}
	for v := range n.links {
		n.links[v] = n.links[v][:0]
	}
	r := relay{n, make([]int32, first), make([]int, first), n.cheapestBrokers()}
	n.relays++
	n.short, _ = n.shortBrokers()
	items := n.items()
	for seen, left := 0, true; seen < items && left; left = r.route() {
		for end := min(items, 2*seen+items/64+1); seen < end; seen++ {
			if n.cells == nil {
				r.noteSlot(int32(seen))
			} else {
				r.noteCell(n.nextCell())
			}
		}
		r.noteSinks()
	}
}

// nextCell goes round the cells in the order of memory.
func (n *network) nextCell() int32 {
	if n.cursor++; !n.isCell(n.cursor) || int(n.cursor) >= len(n.nodes) {
		n.cursor = int32(2 * len(n.Brokers))
	}
	return n.cursor
}

// noteCell adds the links through cell v.
func (r *relay) noteCell(v int32) {
	b := r.nodes[v].broker
	r.probe(v, none, probeWork)
	for _, to := range r.reached {
		if r.isBroker(to) && to != b {
			r.links[b] = append(r.links[b], link{to, v})
		}
	}
}

// noteSlot adds the links of slot s to the other brokers that it is offered, and
// to one broker of each group that it may roam to.
func (r *relay) noteSlot(s int32) {
	p, from := r.owner[s], r.chosen.At[s]
	if p == none || r.band[from] != r.within {
		return
	}
	note := func(to int32) {
		if r.work++; r.mayMove(s, from, to) {
			r.links[from] = append(r.links[from], link{to, s})
		}
	}
	for _, to := range r.offers.Of(p) {
		note(to)
	}
	for _, g := range r.roams(r.rule(p)) {
		if brokers := r.cheapest[g.number]; len(brokers) > 0 {
			note(brokers[(int(p)+r.relays)%len(brokers)])
		}
	}
}

// cheapestBrokers lists by group its brokers in the present band that have the
// lowest price, or those of them that are short if any is. Roaming to a dearer
// one is rarely free.
func (n *network) cheapestBrokers() [][]int32 {
	cheapest := make([][]int32, len(n.groups))
	compare := func(a, b int32) int {
		u, v := &n.nodes[a], &n.nodes[b]
		return cmp.Or(cmp.Compare(u.price, v.price), cmp.Compare(max(-1, min(0, u.excess)), max(-1, min(0, v.excess))))
	}
	for i, g := range n.groups {
		brokers := slices.DeleteFunc(slices.Clone(g.brokers), func(b int32) bool { return n.band[b] != n.within })
		if len(brokers) > 0 {
			best := slices.MinFunc(brokers, compare)
			cheapest[i] = slices.DeleteFunc(brokers, func(b int32) bool { return compare(b, best) > 0 })
		}
	}
	return cheapest
}

// mayMove reports whether slot s is free to go between two brokers of one band.
func (r *relay) mayMove(s, from, to int32) bool {
	if to == from || r.chosen.At[s] != from || r.band[from] != r.band[to] || r.band[to] == none {
		return false
	}
	p := r.owner[s]
	before, _ := r.cost(p, from)
	after, _ := r.cost(p, to)
	return (after-before)*r.moveCost == r.nodes[from].price-r.nodes[to].price && r.rule(p).mayTrade(r.chosen.Of(p), from, to)
}

// noteSinks adds the links by which brokers trade the remainder of their band.
func (r *relay) noteSinks() {
	for _, b := range r.ranked {
		switch sink := r.sink(r.band[b]); {
		case r.band[b] == none:
		case r.spares(b, sink):
			r.links[b] = append(r.links[b], link{sink, none})
		case r.spares(sink, b):
			r.links[sink] = append(r.links[sink], link{b, none})
		}
	}
}

// spares reports whether a unit is free to go between a broker and its sink.
func (r *relay) spares(from, to int32) bool {
	if r.nodes[from].price != r.nodes[to].price {
		return false
	}
	if r.isBroker(from) {
		return r.nodes[from].flow < r.limits[from].High
	}
	return r.nodes[to].flow > r.limits[to].Low
}

// cross sends a unit along a link, unless it is spoiled.
func (r *relay) cross(from int32, l link) bool {
	switch {
	case l.item != none && r.cells != nil:
		if !r.probe(l.item, l.to, 2*probeWork) || r.repeats() {
			return false
		}
	case l.item != none && r.mayMove(l.item, from, l.to), l.item == none && r.spares(from, l.to):
		r.goal, r.nodes[l.to].label, r.nodes[from].from = l.to, label{from: from, via: l.item}, none
	default:
		return false
	}
	r.augment()
	return true
}

// repeats reports whether the path to the goal moves a partition twice. A probe
// skips arcs, so such a path might break the spread over racks.
func (r *relay) repeats() bool {
	for v := r.goal; r.nodes[v].from != none; v = r.nodes[v].from {
		if s := r.nodes[v].via; s != none && r.movedOnWay(r.owner[s], r.nodes[v].from) {
			return true
		}
	}
	return false
}

// probe searches from the broker of cell v, through v and the other cells of its
// topic, for free ways to other brokers. It reports whether target is one.
func (n *network) probe(v, target int32, work int) bool {
	b := n.nodes[v].broker
	n.begin(v)
	n.probing, n.target = true, target
	n.reach(b, 0, none, none)
	n.takeBack(b, v, -n.nodes[b].price)
	for limit := n.work + work; n.goal == none && n.work < limit; {
		if !n.step() {
			break
		}
	}
	n.probing = false
	return n.goal != none
}

// route is Dinic's algorithm over the links, and ends since each round uses one
// up. It reports whether any excess is left.
func (r *relay) route() bool {
	for {
		sources, found := r.layer()
		if !found {
			return len(sources) > 0
		}
		for _, b := range sources {
			for r.nodes[b].excess > 0 {
				if !r.pass(b) {
					break
				}
			}
		}
	}
}

// layer sets the levels, and returns the brokers with an excess and whether
// links lead from them to a deficit.
func (r *relay) layer() (sources []int32, found bool) {
	clear(r.tried)
	for v := range r.level {
		if r.level[v] = none; r.nodes[v].excess > 0 {
			r.level[v], sources = 0, append(sources, int32(v))
		}
	}
	queue := sources
	for i := 0; i < len(queue); i++ {
		for _, l := range r.links[queue[i]] {
			if l.to != none && r.level[l.to] == none {
				r.level[l.to], queue = r.level[queue[i]]+1, append(queue, l.to)
				found = found || r.nodes[l.to].excess < 0
			}
		}
	}
	return sources, found
}

// pass hands a unit from v to a deficit on the next level, first making one
// there if need be. Should the link then prove spoiled, that deficit waits for another.
// A link to a sink is checked first, so no sink is left with one.
func (r *relay) pass(v int32) bool {
	for ; r.tried[v] < len(r.links[v]); r.tried[v]++ {
		l := &r.links[v][r.tried[v]]
		to := l.to
		if to == none || r.level[to] != r.level[v]+1 {
			continue
		}
		spoiled := l.item == none && !r.spares(v, to) || l.item != none && r.cells == nil && r.chosen.At[l.item] != v
		if !spoiled && r.nodes[to].excess >= 0 && !r.pass(to) {
			continue
		}
		if l.to = none; r.cross(v, link{to, l.item}) {
			return true
		}
	}
	return false
}
