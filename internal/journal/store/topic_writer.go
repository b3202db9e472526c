package store

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/kmove/kmove/internal/admin"
	"github.com/kmove/kmove/internal/journal"
	"github.com/kmove/kmove/internal/kafka"
)

const (
	// topicWriteLimit bounds one transaction. It must outlast a broker's
	// failure, and the upload of the largest plan.
	topicWriteLimit = 5 * time.Minute
	// topicBeatsPerLease is how many heartbeats a holder must miss to lose the lock.
	topicBeatsPerLease = 5
)

type topicWriter struct {
	*Topic
	producer *kgo.Client
	d        *kafka.Driver
	// life ends, with the reason, when the writer can write no more.
	life context.Context
	end  context.CancelCauseFunc
	// turn is held for each transaction, and guards entries.
	turn       chan struct{}
	entries    int
	background sync.WaitGroup

	// firstEpoch is zero if no producer had the transactional id before.
	// firstOffset is that of the writer's first record.
	firstEpoch  int16
	firstOffset int64
	// expires is when the lease ends, or nil if there is none.
	expires atomic.Pointer[time.Time]
}

var _ journal.Leased = (*topicWriter)(nil)

// newWriter fences every earlier writer and starts the heartbeat.
func (j *Topic) newWriter(ctx context.Context) (*topicWriter, error) {
	producer, err := j.client(
		kgo.TransactionalID(j.transactionalID()), kgo.TransactionTimeout(topicWriteLimit),
		kgo.RetryTimeout(topicWriteLimit), kgo.RequestRetries(int(topicWriteLimit/topicPoll)),
		kgo.RetryBackoffFn(func(tries int) time.Duration { return min(time.Duration(tries)*topicPoll/2, time.Second) }),
	)
	if err != nil {
		return nil, err
	}
	w := &topicWriter{Topic: j, producer: producer, d: kafka.New(producer), turn: make(chan struct{}, 1)}
	w.life, w.end = context.WithCancelCause(context.Background())
	w.background.Go(func() {
		<-w.life.Done()
		producer.Close() // nothing else interrupts a write that is under way
	})
	if err := w.write(ctx, func() (err error) {
		if _, w.firstEpoch, err = producer.ProducerID(w.life); err != nil {
			return err
		}
		first := leaseRecord(leaseHeld)
		err = w.commit(first)
		w.firstOffset = first.Offset
		return err
	}); err != nil {
		w.stop(err)
		return nil, err
	}
	w.everyBeat(func() {
		_ = w.write(w.life, func() error { return w.commit(leaseRecord(leaseHeld)) }) // a failure ends the writer, and its next write tells
	})
	w.everyBeat(func() {
		// The producer would wait for minutes for a deleted topic to come back.
		if w.LeaseLeft() < j.Lease/2 && w.deleted() {
			w.end(errTopicGone)
		}
	})
	return w, nil
}

var errTopicGone = fmt.Errorf("%w: the topic was deleted during the run", journal.ErrGone)

// everyBeat calls f in the background at the pace of the heartbeat, until the writer ends.
func (w *topicWriter) everyBeat(f func()) {
	w.background.Go(func() {
		for w.d.Sleep(w.life, w.Lease/topicBeatsPerLease) == nil {
			f()
		}
	})
}

// stop ends the writer without giving up the lock.
func (w *topicWriter) stop(reason error) {
	w.end(reason)
	w.background.Wait()
}

// deleted reports whether the brokers say that the topic does not exist.
func (w *topicWriter) deleted() bool {
	ctx, cancel := context.WithTimeout(w.life, w.Lease)
	defer cancel()
	exists, err := topicSession{w.Topic, w.producer, w.d}.exists(ctx)
	return err == nil && !exists
}

// LeaseLeft implements [journal.Leased].
func (w *topicWriter) LeaseLeft() time.Duration {
	expires := w.expires.Load()
	if expires == nil || w.life.Err() != nil {
		return 0
	}
	// The monotonic clock stands still while the machine is suspended, and the wall
	// clock does not. If that one merely jumps, the lease is renewed early.
	return min(time.Until(*expires), time.Until(expires.Round(0)))
}

// write runs do when no other write is under way. If it fails, the writer ends.
func (w *topicWriter) write(ctx context.Context, do func() error) error {
	select {
	case w.turn <- struct{}{}:
		defer func() { <-w.turn }()
	case <-ctx.Done():
	case <-w.life.Done():
	}
	if w.life.Err() != nil {
		return context.Cause(w.life)
	} else if ctx.Err() != nil {
		return ctx.Err()
	}
	bounded, cancel := context.WithTimeoutCause(ctx, topicWriteLimit,
		fmt.Errorf("its partition or transaction coordinator is %w: a write took over %v", admin.ErrUnreachable, topicWriteLimit))
	defer cancel()
	defer context.AfterFunc(bounded, func() { w.end(context.Cause(bounded)) })()
	if err := do(); err != nil {
		if w.deleted() {
			err = errTopicGone
		}
		w.end(err)
		return context.Cause(w.life)
	}
	return nil
}

// commit writes records and renews the lease. If that took so long that little
// of the lease is left, up to two heartbeats follow.
//
// The lease counts from before the records were sent, and another process counts
// from after it saw them. It is also a tenth shorter here, for clocks that drift.
func (w *topicWriter) commit(records ...*kgo.Record) error {
	for range 3 {
		expires := time.Now().Add(w.Lease - w.Lease/10)
		if err := w.transact(records...); err != nil {
			return err
		}
		if w.expires.Store(&expires); time.Until(expires) >= w.Lease/2 {
			break
		}
		records = []*kgo.Record{leaseRecord(leaseHeld)}
	}
	return nil
}

// transact writes records in one transaction, and returns once readers see them.
func (w *topicWriter) transact(records ...*kgo.Record) error {
	if err := w.producer.BeginTransaction(); err != nil {
		return err
	}
	if err := w.producer.ProduceSync(w.life, records...).FirstErr(); err != nil {
		return err
	}
	if err := w.producer.EndTransaction(w.life, kgo.TryCommit); err != nil {
		return err
	}
	// Kafka acknowledges a commit before it has marked the log.
	for wait := time.Millisecond; ; wait = min(2*wait, topicPoll) {
		span, err := w.offsets(w.life, w.d, w.d.StableOffsets)
		if err != nil || span.End > records[len(records)-1].Offset {
			return err
		}
		if err := w.d.Sleep(w.life, wait); err != nil {
			return err
		}
	}
}

func (w *topicWriter) Append(ctx context.Context, entry []byte) error {
	return w.explain(w.write(ctx, func() error {
		w.entries++
		return w.commit(entryRecords(w.entries-1, entry)...)
	}))
}

func (w *topicWriter) Reset(ctx context.Context, entry []byte) error {
	records := entryRecords(0, entry)
	if err := w.write(ctx, func() error {
		w.entries = 1
		return w.commit(records...)
	}); err != nil {
		return w.explain(err)
	}
	var old kadm.Offsets
	old.AddOffset(w.topic, 0, records[0].Offset, -1)
	bounded, cancel := context.WithTimeout(ctx, w.Lease/topicBeatsPerLease)
	defer cancel()
	// A client of its own, since the broker holds the connection until every replica has obeyed.
	_ = w.withSession(func(v topicSession) error { // failing this, compaction or the next run does it
		_, err := kadm.NewClient(v.plain).DeleteRecords(bounded, old)
		return err
	})
	return nil
}

func (w *topicWriter) Close() error {
	var err error
	if w.life.Err() == nil {
		// Waiting any longer would gain nothing over letting the lease run out.
		ctx, cancel := context.WithTimeout(context.Background(), w.Lease)
		defer cancel()
		err = w.explain(w.write(ctx, func() error {
			w.expires.Store(nil) // the next holder does not wait
			err := w.transact(leaseRecord(leaseFree))
			if err == nil {
				w.end(errClosed) // before a heartbeat can follow
			}
			return err
		}))
	}
	w.stop(errClosed)
	if errors.Is(err, journal.ErrBusy) || errors.Is(err, journal.ErrGone) {
		return nil // there was no lock left to give up
	}
	return err
}
