package leader

import (
	"fmt"
	"slices"

	"github.com/kmove/kmove/internal/solver"
	"github.com/kmove/kmove/internal/solver/balance"
	"github.com/kmove/kmove/internal/solver/flow"
	"github.com/kmove/kmove/plan"
)

// loadAims returns the aims of the loads that leaders can be balanced by.
func loadAims() plan.Aim { return plan.LoadAims() &^ plan.ByBytes }

// balanceLoads changes r to even out the loads among the aims, at no cost to the
// counts that r has evened out, and explains what stays uneven.
func (m *model) balanceLoads(r *flow.Leadership, aim plan.Aim, tolerance float64, budget int64) ([]plan.Shortfall, error) {
	// To the balancer, leadership is a partition's only replica.
	pr := balance.Problem{Model: *flow.LeaderModel(&m.Model), Tolerance: tolerance, KeepCounts: aim.Has(plan.ByCount), KeepTopics: aim.Has(plan.ByTopics)}
	ones := make([]int32, len(m.first)+1)
	pr.Fixed, pr.Choices = make([]bool, len(m.first)), solver.NewLayout(len(m.first), len(m.Home.At))
	for p, first := range m.first {
		ones[p+1], pr.Fixed[p] = int32(p+1), m.Fixed[p] || m.Brokers[first].Role == solver.Frozen
		for _, b := range m.Home.Of(int32(p)) {
			if b == r.Picked[p] || m.MayLead(int32(p), b) && m.Brokers[b].Role.Balanced() {
				pr.Choices.At = append(pr.Choices.At, b)
			}
		}
		pr.Choices.End()
	}
	pr.Home, pr.Start = solver.Layout{Start: ones, At: m.first}, solver.Layout{Start: ones, At: r.Picked}
	resources := aim.Resources()
	for _, resource := range resources {
		measure, err := m.measure(resource)
		if err != nil {
			return nil, err
		}
		pr.Measures = append(pr.Measures, measure)
	}

	result := pr.Solve()
	if limit := (solver.Spending{Bytes: solver.NoLimit, Moves: budget, Leaders: budget}); !pr.Fits(result, limit) {
		result = pr.SolveWithin(limit, result)
	}
	if r.Picked = result.Layout.At; r.Left == 0 {
		r.Bound = max(r.Bound, int(result.Bound))
	}
	var out []plan.Shortfall
	for _, miss := range result.Misses {
		out = append(out, m.loadShortfall(miss, resources[miss.Measure]))
	}
	return out, nil
}

// measure returns a resource in the solver's terms: each broker has the load of
// following as its base, and leadership brings the rest. Every replica is written
// to alike, so of traffic only what producers send to the leader is counted.
func (m *model) measure(r plan.Resource) (balance.Measure, error) {
	n := len(m.Brokers)
	measure := balance.Measure{Load: make([]float64, len(m.first)), Base: make([]float64, n), Portion: make([]float64, n), Capacity: make([]float64, n)}
	for p := range measure.Load {
		part := m.partition(int32(p))
		replicas := part.To().Replicas
		leader, follower := r.Leader(part, len(replicas)), r.Follower(part, len(replicas))
		if !leader.Known || !follower.Known && len(replicas) > 1 {
			return measure, &plan.PartitionError{Partition: part.ID(), Err: fmt.Errorf(
				"%w: its %s is unknown; sample it or fill it in, or do not balance %[2]s", plan.ErrMissingData, r.Name)}
		}
		if measure.Load[p] = leader.Value; r.Aim == plan.ByTraffic {
			continue
		}
		measure.Load[p] -= follower.Value
		for _, id := range replicas {
			measure.Base[m.index.Find(id)] += follower.Value
		}
	}
	live := slices.DeleteFunc(slices.Clone(m.cluster.WithRulesApplied().Brokers), func(b plan.Broker) bool { return b.Offline })
	for i, portion := range r.Portions(live) {
		b := m.index.Find(live[i].ID)
		measure.Portion[b], measure.Capacity[b] = portion, r.Capacity(live[i]).Value
	}
	return measure, nil
}

func (m *model) loadShortfall(miss balance.Miss, r plan.Resource) plan.Shortfall {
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
	case balance.Rule:
		s.Cause, why = plan.CauseRule, fmt.Sprintf("the rules do not let broker %d lead its share; widen the leader sets that concern it", culprit)
	case balance.TooSmall:
		return plan.Shortfall{Cause: plan.CauseCapacity, Detail: fmt.Sprintf(
			"the cluster is too small for its %s: broker %d and those that share its load must carry %s and can carry %s; add brokers, or larger ones",
			r.Name, id, r.Unit.Format(miss.Load), r.Unit.Format(miss.Capacity))}
	case balance.Budget:
		s.Cause, why = plan.CauseBudget, "the budget leaves the rest for a later plan"
	}
	name := r.Name
	if r.Aim == plan.ByTraffic {
		name = "leader traffic"
	}
	s.Detail = miss.Describe(fmt.Sprint("broker ", id), name) + ": " + why
	return s
}
