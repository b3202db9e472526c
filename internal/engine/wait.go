package engine

import (
	"cmp"
	"time"
)

// shortestWait keeps a run of tiny partitions from flooding the controller.
const shortestWait = 20 * time.Millisecond

// Wait returns how long the run can sleep without a busy link running dry.
func (r *Run) Wait() time.Duration {
	var most float64
	if l := r.sched.busiest(); l != nil {
		most = l.load()
	}
	longest := time.Minute
	if r.opts.Undisturbed {
		longest = time.Hour
	}
	wait := cmp.Or(r.opts.PollInterval, min(max((r.now.Sub(r.totals.began)+seconds(most))/1000, time.Second), longest))
	if r.opts.Policy {
		wait = min(wait, policyInterval)
	}
	if !r.opts.Undisturbed && r.moves.counts[active] > 0 && len(r.rec.Claims) > 0 {
		wait = min(wait, max(recheckInterval-r.now.Sub(r.cluster.rechecked), time.Second))
	}
	// What Kafka does at once is looked for at once, and then less and less often.
	soon := func(since time.Time) { wait = min(wait, r.now.Sub(since)/2) }
	if !r.pass.failingSince.IsZero() {
		soon(r.pass.failingSince)
		return max(wait, 5*shortestWait)
	}
	if since, is := r.ledger.Waiting(r.cluster.live); is {
		soon(since)
	}
	if r.steps.left() > 0 || r.moves.counts[active] == 0 {
		soon(r.totals.progressed)
	}
	for _, l := range r.sched.links {
		l.runningLeft, l.runningSize = 0, 0
	}
	for _, m := range r.moves.in(active) {
		if m.step.stall == "" && !m.countRunning() {
			soon(m.since)
		}
	}
	for _, l := range r.sched.links {
		if l.runningSize > 0 {
			wait = min(wait, max(seconds(l.slack(most)), r.now.Sub(r.totals.progressed)/4))
		}
	}
	return max(wait, shortestWait)
}

// countRunning adds m's copy to what its links have running, and reports whether
// it has one under way.
func (m *move) countRunning() bool {
	switch size, do := float64(m.size)+1, m.step.do; {
	case m.use != usesNothing && (do == doCopy || do == doSubmit && m.accepted):
		m.source.runningLeft += float64(m.net.left)
		m.source.runningSize += size * float64(len(m.receivers))
		for _, l := range m.receivers {
			l.runningLeft += float64(m.net.left) / float64(len(m.receivers))
			l.runningSize += size
		}
	case m.disk != nil && (do == doCopyDir || do == doMoveDir && !m.sent.Before(m.since)):
		m.disk.runningLeft += float64(m.local.left) / float64(len(m.placed))
		m.disk.runningSize += size
	default:
		return false
	}
	return true
}

// slack is the seconds for which the link can be left alone: until its running
// copies are nearly through, or longer if it needs less time than the busiest link.
func (l *link) slack(busiest float64) float64 {
	rounds := float64((l.queued+len(l.parked))/l.limit + 1)
	return max(0.8*l.runningLeft, 0.05*l.runningSize)/l.pace() + max(busiest-l.load(), 0)/rounds/4
}
