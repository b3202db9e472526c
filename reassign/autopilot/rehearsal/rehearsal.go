// Package rehearsal plays a story to an autopilot on a cluster in memory, so that a
// month takes seconds. The real loop, planners and executor do the work; only the
// passes in which nothing can have changed are left out.
//
// It is apart from package autopilot so that a service does not link the simulator's
// test support.
package rehearsal

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/kmove/kmove/plan"
	"github.com/kmove/kmove/reassign"
	"github.com/kmove/kmove/reassign/autopilot"
	"github.com/kmove/kmove/reassign/reassigntest"
)

// Result is what a rehearsal came to.
type Result struct {
	// Start and End are its virtual times.
	Start, End time.Time
	// Cluster is the cluster as it ends up, and Status the autopilot's.
	Cluster plan.Cluster
	Status  autopilot.Status
	// BytesCopied is as [reassigntest.Cluster.BytesCopied] counts it.
	BytesCopied plan.Bytes
	// Decisions holds all that were news, in order.
	Decisions []autopilot.Decision
	// Events holds those of the story that happened, in order.
	Events []reassigntest.Event
	// Samples holds the brokers' loads over time: at the start, at the end, at each event
	// and decision, and at up to [EvenSamples] times between, or twelve times as often while a plan runs.
	Samples []Sample
}

// EvenSamples is how many samples are spread evenly over a rehearsal.
const EvenSamples = 360

// Sample is what the brokers carried at one time. A partition in mid-move counts where it is going.
type Sample struct {
	Time  time.Time
	Loads []plan.Load
	// Down lists the brokers that were offline.
	Down []int32
	// BytesCopied is the total so far.
	BytesCopied plan.Bytes
}

// Run plays the story to an autopilot for a time. Without a Store in cfg it uses one in
// memory, and without load sources the cluster's own figures. A test can make more happen
// than a story tells, through [reassigntest.Cluster.After].
func Run(ctx context.Context, kafka *reassigntest.Cluster, story reassigntest.Story, cfg autopilot.Config, length time.Duration) (_ Result, err error) {
	if length <= 0 {
		return Result{}, fmt.Errorf("%w: a rehearsal of %v; give a time above zero", plan.ErrInvalid, length)
	}
	if cfg.Store.Journal == nil && cfg.Store.State == nil {
		cfg.Store = autopilot.Store{Journal: new(reassigntest.Journal), State: new(reassigntest.Journal)}
	}
	if len(cfg.Meter.Sources) == 0 {
		cfg.Meter.Sources = []reassign.LoadSource{kafka}
	}
	cfg.PollInterval = cmp.Or(cfg.PollInterval, autopilot.DefaultInterval) // copies that are about to end are still looked at sooner
	r := &rehearsal{kafka: kafka, rules: cfg.Rules, Result: Result{Start: kafka.Now(), End: kafka.Now().Add(length)}}
	forward := cfg.OnDecision
	cfg.OnDecision = func(d autopilot.Decision) {
		if r.Decisions, r.news = append(r.Decisions, d), true; forward != nil {
			forward(d)
		}
	}
	pilot, err := autopilot.New(kafka, cfg)
	if err == nil {
		err = kafka.Play(story)
	}
	if err != nil {
		return Result{}, err
	}
	defer func() { err = errors.Join(err, pilot.Close()) }()
	r.coming = slices.SortedStableFunc(slices.Values(story.Events), func(a, b reassigntest.Event) int { return cmp.Compare(a.At, b.At) })
	if err := r.play(ctx, pilot); err != nil {
		return Result{}, err
	}
	r.Cluster, r.Status, r.BytesCopied = r.sample(), pilot.Status(), kafka.BytesCopied()
	return r.Result, nil
}

type rehearsal struct {
	Result
	kafka *reassigntest.Cluster
	rules plan.Rules
	// coming holds the events that have yet to happen.
	coming []reassigntest.Event
	// news says that something has happened since the last sample.
	news bool
}

func (r *rehearsal) play(ctx context.Context, pilot *autopilot.Pilot) error {
	r.sample()
	gap := r.End.Sub(r.Start) / EvenSamples
	for wait := time.Duration(0); ; {
		if err := r.kafka.Sleep(ctx, min(wait, r.End.Sub(r.kafka.Now()))); err != nil {
			return err
		}
		for len(r.coming) > 0 && !r.Start.Add(r.coming[0].At).After(r.kafka.Now()) {
			r.Events, r.coming, r.news = append(r.Events, r.coming[0]), r.coming[1:], true
		}
		if !r.kafka.Now().Before(r.End) {
			return nil
		}
		began := r.kafka.Now()
		quietUntil := began.Add(r.kafka.Quiet(r.End.Sub(began)))
		if _, err := pilot.Step(ctx); err != nil {
			return err
		}
		now := r.kafka.Now()
		if age := now.Sub(r.Samples[len(r.Samples)-1].Time); r.news || age >= gap || age >= gap/12 && pilot.Status().Run.Started {
			r.sample()
		}
		// Skip to the first pass that a timer or the story can give something new to see.
		var idle time.Duration
		if status := pilot.Status(); !status.Decision.Time.Before(began) {
			idle = r.kafka.Quiet(min(status.Until.Sub(now), quietUntil.Sub(now)))
		}
		wait = pilot.Skip(idle)
	}
}

func (r *rehearsal) sample() plan.Cluster {
	c := r.kafka.State()
	c.Rules = r.rules
	s := Sample{Time: r.kafka.Now(), Loads: c.Loads(), BytesCopied: r.kafka.BytesCopied()}
	for _, b := range c.Brokers {
		if b.Offline {
			s.Down = append(s.Down, b.ID)
		}
	}
	r.Samples, r.news = append(r.Samples, s), false
	return c
}
