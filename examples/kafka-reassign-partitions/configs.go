package main

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/kmove/kmove/internal/admin"
)

func topicResource(topic string) admin.Resource { return admin.Resource{Topic: topic} }

func brokerResource(id int32) admin.Resource { return admin.Resource{Broker: id} }

// configs holds values by resource and key. An empty one is not set.
type configs map[admin.Resource]map[string]string

func (c configs) set(r admin.Resource, key, value string) {
	if c[r] == nil {
		c[r] = map[string]string{}
	}
	c[r][key] = value
}

// wishes holds the configs that each broker is to show.
type wishes map[int32]configs

func (w wishes) on(broker int32) configs {
	if w[broker] == nil {
		w[broker] = configs{}
	}
	return w[broker]
}

// enforce writes the configs and waits for each broker to show its own. Kafka's
// success means stored, not applied, and a copy that starts sooner runs free.
func (t *tool) enforce(ctx context.Context, w wishes) error {
	all := configs{}
	for _, want := range w {
		maps.Copy(all, want) // brokers that share a topic want the same of it
	}
	if err := t.writeConfigs(ctx, all); err != nil {
		return err
	}
	for id, want := range w {
		shown, err := await(ctx, patience, func() (bool, error) {
			got, err := t.readConfigs(ctx, id, want)
			return got.include(want), err
		})
		if err != nil {
			return fmt.Errorf("broker %d: %w", id, err)
		} else if !shown {
			return fmt.Errorf("broker %d does not show it after %v; see whether another program changes throttles", id, patience)
		}
	}
	return nil
}

func (c configs) include(want configs) bool {
	for r, values := range want {
		for key, value := range values {
			if c[r][key] != value {
				return false
			}
		}
	}
	return true
}

func (t *tool) writeConfigs(ctx context.Context, c configs) error {
	var writes []admin.ConfigWrite
	for r, values := range c {
		for key, value := range values {
			writes = append(writes, admin.ConfigWrite{Resource: r, Key: key, Value: value, Delete: value == ""})
		}
	}
	for i, err := range t.driver.AlterConfigs(ctx, writes) {
		if err != nil {
			return fmt.Errorf("altering the configs of %s: %w", nameOf(writes[i].Resource), err)
		}
	}
	return nil
}

// readConfigs returns the values in force of the keys that c has. It asks one broker about the topics.
func (t *tool) readConfigs(ctx context.Context, from int32, c configs) (configs, error) {
	var queries []admin.ConfigQuery
	for r, values := range c {
		queries = append(queries, admin.ConfigQuery{Resource: r, Keys: slices.Collect(maps.Keys(values)), From: from})
	}
	got := configs{}
	for i, report := range t.driver.Configs(ctx, queries) {
		if report.Err != nil {
			return nil, fmt.Errorf("reading the configs of %s: %w", nameOf(queries[i].Resource), report.Err)
		}
		for _, entry := range report.Entries {
			got.set(queries[i].Resource, entry.Key, entry.Value)
		}
	}
	return got, nil
}

func nameOf(r admin.Resource) string {
	if r.Topic != "" {
		return "topic " + r.Topic
	}
	return fmt.Sprint("broker ", r.Broker)
}
