package rules

import (
	"cmp"
	"slices"

	"github.com/kmove/kmove/internal/solver"
)

// NoLimit is the free space of a disk whose size is unknown.
const NoLimit = solver.NoLimit

// Dir is a log dir.
type Dir struct {
	Path string
	// Volume is a name that dirs on one volume have in common. Empty means that
	// the dir has a volume to itself.
	Volume string
	// Total is the size of the volume if Sized, and Other the bytes on it that
	// are not counted through [Disks.Add].
	Total, Other int64
	Sized        bool
	Offline      bool
	Cordoned     bool
}

// Disks keeps account of the room on one broker's volumes. Wherever a method
// takes a dir, an empty one is unknown.
type Disks struct {
	dirs     []Dir
	volumeOf []int // by dir; -1 for one that is offline
	replicas []int // by dir
	volumes  []volume
	ceiling  float64
	// stored is all that was added, and unplaced the part whose dir is unknown.
	stored, unplaced int64
	// openTotal is the size of the volumes that receive.
	openTotal int64
}

type volume struct {
	// Dir is its first dir that receives, or else its first.
	Dir
	stored int64
}

// NewDisks returns the account of empty dirs. A ceiling of zero means 1.
func NewDisks(dirs []Dir, ceiling float64) *Disks {
	d := &Disks{dirs: dirs, replicas: make([]int, len(dirs)), ceiling: cmp.Or(ceiling, 1)}
	for _, dir := range dirs {
		v := slices.IndexFunc(d.volumes, func(v volume) bool { return dir.Volume != "" && v.Volume == dir.Volume })
		switch {
		case dir.Offline:
			v = -1
		case v < 0:
			v, d.volumes = len(d.volumes), append(d.volumes, volume{Dir: dir})
		case d.volumes[v].Cordoned:
			d.volumes[v].Dir = dir
		}
		d.volumeOf = append(d.volumeOf, v)
	}
	for _, v := range d.volumes {
		if !v.Cordoned {
			d.openTotal += v.Total
		}
	}
	return d
}

// Under returns a copy of the account with another ceiling.
func (d *Disks) Under(ceiling float64) *Disks {
	under := *d
	under.volumes, under.replicas, under.ceiling = slices.Clone(d.volumes), slices.Clone(d.replicas), cmp.Or(ceiling, 1)
	return &under
}

// Open reports whether Kafka would find a dir for a new replica.
func (d *Disks) Open() bool {
	return len(d.dirs) == 0 || slices.ContainsFunc(d.volumes, func(v volume) bool { return !v.Cordoned })
}

// Several reports whether the broker has more than one log dir.
func (d *Disks) Several() bool { return len(d.dirs) > 1 }

// Sized reports whether the size of any working volume is known.
func (d *Disks) Sized() bool {
	return slices.ContainsFunc(d.volumes, func(v volume) bool { return v.Sized })
}

// Failed reports whether the dir is offline. An unknown dir is if they all are.
func (d *Disks) Failed(dir string) bool {
	i := d.find(dir)
	return i >= 0 && d.volumeOf[i] < 0 || len(d.dirs) > 0 && len(d.volumes) == 0
}

func (d *Disks) find(path string) int {
	for i := range d.dirs {
		if d.dirs[i].Path == path {
			return i
		}
	}
	return -1
}

// Add counts a replica. The volumes that receive share one whose dir is unknown
// in proportion to their sizes.
func (d *Disks) Add(dir string, size int64) { d.count(d.find(dir), size, 1) }

// Remove undoes an Add.
func (d *Disks) Remove(dir string, size int64) { d.count(d.find(dir), -size, -1) }

func (d *Disks) count(dir int, size int64, replicas int) {
	d.stored += size
	if dir < 0 {
		d.unplaced += size
	} else if v := d.volumeOf[dir]; v >= 0 {
		d.volumes[v].stored += size
		d.replicas[dir] += replicas
	}
}

// Stored returns the bytes of all the replicas that were added.
func (d *Disks) Stored() int64 { return d.stored }

// Reserve counts bytes that are still to arrive. If their dir is unknown they
// could land on any volume, and count on each.
func (d *Disks) Reserve(dir string, size int64) {
	if d.find(dir) >= 0 {
		d.Add(dir, size)
		return
	}
	for v := range d.volumes {
		d.volumes[v].stored += size
	}
}

func (d *Disks) used(v *volume) int64 {
	switch {
	case v.Cordoned || d.unplaced == 0:
		return v.Other + v.stored
	case v.Total == d.openTotal:
		return v.Other + v.stored + d.unplaced
	}
	return v.Other + v.stored + int64(float64(d.unplaced)*float64(v.Total)/float64(d.openTotal))
}

// limit returns the bytes that fill a volume to the ceiling.
func (d *Disks) limit(v *volume) int64 {
	if d.ceiling < 1 {
		return int64(d.ceiling * float64(v.Total))
	}
	return v.Total
}

func (d *Disks) free(v *volume) int64 {
	if !v.Sized {
		return NoLimit
	}
	return d.limit(v) - d.used(v)
}

// Free returns the bytes that the dir can take under the ceiling. It is negative
// above the ceiling, and [NoLimit] if the dir or its size is unknown.
func (d *Disks) Free(dir string) int64 {
	switch i := d.find(dir); {
	case i < 0:
		return NoLimit
	case d.volumeOf[i] < 0:
		return 0
	default:
		return d.free(&d.volumes[d.volumeOf[i]])
	}
}

// Roomiest returns the dir that receives and has the most room, if there is one.
func (d *Disks) Roomiest() string {
	var best *volume
	for i := range d.volumes {
		if v := &d.volumes[i]; !v.Cordoned && (best == nil || d.free(v) > d.free(best)) {
			best = v
		}
	}
	if best == nil {
		return ""
	}
	return best.Path
}

// FitsEverywhere reports whether a replica fits whichever dir Kafka chooses.
func (d *Disks) FitsEverywhere(size int64) bool {
	return !slices.ContainsFunc(d.volumes, func(v volume) bool { return !v.Cordoned && d.free(&v) < size })
}

// Usage is how full a volume is.
type Usage struct {
	// Dir is a log dir on the volume.
	Dir         string
	Used, Total int64
}

// Fill returns the used share.
func (u Usage) Fill() float64 { return float64(u.Used) / float64(max(1, u.Total)) }

// Usage lists the working volumes whose size is known.
func (d *Disks) Usage() []Usage {
	var out []Usage
	for i := range d.volumes {
		if v := &d.volumes[i]; v.Sized {
			out = append(out, Usage{v.Path, d.used(v), v.Total})
		}
	}
	return out
}

// Room returns the most bytes of replicas that the broker may end up with if it
// receives one, and the largest replica that fits on one of its volumes, or zero
// if the first figure says as much. A volume that does not receive has room for
// what it holds, and no more.
func (d *Disks) Room() (total, largest int64) {
	total, open := d.stored-d.unplaced, 0
	for i := range d.volumes {
		switch v := &d.volumes[i]; {
		case v.Cordoned:
		case !v.Sized:
			return NoLimit, 0
		default:
			total, largest, open = total+d.limit(v)-v.Other-v.stored, max(largest, d.free(v), 1), open+1
		}
	}
	switch open {
	case 0:
		return NoLimit, 0
	case 1:
		return total, 0
	}
	return total, largest
}

// Pack adds new replicas of the given sizes, and returns the dir of each and the
// indexes of those that fit nowhere, the largest first. Each goes where it leaves
// the volume least full, and among equals to the dir with the fewest replicas. If
// that strands some, each goes where it fits most tightly instead.
func (d *Disks) Pack(sizes []int64) (dirs []string, stranded []int) {
	order := solver.Sorted(len(sizes), func(a, b int32) int { return cmp.Or(cmp.Compare(sizes[b], sizes[a]), cmp.Compare(a, b)) })
	even, tight := d.Under(d.ceiling), d.Under(d.ceiling)
	dirs, stranded, left := even.pack(sizes, order, func(v *volume, size int64) float64 {
		return float64(even.used(v)+size) / float64(max(1, v.Total))
	})
	if left > 0 {
		tightDirs, tightStranded, tightLeft := tight.pack(sizes, order, func(v *volume, size int64) float64 { return float64(tight.free(v) - size) })
		if tightLeft < left {
			*d = *tight
			return tightDirs, tightStranded
		}
	}
	*d = *even
	return dirs, stranded
}

// pack gives each replica the volume with the lowest score, and also returns the
// bytes that found no room.
func (d *Disks) pack(sizes []int64, order []int32, score func(v *volume, size int64) float64) (dirs []string, stranded []int, left int64) {
	dirs = make([]string, len(sizes))
	for _, i := range order {
		best, least, size := -1, 0.0, sizes[i]
		for j, n := range d.volumeOf {
			if n < 0 || d.dirs[j].Cordoned {
				continue
			}
			v := &d.volumes[n]
			if size > 0 && d.free(v) < size || v.Sized && v.Total == 0 {
				continue
			}
			if s := score(v, size); best < 0 || s < least || s == least && d.replicas[j] < d.replicas[best] {
				best, least = j, s
			}
		}
		if best >= 0 {
			dirs[i] = d.dirs[best].Path
		} else if len(d.dirs) > 0 {
			stranded, left = append(stranded, int(i)), left+size
			continue
		}
		d.count(best, size, 1)
	}
	return dirs, stranded, left
}
