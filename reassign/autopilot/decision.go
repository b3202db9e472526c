package autopilot

import (
	"fmt"
	"time"

	"github.com/kmove/kmove/plan"
	"github.com/kmove/kmove/reassign"
)

// Observation is one look at a cluster. It is plain data, with errors as their
// text, so it can be stored as JSON and given to [Decide] again.
type Observation struct {
	// Cluster is a snapshot, unless Error says why there is none.
	Cluster plan.Cluster
	Error   string
	// Measured says that the load sources were read, as [State.WantsLoad] asked.
	// Cluster then has their figures, unless LoadError says why not.
	Measured  bool
	LoadError string
	// Run is the journal's latest run, or nil if it has none.
	Run *Run
}

// Run is a run as the executor last reported it.
type Run struct {
	// Plan is its latest plan.
	Plan   plan.Plan
	Status reassign.Status
	// Error is that of its latest step, or empty. Busy says that it was
	// [reassign.ErrBusy]: another process is at work on the run.
	Error string
	Busy  bool
}

// Action is what a [Decision] comes to.
type Action string

// The actions. Decide chooses one of the first five, and the others report what came of it.
const (
	ActionRest  Action = "rest"  // nothing needs doing
	ActionWait  Action = "wait"  // something does, and not now
	ActionStart Action = "start" // run the plan, in place of any that is running
	ActionWork  Action = "work"  // let the run go on
	ActionStop  Action = "stop"  // start no more of the run's changes, and let its copies finish

	ActionPropose Action = "propose" // a dry run would have started or stopped a plan
	ActionDone    Action = "done"    // a run ended well
	ActionFail    Action = "fail"    // a plan failed, or was refused
	ActionAlert   Action = "alert"   // something needs a person
)

// Decision is what the autopilot does, or has found, and why.
type Decision struct {
	Time   time.Time `json:"time"`
	Action Action    `json:"action"`
	// Job is the one concerned, if any.
	Job Job `json:"job,omitempty"`
	// Reason is in plain words, with its figures.
	Reason string `json:"reason"`
	// Changes and Bytes are the size of the plan, and what it is to copy.
	Changes int        `json:"changes,omitempty"`
	Bytes   plan.Bytes `json:"bytes,omitempty"`
}

// String gives the decision in one line, without its time.
func (d Decision) String() string {
	text := string(d.Action)
	if d.Job != "" {
		text += " (" + string(d.Job) + ")"
	}
	if text += ": " + d.Reason; d.Changes > 0 {
		text += fmt.Sprintf("; %s, copying %v", plural(d.Changes, "change"), d.Bytes)
	}
	return text
}

// AlertKind is the kind of an [Alert].
type AlertKind string

// The kinds of alert.
const (
	AlertUnreachable AlertKind = "unreachable"   // the cluster or the store does not answer
	AlertTooMuchDown AlertKind = "too-much-down" // healing holds back
	AlertLeaderless  AlertKind = "leaderless"    // only a step that risks data would revive some partitions
	AlertFlapping    AlertKind = "flapping"      // a broker keeps going down
	AlertEmptied     AlertKind = "emptied"       // someone has emptied a broker, which is left so
	AlertDisk        AlertKind = "disk"          // a disk is about to fill
	AlertNoLoad      AlertKind = "no-load"       // balancing lacks its figures
	AlertShortfall   AlertKind = "shortfall"     // a job cannot do all that is needed
	AlertFailing     AlertKind = "failing"       // plans fail, or a run gets errors
)

// AlertKinds returns all kinds of alert.
func AlertKinds() []AlertKind {
	return []AlertKind{
		AlertUnreachable, AlertTooMuchDown, AlertLeaderless, AlertFlapping, AlertEmptied, AlertDisk, AlertNoLoad, AlertShortfall, AlertFailing,
	}
}

// Alert is something that a person should know. It is news once, and stays listed
// for as long as it holds.
type Alert struct {
	Kind  AlertKind `json:"kind"`
	Job   Job       `json:"job,omitempty"`
	Since time.Time `json:"since"`
	// Detail says what is wrong and, where there is one, the remedy.
	Detail string `json:"detail"`
}

// Imbalance is how far one broker is from its share of something.
type Imbalance struct {
	// Of is "count", "leaders", "topics", or the name of a [plan.Resource].
	Of string `json:"of"`
	// Broker is -1 for "topics", which is judged over the whole cluster.
	Broker int32 `json:"broker"`
	// Off is the distance as a fraction of the share, and negative below it. For
	// "topics" it is the fraction of the replicas beyond their topic's even spread.
	Off float64 `json:"off"`
}

// Budget is the daily budget of bytes. Urgent work counts as used too, and so
// does all that the running plan is to copy.
type Budget struct {
	Used  plan.Bytes `json:"used"`
	Limit plan.Bytes `json:"limit"`
}

// Verdict is the result of [Decide].
type Verdict struct {
	Decision
	// Plan is the one to run for [ActionStart], and the empty plan otherwise.
	Plan plan.Plan
	// State is what to store, and to give to the next call.
	State State
	// News is what this verdict adds to the history. A decision that only repeats
	// the last one with newer figures is not news.
	News []Decision
	// Alerts lists all that hold now.
	Alerts []Alert
	// Imbalance has the broker furthest from its share for each thing that is balanced.
	Imbalance []Imbalance
	Budget    Budget
	// Until is when the next timer runs out, or now while a replica catches up or
	// someone else reassigns. Before that, only an event in the cluster or the end
	// of the run can lead to another action.
	Until time.Time
	// Planned says that a planner was called.
	Planned bool

	// settings and proposal are kept for Accepted and Failed.
	settings Settings
	proposal proposal
}

// Acts reports whether Plan is to replace the plan of the journal's run. The
// caller then goes on with [Verdict.Accepted] or [Verdict.Failed].
func (v Verdict) Acts() bool { return v.Action == ActionStart || v.Action == ActionStop }
