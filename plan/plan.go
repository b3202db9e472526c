package plan

import "slices"

// Plan is a set of changes to one cluster. It is plain data that go-cmp can
// compare, and its zero value changes nothing.
type Plan struct {
	// ClusterID and TopicIDs say what the plan was made for, where known.
	ClusterID string
	TopicIDs  map[string]string
	// Changes has at most one entry for a partition. Planners sort them by
	// topic and partition.
	Changes []Change

	// Creations, Growths, Cuts and Unclean are the steps other than moves.
	Creations []Creation
	Growths   []Growth
	Cuts      []RetentionCut
	// Unclean lists leaderless partitions to give any live replica as leader.
	Unclean []PartitionID

	// Drained lists the brokers that must hold nothing at the end.
	Drained []int32
	// MaxDiskFill is the share of a volume that no copy may fill it beyond.
	// Zero means all of it.
	MaxDiskFill float64
	// Rules are those that the plan was made under. [Plan.Check] and the executor
	// hold it to them.
	Rules Rules

	// Bound is a cost that no plan for the same request can go below, proven
	// from the request and not from this answer. A zero field claims nothing.
	Bound Cost
	// Shortfalls says what the planner had to leave undone, and why.
	Shortfalls []Shortfall
	// Warnings says what the plan makes worse, and what it could not take into
	// account. Unlike hazards, they need not be accepted.
	Warnings []Warning
	// Hazards lists the risks that must be accepted to apply the plan.
	Hazards []Hazard
}

// Cost is what a plan copies and disturbs.
type Cost struct {
	// Moves counts replicas copied to another broker.
	Moves int
	// DiskMoves counts replicas copied to another dir of the same broker.
	DiskMoves int
	// Bytes is what both kinds copy, as far as sizes are known.
	Bytes Bytes
	// LeaderChanges counts partitions whose first replica is to be elected and
	// does not lead already.
	LeaderChanges int
}

// Shortfall is something that was asked for and that a plan does not achieve.
type Shortfall struct {
	Cause Cause
	// Topic, Partition, Broker and Rack give the place, as far as there is one.
	Topic     string
	Partition Optional[int32]
	Broker    Optional[int32]
	Rack      string
	// Detail is a full explanation for people, the place included.
	Detail string
}

// String returns the Detail.
func (s Shortfall) String() string { return s.Detail }

// Cause is the kind of a [Shortfall].
type Cause string

// The causes of a shortfall.
const (
	CauseRack      Cause = "rack"        // racks force unevenness
	CauseMoving    Cause = "moving"      // a reassignment is in flight
	CauseOutOfSync Cause = "out-of-sync" // no suitable replica is live and in sync
	CauseBudget    Cause = "budget"      // a budget ran out
	CauseDiskFull  Cause = "disk-full"   // the disk ceiling leaves no room
	CauseTooLarge  Cause = "too-large"   // partitions are too coarse for the tolerance
	CauseScope     Cause = "scope"       // what would have to move is out of scope
	CauseBarred    Cause = "barred"      // the place that lacks load may not receive it
	CauseOffline   Cause = "offline"     // a log dir of the broker is offline
	CauseHidden    Cause = "hidden"      // the caller may not see a topic
	CauseRule      Cause = "rule"        // one of the caller's rules, or a topic's placement constraints, forbids it
	CauseBrokers   Cause = "brokers"     // too few brokers may hold the partition
	CauseRisk      Cause = "risk"        // the measure that would help was not accepted
)

// Empty reports whether the plan has nothing to do.
func (p Plan) Empty() bool {
	return len(p.Changes)+len(p.Creations)+len(p.Growths)+len(p.Cuts)+len(p.Unclean) == 0
}

// Cost returns the sum of the costs of the changes.
func (p Plan) Cost() Cost {
	var sum Cost
	for i := range p.Changes {
		c := p.Changes[i].Cost()
		sum.Moves += c.Moves
		sum.DiskMoves += c.DiskMoves
		sum.Bytes += c.Bytes
		sum.LeaderChanges += c.LeaderChanges
	}
	return sum
}

// Topics returns the sorted names of the topics that the plan touches.
func (p Plan) Topics() []string {
	var names []string
	add := func(name string) {
		if len(names) == 0 || names[len(names)-1] != name {
			names = append(names, name)
		}
	}
	for i := range p.Changes {
		add(p.Changes[i].Topic)
	}
	for _, s := range p.Creations {
		add(s.Topic)
	}
	for _, s := range p.Growths {
		add(s.Topic)
	}
	for _, s := range p.Cuts {
		add(s.Topic)
	}
	for _, id := range p.Unclean {
		add(id.Topic)
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// For returns p as a plan for c: its changes sorted and the idle ones dropped,
// the cluster's and topics' ids and the cluster's rules recorded, and its hazards
// and warnings listed. It is the last step of every planner, your own included.
func (p Plan) For(c Cluster) Plan {
	p.Changes = tidy(p.Changes)
	p.ClusterID, p.TopicIDs = c.ID, nil
	for _, name := range p.Topics() {
		if id := c.Topics[name].ID; id != "" {
			if p.TopicIDs == nil {
				p.TopicIDs = map[string]string{}
			}
			p.TopicIDs[name] = id
		}
	}
	if !c.Rules.Empty() {
		p.Rules = c.Rules
	}
	p.Hazards, p.Warnings = p.hazards(c), p.warnings(c)
	return p
}

// tidy returns the changes that ask for something, sorted. It copies them only
// if it must.
func tidy(changes []Change) []Change {
	byID := func(a, b Change) int { return a.ID().Compare(b.ID()) }
	if slices.ContainsFunc(changes, Change.idle) || !slices.IsSortedFunc(changes, byID) {
		changes = slices.DeleteFunc(slices.Clone(changes), Change.idle)
		slices.SortStableFunc(changes, byID)
	}
	if len(changes) == 0 {
		return nil
	}
	return changes
}

// locate returns the index in c.Partitions of each change's partition, or -1.
func (p Plan) locate(c Cluster) []int {
	return c.find(len(p.Changes), func(i int) PartitionID { return p.Changes[i].ID() })
}
