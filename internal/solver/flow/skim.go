package flow

import (
	"math"
	"math/rand/v2"
	"slices"
)

// skim does the easy part of the flow in a few sweeps: it moves slots that are
// free to go straight from an excess to a deficit, first where that does most for
// their topic. Searches would take longer, and would ignore topics.
func (n *network) skim() {
	short, left := n.shortBrokers()
	inTopic := make([]int32, len(n.Brokers))
	// Going by name would take everything from the first topics, whose sizes may
	// be unlike the rest.
	order := rand.New(rand.NewPCG(1, 1)).Perm(len(n.shares))
	// A sweep takes from brokers with more than share+above of the topic, and
	// gives to those with less than share+below.
	for _, sweep := range [...]struct{ above, below int32 }{{1, 0}, {0, 0}, {-1, -1}, {-1, 0}} {
		for i := 0; i < len(order) && left > 0; i++ {
			t := order[i]
			above, below := n.shares[t]+sweep.above, n.shares[t]+sweep.below
			if below == 0 || n.topics[t+1]-n.topics[t] <= above {
				continue
			}
			slots := n.chosen.Span(n.topics[t], n.topics[t+1])
			for _, b := range slots {
				inTopic[b]++
			}
			for i, from := range slots {
				s := n.slots[n.topics[t]] + int32(i)
				if inTopic[from] > above && n.nodes[from].excess > 0 && n.owner[s] != none && n.handOver(s, short, inTopic, below) {
					left--
				}
			}
			for _, b := range slots {
				inTopic[b] = 0
			}
		}
	}
}

// handOver moves slot s to the short broker with the least of its topic, if that
// is below the given number and the move is free at the present prices.
func (n *network) handOver(s int32, short [][]int32, inTopic []int32, below int32) bool {
	p, from := n.owner[s], n.chosen.At[s]
	held := n.chosen.Of(p)
	moves, _ := n.cost(p, from)
	price := moves + n.nodes[from].price - 1
	to, excess := int32(none), int32(math.MinInt32)
	for r, brokers := range short {
		if len(brokers) == 0 || !keepsSpread(n.Model, held, from, int32(r)) {
			continue
		}
		for _, b := range brokers {
			if inTopic[b] > below {
				continue
			}
			if v := &n.nodes[b]; (inTopic[b] < below || v.excess < excess) && v.price == price && !slices.Contains(held, b) {
				to, below, excess = b, inTopic[b], v.excess
			}
		}
	}
	if to == none {
		return false
	}
	n.chosen.At[s] = to
	inTopic[from]--
	inTopic[to]++
	n.nodes[from].excess--
	if n.nodes[to].excess++; n.nodes[to].excess == 0 {
		r := n.Brokers[to].Rack
		short[r] = slices.DeleteFunc(short[r], func(b int32) bool { return b == to })
	}
	return true
}

// shortBrokers returns by rack the open brokers with a deficit, and the sum of those.
func (n *network) shortBrokers() (short [][]int32, left int32) {
	short = make([][]int32, n.Racks)
	for r, open := range n.open {
		for _, b := range open {
			if n.nodes[b].excess < 0 {
				short[r], left = append(short[r], b), left-n.nodes[b].excess
			}
		}
	}
	return short, left
}
