package reassign

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/kmove/kmove/internal/engine"
	"github.com/kmove/kmove/internal/journal"
	"github.com/kmove/kmove/plan"
)

// request is what a call wants of a Runner.
type request struct {
	job *journal.Job // nil is the recorded one
	// again starts the job anew if its run has ended, and once makes one pass.
	again, cancel, once bool
}

// continues reports whether the request is about the recorded run, and fails if
// that run is in the way.
func (req request) continues(rec *journal.Record) (bool, error) {
	switch {
	case rec == nil && req.job == nil:
		return false, errEmptyJournal
	case rec == nil:
		return false, nil
	// A recovery has an empty plan, which is all that Cancel can name it by.
	case req.job == nil || (req.cancel || req.job.Recovering == rec.Recovering) && journal.SamePlan(rec.Plan, req.job.Plan):
		return !rec.Ended || !req.again, nil
	case !rec.Ended:
		return false, fmt.Errorf("%w: another plan's run is unfinished; resume or cancel that first", ErrBusy)
	}
	return false, nil
}

// attach returns the run that the request is about, taking it up or starting it.
// The caller must detach.
func (x *Runner) attach(ctx context.Context, req request) (*session, error) {
	x.busy.Lock()
	defer x.busy.Unlock()
	if x.session != nil {
		same, err := req.continues(x.session.rec)
		if err == nil && !same {
			if err = x.release(); x.session != nil {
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
			return nil, errors.Join(err, x.release())
		}
		x.set(func() {})
	}
	x.callers++
	return x.session, nil
}

func (x *Runner) detach(release bool) error {
	x.busy.Lock()
	defer x.busy.Unlock()
	if x.callers--; !release {
		return nil
	}
	return x.release()
}

// release lets go of the run and the journal, unless a caller still needs them.
func (x *Runner) release() error {
	s := x.session
	if s == nil || x.callers > 0 {
		return nil
	}
	if x.set(func() { x.session = nil }); s.writer == nil {
		return nil
	}
	return s.writer.Close()
}

// takeUp locks the journal, and continues its run or starts a new one.
func (x *Runner) takeUp(ctx context.Context, req request) (taken *session, err error) {
	cfg, _, _ := x.state()
	if err = cfg.validate(); err == nil && req.job != nil {
		err = req.job.Plan.Validate()
	}
	if err != nil {
		return nil, err
	}
	s := &session{driver: x.driver, cfg: cfg}
	if cfg.Journal == nil {
		s.rec = x.remembered()
	} else if s.rec, s.writer, err = lockJournal(ctx, cfg.Journal, req); err != nil {
		return nil, err
	}
	defer func() {
		if taken == nil && s.writer != nil {
			err = errors.Join(err, s.writer.Close())
		}
	}()
	same, err := req.continues(s.rec)
	if err != nil {
		return nil, err
	}
	c, err := x.snapshotFor(ctx, s.rec, same)
	if err == nil && !same {
		err = s.start(ctx, req, c)
	}
	if err != nil {
		return nil, err
	}
	s.engine = engine.New(s.rec, c, cfg.options(), x.driver.Now())
	if !same && !req.cancel {
		s.engine.Warn(c, s.writer != nil)
	} else if !s.rec.Ended {
		s.engine.SetThrottle(cfg.startingThrottle(s.rec.Throttle))
	}
	return s, nil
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

// snapshotFor reads the cluster, and makes sure that it is the record's if that
// still matters.
func (x *Runner) snapshotFor(ctx context.Context, rec *journal.Record, continued bool) (plan.Cluster, error) {
	c, err := Snapshot(ctx, connection{x.driver})
	if err == nil && rec != nil && rec.ClusterID != c.ID && (continued || len(rec.Claims)+len(rec.Debts) > 0) {
		err = fmt.Errorf("%w: the journal is of cluster %q and this is %q; check the address, and the journal's name", plan.ErrWrongCluster, rec.ClusterID, c.ID)
	}
	return c, err
}

// start checks a new run, and puts its record in place of the session's and the
// journal's. Nothing is written until all checks have passed.
func (s *session) start(ctx context.Context, req request, c plan.Cluster) (err error) {
	if proposal := s.cfg.propose(*req.job); req.cancel {
		s.rec, err = engine.OpenCancelled(proposal, c, s.rec)
	} else {
		rec, needs, refusal := engine.Open(proposal, c, s.rec)
		if s.rec, err = rec, refusal; err == nil {
			err = s.driver.Authorize(ctx, needs)
		}
	}
	if err != nil || s.writer == nil {
		return err
	}
	entry, err := journal.EncodeStart(s.rec.Header, s.rec.TakeUnsaved())
	if err == nil {
		err = s.writer.Reset(ctx, entry)
	}
	if err != nil {
		return fmt.Errorf("writing the journal: %w", err)
	}
	return nil
}
