package reassign

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/kmove/kmove/internal/engine"
	"github.com/kmove/kmove/internal/journal"
)

// staleTime is how old a pass may be when it writes. One that is older, and much
// slower than the last that wrote, was held up, and what it saw may no longer hold.
const staleTime = 30 * time.Second

var errStalePass = errors.New("the pass was held up")

// send serves a request. One that changes the cluster follows an append, even of
// no facts, and goes out only for as long as the journal's lease lasts.
func (s *session) send(ctx context.Context, request engine.Request) (engine.Reply, error) {
	if !engine.Writes(request) {
		return s.serve(ctx, request), nil
	}
	// If the process was paused since the append, another one renews the lease or fails.
	for saved := 0; saved == 0 || s.leaseLeft() <= 0; saved++ {
		if saved == 3 {
			return engine.Reply{}, errors.New("the journal's lease keeps running out before anything can be sent")
		}
		if err := s.save(ctx); err != nil {
			return engine.Reply{}, err
		}
	}
	now := s.driver.Now() // only its wall clock counts the time for which the machine was suspended
	if s.writeAge = max(now.Sub(s.passBegan), now.Round(0).Sub(s.passBegan)); s.writeAge > s.patience {
		return engine.Reply{}, errStalePass
	}
	leased, stop := s.whileLeased(ctx)
	defer stop()
	reply := s.serve(leased, request)
	if _, timed := s.writer.(journal.Leased); s.writer != nil && !timed || leased.Err() != nil || errors.Join(reply.Errs...) != nil {
		s.sent = engine.Describe(request)
	}
	return reply, nil
}

// leaseLeft returns how long no other process can have the journal.
func (s *session) leaseLeft() time.Duration {
	if w, ok := s.writer.(journal.Leased); ok {
		return w.LeaseLeft()
	}
	return time.Hour
}

// whileLeased returns a context that ends with the lease, however often that is renewed.
func (s *session) whileLeased(ctx context.Context) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancel(ctx)
	w, ok := s.writer.(journal.Leased)
	if !ok {
		return ctx, cancel
	}
	leased := leaseContext{ctx, cancel, w}
	go func() {
		for {
			select {
			case <-leased.Done():
				return
			case <-time.After(w.LeaseLeft()):
			}
		}
	}()
	return leased, cancel
}

// leaseContext reads the lease whenever it is asked. A timer alone could fire
// just after a process that was paused has sent its request.
type leaseContext struct {
	context.Context
	cancel context.CancelFunc
	lease  journal.Leased
}

func (c leaseContext) Done() <-chan struct{} {
	_ = c.Err()
	return c.Context.Done()
}

func (c leaseContext) Err() error {
	if c.lease.LeaseLeft() <= 0 {
		c.cancel()
	}
	return c.Context.Err()
}

// save appends the unsaved facts to the journal.
func (s *session) save(ctx context.Context) error {
	if s.writer == nil || s.broken != nil {
		return s.broken
	}
	entry, err := journal.EncodeFacts(s.unsaved)
	if err != nil {
		return err
	}
	return s.write(ctx, s.writer.Append, entry)
}

// write stores an entry that covers the unsaved facts. A failure ends the
// session, unless the journal is gone: then nobody else can clean up.
func (s *session) write(ctx context.Context, store func(context.Context, []byte) error, entry []byte) error {
	if err := ctx.Err(); err != nil {
		return err // a failed write would break the session for its other callers too
	}
	err := store(ctx, entry)
	switch s.unsaved = s.unsaved[:0]; {
	case err == nil:
		s.sent = ""
		return nil
	case errors.Is(err, ErrJournalGone) && s.engine != nil:
		_ = s.writer.Close() // there is nothing left to keep intact
		s.writer = nil
		s.step(func(e *engine.Run, now time.Time) engine.Output {
			s.gone = fmt.Errorf("the run was cut short: %w", err)
			e.StartNoMore(now, fmt.Sprintf("%v; starting nothing more, and restoring the configs once the copies in flight have ended", err))
			return e.Flush()
		})
		return s.gone
	case errors.Is(err, ErrBusy):
		err = fmt.Errorf("%w: %w", ErrFenced, err)
	}
	if s.broken = fmt.Errorf("writing the journal: %w", err); s.sent != "" {
		s.broken = fmt.Errorf("%w; this process may have sent, too late, %s; resuming the run puts that right", s.broken, s.sent)
	}
	return s.broken
}

// closeTime bounds the last write of a call whose context may have ended.
const closeTime = 10 * time.Second

// close saves what is left and gives up the journal. For a run that has not
// ended it always writes, so that the caller learns if it cannot be resumed.
func (s *session) close(ctx context.Context) (err error) {
	if s.broken == nil && (len(s.unsaved) > 0 || !s.rec.Ended) {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), closeTime)
		defer cancel()
		if err = s.save(ctx); !s.rec.Ended && s.gone != nil {
			err = s.gone
		}
	}
	if s.writer == nil {
		return err
	}
	return errors.Join(err, s.writer.Close())
}
