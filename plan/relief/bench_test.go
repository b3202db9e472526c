package relief_test

import (
	"testing"
	"time"

	"github.com/kmove/kmove/internal/synth"
	"github.com/kmove/kmove/plan"
	"github.com/kmove/kmove/plan/relief"
)

func hottest(c plan.Cluster, n int) (hot []int32) {
	for _, broker := range must(relief.Top(c, relief.TopOptions{Limit: n})).Brokers {
		hot = append(hot, broker.ID)
	}
	return hot
}

// everyMeasure asks for more than the mild measures can give.
func everyMeasure(c plan.Cluster, hot []int32) relief.Options {
	return relief.Options{
		Hot: hot, Reduce: 0.9, Budget: plan.Budget{Bytes: plan.Known(plan.Bytes(len(c.Partitions)) * 10 * plan.MiB)}, Cut: plan.Retention{Time: plan.Known(time.Hour)},
		Accept: []plan.Risk{plan.RiskSingleReplica, plan.RiskKeyRemap, plan.RiskRetentionCut},
	}
}

// BenchmarkRelieve reports the time of relief as a share of that of a default
// rebalance of the same 100,000 partitions.
func BenchmarkRelieve(b *testing.B) {
	spec := synth.ScaleOut(100_000, 60)
	spec.Skew = 2
	c := spec.Cluster()
	for _, request := range []struct {
		name string
		opts relief.Options
	}{
		{"2 hot", relief.Options{Hot: hottest(c, 2)}},
		{"25 hot", relief.Options{Hot: hottest(c, 25)}},
		{"25 hot, every measure", everyMeasure(c, hottest(c, 25))},
	} {
		b.Run(request.name, func(b *testing.B) {
			var rebalancing time.Duration
			for b.Loop() {
				must(relief.Relieve(c, request.opts))
				b.StopTimer()
				began := time.Now()
				must(plan.Generate(c, plan.Options{}))
				rebalancing += time.Since(began)
				b.StartTimer()
			}
			b.ReportMetric(float64(b.Elapsed())/float64(rebalancing), "rebalances")
		})
	}
}
