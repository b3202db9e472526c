package balance

import (
	"slices"

	"github.com/kmove/kmove/internal/solver"
)

// outOfReach reports whether something that no move changes keeps a pool uneven.
func (s *search) outOfReach(pl *pool) bool {
	for d := range s.Measures {
		if s.evenIn(pl.brokers, d) {
			continue
		}
		f := s.facts(pl, d)
		for _, b := range pl.brokers {
			if s.beyond(b, d) == 0 {
				continue
			}
			// Two causes may yet yield: to a larger broker, and to a swap.
			if c, _ := f.cause(b); c != Coarse && c != Full && (c != Huge || f.largest[b].load > s.widest(pl, d)) {
				return true
			}
		}
	}
	return false
}

// facts are the figures that explain why a pool is uneven in one measure.
type facts struct {
	*search
	pl *pool
	d  int
	// fixed is the load that cannot leave each broker, and largest its heaviest
	// replica that can.
	fixed   []float64
	largest []replica
	// chosen is the load that has each broker among its Choices.
	chosen []float64
	// held and led sum, by policy, one replica and the leader of each partition
	// that may move. replicas sums all of their replicas.
	held, led, replicas []float64
	// The spread of replicas puts between least and most in every rack, and
	// between leastFree and mostFree of what may move.
	least, most, leastFree, mostFree float64
	meanSize, bytesPerUnit           float64
	anyFixed                         bool
}

type replica struct {
	partition int32
	load      float64
}

func (f *facts) band(b int32) band { return f.bands[int(b)*f.dims+f.d] }

func (s *search) facts(pl *pool, d int) *facts {
	n, policies := len(s.Brokers), len(s.AllPolicies())
	f := &facts{
		search: s, pl: pl, d: d, fixed: make([]float64, n), largest: make([]replica, n), chosen: make([]float64, n),
		held: make([]float64, policies), led: make([]float64, policies), replicas: make([]float64, policies),
	}
	m, racks := s.Measures[d], len(s.racksOf(pl.brokers))
	copy(f.fixed, m.Base)
	var size, sum float64
	for _, p := range pl.partitions {
		load, lead := m.Load[p], 0.0
		if m.Lead != nil {
			lead = m.Lead[p]
		}
		stuck, policy := s.Fixed[p] || s.Choices.Start != nil && len(s.Choices.Of(p)) < 2, s.PolicyNumber(s.Topic[p])
		size, sum, f.anyFixed = size+float64(s.Size[p]), sum+load+lead, f.anyFixed || s.Fixed[p]
		for i, b := range s.now.Of(p) {
			carried := load
			if i == 0 {
				carried += lead
			}
			if stuck {
				f.fixed[b] += carried
			} else if s.poolOf[b] == pl {
				f.replicas[policy] += load
			}
			if !s.Fixed[p] && carried > f.largest[b].load {
				f.largest[b] = replica{p, carried}
			}
		}
		fewest, fullest := s.perRack(p, racks)
		f.least, f.most = f.least+fewest*load, f.most+fullest*load+lead
		if stuck {
			continue
		}
		f.leastFree, f.mostFree = f.leastFree+fewest*load, f.mostFree+fullest*load+lead
		f.held[policy], f.led[policy] = f.held[policy]+load, f.led[policy]+lead
		if s.Choices.Start != nil {
			for _, b := range s.Choices.Of(p) {
				f.chosen[b] += load
			}
		}
	}
	f.meanSize, f.bytesPerUnit = size/float64(max(1, len(pl.partitions))), size/sum
	return f
}

// widest returns the most of measure d that any broker of a pool should carry.
func (s *search) widest(pl *pool, d int) (most float64) {
	for _, b := range pl.brokers {
		if in := s.bands[int(b)*s.dims+d]; in.share > 0 {
			most = max(most, in.hi)
		}
	}
	return most
}

// perRack returns the fewest and the most replicas that a partition has in any
// of so many racks. A move can only trade those numbers between racks.
func (s *search) perRack(p int32, racks int) (fewest, fullest float64) {
	at := s.now.Of(p)
	if racks == 1 {
		return float64(len(at)), float64(len(at))
	}
	fewest = float64(len(at))
	var met float64
	for _, b := range at {
		if x := &s.Brokers[b]; x.Role.Balanced() {
			n := float64(s.InRack(at, x.Rack))
			fewest, fullest, met = min(fewest, n), max(fullest, n), met+1/n
		}
	}
	if met < float64(racks)-0.5 {
		fewest = 0
	}
	return fewest, fullest
}

// total sums the fixed loads and the bands of the pool's brokers that match.
func (f *facts) total(match func(b int32) bool) (fixed float64, in band) {
	for _, b := range f.pl.brokers {
		if x := f.band(b); match(b) && x.share > 0 {
			fixed, in.lo, in.hi = fixed+f.fixed[b], in.lo+x.lo, in.hi+x.hi
		}
	}
	return fixed, in
}

// cause says why broker b lies outside its band, and names the partition if the
// cause is Huge.
func (f *facts) cause(b int32) (Cause, int32) {
	x, in, load := &f.Brokers[b], f.band(b), f.gaugesOf(b)[f.d].load
	heavy := load > in.hi
	fixed, rack := f.total(func(o int32) bool { return f.Brokers[o].Rack == x.Rack })
	reachable := f.chosen[b]
	for i := 0; f.Choices.Start == nil && i < len(f.held); i++ {
		reachable += f.held[i] + f.led[i]
	}
	switch {
	case heavy && f.fixed[b] > in.hi:
		return Fixed, none
	case heavy && f.largest[b].load > in.hi:
		return Huge, f.largest[b].partition
	case f.racksBind && (heavy && f.least > rack.hi || !heavy && f.most < rack.lo):
		return Rack, none
	case f.racksBind && (heavy && f.leastFree+fixed > rack.hi || !heavy && f.mostFree+fixed < rack.lo):
		return Fixed, none
	case f.ruled(b, heavy):
		return Rule, none
	case heavy:
		return Coarse, none
	case x.Role == solver.Closed && f.Choices.Start == nil && f.keepable(b) < in.lo:
		return Closed, none
	case x.Room != solver.NoLimit && f.Choices.Start == nil && float64(x.Room-f.stored[b]) < max(f.meanSize, (in.lo-load)*f.bytesPerUnit):
		return Full, none
	case f.fixed[b]+reachable < in.lo && f.anyFixed:
		return Fixed, none
	case f.fixed[b]+reachable < in.lo && f.Choices.Start != nil:
		return Closed, none
	}
	return Coarse, none
}

// keepable returns the most that broker b can carry without receiving a replica.
func (f *facts) keepable(b int32) float64 {
	m, sum := f.Measures[f.d], f.fixed[b]
	for _, p := range f.pl.partitions {
		if !f.Fixed[p] && !f.isCopy(p, b) {
			if sum += m.Load[p]; m.Lead != nil {
				sum += m.Lead[p]
			}
		}
	}
	return sum
}

// ruled reports whether the policies alone put too much on some set of brokers
// that b is in, or let too little go there. The sets are those that the policies
// name: holders, leaders and sites, and the brokers outside each.
func (f *facts) ruled(b int32, heavy bool) bool {
	for i := range f.Policies {
		policy := &f.Policies[i]
		for _, same := range [...]func(o int32) bool{
			func(o int32) bool { return policy.SiteOf(o) == policy.SiteOf(b) && policy.Holds(o) == policy.Holds(b) },
			func(o int32) bool { return policy.Leads(o) == policy.Leads(b) },
		} {
			fixed, in := f.total(same)
			if least, most := f.confined(same); heavy && fixed+least > in.hi || !heavy && fixed+most < in.lo {
				return slices.ContainsFunc(f.pl.brokers, func(o int32) bool { return !same(o) })
			}
		}
	}
	return false
}

// confined returns the least and the most load that may move which the policies
// allow a set of brokers to have.
func (f *facts) confined(inSet func(b int32) bool) (least, most float64) {
	count := func(load float64, allowed func(b int32) bool) {
		var inside, outside bool
		for _, b := range f.pl.brokers {
			if allowed(b) {
				inside, outside = inside || inSet(b), outside || !inSet(b)
			}
		}
		if inside {
			if most += load; !outside {
				least += load
			}
		}
	}
	for i := range f.Policies {
		policy := &f.Policies[i]
		count(f.led[i], policy.Leads)
		switch {
		case f.Choices.Start != nil:
			count(f.replicas[i], policy.Leads)
		case policy.Site == nil:
			count(f.replicas[i], policy.Holds)
		default:
			for site, n := range policy.SiteReplicas {
				count(f.held[i]*float64(n), func(b int32) bool { return policy.SiteOf(b) == int32(site) })
			}
		}
	}
	return least, most
}
