package resilience

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/kmove/kmove/internal/rules"
	"github.com/kmove/kmove/plan"
)

// sizer knows the load that [Size] must find brokers for.
type sizer struct {
	SizeOptions
	*model
	// settled is the cluster once its moves have ended, and grown is that with the
	// load to size for.
	settled, grown plan.Cluster
	// rows lists the rows of the table that have capacities and figures.
	rows      []int
	unchecked []string
	// needed holds the aims that earlier trials could not do without.
	needed plan.Aim
	// limit is the highest utilisation allowed, by row.
	limit loads
	// classes divide the grown load, and total is all of it.
	classes []*class
	total   loads
	// most is the largest number of brokers worth trying.
	most  int
	fleet *fleet
}

// class is the partitions that have the same rules and replication factor, with
// what one leader and one follower of each add up to.
type class struct {
	policy           *rules.Policy
	factor           int
	leader, follower loads
}

func newSizer(c plan.Cluster, opts SizeOptions) (*sizer, error) {
	m, err := newModel(c)
	if err != nil {
		return nil, err
	}
	z := &sizer{SizeOptions: opts, model: m, settled: settled(c), unchecked: []string{}}
	z.grown = grown(z.settled, opts.Growth)
	z.classify()
	usable := slices.DeleteFunc(slices.Clone(m.brokers), func(b broker) bool { return !m.book.Live(b.ID) || m.book.Receives(b.ID).Refused() && !b.Cordoned })
	if err := z.chooseRows(usable); err != nil {
		return nil, err
	}
	if err := z.checkFit(usable); err != nil {
		return nil, err
	}
	if z.fleet, err = newFleet(z, usable); err != nil {
		return nil, err
	}
	z.most = max(min(z.most, maxBrokers), z.fleet.smallest, len(usable))
	return z, nil
}

func (z *sizer) classify() {
	known := map[class]*class{}
	for i := range z.grown.Partitions {
		p := &z.grown.Partitions[i]
		policy := z.book.Policy(p.Topic)
		key := class{policy: policy, factor: cmp.Or(policy.Factor, len(p.Replicas))}
		if known[key] == nil {
			known[key] = new(key)
			z.classes = append(z.classes, known[key])
		}
		c := known[key]
		for d, r := range z.table {
			leader, follower := r.Leader(p, c.factor).Value, r.Follower(p, c.factor).Value
			c.leader[d], c.follower[d], z.total[d] = c.leader[d]+leader, c.follower[d]+follower, z.total[d]+leader+float64(c.factor-1)*follower
		}
		z.most += c.factor
	}
}

// settled returns c as it will be when its reassignments have ended.
func settled(c plan.Cluster) plan.Cluster {
	c.Partitions = slices.Clone(c.Partitions)
	for i := range c.Partitions {
		if p := &c.Partitions[i]; p.Moving() {
			to := p.To()
			p.Replicas, p.Dirs = to.Replicas, to.Dirs
			p.Adding, p.Removing, p.Copied, p.FutureDirs = nil, nil, nil, nil
			p.Leader, p.ISR, p.Offline, p.Observers = plan.Optional[int32]{}, nil, nil, nil
		}
	}
	return c
}

// grown returns c with every load multiplied, and the unknown ones at zero.
func grown(c plan.Cluster, growth float64) plan.Cluster {
	c.Partitions = slices.Clone(c.Partitions)
	for i := range c.Partitions {
		p := &c.Partitions[i]
		p.Size = plan.Known(plan.Bytes(float64(p.Size.Value) * growth))
		for _, figure := range [...]*plan.Optional[float64]{&p.Traffic, &p.Egress, &p.CPU, &p.FollowerCPU} {
			*figure = plan.Known(figure.Value * growth)
		}
	}
	return c
}

// chooseRows finds the resources to size by.
func (z *sizer) chooseRows(usable []broker) error {
	if len(usable) == 0 {
		return fmt.Errorf("%w: no broker is live, so none shows what a broker can carry; list the brokers with their capacities", plan.ErrMissingData)
	}
	measured := z.measured()
	var unmeasured []string
	for d, r := range z.table {
		known := func(b broker) bool { return b.load.Usage[d].Capacity.Value > 0 }
		limited, loaded := slices.ContainsFunc(usable, known), slices.Contains(measured, d)
		partial := slices.ContainsFunc(z.brokers, func(b broker) bool { return b.load.Usage[d].Unknown > 0 })
		if limited && partial || loaded && !limited {
			z.unchecked = append(z.unchecked, r.Name)
		}
		if limited && !loaded {
			unmeasured = append(unmeasured, r.Name)
		}
		if !limited || !loaded {
			continue
		}
		if i := slices.IndexFunc(usable, func(b broker) bool { return !known(b) }); i >= 0 {
			return brokerError(usable[i].ID, "%w: its capacity for %s is unknown, and that of others is known; %s, or retire it", plan.ErrMissingData, r.Name, supplyCapacity)
		}
		z.rows, z.limit[d] = append(z.rows, d), z.Target
		if r.Aim == plan.ByBytes {
			z.limit[d] = min(z.Target, cmp.Or(z.cluster.Rules.MaxDiskFill, 1))
		}
	}
	switch {
	case z.rows != nil:
		return nil
	case unmeasured != nil:
		return fmt.Errorf("%w: the brokers have a capacity for %s, and no partition has such a load; measure the load, or fill it in", plan.ErrMissingData, few(unmeasured))
	}
	return fmt.Errorf("%w: no broker's capacity is known; %s", plan.ErrMissingData, supplyCapacity)
}

const supplyCapacity = `give each log dir its total_bytes, as a snapshot of a live cluster does, ` +
	`and each broker a "capacity" in the rules, with bytes_in_per_sec, bytes_out_per_sec or cpu`

// checkFit refuses a partition that is too much for the largest broker alone.
func (z *sizer) checkFit(usable []broker) error {
	for _, d := range z.rows {
		r, largest := z.table[d], 0.0
		for i := range usable {
			largest = max(largest, usable[i].load.Usage[d].Capacity.Value)
		}
		for i := range z.grown.Partitions {
			p := &z.grown.Partitions[i]
			if load := r.Leader(p, len(p.Replicas)).Value; above(load, z.limit[d]*largest) {
				return &plan.PartitionError{Partition: p.ID(), Err: fmt.Errorf(
					"%w: its %s alone comes to %s, above %s of the largest broker's %s; use larger brokers, more partitions or a higher target",
					plan.ErrImpossible, r.Name, r.Unit.Format(load), percent(z.limit[d]), r.Unit.Format(largest))}
			}
		}
	}
	return nil
}

// other returns what b carries in row d besides its replicas.
func (z *sizer) other(b plan.Broker, d int) (sum float64) {
	if z.table[d].Aim == plan.ByBytes {
		for _, dir := range volumes(b) {
			sum += float64(dir.Other)
		}
	}
	return sum
}
