package logdir_test

import (
	"testing"

	"github.com/kmove/kmove/internal/synth"
	"github.com/kmove/kmove/plan"
)

func BenchmarkGrowth(b *testing.B) {
	for _, job := range jobs {
		b.Run(job.name, func(b *testing.B) {
			synth.Growth(b, func(spec synth.Spec) func() (plan.Plan, error) {
				c := withNewDisk(spec)
				do := job.prepare(c)
				return func() (plan.Plan, error) { return do(c) }
			})
		})
	}
}
