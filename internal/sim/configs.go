package sim

import (
	"context"
	"fmt"
	"maps"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/kmove/kmove/internal/admin"
	"github.com/kmove/kmove/throttle"
)

// configs are one resource's dynamic configs: as the controller has stored
// them, and as the brokers show and enforce them.
type configs struct {
	stored, shown map[string]string
	rates         [len(rateKeys)]float64 // shown, or zero
}

var rateKeys = [...]string{throttle.OutRateConfig, throttle.InRateConfig, throttle.DiskRateConfig}

// trickle is what gets through a quota of zero: a fetch for each quota window.
const trickle = float64(throttle.MiBps) / 11

func (s *Cluster) rate(b *broker, kind int) float64 {
	for _, rate := range [...]float64{b.configs.rates[kind], s.defaults.rates[kind]} {
		if rate > 0 {
			return rate
		}
	}
	return math.Inf(1)
}

func put(m *map[string]string, w admin.ConfigWrite) {
	if w.Delete {
		delete(*m, w.Key)
		return
	}
	if *m == nil {
		*m = map[string]string{}
	}
	(*m)[w.Key] = w.Value
}

// AlterConfigs implements [admin.Driver].
func (s *Cluster) AlterConfigs(ctx context.Context, writes []admin.ConfigWrite) []error {
	asked := func(i int) int32 {
		if r := writes[i].Resource; r.Topic == "" {
			return r.Broker
		}
		return admin.AnyBroker
	}
	invalid := map[admin.Resource]error{} // one bad value fails all of its resource
	for _, w := range writes {
		if err := checkConfig(w); err != nil {
			invalid[w.Resource] = err
		}
	}
	return s.write(ctx, AlterConfigs, len(writes), asked, func(i int) error {
		if id := asked(i); id != admin.AnyBroker {
			if _, err := s.reach(id); err != nil {
				return err
			}
		}
		if err := invalid[writes[i].Resource]; err != nil {
			return err
		}
		return s.setConfig(writes[i])
	})
}

// SetConfig writes a config as someone else would.
func (s *Cluster) SetConfig(w admin.ConfigWrite) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if err := checkConfig(w); err != nil {
		return err
	}
	return s.setConfig(w)
}

func (s *Cluster) setConfig(w admin.ConfigWrite) error {
	if w.Resource.Topic != "" {
		t := s.topics[w.Resource.Topic]
		if t == nil {
			return kerr.UnknownTopicOrPartition
		}
		if t.refusesConfigs {
			return fmt.Errorf("%w: the stored configs of topic %s are not valid together", kerr.InvalidConfig, t.name)
		}
		put(&t.configs.stored, w)
		s.announce(func() { s.showTopicConfig(t, w) })
		return nil
	}
	if s.lacksRates && slices.Contains(rateKeys[:], w.Key) {
		return kerr.InvalidConfig
	}
	c := &s.defaults
	if id := w.Resource.Broker; id != admin.AnyBroker {
		if s.brokers[id] == nil {
			return unreachable(id)
		}
		if c = &s.brokers[id].configs; w.Key == "cordoned.log.dirs" {
			s.brokers[id].cordon(w)
		}
	}
	put(&c.stored, w)
	s.announce(func() {
		put(&c.shown, w)
		if kind := slices.Index(rateKeys[:], w.Key); kind >= 0 {
			if c.rates[kind], _ = strconv.ParseFloat(w.Value, 64); w.Delete {
				c.rates[kind] = 0
			} else if c.rates[kind] == 0 {
				c.rates[kind] = trickle
			}
		}
	})
	return nil
}

func (b *broker) cordon(w admin.ConfigWrite) {
	b.LogDirs, b.Cordoned = slices.Clone(b.LogDirs), true
	for i, d := range b.dirs {
		d.Cordoned = !w.Delete && (w.Value == "*" || slices.Contains(strings.Split(w.Value, ","), d.Path))
		if b.Cordoned = b.Cordoned && d.Cordoned; i < len(b.LogDirs) {
			b.LogDirs[i].Cordoned = d.Cordoned
		}
	}
}

func (s *Cluster) showTopicConfig(t *topic, w admin.ConfigWrite) {
	put(&t.configs.shown, w)
	switch was := t.Retention; w.Key {
	case throttle.OutListConfig:
		t.out = throttle.ParseList(t.configs.shown[w.Key])
	case throttle.InListConfig:
		t.in = throttle.ParseList(t.configs.shown[w.Key])
	default:
		if t.apply(); t.Retention != was {
			s.retain(t)
		}
	}
	s.relist(t)
}

func (s *Cluster) relist(t *topic) {
	if s.topics[t.name] == t && (t.out.All || t.in.All || len(t.out.Entries)+len(t.in.Entries) > 0) {
		s.listed[t] = true
	} else {
		delete(s.listed, t)
	}
}

var listSyntax = regexp.MustCompile(`^\s*(\*|(\d+:\d+)?(\s*,\s*(\d+:\d+)?)*)\s*$`)

func checkConfig(w admin.ConfigWrite) error {
	switch {
	case w.Delete:
	case len(w.Value) > throttle.MaxListLength:
		return fmt.Errorf("%w: the value of %s has %d bytes", kerr.InvalidConfig, w.Key, len(w.Value))
	case w.Key == throttle.OutListConfig || w.Key == throttle.InListConfig:
		// The cheap test passes whatever List.String writes.
		if throttle.ParseList(w.Value).String() != w.Value && !listSyntax.MatchString(w.Value) {
			return fmt.Errorf("%w: %s=%s", kerr.InvalidConfig, w.Key, w.Value)
		}
	case slices.Contains(rateKeys[:], w.Key):
		if n, err := strconv.ParseInt(w.Value, 10, 64); err != nil || n < 0 {
			return fmt.Errorf("%w: %s=%s", kerr.InvalidRequest, w.Key, w.Value)
		}
	case w.Key == "min.insync.replicas" || strings.Contains(w.Key, "retention."):
		if _, err := strconv.ParseInt(w.Value, 10, 64); err != nil {
			return fmt.Errorf("%w: %s=%s", kerr.InvalidConfig, w.Key, w.Value)
		}
	}
	return nil
}

// Configs implements [admin.Driver].
func (s *Cluster) Configs(ctx context.Context, queries []admin.ConfigQuery) []admin.ConfigReport {
	asked := func(i int) int32 {
		if q := queries[i]; q.Resource.Topic == "" {
			return q.Resource.Broker
		}
		return queries[i].From
	}
	reports := make([]admin.ConfigReport, len(queries))
	for i, err := range s.serve(ctx, DescribeConfigs, len(queries), asked, func(i int) (err error) {
		reports[i].Entries, err = s.describeConfigs(asked(i), queries[i])
		return err
	}) {
		if err != nil {
			reports[i] = admin.ConfigReport{Err: err}
		}
	}
	return reports
}

func (s *Cluster) describeConfigs(asked int32, q admin.ConfigQuery) ([]admin.ConfigEntry, error) {
	own, inherited := s.defaults.shown, func() map[string]string { return nil }
	if asked != admin.AnyBroker {
		b, err := s.reach(asked)
		if err != nil {
			return nil, err
		}
		own, inherited = b.configs.shown, func() map[string]string { return s.defaults.shown }
	}
	if name := q.Resource.Topic; name != "" {
		t := s.shown[name]
		if t == nil {
			return nil, kerr.UnknownTopicOrPartition
		}
		own, inherited = t.configs.shown, t.inherited
	}
	keys := q.Keys
	var rest map[string]string
	if keys == nil {
		rest = inherited()
		keys = slices.AppendSeq(slices.Collect(maps.Keys(own)), maps.Keys(rest))
		slices.Sort(keys)
		keys = slices.Compact(keys)
	}
	entries := make([]admin.ConfigEntry, 0, len(keys))
	for _, key := range keys {
		value, isOwn := own[key]
		known := isOwn || q.Resource.Topic != "" && (key == throttle.OutListConfig || key == throttle.InListConfig)
		if !known {
			if rest == nil {
				rest = inherited()
			}
			value, known = rest[key]
		}
		if known {
			entries = append(entries, admin.ConfigEntry{Key: key, Value: value, Own: isOwn})
		}
	}
	return entries, nil
}

// Stored returns every dynamic config as the write that would set it: the
// defaults, then the brokers', then the topics'.
func (s *Cluster) Stored() []admin.ConfigWrite {
	s.mu.Lock()
	defer s.mu.Unlock()
	var out []admin.ConfigWrite
	add := func(r admin.Resource, c configs) {
		for _, key := range slices.Sorted(maps.Keys(c.stored)) {
			out = append(out, admin.ConfigWrite{Resource: r, Key: key, Value: c.stored[key]})
		}
	}
	add(admin.Resource{Broker: admin.AnyBroker}, s.defaults)
	for _, b := range s.order {
		add(admin.Resource{Broker: b.ID}, b.configs)
	}
	for _, name := range slices.Sorted(maps.Keys(s.topics)) {
		add(admin.Resource{Topic: name}, s.topics[name].configs)
	}
	return out
}

// Throttled reports whether the brokers enforce a throttle, right now, on what
// the receiver would fetch of the partition from its leader: on each side.
func (s *Cluster) Throttled(topic string, partition, receiver int32) (out, in bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	p := s.topics[topic].partition(partition)
	if p == nil || s.brokers[p.leader] == nil {
		return false, false
	}
	out = p.topic.out.Has(throttle.Entry{Partition: partition, Broker: p.leader}) && !math.IsInf(s.rate(s.brokers[p.leader], 0), 1)
	in = p.topic.in.Has(throttle.Entry{Partition: partition, Broker: receiver}) && !math.IsInf(s.rate(s.brokers[receiver], 1), 1)
	return out, in
}
