package store

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/kmove/kmove/internal/admin"
	"github.com/kmove/kmove/internal/journal"
	"github.com/kmove/kmove/internal/kafka"
	"github.com/kmove/kmove/plan"
)

// Topic is the [journal.Store] in a Kafka topic. See reassign.TopicJournal.
type Topic struct {
	topic string
	opts  []kgo.Opt
	// Lease is how long the holder must be silent before another takes the lock.
	// All processes must agree on it, so only tests change it.
	Lease time.Duration
}

var _ journal.Store = (*Topic)(nil)

// NewTopic returns the store in a topic. opts say how to connect.
func NewTopic(topic string, opts ...kgo.Opt) *Topic {
	return &Topic{topic: topic, opts: slices.Clone(opts), Lease: 10 * time.Second}
}

const (
	// topicPatience is how long the journal waits for its partition to have a leader.
	topicPatience = time.Minute
	topicPoll     = 100 * time.Millisecond
)

func (j *Topic) transactionalID() string { return "kmove-" + j.topic }

// client makes a client from the caller's options. Ours override them.
func (j *Topic) client(ours ...kgo.Opt) (*kgo.Client, error) {
	return kgo.NewClient(slices.Concat(j.opts, []kgo.Opt{
		kgo.MetadataMinAge(topicPoll),
		kgo.DefaultProduceTopic(j.topic), kgo.RecordPartitioner(kgo.ManualPartitioner()),
		kgo.RequiredAcks(kgo.AllISRAcks()), kgo.ProducerLinger(0),
		kgo.UnknownTopicRetries(int(topicPatience / topicPoll)), // a broker that the partition has just left says so
	}, ours)...)
}

// explain names the journal in an error, and gives it its class.
func (j *Topic) explain(err error) error {
	is := func(codes ...error) bool {
		return slices.ContainsFunc(codes, func(code error) bool { return errors.Is(err, code) })
	}
	switch {
	case err == nil:
		return nil
	case is(admin.ErrDenied):
	case kafka.LoginFailure(err) != nil:
		err = kafka.LoginFailure(err)
	case is(kerr.TopicAuthorizationFailed, kerr.TransactionalIDAuthorizationFailed, kerr.ClusterAuthorizationFailed):
		err = fmt.Errorf("%w: grant this principal the ACLs Create, Read and Write on the topic, and Write on the transactional id %q (%w)",
			admin.ErrDenied, j.transactionalID(), err)
	case is(kerr.ProducerFenced, kerr.InvalidProducerEpoch):
		err = fmt.Errorf("%w: this runner has lost the lock, as happens when another takes over (%w)", journal.ErrBusy, err)
	}
	return fmt.Errorf("journal in topic %q: %w", j.topic, err)
}

// Read implements [journal.Store].
func (j *Topic) Read(ctx context.Context) ([][]byte, error) {
	var log topicLog
	err := j.withSession(func(v topicSession) error {
		if exists, err := v.exists(ctx); err != nil || !exists {
			return err
		}
		return v.catchUp(ctx, &log)
	})
	if err != nil {
		return nil, err
	}
	return log.entries, nil
}

// topicSession is a journal with a client that is not transactional, for one call.
type topicSession struct {
	*Topic
	plain *kgo.Client
	d     *kafka.Driver
}

func (j *Topic) withSession(do func(topicSession) error) error {
	if j.topic == "" {
		return fmt.Errorf("%w: the name of its topic is empty", journal.ErrBad)
	}
	plain, err := j.client(kgo.DisableIdempotentWrite()) // which takes an ACL of its own before Kafka 2.8
	if err != nil {
		return j.explain(err)
	}
	defer plain.Close()
	return j.explain(do(topicSession{j, plain, kafka.New(plain)}))
}

func (j *Topic) partition() []plan.PartitionID { return []plan.PartitionID{{Topic: j.topic}} }

// exists reports whether there is such a topic, and refuses one of the wrong shape.
func (v topicSession) exists(ctx context.Context) (bool, error) {
	for began := time.Now(); ; {
		view, err := v.d.Topics(ctx, v.partition())
		if err != nil {
			return false, err
		}
		switch p := view.Partitions[0]; {
		case p.TopicSize > 1:
			return false, fmt.Errorf("%w: the topic has %d partitions and a journal has one; name a topic that is used for nothing else", journal.ErrBad, p.TopicSize)
		case !errors.Is(p.Err, kerr.UnknownTopicOrPartition):
			return p.Err == nil, p.Err
		}
		// One broker that lags must not make a run seem not to exist.
		var queries []admin.ConfigQuery
		for _, b := range view.Live[:min(len(view.Live), 3)] {
			queries = append(queries, admin.ConfigQuery{Resource: admin.Resource{Topic: v.topic}, Keys: []string{"cleanup.policy"}, From: b})
		}
		if !slices.ContainsFunc(v.d.Configs(ctx, queries), func(r admin.ConfigReport) bool { return r.Err == nil }) {
			return false, ctx.Err()
		}
		if time.Since(began) > topicPatience {
			return false, fmt.Errorf("it is %w: the brokers disagree on whether the topic exists", admin.ErrUnreachable)
		}
		if err := v.d.Sleep(ctx, topicPoll); err != nil {
			return false, err
		}
	}
}

// topicOffsetsFunc is a driver's Offsets or StableOffsets.
type topicOffsetsFunc func(context.Context, []plan.PartitionID) []admin.Offsets

// offsets reads the partition's offsets, waiting out a change of leader.
func (j *Topic) offsets(ctx context.Context, d *kafka.Driver, read topicOffsetsFunc) (admin.Offsets, error) {
	for began := time.Now(); ; {
		o := read(ctx, j.partition())[0]
		if o.Err == nil || admin.Refused(o.Err) {
			return o, o.Err
		}
		if time.Since(began) > topicPatience {
			return o, fmt.Errorf("its partition is %w; bring back a broker that holds it (%w)", admin.ErrUnreachable, o.Err)
		}
		if err := d.Sleep(ctx, topicPoll); err != nil {
			return o, err
		}
	}
}

// catchUp adds to log what has been committed since it was last read.
func (v topicSession) catchUp(ctx context.Context, log *topicLog) error {
	span, err := v.offsets(ctx, v.d, v.d.StableOffsets)
	for err == nil {
		if span.Start > log.next {
			*log = topicLog{next: span.Start}
		}
		var bad error
		if err := v.scan(ctx, log.next, span.End, kgo.ReadCommitted(), func(r *kgo.Record) bool {
			bad = log.add(r)
			return bad == nil
		}); err != nil {
			return err
		}
		from := log.next
		log.next = max(from, span.End)
		if bad == nil {
			// A new run deletes the old one, perhaps from under this scan.
			if span, err = v.offsets(ctx, v.d, v.d.StableOffsets); err != nil || span.Start > from {
				*log = topicLog{}
				continue
			}
			bad = log.check()
		}
		if bad != nil {
			return fmt.Errorf("%w: %w", journal.ErrBad, bad)
		}
		return nil
	}
	return err
}

// scan shows use the data records from one offset up to another, until it returns false.
func (j *Topic) scan(ctx context.Context, from, to int64, level kgo.IsolationLevel, use func(*kgo.Record) bool) error {
	if from >= to {
		return nil
	}
	consumer, err := j.client(
		kgo.ConsumePartitions(map[string]map[int32]kgo.Offset{j.topic: {0: kgo.NewOffset().At(from)}}),
		kgo.ConsumeResetOffset(kgo.NewOffset().AtStart()), kgo.FetchIsolationLevel(level),
		kgo.KeepControlRecords(), // the last offset is usually a transaction's marker
		kgo.FetchMaxWait(topicPoll), kgo.FetchMaxPartitionBytes(16*topicChunkSize), kgo.DisableFetchSessions(),
	)
	if err != nil {
		return err
	}
	defer consumer.Close()
	for progress := time.Now(); ; {
		bounded, cancel := context.WithDeadline(ctx, progress.Add(topicPatience))
		fetches := consumer.PollFetches(bounded)
		stalled := bounded.Err() != nil
		cancel()
		for r := range fetches.RecordsAll() {
			if r.Offset >= to || !r.Attrs.IsControl() && !use(r) || r.Offset == to-1 {
				return nil
			}
			progress, stalled = time.Now(), false
		}
		switch err := fetches.Err(); {
		case ctx.Err() != nil:
			return ctx.Err()
		case admin.Refused(err):
			return err
		case stalled:
			return fmt.Errorf("its partition is %w: no record came in %v", admin.ErrUnreachable, topicPatience)
		}
	}
}
