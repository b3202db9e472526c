package store

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"sync"

	"github.com/kmove/kmove/internal/journal"
)

// File is the [journal.Store] in the file of this name. See reassign.FileJournal.
type File string

var _ journal.Store = File("")

// Read implements [journal.Store].
func (j File) Read(ctx context.Context) ([][]byte, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	entries, _, err := readFile(string(j))
	return entries, err
}

// readFile is [parseFile] for a file, which need not exist.
func readFile(path string) (entries [][]byte, whole int, err error) {
	if path == "" {
		return nil, 0, fmt.Errorf("%w: the name of its file is empty", journal.ErrBad)
	}
	if info, err := os.Stat(path); err == nil && !info.Mode().IsRegular() {
		return nil, 0, fmt.Errorf("%w %s: it is not a regular file; name one", journal.ErrBad, path)
	}
	data, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, 0, nil
	} else if err != nil {
		return nil, 0, fmt.Errorf("reading the journal: %w", err)
	}
	if entries, whole, err = parseFile(data); err != nil {
		return nil, 0, fmt.Errorf("%w %s: %w", journal.ErrBad, path, err)
	}
	return entries, whole, nil
}

// Lock implements [journal.Store].
func (j File) Lock(ctx context.Context) (journal.Writer, error) {
	// Reading first keeps a lock file from appearing beside what is no journal.
	if _, err := j.Read(ctx); err != nil {
		return nil, err
	}
	w := &fileWriter{}
	if err := w.open(string(j)); err != nil {
		return nil, errors.Join(err, w.Close())
	}
	return w, nil
}

type fileWriter struct {
	mu sync.Mutex
	// path is absolute and free of links, so that all names of a file share one lock.
	path    string
	lock    *fileLock
	file    *os.File
	entries int
	size    int64
	// failed is what every further write returns.
	failed error
}

func (w *fileWriter) open(name string) (err error) {
	if w.file, err = os.OpenFile(name, os.O_RDWR|os.O_CREATE, 0o600); err != nil {
		return fmt.Errorf("opening the journal: %w", err)
	}
	if w.path, err = filepath.EvalSymlinks(name); err == nil {
		w.path, err = filepath.Abs(w.path)
	}
	if err == nil {
		w.lock, err = tryLock(w.path + ".lock")
	}
	if errors.Is(err, journal.ErrBusy) {
		return fmt.Errorf("%w: another runner holds the journal %s; wait for it or stop it", journal.ErrBusy, name)
	} else if err != nil {
		return fmt.Errorf("locking the journal: %w", err)
	}

	// The last holder may have written, or replaced the file, until just now.
	entries, whole, err := readFile(w.path)
	if err != nil {
		return err
	}
	w.entries, w.size = len(entries), int64(whole)
	if err = w.reopen(); err == nil && whole > 0 {
		_, err = w.file.WriteAt([]byte{'\n'}, w.size-1) // in case it is missing
	}
	if err == nil {
		err = w.file.Truncate(w.size)
	}
	if err == nil && whole == 0 {
		err = w.extend([]byte(fileHeader))
	} else if err == nil {
		err = w.file.Sync()
	}
	if err == nil {
		err = syncDir(w.path)
	}
	if err != nil {
		return fmt.Errorf("opening the journal: %w", err)
	}
	return nil
}

func (w *fileWriter) reopen() (err error) {
	_ = w.file.Close() // all that was written to it has been synced
	w.file, err = os.OpenFile(w.path, os.O_RDWR, 0)
	return err
}

// syncDir makes the name of a file durable. Windows has no call for that.
func syncDir(path string) error {
	if runtime.GOOS == "windows" {
		return nil
	}
	dir, err := os.Open(filepath.Dir(path))
	if err != nil {
		return err
	}
	return errors.Join(dir.Sync(), dir.Close())
}

// extend adds parts to the file and syncs it.
func (w *fileWriter) extend(parts ...[]byte) error {
	size, err := writeParts(w.file, w.size, parts)
	if err != nil {
		_ = w.file.Truncate(w.size) // if this fails too, the next writer drops the torn entry
		return err
	}
	w.size = size
	return nil
}

func writeParts(f *os.File, at int64, parts [][]byte) (end int64, err error) {
	for _, part := range parts {
		if _, err := f.WriteAt(part, at); err != nil {
			return 0, err
		}
		at += int64(len(part))
	}
	return at, f.Sync()
}

func frame(index int, entry []byte) [][]byte {
	return [][]byte{entryHead{uint64(index), uint64(len(entry)), checksum(entry)}.line(), entry, {'\n'}}
}

// write runs one write, provided that the lock still guards the file.
func (w *fileWriter) write(ctx context.Context, do func() error) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.failed != nil {
		return w.failed
	}
	if err := ctx.Err(); err != nil {
		return err
	}
	err := w.checkFiles()
	if err == nil {
		err = do()
	}
	if err != nil {
		w.failed = fmt.Errorf("writing the journal: %w", err)
	}
	return w.failed
}

// checkFiles fails if the journal or its lock file is no longer the one that was opened.
func (w *fileWriter) checkFiles() error {
	opened, _ := w.file.Stat()
	switch named, err := os.Stat(w.path); {
	case os.SameFile(opened, named):
	case errors.Is(err, fs.ErrNotExist) || err == nil && named.Size() == 0: // a refused Lock leaves an empty file
		return fmt.Errorf("%w: %s was removed or replaced during the run", journal.ErrGone, w.path)
	default:
		return cmp.Or(err, fmt.Errorf("%s was removed or replaced during the run", w.path))
	}
	locked, _ := w.lock.Stat()
	if named, _ := os.Stat(w.lock.Path()); !os.SameFile(locked, named) {
		return fmt.Errorf("%s was removed or replaced during the run", w.lock.Path())
	}
	return nil
}

func (w *fileWriter) Append(ctx context.Context, entry []byte) error {
	return w.write(ctx, func() error {
		w.entries++
		return w.extend(frame(w.entries-1, entry)...)
	})
}

func (w *fileWriter) Reset(ctx context.Context, entry []byte) error {
	return w.write(ctx, func() error {
		old, err := w.file.Stat()
		if err != nil {
			return err
		}
		next, err := os.CreateTemp(filepath.Dir(w.path), filepath.Base(w.path)+".*.tmp")
		if err != nil {
			return err
		}
		_ = next.Chmod(old.Mode()) // not every file system has modes
		size, err := writeParts(next, 0, append([][]byte{[]byte(fileHeader)}, frame(0, entry)...))
		// Windows renames no file that is open, nor over one.
		if err = errors.Join(err, next.Close(), w.file.Close()); err == nil {
			err = os.Rename(next.Name(), w.path)
		}
		if err != nil {
			return errors.Join(err, os.Remove(next.Name()))
		}
		w.entries, w.size = 1, size
		return errors.Join(syncDir(w.path), w.reopen())
	})
}

func (w *fileWriter) Close() error {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.failed = errClosed
	var errs []error
	if w.file != nil {
		if err := w.file.Close(); !errors.Is(err, os.ErrClosed) { // a failed Reset has closed it
			errs = append(errs, err)
		}
	}
	if w.lock != nil {
		errs = append(errs, w.lock.Close())
	}
	w.file, w.lock = nil, nil
	return errors.Join(errs...)
}
