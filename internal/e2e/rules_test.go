package e2e

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/kmove/kmove/internal/kafkatest"
	"github.com/kmove/kmove/plan"
	"github.com/kmove/kmove/plan/format"
)

// planFor runs a planner of the command line, and returns its plan and the plan's file.
func (o operator) planFor(args ...string) (plan.Plan, string) {
	o.t.Helper()
	text := o.run(0, "kmove", append([]string{"plan"}, args...)...).Stdout
	p, err := format.ReadPlan(strings.NewReader(text))
	kafkatest.Must(o.t, err)
	return p, kafkatest.File(o.t, text)
}

// settle plans and applies, and checks that a second plan is empty.
func (o operator) settle(args ...string) plan.Plan {
	o.t.Helper()
	p, file := o.planFor(args...)
	o.kmove("apply", "--throttle", "20MiB", file)
	if again, _ := o.planFor(args...); p.Empty() || !again.Empty() {
		o.t.Fatalf("plan %q gave\n%v\nand then\n%v", args, p, again)
	}
	return p
}

// holding returns the replicas in sync that brokers 1 to 4 have of a topic.
func (o operator) holding(topic string) (held [4]int) {
	for _, p := range o.Partitions(topic) {
		for _, id := range p.ISR {
			held[id-1]++
		}
	}
	return held
}

func (o operator) awaitHolding(topic string, want [4]int) {
	o.t.Helper()
	kafkatest.Eventually(o.t, func(context.Context) error {
		if got := o.holding(topic); got != want {
			return fmt.Errorf("the brokers hold %v of %s, want %v", got, topic, want)
		}
		return nil
	})
}

func TestRulesMoveATenantIntoItsPoolAndADrainKeepsIt(t *testing.T) {
	o := newOperator(t)
	tenant, other := o.Topic([][]int32{{1}, {2}}), o.Topic([][]int32{{4, 2}, {3, 4}, {1, 2}})
	o.Fill(tenant, 1<<20)
	tenantLoad, otherLoad, before := o.Load(tenant, 50_000), o.Load(other, 50_000), o.Configs()
	rules := "--rules=" + kafkatest.File(t, fmt.Sprintf("kmove_rules: 1\nrules:\n  - topics: [%q]\n    brokers: {ids: [4]}\n    exclusive: true\n", tenant))

	o.expect(o.run(1, "kmove", "check", rules).Stderr, "outside the pool", "kept for other topics")
	o.settle("rebalance", "--balance=count,topics", rules)
	o.awaitHolding(tenant, [4]int{0, 0, 0, 2})
	o.awaitHolding(other, [4]int{2, 2, 2, 0})
	o.expect(o.kmove("check", rules), `"problems":[]`)

	// Broker 4 shares a rack with broker 1, and would take its replicas but for the rules.
	drain := []string{"drain", "--remove=1", "--topics=" + other}
	unruled, file := o.planFor(drain...)
	if !slices.ContainsFunc(unruled.Changes, func(ch plan.Change) bool { return ch.To.Has(4) }) {
		t.Fatalf("without rules, the drain does not use the pool:\n%v", unruled)
	}
	o.expect(o.run(1, "kmove", "apply", "--throttle=20MiB", rules, file).Stderr, "kept for other topics")
	o.settle(append(drain, rules)...)
	o.awaitHolding(other, [4]int{0, 3, 3, 0})
	o.expect(o.kmove("check", rules), `"problems":[]`)

	tenantLoad.Verify()
	otherLoad.Verify()
	o.AwaitConfigs(before)
}

func TestAScaleOutAndThenTheHealingOfAKilledBroker(t *testing.T) {
	o := newOperator(t)
	topic := o.Topic([][]int32{{1, 2}, {2, 3}, {3, 1}, {2, 1}, {3, 2}, {1, 3}})
	o.Fill(topic, 1<<20)
	load := o.Load(topic, 100_000)

	for _, ch := range o.settle("rebalance", "--topics", topic).Changes {
		if ch.To.Has(4) && ch.To.Dir(4) == "" {
			t.Errorf("%v leaves the disk to Kafka", ch)
		}
	}
	o.awaitHolding(topic, [4]int{3, 3, 3, 3})

	o.Kill(3)
	kafkatest.Eventually(t, func(context.Context) error {
		c, err := format.ReadCluster(strings.NewReader(o.kmove("snapshot")))
		if b, listed := c.Broker(3); err == nil && listed && !b.Offline {
			err = errors.New("broker 3 is not fenced yet")
		}
		return err
	})
	o.expect(o.run(1, "kmove", "check").Stderr, "broker 3 is offline")
	if healed := o.settle("heal", "--topics", topic); healed.Cost().Moves != 3 {
		t.Errorf("want the three lost replicas copied, got\n%v", healed)
	}
	o.Await(topic, func(all []kafkatest.Partition) bool {
		return !slices.ContainsFunc(all, func(p kafkatest.Partition) bool { return len(p.ISR) != 2 || slices.Contains(p.Replicas, 3) })
	})
	load.Verify()
}
