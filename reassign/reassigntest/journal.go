package reassigntest

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/kmove/kmove/internal/journal"
	"github.com/kmove/kmove/reassign"
)

// Journal is a [reassign.Journal] in memory. Give one to two runners in turn to
// test resuming. The zero value is empty and ready, and safe for concurrent use.
type Journal struct {
	mu      sync.Mutex
	entries [][]byte
	holder  *journalWriter

	// clock and lease are set by UseLease.
	clock *Cluster
	lease time.Duration
}

// Read implements [reassign.Journal].
func (j *Journal) Read(ctx context.Context) ([][]byte, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	j.mu.Lock()
	defer j.mu.Unlock()
	var entries [][]byte
	for _, e := range j.entries {
		entries = append(entries, slices.Clone(e))
	}
	return entries, nil
}

// Lock implements [reassign.Journal].
func (j *Journal) Lock(ctx context.Context) (reassign.JournalWriter, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	j.mu.Lock()
	defer j.mu.Unlock()
	if j.holder != nil && j.holder.leaseLeft() > 0 {
		return nil, fmt.Errorf("%w: another runner holds the journal", reassign.ErrBusy)
	}
	if j.holder != nil {
		j.holder.lost = fmt.Errorf("%w: another runner has taken over the journal", reassign.ErrBusy)
	}
	j.holder = &journalWriter{j: j}
	return j.holder, nil
}

// BreakLock takes the lock from its holder, as the death of a process would. That
// holder's writes fail from then on.
func (j *Journal) BreakLock() {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.holder = nil
}

// UseLease makes the lock a lease of length d on the cluster's clock, like that
// of a [reassign.TopicJournal]. It is renewed all the time, until [Journal.Freeze].
func (j *Journal) UseLease(c *Cluster, d time.Duration) {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.clock, j.lease = c, d
}

// Freeze stops renewing the holder's lease, as a pause of its process would.
// Once the lease has run out, another can take the lock. If none has, the
// holder's next write renews the lease. Without [Journal.UseLease] it does nothing.
func (j *Journal) Freeze() {
	j.mu.Lock()
	defer j.mu.Unlock()
	if w := j.holder; w != nil && j.clock != nil && w.expires.IsZero() {
		w.expires = j.clock.Now().Add(j.lease)
	}
}

// Vanish loses every entry and the lock, as the deletion of a journal's file or
// topic would. The holder's writes fail from then on.
func (j *Journal) Vanish() {
	j.mu.Lock()
	defer j.mu.Unlock()
	if j.holder != nil {
		j.holder.lost = fmt.Errorf("%w: it was deleted during the run", journal.ErrGone)
	}
	j.entries, j.holder = nil, nil
}

type journalWriter struct {
	j *Journal
	// expires is when the lease ends. It is zero while the lease is being renewed.
	expires time.Time
	// lost is what its writes return after a takeover, or after the journal has vanished.
	lost error
}

// LeaseLeft returns how long no other runner can take the lock.
func (w *journalWriter) LeaseLeft() time.Duration {
	w.j.mu.Lock()
	defer w.j.mu.Unlock()
	return w.leaseLeft()
}

func (w *journalWriter) leaseLeft() time.Duration {
	switch {
	case w.j.holder != w:
		return 0
	case w.j.clock == nil:
		return endlessLease
	case w.expires.IsZero():
		return w.j.lease
	}
	return w.expires.Sub(w.j.clock.Now())
}

// endlessLease stands for a lock that never runs out. It is short enough to add to a time.
const endlessLease = 100 * 365 * 24 * time.Hour

func (w *journalWriter) Append(ctx context.Context, entry []byte) error {
	return w.write(ctx, entry, false)
}

func (w *journalWriter) Reset(ctx context.Context, entry []byte) error {
	return w.write(ctx, entry, true)
}

func (w *journalWriter) write(ctx context.Context, entry []byte, reset bool) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	w.j.mu.Lock()
	defer w.j.mu.Unlock()
	if w.j.holder != w {
		return cmp.Or(w.lost, errors.New("the writer has lost the journal's lock"))
	}
	w.expires = time.Time{}
	if reset {
		w.j.entries = nil
	}
	w.j.entries = append(w.j.entries, slices.Clone(entry))
	return nil
}

func (w *journalWriter) Close() error {
	w.j.mu.Lock()
	defer w.j.mu.Unlock()
	if w.j.holder == w {
		w.j.holder = nil
	}
	return nil
}
