package leader

import (
	"slices"

	"github.com/kmove/kmove/internal/solver"
	"github.com/kmove/kmove/plan"
)

// model is a cluster in the solver's integers. Home lists each partition's first
// replica, and then the others that could lead.
type model struct {
	solver.Model
	cluster plan.Cluster
	index   solver.Index
	order   []int32 // the place in cluster.Partitions of each partition
	first   []int32 // by partition
	inScope []bool  // by topic
	// cordoned lists the ids of those brokers.
	cordoned []int32
}

// newModel checks c. A partition is fixed if it is out of scope, in mid-move, or
// on a cordoned broker, since Kafka refuses to reorder a list that names one.
func newModel(c plan.Cluster, topics plan.Scope) (*model, error) {
	if err := c.Validate(); err != nil {
		return nil, err
	}
	selected, err := topics.Select(c)
	if err != nil {
		return nil, err
	}
	m := &model{cluster: c}
	m.Racks = 1
	for _, i := range solver.Sorted(len(c.Brokers), func(a, b int32) int { return int(c.Brokers[a].ID - c.Brokers[b].ID) }) {
		m.add(c.Brokers[i].ID, c.Brokers[i].Offline)
		if c.Brokers[i].Cordoned {
			m.cordoned = append(m.cordoned, c.Brokers[i].ID)
		}
	}
	all := c.Partitions
	m.order = solver.Sorted(len(all), func(a, b int32) int { return all[a].ID().Compare(all[b].ID()) })
	m.Home = solver.NewLayout(len(all), 3*len(all))
	m.first, m.Topic, m.Fixed = make([]int32, len(all)), make([]int32, len(all)), make([]bool, len(all))
	m.Size, m.Traffic = make([]int64, len(all)), make([]float64, len(all))
	for i, at := range m.order {
		p := &all[at]
		if i == 0 || p.Topic != all[m.order[i-1]].Topic {
			m.inScope = append(m.inScope, selected[p.Topic])
		}
		for j, id := range p.To().Replicas {
			if b := m.add(id, true); j == 0 || m.canLead(p, id) {
				m.Home.At = append(m.Home.At, b)
			}
		}
		m.Home.End()
		t := len(m.inScope) - 1
		m.first[i], m.Topic[i], m.Traffic[i] = m.Home.Of(int32(i))[0], int32(t), p.Traffic.Value
		m.Fixed[i] = !m.inScope[t] || p.Moving() || m.heldBy(p) >= 0
	}
	return m, nil
}

// add returns the number of a broker, which is offline or not if it is new.
func (m *model) add(id int32, offline bool) int32 {
	b := m.index.Add(id)
	if int(b) == len(m.Brokers) {
		role := solver.Open
		if offline {
			role = solver.Frozen
		}
		m.Brokers = append(m.Brokers, solver.Broker{Role: role, Room: solver.NoLimit})
	}
	return b
}

func (m *model) partition(p int32) *plan.Partition { return &m.cluster.Partitions[m.order[p]] }

func (m *model) costless(p, b int32) bool { return b == m.first[p] }

// heldBy returns the id of a cordoned broker that holds p, or -1.
func (m *model) heldBy(p *plan.Partition) int32 {
	for _, id := range m.cordoned {
		if slices.Contains(p.Replicas, id) {
			return id
		}
	}
	return -1
}

// canLead reports whether a replica of a partition that is not moving may be elected.
func (m *model) canLead(p *plan.Partition, id int32) bool {
	return m.Brokers[m.index.Find(id)].Role != solver.Frozen && (p.ISR == nil || slices.Contains(p.ISR, id))
}

// promote returns the change that makes broker b the first replica of p.
func (m *model) promote(p, b int32) plan.Change {
	part := m.partition(p)
	replicas := slices.Clone(part.Replicas)
	solver.Promote(replicas, m.index.IDs[b])
	return part.Change(plan.Placement{Replicas: replicas}, plan.ReasonLeader)
}

// changes returns those that put the picked brokers first.
func (m *model) changes(picked []int32) []plan.Change {
	n := 0
	for p, b := range picked {
		if b != m.first[p] {
			n++
		}
	}
	out := make([]plan.Change, 0, n)
	for p, b := range picked {
		if b != m.first[p] {
			out = append(out, m.promote(int32(p), b))
		}
	}
	return out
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
