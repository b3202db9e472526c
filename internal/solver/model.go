// Package solver holds the model that the solvers in flow and balance share. It
// knows a cluster only as integers: brokers, racks, topics and partitions are
// indexes from zero.
package solver

import (
	"math"
	"slices"
)

// Role says what a plan may do with a broker.
type Role uint8

// The roles.
const (
	Open    Role = iota // may gain and lose replicas
	Closed              // may only lose them: barred or cordoned
	Frozen              // keeps what it has, and is not balanced: offline
	Leaving             // loses every replica that is not fixed, and is not balanced
)

// Balanced reports whether the broker's load counts towards evenness.
func (r Role) Balanced() bool { return r == Open || r == Closed }

// NoLimit is the Room of a broker with an unknown capacity, and the budget of
// a caller who set none.
const NoLimit = math.MaxInt64

// Broker is what the solver knows of a broker.
type Broker struct {
	// Rack is below Model.Racks. Without racks, all brokers share rack 0.
	Rack int32
	Role Role
	// Room is the most bytes that it may end up with if it receives a replica.
	Room int64
	// Largest is the size of the largest replica that may arrive. Zero means any.
	Largest int64
	// Weight sets the broker's share of the replicas and leaders of its pool.
	// Zero means 1.
	Weight float64
	// Pool numbers the exclusive pool that the broker belongs to. Pool 0 is the
	// brokers that are in none. Shares are worked out within each pool.
	Pool int32
	// Elsewhere is what the broker has of the topics that are left out of the
	// model, over its weight. It breaks ties; see [Model.Only].
	Elsewhere float64
	// Demoted brokers are given no leader.
	Demoted bool
}

// Policy is what the caller's rules demand of the partitions of a topic. The
// zero Policy demands nothing.
type Policy struct {
	// MayHold says, by broker, which may hold a replica. Nil means all. A
	// replica that is anywhere else must leave, as it must a Leaving broker.
	MayHold []bool
	// MayLead says, by broker, which may be the first replica. Nil means all
	// that may hold one. If no replica is on such a broker, one must move there.
	MayLead []bool
	// Site gives each broker's site, and SiteReplicas the exact number of
	// replicas that each site holds, spread over that site's racks. Every broker
	// that may hold a replica is in one site. Nil means that there are no sites.
	Site         []int32
	SiteReplicas []int
}

// Layout lists brokers for each partition, in one flat slice.
type Layout struct {
	// Start has one entry for each partition, and a last one of len(At).
	Start []int32
	At    []int32
}

// NewLayout returns an empty layout with space for the given numbers.
func NewLayout(partitions, entries int) Layout {
	return Layout{make([]int32, 1, partitions+1), make([]int32, 0, entries)}
}

// Len returns the number of partitions.
func (l Layout) Len() int { return len(l.Start) - 1 }

// Of returns the brokers of partition p. Writing to them changes l.
func (l Layout) Of(p int32) []int32 { return l.At[l.Start[p]:l.Start[p+1]] }

// End closes the partition whose brokers were last appended to At.
func (l *Layout) End() { l.Start = append(l.Start, int32(len(l.At))) }

// Clone returns a layout whose brokers can be changed apart from l's.
func (l Layout) Clone() Layout { return Layout{l.Start, slices.Clone(l.At)} }

// Model is a cluster in integers, its partitions sorted by topic and number.
type Model struct {
	Brokers []Broker
	Racks   int
	// Home is where the replicas are or are going, the preferred leader first.
	Home Layout
	// Topic gives each partition's topic. It starts at 0 and rises by steps of 1.
	Topic []int32
	// Size and Traffic are per partition, and zero where unknown.
	Size    []int64
	Traffic []float64
	// Fixed partitions count as load and do not change.
	Fixed []bool
	// Policies lists the distinct policies, and PolicyOf gives each topic's
	// place in that list. Both are nil where there are no rules.
	Policies []Policy
	PolicyOf []int32
}

// Topics returns the number of topics.
func (m *Model) Topics() int {
	if len(m.Topic) == 0 {
		return 0
	}
	return int(m.Topic[len(m.Topic)-1]) + 1
}

// Counts returns the number of entries that each broker has in l.
func (m *Model) Counts(l Layout) []int32 {
	counts := make([]int32, len(m.Brokers))
	for _, b := range l.At {
		counts[b]++
	}
	return counts
}

// Stored returns the bytes that each broker holds in l.
func (m *Model) Stored(l Layout) []int64 {
	stored := make([]int64, len(m.Brokers))
	for p, size := range m.Size {
		for _, b := range l.Of(int32(p)) {
			stored[b] += size
		}
	}
	return stored
}

// Index numbers broker ids in the order in which they are added.
type Index struct {
	// IDs gives the id of each number.
	IDs   []int32
	small []int32 // number+1 by id, sparing the usual ids a map
	large map[int32]int32
}

const smallIDs = 1 << 14

// Find returns the number of an id, or -1.
func (x *Index) Find(id int32) int32 {
	if uint32(id) < uint32(len(x.small)) {
		return x.small[id] - 1
	}
	return x.large[id] - 1
}

// Add returns the number of an id that is not negative, giving it one if need be.
func (x *Index) Add(id int32) int32 {
	if b := x.Find(id); b >= 0 {
		return b
	}
	x.IDs = append(x.IDs, id)
	n := int32(len(x.IDs))
	if id < smallIDs {
		x.small = append(x.small, make([]int32, max(0, int(id)+1-len(x.small)))...)
		x.small[id] = n
	} else {
		if x.large == nil {
			x.large = map[int32]int32{}
		}
		x.large[id] = n
	}
	return n - 1
}

// Sorted returns the numbers below n in the order of compare.
func Sorted(n int, compare func(a, b int32) int) []int32 {
	order := make([]int32, n)
	for i := range order {
		order[i] = int32(i)
	}
	if !slices.IsSortedFunc(order, compare) {
		slices.SortFunc(order, compare)
	}
	return order
}
