package logdir

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/kmove/kmove/internal/rules"
	"github.com/kmove/kmove/internal/solver"
	"github.com/kmove/kmove/internal/solver/balance"
	"github.com/kmove/kmove/plan"
)

// model is the solver's view of one or more brokers: each broker is a pool, each
// volume a broker, and each replica a partition.
type model struct {
	balance.Problem
	hosts   *hosts
	volumes []volume
	// replicas gives the place of each replica's partition in hosts.partitions.
	replicas []int32
}

// volume is a volume of a host, with the number that it has there.
type volume struct {
	rules.Volume
	host   *host
	number int
}

// models returns a model of each of the chosen brokers.
func (hs *hosts) models(chosen []*host, selected map[string]bool, tolerance float64) []*model {
	models, byID := make([]*model, len(chosen)), make(map[int32]*model, len(chosen))
	for i, h := range chosen {
		models[i] = &model{hosts: hs}
		byID[h.ID] = models[i]
		for number, v := range h.disks.Volumes() {
			b := solver.Broker{Room: v.Room}
			if !v.Open || hs.book.Receives(h.ID).Refused() {
				b.Role = solver.Closed
			}
			models[i].volumes, models[i].Brokers = append(models[i].volumes, volume{v, h, number}), append(models[i].Brokers, b)
		}
	}
	for i, p := range hs.partitions {
		inScope := selected[p.Topic]
		for _, id := range p.Replicas {
			m := byID[id]
			if m == nil || slices.Contains(p.Removing, id) {
				continue
			}
			r := m.volumes[0].host.replica(p)
			if v := r.host.disks.VolumeOf(r.from); v >= 0 {
				m.replicas, m.Home.At = append(m.replicas, int32(i)), append(m.Home.At, int32(v))
				m.Size, m.Fixed = append(m.Size, r.size()), append(m.Fixed, !inScope || r.busy())
			}
		}
	}
	for _, m := range models {
		m.pose(tolerance)
	}
	return models
}

// pose fills in the rest of the problem, once the volumes and replicas are listed.
func (m *model) pose(tolerance float64) {
	m.Home.Start, m.Topic = make([]int32, len(m.replicas)+1), make([]int32, len(m.replicas))
	for i := range m.Home.Start {
		m.Home.Start[i] = int32(i)
	}
	fill := balance.Measure{Load: balance.Sizes(&m.Model)}
	for _, v := range m.volumes {
		fill.Portion, fill.Base = append(fill.Portion, float64(max(1, v.Total))), append(fill.Base, float64(v.Other))
	}
	m.Racks, m.Start, m.Measures, m.LeastBytes, m.Tolerance = 1, m.Home, []balance.Measure{fill}, true, tolerance
}

// join returns one model of all the brokers, and their layouts as one result.
func join(models []*model, results []balance.Result) (*model, balance.Result) {
	all := &model{hosts: models[0].hosts}
	var r balance.Result
	for pool, m := range models {
		first := int32(len(all.volumes))
		for i, home := range m.Home.At {
			all.Home.At, r.Layout.At = append(all.Home.At, first+home), append(r.Layout.At, first+results[pool].Layout.At[i])
		}
		for _, b := range m.Brokers {
			b.Pool = int32(pool)
			all.Brokers = append(all.Brokers, b)
		}
		all.volumes, all.replicas = append(all.volumes, m.volumes...), append(all.replicas, m.replicas...)
		all.Size, all.Fixed = append(all.Size, m.Size...), append(all.Fixed, m.Fixed...)
	}
	all.pose(models[0].Tolerance)
	r.Layout.Start = all.Home.Start
	return all, r
}

// moves returns the moves that the results make, in the order of their partitions.
func (hs *hosts) moves(models []*model, results []balance.Result) []move {
	type arrival struct {
		partition int32
		volume    *volume
	}
	var arrivals []arrival
	for i, m := range models {
		for r, v := range results[i].Layout.At {
			if v != m.Home.At[r] {
				arrivals = append(arrivals, arrival{m.replicas[r], &m.volumes[v]})
			}
		}
	}
	slices.SortFunc(arrivals, func(a, b arrival) int { return cmp.Compare(a.partition, b.partition) })
	moves := make([]move, len(arrivals))
	for i, a := range arrivals {
		r := a.volume.host.replica(hs.partitions[a.partition])
		r.to = r.host.disks.DirOn(a.volume.number)
		moves[i] = r.make()
	}
	return moves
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
		why = fmt.Sprintf("%v alone is more than the share of %s", m.hosts.partitions[m.replicas[miss.Partition]].ID(), culprit)
	case balance.Fixed:
		cause, why = plan.CauseScope, fmt.Sprintf("too much of what would even out %s is out of scope, in mid-move or not Kafka's", culprit)
	case balance.Closed:
		id := missed.host.ID
		r := cmp.Or(m.hosts.book.Receives(id), m.hosts.book.DirReceives(id, culprit), rules.Refusal{Cause: rules.CauseBarred, Broker: id, Reason: "has no capacity in " + culprit})
		cause, why = plan.Cause(r.Cause), r.String()
	case balance.Full:
		cause, why = plan.CauseDiskFull, culprit+" has reached the ceiling"
	case balance.Budget:
		cause, why = plan.CauseBudget, "the budget ran out"
	}
	return shortfall(cause, missed.host.ID, "%s: %s", miss.Describe(missed.Dir, "bytes"), why)
}
