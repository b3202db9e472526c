package store

import (
	"errors"
	"io"
	"math"
	"os"

	"golang.org/x/sys/windows"

	"github.com/kmove/kmove/internal/journal"
)

// tryLegacyLock locks the byte that the first release locks. Windows locks
// ranges, and the library takes another one.
func tryLegacyLock(path string) (io.Closer, error) {
	f, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	const flags = windows.LOCKFILE_EXCLUSIVE_LOCK | windows.LOCKFILE_FAIL_IMMEDIATELY
	err = windows.LockFileEx(windows.Handle(f.Fd()), flags, 0, 1, 0, &windows.Overlapped{OffsetHigh: math.MaxInt32})
	if errors.Is(err, windows.ERROR_LOCK_VIOLATION) {
		err = journal.ErrBusy
	}
	if err != nil {
		return nil, errors.Join(err, f.Close())
	}
	return f, nil
}
