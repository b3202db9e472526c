package reassign

import (
	"errors"

	"github.com/kmove/kmove/internal/admin"
	"github.com/kmove/kmove/internal/engine"
	"github.com/kmove/kmove/internal/journal"
)

// The classes of error, for [errors.Is], beside those of package plan. Kafka's
// own codes, from franz-go's kerr, can be reached the same way.
var (
	// ErrUnreachable is a cluster or broker that did not answer.
	ErrUnreachable = admin.ErrUnreachable
	// ErrDenied is a failed login or a missing ACL.
	ErrDenied = admin.ErrDenied
	// ErrRisk is a plan with a risk that [Config.Accept] does not name.
	ErrRisk = engine.ErrRisk
	// ErrIncomplete is a run that did not achieve all that it was asked to.
	ErrIncomplete = engine.ErrIncomplete
	// ErrCancelled is a run that was ended by [Runner.Cancel].
	ErrCancelled = errors.New("run cancelled")
	// ErrStalled comes with [ErrIncomplete] if the run gave up on a change; see
	// [Config.StallLimit].
	ErrStalled = engine.ErrStalled
	// ErrReplaced is what a call that was waiting for one plan returns, once the
	// run has ended under another; see [Runner.Replace].
	ErrReplaced = errors.New("plan replaced")
	// ErrFenced is a runner that has lost the journal to another process. It has
	// stopped, and the error says what it may have sent too late.
	ErrFenced = errors.New("another process has taken over the run")
	// ErrJournalGone is a journal that was deleted during its run. The Runner then
	// starts nothing more, lets the copies finish and restores the configs. Until
	// that is done, only the same Runner can resume or cancel the run.
	ErrJournalGone = journal.ErrGone
	// ErrNoRun is a journal that has no run in it yet.
	ErrNoRun = errors.New("no run")
	// ErrBusy is a journal that another runner holds, or a runner or journal
	// with an unfinished run of another plan.
	ErrBusy = journal.ErrBusy
	// ErrBadJournal is a journal that is corrupt, is not one, or was written by
	// a newer release. It is left untouched.
	ErrBadJournal = journal.ErrBad
)
