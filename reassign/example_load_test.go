package reassign_test

import (
	"context"
	"fmt"
	"log"
	"time"

	"github.com/kmove/kmove/plan"
	"github.com/kmove/kmove/reassign"
	"github.com/kmove/kmove/reassign/reassigntest"
)

func ExampleLoadMeter() {
	ctx, kafka := context.Background(), inMemory("orders-0 1,2 size=500GiB traffic=2MiB")
	for _, group := range []string{"billing", "search"} {
		if err := kafka.Consume(reassigntest.Consumer{Group: group, Topics: []string{"orders"}}); err != nil {
			log.Fatal(err)
		}
	}
	cluster, err := reassign.Snapshot(ctx, kafka)
	if err != nil {
		log.Fatal(err)
	}

	meter := reassign.LoadMeter{Sources: []reassign.LoadSource{reassign.Sampler{Admin: kafka, History: 24 * time.Hour}}}
	cluster, notes, err := meter.Measure(ctx, cluster)
	if err != nil {
		log.Fatal(err)
	}
	for _, note := range notes {
		log.Print(note)
	}
	p := cluster.Partitions[0]
	origin, _ := cluster.Measurements.Of(plan.ByEgress, p.ID())
	fmt.Printf("%v/s in, %v/s out, %.2f cores, from %v of %s\n",
		plan.Bytes(p.Traffic.Value), plan.Bytes(p.Egress.Value), p.CPU.Value, origin.Window, origin.Source)
	// Output: 2 MiB/s in, 4 MiB/s out, 0.05 cores, from 24h0m0s of history
}

// A metrics system that knows only each topic's total goes after a Sampler, whose
// figures share that total among the partitions.
func ExampleLoadFunc() {
	ctx, kafka := context.Background(), inMemory("orders-0 1,2 traffic=3MiB\norders-1 2,1 traffic=1MiB")
	cluster, err := reassign.Snapshot(ctx, kafka)
	if err != nil {
		log.Fatal(err)
	}

	ours := reassign.LoadFunc(func(context.Context, plan.Cluster) (plan.Reading, error) {
		totals := map[string]plan.Rates{"orders": {Egress: plan.Known(float64(40 * plan.MiB))}}
		return plan.Reading{Source: "our metrics", At: time.Now(), Topics: totals}, nil
	})
	meter := reassign.LoadMeter{Sources: []reassign.LoadSource{reassign.Sampler{Admin: kafka}, ours}}
	if cluster, _, err = meter.Measure(ctx, cluster); err != nil {
		log.Fatal(err)
	}
	for _, p := range cluster.Partitions {
		fmt.Printf("%v sends %v/s\n", p.ID(), plan.Bytes(p.Egress.Value))
	}
	// Output:
	// orders-0 sends 30 MiB/s
	// orders-1 sends 10 MiB/s
}
