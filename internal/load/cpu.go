package load

import (
	"fmt"
	"slices"

	"github.com/kmove/kmove/plan"
)

// CPUModel is reassign.CPUModel, which documents the fields.
type CPUModel struct {
	LeaderIn, LeaderOut, FollowerIn float64
	BytesPerCore                    float64
}

// WithDefaults fills in what m leaves at zero, and checks the rest.
func (m CPUModel) WithDefaults() (CPUModel, error) {
	for _, v := range []float64{m.LeaderIn, m.LeaderOut, m.FollowerIn, m.BytesPerCore} {
		if !Valid(v) {
			return m, fmt.Errorf("%w: the CPU model has the value %v; give finite numbers that are not negative", plan.ErrInvalid, v)
		}
	}
	if m.LeaderIn+m.LeaderOut+m.FollowerIn == 0 {
		m.LeaderIn, m.LeaderOut, m.FollowerIn = 0.7, 0.15, 0.15
	}
	if m.BytesPerCore == 0 {
		m.BytesPerCore = 50e6
	}
	return m, nil
}

// cores returns what the leader and each follower of p use.
func (m CPUModel) cores(p *plan.Partition) (leader, follower float64) {
	in := p.Traffic.Value
	out := p.Egress.Value + in*float64(max(len(p.Replicas)-len(p.Removing)-1, 0))
	return (m.LeaderIn*in + m.LeaderOut*out) / m.BytesPerCore, m.FollowerIn * in / m.BytesPerCore
}

// maxSkew bounds how far one broker's scale may be from the cluster's. An almost
// idle broker still uses some CPU, and its few partitions would not take that
// with them if they moved.
const maxSkew = 3

// maxUnknown is the share of a broker's replicas whose load may be unknown. With
// more, too much of its CPU would be put down to the others.
const maxUnknown = 0.05

// EstimateCPU gives CPU figures to the partitions whose traffic and egress are
// known, provided that one of the two is new and that no reading gave the CPU.
func (f *Figures) EstimateCPU(m CPUModel) {
	partitions, o := f.cluster.Partitions, &f.origins
	clusterScale, leaderScale := f.scales(m)
	source := "estimate"
	if len(leaderScale) > 0 {
		source += " scaled to " + f.cpuSource
	}
	entries := map[int32]int32{} // by the origin of the traffic
	for i := range partitions {
		p, basis := &partitions[i], o.of[plan.ByTraffic][i]
		renewed := basis >= o.fresh || o.of[plan.ByEgress][i] >= o.fresh || len(leaderScale) > 0
		if !p.Traffic.Known || !p.Egress.Known || !renewed && p.CPU.Known || o.of[plan.ByCPU][i] >= o.fresh {
			continue
		}
		scale, ok := leaderScale[p.CurrentLeader()]
		if !ok {
			scale = clusterScale
		}
		leader, follower := m.cores(p)
		p.CPU, p.FollowerCPU = plan.Known(leader*scale), plan.Known(follower*clusterScale)
		if entries[basis] == 0 {
			entries[basis] = o.add(plan.Measurement{Load: plan.ByCPU, Source: source, At: o.table[basis].At, Window: o.table[basis].Window})
		}
		o.of[plan.ByCPU][i] = entries[basis]
	}
}

// scales returns the factor that makes the estimates add up to the brokers' real
// CPU, and for each measured broker the factor for its leaders that makes its own
// sum right. Brokers that are copying for a reassignment are left out, since
// that work is not load, and so are those with too many loads unknown.
func (f *Figures) scales(m CPUModel) (cluster float64, leaders map[int32]float64) {
	if len(f.brokerCPU) == 0 {
		return 1, nil
	}
	leading, following, copying := map[int32]float64{}, map[int32]float64{}, map[int32]bool{}
	replicas, unknown := map[int32]float64{}, map[int32]float64{}
	for i := range f.cluster.Partitions {
		p := &f.cluster.Partitions[i]
		leader, follower := m.cores(p)
		led := p.CurrentLeader()
		leading[led] += leader
		for _, b := range p.Replicas {
			if replicas[b]++; !p.Traffic.Known || b == led && !p.Egress.Known {
				unknown[b]++
			}
			_, changesDisk := p.FutureDirs[b]
			if changesDisk || slices.Contains(p.Adding, b) || b == led && len(p.Adding) > 0 {
				copying[b] = true
			} else if b != led {
				following[b] += follower
			}
		}
	}
	var measured []int32
	var used, estimated float64
	for _, b := range f.cluster.Brokers {
		if cores := f.brokerCPU[b.ID]; cores > 0 && !copying[b.ID] && leading[b.ID] > 0 && unknown[b.ID] <= maxUnknown*replicas[b.ID] {
			measured = append(measured, b.ID)
			used, estimated = used+cores, estimated+leading[b.ID]+following[b.ID]
		}
	}
	if len(measured) == 0 {
		return 1, nil
	}
	cluster, leaders = used/estimated, map[int32]float64{}
	for _, b := range measured {
		own := (f.brokerCPU[b] - cluster*following[b]) / leading[b]
		leaders[b] = min(max(own, cluster/maxSkew), cluster*maxSkew)
	}
	return cluster, leaders
}
