package reassign

import (
	"cmp"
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
	// Adaptive, if set, is the policy [throttle.Adaptive] as values, which a
	// journal can hold. A resumed run keeps it, unless it is given a Policy or a
	// default rate between brokers.
	Adaptive RateRange
	// Window limits what is in flight. In a resumed run, a zero field stays as it was.
	Window Window

	// Journal lets another process finish the run. Without one, the earlier
	// values of the configs that a run changes die with the process.
	Journal Journal
	// Accept names the risks that plans may run.
	Accept []plan.Risk
	// SkipStale skips partitions that were changed or deleted since the plan
	// was made, where otherwise the whole plan is refused.
	SkipStale bool
	// Rules are obeyed beside those that a plan records: a plan that breaks
	// either is refused. [Runner.Reconcile] hands them to its planner.
	Rules plan.Rules
	// StallLimit is how long a change may be stalled before the run gives up on
	// it: it is reverted, and fails with [ErrStalled]. Zero means 30 minutes in
	// [Runner.Reconcile], and for ever in other calls. Negative means for ever.
	// The time counts from when this process first saw the stall.
	StallLimit time.Duration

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
	// Runner may call only Poll, Pause, Continue and SetThrottle.
	OnEvent  func(Event)
	OnStatus func(Status)
	// Logger receives the events too. Nil logs nothing.
	Logger *slog.Logger
}

// RateRange is the floor and the cap of an adaptive rate.
type RateRange struct{ Floor, Cap throttle.Rate }

// Window limits what is in flight. A zero field takes its default. A copy that
// is stalled gives up its place, and does not queue for it again.
type Window struct {
	// Out and In are the partitions that a broker sends and receives at once: 8.
	// The default doubles, up to 64, while that many copies do not reach the
	// broker's rate and the cluster is healthy.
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
	if a := c.Adaptive; a != (RateRange{}) && (a.Floor <= 0 || a.Cap < a.Floor || a.Cap == throttle.Unlimited || c.Policy != nil) {
		return fmt.Errorf("%w: an adaptive rate needs a floor above zero, a limited cap no lower than that, and no Policy beside it", plan.ErrInvalid)
	}
	for _, risk := range c.Accept {
		if err := new(plan.Risk).UnmarshalText([]byte(risk)); err != nil {
			return err
		}
	}
	return cmp.Or(c.Throttle.Validate(plan.Plan{}), c.Rules.Validate())
}

// filled returns c with what it leaves open taken from the record of the run that
// it continues, if there is one, and with its policy and starting rate worked out.
func (c Config) filled(rec *journal.Record) Config {
	if rec != nil {
		w, was := &c.Window, rec.Pace.Window
		w.Out, w.In, w.Total = cmp.Or(w.Out, was.Out), cmp.Or(w.In, was.In), cmp.Or(w.Total, was.Total)
		w.Leaders, w.Disk, w.DiskBrokers = cmp.Or(w.Leaders, was.Leaders), cmp.Or(w.Disk, was.Disk), cmp.Or(w.DiskBrokers, was.DiskBrokers)
		if d := c.Throttle.Default; c.Policy == nil && max(d.Out, d.In) == 0 {
			c.Adaptive = cmp.Or(c.Adaptive, RateRange{rec.Pace.Floor, rec.Pace.Cap})
		}
		if c.Throttle.Default == (throttle.Rates{}) && len(c.Throttle.Brokers) == 0 {
			c.Throttle = rec.Throttle
		}
	}
	if c.Adaptive != (RateRange{}) {
		c.Policy = throttle.Adaptive(c.Adaptive.Floor, c.Adaptive.Cap)
	}
	if d := c.Throttle.Default; c.Policy != nil && min(d.Out, d.In) == 0 {
		c.Throttle = engine.WithDefaultRate(c.Throttle, c.Policy(throttle.Signal{}))
	}
	return c
}

func (c Config) pace() journal.Pace {
	return journal.Pace{Window: journal.Window(c.Window), Floor: c.Adaptive.Floor, Cap: c.Adaptive.Cap}
}

func (c Config) options() engine.Options {
	return engine.Options{PollInterval: c.PollInterval, Gate: c.Gate != nil, Policy: c.Policy != nil, Events: c.OnEvent != nil || c.Logger != nil}
}

func (c Config) propose(job journal.Job, now time.Time) engine.Proposal {
	return engine.Proposal{Job: job, Throttle: c.Throttle, Pace: c.pace(), Now: now, Accept: c.Accept, SkipStale: c.SkipStale}
}
