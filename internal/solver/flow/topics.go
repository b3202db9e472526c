package flow

import (
	"math"
	"slices"

	"github.com/kmove/kmove/internal/solver"
)

const (
	// These weights exceed what the lesser cost can add up to along a path.
	topicOverMove = 1 << 20
	moveOverTopic = 1 << 40
)

// spreadTopics turns a levelled flow into one that spreads topics as well as the
// counts allow, with the fewest moves.
func (n *network) spreadTopics() {
	n.topicCost = topicOverMove
	n.spread(math.MaxInt)
}

// spread adds the cells and solves the flow, unless the work passes limit.
//
// A cell that is far from its share would climb through as many prices, at a
// search of the whole network each. So costs start coarse, and are refined.
func (n *network) spread(limit int) bool {
	worst, cells := n.survey(nil)
	if worst == 0 {
		return true
	}
	for b := range n.Brokers {
		n.nodes[b].head = none
	}
	n.nodes = slices.Grow(n.nodes, cells+cells/8)
	n.cells = make([]table, len(n.topics)-1)
	n.survey(n.addCells)
	for n.grain = 1; n.grain*64 < worst; {
		n.grain *= 4
	}
	for ; ; n.grain /= 4 {
		for v := 2 * len(n.Brokers); v < len(n.nodes); v++ {
			cell := &n.nodes[v]
			change := n.bestFlow(cell) - cell.flow
			cell.flow += change
			cell.excess -= change
			n.nodes[cell.broker].excess += change
		}
		if done := n.settleCells(limit) && n.settleBrokers(limit); !done || n.grain == 1 {
			return done
		}
	}
}

// settleCells solves each topic by itself, as if brokers took and gave any amount
// at their prices, unless the work passes limit. That leaves all the imbalance on
// brokers, which a search finds far sooner than it would one cell among millions.
func (n *network) settleCells(limit int) bool {
	n.local = true
	for v := int32(2 * len(n.Brokers)); int(v) < len(n.nodes); v++ {
		for n.nodes[v].excess > 0 && n.work < limit {
			n.push(v)
		}
	}
	n.local = false
	for v := int32(2 * len(n.Brokers)); int(v) < len(n.nodes); v++ {
		for n.nodes[v].excess < 0 && n.work < limit {
			n.pull(v)
		}
	}
	return n.work < limit
}

// settleBrokers pushes the excess of every broker, unless the work passes limit.
// The bands are final, so each has a way out.
func (n *network) settleBrokers(limit int) bool {
	// A relay is due once searches have cost a fair part of what it does, and
	// later each time that it does worse than they did.
	start, wait, pushes := n.work, len(n.nodes)/relayEase, 0
	for _, b := range n.ranked {
		for n.nodes[b].excess > 0 {
			if n.work >= limit || !n.push(b) {
				return false
			}
			if pushes++; n.cells == nil || n.work-start <= wait {
				continue
			}
			searched, excess := n.work-start, n.surplus()
			n.relay()
			cost := (n.work - start - searched) / relayEase
			if (excess-n.surplus())*searched < pushes*cost {
				cost = max(cost, 4*wait)
			}
			start, wait, pushes = n.work, cost, 0
		}
	}
	return true
}

// surplus returns the sum of the brokers' excesses.
func (n *network) surplus() (sum int) {
	for _, b := range n.ranked {
		sum += int(max(0, n.nodes[b].excess))
	}
	return sum
}

// marginal returns the cost of a cell's k-th unit: the rise in its square, and
// more beyond the topic's share, less a constant that makes the units within an
// even share of the band free.
func (n *network) marginal(cell *node, k int32) int64 {
	rise := 2*k - 1 - cell.middle
	if n.grain > 1 {
		rise -= rise % n.grain
	}
	share := n.shares[cell.topic]
	return (int64(rise) + solver.Beyond(k, share) - solver.Beyond((cell.middle+1)/2, share)) * n.topicCost
}

// bestFlow returns the nearest flow that suits the prices of a cell and its broker.
func (n *network) bestFlow(cell *node) int32 {
	flow, gain := cell.flow, cell.price-n.nodes[cell.broker].price
	for n.marginal(cell, flow+1) < gain {
		flow++
	}
	for flow > 0 && n.marginal(cell, flow) > gain {
		flow--
	}
	return flow
}

// census describes one topic.
type census struct {
	topic  int32
	count  []int32 // by broker
	middle []int32 // by band
	// brokers lists those that need a cell: they have some of the topic, or
	// their even share is at least one.
	brokers []int32
}

// survey takes a census of each topic, shows it to visit if there is one, and
// returns the highest cost, unweighted, by which any cell misses its share, and
// the number of cells.
func (n *network) survey(visit func(*census)) (worst int32, cells int) {
	c := census{count: make([]int32, len(n.Brokers)), middle: make([]int32, len(n.Brokers))}
	total := make([]int32, len(n.Brokers))
	var bands []int32
	for t := range int32(len(n.topics) - 1) {
		c.topic, c.brokers, bands = t, c.brokers[:0], bands[:0]
		for _, b := range n.chosen.Span(n.topics[t], n.topics[t+1]) {
			band := n.band[b]
			if band == none {
				continue
			}
			if c.count[b]++; c.count[b] == 1 {
				c.brokers = append(c.brokers, b)
			}
			if total[band]++; total[band] == 1 {
				bands = append(bands, band)
			}
		}
		for _, band := range bands {
			size := n.bands[band].end - band
			c.middle[band] = total[band]/size + (total[band]+size-1)/size
			if total[band] >= size {
				for _, b := range n.members(band) {
					if c.count[b] == 0 {
						c.brokers = append(c.brokers, b)
					}
				}
			}
			total[band] = 0
		}
		if cells += len(c.brokers); visit != nil {
			visit(&c)
		}
		for _, b := range c.brokers {
			off := 2*c.count[b] - c.middle[n.band[b]]
			worst, c.count[b] = max(worst, off-1, -off-1), 0
		}
	}
	return worst, cells
}

func (n *network) addCells(c *census) {
	n.cells[c.topic] = newTable(len(c.brokers))
	for _, b := range c.brokers {
		n.addCell(c.topic, b, c.count[b], c.middle[n.band[b]])
	}
	for s := n.slots[n.topics[c.topic]]; s < n.slots[n.topics[c.topic+1]]; s++ {
		if n.owner[s] != none {
			n.hang(s, n.entry(c.topic, n.chosen.At[s]))
		}
	}
}

func (n *network) addCell(topic, b, flow, middle int32) int32 {
	v := int32(len(n.nodes))
	cell := node{price: n.nodes[b].price, flow: flow, head: none, topic: topic, broker: b, sibling: v, middle: middle}
	if head := n.nodes[b].head; head == none {
		n.nodes[b].head = v
	} else {
		cell.sibling, n.nodes[head].sibling = n.nodes[head].sibling, v
	}
	n.nodes = append(n.nodes, cell)
	n.cells[topic].add(b, v)
	return v
}
