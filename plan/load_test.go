package plan_test

import (
	"testing"

	"github.com/kmove/kmove/plan"
)

func TestLoadsCarryEveryResource(t *testing.T) {
	busy := func(topic string, replicas ...int32) plan.Partition {
		return plan.Partition{
			Topic: topic, Replicas: replicas, Size: plan.Known(plan.Bytes(100)), Traffic: plan.Known(10.0),
			Egress: plan.Known(30.0), CPU: plan.Known(2.0), FollowerCPU: plan.Known(1.0),
		}
	}
	c := plan.Cluster{
		Brokers: []plan.Broker{
			{ID: 1, Limits: plan.Limits{CPU: plan.Known(4.0)}}, {ID: 2, Limits: plan.Limits{CPU: plan.Known(8.0)}},
			{ID: 3}, {ID: 4}, {ID: 5}, {ID: 6, Offline: true},
		},
		Partitions: []plan.Partition{busy("open", 1, 2), busy("tenant", 3), {Topic: "unmeasured", Replicas: []int32{2}}},
		Rules: plan.Rules{
			Brokers: []plan.BrokerRule{
				{Selector: plan.Selector{IDs: []int32{4}}, Limits: plan.Limits{CPU: plan.Known(2.0)}},
				{Selector: plan.Selector{IDs: []int32{5}}, Retired: true},
			},
			Topics: []plan.TopicRule{{Topics: []string{"tenant"}, Brokers: plan.Selector{IDs: []int32{3, 4}}, Exclusive: true}},
		},
	}
	loads := c.Loads()
	for _, tt := range []struct {
		broker int32
		aim    plan.Aim
		want   plan.Usage
	}{
		{1, plan.ByEgress, plan.Usage{Load: 40, Share: 20}},
		{2, plan.ByEgress, plan.Usage{Share: 20, Unknown: 1}},
		{1, plan.ByCPU, plan.Usage{Load: 2, Share: 1, Capacity: plan.Known(4.0)}},
		{2, plan.ByCPU, plan.Usage{Load: 1, Share: 2, Capacity: plan.Known(8.0), Unknown: 1}},
		{3, plan.ByBytes, plan.Usage{Load: 100, Share: 50}},
		{4, plan.ByCPU, plan.Usage{Share: 1, Capacity: plan.Known(2.0)}},
		{5, plan.ByTraffic, plan.Usage{}},
		{6, plan.ByTraffic, plan.Usage{}},
		{1, plan.ByCount, plan.Usage{}},
	} {
		if got := loads[tt.broker-1].Of(tt.aim); got != tt.want {
			t.Errorf("broker %d has %+v of %v, want %+v", tt.broker, got, tt.aim, tt.want)
		}
	}
	if u := loads[0].Of(plan.ByCPU); u.Off() != 1 || u.Utilisation() != plan.Known(0.5) {
		t.Errorf("%+v is %v off its share, at a utilisation of %v", u, u.Off(), u.Utilisation())
	}
}

func TestEachResourceNamesItsAim(t *testing.T) {
	for _, r := range plan.Resources() {
		var aim plan.Aim
		if err := aim.UnmarshalText([]byte(r.Name)); err != nil || aim != r.Aim || aim.String() != r.Name {
			t.Errorf("%q reads as %v, %v", r.Name, aim, err)
		}
	}
}

// An aim takes its name from the table, so the rows must be in the order of their bits.
func TestEachRowOfTheTableNamesItsAim(t *testing.T) {
	for _, r := range append(plan.Resources(), plan.Resource{Aim: plan.ByFailover, Name: "failover"}) {
		var read plan.Aim
		if err := read.UnmarshalText([]byte(r.Name)); err != nil || read != r.Aim || r.Aim.String() != r.Name {
			t.Errorf("%q reads as %d and %v, and its aim %d is written %q", r.Name, read, err, r.Aim, r.Aim)
		}
	}
}
