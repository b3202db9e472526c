package plan_test

import (
	"slices"
	"testing"

	"github.com/kmove/kmove/plan"
)

// held returns the replicas and the first replicas that each broker has of a topic.
func held(c plan.Cluster, topic string) (replicas, firsts []int) {
	replicas, firsts = make([]int, len(c.Brokers)), make([]int, len(c.Brokers))
	for _, p := range c.Partitions {
		if p.Topic == topic {
			firsts[p.Replicas[0]-1]++
			for _, id := range p.Replicas {
				replicas[id-1]++
			}
		}
	}
	return replicas, firsts
}

func TestEachBrokerGetsItsShareOfATopic(t *testing.T) {
	for name, test := range map[string]struct {
		cluster          string
		run              planner
		replicas, firsts []int
		moves            int
	}{
		"a named topic is spread, whatever the others look like": {
			"broker 1..4; old-0..99 1..3 rf=2; w-0..11 1..3 rf=2", generating(plan.Options{Topics: only("w")}),
			[]int{6, 6, 6, 6}, []int{3, 3, 3, 3}, 6,
		},
		"the other topics break its ties": {
			"broker 1..4; old-0..8 1,2,4 rf=1; w-0..1 1", generating(plan.Options{Topics: only("w")}),
			[]int{1, 0, 1, 0}, []int{1, 0, 1, 0}, 1,
		},
		"counts and leaders follow weights": {
			"broker 1,2 weight=1; broker 3 weight=2; w-0..119 1..3 rf=1", generating(plan.Options{}),
			[]int{30, 30, 60}, []int{30, 30, 60}, 20,
		},
		"also with sizes and followers": {
			"broker 1,2 weight=1; broker 3 weight=2; w-0..59 1..3 rf=2 size=10", generating(plan.Options{}),
			[]int{30, 30, 60}, []int{15, 15, 30}, 20,
		},
		"explicit aims count the other topics": {
			"broker 1..4; old-0..99 1..3 rf=2; w-0..11 1..3 rf=2", generating(plan.Options{Topics: only("w"), Balance: plan.ByCount}),
			[]int{4, 4, 4, 12}, []int{0, 0, 0, 12}, 12,
		},
	} {
		t.Run(name, func(t *testing.T) {
			c := textCluster(t, test.cluster)
			p, err := test.run(c)
			replicas, firsts := held(c.After(p), "w")
			if err != nil || !slices.Equal(replicas, test.replicas) || !slices.Equal(firsts, test.firsts) || p.Cost().Moves != test.moves {
				t.Errorf("got %v, replicas %v and leaders %v from\n%v", err, replicas, firsts, p)
			}
			if again, err := test.run(c.After(p)); err != nil || !again.Empty() {
				t.Errorf("a second run gave %v and\n%v", err, again)
			}
		})
	}
}

func TestAWeightThatCannotBeMetDoesNotBlameRacks(t *testing.T) {
	p, err := plan.Generate(textCluster(t, "broker 1,2 weight=1; broker 3 weight=2; w-0..39 1..3 rf=3 size=10"), plan.Options{})
	if got := causes(p); err != nil || !slices.Contains(got, plan.CauseBrokers) || slices.Contains(got, plan.CauseRack) {
		t.Errorf("got %v and\n%v", err, p)
	}
}
