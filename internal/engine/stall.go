package engine

import (
	"fmt"
	"slices"
	"time"

	"github.com/kmove/kmove/internal/journal"
	"github.com/kmove/kmove/internal/ledger"
)

// Stall is why a change gets no further. Package reassign describes each.
type Stall string

// The stalls.
const (
	StallBrokerDown Stall = "broker-down"
	StallNoLeader   Stall = "no-leader"
	StallOutOfSync  Stall = "out-of-sync"
	StallMinISR     Stall = "min-isr"
	StallDiskFull   Stall = "disk-full"
	StallThrottle   Stall = "throttle"
	StallOutpaced   Stall = "outpaced"
	StallIdle       Stall = "idle"
	StallRetrying   Stall = "retrying"
	StallTopic      Stall = "topic"
	StallDeclined   Stall = "declined"
)

// slowTime is how long a copy may gain nothing: many of Kafka's quota windows.
const slowTime = 2 * time.Minute

// stall returns why m gets no further, or "".
func (r *Run) stall(m *move) Stall {
	switch do := m.step.do; {
	case m.phase == ended || m.phase == queued || m.phase == behind:
	case m.step.stall != "":
		return m.step.stall
	case m.refusal != nil:
		return StallDeclined
	case r.pass.outage && do != doCopy && do != doCopyDir: // one warning covers them all
	case m.lastErr != nil && !r.pass.outage && r.now.Sub(m.failingSince) > settleTime:
		return StallRetrying
	case (do == doSubmit || do == doMoveDir) && m.phase == active && r.now.Sub(m.since) > ledger.RewriteTime && !m.sent.After(m.since):
		return StallThrottle
	case do == doCopy || do == doCopyDir:
		if stall := m.slowness(r.now); stall != StallIdle || !r.queuesForThread(m) {
			return stall
		}
	}
	return ""
}

// slowness tells a copy that is merely slow from one that will not end.
func (p *progress) slowness(now time.Time) Stall {
	switch {
	case p.gained.IsZero() || now.Sub(p.gained) < slowTime:
		return ""
	case p.copying.rate() >= 1:
		return StallOutpaced
	}
	return StallIdle
}

// queuesForThread reports whether another disk move on m's broker is gaining.
// Each of Kafka's threads copies one partition at a time, and the rest sit empty.
func (r *Run) queuesForThread(m *move) bool {
	return m.disk != nil && slices.ContainsFunc(r.moves.lists[active], func(o *move) bool { return o.disk == m.disk && o.slowness(r.now) == "" })
}

func (r *Run) announceStall(m *move) {
	if stall := r.stall(m); stall != m.announced {
		if m.announced == "" {
			m.stalledSince = r.now
		}
		if m.announced = stall; stall != "" && !r.rec.Recovering.Known {
			r.sayOf(m, EventStalled)
		}
	}
}

// giveUp reverts the changes that have been stalled for longer than the limit.
// Those that a partition under min ISR has held back for as long end too.
func (r *Run) giveUp() {
	if r.stallLimit <= 0 || r.rec.Cancelled || r.rec.Recovering.Known {
		return
	}
	abandon := func(m *move, why string) {
		if r.revert(m, journal.Failed, fmt.Sprintf("given up after %v: %s", r.stallLimit, why)); !m.Started {
			r.end(m, journal.Failed, false, m.Detail)
		}
	}
	for _, m := range slices.Concat(r.moves.in(active), r.moves.in(blocked)) {
		switch stall := r.stall(m); {
		case stall == "" || m.announced == "" || r.now.Sub(m.stalledSince) < r.stallLimit:
		case stall == StallTopic && r.holding() != "": // its step waits for the caller
		case !r.reverts(m):
			abandon(m, m.explain(stall))
		case m.next != nil && m.next.phase == behind && r.stranded(m):
			abandon(m.next, "its earlier move cannot be cancelled: "+m.explain(stall))
		}
	}
	if since := r.cluster.underSince; !since.IsZero() && r.now.Sub(since) >= r.stallLimit {
		for _, m := range r.moves.all {
			if m.phase == parked || m.phase == queued && !m.repair {
				abandon(m, r.cluster.gate)
			}
		}
	}
}

// stranded reports whether m is to be reverted, but can go neither back nor on
// until someone repairs the cluster. A run ends without it, and the next inherits it.
func (r *Run) stranded(m *move) bool {
	switch stall := r.stall(m); {
	case !r.reverts(m) || stall != StallDeclined:
		return r.reverts(m) && stall == StallRetrying
	case m.step.do == doCancelDir:
		return !m.seen.up(m.step.broker)
	}
	return m.inFlight(&m.seen).stall != "" || m.slowness(r.now) != ""
}

// explain puts m's stall in words.
func (m *move) explain(stall Stall) string {
	switch b := m.step.broker; stall {
	case StallBrokerDown:
		return fmt.Sprintf("blocked by broker %d, which is down", b)
	case StallNoLeader:
		return "the partition has no leader"
	case StallOutOfSync:
		return fmt.Sprintf("blocked by broker %d, which is out of sync", b)
	case StallMinISR:
		return fmt.Sprintf("too few of %v are in sync to keep min ISR %d", m.To.Replicas, m.minISR)
	case StallDiskFull:
		return fmt.Sprintf("broker %d has no room for %v under the disk ceiling", b, m.size)
	case StallThrottle:
		return "its throttle is not in force yet: a broker does not answer, or the topic's throttle list is full"
	case StallOutpaced:
		return "not catching up: producers write as fast as it is copied; raise the throttle"
	case StallIdle:
		return "nothing is being copied; see whether the throttle is used up by writes, and the brokers' logs"
	case StallRetrying:
		return "still trying: " + m.lastErr.Error()
	case StallTopic:
		return "waits for a step on its topic: a retention cut, new partitions or an election"
	case StallDeclined:
		if m.refusal != nil {
			return "Kafka would not cancel it: " + m.refusal.Error()
		} else if m.step.do == doCancelDir {
			return fmt.Sprintf("its disk move cannot be cancelled while broker %d is down", b)
		}
		return fmt.Sprintf("not cancelled: too few of its old replicas %v are in sync, so going back would need an unclean election or break min ISR", m.From.Replicas)
	}
	return ""
}
