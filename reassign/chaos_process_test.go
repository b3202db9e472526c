package reassign_test

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/kmove/kmove/plan"
	"github.com/kmove/kmove/reassign"
	"github.com/kmove/kmove/reassign/reassigntest"
	"github.com/kmove/kmove/throttle"
)

const chaosLease = 10 * time.Second

// process is one life of the program that runs the plan.
type process struct {
	journal *mortalJournal
	stop    func()
	// pauses counts its pauses, and overtaken says that another process ran during one.
	pauses    int
	overtaken bool
}

func (p *process) kill() {
	p.journal.dead = true
	p.stop()
}

// live runs a process until it returns, or until it is killed: by chance, or
// after limit if that is not zero.
func (c *chaos) live(limit time.Duration) (*process, reassign.Status, error) {
	ctx, stop := context.WithCancel(c.t.Context())
	defer stop()
	p, paused := &process{journal: &mortalJournal{Journal: c.journal}, stop: stop}, c.running
	p.journal.around = func() { c.disturb(p, paused == nil) }
	defer func(around func()) { c.running, c.referee.around = paused, around }(c.referee.around)
	if c.running, c.referee.around = p, p.journal.around; limit > 0 {
		c.After(limit, p.kill)
	}

	c.referee.log("new process")
	var x *reassign.Runner
	cfg := c.cfg
	cfg.Journal, cfg.OnEvent, cfg.SkipStale = p.journal, c.referee.onEvent, true
	cfg.Throttle = throttle.At(throttle.Rate(8+c.rnd.IntN(4)) * throttle.MiBps)
	cfg.OnStatus = func(s reassign.Status) {
		if c.referee.afterPass(); !s.Ended && !p.overtaken {
			c.replace(ctx, x)
		}
	}
	x = reassign.New(c.referee, cfg)
	defer func() { _ = x.Close() }() // a dead process cannot write
	switch entries, _ := c.journal.Read(ctx); {
	case len(entries) == 0:
		s, err := x.Apply(ctx, c.plan)
		return p, s, err
	case c.cancel:
		if s, err := x.Cancel(ctx, c.recorded().Plan); !errors.Is(err, reassign.ErrIncomplete) {
			return p, s, err
		}
	case c.next != nil && !c.recorded().Ended:
		c.replace(ctx, x)
	}
	s, err := x.Resume(ctx)
	return p, s, err
}

func (c *chaos) recorded() reassign.Run {
	run, err := reassign.ReadJournal(c.t.Context(), c.journal)
	c.must(err)
	return run
}

// disturb is called before and after each write, to the journal or the cluster.
func (c *chaos) disturb(p *process, mayPause bool) {
	switch {
	case c.Elapsed() >= c.calm || p.journal.dead:
	case c.chance(c.mortal):
		p.kill()
	case mayPause && !p.overtaken && c.chance(c.sleepy):
		c.pause(p)
	}
}

// pause freezes a process for up to a quarter of an hour, in which another may
// take its lock. No client can stop a request that it has handed to the kernel,
// so one may then still arrive.
func (c *chaos) pause(p *process) {
	d := c.within([]time.Duration{chaosLease, time.Minute, 15 * time.Minute}[c.rnd.IntN(3)])
	c.referee.log("pause", d)
	c.paused = true
	defer func() { c.paused = false }()
	c.journal.Freeze()
	c.Advance(d)
	if p.pauses++; d > chaosLease && c.chance(0.6) {
		p.overtaken = true
		_, _, _ = c.live(1 + c.within(storm)) // the last process is judged
		c.referee.late = c.leaky
	}
	// A runner acts on a look that is half a minute old, or older if passes are slow.
	c.referee.outdated = d < 31*time.Second || p.pauses > 1
}

// replace gives the run the plan that is due, if one is. A refusal is tried again.
func (c *chaos) replace(ctx context.Context, x *reassign.Runner) {
	next := c.next
	if next == nil || c.cancel || c.Elapsed() >= c.calm {
		return
	}
	c.next = nil
	c.referee.propose(*next)
	if _, err := x.Replace(ctx, *next); err != nil && c.next == nil && c.chance(0.7) {
		c.next = next
	}
}

// scheduleReplacements has new plans made at random times: an empty one, one made
// from the cluster as it was at first, or one that redirects the moves in flight.
func (c *chaos) scheduleReplacements() {
	for range 1 + c.rnd.IntN(3) {
		c.After(c.within(storm/2), func() {
			var p plan.Plan
			switch c.rnd.IntN(7) {
			case 0:
			case 1, 2, 3:
				p = c.revision()
			default:
				p = c.redirection()
			}
			if c.next = &p; c.running != nil && c.chance(0.5) {
				c.running.kill()
			}
		})
	}
}

// revision returns a plan that has some of the first plan's changes.
func (c *chaos) revision() plan.Plan {
	p := c.planFrom(c.referee.start)
	for _, old := range c.plan.Changes {
		if i := slices.IndexFunc(p.Changes, func(ch plan.Change) bool { return ch.ID() == old.ID() }); i >= 0 && c.chance(0.3) {
			p.Changes[i] = old
		}
	}
	return p
}

func (c *chaos) redirection() plan.Plan {
	state := c.State()
	settled := state.Clone()
	for i, p := range state.Partitions {
		if from := p.From(); p.Moving() {
			settled.Partitions[i] = plan.Partition{Topic: p.Topic, Partition: p.Partition, Replicas: from.Replicas, Dirs: from.Dirs, Size: p.Size}
		}
		settled.Partitions[i].FutureDirs = nil
	}
	for i := range settled.Brokers {
		settled.Brokers[i].Offline = false
	}
	p := c.planFrom(settled)
	for _, now := range state.Partitions {
		i := slices.IndexFunc(p.Changes, func(ch plan.Change) bool { return ch.ID() == now.ID() })
		if i < 0 && now.Moving() && c.chance(0.5) { // it only cancels
			i, p.Changes = len(p.Changes), append(p.Changes, plan.Change{Topic: now.Topic, Partition: now.Partition, From: now.From(), To: now.From()})
		}
		if i >= 0 && now.Moving() {
			p.Changes[i].Replaces = plan.Placement{Replicas: now.To().Replicas}
		}
	}
	p.Changes = slices.DeleteFunc(p.Changes, func(ch plan.Change) bool { return slices.Equal(ch.Replaces.Replicas, ch.To.Replicas) })
	return p
}

func (c *chaos) run() {
	c.brew()
	c.calm = c.Elapsed() + storm
	flaky := c.rnd.Float64() * 0.15 * float64(c.rnd.IntN(2))
	c.mortal, c.sleepy = c.rnd.Float64()*0.15, c.rnd.Float64()*0.05*float64(c.rnd.IntN(2))
	c.fault = func(reassigntest.Request) reassigntest.Fault {
		if c.Elapsed() < c.calm && c.chance(flaky) {
			return []reassigntest.Fault{reassigntest.Drop, reassigntest.LoseReply, reassigntest.Partial}[c.rnd.IntN(3)]
		}
		return reassigntest.NoFault
	}
	if c.chance(0.3) {
		c.After(c.within(storm), func() {
			if c.cancel, c.referee.cancelled = true, true; c.running != nil {
				c.running.kill()
			}
		})
	}
	// Nothing can make a late request harmless once the plan has changed.
	if c.leaky = c.chance(0.3); !c.leaky && c.chance(0.8) {
		c.scheduleReplacements()
	}
	if c.referee.impatient = c.chance(0.25); c.referee.impatient {
		c.cfg.StallLimit = time.Second + c.within(20*time.Second)
	}
	for range 5000 {
		born := c.Elapsed()
		p, s, err := c.live(0)
		if born >= c.calm || c.Elapsed() >= c.calm+time.Minute && !p.journal.dead && p.pauses == 0 {
			c.referee.judge(s, err)
			return
		}
		c.Advance(c.within(10 * time.Second))
	}
	c.t.Fatal("the run does not end")
}
