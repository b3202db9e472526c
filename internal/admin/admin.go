// Package admin is the one narrow interface between the library and a cluster.
// Real Kafka and the simulator both implement it.
package admin

import (
	"context"
	"time"

	"github.com/kmove/kmove/plan"
)

// Driver talks to one cluster. It is safe for concurrent use.
//
// A method that takes a list returns one result for each item, in order, and
// repeats in each an error that befell the whole request. It sends one request
// to each broker concerned, all at once; keeping a list within [MaxBatch] is
// the caller's job. An empty list sends nothing. Kafka's codes are wrapped
// kerr values. A write that fails for any other reason may have been applied.
//
// Nothing is cached. Reads that any broker can answer go to the same one for as
// long as it answers, so that they may lag but do not go back in time.
// Results are read-only. A broker whose metadata leaves out the broker itself
// has just started or is fenced. Nothing is concluded from what it says about
// topics: another broker is asked, or the error is [ErrUnreachable].
type Driver interface {
	// Now and Sleep are the cluster's clock, which is virtual in the simulator.
	Now() time.Time
	Sleep(ctx context.Context, d time.Duration) error

	// Metadata returns the cluster id, the brokers with their racks, the
	// topics with ID and Internal, and the partitions with Replicas, Leader and
	// a non-nil ISR. Brokers and partitions are sorted. A broker that is fenced,
	// or that only replica lists name, is there as Offline.
	Metadata(ctx context.Context) (plan.Cluster, error)
	// Reassignments returns every reassignment in flight, from the controller.
	Reassignments(ctx context.Context) (map[plan.PartitionID]Reassignment, error)
	// Partitions asks the controller which of these partitions are moving, and
	// after that reads the metadata of their topics. With an empty list it
	// still reads the live brokers.
	Partitions(ctx context.Context, ids []plan.PartitionID) (View, error)
	// LogDirs describes the log dirs of brokers.
	LogDirs(ctx context.Context, queries []DirQuery) []DirReport
	// Configs reads configs.
	Configs(ctx context.Context, queries []ConfigQuery) []ConfigReport
	// Offsets returns the first and the next offset of partitions.
	Offsets(ctx context.Context, ids []plan.PartitionID) []Offsets
	LoadReader
	// Authorize changes nothing, and names each of the needed permissions that
	// the caller lacks, in errors of the class [ErrDenied]. If the brokers lack a
	// needed feature, the error is of the class [ErrUnsupported].
	Authorize(ctx context.Context, needs Needs) error

	// AlterConfigs sets and deletes single keys, leaving all others alone. One
	// bad value fails all writes to its resource.
	AlterConfigs(ctx context.Context, writes []ConfigWrite) []error
	// Reassign starts or cancels reassignments.
	Reassign(ctx context.Context, targets []Target) []error
	// Elect holds elections. One that is not needed counts as a success.
	Elect(ctx context.Context, how Election, ids []plan.PartitionID) []error
	// MoveDirs moves replicas between dirs. For a replica that the broker does
	// not hold yet it succeeds, and the broker remembers the dir until it restarts.
	MoveDirs(ctx context.Context, moves []DirMove) []error
	// CreateTopic creates a topic with a manual placement.
	CreateTopic(ctx context.Context, topic string, replicas [][]int32, configs map[string]string) error
	// ValidateTopic changes nothing, and returns the error that CreateTopic would
	// give if no topic had this name. If one has, it asks about a scratch name
	// that starts with the topic's, so a policy on exact names is not put to the test.
	ValidateTopic(ctx context.Context, topic string, replicas [][]int32, configs map[string]string) error
	// GrowTopic adds the partitions from first on, with a manual placement.
	GrowTopic(ctx context.Context, topic string, first int32, replicas [][]int32) error
	// DeleteTopic deletes a topic: by id if one is given and Kafka can, so that
	// a later topic of the same name is safe. Either way, a topic that is not
	// there gives kerr.UnknownTopicOrPartition.
	DeleteTopic(ctx context.Context, topic, id string) error
}

// MaxBatch is how many items one write may hold: half of the 10,000 records
// that a KRaft controller takes in one request.
const MaxBatch = 5000

// Reassignment is the controller's record of a move.
type Reassignment struct {
	Replicas, Adding, Removing []int32
}

// View is the state of some partitions.
type View struct {
	// Live holds the sorted ids of the brokers that are up.
	Live       []int32
	Partitions []Partition
}

// Partition is the state of one partition.
type Partition struct {
	// Err is kerr.UnknownTopicOrPartition if it does not exist. Having no
	// leader is not an error.
	Err error
	// TopicID and TopicSize, the number of partitions, are set if the topic exists.
	TopicID   string
	TopicSize int32
	// Reassignment is the controller's if a move is in flight, and otherwise
	// holds the Replicas from the metadata.
	Reassignment
	Leader int32
	ISR    []int32
}

// DirQuery asks one broker for its dirs, with All its replicas or those listed.
type DirQuery struct {
	Broker     int32
	All        bool
	Partitions []plan.PartitionID
}

// DirReport is one broker's answer. With Err set, nothing is known.
type DirReport struct {
	Err error
	// Partial is set if the broker could not list all that it holds in one
	// reply, and says why. Replicas then covers only those that the metadata names.
	Partial error
	Dirs    []Dir
	// Replicas has one entry for each partition asked for, in order, or one for
	// each that the broker holds.
	Replicas []Replica
}

// Dir is a log dir. Total and Usable describe its volume.
type Dir struct {
	Path              string
	Total, Usable     plan.Optional[plan.Bytes]
	Offline, Cordoned bool
}

// Replica is what a broker holds of a partition. Dir is empty if that is
// nothing, and FutureDir is set during a disk move.
type Replica struct {
	Partition        plan.PartitionID
	Dir, FutureDir   string
	Size, FutureSize plan.Bytes
}

// Resource owns configs: the topic if it names one, or else the broker.
type Resource struct {
	Topic  string
	Broker int32
}

// AnyBroker is, in a Resource, the default for all brokers, and in
// ConfigQuery.From, no broker in particular.
const AnyBroker int32 = -1

// ConfigQuery asks for some Keys of a resource, or all if Keys is nil.
type ConfigQuery struct {
	Resource Resource
	Keys     []string
	// From is the broker to ask about a topic. A broker is always asked about itself.
	From int32
}

// ConfigReport holds the keys asked for that have a value.
type ConfigReport struct {
	Err     error
	Entries []ConfigEntry
}

// ConfigEntry is a config's value in force. Own says that it is set dynamically
// on the resource itself, and not inherited.
type ConfigEntry struct {
	Key, Value string
	Own        bool
}

// Own returns the value of a key that is set on the resource itself.
func (r ConfigReport) Own(key string) (string, bool) {
	for _, e := range r.Entries {
		if e.Key == key && e.Own {
			return e.Value, true
		}
	}
	return "", false
}

// ConfigWrite sets or deletes one key. A list may hold several keys of one
// resource, but no key twice.
type ConfigWrite struct {
	Resource   Resource
	Key, Value string
	Delete     bool
}

// Target is the new replica list of a partition, or with Cancel the end of its move.
type Target struct {
	Partition plan.PartitionID
	Replicas  []int32
	Cancel    bool
}

// Election is a kind of leader election.
type Election int

// The kinds of election.
const (
	Preferred Election = iota
	Unclean
)

// DirMove sends one broker's replica to a dir.
type DirMove struct {
	Partition plan.PartitionID
	Broker    int32
	Dir       string
}

// Offsets is the range of offsets that a partition holds.
type Offsets struct {
	Err        error
	Start, End int64
}

// Needs lists the permissions and features that a run takes, beyond reading.
type Needs struct {
	// Alter is for reassignments, elections and disk moves; BrokerConfigs for rates.
	Alter, BrokerConfigs bool
	// These name the topics to configure, grow, create and delete.
	Configure, Grow, Create, Delete []string
	// Elect and MoveDirs say that the run holds elections, and moves replicas between dirs.
	Elect, MoveDirs bool
	// Cut names the topics whose retention is to be cut.
	Cut []string
}
