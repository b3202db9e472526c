package logdir

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"github.com/kmove/kmove/internal/solver/balance"
	"github.com/kmove/kmove/plan"
)

// Options says what [Rebalance] should do. The zero value balances every topic
// on every live broker.
type Options struct {
	// Brokers lists those whose disks to balance. Empty means all.
	Brokers []int32
	Topics  plan.Scope
	// Tolerance is how far a volume's fill may lie from that of its whole
	// broker, as a fraction of the latter. Zero means [plan.DefaultTolerance].
	Tolerance float64
	// Budget goes to the volumes that lie furthest out. Moves counts disk moves.
	Budget plan.Budget
	// MaxDiskFill is as in [plan.Options].
	MaxDiskFill float64
}

// Rebalance returns the plan that makes each broker's volumes equally full within
// the tolerance, copying close to the least bytes. Where the tolerance cannot be
// met it makes the moves that are worth their cost, and lists shortfalls.
//
// It needs the size and the dir of every replica on the brokers that have
// several volumes. If a broker's capacities are all unknown, they count as equal.
func Rebalance(c plan.Cluster, opts Options) (plan.Plan, error) {
	hs, err := newHosts(c, opts.MaxDiskFill)
	if err != nil {
		return plan.Plan{}, err
	}
	selected, err := opts.Topics.Select(c)
	if err = cmp.Or(err, opts.Budget.Validate()); err != nil {
		return plan.Plan{}, err
	}
	if err := balance.CheckTolerance(opts.Tolerance); err != nil {
		return plan.Plan{}, fmt.Errorf("%w: %w", plan.ErrInvalid, err)
	}
	out := plan.Plan{MaxDiskFill: hs.ceiling}
	chosen, err := hs.balanced(opts.Brokers)
	if err != nil {
		return plan.Plan{}, err
	}
	chosen = slices.DeleteFunc(chosen, func(h *host) bool {
		if why := h.broken(); why != "" {
			out.Shortfalls = append(out.Shortfalls, shortfall(plan.CauseOffline, h.ID, "%s", why))
		}
		return h.broken() != ""
	})
	models := hs.models(chosen, selected, cmp.Or(opts.Tolerance, plan.DefaultTolerance))
	results := make([]balance.Result, len(models))
	for i, m := range models {
		results[i] = m.solve(hs.ceiling == 0)
	}
	// Brokers share nothing but the budget.
	if opts.Budget != (plan.Budget{}) && len(models) > 0 {
		m, r := join(models, results)
		if budget := limits(opts.Budget); !m.Fits(r, budget) {
			models, results = []*model{m}, []balance.Result{m.SolveWithin(budget, r)}
		}
	}
	for i, m := range models {
		for _, miss := range results[i].Misses {
			out.Shortfalls = append(out.Shortfalls, m.shortfall(miss))
		}
		out.Bound.Bytes += plan.Bytes(results[i].Bound)
	}
	out.Changes = changes(hs.moves(models, results))
	return out.For(c), nil
}

// balanced returns those of the brokers that have anything to balance.
func (hs *hosts) balanced(ids []int32) ([]*host, error) {
	all := len(ids) == 0
	if all {
		ids = slices.Collect(maps.Keys(hs.byID))
	}
	var chosen []*host
	var errs []error
	described := false
	for _, id := range slices.Compact(slices.Sorted(slices.Values(ids))) {
		h, err := hs.live(id)
		switch {
		case err != nil && all:
			continue
		case err != nil:
			errs = append(errs, err)
			continue
		case len(h.LogDirs) == 0 && !all:
			errs = append(errs, brokerError(id, "%w: its log dirs are unknown; take a snapshot that has them", plan.ErrMissingData))
		case len(h.disks.Volumes()) > 1 && h.broken() != "":
			chosen = append(chosen, h)
		case len(h.disks.Volumes()) > 1:
			chosen, errs = append(chosen, h), append(errs, h.mapped())
		}
		described = described || len(h.LogDirs) > 0
	}
	if all && !described && len(hs.partitions) > 0 {
		return nil, fmt.Errorf("%w: no live broker's log dirs are known; take a snapshot that has them", plan.ErrMissingData)
	}
	return chosen, first(errs)
}
