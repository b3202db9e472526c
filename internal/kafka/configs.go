package kafka

import (
	"context"
	"fmt"
	"slices"
	"strconv"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/kmove/kmove/internal/admin"
	"github.com/kmove/kmove/throttle"
)

// resource is an [admin.Resource] as it goes on the wire.
type resource struct {
	kind kmsg.ConfigResourceType
	name string
}

func wire(r admin.Resource) resource {
	switch {
	case r.Topic != "":
		return resource{kmsg.ConfigResourceTypeTopic, r.Topic}
	case r.Broker == admin.AnyBroker:
		return resource{kmsg.ConfigResourceTypeBroker, ""}
	}
	return resource{kmsg.ConfigResourceTypeBroker, strconv.Itoa(int(r.Broker))}
}

func (r resource) acl(operation string) acl {
	if r.kind == kmsg.ConfigResourceTypeTopic {
		return acl{operation, r.name}
	}
	return acl{operation: operation}
}

// own is the source of the configs that are set on the resource itself.
func (r resource) own() kmsg.ConfigSource {
	switch {
	case r.kind == kmsg.ConfigResourceTypeTopic:
		return kmsg.ConfigSourceDynamicTopicConfig
	case r.name == "":
		return kmsg.ConfigSourceDynamicDefaultBrokerConfig
	}
	return kmsg.ConfigSourceDynamicBrokerConfig
}

// Configs implements [admin.Driver].
func (d *Driver) Configs(ctx context.Context, queries []admin.ConfigQuery) []admin.ConfigReport {
	reports := make([]admin.ConfigReport, len(queries))
	scatter(len(queries), func(i int) int32 {
		if queries[i].Resource.Topic != "" {
			return queries[i].From
		}
		return queries[i].Resource.Broker
	}, func(broker int32, indexes []int) {
		// Kafka takes a resource once. Where it is asked about twice, ask for every key.
		req, at := kmsg.NewPtrDescribeConfigsRequest(), map[resource]int{}
		for _, i := range indexes {
			r := wire(queries[i].Resource)
			if j, ok := at[r]; ok {
				req.Resources[j].ConfigNames = nil
				continue
			}
			at[r] = len(req.Resources)
			req.Resources = append(req.Resources, kmsg.DescribeConfigsRequestResource{ResourceType: r.kind, ResourceName: r.name, ConfigNames: queries[i].Keys})
		}

		resp, err := ask[*kmsg.DescribeConfigsResponse](ctx, d, broker, req, sized(brief, len(indexes)))
		answers, configs := outcomes[resource]{whole: err}, map[resource][]kmsg.DescribeConfigsResponseResourceConfig{}
		if err == nil {
			for _, got := range resp.Resources {
				r := resource{got.ResourceType, got.ResourceName}
				answers.set(r, failure(got.ErrorCode, got.ErrorMessage, r.acl("DescribeConfigs")))
				configs[r] = got.Configs
			}
			d.confirmUnknown(ctx, broker, answers.items)
		}
		for _, i := range indexes {
			r, keys := wire(queries[i].Resource), queries[i].Keys
			reports[i].Err = answers.of(r)
			for _, c := range configs[r] {
				if c.Value != nil && (keys == nil || slices.Contains(keys, c.Name)) {
					reports[i].Entries = append(reports[i].Entries, admin.ConfigEntry{Key: c.Name, Value: *c.Value, Own: c.Source == r.own()})
				}
			}
		}
	})
	return reports
}

// AlterConfigs implements [admin.Driver].
func (d *Driver) AlterConfigs(ctx context.Context, writes []admin.ConfigWrite) []error {
	errs := make([]error, len(writes))
	scatter(len(writes), func(i int) int32 {
		if writes[i].Resource.Topic != "" {
			return admin.AnyBroker
		}
		return writes[i].Resource.Broker
	}, func(broker int32, indexes []int) {
		changes, oversized := map[resource][]kmsg.IncrementalAlterConfigsRequestResourceConfig{}, map[resource]error{}
		for _, i := range indexes {
			w, r := &writes[i], wire(writes[i].Resource)
			change := kmsg.IncrementalAlterConfigsRequestResourceConfig{Name: w.Key, Op: kmsg.IncrementalAlterConfigOpSet, Value: &w.Value}
			if w.Delete {
				change.Op, change.Value = kmsg.IncrementalAlterConfigOpDelete, nil
			} else if len(w.Value) > throttle.MaxListLength {
				// The broker would drop the connection, and with it the other resources.
				oversized[r] = &codeError{kerr.InvalidConfig, fmt.Sprintf("the value of %s has %d bytes, and Kafka takes %d", w.Key, len(w.Value), throttle.MaxListLength)}
			}
			changes[r] = append(changes[r], change)
		}
		req := kmsg.NewPtrIncrementalAlterConfigsRequest()
		for r, configs := range changes {
			if oversized[r] == nil {
				req.Resources = append(req.Resources, kmsg.IncrementalAlterConfigsRequestResource{ResourceType: r.kind, ResourceName: r.name, Configs: configs})
			}
		}

		answers := outcomes[resource]{items: oversized}
		if len(req.Resources) > 0 {
			resp, err := ask[*kmsg.IncrementalAlterConfigsResponse](ctx, d, broker, req, sized(consensus, len(indexes)))
			if answers.whole = err; err == nil {
				for _, got := range resp.Resources {
					r := resource{got.ResourceType, got.ResourceName}
					answers.set(r, failure(got.ErrorCode, got.ErrorMessage, r.acl("AlterConfigs")))
				}
				d.confirmUnknown(ctx, broker, answers.items)
			}
		}
		for _, i := range indexes {
			errs[i] = answers.of(wire(writes[i].Resource))
		}
	})
	return errs
}
