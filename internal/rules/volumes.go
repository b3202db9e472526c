package rules

import "cmp"

// SetCeiling changes the disk ceiling of every broker. Zero means 1.
func (k *Book) SetCeiling(ceiling float64) {
	for i := range k.brokers {
		k.brokers[i].disks.ceiling = cmp.Or(ceiling, 1)
	}
}

// Volume is the space that one or more working log dirs share.
type Volume struct {
	// Usage has a Total only if Sized.
	Usage
	Sized bool
	// Other is the part of Used that is not that of the replicas known to be on it.
	Other int64
	// Room is the bytes of replicas that fill it to the ceiling, or [NoLimit].
	Room int64
	// Open says that one of its dirs receives.
	Open bool
}

// Volumes lists the working volumes, by number.
func (d *Disks) Volumes() []Volume {
	out := make([]Volume, len(d.volumes))
	for i := range d.volumes {
		v := &d.volumes[i]
		other := d.used(v) - v.stored
		out[i] = Volume{Usage{v.Path, d.used(v), v.Total}, v.Sized, other, NoLimit, !v.Cordoned && (!v.Sized || v.Total > 0)}
		if v.Sized {
			out[i].Room = d.limit(v) - other
		}
	}
	return out
}

// VolumeOf returns the number of a dir's volume, or -1 if the dir is unknown or offline.
func (d *Disks) VolumeOf(dir string) int {
	if i := d.find(dir); i >= 0 {
		return d.volumeOf[i]
	}
	return -1
}

// DirOn returns the dir of a volume that receives and has the fewest replicas,
// or "" if none receives.
func (d *Disks) DirOn(volume int) string {
	best := -1
	for i, v := range d.volumeOf {
		if v == volume && !d.dirs[i].Cordoned && (best < 0 || d.replicas[i] < d.replicas[best]) {
			best = i
		}
	}
	if best < 0 {
		return ""
	}
	return d.dirs[best].Path
}
