package plan_test

import (
	"errors"
	"flag"
	"fmt"
	"math/rand/v2"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/kmove/kmove/internal/synth"
	"github.com/kmove/kmove/logdir"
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
		lines = append(lines, fmt.Sprintf("broker %d rack=%c dirs=/a:%d %s %s", b, 'a'+b%3, total, role, strings.TrimSuffix(state[b], "failed")),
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
			if !rough || !oneIn(60) {
				line += fmt.Sprint(" size=", 1+rng.IntN(100))
			}
			lines = append(lines, line)
		}
		rules := []string{"pool=1..4", "pool=7..9 exclusive", "leaders=a", "site=a,b:2 site=c:1", "site=a:1 site=b:1 leaders=b", "rf=2", "rf=3 pool=a,b", "pin"}
		if oneIn(2) {
			lines = append(lines, fmt.Sprintf("rule t%d %s", topic, rules[rng.IntN(len(rules))]))
		}
	}
	return textCluster(t, strings.Join(lines, ";"))
}

func eachRuledCluster(t *testing.T, rough bool, test func(*testing.T, *rand.Rand, plan.Cluster)) {
	for seed := range uint64(*ruledSeeds) {
		rng := rand.New(rand.NewPCG(seed, 9))
		if !t.Run(fmt.Sprint(seed), func(t *testing.T) { test(t, rng, ruledCluster(t, rng, rough)) }) {
			return
		}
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

func TestPlannersDoNoUndeclaredHarm(t *testing.T) {
	eachRuledCluster(t, true, func(t *testing.T, rng *rand.Rand, c plan.Cluster) {
		redirect, ceiling, broker := rng.IntN(2) == 0, []float64{0, 0.8}[rng.IntN(2)], 1+rng.Int32N(9)
		c.Rules.MaxDiskFill = ceiling
		budget := plan.Budget{Moves: plan.Known(rng.IntN(12))}
		for name, run := range map[string]planner{
			"generate": generating(plan.Options{Redirect: redirect}),
			"without":  generating(plan.Options{Brokers: liveBut(c, broker), Balance: plan.ByCount, Redirect: redirect}),
			"budget":   generating(plan.Options{Budget: budget, Redirect: redirect}),
			"drain":    drainingBy(plan.DrainOptions{Brokers: []int32{broker}, Partial: true, Redirect: redirect}),
			"heal":     healing(plan.HealOptions{Redirect: redirect}),
			"repair": func(c plan.Cluster) (plan.Plan, error) {
				return plan.Repair(c, plan.RepairOptions{Partial: true, Redirect: redirect})
			},
			"replicas": func(c plan.Cluster) (plan.Plan, error) {
				return plan.SetReplicas(c, plan.ReplicaOptions{Factor: 2, Topics: only("t0", "t1"), Redirect: redirect})
			},
		} {
			p, err := run(c)
			if errors.Is(err, plan.ErrImpossible) && name != "heal" && name != "drain" && name != "repair" {
				continue
			}
			if err := errors.Join(err, plantest.Check(c, p, plantest.Rules{AnyFactor: name == "replicas", Warned: true})); err != nil {
				t.Fatalf("%s: %v\n%v", name, err, p)
			}
			if again, err := run(synth.Shuffled(rng, c)); err != nil || !reflect.DeepEqual(p, again) {
				t.Errorf("%s: shuffled input gave %v and another plan:\n%s", name, err, plantest.Diff(p, again))
			}
			if _, err := logdir.Place(c, p); err != nil && !errors.Is(err, plan.ErrMissingData) {
				t.Errorf("%s: the new replicas do not fit: %v", name, err)
			}
			if name == "budget" && p.Cost().Moves > budget.Moves.Value {
				t.Errorf("%d moves exceed the budget of %v", p.Cost().Moves, budget.Moves)
			}
			for _, w := range p.Warnings {
				if w.Kind == plan.WarnDegraded || w.Kind == plan.WarnDiskFill && ceiling > 0 {
					t.Errorf("%s: %v\n%v", name, w, p)
				}
			}
			if name == "heal" {
				explainsWhatStaysOffline(t, c, p)
			}
		}
	})
}

func explainsWhatStaysOffline(t *testing.T, c plan.Cluster, p plan.Plan) {
	t.Helper()
	problems, err := plan.Problems(c.After(p))
	if err != nil {
		t.Fatal(err)
	}
	for _, problem := range problems {
		explains := func(s plan.Shortfall) bool { return s.Topic == problem.Topic && s.Partition == problem.Partition }
		if problem.Kind == plan.ProblemOffline && !slices.ContainsFunc(p.Shortfalls, explains) {
			t.Errorf("no shortfall explains %v\n%v", problem, p)
		}
	}
}
