package reassign

import "context"

// Journal durably stores the record of a run, as a list of opaque entries, so
// that another process can finish it. The first entry holds the plan and may
// run to hundreds of megabytes; the others are small.
//
// [FileJournal] and [TopicJournal] are ready to use. To check one of your own,
// see reassigntest.TestJournal.
type Journal interface {
	// Read returns the entries, oldest first, and none if nothing was written.
	// It changes nothing, and works while another process holds the lock.
	Read(ctx context.Context) ([][]byte, error)
	// Lock makes the caller the only writer until it closes the writer or dies.
	// While another holds the lock, it fails with [ErrBusy].
	Lock(ctx context.Context) (JournalWriter, error)
}

// JournalWriter writes to a locked [Journal]. Each write is all or nothing, and
// durable once it returns. After a failed write the writer is only closed. A
// writer that has lost the lock must fail every write.
//
// If the lock can pass to another process while its holder is alive, give the
// writer the method
//
//	LeaseLeft() time.Duration
//
// It returns how long no other process can have the lock, on a monotonic clock.
// A runner changes nothing in the cluster while that is zero or less.
//
// If the store itself is deleted under a writer, fail with [ErrJournalGone].
type JournalWriter interface {
	// Append adds an entry.
	Append(ctx context.Context, entry []byte) error
	// Reset replaces all entries with this one.
	Reset(ctx context.Context, entry []byte) error
	// Close gives up the lock.
	Close() error
}
