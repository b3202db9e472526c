package resilience_test

import (
	"encoding/json"
	"testing"

	"github.com/kmove/kmove/internal/synth"
	"github.com/kmove/kmove/plan"
	"github.com/kmove/kmove/plan/resilience"
)

// BenchmarkQuestions asks each question of 100,000 partitions on 60 brokers in
// three racks. The yardstick encodes and decodes that cluster with encoding/json.
func BenchmarkQuestions(b *testing.B) {
	c := equip(loaded(synth.Spec{Seed: 1, Partitions: 100_000, Brokers: 60, Racks: "abc"}), 0.5, 0.4, 0.5, 0.4)
	for _, q := range []struct {
		name string
		ask  func()
	}{
		{"yardstick", func() { must(0, json.Unmarshal(must(json.Marshal(c)), new(plan.Cluster))) }},
		{"what-if", func() { must(resilience.WhatIf(c, resilience.Failure{Racks: []string{"a"}})) }},
		{"each", func() { must(resilience.Each(c)) }},
		{"waves", func() {
			b.ReportMetric(float64(len(must(resilience.RestartWaves(c, resilience.WaveOptions{})).Waves)), "waves")
		}},
		{"size", func() {
			s := must(resilience.Size(c, resilience.SizeOptions{Growth: 1.3}))
			b.ReportMetric(float64(s.Brokers), "brokers")
			b.ReportMetric(float64(s.Least), "least")
		}},
	} {
		b.Run(q.name, func(b *testing.B) {
			for b.Loop() {
				q.ask()
			}
		})
	}
}
