package main

import (
	"cmp"
	"context"
	"time"

	"github.com/kmove/kmove/plan"
	"github.com/kmove/kmove/reassign"
	"github.com/kmove/kmove/throttle"
)

// rateFlags say how fast a run copies.
type rateFlags struct {
	Throttle       rate        `group:"Pace" placeholder:"RATE" help:"Bytes per second that each broker sends, and receives, or unlimited."`
	DiskThrottle   rate        `group:"Pace" placeholder:"RATE" help:"The same between a broker's disks (default: as --throttle)."`
	BrokerThrottle brokerRates `group:"Pace" placeholder:"4:RATE" help:"Give single brokers another rate between brokers."`
	ThrottleFloor  rate        `group:"Pace" placeholder:"RATE" and:"adaptive" help:"Adapt the rate to the cluster's health, from this floor ..."`
	ThrottleCap    rate        `group:"Pace" placeholder:"RATE" and:"adaptive" help:"... up to this cap."`
}

func (f rateFlags) config() (reassign.Config, error) {
	if f.ThrottleFloor > f.ThrottleCap || f.ThrottleCap == rate(throttle.Unlimited) {
		return reassign.Config{}, wrongCall("--throttle-cap must be a limited rate, and no lower than --throttle-floor")
	}
	start := throttle.Rate(cmp.Or(f.Throttle, f.ThrottleFloor))
	cfg := reassign.Config{Throttle: throttle.Throttle{
		Default: throttle.Rates{Out: start, In: start, Disk: cmp.Or(throttle.Rate(f.DiskThrottle), start)},
	}}
	if len(f.BrokerThrottle) > 0 {
		cfg.Throttle.Brokers = map[int32]throttle.Rates{}
	}
	for id, r := range f.BrokerThrottle {
		cfg.Throttle.Brokers[id] = throttle.Rates{Out: throttle.Rate(r), In: throttle.Rate(r)}
	}
	cfg.Adaptive = reassign.RateRange{Floor: throttle.Rate(f.ThrottleFloor), Cap: throttle.Rate(f.ThrottleCap)}
	return cfg, nil
}

// paceFlags add how much is in flight at once.
type paceFlags struct {
	rateFlags
	WindowOut         count `group:"Pace" placeholder:"8" help:"Partitions that a broker sends at once."`
	WindowIn          count `group:"Pace" placeholder:"8" help:"Partitions that a broker receives at once."`
	WindowTotal       count `group:"Pace" placeholder:"500" help:"Partitions copied between brokers at once."`
	WindowLeaders     count `group:"Pace" placeholder:"1000" help:"Changes at once that copy nothing."`
	WindowDisk        count `group:"Pace" placeholder:"2" help:"Disk moves at once on a broker."`
	WindowDiskBrokers count `group:"Pace" placeholder:"N" help:"Brokers that move between disks at once."`
}

func (f paceFlags) config() (reassign.Config, error) {
	cfg, err := f.rateFlags.config()
	cfg.Window = reassign.Window{
		Out: int(f.WindowOut), In: int(f.WindowIn), Total: int(f.WindowTotal),
		Leaders: int(f.WindowLeaders), Disk: int(f.WindowDisk), DiskBrokers: int(f.WindowDiskBrokers),
	}
	return cfg, err
}

// startFlags add what only a new run can be told.
type startFlags struct {
	paceFlags
	Deadline  period `group:"Pace" placeholder:"8h" help:"In place of a rate, take the lowest one that is forecast to end in this time."`
	SkipStale bool   `help:"Skip partitions that changed since the plan was made, and do not refuse the plan."`
}

const errNoRate = wrongCall("the plan copies data: give --throttle RATE, --throttle unlimited or --deadline")

// config returns the settings for a run of p, which has a rate if it copies anything.
func (f startFlags) config(ctx context.Context, at *site, p plan.Plan) (reassign.Config, error) {
	cfg, err := f.paceFlags.config()
	cfg.SkipStale = f.SkipStale
	cost := p.Cost()
	switch {
	case err != nil:
		return cfg, err
	case f.Deadline > 0 && cmp.Or(f.Throttle, f.DiskThrottle, f.ThrottleCap, rate(len(f.BrokerThrottle))) > 0:
		return cfg, wrongCall("--deadline chooses the rate, and cannot go with a throttle")
	case f.Deadline == 0 && cfg.Throttle.Validate(p) != nil:
		return cfg, errNoRate
	case f.Deadline == 0 || cost.Moves+cost.DiskMoves == 0:
		return cfg, nil
	}
	c, err := at.cluster(ctx)
	if err != nil {
		return cfg, err
	}
	r, err := reassign.LowestRate(ctx, c, p, cfg, time.Duration(f.Deadline))
	if err != nil {
		return cfg, err
	}
	at.con.say("ending within %v takes %v", time.Duration(f.Deadline), r)
	cfg.Throttle = throttle.At(r)
	return cfg, nil
}
