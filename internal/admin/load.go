package admin

import (
	"context"

	"github.com/kmove/kmove/plan"
)

// LoadReader is the part of a [Driver] that load is measured with. The rules for
// a Driver's lists hold here too.
type LoadReader interface {
	// OffsetsAt searches logs by timestamp. A list names no partition twice.
	OffsetsAt(ctx context.Context, queries []OffsetQuery) []TimedOffset
	// Groups lists the consumer groups and share groups, sorted by name. If some
	// brokers do not answer, it returns the others' groups together with an error.
	Groups(ctx context.Context) ([]Group, error)
	// Positions returns how far groups have read. A group that no longer exists
	// has no positions, and no error.
	Positions(ctx context.Context, groups []Group) []Positions
}

// The timestamps that stand for the two ends of a log.
const (
	Latest   int64 = -1
	Earliest int64 = -2
)

// OffsetQuery asks a partition's leader for the first record whose timestamp, in
// milliseconds since 1970, is not before Timestamp.
type OffsetQuery struct {
	Partition plan.PartitionID
	Leader    int32
	Timestamp int64
}

// TimedOffset is the record that a search found. Offset is -1 if there is none.
// Timestamp is -1 for the two ends of a log.
type TimedOffset struct {
	Err               error
	Offset, Timestamp int64
}

// Group is a consumer group or a share group.
type Group struct {
	Name        string
	Coordinator int32
	Share       bool
	// Empty says that it has no members. Standalone says that it never had any:
	// its consumers assign partitions themselves, and use it only to store offsets.
	Empty, Standalone bool
}

// Positions is how far one group has read.
type Positions struct {
	Err     error
	Offsets []Position
}

// Position is a consumer group's committed offset, or the first offset that a
// share group has not finished with.
type Position struct {
	Partition plan.PartitionID
	Offset    int64
}
