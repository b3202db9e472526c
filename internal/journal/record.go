package journal

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"github.com/kmove/kmove/internal/admin"
	"github.com/kmove/kmove/plan"
	"github.com/kmove/kmove/throttle"
)

// Job is what a run is for: a plan, or the recovery of a broker.
type Job struct {
	Plan       plan.Plan
	Recovering plan.Optional[int32]
}

// Header holds what is fixed when a run starts or gets a new plan.
type Header struct {
	// ID names the run. It stays the same when the plan is replaced.
	ID string
	Job
	ClusterID string
	TopicIDs  map[string]string
	SkipStale bool
}

// Record is all of a run that must outlive a process: its header and the sum of
// its facts. Whatever else a run needs, it asks the cluster. Change a record
// only through [Record.Note].
type Record struct {
	Header
	Throttle throttle.Throttle
	Pace     Pace
	Paused   bool
	// Resumed says that a process has taken the run over from another, whose
	// last request may have arrived late.
	Resumed bool
	// Changes holds the plan's changes, and then all others.
	Changes []*Change
	// Claims holds the configs that the run may have changed, and Released
	// those that it has put back.
	Claims, Released map[Key]Claim
	Topics           map[string]TopicMark
	Outcome

	unsaved []Fact
}

// Pace holds the limits that a run keeps when it is resumed. Zero means not given.
type Pace struct {
	Window Window `json:"window"`
	// Floor and Cap bound an adaptive rate.
	Floor throttle.Rate `json:"floor"`
	Cap   throttle.Rate `json:"cap"`
}

// Window limits what is in flight. Package reassign describes its fields.
type Window struct {
	Out         int `json:"out"`
	In          int `json:"in"`
	Total       int `json:"total"`
	Leaders     int `json:"leaders"`
	Disk        int `json:"disk"`
	DiskBrokers int `json:"disk_brokers"`
}

// Outcome is what a run has to report beside the state of its changes.
type Outcome struct {
	// Debts holds the earlier placement of partitions whose followers are shed.
	Debts map[plan.PartitionID]plan.Placement
	// Baseline holds the partitions that were under min ISR when the run began.
	Baseline map[plan.PartitionID]bool
	// Conflicts lists the configs that someone else changed.
	Conflicts []Setting
	// Remaining lists the partitions left on a broker that was to be drained.
	Remaining        []plan.PartitionID
	Cancelled, Ended bool
}

// Change is a change with how far it has come.
type Change struct {
	*plan.Change
	TopicID string
	Origin  Origin
	// Started is recorded before anything is written for the change.
	Started bool
	// InDoubt says that it had started but was not in flight when another process
	// took the run over, so that the first process's request may yet arrive.
	InDoubt bool
	// Reverting is set while it is being undone, to the state that it then ends
	// in: Failed if the run gave up on it, and otherwise Cancelled.
	Reverting State
	// Moved says that a rollback has something to undo.
	Moved bool
	// State is empty until the change has ended.
	State  State
	Detail string
}

// Origin says where a change comes from.
type Origin string

// The origins.
const (
	Planned   Origin = ""          // the run's plan
	Added     Origin = "added"     // the run found it necessary
	Earlier   Origin = "earlier"   // a plan that this run's has replaced
	Inherited Origin = "inherited" // an earlier run, which could not end it
	Leftover  Origin = "leftover"  // a cancelled change, of which only a disk move on a dead broker is left
)

// Counts reports whether a run answers for the changes of this origin.
func (o Origin) Counts() bool { return o != Inherited && o != Leftover }

// State is the stage that a change has reached.
type State string

// The states of a change. Only the last four, which are final, are recorded.
const (
	Queued    State = "queued"
	Running   State = "running"
	Done      State = "done"
	Skipped   State = "skipped"
	Failed    State = "failed"
	Cancelled State = "cancelled"
)

// Key names one config of a topic or a broker.
type Key struct {
	admin.Resource
	Name string
}

// Compare orders keys by topic, broker and name.
func (k Key) Compare(o Key) int {
	return cmp.Or(cmp.Compare(k.Topic, o.Topic), cmp.Compare(k.Broker, o.Broker), cmp.Compare(k.Name, o.Name))
}

// Value is the value that is set on a topic or broker itself, or its absence.
type Value struct {
	Text string
	Set  bool
}

// Setting is a config with a value.
type Setting struct {
	Key
	Value
}

// String returns the setting for people.
func (s Setting) String() string {
	owner := fmt.Sprintf("broker %d", s.Broker)
	if s.Topic != "" {
		owner = fmt.Sprintf("topic %q", s.Topic)
	} else if s.Broker == admin.AnyBroker {
		owner = "all brokers"
	}
	if !s.Set {
		return fmt.Sprintf("%s: %s unset", owner, s.Name)
	}
	return fmt.Sprintf("%s: %s=%s", owner, s.Name, s.Text)
}

// Claim is a config that the run may have changed.
type Claim struct {
	// Was is the value to put back.
	Was Value
	// Wrote holds the latest values written, which tells the run's own from
	// anyone else's. A throttle list needs none: its entries name the run's moves.
	Wrote []string
}

// TopicMark is how far the creation or growth of a topic has come.
type TopicMark struct {
	Stage  Stage
	Detail string
	// Configs are those of the topic to replace, read before it is deleted.
	Configs map[string]string
}

// Ended reports whether nothing more will be done to the topic.
func (m TopicMark) Ended() bool { return m.Stage == TopicDone || m.Stage == TopicFailed }

// Stage is a point in the creation or growth of a topic.
type Stage string

// The stages, in order. Only a topic that is replaced passes the first three.
const (
	TopicSaved   Stage = "saved"   // the old topic's configs are recorded
	TopicDeleted Stage = "deleted" // the old topic is gone
	TopicAdopted Stage = "adopted" // a new topic of the name has its configs
	TopicDone    Stage = "done"
	TopicFailed  Stage = "failed"
)

// NewRecord returns the record of a run in which nothing has happened yet.
func NewRecord(h Header) *Record {
	rec := &Record{
		Header: h, Claims: map[Key]Claim{}, Released: map[Key]Claim{}, Topics: map[string]TopicMark{},
		Outcome: Outcome{Debts: map[plan.PartitionID]plan.Placement{}, Baseline: map[plan.PartitionID]bool{}},
	}
	changes := make([]Change, len(h.Plan.Changes))
	for i := range changes {
		c := &h.Plan.Changes[i]
		changes[i] = Change{Change: c, TopicID: h.TopicIDs[c.Topic]}
		rec.Changes = append(rec.Changes, &changes[i])
	}
	return rec
}

// Clone returns a record in which facts can be noted without changing rec.
func (rec *Record) Clone() *Record {
	c := *rec
	c.Claims, c.Released, c.Topics = maps.Clone(rec.Claims), maps.Clone(rec.Released), maps.Clone(rec.Topics)
	c.Debts, c.Conflicts, c.Remaining = maps.Clone(rec.Debts), slices.Clip(rec.Conflicts), slices.Clip(rec.Remaining)
	c.Changes, c.unsaved = make([]*Change, len(rec.Changes)), nil
	for i, change := range rec.Changes {
		c.Changes[i] = new(*change)
	}
	return &c
}

// Owed returns the claimed configs with the values to put back, sorted.
func (rec *Record) Owed() []Setting {
	var out []Setting
	for _, k := range slices.SortedFunc(maps.Keys(rec.Claims), Key.Compare) {
		out = append(out, Setting{k, rec.Claims[k].Was})
	}
	return out
}

// SortedDebts returns the debts by partition.
func (rec *Record) SortedDebts() []plan.Debt {
	var out []plan.Debt
	for _, id := range slices.SortedFunc(maps.Keys(rec.Debts), plan.PartitionID.Compare) {
		out = append(out, plan.Debt{Partition: id, Was: rec.Debts[id]})
	}
	return out
}

// History returns the changes, those of earlier plans and runs first. That is
// the order in which the changes of one partition are made.
func (rec *Record) History() []*Change {
	var earlier, own []*Change
	for _, c := range rec.Changes {
		if c.Origin == Earlier || c.Origin == Inherited {
			earlier = append(earlier, c)
		} else {
			own = append(own, c)
		}
	}
	return append(earlier, own...)
}

// Stranded returns the partitions whose changes outlive a run that has ended.
func (rec *Record) Stranded() (ids []plan.PartitionID) {
	for _, c := range rec.Changes {
		if rec.Ended && c.State == "" {
			ids = append(ids, c.ID())
		}
	}
	return ids
}

// Rollback returns the plan that undoes what all of the run's plans carried out.
func (rec *Record) Rollback() plan.Plan {
	moved := plan.Plan{ClusterID: rec.ClusterID, TopicIDs: maps.Clone(rec.TopicIDs), MaxDiskFill: rec.Plan.MaxDiskFill}
	origins, at := map[plan.PartitionID]plan.Placement{}, map[plan.PartitionID]int{}
	for _, c := range rec.History() {
		if c.Origin != Planned && c.Origin != Earlier {
			continue
		}
		i, again := at[c.ID()]
		// A change that follows a cancelled one does not know the dirs that it starts from.
		if !again && (c.From.Dirs != nil || !slices.Equal(origins[c.ID()].Replicas, c.From.Replicas)) {
			origins[c.ID()] = c.From
		}
		if !c.Moved {
			continue
		}
		if !again {
			i, at[c.ID()] = len(moved.Changes), len(moved.Changes)
			moved.Changes = append(moved.Changes, *c.Change)
			moved.Changes[i].From = origins[c.ID()]
			continue
		}
		// An earlier change may have moved a replica to a dir that this one leaves open.
		to := plan.Placement{Replicas: c.To.Replicas}
		for _, b := range to.Replicas {
			to.Dirs = append(to.Dirs, cmp.Or(c.To.Dir(b), moved.Changes[i].To.Dir(b)))
		}
		moved.Changes[i].To = to
	}
	return moved.Reverse()
}
