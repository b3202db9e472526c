package store

import (
	"errors"
	"io"
	"os"

	"github.com/gofrs/flock"

	"github.com/kmove/kmove/internal/journal"
)

// fileLock is an exclusive lock on a file. It ends when the process does.
type fileLock struct {
	*flock.Flock
	// legacy is the lock that the first release takes, where that is a different one.
	legacy io.Closer
}

// tryLock creates path if need be and locks it, or fails with [journal.ErrBusy].
func tryLock(path string) (*fileLock, error) {
	l := flock.New(path, flock.SetFlag(os.O_RDWR|os.O_CREATE)) // NFS locks only a file that is open for writing
	if ok, err := l.TryLock(); err != nil {
		return nil, err
	} else if !ok {
		return nil, journal.ErrBusy
	}
	legacy, err := tryLegacyLock(path)
	if err != nil {
		return nil, errors.Join(err, l.Close())
	}
	return &fileLock{l, legacy}, nil
}

func (l *fileLock) Close() error { return errors.Join(l.legacy.Close(), l.Flock.Close()) }
