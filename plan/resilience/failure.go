package resilience

import (
	"fmt"
	"slices"
	"strings"

	"github.com/kmove/kmove/internal/solver"
	"github.com/kmove/kmove/plan"
)

// Failure is what is lost, all at the same time.
type Failure struct {
	Brokers []int32  `json:"brokers,omitempty"`
	Racks   []string `json:"racks,omitempty"`
	Disks   []Disk   `json:"disks,omitempty"`
}

// Disk is the volume that holds a log dir. The broker's other dirs on that volume
// fail with it, and a broker that has no dir left stops.
type Disk struct {
	Broker int32  `json:"broker"`
	Dir    string `json:"dir"`
}

// String returns the disk as in "4:/data1".
func (d Disk) String() string { return fmt.Sprintf("%d:%s", d.Broker, escaped(d.Dir)) }

// String names what is lost, as in "broker 3 and rack a".
func (f Failure) String() string {
	var parts []string
	if f.Brokers != nil {
		parts = append(parts, plural(len(f.Brokers), "broker")+" "+few(f.Brokers))
	}
	if f.Racks != nil {
		parts = append(parts, plural(len(f.Racks), "rack")+" "+few(f.Racks))
	}
	if f.Disks != nil {
		parts = append(parts, plural(len(f.Disks), "disk")+" "+few(f.Disks))
	}
	return strings.Join(parts, " and ")
}

// outage is a [Failure] in the model's terms.
type outage struct {
	index *solver.Index
	// down is by broker number. Nil means that no broker is down.
	down []bool
	// dirs lists, by id, the failed log dirs of brokers that stay up.
	dirs map[int32][]string
}

func (m *model) noOutage() outage { return outage{index: &m.index} }

// stops reports whether the broker is down.
func (o outage) stops(id int32) bool {
	b := o.index.Find(id)
	return b >= 0 && o.down != nil && o.down[b]
}

// takes reports whether the broker's replica of p is lost.
func (o outage) takes(p *plan.Partition, id int32) bool {
	return o.stops(id) || o.dirs != nil && slices.Contains(o.dirs[id], dirOf(p, id))
}

// outage checks that the cluster has all that f names.
func (m *model) outage(f Failure) (outage, error) {
	o := outage{index: &m.index, down: make([]bool, len(m.brokers))}
	if len(f.Brokers)+len(f.Racks)+len(f.Disks) == 0 {
		return o, fmt.Errorf("%w: nothing is lost; name a broker, a rack or a disk", plan.ErrInvalid)
	}
	if err := m.checkIDs(f.Brokers); err != nil {
		return o, err
	}
	for _, rack := range f.Racks {
		switch racks := m.racks(); {
		case racks == nil:
			return o, fmt.Errorf("%w: no live broker has a rack, so rack %q is unknown; give each broker its rack", plan.ErrMissingData, rack)
		case !slices.Contains(racks, rack):
			return o, fmt.Errorf("%w: no live broker is in rack %q; name one of %s", plan.ErrNotFound, rack, few(racks))
		}
	}
	for i := range m.brokers {
		b := &m.brokers[i]
		if f.Racks != nil && b.Rack == "" && m.book.Live(b.ID) {
			return o, brokerError(b.ID, "%w: it has no rack, so it may or may not be lost with one; give it its rack", plan.ErrMissingData)
		}
		o.down[i] = slices.Contains(f.Brokers, b.ID) || slices.Contains(f.Racks, b.Rack)
	}
	for _, d := range f.Disks {
		if err := m.failDisk(&o, d); err != nil {
			return o, err
		}
	}
	for _, d := range f.Disks {
		if b := m.broker(d.Broker); !o.stops(b.ID) && !m.dirsKnown(b) {
			return o, brokerError(b.ID, "%w: the log dirs of its replicas are unknown; take a snapshot, or add the output of kafka-log-dirs", plan.ErrMissingData)
		}
	}
	return o, nil
}

func (m *model) failDisk(o *outage, d Disk) error {
	if err := m.checkIDs([]int32{d.Broker}); err != nil {
		return err
	}
	b := m.broker(d.Broker)
	var paths []string
	for _, dir := range b.LogDirs {
		paths = append(paths, dir.Path)
	}
	at := slices.Index(paths, d.Dir)
	switch {
	case paths == nil:
		return brokerError(b.ID, "%w: its log dirs are unknown; take a snapshot, or add the output of kafka-log-dirs", plan.ErrMissingData)
	case at < 0:
		return brokerError(b.ID, "%w: it has no log dir %q; name one of %s", plan.ErrNotFound, d.Dir, few(paths))
	case o.dirs == nil:
		o.dirs = map[int32][]string{}
	}
	left := 0
	for _, dir := range b.LogDirs {
		if sameVolume(dir, b.LogDirs[at]) {
			o.dirs[b.ID] = append(o.dirs[b.ID], dir.Path)
		} else if !dir.Offline && !slices.Contains(o.dirs[b.ID], dir.Path) {
			left++
		}
	}
	if left == 0 {
		o.down[m.index.Find(b.ID)] = true
	}
	return nil
}

func sameVolume(a, b plan.LogDir) bool {
	return a.Path == b.Path || a.Volume != "" && a.Volume == b.Volume
}

// dirsKnown reports whether every working replica of b names its log dir. A copy
// that is being added may have none yet.
func (m *model) dirsKnown(b *broker) bool {
	return !slices.ContainsFunc(b.held, func(i int32) bool {
		p := &m.cluster.Partitions[i]
		return dirOf(p, b.ID) == "" && !slices.Contains(p.Adding, b.ID) && m.working(p, b.ID)
	})
}

// singleFailures lists each live broker, each disk that can fail without its
// broker, and each rack. It leaves out those that the cluster says too little about.
func (m *model) singleFailures() []Failure {
	var out []Failure
	for i := range m.brokers {
		if b := &m.brokers[i]; m.book.Live(b.ID) {
			out = append(out, Failure{Brokers: []int32{b.ID}})
			if disks := volumes(b.Broker); len(disks) > 1 && m.dirsKnown(b) {
				for _, dir := range disks {
					out = append(out, Failure{Disks: []Disk{{b.ID, dir.Path}}})
				}
			}
		}
	}
	return append(out, m.rackFailures()...)
}

// rackFailures lists each rack, if there are several and every live broker is in one.
func (m *model) rackFailures() []Failure {
	racks := m.racks()
	if len(racks) < 2 || slices.ContainsFunc(m.brokers, func(b broker) bool { return b.Rack == "" && m.book.Live(b.ID) }) {
		return nil
	}
	var out []Failure
	for _, rack := range racks {
		out = append(out, Failure{Racks: []string{rack}})
	}
	return out
}

// volumes returns one working log dir for each of the broker's volumes.
func volumes(b plan.Broker) []plan.LogDir {
	var out []plan.LogDir
	for _, dir := range b.LogDirs {
		if !dir.Offline && !slices.ContainsFunc(out, func(other plan.LogDir) bool { return sameVolume(dir, other) }) {
			out = append(out, dir)
		}
	}
	return out
}

// touched calls visit once for each partition that loses a replica.
func (m *model) touched(o outage, visit func(i int32, p *plan.Partition)) {
	for n := range m.brokers {
		b := &m.brokers[n]
		if !o.down[n] && o.dirs[b.ID] == nil {
			continue
		}
		for _, i := range b.held {
			p := &m.cluster.Partitions[i]
			if first := slices.IndexFunc(p.Replicas, func(id int32) bool { return o.takes(p, id) }); first >= 0 && p.Replicas[first] == b.ID {
				visit(i, p)
			}
		}
	}
}
