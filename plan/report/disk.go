package report

import (
	"cmp"
	"slices"

	"github.com/kmove/kmove/plan"
)

// disk is a volume whose size is known.
type disk struct {
	Broker     int32
	Path, Size string
	Fill       pair
	// Note warns of a fill above the ceiling, or of one that is not all known.
	Note string
}

// place is a broker's log dir. An empty path stands for wherever Kafka has put,
// or will put, the replicas that have no dir.
type place struct {
	broker int32
	path   string
}

func stored(c plan.Cluster) map[place]plan.Bytes {
	sums := map[place]plan.Bytes{}
	for i := range c.Partitions {
		to := c.Partitions[i].To()
		for _, b := range to.Replicas {
			sums[place{b, to.Dir(b)}] += c.Partitions[i].Size.Value
		}
	}
	return sums
}

// hasSizes reports whether anything can be said about how full disks are.
func hasSizes(c plan.Cluster) bool {
	return slices.ContainsFunc(c.Partitions, func(p plan.Partition) bool { return p.Size.Known })
}

// disks returns the volumes, the fullest at the end of the plan first.
func disks(before, after plan.Cluster, ceiling float64) []disk {
	if !hasSizes(before) {
		return nil
	}
	was, is := stored(before), stored(after)
	var out []disk
	for _, b := range before.Brokers {
		all := volumes(b)
		for _, dirs := range all {
			total := float64(dirs[0].Total.Value)
			if total == 0 {
				continue
			}
			fill := func(sums map[place]plan.Bytes) float64 {
				used := dirs[0].Other
				for _, d := range dirs {
					used += sums[place{b.ID, d.Path}]
				}
				if len(all) == 1 {
					used += sums[place{broker: b.ID}]
				}
				return float64(used) / total
			}
			from, to := fill(was), fill(is)
			d := disk{Broker: b.ID, Path: name(dirs[0].Path), Size: showBytes(total), Fill: shares(from, to)}
			if len(dirs) > 1 {
				d.Path += " and " + counted(len(dirs)-1, "other dir")
			}
			switch open := is[place{broker: b.ID}]; {
			case to > cmp.Or(ceiling, 1):
				d.Note, d.Fill.Over = "above the ceiling of "+showShare(cmp.Or(ceiling, 1)), true
			case len(all) > 1 && open > 0:
				d.Note = "and its part of " + open.String() + " with no dir named"
			}
			out = append(out, d)
		}
	}
	slices.SortStableFunc(out, func(a, b disk) int {
		return cmp.Or(cmp.Compare(b.Fill.AfterShare, a.Fill.AfterShare), cmp.Compare(a.Broker, b.Broker))
	})
	return out
}

// volumes groups a broker's working dirs by the space that they share.
func volumes(b plan.Broker) [][]plan.LogDir {
	var out [][]plan.LogDir
	for _, d := range b.LogDirs {
		switch i := slices.IndexFunc(out, func(v []plan.LogDir) bool { return d.Volume != "" && v[0].Volume == d.Volume }); {
		case d.Offline:
		case i < 0:
			out = append(out, []plan.LogDir{d})
		default:
			out[i] = append(out[i], d)
		}
	}
	return out
}
