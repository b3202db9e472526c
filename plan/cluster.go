package plan

import (
	"maps"
	"slices"
)

// Cluster is a snapshot of a Kafka cluster. It is plain data that can be
// written by hand or edited: append to Brokers to ask what new ones would take.
type Cluster struct {
	// ID is Kafka's cluster id, or empty if unknown.
	ID string
	// Brokers are in any order. One that holds replicas and is missing here
	// counts as offline, with an unknown rack.
	Brokers []Broker
	// Topics holds settings by topic name. A topic without an entry has the
	// zero Topic.
	Topics map[string]Topic
	// Partitions are in any order.
	Partitions []Partition
	// Hidden lists replicas that the brokers hold and Partitions lacks: the
	// snapshot's principal may not describe their topics, or only a listing of
	// log dirs shows them. No plan can move them.
	Hidden []ReplicaID
	// Strays lists the partition directories that belong to no replica.
	Strays []Stray
	// Rules are the caller's own. Every planner obeys them, and so does
	// [Plan.Check]. A snapshot of a live cluster has none until you set them.
	Rules Rules
	// Measurements says where the load figures came from, and when.
	Measurements Measurements
}

// ReplicaID names the replica of a partition on a broker.
type ReplicaID struct {
	Partition PartitionID
	Broker    int32
}

// Stray is a partition's directory on a broker that is not among its replicas:
// an orphan of an old reassignment, or one that Kafka renamed to *-stray. It
// takes space until someone deletes it, and its bytes are part of [LogDir.Other].
type Stray struct {
	Partition PartitionID
	Broker    int32
	// Dir is the log dir that holds it, or empty if that is unknown.
	Dir  string
	Size Optional[Bytes]
}

// Broker is one Kafka broker.
type Broker struct {
	ID int32
	// Rack is empty if the broker has none.
	Rack    string
	Offline bool
	// Cordoned brokers receive no replica. Kafka refuses any new replica list
	// that names one, so a partition there can change only by leaving it.
	Cordoned bool
	// Weight is the broker's capacity relative to the others, and 1 if only
	// others have one. If none has, bytes are shared out by disk capacity and
	// traffic evenly.
	Weight  Optional[float64]
	LogDirs []LogDir
	// LogDirsError says why a live broker's log dirs could not be read, or only
	// in part. It is empty if they were read.
	LogDirsError string
	// Limits is the broker's capacity apart from its disks.
	Limits Limits
}

// Limits is the most that a broker's network and processors can carry.
type Limits struct {
	BytesInPerSec, BytesOutPerSec Optional[float64]
	// CPU is a number of cores.
	CPU Optional[float64]
}

// LogDir is one of a broker's log directories.
type LogDir struct {
	// Path is absolute, and spelled as the broker spells it.
	Path string
	// Total is the size of the volume that holds the dir.
	Total Optional[Bytes]
	// Other is what that volume holds besides this broker's listed replicas.
	Other Bytes
	// Volume is a name that the broker's dirs on one volume have in common.
	// They share its space, and each repeats Total and Other. Empty means that
	// the dir has a volume to itself.
	Volume string
	// Offline and Cordoned dirs receive nothing.
	Offline  bool
	Cordoned bool
}

// Topic holds the settings of a topic that bear on planning.
type Topic struct {
	// ID tells the topic from a later one of the same name. It may be empty.
	ID string
	// MinISR is min.insync.replicas. Zero means 1.
	MinISR   int
	Internal bool
	// UncleanElection is unclean.leader.election.enable.
	UncleanElection bool
	Cleanup         Cleanup
	// Tiered is remote.storage.enable. Sizes then count local bytes only.
	Tiered bool
	// Retention is the limit in force on the brokers' disks: local retention
	// on a tiered topic. An unknown field is no limit.
	Retention Retention
	// Overrides are the configs that are set on the topic itself.
	Overrides map[string]string
}

// Cleanup is a topic's cleanup.policy.
type Cleanup int

// The cleanup policies.
const (
	CleanupDelete Cleanup = iota
	CleanupCompact
	CleanupCompactDelete
)

// Broker returns the broker with the given id.
func (c Cluster) Broker(id int32) (Broker, bool) {
	if i := slices.IndexFunc(c.Brokers, func(b Broker) bool { return b.ID == id }); i >= 0 {
		return c.Brokers[i], true
	}
	return Broker{}, false
}

// Partition returns one partition. It scans them all.
func (c Cluster) Partition(topic string, partition int32) (Partition, bool) {
	for i := range c.Partitions {
		if p := &c.Partitions[i]; p.Partition == partition && p.Topic == topic {
			return *p, true
		}
	}
	return Partition{}, false
}

// Clone returns a copy that shares no memory with c.
func (c Cluster) Clone() Cluster {
	c.Hidden, c.Strays, c.Rules = slices.Clone(c.Hidden), slices.Clone(c.Strays), c.Rules.Clone()
	c.Brokers, c.Measurements = slices.Clone(c.Brokers), c.Measurements.Clone()
	for i := range c.Brokers {
		c.Brokers[i].LogDirs = slices.Clone(c.Brokers[i].LogDirs)
	}
	c.Topics = maps.Clone(c.Topics)
	for name, t := range c.Topics {
		t.Overrides = maps.Clone(t.Overrides)
		c.Topics[name] = t
	}
	c.Partitions = slices.Clone(c.Partitions)
	for i := range c.Partitions {
		p := &c.Partitions[i]
		p.Replicas, p.ISR = slices.Clone(p.Replicas), slices.Clone(p.ISR)
		p.Adding, p.Removing = slices.Clone(p.Adding), slices.Clone(p.Removing)
		p.Offline, p.Observers, p.Copied = slices.Clone(p.Offline), slices.Clone(p.Observers), maps.Clone(p.Copied)
		p.Dirs, p.FutureDirs = slices.Clone(p.Dirs), maps.Clone(p.FutureDirs)
	}
	return c
}

// Capacity returns the size of the broker's working volumes, each counted
// once. It is unknown unless every working dir has a Total.
func (b Broker) Capacity() Optional[Bytes] {
	var sum Optional[Bytes]
	for _, d := range b.volumes() {
		if !d.Total.Known {
			return Optional[Bytes]{}
		}
		sum = Known(sum.Value + d.Total.Value)
	}
	return sum
}

// volumes returns one working dir for each of the broker's volumes.
func (b Broker) volumes() []LogDir {
	var out []LogDir
	for _, d := range b.LogDirs {
		seen := d.Volume != "" && slices.ContainsFunc(out, func(o LogDir) bool { return o.Volume == d.Volume })
		if !d.Offline && !seen {
			out = append(out, d)
		}
	}
	return out
}

// find returns the indexes in c.Partitions of the wanted partitions, in the
// order asked for, and -1 for each that the cluster lacks.
func (c Cluster) find(n int, want func(i int) PartitionID) []int {
	at := make([]int, n)
	var rest map[PartitionID]int
	// Both lists are usually sorted, and then one walk finds everything.
	next := 0
	for i := range at {
		id := want(i)
		for next < len(c.Partitions) && c.Partitions[next].ID().Compare(id) < 0 {
			next++
		}
		if next < len(c.Partitions) && c.Partitions[next].ID() == id {
			at[i] = next
			continue
		}
		if rest == nil {
			rest = make(map[PartitionID]int, len(c.Partitions))
			for j := range c.Partitions {
				rest[c.Partitions[j].ID()] = j
			}
		}
		if j, ok := rest[id]; ok {
			at[i] = j
		} else {
			at[i] = -1
		}
	}
	return at
}
