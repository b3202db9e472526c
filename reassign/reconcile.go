package reassign

import (
	"context"
	"errors"

	"github.com/kmove/kmove/internal/engine"
	"github.com/kmove/kmove/plan"
)

// Reconcile is for a program that may be restarted at any time. It resumes the
// unfinished run in the journal, if there is one; then it takes a [Snapshot],
// calls planner with it, and applies the plan. It stops at the first error.
// A run that had ended before the call is no obstacle, even if it failed or was
// cancelled.
//
// The status is that of the last run that the call worked on. A plan with
// nothing to do starts none, so the journal keeps the run that it has, and its
// rollback. If there was none to resume either, the status has Ended and not
// Started.
func (x *Runner) Reconcile(ctx context.Context, planner func(plan.Cluster) (plan.Plan, error)) (Status, error) {
	status, err := x.settle(ctx)
	if err != nil {
		return status, err
	}
	c, err := Snapshot(ctx, connection{x.driver})
	if err != nil {
		return status, err
	}
	p, err := planner(c)
	if err != nil {
		return status, err
	}
	// A drain that can move nothing must still fail for what it leaves behind.
	if p.Empty() && len(engine.StillOn(c, p.Drained)) == 0 {
		status.Ended = true
		return status, nil
	}
	return x.Apply(ctx, p)
}

// settle finishes the latest run. Of one that has ended it only restores the
// configs, and reports only what is still owed.
func (x *Runner) settle(ctx context.Context) (Status, error) {
	rec, err := x.record(ctx)
	unfinished := rec != nil && !rec.Ended
	owing := rec != nil && len(rec.Claims)+len(rec.Debts) > 0
	if err != nil || !unfinished && !owing {
		return Status{}, err
	}
	status, err := x.Resume(ctx)
	if unfinished || !status.Ended {
		return status, err
	}
	if errors.Is(err, ErrIncomplete) || errors.Is(err, ErrCancelled) {
		err = nil
	}
	return Status{Owed: status.Owed, Debts: status.Debts}, err
}
