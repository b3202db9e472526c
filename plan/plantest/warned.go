package plantest

import (
	"cmp"
	"maps"
	"slices"

	"github.com/kmove/kmove/plan"
)

// warned checks that p has a warning for each thing that it makes worse.
func (k *checker) warned(p plan.Plan, after plan.Cluster) {
	before := map[plan.PartitionID]plan.Partition{}
	for _, part := range k.cluster.Partitions {
		before[part.ID()] = part
	}
	for _, ch := range p.Changes {
		warns := func(kind plan.WarningKind) bool {
			return slices.ContainsFunc(p.Warnings, func(w plan.Warning) bool {
				return w.Kind == kind && w.Topic == ch.Topic && slices.Contains(w.Partitions, ch.Partition)
			})
		}
		from, to := ch.From.Replicas, ch.To.Replicas
		if k.fullestRack(to) > max(k.fullestRack(from), k.forcedByFactor(from, to)) && !warns(plan.WarnRackSpread) {
			k.breach("%v puts more replicas in one rack, and no warning says so", ch)
		}
		risky := func(h plan.Hazard) bool { return h.Topic == ch.Topic && slices.Contains(h.Partitions, ch.Partition) }
		if len(to) < min(len(from), k.cluster.Topics[ch.Topic].MinISR) && !slices.ContainsFunc(p.Hazards, risky) {
			k.breach("%v leaves fewer replicas than the min ISR, and no hazard says so", ch)
		}
		offline := func(id int32) bool { return k.offline(before[ch.ID()], id) }
		if len(ch.Added()) > 0 && slices.ContainsFunc(to, offline) && !warns(plan.WarnDegraded) {
			k.breach("%v keeps an offline replica, and no warning says so", ch)
		}
	}
	warns := func(kind plan.WarningKind, broker int32) bool {
		return slices.ContainsFunc(p.Warnings, func(w plan.Warning) bool { return w.Kind == kind && w.Broker == plan.Known(broker) })
	}
	k.overfull(after, cmp.Or(p.MaxDiskFill, plan.DefaultDiskFill), func(broker int32, name string, fill float64) {
		if !warns(plan.WarnDiskFill, broker) {
			k.breach("broker %d: %s ends %.1f%% full, and no warning says so", broker, name, 100*fill)
		}
	})
	was, is := carried(k.cluster), carried(after)
	for _, b := range k.cluster.WithRulesApplied().Brokers {
		for i, limit := range [...]plan.Optional[float64]{b.Limits.BytesInPerSec, b.Limits.BytesOutPerSec, b.Limits.CPU} {
			if load := is[b.ID][i]; limit.Known && load > max(limit.Value, was[b.ID][i])*(1+1e-6) && !warns(plan.WarnCapacity, b.ID) {
				k.breach("broker %d goes to a load of %v with a capacity of %v, and no warning says so", b.ID, load, limit)
			}
		}
	}
}

// forcedByFactor returns how many replicas a higher factor may add up to in one
// rack, if the new ones are spread as evenly as all the racks allow.
func (k *checker) forcedByFactor(from, to []int32) int {
	if len(to) <= len(from) {
		return 0
	}
	racks := len(slices.Compact(slices.Sorted(maps.Values(k.rack))))
	return (len(to) + racks - 1) / racks
}

// fullestRack returns the most replicas that one known rack holds.
func (k *checker) fullestRack(replicas []int32) int {
	held := map[string]int{}
	for _, id := range replicas {
		held[k.rack[id]]++
	}
	held[""] = 1
	return slices.Max(slices.Collect(maps.Values(held)))
}

func (k *checker) offline(p plan.Partition, id int32) bool {
	b, listed := k.cluster.Broker(id)
	dir := plan.Placement{Replicas: p.Replicas, Dirs: p.Dirs}.Dir(id)
	return b.Offline || !listed && !p.InSync(id) || slices.Contains(p.Offline, id) ||
		slices.ContainsFunc(b.LogDirs, func(d plan.LogDir) bool { return d.Offline && d.Path == dir })
}

// carried returns each broker's bytes in, bytes out and cores.
func carried(c plan.Cluster) map[int32][3]float64 {
	loads := map[int32][3]float64{}
	for _, p := range c.Partitions {
		replicas := p.To().Replicas
		for _, id := range replicas {
			load := loads[id]
			load[0] += p.Traffic.Value
			if id != p.CurrentLeader() {
				load[2] += p.FollowerCPU.Value
			} else if load[2] += p.CPU.Value; p.Egress.Known && p.Traffic.Known {
				load[1] += p.Egress.Value + p.Traffic.Value*float64(len(replicas)-1)
			}
			loads[id] = load
		}
	}
	return loads
}
