package resilience

import (
	"cmp"
	"slices"
)

// searchWork bounds the search for fewer waves, in groups and partitions looked
// at. It is a few tenths of a second, and settles clusters of a dozen or two brokers.
const searchWork = 20_000_000

// colour returns the waves as sorted ids, and a lower bound on their number. It
// starts from two greedy orders, and then looks for fewer by branch and bound.
func (k *conflicts) colour() (waves [][]int32, least int) {
	degree := make([]int, len(k.member))
	for _, b := range k.members {
		for _, apart := range k.apart[b] {
			if apart {
				degree[b]++
			}
		}
	}
	byDegree := slices.SortedStableFunc(slices.Values(k.members), func(a, b int32) int { return cmp.Compare(degree[b], degree[a]) })
	// Where replicas are spread over racks, each rack fits in one wave.
	byRack := slices.SortedStableFunc(slices.Values(k.members), func(a, b int32) int {
		return cmp.Compare(k.m.brokers[a].Rack, k.m.brokers[b].Rack)
	})
	s := search{conflicts: k, order: byDegree, best: k.firstFit(byRack), bound: k.lowerBound(byDegree)}
	if len(s.best) > s.bound {
		if other := k.firstFit(byDegree); len(other) < len(s.best) {
			s.best = other
		}
	}
	k.work = 0
	// A survivor that one set of brokers overloads may be part of a larger set,
	// so a search that was cut short by capacity proves nothing.
	if s.extend(nil, make([]bool, len(k.member))); k.work < searchWork && !s.overloaded {
		s.bound = len(s.best)
	}
	for _, w := range s.best {
		ids := make([]int32, len(w.brokers))
		for i, b := range w.brokers {
			ids[i] = k.m.brokers[b].ID
		}
		slices.Sort(ids)
		waves = append(waves, ids)
	}
	slices.SortFunc(waves, slices.Compare)
	return waves, s.bound
}

// firstFit puts each broker in turn into the first wave that can take it.
func (k *conflicts) firstFit(order []int32) []wave {
	var waves []wave
	for _, b := range order {
		for i, placed := 0, false; !placed; i++ {
			if i == len(waves) {
				waves = append(waves, k.newWave())
			}
			if k.spares(waves[i], b) {
				waves[i], placed = k.join(waves[i], b)
			}
		}
	}
	return waves
}

// lowerBound returns a number of waves that no schedule can go below. It looks
// for a clique: a set of brokers of which no two may share a wave.
func (k *conflicts) lowerBound(byDegree []int32) int {
	bound := max(k.least, min(1, len(k.members)))
	if k.maxBrokers > 0 {
		bound = max(bound, 1+(len(k.members)-1)/k.maxBrokers)
	}
	for _, first := range byDegree {
		clique := []int32{first}
		for _, b := range byDegree {
			if !slices.ContainsFunc(clique, func(other int32) bool { return !k.apart[b][other] }) {
				clique = append(clique, b)
			}
		}
		bound = max(bound, len(clique))
	}
	return min(bound, len(k.members))
}

// search looks for a schedule with fewer waves than best.
type search struct {
	*conflicts
	order []int32
	best  []wave
	bound int
	// overloaded says that capacity has ruled out a wave.
	overloaded bool
}

// extend tries every way to add the brokers that are not placed to the waves.
func (s *search) extend(waves []wave, placed []bool) {
	if s.hopeless(waves) {
		return
	}
	b, open := s.hardest(waves, placed)
	if b < 0 {
		s.best = waves
		return
	}
	placed[b] = true
	defer func() { placed[b] = false }()
	for _, i := range append(open, len(waves)) {
		next := slices.Clone(waves)
		if i == len(waves) {
			next = append(next, s.newWave())
		}
		if s.hopeless(next) {
			return
		}
		var bearable bool
		if next[i], bearable = s.join(next[i], b); bearable {
			s.extend(next, placed)
		} else {
			s.overloaded = true
		}
	}
}

func (s *search) hopeless(waves []wave) bool {
	return len(waves) >= len(s.best) || len(s.best) <= s.bound || s.work >= searchWork
}

// hardest returns the broker that the fewest waves could spare, and those waves.
// That is the DSATUR order. It returns -1 when all brokers are placed.
func (s *search) hardest(waves []wave, placed []bool) (broker int32, open []int) {
	broker = -1
	var scratch []int
	for _, b := range s.order {
		if placed[b] {
			continue
		}
		scratch = scratch[:0]
		for i := range waves {
			if s.spares(waves[i], b) {
				scratch = append(scratch, i)
			}
		}
		if broker < 0 || len(scratch) < len(open) {
			broker, open = b, append(open[:0], scratch...)
		}
	}
	return broker, open
}
