package flow_test

import (
	"math"
	"math/bits"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/kmove/kmove/internal/solver"
	"github.com/kmove/kmove/internal/solver/flow"
	"github.com/kmove/kmove/internal/synth"
)

// ruled is a random model with weights and rules, and a judge of its layouts
// that is written from their definitions.
type ruled struct {
	solver.Model
	// nested is set if the brokers that may lead are all, one rack or one site.
	nested bool
}

func brokersWhere(n int, is func(b int) bool) []bool {
	set := make([]bool, n)
	for b := range set {
		set[b] = is(b)
	}
	return set
}

// newRuled makes a model of at least four brokers, with topics of two policies.
func newRuled(rng *rand.Rand, partitions, brokers int) *ruled {
	m := &ruled{nested: true}
	m.Racks, m.Home, m.Policies = 1+rng.IntN(3), solver.NewLayout(0, 0), make([]solver.Policy, 2)
	weighted := rng.IntN(3) > 0
	for range brokers {
		b := solver.Broker{Rack: rng.Int32N(int32(m.Racks)), Room: solver.NoLimit}
		if weighted {
			b.Weight = []float64{1, 1, 2, 4}[rng.IntN(4)]
		}
		m.Brokers = append(m.Brokers, b)
	}
	factors, half, ruled := [2]int{1 + rng.IntN(3), 1 + rng.IntN(2)}, brokers/2, &m.Policies[1]
	switch rng.IntN(5) {
	case 0: // a pool that others share
		ruled.MayHold = brokersWhere(brokers, func(b int) bool { return b < half })
	case 1: // an exclusive pool
		ruled.MayHold = brokersWhere(brokers, func(b int) bool { return b < half })
		m.Policies[0].MayHold, factors[0] = brokersWhere(brokers, func(b int) bool { return b >= half }), min(factors[0], 2)
		for b := range half {
			m.Brokers[b].Pool = 1
		}
	case 2:
		ruled.SiteReplicas = []int{1, factors[1]}
		for b := range brokers {
			ruled.Site = append(ruled.Site, int32(b%2))
		}
		if factors[1]++; rng.IntN(2) == 0 {
			ruled.MayLead = brokersWhere(brokers, func(b int) bool { return b%2 == 1 })
		}
	case 3:
		ruled.MayLead, factors[1] = brokersWhere(brokers, func(b int) bool { return m.Brokers[b].Rack == m.Brokers[0].Rack }), factors[0]
	case 4:
		ruled.MayLead, m.nested = brokersWhere(brokers, func(b int) bool { return b == 0 || rng.IntN(2) == 0 }), false
		m.Brokers[1].Demoted = rng.IntN(2) == 0
	}
	for p, perTopic := 0, 1+rng.IntN(partitions); p < partitions; p++ {
		if p%perTopic == 0 {
			m.PolicyOf = append(m.PolicyOf, rng.Int32N(2))
		}
		for _, b := range rng.Perm(brokers - p%2)[:factors[m.PolicyOf[p/perTopic]]] {
			m.Home.At = append(m.Home.At, int32(b))
		}
		m.Home.End()
		m.Topic, m.Size, m.Fixed = append(m.Topic, int32(p/perTopic)), append(m.Size, 1+rng.Int64N(100)), append(m.Fixed, false)
	}
	return m
}

func (m *ruled) policy(p int) solver.Policy { return m.Policies[m.PolicyOf[m.Topic[p]]] }

func allows(set []bool, b int32) bool { return set == nil || set[b] }

func (m *ruled) leads(p int, b int32) bool {
	return allows(m.policy(p).MayHold, b) && allows(m.policy(p).MayLead, b) && !m.Brokers[b].Demoted
}

// obeys reports whether partition p may be on the given brokers.
func (m *ruled) obeys(p int, brokers []int32) bool {
	policy := m.policy(p)
	inSite := make([]int, len(policy.SiteReplicas))
	for i, b := range brokers {
		if !allows(policy.MayHold, b) || slices.Contains(brokers[:i], b) {
			return false
		}
		if policy.Site != nil {
			inSite[policy.Site[b]]++
		}
	}
	return slices.Equal(inSite, policy.SiteReplicas) && slices.ContainsFunc(brokers, func(b int32) bool { return m.leads(p, b) })
}

func (m *ruled) pairs(p int, brokers []int32) (pairs int) {
	site := m.policy(p).Site
	for i, a := range brokers {
		for _, b := range brokers[:i] {
			if m.Brokers[a].Rack == m.Brokers[b].Rack && (site == nil || site[a] == site[b]) {
				pairs++
			}
		}
	}
	return pairs
}

// sets lists every set of brokers that obeys the policy of p.
func (m *ruled) sets(p int) (sets [][]int32) {
	for mask := uint(1); mask < 1<<len(m.Brokers); mask++ {
		var set []int32
		for rest := mask; rest > 0; rest &= rest - 1 {
			set = append(set, int32(bits.TrailingZeros(rest)))
		}
		if len(set) == len(m.Home.Of(int32(p))) && m.obeys(p, set) {
			sets = append(sets, set)
		}
	}
	return sets
}

func arrivals(from, to []int32) (n int) {
	for _, b := range to {
		if !slices.Contains(from, b) {
			n++
		}
	}
	return n
}

// part returns broker b's part of a total that goes by weight to the brokers like it.
func (m *ruled) part(total float64, b int32, like func(other int32) bool) (low, high int) {
	sum := 0.0
	for other := range m.Brokers {
		if like(int32(other)) {
			sum += max(1, m.Brokers[other].Weight)
		}
	}
	exact := total * max(1, m.Brokers[b].Weight) / sum
	return int(exact + 1e-9), int(math.Ceil(exact - 1e-9))
}

// unevenness is zero if every broker is within less than one entry of its share.
// The n-th entry too many or too few adds n over the broker's weight.
func (m *ruled) unevenness(choice [][]int32, leaders bool) (cost int) {
	counts, inPool := make([]int, len(m.Brokers)), [2]float64{}
	for _, chosen := range choice {
		for _, b := range chosen {
			counts[b]++
			inPool[m.Brokers[b].Pool]++
		}
	}
	for b, broker := range m.Brokers {
		if leaders && broker.Demoted {
			continue
		}
		low, high := m.part(inPool[broker.Pool], int32(b), func(o int32) bool {
			return m.Brokers[o].Pool == broker.Pool && (!leaders || !m.Brokers[o].Demoted)
		})
		off := max(0, counts[b]-high, low-counts[b])
		cost += off * (off + 1) * 4 / int(max(1, broker.Weight))
	}
	return cost
}

// spread returns the entries beyond each topic's share, and the sum of the
// squares of the distances from those shares, less a constant.
func (m *ruled) spread(choice [][]int32, leaders bool) (excess, squares int) {
	counts, partitions := make([]int, len(m.Brokers)), 0
	for p, chosen := range choice {
		for _, b := range chosen {
			counts[b]++
		}
		if partitions++; p+1 < len(choice) && m.Topic[p+1] == m.Topic[p] {
			continue
		}
		policy := m.policy(p)
		for b, n := range counts {
			total, like := partitions*len(chosen), func(o int32) bool { return allows(policy.MayHold, o) }
			if leaders {
				like = func(o int32) bool { return m.leads(p, o) }
			} else if policy.Site != nil {
				total, like = partitions*policy.SiteReplicas[policy.Site[b]], func(o int32) bool { return policy.Site[o] == policy.Site[b] }
			}
			if like(int32(b)) {
				low, high := m.part(float64(total), int32(b), like)
				excess, squares = excess+max(0, n-high), squares+n*n-2*n*low
			}
		}
		clear(counts)
		partitions = 0
	}
	return excess, squares
}

// score ranks a choice by racks, the aims, and last its moves.
func (m *ruled) score(choice [][]int32, aims flow.Aims, leaders bool) []int {
	score := make([]int, 5)
	for p, chosen := range choice {
		home := m.Home.Of(int32(p))
		score[0], score[4] = score[0]+m.pairs(p, chosen), score[4]+arrivals(home[:len(chosen)], chosen)
	}
	if aims.Count {
		score[1] = m.unevenness(choice, leaders)
	}
	if aims.Topics {
		score[2], score[3] = m.spread(choice, leaders)
	}
	return score
}

func lists(l solver.Layout) (out [][]int32) {
	for p := range int32(l.Len()) {
		out = append(out, l.Of(p))
	}
	return out
}

func drawAims(rng *rand.Rand) flow.Aims {
	return []flow.Aims{{Count: true}, {Topics: true}, {Count: true, Topics: true}}[rng.IntN(3)]
}

// balance returns the result for m, having checked that it obeys the rules and
// that a second run changes nothing.
func (m *ruled) balance(t *testing.T, seed uint64, aims flow.Aims) flow.Result {
	t.Helper()
	r, after := flow.Balance(&m.Model, aims, false), m.Model
	for p, brokers := range lists(r.Layout) {
		if !m.obeys(p, brokers) {
			t.Fatalf("seed %d: partition %d on %v breaks %+v", seed, p, brokers, m.policy(p))
		}
	}
	after.Home = r.Layout
	if again := flow.Balance(&after, aims, false); !slices.Equal(again.Layout.At, r.Layout.At) {
		t.Fatalf("seed %d: a second run went from %v to %v", seed, r.Layout.At, again.Layout.At)
	}
	return r
}

func TestBalanceMatchesBruteForceUnderWeightsAndRules(t *testing.T) {
	for seed := range uint64(400) {
		rng := rand.New(rand.NewPCG(seed, 0))
		brokers := 4 + rng.IntN(2)
		m, aims := newRuled(rng, 2+rng.IntN(7-brokers), brokers), drawAims(rng)
		var options [][][]int32
		for p := range m.Home.Len() {
			options = append(options, m.sets(p))
		}
		want := synth.Least(options, func(choice [][]int32) []int { return m.score(choice, aims, false) })
		r := m.balance(t, seed, aims)
		if got := m.score(lists(r.Layout), aims, false); r.Bound > want[4] || m.nested && (!slices.Equal(got, want) || r.Bound != want[4]) {
			t.Fatalf("seed %d: scored %v with a bound of %d; the best is %v", seed, got, r.Bound, want)
		}
	}
}

func TestBalanceMeetsItsBoundUnderWeightsAndRules(t *testing.T) {
	for seed := range uint64(60) {
		rng := rand.New(rand.NewPCG(seed, 1))
		m, aims := newRuled(rng, 300, 6+rng.IntN(20)), drawAims(rng)
		r := m.balance(t, seed, aims)
		if moves := m.score(lists(r.Layout), aims, false)[4]; r.Bound > moves || m.nested && r.Bound != moves {
			t.Fatalf("seed %d: %d moves against a bound of %d", seed, moves, r.Bound)
		}
	}
}

func TestFillMendsRulesWithTheFewestMoves(t *testing.T) {
	for seed := range uint64(300) {
		m := newRuled(rand.New(rand.NewPCG(seed, 2)), 12, 6)
		for p, to := range lists(flow.Fill(&m.Model, func(p int32) int { return len(m.Home.Of(p)) }).Layout) {
			home, least := m.Home.Of(int32(p)), math.MaxInt
			for _, set := range m.sets(p) {
				least = min(least, arrivals(home, set))
			}
			if !m.obeys(p, to) || arrivals(home, to) != least {
				t.Fatalf("seed %d: %v goes to %v under %+v, where %d moves do", seed, home, to, m.policy(p), least)
			}
		}
	}
}

func TestShrinkKeepsRulesBeforeWorth(t *testing.T) {
	for seed := range uint64(300) {
		m := newRuled(rand.New(rand.NewPCG(seed, 3)), 12, 6)
		wide := m.Model
		wide.Home = solver.NewLayout(0, 0)
		for range m.Home.Len() {
			wide.Home.At = append(wide.Home.At, 5, 4, 3, 2, 1, 0)
			wide.Home.End()
		}
		for p, to := range lists(flow.Shrink(&wide, func(p int32) int { return len(m.Home.Of(p)) }, func(p, b int32) int { return int(p+b) % 6 / 2 })) {
			if !m.obeys(p, to) {
				t.Fatalf("seed %d: %v breaks %+v", seed, to, m.policy(p))
			}
		}
	}
}

func TestLeadersMatchBruteForceUnderWeightsAndRules(t *testing.T) {
	for seed := range uint64(400) {
		rng := rand.New(rand.NewPCG(seed, 4))
		m, aims := newRuled(rng, 7, 5), drawAims(rng)
		m.Home = flow.Fill(&m.Model, func(p int32) int { return len(m.Home.Of(p)) }).Layout
		options := make([][][]int32, m.Home.Len())
		for p, home := range lists(m.Home) {
			for i, b := range home {
				if m.leads(p, b) {
					options[p] = append(options[p], home[i:i+1])
				}
			}
		}
		want := synth.Least(options, func(choice [][]int32) []int { return m.score(choice, aims, true) })
		r := flow.Leaders(&m.Model, func(p, b int32) bool { return b == m.Home.Of(p)[0] }, aims, solver.NoLimit)
		picked := slices.Collect(slices.Chunk(r.Picked, 1))
		for p, b := range r.Picked {
			if !m.leads(p, b) {
				t.Fatalf("seed %d: broker %d may not lead partition %d", seed, b, p)
			}
		}
		if got := m.score(picked, aims, true); !slices.Equal(got, want) || r.Bound != want[4] {
			t.Fatalf("seed %d: scored %v with a bound of %d; the best is %v", seed, got, r.Bound, want)
		}
	}
}
