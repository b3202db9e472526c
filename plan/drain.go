package plan

import (
	"fmt"
	"slices"
)

// DrainOptions says what [Drain] should do.
type DrainOptions struct {
	// Brokers lists those to empty. They may be offline, or gone from the cluster.
	Brokers []int32
	// Barred, MaxDiskFill and IgnoreRacks are as in [Options].
	Barred      []int32
	MaxDiskFill float64
	IgnoreRacks bool
	// Topics limits the drain to some topics. A broker that keeps replicas of
	// others is not listed in [Plan.Drained], and the plan warns of it.
	Topics Scope
	// Partial moves all that can be moved. A partition that has too few brokers
	// left, or whose rules cannot be met, is then a [Shortfall] and not an error.
	Partial bool
	// Redirect is as in [Options].
	Redirect bool
}

// Drain plans to empty brokers of every topic, the internal ones included. It
// copies only what they hold, to where it best spreads each partition over racks
// and then evens out counts, topics and bytes. It evens out preferred leaders by
// reordering only the partitions that it touches. Such a partition also has its
// offline replicas replaced, since Kafka may wait for ever on a list that keeps one.
//
// A replica that cannot go is a [Shortfall]: it is in mid-move, has no leader to
// copy from, is hidden from the caller, is pinned, fits on no disk, or its
// partition stays on a cordoned broker.
func Drain(c Cluster, opts DrainOptions) (Plan, error) {
	if len(opts.Brokers) == 0 {
		return Plan{}, fmt.Errorf("%w: no broker to drain; name at least one", ErrInvalid)
	}
	return redirection{on: opts.Redirect, planner: opts.drain}.plan(c)
}

func (o DrainOptions) drain(c Cluster) (Plan, error) {
	m, err := newModel(c, request{
		topics: o.Topics, leaving: o.Brokers, barred: o.Barred, maxDiskFill: o.MaxDiskFill, ignoreRacks: o.IgnoreRacks, partial: o.Partial,
	})
	if err != nil {
		return Plan{}, err
	}
	pl, err := refill{model: m, needs: m.mustLeave, want: m.factor}.place()
	if err != nil {
		return Plan{}, err
	}
	p := m.drained(pl.start(m.mustLeave))
	pl.evenLeaders(&p, pl.changes)
	return pl.finish(p, because(ReasonDrain)), nil
}

// drained returns p with the brokers that it empties, and says what stays on them.
func (m *model) drained(p Plan) Plan {
	hidden, outOfScope := map[int32]int{}, map[int32]int{}
	for _, h := range m.cluster.Hidden {
		hidden[h.Broker]++
	}
	for part := range int32(m.Home.Len()) {
		if !m.inScope[m.Topic[part]] && m.mustLeave(part) {
			for _, id := range m.ids(m.Home.Of(part)) {
				outOfScope[id]++
			}
		}
	}
	for _, id := range slices.Sorted(slices.Values(m.leaving)) {
		if n := outOfScope[id]; n > 0 {
			p.Warnings = append(p.Warnings, Warning{Kind: WarnLeftOut, Broker: Known(id), Detail: fmt.Sprintf(
				"broker %d is not emptied: it keeps %s of topics that are out of scope", id, plural(n, "replica"))})
			continue
		}
		p.Drained = append(p.Drained, id)
		if n := hidden[id]; n > 0 {
			p.Shortfalls = append(p.Shortfalls, hiddenOn(id, n))
		}
	}
	return p
}
