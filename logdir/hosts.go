package logdir

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/kmove/kmove/internal/rules"
	"github.com/kmove/kmove/internal/solver"
	"github.com/kmove/kmove/plan"
)

// Dir names a log dir of a broker.
type Dir struct {
	Broker int32
	// Path is absolute, and spelled as the broker spells it.
	Path string
}

// host is a broker with the rulebook's account of its disks.
type host struct {
	plan.Broker
	disks *rules.Disks
	// unsized and unplaced are a partition whose size, or whose dir here, is unknown.
	unsized, unplaced *plan.Partition
}

// hosts is the cluster's brokers as they will be once the moves in flight end.
type hosts struct {
	book *rules.Book
	byID map[int32]*host
	// ceiling is that of the options or the rules, or zero if neither has one.
	ceiling float64
	// partitions are sorted by name.
	partitions []*plan.Partition
}

func newHosts(c plan.Cluster, ceiling float64) (*hosts, error) {
	book, err := c.Rulebook(rules.Options{MaxDiskFill: ceiling, IgnoreRacks: true})
	if err != nil {
		return nil, err
	}
	all := c.Partitions
	hs := &hosts{book, make(map[int32]*host, len(c.Brokers)), cmp.Or(ceiling, c.Rules.MaxDiskFill), make([]*plan.Partition, len(all))}
	for _, b := range c.Brokers {
		hs.byID[b.ID] = &host{Broker: b, disks: book.Disks(b.ID)}
	}
	for i, at := range solver.Sorted(len(all), func(a, b int32) int { return all[a].ID().Compare(all[b].ID()) }) {
		hs.partitions[i] = &all[at]
	}
	hs.each(func(r move) {
		if !r.partition.Size.Known {
			r.host.unsized = cmp.Or(r.host.unsized, r.partition)
		}
		if r.host.disks.VolumeOf(r.from) < 0 && !slices.Contains(r.partition.Adding, r.host.ID) {
			r.host.unplaced = cmp.Or(r.host.unplaced, r.partition)
		}
	})
	return hs, nil
}

// move is a replica on its way from one log dir to another. An empty from is
// unknown, and an empty to is not chosen.
type move struct {
	partition *plan.Partition
	host      *host
	from, to  string
}

// replica returns the host's replica of p, in the dir that it is in or on its way to.
func (h *host) replica(p *plan.Partition) move {
	dir := cmp.Or(p.FutureDirs[h.ID], plan.Placement{Replicas: p.Replicas, Dirs: p.Dirs}.Dir(h.ID))
	if dir == "" && len(h.LogDirs) == 1 {
		dir = h.LogDirs[0].Path
	}
	return move{partition: p, host: h, from: dir}
}

func (m move) size() int64 { return int64(m.partition.Size.Value) }

// make counts the replica in its new dir, and returns m.
func (m move) make() move {
	m.host.disks.Remove(m.from, m.size())
	m.host.disks.Add(m.to, m.size())
	return m
}

// busy reports whether the replica is in mid-move already.
func (m move) busy() bool { return m.partition.Moving() || m.partition.FutureDirs[m.host.ID] != "" }

// each visits every replica on a listed broker.
func (hs *hosts) each(visit func(move)) {
	for _, p := range hs.partitions {
		for _, id := range p.Replicas {
			if h := hs.byID[id]; h != nil && !slices.Contains(p.Removing, id) {
				visit(h.replica(p))
			}
		}
	}
}

func (hs *hosts) partition(id plan.PartitionID) *plan.Partition {
	i, found := slices.BinarySearchFunc(hs.partitions, id, func(p *plan.Partition, id plan.PartitionID) int { return p.ID().Compare(id) })
	if !found {
		return nil
	}
	return hs.partitions[i]
}

// live returns a broker that is listed and running.
func (hs *hosts) live(id int32) (*host, error) {
	switch {
	case !hs.book.Listed(id):
		return nil, brokerError(id, "%w: the cluster has no such broker; check the id, and that it is running", plan.ErrNotFound)
	case !hs.book.Live(id):
		return nil, brokerError(id, "%w: it is offline; start it first", plan.ErrImpossible)
	}
	return hs.byID[id], nil
}

// named returns the broker of a dir that the caller named for moves to or from it.
func (hs *hosts) named(name Dir) (*host, error) {
	h, err := hs.live(name.Broker)
	if err != nil {
		return nil, err
	}
	alone := plan.Cluster{Brokers: []plan.Broker{{ID: h.ID, LogDirs: []plan.LogDir{{Path: name.Path}}}}}
	if err := alone.Validate(); err != nil {
		return nil, err
	}
	var paths []string
	for _, l := range h.LogDirs {
		paths = append(paths, l.Path)
	}
	switch {
	case len(paths) == 0:
		err = brokerError(h.ID, "%w: its log dirs are unknown, so %q cannot be checked; take a snapshot that has them", plan.ErrMissingData, name.Path)
	case !slices.Contains(paths, name.Path):
		err = brokerError(h.ID, "%w: it has no log dir %q, only %q", plan.ErrNotFound, name.Path, paths)
	case h.disks.Failed(name.Path):
		err = brokerError(h.ID, "%w: log dir %q is offline, and can be neither read nor written; repair it, or heal its replicas", plan.ErrImpossible, name.Path)
	case h.broken() != "":
		err = brokerError(h.ID, "%w: %s", plan.ErrImpossible, h.broken())
	}
	return h, err
}

// broken says why Kafka would refuse every disk move on the broker, or is empty.
func (h *host) broken() string {
	for _, l := range h.LogDirs {
		if h.disks.Failed(l.Path) {
			return fmt.Sprintf("log dir %q is offline, and Kafka moves nothing between a broker's dirs while one is; repair it, or take it out of log.dirs", l.Path)
		}
	}
	return ""
}

// measured reports what is unknown about how full the broker's volumes are.
// It is enough that no capacity is known: the volumes then count as equal.
func (h *host) measured() error {
	if p := h.unsized; p != nil {
		return &plan.PartitionError{Partition: p.ID(), Err: fmt.Errorf("%w: its size is unknown; take a snapshot that has sizes, or fill them in", plan.ErrMissingData)}
	}
	for _, v := range h.disks.Volumes() {
		if !v.Sized && h.disks.Sized() {
			return brokerError(h.ID, "%w: log dir %q has no capacity and others do; give it one", plan.ErrMissingData, v.Dir)
		}
	}
	return nil
}

// mapped reports what is unknown about the contents of the broker's dirs.
func (h *host) mapped() error {
	if p := h.unplaced; p != nil {
		return &plan.PartitionError{Partition: p.ID(), Err: brokerError(h.ID,
			"%w: the replica is in none of its known log dirs; take a snapshot that has them, or fill them in", plan.ErrMissingData)}
	}
	return h.measured()
}

// pack chooses a dir for each of the host's moves, and leaves it empty where there
// is no room. With no ceiling it stays under the default one if they all fit there.
func (h *host) pack(moves []*move, ceiling float64) {
	sizes := make([]int64, len(moves))
	for i, m := range moves {
		sizes[i] = m.size()
		h.disks.Remove(m.from, sizes[i])
	}
	dirs, stranded := h.disks.Under(cmp.Or(ceiling, plan.DefaultDiskFill)).Pack(sizes)
	if len(stranded) > 0 && ceiling == 0 {
		dirs, _ = h.disks.Pack(sizes)
	}
	for i, dir := range dirs {
		moves[i].to = dir
	}
}

// changes returns one change for each partition that the moves name.
func changes(moves []move) []plan.Change {
	slices.SortFunc(moves, func(a, b move) int { return a.partition.ID().Compare(b.partition.ID()) })
	out := make([]plan.Change, 0, len(moves))
	for i, m := range moves {
		p := m.partition
		if i == 0 || p != moves[i-1].partition {
			out = append(out, p.Change(plan.Placement{Replicas: p.Replicas, Dirs: make([]string, len(p.Replicas))}, plan.ReasonDisk))
		}
		out[len(out)-1].To.Dirs[slices.Index(p.Replicas, m.host.ID)] = m.to
	}
	return out
}

func brokerError(id int32, format string, args ...any) error {
	return &plan.BrokerError{Broker: id, Err: fmt.Errorf(format, args...)}
}

// first joins the first few errors, since one mistake can repeat many times.
func first(errs []error) error {
	const most = 20
	errs = slices.DeleteFunc(errs, func(err error) bool { return err == nil })
	if len(errs) > most {
		errs = append(errs[:most], fmt.Errorf("and %d more", len(errs)-most))
	}
	return errors.Join(errs...)
}

func shortfall(cause plan.Cause, broker int32, format string, args ...any) plan.Shortfall {
	return plan.Shortfall{Cause: cause, Broker: plan.Known(broker), Detail: fmt.Sprintf("broker %d: ", broker) + fmt.Sprintf(format, args...)}
}
