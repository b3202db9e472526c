package plan

import (
	"cmp"
	"slices"
	"strconv"
	"strings"
)

// NoLeader is the leader of a partition that has none.
const NoLeader int32 = -1

// PartitionID names a partition.
type PartitionID struct {
	Topic     string
	Partition int32
}

// String returns the name as Kafka writes it: "orders-0".
func (id PartitionID) String() string { return id.Topic + "-" + strconv.Itoa(int(id.Partition)) }

// Compare orders partitions by topic and then by number.
func (id PartitionID) Compare(other PartitionID) int {
	if id.Topic != other.Topic {
		return strings.Compare(id.Topic, other.Topic)
	}
	return cmp.Compare(id.Partition, other.Partition)
}

// Partition is the state of one partition. Only Topic, Partition and Replicas
// are required.
type Partition struct {
	Topic     string
	Partition int32
	// Replicas lists the brokers as Kafka does, the preferred leader first.
	// During a reassignment it holds the old and the new ones: use
	// [Partition.From] and [Partition.To].
	Replicas []int32
	// Dirs is nil, or holds the log dir of each of Replicas; "" is unknown.
	Dirs []string
	// Leader is a broker or [NoLeader]. Unknown means the first replica of From.
	Leader Optional[int32]
	// ISR lists the replicas in sync. Nil means every replica of From.
	ISR []int32
	// Adding and Removing are the Replicas that a reassignment in flight adds
	// and removes.
	Adding, Removing []int32
	// Copied holds, by broker, the bytes that each of Adding has so far. A broker
	// without an entry counts as having none.
	Copied map[int32]Bytes
	// Offline lists the Replicas that Kafka reports as offline. On a live broker
	// that means that the replica's log dir has failed.
	Offline []int32
	// Observers lists the Replicas that are Confluent observers, which follow
	// the leader without joining the ISR.
	Observers []int32
	// FutureDirs holds, by broker, the destinations of disk moves in flight.
	FutureDirs map[int32]string
	// Size is that of one replica.
	Size Optional[Bytes]
	// Traffic is the bytes per second that producers write.
	Traffic Optional[float64]
	// Egress is the bytes per second that consumers read. What the followers
	// fetch is not part of it.
	Egress Optional[float64]
	// CPU is the cores that the leader uses, and FollowerCPU the cores that
	// each follower uses.
	CPU, FollowerCPU Optional[float64]
}

// ID returns the partition's name.
func (p Partition) ID() PartitionID { return PartitionID{p.Topic, p.Partition} }

// Moving reports whether a reassignment is in flight. Planners count such a
// partition where it is going, and leave it alone unless asked to redirect it.
func (p Partition) Moving() bool { return len(p.Adding)+len(p.Removing) > 0 }

// From returns the placement that a reassignment in flight started from, or
// else the present one. Kafka does not remember the original order.
func (p Partition) From() Placement { return Placement{p.Replicas, p.Dirs}.without(p.Adding) }

// To returns the placement that a reassignment in flight will end with, or
// else the present one. Its length is the replication factor.
func (p Partition) To() Placement { return Placement{p.Replicas, p.Dirs}.without(p.Removing) }

// CurrentLeader returns the broker that leads, or [NoLeader].
func (p Partition) CurrentLeader() int32 {
	if p.Leader.Known {
		return p.Leader.Value
	}
	for _, b := range p.Replicas {
		if !slices.Contains(p.Adding, b) {
			return b
		}
	}
	return NoLeader
}

// InSync reports whether the broker is in the ISR.
func (p Partition) InSync(broker int32) bool {
	if p.ISR == nil {
		return slices.Contains(p.Replicas, broker) && !slices.Contains(p.Adding, broker)
	}
	return slices.Contains(p.ISR, broker)
}

// Placement says where the replicas of one partition are.
type Placement struct {
	// Replicas are broker ids, the preferred leader first.
	Replicas []int32
	// Dirs is nil, or holds the log dir of each of Replicas; "" means any.
	Dirs []string
}

// Has reports whether the broker holds a replica.
func (p Placement) Has(broker int32) bool { return slices.Contains(p.Replicas, broker) }

// Dir returns the log dir of the broker's replica, or "" if none is given.
func (p Placement) Dir(broker int32) string {
	if i := slices.Index(p.Replicas, broker); i >= 0 && i < len(p.Dirs) {
		return p.Dirs[i]
	}
	return ""
}

func (p Placement) without(brokers []int32) Placement {
	if len(brokers) == 0 {
		return p
	}
	kept := slices.DeleteFunc(slices.Clone(p.Replicas), func(b int32) bool { return slices.Contains(brokers, b) })
	return Placement{Replicas: kept}.withDirsOf(p)
}

// withDirsOf returns p with each dir that it leaves open taken from other.
func (p Placement) withDirsOf(other Placement) Placement {
	if other.Dirs == nil {
		return p
	}
	dirs, named := make([]string, len(p.Replicas)), false
	for i, b := range p.Replicas {
		dirs[i] = cmp.Or(p.Dir(b), other.Dir(b))
		named = named || dirs[i] != ""
	}
	if !named {
		dirs = nil
	}
	return Placement{p.Replicas, dirs}
}
