package engine

import (
	"cmp"
	"errors"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/kmove/kmove/internal/admin"
	"github.com/kmove/kmove/internal/journal"
	"github.com/kmove/kmove/internal/rules"
	"github.com/kmove/kmove/plan"
)

// goal is a change with what deciding needs to know about it.
type goal struct {
	*journal.Change
	// added are the brokers that receive a copy, and placed those whose
	// replica must end in a given dir.
	added, placed []int32
	minISR        int
	unclean       bool // the topic allows unclean elections
	// accepted says that the controller is known to have taken the change.
	accepted bool
}

func (g *goal) setTopic(t plan.Topic) { g.minISR, g.unclean = max(t.MinISR, 1), t.UncleanElection }

// observation is what one look showed of a partition.
type observation struct {
	admin.Partition
	live []int32
	// replicas has the answers of the brokers that were asked what they hold.
	replicas []brokerReplica
	// mayLag says that a move may have ended so lately that the broker's view
	// does not show how.
	mayLag bool
	// arriving counts the added replicas that are not shown in sync, but have so
	// little left to copy that they may be by the time a request arrives.
	arriving int
}

type brokerReplica struct {
	broker int32
	admin.Replica
}

func (s *observation) up(broker int32) bool {
	_, found := slices.BinarySearch(s.live, broker)
	return found
}

func (s *observation) inSync(broker int32) bool {
	return slices.Contains(s.ISR, broker) && s.up(broker)
}

func (s *observation) countInSync(brokers []int32) int {
	n := 0
	for _, b := range brokers {
		if s.inSync(b) {
			n++
		}
	}
	return n
}

func (s *observation) moving() bool { return len(s.Adding)+len(s.Removing) > 0 }

// heading reports whether the partition is at, or moving to, these replicas.
func (s *observation) heading(replicas []int32) bool {
	for _, b := range s.Replicas {
		if slices.Contains(s.Removing, b) {
			continue
		}
		if len(replicas) == 0 || replicas[0] != b {
			return false
		}
		replicas = replicas[1:]
	}
	return len(replicas) == 0
}

// replica returns nil if the broker gave no answer.
func (s *observation) replica(broker int32) *admin.Replica {
	for i := range s.replicas {
		if s.replicas[i].broker == broker {
			return &s.replicas[i].Replica
		}
	}
	return nil
}

// action is what a change needs next.
type action int

const (
	doLook      action = iota // look again: this look told nothing
	doSubmit                  // send the new replica list
	doCopy                    // wait for the reassignment
	doMoveDir                 // start a disk move
	doCopyDir                 // wait for a disk move, or for its broker
	doElect                   // elect the preferred leader
	doBlock                   // it cannot start now
	doFinish                  // it is done
	doCancel                  // cancel the reassignment
	doCancelDir               // cancel a disk move
	doReorder                 // put back the order that Kafka's cancel lost
	doUndone                  // it is back as it was
	doAbandon                 // it is left half way, with nothing in flight
	doDoubt                   // it is not as expected, which may be a lagging view
	doSkip                    // its topic is gone
	doYield                   // someone else has taken it over
)

// step is a decision. broker is the one that the action or the stall concerns.
type step struct {
	do     action
	stall  Stall
	broker int32
}

// isRequest reports whether the step sends something, as opposed to waiting.
func (st step) isRequest() bool {
	return slices.Contains([]action{doSubmit, doMoveDir, doElect, doCancel, doCancelDir, doReorder}, st.do)
}

// deleted reports whether the partition's topic is gone, or is a later one of the name.
func deleted(p *admin.Partition, topicID string) bool {
	return topicID != "" && p.TopicID != "" && topicID != p.TopicID || p.Err != nil && errors.Is(p.Err, kerr.UnknownTopicOrPartition)
}

// decide returns the next step from the cluster's state alone. That is why a
// retry and a resumed run need no path of their own.
func (g *goal) decide(s *observation, recovering, reverting bool) step {
	switch {
	case deleted(&s.Partition, g.TopicID):
		return step{do: doSkip}
	case s.Err != nil:
		return step{do: doLook}
	case recovering:
		return g.recovery(s)
	case g.Origin == journal.Leftover:
		return g.leftover(s)
	case reverting:
		return g.backward(s)
	}
	return g.forward(s)
}

// forward decides the next step towards the goal.
func (g *goal) forward(s *observation) step {
	there := s.heading(g.To.Replicas)
	switch {
	case s.moving() && there:
		return g.inFlight(s)
	case s.moving():
		return step{do: doYield}
	case there && s.mayLag && s.countInSync(g.added) < len(g.added):
		// A move that only adds has its target's list from the start, and
		// still seems to have it just after someone has cancelled it.
	case there:
		return g.arrived(s)
	case s.heading(g.From.Replicas) && !g.accepted:
		return g.departure(s)
	}
	return step{do: doDoubt}
}

// departure decides whether a change that has not begun may.
func (g *goal) departure(s *observation) step {
	for _, b := range g.added {
		if !s.up(b) {
			return step{doBlock, StallBrokerDown, b}
		}
	}
	reorder := len(g.added) == 0 && len(g.To.Replicas) == len(g.From.Replicas)
	if !reorder && !s.up(s.Leader) {
		return step{do: doBlock, stall: StallNoLeader}
	}
	after := s.countInSync(g.To.Replicas) + len(g.added)
	if rules.BreaksMinISR(g.minISR, len(g.To.Replicas), s.countInSync(g.From.Replicas), after) {
		return step{do: doBlock, stall: StallMinISR}
	}
	return step{do: doSubmit}
}

// inFlight finds what a reassignment in flight waits for, if not for its copy.
func (g *goal) inFlight(s *observation) step {
	copied := true
	for _, b := range s.Adding {
		if !s.up(b) {
			return step{doCopy, StallBrokerDown, b}
		}
		copied = copied && s.inSync(b)
	}
	if !s.up(s.Leader) {
		return step{do: doCopy, stall: StallNoLeader}
	}
	for _, b := range g.To.Replicas {
		// Some controllers, and all when the factor is lowered, wait for every replica that stays.
		if copied && !s.up(b) {
			return step{doCopy, StallBrokerDown, b}
		} else if copied && !s.inSync(b) {
			return step{doCopy, StallOutOfSync, b}
		}
	}
	return step{do: doCopy}
}

// arrived decides for a partition with the right replicas: dirs, then leader.
func (g *goal) arrived(s *observation) step {
	next := step{do: doFinish}
	for _, b := range g.placed {
		switch r, want := s.replica(b), g.To.Dir(b); {
		case r != nil && r.FutureDir == want:
			return step{do: doCopyDir, broker: b}
		case r != nil && r.FutureDir != "":
			return step{do: doYield, broker: b}
		case !s.up(b):
			next = step{doCopyDir, StallBrokerDown, b}
		case r == nil || r.Dir == "" && (next.do == doFinish || next.do == doMoveDir):
			next = step{do: doLook, broker: b}
		case r.Dir != want && next.do == doFinish:
			next = step{do: doMoveDir, broker: b}
		}
	}
	switch first := g.To.Replicas[0]; {
	case next.do != doFinish || !g.Elects() || s.Leader == first:
		return next
	case !s.up(first):
		return step{doElect, StallBrokerDown, first}
	case !s.inSync(first):
		return step{doElect, StallOutOfSync, first}
	}
	return step{do: doElect}
}

// backward decides the next step in cancelling a change that may have begun.
func (g *goal) backward(s *observation) step {
	there := s.heading(g.To.Replicas)
	origin := len(s.Replicas)-len(s.Adding) == len(g.From.Replicas) && !slices.ContainsFunc(g.From.Replicas, func(b int32) bool {
		return !slices.Contains(s.Replicas, b) || slices.Contains(s.Adding, b)
	})
	switch {
	case s.moving() && there && origin:
		return g.cancellation(s)
	case s.moving():
		return step{do: doYield}
	case s.mayLag && (there || s.heading(g.From.Replicas) || len(g.added) == 0):
		// A move that only removes still seems, just after it has ended, to have
		// been cancelled. Putting its order back would then start a copy.
	case there:
		switch st := g.arrived(s); {
		case st.do == doCopyDir && st.stall == "", st.do == doYield && g.cancelledTooLate(s, st.broker):
			return step{do: doCancelDir, broker: st.broker}
		case st.do == doCopyDir: // its broker may come back with the move still going
			return step{doCancelDir, StallDeclined, st.broker}
		case st.do == doMoveDir || st.do == doElect:
			return step{do: doAbandon}
		case st.do == doLook && s.replica(st.broker) != nil: // lost with its disk
			return step{do: doAbandon}
		default:
			return st
		}
	case s.heading(g.From.Replicas):
		return step{do: doUndone}
	case origin && g.leftByCancel(s.Replicas):
		return step{do: doReorder}
	}
	return step{do: doDoubt}
}

// leftover decides for disk moves that are to be cancelled, whatever else happens
// to their partition.
func (g *goal) leftover(s *observation) step {
	next := step{do: doUndone}
	for _, b := range g.placed {
		switch r := s.replica(b); {
		case !slices.Contains(s.Replicas, b):
		case !s.up(b):
			next = step{doCancelDir, StallDeclined, b}
		case r == nil:
			return step{do: doLook, broker: b}
		case r.FutureDir == g.To.Dir(b):
			return step{do: doCancelDir, broker: b}
		}
	}
	return next
}

// cancelledTooLate reports whether the broker is moving the replica back to where
// it came from. The request that cancels a disk move does that if the move has just ended.
func (g *goal) cancelledTooLate(s *observation, broker int32) bool {
	r := s.replica(broker)
	return r.Dir == g.To.Dir(broker) && r.FutureDir == cmp.Or(g.From.Dir(broker), r.FutureDir)
}

// leftByCancel reports whether the old replicas are in an order that Kafka's
// cancel leaves: first those that would have stayed, as the target has them.
func (g *goal) leftByCancel(replicas []int32) bool {
	kept := slices.DeleteFunc(slices.Clone(g.To.Replicas), func(b int32) bool { return !g.From.Has(b) })
	return slices.Equal(replicas[:len(kept)], kept)
}

// cancellation decides whether a reassignment in flight can be cancelled safely.
// Cancelling drops the added replicas even if they are the only ones in sync.
func (g *goal) cancellation(s *observation) step {
	left := s.countInSync(g.From.Replicas)
	if g.unclean && !slices.ContainsFunc(g.From.Replicas, func(b int32) bool { return s.inSync(b) && s.replica(b) != nil }) {
		// Kafka would not refuse here, so a view that may lag is not enough:
		// an in-sync replica must itself have answered.
		left = 0
	}
	drops := slices.ContainsFunc(s.Adding, func(b int32) bool { return slices.Contains(s.ISR, b) })
	if left == 0 && (drops || g.unclean) || rules.BreaksMinISR(g.minISR, len(g.From.Replicas), s.countInSync(s.Replicas)+s.arriving, left) {
		return step{do: doCancel, stall: StallDeclined, broker: admin.AnyBroker}
	}
	return step{do: doCancel}
}

// recovery decides for a replica that its broker, the one in added, fetches anew.
func (g *goal) recovery(s *observation) step {
	switch b := g.added[0]; {
	case !slices.Contains(s.Replicas, b), s.inSync(b) && s.replica(b) != nil:
		// A broker that has just died is still listed as in sync, but does not answer.
		return step{do: doFinish}
	case !s.up(b):
		return step{doCopy, StallBrokerDown, b}
	case !s.up(s.Leader):
		return step{do: doCopy, stall: StallNoLeader}
	}
	return step{do: doCopy}
}
