package engine

import (
	"github.com/kmove/kmove/internal/admin"
	"github.com/kmove/kmove/plan"
	"github.com/kmove/kmove/throttle"
)

// Request is something that a run needs from outside: one of the types below.
// A list may be longer than [admin.MaxBatch].
type Request interface{ isRequest() }

// Reply is the answer to a [Request]. Each kind of request names the fields
// that it needs.
type Reply struct {
	Err     error
	Errs    []error // one for each item
	View    admin.View
	Dirs    []admin.DirReport
	Configs []admin.ConfigReport
	Cluster plan.Cluster
	Rate    throttle.Rate
}

// The requests that change nothing.
type (
	// ReadPartitions is answered with View or Err.
	ReadPartitions []plan.PartitionID
	// ReadLogDirs is answered with Dirs.
	ReadLogDirs []admin.DirQuery
	// ReadConfigs is answered with Configs.
	ReadConfigs []admin.ConfigQuery
	// ReadPlacement is answered with a Cluster without sizes, or Err. The
	// settings of the Known topics need not be read again.
	ReadPlacement struct{ Known map[string]plan.Topic }
	// ReadSnapshot is answered with the whole Cluster, or Err.
	ReadSnapshot struct{}
	// AskGate is answered with an Err that holds back new moves, or none.
	AskGate struct {
		Cluster plan.Cluster
		Lagging []plan.PartitionID
	}
	// AskPolicy is answered with the next default Rate.
	AskPolicy throttle.Signal
)

// The requests that change the cluster. Each is answered with Errs.
type (
	// AlterConfigs sets and deletes configs.
	AlterConfigs []admin.ConfigWrite
	// Reassign starts and cancels reassignments.
	Reassign []admin.Target
	// MoveDirs starts and cancels disk moves.
	MoveDirs []admin.DirMove
	// Elect holds elections.
	Elect struct {
		How        admin.Election
		Partitions []plan.PartitionID
	}
	// CreateTopic creates a topic.
	CreateTopic struct {
		Topic    string
		Replicas [][]int32
		Configs  map[string]string
	}
	// GrowTopic adds partitions to a topic.
	GrowTopic plan.Growth
	// DeleteTopic deletes a topic, by its ID if it has one.
	DeleteTopic struct{ Topic, ID string }
)

// Writes reports whether a request changes the cluster.
func Writes(r Request) bool {
	switch r.(type) {
	case AlterConfigs, Reassign, MoveDirs, Elect, CreateTopic, GrowTopic, DeleteTopic:
		return true
	}
	return false
}

func (ReadPartitions) isRequest() {}
func (ReadLogDirs) isRequest()    {}
func (ReadConfigs) isRequest()    {}
func (ReadPlacement) isRequest()  {}
func (ReadSnapshot) isRequest()   {}
func (AskGate) isRequest()        {}
func (AskPolicy) isRequest()      {}
func (AlterConfigs) isRequest()   {}
func (Reassign) isRequest()       {}
func (MoveDirs) isRequest()       {}
func (Elect) isRequest()          {}
func (CreateTopic) isRequest()    {}
func (GrowTopic) isRequest()      {}
func (DeleteTopic) isRequest()    {}
