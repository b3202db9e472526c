package reassign

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/kmove/kmove/internal/solver"
	"github.com/kmove/kmove/plan"
)

// restartVersion is the version of the entries in a rolling restart's journal.
const restartVersion = 1

// restartEntry is one entry of the journal, as JSON. The first has a Version and
// no Step: it lists the brokers to restart, and every partition.
type restartEntry struct {
	Version   int    `json:"kmove_restart,omitempty"`
	ClusterID string `json:"cluster_id,omitempty"`
	// Asked lists the brokers that the caller named, sorted.
	Asked      []int32            `json:"asked,omitempty"`
	Step       restartStage       `json:"step,omitempty"`
	Brokers    []int32            `json:"brokers,omitempty"`
	Partitions []restartPartition `json:"partitions,omitempty"`
}

// restartStage says what an entry records.
type restartStage string

const (
	restartChosen restartStage = "wave"      // Brokers are the next wave
	restartNoted  restartStage = "note"      // Partitions, if any, are new or were changed by others
	restartCalled restartStage = "restarted" // the caller's function has restarted the wave
	restartDone   restartStage = "done"      // the wave is in sync, and has its leaders back
	restartEnded  restartStage = "ended"     // the restart is complete or cancelled
)

// restartPartition is a partition as it was before the restart touched it.
type restartPartition struct {
	Topic     string  `json:"topic"`
	TopicID   string  `json:"topic_id,omitempty"`
	Partition int32   `json:"partition"`
	Replicas  []int32 `json:"replicas"`
	Leader    int32   `json:"leader"`
	// Moving says that Replicas is the list from the middle of a reassignment.
	Moving bool `json:"moving,omitempty"`
}

func (p *restartPartition) id() plan.PartitionID {
	return plan.PartitionID{Topic: p.Topic, Partition: p.Partition}
}

// ledBy returns the recorded replicas with the given one of them first.
func (p *restartPartition) ledBy(id int32) []int32 {
	order := slices.Clone(p.Replicas)
	solver.Promote(order, id)
	return order
}

// describes reports whether this is still the recorded partition, with a replica
// list that the restart could have left. Any other list is someone else's work.
func (p *restartPartition) describes(topicID string, replicas []int32) bool {
	return (topicID == p.TopicID || topicID == "" || p.TopicID == "") &&
		len(replicas) > 0 && slices.Contains(p.Replicas, replicas[0]) && slices.Equal(replicas, p.ledBy(replicas[0]))
}

// restartLog is a locked journal, and the state that its entries add up to.
type restartLog struct {
	writer JournalWriter
	// failed says that a write has failed, after which the writer may only be closed.
	failed bool

	start      restartEntry
	partitions map[plan.PartitionID]*restartPartition
	// pending lists the brokers that are not done, and wave those of them in hand.
	pending, wave    []int32
	restarted, ended bool
}

func openRestartLog(ctx context.Context, j Journal) (*restartLog, error) {
	writer, err := j.Lock(ctx)
	if err != nil {
		return nil, err
	}
	l := &restartLog{writer: writer}
	entries, err := j.Read(ctx)
	for i := 0; err == nil && i < len(entries); i++ {
		var e restartEntry
		switch malformed := json.Unmarshal(entries[i], &e); {
		case i == 0 && e.Version > restartVersion:
			err = fmt.Errorf("%w: it has version %d, from a newer release", ErrBadJournal, e.Version)
		case i == 0 && e.Version < 1:
			err = fmt.Errorf("%w: it is not that of a rolling restart; give the restart a journal of its own", ErrBadJournal)
		case malformed != nil || !l.apply(e):
			err = fmt.Errorf("%w: entry %d is no step of this rolling restart", ErrBadJournal, i+1)
		}
	}
	if err != nil {
		return nil, errors.Join(err, writer.Close())
	}
	return l, nil
}

// apply adds an entry to the state, and reports whether it makes sense there.
func (l *restartLog) apply(e restartEntry) bool {
	switch {
	case e.Version != 0:
		*l = restartLog{writer: l.writer, start: e, pending: slices.Sorted(slices.Values(e.Brokers)), partitions: map[plan.PartitionID]*restartPartition{}}
	case e.Step == restartChosen && len(e.Brokers) > 0:
		l.wave = e.Brokers
	case e.Step == restartCalled && l.wave != nil:
		l.restarted = true
	case e.Step == restartDone && l.restarted:
		l.pending = slices.DeleteFunc(l.pending, func(id int32) bool { return slices.Contains(l.wave, id) })
		l.wave, l.restarted = nil, false
	case e.Step == restartEnded:
		l.ended = true
	case e.Step != restartNoted:
		return false
	}
	for i := range e.Partitions {
		p := &e.Partitions[i]
		if p.Leader != plan.NoLeader && !slices.Contains(p.Replicas, p.Leader) {
			return false
		}
		l.partitions[p.id()] = p
	}
	return true
}

func (l *restartLog) unfinished() bool { return l.start.Version != 0 && !l.ended }

func (l *restartLog) write(ctx context.Context, e restartEntry, store func(context.Context, []byte) error) error {
	text, err := json.Marshal(e)
	if err == nil {
		err = store(ctx, text)
	}
	if l.failed = err != nil; l.failed {
		return fmt.Errorf("writing the journal: %w", err)
	}
	l.apply(e)
	return nil
}

// reset begins a new restart.
func (l *restartLog) reset(ctx context.Context, start restartEntry) error {
	start.Version = restartVersion
	return l.write(ctx, start, l.writer.Reset)
}

func (l *restartLog) append(ctx context.Context, e restartEntry) error {
	return l.write(ctx, e, l.writer.Append)
}

// confirm fails if the lock has passed to another process. It precedes every
// change to the cluster.
func (l *restartLog) confirm(ctx context.Context) error {
	return l.append(ctx, restartEntry{Step: restartNoted})
}

func (l *restartLog) close() error { return l.writer.Close() }

// unrecorded returns the partitions of c that the journal lacks or that others
// have changed, or else all of them.
func (l *restartLog) unrecorded(c plan.Cluster, all bool) []restartPartition {
	var out []restartPartition
	for i := range c.Partitions {
		p := &c.Partitions[i]
		now := restartPartition{p.Topic, c.Topics[p.Topic].ID, p.Partition, p.Replicas, p.CurrentLeader(), p.Moving()}
		if was := l.partitions[p.ID()]; all || was == nil || was.Moving != now.Moving || !was.describes(now.TopicID, now.Replicas) {
			out = append(out, now)
		}
	}
	return out
}

// originalLeader returns a partition's recorded leader, or [plan.NoLeader].
func (l *restartLog) originalLeader(id plan.PartitionID) int32 {
	if p := l.partitions[id]; p != nil {
		return p.Leader
	}
	return plan.NoLeader
}

// originalLeaders returns the goals that put every partition back as it was.
func (l *restartLog) originalLeaders() []restartGoal {
	goals := make([]restartGoal, 0, len(l.partitions))
	for _, id := range slices.SortedFunc(maps.Keys(l.partitions), plan.PartitionID.Compare) {
		p := l.partitions[id]
		goals = append(goals, restartGoal{p, p.Leader, p.Replicas})
	}
	return goals
}
