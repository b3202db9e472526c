package flow

import (
	"slices"

	"github.com/kmove/kmove/internal/solver"
)

// Result is where the replicas go.
type Result struct {
	// Layout is arranged like Home; see [Model.Arrange].
	Layout solver.Layout
	// Bound is a number of moves that no layout as even can go below. It is
	// zero if a broker was full.
	Bound int
	// Full lists the brokers that had no room for what they should have received.
	Full []int32
}

// maxRefits limits how often Balance goes round the brokers that are full.
const maxRefits = 16

// Balance empties the leaving brokers, spreads each partition over racks, and
// balances with the fewest moves. With keepFirst, a first replica moves only if
// its broker is leaving. Each partition must have enough brokers to choose from.
func Balance(m *solver.Model, aims Aims, keepFirst bool) Result {
	r := balanceOnce(m, aims, keepFirst)
	if r.Full == nil {
		return r
	}
	// Room is beyond what a flow can express, so the answer may not be the best.
	// Go on from it while that helps, which leaves nothing for a second plan.
	now, full := *m, r.Full
	for i := 0; i < maxRefits && Measure(m, r.Layout, aims).less(Measure(m, now.Home, aims)); i++ {
		now.Home = r.Layout
		if r = balanceOnce(&now, aims, keepFirst); r.Full != nil {
			full = r.Full
		}
	}
	return Result{Layout: m.Arrange(now.Home), Full: full}
}

func balanceOnce(m *solver.Model, aims Aims, keepFirst bool) Result {
	pr := newProblem(m, aims, true)
	for p := range int32(m.Home.Len()) {
		for i, b := range m.Home.Of(p) {
			switch role := m.Brokers[b].Role; {
			case role == solver.Leaving && !m.Fixed[p]:
			case role == solver.Frozen || m.Fixed[p] || keepFirst && i == 0:
				pr.offer(b, pinned)
			default:
				pr.offer(b, free)
			}
		}
		pr.want(len(m.Home.Of(p)))
	}
	return pr.place()
}

// Faults are what Balance minimises, in order: replicas on leaving brokers, pairs
// that share a rack, the squares of the counts, and the spread of topics.
type Faults [4]int64

func (f Faults) less(other Faults) bool { return slices.Compare(f[:], other[:]) < 0 }

// Measure measures a layout, leaving at zero what is not an aim.
func Measure(m *solver.Model, l solver.Layout, aims Aims) Faults {
	var leaving, crowding, squares, topics int64
	counts, inTopic, starts := make([]int64, len(m.Brokers)), make([]int32, len(m.Brokers)), m.TopicStarts()
	shares := m.Shares(l)
	for p := range int32(l.Len()) {
		t := m.Topic[p]
		if p == starts[t] {
			clear(inTopic)
		}
		crowding += int64(m.Crowding(l.Of(p)))
		for _, b := range l.Of(p) {
			if m.Brokers[b].Role == solver.Leaving {
				leaving++
			}
			if aims.Count {
				squares += 2*counts[b] + 1
				counts[b]++
			}
			if aims.Topics {
				inTopic[b]++
				topics += int64(2*inTopic[b]-1) + solver.Beyond(inTopic[b], shares[t])
			}
		}
	}
	return Faults{leaving, crowding, squares, topics}
}

// Fill keeps every replica that is not on a leaving broker, and adds replicas
// until each partition that is not fixed has want(p), where they even out counts
// and then topics. Each partition must have enough brokers to choose from.
func Fill(m *solver.Model, want func(p int32) int) Result {
	pr := newProblem(m, Aims{Count: true}, true)
	for p := range int32(m.Home.Len()) {
		for _, b := range m.Home.Of(p) {
			if m.Fixed[p] || m.Brokers[b].Role != solver.Leaving {
				pr.offer(b, pinned)
			}
		}
		if m.Fixed[p] {
			pr.want(len(m.Home.Of(p)))
		} else {
			pr.want(want(p))
		}
	}
	return pr.place()
}

// Shrink drops replicas until each partition that is not fixed has want(p).
// Those with the highest worth are kept, and the choice among equals goes by
// racks, counts and topics.
func Shrink(m *solver.Model, want func(p int32) int, worth func(p, b int32) int) solver.Layout {
	pr := newProblem(m, Aims{Count: true}, false)
	var worths, sorted []int
	for p := range int32(m.Home.Len()) {
		home, n := m.Home.Of(p), want(p)
		if m.Fixed[p] {
			n = len(home)
		}
		worths = worths[:0]
		for _, b := range home {
			worths = append(worths, worth(p, b))
		}
		sorted = append(sorted[:0], worths...)
		slices.Sort(sorted)
		last := sorted[len(home)-n]
		// Brokers that are not balanced have no place in the flow, and go by order.
		left := len(home) - slices.Index(sorted, last) - n // how many of the last worth must go
		for i, b := range slices.Backward(home) {
			switch balanced := m.Brokers[b].Role.Balanced(); {
			case worths[i] < last:
			case worths[i] == last && left > 0 && !balanced:
				left--
			case worths[i] > last || n == len(home) || !balanced:
				pr.offer(b, pinned)
			default:
				pr.offer(b, free)
			}
		}
		pr.want(n)
	}
	return pr.place().Layout
}

func (pr *problem) place() Result {
	n, bound := pr.solve()
	if !pr.aims.Bytes || slices.ContainsFunc(n.ranked, (&fitter{network: n, stored: n.Stored(n.chosen)}).over) {
		n.evenBytes()
	}
	full := n.fit()
	if full != nil {
		bound = 0
	}
	return Result{pr.Arrange(n.chosen), bound, full}
}
