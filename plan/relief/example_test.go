package relief_test

import (
	"fmt"
	"log"
	"time"

	"github.com/kmove/kmove/plan"
	"github.com/kmove/kmove/plan/plantest"
	"github.com/kmove/kmove/plan/relief"
)

// overloaded returns a cluster in which broker 1 leads a busy topic, and broker 4 is new.
func overloaded() plan.Cluster {
	return must(plantest.Parse(`
		broker 1..4
		topic clicks min-isr=2
		clicks-0..3 1,2,3 size=100GiB traffic=1MiB
		audit-0     2,1   size=1GiB   traffic=512KiB`))
}

func must[T any](v T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return v
}

func ExampleRelieve() {
	fmt.Println(must(relief.Relieve(overloaded(), relief.Options{Hot: []int32{1}, Onto: []int32{4}})))
	// Output:
	// changes 4 partitions (relief 4)
	// copies 2 replicas to other brokers
	// copies 101 GiB
	// changes 3 leaders
	//   audit-0: [2 1] -> [2 4], 1 GiB (relief)
	//   clicks-0: [1 2 3] -> [3 1 2] (relief)
	//   clicks-1: [1 2 3] -> [2 1 3] (relief)
	//   clicks-2: [1 2 3] -> [4 3 2], 100 GiB (relief)
	// broker 1  16.5 MiB/s  -> 6 MiB/s
	// broker 2  5.5 MiB/s   -> 8.5 MiB/s
	// broker 3  4 MiB/s     -> 7 MiB/s
	// broker 4  0 B/s       -> 4.5 MiB/s
	// first relief at once
}

func ExampleTop() {
	ranking := must(relief.Top(overloaded(), relief.TopOptions{Limit: 1}))
	topic, broker := ranking.Topics[0], ranking.Brokers[0]
	fmt.Printf("%s has %.0f%% of the traffic, broker %d has %.0f%% of the load\n", topic.ID, 100*topic.Share, broker.ID, 100*broker.Share)
	// Output:
	// clicks has 89% of the traffic, broker 1 has 63% of the load
}

func ExampleRanking_String() {
	fmt.Println(must(relief.Top(overloaded(), relief.TopOptions{Limit: 1})))
	// Output:
	// Brokers
	//    63.5%   16.5 MiB/s  1
	// Topics
	//    88.9%      4 MiB/s  clicks
	// Partitions
	//    22.2%      1 MiB/s  clicks-0
}

func ExampleShiftLeaders() {
	fmt.Println(must(relief.ShiftLeaders(overloaded(), relief.ShiftOptions{Hot: []int32{1}, Reduce: 0.3})))
	// Output:
	// changes 2 partitions (relief 2)
	// copies nothing
	// changes 2 leaders
	//   clicks-0: [1 2 3] -> [3 2 1] (relief)
	//   clicks-1: [1 2 3] -> [2 3 1] (relief)
}

func ExampleMove() {
	offsets := map[plan.PartitionID]plan.Offsets{} // from reassign.ReadOffsets
	for i := range int32(4) {
		offsets[plan.PartitionID{Topic: "clicks", Partition: i}] = plan.Offsets{End: 1000, Committed: map[string]int64{"billing": 900}}
	}
	fmt.Println(must(relief.Move(overloaded(), relief.MoveOptions{
		Hot: []int32{1}, Reduce: 0.2, Cut: plan.Retention{Time: plan.Known(time.Hour)}, Offsets: offsets,
	})))
	// Output:
	// changes 1 partition (relief 1)
	// copies 1 replica to other brokers
	// copies 3.5 GiB
	// changes 1 leader
	//   clicks-0: [1 2 3] -> [4 3 2], 3.5 GiB (relief)
	//   cut the retention of clicks to 1h0m0s while it moves, saving about 96.5 GiB; group "billing" loses 260 unread records
	//   risk retention-cut: topic "clicks" would lose its oldest records
}

func ExampleShed() {
	c := overloaded()
	shed := must(relief.Shed(c, relief.ShedOptions{Hot: []int32{3}, Reduce: 0.25}))
	fmt.Println(shed)

	// The executor keeps the debts: see reassign.Status.
	debts := []plan.Debt{{Partition: shed.Changes[0].ID(), Was: shed.Changes[0].From}}
	fmt.Println(must(relief.Restore(c.After(shed), relief.RestoreOptions{Debts: debts, Onto: []int32{4}})))
	// Output:
	// changes 1 partition (relief 1)
	// copies nothing
	//   clicks-0: [1 2 3] -> [1 2], until restored (relief)
	//   risk fewer-replicas: clicks-0 would have fewer replicas until they are restored
	// changes 1 partition (factor 1)
	// copies 1 replica to other brokers, the least possible
	// copies 100 GiB, the least possible
	//   clicks-0: [1 2] -> [1 4 2], 100 GiB (factor)
}

func ExampleAddPartitions() {
	c := overloaded()
	p := must(relief.AddPartitions(c, relief.AddOptions{Topic: "clicks", Onto: []int32{4}, Share: 0.5}))
	fmt.Println(must(relief.Predict(c, p, 0)))
	// Output:
	// grow clicks from 4 to 8 partitions
	//   risk key-remap: topic "clicks" would map keys to other partitions
	// broker 1  16.5 MiB/s  -> 8.5 MiB/s
	// broker 4  0 B/s       -> 8 MiB/s
	// first relief at once
}

func ExampleCreate() {
	p := must(relief.Create(overloaded(), relief.CreateOptions{Topic: "views", Partitions: 2, Factor: 1}))
	fmt.Println(p.Creations[0].Replicas)
	// Output:
	// [[4] [3]]
}

func ExampleRecreate() {
	offsets := map[plan.PartitionID]plan.Offsets{{Topic: "audit"}: {End: 500, Committed: map[string]int64{"archive": 420}}}
	fmt.Println(must(relief.Recreate(overloaded(), relief.RecreateOptions{Topic: "audit", Partitions: 4, Offsets: offsets})))
	// Output:
	// delete and create audit with 4 partitions; group "archive" loses 80 unread records
	//   risk data-loss: topic "audit" would lose all its records
}

func ExampleCheckRestart() {
	fmt.Println(must(relief.CheckRestart(overloaded(), relief.RestartOptions{Brokers: []int32{1, 2}})))
	// Output:
	// not safe
	//   would go offline: audit-0
	//   would be under min ISR: clicks-0, clicks-1, clicks-2, clicks-3
}

func ExampleCoolPartitions() {
	c := overloaded()
	c = c.After(must(relief.AddPartitions(c, relief.AddOptions{Topic: "clicks", Onto: []int32{4}, Share: 0.3})))
	fmt.Println(must(relief.CoolPartitions(c, relief.CoolOptions{Topic: "clicks"})))
	// Output:
	// [4 5]
}

func ExampleElectUnclean() {
	c := must(plantest.Parse(`
		broker 1 offline
		broker 2
		clicks-0 1,2 leader=none isr=1`))
	fmt.Println(must(relief.ElectUnclean(c, relief.UncleanOptions{})))
	// Output:
	// elect any live replica of clicks-0
	//   risk unclean-election: clicks-0 may lose acknowledged records
}
