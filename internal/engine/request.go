package engine

import (
	"fmt"
	"strings"

	"github.com/kmove/kmove/internal/admin"
	"github.com/kmove/kmove/internal/journal"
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
	// ValidateTopic is answered with the Err that creating the topic would give.
	ValidateTopic CreateTopic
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
func (ValidateTopic) isRequest()  {}
func (AskGate) isRequest()        {}
func (AskPolicy) isRequest()      {}
func (AlterConfigs) isRequest()   {}
func (Reassign) isRequest()       {}
func (MoveDirs) isRequest()       {}
func (Elect) isRequest()          {}
func (CreateTopic) isRequest()    {}
func (GrowTopic) isRequest()      {}
func (DeleteTopic) isRequest()    {}

// Describe says in a few words what a request that [Writes] changes.
func Describe(request Request) string {
	switch r := request.(type) {
	case AlterConfigs:
		return "config changes: " + few(r, func(w admin.ConfigWrite) string {
			return journal.Setting{Key: journal.Key{Resource: w.Resource, Name: w.Key}, Value: journal.Value{Text: w.Value, Set: !w.Delete}}.String()
		})
	case Reassign:
		return "reassignments of " + few(r, func(t admin.Target) string { return t.Partition.String() })
	case MoveDirs:
		return "disk moves of " + few(r, func(m admin.DirMove) string { return m.Partition.String() })
	case Elect:
		return "elections for " + few(r.Partitions, plan.PartitionID.String)
	case CreateTopic:
		return fmt.Sprintf("the creation of topic %q", r.Topic)
	case GrowTopic:
		return fmt.Sprintf("new partitions for topic %q", r.Topic)
	case DeleteTopic:
		return fmt.Sprintf("the deletion of topic %q", r.Topic)
	}
	return ""
}

// few names the first items of a list, and counts the rest.
func few[T any](items []T, name func(T) string) string {
	const shown = 10
	var names []string
	for _, item := range items[:min(len(items), shown)] {
		names = append(names, name(item))
	}
	if len(items) > shown {
		names = append(names, fmt.Sprintf("and %d more", len(items)-shown))
	}
	return strings.Join(names, ", ")
}
