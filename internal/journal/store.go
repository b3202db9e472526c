// Package journal is the record of a run, and its stored form: a list of entries,
// which any [Store] can keep. It does no I/O.
package journal

import (
	"context"
	"errors"
	"time"

	"github.com/kmove/kmove/plan"
)

// Store keeps a list of entries. reassign.Journal states the contract.
type Store interface {
	Read(ctx context.Context) ([][]byte, error)
	Lock(ctx context.Context) (Writer, error)
}

// Writer writes to a locked [Store]. reassign.JournalWriter states the contract.
type Writer interface {
	Append(ctx context.Context, entry []byte) error
	Reset(ctx context.Context, entry []byte) error
	Close() error
}

// Leased is a [Writer] whose lock can pass to another process while its own is alive.
type Leased interface {
	// LeaseLeft returns how long no other process can have the lock, on a
	// monotonic clock. At zero or less, the holder must not act on the lock. It
	// can then write an entry, which either fails or renews the lease.
	LeaseLeft() time.Duration
}

// Preparer is a [Store] that keeps its entries in a cluster.
type Preparer interface {
	// Prepare creates the topics that the store needs, if they are missing, and
	// keeps them off the brokers that p drains. Lock would create them anywhere,
	// and a drain that was planned earlier could then not empty its brokers.
	Prepare(ctx context.Context, p plan.Plan) error
}

var (
	// ErrBusy reports that another process holds the lock.
	ErrBusy = errors.New("busy")
	// ErrBad reports a store that is corrupt, is not a journal, or was written
	// by a newer release.
	ErrBad = errors.New("unusable journal")
	// ErrGone reports that the file or topic was deleted while its writer held the lock.
	ErrGone = errors.New("the journal is gone")
)
