package leader_test

import (
	"errors"
	"math/rand/v2"
	"reflect"
	"slices"
	"testing"

	"github.com/kmove/kmove/internal/synth"
	"github.com/kmove/kmove/leader"
	"github.com/kmove/kmove/plan"
	"github.com/kmove/kmove/plan/plantest"
)

func drawAim(rng *rand.Rand) plan.Aim {
	return []plan.Aim{plan.ByCount, plan.ByTopics, plan.ByCount | plan.ByTopics}[rng.IntN(3)]
}

func firsts(c plan.Cluster) (out [][]int32) {
	for _, p := range c.Partitions {
		out = append(out, p.Replicas[:1])
	}
	return out
}

func scoreLeaders(c plan.Cluster, aim plan.Aim, choice [][]int32) []int {
	var live, score = []int32(nil), make([]int, 4)
	for _, b := range c.Brokers {
		if !b.Offline {
			live = append(live, b.ID)
		}
	}
	squares, excess, topics := synth.Unevenness(c, choice, live)
	if aim.Has(plan.ByCount) {
		score[0] = squares
	}
	if aim.Has(plan.ByTopics) {
		score[1], score[2] = excess, topics
	}
	for i, first := range choice {
		if first[0] != c.Partitions[i].Replicas[0] {
			score[3]++
		}
	}
	return score
}

func TestRebalanceMatchesBruteForce(t *testing.T) {
	for seed := range uint64(400) {
		rng := rand.New(rand.NewPCG(seed, 0))
		c, aim := synth.Rough(rng, 7, 5), drawAim(rng)
		options := make([][][]int32, len(c.Partitions))
		for i, p := range c.Partitions {
			held := slices.ContainsFunc(p.Replicas, func(id int32) bool { return c.Brokers[id-1].Cordoned })
			for j, id := range p.Replicas {
				if j == 0 || p.InSync(id) && !c.Brokers[p.Replicas[0]-1].Offline && !held {
					options[i] = append(options[i], []int32{id})
				}
			}
		}
		want := synth.Least(options, func(choice [][]int32) []int { return scoreLeaders(c, aim, choice) })
		p, err := leader.Rebalance(c, leader.Options{Balance: aim})
		if got := scoreLeaders(c, aim, firsts(c.After(p))); err != nil || !slices.Equal(got, want) || p.Bound.LeaderChanges != want[3] {
			t.Fatalf("seed %d: %v, scored %v with a bound of %d; the best is %v", seed, err, got, p.Bound.LeaderChanges, want)
		}
	}
}

func TestPlansAreSound(t *testing.T) {
	for seed := range uint64(60) {
		rng := rand.New(rand.NewPCG(seed, 1))
		c, aim := synth.Rough(rng, 400, 20), drawAim(rng)
		before := c.Clone()
		for name, run := range map[string]func(plan.Cluster) (plan.Plan, error){
			"rebalance": func(c plan.Cluster) (plan.Plan, error) { return leader.Rebalance(c, leader.Options{Balance: aim}) },
			"demote": func(c plan.Cluster) (plan.Plan, error) {
				return leader.Demote(c, leader.DemoteOptions{Brokers: []int32{1, 3}})
			},
		} {
			p, err := run(c)
			again, errAgain := run(synth.Shuffled(rng, c))
			second, errSecond := run(c.After(p))
			switch err := errors.Join(err, errAgain, errSecond, plantest.Check(c, p, plantest.Rules{})); {
			case err != nil || !reflect.DeepEqual(before, c):
				t.Fatalf("%s, seed %d: %v, or the input was changed", name, seed, err)
			case !reflect.DeepEqual(p, again) || !second.Empty():
				t.Fatalf("%s, seed %d: planned\n%v\nand shuffled\n%v\nand then\n%v", name, seed, p, again, second)
			case p.Cost() != p.Bound:
				t.Fatalf("%s, seed %d: cost %v against a bound of %v", name, seed, p.Cost(), p.Bound)
			}
			for _, ch := range p.Changes {
				if part, _ := c.Partition(ch.Topic, ch.Partition); !part.InSync(ch.To.Replicas[0]) {
					t.Fatalf("%s, seed %d: %v elects a replica that is out of sync", name, seed, ch)
				}
			}
		}
	}
}

// These clusters are large enough for free paths to run out, and for searches to sweep.
func TestLargeClustersMeetTheirBound(t *testing.T) {
	for _, spec := range []synth.Spec{
		{Partitions: 10_000, Brokers: 60, Racks: "abc", Skew: 0.5},
		{Partitions: 3000, Brokers: 40, Racks: "aaabbc", Factors: []int{1, 2, 3}, Skew: 3},
		{Partitions: 10_000, Brokers: 36, Racks: "abc", Lopsided: true},
	} {
		c := spec.Cluster()
		p, err := leader.Rebalance(c, leader.Options{})
		second, errSecond := leader.Rebalance(c.After(p), leader.Options{})
		if err := errors.Join(err, errSecond, plantest.Check(c, p, plantest.Rules{})); err != nil || p.Cost() != p.Bound || !second.Empty() {
			t.Errorf("%+v: %v, cost %v against a bound of %v, and then %v", spec, err, p.Cost(), p.Bound, second.Cost())
		}
	}
}
