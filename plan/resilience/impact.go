package resilience

import (
	"encoding/json"
	"slices"
	"strings"

	"github.com/kmove/kmove/internal/rules"
	"github.com/kmove/kmove/plan"
)

// Partitions is a sorted list of partitions. In JSON it is a list of objects with
// the keys "topic" and "partition", and never null.
type Partitions []plan.PartitionID

type partitionJSON struct {
	Topic     string `json:"topic"`
	Partition int32  `json:"partition"`
}

// MarshalJSON implements [json.Marshaler].
func (l Partitions) MarshalJSON() ([]byte, error) {
	out := make([]partitionJSON, len(l))
	for i, id := range l {
		out[i] = partitionJSON(id)
	}
	return json.Marshal(out)
}

// UnmarshalJSON implements [json.Unmarshaler]. An empty list gives nil.
func (l *Partitions) UnmarshalJSON(text []byte) error {
	var in []partitionJSON
	if err := json.Unmarshal(text, &in); err != nil {
		return err
	}
	*l = nil
	for _, id := range in {
		*l = append(*l, plan.PartitionID(id))
	}
	return nil
}

// String names the first few partitions.
func (l Partitions) String() string { return few(l) }

// Has reports whether the list holds the partition.
func (l Partitions) Has(id plan.PartitionID) bool {
	_, found := slices.BinarySearchFunc(l, id, plan.PartitionID.Compare)
	return found
}

func sortAll(lists ...*Partitions) {
	for _, l := range lists {
		slices.SortFunc(*l, plan.PartitionID.Compare)
		*l = slices.Compact(*l)
	}
}

// Impact lists the partitions that a failure would harm. It judges those that
// lose a replica in sync, and no partition is in two of the first four lists.
type Impact struct {
	// Offline partitions would have no leader until a broker is back.
	Offline Partitions `json:"offline"`
	// Unclean partitions would elect a replica that lacks records, because
	// their topic allows it.
	Unclean Partitions `json:"unclean"`
	// UnderMinISR partitions would refuse acks=all writes.
	UnderMinISR Partitions `json:"under_min_isr"`
	// Hidden partitions have a replica on a broker concerned and may not be
	// described, so nothing is known of them.
	Hidden Partitions `json:"hidden"`

	// Moving lists those of the above that would be harmed in that way only once
	// their reassignment has ended.
	Moving Partitions `json:"moving"`
	// Unprotected lists those of the above that have no replica to spare even
	// when all are in sync. Waiting will not help them.
	Unprotected Partitions `json:"unprotected"`
}

// Safe reports whether no partition is harmed.
func (i Impact) Safe() bool {
	return len(i.Offline)+len(i.Unclean)+len(i.UnderMinISR)+len(i.Hidden) == 0
}

// Avoidable returns the impact without the partitions that no waiting can help,
// which are the unprotected and the hidden ones.
func (i Impact) Avoidable() Impact {
	rest := func(l Partitions) Partitions { return slices.DeleteFunc(slices.Clone(l), i.Unprotected.Has) }
	return Impact{Offline: rest(i.Offline), Unclean: i.Unclean, UnderMinISR: rest(i.UnderMinISR), Moving: rest(i.Moving)}
}

// String gives the verdict, and the first few partitions of each list.
func (i Impact) String() string {
	if i.Safe() {
		return "safe: every partition keeps a leader and its min ISR"
	}
	lines := lines{"not safe"}
	lines.list("would go offline", i.Offline)
	lines.list("would risk an unclean election", i.Unclean)
	lines.list("would be under min ISR", i.UnderMinISR)
	lines.list("may not be described", i.Hidden)
	lines.list("of these, only once their move has ended", i.Moving)
	lines.list("of these, have no replica to spare, so waiting will not help", i.Unprotected)
	return strings.Join(lines, "\n")
}

// harm is what an outage does to one partition. A greater one is worse.
type harm int

const (
	unharmed harm = iota
	underMinISR
	unclean
	offline
)

// stage is a state of a partition that an outage may meet.
type stage int

const (
	// present is the partition as it is.
	present stage = iota
	// moved is the partition at the moment when its reassignment ends: the new
	// replicas are in sync, and the old ones are gone.
	moved
	// healthy is the partition with no move left, and all its replicas in sync.
	healthy
)

// isr appends to buffer the replicas of partition i that are in sync at a stage,
// and also returns how many acks=all needs. Kafka caps min.insync.replicas at the
// length of the replica list, which includes the replicas being added.
func (m *model) isr(buffer []int32, i int32, at stage) (inSync []int32, need int) {
	p := &m.cluster.Partitions[i]
	for _, id := range p.Replicas {
		if at != present && slices.Contains(p.Removing, id) {
			continue
		}
		need++
		catchesUp := at == healthy || at == moved && slices.Contains(p.Adding, id)
		if m.inSync(p, id) || catchesUp && !slices.Contains(p.Observers, id) {
			buffer = append(buffer, id)
		}
	}
	return buffer, rules.NeedInSync(m.minISR[i], need)
}

// usualFactor sizes the buffers for replica lists. Longer lists still work.
const usualFactor = 8

func (m *model) harm(i int32, at stage, o outage) harm {
	p := &m.cluster.Partitions[i]
	inSync, need := m.isr(make([]int32, 0, usualFactor), i, at)
	left := len(inSync)
	for _, id := range inSync {
		if o.takes(p, id) {
			left--
		}
	}
	switch {
	case left == len(inSync) || left >= need:
		return unharmed
	case left > 0:
		return underMinISR
	case at == present && m.heir(p, o) != plan.NoLeader:
		return unclean
	}
	return offline
}

// unavoidable returns the harm that losing any one replica does to partition i
// when it is healthy.
func (m *model) unavoidable(i int32) harm {
	switch inSync, need := m.isr(make([]int32, 0, usualFactor), i, healthy); {
	case len(inSync) > need:
		return unharmed
	case len(inSync) > 1:
		return underMinISR
	}
	return offline
}

// judge adds partition i to the impact, if the outage harms it.
func (m *model) judge(impact *Impact, i int32, o outage) {
	p := &m.cluster.Partitions[i]
	worst := m.harm(i, present, o)
	if p.Moving() {
		if later := m.harm(i, moved, o); later > worst && worst != unclean {
			worst, impact.Moving = later, append(impact.Moving, p.ID())
		}
	}
	switch worst {
	case unharmed:
		return
	case underMinISR:
		impact.UnderMinISR = append(impact.UnderMinISR, p.ID())
	case unclean:
		impact.Unclean = append(impact.Unclean, p.ID())
	case offline:
		impact.Offline = append(impact.Offline, p.ID())
	}
	if worst != unclean && worst <= m.unavoidable(i) {
		impact.Unprotected = append(impact.Unprotected, p.ID())
	}
}
