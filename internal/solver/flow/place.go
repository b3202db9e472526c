package flow

import (
	"slices"

	"github.com/kmove/kmove/internal/solver"
)

// Result is where the replicas go.
type Result struct {
	// Layout is arranged like Home; see [solver.Model.Arrange].
	Layout solver.Layout
	// Bound is a number of moves that no layout as even can go below. It is
	// zero if the layout is not proven to be the most even.
	Bound int
	// Full lists the brokers that had no room for what they should have received.
	Full []int32

	unproven bool
}

// maxRounds limits how often Balance goes on from an unproven answer.
const maxRounds = 16

// Balance empties the leaving brokers, makes each partition obey its policy and
// spreads it over racks, and balances with the fewest moves. With keepFirst, a
// first replica moves only if it must. Each partition must have enough brokers
// to choose from.
func Balance(m *solver.Model, aims Aims, keepFirst bool) Result {
	r := balanceOnce(m, aims, keepFirst)
	if !r.unproven {
		if !aims.Bytes {
			ThinMoves(m, r.Layout, Mixing{KeepFirsts: keepFirst})
		}
		return r
	}
	// Room and tangled rules are beyond what a flow can express, so the answer may
	// not be the best. Go on from it while that helps, which leaves nothing for a
	// second plan.
	now, full := *m, r.Full
	for i := 0; i < maxRounds && Measure(m, r.Layout, aims).less(Measure(m, now.Home, aims)); i++ {
		now.Home = r.Layout
		if r = balanceOnce(&now, aims, keepFirst); r.Full != nil {
			full = r.Full
		}
	}
	return Result{Layout: m.Arrange(now.Home), Full: full}
}

// mustLeave reports whether partition p has to give up its replica on broker b.
func mustLeave(m *solver.Model, p, b int32) bool {
	return !m.Fixed[p] && (m.Brokers[b].Role == solver.Leaving || !m.MayHold(p, b))
}

func balanceOnce(m *solver.Model, aims Aims, keepFirst bool) Result {
	pr := newProblem(m, aims, true)
	for p := range int32(m.Home.Len()) {
		for i, b := range m.Home.Of(p) {
			switch {
			case mustLeave(m, p, b):
			case m.Brokers[b].Role == solver.Frozen || m.Fixed[p] || keepFirst && i == 0:
				pr.offer(b, pinned)
			default:
				pr.offer(b, free)
			}
		}
		pr.want(len(m.Home.Of(p)))
	}
	return pr.place()
}

// Fill gives each partition that is not fixed want(p) replicas, with the fewest
// moves. It keeps every replica except those on leaving brokers and those that
// must go for the partition to obey its policy. New ones go where they even out
// counts and then topics. Each partition must have enough brokers to choose from.
func Fill(m *solver.Model, want func(p int32) int) Result {
	pr := newProblem(m, Aims{Count: true}, true)
	counts := m.Counts(m.Home)
	costs := newCountCosts(m, counts)
	var kept []int32
	for p := range int32(m.Home.Len()) {
		home := m.Home.Of(p)
		kept = slices.DeleteFunc(append(kept[:0], home...), func(b int32) bool { return mustLeave(m, p, b) })
		n := len(home)
		if !m.Fixed[p] {
			n = want(p)
			kept = pr.makeWay(p, kept, n, counts, costs)
		}
		for _, b := range kept {
			pr.offer(b, pinned)
		}
		pr.want(n)
	}
	r := pr.place()
	if pairs := newPairs(m, r.Layout); !r.unproven && pairs.anyHeavy() {
		if x := newMixer(m, r.Layout, Mixing{}); x != nil {
			x.spreadFollowers(pairs, false, 0)
		}
	}
	return r
}

// makeWay drops the fewest of the kept brokers that let partition p obey its
// policy with want replicas. Among equals it drops from the fullest broker, and
// it keeps counts up to date.
func (k *rulebook) makeWay(p int32, kept []int32, want int, counts []int32, costs countCosts) []int32 {
	r := k.ruleOf(p)
	if r.plain || r.strain(kept).ofRules() == 0 {
		return kept
	}
	for now := r.leastStrain(kept, want); now.ofRules() > 0; {
		drop, least := none, now.ofRules()
		fuller := func(a, b int32) bool { return costs.of(a, counts[a]) >= costs.of(b, counts[b]) }
		for i, b := range kept {
			s := r.leastStrain(slices.Delete(slices.Clone(kept), i, i+1), want)
			if k.Brokers[b].Role != solver.Frozen && (s < least || s == least && drop != none && fuller(b, kept[drop])) {
				drop, least = i, s
			}
		}
		if drop == none {
			break
		}
		counts[kept[drop]]--
		kept, now = slices.Delete(kept, drop, drop+1), least
	}
	return kept
}

// Shrink drops replicas until each partition that is not fixed has want(p).
// Those with the highest worth are kept, as far as the partition's policy allows.
// The choice among equals goes by racks, counts and topics.
func Shrink(m *solver.Model, want func(p int32) int, worth func(p, b int32) int) solver.Layout {
	pr := newProblem(m, Aims{Count: true}, false)
	pr.drops = true
	var worths, sorted []int
	for p := range int32(m.Home.Len()) {
		home, n := m.Home.Of(p), want(p)
		if m.Fixed[p] {
			n = len(home)
		}
		worths = worths[:0]
		for _, b := range home {
			worths = append(worths, worth(p, b))
		}
		pr.rankByPolicy(p, n, worths)
		sorted = append(sorted[:0], worths...)
		slices.Sort(sorted)
		last := sorted[len(home)-n]
		// Brokers that are not balanced have no place in the flow, and go by order.
		left := len(home) - slices.Index(sorted, last) - n // how many of the last worth must go
		for i, b := range slices.Backward(home) {
			switch balanced := m.Brokers[b].Role.Balanced(); {
			case worths[i] < last:
			case worths[i] == last && left > 0 && !balanced:
				left--
			case worths[i] > last || n == len(home) || !balanced:
				pr.offer(b, pinned)
			default:
				pr.offer(b, free)
			}
		}
		pr.want(n)
	}
	return pr.place().Layout
}

// rankByPolicy changes the worths of partition p's replicas if keeping the want
// worthiest would break its policy more than need be. It then picks the replicas
// to keep one by one, by policy, worth and racks, and gives only those any worth.
func (k *rulebook) rankByPolicy(p int32, want int, worths []int) {
	r, home := k.ruleOf(p), k.Home.Of(p)
	if r.plain || want == len(home) {
		return
	}
	pick := func(rank func(added strain, worth int) [3]int) (kept []int32) {
		for len(kept) < want {
			best, least := int32(none), [3]int{}
			for i, b := range home {
				key := rank(r.adding(kept, none, b), worths[i])
				if !slices.Contains(kept, b) && (best == none || slices.Compare(key[:], least[:]) < 0) {
					best, least = b, key
				}
			}
			kept = append(kept, best)
		}
		return kept
	}
	byWorth := pick(func(added strain, worth int) [3]int { return [3]int{-worth, int(added)} })
	byPolicy := pick(func(added strain, worth int) [3]int { return [3]int{int(added.ofRules()), -worth, int(added)} })
	if r.strain(byPolicy).ofRules() == r.strain(byWorth).ofRules() {
		return
	}
	for i, b := range home {
		if worths[i] = 0; slices.Contains(byPolicy, b) {
			worths[i] = 1
		}
	}
}

// place solves the problem, evens out bytes where that is free, and makes the
// answer fit the brokers' room.
func (pr *problem) place() Result {
	n, bound := pr.solve()
	unproven := false
	if pr.lacksLeader(n.chosen) {
		best := Measure(pr.Model, n.chosen, pr.aims)
		pr.strict = true
		n, _ = pr.solve()
		// The bound holds for every layout that is as even as the loose answer.
		got := Measure(pr.Model, n.chosen, pr.aims)
		unproven = !slices.Equal(got[2:], best[2:])
	}
	pr.strict = true
	if !pr.aims.Bytes || n.overfull() {
		n.evenBytes()
	}
	full := n.fit()
	if unproven = unproven || full != nil; unproven {
		bound = 0
	}
	return Result{pr.Arrange(n.chosen), bound, full, unproven}
}

// lacksLeader reports whether a partition with a tangled rule has chosen no
// broker that may lead it.
func (pr *problem) lacksLeader(chosen solver.Layout) bool {
	if !slices.ContainsFunc(pr.rules, func(r *rule) bool { return r.tangled }) {
		return false
	}
	for p := range int32(chosen.Len()) {
		if r := pr.ruleOf(p); r.tangled && !pr.Fixed[p] && !slices.ContainsFunc(chosen.Of(p), func(b int32) bool { return r.leads[b] }) {
			return true
		}
	}
	return false
}
