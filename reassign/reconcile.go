package reassign

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/kmove/kmove/internal/engine"
	"github.com/kmove/kmove/internal/journal"
	"github.com/kmove/kmove/plan"
)

// Reconcile is for a program that may be restarted at any time. It resumes the
// unfinished run in the journal, if there is one; then it takes a [Snapshot],
// calls planner with it, and applies the plan. It stops at the first error.
// A run that had ended before the call is no obstacle, even if it failed or was
// cancelled. The planner's cluster has [Config.Rules].
//
// Reconcile does not wait for ever. After [Config.StallLimit] it gives up on the
// stalled changes, and calls planner again once the rest of the run has ended. If
// it has to give up on the same target twice, it stops with [ErrStalled].
//
// The status is that of the last run that the call worked on. A plan with
// nothing to do starts none, so the journal keeps the run that it has, and its
// rollback. If there was none to resume either, the status has Ended and not
// Started.
func (x *Runner) Reconcile(ctx context.Context, planner func(plan.Cluster) (plan.Plan, error)) (Status, error) {
	type target struct {
		partition plan.PartitionID
		replicas  string
	}
	givenUp := map[target]bool{}
	status, err := x.settle(ctx)
	if errors.Is(err, ErrStalled) && !errors.Is(err, ErrCancelled) {
		err = nil
	}
	if cfg, _, _ := x.state(); err == nil {
		// The planner must see the journal's own topics.
		err = prepare(ctx, cfg.Journal, plan.Plan{})
	}
	for err == nil {
		var c plan.Cluster
		var p plan.Plan
		if c, err = x.snapshotFor(ctx, nil, false); err == nil {
			p, err = planner(c)
		}
		// A drain that can move nothing must still fail for what it leaves behind.
		if err != nil || p.Empty() && len(engine.StillOn(c, p.Drained)) == 0 {
			status.Ended = status.Ended || err == nil
			break
		}
		status, err = x.drive(ctx, request{job: &journal.Job{Plan: p}, again: true, stallLimit: defaultStallLimit})
		if !errors.Is(err, ErrStalled) || errors.Is(err, ErrReplaced) || errors.Is(err, ErrCancelled) {
			break
		}
		targets := map[plan.PartitionID]plan.Placement{}
		for _, ch := range p.Changes {
			targets[ch.ID()] = ch.To
		}
		for _, m := range status.Moves {
			if t := (target{m.Partition, fmt.Sprint(targets[m.Partition].Replicas)}); m.GaveUp && !givenUp[t] {
				givenUp[t], err = true, nil
			}
		}
	}
	return status, err
}

const defaultStallLimit = 30 * time.Minute

// settle finishes the latest run. Of one that has ended it only restores the
// configs, and reports only what is still owed.
func (x *Runner) settle(ctx context.Context) (Status, error) {
	rec, err := x.record(ctx)
	unfinished := rec != nil && !rec.Ended
	owing := rec != nil && owes(rec)
	if err != nil || !unfinished && !owing {
		return Status{}, err
	}
	status, err := x.drive(ctx, request{stallLimit: defaultStallLimit})
	if unfinished || !status.Ended {
		return status, err
	}
	if errors.Is(err, ErrIncomplete) || errors.Is(err, ErrCancelled) || errors.Is(err, ErrJournalGone) {
		err = nil
	}
	return Status{Owed: status.Owed, Debts: status.Debts}, err
}
