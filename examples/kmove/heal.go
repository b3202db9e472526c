package main

import (
	"context"

	"github.com/kmove/kmove/plan"
)

type healCmd struct {
	Brokers brokers `placeholder:"4,5" help:"Heal only what these brokers have lost. With --redirect, also cancel the copies off them if they are back in sync."`
	Dirs    dirs    `placeholder:"4:/data2/kafka" help:"Heal only what was in these log dirs."`
	scopeFlags
	racksFlag
	redirectFlag
	planner
	ceilingFlag
	barredFlag
}

func (cmd *healCmd) Run(ctx context.Context, con *console) error {
	opts := plan.HealOptions{
		Brokers: cmd.Brokers, Dirs: map[int32][]string{}, Topics: cmd.scope(),
		Barred: cmd.Barred, MaxDiskFill: float64(cmd.MaxDiskFill), IgnoreRacks: cmd.IgnoreRacks, Redirect: cmd.Redirect,
	}
	for _, dir := range cmd.Dirs {
		opts.Dirs[dir.Broker] = append(opts.Dirs[dir.Broker], dir.Path)
	}
	return cmd.printPlaced(ctx, con, false, func(c plan.Cluster) (plan.Plan, error) { return plan.Heal(c, opts) })
}

type repairCmd struct {
	scopeFlags
	partialFlag
	racksFlag
	redirectFlag
	planner
	ceilingFlag
	barredFlag
}

func (cmd *repairCmd) Run(ctx context.Context, con *console) error {
	return cmd.printPlaced(ctx, con, false, func(c plan.Cluster) (plan.Plan, error) {
		if c.Rules.Empty() {
			con.say("no rules are given; name a file with --rules")
		}
		return plan.Repair(c, plan.RepairOptions{
			Topics: cmd.scope(), Barred: cmd.Barred, MaxDiskFill: float64(cmd.MaxDiskFill), IgnoreRacks: cmd.IgnoreRacks,
			Redirect: cmd.Redirect, Partial: cmd.Partial,
		})
	})
}
