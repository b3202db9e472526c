package plan

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/kmove/kmove/internal/rules"
	"github.com/kmove/kmove/internal/solver"
)

// This file decides which partitions must change, and which cannot. Two kinds of
// replica make a partition all or nothing. Kafka refuses any new replica list
// that names a cordoned broker, and some controllers wait for ever on one that
// names an offline replica. A partition either leaves all of those or stays
// exactly as it is.

// offlineReplica is why a degraded partition that need not change stays as it is.
var offlineReplica = rules.Refusal{
	Cause: rules.CauseOffline, Broker: rules.NoBroker, Reason: "has an offline replica; bring that back, or heal the partition",
}

// obstacle says why no plan can move p's replicas.
func (m *model) obstacle(p int32) rules.Refusal {
	because := func(cause Cause, reason string) rules.Refusal {
		return rules.Refusal{Cause: rules.Cause(cause), Broker: rules.NoBroker, Reason: reason}
	}
	switch partition := m.partition(p); {
	case partition.Moving():
		return because(CauseMoving, "is being reassigned; plan again when that has ended, or redirect it")
	case !m.led(partition):
		return because(CauseOutOfSync, "has no live leader to copy from; bring a replica back, then plan again")
	}
	if b := m.heldBy(p); b >= 0 {
		return m.book.MayRelist([]int32{m.brokers[b].ID})
	}
	if r := m.policy(p).Stays(); r.Refused() || len(m.blocked) == 0 {
		return r
	}
	return m.blocked[m.order[p]]
}

// goes reports whether broker b must give up its replica if p changes at all.
func (m *model) goes(p, b int32) bool {
	id := m.brokers[b].ID
	return m.book.Leaving(id) || m.lost(p, b) || m.repair && m.policy(p).MayHold(id).Refused()
}

// failedDirs returns the live brokers whose replica of p is offline.
func (m *model) failedDirs(p int32) (brokers []int32) {
	for _, b := range m.Home.Of(p) {
		if m.lost(p, b) && !m.brokers[b].Offline {
			brokers = append(brokers, b)
		}
	}
	return brokers
}

// heldBy returns a cordoned broker that keeps its replica of p, or -1.
func (m *model) heldBy(p int32) int32 {
	if m.anyCordoned {
		for _, b := range m.Home.Of(p) {
			if m.brokers[b].Cordoned && !m.goes(p, b) {
				return b
			}
		}
	}
	return -1
}

// onLeaving counts the given brokers that the request empties.
func (m *model) onLeaving(brokers []int32) int {
	n := 0
	for _, b := range brokers {
		if m.Brokers[b].Role == solver.Leaving && m.book.Leaving(m.brokers[b].ID) {
			n++
		}
	}
	return n
}

func (m *model) mustLeave(p int32) bool { return m.onLeaving(m.Home.Of(p)) > 0 }

// mustMove reports whether p is on a broker that the request empties, or breaks
// a rule that the request repairs and that no reordering meets.
func (m *model) mustMove(p int32) bool { return m.mustLeave(p) || m.breach(p).Refused() }

func (m *model) breach(p int32) rules.Refusal {
	if !m.repair || m.policy(p).Free() {
		return rules.Refusal{}
	}
	return m.policy(p).Misplaced(m.partition(p).To().Replicas)
}

// misled reports whether the request repairs rules, and p's first replica may not lead.
func (m *model) misled(p int32) bool {
	return m.repair && m.policy(p).MayLead(m.brokers[m.Home.Of(p)[0]].ID).Refused()
}

// misplaced reports whether p must move, or could use more racks.
func (m *model) misplaced(p int32) bool {
	partition := m.partition(p)
	replicas := partition.To().Replicas
	return m.mustMove(p) || slices.ContainsFunc(replicas, func(id int32) bool { return m.book.Crowds(partition.Topic, replicas, id) })
}

// ruledFactor returns the replication factor that the rules give p, or its own.
func (m *model) ruledFactor(p int32) int { return cmp.Or(m.policy(p).Factor, m.factor(p)) }

// screen fixes each partition that needs to change and cannot have the replicas
// that it wants. Unless the request is partial it is an error if more than
// offline replicas stand in the way, or if rules contradict each other.
func (m *model) screen(needs func(p int32) bool, want func(p int32) int) error {
	var f faults
	failed := int32(-1) // the latest topic with a fault of its rules, which is told once
	fail := func(p int32, r rules.Refusal, err error) {
		if r.Cause != rules.CauseRule {
			f.partition(m.partition(p).ID(), err)
		} else if failed != m.Topic[p] {
			f.topic(m.partition(p).Topic, err)
			failed = m.Topic[p]
		}
	}
	for p := range int32(m.Home.Len()) {
		policy := m.policy(p)
		switch conflict := policy.Conflict.Refused(); {
		case !m.inScope[m.Topic[p]] || !needs(p) && (!conflict || !m.repair):
		case !m.partial && conflict:
			fail(p, policy.Conflict, refusalError(policy.Conflict))
		case !m.partial && policy.Pinned.Refused() && m.breach(p).Refused():
			fail(p, policy.Pinned, fmt.Errorf("%w, but %v; drop one of the rules", refusalError(policy.Pinned), m.breach(p)))
		case !m.Fixed[p] && (m.degraded[p] || policy.Placeable(nil, want(p)).Refused()):
			home, failed := m.Home.Of(p), m.ids(m.failedDirs(p))
			kept := slices.DeleteFunc(slices.Clone(home), func(b int32) bool { return m.goes(p, b) })
			r := policy.Placeable(m.ids(kept), want(p), failed...)
			if !r.Refused() {
				continue
			}
			if !policy.Placeable(m.ids(kept), want(p)).Refused() {
				r = rules.Refusal{Cause: rules.CauseBrokers, Broker: failed[0],
					Reason: "has it in a failed log dir, and no other broker may take it; add a broker, or restart this one with the disk replaced or removed"}
			}
			withLost := slices.DeleteFunc(m.ids(home), m.book.Leaving)
			if !m.partial && policy.Placeable(withLost, want(p)).Refused() {
				fail(p, r, refusalError(r))
			}
			m.Fixed[p], m.blocked[m.order[p]] = true, r
		}
	}
	return f.err()
}

// stranded reports whether l leaves p on a cordoned broker or with an offline replica.
func (m *model) stranded(l solver.Layout, p int32) bool {
	return (m.anyCordoned || m.degraded[p]) && slices.ContainsFunc(l.Of(p), func(b int32) bool { return m.brokers[b].Cordoned || m.lost(p, b) })
}

// strand deals with a layout in which a budget or a full disk has left partitions
// stranded. If any of them changes all the same, it returns a model with those
// partitions fixed, to be solved in place of m.
func (m *model) strand(l solver.Layout) (*model, bool) {
	next, refused := *m, false
	next.Fixed = slices.Clone(m.Fixed)
	for p := range int32(l.Len()) {
		if !m.Fixed[p] && m.stranded(l, p) {
			next.Fixed[p], refused = true, refused || !slices.Equal(l.Of(p), m.Home.Of(p))
		}
	}
	return &next, refused
}
