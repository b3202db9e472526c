package reassign

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/kmove/kmove/internal/engine"
	"github.com/kmove/kmove/internal/journal"
	"github.com/kmove/kmove/plan"
	"github.com/kmove/kmove/throttle"
)

// Status is how a run stands.
type Status struct {
	// Started says that this is the status of a run. It is false with a refusal,
	// which has changed nothing in the cluster, and where [Runner.Poll] finds no
	// record of a run of the plan.
	Started bool
	// RunID is [Run.ID].
	RunID string
	// Ended says that nothing is left to do, other than Owed, Debts and [Run.Stranded].
	Ended bool
	// Held is why no new move starts, or empty: a pause, a gate or a cancellation.
	Held string
	// The counts of the changes in each [State]: the plan's, and those that had
	// started under the plans that it replaced.
	Queued, Running, Done, Skipped, Failed, Cancelled int
	// Steps counts the plan's creations, growths and unclean elections, and
	// StepsDone those that have succeeded.
	Steps, StepsDone int

	// BytesLeft grows with the partitions, and leaves out what will not be copied.
	BytesDone, BytesLeft plan.Bytes
	// BytesCopied is all that this Runner has seen arrive since it took the run
	// up, in copies that were later cancelled too.
	BytesCopied plan.Bytes
	// Rate is what all copies together have lately achieved.
	Rate throttle.Rate
	// ETA is the time left. It is unknown while a copy cannot end.
	ETA plan.Optional[time.Duration]
	// Throttle is the one in force.
	Throttle throttle.Throttle
	// Next is how long to wait before the next [Runner.Step].
	Next time.Duration

	// Moves holds the changes that are running, stalled, skipped or failed.
	Moves []Move
	// Owed lists the configs that are not back to normal, with the values they
	// will get. Once the run has ended, these are on brokers that are down, are
	// on topics that refuse config changes, or throttle stranded moves. Any later
	// call with the same journal or Runner restores them if it can.
	Owed []Setting
	// Conflicts lists the configs that someone else changed during the run,
	// with the values found. Their changes stand, except that a throttle which
	// they removed is set again while copies need it.
	Conflicts []Setting
	// Debts lists the partitions whose followers are shed, by this run or an
	// earlier one, and not yet restored.
	Debts []plan.Debt
	// Remaining lists, once the run has ended, the partitions still on a broker
	// that was to be drained.
	Remaining []plan.PartitionID
}

// Move is how one change stands.
type Move struct {
	Partition plan.PartitionID
	State     State
	// Stall is why it gets no further, or empty.
	Stall Stall
	// StalledFor is how long this process has seen it stalled.
	StalledFor time.Duration
	// GaveUp says that it was stalled for longer than [Config.StallLimit].
	GaveUp bool
	// Detail explains a stall, a skip or a failure to people.
	Detail               string
	BytesDone, BytesLeft plan.Bytes
	Rate                 throttle.Rate
	ETA                  plan.Optional[time.Duration]
}

// State is the stage that a change has reached.
type State string

// The states of a change. The last four are final.
const (
	Queued    State = "queued"
	Running   State = "running"
	Done      State = "done"
	Skipped   State = "skipped" // its topic is gone, or it is stale and may be skipped
	Failed    State = "failed"  // Kafka refused it, someone else took it over, or the run gave up
	Cancelled State = "cancelled"
)

// Stall is why a change gets no further.
type Stall string

// The stalls. Each ends by itself once its cause is gone.
const (
	StallBrokerDown Stall = "broker-down" // a broker that it needs is down
	StallNoLeader   Stall = "no-leader"   // there is nobody to copy from
	StallOutOfSync  Stall = "out-of-sync" // a replica that stays, or is to lead, lags
	StallMinISR     Stall = "min-isr"     // it would take the partition under min ISR
	StallDiskFull   Stall = "disk-full"   // it would take a disk over the ceiling
	StallThrottle   Stall = "throttle"    // its throttle is not in force yet
	StallOutpaced   Stall = "outpaced"    // producers write as fast as it copies
	StallIdle       Stall = "idle"        // nothing is being copied, for no known reason
	StallRetrying   Stall = "retrying"    // Kafka keeps failing a request for it
	StallTopic      Stall = "topic"       // a step on its topic comes first
	StallDeclined   Stall = "declined"    // it cannot be cancelled safely, and goes on
)

// Stalls returns all stalls.
func Stalls() []Stall {
	return []Stall{
		StallBrokerDown, StallNoLeader, StallOutOfSync, StallMinISR, StallDiskFull, StallThrottle,
		StallOutpaced, StallIdle, StallRetrying, StallTopic, StallDeclined,
	}
}

// String gives the status in one line.
func (s Status) String() string {
	total := s.Queued + s.Running + s.Done + s.Skipped + s.Failed + s.Cancelled
	if total == 0 && !s.Started && !s.Ended {
		return "not started"
	}
	var parts []string
	if total > 0 {
		parts = append(parts, fmt.Sprintf("%d of %d changes done", s.Done, total))
	}
	if s.Steps > 0 {
		parts = append(parts, fmt.Sprintf("%d of %d topic steps done", s.StepsDone, s.Steps))
	} else if total == 0 {
		parts = append(parts, "nothing to change")
	}
	count := func(n int, what string) {
		if n > 0 {
			parts = append(parts, fmt.Sprintf("%d %s", n, what))
		}
	}
	stalled := 0
	for _, m := range s.Moves {
		if m.Stall != "" {
			stalled++
		}
	}
	count(s.Running, "running")
	count(stalled, "stalled")
	count(s.Skipped, "skipped")
	count(s.Failed, "failed")
	count(s.Cancelled, "cancelled")
	if s.BytesLeft > 0 {
		parts = append(parts, fmt.Sprintf("%v of %v copied", s.BytesDone, s.BytesDone+s.BytesLeft))
	} else if s.BytesDone > 0 {
		parts = append(parts, fmt.Sprintf("%v copied", s.BytesDone))
	}
	if !s.Ended && s.Rate > 0 {
		parts = append(parts, s.Rate.String())
	}
	if !s.Ended && s.ETA.Known {
		parts = append(parts, s.ETA.Value.Round(time.Second).String()+" left")
	}
	if s.Ended {
		count(len(s.Owed), "configs to restore")
	}
	count(len(s.Debts), "partitions with shed followers")
	if s.Held != "" {
		parts = append(parts, "held: "+s.Held)
	}
	return strings.Join(parts, ", ")
}

func statusOf(rec *journal.Record, run *engine.Run) Status {
	e := run.Status()
	s := Status{
		Started: true, RunID: rec.ID, Steps: e.Steps, StepsDone: e.StepsDone, BytesCopied: e.BytesCopied, Ended: rec.Ended, Held: e.Held,
		Queued: e.Counts[journal.Queued], Running: e.Counts[journal.Running], Done: e.Counts[journal.Done],
		Skipped: e.Counts[journal.Skipped], Failed: e.Counts[journal.Failed], Cancelled: e.Counts[journal.Cancelled],
		BytesDone: e.BytesDone, BytesLeft: e.BytesLeft, Rate: e.Rate, ETA: e.ETA, Throttle: detached(rec.Throttle),
		Owed: settings(rec.Owed()), Conflicts: settings(rec.Conflicts), Debts: rec.SortedDebts(), Remaining: slices.Clone(rec.Remaining),
	}
	for _, m := range e.Moves {
		s.Moves = append(s.Moves, moveOf(m))
	}
	if !s.Ended {
		s.Next = run.Wait()
	}
	return s
}

func moveOf(m engine.Move) Move {
	return Move{
		Partition: m.Partition, State: State(m.State), Stall: Stall(m.Stall), StalledFor: m.StalledFor, GaveUp: m.GaveUp, Detail: m.Detail,
		BytesDone: m.BytesDone, BytesLeft: m.BytesLeft, Rate: m.Rate, ETA: m.ETA,
	}
}
