package e2e

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"math"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/kmove/kmove/internal/kafkatest"
	"github.com/kmove/kmove/internal/launch"
	"github.com/kmove/kmove/plan"
	"github.com/kmove/kmove/reassign"
)

// metered is a cluster of three brokers that run the JMX exporter.
type metered struct {
	operator
	exporters []string
}

func TestMeasuring(t *testing.T) {
	in := kafkatest.Require(t)
	exporters, err := in.Exporters(t.Context(), t.TempDir(), 3)
	if errors.Is(err, launch.ErrUnavailable) && os.Getenv("CI") != "true" {
		t.Skip(err)
	}
	kafkatest.Must(t, err)
	kafkatest.Example(t, "kmove") // building it later would disturb the rates
	authorizer := "org.apache.kafka.metadata.authorizer.StandardAuthorizer"
	if in.Version.ZooKeeper() {
		authorizer = "kafka.security.authorizer.AclAuthorizer"
	}
	cluster := kafkatest.Dedicated(t, launch.Config{Brokers: 3, JavaOptions: exporters.JavaOptions, Properties: map[string]string{
		"authorizer.class.name": authorizer, "allow.everyone.if.no.acl.found": "true",
		"share.coordinator.state.topic.num.partitions": "1", "log.cleaner.backoff.ms": "200",
	}}).Cluster
	run := func(name string, test func(metered)) {
		t.Run(name, func(t *testing.T) { test(metered{operator{kafkatest.On(t, cluster), t}, exporters.Addrs}) })
	}
	run("sample", metered.testSample)
	run("history", metered.testHistory)
	run("prometheus", metered.testPrometheus)
	run("whole job", metered.testWholeJob)
	run("denied group", metered.testDeniedGroup)
}

// measurer returns a function that measures the cluster as it is now, and gives the notes too.
func (m metered) measurer(sampler reassign.Sampler) func() (plan.Cluster, string) {
	sampler.Admin = reassign.Kafka(m.Client())
	c, err := reassign.Snapshot(m.t.Context(), sampler.Admin)
	kafkatest.Must(m.t, err)
	return func() (plan.Cluster, string) {
		measured, notes, err := reassign.LoadMeter{Sources: []reassign.LoadSource{sampler}}.Measure(m.t.Context(), c)
		kafkatest.Must(m.t, err)
		return measured, strings.Join(notes, "\n")
	}
}

// near checks that a figure is within 10% of the truth.
func (m metered) near(what string, got plan.Optional[float64], want float64) {
	m.t.Helper()
	report := m.t.Logf
	if !got.Known || math.Abs(got.Value-want) > want/10 {
		report = m.t.Errorf
	}
	report("%s: measured %.0f (known: %t), truly %.0f (%+.1f%%)", what, got.Value, got.Known, want, 100*(got.Value-want)/max(want, 1))
}

// awaitGroups waits until so many groups have read something of a topic.
func (m metered) awaitGroups(topic string, groups int) {
	m.t.Helper()
	kafka := reassign.Kafka(m.Client())
	c := plan.Cluster{Partitions: []plan.Partition{{Topic: topic}}}
	kafkatest.Eventually(m.t, func(ctx context.Context) error {
		offsets, err := reassign.ReadOffsets(ctx, kafka, c)
		committed := offsets[plan.PartitionID{Topic: topic}].Committed
		maps.DeleteFunc(committed, func(_ string, at int64) bool { return at == 0 })
		if err == nil && len(committed) != groups {
			err = fmt.Errorf("%s has been read by %v, want %d groups", topic, committed, groups)
		}
		return err
	})
}

func group(name string, commitEvery time.Duration) []kgo.Opt {
	return []kgo.Opt{kgo.ConsumerGroup(name), kgo.AutoCommitInterval(commitEvery)}
}

func (m metered) testSample() {
	spread := [][]int32{{1, 2}, {2, 3}, {3, 1}}
	plain, packed, queue := m.Topic(spread), m.Topic(spread), m.Topic(spread[:1])
	slow, table := m.Topic(spread[1:2]), m.Topic(spread[2:], "cleanup.policy=compact", "segment.ms=2000")
	clients := m.Clients()
	clients.Produce(plain, kgo.NoCompression(), 400, 100, 30)
	clients.Produce(packed, kgo.ZstdCompression(), 50, 600, 150)
	clients.Produce(slow, kgo.Lz4Compression(), 400)
	clients.Produce(queue, kgo.NoCompression(), 100)
	clients.Produce(table, kgo.NoCompression(), 100)
	clients.Consume(plain, 0, group("often", 500*time.Millisecond)...)
	clients.Consume(plain, 0, group("usual", 5*time.Second)...)
	stop := clients.Consume(plain, 0, group("stopped", 500*time.Millisecond)...)
	clients.Consume(packed, 0, group("packed", 3*time.Second)...)
	clients.Consume(slow, 150, group("slow", 200*time.Millisecond)...)
	if m.Cluster.Version.AtLeast(4, 2) {
		clients.ConsumeShared(queue, "shared")
		m.awaitGroups(queue, 1)
	}
	m.awaitGroups(plain, 3)
	m.awaitGroups(packed, 1)
	m.awaitGroups(slow, 1)
	stop()

	// Copying a partition that is being measured must not count as its load.
	var c plan.Cluster
	var notes string
	measure := m.measurer(reassign.Sampler{Duration: 12 * time.Second})
	kafkatest.Must(m.t, m.Reassign(plain, 0, 1, 3))
	in, out := clients.Rates(func() { c, notes = measure() })
	if len(in) != 9 || strings.Contains(notes, "too rarely") {
		m.t.Errorf("the producers wrote %v, and the notes are: %s", in, notes)
	}
	for id, written := range in {
		p, _ := c.Partition(id.Topic, id.Partition)
		m.near(fmt.Sprint(p.ID(), " in"), p.Traffic, written)
		m.near(fmt.Sprint(p.ID(), " out"), p.Egress, out[id])
	}
}

func (m metered) testHistory() {
	one, keep := [][]int32{{1, 2}}, "retention.ms=-1"
	day, night, inTransactions := m.Topic(one, keep), m.Topic(one, keep), m.Topic(one, keep)
	seconds, ahead, future, compacted := m.Topic(one, keep), m.Topic(one, keep), m.Topic(one, keep), m.Topic(one, "cleanup.policy=compact")
	ctx, now := m.t.Context(), time.Now()
	// records returns so many for each of the last hours, evenly spaced.
	records := func(topic string, perHour ...int) (list []*kgo.Record) {
		for hour, n := range perHour {
			for i := range n {
				at := now.Add(time.Duration(hour-len(perHour))*time.Hour + time.Hour*time.Duration(i)/time.Duration(n))
				list = append(list, &kgo.Record{Topic: topic, Key: []byte("key"), Value: kafkatest.Value(), Timestamp: at})
			}
		}
		return list
	}
	steady := slices.Repeat([]int{200}, 7)
	wrongUnit, oneAhead := records(seconds, steady...), records(ahead, steady...)
	for _, r := range wrongUnit {
		r.Timestamp = time.UnixMilli(r.Timestamp.Unix())
	}
	oneAhead[300].Timestamp = oneAhead[300].Timestamp.Add(4 * time.Hour)
	all := slices.Concat(records(day, 100, 100, 200, 1500, 400, 200, 100), records(night, 100, 900, 300, 200, 200, 200, 100), wrongUnit, oneAhead,
		records(future, steady...), []*kgo.Record{{Topic: future, Timestamp: now.Add(30 * time.Minute)}}, records(compacted, steady...))
	options := append(launch.ProducerOptions(), kgo.ProducerBatchCompression(kgo.GzipCompression()))
	kafkatest.Must(m.t, m.Client(options...).ProduceSync(ctx, all...).FirstErr())
	transactional := m.Client(append(options, kgo.TransactionalID(inTransactions))...)
	kafkatest.Must(m.t, transactional.BeginTransaction())
	kafkatest.Must(m.t, transactional.ProduceSync(ctx, records(inTransactions, steady...)...).FirstErr())
	kafkatest.Must(m.t, transactional.EndTransaction(ctx, kgo.TryCommit))
	var read kadm.Offsets
	read.AddOffset(day, 0, 2600, -1)
	kafkatest.Eventually(m.t, func(ctx context.Context) error { return m.Admin.CommitAllOffsets(ctx, "batch", read) })

	c, notes := m.measurer(reassign.Sampler{Duration: time.Second, History: 6 * time.Hour})()
	// The busiest hour is the one in which day peaks, and night does not.
	for topic, share := range map[string]float64{day: 1500.0 / 2600, night: 200.0 / 2000, inTransactions: 1.0 / 7} {
		p, _ := c.Partition(topic, 0)
		m.near(topic, p.Traffic, float64(p.Size.Value)*share/3600)
		if topic == day {
			m.near("what a group read of it", p.Egress, p.Traffic.Value)
		}
	}
	for _, topic := range []string{seconds, ahead, future, compacted} {
		if origin, _ := c.Measurements.Of(plan.ByTraffic, plan.PartitionID{Topic: topic}); origin.Source != "sample" {
			m.t.Errorf("the traffic of %s comes from %q, want the sample", topic, origin.Source)
		}
	}
	m.expect(notes, "timestamps do not say", seconds, ahead, future, compacted)
}

func (m metered) testDeniedGroup() {
	ctx, topic := m.t.Context(), m.Topic([][]int32{{1, 2}})
	m.Clients().Produce(topic, kgo.NoCompression(), 50)
	var position kadm.Offsets
	position.AddOffset(topic, 0, 1, -1)
	kafkatest.Eventually(m.t, func(ctx context.Context) error { return m.Admin.CommitAllOffsets(ctx, "secret", position) })
	_, err := m.Admin.CreateACLs(ctx, kadm.NewACLs().Groups("secret").Deny("User:ANONYMOUS").Operations(kadm.OpAll).ResourcePatternType(kadm.ACLPatternLiteral))
	kafkatest.Must(m.t, err)
	kafka := reassign.Kafka(m.Client())
	kafkatest.Eventually(m.t, func(ctx context.Context) error {
		if _, err := reassign.ReadOffsets(ctx, kafka, plan.Cluster{}); !errors.Is(err, reassign.ErrDenied) {
			return fmt.Errorf("ReadOffsets gives %w, want a refusal", err)
		}
		return nil
	})

	c, notes := m.measurer(reassign.Sampler{Duration: 2 * time.Second})()
	if p, _ := c.Partition(topic, 0); p.Traffic.Value == 0 || p.Egress.Known {
		m.t.Errorf("traffic is %v and egress %v, want only traffic", p.Traffic, p.Egress)
	}
	m.expect(notes, "ACL Describe", `"secret"`)
}
