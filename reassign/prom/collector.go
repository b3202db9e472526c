package prom

import (
	"math"
	"slices"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/kmove/kmove/reassign"
	"github.com/kmove/kmove/reassign/autopilot"
)

// RunCollector is a [prometheus.Collector] of the kmove_run_ metrics, which
// docs/monitoring.md lists. Give its Observe method to [reassign.Config.OnStatus].
// The zero value is ready to use, and is safe for concurrent use.
type RunCollector struct {
	latest atomic.Pointer[reassign.Status]
}

// Observe sets the status that scrapes report from now on.
func (c *RunCollector) Observe(s reassign.Status) { c.latest.Store(&s) }

// Describe implements [prometheus.Collector].
func (c *RunCollector) Describe(out chan<- *prometheus.Desc) { runGauges.describe(out) }

// Collect implements [prometheus.Collector].
func (c *RunCollector) Collect(out chan<- prometheus.Metric) {
	var s reassign.Status
	if latest := c.latest.Load(); latest != nil {
		s = *latest
	}
	runGauges.collect(s, out)
}

// AutopilotCollector returns a collector of the kmove_autopilot_ metrics, and of the
// kmove_run_ metrics of the autopilot's runs. Give it [autopilot.Pilot.Status], which
// it calls once for each scrape. A scrape does not contact the cluster.
//
// To keep several collectors in one registry, tell them apart by a label with
// [prometheus.WrapRegistererWith].
func AutopilotCollector(status func() autopilot.Status) prometheus.Collector {
	return autopilotCollector(status)
}

type autopilotCollector func() autopilot.Status

func (c autopilotCollector) Describe(out chan<- *prometheus.Desc) {
	autopilotGauges.describe(out)
	runGauges.describe(out)
}

func (c autopilotCollector) Collect(out chan<- prometheus.Metric) {
	s := c()
	autopilotGauges.collect(s, out)
	runGauges.collect(s.Run, out)
}

// gauge is a metric that is read from a status of type S. It has one label at most,
// whose values come from a fixed list and never from the cluster.
type gauge[S any] struct {
	name, label, help string
	// read calls set for each series. A figure that is unknown gets none.
	read func(s S, set setter)
}

type setter func(value float64, label ...string)

type gauges[S any] []gauge[S]

func (g gauge[S]) desc() *prometheus.Desc {
	return prometheus.NewDesc(g.name, g.help, slices.DeleteFunc([]string{g.label}, func(l string) bool { return l == "" }), nil)
}

func (all gauges[S]) describe(out chan<- *prometheus.Desc) {
	for _, g := range all {
		out <- g.desc()
	}
}

func (all gauges[S]) collect(s S, out chan<- prometheus.Metric) {
	for _, g := range all {
		desc := g.desc()
		g.read(s, func(value float64, label ...string) {
			out <- prometheus.MustNewConstMetric(desc, prometheus.GaugeValue, value, label...)
		})
	}
}

var runGauges = gauges[reassign.Status]{
	{"kmove_run_active", "", "1 while a run has started and not ended.", func(s reassign.Status, set setter) {
		set(oneIf(s.Started && !s.Ended))
	}},
	{"kmove_run_held", "", "1 while a pause, a gate or a cancellation keeps new moves from starting.", func(s reassign.Status, set setter) {
		set(oneIf(s.Held != "" && !s.Ended))
	}},
	{"kmove_run_changes", "state", "The run's changes in each state.", func(s reassign.Status, set setter) {
		for state, n := range map[reassign.State]int{
			reassign.Queued: s.Queued, reassign.Running: s.Running, reassign.Done: s.Done,
			reassign.Skipped: s.Skipped, reassign.Failed: s.Failed, reassign.Cancelled: s.Cancelled,
		} {
			set(float64(n), string(state))
		}
	}},
	{"kmove_run_stalled_changes", "cause", "The changes that get no further, by cause.", func(s reassign.Status, set setter) {
		for _, cause := range reassign.Stalls() {
			set(count(s.Moves, func(m reassign.Move) bool { return m.Stall == cause }), string(cause))
		}
	}},
	{"kmove_run_longest_stall_seconds", "", "The longest that any change which is stalled now has been so.", func(s reassign.Status, set setter) {
		var longest time.Duration
		for _, m := range s.Moves {
			if m.Stall != "" {
				longest = max(longest, m.StalledFor)
			}
		}
		set(longest.Seconds())
	}},
	{"kmove_run_done_bytes", "", "What the run has copied.", func(s reassign.Status, set setter) {
		set(float64(s.BytesDone))
	}},
	{"kmove_run_left_bytes", "", "What the run has yet to copy.", func(s reassign.Status, set setter) {
		set(float64(s.BytesLeft))
	}},
	{"kmove_run_rate_bytes_per_second", "", "What all copies together have lately achieved.", func(s reassign.Status, set setter) {
		set(float64(s.Rate))
	}},
	{"kmove_run_left_seconds", "", "The time that the run is forecast to take yet.", func(s reassign.Status, set setter) {
		if s.ETA.Known {
			set(s.ETA.Value.Seconds())
		}
	}},
	{"kmove_run_owed_configs", "", "The configs that the run has yet to put back.", func(s reassign.Status, set setter) {
		if s.Started {
			set(float64(len(s.Owed)))
		}
	}},
}

var autopilotGauges = gauges[autopilot.Status]{
	{"kmove_autopilot_state", "state", "1 for the state that this instance is in.", func(s autopilot.Status, set setter) {
		for _, phase := range autopilot.Phases() {
			set(oneIf(s.Phase == phase), string(phase))
		}
	}},
	{"kmove_autopilot_dry_run", "", "1 if this instance only says what it would do.", func(s autopilot.Status, set setter) {
		set(oneIf(s.DryRun))
	}},
	{"kmove_autopilot_alerts", "kind", "The matters that need a person, by kind.", func(s autopilot.Status, set setter) {
		for _, kind := range autopilot.AlertKinds() {
			set(count(s.Alerts, func(a autopilot.Alert) bool { return a.Kind == kind }), string(kind))
		}
	}},
	{"kmove_autopilot_imbalance_ratio", "of", "How far the worst broker is from its share, as a fraction of it.", observed(func(s autopilot.Status, set setter) {
		for _, i := range s.Imbalance {
			set(math.Abs(i.Off), i.Of)
		}
	})},
	{"kmove_autopilot_budget_used_bytes", "", "What counts against the daily budget.", observed(func(s autopilot.Status, set setter) {
		set(float64(s.Budget.Used))
	})},
	{"kmove_autopilot_budget_limit_bytes", "", "The daily budget.", observed(func(s autopilot.Status, set setter) {
		set(float64(s.Budget.Limit))
	})},
	{"kmove_autopilot_last_good_pass_timestamp_seconds", "", "When this instance last read the cluster or found that another acts, or 0 if it never has.", func(s autopilot.Status, set setter) {
		set(float64(max(s.LastGoodPass.Unix(), 0)))
	}},
}

// observed leaves a gauge out unless the latest pass read the cluster, since a zero
// or an old figure would look like a measurement.
func observed(read func(autopilot.Status, setter)) func(autopilot.Status, setter) {
	return func(s autopilot.Status, set setter) {
		if s.Phase != autopilot.Starting && s.Phase != autopilot.Standby && s.Phase != autopilot.Unreachable {
			read(s, set)
		}
	}
}

func oneIf(holds bool) float64 {
	if holds {
		return 1
	}
	return 0
}

func count[T any](items []T, matches func(T) bool) (n float64) {
	for _, item := range items {
		n += oneIf(matches(item))
	}
	return n
}
