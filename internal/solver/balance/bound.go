package balance

import (
	"math"
	"slices"
)

// boundPools gives each pool the bound that counting proves, and returns their
// sum. It is exact in the simple cases, where prices are slowest to settle.
func (s *search) boundPools() (sum float64) {
	for g, bound := range s.boundGroups(true) {
		if len(s.members[g]) > 0 {
			s.poolOf[s.members[g][0]].bound += bound
			sum += bound
		}
	}
	return max(sum, s.repairs())
}

// bound returns the least that any acceptable layout pays, with or without the
// demand that every broker be within its bands. It reads the problem and the
// prices, and never depends on the layout that was found.
func (s *search) bound(banded bool) int64 {
	var sum float64
	if banded {
		for _, pl := range s.pools {
			sum += pl.bound
		}
	} else {
		for _, bound := range s.boundGroups(false) {
			sum += bound
		}
	}
	sum = max(sum, s.repairs())
	return int64(math.Ceil(sum - sum*roundingError - 1e-6))
}

// boundGroups returns a lower bound on the copies into each group.
//
// Every copy arrives at one broker and leaves one, so the sum of the brokers'
// least arrivals is a bound, and so is that of their least departures. Arrivals
// at the brokers that need none are also bounded together, as waste.
func (s *search) boundGroups(banded bool) []float64 {
	f := newForcing(s)
	for d, m := range s.Measures {
		// A leader may use less than a follower, and then an arrival can lighten a broker.
		if banded && m.Lead == nil && !slices.ContainsFunc(m.Load, func(load float64) bool { return load < 0 }) {
			f.byBand(d)
		}
	}
	in, out, waste := make([]float64, len(s.members)), make([]float64, len(s.members)), f.wasted()
	for b, g := range s.groupOf {
		in[g] += f.in[b]
		out[g] += f.out[b]
		if f.short[b] {
			waste[g] += f.in[b]
		}
	}
	// What a group gains on balance is the same in every acceptable layout.
	for i, b := range s.Start.At {
		if to, from := s.groupOf[b], s.groupOf[s.Home.At[i]]; to != from {
			out[to] += s.unit(s.owner[i])
			out[from] -= s.unit(s.owner[i])
		}
	}
	for g := range in {
		in[g] = max(in[g], out[g], waste[g])
	}
	return in
}

// repairs returns the price of taking replicas off the brokers where they may not
// stay, and of spreading each partition over racks as well as Start does.
func (s *search) repairs() (sum float64) {
	zones := s.Racks
	for _, policy := range s.Policies {
		zones = max(zones, (len(policy.SiteReplicas)+1)*s.Racks)
	}
	had, has := make([]int, zones), make([]int, zones)
	for p := range int32(s.Home.Len()) {
		home, start := s.Home.Of(p), s.Start.Of(p)
		if slices.Equal(home, start) {
			continue
		}
		leaving, lacking, crowded, fullest := 0, 0, 0, 0
		for _, b := range start {
			zone := s.zone(p, b)
			if has[zone]++; has[zone] == 1 {
				lacking++
			}
			fullest = max(fullest, has[zone])
		}
		for _, b := range home {
			zone := s.zone(p, b)
			if !s.mayStay(p, b) && !slices.Contains(start, b) {
				leaving++
			} else if had[zone]++; had[zone] == 1 {
				lacking--
			} else if had[zone] > fullest {
				crowded++
			}
		}
		if s.Choices.Start != nil {
			lacking = 0
		}
		sum += s.unit(p) * float64(max(leaving+crowded, lacking))
		for i := range home {
			had[s.zone(p, home[i])], has[s.zone(p, start[i])] = 0, 0
		}
	}
	return sum
}

// byBand raises what must arrive and leave to what takes every broker into its
// band in measure d.
func (f *forcing) byBand(d int) {
	load := f.Measures[d].Load
	excess, lack := make([]float64, len(f.Brokers)), make([]float64, len(f.Brokers))
	for b := range f.Brokers {
		i := b*f.dims + d
		excess[b], lack[b] = f.atHome[i]-f.bands[i].hi, f.bands[i].lo-f.atHome[i]
	}
	if d == 0 && f.LeastBytes {
		// The load is the price, so each byte that is forced out of a broker
		// adds to what it lacks, and the reverse.
		for b := range f.Brokers {
			f.in[b], f.out[b] = max(f.in[b], f.out[b]+lack[b]), max(f.out[b], f.in[b]+excess[b])
		}
		return
	}
	// Otherwise the cheapest way is to shift the replicas with most load for
	// their price, and a fraction of the last.
	order := f.movable(func(p int32) float64 { return f.unit(p) / max(load[p], 0) })
	in, out := make([]float64, len(f.Brokers)), make([]float64, len(f.Brokers))
	shift := func(p, b int32, need, paid []float64) {
		if need[b] > 0 && load[p] > 0 {
			paid[b] += f.unit(p) * min(1, need[b]/load[p])
			need[b] -= load[p]
		}
	}
	lacking := slices.Clone(f.balanced)
	for _, p := range order {
		home := f.Home.Of(p)
		for _, b := range home {
			shift(p, b, excess, out)
		}
		takers := lacking
		if f.Choices.Start != nil {
			takers = f.Choices.Of(p)
		}
		for _, b := range takers {
			if !slices.Contains(home, b) {
				shift(p, b, lack, in)
			}
		}
		if f.Choices.Start == nil {
			lacking = slices.DeleteFunc(lacking, func(b int32) bool { return lack[b] <= 0 })
		}
	}
	for b := range f.Brokers {
		if !f.LeastBytes {
			in[b], out[b] = math.Ceil(in[b]-1e-6), math.Ceil(out[b]-1e-6)
		}
		f.in[b], f.out[b] = max(f.in[b], in[b]), max(f.out[b], out[b])
	}
}

// movable lists the partitions that are not fixed, by a rising key that is not
// negative.
func (s *search) movable(key func(p int32) float64) []int32 {
	partitions := make([]int32, 0, len(s.Fixed))
	for p, fixed := range s.Fixed {
		if !fixed {
			partitions = append(partitions, int32(p))
		}
	}
	return sortedBy(partitions, key)
}
