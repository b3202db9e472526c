package flow

import "github.com/kmove/kmove/internal/solver"

// none is the absent node, slot or broker.
const none = -1

// network is the min-cost flow behind a problem. A slot, which is one choice of
// a partition, is a unit of flow:
//
//	slot -> cell (topic and broker) -> broker -> sink of the broker's band
//
// Only cells, brokers and sinks are stored. A slot is an arc from the node that
// it hangs on to each node that it could move to, and while topics are left
// aside there are no cells and slots hang on brokers.
//
// Every node has a price, and no arc ever costs less than the drop in price
// along it. The flow is therefore optimal as soon as no node has an excess.
type network struct {
	*problem
	chosen solver.Layout
	// owner is the partition of each slot, or none if the slot is pinned.
	owner []int32
	// next and prev join the slots that hang on one node into a ring.
	next, prev []int32
	// nodes holds the brokers, then a place for the sink of each band, then cells.
	nodes []node
	// cells finds each topic's cells by broker. It is nil without cells.
	cells  []table
	topics []int32 // TopicStarts
	shares solver.TopicShares
	costs  countCosts

	// A band is a run of ranked, named by its first place. Brokers of one band
	// end with even counts among themselves, and slots never move between bands.
	ranked  []int32
	band    []int32        // by broker; none if it is not balanced
	bandEnd []int32        // by name, the end of the band's run
	limits  []solver.Share // by broker, the range that its count must end in

	// moveCost and topicCost weigh the two costs, so that one outranks the other.
	moveCost, topicCost int64
	// grain is what the cost of a topic's slot is rounded to.
	grain int32

	searcher
}

type node struct {
	price int64
	// excess is what flows in, less what flows on.
	excess int32
	// flow is what a cell passes to its broker, or a broker to its sink.
	flow int32
	// head is the next to look at in the ring of its slots, or of a broker's cells.
	head int32

	// For cells: the topic and the broker, and that broker's next cell.
	topic, broker, sibling int32
	// For cells: middle is the sum of the floor and the ceiling of the broker's
	// part of what its band holds of the topic. Beyond share, a slot is an excess.
	middle, share int32

	label
}

func newNetwork(pr *problem) *network {
	slots, brokers := pr.slots[len(pr.slots)-1], len(pr.Brokers)
	n := &network{
		problem: pr, chosen: solver.Layout{Start: pr.slots, At: make([]int32, slots)},
		owner: make([]int32, slots), next: make([]int32, slots), prev: make([]int32, slots),
		nodes: make([]node, 2*brokers), topics: pr.TopicStarts(),
		band: make([]int32, brokers), bandEnd: make([]int32, brokers), limits: make([]solver.Share, brokers), moveCost: 1,
	}
	for i, broker := range pr.Brokers {
		b := int32(i)
		n.nodes[b].broker, n.nodes[n.sink(b)].head, n.band[b] = b, none, none
		if broker.Role.Balanced() {
			n.ranked, n.band[b] = append(n.ranked, b), 0
		}
	}
	n.shares = pr.TopicShares(n.chosen)
	n.turn, n.covered = make([]int, len(pr.groups)), make([]offer, len(pr.groups))
	n.offered = make([]offer, min(pr.Topics()*len(pr.groups), int(slots))+1)
	return n
}

func (n *network) sink(band int32) int32 { return int32(len(n.Brokers)) + band }

func (n *network) isBroker(v int32) bool { return int(v) < len(n.Brokers) }

func (n *network) isCell(v int32) bool { return int(v) >= 2*len(n.Brokers) }

func (n *network) members(band int32) []int32 { return n.ranked[band:n.bandEnd[band]] }

// roams returns the groups that a slot may roam to under a rule.
func (n *network) roams(r *rule) []*group {
	if n.roam {
		return r.groups
	}
	return nil
}

// entry returns the node that a slot of the topic reaches on moving to broker b.
// A missing cell holds nothing and passes its first unit on for free, so the
// broker stands in for it.
func (n *network) entry(topic, b int32) int32 {
	if n.cells != nil {
		if cell := n.cells[topic].get(b); cell != 0 {
			return cell
		}
	}
	return b
}

// hang adds slot s to the ring of node v, as the last to be looked at.
func (n *network) hang(s, v int32) {
	head := n.nodes[v].head
	if head == none {
		n.nodes[v].head, n.next[s], n.prev[s] = s, s, s
		return
	}
	last := n.prev[head]
	n.next[last], n.prev[s], n.next[s], n.prev[head] = s, last, head, s
}

func (n *network) unhang(s, v int32) {
	before, after := n.prev[s], n.next[s]
	n.next[before], n.prev[after] = after, before
	if after == s {
		n.nodes[v].head = none
	} else if n.nodes[v].head == s {
		n.nodes[v].head = after
	}
}

// hangOnBrokers drops the cells, and hangs every slot that may move on its broker.
func (n *network) hangOnBrokers() {
	n.cells, n.nodes = nil, n.nodes[:2*len(n.Brokers)]
	for b, count := range n.Counts(n.chosen) {
		n.nodes[b].head, n.nodes[b].excess = none, count-n.nodes[b].flow
	}
	n.hangAll(0, int32(len(n.owner)), 0)
}

// hangAll hangs the slots from first up to end that may move, all of one topic if
// there are cells. First replicas come last, since moving one costs an election.
func (n *network) hangAll(first, end, topic int32) {
	for _, firsts := range [...]bool{false, true} {
		for s := first; s < end && (n.roam || !firsts); s++ {
			if n.owner[s] != none && n.isFirst(s) == firsts {
				n.hang(s, n.entry(topic, n.chosen.At[s]))
			}
		}
	}
}

// isFirst reports whether slot s, which may move, is a first replica that is at home.
func (n *network) isFirst(s int32) bool {
	return n.roam && n.chosen.At[s] == n.Home.At[n.Home.Start[n.owner[s]]]
}
