package reassign

import (
	"cmp"
	"context"

	"github.com/kmove/kmove/internal/engine"
	"github.com/kmove/kmove/internal/journal"
	"github.com/kmove/kmove/plan"
)

// Poll says how p stands. It writes to neither the cluster nor the journal, and
// takes no lock, so it works from another process. There it has only one look
// to go by, and gives no rates. It never waits for a pass of this Runner: during
// one, it reports the latest look.
func (x *Runner) Poll(ctx context.Context, p plan.Plan) (Status, error) {
	cfg, s, _ := x.state()
	running := false
	if s != nil {
		s.locked(func() { running = journal.SamePlan(s.rec.Plan, p) })
	}
	if running {
		return x.pollSession(ctx, s)
	}
	rec, err := x.record(ctx)
	if err = cmp.Or(err, cfg.validate(), p.Validate()); err != nil {
		return Status{}, err
	}
	recorded := rec != nil && journal.SamePlan(rec.Plan, p)
	c, err := x.snapshotFor(ctx, rec, recorded)
	if err = cmp.Or(err, plan.Plan{ClusterID: p.ClusterID}.Check(c)); err != nil {
		return Status{}, err
	}
	if recorded {
		return x.look(ctx, rec, engine.New(rec, c, engine.Options{ReadOnly: true}, x.driver.Now()))
	}
	cfg.Policy = nil // only a run may call it
	run, rec := engine.Preview(cfg.filled(nil).propose(journal.Job{Plan: p}, x.driver.Now()), c, rec)
	status, err := x.look(ctx, rec, run)
	if status.Started, status.RunID = false, ""; err == nil && status.Queued+status.Running == 0 && run.StepsShown(c) {
		status.Ended, status.StepsDone = true, status.Steps
	}
	if err == nil && status.Queued+status.Running == 0 {
		status.Remaining = engine.StillOn(c, p.Drained)
	}
	return status, err
}

// Inspect returns the journal's latest run and its status, or [ErrNoRun]. Like
// Poll it changes nothing. Unlike [ReadJournal] it believes the cluster over the
// journal: a move that a process sent after losing the journal counts as running
// or done, and the rollback covers it.
func (x *Runner) Inspect(ctx context.Context) (Run, Status, error) {
	rec, err := x.record(ctx)
	if err == nil && rec == nil {
		err = errEmptyJournal
	}
	if err != nil {
		return Run{}, Status{}, err
	}
	c, err := x.snapshotFor(ctx, rec, true)
	if err != nil {
		return Run{}, Status{}, err
	}
	status, err := x.look(ctx, rec, engine.New(rec, c, engine.Options{ReadOnly: true}, x.driver.Now()))
	return runOf(rec), status, err
}

// look returns the status of a read-only run.
func (x *Runner) look(ctx context.Context, rec *journal.Record, run *engine.Run) (Status, error) {
	s := &session{driver: x.driver, rec: rec, engine: run}
	if err := s.look(ctx); err != nil {
		return Status{}, err
	}
	return s.status(), nil
}

// pollSession takes a fresh look at the run, unless a pass is taking one.
func (x *Runner) pollSession(ctx context.Context, s *session) (_ Status, err error) {
	if x.busy.TryLock() {
		defer x.busy.Unlock()
		if s == x.session {
			err = s.look(ctx)
		}
	}
	return s.status(), err
}

// record returns a copy of the latest run's record, or nil.
func (x *Runner) record(ctx context.Context) (*journal.Record, error) {
	cfg, _, _ := x.state()
	if rec, _ := x.remembered(); rec != nil || cfg.Journal == nil {
		return rec, nil
	}
	return readRecord(ctx, cfg.Journal)
}

// remembered returns a copy of the record that this Runner last worked on, if
// no journal has it. gone is set if that is because the journal was deleted.
func (x *Runner) remembered() (rec *journal.Record, gone error) {
	if cfg, _, s := x.state(); s != nil {
		s.locked(func() {
			if gone = s.gone; cfg.Journal == nil || gone != nil {
				rec = s.rec.Clone()
			}
		})
	}
	return rec, gone
}
