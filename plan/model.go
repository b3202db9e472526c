package plan

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/kmove/kmove/internal/rules"
	"github.com/kmove/kmove/internal/solver"
)

// request holds the options that every planner of replicas has in common.
type request struct {
	topics Scope
	// holders, if not empty, are the only brokers that may hold replicas.
	holders, leaving, barred []int32
	maxDiskFill              float64
	ignoreRacks              bool
	// repair also moves the replicas that break the caller's rules.
	repair bool
	// partial makes a shortfall, and not an error, of a partition that has too
	// few brokers or whose rules cannot be met.
	partial bool
}

// model is a cluster in the solver's integers, with the way back to its names.
type model struct {
	solver.Model
	request
	cluster  Cluster // with its rules applied
	book     *rules.Book
	index    solver.Index
	brokers  []Broker        // by number; one that the cluster does not list is offline
	racks    []string        // by number
	order    []int32         // the place in cluster.Partitions of each partition
	inScope  []bool          // by topic
	policies []*rules.Policy // by topic
	// degraded says, by partition, that a replica is on an offline broker or log dir.
	degraded []bool
	// failing says, by broker, that it or one of its log dirs is offline.
	failing []bool
	// blocked says why partitions that should change were found unable to,
	// by their place in cluster.Partitions.
	blocked map[int32]rules.Refusal
	sized   bool // some size is known

	anyCordoned bool
}

// newModel checks c and r. A partition is fixed if it is out of scope, or if
// [model.obstacle] names a reason.
func newModel(c Cluster, r request) (*model, error) {
	book, err := c.Rulebook(rules.Options{
		Holders: r.holders, Leaving: r.leaving, Barred: r.barred, MaxDiskFill: r.maxDiskFill, IgnoreRacks: r.ignoreRacks,
	})
	if err != nil {
		return nil, err
	}
	selected, err := r.topics.Select(c)
	if err != nil {
		return nil, err
	}
	m := &model{request: r, cluster: c.WithRulesApplied(), book: book, index: book.Index(), racks: book.Racks(), blocked: map[int32]rules.Refusal{}}
	m.Brokers, m.Racks = book.Brokers(), len(m.racks)
	m.brokers = slices.SortedFunc(slices.Values(m.cluster.Brokers), func(a, b Broker) int { return cmp.Compare(a.ID, b.ID) })
	for _, id := range m.index.IDs[len(m.brokers):] {
		m.brokers = append(m.brokers, Broker{ID: id, Offline: true})
	}
	m.anyCordoned = slices.ContainsFunc(m.brokers, func(b Broker) bool { return b.Cordoned })
	m.addPartitions(selected)
	for p := range int32(m.Home.Len()) {
		m.Fixed[p] = !m.inScope[m.Topic[p]] || m.obstacle(p).Refused()
	}
	if r.maxDiskFill > 0 && !r.partial && c.hasDiskSizes() {
		return m, m.needSizes("set no disk ceiling")
	}
	return m, nil
}

// ceiling returns the disk ceiling that the caller set, or zero.
func (m *model) ceiling() float64 { return cmp.Or(m.maxDiskFill, m.cluster.Rules.MaxDiskFill) }

// needSizes reports each partition that may move and has no size, and so would
// slip past a limit on bytes.
func (m *model) needSizes(otherwise string) error {
	var f faults
	for p, fixed := range m.Fixed {
		if part := m.partition(int32(p)); !fixed && !part.Size.Known {
			f.partition(part.ID(), errUnsized(otherwise))
		}
	}
	return f.err()
}

func errUnsized(otherwise string) error {
	return fmt.Errorf("%w: its size is unknown; take a snapshot that has sizes, or %s", ErrMissingData, otherwise)
}

func (m *model) partition(p int32) *Partition { return &m.cluster.Partitions[m.order[p]] }

func (m *model) policy(p int32) *rules.Policy { return m.policies[m.Topic[p]] }

// factor returns the replication factor of p.
func (m *model) factor(p int32) int { return len(m.Home.Of(p)) }

// ids returns the ids of the brokers with the given numbers.
func (m *model) ids(brokers []int32) []int32 {
	ids := make([]int32, len(brokers))
	for i, b := range brokers {
		ids[i] = m.index.IDs[b]
	}
	return ids
}

func (m *model) addPartitions(selected map[string]bool) {
	all := m.cluster.Partitions
	m.order = solver.Sorted(len(all), func(a, b int32) int {
		return PartitionID{all[a].Topic, all[a].Partition}.Compare(PartitionID{all[b].Topic, all[b].Partition})
	})
	m.Home = solver.NewLayout(len(all), 3*len(all))
	m.Topic, m.Fixed, m.degraded = make([]int32, len(all)), make([]bool, len(all)), make([]bool, len(all))
	m.Size, m.Traffic = make([]int64, len(all)), make([]float64, len(all))
	m.failing = make([]bool, len(m.brokers))
	for b, broker := range m.brokers {
		m.failing[b] = broker.Offline || slices.ContainsFunc(broker.LogDirs, func(d LogDir) bool { return d.Offline })
	}
	var topics []string
	for i, at := range m.order {
		p := &all[at]
		if len(topics) == 0 || p.Topic != topics[len(topics)-1] {
			topics, m.inScope, m.policies = append(topics, p.Topic), append(m.inScope, selected[p.Topic]), append(m.policies, m.book.Policy(p.Topic))
		}
		for _, id := range p.Replicas {
			if b := m.index.Find(id); !slices.Contains(p.Removing, id) {
				m.Home.At = append(m.Home.At, b)
				m.degraded[i] = m.degraded[i] || m.offline(p, b)
			}
		}
		m.Home.End()
		m.Topic[i], m.Size[i], m.Traffic[i] = int32(len(topics)-1), int64(p.Size.Value), p.Traffic.Value
		m.sized = m.sized || p.Size.Known
	}
	m.Policies, m.PolicyOf = m.book.Policies(topics)
}

// led reports whether p has a live replica in sync, which copies can come from.
func (m *model) led(p *Partition) bool {
	if p.Leader.Known && p.Leader.Value == NoLeader {
		return false
	}
	for _, id := range p.Replicas {
		if m.healthy(p, m.index.Find(id)) {
			return true
		}
	}
	return false
}

// healthy reports whether a broker's replica of p is online and in sync.
func (m *model) healthy(p *Partition, b int32) bool {
	return (p.ISR == nil || slices.Contains(p.ISR, m.index.IDs[b])) && !m.offline(p, b)
}

// offline reports whether a broker's replica of p is offline. It spares most
// replicas a look at the rulebook.
func (m *model) offline(p *Partition, b int32) bool {
	return (m.failing[b] || p.Offline != nil) && p.lost(m.book, m.index.IDs[b])
}

// lost reports whether broker b holds a replica of p that is offline.
func (m *model) lost(p, b int32) bool {
	return m.degraded[p] && m.offline(m.partition(p), b)
}

// finish completes p with the changes that lead from home to l.
func (m *model) finish(p Plan, l solver.Layout, why func(p int32) Reason) Plan {
	var changed []int32
	replicas := 0
	for part := range int32(l.Len()) {
		if slices.Equal(l.Of(part), m.Home.Of(part)) {
			continue
		}
		if r := m.conform(part, l.Of(part)); r.Refused() {
			p.Shortfalls = append(p.Shortfalls, m.refused(part, r))
		} else {
			changed, replicas = append(changed, part), replicas+len(l.Of(part))
		}
	}
	p.Changes = make([]Change, len(changed))
	ids := make([]int32, 0, replicas)
	for i, part := range changed {
		first := len(ids)
		for _, b := range l.Of(part) {
			ids = append(ids, m.index.IDs[b])
		}
		p.Changes[i] = m.partition(part).Change(Placement{Replicas: slices.Clip(ids[first:])}, why(part))
	}
	p.MaxDiskFill = m.ceiling()
	return p.For(m.cluster)
}

// conform puts a replica that may lead first in p's new list, if the rules would
// otherwise refuse the list, and says why they refuse it even so.
func (m *model) conform(p int32, to []int32) rules.Refusal {
	policy, partition := m.policy(p), m.partition(p)
	if policy.Free() {
		return rules.Refusal{}
	}
	ask := func() rules.Refusal { return policy.MayChange(rules.Change{From: partition.Replicas, To: m.ids(to)}) }
	mayLead := func(b int32) bool { return !policy.MayLead(m.brokers[b].ID).Refused() }
	if i := slices.IndexFunc(to, mayLead); i > 0 && ask().Refused() {
		solver.Promote(to, to[i])
	}
	return ask()
}

func because(why Reason) func(int32) Reason { return func(int32) Reason { return why } }
