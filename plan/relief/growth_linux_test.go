package relief_test

import (
	"testing"

	"github.com/kmove/kmove/internal/synth"
	"github.com/kmove/kmove/plan"
	"github.com/kmove/kmove/plan/relief"
)

// BenchmarkGrowth relieves the hottest sixth of the brokers of a skewed cluster.
func BenchmarkGrowth(b *testing.B) {
	relieve := func(c plan.Cluster, opts relief.Options) (plan.Plan, error) {
		o, err := relief.Relieve(c, opts)
		return o.Plan, err
	}
	for _, job := range []struct {
		name string
		run  func(c plan.Cluster, hot []int32) (plan.Plan, error)
	}{
		{"relieve", func(c plan.Cluster, hot []int32) (plan.Plan, error) { return relieve(c, relief.Options{Hot: hot}) }},
		{"every-measure", func(c plan.Cluster, hot []int32) (plan.Plan, error) { return relieve(c, everyMeasure(c, hot)) }},
		{"move", func(c plan.Cluster, hot []int32) (plan.Plan, error) {
			return relief.Move(c, relief.MoveOptions{Hot: hot})
		}},
		{"shed-and-restore", func(c plan.Cluster, hot []int32) (plan.Plan, error) {
			p := must(relief.Shed(c, relief.ShedOptions{Hot: hot}))
			debts := make([]plan.Debt, len(p.Changes))
			for i, ch := range p.Changes {
				debts[i] = plan.Debt{Partition: ch.ID(), Was: ch.From}
			}
			return relief.Restore(c.After(p), relief.RestoreOptions{Debts: debts})
		}},
		{"create", func(c plan.Cluster, _ []int32) (plan.Plan, error) {
			return relief.Create(c, relief.CreateOptions{Topic: "new", Partitions: len(c.Partitions) / 100, Factor: 3})
		}},
	} {
		b.Run(job.name, func(b *testing.B) {
			synth.Growth(b, func(spec synth.Spec) func() (plan.Plan, error) {
				spec.Skew = 2
				c := spec.Cluster()
				hot := hottest(c, len(c.Brokers)/6)
				return func() (plan.Plan, error) { return job.run(c, hot) }
			})
		})
	}
}
