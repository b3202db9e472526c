//go:build !windows

package store

import "io"

// tryLegacyLock has nothing to do: the first release calls flock(2), as the library does.
func tryLegacyLock(string) (io.Closer, error) { return io.NopCloser(nil), nil }
