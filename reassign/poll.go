package reassign

import (
	"cmp"
	"context"

	"github.com/kmove/kmove/internal/engine"
	"github.com/kmove/kmove/internal/journal"
	"github.com/kmove/kmove/plan"
)

// Poll says how p stands. It changes nothing in the cluster and takes no lock
// on the journal, so it works from another process. There it has only one look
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
	if s = (&session{driver: x.driver, rec: rec}); recorded {
		s.engine = engine.New(rec, c, engine.Options{Window: engine.Window(cfg.Window), ReadOnly: true}, x.driver.Now())
	} else {
		s.engine, s.rec = engine.Preview(engine.Proposal{Job: journal.Job{Plan: p}, Throttle: cfg.Throttle, SkipStale: cfg.SkipStale}, c, rec, x.driver.Now())
	}
	if err := s.pass(ctx, (*engine.Run).Look); err != nil {
		return Status{}, err
	}
	status := s.status()
	if status.Started = recorded; !recorded && status.Queued+status.Running == 0 {
		status.Ended, status.Remaining = s.engine.StepsShown(c), engine.StillOn(c, p.Drained)
	}
	return status, nil
}

// pollSession takes a fresh look at the run, unless a pass is taking one.
func (x *Runner) pollSession(ctx context.Context, s *session) (_ Status, err error) {
	if x.busy.TryLock() {
		defer x.busy.Unlock()
		if s == x.session {
			err = s.pass(ctx, (*engine.Run).Look)
		}
	}
	return s.status(), err
}

// record returns a copy of the latest run's record, or nil.
func (x *Runner) record(ctx context.Context) (*journal.Record, error) {
	if cfg, _, _ := x.state(); cfg.Journal != nil {
		return readRecord(ctx, cfg.Journal)
	}
	return x.remembered(), nil
}

// remembered returns a copy of the record that this Runner last worked on, or nil.
func (x *Runner) remembered() (rec *journal.Record) {
	if _, _, s := x.state(); s != nil {
		s.locked(func() { rec = s.rec.Clone() })
	}
	return rec
}
