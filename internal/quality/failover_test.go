package quality

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/kmove/kmove/internal/synth"
	"github.com/kmove/kmove/leader"
	"github.com/kmove/kmove/plan"
	"github.com/kmove/kmove/plan/plantest"
	"github.com/kmove/kmove/plan/relief"
)

// worstFailover returns the most that a broker leads after the loss of another,
// over the mean of those left. Kafka hands a partition to its second replica.
func worstFailover(c plan.Cluster, weight func(plan.Partition) float64) (worst float64) {
	leads, inherits := tally{}, map[[2]int32]float64{}
	for _, p := range c.Partitions {
		for _, b := range p.Replicas {
			leads[b] += 0
		}
		if leads[p.Replicas[0]] += weight(p); len(p.Replicas) > 1 {
			inherits[[2]int32(p.Replicas)] += weight(p)
		}
	}
	for lost := range leads {
		var most, sum float64
		for heir, led := range leads {
			if heir != lost {
				led += inherits[[2]int32{lost, heir}]
				most, sum = max(most, led), sum+led
			}
		}
		worst = max(worst, most*float64(len(leads)-1)/sum)
	}
	return worst
}

func byNumber(plan.Partition) float64 { return 1 }

func byTraffic(p plan.Partition) float64 { return p.Traffic.Value }

// movedTwice counts the partitions that copy several replicas, and those that copy any.
func movedTwice(p plan.Plan) (twice, moved int) {
	for _, ch := range p.Changes {
		copies := len(slices.DeleteFunc(slices.Clone(ch.To.Replicas), func(b int32) bool { return slices.Contains(ch.From.Replicas, b) }))
		twice, moved = twice+min(1, copies/2), moved+min(1, copies)
	}
	return twice, moved
}

// inRing places each partition on brokers that follow one another, as scripts
// often do. One broker then inherits all that another leads.
func inRing(spec synth.Spec) plan.Cluster {
	c := spec.Cluster()
	for i, p := range c.Partitions {
		for j := range p.Replicas {
			p.Replicas[j] = int32((i+j)%spec.Brokers + 1)
		}
	}
	return c
}

func scaleOuts(t *testing.T) map[string]plan.Cluster {
	clusters := map[string]plan.Cluster{
		"9 to 12 in a ring":      inRing(synth.Spec{Seed: 1, Partitions: 1200, Brokers: 9, Empty: 3, Racks: "abc"}),
		"12 to 15 in a ring":     inRing(synth.Spec{Seed: 2, Partitions: 1500, Brokers: 12, Empty: 3, Racks: "abc"}),
		"9 to 12 at random":      synth.Spec{Seed: 3, Partitions: 1200, Brokers: 9, Empty: 3, Racks: "abc"}.Cluster(),
		"30 to 36 at random":     synth.Spec{Seed: 4, Partitions: 3000, Brokers: 30, Empty: 6, Racks: "abc"}.Cluster(),
		"6 to 8 without racks":   synth.Spec{Seed: 5, Partitions: 800, Brokers: 6, Empty: 2}.Cluster(),
		"mixed factors":          synth.Spec{Seed: 6, Partitions: 1200, Brokers: 9, Empty: 3, Racks: "abc", Factors: []int{2, 3}}.Cluster(),
		"two replicas in a ring": inRing(synth.Spec{Seed: 7, Partitions: 900, Brokers: 6, Empty: 2, Factors: []int{2}}),
	}
	for _, name := range []string{"scale-out", "no-racks", "uneven-racks"} {
		clusters[name] = read(t, "testdata/"+name+".json.gz").cluster
	}
	return clusters
}

// settled returns the plan for the aims, having checked that it is valid and
// leaves nothing for a second one.
func settled(t *testing.T, c plan.Cluster, aim plan.Aim) plan.Plan {
	t.Helper()
	p, err := plan.Generate(c, plan.Options{Balance: aim})
	if err != nil {
		t.Fatal(err)
	}
	if err := plantest.Check(c, p, plantest.Rules{}); err != nil {
		t.Error(err)
	}
	if again, err := plan.Generate(c.After(p), plan.Options{Balance: aim}); err != nil || !again.Empty() {
		t.Errorf("a second plan for %v has %d changes, and %v", aim, len(again.Changes), err)
	}
	return p
}

// hardRings has the limits of the rings in which too few replicas move to reach
// 1.10. With two replicas, half the partitions stay on six pairs of neighbours, and
// no plan does better than 1.16.
var hardRings = map[string]float64{"12 to 15 in a ring": 1.11, "two replicas in a ring": 1.20}

func TestFailoverOfScaleOuts(t *testing.T) {
	for name, c := range scaleOuts(t) {
		t.Run(name, func(t *testing.T) {
			before := worstFailover(c, byNumber)
			for _, aim := range []plan.Aim{plan.ByCount, plan.ByCount | plan.ByTopics} {
				for asked, limit := range map[plan.Aim]float64{0: before, plan.ByFailover: max(1.10, hardRings[name])} {
					p := settled(t, c, aim|asked)
					worst := worstFailover(c.After(p), byNumber)
					twice, moved := movedTwice(p)
					t.Logf("%v: from %.3f to %.3f, with %d of %d moved twice and %d leader changes", aim|asked, before, worst, twice, moved, p.Cost().LeaderChanges)
					if worst > limit || twice > moved/10 || p.Cost().Moves != p.Bound.Moves {
						t.Errorf("%v: want at most %.3f and a tenth, and %d moves in place of %d", aim|asked, limit, p.Bound.Moves, p.Cost().Moves)
					}
				}
			}
		})
	}
}

func TestFailoverOfStoredScaleOutsWithBytes(t *testing.T) {
	for _, name := range []string{"both-scale-out", "default-scale-out", "bytes-scale-out"} {
		s := read(t, "testdata/"+name+".json.gz")
		before := worstFailover(s.cluster, byNumber)
		for asked, limit := range map[plan.Aim]float64{0: before, plan.ByFailover: 1.10} {
			p := settled(t, s.cluster, s.aims|asked)
			s.checkBest(t, p)
			worst := worstFailover(s.cluster.After(p), byNumber)
			twice, moved := movedTwice(p)
			if t.Logf("%s, %v: from %.3f to %.3f, with %d of %d moved twice", name, s.aims|asked, before, worst, twice, moved); worst > limit || twice > moved/10 {
				t.Errorf("%s, %v: want at most %.3f and a tenth", name, s.aims|asked, limit)
			}
		}
	}
}

// Where the order of followers is enough, only the leaders that the new brokers need change.
func TestScaleOutsElectNoMoreThanTheyMust(t *testing.T) {
	for seed := range uint64(3) {
		c := synth.Spec{Seed: seed, Partitions: 1200, Brokers: 9, Empty: 3, Racks: "abc"}.Cluster()
		for _, aim := range []plan.Aim{plan.ByCount, plan.ByCount | plan.ByFailover} {
			if got, least := settled(t, c, aim).Cost().LeaderChanges, 300; got > least+least/50 {
				t.Errorf("seed %d, %v: %d leaders change where %d must", seed, aim, got, least)
			}
		}
	}
}

func TestLeadersAreTradedOnlyToLowerTheWorstFailover(t *testing.T) {
	for name, c := range scaleOuts(t) {
		plain, asked := settled(t, c, plan.ByCount), settled(t, c, plan.ByCount|plan.ByFailover)
		after := c.After(plain)
		reordered, traded := worstFailover(after.After(settled(t, after, plan.ByFailover)), byNumber), worstFailover(c.After(asked), byNumber)
		if before, now := plain.Cost().LeaderChanges, asked.Cost().LeaderChanges; now > before+before/50 && traded >= reordered {
			t.Errorf("%s: %d leader changes for %.3f, where %d give %.3f", name, now, traded, before, reordered)
		}
	}
}

func TestLeadersAreNotTradedUnderABudget(t *testing.T) {
	c := read(t, "testdata/no-racks.json.gz").cluster
	limit := settled(t, c, plan.ByCount).Cost().LeaderChanges + 10
	p, err := plan.Generate(c, plan.Options{Balance: plan.ByCount | plan.ByFailover, Budget: plan.Budget{LeaderChanges: plan.Known(limit)}})
	if err != nil || p.Cost().LeaderChanges > limit {
		t.Errorf("%v changes more than %d leaders, or %v", p.Cost(), limit, err)
	}
}

// Trading leaders must not elect a replica that is out of sync, or leave work undone.
func TestFailoverOfRoughClusters(t *testing.T) {
	for seed := range uint64(40) {
		rng := rand.New(rand.NewPCG(seed, 2))
		c := synth.Rough(rng, 300, 10)
		if _, err := plan.Generate(c, plan.Options{Balance: plan.ByCount}); err != nil {
			continue // too few brokers for a factor
		}
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			for _, ch := range settled(t, c, plan.ByCount|plan.ByFailover).Changes {
				part, _ := c.Partition(ch.Topic, ch.Partition)
				if first := ch.To.Replicas[0]; slices.Index(part.Replicas, first) > 0 && !part.InSync(first) && slices.Contains(ch.To.Replicas, part.Replicas[0]) {
					t.Errorf("%v elects a replica that is out of sync", ch)
				}
			}
		})
	}
}

func TestFailoverAloneOnlyReordersFollowers(t *testing.T) {
	c := inRing(synth.Spec{Seed: 1, Partitions: 600, Brokers: 12, Racks: "abc"})
	c.Partitions[0].Leader = plan.Known(c.Partitions[0].Replicas[1])
	for name, run := range map[string]func(plan.Cluster) (plan.Plan, error){
		"replicas": func(c plan.Cluster) (plan.Plan, error) {
			return plan.Generate(c, plan.Options{Balance: plan.ByFailover})
		},
		"leaders": func(c plan.Cluster) (plan.Plan, error) {
			return leader.Rebalance(c, leader.Options{Balance: plan.ByFailover})
		},
	} {
		p, err := run(c)
		again, _ := run(c.After(p))
		// Two followers share the 50 leaders of a lost broker.
		if got, best := worstFailover(c.After(p), byNumber), 75.0*11/600; err != nil || p.Cost() != (plan.Cost{}) || got != best || !again.Empty() {
			t.Errorf("%s: %.3f where %.3f is best, at %v and %v, and then %v", name, got, best, p.Cost(), err, again)
		}
	}
}

func TestLeadersFailOverEvenly(t *testing.T) {
	for seed := range uint64(3) {
		c := synth.Spec{Seed: seed, Partitions: 2000, Brokers: 12, Racks: "abc", Skew: 0.5}.Cluster()
		plain, err := leader.Rebalance(c, leader.Options{})
		if got, before := worstFailover(c.After(plain), byNumber), worstFailover(c, byNumber); err != nil || got > before {
			t.Errorf("seed %d: from %.3f to %.3f unasked, and %v", seed, before, got, err)
		}
		opts := leader.Options{Balance: plan.ByCount | plan.ByTopics | plan.ByFailover}
		p, err := leader.Rebalance(c, opts)
		again, _ := leader.Rebalance(c.After(p), opts)
		if got := worstFailover(c.After(p), byNumber); err != nil || got > 1.10 || p.Cost() != plain.Cost() || !again.Empty() {
			t.Errorf("seed %d: %.3f at %v in place of %v, and %v, and then %d changes", seed, got, p.Cost(), plain.Cost(), err, len(again.Changes))
		}
	}
}

func TestFailoverSpreadsTheLoadsAmongTheAims(t *testing.T) {
	c := synth.Spec{Seed: 1, Partitions: 1500, Brokers: 12, Racks: "abc", Skew: 0.5}.Cluster()
	var worst []float64
	for _, aim := range []plan.Aim{plan.ByTraffic, plan.ByTraffic | plan.ByFailover} {
		p, err := leader.Rebalance(c, leader.Options{Balance: aim})
		if err != nil {
			t.Fatal(err)
		}
		worst = append(worst, worstFailover(c.After(p), byTraffic))
	}
	if t.Logf("leader traffic fails over at %.3f unasked and %.3f asked", worst[0], worst[1]); worst[1] > 1.15 || worst[1] >= worst[0] {
		t.Error("want it lower when asked, and at most 1.15")
	}
}

// mostInherited returns the most partitions that one broker takes from another,
// and what it would take if so many heirs shared them evenly.
func mostInherited(lists [][]int32, heirs int) (most, even int) {
	leads, inherits := map[int32]int{}, map[[2]int32]int{}
	for _, list := range lists {
		leads[list[0]]++
		inherits[[2]int32(list)]++
		most, even = max(most, inherits[[2]int32(list)]), max(even, (leads[list[0]]+heirs-1)/heirs)
	}
	return most, even
}

func TestNewReplicasDoNotPairBrokersOff(t *testing.T) {
	for _, test := range []struct {
		brokers, partitions, factor, heirs int
		racks                              string
	}{
		{6, 30, 2, 5, ""}, {6, 60, 3, 5, ""}, {6, 48, 2, 4, "rack=a,b,c"}, {9, 108, 3, 6, "rack=a,b,c"}, {12, 480, 2, 8, "rack=a,b,c"}, {8, 200, 2, 4, "rack=a,b"},
	} {
		c := plantest.Cluster(t, fmt.Sprintf("broker 1..%d %s\nt-0..%d 1..%[1]d rf=1", test.brokers, test.racks, test.partitions-1))
		raise, err := plan.SetReplicas(c, plan.ReplicaOptions{Factor: test.factor})
		if err != nil {
			t.Fatal(err)
		}
		create, err := relief.Create(c, relief.CreateOptions{Topic: "u", Partitions: test.partitions, Factor: test.factor})
		if err != nil {
			t.Fatal(err)
		}
		lists := map[string][][]int32{"a new topic": create.Creations[0].Replicas}
		for _, ch := range raise.Changes {
			lists["a higher factor"] = append(lists["a higher factor"], ch.To.Replicas)
		}
		for name, lists := range lists {
			if most, even := mostInherited(lists, test.heirs); most > even+1+even/4 {
				t.Errorf("%s, %+v: a broker inherits %d where %d is even", name, test, most, even)
			}
		}
	}
}

// Every partition of a leader has the same two followers, and each should stay in half.
func TestALowerFactorKeepsDifferentFollowers(t *testing.T) {
	for seed := range uint64(3) {
		c := inRing(synth.Spec{Seed: seed, Partitions: 1200, Brokers: 6})
		p, err := plan.SetReplicas(c, plan.ReplicaOptions{Factor: 2})
		if got, best := worstFailover(c.After(p), byNumber), 300.0*5/1200; err != nil || got > 1.1*best {
			t.Errorf("seed %d: %.3f where %.3f is best, and %v", seed, got, best, err)
		}
	}
}

func TestOtherPlannersKeepFailoverEven(t *testing.T) {
	for seed := range uint64(3) {
		rng := rand.New(rand.NewPCG(seed, 0))
		c := synth.Spec{Seed: seed, Partitions: 1500, Brokers: 12, Racks: "abc"}.Cluster()
		even, err := leader.Rebalance(c, leader.Options{Balance: plan.ByCount | plan.ByFailover})
		if err != nil {
			t.Fatal(err)
		}
		c = c.After(even)
		leaving := []int32{1 + rng.Int32N(12)}
		dead := c.Clone()
		dead.Brokers[leaving[0]-1].Offline = true
		for name, run := range map[string]func() (plan.Plan, error){
			"drain":  func() (plan.Plan, error) { return plan.Drain(c, plan.DrainOptions{Brokers: leaving}) },
			"heal":   func() (plan.Plan, error) { return plan.Heal(dead, plan.HealOptions{}) },
			"raise":  func() (plan.Plan, error) { return plan.SetReplicas(c, plan.ReplicaOptions{Factor: 4}) },
			"lower":  func() (plan.Plan, error) { return plan.SetReplicas(c, plan.ReplicaOptions{Factor: 2}) },
			"demote": func() (plan.Plan, error) { return leader.Demote(c, leader.DemoteOptions{Brokers: leaving}) },
		} {
			p, err := run()
			got, limit := worstFailover(c.After(p), byNumber), 1.15
			if name == "demote" {
				limit *= 1.1 // the demoted broker lowers the mean
			}
			if t.Logf("%s, seed %d: from %.3f to %.3f", name, seed, worstFailover(c, byNumber), got); err != nil || p.Empty() || got > limit {
				t.Errorf("%s, seed %d: want at most %.2f, and got %v", name, seed, limit, err)
			}
		}
	}
}
