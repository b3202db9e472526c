package load

import (
	"cmp"
	"slices"

	"github.com/kmove/kmove/plan"
)

// origins is [plan.Measurements] in a form that is cheap to change.
type origins struct {
	// table lists measurements without their Partitions. Entry 0 stands for a
	// figure of unrecorded origin, and those from fresh on were added since Begin.
	table []plan.Measurement
	fresh int32
	// of holds, for each load, the table entry of each partition.
	of      map[plan.Aim][]int32
	volumes []plan.Measurement
}

// recorded lists one figure for each load. The two CPU figures share an origin.
var recorded = []figure{traffic, egress, leaderCPU}

func originsOf(c plan.Cluster) origins {
	o := origins{table: make([]plan.Measurement, 1), of: map[plan.Aim][]int32{}}
	for _, fig := range recorded {
		o.of[fig.load] = make([]int32, len(c.Partitions))
	}
	for _, m := range c.Measurements {
		entries, ok := o.of[m.Load]
		if !ok {
			o.volumes = append(o.volumes, m)
			continue
		}
		entry := o.add(m)
		for i := range c.Partitions {
			p := &c.Partitions[i]
			if _, listed := slices.BinarySearch(m.Partitions[p.Topic], p.Partition); listed || m.Partitions == nil && entries[i] == 0 {
				entries[i] = entry
			}
		}
	}
	o.fresh = int32(len(o.table))
	return o
}

func (o *origins) add(m plan.Measurement) int32 {
	m.Partitions, m.At = nil, m.At.UTC()
	o.table = append(o.table, m)
	return int32(len(o.table) - 1)
}

// list returns the measurements that some figure still comes from. For each
// load, the one with the most partitions lists none of them.
func (o *origins) list(partitions []plan.Partition) plan.Measurements {
	var out plan.Measurements
	for _, fig := range recorded {
		entries, counts := o.of[fig.load], make([]int, len(o.table))
		for i := range partitions {
			if fig.of(&partitions[i]).Known {
				counts[entries[i]]++
			}
		}
		rest := slices.Index(counts, slices.Max(counts))
		if counts[0] > 0 {
			rest = 0 // otherwise figures of unrecorded origin would pass for measured
		}
		for entry, m := range o.table {
			if entry == 0 || counts[entry] == 0 {
				continue
			}
			if entry != rest {
				m.Partitions = numbers(partitions, func(i int) bool { return int(entries[i]) == entry && fig.of(&partitions[i]).Known })
			}
			out = append(out, m)
		}
	}
	out = append(out, o.volumes...)
	slices.SortStableFunc(out, func(a, b plan.Measurement) int { return cmp.Compare(a.Load, b.Load) })
	return out
}

// numbers returns the sorted numbers of the chosen partitions, by topic.
func numbers(partitions []plan.Partition, chosen func(i int) bool) map[string][]int32 {
	topics := map[string][]int32{}
	for i := range partitions {
		if p := &partitions[i]; chosen(i) {
			topics[p.Topic] = append(topics[p.Topic], p.Partition)
		}
	}
	for _, list := range topics {
		slices.Sort(list)
	}
	return topics
}
