package plan_test

import (
	"testing"

	"github.com/kmove/kmove/internal/synth"
	"github.com/kmove/kmove/leader"
	"github.com/kmove/kmove/plan"
)

// BenchmarkGrowth reports how many times the CPU time and the memory ten times the
// partitions take. With -short it leaves out the step to a million.
func BenchmarkGrowth(b *testing.B) {
	const spread = plan.ByCount | plan.ByTopics
	job := func(name string, reshape func(*synth.Spec), run planner) {
		b.Run(name, func(b *testing.B) { growth(b, reshape, run) })
	}
	for _, aim := range []plan.Aim{plan.ByCount, spread, spread | plan.ByBytes} {
		job("grown/"+aim.String(), grown, balanceBy(aim))
		for _, shape := range shapes {
			job(shape.name+"/"+aim.String(), shape.reshape, balanceBy(aim))
		}
	}
	job("grown/count,failover", grown, balanceBy(plan.ByCount|plan.ByFailover))
	job("lopsided/traffic", lopsided, balanceBy(plan.ByTraffic))
	for _, aim := range []plan.Aim{plan.ByCount, spread, plan.ByTraffic, plan.ByCount | plan.ByFailover} {
		run := func(c plan.Cluster) (plan.Plan, error) { return leader.Rebalance(c, leader.Options{Balance: aim}) }
		job("leaders-skewed/"+aim.String(), func(s *synth.Spec) { notGrown(s); s.Skew = 0.5 }, run)
		job("leaders-lopsided/"+aim.String(), lopsided, run)
	}
	job("replicas/drain", notGrown, drainSixth)
	for name, factors := range map[string][2]int{"add": {2, 3}, "remove": {3, 2}} {
		job("replicas/"+name, func(s *synth.Spec) { notGrown(s); s.Factors = factors[:1] }, func(c plan.Cluster) (plan.Plan, error) {
			return plan.SetReplicas(c, plan.ReplicaOptions{Factor: factors[1]})
		})
	}
}

func growth(b *testing.B, reshape func(*synth.Spec), run planner) {
	synth.Growth(b, func(spec synth.Spec) func() (plan.Plan, error) {
		reshape(&spec)
		c := spec.Cluster()
		return func() (plan.Plan, error) { return run(c) }
	})
}
