package store

import (
	"context"
	"crypto/rand"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/kmove/kmove/internal/journal"
)

var errTopicHeld = fmt.Errorf("%w: another runner holds it; wait for it or stop it", journal.ErrBusy)

// Lock implements [journal.Store]. It waits until the last holder has gone silent, claims
// the lock, and only then fences that holder. Fencing keeps the journal safe, and
// the wait keeps a healthy runner from being fenced.
func (j *Topic) Lock(ctx context.Context) (journal.Writer, error) {
	var w *topicWriter
	err := j.withSession(func(v topicSession) error {
		exists, err := v.exists(ctx)
		if err == nil && !exists {
			err = v.create(ctx, nil)
		}
		var log topicLog
		if err == nil {
			err = v.catchUp(ctx, &log)
		}
		if err == nil {
			err = v.checkRetention(ctx)
		}
		if err != nil {
			return err
		}
		claimed, err := v.claim(ctx, &log)
		if err != nil {
			return err
		}
		if w, err = j.newWriter(ctx); err != nil {
			return err
		}
		err = v.outwait(ctx, w, claimed, log.next == 0)
		if err == nil {
			// Fencing has settled the last holder's transaction, one way or the other.
			err = v.catchUp(ctx, &log)
		}
		if err != nil {
			// Close would declare the lock free, while an earlier lease may still run.
			w.stop(err)
			return err
		}
		w.entries = len(log.entries)
		return nil
	})
	if err != nil {
		return nil, err
	}
	return w, nil
}

// outwait lets the lease of the holder that w has fenced run out, if the silence
// before the claim does not prove that it has. That holder may have woken between
// the claim and the fence, or have held a deleted topic of the same name.
func (v topicSession) outwait(ctx context.Context, w *topicWriter, claimed int64, wasEmpty bool) error {
	mayHold := wasEmpty && w.firstEpoch > 0
	if err := v.scan(ctx, claimed+1, w.firstOffset, kgo.ReadCommitted(), func(r *kgo.Record) bool {
		mayHold = mayHold || r.Attrs.IsTransactional() // the others are claims that lost
		return !mayHold
	}); err != nil || !mayHold {
		return err
	}
	return v.d.Sleep(ctx, v.Lease)
}

// claim waits until the last holder has gone silent, writes a claim, and returns
// its offset. Of several that claim at once, the first in the log wins.
func (v topicSession) claim(ctx context.Context, log *topicLog) (int64, error) {
	span, err := v.offsets(ctx, v.d, v.d.Offsets)
	end := span.End
	// What lies past the committed records is a write under way, or one that a death cut short.
	if err == nil && (log.held || end > log.next) {
		end, err = v.awaitSilence(ctx)
	}
	if err != nil {
		return 0, err
	}

	bounded, cancel := context.WithTimeout(ctx, topicPatience)
	defer cancel()
	ours := leaseRecord(rand.Text())
	if err := v.plain.ProduceSync(bounded, ours).FirstErr(); err != nil {
		return 0, fmt.Errorf("claiming the lock: %w", err)
	}
	if ours.Offset == end {
		return ours.Offset, nil
	}
	first, err := v.firstRecord(ctx, end, ours.Offset+1)
	if err == nil && (first == nil || string(first.Value) != string(ours.Value)) {
		return 0, errTopicHeld
	}
	return ours.Offset, err
}

// awaitSilence returns the end of the log once nobody has written for the
// length of the lease. It goes by its own clock, since the holder's may differ.
func (v topicSession) awaitSilence(ctx context.Context) (int64, error) {
	end, since := int64(-1), time.Now()
	for {
		span := v.d.Offsets(ctx, v.partition())[0]
		if span.Err != nil {
			// Without a leader the holder could not write either.
			var err error
			if span, err = v.offsets(ctx, v.d, v.d.Offsets); err != nil {
				return 0, err
			}
			since = time.Now()
		}
		if end < 0 {
			since = time.Now() // the holder may have written until this reply
		} else if r, err := v.firstRecord(ctx, max(end, span.Start), span.End); err != nil {
			return 0, err
		} else if r != nil {
			return 0, errTopicHeld
		}
		if end = span.End; time.Since(since) >= v.Lease {
			return end, nil
		}
		if err := v.d.Sleep(ctx, topicPoll); err != nil {
			return 0, err
		}
	}
}

// firstRecord returns the first record between two offsets, committed or not,
// or nil. The marker with which Kafka aborts a dead runner's transaction is none.
func (j *Topic) firstRecord(ctx context.Context, from, to int64) (first *kgo.Record, err error) {
	err = j.scan(ctx, from, to, kgo.ReadUncommitted(), func(r *kgo.Record) bool {
		first = r
		return false
	})
	return first, err
}
