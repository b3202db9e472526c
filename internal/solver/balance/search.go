package balance

import (
	"math"
	"math/rand/v2"
	"slices"

	"github.com/kmove/kmove/internal/solver"
)

const none = -1

// search is a layout under improvement. A vector of loads has one entry for each
// measure, and then one for the count of replicas if that is kept.
type search struct {
	*Problem
	dims    int
	leading bool // the first replica in now is the chosen leader
	// now is the layout so far, and home is Home. Their followers begin sorted, so
	// that the order of a replica list has no bearing on the answer.
	now, home solver.Layout
	// owner gives the partition of each entry of a layout.
	owner []int32
	// loads holds a vector for each partition, and leads what its leader adds.
	loads, leads []float64

	// These have an entry for each broker and load.
	gauges              []gauge
	bands               []band
	prices, multipliers []float64

	stored        []int64 // by broker
	spent, budget solver.Spending
	// leaderCost is the cost of a leader change, and moveCost what a copy costs
	// apart from its size.
	leaderCost, moveCost float64
	leaderBound          int64 // see [Result.LeaderBound]
	misled               int   // see [Result.Misled]

	balanced []int32
	pools    []*pool
	groups
	topics topicSpread
	// anyone lists the pool's replicas by broker, as partners for swaps.
	anyone roster
	// reach is the number of brokers, and of partners in a swap, that a replica
	// tries on each turn. swapping says whether it tries swaps that topics do not force.
	reach    int
	swapping bool
	// mostMobile is the most of the first load that a replica may have and still
	// leave home, for now.
	mostMobile float64
	rng        *rand.Rand
	scratch    []float64 // space for four vectors
	targets    []int32
}

// pool is a set of brokers that share out a load. Each is searched by itself.
type pool struct {
	brokers []int32
	// partitions lists those with a replica here, and items those of them that may
	// move. blocks divides the items into the runs that a sweep takes together.
	partitions, items []int32
	blocks            [][]int32
	scales            []scale // by load
	// meanCost is the cost of copying its average replica, and perBroker is the
	// number of replicas on its average broker.
	meanCost, perBroker float64
	// level is how high the prices are, relative to the loads' worth.
	level float64
	// leeway is what each broker may spend on aiming further inside its bands. That
	// saves the sweeps which would only close the last small gaps.
	leeway float64
	// bound is the best lower bound known on what its brokers must receive.
	bound float64
	// paid is what its copies cost, from when it is first judged, and turns counts
	// those that its partitions have taken.
	paid, turns float64
}

func newSearch(pr *Problem, budget solver.Spending) *search {
	s := &search{
		Problem: pr, dims: len(pr.Measures), leading: pr.ChoosesLeaders(),
		budget: budget, mostMobile: math.Inf(1),
		now: pr.Start.Clone(), home: pr.Home.Clone(), owner: make([]int32, len(pr.Home.At)),
	}
	if s.KeepCounts {
		s.dims++
	}
	s.scratch = make([]float64, 4*s.dims)
	s.setVectors()
	if s.leading {
		s.repairLeaders()
	}
	for p := range int32(s.now.Len()) {
		at := s.now.Of(p)
		if s.leading {
			at = at[1:]
		}
		slices.Sort(at)
		slices.Sort(s.home.Of(p))
		for i := s.now.Start[p]; i < s.now.Start[p+1]; i++ {
			s.owner[i] = p
		}
	}
	n := len(s.Brokers) * s.dims
	s.gauges, s.prices, s.multipliers = make([]gauge, n), make([]float64, n), make([]float64, n)
	s.recount()
	s.setGroups()
	s.setBands()
	return s
}

func (s *search) setVectors() {
	s.loads = make([]float64, s.now.Len()*s.dims)
	if s.leading {
		s.leads = make([]float64, len(s.loads))
	}
	for d, m := range s.Measures {
		for p, load := range m.Load {
			s.loads[p*s.dims+d] = load
		}
		for p, load := range m.Lead {
			s.leads[p*s.dims+d] = load
		}
	}
	for i := len(s.Measures); s.KeepCounts && i < len(s.loads); i += s.dims {
		s.loads[i] = 1
	}
}

func (s *search) loadOf(p int32) []float64 { return s.loads[int(p)*s.dims:][:s.dims] }

func (s *search) leadOf(p int32) []float64 { return s.leads[int(p)*s.dims:][:s.dims] }

// totals returns what each broker carries in l, as one vector after another.
func (s *search) totals(l solver.Layout) []float64 {
	sums := make([]float64, len(s.gauges))
	for d, m := range s.Measures {
		for b, load := range m.Base {
			sums[b*s.dims+d] = load
		}
	}
	add := func(b int32, loads []float64) {
		for d, load := range loads {
			sums[int(b)*s.dims+d] += load
		}
	}
	for p := range int32(l.Len()) {
		for _, b := range l.Of(p) {
			add(b, s.loadOf(p))
		}
		if s.leading {
			add(l.Of(p)[0], s.leadOf(p))
		}
	}
	return sums
}

// recount works out the brokers' loads and what has been spent from now.
func (s *search) recount() {
	for i, load := range s.totals(s.now) {
		s.gauges[i].load = load
	}
	s.stored, s.spent = s.Stored(s.now), s.distance(s.now)
}

// unit returns what is minimised of one copy of p: its bytes, or one move.
func (s *search) unit(p int32) float64 {
	if s.LeastBytes {
		return float64(s.Size[p])
	}
	return 1
}

// isCopy reports whether a replica of p on broker b has to be copied there.
func (s *search) isCopy(p, b int32) bool { return !slices.Contains(s.home.Of(p), b) }

// prepare readies the pools for sweeps, given the least that they must pay.
func (s *search) prepare(bound float64) {
	s.rng, s.reach = rand.New(rand.NewPCG(1, 1)), usualReach
	s.setVenues()
	s.topics = newTopicSpread(s)
	var units float64
	for p := range int32(s.now.Len()) {
		units += s.unit(p)
		for _, b := range s.now.Of(p) {
			pl := s.poolOf[b]
			if pl == nil {
				continue
			}
			pl.meanCost += s.unit(p)
			pl.perBroker++
			if n := len(pl.partitions); n == 0 || pl.partitions[n-1] != p {
				pl.partitions = append(pl.partitions, p)
			}
		}
	}
	// The costs that only break ties must add up to little beside the bound, and
	// still count for something where that is zero.
	s.leaderCost = (tieShare*bound + tieFloor*max(units, 1)) / float64(max(1, s.now.Len()))
	s.moveCost = leadersPerMove * s.leaderCost
	for _, pl := range s.pools {
		s.setScales(pl)
		pl.items = slices.DeleteFunc(slices.Clone(pl.partitions), func(p int32) bool { return s.Fixed[p] })
	}
}

const (
	// Changing every leader would cost tieShare of the bound, a tenth of what plans
	// may exceed it by, plus tieFloor of one copy of every partition.
	tieShare, tieFloor = 0.005, 0.00005
	// leadersPerMove makes a copy dearer than a leader change, even if it is empty.
	leadersPerMove = 2
)

func (s *search) setScales(pl *pool) {
	replicas := max(1, pl.perBroker)
	pl.meanCost, pl.perBroker, pl.level = pl.meanCost/replicas+s.moveCost, replicas/float64(len(pl.brokers)), 1
	pl.scales = make([]scale, s.dims)
	for d := range pl.scales {
		var sum float64
		for _, b := range pl.brokers {
			if sum += s.gaugesOf(b)[d].load; d < len(s.Measures) && s.Measures[d].Base != nil {
				sum -= s.Measures[d].Base[b]
			}
		}
		if sum > 0 {
			pl.scales[d] = scale{load: sum / replicas, worth: pl.meanCost * replicas / sum}
		}
	}
}
