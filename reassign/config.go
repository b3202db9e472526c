package reassign

import (
	"context"
	"fmt"
	"log/slog"
	"time"

	"github.com/kmove/kmove/internal/engine"
	"github.com/kmove/kmove/internal/journal"
	"github.com/kmove/kmove/plan"
	"github.com/kmove/kmove/throttle"
)

// Config says how plans are run. Only Throttle is required, and only for plans
// that copy data.
type Config struct {
	// Throttle limits the copies. If it is zero, a resumed run keeps the one
	// that it had.
	Throttle throttle.Throttle
	// Policy, if set, adjusts the default rate between brokers as the run goes.
	Policy throttle.Policy
	Window Window

	// Journal lets another process finish the run. Without one, the earlier
	// values of the configs that a run changes die with the process.
	Journal Journal
	// Accept names the risks that plans may run.
	Accept []plan.Risk
	// SkipStale skips partitions that were changed or deleted since the plan
	// was made, where otherwise the whole plan is refused.
	SkipStale bool

	// Gate holds back new moves for as long as it returns an error. It adds to
	// the built-in gate, which does so while a partition is under min ISR that
	// was not when the run began. Neither holds back a repair: a move that
	// gives a partition back a replica that is dead or out of sync.
	Gate func(context.Context, Health) error
	// PollInterval is the longest wait between two looks at the cluster. Zero
	// means a thousandth of the run, from a second to a minute. Moves that are
	// about to end are looked at sooner.
	PollInterval time.Duration

	// OnEvent and OnStatus are called after each pass, one call at a time. They
	// may call the Runner. Gate and Policy are called within a pass, and of the
	// Runner may call only Pause, Continue and SetThrottle.
	OnEvent  func(Event)
	OnStatus func(Status)
	// Logger receives the events too. Nil logs nothing.
	Logger *slog.Logger
}

// Window limits what is in flight. A zero field takes its default. A copy that
// waits for a dead broker gives up its place, and does not queue for it again.
type Window struct {
	// Out and In are the partitions that a broker sends and receives at once: 8.
	Out, In int
	// Total is the partitions copied between brokers at once: 500.
	Total int
	// Leaders is the changes at once that copy nothing: 1,000.
	Leaders int
	// Disk is the disk moves at once on a broker: 2.
	Disk int
	// DiskBrokers is the brokers that move between disks at once: Total.
	DiskBrokers int
}

// Health is what a [Config.Gate] judges. It is a few seconds old at most, or a
// second for every 5,000 partitions in a large cluster.
type Health struct {
	// Cluster has brokers, replicas, leaders, ISRs and moves, but no sizes.
	Cluster plan.Cluster
	// Lagging lists the partitions with a replica, on a live broker and not
	// being added, that has fallen out of sync since this process took up the run.
	Lagging []plan.PartitionID
}

func (c Config) validate() error {
	if w := c.Window; min(w.Out, w.In, w.Total, w.Leaders, w.Disk, w.DiskBrokers) < 0 {
		return fmt.Errorf("%w: the window %+v has a negative limit", plan.ErrInvalid, w)
	}
	if c.PollInterval < 0 {
		return fmt.Errorf("%w: the poll interval %v is negative", plan.ErrInvalid, c.PollInterval)
	}
	for _, risk := range c.Accept {
		if err := new(plan.Risk).UnmarshalText([]byte(risk)); err != nil {
			return err
		}
	}
	return c.Throttle.Validate(plan.Plan{})
}

// options returns what the engine needs to know of the config.
func (c Config) options() engine.Options {
	return engine.Options{
		Window: engine.Window(c.Window), PollInterval: c.PollInterval,
		Gate: c.Gate != nil, Policy: c.Policy != nil, Events: c.OnEvent != nil || c.Logger != nil,
	}
}

// startingThrottle returns the throttle to take a run up with.
func (c Config) startingThrottle(recorded throttle.Throttle) throttle.Throttle {
	t := c.Throttle
	if t.Default == (throttle.Rates{}) && len(t.Brokers) == 0 {
		t = recorded
	}
	if c.Policy != nil && min(t.Default.Out, t.Default.In) == 0 {
		t = engine.WithDefaultRate(t, c.Policy(throttle.Signal{}))
	}
	return t
}

func (c Config) propose(job journal.Job) engine.Proposal {
	return engine.Proposal{Job: job, Throttle: c.startingThrottle(throttle.Throttle{}), Accept: c.Accept, SkipStale: c.SkipStale}
}
