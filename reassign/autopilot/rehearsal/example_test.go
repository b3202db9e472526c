package rehearsal_test

import (
	"context"
	"fmt"
	"log"
	"time"

	"github.com/kmove/kmove/plan"
	"github.com/kmove/kmove/reassign/autopilot"
	"github.com/kmove/kmove/reassign/autopilot/rehearsal"
	"github.com/kmove/kmove/reassign/reassigntest"
	"github.com/kmove/kmove/throttle"
)

func ExampleRun() {
	cluster := plan.Cluster{Brokers: []plan.Broker{{ID: 1}, {ID: 2}, {ID: 3}}}
	for i := range int32(6) {
		cluster.Partitions = append(cluster.Partitions, plan.Partition{
			Topic: "orders", Partition: i, Replicas: []int32{1 + i%3, 1 + (i+1)%3}, Size: plan.Known(plan.GiB),
		})
	}
	kafka, err := reassigntest.New(cluster, reassigntest.Options{})
	if err != nil {
		log.Fatal(err)
	}
	story := reassigntest.Story{Events: []reassigntest.Event{{At: time.Hour, Stop: []int32{3}}}}
	cfg := autopilot.Config{Throttle: throttle.At(50 * throttle.MiBps)}

	result, err := rehearsal.Run(context.Background(), kafka, story, cfg, 24*time.Hour)
	if err != nil {
		log.Fatal(err)
	}
	for _, d := range result.Decisions {
		fmt.Println(d.Time.Sub(result.Start).Truncate(10*time.Minute), d)
	}
	first, last := result.Samples[0], result.Samples[len(result.Samples)-1]
	fmt.Println(result.Events[0], "with", first.Loads[2].Bytes, "and ends with", last.Loads[2].Bytes, "after", result.BytesCopied, "were copied")
	// Output:
	// 0s rest: the brokers are even
	// 1h0m0s wait (heal): broker 3 has been down 0 of 30 minutes
	// 1h30m0s start (heal): broker 3 has been down for 30 minutes, with 4 replicas; 4 changes, copying 4 GiB
	// 1h30m0s done (heal): 4 of 4 changes done, 4 GiB copied
	// 1h30m0s rest: the brokers are even
	// broker 3 stops with 4 GiB and ends with 0 B after 4 GiB were copied
}
