package balance

import (
	"cmp"
	"math"
	"slices"
)

// groups divides the balanced brokers so that no replica can pass from one group
// to another. A group is a pool, or one rack of a pool.
type groups struct {
	members [][]int32
	groupOf []int32 // by broker; one that is not balanced has a group too
	poolOf  []*pool // by broker; nil if it is not balanced
	// racksBind says that no move changes how many replicas a partition has in its
	// fullest rack or its emptiest.
	racksBind bool
	// venues has an entry for each policy and broker.
	venues []*venue
	// crowded marks the partitions that a budget or a full disk has left with more
	// replicas in one rack than need be. It is nil if there are none.
	crowded []bool
	// tier numbers the sets of brokers whose counts lie apart; see setTiers. It is
	// nil if counts are not kept.
	tier []int32
}

func (s *search) setGroups() {
	pools := map[int32]*pool{}
	s.poolOf, s.groupOf = make([]*pool, len(s.Brokers)), make([]int32, len(s.Brokers))
	for b, x := range s.Brokers {
		if !x.Role.Balanced() {
			continue
		}
		if pools[x.Pool] == nil {
			pools[x.Pool] = &pool{}
			s.pools = append(s.pools, pools[x.Pool])
		}
		pl := pools[x.Pool]
		s.poolOf[b], pl.brokers, s.balanced = pl, append(pl.brokers, int32(b)), append(s.balanced, int32(b))
	}
	s.racksBind = s.Racks > 1 && s.Choices.Start == nil && !s.sitesShareRacks()
	locked, numbers := s.lockedPools(), map[[2]int32]int32{}
	for b, x := range s.Brokers {
		key := [2]int32{x.Pool, none}
		if locked[x.Pool] {
			key[1] = x.Rack
		}
		g, ok := numbers[key]
		if !ok {
			g, numbers[key] = int32(len(s.members)), int32(len(s.members))
			s.members = append(s.members, nil)
		}
		if s.groupOf[b] = g; x.Role.Balanced() {
			s.members[g] = append(s.members[g], int32(b))
		}
	}
}

// racksOf returns the racks of the given brokers, sorted.
func (s *search) racksOf(brokers []int32) []int32 {
	racks := make([]int32, len(brokers))
	for i, b := range brokers {
		racks[i] = s.Brokers[b].Rack
	}
	slices.Sort(racks)
	return slices.Compact(racks)
}

// lockedPools marks, by number, the pools in which every partition that may move
// has equally many replicas in each rack, so that none can change racks.
func (s *search) lockedPools() []bool {
	var pools int32
	for _, x := range s.Brokers {
		pools = max(pools, x.Pool+1)
	}
	locked, racks := make([]bool, pools), make([][]int32, pools)
	for _, pl := range s.pools {
		n := s.Brokers[pl.brokers[0]].Pool
		racks[n] = s.racksOf(pl.brokers)
		locked[n] = len(racks[n]) > 1 && s.racksBind
	}
	for p, fixed := range s.Fixed {
		at := s.now.Of(int32(p))
		for _, b := range at {
			if x := &s.Brokers[b]; !fixed && locked[x.Pool] {
				locked[x.Pool] = s.InRack(at, x.Rack)*len(racks[x.Pool]) == len(at) && slices.Contains(racks[x.Pool], x.Rack)
			}
		}
	}
	return locked
}

// roundingError keeps a load that lies exactly on the edge of its band inside,
// whatever the order in which it was added up.
const roundingError = 1e-11

func (s *search) setBands() {
	s.bands = make([]band, len(s.gauges))
	for i := range s.bands {
		s.bands[i] = band{lo: math.Inf(-1), hi: math.Inf(1)}
	}
	for d, m := range s.Measures {
		for b, share := range s.shares(d) {
			if share <= 0 {
				continue
			}
			width := s.Tolerance + roundingError
			in := band{share * (1 - width), share * (1 + width), share}
			if m.Capacity != nil && m.Capacity[b] > 0 && m.Capacity[b] < in.hi && !s.tooSmall(s.poolOf[b], d) {
				in.lo, in.hi = min(in.lo, m.Capacity[b]*(1-width)), m.Capacity[b]
			}
			s.bands[b*s.dims+d] = in
		}
	}
	if s.KeepCounts {
		for b, r := range s.countRanges(0) {
			if s.poolOf[b] != nil {
				s.bands[b*s.dims+len(s.Measures)] = band{float64(r.lo), float64(r.hi), float64(max(1, r.hi))}
			}
		}
		s.setTiers()
	}
}

// setTiers starts a new tier wherever Start leaves a gap in how far brokers lie from
// their shares of the count. A rack in a higher tier holds the least that it can, so
// a replica that entered it could be paid for only by that same replica leaving again.
func (s *search) setTiers() {
	counts := s.Counts(s.Start)
	shares := s.CountShares(counts)
	level := func(b int32) int32 { return counts[b] - shares[b].Low }
	s.tier = make([]int32, len(counts))
	order := slices.SortedFunc(slices.Values(s.balanced), func(a, b int32) int { return cmp.Compare(level(a), level(b)) })
	for i := 1; i < len(order); i++ {
		if s.tier[order[i]] = s.tier[order[i-1]]; level(order[i]) > level(order[i-1])+1 {
			s.tier[order[i]]++
		}
	}
}

// shares divides each pool's load in measure d among its brokers. The part of it
// that comes with leadership goes only to those that are not demoted.
func (s *search) shares(d int) []float64 {
	m, led := s.Measures[d], make([]float64, len(s.Brokers))
	leads := m.Lead
	if s.Choices.Start != nil {
		leads = m.Load
	}
	for p, load := range leads {
		led[s.now.Of(int32(p))[0]] += load
	}
	shares := make([]float64, len(s.Brokers))
	for _, pl := range s.pools {
		var held, lead, all, leaders float64
		for _, b := range pl.brokers {
			held, lead = held+s.gaugesOf(b)[d].load-led[b], lead+led[b]
			if shares[b] = 1; m.Portion != nil {
				shares[b] = m.Portion[b]
			}
			if all += shares[b]; !s.Brokers[b].Demoted {
				leaders += shares[b]
			}
		}
		if held < lead*roundingError {
			held = 0
		}
		for _, b := range pl.brokers {
			portion := shares[b]
			if shares[b] = held * portion / all; !s.Brokers[b].Demoted {
				shares[b] += lead * portion / leaders
			}
		}
	}
	return shares
}

// tooSmall reports whether a pool carries more in measure d than all of its
// brokers can. They then share the overload, since no layout avoids it.
func (s *search) tooSmall(pl *pool, d int) bool {
	load, capacity := s.poolLoad(pl, d)
	return load > capacity
}

// poolLoad returns what a pool carries in measure d, and its capacity, which is
// infinite unless that of every broker is known.
func (s *search) poolLoad(pl *pool, d int) (load, capacity float64) {
	limits := s.Measures[d].Capacity
	for _, b := range pl.brokers {
		if load += s.gaugesOf(b)[d].load; limits == nil || limits[b] == 0 {
			capacity = math.Inf(1)
		} else {
			capacity += limits[b]
		}
	}
	return load, capacity
}

// span is a range of counts.
type span struct{ lo, hi int32 }

// countRanges returns a range of counts for each balanced broker. Where a group
// is as even in Start as a group can be, every layout that is as even lies within
// these ranges, and the reverse. Elsewhere the range is the count in Start, give
// or take play. A play of 0 is safe to search in. A play of 1 is safe for a
// bound, since two optima of a flow with strictly convex costs differ by no more.
func (s *search) countRanges(play int32) []span {
	counts := s.Counts(s.Start)
	shares, ranges := s.CountShares(counts), make([]span, len(counts))
	for _, group := range s.members {
		levels, even, alike := span{math.MaxInt32, math.MinInt32}, true, true
		for _, b := range group {
			level := counts[b] - shares[b].Low
			levels, even = span{min(levels.lo, level), max(levels.hi, level)}, even && level >= 0 && counts[b] <= shares[b].High
			alike = alike && s.Brokers[b].Heft() == s.Brokers[group[0]].Heft()
		}
		for _, b := range group {
			r := span{shares[b].Low + levels.lo, shares[b].Low + levels.hi}
			switch {
			case levels.hi-levels.lo > 1 || !even && !alike:
				// A replica beyond its share counts for more on a lighter broker.
				r = span{counts[b] - play, counts[b] + play}
			case even:
				r.hi = min(r.hi, shares[b].High)
			}
			ranges[b] = r
		}
	}
	return ranges
}
