package flow

import (
	"slices"

	"github.com/kmove/kmove/internal/solver"
)

const (
	// wholeHeir is a partition's weight, which its followers share. It divides by
	// the usual numbers of followers.
	wholeHeir = 12
	// A follower is worth exchanging if it stands to inherit more than an even part
	// of its leader's partitions, by one in heavyParts of them.
	heavyParts = 20
	// For the sake of failover, one in twiceParts of the partitions that move may
	// copy more than one replica.
	twiceParts = 11
)

// SpreadFollowers changes l, whose leaders are chosen, so that the partitions of
// each leader have different followers, and no one broker must inherit them all.
// It reports whether anything changed. With eager, a few partitions may copy a
// second replica in place of another's first, so that a new broker can have
// another new one as its heir.
func SpreadFollowers(m *solver.Model, l solver.Layout, opts Mixing, eager bool) bool {
	opts.KeepFirsts = true
	pairs := newPairs(m, l)
	if !pairs.anyHeavy() {
		return false
	}
	x := newMixer(m, l, opts)
	if x == nil {
		return false
	}
	var twice int32
	if eager {
		movers, surplus := countMoves(m, l)
		twice = int32(max(0, movers/twiceParts-surplus))
	}
	x.spreadFollowers(pairs, true, twice)
	x.arrange()
	return x.changed
}

// spreadFollowers makes exchanges that lower the sum of the squares of the pairs.
// New replicas exchange their brokers. With anyMover, another partition may also
// make a move in place of one that then stays, adding up to twice surplus moves.
func (x *mixer) spreadFollowers(ps *pairs, anyMover bool, twice int32) {
	for done := true; done && !x.tired(); {
		arrivals := x.arrivals(1)
		staying, left := make([][]int32, len(x.Brokers)), make([][]int32, len(x.Brokers))
		if anyMover {
			staying, left = x.staying(), x.byBrokerLeft(arrivals)
		}
		heavy := x.slots(func(s int32) bool { return (anyMover || x.copied[s]) && x.heavy(ps, s) })
		// The allowance of surplus moves must not go to the first topics alone.
		x.rng.Shuffle(len(heavy), func(i, j int) { heavy[i], heavy[j] = heavy[j], heavy[i] })
		looks := min(looks(x.layout, len(heavy)), 4*leastLooks)
		done = false
		for _, s := range heavy {
			try := func(t int32) bool {
				if x.layout.At[s] == x.layout.At[t] || x.isFirst(s) != x.isFirst(t) || x.pairGain(ps, s, t)+x.pairGain(ps, t, s) <= 0 {
					return true
				}
				surplus := x.addedSurplus(s, t) + x.addedSurplus(t, s)
				if surplus > twice || !x.mayExchange(s, t) {
					return true
				}
				p, q := x.layout.Of(x.owner[s]), x.layout.Of(x.owner[t])
				ps.add(p, -1)
				ps.add(q, -1)
				x.exchange(s, t)
				ps.add(p, 1)
				ps.add(q, 1)
				twice, done = twice-surplus, true
				return false
			}
			switch b := x.layout.At[s]; {
			case x.tired() || !x.heavy(ps, s):
			case !x.copied[s]:
				x.sample(left[b], s, looks, try)
			default:
				if x.sample(arrivals, s, looks, try); x.layout.At[s] == b {
					x.sampleHomes(staying, s, looks, try)
				}
			}
		}
	}
}

// byBrokerLeft lists the given slots under each broker that their partition leaves.
func (x *mixer) byBrokerLeft(slots []int32) [][]int32 {
	left := make([][]int32, len(x.Brokers))
	for _, s := range slots {
		for _, b := range x.Home.Of(x.owner[s]) {
			if !slices.Contains(x.layout.Of(x.owner[s]), b) {
				left[b] = append(left[b], s)
			}
		}
	}
	return left
}

// addedSurplus returns the surplus moves that it adds for slot s to go to the broker of slot t.
func (x *mixer) addedSurplus(s, t int32) int32 {
	p := x.owner[s]
	return max(0, x.moves[p]+x.extra(p, x.layout.At[s], x.layout.At[t])-1) - max(0, x.moves[p]-1)
}

// pairs estimates what each follower would inherit from each leader, if every
// follower of a partition were as likely as the next to be its heir.
type pairs struct {
	leads  []int32 // by leader, its partitions
	shared []table // by leader and follower, in parts of wholeHeir
	others int32   // the brokers that could inherit
}

func newPairs(m *solver.Model, l solver.Layout) *pairs {
	ps := &pairs{make([]int32, len(m.Brokers)), make([]table, len(m.Brokers)), -1}
	for b, broker := range m.Brokers {
		if ps.shared[b] = newTable(min(len(m.Brokers), len(l.At)/len(m.Brokers))); broker.Role.Balanced() {
			ps.others++
		}
	}
	for p := range int32(l.Len()) {
		ps.add(l.Of(p), 1)
	}
	return ps
}

// heirWeight returns the part of a partition that each of its followers stands for.
func heirWeight(replicas []int32) int32 { return max(1, wholeHeir/int32(max(1, len(replicas)-1))) }

func (ps *pairs) add(replicas []int32, sign int32) {
	for i, b := range replicas {
		if i == 0 {
			ps.leads[b] += sign
		} else {
			ps.shared[replicas[0]].add(b, sign*heirWeight(replicas))
		}
	}
}

// tooMany reports whether a follower that shares so much with a leader is worth exchanging.
func (ps *pairs) tooMany(leader, shared int32) bool {
	whole := int64(ps.leads[leader]) * wholeHeir
	return shared > wholeHeir && int64(shared) > whole/int64(max(1, ps.others))+whole/heavyParts
}

func (ps *pairs) anyHeavy() bool {
	for leader, t := range ps.shared {
		if slices.ContainsFunc(t.rows, func(r row) bool { return ps.tooMany(int32(leader), r.value) }) {
			return true
		}
	}
	return false
}

// heavy reports whether slot s is in a pair that shares too many partitions.
func (x *mixer) heavy(ps *pairs, s int32) bool {
	replicas := x.layout.Of(x.owner[s])
	return slices.ContainsFunc(replicas[1:], func(b int32) bool {
		return (x.isFirst(s) || b == x.layout.At[s]) && ps.tooMany(replicas[0], ps.shared[replicas[0]].get(b))
	})
}

// pairGain returns half the drop in the squares of the pairs if slot s went to
// the broker of slot t. Two partitions of one leader may gain more than that.
func (x *mixer) pairGain(ps *pairs, s, t int32) (gain int64) {
	replicas, from, to := x.layout.Of(x.owner[s]), x.layout.At[s], x.layout.At[t]
	weight := heirWeight(replicas)
	if !x.isFirst(s) {
		return int64(weight) * int64(ps.shared[replicas[0]].get(from)-ps.shared[replicas[0]].get(to)-weight)
	}
	for _, b := range replicas[1:] {
		gain += int64(weight) * int64(ps.shared[from].get(b)-ps.shared[to].get(b)-weight)
	}
	return gain
}
