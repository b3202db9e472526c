package main

import (
	"context"
	"errors"
	"fmt"

	"github.com/kmove/kmove/plan/relief"
	"github.com/kmove/kmove/reassign"
)

type restoreCmd struct {
	DryRun bool `help:"Print the plan, and do not run it."`
	homeFlags
	acceptFlag
	planner
	barredFlag
	runFlags
	startFlags
}

func (cmd *restoreCmd) Run(ctx context.Context, con *console) error {
	if !cmd.given() {
		return errNoJournal
	}
	at, c, err := cmd.look(ctx, con, false)
	if err != nil {
		return err
	}
	run, err := cmd.recorded(ctx, at)
	switch {
	case err != nil:
		return err
	case !run.Ended:
		return fmt.Errorf("the journal's run has not ended; %s", cmd.howToGoOn(ctx, at, "resume"))
	}
	p, err := relief.Restore(c, relief.RestoreOptions{
		Debts: run.Debts, Onto: cmd.Onto, Barred: cmd.Barred, MaxDiskFill: float64(cmd.MaxDiskFill), IgnoreRacks: cmd.IgnoreRacks,
	})
	if err == nil {
		p, err = cmd.place(con, c, p)
	}
	switch {
	case err != nil:
		return err
	case cmd.DryRun:
		return con.printPlan(p)
	case len(run.Debts) == 0: // a new run would take the last one's rollback with it
		con.say("the journal has no shed followers to restore")
		return con.print(statusJSON(reassign.Status{Ended: true}))
	}
	cfg, err := cmd.config(ctx, at, p)
	if err != nil {
		return err
	}
	cfg.Accept = cmd.Accept
	if err := cmd.apply(ctx, at, cfg, p); err != nil || len(p.Shortfalls) == 0 {
		return err
	}
	return errors.New("some followers are still shed, for the reasons listed as left undone")
}
