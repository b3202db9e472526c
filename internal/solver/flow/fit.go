package flow

import (
	"cmp"
	"math"
	"slices"

	"github.com/kmove/kmove/internal/solver"
)

// fitter turns replicas away from brokers that have no room for them.
type fitter struct {
	*network
	stored   []int64
	counts   []int32
	arrivals [][]int32 // by broker, the slots that are copied to it
	homeless []int32
}

// overfull reports whether any broker has chosen more than it has room for.
func (n *network) overfull() bool {
	return slices.ContainsFunc(n.ranked, (&fitter{network: n, stored: n.Stored(n.chosen)}).over)
}

// fit makes sure that no broker which receives a replica ends above its room,
// and returns those that would have. A slot with nowhere to go becomes none.
func (n *network) fit() (full []int32) {
	f := fitter{network: n, stored: n.Stored(n.chosen)}
	if !slices.ContainsFunc(n.ranked, func(b int32) bool { return f.over(b) || n.Brokers[b].Largest > 0 }) {
		return nil
	}
	f.counts, f.arrivals = n.Counts(n.chosen), make([][]int32, len(n.Brokers))
	for s, b := range n.chosen.At {
		if p := n.owner[s]; p != none && !slices.Contains(n.offers.Of(p), b) {
			f.arrivals[b] = append(f.arrivals[b], int32(s))
		}
	}
	// A replica that stays at home may in turn leave that broker too full.
	for again := true; again; {
		again = false
		for _, b := range n.ranked {
			if f.over(b) && len(f.arrivals[b]) > 0 {
				full, again = append(full, b), true
				f.relieve(b)
			}
		}
	}
	for _, s := range slices.Backward(f.homeless) {
		if b := f.refuge(s); b != none {
			f.send(s, b)
		}
	}
	slices.Sort(full)
	return slices.Compact(full)
}

func (f *fitter) over(b int32) bool {
	return f.stored[b] > f.Brokers[b].Room || f.Brokers[b].Largest > 0 && f.arrivals != nil && slices.ContainsFunc(f.arrivals[b], f.tooLarge)
}

// tooLarge reports whether slot s is more than any one disk of its broker can take.
func (f *fitter) tooLarge(s int32) bool { return !f.Brokers[f.chosen.At[s]].Admits(f.Size[f.owner[s]]) }

// fits reports whether a replica may arrive on a broker that stores so much.
func fits(b *solver.Broker, stored, size int64) bool { return size <= b.Room-stored && b.Admits(size) }

// relieve turns away the largest arrivals until b has room, first those that can
// go elsewhere.
func (f *fitter) relieve(b int32) {
	arrivals := slices.Clone(f.arrivals[b])
	slices.SortStableFunc(arrivals, func(x, y int32) int { return cmp.Compare(f.Size[f.owner[y]], f.Size[f.owner[x]]) })
	for _, s := range arrivals {
		if !f.over(b) {
			return
		}
		if to := f.refuge(s); to != none {
			f.send(s, to)
		}
	}
	for _, s := range arrivals {
		if f.over(b) && f.chosen.At[s] == b {
			f.recall(f.owner[s])
		}
	}
}

// recall takes back every copy of p, since the rest might crowd a rack without
// the one that has no room.
func (f *fitter) recall(p int32) {
	for s := f.slots[p]; s < f.slots[p+1]; s++ {
		if b := f.chosen.At[s]; b != none && !slices.Contains(f.offers.Of(p), b) {
			if f.send(s, f.home(p)); f.chosen.At[s] == none {
				f.homeless = append(f.homeless, s)
			}
		}
	}
}

// refuge returns the broker that most needs a replica among those that can take slot
// s with as little strain as any, or none.
func (f *fitter) refuge(s int32) int32 {
	p := f.owner[s]
	held := f.chosen.Of(p)
	best, bestKey, leastShared := int32(none), [3]int64{}, strain(math.MaxInt64)
	for _, b := range f.ranked {
		moves, ok := f.cost(p, b)
		if !ok || b != f.chosen.At[s] && slices.Contains(held, b) {
			continue
		}
		shared := f.rule(p).adding(held, f.chosen.At[s], b)
		leastShared = min(leastShared, shared)
		if b == f.chosen.At[s] || moves > 0 && !fits(&f.Brokers[b], f.stored[b], f.Size[p]) {
			continue
		}
		if key := [3]int64{int64(shared), f.costs.of(b, f.counts[b]+1), moves}; best == none || slices.Compare(key[:], bestKey[:]) < 0 {
			best, bestKey = b, key
		}
	}
	if best == none || bestKey[0] > int64(leastShared) {
		return none
	}
	return best
}

// home returns a broker that p would have left, or none.
func (f *fitter) home(p int32) int32 {
	for _, b := range f.offers.Of(p) {
		if !slices.Contains(f.chosen.Of(p), b) {
			return b
		}
	}
	return none
}

func (f *fitter) send(s, to int32) {
	p := f.owner[s]
	if from := f.chosen.At[s]; from != none {
		f.stored[from] -= f.Size[p]
		f.counts[from]--
		if i := slices.Index(f.arrivals[from], s); i >= 0 {
			f.arrivals[from] = slices.Delete(f.arrivals[from], i, i+1)
		}
	}
	if f.chosen.At[s] = to; to == none {
		return
	}
	f.stored[to] += f.Size[p]
	f.counts[to]++
	if !slices.Contains(f.offers.Of(p), to) {
		f.arrivals[to] = append(f.arrivals[to], s)
	}
}
