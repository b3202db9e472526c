package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/kmove/kmove/leader"
	"github.com/kmove/kmove/logdir"
	"github.com/kmove/kmove/plan"
)

type planCmds struct {
	Rebalance rebalanceCmd `cmd:"" help:"Even out the brokers, copying the least."`
	Drain     drainCmd     `cmd:"" help:"Empty brokers, live or dead."`
	Heal      healCmd      `cmd:"" help:"Replace the replicas on offline brokers and offline log dirs."`
	Repair    repairCmd    `cmd:"" help:"Mend what breaks the rules, and balance nothing."`
	Replace   replaceCmd   `cmd:"" help:"Hand each broker's replicas to its successor."`
	Replicas  replicasCmd  `cmd:"" help:"Raise or lower the replication factor."`
	Leaders   leadersCmd   `cmd:"" help:"Even out leaders, or take them off brokers, copying nothing."`
	Disks     disksCmd     `cmd:"" help:"Even out each broker's disks, or empty some."`
	Import    importCmd    `cmd:"" help:"Check a hand-written or stock file, and make it a plan."`

	Relieve         relieveCmd         `cmd:"" group:"Relief" help:"Take load off hot brokers, by the least harmful measures."`
	AddPartitions   addPartitionsCmd   `cmd:"" group:"Relief" help:"Send a share of a topic's traffic to new partitions on chosen brokers."`
	Shed            shedCmd            `cmd:"" group:"Relief" help:"Drop followers from hot brokers until 'kmove restore'."`
	Recreate        recreateCmd        `cmd:"" group:"Relief" help:"Delete a topic with its records, and create it again over all brokers."`
	UncleanElection uncleanElectionCmd `cmd:"" group:"Relief" help:"Give leaderless partitions any live replica as leader, which may lose records."`
}

type scopeFlags struct {
	Topics        names `placeholder:"a,b*" help:"Change only these topics, by name or pattern. The others still count as load."`
	ExcludeTopics names `placeholder:"a,b*" help:"Leave these topics alone."`
}

func (f scopeFlags) scope() plan.Scope {
	return plan.Scope{Include: f.Topics, Exclude: f.ExcludeTopics}
}

type copyBudget struct {
	MaxBytes size  `group:"Limits" placeholder:"SIZE" help:"Copy at most this much."`
	MaxMoves limit `group:"Limits" placeholder:"N" help:"Copy at most this many replicas."`
}

func (f copyBudget) budget(leaders leaderBudget) plan.Budget {
	return plan.Budget{
		Bytes:         plan.Optional[plan.Bytes](f.MaxBytes),
		Moves:         plan.Optional[int](f.MaxMoves),
		LeaderChanges: plan.Optional[int](leaders.MaxLeaderChanges),
	}
}

type leaderBudget struct {
	MaxLeaderChanges limit `group:"Limits" placeholder:"N" help:"Change at most this many leaders."`
}

type ceilingFlag struct {
	MaxDiskFill fraction `group:"Limits" placeholder:"0.85" help:"Fill no disk beyond this share. Without it, plans stay under 0.85 where they can, and warn where they cannot."`
}

type toleranceFlag struct {
	Tolerance fraction `placeholder:"0.05" help:"How far a load may lie from an even share (default: 0.05)."`
}

type barredFlag struct {
	Barred brokers `group:"Limits" placeholder:"4,5" help:"Give these brokers no new replica."`
}

type racksFlag struct {
	IgnoreRacks bool `help:"Plan as if no broker had a rack."`
}

type redirectFlag struct {
	Redirect bool `help:"Let the plan cancel moves in flight, or give them other targets. Run it with 'kmove apply --replace'."`
}

type partialFlag struct {
	Partial bool `help:"Do all that can be done and list the rest, where too few brokers or the rules would fail the plan."`
}

// needsLoad reports whether the aims need more than a snapshot has without measuring.
func needsLoad(aims plan.Aim) bool { return aims&(plan.ByTraffic|plan.ByEgress|plan.ByCPU) != 0 }

// planner holds what the commands that bring replicas to brokers have in common.
type planner struct {
	sampledSource
	AnyDisk bool `help:"Leave the disk of each arriving replica to Kafka, which goes by count and not by size."`
}

// planning makes a plan for a cluster.
type planning func(*site, plan.Cluster) (plan.Plan, error)

// print plans for the source's cluster, and prints the plan.
func (s source) print(ctx context.Context, con *console, planFor planning) error {
	return sampledSource{source: s}.print(ctx, con, false, planFor)
}

func (s sampledSource) print(ctx context.Context, con *console, measure bool, planFor planning) error {
	at, c, err := s.look(ctx, con, measure)
	if err != nil {
		return err
	}
	con.sayUnmatched(c)
	p, err := planFor(at, c)
	if err != nil {
		return err
	}
	if p.MaxDiskFill > 0 && !slices.ContainsFunc(c.Brokers, func(b plan.Broker) bool { return b.Capacity().Known }) {
		con.say("the source gives no disk's size, so planning could not apply --max-disk-fill")
	}
	return con.printPlan(p)
}

// printPlaced is print with a disk for every arriving replica.
func (f planner) printPlaced(ctx context.Context, con *console, measure bool, planFor func(plan.Cluster) (plan.Plan, error)) error {
	return f.print(ctx, con, measure, func(_ *site, c plan.Cluster) (plan.Plan, error) {
		p, err := planFor(c)
		if err != nil {
			return p, err
		}
		return f.place(con, c, p)
	})
}

// place chooses the disks that p leaves open, as an imported plan may, if the
// cluster's disks are known.
func (f planner) place(con *console, c plan.Cluster, p plan.Plan) (plan.Plan, error) {
	hasChoice := func(b plan.Broker) bool { return len(b.LogDirs) > 1 }
	if f.AnyDisk {
		return p.AnyDisk(), nil
	}
	if !slices.ContainsFunc(c.Brokers, hasChoice) || p.Cost().Moves == 0 {
		return p, nil
	}
	switch placed, err := logdir.Place(c, p); {
	case errors.Is(err, plan.ErrMissingData):
		con.say("some sizes or dirs are unknown, so Kafka will choose the disks of arriving replicas")
		return p, nil
	case err != nil:
		return p, fmt.Errorf("choosing disks, which --any-disk leaves to Kafka: %w", err)
	default:
		return placed, nil
	}
}

// then returns the net effect of p and of what next plans for the cluster after it.
func then(c plan.Cluster, p plan.Plan, next func(plan.Cluster) (plan.Plan, error)) (plan.Plan, error) {
	q, err := next(c.After(p))
	if err != nil {
		return plan.Plan{}, err
	}
	return p.Then(q)
}

type rebalanceCmd struct {
	Brokers brokers  `placeholder:"1,2,3" help:"The brokers that may hold the topics afterwards (default: all)."`
	Balance plan.Aim `placeholder:"count,topics,bytes,traffic,egress,cpu,failover" help:"What to even out (default: count,topics, and bytes if sizes are known; with --topics, those topics' own replicas and leaders)."`
	toleranceFlag
	scopeFlags
	racksFlag
	redirectFlag
	planner
	copyBudget
	leaderBudget
	ceilingFlag
	barredFlag
}

func (cmd *rebalanceCmd) Run(ctx context.Context, con *console) error {
	return cmd.printPlaced(ctx, con, needsLoad(cmd.Balance), func(c plan.Cluster) (plan.Plan, error) {
		return plan.Generate(c, plan.Options{
			Brokers:     cmd.Brokers,
			Topics:      cmd.scope(),
			Balance:     cmd.Balance,
			Tolerance:   float64(cmd.Tolerance),
			Budget:      cmd.budget(cmd.leaderBudget),
			Barred:      cmd.Barred,
			MaxDiskFill: float64(cmd.MaxDiskFill),
			IgnoreRacks: cmd.IgnoreRacks,
			Redirect:    cmd.Redirect,
		})
	})
}

type drainCmd struct {
	Remove brokers `required:"" placeholder:"4,5" help:"The brokers to empty."`
	scopeFlags
	partialFlag
	racksFlag
	redirectFlag
	planner
	ceilingFlag
	barredFlag
}

func (cmd *drainCmd) Run(ctx context.Context, con *console) error {
	return cmd.printPlaced(ctx, con, false, func(c plan.Cluster) (plan.Plan, error) {
		return plan.Drain(c, plan.DrainOptions{
			Brokers: cmd.Remove, Barred: cmd.Barred, MaxDiskFill: float64(cmd.MaxDiskFill), IgnoreRacks: cmd.IgnoreRacks,
			Topics: cmd.scope(), Partial: cmd.Partial, Redirect: cmd.Redirect,
		})
	})
}

type replaceCmd struct {
	Map successors `required:"" placeholder:"4:7,5:8" help:"Each broker to empty, and its successor."`
	racksFlag
	redirectFlag
	planner
	ceilingFlag
}

func (cmd *replaceCmd) Run(ctx context.Context, con *console) error {
	return cmd.printPlaced(ctx, con, false, func(c plan.Cluster) (plan.Plan, error) {
		return plan.Replace(c, plan.ReplaceOptions{
			Successors: cmd.Map, MaxDiskFill: float64(cmd.MaxDiskFill), IgnoreRacks: cmd.IgnoreRacks, Redirect: cmd.Redirect,
		})
	})
}

type replicasCmd struct {
	Factor count `required:"" placeholder:"3" help:"The replication factor to end with."`
	scopeFlags
	racksFlag
	redirectFlag
	planner
	ceilingFlag
	barredFlag
}

func (cmd *replicasCmd) Run(ctx context.Context, con *console) error {
	opts := plan.ReplicaOptions{
		Factor: int(cmd.Factor), Topics: cmd.scope(), Barred: cmd.Barred, MaxDiskFill: float64(cmd.MaxDiskFill), IgnoreRacks: cmd.IgnoreRacks,
		Redirect: cmd.Redirect,
	}
	return cmd.printPlaced(ctx, con, false, func(c plan.Cluster) (plan.Plan, error) { return plan.SetReplicas(c, opts) })
}

type leadersCmd struct {
	Balance plan.Aim `placeholder:"count,topics,traffic,egress,cpu,failover" help:"What to even out (default: count,topics; with --demote, nothing else)."`
	Demote  brokers  `placeholder:"4,5" help:"Take leadership off these brokers."`
	toleranceFlag
	scopeFlags
	sampledSource
	leaderBudget
}

func (cmd *leadersCmd) Run(ctx context.Context, con *console) error {
	switch {
	case cmd.Balance.Has(plan.ByBytes):
		return wrongCall("--balance: no change of leader moves bytes; use traffic, or 'kmove plan rebalance'")
	case cmd.Demote != nil && cmd.MaxLeaderChanges.Known:
		return wrongCall("--demote moves every leader off its brokers, and cannot go with --max-leader-changes")
	}
	return cmd.print(ctx, con, needsLoad(cmd.Balance), func(_ *site, c plan.Cluster) (plan.Plan, error) {
		if cmd.Demote == nil {
			return cmd.rebalance(c)
		}
		p, err := leader.Demote(c, leader.DemoteOptions{Brokers: cmd.Demote, Topics: cmd.scope()})
		if err != nil || cmd.Balance == 0 {
			return p, err
		}
		return then(c, p, func(c plan.Cluster) (plan.Plan, error) {
			// An offline broker has no share of the leaders, and is given none.
			c.Brokers = slices.Clone(c.Brokers)
			for i, b := range c.Brokers {
				c.Brokers[i].Offline = b.Offline || slices.Contains(cmd.Demote, b.ID)
			}
			return cmd.rebalance(c)
		})
	})
}

// rebalance evens out the preferred leaders, and elects those that do not lead.
func (cmd *leadersCmd) rebalance(c plan.Cluster) (plan.Plan, error) {
	budget := copyBudget{}.budget(cmd.leaderBudget)
	p, err := leader.Rebalance(c, leader.Options{Topics: cmd.scope(), Balance: cmd.Balance, Tolerance: float64(cmd.Tolerance), Budget: budget})
	if err != nil || cmd.Balance == plan.ByFailover { // which changes no leader
		return p, err
	}
	return then(c, p, func(c plan.Cluster) (plan.Plan, error) {
		if budget.LeaderChanges.Known {
			budget.LeaderChanges.Value -= p.Cost().LeaderChanges
		}
		return leader.Elect(c, leader.ElectOptions{Topics: cmd.scope(), Budget: budget})
	})
}

type disksCmd struct {
	Brokers brokers `xor:"which" placeholder:"1,2,3" help:"Even out only these brokers' disks."`
	Empty   dirs    `xor:"which" placeholder:"4:/data2/kafka" help:"Empty these log dirs, and move nothing else."`
	toleranceFlag
	scopeFlags
	sampledSource
	copyBudget
	ceilingFlag
}

func (cmd *disksCmd) Run(ctx context.Context, con *console) error {
	budget, ceiling := cmd.budget(leaderBudget{}), float64(cmd.MaxDiskFill)
	return cmd.print(ctx, con, false, func(_ *site, c plan.Cluster) (plan.Plan, error) {
		if cmd.Empty != nil {
			return logdir.Empty(c, logdir.EmptyOptions{Dirs: cmd.Empty, Topics: cmd.scope(), Budget: budget, MaxDiskFill: ceiling})
		}
		return logdir.Rebalance(c, logdir.Options{
			Brokers: cmd.Brokers, Topics: cmd.scope(), Tolerance: float64(cmd.Tolerance), Budget: budget, MaxDiskFill: ceiling,
		})
	})
}

type importCmd struct {
	File string `arg:"" help:"Reassignment JSON, the stock tool's output, or a snapshot to go back to; - is standard input."`
	planner
	ceilingFlag
}

func (cmd *importCmd) Run(ctx context.Context, con *console) error {
	return cmd.print(ctx, con, false, func(_ *site, c plan.Cluster) (plan.Plan, error) {
		f, err := con.read(cmd.File)
		if err != nil {
			return plan.Plan{}, err
		}
		p, err := f.Import(c)
		if err != nil {
			return p, err
		}
		p.MaxDiskFill = cmp.Or(float64(cmd.MaxDiskFill), p.MaxDiskFill, c.Rules.MaxDiskFill)
		// The dirs that the file names stay, even with --any-disk.
		if err := overfilled(c, p); err != nil || cmd.AnyDisk {
			return p.For(c), err
		}
		return cmd.place(con, c, p.For(c))
	})
}

// overfilled reports each disk that p takes above its ceiling, where a run would
// wait for room that never comes.
func overfilled(c plan.Cluster, p plan.Plan) (err error) {
	p.MaxDiskFill = cmp.Or(p.MaxDiskFill, 1)
	for _, w := range p.For(c).Warnings {
		if w.Kind == plan.WarnDiskFill {
			err = errors.Join(err, fmt.Errorf("%w: %v", plan.ErrImpossible, w))
		}
	}
	return err
}
