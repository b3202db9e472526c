package engine

import (
	"cmp"
	"slices"

	"github.com/kmove/kmove/internal/journal"
	"github.com/kmove/kmove/internal/rules"
	"github.com/kmove/kmove/plan"
)

// admit fills the window. A change is looked at before it starts, and one that
// turns out not to need its place makes way for another.
func (r *Run) admit() {
	if r.rec.Paused || r.rec.Cancelled {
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
		if activate(m); m.copies {
			r.sched.useLinks(m, usesSlot)
		}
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
	if st.do == doSubmit && (r.opts.ReadOnly || r.rec.Paused || r.cluster.gate != "" && !m.repair) {
		r.shift(m, queued)
		r.sched.stale = true
		return false
	}
	if refusal := r.refusal(m); refusal.Refused() {
		r.end(m, journal.Failed, false, "the rules forbid it: "+refusal.String())
		return false
	}
	why, is := r.obstacle(m)
	if is {
		r.block(m, why)
	}
	return !is
}

// readRules takes up the rules of the cluster and of the plan.
func (r *Run) readRules(c plan.Cluster) {
	for _, c.Rules = range []plan.Rules{c.Rules, r.rec.Plan.Rules} {
		if c.Rules.Empty() || r.opts.ReadOnly || r.rec.Cancelled {
			continue
		}
		if book, err := c.Rulebook(rules.Options{IgnoreRacks: true}); err != nil {
			r.say(EventWarning, "the rules do not fit the cluster, so moves are not checked against them again before they start: "+err.Error())
		} else {
			r.cluster.books = append(r.cluster.books, book)
		}
	}
}

// refusal returns the rule that forbids m to start. The whole plan was checked
// when the run began, but a run may be resumed under other rules.
func (r *Run) refusal(m *move) (refusal rules.Refusal) {
	if !m.Started && m.step.do == doSubmit && m.Origin == journal.Planned {
		for _, book := range r.cluster.books {
			refusal = cmp.Or(refusal, book.MayChange(m.Topic, rules.Change{From: m.From.Replicas, To: m.To.Replicas, Elect: m.Elect, Temporary: m.Temporary}))
		}
	}
	return refusal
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

// findRoom reports whether m's replica fits on the broker once the other copies
// in flight have ended. Kafka picks a dir by its number of partitions, so unless
// every dir has room the roomiest is pinned.
func (r *Run) findRoom(m *move, broker int32) bool {
	disks := r.cluster.disks(broker)
	if !disks.Sized() {
		return true
	}
	for _, other := range r.moves.lists[active] {
		if dir, left := other.incoming(broker); other != m && left > 0 {
			disks.Reserve(dir, int64(left))
		}
	}
	dir := m.To.Dir(broker)
	if dir == "" {
		if disks.FitsEverywhere(int64(m.size)) {
			return true
		}
		if dir = disks.Roomiest(); m.pinned == nil {
			m.pinned = map[int32]string{}
		}
		m.pinned[broker] = dir
	}
	return m.size == 0 || disks.Free(dir) >= int64(m.size)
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
