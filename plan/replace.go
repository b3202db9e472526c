package plan

import (
	"fmt"
	"maps"
	"slices"

	"github.com/kmove/kmove/internal/rules"
)

// ReplaceOptions says what [Replace] should do.
type ReplaceOptions struct {
	// Successors maps each broker to empty, live or not, to its successor.
	Successors map[int32]int32
	// MaxDiskFill is as in [Options].
	MaxDiskFill float64
	// IgnoreRacks allows a successor that spreads partitions over fewer racks.
	IgnoreRacks bool
	// Redirect is as in [Options].
	Redirect bool
}

// Replace plans to hand each replica of a broker to its successor, in the same
// place of the replica list unless the rules do not let the successor lead. What
// cannot go is a [Shortfall], as for [Drain], and so is a partition that would
// keep an offline replica.
func Replace(c Cluster, opts ReplaceOptions) (Plan, error) {
	if len(opts.Successors) == 0 {
		return Plan{}, fmt.Errorf("%w: no broker to replace; name at least one, with its successor", ErrInvalid)
	}
	return redirection{on: opts.Redirect, planner: opts.replace}.plan(c)
}

func (o ReplaceOptions) replace(c Cluster) (Plan, error) {
	m, err := newModel(c, request{leaving: slices.Sorted(maps.Keys(o.Successors)), maxDiskFill: o.MaxDiskFill, ignoreRacks: o.IgnoreRacks})
	if err != nil {
		return Plan{}, err
	}
	heirs, err := m.successors(o.Successors)
	if err != nil {
		return Plan{}, err
	}
	var f faults
	var proposals []proposal
	layout := m.Home.Clone()
	for p := range int32(layout.Len()) {
		if m.Fixed[p] || !m.mustLeave(p) {
			continue
		}
		to := layout.Of(p)
		f.partition(m.partition(p).ID(), m.succeed(p, to, heirs))
		if i := slices.IndexFunc(to, func(b int32) bool { return m.lost(p, b) }); i >= 0 {
			m.Fixed[p], m.blocked[m.order[p]] = true, rules.Refusal{Cause: rules.CauseOffline, Broker: m.brokers[to[i]].ID,
				Reason: "would keep an offline replica, which Kafka may wait for; replace that broker too, or heal the partition"}
		} else {
			proposals = append(proposals, proposal{partition: p, to: to})
		}
	}
	if err := f.err(); err != nil {
		return Plan{}, err
	}
	// A partition goes whole or not at all, so that its racks stay as checked.
	pl := m.newPlacing(m.mustLeave)
	pl.accept(proposals)
	for p := range int32(layout.Len()) {
		if pl.pending[p] || m.Fixed[p] {
			copy(layout.Of(p), m.Home.Of(p))
		}
	}
	pl.layout = layout
	return pl.finish(m.drained(pl.start(m.mustLeave)), because(ReasonReplace)), nil
}

// successors returns the broker that holds each broker's replicas afterwards.
func (m *model) successors(ids map[int32]int32) ([]int32, error) {
	heirs := make([]int32, len(m.Brokers))
	for b := range heirs {
		heirs[b] = int32(b)
	}
	var f faults
	for _, old := range m.leaving {
		switch heir := ids[old]; {
		case !m.book.Known(heir):
			f.broker(heir, errNoBroker())
		case m.book.Leaving(heir):
			f.broker(heir, fmt.Errorf("%w: it is both replaced and the successor of broker %d; name another", ErrInvalid, old))
		case m.book.Receives(heir).Refused():
			f.add(fmt.Errorf("the successor of broker %d: %w", old, refusalError(m.book.Receives(heir))))
		default:
			heirs[m.index.Find(old)] = m.index.Find(heir)
		}
	}
	return heirs, f.err()
}

// succeed sets to to the heirs of p's brokers, and reports what is wrong with them.
func (m *model) succeed(p int32, to, heirs []int32) error {
	home := m.Home.Of(p)
	for i, b := range home {
		if to[i] = heirs[b]; slices.Contains(to[:i], heirs[b]) {
			return fmt.Errorf("%w: broker %d would hold it twice; name another successor, or drain instead", ErrImpossible, m.brokers[heirs[b]].ID)
		}
	}
	for i, b := range to {
		if b != home[i] && m.Crowding(to) > m.Crowding(home) && m.book.Crowds(m.partition(p).Topic, m.ids(to), m.brokers[b].ID) {
			return fmt.Errorf("%w: broker %d would be one more replica in rack %q; name a successor in another rack, drain instead, or ignore racks",
				ErrImpossible, m.brokers[b].ID, m.brokers[b].Rack)
		}
	}
	return refusalError(m.conform(p, to))
}
