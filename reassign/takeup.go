package reassign

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/kmove/kmove/internal/admin"
	"github.com/kmove/kmove/internal/engine"
	"github.com/kmove/kmove/internal/journal"
	"github.com/kmove/kmove/plan"
	"github.com/kmove/kmove/throttle"
)

// request is what a call wants of a Runner.
type request struct {
	job *journal.Job // nil is the recorded one
	// again starts the job anew if its run has ended, and once makes one pass.
	again, cancel, replace, once bool
	// stallLimit is the call's default for [Config.StallLimit].
	stallLimit time.Duration
}

// continues reports whether the request is about the recorded run, and fails if
// that run is in the way.
func (req request) continues(rec *journal.Record) (bool, error) {
	// An empty plan only stops a run, and must not cost the last one its rollback.
	stops := req.replace && req.job.Plan.Empty() && len(req.job.Plan.Drained) == 0
	switch {
	case rec == nil && (req.job == nil || stops):
		return false, errEmptyJournal
	case rec == nil:
		return false, nil
	case req.replace && (rec.Ended || rec.Cancelled):
		return stops, nil
	case req.replace:
		return journal.SamePlan(rec.Plan, req.job.Plan) && journal.SameTerms(rec.Plan, req.job.Plan), nil
	// A recovery has an empty plan, which is all that Cancel can name it by.
	case req.job == nil || (req.cancel || req.job.Recovering == rec.Recovering) && journal.SamePlan(rec.Plan, req.job.Plan):
		return !rec.Ended || !req.again, nil
	case !rec.Ended:
		return false, fmt.Errorf("%w: another plan's run is unfinished; resume or cancel that first, or replace its plan", ErrBusy)
	}
	return false, nil
}

// attach returns the run that the request is about, taking it up or starting it.
// The caller must detach.
func (x *Runner) attach(ctx context.Context, req request) (*session, error) {
	x.busy.Lock()
	defer x.busy.Unlock()
	if x.session != nil && x.session.broken != nil {
		return nil, errors.Join(x.session.broken, x.release(ctx))
	}
	if x.session != nil {
		same, err := req.continues(x.session.rec)
		switch {
		case err != nil || same:
		case req.replace && (x.session.gone == nil || !x.session.rec.Ended):
			x.applyControls(x.session)
			cfg, _, _ := x.state()
			if !x.session.rec.Ended {
				cfg.Throttle = throttle.Throttle{} // the record has the latest rates, which a policy may have adjusted
			}
			err = x.load(ctx, x.session, cfg, req)
		default:
			if err = x.release(ctx); x.session != nil {
				err = fmt.Errorf("%w: the run before has yet to return", ErrBusy)
			}
		}
		if err != nil {
			return nil, err
		}
	}
	if x.session == nil {
		s, err := x.takeUp(ctx, req)
		if err != nil {
			return nil, err
		}
		x.set(func() { x.session, x.latest = s, s })
	}
	if req.cancel {
		// It is saved at once, so that no other process resumes the run forwards.
		if err := x.session.pass(ctx, func(e *engine.Run, now time.Time) engine.Output {
			e.Cancel(now)
			return e.Flush()
		}); err != nil {
			return nil, errors.Join(err, x.release(ctx))
		}
	}
	if req.cancel || req.replace {
		x.set(func() {}) // wakes whoever is blocked on the run
	}
	x.callers++
	return x.session, nil
}

func (x *Runner) detach(ctx context.Context, release bool) error {
	x.busy.Lock()
	defer x.busy.Unlock()
	if x.callers--; !release {
		return nil
	}
	return x.release(ctx)
}

// release lets go of the run and the journal, unless a caller still needs them.
func (x *Runner) release(ctx context.Context) error {
	s := x.session
	if s == nil || x.callers > 0 {
		return nil
	}
	x.applyControls(s)
	x.set(func() { x.session = nil })
	return s.close(ctx)
}

// takeUp locks the journal, and continues its run or starts a new one.
func (x *Runner) takeUp(ctx context.Context, req request) (taken *session, err error) {
	cfg, _, _ := x.state()
	s := &session{driver: x.driver, cfg: cfg}
	if err = cfg.validate(); err == nil && req.job != nil {
		err = req.job.Plan.Validate()
	}
	if err != nil {
		return nil, err
	}
	if s.rec, s.gone = x.remembered(); cfg.Journal != nil && (s.gone == nil || s.rec.Ended && req.job != nil) {
		if s.rec, s.writer, err = lockJournal(ctx, cfg.Journal, req); err != nil {
			return nil, err
		}
		s.gone = nil
		defer func() {
			if taken == nil {
				err = errors.Join(err, s.writer.Close())
			}
		}()
	}
	if err := x.load(ctx, s, cfg, req); err != nil {
		return nil, err
	}
	return s, nil
}

// load gives the session an engine for the run that the request is about: the
// one in its record, that one with a new plan, or a new one.
func (x *Runner) load(ctx context.Context, s *session, cfg Config, req request) error {
	same, err := req.continues(s.rec)
	if err != nil {
		return err
	}
	if !same && s.gone != nil && !req.job.Plan.Empty() {
		return s.gone // nothing new starts without a record
	}
	rec, unfinished := s.rec, s.rec != nil && !s.rec.Ended
	c, err := x.snapshotFor(ctx, rec, same || unfinished)
	if err != nil {
		return err
	}
	if unfinished && s.engine == nil && s.writer != nil {
		engine.NoteTakeover(rec, c)
	}
	if same || unfinished {
		cfg = cfg.filled(rec)
	} else {
		cfg = cfg.filled(nil)
	}
	if !same {
		if rec, err = s.start(ctx, cfg.propose(*req.job, x.driver.Now()), req.cancel, c); err != nil {
			return err
		}
	} else if unfinished && cfg.pace() != rec.Pace {
		rec.Note(journal.Fact{Kind: journal.KindPace, Pace: new(cfg.pace())})
	}
	run := engine.New(rec, c, cfg.options(), x.driver.Now())
	if !same && !req.cancel {
		run.Warn(c, s.writer != nil)
	} else if unfinished {
		run.SetThrottle(cfg.Throttle)
	}
	s.locked(func() {
		if unfinished && s.engine != nil {
			run.ContinueFrom(s.engine)
		}
		s.rec, s.engine, s.policy = rec, run, cfg.Policy
	})
	return nil
}

// lockJournal returns the journal's latest record, or nil, and its writer.
func lockJournal(ctx context.Context, j Journal, req request) (*journal.Record, JournalWriter, error) {
	// Reading first refuses a journal that is not ours, and finds an empty one,
	// before taking the lock can create or mend anything.
	before, err := j.Read(ctx)
	if err != nil {
		return nil, nil, err
	}
	rec, err := journal.Replay(before)
	if err == nil {
		_, err = req.continues(rec)
	}
	if err != nil {
		return nil, nil, err
	}
	if req.job != nil && !req.cancel {
		if err := prepare(ctx, j, req.job.Plan); err != nil {
			return nil, nil, err
		}
	}
	writer, err := j.Lock(ctx)
	if err != nil {
		return nil, nil, err
	}
	entries, err := j.Read(ctx)
	if err == nil && !slices.EqualFunc(before, entries, bytes.Equal) {
		rec, err = journal.Replay(entries)
	}
	if err != nil {
		return nil, nil, errors.Join(err, writer.Close())
	}
	return rec, writer, nil
}

// prepare has a journal that lives in the cluster create its topics where p leaves them.
func prepare(ctx context.Context, j Journal, p plan.Plan) error {
	if j, ok := j.(journal.Preparer); ok {
		return j.Prepare(ctx, p)
	}
	return nil
}

// snapshotFor reads the cluster, and makes sure that it is the record's if that
// still matters.
func (x *Runner) snapshotFor(ctx context.Context, rec *journal.Record, continued bool) (plan.Cluster, error) {
	c, err := Snapshot(ctx, connection{x.driver})
	cfg, _, _ := x.state()
	if c.Rules = cfg.Rules; err == nil && rec != nil && rec.ClusterID != c.ID && (continued || owes(rec)) {
		err = fmt.Errorf("%w: the journal is of cluster %q and this is %q; check the address, and the journal's name", plan.ErrWrongCluster, rec.ClusterID, c.ID)
	}
	return c, err
}

// start checks a proposal, and returns its record once that has taken the place
// of the journal's. Nothing is written until all checks have passed.
func (s *session) start(ctx context.Context, p engine.Proposal, toCancel bool, c plan.Cluster) (rec *journal.Record, err error) {
	if toCancel {
		rec, err = engine.OpenCancelled(p, c, s.rec)
	} else {
		var needs admin.Needs
		if rec, needs, err = engine.Open(p, c, s.rec); err == nil {
			err = s.driver.Authorize(ctx, needs)
		}
	}
	if err != nil || s.writer == nil {
		return rec, err
	}
	entry, err := journal.EncodeStart(rec.Header, rec.TakeUnsaved())
	if err != nil {
		return nil, err
	}
	return rec, s.write(ctx, s.writer.Reset, entry)
}

// owes reports whether a record has something left to restore or cancel.
func owes(rec *journal.Record) bool { return len(rec.Claims)+len(rec.Debts)+len(rec.Stranded()) > 0 }
