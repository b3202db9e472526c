package main

import (
	"context"
	"errors"
	"slices"

	"github.com/kmove/kmove/plan"
	"github.com/kmove/kmove/plan/format"
	"github.com/kmove/kmove/reassign"
)

type planArg struct {
	Plan string `arg:"" help:"A plan, reassignment JSON or the stock tool's output; - is standard input."`
}

// readPlan reads a plan as it is, and imports any other file against the cluster.
func (at *site) readPlan(ctx context.Context, path string, allowStale bool) (plan.Plan, error) {
	f, err := at.con.read(path)
	if err != nil {
		return plan.Plan{}, err
	}
	// A journal knows its run by the plan, so that must not depend on how far the run has come.
	if f.Kind() == format.KindPlan || allowStale {
		if p, err := f.Plan(); !errors.Is(err, format.ErrWrongKind) {
			return p, err
		}
	}
	c, err := at.cluster(ctx)
	if err != nil {
		return plan.Plan{}, err
	}
	return f.Import(c)
}

type acceptFlag struct {
	Accept []plan.Risk `placeholder:"RISK" help:"Accept a risk that the plan lists, by its name."`
}

type applyCmd struct {
	planArg
	acceptFlag
	source
	runFlags
	startFlags
	Replace bool `help:"Run it in place of the journal's unfinished plan. Copies that are still useful go on, at the run's rate unless one is given."`
}

func (cmd *applyCmd) Run(ctx context.Context, con *console) error {
	at, err := cmd.open(con)
	if err != nil {
		return err
	}
	p, err := at.readPlan(ctx, cmd.Plan, cmd.SkipStale)
	if err != nil {
		return err
	}
	cfg, err := cmd.config(ctx, at, p)
	if cmd.Replace && errors.Is(err, errNoRate) {
		if run, unread := cmd.recorded(ctx, at); unread == nil && !run.Ended {
			err = nil // the run has a rate
		}
	}
	if err != nil {
		return err
	}
	cfg.Accept = cmd.Accept
	if !cmd.Replace {
		return cmd.apply(ctx, at, cfg, p)
	}
	return cmd.run(ctx, at, cfg, p, func(ctx context.Context, r *reassign.Runner) (reassign.Status, error) {
		switch status, err := r.Replace(ctx, p); {
		case errors.Is(err, reassign.ErrNoRun): // an empty plan, and no run for it to wind down
			return r.Apply(ctx, p)
		case err != nil:
			return status, err
		}
		return r.Resume(ctx)
	})
}

func (f runFlags) apply(ctx context.Context, at *site, cfg reassign.Config, p plan.Plan) error {
	return f.run(ctx, at, cfg, p, func(ctx context.Context, r *reassign.Runner) (reassign.Status, error) { return r.Apply(ctx, p) })
}

// run sums p up, and carries out the action that runs it.
func (f runFlags) run(ctx context.Context, at *site, cfg reassign.Config, p plan.Plan, act action) error {
	at.con.say("%v", p)
	if at.client != nil && !f.given() && slices.ContainsFunc(p.Changes, func(c plan.Change) bool { return c.Temporary }) {
		return wrongCall("the plan sheds followers, and 'kmove restore' needs a record of which; give --journal or --journal-topic")
	}
	return f.drive(ctx, at, cfg, "resume", act)
}
