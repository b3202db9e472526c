package prom

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	v1 "github.com/prometheus/client_golang/api/prometheus/v1"
	"github.com/prometheus/common/model"

	"github.com/kmove/kmove/internal/load"
	"github.com/kmove/kmove/plan"
)

// Queries are the PromQL that a [Source] asks. An empty one is the default, which
// fits the usual rules of the JMX exporter and of Strimzi. In each, $labels stands
// for [Options.Labels] as a list of matchers, and $window for the time to average
// over, as in
//
//	sum by (topic, instance) (rate(bytes_in_total{$labels}[$window]))
//
// No topic's name is ever put into a query. A series that gives NaN makes its
// topic or broker unknown.
type Queries struct {
	// BytesIn and BytesOut give the bytes per second that producers write and
	// consumers read, without replication, with the label "topic". Keep the label
	// "instance" too if you can: it is what shows that a broker is missing.
	BytesIn, BytesOut string
	// CPU gives the cores that each broker uses.
	CPU string
	// Volumes gives the sizes of the brokers' volumes in bytes. The label
	// "mountpoint" says which log dirs a volume holds; without it, it holds all.
	Volumes string
	// Leaders gives, for each broker's "instance", a few of the partitions that it
	// leads, with the labels "topic" and "partition". It tells which broker that is.
	Leaders string
}

const bytesIn = "kafka_server_brokertopicmetrics_bytesin_total"

func (q Queries) withDefaults(brokerLabel string) (Queries, error) {
	target := "instance"
	if brokerLabel != "" {
		if err := checkLabel(brokerLabel); err != nil {
			return q, err
		}
		target += ", " + brokerLabel
	}
	// Without a topic, the same counters hold each broker's total.
	const ofTopics = `{topic!="",$labels}`
	return Queries{
		BytesIn:  cmp.Or(q.BytesIn, rateBy("topic, "+target, bytesIn+ofTopics)),
		BytesOut: cmp.Or(q.BytesOut, rateBy("topic, "+target, "kafka_server_brokertopicmetrics_bytesout_total"+ofTopics)),
		CPU:      cmp.Or(q.CPU, rateBy(target, "process_cpu_seconds_total{$labels}")+" and on (instance) "+bytesIn+"{$labels}"),
		// Other jobs scrape these, so the Kafka cluster's labels do not apply.
		Volumes: cmp.Or(q.Volumes, "node_filesystem_size_bytes or kubelet_volume_stats_capacity_bytes"),
		Leaders: cmp.Or(q.Leaders, "topk by (instance) (5, kafka_cluster_partition_replicascount{$labels} > 0)"),
	}, nil
}

// rateBy returns a query for the rate of a counter. PromQL's own rate is too low,
// without saying so, for a series that covers only part of the window. This one is
// NaN unless the series is there at both ends, is fresh, and was not reset.
func rateBy(labels, counter string) string {
	const query = "sum by (%[1]s) ((rate(%[2]s[$window]) and %[2]s offset $window and time() - timestamp(%[2]s) < 150" +
		" unless resets(%[2]s[$window]) > 0) or count_over_time(%[2]s[$window]) * NaN)"
	return fmt.Sprintf(query, labels, counter)
}

func checkLabel(name string) error {
	if !model.LegacyValidation.IsValidLabelName(name) {
		return fmt.Errorf("%w: %q is not the name of a Prometheus label", plan.ErrInvalid, name)
	}
	return nil
}

// matchers writes labels as PromQL, whose strings have Go's syntax.
func matchers(labels map[string]string) (string, error) {
	var list []string
	for _, name := range slices.Sorted(maps.Keys(labels)) {
		if err := checkLabel(name); err != nil {
			return "", err
		}
		list = append(list, name+"="+strconv.Quote(labels[name]))
	}
	return strings.Join(list, ","), nil
}

// querier makes the queries of one reading.
type querier struct {
	*Source
	now      time.Time
	warnings map[string]bool
}

// ask evaluates a query at the end of each step of a period. An answer that comes
// with a warning may be partial, so it is put aside.
func (q *querier) ask(ctx context.Context, what, query string, period load.History) (model.Matrix, error) {
	query = strings.NewReplacer("$labels", q.labels, "$window", model.Duration(period.Step).String()).Replace(query)
	bounded, cancel := context.WithTimeout(ctx, q.opts.Timeout)
	defer cancel()
	value, warnings, _, err := q.api.QueryRange(bounded, query, v1.Range{Start: period.Begins(1), End: period.End, Step: period.Step})
	switch {
	case ctx.Err() != nil:
		return nil, ctx.Err()
	case err != nil && bounded.Err() != nil:
		// Not wrapped: it would pass for the end of the caller's own context.
		return nil, fmt.Errorf("asking Prometheus at %s for %s: no reply in %v", q.server, what, q.opts.Timeout)
	case err != nil:
		return nil, fmt.Errorf("asking Prometheus at %s for %s: %w", q.server, what, err)
	case len(warnings) > 0:
		q.warnings[fmt.Sprintf("Prometheus's answer on %s is not used, since it came with a warning: %s.", what, warnings[0])] = true
		return nil, nil
	}
	matrix, ok := value.(model.Matrix)
	if !ok {
		return nil, fmt.Errorf("asking Prometheus at %s for %s: the answer is not a list of series", q.server, what)
	}
	return matrix, nil
}

// present returns the period for a query about this moment.
func (q *querier) present() load.History {
	return load.History{End: q.now, Step: 5 * time.Minute, Steps: 1}
}

// series returns the values of a stream by step, and the first and last step at
// which it has one. A value that cannot be a load is unknown.
func series(stream *model.SampleStream, period load.History) (values load.Series, first, last int) {
	values, first, last = period.UnknownSeries(), period.Steps, -1
	for _, v := range stream.Values {
		step := int(math.Round(float64(v.Timestamp.Time().Sub(period.Begins(1))) / float64(period.Step)))
		if step < 0 || step >= period.Steps {
			continue
		}
		if first, last = min(first, step), max(last, step); load.Valid(float64(v.Value)) {
			values[step] = float64(v.Value)
		}
	}
	return values, first, last
}
