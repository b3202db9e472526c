package resilience

import (
	"cmp"
	"fmt"
	"slices"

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
	// demand is the grown load, by replication factor.
	demand []demand
	// most is the largest number of brokers worth trying.
	most  int
	fleet *fleet
}

// demand sums what one leader and one follower of some partitions add.
type demand struct{ leader, follower loads }

func newSizer(c plan.Cluster, opts SizeOptions) (*sizer, error) {
	m, err := newModel(c)
	if err != nil {
		return nil, err
	}
	z := &sizer{SizeOptions: opts, model: m, settled: settled(c), unchecked: []string{}}
	z.grown = grown(z.settled, opts.Growth)
	for i := range z.grown.Partitions {
		p := &z.grown.Partitions[i]
		factor := cmp.Or(m.book.Policy(p.Topic).Factor, len(p.Replicas))
		for len(z.demand) <= factor {
			z.demand = append(z.demand, demand{})
		}
		for d, r := range m.table {
			z.demand[factor].leader[d] += r.Leader(p, factor).Value
			z.demand[factor].follower[d] += r.Follower(p, factor).Value
		}
		z.most += factor
	}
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

// strains returns each row's load over what the brokers may carry, if load could
// be divided at will, and the row that is highest. Above 1, no plan will do.
func (z *sizer) strains(brokers []plan.Broker) (strain loads, worst int) {
	domainOf, count := domains(brokers)
	worst = z.rows[0]
	for _, d := range z.rows {
		room, all := make([]float64, count), 0.0
		for i, b := range brokers {
			free := max(0, z.limit[d]*z.table[d].Capacity(b).Value-z.other(b, d))
			room[domainOf[i]], all = room[domainOf[i]]+free, all+free
		}
		overall, inEach, outsideEach := z.mustCarry(d, count)
		for _, x := range [...]struct{ load, room float64 }{{overall, all}, {inEach, slices.Min(room)}, {outsideEach, all - slices.Max(room)}} {
			if x.load > 0 {
				strain[d] = max(strain[d], x.load/x.room)
			}
		}
		if strain[d] > strain[worst] {
			worst = d
		}
	}
	return strain, worst
}

// mustCarry returns the room that row d needs in all the domains together, in each
// of them, and in those that are left when any one is lost.
func (z *sizer) mustCarry(d, domains int) (overall, inEach, outsideEach float64) {
	for factor, x := range z.demand {
		leader, follower := x.leader[d], x.follower[d]
		overall += leader + float64(factor-1)*follower
		// Rules may keep a partition within one domain.
		if spans := min(factor, domains); spans > 1 && len(z.cluster.Rules.Topics) == 0 {
			// Whichever domain is lost, the others lead everything.
			overall += (leader - follower) / float64(domains-1)
			outsideEach += leader + float64(spans-2)*follower
			if spans == domains {
				inEach += min(leader, follower)
			}
		}
	}
	return overall, inEach, outsideEach
}
