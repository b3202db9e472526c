package plan

import "slices"

// Change takes one partition from one placement to another.
type Change struct {
	Topic     string
	Partition int32
	// From is what the plan expects to find. To is what it leaves; a replica
	// that stays on its broker with no dir in To stays in its dir.
	From, To Placement
	// Replaces, if it lists replicas, is the target of a reassignment in flight
	// whose place this change takes. From is then where that reassignment
	// started, and a change whose To equals its From only cancels it.
	Replaces Placement
	// Elect asks that the first replica of To lead even though it was first
	// already. A new first replica is always elected.
	Elect bool
	// Temporary marks replicas as dropped only for a while. The executor keeps
	// a [Debt] until the partition has as many again.
	Temporary bool
	// Priority makes a change start before those with a lower one.
	Priority int
	// Leader is the broker that led when the change was planned, if that was not
	// the first replica of From. Putting it first disturbs no client.
	Leader Optional[int32]
	// Size and Traffic are those of the partition when it was planned.
	Size    Optional[Bytes]
	Traffic Optional[float64]
	Reason  Reason
}

// Reason says why a change was planned.
type Reason string

// The reasons that the planners give.
const (
	ReasonRequested Reason = "requested" // the caller's own assignment
	ReasonRack      Reason = "rack"      // replicas were not spread over racks
	ReasonCount     Reason = "count"     // evens out replicas per broker
	ReasonTopics    Reason = "topics"    // spreads a topic over the brokers
	ReasonBytes     Reason = "bytes"     // evens out bytes per broker
	ReasonTraffic   Reason = "traffic"   // evens out traffic per broker
	ReasonDrain     Reason = "drain"     // takes a replica off a broker that must not hold it
	ReasonReplace   Reason = "replace"   // hands a replica to a broker's successor
	ReasonFactor    Reason = "factor"    // changes the replication factor
	ReasonLeader    Reason = "leader"    // changes the leader alone
	ReasonDisk      Reason = "disk"      // changes log dirs alone
	ReasonRelief    Reason = "relief"    // takes load off a hot broker
	ReasonHeal      Reason = "heal"      // replaces a replica on an offline broker or log dir
	ReasonRule      Reason = "rule"      // brings a partition in line with the caller's rules
	ReasonRedirect  Reason = "redirect"  // cancels a reassignment that is not wanted any more
	ReasonRollback  Reason = "rollback"  // undoes an earlier change
)

// Change returns the change that takes p from where it is, or is going, to the
// given placement.
func (p Partition) Change(to Placement, why Reason) Change {
	ch := Change{
		Topic: p.Topic, Partition: p.Partition, From: p.To(), To: to,
		Size: p.Size, Traffic: p.Traffic, Reason: why,
	}
	if p.Leader.Known && slices.Index(ch.From.Replicas, p.Leader.Value) > 0 {
		ch.Leader = p.Leader
	}
	return ch
}

// ID returns the name of the partition.
func (c Change) ID() PartitionID { return PartitionID{c.Topic, c.Partition} }

// Redirects reports whether the change takes the place of a reassignment in flight.
func (c Change) Redirects() bool { return len(c.Replaces.Replicas) > 0 }

// Added returns the brokers that gain a replica.
func (c Change) Added() []int32 { return minus(c.To.Replicas, c.From.Replicas) }

// Removed returns the brokers that lose a replica.
func (c Change) Removed() []int32 { return minus(c.From.Replicas, c.To.Replicas) }

// DiskMoves returns the brokers that keep their replica in another log dir.
func (c Change) DiskMoves() []int32 {
	var out []int32
	for i, dir := range c.To.Dirs {
		if b := c.To.Replicas[i]; dir != "" && c.From.Has(b) && dir != c.From.Dir(b) {
			out = append(out, b)
		}
	}
	return out
}

// Elects reports whether the first replica of To is to be made leader.
func (c Change) Elects() bool {
	return c.Elect || len(c.From.Replicas) > 0 && len(c.To.Replicas) > 0 && c.From.Replicas[0] != c.To.Replicas[0]
}

// Cost returns what the change copies and disturbs.
func (c Change) Cost() Cost {
	cost := Cost{DiskMoves: len(c.DiskMoves())}
	for _, b := range c.To.Replicas {
		if !c.From.Has(b) {
			cost.Moves++
		}
	}
	cost.Bytes = c.Size.Value * Bytes(cost.Moves+cost.DiskMoves)
	if c.Elects() && (!c.Leader.Known || slices.Index(c.To.Replicas, c.Leader.Value) != 0) {
		cost.LeaderChanges = 1
	}
	return cost
}

// idle reports whether the change asks for nothing.
func (c Change) idle() bool {
	return !c.Elect && !c.Redirects() && slices.Equal(c.From.Replicas, c.To.Replicas) && len(c.DiskMoves()) == 0
}

func minus(a, b []int32) []int32 {
	var out []int32
	for _, x := range a {
		if !slices.Contains(b, x) {
			out = append(out, x)
		}
	}
	return out
}

// among returns those of a that are also in b.
func among(a, b []int32) []int32 { return minus(a, minus(a, b)) }
