package plantest

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/kmove/kmove/plan"
)

// Cluster is [Parse] for a test, which it fails if the text is wrong.
func Cluster(tb testing.TB, text string) plan.Cluster {
	tb.Helper()
	c, err := Parse(text)
	if err != nil {
		tb.Fatal(err)
	}
	return c
}

// Parse returns the valid cluster that text describes, with its brokers and
// partitions sorted. The package comment gives the syntax.
func Parse(text string) (plan.Cluster, error) {
	var c plan.Cluster
	for n, line := range strings.Split(text, "\n") {
		line, _, _ = strings.Cut(line, "#")
		if words := strings.Fields(line); len(words) > 0 {
			if err := addStatement(&c, words); err != nil {
				return plan.Cluster{}, fmt.Errorf("line %d, %q: %w: %w", n+1, strings.TrimSpace(line), plan.ErrInvalid, err)
			}
		}
	}
	if c.Brokers == nil {
		named := map[int32]plan.Broker{}
		for _, p := range c.Partitions {
			for _, id := range p.Replicas {
				named[id] = plan.Broker{ID: id}
			}
		}
		c.Brokers = slices.Collect(maps.Values(named))
	}
	c = sorted(c)
	if err := c.Validate(); err != nil {
		return plan.Cluster{}, err
	}
	return c, nil
}

// sorted returns a copy of c with its unordered lists in order.
func sorted(c plan.Cluster) plan.Cluster {
	c = c.Clone()
	slices.SortFunc(c.Brokers, func(a, b plan.Broker) int { return cmp.Compare(a.ID, b.ID) })
	slices.SortFunc(c.Partitions, func(a, b plan.Partition) int { return a.ID().Compare(b.ID()) })
	return c
}

func addStatement(c *plan.Cluster, words []string) error {
	s := &statement{words: words[1:]}
	switch words[0] {
	case "cluster":
		c.ID = s.next("a cluster id")
	case "broker":
		addBrokers(c, s)
	case "dir":
		addDir(c, s)
	case "topic":
		addTopic(c, s)
	case "rule":
		addRule(c, s)
	case "ceiling":
		c.Rules.MaxDiskFill = s.amount(s.next("a share"))
	case "stray":
		ids := s.partitions(s.next("a partition"))
		stray := plan.Stray{Broker: s.number(s.next("a broker id")), Size: optional(s, "size", s.bytes)}
		stray.Dir, _ = s.setting("dir")
		for _, stray.Partition = range ids {
			c.Strays = append(c.Strays, stray)
		}
	case "hidden":
		ids := s.partitions(s.next("a partition"))
		brokers := s.numbers(s.next("a replica list"))
		for _, id := range ids {
			for _, b := range brokers {
				c.Hidden = append(c.Hidden, plan.ReplicaID{Partition: id, Broker: b})
			}
		}
	default:
		addPartitions(c, s.partitions(words[0]), s)
	}
	if s.err == nil && len(s.words) > 0 {
		return fmt.Errorf("%q is repeated, or no setting of this statement", s.words[0])
	}
	return s.err
}

func addBrokers(c *plan.Cluster, s *statement) {
	ids := s.numbers(s.next("a list of broker ids"))
	b := plan.Broker{Offline: s.flag("offline"), Cordoned: s.flag("cordoned"), Weight: optional(s, "weight", s.amount)}
	b.Limits = plan.Limits{BytesInPerSec: optional(s, "in", s.amount), BytesOutPerSec: optional(s, "out", s.amount), CPU: optional(s, "cpu", s.amount)}
	if r := (plan.BrokerRule{Selector: plan.Selector{IDs: ids}, Retired: s.flag("retired"), Demoted: s.flag("demoted")}); r.Retired || r.Demoted {
		c.Rules.Brokers = append(c.Rules.Brokers, r)
	}
	for _, dir := range s.list("dirs") {
		path, total, sized := strings.Cut(dir, ":")
		d := plan.LogDir{Path: path}
		if sized {
			d.Total = plan.Known(s.bytes(total))
		}
		b.LogDirs = append(b.LogDirs, d)
	}
	racks := s.list("rack")
	for i, id := range ids {
		b.ID, b.LogDirs = id, slices.Clone(b.LogDirs)
		if len(racks) > 0 {
			b.Rack = racks[i%len(racks)]
		}
		c.Brokers = append(c.Brokers, b)
	}
}

func addDir(c *plan.Cluster, s *statement) {
	ids := s.numbers(s.next("a list of broker ids"))
	d := plan.LogDir{
		Path: s.next("a path"), Total: optional(s, "total", s.bytes), Other: optional(s, "other", s.bytes).Value,
		Offline: s.flag("offline"), Cordoned: s.flag("cordoned"),
	}
	d.Volume, _ = s.setting("volume")
	for _, id := range ids {
		i := slices.IndexFunc(c.Brokers, func(b plan.Broker) bool { return b.ID == id })
		if i < 0 {
			s.fail(fmt.Errorf("broker %d has no broker line before this one", id))
			return
		}
		c.Brokers[i].LogDirs = append(c.Brokers[i].LogDirs, d)
	}
}

func addTopic(c *plan.Cluster, s *statement) {
	name := s.next("a topic name")
	t := plan.Topic{
		MinISR:   int(optional(s, "min-isr", s.number).Value),
		Internal: s.flag("internal"), UncleanElection: s.flag("unclean"), Tiered: s.flag("tiered"),
	}
	t.ID, _ = s.setting("id")
	t.Retention.Size = optional(s, "retention-size", s.bytes)
	t.Retention.Time = optional(s, "retention", func(text string) time.Duration {
		d, err := time.ParseDuration(text)
		s.fail(err)
		return d
	})
	switch policy, _ := s.setting("cleanup"); policy {
	case "", "delete":
	case "compact":
		t.Cleanup = plan.CleanupCompact
	case "compact,delete", "delete,compact":
		t.Cleanup = plan.CleanupCompactDelete
	default:
		s.fail(fmt.Errorf("cleanup %q is not delete, compact or compact,delete", policy))
	}
	for config, ok := s.setting("config"); ok; config, ok = s.setting("config") {
		if t.Overrides == nil {
			t.Overrides = map[string]string{}
		}
		key, value := s.pair(config)
		t.Overrides[key] = value
	}
	if _, again := c.Topics[name]; again {
		s.fail(errors.New("the topic has a line already"))
	}
	if c.Topics == nil {
		c.Topics = map[string]plan.Topic{}
	}
	c.Topics[name] = t
}

func addPartitions(c *plan.Cluster, ids []plan.PartitionID, s *statement) {
	brokers := s.numbers(s.next("a replica list"))
	p := plan.Partition{
		Replicas: brokers, ISR: s.brokers("isr"), Adding: s.brokers("adding"), Removing: s.brokers("removing"),
		Dirs: s.list("dirs"), Size: optional(s, "size", s.bytes), Traffic: optional(s, "traffic", s.amount),
		Egress: optional(s, "egress", s.amount), CPU: optional(s, "cpu", s.amount), FollowerCPU: optional(s, "follower-cpu", s.amount),
		Offline: s.brokers("offline"), Observers: s.brokers("observers"),
	}
	p.Leader = optional(s, "leader", func(text string) int32 {
		if text == "none" {
			return plan.NoLeader
		}
		return s.number(text)
	})
	for i, dir := range p.Dirs {
		if dir == "any" {
			p.Dirs[i] = ""
		}
	}
	for _, move := range s.list("future") {
		if p.FutureDirs == nil {
			p.FutureDirs = map[int32]string{}
		}
		broker, dir := s.pair(move)
		p.FutureDirs[s.number(broker)] = dir
	}
	for _, progress := range s.list("copied") {
		if p.Copied == nil {
			p.Copied = map[int32]plan.Bytes{}
		}
		broker, bytes := s.pair(progress)
		p.Copied[s.number(broker)] = s.bytes(bytes)
	}
	factor := optional(s, "rf", s.number)
	if int(factor.Value) > len(brokers) {
		s.fail(fmt.Errorf("rf=%d needs as many brokers, and %d are listed", factor.Value, len(brokers)))
		return
	}
	for i, id := range ids {
		p.Topic, p.Partition = id.Topic, id.Partition
		if factor.Known {
			p.Replicas = make([]int32, factor.Value)
			for j := range p.Replicas {
				p.Replicas[j] = brokers[(i+j)%len(brokers)]
			}
		}
		c.Partitions = append(c.Partitions, p)
	}
}
