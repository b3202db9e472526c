package plan_test

import (
	"fmt"
	"log"

	"github.com/kmove/kmove/plan"
)

func ExampleRepair() {
	c := plan.Cluster{
		Brokers: []plan.Broker{{ID: 1}, {ID: 2}, {ID: 3}},
		Partitions: []plan.Partition{
			{Topic: "billing-events", Replicas: []int32{1}},
			{Topic: "orders", Replicas: []int32{2, 3}},
		},
	}
	c.Rules.Topics = []plan.TopicRule{{Topics: []string{"billing-*"}, Brokers: plan.Selector{IDs: []int32{3}}, Exclusive: true}}
	p, err := plan.Repair(c, plan.RepairOptions{})
	if err != nil {
		log.Fatal(err)
	}
	for _, change := range p.Changes {
		fmt.Println(change)
	}
	// Output:
	// billing-events-0: [1] -> [3] (rule)
	// orders-0: [2 3] -> [2 1] (rule)
}

func ExampleHeal() {
	c := plan.Cluster{
		Brokers:    []plan.Broker{{ID: 1}, {ID: 2, Offline: true}, {ID: 3}},
		Partitions: []plan.Partition{{Topic: "orders", Replicas: []int32{1, 2}, ISR: []int32{1}}},
	}
	p, err := plan.Heal(c, plan.HealOptions{})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(p.Changes[0])
	// Output: orders-0: [1 2] -> [1 3] (heal)
}
