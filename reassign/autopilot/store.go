package autopilot

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/kmove/kmove/reassign"
)

// Store is where the autopilot keeps what must outlive its process. Instances that
// share one take turns: the one that holds the lock of State acts, and the others stand by.
type Store struct {
	// Journal records the runs, as [reassign.Config.Journal] does.
	Journal reassign.Journal
	// State is a second journal, which holds the [State].
	State reassign.Journal
}

// FileStore returns the store whose journal is the file at path, with the state
// beside it in path + ".autopilot".
func FileStore(path string) Store {
	return Store{reassign.FileJournal(path), reassign.FileJournal(path + ".autopilot")}
}

// TopicStore returns the store whose journal is a Kafka topic, with the state beside
// it in topic + "-autopilot". Both are as [reassign.TopicJournal] describes.
func TopicStore(topic string, opts ...kgo.Opt) Store {
	return Store{reassign.TopicJournal(topic, opts...), reassign.TopicJournal(topic+"-autopilot", opts...)}
}

// Read returns the stored state, which is the zero State if there is none. It takes
// no lock, and works while an autopilot is running.
func (s Store) Read(ctx context.Context) (state State, err error) {
	if s.State == nil {
		return state, nil
	}
	entries, err := s.State.Read(ctx)
	if err != nil || len(entries) == 0 {
		return state, err
	}
	if err = state.UnmarshalJSON(entries[0]); err == nil && len(entries) > 1 {
		var latest State
		err = latest.UnmarshalJSON(entries[len(entries)-1])
		state.memory = latest.memory
	}
	return state, err
}

// maxEntries is how many entries the state's journal holds before it is started afresh.
const maxEntries = 32

// stateWriter holds the lock of a store's state. The first entry is a whole state.
// Later ones lack the partitions, which are large and change less often.
type stateWriter struct {
	reassign.JournalWriter
	entries int
	latest  memory
}

// lock takes the lock, and returns the state that the last holder left.
func (s Store) lock(ctx context.Context) (*stateWriter, State, error) {
	// Reading first refuses a journal that is not ours before the lock can create or mend anything.
	if _, err := s.Read(ctx); err != nil {
		return nil, State{}, err
	}
	w, err := s.State.Lock(ctx)
	if err != nil {
		return nil, State{}, err
	}
	state, err := s.Read(ctx)
	if err != nil {
		return nil, State{}, errors.Join(err, w.Close())
	}
	return &stateWriter{JournalWriter: w}, state, nil
}

// save stores the state if it has changed. It also writes if the lease has run out,
// which either renews that or shows that another instance has taken over.
func (w *stateWriter) save(ctx context.Context, s State) error {
	lease, leased := w.JournalWriter.(interface{ LeaseLeft() time.Duration })
	if w.entries > 0 && reflect.DeepEqual(s.memory, w.latest) && (!leased || lease.LeaseLeft() > 0) {
		return nil
	}
	write := w.Append
	if w.entries == 0 || w.entries == maxEntries || s.Revision != w.latest.Revision {
		write, w.entries = w.Reset, 0
	} else {
		s.rows = nil
	}
	entry, err := s.MarshalJSON()
	if w.entries, w.latest = w.entries+1, s.memory; err == nil {
		err = write(ctx, entry)
	}
	if err != nil {
		return fmt.Errorf("storing the autopilot's state: %w", err)
	}
	return nil
}
