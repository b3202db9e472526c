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
	// Costs are made coarser until no cell is more than finestSteps from its share.
	finestSteps = 64
	// A cluster is lopsided if one in lopsidedParts of its brokers misses its share
	// by one part in farParts.
	lopsidedParts, farParts = 8, 50
	// Its first batch has at least leastSample topics, and as many cells on each
	// broker, and each batch is batchGrowth times the last.
	leastSample, batchGrowth = 8, 4
)

// spreadTopics turns a levelled flow into one that spreads topics as well as the
// counts allow, with the fewest moves.
func (n *network) spreadTopics() {
	n.topicCost = topicOverMove
	var levelled []int32
	if n.strict {
		levelled = slices.Clone(n.chosen.At)
	}
	if !n.spread(math.MaxInt) {
		// Only a tangled rule can leave an excess without a way back.
		copy(n.chosen.At, levelled)
	}
}

// spread adds the cells and solves the flow, unless the work passes limit.
//
// Each change of the brokers' prices costs a search of the whole network. Where
// many are to be expected, the prices are first found on a small sample of the
// topics, and the others join in ever larger batches.
func (n *network) spread(limit int) bool {
	worst, cells := n.survey(func(int32) bool { return true }, nil)
	if worst == 0 {
		return true
	}
	levelled := make([]int64, len(n.Brokers))
	for b := range n.Brokers {
		levelled[b], n.nodes[b].head = n.nodes[b].price, none
	}
	n.nodes = slices.Grow(n.nodes, cells+cells/8)
	n.cells = make([]table, len(n.topics)-1)
	stride := int32(1)
	for lopsided := n.lopsided(); lopsided && int(stride)*batchGrowth*leastSample < min(n.Topics(), cells/len(n.Brokers)); {
		stride *= batchGrowth
	}
	for first := stride; stride > 0; stride /= batchGrowth {
		inBatch := func(t int32) bool { return t%stride == 0 && n.cells[t].rows == nil }
		worst, _ = n.survey(inBatch, func(c *census) { n.addCells(c, levelled) })
		if stride < first {
			worst = 0 // the prices that the last batch found are near enough
		}
		if !n.refine(worst, limit) {
			return false
		}
	}
	return true
}

// lopsided reports whether a fair part of the brokers could not be levelled to
// anywhere near their shares, in which case their prices for topics lie far apart.
func (n *network) lopsided() bool {
	off := 0
	for _, b := range n.ranked {
		if share, count := n.costs.shares[b], n.nodes[b].flow; max(share.Low-count, count-share.High)*farParts > share.High {
			off++
		}
	}
	return off*lopsidedParts > len(n.ranked)
}

// refine solves the flow for the cells that there are, given the worst cost by
// which one misses its share. Such a cell would climb through as many prices, so
// costs start coarse.
func (n *network) refine(worst int32, limit int) bool {
	for n.grain = 1; n.grain*finestSteps < worst; {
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
	pace := n.newPace()
	for _, b := range n.ranked {
		for n.nodes[b].excess > 0 {
			if n.work >= limit || !n.push(b) {
				return false
			}
			n.relayIfDue(&pace)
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
	return (int64(rise) + solver.Beyond(k, cell.share)) * n.topicCost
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
	shares []solver.Share // by broker
	count  []int32        // by broker
	bands  []bandCensus   // by band
	// brokers lists those that need a cell: they have some of the topic, or their
	// first slot of it is not free.
	brokers []int32
}

// bandCensus describes what one band holds of a topic.
type bandCensus struct {
	total int32
	// middle is the sum of the floor and the ceiling of what each broker has on
	// average beyond the low end of its share.
	middle int32
	// crowded is set if the band holds more than its brokers' shares together.
	crowded bool
}

// bandShares sums up the shares of the brokers of a band that may hold a topic.
type bandShares struct{ brokers, low, high int32 }

func (n *network) sumShares(shares []solver.Share) []bandShares {
	sums := make([]bandShares, len(n.ranked))
	for _, b := range n.ranked {
		if sum := &sums[n.band[b]]; shares[b].High > 0 {
			*sum = bandShares{sum.brokers + 1, sum.low + shares[b].Low, sum.high + shares[b].High}
		}
	}
	return sums
}

// survey takes a census of each wanted topic, shows it to visit if there is one, and
// returns the highest cost, unweighted, by which any cell misses its share, and
// the number of cells.
func (n *network) survey(wanted func(topic int32) bool, visit func(*census)) (worst int32, cells int) {
	c := census{count: make([]int32, len(n.Brokers)), bands: make([]bandCensus, len(n.Brokers))}
	sums := make([][]bandShares, len(n.shares.Rows))
	for row, shares := range n.shares.Rows {
		sums[row] = n.sumShares(shares)
	}
	var bands []int32
	for t := range int32(len(n.topics) - 1) {
		if !wanted(t) {
			continue
		}
		c.topic, c.shares, c.brokers, bands = t, n.shares.Of(t), c.brokers[:0], bands[:0]
		for _, b := range n.chosen.Span(n.topics[t], n.topics[t+1]) {
			band := n.band[b]
			if band == none {
				continue
			}
			if c.count[b]++; c.count[b] == 1 {
				c.brokers = append(c.brokers, b)
			}
			if c.bands[band].total++; c.bands[band].total == 1 {
				bands = append(bands, band)
			}
		}
		for _, band := range bands {
			c.addBand(&c.bands[band], sums[n.shares.RowOf[t]][band], n.members(band))
		}
		if cells += len(c.brokers); visit != nil {
			visit(&c)
		}
		for _, b := range c.brokers {
			band, share := c.bands[n.band[b]], c.shares[b]
			off := 2*(c.count[b]-share.Low) - band.middle
			if band.crowded && c.count[b] < share.High || !band.crowded && c.count[b] > share.High {
				worst = max(worst, 1)
			}
			worst, c.count[b] = max(worst, off-1, -off-1), 0
		}
		for _, band := range bands {
			c.bands[band].total = 0
		}
	}
	return worst, cells
}

// addBand completes the census of a band whose total is known.
func (c *census) addBand(band *bandCensus, sum bandShares, members []int32) {
	mean := float64(band.total-sum.low) / float64(max(1, sum.brokers))
	band.middle, band.crowded = int32(math.Floor(mean)+math.Ceil(mean)), band.total > sum.high
	if band.middle == 1 && sum.low == 0 {
		return
	}
	for _, b := range members {
		if share := c.shares[b]; c.count[b] == 0 && share.High > 0 && (band.crowded || band.middle+2*share.Low != 1) {
			c.brokers = append(c.brokers, b)
		}
	}
}

// addCells adds a topic to the network. Its slots suit the given prices of brokers,
// which those have not fallen below.
func (n *network) addCells(c *census, prices []int64) {
	n.cells[c.topic] = newTable(len(c.brokers))
	for _, b := range c.brokers {
		band, share := c.bands[n.band[b]], c.shares[b]
		v := n.addCell(c.topic, b, c.count[b], band.middle+2*share.Low)
		if n.nodes[v].price = prices[b]; band.crowded {
			// Some slots must be an excess, so the cell starts at the price of one.
			n.nodes[v].price += solver.Beyond(1, 0) * n.topicCost
		}
	}
	n.hangAll(n.slots[n.topics[c.topic]], n.slots[n.topics[c.topic+1]], c.topic)
}

func (n *network) addCell(topic, b, flow, middle int32) int32 {
	v := int32(len(n.nodes))
	cell := node{
		price: n.nodes[b].price, flow: flow, head: none,
		topic: topic, broker: b, sibling: v, middle: middle, share: n.shares.Of(topic)[b].High,
	}
	if head := n.nodes[b].head; head == none {
		n.nodes[b].head = v
	} else {
		cell.sibling, n.nodes[head].sibling = n.nodes[head].sibling, v
	}
	n.nodes = append(n.nodes, cell)
	n.cells[topic].add(b, v)
	return v
}
