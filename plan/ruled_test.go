package plan_test

import (
	"errors"
	"flag"
	"fmt"
	"math"
	"math/bits"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/kmove/kmove/plan"
	"github.com/kmove/kmove/plan/plantest"
)

var ruledSeeds = flag.Int("ruled-seeds", 40, "how many random clusters with rules to plan for")

// ruledCluster returns nine brokers in three racks under random rules. If rough,
// it also has dead brokers, failed and full disks, unknown sizes and moves in flight.
func ruledCluster(t *testing.T, rng *rand.Rand, rough bool) plan.Cluster {
	oneIn := func(n int) bool { return rng.IntN(n) == 0 }
	var lines []string
	state := map[int]string{}
	for b := 1; b <= 9; b++ {
		if rough && oneIn(5) {
			state[b] = []string{"offline", "offline", "failed", "cordoned"}[rng.IntN(4)]
		}
		role := []string{"retired", "demoted", "weight=2", ""}[min(3, rng.IntN(30))]
		total := 100_000
		if rough && oneIn(2) {
			total = 150 + rng.IntN(500)
		}
		lines = append(lines, fmt.Sprintf("broker %d rack=%c dirs=/a:%d in=400 out=900 %s %s", b, 'a'+b%3, total, role, strings.TrimSuffix(state[b], "failed")),
			fmt.Sprintf("dir %d /b total=%d %s", b, total, strings.Repeat("offline", count(state[b] == "failed"))))
	}
	for topic := range 4 {
		factor := 1 + rng.IntN(3)
		for p := range 3 + rng.IntN(8) {
			var replicas, dirs, isr []string
			moving := rough && oneIn(8)
			for i, b := range rng.Perm(9)[:factor+count(moving)] {
				id, dir := fmt.Sprint(b+1), []string{"/a", "/b"}[rng.IntN(2)]
				replicas, dirs = append(replicas, id), append(dirs, dir)
				if lost := state[b+1] == "offline" || state[b+1] == "failed" && dir == "/b"; !lost && (i > 0 || !moving) {
					isr = append(isr, id)
				}
			}
			line := fmt.Sprintf("t%d-%d %s dirs=%s isr=%s leader=%s", topic, p,
				strings.Join(replicas, ","), strings.Join(dirs, ","), strings.Join(isr, ","), append(isr, "none")[0])
			if moving {
				line += fmt.Sprintf(" adding=%s removing=%s copied=%[1]s:%[3]d", replicas[0], replicas[factor], rng.IntN(50))
			}
			if rough {
				line += fmt.Sprintf(" traffic=%d egress=%d", rng.IntN(100), rng.IntN(100))
			}
			if !rough || !oneIn(60) {
				line += fmt.Sprint(" size=", 1+rng.IntN(100))
			}
			lines = append(lines, line)
		}
		if rough && factor > 1 && oneIn(2) {
			lines = append(lines, fmt.Sprintf("topic t%d min-isr=2", topic))
		}
		rules := []string{"pool=1..4", "pool=7..9 exclusive", "leaders=a", "site=a,b:2 site=c:1", "site=a:1 site=b:1 leaders=b", "rf=2", "rf=3 pool=a,b", "pin"}
		if oneIn(2) {
			lines = append(lines, fmt.Sprintf("rule t%d* %s", topic, rules[rng.IntN(len(rules))]))
		}
	}
	return textCluster(t, strings.Join(lines, ";"))
}

func eachRuledCluster(t *testing.T, rough bool, test func(*testing.T, *rand.Rand, plan.Cluster)) {
	for seed := range uint64(*ruledSeeds) {
		rng := rand.New(rand.NewPCG(seed, 9))
		t.Run(fmt.Sprint(seed), func(t *testing.T) { test(t, rng, ruledCluster(t, rng, rough)) })
	}
}

func TestOnePlanMeetsTheRules(t *testing.T) {
	eachRuledCluster(t, false, func(t *testing.T, rng *rand.Rand, c plan.Cluster) {
		for name, run := range map[string]planner{"repair": repairing, "counts": balanceBy(plan.ByCount | plan.ByTopics), "default": balanceBy(0)} {
			t.Run(name, func(t *testing.T) {
				if _, err := run(c); errors.Is(err, plan.ErrRule) {
					return
				}
				after := c.After(sound(t, rng, c, run, plantest.Rules{Warned: true}))
				problems, err := plan.Problems(after)
				problems = slices.DeleteFunc(problems, func(p plan.Problem) bool { return name == "repair" && p.Kind == plan.ProblemRack })
				if err := errors.Join(err, plantest.Obeys(after)); err != nil || len(problems) > 0 {
					t.Errorf("got %v and %v", err, problems)
				}
			})
		}
	})
}

// fewestCopies returns the fewest new replicas that bring a partition in line
// with the rules, by trying every set of up to three brokers with each leader.
func fewestCopies(c plan.Cluster, p plan.Partition) int {
	factor, fewest := len(p.Replicas), math.MaxInt
	for _, r := range c.Rules.Topics {
		if r.Topics[0] == p.Topic+"*" && (r.ReplicationFactor > 0 || r.Spread != nil) {
			factor = r.ReplicationFactor
			for _, site := range r.Spread {
				factor += site.Replicas
			}
		}
	}
	for set := range uint(1 << len(c.Brokers)) {
		if bits.OnesCount(set) != factor {
			continue
		}
		var to []int32
		copies := 0
		for i, b := range c.Brokers {
			if set>>i&1 == 1 {
				to, copies = append(to, b.ID), copies+count(!slices.Contains(p.Replicas, b.ID))
			}
		}
		for i := 0; i < factor && copies < fewest; i++ {
			to[0], to[i] = to[i], to[0]
			if c.Partitions = []plan.Partition{{Topic: p.Topic, Replicas: to}}; plantest.Obeys(c) == nil {
				fewest = copies
			}
		}
	}
	return fewest
}

func TestRepairsCopyTheLeast(t *testing.T) {
	eachRuledCluster(t, false, func(t *testing.T, _ *rand.Rand, c plan.Cluster) {
		for name, run := range map[string]planner{
			"repair":   func(c plan.Cluster) (plan.Plan, error) { return plan.Repair(c, plan.RepairOptions{IgnoreRacks: true}) },
			"generate": generating(plan.Options{Balance: plan.ByFailover, IgnoreRacks: true}),
		} {
			p, err := run(c)
			if errors.Is(err, plan.ErrRule) {
				continue
			}
			least := 0
			for _, part := range c.Partitions {
				least += fewestCopies(c, part)
			}
			if err := errors.Join(err, plantest.Obeys(c.After(p))); err != nil || p.Cost().Moves != least || p.Bound.Moves > least {
				t.Errorf("%s: got %v, and %d copies where %d do:\n%v", name, err, p.Cost().Moves, least, p)
			}
		}
	})
}
