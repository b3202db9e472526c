package flow

import "slices"

// bandShift puts a broker's band above any price.
const bandShift = 48

// bound returns a number of moves that no answer as even as this one can go
// below. It is the dual value of the prices, which is sound whatever they are.
//
// Let every partition pay the price of each broker that it chooses, on top of
// its moves. It pays no less than its cheapest choice would cost. Even brokers
// cannot collect more than their range of loads allows. The difference must have
// been spent on moves.
func (n *network) bound() int {
	c := n.newChooser(nil)
	var dual int64
	for _, b := range n.ranked {
		limits, sink := n.limits[b], n.nodes[n.sink(n.band[b])].price
		margin := n.nodes[b].price - sink
		// The sum of the flows is the band's load, which all even answers share.
		dual -= sink*int64(n.nodes[b].flow) + max(margin*int64(limits.Low), margin*int64(limits.High))
	}
	for v := 2 * len(n.Brokers); v < len(n.nodes); v++ {
		// The spread of topics is part of what the prices bound, and is taken out again.
		cell := &n.nodes[v]
		best := n.bestFlow(cell)
		dual -= (cell.price - n.nodes[cell.broker].price) * int64(best)
		for k := cell.flow; k < best; k++ {
			dual += n.marginal(cell, k+1)
		}
		for k := cell.flow; k > best; k-- {
			dual -= n.marginal(cell, k)
		}
	}
	var chosen []int32
	for _, b := range n.ranked {
		c.price[b] = int64(n.band[b])<<bandShift + n.nodes[b].price
	}
	c.priced()
	plain := slices.Clone(c.price)
	for t := range int32(len(n.topics) - 1) {
		if n.cells != nil {
			copy(c.price, plain)
			for _, row := range n.cells[t].rows {
				if b := row.key - 1; b != none {
					c.price[b] += n.nodes[row.value].price - n.nodes[b].price
				}
			}
			c.priced()
		}
		for p := n.topics[t]; p < n.topics[t+1]; p++ {
			chosen, _ = c.choose(p, chosen[:0])
			for _, b := range chosen {
				moves, _ := n.cost(p, b)
				dual += moves + c.price[b] - int64(max(0, n.band[b]))<<bandShift
			}
		}
	}
	return int(max(0, dual))
}
