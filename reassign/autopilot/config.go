package autopilot

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"time"

	"github.com/kmove/kmove/plan"
	"github.com/kmove/kmove/reassign"
	"github.com/kmove/kmove/throttle"
)

// Config says how a [Pilot] works. Only Store and Throttle are required, and a dry
// run needs neither.
type Config struct {
	Settings
	Store Store

	// Throttle, Policy, Window, Gate and PollInterval pace the runs, as in [reassign.Config].
	Throttle     throttle.Throttle
	Policy       throttle.Policy
	Window       reassign.Window
	Gate         func(context.Context, reassign.Health) error
	PollInterval time.Duration

	// Meter measures the load if [Settings.Balance] needs that. With no sources it
	// uses a [reassign.Sampler]. A measurement may take ten minutes at most.
	Meter reassign.LoadMeter
	// Interval is the time between two passes. Zero is [DefaultInterval].
	Interval time.Duration

	// DryRun says what would be done, and changes nothing. It starts from the stored
	// state, takes no lock and stores nothing, so it can run beside an autopilot that acts.
	DryRun bool
	// Approve, if set, sees each plan before it starts and must not change it. An error
	// refuses the plan, and its job backs off. Otherwise exactly that plan runs, or none
	// if it has gone stale meanwhile. Nothing else is decided until Approve returns.
	Approve func(context.Context, Decision, plan.Plan) error

	// OnDecision is told each decision that is news, and OnEvent the events of the
	// runs. They may call the Pilot's Status, Pause and Continue.
	OnDecision func(Decision)
	OnEvent    func(reassign.Event)
	// Logger receives both too. Nil logs nothing.
	Logger *slog.Logger
}

// DefaultInterval is the default of [Config.Interval].
const DefaultInterval = time.Minute

const (
	// lookLimit bounds a snapshot or a measurement, so that one which hangs cannot stop healing for good.
	lookLimit = 10 * time.Minute
	// stallLimit is how long a change may be stalled before its run gives up on it.
	stallLimit = 30 * time.Minute
)

// Validate returns a [SettingError] for each setting that is wrong, joined.
func (c Config) Validate() error {
	r := refusals{c.Settings.Validate()}
	r.duration("Interval", cmp.Or(c.Interval, DefaultInterval))
	r.unless(c.DryRun || c.Store.Journal != nil && c.Store.State != nil, "Store", "lacks a journal; use FileStore or TopicStore")
	rates, err := c.Throttle.Default, c.Throttle.Validate(plan.Plan{})
	r.unless(err == nil, "Throttle", "is wrong: %v", err)
	r.unless(c.DryRun || err != nil || rates.Disk > 0 && (c.Policy != nil || min(rates.Out, rates.In) > 0), "Throttle",
		"lacks a default rate; give one for every direction, as throttle.At does")
	r.unless(c.PollInterval >= 0, "PollInterval", "is negative")
	w := c.Window
	r.unless(min(w.Out, w.In, w.Total, w.Leaders, w.Disk, w.DiskBrokers) >= 0, "Window", "has a negative limit")
	for _, source := range c.Meter.Sources {
		sampler, _ := source.(reassign.Sampler)
		r.unless(source != nil, "Meter", "has a nil source")
		r.unless(sampler.Duration <= lookLimit/2, "Meter", "samples for %v; give %v at most, since nothing is healed meanwhile", sampler.Duration, lookLimit/2)
	}
	_, _, err = reassign.LoadMeter{CPU: c.Meter.CPU}.Measure(context.Background(), plan.Cluster{})
	r.unless(err == nil, "Meter", "is wrong: %v", err)
	return errors.Join(r...)
}
