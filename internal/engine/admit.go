package engine

import (
	"cmp"
	"slices"

	"github.com/kmove/kmove/internal/admin"
	"github.com/kmove/kmove/plan"
)

// admit fills the window. A change is looked at before it starts, and one that
// turns out not to need its place makes way for another.
func (r *Run) admit() {
	if r.paused || r.rec.Cancelled {
		return
	}
	if r.sched.stale {
		// Behind a closed gate only repairs queue, so that none waits behind another change.
		r.sched.rebuild(r.moves.all, r.cluster.gate != "")
	}
	var fresh []*move
	activate := func(m *move) {
		r.shift(m, active)
		m.step, m.unblocked, fresh = step{}, false, append(fresh, m)
	}
	r.sched.admit(func(m *move) {
		if why, is := r.obstacle(m); is && !m.unblocked {
			r.block(m, why)
			return
		}
		activate(m)
		r.sched.useCopySlots(m, m.copies)
	})
	// Changes that may yet ask for a disk slot are seen first, so that the
	// brokers take their turns in order and the largest moves go first.
	if len(fresh) == 0 && r.cluster.gate == "" {
		r.sched.admitDisks(func(m *move, l *link) {
			activate(m)
			r.sched.useDiskSlot(m, l)
		})
	}
	if len(fresh) > 0 {
		r.look(fresh)
		r.then(r.admit)
	}
}

// mayStart reports whether m may now start the copy that its step calls for. If
// not, it sets m aside.
func (r *Run) mayStart(m *move) bool {
	st := m.step
	if st.do == doMoveDir && (m.disk == nil || m.disk.broker != st.broker || r.holding() != "") {
		r.shift(m, parked)
		r.sched.link(st.broker, betweenDisks).park(m)
		return false
	}
	if st.do == doSubmit && (r.opts.ReadOnly || r.paused || r.cluster.gate != "" && !m.repair) {
		r.shift(m, queued)
		r.sched.stale = true
		return false
	}
	why, is := r.obstacle(m)
	if is {
		r.block(m, why)
	}
	return !is
}

// obstacle returns what, beside the partition's own state, keeps m from
// starting a copy. It goes by the latest that is known.
func (r *Run) obstacle(m *move) (step, bool) {
	if b := m.step.broker; m.step.do == doMoveDir {
		return step{doBlock, StallDiskFull, b}, !r.findRoom(m, b)
	}
	if r.steps.awaited[m.Topic] > 0 || r.awaitsCut(m) {
		return step{do: doBlock, stall: StallTopic}, true
	}
	if m.pinned = nil; !m.copies {
		return step{}, false
	}
	for _, b := range m.added {
		if _, up := slices.BinarySearch(r.cluster.live, b); !up {
			return step{doBlock, StallBrokerDown, b}, true
		}
		if !r.findRoom(m, b) {
			return step{doBlock, StallDiskFull, b}, true
		}
	}
	return step{}, false
}

// findRoom reports whether m's new replica fits on the broker. Kafka picks a dir
// by its number of partitions, so unless every dir has room the roomiest is pinned.
func (r *Run) findRoom(m *move, broker int32) bool {
	if dir := m.To.Dir(broker); dir != "" {
		return r.room(m, broker, dir) >= m.size
	}
	best, most, all := "", plan.Bytes(-1), true
	for _, d := range r.cluster.dirs[broker] {
		if d.Offline || d.Cordoned {
			continue
		}
		room := r.room(m, broker, d.Path)
		if all = all && room >= m.size; room > most {
			best, most = d.Path, room
		}
	}
	if !all && most >= m.size {
		if m.pinned == nil {
			m.pinned = map[int32]string{}
		}
		m.pinned[broker] = best
	}
	return all || most >= m.size
}

// room returns what a dir can take under the ceiling once the other copies in
// flight have ended. A dir of unknown size takes anything.
func (r *Run) room(m *move, broker int32, path string) plan.Bytes {
	i := slices.IndexFunc(r.cluster.dirs[broker], func(d admin.Dir) bool { return d.Path == path })
	if i < 0 || !r.cluster.dirs[broker][i].Total.Known {
		return 1 << 62
	}
	d := r.cluster.dirs[broker][i]
	room := plan.Bytes(cmp.Or(r.rec.Plan.MaxDiskFill, 1)*float64(d.Total.Value)) - (d.Total.Value - d.Usable.Value)
	volume := r.volume(broker, path)
	for _, other := range r.moves.lists[active] {
		if other == m || other.phase != active || !other.listed && other.disk == nil {
			continue
		}
		if dir, left := other.incoming(broker); left > 0 && (dir == "" || r.volume(broker, dir) == volume) {
			room -= left
		}
	}
	return max(room, 0)
}

// incoming returns what m has yet to write on the broker, and where if that is known.
func (m *move) incoming(broker int32) (dir string, left plan.Bytes) {
	onDisk := m.disk != nil && m.disk.broker == broker
	if !onDisk && (!m.listed || !slices.Contains(m.added, broker)) {
		return "", 0
	}
	dir = cmp.Or(m.To.Dir(broker), m.pinned[broker])
	switch replica := m.seen.replica(broker); {
	case replica == nil:
		return dir, m.size
	case onDisk:
		return dir, m.size - replica.FutureSize
	default:
		return cmp.Or(replica.Dir, dir), m.size - replica.Size
	}
}

// volume names the volume of a dir, uniquely within its broker.
func (r *Run) volume(broker int32, path string) string {
	for _, d := range r.cluster.brokers[broker].LogDirs {
		if d.Path == path && d.Volume != "" {
			return "volume " + d.Volume
		}
	}
	return path
}
