package sim

import (
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/kmove/kmove/plan"
	"github.com/kmove/kmove/throttle"
)

type topic struct {
	plan.Topic // in force on the brokers
	name       string
	base       plan.Topic // what holds where no config is set
	partitions []*partition
	configs    configs
	out, in    throttle.List

	refusesConfigs bool
}

func newTopic(name string, given plan.Topic) *topic {
	t := &topic{Topic: given, name: name, base: given}
	if len(given.Overrides) > 0 {
		t.configs = configs{stored: maps.Clone(given.Overrides), shown: maps.Clone(given.Overrides)}
		t.apply()
	}
	return t
}

func (t *topic) put(p *partition) {
	for len(t.partitions) <= int(p.number) {
		t.partitions = append(t.partitions, nil)
	}
	t.partitions[p.number] = p
}

func (t *topic) partition(number int32) *partition {
	if t == nil || number < 0 || int(number) >= len(t.partitions) {
		return nil
	}
	return t.partitions[number]
}

func (t *topic) describe() plan.Topic {
	out := t.Topic
	if out.Overrides = nil; len(t.configs.stored) > 0 {
		out.Overrides = t.configs.stored
	}
	return out
}

// eachListed calls f once for each partition on a throttle list.
func (t *topic) eachListed(f func(*partition)) {
	var numbers []int32
	for _, e := range slices.Concat(t.out.Entries, t.in.Entries) {
		numbers = append(numbers, e.Partition)
	}
	if t.out.All || t.in.All {
		for n := range t.partitions {
			numbers = append(numbers, int32(n))
		}
	}
	slices.Sort(numbers)
	for _, n := range slices.Compact(numbers) {
		if p := t.partition(n); p != nil {
			f(p)
		}
	}
}

// retentionKeys returns the configs that limit the topic's local logs.
func (t *topic) retentionKeys() (ms, bytes string) {
	if t.Tiered {
		return "local.retention.ms", "local.retention.bytes"
	}
	return "retention.ms", "retention.bytes"
}

// inherited returns the configs that the topic has without setting them.
func (t *topic) inherited() map[string]string {
	limit := func(value int64, known bool) string {
		if !known {
			return "-1"
		}
		return strconv.FormatInt(value, 10)
	}
	b := t.base
	all := map[string]string{
		"min.insync.replicas":            strconv.Itoa(max(b.MinISR, 1)),
		"unclean.leader.election.enable": strconv.FormatBool(b.UncleanElection),
		"cleanup.policy":                 [...]string{"delete", "compact", "compact,delete"}[b.Cleanup],
		"remote.storage.enable":          strconv.FormatBool(b.Tiered),
		"retention.ms":                   "-1",
		"retention.bytes":                "-1",
		"local.retention.ms":             "-2",
		"local.retention.bytes":          "-2",
		throttle.OutListConfig:           "",
		throttle.InListConfig:            "",
	}
	ms, bytes := t.retentionKeys()
	all[ms] = limit(b.Retention.Time.Value.Milliseconds(), b.Retention.Time.Known)
	all[bytes] = limit(int64(b.Retention.Size.Value), b.Retention.Size.Known)
	return all
}

// apply puts into force the configs that the brokers have learnt.
func (t *topic) apply() {
	shown := t.configs.shown
	t.Topic = t.base
	t.out, t.in = throttle.ParseList(shown[throttle.OutListConfig]), throttle.ParseList(shown[throttle.InListConfig])
	ms, bytes := t.retentionKeys()
	for key, value := range shown {
		n, _ := strconv.ParseInt(value, 10, 64) // used only for keys that were checked to be numbers
		switch key {
		case "min.insync.replicas":
			t.MinISR = int(n)
		case "unclean.leader.election.enable":
			t.UncleanElection = value == "true"
		case "cleanup.policy":
			t.Cleanup = plan.CleanupDelete
			if value == "compact" {
				t.Cleanup = plan.CleanupCompact
			} else if strings.Contains(value, "compact") {
				t.Cleanup = plan.CleanupCompactDelete
			}
		case ms:
			t.Retention.Time = plan.Optional[time.Duration]{Value: time.Duration(max(n, 0)) * time.Millisecond, Known: n >= 0}
		case bytes:
			t.Retention.Size = plan.Optional[plan.Bytes]{Value: plan.Bytes(max(n, 0)), Known: n >= 0}
		}
	}
}

// limit returns how much of p retention keeps. Records are taken to have come
// at p's traffic, or without traffic evenly over the first retention time.
func (t *topic) limit(p *partition) float64 {
	limit := math.Inf(1)
	if t.Cleanup == plan.CleanupCompact {
		return limit
	}
	if size := t.Retention.Size; size.Known {
		limit = float64(size.Value)
	}
	switch keep, kept := t.Retention.Time, t.base.Retention.Time; {
	case keep.Known && p.traffic > 0:
		limit = min(limit, p.traffic*keep.Value.Seconds())
	case keep.Known && kept.Known && keep.Value < kept.Value:
		limit = min(limit, p.end*keep.Value.Seconds()/kept.Value.Seconds())
	}
	return limit
}

// retentionCheck is Kafka's default log.retention.check.interval.ms.
const retentionCheck = 5 * time.Minute

// retain applies a change of retention at the brokers' next check.
func (s *Cluster) retain(t *topic) {
	s.after(retentionCheck-s.now%retentionCheck, func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		for _, p := range t.partitions {
			if p != nil {
				p.grow(s.now)
				if p.limit = t.limit(p); t.Retention == t.base.Retention {
					p.limit = max(p.limit, p.end-p.start)
				}
				p.grow(s.now)
			}
		}
	})
}
