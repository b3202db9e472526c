package plan_test

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"reflect"
	"slices"
	"testing"

	"github.com/kmove/kmove/internal/synth"
	"github.com/kmove/kmove/plan"
	"github.com/kmove/kmove/plan/plantest"
)

// trial is a request, both as a planner and as a definition for brute force.
type trial struct {
	run   planner
	rules plantest.Rules
	// even lists the brokers whose load counts.
	even    []int32
	leaving int32
	// allows reports whether p may end up on these brokers.
	allows func(p plan.Partition, brokers []int32) bool
	// needs reports whether p has to change. It is nil if the planner copies nothing.
	needs func(p plan.Partition) bool
	aim   plan.Aim
	// lenient lists the options of each partition if offline replicas may stay.
	lenient func(plan.Cluster) [][][]int32
}

func rough(t *testing.T, seeds, partitions, brokers int, test func(*testing.T, *rand.Rand, plan.Cluster)) {
	for seed := range uint64(seeds) {
		rng := rand.New(rand.NewPCG(seed, uint64(partitions)))
		c := synth.Rough(rng, partitions, brokers)
		if !t.Run(fmt.Sprint(seed), func(t *testing.T) { test(t, rng, c) }) {
			return
		}
	}
}

func liveBut(c plan.Cluster, but int32) (ids []int32) {
	for _, b := range c.Brokers {
		if !b.Offline && b.ID != but {
			ids = append(ids, b.ID)
		}
	}
	return ids
}

// changed reports whether a broker in one list and not the other satisfies is.
func changed(c plan.Cluster, in, notIn []int32, is func(plan.Broker) bool) bool {
	return slices.ContainsFunc(in, func(id int32) bool { return !slices.Contains(notIn, id) && is(c.Brokers[id-1]) })
}

func anyBroker(plan.Broker) bool { return true }

func unfit(b plan.Broker) bool { return b.Offline || b.Cordoned }

func generateTrial(rng *rand.Rand, c plan.Cluster) trial {
	opts := plan.Options{Balance: []plan.Aim{plan.ByCount, plan.ByTopics, plan.ByCount | plan.ByTopics}[rng.IntN(3)]}
	leaving, barred := 1+rng.Int32N(int32(4*len(c.Brokers))), 1+rng.Int32N(int32(4*len(c.Brokers)))
	for _, b := range c.Brokers {
		if b.ID != leaving {
			opts.Brokers = append(opts.Brokers, b.ID)
		}
		if b.ID == barred {
			opts.Barred = []int32{barred}
		}
	}
	if rng.IntN(4) == 0 {
		opts.Topics.Exclude = []string{c.Partitions[0].Topic}
	}
	return trial{
		run:  func(c plan.Cluster) (plan.Plan, error) { return plan.Generate(c, opts) },
		even: liveBut(c, leaving), leaving: leaving, aim: opts.Balance,
		needs: func(p plan.Partition) bool {
			return slices.Contains(p.Replicas, leaving) && !slices.Contains(opts.Topics.Exclude, p.Topic)
		},
		rules: plantest.Rules{Brokers: slices.DeleteFunc(liveBut(c, leaving), func(id int32) bool { return id == barred })},
		allows: func(p plan.Partition, to []int32) bool {
			if slices.Contains(opts.Topics.Exclude, p.Topic) {
				return len(to) == len(p.Replicas) && !changed(c, to, p.Replicas, anyBroker)
			}
			return len(to) == len(p.Replicas) && !slices.Contains(to, leaving) &&
				!changed(c, to, p.Replicas, func(b plan.Broker) bool { return unfit(b) || b.ID == barred })
		},
	}
}

func drainTrial(rng *rand.Rand, c plan.Cluster) trial {
	leaving := 1 + rng.Int32N(int32(len(c.Brokers)))
	return trial{
		run: func(c plan.Cluster) (plan.Plan, error) {
			return plan.Drain(c, plan.DrainOptions{Brokers: []int32{leaving}})
		},
		even: liveBut(c, leaving), leaving: leaving, aim: plan.ByCount,
		needs: func(p plan.Partition) bool { return slices.Contains(p.Replicas, leaving) },
		allows: func(p plan.Partition, to []int32) bool {
			return len(to) == len(p.Replicas) && !slices.Contains(to, leaving) && !changed(c, to, p.Replicas, unfit) &&
				!changed(c, p.Replicas, to, func(b plan.Broker) bool { return b.ID != leaving && !b.Offline })
		},
	}
}

func addTrial(rng *rand.Rand, c plan.Cluster) trial {
	factor := 2 + rng.IntN(3)
	return trial{
		run: func(c plan.Cluster) (plan.Plan, error) {
			return plan.AddReplicas(c, plan.ReplicaOptions{Factor: factor})
		},
		even: liveBut(c, 0), aim: plan.ByCount, rules: plantest.Rules{AnyFactor: true},
		needs: func(p plan.Partition) bool { return len(p.Replicas) < factor },
		allows: func(p plan.Partition, to []int32) bool {
			return len(to) == max(factor, len(p.Replicas)) && !changed(c, to, p.Replicas, unfit) &&
				!changed(c, p.Replicas, to, func(b plan.Broker) bool { return !b.Offline })
		},
	}
}

func removeTrial(rng *rand.Rand, c plan.Cluster) trial {
	factor := 1 + rng.IntN(3)
	return trial{
		run: func(c plan.Cluster) (plan.Plan, error) {
			return plan.RemoveReplicas(c, plan.ReplicaOptions{Factor: factor})
		},
		even: liveBut(c, 0), aim: plan.ByCount, rules: plantest.Rules{AnyFactor: true},
		allows: func(p plan.Partition, to []int32) bool {
			health := func(b plan.Broker) int { return count(!b.Offline) + count(p.InSync(b.ID)) }
			keepsWorse := func(dropped plan.Broker) bool {
				return changed(c, to, nil, func(kept plan.Broker) bool { return health(kept) < health(dropped) })
			}
			return len(to) == min(factor, len(p.Replicas)) && slices.Contains(to, p.CurrentLeader()) &&
				!changed(c, to, p.Replicas, anyBroker) && !changed(c, p.Replicas, to, keepsWorse)
		},
	}
}

func count(yes bool) int {
	if yes {
		return 1
	}
	return 0
}

// mindingCordons holds still each partition on a live cordoned broker that is not leaving.
func (tr trial) mindingCordons(c plan.Cluster) trial {
	allows := tr.allows
	tr.allows = func(p plan.Partition, to []int32) bool {
		if changed(c, p.Replicas, []int32{tr.leaving}, func(b plan.Broker) bool { return b.Cordoned && !b.Offline }) {
			return len(to) == len(p.Replicas) && !changed(c, to, p.Replicas, anyBroker)
		}
		return allows(p, to)
	}
	return tr
}

func offline(b plan.Broker) bool { return b.Offline }

// mindingOffline has a partition with an offline replica lose all of those if it
// has to change and can, and otherwise holds it still.
func (tr trial) mindingOffline(c plan.Cluster) trial {
	allows := tr.allows
	if tr.lenient = tr.mindingCordons(c).options; tr.needs == nil {
		return tr
	}
	repairs := trial{allows: func(p plan.Partition, to []int32) bool { return allows(p, to) && !changed(c, to, nil, offline) }}
	tr.allows = func(p plan.Partition, to []int32) bool {
		if !changed(c, p.Replicas, nil, offline) {
			return allows(p, to)
		}
		alone := plan.Cluster{Brokers: c.Brokers, Partitions: []plan.Partition{p}}
		if tr.needs(p) && repairs.options(alone)[0] != nil {
			return repairs.allows(p, to)
		}
		return len(to) == len(p.Replicas) && !changed(c, to, p.Replicas, anyBroker)
	}
	return tr
}

func everyPlanner(t *testing.T, seeds, partitions, brokers int, test func(*testing.T, *rand.Rand, plan.Cluster, trial)) {
	for name, draw := range map[string]func(*rand.Rand, plan.Cluster) trial{
		"generate": generateTrial, "drain": drainTrial, "add": addTrial, "remove": removeTrial,
	} {
		t.Run(name, func(t *testing.T) {
			rough(t, seeds*(1+2*count(name == "generate")), partitions, brokers, func(t *testing.T, rng *rand.Rand, c plan.Cluster) {
				test(t, rng, c, draw(rng, c).mindingOffline(c).mindingCordons(c))
			})
		})
	}
}

func crowding(c plan.Cluster, brokers []int32) (pairs int) {
	for i, a := range brokers {
		for _, b := range brokers[:i] {
			pairs += count(c.Brokers[a-1].Rack == c.Brokers[b-1].Rack)
		}
	}
	return pairs
}

// options lists for each partition the allowed sets of brokers that share the fewest racks.
func (tr trial) options(c plan.Cluster) [][][]int32 {
	out := make([][][]int32, len(c.Partitions))
	for i, p := range c.Partitions {
		for mask := 1; mask < 1<<len(c.Brokers); mask++ {
			var set []int32
			for j, b := range c.Brokers {
				if mask>>j&1 == 1 {
					set = append(set, b.ID)
				}
			}
			switch {
			case !tr.allows(p, set):
			case out[i] == nil || crowding(c, set) < crowding(c, out[i][0]):
				out[i] = [][]int32{set}
			case crowding(c, set) == crowding(c, out[i][0]):
				out[i] = append(out[i], set)
			}
		}
	}
	return out
}

func (tr trial) score(c plan.Cluster, choice [][]int32) []int {
	pairs, moves := 0, 0
	for i, to := range choice {
		pairs += crowding(c, to)
		for _, id := range to {
			moves += count(!slices.Contains(c.Partitions[i].Replicas, id))
		}
	}
	squares, excess, topics := synth.Unevenness(c, choice, tr.even)
	byTopics := count(tr.aim.Has(plan.ByTopics))
	return []int{pairs, squares * count(tr.aim.Has(plan.ByCount)), excess * byTopics, topics * byTopics, moves, excess, topics}
}

func replicaLists(c plan.Cluster) (lists [][]int32) {
	for _, p := range c.Partitions {
		lists = append(lists, p.Replicas)
	}
	return lists
}

func TestPlannersMatchBruteForce(t *testing.T) {
	everyPlanner(t, 150, 6, 6, func(t *testing.T, _ *rand.Rand, c plan.Cluster, tr trial) {
		options, ways := tr.options(c), 1
		for i := range options {
			if ways *= len(options[i]); ways > 8000 {
				c.Partitions, options = c.Partitions[:i], options[:i]
				break
			}
		}
		want := synth.Least(options, func(choice [][]int32) []int { return tr.score(c, choice) })
		p, err := tr.run(c)
		// An error is also due where even keeping the offline replicas would not do.
		if errors.Is(err, plan.ErrImpossible) && (want == nil || slices.ContainsFunc(tr.lenient(c), func(o [][]int32) bool { return o == nil })) {
			return
		}
		if err != nil {
			t.Fatal(err)
		}
		after := replicaLists(c.After(p))
		for i, to := range after {
			if !tr.allows(c.Partitions[i], to) {
				t.Errorf("%v may not go to %v", c.Partitions[i].ID(), to)
			}
		}
		if got := tr.score(c, after); !slices.Equal(got, want) || p.Bound.Moves != want[4] {
			t.Errorf("scored %v with a bound of %d moves; the best is %v\n%v", got, p.Bound.Moves, want, p)
		}
	})
}

// sound checks what every plan owes, and returns it, empty if the request is impossible.
func sound(t *testing.T, rng *rand.Rand, c plan.Cluster, run planner, rules plantest.Rules) plan.Plan {
	t.Helper()
	before := c.Clone()
	p, err := run(c)
	if errors.Is(err, plan.ErrImpossible) {
		return p
	}
	if err := errors.Join(err, plantest.Check(c, p, rules)); err != nil {
		t.Fatal(err)
	}
	if !reflect.DeepEqual(before, c) {
		t.Error("the input was changed")
	}
	if again, err := run(synth.Shuffled(rng, c)); err != nil || !reflect.DeepEqual(p, again) {
		t.Errorf("shuffled input gave %v and another plan:\n%s", err, plantest.Diff(p, again))
	}
	if second, err := run(c.After(p)); err != nil || !second.Empty() {
		t.Errorf("a second run gave %v and\n%v", err, second)
	}
	for _, ch := range p.Changes {
		part, _ := c.Partition(ch.Topic, ch.Partition)
		if first := ch.To.Replicas[0]; ch.Elects() && ch.From.Has(first) && !part.InSync(first) {
			t.Errorf("%v elects a replica that is out of sync", ch)
		}
	}
	return p
}

func TestPlansAreSoundAndMeetTheirBound(t *testing.T) {
	everyPlanner(t, 25, 300, 24, func(t *testing.T, rng *rand.Rand, c plan.Cluster, tr trial) {
		if p := sound(t, rng, c, tr.run, tr.rules); p.Cost().Moves != p.Bound.Moves {
			t.Errorf("%d moves against a bound of %d", p.Cost().Moves, p.Bound.Moves)
		}
	})
}

func TestPlansKeepUnderTheDiskCeiling(t *testing.T) {
	everyPlanner(t, 40, 60, 9, func(t *testing.T, rng *rand.Rand, c plan.Cluster, tr trial) {
		var mean plan.Bytes
		for _, load := range c.Loads() {
			mean += load.Bytes / plan.Bytes(len(c.Brokers))
		}
		for i := range c.Brokers {
			total := plan.Bytes(float64(mean) * (0.5 + 1.5*rng.Float64()))
			c.Brokers[i].LogDirs = []plan.LogDir{{Path: "/d", Total: plan.Known(total), Other: total / 10}}
		}
		sound(t, rng, c, tr.run, tr.rules)
	})
}

func TestGenerateReordersLeadersOptimally(t *testing.T) {
	rough(t, 150, 7, 6, func(t *testing.T, _ *rand.Rand, c plan.Cluster) {
		p, err := plan.Generate(c, plan.Options{Balance: plan.ByCount})
		if err != nil {
			t.Fatal(err)
		}
		var options [][][]int32
		var got [][]int32
		for i, part := range c.After(p).Partitions {
			was := c.Partitions[i].Replicas[0]
			options, got = append(options, nil), append(got, part.Replicas[:1])
			for _, id := range part.Replicas {
				if id == was || part.InSync(id) && !changed(c, part.Replicas, nil, unfit) {
					options[i] = append(options[i], []int32{id})
				}
			}
		}
		score := func(choice [][]int32) []int {
			changes := 0
			for i, first := range choice {
				changes += count(first[0] != c.Partitions[i].Replicas[0])
			}
			squares, _, _ := synth.Unevenness(c, choice, liveBut(c, 0))
			return []int{squares, changes}
		}
		if want := synth.Least(options, score); !slices.Equal(score(got), want) {
			t.Errorf("scored %v; the best is %v", score(got), want)
		}
	})
}

func TestBudgetsAreKeptAndRepeatedPlansArrive(t *testing.T) {
	rough(t, 60, 80, 9, func(t *testing.T, rng *rand.Rand, c plan.Cluster) {
		full, err := plan.Generate(c, plan.Options{Balance: plan.ByCount | plan.ByTopics})
		if err != nil {
			t.Fatal(err)
		}
		limit := []plan.Budget{
			{Moves: plan.Known(8)}, {Bytes: plan.Known(full.Cost().Bytes / 3)}, {LeaderChanges: plan.Known(rng.IntN(4))},
		}[rng.IntN(3)]
		tr := trial{even: liveBut(c, 0), aim: plan.ByCount | plan.ByTopics}
		now, last := c, plan.Plan{}
		for round := 0; round == 0 || !last.Empty(); round++ {
			last, err = plan.Generate(now, plan.Options{Balance: tr.aim, Budget: limit})
			if err := errors.Join(err, last.Check(now)); err != nil || round > 200 {
				t.Fatalf("round %d: %v", round, err)
			}
			cost := last.Cost()
			if cost.Moves > limit.Moves.Or(cost.Moves) || cost.Bytes > limit.Bytes.Or(cost.Bytes) ||
				cost.LeaderChanges > limit.LeaderChanges.Or(cost.LeaderChanges) || last.Bound.Moves > cost.Moves {
				t.Fatalf("cost %v and bound %v under a budget of %v", cost, last.Bound, limit)
			}
			before := tr.score(now, replicaLists(now))
			now = now.After(last)
			if after := tr.score(now, replicaLists(now)); slices.Compare(after[:4], before[:4]) > 0 {
				t.Fatalf("round %d went from %v to %v", round, before, after)
			}
		}
		got, want := tr.score(now, replicaLists(now))[:4], tr.score(c, replicaLists(c.After(full)))[:4]
		if !slices.Equal(got, want) && (limit.Moves.Known || !slices.Contains(causes(last), plan.CauseBudget)) {
			t.Errorf("ended at %v, short of %v, saying %v", got, want, last)
		}
	})
}

func causes(p plan.Plan) (out []plan.Cause) {
	for _, s := range p.Shortfalls {
		out = append(out, s.Cause)
	}
	return out
}

// These clusters are large enough for coarse costs, and for ties to be skipped.
func TestLargeClustersStayExact(t *testing.T) {
	for name, test := range map[string]struct {
		spec synth.Spec
		aim  plan.Aim
	}{
		"scale-out":    {synth.ScaleOut(10_000, 36), plan.ByCount},
		"rack repair":  {synth.Spec{Partitions: 6000, Brokers: 30, Racks: "abc", RackBlind: true}, plan.ByCount},
		"many brokers": {synth.ScaleOut(4000, 240), plan.ByCount | plan.ByTopics},
		"huge topics":  {synth.Spec{Partitions: 4000, Brokers: 9, Factors: []int{1, 2}, TopicSize: 1000, Skew: 3}, plan.ByCount | plan.ByTopics},
	} {
		t.Run(name, func(t *testing.T) {
			c := test.spec.Cluster()
			p, err := plan.Generate(c, plan.Options{Balance: test.aim})
			if err := errors.Join(err, plantest.Check(c, p, plantest.Rules{})); err != nil {
				t.Fatal(err)
			}
			loads := c.After(p).Loads()
			for _, load := range loads {
				if d, l := load.Replicas-loads[0].Replicas, load.Leaders-loads[0].Leaders; d*d > 1 || l*l > 1 {
					t.Errorf("%+v is unlike %+v", load, loads[0])
				}
			}
			_, excess, _ := synth.Unevenness(c, replicaLists(c.After(p)), liveBut(c, 0))
			if p.Cost().Moves != p.Bound.Moves || test.aim.Has(plan.ByTopics) && excess > 0 {
				t.Errorf("%d moves against a bound of %d, and an excess of %d", p.Cost().Moves, p.Bound.Moves, excess)
			}
		})
	}
}

func TestLargeScaleOutsSpendTheirMovesOnCrowdedTopics(t *testing.T) {
	c := synth.ScaleOut(10_000, 36).Cluster()
	p, err := plan.Generate(c, plan.Options{Balance: plan.ByCount})
	_, before, _ := synth.Unevenness(c, replicaLists(c), liveBut(c, 0))
	_, after, _ := synth.Unevenness(c, replicaLists(c.After(p)), liveBut(c, 0))
	if moves := p.Cost().Moves; err != nil || (before-after)*100 < moves*98 {
		t.Errorf("%d moves took the excess from %d to %d; %v", moves, before, after, err)
	}
}

func TestScaleOutsLeaveBytesNearlyEven(t *testing.T) {
	for seed := range uint64(20) {
		c := synth.Spec{Seed: seed, Partitions: 1200, Brokers: 6, Empty: 3, Racks: []string{"", "abc"}[seed%2]}.Cluster()
		p, err := plan.Generate(c, plan.Options{Balance: plan.ByCount})
		loads, mean := c.After(p).Loads(), 0.0
		for _, load := range loads {
			mean += float64(load.Bytes) / float64(len(loads))
		}
		for _, load := range loads {
			if share := float64(load.Bytes) / mean; err != nil || share < 0.9 || share > 1.1 {
				t.Errorf("seed %d: broker %d holds %.2f of the mean bytes; %v", seed, load.Broker, share, err)
			}
		}
	}
}

func TestEvenCountsAreNotReachedWithSmallPartitionsAlone(t *testing.T) {
	c := synth.Spec{Partitions: 1200, Brokers: 6, Empty: 3, Racks: "abc", TopicSize: 30}.Cluster()
	var mean float64
	for i := range c.Partitions {
		size := plan.MiB << (i % 30 / 3) // each topic's first partitions are its smallest
		c.Partitions[i].Size, mean = plan.Known(size), mean+float64(size)/3
	}
	p, err := plan.Generate(c, plan.Options{Balance: plan.ByCount})
	if err != nil {
		t.Fatal(err)
	}
	for _, load := range c.After(p).Loads() {
		if share := float64(load.Bytes) / mean; share < 0.95 || share > 1.05 {
			t.Errorf("broker %d holds %.2f of the mean bytes", load.Broker, share)
		}
	}
}
