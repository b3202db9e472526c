package flow

import (
	"math"
	"slices"

	"github.com/kmove/kmove/internal/solver"
)

const (
	// Breaking ties may look at this many arcs, and more for each slot. That is
	// ample to finish on clusters of some thousands of partitions.
	tieWork, tieWorkPerSlot = 10_000_000, 20
	// With more slots than tieSlots, ties are left as they fell if fewer than one
	// in tieMisses of the changes could have done more about a topic's excess.
	tieSlots, tieMisses = 16_000, 50
)

// breakTies spreads topics as well as can be done at no cost in moves. If that
// takes more than the given work it keeps what it has gained, and restores the counts.
func (n *network) breakTies(work int) {
	if len(n.owner) > tieSlots {
		if trade := n.traded(); min(n.missedGiving(trade), n.missedTaking(trade))*tieMisses <= trade.changes {
			return
		}
	}
	levelled := slices.Clone(n.nodes)
	n.moveCost, n.topicCost = moveOverTopic, 1
	for v := range n.nodes {
		n.nodes[v].price *= moveOverTopic
	}
	if n.spread(n.work + work) {
		return
	}
	n.moveCost = 1
	for v := range levelled {
		n.nodes[v].price = levelled[v].price
	}
	n.hangOnBrokers()
	n.settleBrokers(math.MaxInt)
}

// trade sums up how the choices differ from the offers.
type trade struct {
	gave    []int  // by broker
	takes   []bool // by broker: it was roamed to, or could be gone back to
	changes int
}

func (n *network) traded() trade {
	t := trade{gave: make([]int, len(n.Brokers)), takes: make([]bool, len(n.Brokers))}
	for p := range int32(n.offers.Len()) {
		offers, chosen := n.offers.Of(p), n.chosen.Of(p)
		kept := 0
		for _, b := range offers {
			if slices.Contains(chosen, b) {
				kept++
			} else {
				t.gave[b]++
				t.takes[b] = t.takes[b] || !n.roam
			}
		}
		for i := 0; i < len(chosen) && kept < len(chosen); i++ {
			t.takes[chosen[i]] = t.takes[chosen[i]] || !slices.Contains(offers, chosen[i])
		}
		t.changes += max(len(offers), len(chosen)) - kept
	}
	return t
}

// missedGiving returns the excess of topics that is left beyond what must be, if
// each slot that a broker gave up could have lessened it by one.
func (n *network) missedGiving(trade trade) int {
	inTopic := make([]int32, len(n.Brokers))
	excess := func(l solver.Layout) []int {
		sums := make([]int, len(n.Brokers))
		for t := range int32(n.Topics()) {
			brokers, shares := l.Span(n.topics[t], n.topics[t+1]), n.shares.Of(t)
			for _, b := range brokers {
				if inTopic[b]++; inTopic[b] > shares[b].High {
					sums[b]++
				}
			}
			for _, b := range brokers {
				inTopic[b] = 0
			}
		}
		return sums
	}
	missed, before := 0, excess(n.offers)
	for b, after := range excess(n.chosen) {
		missed += after - max(0, before[b]-trade.gave[b])
	}
	return missed
}

// missedTaking returns the excess of topics for which the brokers that take
// slots in the same rack still have room.
func (n *network) missedTaking(trade trade) (missed int) {
	excess, taken := make([]int, n.Racks), make([]int, n.Racks)
	room := make([][]int, len(n.shares.Rows)) // by row and rack, the shares of the brokers that take
	for row, shares := range n.shares.Rows {
		room[row] = make([]int, n.Racks)
		for b, takes := range trade.takes {
			if takes {
				room[row][n.Brokers[b].Rack] += int(shares[b].High)
			}
		}
	}
	inTopic := make([]int32, len(n.Brokers))
	for t := range int32(n.Topics()) {
		brokers, shares := n.chosen.Span(n.topics[t], n.topics[t+1]), n.shares.Of(t)
		for _, b := range brokers {
			if inTopic[b]++; inTopic[b] > shares[b].High {
				excess[n.Brokers[b].Rack]++
			} else if trade.takes[b] {
				taken[n.Brokers[b].Rack]++
			}
		}
		for _, b := range brokers {
			r := n.Brokers[b].Rack
			missed += min(excess[r], room[n.shares.RowOf[t]][r]-taken[r])
			inTopic[b], excess[r], taken[r] = 0, 0, 0
		}
	}
	return missed
}
