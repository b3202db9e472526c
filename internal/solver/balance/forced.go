package balance

import (
	"slices"

	"github.com/kmove/kmove/internal/solver"
)

// forcing works out the copies that the counts, the topics and the leaving
// brokers force, taking the cheapest replicas that would do.
type forcing struct {
	*search
	// in and out are, by broker, the least that any acceptable layout pays for the
	// replicas that arrive there and that leave. arrivals and departures count them.
	in, out              []float64
	arrivals, departures []int32
	// gone marks the replicas that are counted as leaving, like Home.At.
	gone []bool
	// atHome holds the brokers' loads in Home, and short marks the brokers that
	// have too little of the first measure there.
	atHome []float64
	short  []bool
	// cheapest lists the partitions that may move, by rising price.
	cheapest []int32
	waste    []waste // by group
}

func newForcing(s *search) *forcing {
	n := len(s.Brokers)
	f := &forcing{
		search: s, in: make([]float64, n), out: make([]float64, n), arrivals: make([]int32, n), departures: make([]int32, n),
		gone: make([]bool, len(s.Home.At)), atHome: s.totals(s.Home), short: make([]bool, n), waste: make([]waste, len(s.members)),
	}
	for b := range f.short {
		f.short[b] = f.atHome[b*s.dims] < s.bands[b*s.dims].lo
	}
	for i, b := range s.Home.At {
		if p := s.owner[i]; s.Start.At[i] != b && !s.mayStay(p, b) && !slices.Contains(s.Start.Of(p), b) {
			f.gone[i] = true
			f.departures[b]++
			f.out[b] += s.unit(p)
		}
	}
	if s.KeepCounts || s.KeepTopics {
		f.cheapest = s.movable(s.unit)
	}
	// The reasoning about topics takes the brokers of a group to have equal shares.
	topics := s.KeepTopics && !slices.ContainsFunc(s.Brokers, func(b solver.Broker) bool { return b.Heft() != s.Brokers[0].Heft() })
	if topics {
		f.byTopics()
	}
	if s.KeepCounts {
		f.byCounts()
	}
	return f
}

// wasted returns, by group, the least price of the replicas that arrive at
// brokers which are not short.
func (f *forcing) wasted() []float64 {
	prices := make([]float64, len(f.waste))
	for g := range prices {
		prices[g] = f.waste[g].price()
	}
	return prices
}

// depart takes surplus replicas off each broker, the first of items that it has.
func (f *forcing) depart(items, surplus []int32) {
	if !slices.ContainsFunc(surplus, func(n int32) bool { return n > 0 }) {
		return
	}
	for _, p := range items {
		f.departs(p, surplus)
	}
}

func (f *forcing) departs(p int32, surplus []int32) {
	for i := f.Home.Start[p]; i < f.Home.Start[p+1]; i++ {
		if b := f.Home.At[i]; surplus[b] > 0 && !f.gone[i] {
			f.gone[i] = true
			surplus[b]--
			f.departures[b]++
			f.out[b] += f.unit(p)
		}
	}
}

// arrive gives broker b the first n of items that it lacks.
func (f *forcing) arrive(items []int32, b, n int32) {
	for i := 0; i < len(items) && n > 0; i++ {
		if p := items[i]; !slices.Contains(f.Home.Of(p), b) {
			n--
			f.arrivals[b]++
			f.in[b] += f.unit(p)
		}
	}
}

// limits returns the range for a broker with n, in a group whose counts span r.
// If they are as even as can be, they are so in every such layout. Otherwise
// two optima of a flow with strictly convex costs still differ by at most one.
func (r span) limits(n int32) span {
	if r.hi-r.lo <= 1 {
		return r
	}
	return span{n - 1, n + 1}
}

func (f *forcing) byCounts() {
	start, home, ranges := f.Counts(f.Start), f.Counts(f.Home), f.countRanges(1)
	surplus := make([]int32, len(f.Brokers))
	for _, b := range f.balanced {
		w, n := &f.waste[f.groupOf[b]], home[b]+f.arrivals[b]-f.departures[b]
		if w.owed += int(start[b]); f.short[b] {
			w.owed -= int(ranges[b].hi)
		}
		surplus[b] = n - ranges[b].hi
		f.arrive(f.cheapest, b, ranges[b].lo-n)
	}
	f.depart(f.cheapest, surplus)
}
