package prom

import (
	"cmp"
	"context"
	"fmt"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/prometheus/common/model"

	"github.com/kmove/kmove/plan"
)

// targets knows which broker each of Prometheus's targets is. The usual rules of
// the JMX exporter put no broker id on any series.
type targets struct {
	label      model.LabelName // Options.BrokerLabel
	byInstance map[model.LabelValue]int32
	// labels holds those of one series of each broker, which say where it runs.
	labels map[int32]model.Metric
}

// targets recognizes each target by the partitions that it says it leads. Most of
// them must agree, since leaders may have changed since the last scrape.
func (q *querier) targets(ctx context.Context, c plan.Cluster) (targets, error) {
	t := targets{model.LabelName(q.opts.BrokerLabel), map[model.LabelValue]int32{}, map[int32]model.Metric{}}
	matrix, err := q.ask(ctx, "the partitions' leaders", q.opts.Queries.Leaders, q.present())
	if err != nil {
		return t, err
	}
	claims, leaders := map[model.LabelValue][]model.Metric{}, map[plan.PartitionID]int32{}
	for _, stream := range matrix {
		instance := stream.Metric[model.InstanceLabel]
		claims[instance] = append(claims[instance], stream.Metric)
		leaders[partitionOf(stream.Metric)] = plan.NoLeader
	}
	if len(c.Brokers) > 0 && len(claims) > len(c.Brokers) {
		return t, fmt.Errorf("%w: Prometheus at %s has series from %d brokers, and this cluster has %d; give labels that pick this cluster's", plan.ErrInvalid, q.server, len(claims), len(c.Brokers))
	}
	for i := range c.Partitions {
		if _, claimed := leaders[c.Partitions[i].ID()]; claimed {
			leaders[c.Partitions[i].ID()] = c.Partitions[i].CurrentLeader()
		}
	}

	candidates := map[int32][]model.Metric{}
	for _, list := range claims {
		votes := map[int32]int{}
		for _, m := range list {
			votes[leaders[partitionOf(m)]]++
		}
		for broker, n := range votes {
			if broker != plan.NoLeader && 2*n > len(list) {
				candidates[broker] = append(candidates[broker], list[0])
			}
		}
	}
	for broker, list := range candidates {
		if len(list) == 1 {
			t.byInstance[list[0][model.InstanceLabel]], t.labels[broker] = broker, list[0]
		}
	}
	return t, nil
}

func partitionOf(m model.Metric) plan.PartitionID {
	number, ok := trailingNumber(m["partition"])
	if !ok {
		return plan.PartitionID{}
	}
	return plan.PartitionID{Topic: string(m["topic"]), Partition: number}
}

func trailingNumber(v model.LabelValue) (int32, bool) {
	n, err := strconv.ParseInt(string(v[len(strings.TrimRight(string(v), "0123456789")):]), 10, 32)
	return int32(n), err == nil
}

// brokerOf returns the broker that a series is of.
func (t targets) brokerOf(m model.Metric) (int32, bool) {
	if broker, ok := trailingNumber(m[t.label]); ok {
		return broker, true
	}
	broker, ok := t.byInstance[m[model.InstanceLabel]]
	return broker, ok
}

// cover reports whether there is a series from each of the brokers. If no target
// was recognized, it can only count them. Series that name no target are sums
// that the caller's query has made, and are trusted.
func (t targets) cover(series []model.Metric, brokers map[int32]bool) bool {
	if slices.ContainsFunc(series, func(m model.Metric) bool { return m[model.InstanceLabel] == "" && m[t.label] == "" }) {
		return true
	}
	found, strangers := map[int32]bool{}, map[model.LabelValue]bool{}
	for _, m := range series {
		if broker, ok := t.brokerOf(m); ok && brokers[broker] {
			found[broker] = true
		} else if !ok && len(t.byInstance) == 0 {
			strangers[m[model.InstanceLabel]] = true
		}
	}
	return len(found)+len(strangers) >= len(brokers)
}

// volumes reads the sizes of volumes, if Kafka has left any log dir without one.
func (q *querier) volumes(ctx context.Context, c plan.Cluster, t targets) (map[int32]map[string]plan.Bytes, error) {
	unsized := slices.DeleteFunc(slices.Clone(c.Brokers), func(b plan.Broker) bool { return len(b.LogDirs) == 0 || b.Capacity().Known })
	if len(unsized) == 0 {
		return nil, nil
	}
	matrix, err := q.ask(ctx, "the sizes of volumes", q.opts.Queries.Volumes, q.present())
	volumes := map[int32]map[string]plan.Bytes{}
	for _, stream := range matrix {
		size, _, _ := series(stream, q.present())
		for _, b := range unsized {
			if mount, ok := t.mountOn(b.ID, stream.Metric); ok && size[0] > 0 {
				if volumes[b.ID] == nil {
					volumes[b.ID] = map[string]plan.Bytes{}
				}
				volumes[b.ID][mount] = plan.Bytes(size[0])
			}
		}
	}
	return volumes, err
}

// mountOn returns where a volume is mounted on a broker, if it is that broker's.
func (t targets) mountOn(broker int32, volume model.Metric) (string, bool) {
	own := t.labels[broker]
	// Strimzi names a claim "data-0-POD", and mounts it at /var/lib/kafka/data-0.
	if claim := volume["persistentvolumeclaim"]; claim != "" {
		name, ok := strings.CutSuffix(string(claim), "-"+string(cmp.Or(own["kubernetes_pod_name"], own["pod"])))
		return "/var/lib/kafka/" + name, ok && own["namespace"] == volume["namespace"]
	}
	mount := string(cmp.Or(volume["mountpoint"], "/"))
	if of, ok := t.brokerOf(volume); ok {
		return mount, of == broker
	}
	// The node exporter runs on the broker's host, at another port.
	return mount, host(own) != "" && host(own) == host(volume)
}

func host(m model.Metric) string { return (&url.URL{Host: string(m[model.InstanceLabel])}).Hostname() }
