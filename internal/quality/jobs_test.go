package quality

import (
	"cmp"
	"flag"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/kmove/kmove/internal/synth"
	"github.com/kmove/kmove/leader"
	"github.com/kmove/kmove/plan"
	"github.com/kmove/kmove/plan/plantest"
)

var (
	jobSeed    = flag.Uint64("job-seed", 1, "the seed of the clusters that TestGeneratedLoads plans")
	jobSize    = flag.Int("job-size", 900, "about how many partitions each of those clusters has")
	roughSeeds = flag.Uint64("rough-seeds", 4, "how many sets of clusters TestLoadsUnderRulesStayWithinBudgetsAndBounds plans")
	tinySeeds  = flag.Int("tiny-seeds", 100, "how many clusters TestLoadsAndRulesAgainstEveryPlacement plans")
)

// TestGeneratedLoads holds a cluster of each kind to its plan's own bound, which
// is never above that of a linear program.
func TestGeneratedLoads(t *testing.T) {
	for _, job := range synth.LoadJobs(*jobSeed, *jobSize) {
		t.Run(job.Name, func(t *testing.T) {
			p := checkLoads(t, job.Cluster, job.Options)
			got := p.Cost()
			t.Logf("cost %+v, bound %+v", got, p.Bound)
			if float64(got.Bytes) > 1.05*float64(p.Bound.Bytes) {
				t.Errorf("it copies %v, and the bound is %v", got.Bytes, p.Bound.Bytes)
			}
			if got.Moves == 0 && 2*got.LeaderChanges > 3*p.Bound.LeaderChanges {
				t.Errorf("it changes %d leaders, and the bound is %d", got.LeaderChanges, p.Bound.LeaderChanges)
			}
		})
	}
}

// tinyLoaded returns a cluster with every load known and at most one rule, and for
// each partition the lists of replicas that obey it.
func tinyLoaded(rng *rand.Rand) (c plan.Cluster, options [][][]int32) {
	for i, rack := range [...]string{"a", "b", "a", "b"} {
		c.Brokers = append(c.Brokers, plan.Broker{ID: int32(i + 1), Rack: rack})
	}
	switch rng.IntN(4) {
	case 0:
		c.Brokers[0].Weight = plan.Known(1.5)
	case 1: // twice the cores, and the same network
		for i := range c.Brokers {
			c.Brokers[i].Limits.CPU = plan.Known(float64(1000 + 1000*(i/2)))
		}
	}
	some := func(ids ...int32) plan.Selector { return plan.Selector{IDs: ids} }
	rule := [...]plan.TopicRule{
		{},
		{Leaders: plan.Selector{Racks: []string{"a"}}},
		{Brokers: some(1, 2, 3)},
		{Brokers: some(3, 4), Exclusive: true},
		{Spread: []plan.Site{{Selector: some(1, 3), Replicas: 1}, {Selector: some(4), Replicas: 1}}},
		{Spread: []plan.Site{{Selector: some(1, 2), Replicas: 1}, {Selector: some(3, 4), Replicas: 1}}},
	}
	if i := rng.IntN(len(rule)); i > 0 {
		rule[i].Topics = []string{"ruled"}
		c.Rules.Topics = rule[i : i+1]
	}
	figure := func() plan.Optional[float64] { return plan.Known(float64(5 + rng.IntN(10))) }
	for i, topic := range [...]string{"free", "free", "free", "ruled", "ruled"} {
		p := plan.Partition{
			Topic: topic, Partition: int32(i), Size: plan.Known(plan.Bytes(figure().Value)), Traffic: figure(), Egress: figure(),
			CPU: plan.Known(10 + figure().Value), FollowerCPU: figure(), Replicas: []int32{1 + 2*rng.Int32N(2), 2 + 2*rng.Int32N(2)},
		}
		if rng.IntN(2) == 0 {
			slices.Reverse(p.Replicas)
		}
		var lists [][]int32
		for _, pair := range choices(ids(c), 2) {
			lists = append(lists, pair, []int32{pair[1], pair[0]})
		}
		c.Partitions = append(c.Partitions, p)
		options = append(options, slices.DeleteFunc(lists, func(list []int32) bool { return !obeys(c, topic, list) }))
	}
	return c, options
}

// cheapest returns the fewest bytes, and then leader changes, of the placements
// that pass a test. Its bytes are the largest possible if none does.
func cheapest(c plan.Cluster, options [][][]int32, passes func(where [][]int32) bool) plan.Cost {
	best := plan.Cost{Bytes: math.MaxInt64}
	everyPlacement(options, func(where [][]int32) {
		var cost plan.Cost
		for i, p := range c.Partitions {
			for _, b := range where[i] {
				if !slices.Contains(p.Replicas, b) {
					cost.Bytes += p.Size.Value
				}
			}
			if where[i][0] != p.Replicas[0] {
				cost.LeaderChanges++
			}
		}
		if (cost.Bytes < best.Bytes || cost.Bytes == best.Bytes && cost.LeaderChanges < best.LeaderChanges) && passes(where) {
			best = cost
		}
	})
	return best
}

func TestLoadsAndRulesAgainstEveryPlacement(t *testing.T) {
	runs := *tinySeeds
	var feasible, met, optimal, bounded int
	for seed := range uint64(runs) {
		rng := rand.New(rand.NewPCG(seed, 0))
		c, options := tinyLoaded(rng)
		opts := plan.Options{Balance: plan.LoadAims(), Tolerance: [...]float64{0.25, 0.35, 0.5}[rng.IntN(3)]}
		p, err := plan.Generate(c, opts)
		if err != nil {
			t.Fatalf("seed %d: %v", seed, err)
		}
		even := func(where [][]int32) bool {
			return !slices.ContainsFunc([]plan.Aim{plan.ByEgress, plan.ByCPU, plan.ByBytes, plan.ByTraffic}, func(aim plan.Aim) bool {
				return furthest(c, aim, func(i int) []int32 { return where[i] }) > opts.Tolerance+1e-9
			})
		}
		var got [][]int32
		for i, to := range targets(c, p) {
			if got = append(got, to.Replicas); !obeys(c, c.Partitions[i].Topic, to.Replicas) {
				t.Errorf("seed %d: %v ends on %v", seed, c.Partitions[i].ID(), to.Replicas)
			}
		}
		best := cheapest(c, options, even)
		if best.Bytes != math.MaxInt64 {
			feasible++
		}
		forced := cheapest(c, options, func([][]int32) bool { return true })
		if !even(got) {
			best = forced
		} else if met++; p.Cost().Bytes == best.Bytes {
			optimal++
		}
		if p.Bound.Bytes > best.Bytes || p.Bound.LeaderChanges > best.LeaderChanges || even(got) != (len(p.Shortfalls) == 0) {
			t.Errorf("seed %d: the bound is %+v and the optimum %+v\n%v", seed, p.Bound, best, p)
		}
		if p.Bound.Bytes > forced.Bytes || p.Bound.LeaderChanges > forced.LeaderChanges {
			bounded++
		}
		if again, err := plan.Generate(c.After(p), opts); err != nil || !again.Empty() {
			t.Errorf("seed %d: a second run gives %v, %v", seed, again, err)
		}
	}
	result := fmt.Sprintf("of %d clusters %d can be balanced; %d were, %d with the least copying; %d have a bound above what the rules force", runs, feasible, met, optimal, bounded)
	if t.Log(result); feasible < runs/2 || bounded < runs/4 || met < feasible*95/100 || optimal < feasible*90/100 {
		t.Error("the search falls short of the optimum too often")
	}
}

// roughJob returns a job of synth.LoadJobs with a wide tolerance, and at random with
// further aims, a demoted or retired broker, and a budget.
func roughJob(job synth.Job, rng *rand.Rand) (plan.Cluster, plan.Options) {
	c, opts := job.Cluster, job.Options
	opts.Tolerance = 0.4
	opts.Balance |= plan.Aim(rng.IntN(4)) | plan.Aim(rng.IntN(2))*plan.ByFailover | plan.ByEgress
	one := func() plan.Selector { return plan.Selector{IDs: []int32{1 + rng.Int32N(9)}} }
	if rng.IntN(3) == 0 {
		c.Rules.Brokers = append(c.Rules.Brokers, plan.BrokerRule{Selector: one(), Demoted: true})
	}
	if rng.IntN(4) == 0 {
		c.Rules.Brokers = append(c.Rules.Brokers, plan.BrokerRule{Selector: one(), Retired: true})
	}
	switch rng.IntN(6) {
	case 0:
		opts.Budget.Bytes = plan.Known(plan.Bytes(rng.Int64N(40) << 30))
	case 1:
		opts.Budget.Moves = plan.Known(rng.IntN(30))
	case 2:
		opts.Budget.LeaderChanges = plan.Known(rng.IntN(15))
	}
	return c, opts
}

func TestLoadsUnderRulesStayWithinBudgetsAndBounds(t *testing.T) {
	const first = 27 // the seeds from here on reach leaders that no replica may take over
	for seed := uint64(first); seed < first+*roughSeeds; seed++ {
		for i, job := range synth.LoadJobs(seed, 60) {
			c, opts := roughJob(job, rand.New(rand.NewPCG(seed, uint64(i))))
			for name, run := range map[string]func(plan.Cluster) (plan.Plan, error){
				"replicas": func(c plan.Cluster) (plan.Plan, error) { return plan.Generate(c, opts) },
				"leaders": func(c plan.Cluster) (plan.Plan, error) {
					return leader.Rebalance(c, leader.Options{Balance: opts.Balance &^ plan.ByBytes, Tolerance: opts.Tolerance, Budget: opts.Budget})
				},
			} {
				p, err := run(c)
				if err = cmp.Or(err, plantest.Check(c, p, plantest.Rules{})); err != nil {
					t.Fatalf("seed %d, %s of %s: %v", seed, name, job.Name, err)
				}
				cost, limit := p.Cost(), opts.Budget
				if cost.Bytes > limit.Bytes.Or(cost.Bytes) || cost.Moves > limit.Moves.Or(cost.Moves) || cost.LeaderChanges > limit.LeaderChanges.Or(cost.LeaderChanges) ||
					cost.Bytes < p.Bound.Bytes || cost.Moves < p.Bound.Moves || cost.LeaderChanges < p.Bound.LeaderChanges {
					t.Errorf("seed %d, %s of %s: the cost is %+v, the bound %+v and the budget %+v", seed, name, job.Name, cost, p.Bound, limit)
				}
				if limit != (plan.Budget{}) {
					continue
				}
				if again, err := run(c.After(p)); err != nil || !again.Empty() {
					t.Errorf("seed %d, %s of %s: a second run gives %v, %v", seed, name, job.Name, again, err)
				}
			}
		}
	}
}
