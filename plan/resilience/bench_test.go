package resilience_test

import (
	"testing"

	"github.com/kmove/kmove/internal/synth"
	"github.com/kmove/kmove/plan"
	"github.com/kmove/kmove/plan/resilience"
)

// BenchmarkQuestions asks each question of 100,000 partitions on 60 brokers in
// three racks, with four loads and their capacities.
func BenchmarkQuestions(b *testing.B) {
	c := equip(loaded(synth.Spec{Seed: 1, Partitions: 100_000, Brokers: 60, Racks: "abc"}), 0.5, 0.4, 0.3, 0.3)
	// ask measures a question, and reports the count that it returns.
	ask := func(name, unit string, question func() int) {
		b.Run(name, func(b *testing.B) {
			var n int
			synth.Measure(b, c, func() (plan.Plan, error) {
				n = question()
				return plan.Plan{}, nil
			})
			b.ReportMetric(float64(n), unit)
		})
	}
	ask("what-if", "elections", func() int { return len(must(resilience.WhatIf(c, resilience.Failure{Racks: []string{"a"}})).Elections) })
	ask("each", "failures", func() int { return len(must(resilience.Each(c))) })
	ask("waves", "waves", func() int { return len(must(resilience.RestartWaves(c, resilience.WaveOptions{})).Waves) })
	ask("size", "above-bound", func() int {
		s := must(resilience.Size(c, resilience.SizeOptions{Growth: 2.1}))
		return s.Brokers - s.Least
	})
}
