package leader

import (
	"cmp"
	"fmt"

	"github.com/kmove/kmove/internal/solver"
	"github.com/kmove/kmove/internal/solver/balance"
	"github.com/kmove/kmove/internal/solver/flow"
	"github.com/kmove/kmove/plan"
)

// Options says what [Rebalance] should do. The zero value evens out the leaders
// of every topic.
type Options struct {
	Topics plan.Scope
	// Balance defaults to [plan.ByCount] and [plan.ByTopics]. It cannot include
	// [plan.ByBytes], which no leader changes.
	Balance plan.Aim
	// Tolerance applies to [plan.ByTraffic]. Zero means [plan.DefaultTolerance].
	Tolerance float64
	// Budget limits leader changes. Its other limits are always met.
	Budget plan.Budget
}

func (o Options) validate() error {
	if all := plan.ByCount | plan.ByTopics | loadAims(); !all.Has(o.Balance) {
		return fmt.Errorf("%w: leaders can be balanced by %v, and not by %q", plan.ErrInvalid, all, o.Balance)
	}
	if err := balance.CheckTolerance(o.Tolerance); err != nil {
		return fmt.Errorf("%w: %w", plan.ErrInvalid, err)
	}
	return o.Budget.Validate()
}

// Rebalance plans to even out preferred leaders by reordering replicas. By count
// and by topics it is exactly optimal, first in evenness and then in changes,
// and Bound.LeaderChanges is the proof. By traffic it searches for the fewest
// changes that take what each broker leads within the tolerance of its share.
//
// A partition whose first replica is offline keeps its order, since that broker
// may be back soon; [Demote] overrules that. So does one on a cordoned broker,
// which Kafka refuses to reorder. Rebalance does not elect a replica that stays
// first: follow it with [Elect] for those.
func Rebalance(c plan.Cluster, opts Options) (plan.Plan, error) {
	if err := opts.validate(); err != nil {
		return plan.Plan{}, err
	}
	m, err := newModel(c, opts.Topics)
	if err != nil {
		return plan.Plan{}, err
	}
	aim := cmp.Or(opts.Balance, plan.ByCount|plan.ByTopics)
	budget := int64(solver.NoLimit)
	if limit := opts.Budget.LeaderChanges; limit.Known {
		budget = int64(limit.Value)
	}
	aims := flow.Aims{Count: aim.Has(plan.ByCount), Topics: aim.Has(plan.ByTopics)}
	r := flow.Leaders(&m.Model, m.costless, aims, budget)
	var misses []plan.Shortfall
	if aim&loadAims() != 0 {
		if misses, err = m.balanceLoads(&r, aim, cmp.Or(opts.Tolerance, plan.DefaultTolerance), budget); err != nil {
			return plan.Plan{}, err
		}
	}
	p := plan.Plan{Changes: m.changes(r.Picked), Bound: plan.Cost{LeaderChanges: r.Bound}}
	if r.Left > 0 {
		p.Shortfalls = append(p.Shortfalls, plan.Shortfall{
			Cause: plan.CauseBudget, Detail: fmt.Sprintf("the budget leaves %d of the leader changes for a later plan", r.Left),
		})
	} else if aim.Has(plan.ByCount) {
		p.Shortfalls = m.uneven(r.Picked)
	}
	p.Shortfalls = append(p.Shortfalls, misses...)
	return p.For(c), nil
}

// uneven explains why live brokers differ by more than one leader, if they do.
func (m *model) uneven(picked []int32) []plan.Shortfall {
	counts := m.Counts(solver.Layout{At: picked})
	least, most := -1, -1
	for b, n := range counts {
		if m.Brokers[b].Role != solver.Open {
			continue
		}
		if least < 0 || n < counts[least] {
			least = b
		}
		if most < 0 || n > counts[most] {
			most = b
		}
	}
	if least < 0 || counts[most]-counts[least] <= 1 {
		return nil
	}
	cause, why := plan.CauseOutOfSync, "too few partitions in scope have replicas in sync where leaders are short; move replicas first"
	if m.cordoned != nil {
		cause, why = plan.CauseBarred, fmt.Sprintf("Kafka refuses to reorder the partitions on cordoned broker %d; lift the cordon, or drain that broker", m.cordoned[0])
	}
	return []plan.Shortfall{{Cause: cause, Broker: plan.Known(m.index.IDs[least]), Detail: fmt.Sprintf(
		"broker %d leads %d and broker %d leads %d, since %s", m.index.IDs[least], counts[least], m.index.IDs[most], counts[most], why)}}
}
