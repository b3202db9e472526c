package resilience

import (
	"fmt"
	"slices"

	"github.com/kmove/kmove/internal/rules"
	"github.com/kmove/kmove/internal/solver"
	"github.com/kmove/kmove/plan"
)

// loads holds a figure for each row of [plan.Resources].
type loads = [plan.MaxResources]float64

// model is a cluster made ready for many questions. A broker's number is its
// place in brokers, and a partition's is its place in cluster.Partitions.
type model struct {
	cluster plan.Cluster
	book    *rules.Book
	table   []plan.Resource
	index   solver.Index
	// brokers is sorted by id.
	brokers []broker
	// minISR is each partition's min.insync.replicas.
	minISR []int
}

type broker struct {
	plan.Broker
	load plan.Load
	// held lists the numbers of the partitions that have a replica here.
	held []int32
}

// newModel checks c. Kafka's failover pays no heed to racks, so it does not
// matter whether every broker has one.
func newModel(c plan.Cluster) (*model, error) {
	book, err := c.Rulebook(rules.Options{IgnoreRacks: true})
	if err != nil {
		return nil, err
	}
	m := &model{cluster: c.WithRulesApplied(), book: book, table: plan.Resources(), minISR: make([]int, len(c.Partitions))}
	m.replaceLostLeaders()
	for _, l := range m.cluster.Loads() {
		m.index.Add(l.Broker)
		m.brokers = append(m.brokers, broker{Broker: plan.Broker{ID: l.Broker, Offline: true}, load: l, held: make([]int32, 0, l.Replicas)})
	}
	for _, b := range m.cluster.Brokers {
		m.broker(b.ID).Broker = b
	}
	for i := range c.Partitions {
		p := &c.Partitions[i]
		if i > 0 && p.Topic == c.Partitions[i-1].Topic {
			m.minISR[i] = m.minISR[i-1]
		} else {
			m.minISR[i] = book.MinISR(p.Topic)
		}
		for _, id := range p.Replicas {
			// Loads leaves out a broker that is not listed and only loses replicas.
			if int(m.index.Add(id)) == len(m.brokers) {
				m.brokers = append(m.brokers, broker{Broker: plan.Broker{ID: id, Offline: true}})
			}
			b := m.broker(id)
			b.held = append(b.held, int32(i))
		}
	}
	return m, nil
}

// replaceLostLeaders holds the elections that Kafka must have held already, for
// a cluster that marks a broker as offline and still has it lead.
func (m *model) replaceLostLeaders() {
	copied := false
	for i := range m.cluster.Partitions {
		p := &m.cluster.Partitions[i]
		if leader := p.CurrentLeader(); leader == plan.NoLeader || m.working(p, leader) {
			continue
		}
		if !copied {
			m.cluster.Partitions, copied = slices.Clone(m.cluster.Partitions), true
		}
		m.cluster.Partitions[i].Leader = plan.Known(m.heir(p, m.noOutage()))
	}
}

func (m *model) broker(id int32) *broker { return &m.brokers[m.index.Find(id)] }

// checkIDs refuses ids that the cluster lacks, or that are given twice.
func (m *model) checkIDs(ids []int32) error {
	for i, id := range ids {
		switch {
		case m.index.Find(id) < 0:
			return brokerError(id, "%w: the cluster has no such broker; name one of %s", plan.ErrNotFound, few(m.index.IDs))
		case slices.Contains(ids[:i], id):
			return brokerError(id, "%w: named twice; keep one", plan.ErrInvalid)
		}
	}
	return nil
}

func brokerError(id int32, format string, args ...any) error {
	return &plan.BrokerError{Broker: id, Err: fmt.Errorf(format, args...)}
}

// racks returns the sorted names of the racks that have a live broker.
func (m *model) racks() []string {
	var names []string
	for i := range m.brokers {
		if b := &m.brokers[i]; b.Rack != "" && m.book.Live(b.ID) {
			names = append(names, b.Rack)
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}

func dirOf(p *plan.Partition, id int32) string {
	return plan.Placement{Replicas: p.Replicas, Dirs: p.Dirs}.Dir(id)
}

// working reports whether the broker and the disk of a replica are both up.
func (m *model) working(p *plan.Partition, id int32) bool {
	return !m.book.ReplicaLost(id, p.Replicas, p.Dirs, p.Offline)
}

// inSync reports whether a replica counts towards min ISR, and so could lead.
func (m *model) inSync(p *plan.Partition, id int32) bool {
	return p.InSync(id) && m.working(p, id) && (p.ISR != nil || !slices.Contains(p.Observers, id))
}

// heir returns the broker that Kafka would elect for p, or [plan.NoLeader].
func (m *model) heir(p *plan.Partition, o outage) int32 {
	for _, id := range p.Replicas {
		if m.inSync(p, id) && !o.takes(p, id) {
			return id
		}
	}
	if m.cluster.Topics[p.Topic].UncleanElection {
		for _, id := range p.Replicas {
			if m.working(p, id) && !o.takes(p, id) {
				return id
			}
		}
	}
	return plan.NoLeader
}

// leader returns the broker that leads p during an outage, or [plan.NoLeader].
func (m *model) leader(p *plan.Partition, o outage) int32 {
	if id := p.CurrentLeader(); id == plan.NoLeader || !o.takes(p, id) {
		return id
	}
	return m.heir(p, o)
}

// carrier returns the broker that bears the leader's load of p during an outage,
// or [plan.NoLeader]. As in [plan.Cluster.Loads], a partition that is moving
// counts where it is going.
func (m *model) carrier(p *plan.Partition, o outage) int32 {
	leader := m.leader(p, o)
	if !slices.Contains(p.Removing, leader) {
		return leader
	}
	for _, id := range p.Replicas {
		if !slices.Contains(p.Removing, id) && !o.takes(p, id) {
			return id
		}
	}
	return leader
}

// weigh returns what the broker's replica of p adds to its loads, when the given
// carrier bears the leader's.
func (m *model) weigh(p *plan.Partition, id, carrier int32) (out loads) {
	factor := len(p.Replicas) - len(p.Removing)
	for d, r := range m.table {
		if id == carrier {
			out[d] = r.Leader(p, factor).Value
		} else if !slices.Contains(p.Removing, id) {
			out[d] = r.Follower(p, factor).Value
		}
	}
	return out
}

// gain returns what a broker's loads rise by when it becomes the carrier of p.
func (m *model) gain(p *plan.Partition, id int32) loads {
	return plus(m.weigh(p, id, id), m.weigh(p, id, plan.NoLeader), -1)
}

// plus returns a + factor*b.
func plus(a, b loads, factor float64) loads {
	for d := range a {
		a[d] += factor * b[d]
	}
	return a
}

// above reports whether a load exceeds a limit by more than the rounding of sums.
func above(load, limit float64) bool { return load > limit*(1+1e-9) }
