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
	replicas := map[*host][]move{}
	hs.each(func(r move) {
		if r.host.disks.VolumeOf(r.from) >= 0 {
			replicas[r.host] = append(replicas[r.host], r)
		}
	})
	// Brokers share nothing but the budget, and are solved faster one at a time.
	m := hs.model(chosen, replicas, selected, opts.Tolerance)
	result := balance.Result{Layout: solver.Layout{Start: m.Home.Start}}
	var volumes int32
	for _, h := range chosen {
		one := hs.model([]*host{h}, replicas, selected, opts.Tolerance)
		r := one.solve(hs.ceiling == 0)
		for _, miss := range r.Misses {
			miss.Broker, miss.Culprit, miss.Partition = volumes+miss.Broker, volumes+miss.Culprit, int32(len(result.Layout.At))+miss.Partition
			result.Misses = append(result.Misses, miss)
		}
		for _, v := range r.Layout.At {
			result.Layout.At = append(result.Layout.At, volumes+v)
		}
		for _, b := range one.Brokers {
			m.Brokers[volumes].Room = b.Room
			volumes++
		}
		result.Bound += r.Bound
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

func (hs *hosts) model(chosen []*host, replicas map[*host][]move, selected map[string]bool, tolerance float64) *model {
	n := 0
	for _, h := range chosen {
		n += len(replicas[h])
	}
	m := &model{book: hs.book, replicas: make([]move, 0, n)}
	m.Home, m.Size, m.Fixed, m.Topic = solver.NewLayout(n, n), make([]int64, 0, n), make([]bool, 0, n), make([]int32, n)
	var fill balance.Measure
	for pool, h := range chosen {
		m.replicas = append(m.replicas, replicas[h]...)
		for _, r := range replicas[h] {
			m.Size, m.Fixed = append(m.Size, r.size()), append(m.Fixed, !selected[r.partition.Topic] || r.busy())
			m.Home.At = append(m.Home.At, int32(len(m.volumes)+h.disks.VolumeOf(r.from)))
			m.Home.End()
		}
		for i, v := range h.disks.Volumes() {
			b := solver.Broker{Pool: int32(pool), Room: v.Room}
			if !v.Open || hs.book.Receives(h.ID).Refused() {
				b.Role = solver.Closed
			}
			m.volumes, m.Brokers = append(m.volumes, volume{v, h, i}), append(m.Brokers, b)
			fill.Portion, fill.Base = append(fill.Portion, float64(max(1, v.Total))), append(fill.Base, float64(v.Other))
		}
	}
	fill.Load = balance.Sizes(&m.Model)
	m.Racks, m.Start, m.Measures, m.LeastBytes, m.Tolerance = 1, m.Home, []balance.Measure{fill}, true, cmp.Or(tolerance, plan.DefaultTolerance)
	return m
}

// solve balances the volumes of one broker. If preferDefault is set, it fills none
// beyond the default ceiling, unless the broker would then stay both uneven and
// with a volume above that ceiling.
func (m *model) solve(preferDefault bool) balance.Result {
	under := m.volumes[0].host.disks.Under(plan.DefaultDiskFill).Volumes()
	exceeds := func(r balance.Result, allowed []int64) bool {
		for i, stored := range m.Stored(r.Layout) {
			if stored > max(under[i].Room, allowed[i]) {
				return true
			}
		}
		return false
	}
	whole := m.Solve()
	if !preferDefault || !exceeds(whole, m.Stored(m.Home)) {
		return whole
	}
	capped := *m
	capped.Brokers = slices.Clone(m.Brokers)
	for i, v := range under {
		capped.Brokers[i].Room = v.Room
	}
	r := capped.Solve()
	if len(r.Misses) > 0 && exceeds(r, make([]int64, len(under))) {
		return whole
	}
	m.Brokers = capped.Brokers
	return r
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
