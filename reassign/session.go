package reassign

import (
	"cmp"
	"context"
	"errors"
	"sync"
	"time"

	"github.com/kmove/kmove/internal/admin"
	"github.com/kmove/kmove/internal/engine"
	"github.com/kmove/kmove/internal/journal"
	"github.com/kmove/kmove/throttle"
)

// session is a run that this process has taken up: its engine, with the cluster
// and the journal that the engine's output goes to. One pass is made at a time.
type session struct {
	driver admin.Driver
	cfg    Config
	writer JournalWriter // nil without a journal
	// unsaved holds the facts that are not in the journal yet.
	unsaved []journal.Fact
	// sent describes a write that may have reached the cluster after the lock was lost.
	sent string
	// policy is the config's, or the one that the record asks for.
	policy throttle.Policy
	// broken is the error that keeps the session from making further passes.
	broken error
	// passBegan and writeAge tell a pass that was held up from a slow cluster.
	// writeAge is how old its pass was at the latest write.
	passBegan time.Time
	writeAge  time.Duration
	// patience is how old this pass may be when it writes.
	patience time.Duration

	// mu guards the fields below. It is never held across I/O.
	mu     sync.Mutex
	rec    *journal.Record
	engine *engine.Run
	// gone is the error of a journal that was deleted under the run.
	gone error
	// events holds those that the hooks have yet to hear, and telling says that
	// a call is at the hooks.
	events  []engine.Event
	telling bool
}

func (s *session) locked(f func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	f()
}

// step makes one call of the engine, and keeps the facts and events that it returns.
func (s *session) step(call func(*engine.Run, time.Time) engine.Output) (out engine.Output) {
	now := s.driver.Now()
	s.locked(func() {
		out = call(s.engine, now)
		if s.events = append(s.events, out.Events...); s.writer != nil {
			s.unsaved = append(s.unsaved, out.Facts...)
		}
	})
	return out
}

// errPanicked spoils a session that the caller's gate or policy left in mid-pass.
var errPanicked = errors.New("a pass of the run panicked; resume it")

// pass answers the engine's requests until the pass that begin starts has ended,
// and saves its facts.
func (s *session) pass(ctx context.Context, begin func(*engine.Run, time.Time) engine.Output) error {
	err := s.exchange(ctx, begin)
	if errors.Is(err, errStalePass) {
		err = nil // the next pass goes on from a new look
	}
	if s.broken == nil && ctx.Err() == nil && (len(s.unsaved) > 0 || s.leaseLeft() <= 0) {
		err = errors.Join(err, s.save(ctx))
	}
	if errors.Is(err, ErrJournalGone) {
		return nil // the run now winds down, and reports that at its end
	}
	return err
}

// look brings the status up to date. It leaves its facts for the next pass to
// save, since a write that a poller's context cut short would end the session.
func (s *session) look(ctx context.Context) error { return s.exchange(ctx, (*engine.Run).Look) }

func (s *session) exchange(ctx context.Context, begin func(*engine.Run, time.Time) engine.Output) error {
	if s.broken != nil {
		return s.broken
	}
	returned := false
	defer func() {
		if !returned {
			s.broken = errPanicked
		}
	}()
	s.passBegan, s.patience = s.driver.Now(), max(staleTime, 2*s.writeAge)
	out := s.step(begin)
	for out.Request != nil {
		reply, err := s.send(ctx, out.Request)
		if out = (engine.Output{Err: cmp.Or(err, ctx.Err())}); out.Err == nil {
			out = s.step(func(e *engine.Run, now time.Time) engine.Output { return e.Answer(now, reply) })
		}
	}
	returned = true
	return out.Err
}

// tell calls the hooks. Passes that are made meanwhile, by a hook or by another
// goroutine, leave their events to it, and of their statuses the one that has
// Ended. So hooks never overlap, and one that calls the Runner does not recurse.
func (s *session) tell(ctx context.Context, status Status) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.telling {
		return
	}
	s.telling = true
	defer func() { s.telling = false }()
	for fresh := true; fresh || len(s.events) > 0; {
		s.callHooks(ctx, status, fresh)
		if fresh = s.rec.Ended && !status.Ended; fresh {
			status = statusOf(s.rec, s.engine)
		}
	}
}

// callHooks gives up s.mu while the hooks run.
func (s *session) callHooks(ctx context.Context, status Status, withStatus bool) {
	events := s.events
	s.events = nil
	s.mu.Unlock()
	defer s.mu.Lock()
	for _, e := range events {
		event := Event{Time: e.Time, Kind: EventKind(e.Kind), Move: moveOf(e.Move), Detail: e.Detail}
		if s.cfg.Logger != nil {
			event.log(ctx, s.cfg.Logger)
		}
		if s.cfg.OnEvent != nil {
			s.cfg.OnEvent(event)
		}
	}
	if withStatus && s.cfg.OnStatus != nil {
		s.cfg.OnStatus(status)
	}
}

func (s *session) status() (status Status) {
	s.locked(func() { status = statusOf(s.rec, s.engine) })
	return status
}
