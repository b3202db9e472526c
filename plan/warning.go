package plan

// Warning is something that a plan makes worse, or could not take into account.
type Warning struct {
	Kind WarningKind
	// Topic, Partitions, Broker and Dir give the place, as far as there is one.
	Topic      string
	Partitions []int32
	Broker     Optional[int32]
	Dir        string
	// Detail is a full explanation for people, the place included.
	Detail string
}

// String returns the Detail.
func (w Warning) String() string { return w.Detail }

// WarningKind is the kind of a [Warning].
type WarningKind string

// The kinds of warning.
const (
	WarnRackSpread  WarningKind = "rack-spread"  // partitions end spread over racks less evenly
	WarnDiskFill    WarningKind = "disk-fill"    // a disk gains data and ends above the ceiling
	WarnCapacity    WarningKind = "capacity"     // a broker gains load and ends above its capacity
	WarnDegraded    WarningKind = "degraded"     // a new replica list keeps an offline replica
	WarnNotEmpty    WarningKind = "not-empty"    // a broker that looks emptied still holds data
	WarnConstraints WarningKind = "constraints"  // topics with observers or placement constraints move
	WarnLeftOut     WarningKind = "left-out"     // the planner passed over some partitions
	WarnMissingData WarningKind = "missing-data" // an aim or a check lacks the figures that it needs
)

// DefaultDiskFill is the share of a volume that planners stay under when no
// ceiling is set. They go beyond it only where a replica has nowhere else to go,
// or the cluster as a whole is fuller, and the plan then has a [WarnDiskFill].
const DefaultDiskFill = 0.85
