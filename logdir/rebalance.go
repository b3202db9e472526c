package logdir

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"github.com/kmove/kmove/internal/rules"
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
	m := hs.model(chosen, selected)
	m.Tolerance = cmp.Or(opts.Tolerance, plan.DefaultTolerance)
	result := m.Solve()
	if hs.ceiling == 0 {
		result = m.preferDefaultCeiling(result)
	}
	if budget := limits(opts.Budget); !m.Fits(result, budget) {
		result = m.SolveWithin(budget, result)
	}
	var moves []move
	for i, number := range result.Layout.At {
		if number != m.Home.At[i] {
			r := m.replicas[i]
			r.to = r.host.disks.DirOn(m.volumes[number].number)
			moves = append(moves, r.make())
		}
	}
	for _, miss := range result.Misses {
		out.Shortfalls = append(out.Shortfalls, m.shortfall(miss))
	}
	out.Changes, out.Bound.Bytes = changes(moves), plan.Bytes(result.Bound)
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

// model is the solver's view: each broker a pool, each volume a broker, and
// each replica a partition.
type model struct {
	balance.Problem
	book     *rules.Book
	volumes  []volume
	replicas []move
}

// volume is a volume of a host, with the number that it has there.
type volume struct {
	rules.Volume
	host   *host
	number int
}

func (hs *hosts) model(chosen []*host, selected map[string]bool) *model {
	m := &model{book: hs.book}
	var fill balance.Measure
	firstVolume := map[*host]int{}
	for pool, h := range chosen {
		firstVolume[h] = len(m.volumes)
		for i, v := range h.disks.Volumes() {
			b := solver.Broker{Pool: int32(pool), Room: v.Room}
			if !v.Open || hs.book.Receives(h.ID).Refused() {
				b.Role = solver.Closed
			}
			m.volumes, m.Brokers = append(m.volumes, volume{v, h, i}), append(m.Brokers, b)
			fill.Portion, fill.Base = append(fill.Portion, float64(max(1, v.Total))), append(fill.Base, float64(v.Other))
		}
	}
	n := 0
	for _, p := range hs.partitions {
		n += len(p.Replicas)
	}
	m.Home, m.replicas, m.Size, m.Fixed = solver.NewLayout(n, n), make([]move, 0, n), make([]int64, 0, n), make([]bool, 0, n)
	hs.each(func(r move) {
		offset, ok := firstVolume[r.host]
		if v := r.host.disks.VolumeOf(r.from); ok && v >= 0 {
			m.replicas = append(m.replicas, r)
			m.Size, m.Fixed = append(m.Size, r.size()), append(m.Fixed, !selected[r.partition.Topic] || r.busy())
			m.Home.At = append(m.Home.At, int32(offset+v))
			m.Home.End()
		}
	})
	m.Topic = make([]int32, len(m.Size))
	fill.Load = balance.Sizes(&m.Model)
	m.Racks, m.Start, m.Measures, m.LeastBytes = 1, m.Home, []balance.Measure{fill}, true
	return m
}

// preferDefaultCeiling solves again if a result fills volumes beyond the default
// ceiling. A broker goes beyond it after all if it is otherwise left both uneven
// and with a volume above the ceiling.
func (m *model) preferDefaultCeiling(result balance.Result) balance.Result {
	rooms := make([]int64, len(m.volumes))
	for i, v := range m.volumes {
		rooms[i] = v.host.disks.Under(plan.DefaultDiskFill).Volumes()[v.number].Room
	}
	capped, before := map[*host]bool{}, m.Stored(m.Home)
	solve := func() balance.Result {
		for i, v := range m.volumes {
			if m.Brokers[i].Room = v.Room; capped[v.host] {
				m.Brokers[i].Room = rooms[i]
			}
		}
		return m.Solve()
	}
	for i, stored := range m.Stored(result.Layout) {
		if stored > max(before[i], rooms[i]) {
			capped[m.volumes[i].host] = true
		}
	}
	tried := len(capped)
	if tried == 0 {
		return result
	}
	under := solve()
	for i, stored := range m.Stored(under.Layout) {
		h := m.volumes[i].host
		if stored > rooms[i] && slices.ContainsFunc(under.Misses, func(miss balance.Miss) bool { return m.volumes[miss.Broker].host == h }) {
			delete(capped, h)
		}
	}
	if len(capped) < tried {
		return solve()
	}
	return under
}

func (m *model) shortfall(miss balance.Miss) plan.Shortfall {
	missed, culprit := m.volumes[miss.Broker], m.volumes[miss.Culprit].Dir
	cause, why := plan.CauseTooLarge, "its replicas are too few or too large to do better"
	switch miss.Cause {
	case balance.Huge:
		why = fmt.Sprintf("%v alone is more than the share of %s", m.replicas[miss.Partition].partition.ID(), culprit)
	case balance.Fixed:
		cause, why = plan.CauseScope, fmt.Sprintf("too much of what would even out %s is out of scope, in mid-move or not Kafka's", culprit)
	case balance.Closed:
		id := missed.host.ID
		r := cmp.Or(m.book.Receives(id), m.book.DirReceives(id, culprit), rules.Refusal{Cause: rules.CauseBarred, Broker: id, Reason: "has no capacity in " + culprit})
		cause, why = plan.Cause(r.Cause), r.String()
	case balance.Full:
		cause, why = plan.CauseDiskFull, culprit+" has reached the ceiling"
	case balance.Budget:
		cause, why = plan.CauseBudget, "the budget ran out"
	}
	return shortfall(cause, missed.host.ID, "%s: %s", miss.Describe(missed.Dir, "bytes"), why)
}
