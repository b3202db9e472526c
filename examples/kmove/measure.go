package main

import (
	"cmp"
	"context"
	"time"

	"github.com/kmove/kmove/plan"
	"github.com/kmove/kmove/plan/format"
	"github.com/kmove/kmove/reassign"
	"github.com/kmove/kmove/reassign/prom"
)

// loadFlags say how to measure the load of a live cluster.
type loadFlags struct {
	Sample          period            `group:"Load" placeholder:"30s" help:"Measure a live cluster's bytes in and out for this long. Whatever needs them takes 10s unless told."`
	History         period            `group:"Load" placeholder:"24h" help:"Take the load of the busy hours within this much of the past."`
	Prometheus      string            `group:"Load" placeholder:"URL" help:"Take each topic's bytes and each broker's CPU from this Prometheus server."`
	PrometheusLabel map[string]string `group:"Load" placeholder:"NAME=VALUE" mapsep:"none" help:"Use only the series with this label, where the server scrapes several clusters. Repeat it for more."`
}

// given returns the name of a flag that was given, or "" if none was.
func (f loadFlags) given() string {
	switch {
	case f.Sample > 0:
		return "--sample"
	case f.History > 0:
		return "--history"
	case f.Prometheus != "":
		return "--prometheus"
	case len(f.PrometheusLabel) > 0:
		return "--prometheus-label"
	}
	return ""
}

// sampler returns the source that uses the Kafka protocol.
func (f loadFlags) sampler(a reassign.Admin) reassign.Sampler {
	return reassign.Sampler{Admin: a, Duration: cmp.Or(time.Duration(f.Sample), reassign.DefaultSample), History: time.Duration(f.History)}
}

// meter returns a meter that reads the sampler, and then Prometheus if that was asked for.
func (f loadFlags) meter(sampler reassign.Sampler) (reassign.LoadMeter, error) {
	meter := reassign.LoadMeter{Sources: []reassign.LoadSource{sampler}}
	switch {
	case f.History > 0 && time.Duration(f.History) < time.Minute:
		return meter, wrongCall("--history must be at least 1m")
	case f.Prometheus == "" && len(f.PrometheusLabel) > 0:
		return meter, wrongCall("--prometheus-label needs --prometheus")
	case f.Prometheus == "":
		return meter, nil
	}
	metrics, err := prom.NewSource(prom.Options{Address: f.Prometheus, Labels: f.PrometheusLabel, History: sampler.History})
	if err != nil {
		return meter, wrongCallf("--prometheus: %v", err)
	}
	meter.Sources = append(meter.Sources, metrics)
	return meter, nil
}

// measure gives c the figures of load, and keeps people informed meanwhile.
func (f loadFlags) measure(ctx context.Context, con *console, a reassign.Admin, c plan.Cluster) (plan.Cluster, error) {
	sampler, lastLine := f.sampler(a), time.Now()
	sampler.OnProgress = func(done, all int) {
		con.drawBar(int64(done), int64(all), "measuring load")
		if con.width() == 0 && done < all && time.Since(lastLine) >= linesApart {
			lastLine = time.Now()
			con.say("measuring load: %d%%", 100*done/all)
		}
	}
	meter, err := f.meter(sampler)
	if err != nil {
		return c, err
	}
	if f.History > 0 {
		con.say("measuring traffic for %v, and reading %v of history", sampler.Duration, sampler.History)
	} else {
		con.say("measuring traffic for %v", sampler.Duration)
	}
	c, notes, err := meter.Measure(ctx, c)
	con.erase()
	for _, note := range notes {
		con.say("%s", note)
	}
	return c, err
}

// sampledSource is a source whose load can be measured.
type sampledSource struct {
	source
	loadFlags
}

// look opens the source and reads its cluster, with its load if that is asked for or needed.
func (s sampledSource) look(ctx context.Context, con *console, needsLoad bool) (*site, plan.Cluster, error) {
	flag := s.given()
	if flag != "" && s.offline() {
		return nil, plan.Cluster{}, wrongCallf("%s needs a live cluster; give it to 'kmove snapshot' to have the load in the file", flag)
	}
	if _, err := s.meter(s.sampler(nil)); err != nil { // before anything is asked of the cluster
		return nil, plan.Cluster{}, err
	}
	at, c, err := s.source.look(ctx, con)
	if err != nil || s.offline() || flag == "" && !needsLoad {
		return at, c, err
	}
	c, err = s.measure(ctx, con, reassign.Kafka(at.client), c)
	return at, c, err
}

type snapshotCmd struct{ sampledSource }

func (cmd *snapshotCmd) Run(ctx context.Context, con *console) error {
	_, c, err := cmd.look(ctx, con, false)
	if err != nil {
		return err
	}
	return format.WriteCluster(con.stdout, c)
}
