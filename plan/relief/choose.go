package relief

import (
	"cmp"
	"slices"

	"github.com/kmove/kmove/internal/rules"
	"github.com/kmove/kmove/internal/solver"
	"github.com/kmove/kmove/internal/solver/flow"
	"github.com/kmove/kmove/plan"
)

// because returns a refusal that concerns a partition and no single broker.
func because(cause plan.Cause, reason string) rules.Refusal {
	return rules.Refusal{Cause: rules.Cause(cause), Broker: rules.NoBroker, Reason: reason}
}

// nearness ranks refusals by how near a broker came to being chosen. The nearest
// miss is the one to explain.
func nearness(r rules.Refusal) int {
	return slices.Index([]plan.Cause{
		plan.CauseOutOfSync, plan.CauseBarred, plan.CauseRule, plan.CauseRack, plan.CauseDiskFull, plan.CauseCapacity, plan.CauseTooLarge,
	}, plan.Cause(r.Cause))
}

func nearer(r, other rules.Refusal) rules.Refusal {
	if nearness(other) >= nearness(r) {
		return other
	}
	return r
}

var noBroker = because(plan.CauseBarred, "has no other broker that may receive it; add or allow one")

// choose returns the first of the candidates, in the order of compare, that is not
// in the list yet and that ask allows. If there is none, it says why.
func choose(candidates []*broker, list []int32, compare func(a, b *broker) int, ask func(*broker) rules.Refusal) (*broker, rules.Refusal) {
	var best *broker
	why := noBroker
	for _, b := range candidates {
		if best != nil && compare(b, best) >= 0 || slices.Contains(list, b.ID) {
			continue
		}
		if r := ask(b); r.Refused() {
			why = nearer(why, r)
		} else {
			best = b
		}
	}
	return best, why
}

// underCeiling calls try under the caller's disk ceiling. With none, it calls it
// under the default one, and again for whole disks if try reports a lack of room.
func (m *model) underCeiling(try func() (cramped bool)) {
	if try() && m.ceiling == 0 {
		m.book.SetCeiling(1)
		try()
		m.book.SetCeiling(plan.DefaultDiskFill)
	}
}

// store counts a new replica on the broker's roomiest disk, and returns its dir.
func (b *broker) store(size plan.Bytes) string {
	dir := b.disks.Roomiest()
	b.disks.Add(dir, int64(size))
	b.replicas, b.stored, b.free = b.replicas+1, b.stored+size, b.disks.Free(b.disks.Roomiest())
	return dir
}

// unstore undoes a store.
func (b *broker) unstore(dir string, size plan.Bytes) {
	b.disks.Remove(dir, int64(size))
	b.replicas, b.stored, b.free = b.replicas-1, b.stored-size, b.disks.Free(b.disks.Roomiest())
}

// emptier orders brokers by the room that they have: free space where both know
// it, then bytes held, then replicas held.
func emptier(a, b *broker) int {
	if a.free != b.free && max(a.free, b.free) != rules.NoLimit {
		return cmp.Compare(b.free, a.free)
	}
	return cmp.Or(cmp.Compare(a.stored, b.stored), cmp.Compare(a.replicas, b.replicas))
}

// stays says why a partition's replicas may not be copied anywhere. Some
// controllers never end a copy while the list keeps an offline replica.
func (m *model) stays(p *plan.Partition) rules.Refusal {
	for _, id := range p.Replicas {
		if m.lost(p, id) {
			return because(plan.CauseOffline, "has an offline replica; bring that back, or heal the partition first")
		}
	}
	return m.book.Policy(p.Topic).Stays()
}

// arrive counts a new replica on a broker, and notes its dir in dirs if the broker
// has a choice of disks.
func (b *broker) arrive(size plan.Bytes, dirs map[int32]string) map[int32]string {
	if dir := b.store(size); b.hasChoice {
		if dirs == nil {
			dirs = map[int32]string{}
		}
		dirs[b.ID] = dir
	}
	return dirs
}

// placement returns replicas with the dirs, by broker, that were chosen for them.
func placement(replicas []int32, dirs map[int32]string) plan.Placement {
	to := plan.Placement{Replicas: replicas}
	if len(dirs) > 0 {
		for _, id := range replicas {
			to.Dirs = append(to.Dirs, dirs[id])
		}
	}
	return to
}

// newList is a replica list that a plan gives a partition.
type newList struct {
	// at is the partition's place in Partitions, or -1 if it is new.
	at       int
	topic    string
	replicas []int32
	// fixed says that the followers keep their order.
	fixed bool
}

// orderFollowers reorders the followers in the lists, so that the leaders of a
// lost broker and their load fall evenly on the others.
func (m *model) orderFollowers(lists []newList) {
	if !slices.ContainsFunc(lists, func(l newList) bool { return !l.fixed && len(l.replicas) > 2 }) {
		return
	}
	n := len(lists) + len(m.Partitions)
	s := solver.Model{Brokers: m.book.Brokers(), Home: solver.NewLayout(n, 3*n), Topic: make([]int32, len(lists))}
	load := flow.Load{Leader: make([]float64, 0, n), Follower: make([]float64, 0, n)}
	add := func(at int, replicas []int32) {
		for _, id := range replicas {
			s.Home.At = append(s.Home.At, m.index.Find(id))
		}
		s.Home.End()
		var d demand
		if at >= 0 {
			d = m.demand(at, len(replicas))
		}
		load.Leader, load.Follower = append(load.Leader, d.leader.sum), append(load.Follower, d.follower.sum)
	}
	topics, listed := make([]string, len(lists)), make([]bool, len(m.Partitions))
	for i, l := range lists {
		if topics[i], s.Topic[i] = l.topic, int32(i); l.at >= 0 {
			listed[l.at] = true
		}
		add(l.at, l.replicas)
	}
	for i := range m.Partitions {
		if !listed[i] {
			add(i, m.Partitions[i].To().Replicas)
		}
	}
	for _, b := range m.numbered {
		load.Portion = append(load.Portion, b.portion)
	}
	s.Policies, s.PolicyOf = m.book.Policies(topics)
	flow.OrderFollowers(&s, s.Home, func(p int32) bool { return int(p) < len(lists) && !lists[p].fixed }, []flow.Load{load})
	for i, l := range lists {
		for slot, b := range s.Home.Of(int32(i)) {
			if !l.fixed {
				l.replicas[slot] = m.index.IDs[b]
			}
		}
	}
}

// newLists returns the lists of a topic's new partitions.
func newLists(topic string, replicas [][]int32) []newList {
	lists := make([]newList, len(replicas))
	for i, list := range replicas {
		lists[i] = newList{at: -1, topic: topic, replicas: list}
	}
	return lists
}
