package reassign

import (
	"context"
	"errors"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/kmove/kmove/internal/admin"
	"github.com/kmove/kmove/plan"
)

// readTopics fills in the settings of the named topics in c.Topics, passing
// over those that no longer exist.
func readTopics(ctx context.Context, d admin.Driver, c *plan.Cluster, names []string) error {
	return eachTopicConfig(ctx, d, names, nil, func(name string, report admin.ConfigReport) {
		if c.Topics == nil {
			c.Topics = map[string]plan.Topic{}
		}
		t := parseTopicSettings(report.Entries)
		t.ID, t.Internal = c.Topics[name].ID, c.Topics[name].Internal
		c.Topics[name] = t
	})
}

// eachTopicConfig reads some keys, or all if keys is nil, of those of the named
// topics that exist.
func eachTopicConfig(ctx context.Context, d admin.Driver, names, keys []string, use func(topic string, report admin.ConfigReport)) error {
	for batch := range slices.Chunk(names, admin.MaxBatch) {
		queries := make([]admin.ConfigQuery, len(batch))
		for i, name := range batch {
			queries[i] = admin.ConfigQuery{Resource: admin.Resource{Topic: name}, Keys: keys, From: admin.AnyBroker}
		}
		for i, report := range d.Configs(ctx, queries) {
			if report.Err == nil {
				use(batch[i], report)
			} else if !errors.Is(report.Err, kerr.UnknownTopicOrPartition) {
				return &plan.TopicError{Topic: batch[i], Err: report.Err}
			}
		}
	}
	return nil
}

func parseTopicSettings(entries []admin.ConfigEntry) plan.Topic {
	var t plan.Topic
	// -1 is no limit, and a local limit of -2 is that of the whole log.
	var millis, bytes, localMillis, localBytes int64 = -1, -1, -2, -2
	// Confluent and Redpanda have their own names for tiering and its local limits.
	var vendorMillis, vendorBytes int64 = -2, -2
	vendor := false
	for _, e := range entries {
		// Planners must see placement constraints, even those that the topic inherits.
		if e.Own || e.Key == "confluent.placement.constraints" && e.Value != "" {
			if t.Overrides == nil {
				t.Overrides = map[string]string{}
			}
			t.Overrides[e.Key] = e.Value
		}
		value := strings.TrimSpace(e.Value)
		number := func(fallback int64) int64 {
			if n, err := strconv.ParseInt(value, 10, 64); err == nil {
				return n
			}
			return fallback
		}
		vendor = vendor || admin.VendorTiering(e.Key, value)
		switch e.Key {
		case "min.insync.replicas":
			t.MinISR = int(number(0))
		case "unclean.leader.election.enable":
			t.UncleanElection = strings.EqualFold(value, "true")
		case "remote.storage.enable":
			t.Tiered = strings.EqualFold(value, "true")
		case "cleanup.policy":
			// An empty policy is like compaction in that retention does not apply.
			if !strings.Contains(value, "delete") {
				t.Cleanup = plan.CleanupCompact
			} else if strings.Contains(value, "compact") {
				t.Cleanup = plan.CleanupCompactDelete
			}
		case "retention.ms":
			millis = number(millis)
		case "retention.bytes":
			bytes = number(bytes)
		case "local.retention.ms":
			localMillis = number(localMillis)
		case "local.retention.bytes":
			localBytes = number(localBytes)
		case "confluent.tier.local.hotset.ms", "retention.local.target.ms":
			vendorMillis = number(vendorMillis)
		case "confluent.tier.local.hotset.bytes", "retention.local.target.bytes":
			vendorBytes = number(vendorBytes)
		}
	}
	if vendor {
		t.Tiered, localMillis, localBytes = true, vendorMillis, vendorBytes
	}
	if t.Tiered && localMillis != -2 {
		millis = localMillis
	}
	if t.Tiered && localBytes != -2 {
		bytes = localBytes
	}
	if millis >= 0 && millis <= math.MaxInt64/int64(time.Millisecond) {
		t.Retention.Time = plan.Known(time.Duration(millis) * time.Millisecond)
	}
	if bytes >= 0 {
		t.Retention.Size = plan.Known(plan.Bytes(bytes))
	}
	return t
}
