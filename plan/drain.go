package plan

import (
	"fmt"
	"maps"
	"slices"

	"github.com/kmove/kmove/internal/solver"
	"github.com/kmove/kmove/internal/solver/flow"
)

// DrainOptions says what [Drain] should do.
type DrainOptions struct {
	// Brokers lists those to empty. They may be offline, or gone from the cluster.
	Brokers []int32
	// Barred, MaxDiskFill and IgnoreRacks are as in [Options].
	Barred      []int32
	MaxDiskFill float64
	IgnoreRacks bool
}

// Drain plans to empty brokers of every topic, the internal ones included. It
// copies only what they hold, to where it best spreads each partition over racks
// and then evens out counts, topics and bytes. It evens out preferred leaders by
// reordering only the partitions that it touches.
//
// A replica that cannot go is a [Shortfall]: it is in mid-move, has no leader to
// copy from, is hidden from the caller, fits on no disk, or its partition stays
// on a cordoned broker.
func Drain(c Cluster, opts DrainOptions) (Plan, error) {
	if len(opts.Brokers) == 0 {
		return Plan{}, fmt.Errorf("%w: no broker to drain; name at least one", ErrInvalid)
	}
	m, err := newModel(c, rules{leaving: opts.Brokers, barred: opts.Barred, maxDiskFill: opts.MaxDiskFill, ignoreRacks: opts.IgnoreRacks})
	if err != nil {
		return Plan{}, err
	}
	if err := m.enoughBrokers(m.factor); err != nil {
		return Plan{}, err
	}
	layout := flow.Fill(&m.Model, m.factor).Layout
	for rest, again := m.strand(layout); again; rest, again = rest.strand(layout) {
		layout = flow.Fill(&rest.Model, m.factor).Layout
	}
	p := m.drained(layout)
	untouched := make([]bool, layout.Len())
	for part := range int32(layout.Len()) {
		untouched[part] = slices.Equal(layout.Of(part), m.Home.Of(part))
	}
	m.evenLeaders(&p, layout, untouched, Optional[int]{})
	return m.finish(p, layout, because(ReasonDrain)), nil
}

// drained starts the plan that empties the leaving brokers as l does. Its bound
// is what they hold, of the partitions that can be moved off them.
func (m *model) drained(l solver.Layout) Plan {
	p := Plan{Drained: slices.Sorted(slices.Values(m.leaving)), Shortfalls: m.unmoved(m.mustLeave)}
	for part := range int32(l.Len()) {
		home := m.Home.Of(part)
		switch n := m.onLeaving(home); {
		case n == 0 || m.Fixed[part]:
		case m.onLeaving(l.Of(part)) > 0:
			p.Shortfalls = append(p.Shortfalls, m.doesNotFit(part))
		default:
			p.Bound.Moves += n
			p.Bound.Bytes += Bytes(n) * Bytes(m.Size[part])
			p.Bound.LeaderChanges += m.onLeaving(home[:1])
		}
	}
	hidden := map[int32]int{}
	for _, h := range m.cluster.Hidden {
		hidden[h.Broker]++
	}
	for _, id := range p.Drained {
		if n := hidden[id]; n > 0 {
			p.Shortfalls = append(p.Shortfalls, Shortfall{Cause: CauseHidden, Broker: Known(id), Detail: fmt.Sprintf(
				"broker %d keeps %s of topics that you may not describe; get the Describe permission on them, then plan again", id, plural(n, "replica"))})
		}
	}
	return p
}

func (m *model) doesNotFit(p int32) Shortfall {
	return m.shortfall(p, CauseDiskFull, fmt.Sprintf(
		"needs %v that no suitable broker has under the disk ceiling; add disks or brokers, or raise the ceiling", Bytes(m.Size[p])))
}

// ReplaceOptions says what [Replace] should do.
type ReplaceOptions struct {
	// Successors maps each broker to empty, live or not, to its successor.
	Successors map[int32]int32
	// MaxDiskFill is as in [Options].
	MaxDiskFill float64
	// IgnoreRacks allows a successor that spreads partitions over fewer racks.
	IgnoreRacks bool
}

// Replace plans to hand each replica of a broker to its successor, in the same
// place of the replica list. What cannot go is a [Shortfall], as for [Drain].
func Replace(c Cluster, opts ReplaceOptions) (Plan, error) {
	if len(opts.Successors) == 0 {
		return Plan{}, fmt.Errorf("%w: no broker to replace; name at least one, with its successor", ErrInvalid)
	}
	m, err := newModel(c, rules{leaving: slices.Sorted(maps.Keys(opts.Successors)), maxDiskFill: opts.MaxDiskFill, ignoreRacks: opts.IgnoreRacks})
	if err != nil {
		return Plan{}, err
	}
	heirs, err := m.successors(opts.Successors)
	if err != nil {
		return Plan{}, err
	}
	var f faults
	layout, stored := m.Home.Clone(), m.Stored(m.Home)
	for p := range int32(layout.Len()) {
		if m.Fixed[p] || !m.mustLeave(p) {
			continue
		}
		replicas := layout.Of(p)
		f.partition(m.partition(p).ID(), m.succeed(replicas, m.Home.Of(p), heirs))
		// A partition goes whole or not at all, so that its racks stay as checked.
		if slices.ContainsFunc(m.Home.Of(p), func(b int32) bool {
			return heirs[b] != b && m.Size[p] > m.Brokers[heirs[b]].Room-stored[heirs[b]]
		}) {
			copy(replicas, m.Home.Of(p))
		}
		for i, b := range m.Home.Of(p) {
			stored[b] -= m.Size[p]
			stored[replicas[i]] += m.Size[p]
		}
	}
	if err := f.err(); err != nil {
		return Plan{}, err
	}
	return m.finish(m.drained(layout), layout, because(ReasonReplace)), nil
}

// successors returns the broker that holds each broker's replicas afterwards.
func (m *model) successors(ids map[int32]int32) ([]int32, error) {
	heirs := make([]int32, len(m.Brokers))
	for b := range heirs {
		heirs[b] = int32(b)
	}
	var f faults
	for _, old := range m.leaving {
		heir := m.index.Find(ids[old])
		switch {
		case heir < 0:
			f.broker(ids[old], errNoBroker())
		case m.Brokers[heir].Role == solver.Leaving:
			f.broker(ids[old], fmt.Errorf("%w: it is both replaced and the successor of broker %d; name another", ErrInvalid, old))
		case m.Brokers[heir].Role != solver.Open:
			f.broker(ids[old], fmt.Errorf("%w: it is offline or cordoned, and cannot succeed broker %d; name another", ErrImpossible, old))
		default:
			heirs[m.index.Find(old)] = heir
		}
	}
	return heirs, f.err()
}

// succeed sets replicas to the heirs of home, and reports what is wrong with them.
func (m *model) succeed(replicas, home, heirs []int32) error {
	for i, b := range home {
		if replicas[i] = heirs[b]; slices.Contains(replicas[:i], heirs[b]) {
			return fmt.Errorf("%w: broker %d would hold it twice; name another successor, or drain instead", ErrImpossible, m.brokers[heirs[b]].ID)
		}
	}
	for i, b := range replicas {
		if b != home[i] && m.Crowding(replicas) > m.Crowding(home) && m.crowds(replicas, i) {
			return fmt.Errorf("%w: broker %d would be one more replica in rack %q; name a successor in another rack, drain instead, or ignore racks",
				ErrImpossible, m.brokers[b].ID, m.brokers[b].Rack)
		}
	}
	return nil
}
