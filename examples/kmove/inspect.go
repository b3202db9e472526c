package main

import (
	"cmp"
	"context"
	"errors"

	"github.com/kmove/kmove/plan"
	"github.com/kmove/kmove/plan/relief"
)

type topCmd struct {
	byFlag
	Limit count `default:"10" help:"The length of each list."`
	sampledSource
}

type rank struct {
	Topic     string  `json:"topic,omitempty"`
	Partition *int32  `json:"partition,omitempty"`
	Broker    *int32  `json:"broker,omitempty"`
	Amount    float64 `json:"amount"`
	Share     float64 `json:"share"`
}

type topResult struct {
	By         plan.Aim `json:"by"`
	Topics     []rank   `json:"topics"`
	Partitions []rank   `json:"partitions"`
	Brokers    []rank   `json:"brokers"`
}

func (cmd *topCmd) Run(ctx context.Context, con *console) error {
	if _, err := cmd.load(); err != nil {
		return err
	}
	_, c, err := cmd.look(ctx, con, cmd.By != plan.ByBytes)
	if err != nil {
		return err
	}
	opts := relief.TopOptions{By: cmp.Or(cmd.By, plan.ByTraffic), Limit: int(cmd.Limit)}
	top, err := relief.Top(c, opts)
	if cmd.By == 0 && cmd.offline() && errors.Is(err, plan.ErrMissingData) {
		con.say("the snapshot has no traffic, so this ranks by bytes")
		opts.By = plan.ByBytes
		top, err = relief.Top(c, opts)
	}
	if err != nil {
		return err
	}
	con.say("%v", top)
	return con.print(topResult{
		By:     opts.By,
		Topics: list(top.Topics, func(r relief.Ranked[string]) rank { return rank{Topic: r.ID, Amount: r.Amount, Share: r.Share} }),
		Partitions: list(top.Partitions, func(r relief.Ranked[plan.PartitionID]) rank {
			return rank{Topic: r.ID.Topic, Partition: &r.ID.Partition, Amount: r.Amount, Share: r.Share}
		}),
		Brokers: list(top.Brokers, func(r relief.Ranked[int32]) rank { return rank{Broker: &r.ID, Amount: r.Amount, Share: r.Share} }),
	})
}
