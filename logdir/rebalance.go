package logdir

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"github.com/kmove/kmove/internal/solver"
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
	// MaxDiskFill is the share of a volume that the moves may fill. Zero means
	// all of it.
	MaxDiskFill float64
}

// Rebalance returns the plan that makes each broker's volumes equally full within
// the tolerance, copying close to the least bytes. Where the tolerance cannot be
// met it makes the moves that are worth their cost, and lists shortfalls.
//
// It needs the size and the dir of every replica on the brokers that have
// several volumes. If a broker's capacities are all unknown, they count as equal.
func Rebalance(c plan.Cluster, opts Options) (plan.Plan, error) {
	d, err := newDisks(c, opts.MaxDiskFill)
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
	out := plan.Plan{MaxDiskFill: opts.MaxDiskFill}
	hosts, err := d.balanced(opts.Brokers)
	if err != nil {
		return plan.Plan{}, err
	}
	hosts = slices.DeleteFunc(hosts, func(h *host) bool {
		if why := h.broken(); why != "" {
			out.Shortfalls = append(out.Shortfalls, shortfall(plan.CauseOffline, h.ID, "%s", why))
		}
		return h.broken() != ""
	})
	m := d.model(hosts, selected)
	m.Tolerance = cmp.Or(opts.Tolerance, plan.DefaultTolerance)
	result := m.Solve()
	if budget := limits(opts.Budget); !m.Fits(result, budget) {
		result = m.SolveWithin(budget, result)
	}
	var moves []move
	for i, number := range result.Layout.At {
		if number != m.Home.At[i] {
			r := m.replicas[i]
			r.send(m.volumes[number].inlet())
			moves = append(moves, r)
		}
	}
	for _, miss := range result.Misses {
		out.Shortfalls = append(out.Shortfalls, m.shortfall(miss))
	}
	out.Changes, out.Bound.Bytes = changes(moves), plan.Bytes(result.Bound)
	return out.For(c), nil
}

// balanced returns those of the brokers that have anything to balance.
func (d *disks) balanced(ids []int32) ([]*host, error) {
	all := len(ids) == 0
	if all {
		ids = slices.Collect(maps.Keys(d.hosts))
	}
	var hosts []*host
	var errs []error
	described := false
	for _, id := range slices.Compact(slices.Sorted(slices.Values(ids))) {
		h, err := d.host(id)
		switch {
		case err != nil && all:
			continue
		case err != nil:
			errs = append(errs, err)
			continue
		case len(h.LogDirs) == 0 && !all:
			errs = append(errs, brokerError(id, "%w: its log dirs are unknown; take a snapshot that has them", plan.ErrMissingData))
		case len(h.volumes) > 1 && h.broken() != "":
			hosts = append(hosts, h)
		case len(h.volumes) > 1:
			hosts, errs = append(hosts, h), append(errs, h.mapped())
		}
		described = described || len(h.LogDirs) > 0
	}
	if all && !described && len(d.order) > 0 {
		return nil, fmt.Errorf("%w: no live broker's log dirs are known; take a snapshot that has them", plan.ErrMissingData)
	}
	return hosts, first(errs)
}

// model is the solver's view: each broker a pool, each volume a broker, and
// each replica a partition.
type model struct {
	balance.Problem
	hosts    []*host
	volumes  []*volume
	replicas []move
}

func (d *disks) model(hosts []*host, selected map[string]bool) *model {
	m := &model{hosts: hosts}
	var fill balance.Measure
	included, replicas := map[*host]bool{}, 0
	for i, h := range hosts {
		included[h] = true
		for _, v := range h.volumes {
			b := solver.Broker{Pool: int32(i), Room: int64(v.room(d.ceiling))}
			if v.inlet() == nil {
				b.Role = solver.Closed
			}
			v.number = int32(len(m.volumes))
			m.volumes, m.Brokers = append(m.volumes, v), append(m.Brokers, b)
			fill.Portion, fill.Base = append(fill.Portion, v.capacity()), append(fill.Base, float64(v.other))
		}
		for _, in := range h.dirs {
			replicas += in.replicas
		}
	}
	m.Home, m.replicas = solver.NewLayout(replicas, replicas), make([]move, 0, replicas)
	m.Size, m.Fixed, m.Topic = make([]int64, 0, replicas), make([]bool, 0, replicas), make([]int32, replicas)
	d.each(func(p *plan.Partition, h *host, in *dir) {
		if included[h] && in != nil {
			m.replicas = append(m.replicas, move{partition: p, host: h, from: in})
			m.Size, m.Fixed = append(m.Size, int64(p.Size.Value)), append(m.Fixed, !selected[p.Topic] || busy(p, h.ID))
			m.Home.At = append(m.Home.At, in.volume.number)
			m.Home.End()
		}
	})
	fill.Load = balance.Sizes(&m.Model)
	m.Racks, m.Start, m.Measures, m.LeastBytes = 1, m.Home, []balance.Measure{fill}, true
	return m
}

func (m *model) shortfall(miss balance.Miss) plan.Shortfall {
	culprit := m.volumes[miss.Culprit].dirs[0].path
	cause, why := plan.CauseTooLarge, "its replicas are too few or too large to do better"
	switch miss.Cause {
	case balance.Huge:
		why = fmt.Sprintf("%v alone is more than the share of %s", m.replicas[miss.Partition].partition.ID(), culprit)
	case balance.Fixed:
		cause, why = plan.CauseScope, fmt.Sprintf("too much of what would even out %s is out of scope, in mid-move or not Kafka's", culprit)
	case balance.Closed:
		cause, why = plan.CauseBarred, culprit+" is cordoned"
	case balance.Full:
		cause, why = plan.CauseDiskFull, culprit+" has reached the ceiling"
	case balance.Budget:
		cause, why = plan.CauseBudget, "the budget ran out"
	}
	return shortfall(cause, m.hosts[m.Brokers[miss.Broker].Pool].ID, "%s: %s", miss.Describe(m.volumes[miss.Broker].dirs[0].path, "bytes"), why)
}
