package reassign

import (
	"context"
	"fmt"

	"github.com/kmove/kmove/internal/journal"
	"github.com/kmove/kmove/plan"
)

// Run is what a journal says of the latest run in it.
type Run struct {
	// ID names the run within its journal. Replacing its plan does not change it.
	ID string
	// Plan is its latest plan.
	Plan plan.Plan
	// Ended says that the run is over, and Cancelled that it was told to stop.
	Ended, Cancelled bool
	// Rollback undoes what all of its plans carried out. Cancel an unfinished
	// run first, so that none is still in flight.
	Rollback plan.Plan
	// Owed and Debts are as in [Status].
	Owed  []Setting
	Debts []plan.Debt
	// Stranded lists the moves that a run that has ended could neither finish nor
	// cancel, such as a disk move on a dead broker. They keep their throttles, and
	// any later call with the journal cancels them once it can.
	Stranded []plan.PartitionID
}

// ReadJournal returns the latest run in a journal, or [ErrNoRun] if it is empty
// or nil. It needs no cluster, and works while the run goes on. With the cluster
// at hand, prefer [Runner.Inspect].
func ReadJournal(ctx context.Context, j Journal) (Run, error) {
	if j == nil {
		return Run{}, errEmptyJournal
	}
	rec, err := readRecord(ctx, j)
	if err != nil {
		return Run{}, err
	}
	if rec == nil {
		return Run{}, errEmptyJournal
	}
	return runOf(rec), nil
}

var errEmptyJournal = fmt.Errorf("%w: nothing has been applied with this journal; check its name", ErrNoRun)

func runOf(rec *journal.Record) Run {
	return Run{
		ID: rec.ID, Plan: rec.Plan, Ended: rec.Ended, Cancelled: rec.Cancelled, Rollback: rec.Rollback(),
		Owed: settings(rec.Owed()), Debts: rec.SortedDebts(), Stranded: rec.Stranded(),
	}
}

// readRecord replays a journal. It returns nil for an empty one.
func readRecord(ctx context.Context, j Journal) (*journal.Record, error) {
	entries, err := j.Read(ctx)
	if err != nil {
		return nil, err
	}
	return journal.Replay(entries)
}
