package flow

import (
	"github.com/kmove/kmove/internal/solver"
)

// terms are those on which a broker is offered to a partition.
type terms uint8

const (
	pinned terms = iota // it must be chosen
	free                // choosing it costs nothing
	spare               // choosing it costs nothing either, but a free one comes first
	paid                // choosing it costs one move
)

// Aims says what to balance. Topics that are not an aim break ties.
type Aims struct {
	Count, Topics bool
	// Bytes says that the caller will choose the moves afresh by size, so sizes
	// need to break ties only where room is short.
	Bytes bool
}

// problem asks each partition to choose distinct brokers. It minimises, in this
// order: the strain of each partition's choices, the cost of the brokers' counts,
// the cost of each topic's spread, and moves.
//
// Placing replicas, draining, changing a factor and picking leaders differ only
// in what is offered.
type problem struct {
	rulebook
	aims Aims
	// blind leaves topics out of account even among equals.
	blind bool
	// drops says that partitions choose which of their followers to keep.
	drops bool
	// strict makes tangled rules count in full.
	strict bool
	// roam offers every open broker that the rules allow as well, on paid terms.
	roam   bool
	offers solver.Layout
	terms  []terms // by entry of offers
	// slots is the Start of the answer.
	slots []int32
}

func newProblem(m *solver.Model, aims Aims, roam bool) *problem {
	return &problem{
		rulebook: newRulebook(m), aims: aims, roam: roam,
		offers: solver.NewLayout(m.Home.Len(), len(m.Home.At)),
		terms:  make([]terms, 0, len(m.Home.At)),
		slots:  make([]int32, 1, m.Home.Len()+1),
	}
}

// offer adds a broker to the partition being described. Offers are kept sorted,
// so that the order of a replica list has no bearing on the answer.
func (pr *problem) offer(b int32, t terms) {
	at, ts := append(pr.offers.At, b), append(pr.terms, t)
	for i, first := len(at)-1, int(pr.offers.Start[pr.offers.Len()]); i > first && at[i-1] > b; i-- {
		at[i], at[i-1], ts[i], ts[i-1] = at[i-1], b, ts[i-1], t
	}
	pr.offers.At, pr.terms = at, ts
}

// want ends the description of a partition, which must be able to choose n brokers.
func (pr *problem) want(n int) {
	pr.offers.End()
	pr.slots = append(pr.slots, pr.slots[len(pr.slots)-1]+int32(n))
}

// cost returns the moves that it takes for p to choose b, and whether it may.
func (pr *problem) cost(p, b int32) (moves int64, ok bool) {
	for i := pr.offers.Start[p]; i < pr.offers.Start[p+1]; i++ {
		if pr.offers.At[i] == b {
			return pr.terms[i].moves(), true
		}
	}
	return 1, pr.roam && pr.Brokers[b].Role == solver.Open && pr.MayHold(p, b)
}

// rule returns the rule that partition p chooses by.
func (pr *problem) rule(p int32) *rule {
	r := pr.ruleOf(p)
	if r.tangled {
		if want := int(pr.slots[p+1] - pr.slots[p]); want > r.followers || want > 1 && !pr.strict {
			return r.loose
		}
	}
	return r
}

func (t terms) moves() int64 {
	if t == paid {
		return 1
	}
	return 0
}

// solve returns the solved network, and a lower bound on the moves of every
// answer that is as even.
func (pr *problem) solve() (*network, int) {
	n := newNetwork(pr)
	n.seed()
	n.level()
	if pr.aims.Topics {
		n.spreadTopics()
		return n, n.bound()
	}
	bound := n.bound()
	if !pr.blind {
		n.breakTies(tieWork + tieWorkPerSlot*len(n.owner))
	}
	return n, bound
}
