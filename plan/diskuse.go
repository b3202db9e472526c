package plan

import (
	"cmp"
	"slices"

	"github.com/kmove/kmove/internal/rules"
)

// diskUse is what a plan does to one broker's disks.
type diskUse struct {
	// after is the broker's disks once the plan has run, without the stranded replicas.
	after *rules.Disks
	// arriving holds the sizes of the new replicas whose dir the plan leaves open,
	// and stranded those of them that fit on no disk, the largest first.
	arriving, stranded []int64
	// changes gives the place in the plan of each of arriving, and dirs the log dir
	// that it was counted in.
	changes []int
	dirs    []string
	// unsized says that a new replica has no size.
	unsized bool
}

// diskUse returns, by id, the brokers with known log dirs whose replicas p changes.
// The book must have c's replicas counted.
func (p Plan) diskUse(c Cluster, book *rules.Book, ceiling float64) map[int32]*diskUse {
	uses, ignored := map[int32]*diskUse{}, &diskUse{after: rules.NewDisks(nil, 0)}
	of := func(id int32) *diskUse {
		if uses[id] == nil {
			if !book.Disks(id).Sized() && !book.Disks(id).Several() {
				ignored.arriving, ignored.changes = ignored.arriving[:0], ignored.changes[:0]
				return ignored
			}
			uses[id] = &diskUse{after: book.Disks(id).Under(ceiling)}
		}
		return uses[id]
	}
	for i, at := range p.locate(c) {
		if at < 0 {
			continue
		}
		ch, part := &p.Changes[i], &c.Partitions[at]
		now, size := part.To(), int64(ch.Size.Or(part.Size.Value))
		moves := func(id int32) bool { return ch.To.Dir(id) != "" && ch.To.Dir(id) != part.finalDir(id) }
		for _, id := range now.Replicas {
			if !ch.To.Has(id) || moves(id) {
				of(id).after.Remove(part.finalDir(id), int64(part.Size.Value))
			}
		}
		for _, id := range ch.To.Replicas {
			if now.Has(id) && !moves(id) {
				continue
			}
			use := of(id)
			if dir := cmp.Or(ch.To.Dir(id), part.finalDir(id)); dir != "" {
				use.after.Add(dir, size)
			} else {
				use.arriving, use.changes = append(use.arriving, size), append(use.changes, i)
			}
			use.unsized = use.unsized || !ch.Size.Known && !part.Size.Known
		}
	}
	for _, use := range uses {
		var stranded []int
		use.dirs, stranded = use.after.Pack(use.arriving)
		for _, i := range stranded {
			use.stranded = append(use.stranded, use.arriving[i])
		}
	}
	return uses
}

// nameDirs gives each new replica of p the log dir that uses counts it in. Kafka
// would choose by the number of partitions, whatever their size. It is left to do
// so for a replica whose size is unknown. nameDirs edits the changes in place, and
// reports whether it named a dir.
func (p Plan) nameDirs(uses map[int32]*diskUse) (named bool) {
	for id, use := range uses {
		for i, dir := range use.dirs {
			if ch := &p.Changes[use.changes[i]]; dir != "" && ch.Size.Known && use.after.Several() {
				ch.To, named = ch.To.withDir(id, dir), true
			}
		}
	}
	return named
}

// withDir returns p with the log dir of one of its brokers set, or cleared.
func (p Placement) withDir(broker int32, dir string) Placement {
	dirs := make([]string, len(p.Replicas))
	copy(dirs, p.Dirs)
	dirs[slices.Index(p.Replicas, broker)] = dir
	if !slices.ContainsFunc(dirs, func(dir string) bool { return dir != "" }) {
		dirs = nil
	}
	return Placement{p.Replicas, dirs}
}

// AnyDisk returns p with the log dir of each new replica left to Kafka. Planners
// choose those dirs by size. Kafka goes by the number of partitions, and may pick
// a disk that has no room. Moves between the dirs of one broker stay.
func (p Plan) AnyDisk() Plan { return p.withoutDirs(Change.Added) }

// withoutDirs returns p without the log dirs of the chosen brokers of each change.
func (p Plan) withoutDirs(chosen func(Change) []int32) Plan {
	p.Changes = slices.Clone(p.Changes)
	for i := range p.Changes {
		if ch := &p.Changes[i]; ch.To.Dirs != nil {
			for _, id := range chosen(*ch) {
				ch.To = ch.To.withDir(id, "")
			}
		}
	}
	return p
}

// net is [Plan.For] for a plan that was put together from several steps. A replica
// that one step takes off a broker and another brings back stays in its log dir,
// unless the other steps need the room.
func (p Plan) net(c Cluster) Plan {
	if p = p.For(c); p.Cost().DiskMoves == 0 {
		return p
	}
	if staying := p.withoutDirs(Change.DiskMoves).For(c); staying.overfills() <= p.overfills() {
		return staying
	}
	return p
}

// overfills counts the disks that p warns of taking above the ceiling.
func (p Plan) overfills() (n int) {
	for _, w := range p.Warnings {
		n += oneIf(w.Kind == WarnDiskFill)
	}
	return n
}
