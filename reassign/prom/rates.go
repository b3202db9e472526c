package prom

import (
	"context"
	"fmt"
	"maps"
	"math"
	"slices"

	"github.com/prometheus/common/model"

	"github.com/kmove/kmove/internal/load"
	"github.com/kmove/kmove/plan"
)

// total is the sum of the series of one topic or broker.
type total struct {
	values load.Series
	// present counts, for each step, the series that exist.
	present []int
	// reporters holds the labels of the series that last to the end.
	reporters []model.Metric
}

// add adds a series. Before its first value and after its last it adds nothing, as
// when a partition has moved. A hole in between makes the total unknown.
func (t *total) add(stream *model.SampleStream, period load.History) {
	if t.values == nil {
		t.values, t.present = period.UnknownSeries(), make([]int, period.Steps)
	}
	values, first, last := series(stream, period)
	for step := first; step <= last; step++ {
		if t.present[step]++; t.present[step] == 1 {
			t.values[step] = 0
		}
		t.values[step] += values[step]
	}
	if last == period.Steps-1 {
		t.reporters = append(t.reporters, stream.Metric)
	}
}

// minCoverage is the share of a history's steps that a figure must be known for.
// With fewer, the busy hours are too likely to be among the others.
const minCoverage = 0.75

// mean returns the total over the busy steps. A step with fewer series than the
// last is unknown, since an exporter may have been down.
func (t total) mean(busy load.Busy) plan.Optional[float64] {
	values := slices.Clone(t.values)
	for step, n := range t.present {
		if n < len(t.reporters) {
			values[step] = math.NaN()
		}
	}
	if float64(values.Known()) < minCoverage*float64(len(values)) {
		return plan.Optional[float64]{}
	}
	return busy.Mean(values)
}

// sumBy adds up the series that have the same key, and drops those that have none.
func sumBy[K comparable](matrix model.Matrix, period load.History, key func(model.Metric) (K, bool)) map[K]total {
	totals := map[K]total{}
	for _, stream := range matrix {
		if k, ok := key(stream.Metric); ok {
			t := totals[k]
			t.add(stream, period)
			totals[k] = t
		}
	}
	return totals
}

// expectation is what the snapshot says of one figure of a topic.
type expectation struct {
	// leaders holds those of the partitions that are not known to be idle. A
	// broker has no series for a topic until it has served it.
	leaders map[int32]bool
	busy    bool
}

func expectations(c plan.Cluster, figure func(*plan.Partition) plan.Optional[float64]) map[string]*expectation {
	topics := map[string]*expectation{}
	for i := range c.Partitions {
		p := &c.Partitions[i]
		e := topics[p.Topic]
		if e == nil {
			e = &expectation{leaders: map[int32]bool{}}
			topics[p.Topic] = e
		}
		e.busy = e.busy || figure(p).Value > 0
		if figure(p) != plan.Known(0.0) && p.CurrentLeader() != plan.NoLeader {
			e.leaders[p.CurrentLeader()] = true
		}
	}
	return topics
}

// topicFigure is the answer to the query for bytes in, or for bytes out.
type topicFigure struct {
	expected map[string]*expectation
	totals   map[string]total
}

func (q *querier) topicFigure(ctx context.Context, what, query string, period load.History, expected map[string]*expectation) (topicFigure, error) {
	matrix, err := q.ask(ctx, what, query, period)
	return topicFigure{expected, sumBy(matrix, period, func(m model.Metric) (string, bool) {
		return string(m["topic"]), expected[string(m["topic"])] != nil
	})}, err
}

// of returns a topic's figure, unless a broker is missing from it, or it calls
// a topic idle that an earlier source found busy.
func (f topicFigure) of(topic string, busy load.Busy, brokers targets) plan.Optional[float64] {
	t, expected := f.totals[topic], f.expected[topic]
	mean := t.mean(busy)
	if !brokers.cover(t.reporters, expected.leaders) || mean.Value == 0 && expected.busy {
		return plan.Optional[float64]{}
	}
	return mean
}

// rates reads the topics' bytes and the brokers' CPU, all over the same busy steps.
func (q *querier) rates(ctx context.Context, c plan.Cluster, brokers targets, period load.History) (plan.Reading, error) {
	in, err := q.topicFigure(ctx, "bytes in", q.opts.Queries.BytesIn, period, expectations(c, func(p *plan.Partition) plan.Optional[float64] { return p.Traffic }))
	if err != nil {
		return plan.Reading{}, err
	}
	out, err := q.topicFigure(ctx, "bytes out", q.opts.Queries.BytesOut, period, expectations(c, func(p *plan.Partition) plan.Optional[float64] { return p.Egress }))
	if err != nil {
		return plan.Reading{}, err
	}
	cpu, err := q.ask(ctx, "CPU", q.opts.Queries.CPU, period)
	if err != nil {
		return plan.Reading{}, err
	}

	topics, totals := slices.Sorted(maps.Keys(in.expected)), make(load.Series, period.Steps)
	for _, topic := range topics {
		in.totals[topic].values.AddTo(totals)
		out.totals[topic].values.AddTo(totals)
	}
	busy := period.Busiest(totals)

	r := plan.Reading{
		Source: "prometheus", At: period.End, Window: period.End.Sub(period.Begins(0)),
		Topics: map[string]plan.Rates{}, BrokerCPU: map[int32]float64{},
	}
	var lacking []string
	for _, topic := range topics {
		rates := plan.Rates{Traffic: in.of(topic, busy, brokers), Egress: out.of(topic, busy, brokers)}
		if rates != (plan.Rates{}) {
			r.Topics[topic] = rates
		}
		if !rates.Traffic.Known && len(in.expected[topic].leaders) > 0 || !rates.Egress.Known && len(out.expected[topic].leaders) > 0 {
			lacking = append(lacking, topic)
		}
	}
	if len(lacking) > 0 {
		r.Notes = append(r.Notes, fmt.Sprintf("Prometheus lacks bytes in or out for %d of %d topics (%s): their series are missing, stale or reset on some broker. They keep the figures that they had.",
			len(lacking), len(topics), load.Some(lacking)))
	}

	for broker, t := range sumBy(cpu, period, brokers.brokerOf) {
		if cores := t.mean(busy); cores.Value > 0 {
			r.BrokerCPU[broker] = cores.Value
		}
	}
	var unmeasured []int32
	for _, b := range c.Brokers {
		if _, ok := r.BrokerCPU[b.ID]; !ok && !b.Offline {
			unmeasured = append(unmeasured, b.ID)
		}
	}
	if len(unmeasured) > 0 {
		r.Notes = append(r.Notes, fmt.Sprintf("Prometheus has no CPU figure that can be matched to the brokers %v, so theirs is estimated.", unmeasured))
	}
	return r, nil
}
