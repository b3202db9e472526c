package plan_test

import (
	"fmt"
	"log"

	"github.com/kmove/kmove/plan"
	"github.com/kmove/kmove/plan/plantest"
)

func ExampleGenerate() {
	cluster, err := plantest.Parse(`
		broker 1..4 rack=a,b
		orders-0..3 1,2 size=1GiB`)
	if err != nil {
		log.Fatal(err)
	}
	p, err := plan.Generate(cluster, plan.Options{Balance: plan.ByCount})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(p)
	// Output:
	// changes 4 partitions (count 4)
	// copies 4 replicas to other brokers, the least possible
	// copies 4 GiB
	// changes 3 leaders
	//   orders-0: [1 2] -> [4 1], 1 GiB (count)
	//   orders-1: [1 2] -> [2 3], 1 GiB (count)
	//   orders-2: [1 2] -> [1 4], 1 GiB (count)
	//   orders-3: [1 2] -> [3 2], 1 GiB (count)
}

func ExampleDrain() {
	cluster, err := plantest.Parse(`
		broker 1..4
		orders-0..2 1..3 rf=2 size=1GiB`)
	if err != nil {
		log.Fatal(err)
	}
	p, err := plan.Drain(cluster, plan.DrainOptions{Brokers: []int32{3}})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(p)
	// Output:
	// changes 2 partitions (drain 2)
	// copies 2 replicas to other brokers, the least possible
	// copies 2 GiB, the least possible
	// changes 1 leader, the least possible
	//   orders-1: [2 3] -> [2 4], 1 GiB (drain)
	//   orders-2: [3 1] -> [4 1], 1 GiB (drain)
}

func ExampleReplace() {
	cluster, err := plantest.Parse(`
		broker 1,2,7
		orders-0 1,2,3 isr=1,2 size=1GiB # broker 3 is gone`)
	if err != nil {
		log.Fatal(err)
	}
	p, err := plan.Replace(cluster, plan.ReplaceOptions{Successors: map[int32]int32{3: 7}})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(p)
	// Output:
	// changes 1 partition (replace 1)
	// copies 1 replica to other brokers, the least possible
	// copies 1 GiB, the least possible
	//   orders-0: [1 2 3] -> [1 2 7], 1 GiB (replace)
}

func ExampleAddReplicas() {
	cluster, err := plantest.Parse(`
		broker 1..6 rack=a,b,c
		orders-0..1 1,2 size=1GiB`)
	if err != nil {
		log.Fatal(err)
	}
	p, err := plan.AddReplicas(cluster, plan.ReplicaOptions{Factor: 3})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(p)
	// Output:
	// changes 2 partitions (factor 2)
	// copies 2 replicas to other brokers, the least possible
	// copies 2 GiB, the least possible
	//   orders-0: [1 2] -> [1 3 2], 1 GiB (factor)
	//   orders-1: [1 2] -> [1 2 6], 1 GiB (factor)
}

func ExampleSetReplicas() {
	cluster, err := plantest.Parse(`
		audit-0  1     size=1GiB
		orders-0 1,2,3 size=5GiB isr=1,3`)
	if err != nil {
		log.Fatal(err)
	}
	p, err := plan.SetReplicas(cluster, plan.ReplicaOptions{Factor: 2, Barred: []int32{3}})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(p)
	// Output:
	// changes 2 partitions (factor 2)
	// copies 1 replica to other brokers, the least possible
	// copies 1 GiB, the least possible
	//   audit-0: [1] -> [1 2], 1 GiB (factor)
	//   orders-0: [1 2 3] -> [1 3] (factor)
}

func ExampleAssign() {
	cluster, err := plantest.Parse("broker 1..3\norders-0 1,2 size=1GiB")
	if err != nil {
		log.Fatal(err)
	}
	p, err := plan.Assign(cluster, plan.Assignment{{Topic: "orders", Partition: 0}: {Replicas: []int32{1, 3}}})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(p.Changes)
	// Output: [orders-0: [1 2] -> [1 3], 1 GiB (requested)]
}

func ExamplePlan_Then() {
	cluster, err := plantest.Parse("broker 1..3\norders-0 1 size=1GiB")
	if err != nil {
		log.Fatal(err)
	}
	first, err := plan.Replace(cluster, plan.ReplaceOptions{Successors: map[int32]int32{1: 2}})
	if err != nil {
		log.Fatal(err)
	}
	second, err := plan.Drain(cluster.After(first), plan.DrainOptions{Brokers: []int32{1, 2}})
	if err != nil {
		log.Fatal(err)
	}
	both, err := first.Then(second)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(both.Changes)
	// Output: [orders-0: [1] -> [3], 1 GiB (replace)]
}

func ExampleRemoveReplicas() {
	cluster, err := plantest.Parse(`orders-0 1,2,3 isr=1,3`)
	if err != nil {
		log.Fatal(err)
	}
	p, err := plan.RemoveReplicas(cluster, plan.ReplicaOptions{Factor: 2})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(p)
	// Output:
	// changes 1 partition (factor 1)
	// copies nothing
	//   orders-0: [1 2 3] -> [1 3] (factor)
}

func ExampleGenerate_bytes() {
	cluster, err := plantest.Parse(`
		broker 1,2 dirs=/data:1TiB
		broker 3 dirs=/data:2TiB
		logs-0..1 1 size=100GiB
		logs-2..3 2 size=100GiB`)
	if err != nil {
		log.Fatal(err)
	}
	// Broker 3 has half of the capacity, so it gets half of the bytes.
	p, err := plan.Generate(cluster, plan.Options{Balance: plan.ByBytes})
	if err != nil {
		log.Fatal(err)
	}
	for _, load := range cluster.After(p).Loads() {
		fmt.Println(load.Broker, load.Bytes)
	}
	// Output:
	// 1 100 GiB
	// 2 100 GiB
	// 3 200 GiB
}
