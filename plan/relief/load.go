package relief

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/kmove/kmove/internal/rules"
	"github.com/kmove/kmove/plan"
)

// rowsOf returns the rows of the table of loads that together make up the load
// that by names. Traffic is what passes through a broker, in and out.
func rowsOf(by plan.Aim) ([]plan.Resource, error) {
	if by == 0 || by == plan.ByTraffic {
		return (plan.ByTraffic | plan.ByEgress).Resources(), nil
	}
	if rows := by.Resources(); len(rows) == 1 && rows[0].Aim == by {
		return rows, nil
	}
	return nil, fmt.Errorf("%w: cannot rank by %q; choose one of %v", plan.ErrInvalid, by, plan.LoadAims())
}

// unitOf returns the unit of a load that [rowsOf] accepts.
func unitOf(by plan.Aim) plan.Unit {
	if rows, err := rowsOf(by); err == nil {
		return rows[0].Unit
	}
	return ""
}

// row is a row of the table of loads that a model keeps account of.
type row struct {
	plan.Resource
	// relieved says that it is part of the load that makes a broker hot. The other
	// rows are there because some broker has a capacity for them.
	relieved bool
	// exceeded is the reason for refusing a broker that has no capacity left.
	exceeded string
}

// tracked returns the given rows, and then the others that limit one of the
// brokers. Room on disks is the rulebook's to judge.
func tracked(relieved []plan.Resource, brokers []plan.Broker) []row {
	var rows []row
	add := func(r plan.Resource, relieved bool) {
		rows = append(rows, row{r, relieved, "would be above its capacity for " + r.Name + "; add brokers, or larger ones"})
	}
	for _, r := range relieved {
		add(r, true)
	}
	for _, r := range plan.Resources() {
		if r.Unit != plan.UnitBytes && !slices.ContainsFunc(rows, func(o row) bool { return o.Aim == r.Aim }) &&
			slices.ContainsFunc(brokers, func(b plan.Broker) bool { return r.Capacity(b).Known }) {
			add(r, false)
		}
	}
	return rows
}

// load has a figure for each of a model's rows, and the sum of the relieved ones.
type load struct {
	sum  float64
	rows [plan.MaxResources]float64
}

// plus returns l with the given multiple of other added.
func (l load) plus(times float64, other load) load {
	l.sum += times * other.sum
	for d := range l.rows {
		l.rows[d] += times * other.rows[d]
	}
	return l
}

// demand is what a partition adds to the broker of its leader, and of each follower.
type demand struct {
	leader, follower load
	// served is the bytes per second between the leader and its clients.
	served float64
}

// on returns the load of one replica.
func (d *demand) on(leads bool) load {
	if leads {
		return d.leader
	}
	return d.follower
}

// demand returns that of partition i when it has the given number of replicas.
// If what its consumers read is unknown, it is taken to have one.
func (m *model) demand(i, replicas int) demand {
	out := demand{served: m.served(i)}
	for d := range m.rows {
		p, r, share := &m.Partitions[i], &m.rows[d], m.share[i]
		if r.Aim == plan.ByEgress && !p.Egress.Known {
			m.guessed.Traffic, m.guessed.Egress = p.Traffic, p.Traffic
			p = &m.guessed
		}
		if r.Unit == plan.UnitBytes {
			share = 1
		}
		out.leader.rows[d], out.follower.rows[d] = share*r.Leader(p, replicas).Value, share*r.Follower(p, replicas).Value
		if r.relieved {
			out.leader.sum += out.leader.rows[d]
			out.follower.sum += out.follower.rows[d]
		}
	}
	return out
}

func (m *model) served(i int) float64 {
	p := &m.Partitions[i]
	return m.share[i] * (p.Traffic.Value + p.Egress.Or(p.Traffic.Value))
}

// charge adds a partition's demand to its brokers, or with -1 times takes it away.
func (m *model) charge(replicas []int32, leader int32, times float64, d demand) {
	for _, id := range replicas {
		if b := m.byID(id); !b.Offline || m.rows[0].Unit == plan.UnitBytes {
			b.load = b.load.plus(times, d.follower)
		}
	}
	if b := m.byID(leader); b != nil {
		b.load = b.load.plus(times, d.leader).plus(-times, d.follower)
		b.led += times * d.served
	}
}

// exceeds says which capacity a broker would exceed by taking on more load.
func (m *model) exceeds(b *broker, more load) rules.Refusal {
	for d := range m.rows {
		if more.rows[d] > 0 && b.load.rows[d]+more.rows[d] > b.capacity[d] {
			return rules.Refusal{Cause: rules.Cause(plan.CauseCapacity), Broker: b.ID, Reason: m.rows[d].exceeded}
		}
	}
	return rules.Refusal{}
}

// needLoad reports the partitions whose load is unknown.
func (m *model) needLoad() error {
	r := m.rows[0]
	remedy := "sample the " + r.Name + " first, or supply it"
	switch r.Unit {
	case plan.UnitBytes:
		return m.needSizes()
	case plan.UnitCores:
		remedy = "read it from Prometheus, or supply it"
	case plan.UnitBytesPerSec:
	}
	return m.need(r.Name, remedy, func(p *plan.Partition) bool {
		n := len(p.Replicas)
		return r.Leader(p, n).Known && (n == 1 || r.Follower(p, n).Known)
	})
}

func (m *model) needSizes() error {
	return m.need("size", "take a snapshot that has sizes, or supply them", func(p *plan.Partition) bool { return p.Size.Known })
}

// need reports the partitions that lack a figure. One without a leader cannot be
// measured, and is excused.
func (m *model) need(figure, remedy string, known func(*plan.Partition) bool) error {
	var first *plan.Partition
	n := 0
	for i := range m.Partitions {
		if p := &m.Partitions[i]; !known(p) && m.hasLeader(p) {
			first, n = cmp.Or(first, p), n+1
		}
	}
	if n == 0 {
		return nil
	}
	return &plan.PartitionError{Partition: first.ID(), Err: fmt.Errorf("%w: its %s is unknown (%d of %d partitions lack one); %s",
		plan.ErrMissingData, figure, n, len(m.Partitions), remedy)}
}
