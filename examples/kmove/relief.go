package main

import (
	"context"
	"slices"
	"time"

	"github.com/kmove/kmove/plan"
	"github.com/kmove/kmove/plan/format"
	"github.com/kmove/kmove/plan/relief"
	"github.com/kmove/kmove/reassign"
	"github.com/kmove/kmove/throttle"
)

// offsets returns how far consumer groups have read, which only a live cluster knows.
func (at *site) offsets(ctx context.Context, c plan.Cluster, topics ...string) (map[plan.PartitionID]plan.Offsets, error) {
	if at.client == nil {
		return nil, nil
	}
	return reassign.ReadOffsets(ctx, reassign.Kafka(at.client), c, topics...)
}

// byFlag names the load that makes a broker hot.
type byFlag struct {
	By plan.Aim `placeholder:"traffic|egress|cpu|bytes" help:"The load to go by (default: traffic, which is bytes in and out together). cpu needs --prometheus, or a snapshot that has it."`
}

func (f byFlag) load() (plan.Aim, error) {
	if f.By != 0 && !slices.ContainsFunc(plan.Resources(), func(r plan.Resource) bool { return r.Aim == f.By }) {
		return 0, wrongCallf("--by takes one of %v", plan.LoadAims())
	}
	return f.By, nil
}

type relieveCmd struct {
	Hot      brokers     `required:"" placeholder:"2,5" help:"The brokers to take load off."`
	Onto     brokers     `placeholder:"7,8" help:"The brokers that may receive replicas (default: all others)."`
	Reduce   fraction    `placeholder:"0.3" help:"The share of its load that each hot broker should lose (default: down to the average)."`
	Only     *string     `xor:"measures" enum:"leaders,moves" placeholder:"leaders|moves" help:"Use this one measure."`
	Accept   []plan.Risk `xor:"measures" placeholder:"RISK" help:"Also use measures that run this risk, if the others are not enough. 'kmove apply' asks again."`
	CutTime  period      `placeholder:"1h" help:"Cut retention to this time while partitions move: if nothing else is enough, or always with --only moves."`
	CutSize  size        `placeholder:"SIZE" help:"The same by size, per partition."`
	Throttle rate        `placeholder:"RATE" help:"The rate that copies will run under, to predict the time to first relief."`
	byFlag
	scopeFlags
	racksFlag
	planner
	copyBudget
	leaderBudget
	ceilingFlag
}

func (cmd *relieveCmd) Run(ctx context.Context, con *console) error {
	by, err := cmd.load()
	if err != nil {
		return err
	}
	at, c, err := cmd.look(ctx, con, by != plan.ByBytes)
	if err != nil {
		return err
	}
	opts := relief.Options{
		By: by, Hot: cmd.Hot, Onto: cmd.Onto, Topics: cmd.scope(), Reduce: float64(cmd.Reduce), Budget: cmd.budget(cmd.leaderBudget),
		Accept: cmd.Accept, Rate: throttle.Rate(cmd.Throttle), MaxDiskFill: float64(cmd.MaxDiskFill), IgnoreRacks: cmd.IgnoreRacks,
		Cut: plan.Retention{
			Time: plan.Optional[time.Duration]{Value: time.Duration(cmd.CutTime), Known: cmd.CutTime > 0},
			Size: plan.Optional[plan.Bytes](cmd.CutSize),
		},
	}
	if opts.Cut != (plan.Retention{}) {
		opts.Accept = append(opts.Accept, plan.RiskRetentionCut)
		if opts.Offsets, err = at.offsets(ctx, c); err != nil {
			return err
		}
	}
	outcome, err := cmd.relieve(c, opts)
	if err != nil {
		return err
	}
	if outcome.Plan, err = cmd.place(con, c, outcome.Plan); err != nil {
		return err
	}
	if err := format.WritePlan(con.stdout, outcome.Plan); err != nil {
		return err
	}
	con.say("%v", outcome)
	return nil
}

func (cmd *relieveCmd) relieve(c plan.Cluster, o relief.Options) (relief.Outcome, error) {
	var (
		p   plan.Plan
		err error
	)
	switch {
	case cmd.Only == nil:
		return relief.Relieve(c, o)
	case *cmd.Only == "leaders":
		p, err = relief.ShiftLeaders(c, relief.ShiftOptions{By: o.By, Hot: o.Hot, Topics: o.Topics, Reduce: o.Reduce, Budget: o.Budget})
	default:
		p, err = relief.Move(c, relief.MoveOptions{
			By: o.By, Hot: o.Hot, Onto: o.Onto, Topics: o.Topics, Reduce: o.Reduce, Budget: o.Budget,
			Cut: o.Cut, Offsets: o.Offsets, MaxDiskFill: o.MaxDiskFill, IgnoreRacks: o.IgnoreRacks,
		})
	}
	if err != nil {
		return relief.Outcome{}, err
	}
	return relief.PredictBy(c, p, o.Rate, o.By)
}

type addPartitionsCmd struct {
	Topic name     `required:"" placeholder:"NAME" help:"The topic to grow."`
	Share fraction `required:"" placeholder:"0.5" help:"The part of its new traffic that the new partitions get; 0.5 doubles them."`
	homeFlags
	sampledSource
}

func (cmd *addPartitionsCmd) Run(ctx context.Context, con *console) error {
	if cmd.Share == 1 {
		return wrongCall("--share must be below 1, since the old partitions go on being written to")
	}
	return cmd.print(ctx, con, false, func(_ *site, c plan.Cluster) (plan.Plan, error) {
		return cmd.grow(c, string(cmd.Topic), float64(cmd.Share))
	})
}

// homeFlags say where new partitions or restored replicas may go.
type homeFlags struct {
	Onto brokers `placeholder:"7,8" help:"The brokers to use (default: all, where there is room)."`
	racksFlag
	ceilingFlag
}

func (f homeFlags) grow(c plan.Cluster, topic string, share float64) (plan.Plan, error) {
	return relief.AddPartitions(c, relief.AddOptions{
		Topic: topic, Share: share, Onto: f.Onto, MaxDiskFill: float64(f.MaxDiskFill), IgnoreRacks: f.IgnoreRacks,
	})
}

type shedCmd struct {
	Hot    brokers  `required:"" placeholder:"2,5" help:"The brokers that stop following."`
	Reduce fraction `placeholder:"0.3" help:"The share of its load that each should lose (default: shed every follower that may go)."`
	Single bool     `help:"Go down to a single replica, and not just to min ISR."`
	byFlag
	scopeFlags
	sampledSource
}

func (cmd *shedCmd) Run(ctx context.Context, con *console) error {
	by, err := cmd.load()
	if err != nil {
		return err
	}
	return cmd.print(ctx, con, cmd.Reduce > 0 && by != plan.ByBytes, func(_ *site, c plan.Cluster) (plan.Plan, error) {
		return relief.Shed(c, relief.ShedOptions{By: by, Hot: cmd.Hot, Topics: cmd.scope(), Reduce: float64(cmd.Reduce), Single: cmd.Single})
	})
}

type recreateCmd struct {
	Topic      name  `required:"" placeholder:"NAME" help:"The topic to delete and create again."`
	Partitions count `placeholder:"N" help:"Its partitions afterwards (default: as now)."`
	Factor     count `placeholder:"N" help:"Its replication factor afterwards (default: as now)."`
	homeFlags
	sampledSource
}

func (cmd *recreateCmd) Run(ctx context.Context, con *console) error {
	return cmd.print(ctx, con, false, func(at *site, c plan.Cluster) (plan.Plan, error) {
		offsets, err := at.offsets(ctx, c, string(cmd.Topic))
		if err != nil {
			return plan.Plan{}, err
		}
		return relief.Recreate(c, relief.RecreateOptions{
			Topic: string(cmd.Topic), Partitions: int(cmd.Partitions), Factor: int(cmd.Factor), Offsets: offsets,
			Onto: cmd.Onto, MaxDiskFill: float64(cmd.MaxDiskFill), IgnoreRacks: cmd.IgnoreRacks,
		})
	})
}

type uncleanElectionCmd struct {
	scopeFlags
	source
}

func (cmd *uncleanElectionCmd) Run(ctx context.Context, con *console) error {
	return cmd.print(ctx, con, func(_ *site, c plan.Cluster) (plan.Plan, error) {
		return relief.ElectUnclean(c, relief.UncleanOptions{Topics: cmd.scope()})
	})
}
