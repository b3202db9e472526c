package plan

import (
	"fmt"
	"maps"
	"slices"

	"github.com/kmove/kmove/internal/solver"
)

// ReplicaOptions says what [SetReplicas], [AddReplicas] or [RemoveReplicas] should do.
type ReplicaOptions struct {
	// Factor is the replication factor for the topics in scope. Zero leaves
	// all but Partitions as they are.
	Factor int
	Topics Scope
	// Partitions gives single partitions a factor of their own, in scope or not.
	Partitions map[PartitionID]int
	// Barred, MaxDiskFill and IgnoreRacks are as in [Options].
	Barred      []int32
	MaxDiskFill float64
	IgnoreRacks bool
	// Redirect is as in [Options].
	Redirect bool
}

// SetReplicas plans to give partitions exactly the replication factor asked
// for: it is [AddReplicas] for those with fewer replicas, and [RemoveReplicas]
// for those with more.
func SetReplicas(c Cluster, opts ReplicaOptions) (Plan, error) {
	return opts.redirected(c, opts.set)
}

func (o ReplicaOptions) redirected(c Cluster, planner func(Cluster) (Plan, error)) (Plan, error) {
	return redirection{on: o.Redirect, planner: planner}.plan(c)
}

func (o ReplicaOptions) set(c Cluster) (Plan, error) {
	m, factors, err := o.model(c)
	if err != nil {
		return Plan{}, err
	}
	grows, shrinks := false, false
	for p, factor := range factors {
		grows, shrinks = grows || factor > m.factor(int32(p)), shrinks || factor < m.factor(int32(p))
	}
	if !grows {
		return m.lower(factors), nil
	}
	// Raising comes first: the room that lowering frees may not be there yet when a copy starts.
	raise, err := m.raise(factors)
	if err != nil || !shrinks {
		return raise, err
	}
	lower, err := o.remove(c.After(raise))
	if err != nil {
		return Plan{}, err
	}
	both, err := raise.Then(lower)
	if err != nil {
		return Plan{}, err
	}
	both.Bound = raise.Bound // lowering concerns other partitions, and copies nothing
	return both.For(c), nil
}

// AddReplicas plans to raise replication factors, and leaves alone a partition
// that has as many replicas already, or more. Existing replicas and the first one
// stay. New ones go where they best spread each partition over racks and then
// even out counts, topics and bytes, and followers are ordered for failover.
// A partition that grows also has its offline replicas replaced, since Kafka may
// wait for ever on a list that keeps one.
func AddReplicas(c Cluster, opts ReplicaOptions) (Plan, error) { return opts.redirected(c, opts.add) }

func (o ReplicaOptions) add(c Cluster) (Plan, error) {
	m, factors, err := o.model(c)
	if err != nil {
		return Plan{}, err
	}
	return m.raise(factors)
}

// raise plans what [AddReplicas] describes, given each partition's factor.
func (m *model) raise(factors []int) (Plan, error) {
	needs := func(p int32) bool { return factors[p] > m.factor(p) }
	pl, err := refill{model: m, needs: needs, want: func(p int32) int { return factors[p] }}.place()
	if err != nil {
		return Plan{}, err
	}
	m.orderFollowers(pl.layout)
	return pl.finish(pl.start(needs), because(ReasonFactor)), nil
}

// RemoveReplicas plans to lower replication factors, and leaves alone a
// partition that has as few replicas already, or fewer. It copies nothing. It
// keeps the leader, drops dead replicas and then lagging ones first, and chooses
// among the rest by racks, counts, topics and bytes. A factor below a topic's
// min ISR is planned, and listed in Hazards. A partition that would keep a dead
// replica is a [Shortfall], since Kafka would wait for that one to be in sync.
func RemoveReplicas(c Cluster, opts ReplicaOptions) (Plan, error) {
	return opts.redirected(c, opts.remove)
}

func (o ReplicaOptions) remove(c Cluster) (Plan, error) {
	m, factors, err := o.model(c)
	if err != nil {
		return Plan{}, err
	}
	return m.lower(factors), nil
}

// lower plans what [RemoveReplicas] describes, given each partition's factor.
func (m *model) lower(factors []int) Plan {
	want := func(p int32) int { return min(factors[p], m.factor(p)) }
	undone := m.unmoved(func(p int32) bool { return want(p) < m.factor(p) })
	for p := range int32(m.Home.Len()) {
		if live := m.live(p); !m.Fixed[p] && live < want(p) && want(p) < m.factor(p) {
			m.Fixed[p], undone = true, append(undone, m.shortfall(p, CauseOutOfSync, fmt.Sprintf(
				"has %s and stays as it is, since Kafka would wait for a dead one; bring a broker back, or heal it first", plural(live, "live replica"))))
		}
	}
	layout := m.shrink(m.Model, want)
	for p := range int32(layout.Len()) {
		// A new first replica is elected, so let that be the one that leads already.
		if kept := layout.Of(p); kept[0] != m.Home.Of(p)[0] {
			solver.Promote(kept, slices.MaxFunc(kept, func(a, b int32) int { return m.worth(p, a) - m.worth(p, b) }))
		}
	}
	m.orderFollowers(layout)
	return m.finish(Plan{Shortfalls: undone}, layout, because(ReasonFactor))
}

// live counts the replicas of p that are online.
func (m *model) live(p int32) (n int) {
	for _, b := range m.Home.Of(p) {
		if !m.lost(p, b) {
			n++
		}
	}
	return n
}

// model returns the model of c, and the factor asked for each partition.
func (o ReplicaOptions) model(c Cluster) (*model, []int, error) {
	if o.Factor < 0 || o.Factor == 0 && (len(o.Partitions) == 0 || len(o.Topics.Include) > 0) {
		return nil, nil, fmt.Errorf("%w: replication factor %d; give one from 1 up", ErrInvalid, o.Factor)
	}
	m, err := newModel(c, request{barred: o.Barred, maxDiskFill: o.MaxDiskFill, ignoreRacks: o.IgnoreRacks})
	if err != nil {
		return nil, nil, err
	}
	selected, err := o.Topics.Select(c)
	if err != nil {
		return nil, nil, err
	}
	factors, unseen := make([]int, m.Home.Len()), maps.Clone(o.Partitions)
	for p := range int32(len(factors)) {
		id := m.partition(p).ID()
		if factor, ok := unseen[id]; ok && factor > 0 {
			factors[p] = factor
			delete(unseen, id)
		} else if factors[p] = m.factor(p); o.Factor > 0 && selected[id.Topic] {
			factors[p] = o.Factor
		}
	}
	var f faults
	for p := range int32(len(factors)) {
		if factors[p] != m.factor(p) {
			f.partition(m.partition(p).ID(), refusalError(m.policy(p).MayHave(factors[p])))
		}
	}
	for _, id := range slices.SortedFunc(maps.Keys(unseen), PartitionID.Compare) {
		if unseen[id] < 1 {
			f.partition(id, fmt.Errorf("%w: replication factor %d; give one from 1 up", ErrInvalid, unseen[id]))
		} else {
			f.partition(id, fmt.Errorf("%w: the cluster has no such partition; check the topic and the number", ErrNotFound))
		}
	}
	return m, factors, f.err()
}
