package store

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/kmove/kmove/internal/admin"
	"github.com/kmove/kmove/internal/journal"
)

// topicReplicas is the replication factor of a journal topic, if the cluster is large enough.
const topicReplicas = 3

// create makes the topic, which another runner may be doing too. Offline brokers
// count towards the replication factor, because the topic outlasts their outage.
// Brokers that are leaving do not.
func (v topicSession) create(ctx context.Context, leaving []int32) error {
	c, err := v.d.Metadata(ctx)
	if err != nil {
		return err
	}
	var live, offline []int32
	for _, b := range c.Brokers {
		switch {
		case slices.Contains(leaving, b.ID):
		case b.Offline:
			offline = append(offline, b.ID)
		default:
			live = append(live, b.ID)
		}
	}
	replicas := min(len(live)+len(offline), topicReplicas)
	minISR, hour := max(replicas-1, 1), strconv.FormatInt(time.Hour.Milliseconds(), 10)
	configs := map[string]string{
		"cleanup.policy":                 "compact,delete", // Kafka deletes records on request only under "delete"
		"retention.ms":                   "-1",
		"retention.bytes":                "-1",
		"segment.ms":                     hour,
		"min.compaction.lag.ms":          hour, // no reader takes this long
		"max.message.bytes":              strconv.Itoa(4 * topicChunkSize),
		"min.insync.replicas":            strconv.Itoa(minISR),
		"unclean.leader.election.enable": "false",
	}
	switch {
	case len(live) < minISR:
		return fmt.Errorf("too many brokers are %w to create it: it needs %d and only %d is up; start one of %v, or use a file journal",
			admin.ErrUnreachable, minISR, len(live), offline)
	case len(live) < replicas:
		// In ZooKeeper mode, Kafka by itself chooses only among live brokers.
		err = v.d.CreateTopic(ctx, v.topic, [][]int32{slices.Concat(live, offline)[:replicas]}, configs)
	default:
		values := map[string]*string{}
		for key, value := range configs {
			values[key] = &value
		}
		_, err = kadm.NewClient(v.plain).CreateTopic(ctx, 1, int16(replicas), values, v.topic)
	}
	if err != nil && !errors.Is(err, kerr.TopicAlreadyExists) {
		return fmt.Errorf("creating it: %w", err)
	}
	return nil
}

// checkRetention refuses a topic from which records would expire.
func (v topicSession) checkRetention(ctx context.Context) error {
	query := admin.ConfigQuery{
		Resource: admin.Resource{Topic: v.topic}, Keys: []string{"cleanup.policy", "retention.ms", "retention.bytes"}, From: admin.AnyBroker,
	}
	report := v.d.Configs(ctx, []admin.ConfigQuery{query})[0]
	if report.Err != nil && !errors.Is(report.Err, kerr.UnknownTopicOrPartition) { // this broker may not have heard of a new topic
		return report.Err
	}
	deletes, limited := true, false
	for _, e := range report.Entries {
		if e.Key == "cleanup.policy" {
			deletes = strings.Contains(e.Value, "delete")
		} else if limit, err := strconv.ParseInt(strings.TrimSpace(e.Value), 10, 64); err == nil && limit >= 0 {
			limited = limited || e.Key == "retention.bytes" || limit <= maxRetention.Milliseconds()
		}
	}
	if deletes && limited {
		return fmt.Errorf("%w: the topic's records expire; set its cleanup.policy to compact, or name a topic that does not exist yet", journal.ErrBad)
	}
	return nil
}

// maxRetention is about 292 years. A longer retention.ms is a way to say "for ever".
const maxRetention = time.Duration(1<<63 - 1)
