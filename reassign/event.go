package reassign

import (
	"context"
	"fmt"
	"log/slog"
	"time"

	"github.com/kmove/kmove/plan"
)

// Event is something that happened in a run.
type Event struct {
	Time time.Time
	Kind EventKind
	// Move is the change concerned, for the kinds that concern one.
	Move Move
	// Detail says what happened to people.
	Detail string
}

// EventKind is the kind of an [Event].
type EventKind string

// The kinds of event.
const (
	EventStarted  EventKind = "started"  // a change began
	EventStalled  EventKind = "stalled"  // a change gets no further; see Move.Stall
	EventEnded    EventKind = "ended"    // a change reached a final Move.State
	EventTopic    EventKind = "topic"    // a step on a topic ended
	EventGate     EventKind = "gate"     // a gate closed or opened
	EventRate     EventKind = "rate"     // the throttle changed
	EventReady    EventKind = "ready"    // a recovery is throttled: start the broker
	EventConflict EventKind = "conflict" // someone else changed a config that the run holds
	EventWarning  EventKind = "warning"  // something may need a person, and the run goes on
)

// String gives the event in one line, without its time.
func (e Event) String() string { return fmt.Sprintf("%s: %s", e.Kind, e.Detail) }

func (e Event) log(ctx context.Context, logger *slog.Logger) {
	level := slog.LevelInfo
	switch {
	case e.Move.State == Failed:
		level = slog.LevelError
	case e.Kind == EventStalled, e.Kind == EventConflict, e.Kind == EventWarning, e.Kind == EventGate, e.Move.State == Skipped:
		level = slog.LevelWarn
	}
	attrs := []slog.Attr{slog.String("event", string(e.Kind))}
	if m := e.Move; m.Partition != (plan.PartitionID{}) {
		attrs = append(attrs, slog.String("partition", m.Partition.String()), slog.Int64("bytes", int64(m.BytesDone)))
	}
	logger.LogAttrs(ctx, level, e.Detail, attrs...)
}
