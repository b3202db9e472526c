package main

import (
	"cmp"
	"context"
	"errors"

	"github.com/kmove/kmove/plan"
	"github.com/kmove/kmove/plan/relief"
)

type topCmd struct {
	By    plan.Aim `placeholder:"traffic|bytes" help:"What to rank by (default: traffic, or bytes for a snapshot that has none)."`
	Limit count    `default:"10" help:"The length of each list."`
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
	if cmd.By != 0 && cmd.By != plan.ByTraffic && cmd.By != plan.ByBytes {
		return wrongCall("--by takes traffic or bytes")
	}
	_, c, err := cmd.look(ctx, con, cmd.By != plan.ByBytes)
	if err != nil {
		return err
	}
	opts := relief.TopOptions{By: cmp.Or(cmd.By, plan.ByTraffic), Limit: int(cmd.Limit)}
	top, err := relief.Top(c, opts)
	if cmd.By == 0 && cmd.offline() && errors.Is(err, plan.ErrMissingData) {
		opts.By = plan.ByBytes
		top, err = relief.Top(c, opts)
	}
	if err != nil {
		return err
	}
	unit := ""
	if opts.By == plan.ByTraffic {
		unit = "/s"
	}
	sayRanks(con, "Brokers", unit, top.Brokers)
	sayRanks(con, "Topics", unit, top.Topics)
	sayRanks(con, "Partitions", unit, top.Partitions)
	return con.print(topResult{
		By:     opts.By,
		Topics: list(top.Topics, func(r relief.Ranked[string]) rank { return rank{Topic: r.ID, Amount: r.Amount, Share: r.Share} }),
		Partitions: list(top.Partitions, func(r relief.Ranked[plan.PartitionID]) rank {
			return rank{Topic: r.ID.Topic, Partition: &r.ID.Partition, Amount: r.Amount, Share: r.Share}
		}),
		Brokers: list(top.Brokers, func(r relief.Ranked[int32]) rank { return rank{Broker: &r.ID, Amount: r.Amount, Share: r.Share} }),
	})
}

func sayRanks[ID string | plan.PartitionID | int32](con *console, title, unit string, ranks []relief.Ranked[ID]) {
	con.say("%s", title)
	for _, r := range ranks {
		con.say("  %5.1f%% %12s  %v", 100*r.Share, plan.Bytes(r.Amount).String()+unit, r.ID)
	}
}
