package autopilot

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/kmove/kmove/plan"
	"github.com/kmove/kmove/reassign"
)

// State is all that the autopilot remembers: its timers, its budget, its history
// and the smoothed load of each partition. The zero State knows nothing yet. A
// State is never changed, and grows with the cluster but not with time.
type State struct {
	memory
	rows table
}

// stateVersion is the version that is written, and the newest that is read.
const stateVersion = 1

// maxHistory is how many decisions a state keeps.
const maxHistory = 100

// memory is the part of a state that is small, and is stored whenever it changes.
type memory struct {
	ClusterID string `json:"cluster_id,omitempty"`
	Paused    bool   `json:"paused,omitempty"`

	Brokers map[int32]brokerMemory `json:"brokers,omitempty"`
	// LiveSince is when the set of live brokers last changed.
	LiveSince time.Time `json:"live_since,omitzero"`
	// OthersAt is when someone else last changed a partition, and CopyingAt when
	// any replica was last seen copying.
	OthersAt  time.Time `json:"others_at,omitzero"`
	CopyingAt time.Time `json:"copying_at,omitzero"`
	// Disks holds the latest samples of each volume, by broker and first log dir, and DisksAt is when they were taken.
	Disks   map[string]diskMemory `json:"disks,omitempty"`
	DisksAt time.Time             `json:"disks_at,omitzero"`

	Sizes sampling `json:"sizes,omitzero"`
	Loads sampling `json:"loads,omitzero"`
	// LoadError is why the latest measurement failed.
	LoadError string `json:"load_error,omitempty"`
	// Revision changes when the partitions' rows must be stored again.
	Revision int `json:"revision,omitempty"`

	// UnevenSince is when the smoothed loads passed the trigger.
	UnevenSince time.Time `json:"uneven_since,omitzero"`
	// Votes rises with each sample since then that was uneven by itself, and falls twice as fast with each that was not.
	Votes int `json:"votes,omitempty"`
	// Correcting says that balancing has begun and has not reached its target.
	Correcting bool     `json:"correcting,omitempty"`
	Residue    *residue `json:"residue,omitempty"`

	Run     *runMemory    `json:"run,omitempty"`
	Spent   []spending    `json:"spent,omitempty"`
	Retries map[Job]retry `json:"retries,omitempty"`

	// Raised holds when each alert began, and Last names the latest decision.
	Raised map[string]time.Time `json:"raised,omitempty"`
	Last   string               `json:"last,omitempty"`
	Log    []Decision           `json:"history,omitempty"`
}

type brokerMemory struct {
	// Rack is kept because Kafka may not list a broker that is down.
	Rack string `json:"rack,omitempty"`
	Down bool   `json:"down,omitempty"`
	// Since is when it went down or came up.
	Since time.Time `json:"since"`
	// Outages counts those that it has not yet made up for by staying up.
	Outages int `json:"outages,omitempty"`
	// DiskDownSince is when replicas went offline while the broker was up.
	DiskDownSince time.Time `json:"disk_down_since,omitzero"`
	// Holds says that it has replicas, and Emptied that someone else took them all off.
	Holds   bool `json:"holds,omitempty"`
	Emptied bool `json:"emptied,omitempty"`
}

// sampling says how many samples the averages hold, and when the latest was taken.
type sampling struct {
	At time.Time `json:"at,omitzero"`
	// Count stops at samplesPerSmoothing. Recent counts those since UnevenSince.
	Count  int `json:"count,omitempty"`
	Recent int `json:"recent,omitempty"`
}

// runMemory is the run that was started and has not been seen to end.
type runMemory struct {
	Job   Job       `json:"job,omitempty"`
	Began time.Time `json:"began"`
	// Plan is the digest of its plan, and Situation that of the need for it.
	Plan      string `json:"plan"`
	Situation string `json:"situation,omitempty"`
	// Bytes is what its plan is to copy, and Earlier what its earlier plans began to.
	Bytes   plan.Bytes `json:"bytes,omitempty"`
	Earlier plan.Bytes `json:"earlier,omitempty"`
	// Healing lists the brokers whose replicas it replaces.
	Healing []int32 `json:"healing,omitempty"`
	// Whole says that its plan reaches the target of balancing.
	Whole    bool `json:"whole,omitempty"`
	Stopping bool `json:"stopping,omitempty"`
}

// spending is what the runs that ended within one hour copied.
type spending struct {
	At    time.Time  `json:"at"`
	Bytes plan.Bytes `json:"bytes"`
}

// retry keeps a job from being planned again until a time, or until its situation changes.
type retry struct {
	Situation string    `json:"situation"`
	Until     time.Time `json:"until"`
	Reason    string    `json:"reason"`
	// Failures counts the plans in a row that failed or were refused, and Failed says that the latest try did.
	Failures int  `json:"failures,omitempty"`
	Failed   bool `json:"failed,omitempty"`
	// Alert is the kind of alert that Reason is, if it is one.
	Alert AlertKind `json:"alert,omitempty"`
}

// clone returns a memory whose maps can be changed. Its slices and pointers are only ever replaced.
func (m memory) clone() memory {
	m.Brokers, m.Disks, m.Retries, m.Raised = cloneMap(m.Brokers), cloneMap(m.Disks), cloneMap(m.Retries), cloneMap(m.Raised)
	return m
}

func cloneMap[K comparable, V any](m map[K]V) map[K]V {
	out := make(map[K]V, len(m))
	maps.Copy(out, m)
	return out
}

// History returns the latest decisions, up to a hundred, oldest first.
func (s State) History() []Decision { return slices.Clone(s.Log) }

// WithPause returns s paused or continued.
func (s State) WithPause(paused bool) State {
	s.Paused = paused
	return s
}

// storedState is the stored form. One without Partitions keeps those of the one before it.
type storedState struct {
	Version int `json:"kmove_autopilot"`
	memory
	Partitions []storedTopic `json:"partitions,omitempty"`
}

// MarshalJSON writes the stored form, which every later release reads.
func (s State) MarshalJSON() ([]byte, error) {
	return json.Marshal(storedState{stateVersion, s.memory, s.rows.stored()})
}

// UnmarshalJSON reads the stored form. A text that is damaged, is no state, or
// comes from a newer release gives [reassign.ErrBadJournal].
func (s *State) UnmarshalJSON(text []byte) error {
	var version struct {
		Version int `json:"kmove_autopilot"`
	}
	var stored storedState
	var rows table
	err := json.Unmarshal(text, &version)
	switch {
	case err != nil:
	case version.Version > stateVersion:
		err = fmt.Errorf("it has version %d, and this release reads up to %d; use a newer release", version.Version, stateVersion)
	case version.Version < 1:
		err = fmt.Errorf("it lacks the key %q; name a file or topic that is used for nothing else", "kmove_autopilot")
	default:
		if err = json.Unmarshal(text, &stored); err == nil {
			rows, err = readTable(stored.Partitions)
		}
	}
	if err != nil {
		return fmt.Errorf("%w: the autopilot's state: %w", reassign.ErrBadJournal, err)
	}
	*s = State{stored.memory, rows}
	return nil
}
