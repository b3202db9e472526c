package relief

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"

	"github.com/kmove/kmove/internal/rules"
	"github.com/kmove/kmove/plan"
)

// maxNew is the most partitions that Kafka creates in one request.
const maxNew = 10_000

// usualFactor is the replication factor of a new topic, if nothing sets another.
const usualFactor = 3

// AddOptions says what [AddPartitions] should do.
type AddOptions struct {
	Topic string
	// Onto lists the brokers that lead the new partitions. Empty means all.
	Onto []int32
	// Share is the part of the topic's new traffic that the new partitions
	// should get, above 0 and below 1. A half doubles the partitions.
	Share float64
	// Barred, MaxDiskFill and IgnoreRacks are as in [plan.Options].
	Barred      []int32
	MaxDiskFill float64
	IgnoreRacks bool
}

// AddPartitions plans the fewest new partitions that take a share of a topic's
// traffic to the chosen brokers, given that producers spread records evenly. It
// copies nothing, and cannot be undone. The chosen brokers lead, and also follow
// as far as their number and racks allow; the coolest of the others do the rest.
//
// The plan runs [plan.RiskKeyRemap], and on a compacted topic also
// [plan.RiskCompactedRemap]. An internal topic is refused. A broker that
// has to exceed its capacity is a [plan.Shortfall].
func AddPartitions(c plan.Cluster, opts AddOptions) (plan.Plan, error) {
	if !(opts.Share > 0 && opts.Share < 1) {
		return plan.Plan{}, topicError(opts.Topic, "%w: a share of %v; give one above 0 and below 1, such as 0.5", plan.ErrInvalid, opts.Share)
	}
	m, at, err := modelFor(c, opts.Topic, request{
		onto: opts.Onto, barred: opts.Barred, maxDiskFill: opts.MaxDiskFill, ignoreRacks: opts.IgnoreRacks, anyFollowers: true,
	})
	if err != nil {
		return plan.Plan{}, err
	}
	before := m.saved()
	s, err := m.growth(at, opts.Share, m.placed)
	if err != nil {
		return plan.Plan{}, err
	}
	m.orderFollowers(newLists(s.Topic, s.Replicas))
	p := plan.Plan{Growths: []plan.Growth{s}, MaxDiskFill: m.ceiling}
	for n, b := range m.brokers {
		if no := m.exceeds(&before[n], b.load.plus(-1, before[n].load)); no.Refused() {
			p.Shortfalls = append(p.Shortfalls, plan.Shortfall{Cause: plan.CauseCapacity, Topic: s.Topic, Broker: plan.Known(b.ID),
				Detail: fmt.Sprintf("once producers write to the new partitions of %q, %v", s.Topic, no)})
		}
	}
	return p.For(c), nil
}

// modelFor returns the model of c, and the partitions of a topic that may be reshaped.
func modelFor(c plan.Cluster, topic string, r request) (*model, []int, error) {
	m, err := newModel(c, r)
	if err != nil {
		return nil, nil, err
	}
	at, err := m.partitionsOf(topic)
	if err == nil && m.internal(topic) {
		err = topicError(topic, "%w: it is internal, and Kafka relies on its partitions staying as they are; move them instead", plan.ErrImpossible)
	}
	return m, at, err
}

// internal knows Kafka's own topics also where a snapshot does not mark them.
func (m *model) internal(topic string) bool {
	return m.Topics[topic].Internal || topic == "__consumer_offsets" || topic == "__transaction_state" || topic == "__share_group_state"
}

// factor returns the greatest replication factor of the given partitions.
func (m *model) factor(at []int) int {
	factor := 0
	for _, i := range at {
		factor = max(factor, len(m.Partitions[i].To().Replicas))
	}
	return factor
}

// growth places the new partitions of the topic that has the given ones, and
// shares out its load in the model.
func (m *model) growth(at []int, share float64, placed position) (plan.Growth, error) {
	first, last := &m.Partitions[at[0]], &m.Partitions[at[len(at)-1]]
	s := plan.Growth{Topic: first.Topic, First: last.Partition + 1}
	// The margin keeps a count that is whole from being rounded up.
	n := math.Ceil(float64(s.First) * share / (1 - share) * (1 - 1e-12))
	switch {
	case int(s.First) != len(at):
		return s, topicError(s.Topic, "%w: only %d of its %d partitions are listed; take a full snapshot", plan.ErrMissingData, len(at), s.First)
	case len(first.To().Replicas) < m.factor(at):
		return s, topicError(s.Topic, "%w: Kafka gives new partitions as many replicas as the first one, which has fewer than others; restore it first", plan.ErrImpossible)
	}
	b := batch{count: int(min(n, math.MaxInt32)), factor: m.factor(at)}
	b.each = m.spread(at, len(at)+b.count, b.factor)
	m.dilute(at, len(at)+b.count, placed)
	var err error
	s.Replicas, err = m.place(s.Topic, b)
	return s, err
}

// A position gives the replicas and the leader of the partition at a place in Partitions.
type position func(i int) (replicas []int32, leader int32)

// placed is the position of a partition that no step has changed.
func (m *model) placed(i int) ([]int32, int32) {
	return m.Partitions[i].To().Replicas, m.Partitions[i].CurrentLeader()
}

// spread returns the demand of each new partition, once what the given ones are
// sent goes to a larger number. New partitions start empty.
func (m *model) spread(at []int, all, factor int) (d demand) {
	if m.rows[0].Unit == plan.UnitBytes {
		return d
	}
	for _, i := range at {
		old, part := m.demand(i, factor), 1/float64(all)
		d = demand{d.leader.plus(part, old.leader), d.follower.plus(part, old.follower), d.served + part*old.served}
	}
	return d
}

// dilute leaves the given partitions the load that they keep among a larger number.
func (m *model) dilute(at []int, all int, placed position) {
	for _, i := range at {
		replicas, leader := placed(i)
		m.charge(replicas, leader, -1, m.demand(i, len(replicas)))
		m.share[i] *= float64(len(at)) / float64(all)
		m.charge(replicas, leader, 1, m.demand(i, len(replicas)))
	}
}

// CreateOptions says what [Create] should do.
type CreateOptions struct {
	Topic string
	// Partitions is from 1 up. Factor is the replicas of each, and zero means the
	// number that the rules set, or else 3.
	Partitions, Factor int
	Configs            map[string]string
	// Size is what a partition is expected to grow to, and needs room for.
	Size plan.Bytes
	// Onto lists the brokers that may hold the topic. Empty means all.
	Onto []int32
	// MaxDiskFill and IgnoreRacks are as in [plan.Options].
	MaxDiskFill float64
	IgnoreRacks bool
}

// Create plans a new topic. Its replicas and leaders are spread over racks and
// over the brokers that the rules allow and that have room, the emptiest first.
// A Size or a MaxDiskFill needs the sizes of the other partitions.
func Create(c plan.Cluster, opts CreateOptions) (plan.Plan, error) {
	// The topic's configs may hold placement constraints, which are rules too.
	planned := c
	planned.Topics = map[string]plan.Topic{opts.Topic: {Overrides: opts.Configs}}
	m, err := newModel(planned, request{onto: opts.Onto, maxDiskFill: opts.MaxDiskFill, ignoreRacks: opts.IgnoreRacks})
	if err != nil {
		return plan.Plan{}, err
	}
	switch {
	case !legal(opts.Topic):
		err = topicError(opts.Topic, "%w: a name has 1 to 249 letters, digits, dots, dashes and underscores", plan.ErrInvalid)
	case slices.ContainsFunc(c.Partitions, func(p plan.Partition) bool { return p.Topic == opts.Topic }):
		err = topicError(opts.Topic, "%w: it exists already; choose another name", plan.ErrInvalid)
	case opts.Size < 0:
		err = topicError(opts.Topic, "%w: the size %d is negative", plan.ErrInvalid, opts.Size)
	case opts.Size > 0 || opts.MaxDiskFill > 0:
		err = m.needSizes()
	}
	if err != nil {
		return plan.Plan{}, err
	}
	s := plan.Creation{Topic: opts.Topic, Configs: maps.Clone(opts.Configs)}
	return m.create(c, s, batch{count: opts.Partitions, factor: cmp.Or(opts.Factor, m.book.Policy(opts.Topic).Factor, usualFactor), size: opts.Size})
}

func legal(topic string) bool {
	const characters = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789._-"
	return topic != "" && topic != "." && topic != ".." && len(topic) <= 249 && strings.Trim(topic, characters) == ""
}

func (m *model) create(c plan.Cluster, s plan.Creation, b batch) (plan.Plan, error) {
	before := map[*broker][]rules.Usage{}
	for _, to := range m.brokers {
		before[to] = to.disks.Usage()
	}
	var err error
	if s.Replicas, err = m.place(s.Topic, b); err != nil {
		return plan.Plan{}, err
	}
	m.orderFollowers(newLists(s.Topic, s.Replicas))
	p := plan.Plan{Creations: []plan.Creation{s}, MaxDiskFill: m.ceiling}.For(c)
	// A plan does not record the expected size, so For cannot warn of these disks.
	for _, to := range m.brokers {
		for i, v := range to.disks.Usage() {
			if v.Used > before[to][i].Used && to.disks.Free(v.Dir) < 0 {
				p.Warnings = append(p.Warnings, plan.Warning{Kind: plan.WarnDiskFill, Broker: plan.Known(to.ID), Dir: v.Dir, Detail: fmt.Sprintf(
					"broker %d would have %s %.1f%% full once the topic has grown, above the ceiling of %.4g%%; add disks or brokers",
					to.ID, v.Dir, 100*v.Fill(), 100*plan.DefaultDiskFill)})
			}
		}
	}
	return p, nil
}

// RecreateOptions says what [Recreate] should do.
type RecreateOptions struct {
	Topic string
	// Partitions and Factor stay as they are if zero, unless a rule sets the factor.
	Partitions, Factor int
	// Offsets is as in [Options].
	Offsets map[plan.PartitionID]plan.Offsets
	// Onto, MaxDiskFill and IgnoreRacks are as in [CreateOptions].
	Onto        []int32
	MaxDiskFill float64
	IgnoreRacks bool
}

// Recreate plans to delete a topic with all its records, and to create it again
// as [Create] would, with the configs that it has when the plan runs. The plan
// runs [plan.RiskDataLoss], and counts the records that groups have not read.
// An internal or pinned topic is refused.
func Recreate(c plan.Cluster, opts RecreateOptions) (plan.Plan, error) {
	r := request{onto: opts.Onto, maxDiskFill: opts.MaxDiskFill, ignoreRacks: opts.IgnoreRacks}
	m, at, err := modelFor(c, opts.Topic, r)
	if err != nil {
		return plan.Plan{}, err
	}
	policy := m.book.Policy(opts.Topic)
	if no := policy.Stays(); no.Refused() {
		return plan.Plan{}, refusedTopic(opts.Topic, no)
	}
	var lost loss
	for _, i := range at {
		lost.add(opts.Offsets, c.Partitions[i].ID(), 0)
	}
	b := batch{count: cmp.Or(opts.Partitions, len(at)), factor: cmp.Or(opts.Factor, policy.Factor, m.factor(at))}
	rest := c
	rest.Partitions = slices.DeleteFunc(slices.Clone(c.Partitions), func(p plan.Partition) bool { return p.Topic == opts.Topic })
	if m, err = newModel(rest, r); err != nil {
		return plan.Plan{}, err
	}
	p, err := m.create(c, plan.Creation{Topic: opts.Topic, Replace: true, Unread: lost.unread()}, b)
	if err == nil {
		p.Shortfalls = lost.doubt(opts.Topic)
	}
	return p, err
}
