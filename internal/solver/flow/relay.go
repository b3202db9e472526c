package flow

// relay moves excess between brokers in bulk, along ways that are free at the
// present prices.
//
// When such ways grow rare, each search crosses much of the network and forgets
// what it saw. A relay looks at each cell once, in the order of memory, notes
// the brokers that it leads to, and routes over those notes. It may miss ways,
// which searches then find, but it takes none that a search could not.
type relay struct {
	*network
	links [][]link // by broker or sink
	level []int32  // the fewest links from an excess
	tried []int    // how many links have been ruled out at these levels
}

// link notes that a unit could get to a broker through a cell, or with no cell
// to or from a sink. Other moves may have spoiled it since.
type link struct{ to, cell int32 }

// A probe looks at no more than probeWork arcs, and for each slot at only
// probeRoams of a rack's open brokers, and as many of those that are short.
const probeWork, probeRoams = 256, 4

// relayEase is how many of a relay's arcs take as long as one of a search's.
const relayEase = 4

// relay routes what it can, looking at twice as many cells each time until no
// excess is left.
func (n *network) relay() {
	first := 2 * len(n.Brokers)
	r := relay{n, make([][]link, first), make([]int32, first), make([]int, first)}
	n.relays++
	n.short, _ = n.shortBrokers()
	cells := len(n.nodes) - first
	for seen, left := 0, true; seen < cells && left; left = r.route() {
		for end := min(cells, 2*seen+cells/64+1); seen < end; seen++ {
			r.note(n.nextCell())
		}
		r.noteSinks()
	}
}

// note adds the links through cell v.
func (r *relay) note(v int32) {
	b := r.nodes[v].broker
	r.probe(v, none, probeWork)
	for _, to := range r.reached {
		if r.isBroker(to) && to != b {
			r.links[b] = append(r.links[b], link{to, v})
		}
	}
}

// noteSinks adds the links by which brokers trade the remainder of their band.
func (r *relay) noteSinks() {
	for _, b := range r.ranked {
		if sink := r.sink(r.band[b]); r.spares(b, sink) {
			r.links[b] = append(r.links[b], link{sink, none})
		} else if r.spares(sink, b) {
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
	case l.cell != none:
		if !r.probe(l.cell, l.to, 2*probeWork) || r.repeats() {
			return false
		}
	case r.spares(from, l.to):
		r.goal, r.nodes[l.to].label, r.nodes[from].from = l.to, label{from: from, via: none}, none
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
	n.drain(n.work + work)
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
		spoiled := l.cell == none && !r.spares(v, to)
		if !spoiled && r.nodes[to].excess >= 0 && !r.pass(to) {
			continue
		}
		if l.to = none; r.cross(v, link{to, l.cell}) {
			return true
		}
	}
	return false
}
