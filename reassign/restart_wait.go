package reassign

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/kmove/kmove/internal/admin"
	"github.com/kmove/kmove/plan"
	"github.com/kmove/kmove/plan/resilience"
)

// await calls try until it has nothing to wait for, and reports each new reason.
// A cluster that does not answer is one more reason to wait.
func (x *restarter) await(ctx context.Context, try func(context.Context) (waitFor string, err error)) error {
	for told := ""; ; {
		began := x.driver.Now()
		waitFor, err := try(ctx)
		if x.passing(err) && ctx.Err() == nil {
			waitFor, err = err.Error(), nil
		}
		if waitFor == "" || err != nil {
			return err
		}
		if waitFor != told {
			x.tell(EventGate, "waiting: %s", waitFor)
			told = waitFor
		}
		// A large cluster is slow to read, and is asked at most half of the time.
		if err := x.driver.Sleep(ctx, max(restartPoll, min(time.Minute, x.driver.Now().Sub(began)))); err != nil {
			return fmt.Errorf("%w, while waiting: %s", err, waitFor)
		}
	}
}

// passing reports whether a request to the cluster failed in a way that may not last.
func (x *restarter) passing(err error) bool {
	_, fromKafka := errors.AsType[*kerr.Error](err)
	return (fromKafka || errors.Is(err, ErrUnreachable)) && !admin.Refused(err) && !x.log.failed
}

// look takes a snapshot in which the brokers that do not answer are offline.
func (x *restarter) look(ctx context.Context) (plan.Cluster, error) {
	c, err := Snapshot(ctx, x.admin)
	if err != nil {
		return c, err
	}
	c.Rules = x.Rules
	var live []int32
	for _, b := range c.Brokers {
		if !b.Offline {
			live = append(live, b.ID)
		}
	}
	// Kafka forgets a stopped broker that holds no replica.
	for _, id := range x.log.start.Brokers {
		if _, listed := c.Broker(id); !listed && x.log.unfinished() {
			c.Brokers = append(c.Brokers, plan.Broker{ID: id, Offline: true})
		}
	}
	silent := x.silent(ctx, live)
	for i := range c.Brokers {
		b := &c.Brokers[i]
		b.Offline = b.Offline || slices.Contains(silent, b.ID)
	}
	return c, ctx.Err()
}

// silent returns those of the brokers that do not answer. One that has crashed is
// listed as live and in sync until its session ends, so the metadata is not enough.
func (x *restarter) silent(ctx context.Context, brokers []int32) []int32 {
	queries := make([]admin.DirQuery, len(brokers))
	for i, id := range brokers {
		queries[i].Broker = id
	}
	var out []int32
	for i, report := range x.driver.LogDirs(ctx, queries) {
		if report.Err != nil {
			out = append(out, brokers[i])
		}
	}
	return out
}

// unsafe says why the wave may not stop now, or returns "".
func (x *restarter) unsafe(c plan.Cluster, wave []int32) (string, error) {
	if slices.ContainsFunc(wave, func(id int32) bool { return slices.Contains(x.Waves.Apart, id) }) {
		for _, id := range x.Waves.Apart {
			if b, ok := c.Broker(id); (!ok || b.Offline) && !slices.Contains(wave, id) {
				return fmt.Sprintf("broker %d is down, and may not be down together with brokers %v", id, wave), nil
			}
		}
	}
	o, err := resilience.WhatIf(c, resilience.Failure{Brokers: wave})
	switch {
	case err != nil:
		return "", err
	case !x.AcceptUnprotected && len(o.Unprotected)+len(o.Hidden) > 0:
		return "", fmt.Errorf("%w: stopping brokers %v is %v", ErrRisk, wave, o.Impact)
	case !o.Avoidable().Safe():
		return fmt.Sprintf("stopping brokers %v is %v", wave, o.Avoidable()), nil
	case x.Waves.MinISR < 2:
		return "", nil
	}
	// The caller's own min ISR is worth waiting for, and no reason to refuse.
	c.Topics = maps.Clone(c.Topics)
	for name, t := range c.Topics {
		t.MinISR = max(t.MinISR, x.Waves.MinISR)
		c.Topics[name] = t
	}
	if o, err = resilience.WhatIf(c, resilience.Failure{Brokers: wave}); err != nil || o.Avoidable().Safe() {
		return "", err
	}
	return fmt.Sprintf("with a min ISR of %d, stopping brokers %v is %v", x.Waves.MinISR, wave, o.Avoidable()), nil
}

// awaitSync returns once the wave's brokers have been in sync for the time to settle.
func (x *restarter) awaitSync(ctx context.Context) error {
	settle := cmp.Or(x.Settle, DefaultSettle)
	var since time.Time
	return x.await(ctx, func(ctx context.Context) (string, error) {
		if waitFor, err := x.outOfSync(ctx); waitFor != "" || err != nil {
			since = time.Time{}
			return waitFor, err
		}
		if since.IsZero() {
			since = x.driver.Now()
		}
		if x.driver.Now().Sub(since) < settle {
			return fmt.Sprintf("brokers %v are in sync, and must stay so for %v", x.log.wave, settle), nil
		}
		return "", nil
	})
}

// outOfSync says what the wave's brokers still lack, or returns "".
func (x *restarter) outOfSync(ctx context.Context) (string, error) {
	wave := x.log.wave
	// A broker serves requests only once the controller has taken it back. Metadata
	// that is read after its answer therefore describes the new process.
	if silent := x.silent(ctx, wave); silent != nil {
		return fmt.Sprintf("brokers %v are not up yet", silent), nil
	}
	c, err := readPlacement(ctx, x.driver)
	if err != nil {
		return "", err
	}
	for _, id := range wave {
		if b, ok := c.Broker(id); !ok || b.Offline {
			return fmt.Sprintf("brokers %v are not up yet", []int32{id}), nil
		}
	}
	var behind resilience.Partitions
	for i := range c.Partitions {
		p := &c.Partitions[i]
		lags := func(id int32) bool {
			return slices.Contains(wave, id) && !p.InSync(id) && !slices.Contains(p.Adding, id) && !slices.Contains(p.Observers, id)
		}
		// Nothing can catch up with a partition whose leader was lost elsewhere.
		hopeless := p.CurrentLeader() == plan.NoLeader && !slices.Contains(wave, x.log.originalLeader(p.ID()))
		if slices.ContainsFunc(p.Replicas, lags) && !hopeless {
			behind = append(behind, p.ID())
		}
	}
	if behind != nil {
		return fmt.Sprintf("brokers %v are catching up on %v", wave, behind), nil
	}
	return "", nil
}
