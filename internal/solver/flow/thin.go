package flow

import (
	"math"
	"slices"

	"github.com/kmove/kmove/internal/solver"
)

const (
	// Candidates for an exchange are rated from 0 to 1 by their difference in size.
	// A first replica is firstCost worse, and the search ends at closeEnough.
	firstCost, closeEnough = 0.05, 0.005
	// A pass may borrow one part in loanParts of the bytes that are copied. It is
	// repaid once no more than one part in changeParts is owed.
	loanParts, changeParts = 100, 5000
	// Beyond the first fewMovers partitions that move, one in rareParts may be left
	// to copy several replicas.
	fewMovers, rareParts = 500, 11
	// A loan is not repaid unless each replica can be shown this many candidates.
	looksToRepay = 40
	// Thinning ends after thinPatience passes in a row that gain nothing.
	thinPatience = 3
)

// ThinMoves changes l, which is arranged like Home, to copy one replica of many
// partitions instead of several replicas of a few. A leader then sends one copy,
// and each partition keeps brokers that are proven.
//
// A replica of a partition that copies several goes back home, and another
// partition on that broker makes the move in its place.
func ThinMoves(m *solver.Model, l solver.Layout, opts Mixing) {
	movers, surplus := countMoves(m, l)
	allowed := max(0, movers-fewMovers) / rareParts
	if surplus <= allowed || opts.LeastBytes && looks(l, 2*surplus) < looksToRepay {
		return
	}
	x := newMixer(m, l, opts)
	if x == nil {
		return
	}
	// The least copying leaves brokers at the edge of their tolerance, where only
	// partitions of one size could be exchanged. So each pass borrows some bytes,
	// and only a layout that has paid them back is kept.
	var copied int64
	for p, moves := range x.moves {
		copied += int64(max(0, moves)) * m.Size[p]
	}
	loan := copied / loanParts
	x.spare = loan
	best, least := slices.Clone(l.At), surplus
	for idle := 0; idle < thinPatience && least > allowed && !x.tired(); idle++ {
		staying, crowded := x.staying(), x.arrivals(2)
		for _, s := range crowded {
			if x.moves[x.owner[s]] > 1 {
				x.sendHome(s, staying, looks(l, len(crowded)), idle > 0)
			}
		}
		if x.LeastBytes {
			x.repay(loan, staying)
		}
		if _, now := countMoves(m, l); now < least && (!x.LeastBytes || loan-x.spare <= copied/changeParts) {
			copy(best, l.At)
			least, idle = now, -1
		}
	}
	copy(l.At, best)
	x.arrange()
}

// countMoves counts the partitions that copy anything in l, and the copies that
// are not the first of their partition.
func countMoves(m *solver.Model, l solver.Layout) (movers, surplus int) {
	for p := range int32(l.Len()) {
		home, copies := m.Home.Of(p), 0
		for _, b := range l.Of(p) {
			if !slices.Contains(home, b) {
				copies++
			}
		}
		if copies > 0 && !m.Fixed[p] && !slices.ContainsFunc(l.Of(p), func(b int32) bool { return mustLeave(m, p, b) }) {
			movers, surplus = movers+1, surplus+copies-1
		}
	}
	return movers, surplus
}

// sendHome makes the best exchange that it finds for slot s. With passOn, it may
// leave another partition as crowded as that of s was, to be helped in its turn.
func (x *mixer) sendHome(s int32, staying [][]int32, looks int, passOn bool) {
	p := x.owner[s]
	best, least := int32(none), math.Inf(1)
	x.sampleHomes(staying, s, looks, func(t int32) bool {
		q := x.owner[t]
		gain := x.moves[p] - x.moves[q] - 1
		if gain < 0 || gain == 0 && !passOn {
			return true
		}
		// A like size leaves room for more exchanges, and a follower's move elects nobody.
		cost := math.Abs(float64(x.Size[q]-x.Size[p])) / float64(1+x.Size[q]+x.Size[p])
		if x.isFirst(t) {
			cost += firstCost
		}
		if gain == 0 {
			cost += 1 + x.rng.Float64()
		}
		if cost < least && x.mayExchange(s, t) {
			best, least = t, cost
		}
		return least > closeEnough
	})
	if best != none {
		x.exchange(s, best)
	}
}

// repay lets smaller partitions make the moves of larger ones, until so many
// bytes are spare again. No partition ends with more moves than the one it relieves had.
func (x *mixer) repay(loan int64, staying [][]int32) {
	arrivals := x.arrivals(1)
	x.rng.Shuffle(len(arrivals), func(i, j int) { arrivals[i], arrivals[j] = arrivals[j], arrivals[i] })
	for i := 0; i < len(arrivals) && x.spare < loan; i++ {
		s := arrivals[i]
		p, best := x.owner[s], int32(none)
		smallest := x.Size[p]
		x.sampleHomes(staying, s, min(2*leastLooks, looks(x.layout, len(arrivals))), func(t int32) bool {
			if q := x.owner[t]; x.Size[q] < smallest && x.moves[q] < x.moves[p] && x.mayExchange(s, t) {
				best, smallest = t, x.Size[q]
			}
			return true
		})
		if best != none {
			x.exchange(s, best)
		}
	}
}
