package plan

import (
	"cmp"
	"slices"
)

// Load is what one broker carries. Unknown sizes and traffic add nothing.
type Load struct {
	Broker   int32
	Rack     string
	Replicas int
	// Leaders counts the partitions that the broker leads now.
	Leaders int
	Bytes   Bytes
	// Traffic is the bytes per second written to all of its replicas, and
	// LeaderTraffic the part that producers send to it directly.
	Traffic, LeaderTraffic float64
	// Fill is the used share of all its volumes together.
	Fill Optional[float64]
	// Usage has an entry for each row of [Resources], in the same order. The
	// entries after those are zero. [Load.Of] finds one by its aim.
	Usage [MaxResources]Usage
}

// MaxResources is the most rows that [Resources] can ever have, since an [Aim]
// has eight bits and three are not loads.
const MaxResources = 5

// Usage is what one broker carries of one [Resource], in that resource's unit.
type Usage struct {
	Load float64
	// Share is what the broker would carry if its pool were even: see
	// [Resource.Portions]. It is zero for an offline or retired broker.
	Share    float64
	Capacity Optional[float64]
	// Unknown counts the broker's replicas whose load is unknown and left out.
	Unknown int
}

// Off returns how far the load lies above the share, or below it if negative,
// as a fraction of the share. It is zero for a broker that has no share.
func (u Usage) Off() float64 {
	if u.Share == 0 {
		return 0
	}
	return u.Load/u.Share - 1
}

// Utilisation returns the load as a fraction of the capacity.
func (u Usage) Utilisation() Optional[float64] {
	if u.Capacity.Value <= 0 {
		return Optional[float64]{}
	}
	return Known(u.Load / u.Capacity.Value)
}

// Of returns the usage of the resource with the given aim, such as [ByEgress].
// It returns the zero Usage for an aim that is not one load.
func (l Load) Of(aim Aim) Usage {
	if i := slices.IndexFunc(Resources(), func(r Resource) bool { return r.Aim == aim }); i >= 0 {
		return l.Usage[i]
	}
	return Usage{}
}

func (u *Usage) add(load Optional[float64]) {
	if u.Load += load.Value; !load.Known {
		u.Unknown++
	}
}

// Loads returns the load of every broker that is listed or holds a replica,
// sorted by id. A partition in mid-move counts where it is going. Weights,
// capacities and pools follow the cluster's [Rules].
func (c Cluster) Loads() []Load {
	c = c.WithRulesApplied()
	table := Resources()
	loads := make([]Load, 0, len(c.Brokers))
	at := make(map[int32]int, len(c.Brokers))
	of := func(id int32) *Load {
		i, ok := at[id]
		if !ok {
			i, at[id] = len(loads), len(loads)
			loads = append(loads, Load{Broker: id})
		}
		return &loads[i]
	}
	for i := range c.Partitions {
		p := &c.Partitions[i]
		replicas, leader := p.To().Replicas, p.CurrentLeader()
		if leader != NoLeader && len(replicas) > 0 && !slices.Contains(replicas, leader) {
			leader = replicas[0]
		}
		var following [MaxResources]Optional[float64]
		for d, r := range table {
			following[d] = r.Follower(p, len(replicas))
		}
		for _, id := range replicas {
			l := of(id)
			for d, r := range table {
				if id == leader {
					l.Usage[d].add(r.Leader(p, len(replicas)))
				} else {
					l.Usage[d].add(following[d])
				}
			}
			l.Replicas++
			l.Bytes += p.Size.Value
			l.Traffic += p.Traffic.Value
		}
		if id := p.CurrentLeader(); id != NoLeader {
			l := of(id)
			l.Leaders++
			l.LeaderTraffic += p.Traffic.Value
		}
	}
	for _, b := range c.Brokers {
		l := of(b.ID)
		l.Rack = b.Rack
		for d, r := range table {
			l.Usage[d].Capacity = r.Capacity(b)
		}
		if total := b.Capacity().Value; total > 0 {
			used := l.Bytes
			for _, v := range b.volumes() {
				used += v.Other
			}
			l.Fill = Known(float64(used) / float64(total))
		}
	}
	c.setShares(of)
	slices.SortFunc(loads, func(a, b Load) int { return cmp.Compare(a.Broker, b.Broker) })
	return loads
}

// setShares divides the load on each pool's live brokers among those of them
// that are not retired.
func (c Cluster) setShares(of func(id int32) *Load) {
	selects := func(s Selector, b Broker) bool {
		return slices.Contains(s.IDs, b.ID) || slices.Contains(s.Racks, b.Rack)
	}
	pools := make([][]Broker, 1+len(c.Rules.Topics))
	totals := make([][MaxResources]float64, len(pools))
	for _, b := range c.Brokers {
		if b.Offline {
			continue
		}
		pool := 1 + slices.IndexFunc(c.Rules.Topics, func(r TopicRule) bool { return r.Exclusive && selects(r.Brokers, b) })
		for d, u := range of(b.ID).Usage {
			totals[pool][d] += u.Load
		}
		if !slices.ContainsFunc(c.Rules.Brokers, func(r BrokerRule) bool { return r.Retired && selects(r.Selector, b) }) {
			pools[pool] = append(pools[pool], b)
		}
	}
	for d, r := range Resources() {
		for pool, brokers := range pools {
			portions, sum := r.Portions(brokers), 0.0
			for _, portion := range portions {
				sum += portion
			}
			for i, b := range brokers {
				of(b.ID).Usage[d].Share = totals[pool][d] * portions[i] / sum
			}
		}
	}
}
