package kafkatest

import (
	"context"
	"crypto/rand"
	"maps"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/kmove/kmove/internal/launch"
)

// TopicPartition names a partition.
type TopicPartition struct {
	Topic     string
	Partition int32
}

// Clients runs producers and consumers at steady rates until the test ends. It
// counts the bytes of their record batches as they cross the wire, so a test
// knows what they achieved however busy the machine is.
type Clients struct {
	k       *Kafka
	mu      sync.Mutex
	in, out map[TopicPartition]float64
}

// Clients returns an empty set of clients.
func (k *Kafka) Clients() *Clients {
	return &Clients{k: k, in: map[TopicPartition]float64{}, out: map[TopicPartition]float64{}}
}

// batchHeader is the part of a record batch that franz-go's hooks leave out.
const batchHeader = 61

// OnProduceBatchWritten is franz-go's hook.
func (c *Clients) OnProduceBatchWritten(_ kgo.BrokerMetadata, topic string, partition int32, m kgo.ProduceBatchMetrics) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.in[TopicPartition{topic, partition}] += float64(m.CompressedBytes + batchHeader)
}

// OnFetchBatchRead is franz-go's hook.
func (c *Clients) OnFetchBatchRead(_ kgo.BrokerMetadata, topic string, partition int32, m kgo.FetchBatchMetrics) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.out[TopicPartition{topic, partition}] += float64(m.CompressedBytes + batchHeader)
}

// Rates calls during, and returns the bytes per second written and read meanwhile.
func (c *Clients) Rates(during func()) (in, out map[TopicPartition]float64) {
	c.mu.Lock()
	in, out = maps.Clone(c.in), maps.Clone(c.out)
	c.mu.Unlock()
	began := time.Now()
	during()
	seconds := time.Since(began).Seconds()
	c.mu.Lock()
	defer c.mu.Unlock()
	for id := range c.in {
		in[id] = (c.in[id] - in[id]) / seconds
	}
	for id := range c.out {
		out[id] = (c.out[id] - out[id]) / seconds
	}
	return in, out
}

// run calls step again and again with a new client, until the test ends or stop is called.
func (c *Clients) run(opts []kgo.Opt, step func(context.Context, *kgo.Client)) (stop func()) {
	client := c.k.Client(append(opts, kgo.WithHooks(c))...)
	ctx, cancel := context.WithCancel(c.k.t.Context())
	var running sync.WaitGroup
	running.Go(func() {
		for ctx.Err() == nil {
			step(ctx, client)
		}
	})
	stop = func() {
		cancel()
		running.Wait()
		client.Close()
	}
	c.k.t.Cleanup(stop)
	return stop
}

// Value returns the value of a record: 1000 bytes that compress to about a third.
func Value() []byte {
	value := make([]byte, 1000)
	_, _ = rand.Read(value[:300]) // never fails
	return value
}

// Produce writes perSecond[i] records a second to partition i of a topic. It does
// not make up for a stall, which would come as a burst that a busy machine never works off.
func (c *Clients) Produce(topic string, codec kgo.CompressionCodec, perSecond ...int) {
	const longestStep = 500 * time.Millisecond
	last, due := time.Now(), make([]float64, len(perSecond))
	// Waiting for followers, one small batch at a time, would cap the rate on a busy machine.
	opts := append(launch.ProducerOptions(), kgo.ProducerBatchCompression(codec),
		kgo.RequiredAcks(kgo.LeaderAck()), kgo.DisableIdempotentWrite())
	c.run(opts, func(ctx context.Context, client *kgo.Client) {
		step := min(time.Since(last), longestStep)
		last = time.Now()
		var records []*kgo.Record
		for p, rate := range perSecond {
			for due[p] += step.Seconds() * float64(rate); due[p] >= 1; due[p]-- {
				records = append(records, &kgo.Record{Topic: topic, Partition: int32(p), Key: []byte(rand.Text()), Value: Value()})
			}
		}
		client.ProduceSync(ctx, records...) // what fails is not counted
		time.Sleep(100 * time.Millisecond)
	})
}

// Consume reads a topic as fast as it is written, or at perSecond records a
// second if that is not zero. The options must name a group.
func (c *Clients) Consume(topic string, perSecond int, opts ...kgo.Opt) (stop func()) {
	opts = append([]kgo.Opt{kgo.ConsumeTopics(topic), kgo.FetchMaxWait(200 * time.Millisecond), kgo.MetadataMinAge(100 * time.Millisecond)}, opts...)
	if perSecond > 0 {
		opts = append(opts, kgo.FetchMaxPartitionBytes(16<<10)) // so that little is fetched ahead
	}
	var next time.Time
	return c.run(opts, func(ctx context.Context, client *kgo.Client) {
		records := client.PollFetches(ctx).NumRecords()
		if perSecond == 0 {
			return
		}
		if next.IsZero() {
			next = time.Now()
		}
		next = next.Add(time.Duration(records) * time.Second / time.Duration(perSecond))
		time.Sleep(time.Until(next))
	})
}

// ConsumeShared reads an uncompressed topic in a share group. No hook sees those
// fetches, so it counts the records' keys and values, which is about 1% less.
func (c *Clients) ConsumeShared(topic, group string) {
	opts := []kgo.Opt{kgo.ConsumeTopics(topic), kgo.ShareGroup(group), kgo.FetchMaxWait(200 * time.Millisecond)}
	c.run(opts, func(ctx context.Context, client *kgo.Client) {
		records := client.PollFetches(ctx).Records()
		c.mu.Lock()
		defer c.mu.Unlock()
		for _, r := range records {
			c.out[TopicPartition{r.Topic, r.Partition}] += float64(len(r.Key) + len(r.Value))
		}
	})
}
