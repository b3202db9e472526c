package plan_test

import (
	"fmt"
	"testing"

	"github.com/kmove/kmove/internal/synth"
	"github.com/kmove/kmove/leader"
	"github.com/kmove/kmove/plan"
)

type planner func(plan.Cluster) (plan.Plan, error)

func balanceBy(aim plan.Aim) planner {
	return func(c plan.Cluster) (plan.Plan, error) { return plan.Generate(c, plan.Options{Balance: aim}) }
}

// atEverySize measures a planner on clusters that have grown by a fifth, after
// reshape has had its way with them.
func atEverySize(b *testing.B, reshape func(*synth.Spec), run planner) {
	for _, spec := range synth.ScaleOuts() {
		b.Run(fmt.Sprint(spec.Partitions), func(b *testing.B) {
			reshape(&spec)
			c := spec.Cluster()
			synth.Measure(b, c, func() (plan.Plan, error) { return run(c) })
		})
	}
}

func grown(*synth.Spec) {}

func notGrown(s *synth.Spec) { s.Brokers, s.Empty = s.Brokers+s.Empty, 0 }

func BenchmarkCount(b *testing.B) { atEverySize(b, grown, balanceBy(plan.ByCount)) }

func BenchmarkCountAndTopics(b *testing.B) {
	atEverySize(b, grown, balanceBy(plan.ByCount|plan.ByTopics))
}

func BenchmarkDefault(b *testing.B) { atEverySize(b, grown, balanceBy(0)) }

func BenchmarkLoad(b *testing.B) {
	for _, aim := range []plan.Aim{plan.ByBytes, plan.ByTraffic, plan.ByCount | plan.ByBytes, plan.ByBytes | plan.ByTraffic} {
		b.Run(aim.String(), func(b *testing.B) { atEverySize(b, grown, balanceBy(aim)) })
	}
}

func drainSixth(c plan.Cluster) (plan.Plan, error) {
	var opts plan.DrainOptions
	for _, broker := range c.Brokers[:len(c.Brokers)/6] {
		opts.Brokers = append(opts.Brokers, broker.ID)
	}
	return plan.Drain(c, opts)
}

func BenchmarkDrain(b *testing.B) { atEverySize(b, notGrown, drainSixth) }

func BenchmarkAddReplicas(b *testing.B) {
	atEverySize(b, func(s *synth.Spec) { notGrown(s); s.Factors = []int{2} }, func(c plan.Cluster) (plan.Plan, error) {
		return plan.AddReplicas(c, plan.ReplicaOptions{Factor: 3})
	})
}

func BenchmarkRemoveReplicas(b *testing.B) {
	atEverySize(b, notGrown, func(c plan.Cluster) (plan.Plan, error) {
		return plan.RemoveReplicas(c, plan.ReplicaOptions{Factor: 2})
	})
}

func BenchmarkLeaders(b *testing.B) {
	for _, aim := range []plan.Aim{plan.ByCount, plan.ByCount | plan.ByTopics, plan.ByTraffic, plan.ByCount | plan.ByTraffic} {
		b.Run(aim.String(), func(b *testing.B) {
			atEverySize(b, func(s *synth.Spec) { notGrown(s); s.Skew = 0.5 }, func(c plan.Cluster) (plan.Plan, error) {
				return leader.Rebalance(c, leader.Options{Balance: aim})
			})
		})
	}
}

func lopsided(s *synth.Spec) { s.Brokers, s.Empty, s.Lopsided = 36, 0, true }

var shapes = []struct {
	name    string
	reshape func(*synth.Spec)
}{
	{"one-topic", func(s *synth.Spec) { s.TopicSize = s.Partitions }},
	{"topics-of-one", func(s *synth.Spec) { s.TopicSize = 1 }},
	{"no-racks", func(s *synth.Spec) { s.Racks = "" }},
	{"1000-brokers", func(s *synth.Spec) { s.Brokers, s.Empty = 833, 167 }},
	{"uneven-racks", func(s *synth.Spec) { s.Racks, s.Factors = "aaabbc", []int{2, 3} }},
	{"rack-repair", func(s *synth.Spec) { s.RackBlind = true }},
	{"skewed", func(s *synth.Spec) { notGrown(s); s.Skew, s.Factors = 0.3, []int{1, 2, 3} }},
	{"lopsided", lopsided},
}

func BenchmarkShapes(b *testing.B) {
	for _, shape := range shapes {
		for _, aim := range []plan.Aim{plan.ByCount, plan.ByCount | plan.ByTopics, plan.ByCount | plan.ByTopics | plan.ByBytes} {
			b.Run(shape.name+"/"+aim.String(), func(b *testing.B) { atEverySize(b, shape.reshape, balanceBy(aim)) })
		}
	}
}
