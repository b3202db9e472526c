package autopilot

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"log/slog"
	"slices"
	"sync"
	"time"

	"github.com/kmove/kmove/plan"
	"github.com/kmove/kmove/reassign"
)

// Pilot is the loop around [Decide]. Status, Pause and Continue are safe to call
// from any goroutine, and the other methods from one at a time. Make one with [New].
type Pilot struct {
	kafka reassign.Admin
	cfg   Config
	clock timekeeper

	// active says that state is loaded. Unless this is a dry run, writer then holds its lock.
	active bool
	state  State
	writer *stateWriter
	runner *reassign.Runner
	// run is the journal's latest. It is read again unless runKnown.
	run      *Run
	runKnown bool

	lastPass, nextPass time.Time
	restore            restoreTry

	// mu guards the fields below.
	mu     sync.Mutex
	status Status
	// pause is what Pause or Continue asked for and the state does not hold yet.
	pause *bool
	wake  context.CancelFunc
}

// timekeeper is the clock of a cluster in memory, or else the real one.
type timekeeper interface {
	Now() time.Time
	Sleep(ctx context.Context, d time.Duration) error
}

type realTime struct{}

func (realTime) Now() time.Time { return time.Now() }

func (realTime) Sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-ctx.Done():
	case <-time.After(d):
	}
	return ctx.Err()
}

// New returns a Pilot for the cluster, or a [SettingError] for each setting that is
// wrong. It does not contact the cluster yet. On a reassigntest.Cluster it keeps
// that cluster's virtual time.
func New(kafka reassign.Admin, cfg Config) (*Pilot, error) {
	if err := cfg.Validate(); err != nil {
		return nil, err
	}
	if cfg.Interval = cmp.Or(cfg.Interval, DefaultInterval); len(cfg.Meter.Sources) == 0 {
		cfg.Meter.Sources = []reassign.LoadSource{reassign.Sampler{Admin: kafka}}
	}
	p := &Pilot{kafka: kafka, cfg: cfg, clock: realTime{}, status: Status{Phase: Starting, DryRun: cfg.DryRun}}
	if virtual, ok := kafka.(timekeeper); ok {
		p.clock = virtual
	}
	return p, nil
}

// Run makes passes until ctx ends, and then returns nil. Copies in flight go on under
// their throttle, and the next instance carries the run on.
//
// It waits out a cluster, store or load source that does not answer. It fails only on
// a store that no wait can mend: one that is damaged, comes from a newer release,
// belongs to another cluster, or is in a directory that is missing or closed to it.
func (p *Pilot) Run(ctx context.Context) error {
	for ctx.Err() == nil {
		wait, err := p.Step(ctx)
		if err != nil && ctx.Err() == nil {
			return errors.Join(err, p.Close())
		}
		nap, wake := context.WithCancel(ctx)
		p.mu.Lock()
		if p.wake = wake; p.pause != nil && p.active {
			wake()
		}
		p.mu.Unlock()
		_ = p.clock.Sleep(nap, wait) // it fails only when it is woken
		wake()
	}
	if err := p.Close(); err != nil && p.cfg.Logger != nil {
		p.cfg.Logger.Warn("the store was not closed cleanly, so the next instance may have to wait for its lock", "error", err)
	}
	return nil
}

// Step is one turn of Run, for a loop of your own. It advances the run, makes a pass if
// one is due, and returns how long to wait before the next call. Call Close afterwards.
func (p *Pilot) Step(ctx context.Context) (time.Duration, error) {
	err := p.turn(ctx)
	if err == nil {
		return min(p.wait(), p.cfg.Interval), nil
	}
	if ctx.Err() != nil {
		return 0, ctx.Err()
	}
	_ = p.Close() // the locks may be lost already, and err says what matters
	if lasting(err) {
		return 0, err
	}
	p.standAside(ctx, err)
	return p.cfg.Interval, nil
}

// lasting reports whether no wait can mend an error of the store. A connection that
// a firewall refuses is an [fs.ErrPermission] too, so only the errors of files count.
func lasting(err error) bool {
	file, ok := errors.AsType[*fs.PathError](err)
	return errors.Is(err, reassign.ErrBadJournal) || errors.Is(err, plan.ErrWrongCluster) ||
		ok && (errors.Is(file, fs.ErrNotExist) || errors.Is(file, fs.ErrPermission))
}

// Close gives up the store's locks, so that another instance can take over at once.
func (p *Pilot) Close() (err error) {
	if p.runner != nil {
		err = p.runner.Close()
	}
	if p.writer != nil {
		err = errors.Join(err, p.writer.Close())
	}
	p.active, p.writer, p.runner, p.run, p.runKnown, p.nextPass = false, nil, nil, nil, false, time.Time{}
	return err
}

// Status says how the Pilot stands. It does not contact the cluster.
func (p *Pilot) Status() Status {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.status
}

// Pause starts no plan and no change until Continue. Copies in flight go on, and so
// do the timers and alerts. The instance that acts stores the pause, so it outlasts
// a restart. One that stands by keeps it until it takes over.
func (p *Pilot) Pause() { p.control(true) }

// Continue ends a pause.
func (p *Pilot) Continue() { p.control(false) }

func (p *Pilot) control(paused bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.pause = &paused; p.wake != nil {
		p.wake()
	}
}

func (p *Pilot) pendingPause() *bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.pause
}

func (p *Pilot) update(change func(*Status)) {
	p.mu.Lock()
	defer p.mu.Unlock()
	change(&p.status)
}

func (p *Pilot) running() bool { return p.run != nil && !p.run.Status.Ended && !p.cfg.DryRun }

func (p *Pilot) turn(ctx context.Context) error {
	if !p.active {
		if err := p.takeOver(ctx); err != nil {
			return err
		}
	}
	if pause := p.pendingPause(); pause != nil {
		p.state, p.nextPass = p.state.WithPause(*pause), time.Time{}
		if err := p.save(ctx, p.state); err != nil {
			return err
		}
		p.update(func(*Status) {
			if p.pause == pause {
				p.pause = nil
			}
		})
		p.syncPause()
	}
	// A pass is also due if the clock was set back.
	due := !p.clock.Now().Before(p.nextPass) || p.clock.Now().Before(p.lastPass)
	if due && !p.runKnown {
		if err := p.readRun(ctx); err != nil {
			return err
		}
	}
	if p.running() {
		p.stepRun(ctx)
		due = due || p.run.Status.Ended
	}
	if !due {
		return nil
	}
	p.lastPass = p.clock.Now()
	p.nextPass = p.lastPass.Truncate(p.cfg.Interval).Add(p.cfg.Interval)
	return p.pass(ctx)
}

// Skip leaves out the passes that are due within d, and returns how long to wait before
// the next Step. The run is still advanced. It is for a simulation, which knows when its
// cluster will next change: see [Status.Until].
func (p *Pilot) Skip(d time.Duration) time.Duration {
	if until := p.clock.Now().Add(d - 1).Truncate(p.cfg.Interval).Add(p.cfg.Interval); p.active && d > 0 && until.After(p.nextPass) {
		p.nextPass = until
	}
	return p.wait()
}

func (p *Pilot) wait() time.Duration {
	wait := p.nextPass.Sub(p.clock.Now())
	switch {
	case !p.active:
		return p.cfg.Interval
	case p.running() && p.run.Error == "":
		wait = min(wait, p.run.Status.Next)
	case p.running():
		wait = min(wait, p.cfg.Interval)
	}
	return max(wait, 0)
}

func (p *Pilot) takeOver(ctx context.Context) (err error) {
	if p.cfg.DryRun {
		p.state, err = p.cfg.Store.Read(ctx)
	} else {
		p.writer, p.state, err = p.cfg.Store.lock(ctx)
	}
	if err != nil {
		return err
	}
	c := p.cfg
	p.active, p.runner = true, reassign.New(p.kafka, reassign.Config{
		Journal: c.Store.Journal, Throttle: c.Throttle, Policy: c.Policy, Window: c.Window, Gate: c.Gate,
		PollInterval: c.PollInterval, StallLimit: stallLimit, OnEvent: c.OnEvent, Logger: c.Logger,
	})
	p.syncPause()
	return nil
}

func (p *Pilot) syncPause() {
	if p.state.Paused {
		p.runner.Pause()
	} else {
		p.runner.Continue()
	}
}

// readRun reads the journal's latest run. A dry run has to look at each pass, since
// another instance may be acting.
func (p *Pilot) readRun(ctx context.Context) error {
	run, err := reassign.ReadJournal(ctx, p.cfg.Store.Journal)
	if p.run, p.runKnown = nil, !p.cfg.DryRun; errors.Is(err, reassign.ErrNoRun) {
		return nil
	} else if err != nil {
		return err
	}
	p.run = &Run{Plan: run.Plan, Status: reassign.Status{Started: true, Ended: run.Ended, Owed: run.Owed}}
	switch {
	case p.cfg.DryRun && !run.Ended:
		if _, status, err := p.runner.Inspect(ctx); err == nil { // the snapshot reports a cluster that does not answer
			p.run.Status = status
		}
	case !p.cfg.DryRun && run.Ended && p.state.Run != nil:
		p.stepRun(ctx) // the last instance did not see how it ended
	}
	return nil
}

func (p *Pilot) stepRun(ctx context.Context) {
	status, err := p.runner.ResumeStep(ctx)
	if !status.Started {
		status, p.runKnown = p.run.Status, false
	}
	p.run = &Run{Plan: p.run.Plan, Status: status, Error: errorText(err), Busy: errors.Is(err, reassign.ErrBusy)}
	p.update(func(s *Status) { s.setRun(p.run) })
}

// pass observes, decides and acts.
func (p *Pilot) pass(ctx context.Context) error {
	o := p.observe(ctx)
	if ctx.Err() != nil {
		return ctx.Err()
	}
	v, err := Decide(p.cfg.Settings, p.state, o, p.clock.Now())
	if err == nil && v.Acts() {
		v, err = p.act(ctx, v)
	}
	if errors.Is(err, errPaused) {
		p.nextPass = time.Time{} // the next turn stores the pause, and decides again
		return nil
	}
	if err == nil {
		err = p.save(ctx, v.State)
	}
	if err != nil {
		return err
	}
	p.state = v.State
	p.update(func(s *Status) {
		s.setVerdict(v)
		s.setRun(p.run)
	})
	p.tell(ctx, v.News...)
	if o.Error == "" {
		p.restoreConfigs(ctx, o.Cluster)
	}
	return nil
}

func (p *Pilot) observe(ctx context.Context) Observation {
	ctx, cancel := context.WithTimeout(ctx, lookLimit)
	defer cancel()
	c, err := reassign.Snapshot(ctx, p.kafka)
	o := Observation{Cluster: c, Error: errorText(err), Run: p.run}
	if err != nil || !p.state.WantsLoad(p.cfg.Settings, c, p.clock.Now()) {
		return o
	}
	measured, _, err := p.cfg.Meter.Measure(ctx, o.Cluster)
	if o.Measured, o.LoadError = true, errorText(err); err == nil {
		o.Cluster = measured
	}
	return o
}

// restoreTry is the latest try to put back the configs that a run has left behind.
type restoreTry struct {
	// situation names the run and the brokers that were up.
	situation string
	at        time.Time
	wait      time.Duration
}

// restoreConfigs tries again to put back what a run that has ended could not. Each try adds
// to the journal, so the wait between tries doubles, up to a day, until a broker comes or goes.
func (p *Pilot) restoreConfigs(ctx context.Context, c plan.Cluster) {
	if !p.owes(c) {
		return
	}
	var live []int32
	for _, b := range c.Brokers {
		if !b.Offline {
			live = append(live, b.ID)
		}
	}
	last, try := p.restore, restoreTry{digest(planDigest(p.run.Plan), live), p.clock.Now(), p.cfg.Interval}
	if try.situation == last.situation {
		if try.at.Before(last.at.Add(last.wait)) {
			return
		}
		try.wait = min(2*last.wait, day)
	}
	p.restore = try
	p.stepRun(ctx)
}

// owes reports whether a run that has ended left a config on a topic or a live broker.
func (p *Pilot) owes(c plan.Cluster) bool {
	return p.run != nil && p.run.Status.Ended && !p.cfg.DryRun && slices.ContainsFunc(p.run.Status.Owed, func(s reassign.Setting) bool {
		b, listed := c.Broker(s.Broker)
		return s.Topic != "" || listed && !b.Offline
	})
}

// errPaused is a plan that was dropped, since Pause was called while it was made or approved.
var errPaused = errors.New("paused")

// act hands the verdict's plan to the executor, and returns what came of it.
func (p *Pilot) act(ctx context.Context, v Verdict) (Verdict, error) {
	if p.cfg.DryRun {
		return v.proposed(), nil
	}
	if p.cfg.Approve != nil && v.Action == ActionStart {
		if err := p.cfg.Approve(ctx, v.Decision, v.Plan); err != nil {
			return v.Failed(err), ctx.Err()
		}
	}
	if pause := p.pendingPause(); pause != nil && *pause {
		return v, errPaused
	}
	accepted := v.Accepted()
	if err := p.save(ctx, accepted.State); err != nil {
		return v, err
	}
	status, err := p.runner.Replace(ctx, v.Plan)
	if err != nil {
		p.runKnown = false // the journal may have the plan all the same
		return v.Failed(err), ctx.Err()
	}
	status.Next = 0
	p.run = &Run{Plan: v.Plan, Status: status}
	return accepted, nil
}

func (p *Pilot) save(ctx context.Context, s State) error {
	if p.writer == nil {
		return nil
	}
	return p.writer.save(ctx, s)
}

// standAside reports that this instance does not have the store.
func (p *Pilot) standAside(ctx context.Context, err error) {
	now := p.clock.Now().UTC()
	next := Status{Phase: Standby, DryRun: p.cfg.DryRun, LastGoodPass: now, Decision: Decision{
		Time: now, Action: ActionWait, Reason: "another instance holds the store, and this one stands by",
	}}
	was := p.Status()
	if next.setRun(nil); !errors.Is(err, reassign.ErrBusy) {
		next.Phase, next.LastGoodPass, next.Decision.Reason = Unreachable, was.LastGoodPass, clipped("the store cannot be used: "+err.Error())
		if next.Alerts = []Alert{{Kind: AlertUnreachable, Since: now, Detail: next.Decision.Reason}}; was.Phase == Unreachable && len(was.Alerts) > 0 {
			next.Alerts[0].Since = was.Alerts[0].Since
		}
	}
	if p.update(func(s *Status) { *s = next }); was.Phase != next.Phase {
		p.tell(ctx, next.Decision)
	}
}

func (p *Pilot) tell(ctx context.Context, news ...Decision) {
	for _, d := range news {
		if level := slog.LevelInfo; p.cfg.Logger != nil {
			if d.Action == ActionAlert || d.Action == ActionFail || p.Status().Phase == Unreachable {
				level = slog.LevelWarn
			}
			p.cfg.Logger.Log(ctx, level, d.String(), "action", d.Action, "job", d.Job)
		}
		if p.cfg.OnDecision != nil {
			p.cfg.OnDecision(d)
		}
	}
}
