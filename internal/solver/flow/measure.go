package flow

import (
	"slices"

	"github.com/kmove/kmove/internal/solver"
)

// Faults are what [Balance] minimises, in order: replicas on leaving brokers,
// broken rules, pairs of replicas that share a rack, uneven counts and unevenly
// spread topics. They only have a meaning beside those of another layout.
type Faults [5]int64

func (f Faults) less(other Faults) bool { return slices.Compare(f[:], other[:]) < 0 }

// Measure returns the faults of a layout, leaving at zero what is not an aim.
func Measure(m *solver.Model, l solver.Layout, aims Aims) Faults {
	var leaving, broken, crowding, counts, topics int64
	book := newRulebook(m)
	for p := range int32(l.Len()) {
		s := book.ruleOf(p).strain(l.Of(p))
		broken, crowding = broken+int64(s.ofRules()/noLeader), crowding+int64(s-s.ofRules())
	}
	held := m.Counts(l)
	costs := newCountCosts(m, held)
	for b, n := range held {
		role := m.Brokers[b].Role
		if role == solver.Leaving {
			leaving += int64(n)
		}
		for k := int32(1); aims.Count && role.Balanced() && k <= n; k++ {
			counts += costs.of(int32(b), k)
		}
	}
	if aims.Topics {
		topics = topicCost(m, l)
	}
	return Faults{leaving, broken, crowding, counts, topics}
}

// topicCost returns the cost of the spread of all topics.
func topicCost(m *solver.Model, l solver.Layout) (cost int64) {
	inTopic, starts, shares := make([]int32, len(m.Brokers)), m.TopicStarts(), m.TopicShares(l)
	for t := range int32(m.Topics()) {
		brokers := l.Span(starts[t], starts[t+1])
		for _, b := range brokers {
			inTopic[b]++
			cost += shares.Of(t)[b].TopicCost(inTopic[b])
		}
		for _, b := range brokers {
			inTopic[b] = 0
		}
	}
	return cost
}
