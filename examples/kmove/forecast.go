package main

import (
	"context"

	"github.com/kmove/kmove/plan"
	"github.com/kmove/kmove/reassign"
	"github.com/kmove/kmove/throttle"
)

type forecastCmd struct {
	planArg
	sampledSource
	startFlags
}

type forecastResult struct {
	Seconds      float64        `json:"seconds"`
	LimitSeconds float64        `json:"limit_seconds"`
	Bottleneck   *int32         `json:"bottleneck_broker"`
	Bytes        plan.Bytes     `json:"bytes"`
	Throttle     *throttle.Rate `json:"throttle_bytes_per_sec"`
	Peaks        []peakResult   `json:"peaks"`
}

type peakResult struct {
	Broker int32       `json:"broker"`
	Dir    string      `json:"log_dir,omitempty"`
	Used   plan.Bytes  `json:"used_bytes"`
	Total  *plan.Bytes `json:"total_bytes"`
}

func (cmd *forecastCmd) Run(ctx context.Context, con *console) error {
	_, c, err := cmd.look(ctx, con, false)
	if err != nil {
		return err
	}
	at := &site{con: con, files: c, rules: c.Rules} // so that all that follows goes by this one look
	p, err := at.readPlan(ctx, cmd.Plan, cmd.SkipStale)
	if err != nil {
		return err
	}
	cfg, err := cmd.config(ctx, at, p)
	if err != nil {
		return err
	}
	o, err := reassign.Forecast(ctx, c, p, cfg)
	if err != nil {
		return err
	}
	con.say("%v", o)
	return con.print(forecastResult{
		Seconds: o.Duration.Seconds(), LimitSeconds: o.Limit.Seconds(), Bottleneck: orNull(o.Bottleneck), Bytes: o.Bytes,
		Throttle: limited(cfg.Throttle.Default.In),
		Peaks:    list(o.Peaks, func(p reassign.Peak) peakResult { return peakResult{p.Broker, p.Dir, p.Used, orNull(p.Total)} }),
	})
}
