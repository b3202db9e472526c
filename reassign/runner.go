package reassign

import (
	"context"
	"maps"
	"sync"

	"github.com/kmove/kmove/internal/admin"
	"github.com/kmove/kmove/internal/journal"
	"github.com/kmove/kmove/plan"
	"github.com/kmove/kmove/throttle"
)

// Executor carries out plans. [Runner] is the implementation; the interface is
// for code that wants to stand another in.
type Executor interface {
	// Apply starts a plan or continues it, and blocks until it has ended.
	Apply(ctx context.Context, p plan.Plan) (Status, error)
	// Poll says how a plan stands, and changes nothing.
	Poll(ctx context.Context, p plan.Plan) (Status, error)
	// Cancel stops a plan, and reverts what is in flight.
	Cancel(ctx context.Context, p plan.Plan) (Status, error)
}

// Runner runs one plan at a time on one cluster. Its methods are safe for
// concurrent use. Two runners on one cluster leave each other's moves alone,
// but a broker has only one set of rates: run their plans one after the other.
// Make one with [New].
type Runner struct {
	driver admin.Driver

	// busy is held for a pass, and to take a run up or let it go.
	busy sync.Mutex
	// callers counts the calls that are using the session. busy guards it.
	callers int

	// mu guards the fields below. It is never held across I/O.
	mu sync.Mutex
	// session is the run that is taken up, and latest the last that was. Without
	// a journal, that is all that remembers it.
	session, latest *session
	cfg             Config
	// retuned says that the throttle has been set since the last pass.
	retuned bool
	// paused is nil until Pause or Continue is called, and the record decides.
	paused *bool
	// controls counts the calls that wake the sleepers.
	controls int
	sleepers map[*context.CancelFunc]bool
}

var _ Executor = (*Runner)(nil)

// New returns a Runner for the cluster. It does not contact it yet.
func New(a Admin, cfg Config) *Runner {
	cfg.Throttle = detached(cfg.Throttle)
	return &Runner{driver: a.Driver(), cfg: cfg, sleepers: map[*context.CancelFunc]bool{}}
}

// Apply runs p to its end and restores every config that it changed. It first
// checks p against the cluster, the throttle, the accepted risks and the
// caller's permissions, and changes nothing if any of that fails: the status
// has then not Started. If the journal holds an unfinished run of p, it
// continues that; if of another plan, it fails with [ErrBusy]: see [Runner.Replace].
//
// Apply waits out dead brokers and an unreachable cluster for as long as ctx
// and [Config.StallLimit] let it. A change that lacks only its intended leader
// fails, with its replicas in place, once that has been down or out of sync for
// five minutes. If the run ends with changes that failed, or with a drained
// broker not empty, the error is [ErrIncomplete].
//
// When ctx ends it starts nothing more, leaves the copies in flight running
// under their throttle, and returns what is owed in the status; call it again
// to go on.
//
// A move in flight to exactly the plan's target counts as the plan's own. Any
// other is someone else's, and is never touched.
func (x *Runner) Apply(ctx context.Context, p plan.Plan) (Status, error) {
	return x.drive(ctx, request{job: &journal.Job{Plan: p}, again: true})
}

// Resume is Apply for the run in the journal, whatever it is. A run that has
// ended is not started again: configs still owed are restored, and the error is
// the one that it ended with. An empty journal gives [ErrNoRun]. To resume only
// if there is need, and then go on, use [Runner.Reconcile].
func (x *Runner) Resume(ctx context.Context) (Status, error) {
	return x.drive(ctx, request{})
}

// Recover throttles a broker that refills after losing its data. Call it while
// the broker is down, and start the broker at [EventReady]. It returns once all
// its replicas are in sync and the throttles are gone. The broker's own In rate
// can be set only once it is up; until then its leaders' Out rates limit it.
// A recovery is journaled, resumed and cancelled like the run of an empty plan.
func (x *Runner) Recover(ctx context.Context, broker int32) (Status, error) {
	return x.drive(ctx, request{job: &journal.Job{Recovering: plan.Known(broker)}, again: true})
}

// Cancel stops the run of p, whether this Runner or an earlier one started it.
// It reverts the moves and disk moves in flight, puts their replicas back in
// order, and restores the configs. Finished changes stay: see [Run.Rollback].
//
// A move that could be reverted only by an unclean election, or by breaking min
// ISR, goes on under its throttle. The error is then [ErrIncomplete], and
// Resume or another Cancel sees it out. One that can go neither back nor on,
// such as a move without a leader, does not keep the run from ending: see
// [Run.Stranded].
func (x *Runner) Cancel(ctx context.Context, p plan.Plan) (Status, error) {
	return x.drive(ctx, request{job: &journal.Job{Plan: p}, cancel: true})
}

// Step makes one pass of what Apply does, and does not wait: it is for
// reconcile loops. Call it again after [Status.Next] until the status has
// Ended; it does not start the same plan anew after that. An error with a
// status that has not Ended leaves the run to be continued by the next call.
// The journal stays locked between calls, until the run ends or Close is called.
func (x *Runner) Step(ctx context.Context, p plan.Plan) (Status, error) {
	return x.step(ctx, request{job: &journal.Job{Plan: p}, once: true})
}

// ResumeStep is Step for the run in the journal, whatever its plan is by now.
// An empty journal gives [ErrNoRun].
func (x *Runner) ResumeStep(ctx context.Context) (Status, error) {
	return x.step(ctx, request{once: true})
}

// Replace makes p the plan of the unfinished run, or starts a run of p if there
// is none. It checks p as Apply does, and a refusal leaves the run as it was.
//
// Changes of the old plan that have not started are dropped. A move in flight
// goes on if p wants all that it copies, or if p neither lists its partition nor
// drains its destination. Any other is cancelled, and p's change follows. Where the
// run itself has moved a partition since p was planned, p's target counts and p is
// not stale. To keep further moves from starting meanwhile, Pause before planning.
// The run keeps its id, its throttles and its pause, and one rollback undoes all
// its plans.
//
// Replace returns once the journal has the new plan, and keeps the journal locked
// as Step does. It makes no pass: an Apply that is blocked on this Runner goes on
// with p, and ends with [ErrReplaced]. To be sure that the run is carried on,
// call Resume or ResumeStep, which may share it with that Apply.
func (x *Runner) Replace(ctx context.Context, p plan.Plan) (Status, error) {
	if err := p.Validate(); err != nil {
		return Status{}, err
	}
	s, err := x.attach(ctx, request{job: &journal.Job{Plan: p}, replace: true})
	if err != nil {
		return Status{}, err
	}
	return s.status(), x.detach(ctx, false)
}

// WindDown replaces the run's plan with an empty one, and blocks until the run
// has ended: nothing more starts, the copies in flight finish, and the configs
// are restored. An empty journal gives [ErrNoRun].
func (x *Runner) WindDown(ctx context.Context) (Status, error) {
	if _, err := x.Replace(ctx, plan.Plan{}); err != nil {
		return Status{}, err
	}
	return x.Resume(ctx)
}

// Pause starts no new change until Continue. Copies in flight go on: Kafka
// cannot pause one. A pause is journaled, so a resumed run stays paused until
// its new Runner is told to Continue.
func (x *Runner) Pause() { x.set(func() { x.paused = new(true) }) }

// Continue ends a pause.
func (x *Runner) Continue() { x.set(func() { x.paused = new(false) }) }

// SetThrottle replaces [Config.Throttle], from the next pass on. No copy is
// restarted. A rate that t leaves at zero stays as the run has it.
func (x *Runner) SetThrottle(t throttle.Throttle) error {
	if err := t.Validate(plan.Plan{}); err != nil {
		return err
	}
	x.set(func() { x.cfg.Throttle, x.retuned = detached(t), true })
	return nil
}

// Close gives up the journal's lock, which only Step, ResumeStep and Replace keep
// between calls. The run stays as it is, and any Runner can continue it.
func (x *Runner) Close() error {
	x.busy.Lock()
	defer x.busy.Unlock()
	return x.release(context.Background())
}

// set changes a control, and wakes whoever sleeps between passes.
func (x *Runner) set(change func()) {
	x.mu.Lock()
	defer x.mu.Unlock()
	change()
	x.controls++
	for wake := range x.sleepers {
		(*wake)()
	}
}

// state returns the config, the session that is taken up, and the latest one.
func (x *Runner) state() (cfg Config, current, latest *session) {
	x.mu.Lock()
	defer x.mu.Unlock()
	return x.cfg, x.session, x.latest
}

// detached returns a copy of t that shares nothing with it.
func detached(t throttle.Throttle) throttle.Throttle {
	t.Brokers = maps.Clone(t.Brokers)
	return t
}
