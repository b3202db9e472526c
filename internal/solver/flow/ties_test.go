package flow

import (
	"math"
	"math/rand/v2"
	"testing"

	"github.com/kmove/kmove/internal/solver"
)

// grown returns the levelled flow of a cluster whose last sixth of the brokers is empty.
func grown(seed uint64, partitions, brokers int) (*network, int) {
	rng := rand.New(rand.NewPCG(seed, 0))
	m := &solver.Model{Racks: 3, Home: solver.NewLayout(partitions, 0)}
	for b := range brokers {
		m.Brokers = append(m.Brokers, solver.Broker{Rack: int32(b % 3), Room: solver.NoLimit})
	}
	for p := range partitions {
		for _, b := range rng.Perm(brokers - brokers/6)[:2] {
			m.Home.At = append(m.Home.At, int32(b))
		}
		m.Home.End()
		m.Topic = append(m.Topic, int32(p/15))
	}
	pr := newProblem(m, Aims{Count: true}, true)
	for p := range int32(partitions) {
		for _, b := range m.Home.Of(p) {
			pr.offer(b, free)
		}
		pr.want(2)
	}
	pr.blind = true
	return pr.solve()
}

func TestGivingUpOnTiesCostsNothingOfHigherRank(t *testing.T) {
	for seed := range uint64(10) {
		for _, work := range []int{0, 100, 3000, 20_000, math.MaxInt32} {
			n, bound := grown(seed, 600, 24)
			want := Measure(n.Model, n.chosen, n.aims)
			n.breakTies(work)
			if got := Measure(n.Model, n.chosen, n.aims); got != want || n.moves() != bound {
				t.Errorf("seed %d, work %d: %v with %d moves, want %v with %d", seed, work, got, n.moves(), want, bound)
			}
		}
	}
}

// With far more brokers than a topic has replicas, searches pass over whole racks.
func TestSparseTopicsMeetTheBound(t *testing.T) {
	for seed := range uint64(5) {
		n, _ := grown(seed, 1500, 240)
		want := Measure(n.Model, n.chosen, n.aims)
		n.spreadTopics()
		if got := Measure(n.Model, n.chosen, n.aims); got != want || n.moves() != n.bound() {
			t.Errorf("seed %d: %v with %d moves, want %v with %d", seed, got, n.moves(), want, n.bound())
		}
	}
}

// moves returns what the present choices cost.
func (n *network) moves() (sum int) {
	for s, p := range n.owner {
		if p != none {
			moves, _ := n.cost(p, n.chosen.At[s])
			sum += int(moves)
		}
	}
	return sum
}
