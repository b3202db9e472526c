package sample_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/kmove/kmove/internal/sample"
	"github.com/kmove/kmove/internal/sim"
	"github.com/kmove/kmove/plan"
)

// large returns a cluster whose topics have 50 partitions, all being written, and
// whose groups read five topics each.
func large(t testing.TB, opts sim.Options, brokers, partitions, groups int) cluster {
	var state plan.Cluster
	for i := range partitions {
		state.Partitions = append(state.Partitions, plan.Partition{
			Topic: fmt.Sprint("topic", i/50), Partition: int32(i % 50), Replicas: []int32{int32(i % brokers), int32((i + 1) % brokers)},
			Size: plan.Known(10 * plan.GiB), Traffic: plan.Known(100_000.0),
		})
	}
	for id := range brokers {
		state.Brokers = append(state.Brokers, plan.Broker{ID: int32(id)})
	}
	s, err := sim.New(state, opts)
	c := cluster{s, t}
	c.must(err)
	for g := range groups {
		consumer := sim.Consumer{Group: fmt.Sprint("group", g)}
		for n := range 5 {
			consumer.Topics = append(consumer.Topics, fmt.Sprint("topic", (5*g+n)%(partitions/50)))
		}
		c.must(c.Consume(consumer))
	}
	return c
}

func TestRequestsAreBatchedAndBounded(t *testing.T) {
	c := large(t, sim.Options{}, 2, 4100, 110)
	calls, largest := map[sim.Kind]int{}, map[sim.Kind]int{}
	c.OnRequest(func(r sim.Request) sim.Fault {
		calls[r.Kind]++
		largest[r.Kind] = max(largest[r.Kind], r.Items/max(len(r.Brokers), 1))
		return sim.NoFault
	})
	var progress []int
	r := c.read(sample.Options{Duration: 2 * time.Second, History: 4 * time.Hour, Progress: func(done, all int) { progress = append(progress, all-done) }})

	// Each broker leads 2,050 partitions and coordinates about 55 groups. That is two
	// requests for each of four reads of a log's ends, five for each of seven
	// searches, and two for each of five looks at the groups.
	if calls[sim.ListOffsets] != 2*4+5*7 || calls[sim.OffsetFetch] != 2*5 || calls[sim.DescribeLogDirs] != 2*2 || calls[sim.Metadata] != 2 {
		t.Errorf("the calls were %v", calls)
	}
	if largest[sim.ListOffsets] > 2000 || largest[sim.OffsetFetch] > 50 {
		t.Errorf("the largest requests held %v", largest)
	}
	if len(r.Partitions) != 4100 || len(progress) != 12 || progress[11] != 0 {
		t.Errorf("%d partitions were measured, and the steps left were %v", len(r.Partitions), progress)
	}
}

// The time includes the simulator's answering. Cluster time is what a caller
// would wait if every request took 20 ms.
func BenchmarkRead(b *testing.B) {
	for name, history := range map[string]time.Duration{"sample": 0, "history": 24 * time.Hour} {
		b.Run(name, func(b *testing.B) {
			c := large(b, sim.Options{Latency: 20 * time.Millisecond}, 100, 100_000, 2000)
			state, requests := c.State(), 0
			c.OnRequest(func(r sim.Request) sim.Fault {
				requests += max(len(r.Brokers), 1)
				return sim.NoFault
			})
			b.ReportAllocs()
			for b.Loop() {
				_, err := sample.Read(b.Context(), c.Cluster, state, sample.Options{Duration: 10 * time.Second, History: history})
				c.must(err)
			}
			b.ReportMetric(float64(requests)/float64(b.N), "requests/op")
			b.ReportMetric(c.Elapsed().Seconds()/float64(b.N), "cluster-s/op")
		})
	}
}
