package main

import (
	"context"
	"fmt"

	"github.com/kmove/kmove/plan"
	"github.com/kmove/kmove/plan/relief"
	"github.com/kmove/kmove/reassign"
)

// The chores here choose where partitions go, so they are planned and applied.

type topicCreateCmd struct {
	topicArg
	Partitions count             `required:"" placeholder:"N" help:"How many partitions."`
	Factor     count             `placeholder:"3" help:"The replication factor (default: that of the rules, or else 3)."`
	Config     map[string]string `placeholder:"KEY=VALUE" mapsep:"none" help:"Set a config. Repeat it for several."`
	Size       size              `placeholder:"SIZE" help:"What each partition is expected to grow to, and needs room for."`
	homeFlags
	source
}

func (cmd *topicCreateCmd) Run(ctx context.Context, con *console) error {
	at, c, err := cmd.look(ctx, con)
	if err != nil {
		return err
	}
	p, err := relief.Create(c, relief.CreateOptions{
		Topic: cmd.Topic, Partitions: int(cmd.Partitions), Factor: int(cmd.Factor), Configs: cmd.Config, Size: cmd.Size.Value,
		Onto: cmd.Onto, MaxDiskFill: float64(cmd.MaxDiskFill), IgnoreRacks: cmd.IgnoreRacks,
	})
	if err != nil {
		return err
	}
	return runFlags{}.apply(ctx, at, reassign.Config{}, p)
}

type topicGrowCmd struct {
	topicArg
	Partitions count `required:"" placeholder:"N" help:"How many partitions to end with."`
	acceptFlag
	homeFlags
	source
}

func (cmd *topicGrowCmd) Run(ctx context.Context, con *console) error {
	at, c, err := cmd.look(ctx, con)
	if err != nil {
		return err
	}
	present, err := cmd.partitions(c)
	if err != nil {
		return err
	}
	var p plan.Plan
	switch more := int(cmd.Partitions) - len(present); {
	case more < 0:
		err = fmt.Errorf("%w: topic %q has %d partitions, and Kafka cannot remove any", plan.ErrImpossible, cmd.Topic, len(present))
	case more > 0:
		p, err = cmd.grow(c, cmd.Topic, float64(more)/float64(cmd.Partitions))
	}
	if err != nil {
		return err
	}
	return runFlags{}.apply(ctx, at, reassign.Config{Accept: cmd.Accept}, p)
}
