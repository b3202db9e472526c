package engine

import (
	"cmp"
	"slices"
	"time"

	"github.com/kmove/kmove/internal/admin"
	"github.com/kmove/kmove/internal/journal"
	"github.com/kmove/kmove/plan"
	"github.com/kmove/kmove/throttle"
)

// direction is one of the three ways in which a broker copies.
type direction int

const (
	sending direction = iota
	receiving
	betweenDisks
	directions
)

// of returns the rate. One between disks is required only for planned disk
// moves, so a replica that arrives in the wrong dir is moved on at the rate in.
func (d direction) of(r throttle.Rates) throttle.Rate {
	return [directions]throttle.Rate{r.Out, r.In, cmp.Or(r.Disk, r.In)}[d]
}

// link is one broker in one direction: a rate, and a part of the window.
type link struct {
	broker    int32
	direction direction
	rate      throttle.Rate
	// limit is its places in the window. slots counts the changes that use one,
	// and queued those that wait for one.
	limit, slots, queued int
	// slow counts the copies to it that gain nothing, and so use no place.
	slow int
	// widened is when its limit last grew, or it last had a free place.
	widened time.Time
	// writes is the in-sync traffic that the running copies charge to its quota.
	writes float64
	lanes  []*lane
	parked []*move

	// throttled counts the changes that need its rate, and wanted is the rate
	// that the ledger has been asked for.
	throttled int
	wanted    throttle.Rate

	backlog
}

// backlog is the bytes that a link has yet to copy.
type backlog struct {
	// left covers the queued and the running changes.
	left float64
	// closing is the rate at which left falls. closed is its fall in this pass.
	closing meter
	closed  float64
	// runningLeft and runningSize are what the running copies have left, and
	// hold in all. Only [Run.Wait] keeps them.
	runningLeft, runningSize float64
}

func (l *link) config() journal.Key {
	name := [directions]string{throttle.OutRateConfig, throttle.InRateConfig, throttle.DiskRateConfig}[l.direction]
	return journal.Key{Resource: admin.Resource{Broker: l.broker}, Name: name}
}

func limits(rate throttle.Rate) bool { return rate > 0 && rate != throttle.Unlimited }

// pace is the rate to reckon with.
func (l *link) pace() float64 {
	if !limits(l.rate) {
		return float64(throttle.GiBps)
	}
	return float64(l.rate)
}

// load is the seconds that the link needs at the least.
func (l *link) load() float64 { return l.left / l.pace() }

// full reports whether the link can start no copy. Slow copies give up their
// places, but not without end: a broker that fetches nothing gets no more.
func (l *link) full() bool { return l.slots >= l.limit || l.slow > l.limit }

// takes reports whether the link has room for another copy. Listed partitions
// spend quota on their writes, so a link leaves half of it for catching up. The
// only copy with a place may go beyond that, unless slow ones leave it no quota.
func (l *link) takes(writes float64) bool {
	alone := l.slots == 0 && (l.writes < 1 || l.writes+writes < l.pace())
	return !l.full() && (writes == 0 || l.writes+writes <= l.pace()/2 || alone)
}

// park queues m for a disk slot, behind the larger ones.
func (l *link) park(m *move) {
	i, _ := slices.BinarySearchFunc(l.parked, m.size, func(o *move, size plan.Bytes) int {
		return cmp.Or(cmp.Compare(size, o.size), -1)
	})
	l.parked = slices.Insert(l.parked, i, m)
}

// linkUse is what a copy takes of its links.
type linkUse int

const (
	usesNothing linkUse = iota
	// usesSlot is a place in the window, and the quota that its partition's writes spend.
	usesSlot
	// usesQuota is that quota alone. A copy that gains nothing gives up its place,
	// but stays on the throttle lists.
	usesQuota
)

// ticket is a change's place in the queues, the window and the throttles.
type ticket struct {
	rank rank
	// copies says that it has a copy between brokers to make, and repair that it
	// replaces or drops a replica that is dead or out of sync.
	copies, repair bool
	// unblocked says that it has just left the blocked phase. It gets a look
	// before it is blocked again: its partition may be gone, or someone else's.
	unblocked bool

	// source is the leader's link.
	source    *link
	receivers []*link
	// use is what its copy takes of those links.
	use linkUse
	// leaderSlot says that it has one of the places for changes that copy nothing.
	leaderSlot bool
	// disk is the link on which it has a place for a disk move.
	disk *link
	// pinned holds the dirs chosen at the start, where Kafka's choice might not fit.
	pinned map[int32]string

	throttles
}

// sourceWrites is what the partition's in-sync followers take of the leader's quota.
func (m *move) sourceWrites() float64 {
	return m.Traffic.Value * float64(len(m.From.Replicas)-1+len(m.added))
}

func (m *move) fitsWindow() bool {
	return m.source.takes(m.sourceWrites()) && !slices.ContainsFunc(m.receivers, func(l *link) bool { return !l.takes(m.Traffic.Value) })
}

// countQueued adds n to the count of the changes that wait for each of m's links.
func (m *move) countQueued(n int) {
	if m.copies {
		m.source.queued += n
		for _, l := range m.receivers {
			l.queued += n
		}
	}
}

// setSource makes a broker the source of m's copy.
func (s *scheduler) setSource(m *move, leader int32) {
	if leader == m.source.broker || leader == plan.NoLeader {
		return
	}
	use, old, source := m.use, m.source, s.link(leader, sending)
	s.useLinks(m, usesNothing)
	old.left -= float64(m.net.left)
	source.left += float64(m.net.left)
	if m.phase == queued && m.copies {
		old.queued--
		source.queued++
	}
	m.source = source
	s.useLinks(m, use)
}

// useLinks changes what m's copy takes of its links.
func (s *scheduler) useLinks(m *move, use linkUse) {
	if m.use != use {
		s.countUse(m, -1)
		m.use, s.changed = use, true
		s.countUse(m, 1)
	}
}

// countUse adds n times what m's copy takes to the counts of its links.
func (s *scheduler) countUse(m *move, n int) {
	slots, slow := 0, 0
	switch m.use {
	case usesNothing:
		return
	case usesSlot:
		slots = n
	case usesQuota:
		slow = n
	}
	s.inFlight.copies += slots
	m.source.slots += slots
	m.source.writes += float64(n) * m.sourceWrites()
	for _, l := range m.receivers {
		l.slots, l.slow = l.slots+slots, l.slow+slow
		l.writes += float64(n) * m.Traffic.Value
	}
}

// useLeaderSlot takes or gives up m's place, if m copies nothing between brokers.
func (s *scheduler) useLeaderSlot(m *move, use bool) {
	if use = use && !m.copies; m.leaderSlot != use {
		m.leaderSlot, s.changed = use, true
		s.inFlight.leaders += sign(use)
	}
}

// useDiskSlot moves m's disk slot to l, which may be nil.
func (s *scheduler) useDiskSlot(m *move, l *link) {
	if old := m.disk; old != nil && old != l {
		if old.slots--; old.slots == 0 {
			s.inFlight.diskBrokers--
		}
	}
	if l != nil && m.disk != l {
		if l.slots++; l.slots == 1 {
			s.inFlight.diskBrokers++
		}
	}
	m.disk = l
}

func sign(positive bool) int {
	if positive {
		return 1
	}
	return -1
}
