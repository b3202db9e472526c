// Package engine is a run as a pure state machine. It has no context, driver,
// clock, goroutine or lock: its caller does the I/O, and tells it the time.
//
// A run is a series of passes. For each, the caller:
//
//  1. Calls [Run.Pass], which returns an [Output].
//  2. While the output has a Request, sends it and calls [Run.Answer] with the
//     reply, which returns the next output.
//  3. Saves the Facts of all outputs in order, at the latest before it sends a
//     request that [Writes], and at the end of the pass.
//  4. Waits for [Run.Wait], unless the run is [Run.Over].
//
// A pass may be abandoned at any point. The cluster, not the engine's memory,
// says whether a step is done, so a failed request, a lost reply and a new
// process all lead to the same next look.
package engine

import (
	"slices"
	"time"

	"github.com/kmove/kmove/internal/journal"
	"github.com/kmove/kmove/internal/ledger"
	"github.com/kmove/kmove/plan"
)

// How long a run waits for things that Kafka does without saying so.
const (
	// lagTime lets a broker's view catch up before an expected one is believed.
	lagTime = 3 * time.Second
	// settleTime lets it catch up before a surprising one is believed.
	settleTime = time.Minute
	// electTime is how long an intended leader may be down or out of sync.
	electTime = 5 * time.Minute
)

// Options say how one process runs a record.
type Options struct {
	// PollInterval is the longest wait between passes. Zero suits it to the run.
	PollInterval time.Duration
	// Gate and Policy say that the caller answers [AskGate] and [AskPolicy].
	Gate, Policy bool
	// Events says that the caller wants them.
	Events bool
	// ReadOnly marks a run that is taken up only for one [Run.Look].
	ReadOnly bool
	// Undisturbed promises that nothing happens in the cluster but what the run
	// does, as in a forecast. The run then skips its checks for anything else.
	Undisturbed bool
}

// Run is a record being carried out. It is not safe for concurrent use.
type Run struct {
	rec  *journal.Record
	opts Options
	now  time.Time

	moves   moves
	sched   scheduler
	ledger  *ledger.Ledger
	steps   topicSteps
	cluster knowledge
	totals  totals
	pass    pass

	// stallLimit is how long a change may be stalled. Zero is for ever.
	stallLimit time.Duration
	events     []Event
}

// New takes up a record, given a snapshot of the cluster with its partitions sorted.
func New(rec *journal.Record, c plan.Cluster, opts Options, now time.Time) *Run {
	reopenLateMoves(rec, c)
	r := &Run{
		rec: rec, opts: opts, now: now,
		moves: newMoves(len(rec.Changes)), sched: newScheduler(rec.Pace.Window, rec.Throttle), steps: newTopicSteps(rec),
		cluster: newKnowledge(c, rec.Plan, now), totals: totals{began: now, measured: now, progressed: now},
	}
	if rec.Ended && opts.ReadOnly {
		notePaidDebts(rec, c)
	}
	r.readRules(c)
	r.ledger = ledger.New(rec, configOwner{r}, now)
	if rec.Resumed && !othersMoving(rec, c) {
		r.ledger.RecheckReleased(now)
	}
	all := make([]move, len(rec.Changes))
	for i, change := range rec.Changes {
		r.add(&all[i], change, find(c, change.ID()))
	}
	for _, m := range r.moves.all {
		if m.State != "" {
			r.retire(m)
		}
	}
	r.linkSuccessors()
	r.reconsider(c)
	for _, m := range r.moves.all {
		if cut := r.steps.cuts[m.Topic]; cut != nil {
			cut.include(m)
		}
		if m.phase != ended && m.Started {
			// Until a look says otherwise it may be copying, and keeps its throttles.
			r.shift(m, active)
			r.wantListed(m, true)
			r.wantDiskRates(m, slices.DeleteFunc(slices.Clone(m.placed), func(b int32) bool {
				_, claimed := rec.Claims[r.sched.link(b, betweenDisks).config()]
				return !claimed
			}))
		}
	}
	if rec.Cancelled {
		r.Cancel(now)
	}
	return r
}

// SetPaused stops or resumes the starting of changes.
func (r *Run) SetPaused(paused bool) {
	if r.rec.Paused != paused && !r.rec.Ended {
		r.rec.Note(journal.Fact{Kind: journal.KindPaused, Set: paused})
		r.sched.changed = true
	}
}

// SetStallLimit has the run give up on changes that are stalled for that long.
// With zero it waits for ever.
func (r *Run) SetStallLimit(d time.Duration) { r.stallLimit = d }

// StartNoMore ends the changes and the steps that have nothing in flight. That
// includes a change that is recorded as started, and whose request has yet to go out.
func (r *Run) StartNoMore(now time.Time, why string) {
	r.now = now
	r.say(EventWarning, why)
	r.steps.dropUnstarted(r.rec)
	for _, m := range r.moves.all {
		switch unsent := m.step.do == doSubmit && !m.accepted || m.step.do == doMoveDir && m.requests == 0; {
		case m.phase == ended || r.reverts(m):
		case !m.Started:
			r.end(m, journal.Cancelled, false, "")
		case m.phase != active || unsent:
			r.revert(m, journal.Cancelled, "")
		}
	}
}

// Cancel turns the run around: changes that have not started end, and the
// passes that follow revert the others.
func (r *Run) Cancel(now time.Time) {
	if r.now = now; !r.rec.Cancelled && !r.rec.Ended {
		r.rec.Note(journal.Fact{Kind: journal.KindCancelled})
	}
	for _, m := range r.moves.all {
		switch {
		case m.phase == ended:
		case !m.Started || r.rec.Recovering.Known:
			r.end(m, journal.Cancelled, false, "")
		default:
			r.shift(m, active)
			m.step, m.due = step{}, false
		}
	}
}

// holding returns why no new change starts, if none does.
func (r *Run) holding() string {
	switch {
	case r.rec.Cancelled:
		return "cancelled"
	case r.rec.Paused:
		return "paused"
	}
	return r.cluster.gate
}
