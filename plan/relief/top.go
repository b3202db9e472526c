package relief

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/kmove/kmove/internal/rules"
	"github.com/kmove/kmove/plan"
)

// TopOptions says what [Top] should rank.
type TopOptions struct {
	// By is as in [Options].
	By plan.Aim
	// Limit is the length of each list. Zero means all.
	Limit int
}

// Ranking lists where the load is, the largest first.
type Ranking struct {
	// Topics and Partitions have what a leader adds to its broker: for traffic,
	// that is what producers write.
	Topics     []Ranked[string]
	Partitions []Ranked[plan.PartitionID]
	// Brokers have their load.
	Brokers []Ranked[int32]
	// By is that of the options.
	By plan.Aim `json:",omitempty"`
}

// String lists the brokers, the topics and the partitions, one to a line.
func (r Ranking) String() string {
	unit := unitOf(r.By)
	return strings.Join([]string{lines("Brokers", unit, r.Brokers), lines("Topics", unit, r.Topics), lines("Partitions", unit, r.Partitions)}, "\n")
}

func lines[ID string | plan.PartitionID | int32](title string, unit plan.Unit, list []Ranked[ID]) string {
	var s strings.Builder
	s.WriteString(title)
	for _, r := range list {
		fmt.Fprintf(&s, "\n  %5.1f%% %12s  %v", 100*r.Share, unit.Format(r.Amount), r.ID)
	}
	return s.String()
}

// Ranked is a topic, partition or broker in a [Ranking].
type Ranked[ID string | plan.PartitionID | int32] struct {
	ID     ID
	Amount float64
	// Share is its part, from 0 to 1, of the amount that all of its kind have.
	Share float64
}

// Top ranks topics, partitions and brokers by a load, which it needs.
func Top(c plan.Cluster, opts TopOptions) (Ranking, error) {
	if opts.Limit < 0 {
		return Ranking{}, fmt.Errorf("%w: the limit %d is negative; give 0 for all", plan.ErrInvalid, opts.Limit)
	}
	m, err := newModel(c, request{by: opts.By, ignoreRacks: true})
	if err != nil {
		return Ranking{}, err
	}
	if err := m.needLoad(); err != nil {
		return Ranking{}, err
	}
	r := Ranking{Partitions: make([]Ranked[plan.PartitionID], len(c.Partitions))}
	at := map[string]int{}
	for i := range c.Partitions {
		id := c.Partitions[i].ID()
		if _, ok := at[id.Topic]; !ok {
			at[id.Topic], r.Topics = len(r.Topics), append(r.Topics, Ranked[string]{ID: id.Topic})
		}
		amount := m.demand(i, len(c.Partitions[i].To().Replicas)).leader.rows[0]
		r.Partitions[i] = Ranked[plan.PartitionID]{ID: id, Amount: amount}
		r.Topics[at[id.Topic]].Amount += amount
	}
	for _, b := range m.brokers {
		r.Brokers = append(r.Brokers, Ranked[int32]{ID: b.ID, Amount: b.load.sum})
	}
	return Ranking{
		rank(r.Topics, opts.Limit, cmp.Compare), rank(r.Partitions, opts.Limit, plan.PartitionID.Compare), rank(r.Brokers, opts.Limit, cmp.Compare), opts.By,
	}, nil
}

func rank[ID string | plan.PartitionID | int32](list []Ranked[ID], limit int, compare func(a, b ID) int) []Ranked[ID] {
	total := 0.0
	for _, r := range list {
		total += r.Amount
	}
	slices.SortFunc(list, func(a, b Ranked[ID]) int { return cmp.Or(cmp.Compare(b.Amount, a.Amount), compare(a.ID, b.ID)) })
	if limit > 0 && limit < len(list) {
		list = slices.Clone(list[:limit])
	}
	for i := range list {
		if total > 0 {
			list[i].Share = list[i].Amount / total
		}
	}
	return list
}

// CoolOptions says what [CoolPartitions] should look for.
type CoolOptions struct {
	Topic string
	// Hot lists the brokers to avoid. Empty means those whose load is more than
	// [plan.DefaultTolerance] above the average, which needs that load.
	Hot []int32
	// By is as in [Options].
	By plan.Aim `json:",omitempty"`
}

// CoolPartitions returns, sorted, the partitions of a topic that producers can
// favour: those that take acks=all writes and whose leader is not hot. There may
// be none.
func CoolPartitions(c plan.Cluster, opts CoolOptions) ([]int32, error) {
	m, err := newModel(c, request{by: opts.By, ignoreRacks: true})
	if err != nil {
		return nil, err
	}
	at, topicErr := m.partitionsOf(opts.Topic)
	hot, err := m.named(opts.Hot)
	if len(opts.Hot) == 0 {
		hot, err = m.where(func(b *broker) bool { return b.heat(0) > tolerated(b.pool.usual) }), m.needLoad()
	}
	if err := cmp.Or(topicErr, err); err != nil {
		return nil, err
	}
	var cool []int32
	for _, i := range at {
		if p := &c.Partitions[i]; m.hasLeader(p) && !slices.Contains(hot, m.byID(p.CurrentLeader())) && m.inSync(p) >= rules.NeedInSync(m.book.MinISR(p.Topic), len(p.Replicas)) {
			cool = append(cool, p.Partition)
		}
	}
	return cool, nil
}
