package format

import (
	"errors"
	"fmt"

	"github.com/kmove/kmove/plan"
)

// The classes of error, for [errors.Is]. Whatever is wrong with a file's
// content, its size and version aside, is also a [plan.ErrInvalid].
var (
	// ErrTooLarge is input beyond a limit.
	ErrTooLarge = errors.New("too large")
	// ErrVersion is a format version that this release cannot read.
	ErrVersion = errors.New("unsupported version")
	// ErrWrongKind is a sound file that does not hold what was asked for.
	ErrWrongKind error = invalid("wrong kind of file")
	// ErrConflict is two accounts of one thing that disagree.
	ErrConflict error = invalid("conflict")

	// ErrNoPartitions is a JSON document without a list of partitions or topics.
	ErrNoPartitions error = invalid(`no "partitions" or "topics" list`)
	// ErrNoReplicas is a replica list that is empty, null or absent. It comes
	// in a [plan.PartitionError].
	ErrNoReplicas error = invalid("the replica list is missing or empty")
	// ErrDuplicatePartition comes in a [plan.PartitionError].
	ErrDuplicatePartition error = invalid("listed twice")
	// ErrDuplicateReplica comes in a [plan.BrokerError] in a [plan.PartitionError].
	ErrDuplicateReplica error = invalid("in the replica list more than once")
	// ErrDuplicateTopic comes in a [plan.TopicError].
	ErrDuplicateTopic error = invalid("named twice")
)

var (
	errNoTopic  = invalid(`the "topic" is missing or empty`)
	errLongList = tooLarge(maxPartitions, "partitions, or items of any one list")
)

// invalidError is a plan.ErrInvalid that does not say so in its text.
type invalidError struct{ text string }

func (e *invalidError) Error() string { return e.text }
func (e *invalidError) Unwrap() error { return plan.ErrInvalid }

func invalid(format string, args ...any) *invalidError {
	return &invalidError{fmt.Sprintf(format, args...)}
}

func tooLarge(limit int, what string) error {
	return fmt.Errorf("%w: more than %d %s", ErrTooLarge, limit, what)
}

// Error is a fault in a file. Up to 20 faults in a file's entries are reported
// together, through [errors.Join].
type Error struct {
	// File is the name of the reader, if it has a Name method as *os.File does.
	File string
	// Line and Column count from 1, the column in characters. They are zero if
	// the fault lies in the file as a whole.
	Line, Column int
	Err          error
}

// Error names the place and then the cause.
func (e *Error) Error() string {
	text := e.Err.Error()
	if e.Line > 0 {
		text = fmt.Sprintf("line %d, column %d: %s", e.Line, e.Column, text)
	}
	if e.File != "" {
		text = e.File + ": " + text
	}
	return text
}

// Unwrap returns the cause.
func (e *Error) Unwrap() error { return e.Err }

// excerpt quotes the start of some input for a message.
func excerpt[T string | []byte](text T) string {
	const most = 60
	if len(text) > most {
		return fmt.Sprintf("%q...", text[:most])
	}
	return fmt.Sprintf("%q", text)
}
