package sim_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/kmove/kmove/internal/admin/admintest"
	"github.com/kmove/kmove/internal/sim"
	"github.com/kmove/kmove/plan"
	"github.com/kmove/kmove/plan/plantest"
)

func TestDriverConforms(t *testing.T) {
	for name, opts := range map[string]sim.Options{
		"at once": {},
		"lagging": {Latency: time.Millisecond, Lag: 200 * time.Millisecond},
	} {
		t.Run(name, func(t *testing.T) {
			admintest.Run(t, func(t *testing.T, topics []admintest.Topic) admintest.Cluster { return start(t, opts, topics) })
		})
	}
}

func start(t *testing.T, opts sim.Options, topics []admintest.Topic) admintest.Cluster {
	must := func(err error) {
		if err != nil {
			t.Fatal(err)
		}
	}
	c, names := plantest.Cluster(t, "broker 1..4 rack=a,b,c dirs=/d1:1TiB,/d2:1TiB"), []string{}
	for i, topic := range topics {
		names = append(names, fmt.Sprint("topic", i))
		for n, replicas := range topic.Replicas {
			c.Partitions = append(c.Partitions, plan.Partition{Topic: names[i], Partition: int32(n), Replicas: replicas, Size: plan.Known(topic.Size)})
		}
	}
	s, err := sim.New(c, opts)
	must(err)
	return admintest.Cluster{
		Driver: s, Topics: names, Release: [2]int{4, 4},
		Write: func(topic string) {
			for _, rate := range []float64{100 << 10, 0} {
				for _, p := range s.State().Partitions {
					if p.Topic == topic {
						must(s.SetLoad(p.ID(), plan.Partition{Traffic: plan.Known(rate)}))
					}
				}
				must(s.Advance(t.Context(), time.Second))
			}
		},
		Consume: func(group, topic string) func() {
			must(s.Consume(sim.Consumer{Group: group, Topics: []string{topic}, FromStart: true}))
			return func() { must(s.StopConsuming(group)) }
		},
		Stop:    func(b int32) { must(s.Kill(b, false)); must(s.Advance(t.Context(), opts.Lag)) },
		Restart: func(b int32) { must(s.Restart(b)); must(s.Advance(t.Context(), opts.Lag)) },
	}
}
