package plan

import (
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"
)

// Aim is a set of things to balance, joined with |. Its text form is a list
// such as "count,topics". Zero asks for the planner's default.
type Aim uint8

// The aims, by rank: a later one never costs an earlier one.
const (
	// ByCount evens out the number per broker: the least sum of squares.
	ByCount Aim = 1 << iota
	// ByTopics spreads each topic over the brokers: the fewest replicas beyond
	// its even share, and then the least sum of squares.
	ByTopics
	// ByBytes evens out stored bytes, within a tolerance.
	ByBytes
	// ByTraffic evens out written bytes per second, within a tolerance.
	ByTraffic
	// ByEgress evens out the bytes per second sent to consumers and followers,
	// within a tolerance.
	ByEgress
	// ByCPU evens out the cores in use, within a tolerance.
	ByCPU
	// ByFailover orders followers so that the leaders of any one lost broker
	// fall evenly on the others. That copies nothing and changes no leader. Where
	// it is not enough, a plan that copies replicas anyway also trades some leaders,
	// unless Budget limits leader changes.
	ByFailover
)

// aimNames returns the name of each aim, in the order of their bits.
func aimNames() []string {
	names := []string{"count", "topics"}
	for _, r := range Resources() {
		names = append(names, r.Name)
	}
	return append(names, "failover")
}

// Has reports whether a includes every aim of other.
func (a Aim) Has(other Aim) bool { return a&other == other }

// String returns the text form.
func (a Aim) String() string {
	var names []string
	for i, name := range aimNames() {
		if a.Has(1 << i) {
			names = append(names, name)
		}
	}
	return strings.Join(names, ",")
}

// MarshalText returns the text form.
func (a Aim) MarshalText() ([]byte, error) { return []byte(a.String()), nil }

// UnmarshalText reads the text form, in any order.
func (a *Aim) UnmarshalText(text []byte) error {
	var set Aim
	for name := range strings.FieldsFuncSeq(string(text), func(r rune) bool { return r == ',' || r == ' ' }) {
		i := slices.Index(aimNames(), name)
		if i < 0 {
			return fmt.Errorf("%w: cannot balance %q; choose from %s", ErrInvalid, name, strings.Join(aimNames(), ", "))
		}
		set |= 1 << i
	}
	*a = set
	return nil
}

// Scope selects topics by name or by [path.Match] pattern. The zero Scope
// selects them all. A topic out of scope stays put, and still counts as load.
type Scope struct {
	// Include lists what may change. Empty means every topic.
	Include []string
	// Exclude lists what may not, and overrules Include.
	Exclude []string
}

// Select returns the set of c's topics that are in scope. An entry of Include
// that matches no topic is an error, since it is most likely misspelt. One of
// Exclude is not, so that one list can serve many clusters.
func (s Scope) Select(c Cluster) (map[string]bool, error) {
	all := map[string]bool{}
	for i := range c.Partitions {
		if i == 0 || c.Partitions[i].Topic != c.Partitions[i-1].Topic {
			all[c.Partitions[i].Topic] = true
		}
	}
	var f faults
	selected := all
	if len(s.Include) > 0 {
		selected = matching(all, s.Include, true, &f)
	}
	excluded := matching(all, s.Exclude, false, &f)
	if err := f.err(); err != nil {
		return nil, err
	}
	if len(excluded) > 0 {
		maps.DeleteFunc(selected, func(topic string, _ bool) bool { return excluded[topic] })
	}
	return selected, nil
}

func matching(topics map[string]bool, patterns []string, required bool, f *faults) map[string]bool {
	out := map[string]bool{}
	for _, pattern := range patterns {
		if topics[pattern] {
			out[pattern] = true
			continue
		}
		if _, err := path.Match(pattern, ""); err != nil {
			f.topic(pattern, fmt.Errorf("%w: not a valid pattern; use *, ? and [a-z]", ErrInvalid))
			continue
		}
		found := false
		for topic := range topics {
			if ok, _ := path.Match(pattern, topic); ok {
				out[topic], found = true, true
			}
		}
		if !found && required {
			f.topic(pattern, fmt.Errorf("%w: no topic matches; check the name, and that you may describe it", ErrNotFound))
		}
	}
	return out
}

// Budget limits the [Cost] of a plan. An unknown field is no limit, and
// Known(0) allows none. The most useful changes are kept, and a [Shortfall]
// says what was left. A limit on bytes needs the size of whatever may move.
type Budget struct {
	Bytes         Optional[Bytes]
	Moves         Optional[int]
	LeaderChanges Optional[int]
}

// Validate reports a negative limit.
func (b Budget) Validate() error {
	if b.Bytes.Value < 0 || b.Moves.Value < 0 || b.LeaderChanges.Value < 0 {
		return fmt.Errorf("%w: a budget cannot be negative; leave it unknown for no limit", ErrInvalid)
	}
	return nil
}

func (b Budget) allows(cost Cost) bool {
	return cost.Bytes <= b.Bytes.Or(cost.Bytes) && cost.Moves <= b.Moves.Or(cost.Moves) && cost.LeaderChanges <= b.LeaderChanges.Or(cost.LeaderChanges)
}

// spendOn drops the changes of p that b does not pay for, and returns what is left of b.
func (b Budget) spendOn(p *Plan) Budget {
	planned := len(p.Changes)
	p.Changes = slices.DeleteFunc(p.Changes, func(ch Change) bool {
		cost := ch.Cost()
		if !b.allows(cost) {
			return true
		}
		b.Bytes.Value = max(0, b.Bytes.Value-cost.Bytes)
		b.Moves.Value = max(0, b.Moves.Value-cost.Moves)
		b.LeaderChanges.Value = max(0, b.LeaderChanges.Value-cost.LeaderChanges)
		return false
	})
	if left := planned - len(p.Changes); left > 0 {
		p.Bound, p.Shortfalls = Cost{}, append(p.Shortfalls, overBudget(left, "repair"))
	}
	return b
}

// DefaultTolerance is how far a broker may lie from its share of a
// load, as a fraction of that share, unless the caller says otherwise.
const DefaultTolerance = 0.05

// Options says what [Generate] should do. The zero value balances every topic
// over every live broker.
type Options struct {
	// Brokers lists those that may hold the topics in scope afterwards; their
	// replicas leave all others. Empty means every broker. One that is offline
	// and not left out keeps what it has, since it may be back soon.
	Brokers []int32
	Topics  Scope
	// Balance defaults to ByCount|ByTopics|ByBytes. An unknown size then counts as
	// zero, and if none is known ByBytes is dropped; the plan warns of either.
	// With Topics.Include, the default is to even out the replicas and leaders of
	// those topics alone, and the others only break ties.
	Balance Aim
	// Tolerance applies to each of the [Resources]. Zero means [DefaultTolerance].
	Tolerance float64
	Budget    Budget
	// Barred brokers receive no replica, like cordoned ones. They may lose some.
	Barred []int32
	// MaxDiskFill is the share of a disk that no copy may fill it beyond. Where a
	// disk's size is known, it needs the size of whatever may move. Zero means
	// the ceiling of the cluster's rules, or else [DefaultDiskFill], which is a
	// preference and no limit.
	MaxDiskFill float64
	// IgnoreRacks plans as if no broker had a rack.
	IgnoreRacks bool
	// Redirect lets the plan cancel reassignments in flight, or give them other
	// targets, through [Change.Replaces]. What a copy has done counts as paid
	// for, so one that is still useful goes on and is not listed.
	Redirect bool
}
