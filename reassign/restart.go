package reassign

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/kmove/kmove/internal/admin"
	"github.com/kmove/kmove/plan"
	"github.com/kmove/kmove/plan/resilience"
)

// EventRestart is the kind of event that reports a step of a [RollingRestart].
const EventRestart EventKind = "restart"

// DefaultSettle is the default of [RollingRestart.Settle]. It is longer than Kafka
// takes by default to notice a broker that has crashed.
const DefaultSettle = 30 * time.Second

const (
	// restartPoll is the time between two looks at brokers that are being waited for.
	restartPoll = 2 * time.Second
	// restartPatience is how long a leader may take to move.
	restartPatience = 5 * time.Minute
)

// RollingRestart restarts brokers in waves, with a command of your own. Only
// Journal and Restart are required. It needs the ACLs of [Snapshot], and Alter on
// the cluster.
type RollingRestart struct {
	// Journal records the leaders at the start and the waves that are done. It
	// cannot be one that a [Runner] uses.
	Journal Journal
	// Restart stops the given brokers and starts them again. It must not return
	// before their old processes have ended, and need not wait for the new ones.
	// After an interruption it may be called again for the same brokers, and must
	// then start those that are down.
	Restart func(ctx context.Context, brokers []int32) error

	// Waves chooses the brokers, and limits the waves.
	Waves resilience.WaveOptions
	// Rules give the brokers' capacities, and say which brokers should not lead.
	Rules plan.Rules
	// Meter, if it has a source, measures the load before each wave. Without one,
	// the waves take no account of capacity.
	Meter LoadMeter
	// AcceptUnprotected lets the restart do the harm that no order can avoid: see
	// [resilience.Schedule.Safe]. Without it, such a cluster gives [ErrRisk].
	AcceptUnprotected bool
	// Settle is how long restarted brokers must stay in sync before they lead
	// again and the next wave begins. Zero means [DefaultSettle].
	Settle time.Duration
	// OnEvent is told of each step, and of each new reason to wait.
	OnEvent func(Event)
}

// Run restarts the brokers. For each wave it waits until that is safe, moves the
// leaders off, calls Restart, waits until the brokers are back in sync, and gives
// leadership back. It waits for as long as ctx lets it.
//
// If Run fails or is interrupted, call it again with the same journal. It goes on
// where it was, and ends with the leaders and replica orders that the first call
// began with. If some cannot be put back, the error is [ErrIncomplete]. Partitions
// that someone reassigns meanwhile are left as they have them. Once a restart is
// complete, the next call begins a new one.
func (r RollingRestart) Run(ctx context.Context, a Admin) (err error) {
	if r.Restart == nil {
		return fmt.Errorf("%w: a rolling restart needs a Restart function", plan.ErrInvalid)
	}
	x, err := r.open(ctx, a)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, x.log.close()) }()
	if x.log.unfinished() {
		err = x.resume()
	} else {
		err = x.begin(ctx)
	}
	for err == nil && len(x.log.pending) > 0 {
		err = x.restartWave(ctx)
	}
	if err != nil {
		return err
	}
	if err := x.giveAllBack(ctx, restartPatience); err != nil {
		return err
	}
	return x.log.append(ctx, restartEntry{Step: restartEnded})
}

// Cancel gives up an unfinished restart. It puts back every replica order, and
// every leader that is in sync, and restarts nothing. If some leaders cannot be put
// back the error is [ErrIncomplete], and the restart is over all the same.
// A journal with no unfinished restart gives [ErrNoRun].
func (r RollingRestart) Cancel(ctx context.Context, a Admin) (err error) {
	x, err := r.open(ctx, a)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, x.log.close()) }()
	if !x.log.unfinished() {
		return fmt.Errorf("%w: the journal holds no unfinished restart", ErrNoRun)
	}
	// Brokers may not have heard yet of the last changes that the restart made.
	if err := x.driver.Sleep(ctx, restartPoll); err != nil {
		return err
	}
	if err = x.giveAllBack(ctx, 0); err != nil && !errors.Is(err, ErrIncomplete) {
		return err
	}
	return errors.Join(err, x.log.append(ctx, restartEntry{Step: restartEnded}))
}

// restarter is a rolling restart that holds its journal's lock.
type restarter struct {
	RollingRestart
	admin  Admin
	driver admin.Driver
	log    *restartLog
}

func (r RollingRestart) open(ctx context.Context, a Admin) (*restarter, error) {
	switch {
	case r.Journal == nil:
		return nil, fmt.Errorf("%w: a rolling restart needs a Journal, such as a FileJournal, to go on after an interruption", plan.ErrInvalid)
	case r.Settle < 0:
		return nil, fmt.Errorf("%w: the time to settle, %v, is negative", plan.ErrInvalid, r.Settle)
	}
	x := &restarter{RollingRestart: r, admin: a, driver: a.Driver()}
	if err := cmp.Or(r.Rules.Validate(), x.driver.Authorize(ctx, admin.Needs{Alter: true, Elect: true})); err != nil {
		return nil, err
	}
	c, err := x.driver.Metadata(ctx)
	if err != nil {
		return nil, err
	}
	if x.log, err = openRestartLog(ctx, r.Journal); err != nil {
		return nil, err
	}
	if was := x.log.start.ClusterID; x.log.unfinished() && was != "" && c.ID != "" && was != c.ID {
		err := fmt.Errorf("%w: the journal holds a restart of cluster %q, and this is %q", plan.ErrWrongCluster, was, c.ID)
		return nil, errors.Join(err, x.log.close())
	}
	return x, nil
}

func (x *restarter) tell(kind EventKind, format string, args ...any) {
	if x.OnEvent != nil {
		x.OnEvent(Event{Time: x.driver.Now(), Kind: kind, Detail: fmt.Sprintf(format, args...)})
	}
}

// begin checks a new restart, and records the leaders. It changes nothing in the cluster.
func (x *restarter) begin(ctx context.Context) error {
	c, err := x.look(ctx)
	if err != nil {
		return err
	}
	s, err := x.schedule(ctx, c, x.Waves.Brokers)
	switch {
	case err != nil:
		return err
	case len(x.Waves.Brokers) > 0 && s.Offline != nil:
		return &plan.BrokerError{Broker: s.Offline[0], Err: fmt.Errorf("%w: it is offline or does not answer; start it, or leave it out", plan.ErrImpossible)}
	}
	x.tell(EventRestart, "%v", s)
	return x.log.reset(ctx, restartEntry{
		ClusterID: c.ID, Asked: slices.Sorted(slices.Values(x.Waves.Brokers)), Brokers: slices.Concat(s.Waves...), Partitions: x.log.unrecorded(c, true),
	})
}

func (x *restarter) resume() error {
	if asked := x.log.start.Asked; !slices.Equal(asked, slices.Sorted(slices.Values(x.Waves.Brokers))) {
		which := fmt.Sprint("brokers ", asked)
		if asked == nil {
			which = "all brokers"
		}
		return fmt.Errorf("%w: the journal holds an unfinished restart of %s; ask for the same, or cancel it", ErrBusy, which)
	}
	x.tell(EventRestart, "going on with the restart in the journal; still to finish: brokers %v", x.log.pending)
	return nil
}

// schedule plans the waves of the given brokers, and refuses harm that was not accepted.
func (x *restarter) schedule(ctx context.Context, c plan.Cluster, brokers []int32) (s resilience.Schedule, err error) {
	if len(x.Meter.Sources) > 0 {
		if c, _, err = x.Meter.Measure(ctx, c); err != nil {
			return s, err
		}
	}
	opts := x.Waves
	opts.Brokers = brokers
	if s, err = resilience.RestartWaves(c, opts); err == nil && !s.Safe() && !x.AcceptUnprotected {
		err = fmt.Errorf("%w: no order of restarts is harmless, and the harm was not accepted\n%v", ErrRisk, s)
	}
	return s, err
}

// restartWave takes one wave from wherever the journal has it to its end. Each
// wave is planned afresh, since topics and loads change during a long restart.
func (x *restarter) restartWave(ctx context.Context) error {
	if x.log.wave == nil {
		if err := x.await(ctx, x.chooseWave); err != nil {
			return err
		}
	}
	wave := x.log.wave
	if !x.log.restarted {
		if err := x.await(ctx, x.clearWave); err != nil {
			return err
		}
		if err := x.log.confirm(ctx); err != nil {
			return err
		}
		x.tell(EventRestart, "restarting brokers %v", wave)
		if err := x.Restart(ctx, slices.Clone(wave)); err != nil {
			return fmt.Errorf("restarting brokers %v: %w", wave, err)
		}
		if err := x.log.append(ctx, restartEntry{Step: restartCalled}); err != nil {
			return err
		}
	}
	if err := x.awaitSync(ctx); err != nil {
		return err
	}
	x.tell(EventRestart, "brokers %v are back in sync, and get their leaders back", wave)
	if _, err := x.steer(ctx, x.log.originalLeaders()); err != nil {
		return err
	}
	return x.log.append(ctx, restartEntry{Step: restartDone})
}

// chooseWave records the next wave, or says why none may stop yet.
func (x *restarter) chooseWave(ctx context.Context) (waitFor string, err error) {
	c, err := x.look(ctx)
	if err != nil {
		return "", err
	}
	s, err := x.schedule(ctx, c, x.log.pending)
	if err != nil {
		return "", err
	}
	if len(s.Waves) == 0 {
		return fmt.Sprintf("brokers %v are offline, and have yet to be restarted", s.Offline), nil
	}
	if waitFor, err = x.unsafe(c, s.Waves[0]); waitFor != "" || err != nil {
		return waitFor, err
	}
	return "", x.log.append(ctx, restartEntry{Step: restartChosen, Brokers: s.Waves[0]})
}

// clearWave moves the leaders off the wave's brokers, and says why they may not
// stop yet. The verdict comes from a look that follows the moves.
func (x *restarter) clearWave(ctx context.Context) (waitFor string, err error) {
	c, err := x.look(ctx)
	if err != nil {
		return "", err
	}
	if waitFor, err = x.unsafe(c, x.log.wave); waitFor != "" || err != nil {
		return waitFor, err
	}
	if err := x.moveLeadersOff(ctx, c); err != nil {
		return "", err
	}
	if c, err = x.look(ctx); err != nil {
		return "", err
	}
	return x.unsafe(c, x.log.wave)
}

// giveAllBack ends with every recorded leader in place, or with [ErrIncomplete]
// once it has tried for the given time.
func (x *restarter) giveAllBack(ctx context.Context, patience time.Duration) error {
	deadline := x.driver.Now().Add(patience)
	return x.await(ctx, func(ctx context.Context) (string, error) {
		missed, err := x.steer(ctx, x.log.originalLeaders())
		if err != nil {
			return "", err
		}
		var lasting, moving []restartMiss
		for _, m := range missed {
			if m.moving {
				moving = append(moving, m)
			} else {
				lasting = append(lasting, m)
			}
		}
		if lasting != nil && x.driver.Now().Before(deadline) {
			return describeMisses(lasting, "without the leader or order from before the restart"), nil
		}
		if moving != nil {
			x.tell(EventWarning, "%s", describeMisses(moving, "without the leader from before the restart"))
		}
		if lasting != nil {
			return "", fmt.Errorf("%w: %s", ErrIncomplete, describeMisses(lasting, "without the leader or order from before the restart"))
		}
		return "", nil
	})
}
