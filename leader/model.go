package leader

import (
	"slices"

	"github.com/kmove/kmove/internal/rules"
	"github.com/kmove/kmove/internal/solver"
	"github.com/kmove/kmove/plan"
)

// model is a cluster in the solver's integers. Home lists for each partition the
// broker that changes are counted from, and then the others that could be elected.
type model struct {
	solver.Model
	cluster plan.Cluster
	book    *rules.Book
	index   solver.Index
	order   []int32 // the place in cluster.Partitions of each partition
	first   []int32 // by partition, its first broker in Home
	// lists holds the whole replica lists, which for a partition in mid-move are
	// those that it will have.
	lists   solver.Layout
	inScope []bool // by topic
}

// newModel checks c. Home starts with the first replicas. A partition is fixed if
// it is out of scope, in mid-move, or [model.mayReorder] refuses.
func newModel(c plan.Cluster, topics plan.Scope) (*model, error) {
	book, err := c.Rulebook(rules.Options{IgnoreRacks: true})
	if err != nil {
		return nil, err
	}
	selected, err := topics.Select(c)
	if err != nil {
		return nil, err
	}
	m := &model{cluster: c, book: book, index: book.Index()}
	m.Brokers, m.Racks = book.Brokers(), 1
	for b, id := range m.index.IDs {
		broker := &m.Brokers[b]
		broker.Room, broker.Largest = solver.NoLimit, 0
		if !book.Live(id) {
			broker.Role = solver.Frozen
		} else if broker.Role == solver.Closed {
			broker.Role = solver.Open // it takes no replica, and may still lead
		}
	}
	m.addPartitions(selected)
	return m, nil
}

func (m *model) addPartitions(selected map[string]bool) {
	all := m.cluster.Partitions
	m.order = solver.Sorted(len(all), func(a, b int32) int { return all[a].ID().Compare(all[b].ID()) })
	m.Home, m.lists = solver.NewLayout(len(all), 3*len(all)), solver.NewLayout(len(all), 3*len(all))
	m.first, m.Topic, m.Fixed = make([]int32, len(all)), make([]int32, len(all)), make([]bool, len(all))
	m.Size, m.Traffic = make([]int64, len(all)), make([]float64, len(all))
	var topics []string
	var held bool
	for i, at := range m.order {
		p := &all[at]
		if i == 0 || p.Topic != topics[len(topics)-1] {
			topics, m.inScope, held = append(topics, p.Topic), append(m.inScope, selected[p.Topic]), m.book.Policy(p.Topic).Held.Refused()
		}
		for j, id := range p.To().Replicas {
			b := m.index.Find(id)
			if m.lists.At = append(m.lists.At, b); j == 0 || m.electable(p, id) {
				m.Home.At = append(m.Home.At, b)
			}
		}
		m.Home.End()
		m.lists.End()
		t := len(topics) - 1
		m.first[i], m.Topic[i], m.Traffic[i] = m.Home.Of(int32(i))[0], int32(t), p.Traffic.Value
		m.Fixed[i] = !m.inScope[t] || p.Moving() || held || m.book.MayRelist(p.Replicas).Refused()
	}
	m.Policies, m.PolicyOf = m.book.Policies(topics)
}

func (m *model) partition(p int32) *plan.Partition { return &m.cluster.Partitions[m.order[p]] }

// preferred returns the first replica of partition p.
func (m *model) preferred(p int32) int32 { return m.lists.Of(p)[0] }

// leading returns the broker that leads partition p, or -1.
func (m *model) leading(p int32) int32 { return m.index.Find(m.partition(p).CurrentLeader()) }

// mayReorder says why the replicas of p must keep their order.
func (m *model) mayReorder(p *plan.Partition) rules.Refusal {
	if r := m.book.MayRelist(p.Replicas); r.Refused() {
		return r
	}
	return m.book.Policy(p.Topic).Held
}

// lost reports whether the replica of p on a broker is offline.
func (m *model) lost(p *plan.Partition, id int32) bool {
	return m.book.ReplicaLost(id, p.Replicas, p.Dirs, p.Offline)
}

// electable reports whether Kafka would elect a replica of a partition that is not moving.
func (m *model) electable(p *plan.Partition, id int32) bool {
	return (p.ISR == nil || slices.Contains(p.ISR, id)) && !m.lost(p, id)
}

// change returns the change that gives partition p the replica list to. If that
// leaves its first replica in place, elect says whether to elect that one.
func (m *model) change(p int32, to []int32, elect bool) plan.Change {
	ids := make([]int32, len(to))
	for i, b := range to {
		ids[i] = m.index.IDs[b]
	}
	stays, why := to[0] == m.preferred(p), plan.ReasonLeader
	if stays && !elect {
		why = plan.ReasonFailover
	}
	ch := m.partition(p).Change(plan.Placement{Replicas: ids}, why)
	ch.Elect = stays && elect
	return ch
}

// unled explains why p cannot get the leader that it should.
func unled(p *plan.Partition, why string) plan.Shortfall {
	s := plan.Shortfall{Cause: plan.CauseOutOfSync, Topic: p.Topic, Partition: plan.Known(p.Partition)}
	if p.Moving() {
		s.Cause, why = plan.CauseMoving, "it is being reassigned; plan again when that has ended"
	}
	s.Detail = p.ID().String() + " keeps its leader, since " + why
	return s
}

// refused is unled for a refusal of the rulebook.
func refused(p *plan.Partition, r rules.Refusal) plan.Shortfall {
	s := unled(p, r.String())
	if p.Moving() {
		return s
	}
	if s.Cause = plan.Cause(r.Cause); r.Broker != rules.NoBroker {
		s.Broker = plan.Known(r.Broker)
	}
	return s
}
