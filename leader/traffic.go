package leader

import (
	"fmt"

	"github.com/kmove/kmove/internal/solver"
	"github.com/kmove/kmove/internal/solver/balance"
	"github.com/kmove/kmove/internal/solver/flow"
	"github.com/kmove/kmove/plan"
)

// balanceTraffic changes r to even out the traffic that each broker leads, at
// no cost to the aims that r meets, and explains what stays uneven.
func (m *model) balanceTraffic(r *flow.Leadership, aims flow.Aims, tolerance float64, budget int64) ([]plan.Shortfall, error) {
	// To the balancer, leadership is a partition's only replica.
	pr := balance.Problem{Model: m.Model, Choices: m.Home, Tolerance: tolerance, KeepCounts: aims.Count, KeepTopics: aims.Topics}
	ones := make([]int32, len(m.first)+1)
	pr.Fixed = make([]bool, len(m.first))
	for p, b := range m.first {
		if part := m.partition(int32(p)); !part.Traffic.Known {
			return nil, &plan.PartitionError{Partition: part.ID(), Err: fmt.Errorf(
				"%w: its traffic is unknown; sample it or fill it in, or do not balance traffic", plan.ErrMissingData)}
		}
		ones[p+1], pr.Fixed[p] = int32(p+1), m.Fixed[p] || m.Brokers[b].Role == solver.Frozen
	}
	pr.Home, pr.Start = solver.Layout{Start: ones, At: m.first}, solver.Layout{Start: ones, At: r.Picked}
	weights := make([]float64, len(m.Brokers))
	for _, b := range m.cluster.Brokers {
		weights[m.index.Find(b.ID)] = b.Weight.Or(1)
	}
	pr.Measures = []balance.Measure{{Load: m.Traffic, Capacity: weights}}

	result := pr.Solve()
	if limit := (solver.Spending{Bytes: solver.NoLimit, Moves: budget, Leaders: budget}); !pr.Fits(result, limit) {
		result = pr.SolveWithin(limit, result)
	}
	if r.Picked = result.Layout.At; r.Left == 0 {
		r.Bound = max(r.Bound, int(result.Bound))
	}
	var out []plan.Shortfall
	for _, miss := range result.Misses {
		out = append(out, m.trafficShortfall(miss))
	}
	return out, nil
}

func (m *model) trafficShortfall(miss balance.Miss) plan.Shortfall {
	id, culprit := m.index.IDs[miss.Broker], m.index.IDs[miss.Culprit]
	s, why := plan.Shortfall{Cause: plan.CauseTooLarge, Broker: plan.Known(id)}, "no choice among the replicas in sync was found to do better; widen the tolerance, or move replicas"
	switch miss.Cause {
	case balance.Huge:
		part := m.partition(miss.Partition).ID()
		s.Topic, s.Partition = part.Topic, plan.Known(part.Partition)
		why = fmt.Sprintf("%v alone is more than the share of broker %d; give its topic more partitions", part, culprit)
	case balance.Fixed:
		s.Cause, why = plan.CauseScope, fmt.Sprintf("too much of what would even out broker %d is out of scope, in mid-move, on a cordoned broker or has no other replica in sync", culprit)
	case balance.Closed:
		s.Cause, why = plan.CauseOutOfSync, fmt.Sprintf("broker %d has too few replicas in sync; move replicas there first", culprit)
	case balance.Budget:
		s.Cause, why = plan.CauseBudget, "the budget leaves the rest for a later plan"
	}
	s.Detail = miss.Describe(fmt.Sprint("broker ", id), "leader traffic") + ": " + why
	return s
}
