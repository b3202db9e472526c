package engine

import (
	"cmp"
	"slices"
	"time"

	"github.com/kmove/kmove/internal/journal"
)

const (
	// A broker sends and receives defaultLimit copies at once, unless the caller
	// gives a number. It may grow to widestLimit.
	defaultLimit, widestLimit = 8, 64
	// widenInterval is how long a link must be full before it is judged: about
	// three of Kafka's quota windows.
	widenInterval = 30 * time.Second
)

func withDefaults(w journal.Window) journal.Window {
	w.Out, w.In, w.Total = cmp.Or(w.Out, defaultLimit), cmp.Or(w.In, defaultLimit), cmp.Or(w.Total, 500)
	w.Leaders, w.Disk, w.DiskBrokers = cmp.Or(w.Leaders, 1000), cmp.Or(w.Disk, 2), cmp.Or(w.DiskBrokers, w.Total)
	return w
}

// adapts reports whether the link's limit is the default, and so may change.
func (s *scheduler) adapts(l *link) bool {
	return l.direction == sending && s.given.Out == 0 || l.direction == receiving && s.given.In == 0
}

// widenWindow doubles the default limit of a full link whose copies are not held
// back by any throttle. A copy gains at most 1 MiB with each fetch, so a few at
// once may not fill a high rate.
func (r *Run) widenWindow() {
	s, judge := &r.sched, false
	for _, l := range s.links {
		if !s.adapts(l) || l.slots < l.limit || l.queued == 0 || l.limit == widestLimit {
			l.widened = r.now
		}
		judge = judge || r.now.Sub(l.widened) >= widenInterval && l.underRate()
	}
	if !judge {
		return
	}
	for _, m := range r.moves.in(active) {
		links := append(slices.Clip(m.receivers), m.source)
		if m.use != usesSlot || m.closing.rate() <= 0 || slices.ContainsFunc(links, func(l *link) bool { return limits(l.rate) && !l.underRate() }) {
			continue
		}
		for _, l := range links {
			if r.now.Sub(l.widened) >= widenInterval && l.underRate() {
				l.limit, l.widened, s.changed = 2*l.limit, r.now, true
			}
		}
	}
}

// narrowWindow undoes the widening while the cluster is unhealthy. It comes after
// the survey that a widening calls for, and before anything is admitted.
func (r *Run) narrowWindow() {
	if r.cluster.gate == "" && !r.cluster.strained {
		return
	}
	for _, l := range r.sched.links {
		if r.sched.adapts(l) {
			l.limit, l.widened = defaultLimit, r.now
		}
	}
}

// underRate reports whether the link has a rate, and clearly does not reach it.
func (l *link) underRate() bool {
	return limits(l.rate) && l.closing.rate()+l.writes < 0.8*l.pace()
}
