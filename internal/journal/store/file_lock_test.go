//go:build unix && !aix && !solaris

package store_test

import (
	"errors"
	"os"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/kmove/kmove/internal/journal"
	"github.com/kmove/kmove/internal/journal/store"
)

// lockAsFirstRelease makes the calls with which the first release locks a journal.
func lockAsFirstRelease(t *testing.T, path string) (*os.File, error) {
	f, err := os.OpenFile(path+".lock", os.O_RDWR|os.O_CREATE, 0o600)
	noError(t, err)
	t.Cleanup(func() { _ = f.Close() })
	return f, syscall.Flock(int(f.Fd()), syscall.LOCK_EX|syscall.LOCK_NB)
}

func TestFileLockAndTheFirstReleaseExcludeEachOther(t *testing.T) {
	path := filepath.Join(t.TempDir(), "journal")
	old, err := lockAsFirstRelease(t, path)
	noError(t, err)
	if _, err := store.File(path).Lock(t.Context()); !errors.Is(err, journal.ErrBusy) {
		t.Fatalf("while the first release holds it, Lock gave %v", err)
	}
	noError(t, old.Close())
	w, err := store.File(path).Lock(t.Context())
	noError(t, err, w.Reset(t.Context(), nil))
	if _, err := lockAsFirstRelease(t, path); !errors.Is(err, syscall.EWOULDBLOCK) {
		t.Errorf("while it is held, the first release got %v", err)
	}
	noError(t, w.Close())
	_, err = lockAsFirstRelease(t, path)
	noError(t, err)
}

func TestOnlyADeletedFileIsGone(t *testing.T) {
	for name, c := range map[string]struct {
		remove []string
		// rival says that another process then tries to start a run.
		rival, gone bool
	}{
		"the journal":                  {[]string{""}, false, true},
		"the journal, with a rival":    {[]string{""}, true, true},
		"both files":                   {[]string{"", ".lock"}, false, true},
		"both files, with a rival":     {[]string{"", ".lock"}, true, false},
		"the lock, which is then lost": {[]string{".lock"}, false, false},
	} {
		path := filepath.Join(t.TempDir(), "journal")
		w, err := store.File(path).Lock(t.Context())
		noError(t, err)
		for _, suffix := range c.remove {
			noError(t, os.Remove(path+suffix))
		}
		if c.rival {
			_ = appendToJournal(t.Context(), public{store.File(path)}, "rival") // refused unless the lock went too
		}
		if err := w.Append(t.Context(), nil); err == nil || errors.Is(err, journal.ErrGone) != c.gone {
			t.Errorf("after removing %s, Append gave %v", name, err)
		}
		noError(t, w.Close())
	}
}
