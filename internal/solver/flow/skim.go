package flow

import (
	"math"
	"math/rand/v2"
	"slices"

	"github.com/kmove/kmove/internal/solver"
)

// skim does the easy part of the flow in a few sweeps: it moves slots that are
// free to go straight from an excess to a deficit, first where that does most for
// their topic. Searches would take longer, and would ignore topics.
func (n *network) skim() {
	short, left := n.shortBrokers()
	inTopic, moved := make([]int32, len(n.Brokers)), make([]bool, n.chosen.Len())
	mostShare := make([]int32, len(n.shares.Rows))
	for row, shares := range n.shares.Rows {
		for _, share := range shares {
			mostShare[row] = max(mostShare[row], share.High)
		}
	}
	// Going by name would take everything from the first topics, whose sizes may
	// be unlike the rest.
	order := rand.New(rand.NewPCG(1, 1)).Perm(n.Topics())
	// A sweep takes from brokers with more than share+above of the topic, and
	// gives to those with less than share+below.
	for _, sweep := range [...]struct{ above, below int32 }{{1, 0}, {0, 0}, {-1, -1}, {-1, 0}} {
		for i := 0; i < len(order) && left > 0; i++ {
			t := order[i]
			shares, most := n.shares.Of(int32(t)), mostShare[n.shares.RowOf[t]]
			if most+sweep.below == 0 || n.topics[t+1]-n.topics[t] <= 1+sweep.above {
				continue
			}
			slots := n.chosen.Span(n.topics[t], n.topics[t+1])
			for _, b := range slots {
				inTopic[b]++
			}
			// Followers go before first replicas, which cost an election, and a partition
			// gives up a second replica only where no other would do.
			for turn, waiting := 0, true; waiting; turn++ {
				waiting = false
				for i, from := range slots {
					s := n.slots[n.topics[t]] + int32(i)
					p := n.owner[s]
					if inTopic[from] <= shares[from].High+sweep.above || n.nodes[from].excess <= 0 || p == none {
						continue
					}
					due := 0
					if moved[p] {
						due = 2
					} else if n.isFirst(s) {
						due = 1
					}
					if waiting = waiting || due > turn; due == turn && n.handOver(s, short, inTopic, shares, sweep.below) {
						left, moved[p] = left-1, true
					}
				}
			}
			for _, b := range slots {
				inTopic[b] = 0
			}
		}
	}
}

// handOver moves slot s to the short broker with the least of its topic, if that
// is below its share plus the given number and the move is free at the present prices.
func (n *network) handOver(s int32, short [][]int32, inTopic []int32, shares []solver.Share, below int32) bool {
	p, from := n.owner[s], n.chosen.At[s]
	held := n.chosen.Of(p)
	moves, _ := n.cost(p, from)
	price := moves + n.nodes[from].price - 1
	to, excess := int32(none), int32(math.MinInt32)
	r := n.rule(p)
	limit := r.adding(held, from, from)
	for _, g := range r.groups {
		brokers := short[g.number]
		if len(brokers) == 0 || r.adding(held, from, brokers[0]) > limit {
			continue
		}
		for _, b := range brokers {
			has := inTopic[b] - shares[b].High
			if has > below {
				continue
			}
			if v := &n.nodes[b]; (has < below || v.excess < excess) && v.price == price && !slices.Contains(held, b) {
				to, below, excess = b, has, v.excess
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
		for i := range short {
			short[i] = slices.DeleteFunc(short[i], func(b int32) bool { return b == to })
		}
	}
	return true
}

// shortBrokers returns by group the brokers that slots may roam to and that have
// a deficit, and the sum of those deficits.
func (n *network) shortBrokers() (short [][]int32, left int32) {
	short = make([][]int32, len(n.groups))
	for _, b := range n.ranked {
		if !n.roam || n.nodes[b].excess >= 0 || n.Brokers[b].Role != solver.Open {
			continue
		}
		left -= n.nodes[b].excess
		for _, r := range n.rules {
			if g := r.groupOf[b]; g != nil {
				short[g.number] = append(short[g.number], b)
			}
		}
	}
	return short, left
}
