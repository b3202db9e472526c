package reassign

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/kmove/kmove/internal/admin"
	"github.com/kmove/kmove/internal/engine"
	"github.com/kmove/kmove/internal/journal"
)

// drive makes passes until the run is over.
func (x *Runner) drive(ctx context.Context, req request) (_ Status, err error) {
	s, err := x.attach(ctx, req)
	if err != nil {
		return Status{}, err
	}
	defer func() { err = errors.Join(err, x.detach(ctx, true)) }()
	for {
		t := x.turn(ctx, s, req)
		if s.tell(ctx, t.status); t.last {
			return t.status, t.err
		}
		if err := x.sleep(ctx, t); err != nil {
			return s.status(), err
		}
	}
}

// retryTime is when to step again if the run could not be taken up.
const retryTime = 5 * time.Second

// step makes one pass, and keeps the run unless it has ended or failed.
func (x *Runner) step(ctx context.Context, req request) (_ Status, err error) {
	s, err := x.attach(ctx, req)
	if err != nil {
		return Status{Next: retryTime}, err
	}
	t := turn{last: true} // should a hook panic
	defer func() { err = errors.Join(err, x.detach(ctx, t.last || t.status.Ended)) }()
	t = x.turn(ctx, s, req)
	s.tell(ctx, t.status)
	return t.status, t.err
}

// turn is the result of one pass.
type turn struct {
	status Status
	err    error
	// last is true if no further pass is called for. Otherwise wait is the time
	// until the next.
	last bool
	wait time.Duration
	// controls is the Runner's count of them when the pass began.
	controls int
}

// turn makes one pass, under the controls as they are now.
func (x *Runner) turn(ctx context.Context, s *session, req request) turn {
	x.busy.Lock()
	defer x.busy.Unlock()
	t := turn{controls: x.applyControls(s)}
	t.err = s.pass(ctx, func(e *engine.Run, now time.Time) engine.Output {
		e.SetStallLimit(cmp.Or(s.cfg.StallLimit, req.stallLimit))
		return e.Pass(now)
	})
	s.locked(func() {
		switch {
		case t.err != nil:
			t.last = s.broken != nil || ctx.Err() != nil || admin.Refused(t.err)
		case s.engine.Over() || req.cancel && s.engine.Declined():
			if t.last, t.err = true, errors.Join(s.gone, s.engine.Outcome()); s.rec.Cancelled && !req.cancel {
				t.err = errors.Join(ErrCancelled, t.err)
			}
			if req.job != nil && !journal.SamePlan(req.job.Plan, s.rec.Plan) {
				t.err = errors.Join(ErrReplaced, t.err)
			}
		}
		// A status costs more than a pass, and a blocked caller sees only the last.
		if t.wait = s.engine.Wait(); t.last || s.cfg.OnStatus != nil || req.once {
			t.status = statusOf(s.rec, s.engine)
		}
	})
	return t
}

// applyControls passes on what Pause, Continue and SetThrottle have set, and
// returns the count of controls.
func (x *Runner) applyControls(s *session) int {
	x.mu.Lock()
	controls, paused, retuned, limit := x.controls, x.paused, x.retuned, x.cfg.Throttle
	x.retuned = false
	x.mu.Unlock()
	s.step(func(e *engine.Run, _ time.Time) engine.Output {
		if paused != nil {
			e.SetPaused(*paused)
		}
		if retuned {
			e.SetThrottle(limit)
		}
		return e.Flush()
	})
	return controls
}

// sleep waits between passes, or until a control is set.
func (x *Runner) sleep(ctx context.Context, after turn) error {
	nap, wake := context.WithCancel(ctx)
	defer wake()
	x.mu.Lock()
	if x.sleepers[&wake] = true; x.controls != after.controls {
		wake()
	}
	x.mu.Unlock()
	err := x.driver.Sleep(nap, after.wait)
	x.mu.Lock()
	delete(x.sleepers, &wake)
	x.mu.Unlock()
	if nap.Err() != nil {
		return ctx.Err()
	}
	return err
}
