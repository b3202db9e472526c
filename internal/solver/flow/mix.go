package flow

import (
	"math/rand/v2"
	"slices"

	"github.com/kmove/kmove/internal/solver"
)

// Mixing says what [ThinMoves] and [SpreadFollowers] must leave as good as they
// find it, besides rules, racks, counts, topics, room and the number of moves.
// Both do nothing if a load is out of tolerance.
type Mixing struct {
	// Loads stay within Tolerance of each broker's share. If there are none, the
	// bytes stay about as even as they are.
	Loads     []Load
	Tolerance float64
	// LeastBytes keeps the bytes that are copied from growing.
	LeastBytes bool
	// KeepFirsts leaves the first replica of each partition where it is. It must
	// be set if a load differs between leaders and followers.
	KeepFirsts bool
}

const (
	// byteTolerance is how far bytes may drift when they are not an aim.
	byteTolerance = 0.04
	// A mixer starts no further pass once it has looked at mixWork candidates, and
	// mixWorkPerSlot more for each slot.
	mixWork, mixWorkPerSlot = 400_000, 1
	// Going through slotsPerLook slots takes as long as looking at one candidate.
	slotsPerLook = 2
	// In a pass, each replica that needs an exchange is shown from leastLooks to
	// mostLooks candidates.
	leastLooks, mostLooks = 8, 200
)

// mixer lets two replicas of different partitions exchange their brokers.
type mixer struct {
	rulebook
	Mixing
	layout  solver.Layout
	inTopic *tally
	owner   []int32 // by slot, its partition
	moves   []int32 // by partition, the replicas that it copies; negative if it may not change
	copied  []bool  // by slot, whether it has to be copied to its broker
	stored  []int64
	gauges  []gauge
	stay    [][]int32 // the space that staying uses
	spare   int64     // the bytes that exchanges may still add to the copying
	changed bool
	work    int // the candidates looked at so far
	rng     *rand.Rand
}

// newMixer returns nil if there is nothing that it may do.
func newMixer(m *solver.Model, l solver.Layout, opts Mixing) *mixer {
	x := &mixer{
		rulebook: newRulebook(m), Mixing: opts, layout: l, inTopic: newTally(m, l), stored: m.Stored(l),
		owner: make([]int32, len(l.At)), copied: make([]bool, len(l.At)), moves: make([]int32, l.Len()), rng: rand.New(rand.NewPCG(1, 1)),
	}
	for p := range int32(l.Len()) {
		for s := l.Start[p]; s < l.Start[p+1]; s++ {
			if x.owner[s], x.copied[s] = p, x.arrives(p, l.At[s]); x.copied[s] {
				x.moves[p]++
			}
		}
		if m.Fixed[p] || slices.ContainsFunc(l.Of(p), func(b int32) bool { return mustLeave(m, p, b) }) {
			x.moves[p] = none
		}
	}
	if !slices.ContainsFunc(x.moves, func(n int32) bool { return n > 0 }) {
		return nil
	}
	for _, load := range opts.Loads {
		g, within := newGauge(m, l, load, opts.Tolerance)
		if x.gauges = append(x.gauges, g); !within {
			return nil
		}
	}
	if len(opts.Loads) == 0 {
		sizes := make([]float64, len(m.Size))
		for p, size := range m.Size {
			sizes[p] = float64(size)
		}
		g, _ := newGauge(m, l, Load{Leader: sizes, Follower: sizes}, byteTolerance)
		x.gauges = []gauge{g}
	}
	return x
}

// arrives reports whether a replica of p on broker b has to be copied there.
func (x *mixer) arrives(p, b int32) bool { return !slices.Contains(x.Home.Of(p), b) }

func (x *mixer) isFirst(s int32) bool { return x.layout.Start[x.owner[s]] == s }

// open reports whether slot s may be exchanged.
func (x *mixer) open(s int32) bool {
	return x.moves[x.owner[s]] >= 0 && x.Brokers[x.layout.At[s]].Role.Balanced() && (!x.KeepFirsts || !x.isFirst(s))
}

// slots lists those that are open and wanted.
func (x *mixer) slots(wanted func(s int32) bool) (slots []int32) {
	x.work += len(x.owner) / slotsPerLook
	for s := range int32(len(x.owner)) {
		if wanted(s) && x.open(s) {
			slots = append(slots, s)
		}
	}
	return slots
}

// looks returns how many candidates each of so many replicas of l may be shown.
func looks(l solver.Layout, replicas int) int {
	return min(mostLooks, max(leastLooks, (mixWork+mixWorkPerSlot*len(l.At))/max(1, 4*replicas)))
}

func (x *mixer) tired() bool { return x.work > mixWork+mixWorkPerSlot*len(x.owner) }

// staying lists by broker the slots that were not copied to it.
func (x *mixer) staying() [][]int32 {
	if x.stay == nil {
		for _, n := range x.Counts(x.layout) {
			x.stay = append(x.stay, make([]int32, 0, n))
		}
	}
	for b := range x.stay {
		x.stay[b] = x.stay[b][:0]
	}
	x.work += len(x.owner) / slotsPerLook
	for s, b := range x.layout.At {
		if !x.copied[s] && x.open(int32(s)) {
			x.stay[b] = append(x.stay[b], int32(s))
		}
	}
	return x.stay
}

// arrivals lists the slots that are copied, of the partitions that copy at least so many.
func (x *mixer) arrivals(least int32) []int32 {
	return x.slots(func(s int32) bool { return x.copied[s] && x.moves[x.owner[s]] >= least })
}

// sampleHomes shows visit the staying slots on the brokers that slot s could go back to.
func (x *mixer) sampleHomes(staying [][]int32, s int32, n int, visit func(other int32) bool) {
	p, more := x.owner[s], true
	for _, home := range x.Home.Of(p) {
		if more && len(staying[home]) > 0 && x.ruleOf(p).mayTrade(x.layout.Of(p), x.layout.At[s], home) {
			x.sample(staying[home], s, n, func(t int32) bool {
				more = x.layout.At[t] != home || visit(t)
				return more
			})
		}
	}
}

// sample shows visit up to n of the sorted slots, until it returns false. Half
// are those nearest to s, which are likely to be of its topic.
func (x *mixer) sample(slots []int32, s int32, n int, visit func(other int32) bool) {
	at, _ := slices.BinarySearch(slots, s)
	near := n / 2
	if len(slots) <= n {
		near, n = 2*len(slots), 0
	}
	for i := range near {
		j := at + i/2
		if i%2 == 1 {
			j = at - 1 - i/2
		}
		if x.work++; 0 <= j && j < len(slots) && !visit(slots[j]) {
			return
		}
	}
	for i := near; i < n; i++ {
		if x.work++; !visit(slots[x.rng.IntN(len(slots))]) {
			return
		}
	}
}

// extra returns the moves that it adds for partition p to go from one broker to another.
func (x *mixer) extra(p, from, to int32) (moves int32) {
	if x.arrives(p, to) {
		moves++
	}
	if x.arrives(p, from) {
		moves--
	}
	return moves
}

// mayExchange reports whether two slots can exchange brokers at no cost.
func (x *mixer) mayExchange(s, t int32) bool {
	p, a, q, b := x.owner[s], x.layout.At[s], x.owner[t], x.layout.At[t]
	for i := range x.gauges {
		if !x.gauges[i].allows(p, a, q, b) {
			return false
		}
	}
	forP, forQ := x.extra(p, a, b), x.extra(q, b, a)
	return forP+forQ == 0 && (!x.LeastBytes || int64(forP)*x.Size[p]+int64(forQ)*x.Size[q] <= x.spare) &&
		x.mayGo(p, a, b, x.Size[q]) && x.mayGo(q, b, a, x.Size[p]) &&
		(x.Topic[p] == x.Topic[q] || x.inTopic.gain(p, a, b)+x.inTopic.gain(q, b, a) >= 0)
}

// mayGo reports whether p may go to a broker that gives up the given bytes for it.
func (x *mixer) mayGo(p, from, to int32, freed int64) bool {
	broker := &x.Brokers[to]
	return x.stored[to]-freed+x.Size[p] <= broker.Room && (!x.arrives(p, to) || broker.Admits(x.Size[p])) &&
		x.ruleOf(p).mayTrade(x.layout.Of(p), from, to)
}

func (x *mixer) exchange(s, t int32) {
	p, a, q, b := x.owner[s], x.layout.At[s], x.owner[t], x.layout.At[t]
	for i := range x.gauges {
		x.gauges[i].exchange(p, a, q, b)
	}
	x.send(s, b)
	x.send(t, a)
	x.changed = true
}

func (x *mixer) send(s, to int32) {
	p, from := x.owner[s], x.layout.At[s]
	extra := x.extra(p, from, to)
	x.moves[p], x.spare = x.moves[p]+extra, x.spare-int64(extra)*x.Size[p]
	x.stored[from], x.stored[to] = x.stored[from]-x.Size[p], x.stored[to]+x.Size[p]
	x.copied[s] = x.arrives(p, to)
	x.inTopic.move(p, s, to)
}

// arrange puts the layout back in the order of Home.
func (x *mixer) arrange() {
	switch {
	case x.changed && x.KeepFirsts:
		x.ArrangeFollowers(x.layout)
	case x.changed:
		copy(x.layout.At, x.Arrange(x.layout).At)
	}
}
