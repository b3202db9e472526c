package engine

import (
	"cmp"
	"math"
	"slices"

	"github.com/kmove/kmove/internal/journal"
	"github.com/kmove/kmove/throttle"
)

// lane is the queue of the copies from one broker to another, best first. A
// change with two receivers is in two lanes, and stale entries are skipped.
type lane struct {
	from, to *link
	queue    []queuedCopy
}

// queuedCopy repeats one of a change's links, so that the search for the next
// change can pass over it without a cache miss.
type queuedCopy struct {
	move *move
	// also is another of its receivers, if it has one.
	also *link
}

// lookahead is how far past a head that cannot start a lane is searched.
const lookahead = 8

// next returns the lane's first change that fits in the window.
func (l *lane) next() *move {
	if l.from.full() || l.to.full() {
		return nil
	}
	for i := 0; i < min(len(l.queue), lookahead); i++ {
		switch c := l.queue[i]; {
		case c.also != nil && c.also.full():
		case c.move.phase != queued:
			copy(l.queue[1:], l.queue[:i])
			l.queue = l.queue[1:]
			i--
		case c.move.fitsWindow():
			return c.move
		}
	}
	return nil
}

// scheduler decides which changes start next. The run lasts as long as its
// busiest link, so the busiest links choose first and keep their windows full;
// large copies go before small ones, which fill the gaps at the end.
type scheduler struct {
	// given is the caller's window, and window the same with its defaults.
	given, window journal.Window
	throttle      throttle.Throttle
	byBroker      map[int32]*[directions]link
	links         []*link
	// first and last are the best and the worst rank in the lanes.
	first, last rank
	copyless    []*move // changes that copy nothing between brokers, best first

	inFlight struct{ copies, leaders, diskBrokers int }
	// changed says that a slot or a queue has changed since the last admission,
	// and stale that the queues must be rebuilt.
	changed, stale bool
}

func newScheduler(w journal.Window, t throttle.Throttle) scheduler {
	return scheduler{given: w, window: withDefaults(w), throttle: t, byBroker: map[int32]*[directions]link{}, stale: true}
}

func (s *scheduler) link(broker int32, d direction) *link {
	links := s.byBroker[broker]
	if links == nil {
		links = new([directions]link)
		for d, limit := range [directions]int{s.window.Out, s.window.In, s.window.Disk} {
			links[d] = link{broker: broker, direction: direction(d), limit: limit, rate: direction(d).of(s.throttle.For(broker))}
			s.links = append(s.links, &links[d])
		}
		s.byBroker[broker] = links
	}
	return &links[d]
}

func (s *scheduler) setThrottle(t throttle.Throttle) {
	s.throttle, s.changed = t, true
	for _, l := range s.links {
		l.rate = l.direction.of(t.For(l.broker))
	}
}

// rank orders changes by how soon they must start.
type rank struct {
	// redundancy is the replicas in sync of a partition that gains one, and
	// otherwise more than any has.
	redundancy int
	priority   int
}

const ampleRedundancy = math.MaxInt32

func (a rank) compare(b rank) int {
	return cmp.Or(cmp.Compare(a.redundancy, b.redundancy), cmp.Compare(b.priority, a.priority))
}

// rebuild makes the queues anew from the changes that are queued.
func (s *scheduler) rebuild(moves []*move, onlyRepairs bool) {
	var waiting []*move
	for _, m := range moves {
		if m.phase == queued && (m.repair || !onlyRepairs) {
			waiting = append(waiting, m)
		}
	}
	slices.SortFunc(waiting, func(a, b *move) int {
		if a.rank != b.rank {
			return a.rank.compare(b.rank)
		}
		if a.size != b.size {
			return cmp.Compare(b.size, a.size)
		}
		return a.index - b.index
	})
	s.copyless, s.changed, s.stale = nil, true, false
	for _, l := range s.links {
		l.lanes = nil
	}
	lanes := map[[2]*link]*lane{}
	for _, m := range waiting {
		if !m.copies {
			s.copyless = append(s.copyless, m)
			continue
		}
		if s.last = m.rank; len(lanes) == 0 {
			s.first = m.rank
		}
		for i, to := range m.receivers {
			l := lanes[[2]*link{m.source, to}]
			if l == nil {
				l = &lane{from: m.source, to: to}
				lanes[[2]*link{m.source, to}] = l
				m.source.lanes, to.lanes = append(m.source.lanes, l), append(to.lanes, l)
			}
			c := queuedCopy{move: m}
			if n := len(m.receivers); n > 1 {
				c.also = m.receivers[(i+1)%n]
			}
			l.queue = append(l.queue, c)
		}
	}
}

// admit calls start with each change that fits in the window, best first. start
// must take it out of the queue.
func (s *scheduler) admit(start func(*move)) {
	if !s.changed {
		return
	}
	for ; len(s.copyless) > 0 && s.inFlight.leaders < s.window.Leaders; s.copyless = s.copyless[1:] {
		if m := s.copyless[0]; m.phase == queued {
			start(m)
		}
	}
	slices.SortStableFunc(s.links, func(a, b *link) int { return cmp.Compare(b.load(), a.load()) })
	for rank := s.first; s.inFlight.copies < s.window.Total; {
		for _, l := range s.links {
			for s.inFlight.copies < s.window.Total {
				m := l.choose(rank)
				if m == nil {
					break
				}
				start(m)
			}
		}
		if rank == s.last {
			break
		}
		next := s.bestRank()
		if next == nil {
			break
		}
		rank = next.rank
	}
	s.changed = false
}

// bestRank returns a change of the best rank among those that can start.
func (s *scheduler) bestRank() *move {
	var best *move
	for _, l := range s.links {
		if l.direction != receiving || l.full() {
			continue
		}
		for _, lane := range l.lanes {
			if m := lane.next(); m != nil && (best == nil || m.rank.compare(best.rank) < 0) {
				best = m
			}
		}
	}
	return best
}

// choose returns the link's next change of that rank: the one whose other end
// has the most to do for each slot that it uses already.
func (l *link) choose(rank rank) *move {
	if l.full() {
		return nil
	}
	var best *move
	var most float64
	for _, lane := range l.lanes {
		other := lane.from
		if other == l {
			other = lane.to
		}
		if other.full() || len(lane.queue) == 0 {
			continue
		}
		need := other.load() / float64(1+other.slots)
		if best != nil && need <= most {
			continue
		}
		if m := lane.next(); m != nil && m.rank.compare(rank) <= 0 {
			best, most = m, need
		}
	}
	return best
}

// admitDisks calls start with each disk move that fits, the busiest brokers' first.
func (s *scheduler) admitDisks(start func(*move, *link)) {
	for _, l := range s.links {
		for len(l.parked) > 0 && !l.full() && (l.slots > 0 || s.inFlight.diskBrokers < s.window.DiskBrokers) {
			m := l.parked[0]
			if l.parked = l.parked[1:]; m.phase == parked {
				start(m, l)
			}
		}
	}
}

// busiest returns the link that needs the longest, or nil.
func (s *scheduler) busiest() *link {
	var most *link
	for _, l := range s.links {
		if l.left >= 1 && (most == nil || l.load() > most.load()) {
			most = l
		}
	}
	return most
}
