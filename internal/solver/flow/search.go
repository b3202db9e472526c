package flow

import (
	"math"
	"slices"
)

// searcher is the state of Dijkstra's search for the cheapest way from a node
// with an excess to one with a deficit.
//
// Nearly every such way is free at the present prices and a few arcs long, while
// a broker has thousands of arcs. So a node shows a few arcs at a time, starting
// where it last left off, and a search ends at the first deficit that it sees.
type searcher struct {
	round  uint32
	within int32 // the band being searched
	local  bool  // any broker will do as a goal
	// spare is the least crowded of the spares brokers that would do.
	spare, spares int32
	pulling       bool      // every broker is a source
	probing       bool      // brokers are not searched from, and only target is a goal
	target        int32     // see probing
	relays        int       // how many there have been
	thorough      bool      // probes also start new moves, which takes several times as long
	short         [][]int32 // by group, the brokers that had a deficit when the last began
	links         [][]link  // by broker or sink; see relay
	cursor        int32     // see nextCell
	depth         int64     // the distance being explored
	goal          int32
	reached       []int32 // the nodes at no more than depth
	near          []int32 // cells to expand at once
	far           []visit // other work at this depth, in order
	done          int     // how much of far is done
	later         []int32 // nodes labelled beyond depth
	turn          []int   // by group, the broker to try first
	offered       []offer // a cache by topic and group
	covered       []offer // by group; see cover
	work          int     // arcs looked at so far
}

// label says how a search got to a node.
type label struct {
	round     uint32
	from, via int32 // the node before, and the slot that moves or none
	settled   bool
	dist      int64
}

// visit is a node to expand, until its ring comes round to stop.
type visit struct{ node, stop int32 }

// offer records the best terms on which a slot of a topic was offered to a whole
// group. A worse one can only matter to the brokers that that partition held.
type offer struct {
	round     uint32
	partition int32
	key       int
	terms     int64
}

const (
	unopened     = -2 // the stop of a first visit
	arcsPerTurn  = 8
	enoughSpares = 8
)

// push moves one unit of excess from source to the nearest deficit. If there is
// none, reached is all that source can get to.
func (n *network) push(source int32) bool {
	n.begin(source)
	n.reach(source, 0, none, none)
	if !n.explore() {
		return false
	}
	if n.depth > 0 {
		for _, v := range n.reached {
			n.nodes[v].price += n.depth - n.nodes[v].dist
		}
	}
	n.augment()
	return true
}

// pull brings one unit from any broker to the nearest deficit in the topic and
// band of the given cell, which has one. Brokers keep their prices.
func (n *network) pull(short int32) {
	n.begin(short)
	topic, members := n.nodes[short].topic, n.members(n.within)
	n.pulling = true
	// Brokers with an excess are asked first, starting somewhere else each time.
	for i := 0; i < 2*len(members) && n.goal == none; i++ {
		b := members[(int(n.round)+i)%len(members)]
		if (n.nodes[b].excess > 0) != (i < len(members)) {
			continue
		}
		if v := n.entry(topic, b); v != b {
			n.nodes[b].from = none
			n.takeBack(b, v, -n.nodes[b].price)
			if len(n.near) > 0 {
				n.step()
			}
		}
	}
	n.explore()
	n.pulling = false
	if n.depth > 0 {
		for _, b := range members {
			if v := n.entry(topic, b); v != b {
				drop := n.depth
				if n.nodes[v].round == n.round {
					drop = min(drop, n.nodes[v].dist)
				}
				n.nodes[v].price -= drop
			}
		}
	}
	n.augment()
}

// begin starts a search in the band of node v.
func (n *network) begin(v int32) {
	n.round++
	n.within, n.depth, n.goal = n.band[n.nodes[v].broker], 0, none
	n.reached, n.near, n.later = n.reached[:0], n.near[:0], n.later[:0]
	n.far, n.done, n.spares = n.far[:0], 0, 0
}

// explore goes on until it has a goal, and reports whether there is one.
func (n *network) explore() bool {
	for n.goal == none {
		switch {
		case n.spares < enoughSpares && n.step():
		case n.spares > 0:
			n.goal = n.spare
		case !n.deepen():
			return false
		}
	}
	return true
}

// step gives one node a turn, if any is waiting at this depth.
func (n *network) step() bool {
	switch {
	case len(n.near) > 0:
		v := n.near[len(n.near)-1]
		n.near = n.near[:len(n.near)-1]
		n.expand(visit{v, unopened})
	case n.done < len(n.far):
		n.done++
		n.expand(n.far[n.done-1])
	default:
		return false
	}
	return true
}

func (n *network) reach(v int32, dist int64, from, via int32) {
	n.work++
	// No arc is cheaper than its prices say. Were one so, a settled node must still
	// keep its label: that is what makes every search and every path end.
	if dist = max(dist, n.depth); n.probing && dist > 0 {
		return
	}
	l := &n.nodes[v].label
	known := l.round == n.round
	if known && l.dist <= dist || n.pulling && n.isBroker(v) {
		return
	}
	*l = label{round: n.round, from: from, via: via, dist: dist}
	if dist == n.depth {
		n.settle(v)
	} else if !known {
		n.later = append(n.later, v)
	}
}

func (n *network) settle(v int32) {
	n.nodes[v].settled = true
	n.reached = append(n.reached, v)
	switch {
	case n.probing && n.isBroker(v):
		if v == n.target {
			n.goal = v
		}
	case n.nodes[v].excess < 0:
		n.goal = v
	case n.local && n.isBroker(v):
		if n.spares++; n.spares == 1 || n.nodes[v].excess < n.nodes[n.spare].excess {
			n.spare = v
		}
	case n.isCell(v):
		n.near = append(n.near, v)
	default:
		n.far = append(n.far, visit{v, unopened})
	}
}

// deepen goes on to the next distance, if there is one. Distances are few, so
// a scan beats a heap.
func (n *network) deepen() bool {
	n.work += len(n.later)
	n.later = slices.DeleteFunc(n.later, func(v int32) bool { return n.nodes[v].settled })
	n.depth = math.MaxInt64
	for _, v := range n.later {
		n.depth = min(n.depth, n.nodes[v].dist)
	}
	for _, v := range n.later {
		if n.nodes[v].dist == n.depth {
			n.settle(v)
		}
	}
	return len(n.later) > 0
}

func (n *network) expand(at visit) {
	v := at.node
	u := &n.nodes[v]
	base := u.dist - u.price // plus an arc's cost and its head's price is a distance
	if at.stop == unopened {
		n.followFlow(v, base)
		if at.stop = u.head; at.stop == none {
			return
		}
	}
	overCells := n.cells != nil && n.isBroker(v)
	for i := 0; i < arcsPerTurn && n.goal == none; i++ {
		if item := u.head; overCells {
			u.head = n.nodes[item].sibling
			n.takeBack(v, item, base)
		} else {
			u.head = n.next[item]
			n.moveSlot(item, v, base)
		}
		if u.head == at.stop {
			return
		}
	}
	n.far = append(n.far, at)
}

// takeBack looks at the arc from broker b back to its cell v.
func (n *network) takeBack(b, v int32, base int64) {
	if cell := &n.nodes[v]; cell.flow > 0 {
		n.reach(v, base-n.marginal(cell, cell.flow)+cell.price, b, none)
	}
}

// followFlow looks at the arcs of v that are not in its ring.
func (n *network) followFlow(v int32, base int64) {
	u := &n.nodes[v]
	switch {
	case n.isCell(v):
		n.reach(u.broker, base+n.marginal(u, u.flow+1)+n.nodes[u.broker].price, v, none)
	case n.isBroker(v):
		if sink := n.sink(n.within); u.flow < n.limits[v].High {
			n.reach(sink, base+n.nodes[sink].price, v, none)
		}
	default:
		for _, b := range n.members(n.within) {
			if n.band[b] == n.within && n.nodes[b].flow > n.limits[b].Low {
				n.reach(b, base+n.nodes[b].price, v, none)
			}
		}
	}
}

// moveSlot looks at everywhere that slot s can go from node v.
//
// It labels all of them before any other slot has a turn, and a label is only
// replaced by a better one. A path therefore has no shortcut, which is what lets
// it move two slots of one partition without breaking the spread over racks.
func (n *network) moveSlot(s, v int32, base int64) {
	n.work++
	p, from := n.owner[s], n.chosen.At[s]
	held, topic, r := n.chosen.Of(p), int32(0), n.rule(p)
	if n.cells != nil {
		topic = n.Topic[p]
	}
	moves, _ := n.cost(p, from)
	if n.probing && n.roam && moves == 0 && !n.thorough {
		return // most ways that grow rare redirect a move or take it back
	}
	if r.tangled && n.movedOnWay(p, v) {
		return // two trades that each keep such a rule may break it together
	}
	base -= moves * n.moveCost
	try := func(b int32, terms int64) {
		if n.band[b] == n.within && !slices.Contains(held, b) {
			to := n.entry(topic, b)
			n.reach(to, terms+n.nodes[to].price, v, s)
		}
	}
	limit := r.adding(held, from, from)
	for i := n.offers.Start[p]; i < n.offers.Start[p+1]; i++ {
		if b := n.offers.At[i]; b != from && r.adding(held, from, b) <= limit {
			try(b, base+n.terms[i].moves()*n.moveCost)
		}
	}
	terms := base + n.moveCost
	for _, g := range n.roams(r) {
		open := g.brokers
		if n.goal != none || r.adding(held, from, open[0]) > limit {
			continue
		}
		if n.probing {
			for _, brokers := range [...][]int32{open, n.short[g.number]} {
				some := min(len(brokers), probeRoams)
				for i := range some {
					try(brokers[(int(s)+n.relays+i*len(brokers)/some)%len(brokers)], terms)
				}
			}
			continue
		}
		key := int(topic)*len(n.groups) + g.number
		best := &n.offered[key%len(n.offered)]
		if best.round == n.round && best.key == key && best.terms <= terms {
			for _, b := range n.chosen.Of(best.partition) {
				if r.groupOf[b] == g {
					try(b, terms)
				}
			}
			continue
		}
		*best = offer{n.round, p, key, terms}
		if covered := n.covered[g.number]; n.cells != nil && covered.round == n.round && covered.terms <= terms && len(n.cells[topic].rows) < 2*len(open) {
			// No broker stands to gain, so look only at the topic's few cells.
			for _, row := range n.cells[topic].rows {
				if b := row.key - 1; b != none && r.groupOf[b] == g {
					try(b, terms)
				}
			}
			continue
		}
		i := n.turn[g.number]
		for left := len(open); left > 0 && n.goal == none; left-- {
			try(open[i], terms)
			if i++; i == len(open) {
				i = 0
			}
		}
		if n.turn[g.number] = i; n.cells != nil && len(n.reached) > len(n.Brokers) {
			n.cover(g)
		}
	}
}

// movedOnWay reports whether the path to node v moves a slot of partition p.
func (n *network) movedOnWay(p, v int32) bool {
	for ; n.nodes[v].from != none; v = n.nodes[v].from {
		if s := n.nodes[v].via; s != none && n.owner[s] == p {
			return true
		}
	}
	return false
}

// cover records the terms that a slot must beat to improve the label of any
// broker of the group, once they all have one.
func (n *network) cover(g *group) {
	terms := int64(math.MinInt64)
	for _, b := range g.brokers {
		if u := &n.nodes[b]; n.band[b] == n.within {
			if u.round != n.round {
				return
			}
			terms = max(terms, u.dist-u.price)
		}
	}
	n.covered[g.number] = offer{round: n.round, terms: terms}
}

// augment sends a unit along the path that the search found.
func (n *network) augment() {
	v := n.goal
	n.nodes[v].excess++
	for ; n.nodes[v].from != none; v = n.nodes[v].from {
		switch u, s := n.nodes[v].from, n.nodes[v].via; {
		case s != none:
			to := v
			if n.cells != nil && n.isBroker(v) {
				to = n.addCell(n.Topic[n.owner[s]], v, 1, 1)
			}
			n.unhang(s, u)
			n.hang(s, to)
			n.chosen.At[s] = n.nodes[v].broker
		case n.isCell(u) || n.isBroker(u) && !n.isCell(v):
			n.nodes[u].flow++
		default:
			n.nodes[v].flow--
		}
	}
	n.nodes[v].excess--
}
