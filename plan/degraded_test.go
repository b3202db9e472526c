package plan_test

import (
	"errors"
	"slices"
	"strings"
	"testing"

	"github.com/kmove/kmove/logdir"
	"github.com/kmove/kmove/plan"
	"github.com/kmove/kmove/plan/plantest"
)

func healing(opts plan.HealOptions) planner {
	return func(c plan.Cluster) (plan.Plan, error) { return plan.Heal(c, opts) }
}

func drainingBy(opts plan.DrainOptions) planner {
	return func(c plan.Cluster) (plan.Plan, error) { return plan.Drain(c, opts) }
}

func assigning(replicas ...int32) planner {
	return func(c plan.Cluster) (plan.Plan, error) {
		return plan.Assign(c, plan.Assignment{{Topic: "t"}: {Replicas: replicas}})
	}
}

// scenario is a planner's run on a cluster, and its outcome with its warnings.
type scenario struct {
	cluster string
	run     planner
	want    string
}

func runScenarios(t *testing.T, scenarios map[string]scenario) {
	for name, s := range scenarios {
		t.Run(name, func(t *testing.T) {
			c := textCluster(t, s.cluster)
			p, err := s.run(c)
			if err != nil {
				t.Fatal(err)
			}
			got := []string{outcome(p)}
			for _, w := range p.Warnings {
				if w.Kind != plan.WarnMissingData {
					got = append(got, "warn: "+string(w.Kind))
				}
				if !strings.Contains(p.String(), w.Detail) {
					t.Errorf("the summary lacks %q", w)
				}
			}
			if got := strings.TrimPrefix(strings.Join(got, "; "), "; "); got != s.want {
				t.Errorf("got %q, want %q\n%v", got, s.want, p)
			}
			if err := plantest.Check(c, p, plantest.Rules{AnyFactor: true, IgnoreRacks: true, Warned: true}); err != nil {
				t.Error(err)
			}
			if _, err := logdir.Place(c, p); err != nil && !errors.Is(err, plan.ErrMissingData) {
				t.Error(err)
			}
		})
	}
}

func TestEachReplicaFitsOnOneDisk(t *testing.T) {
	const small = "broker 1; broker 2 dirs=/a:100,/b:100; "
	runScenarios(t, map[string]scenario{
		"two small disks are not one large one": {small + "broker 3 dirs=/a:1000; t-0 1 size=150; u-0..2 3 size=1", draining(1), "t-0 [3] drain"},
		"nor for a rebalance": {
			small + "broker 3 dirs=/a:1000; t-0 1 size=150; u-0 3 size=1",
			generating(plan.Options{Brokers: []int32{2, 3}, Balance: plan.ByCount}), "t-0 [3] drain; u-0 [2] count",
		},
		"nor for a successor":         {small + "t-0 1 size=150", replacing(1, 2), "short: disk-full"},
		"two disks take two of three": {small + "t-0..2 1 size=60", draining(1), "t-1 [2] drain; t-2 [2] drain; short: disk-full"},
		"the default leaves 15% free": {"broker 1,2; broker 3 dirs=/a:100; t-0 1 size=90; u-0..2 2 size=1", draining(1), "t-0 [2] drain"},
		"the default yields to need":  {"broker 1; broker 3 dirs=/a:100; t-0 1 size=90", draining(1), "t-0 [3] drain; warn: disk-fill"},
		"it yields for a rebalance too": {
			"broker 1; broker 3 dirs=/a:100; t-0 1 size=90", generating(plan.Options{Brokers: []int32{3}}), "t-0 [3] drain; warn: disk-fill",
		},
		"the rules' ceiling does not": {"broker 1; broker 3 dirs=/a:100; t-0 1 size=90; ceiling 0.85", draining(1), "short: disk-full"},
		"a full cluster still balances": {
			"broker 1,2 dirs=/a:100; t-0 1 size=90; t-1..2 1 size=4; t-3 2 size=86", balanceBy(plan.ByCount), "t-1 [2] count; warn: disk-fill",
		},
	})
}

func TestARebalancePacksWhatItSends(t *testing.T) {
	c := textCluster(t, "broker 1 dirs=/a:9000; broker 2 dirs=/a:100,/b:100; t-0..5 1 size=60")
	p, err := plan.Generate(c, plan.Options{Balance: plan.ByCount, MaxDiskFill: 1})
	if _, placing := logdir.Place(c, p); err != nil || placing != nil || p.Cost().Moves != 2 || !slices.Contains(causes(p), plan.CauseDiskFull) {
		t.Errorf("got %v, %v and\n%v", err, placing, p)
	}
}

func TestADegradedPartitionIsRepairedOrLeftAlone(t *testing.T) {
	const dead = "broker 1,2,4; broker 3 offline; t-0 1,3 isr=1"
	runScenarios(t, map[string]scenario{
		"balancing leaves it":           {dead + "; t-1..2 3,1 isr=1 leader=1", balanceBy(plan.ByCount), "short: offline; warn: left-out"},
		"leaving out a broker mends it": {dead, generating(plan.Options{Brokers: []int32{2, 3, 4}}), "t-0 [2 4] drain"},
		"a drain mends it":              {dead, draining(1), "t-0 [2 4] drain"},
		"or leaves it if it cannot":     {"broker 1,2; t-0 1,3 isr=1", draining(1), "short: brokers"},
		"a higher factor mends it":      {dead, adding(plan.ReplicaOptions{Factor: 3}), "t-0 [1 2 4] factor"},
		"a successor leaves it":         {dead, replacing(1, 2), "short: offline"},
		"a budget does not mend half": {
			dead, generating(plan.Options{Brokers: []int32{2, 3, 4}, Balance: plan.ByCount, Budget: plan.Budget{Moves: plan.Known(1)}}), "short: budget",
		},
		"an import warns": {dead, assigning(2, 3), "t-0 [2 3] requested; warn: degraded"},
	})
}

func TestBalancingLeavesTheOnlyLiveReplica(t *testing.T) {
	c := textCluster(t, "broker 1,2,4; broker 3 offline; t-0..11 1..3 rf=2")
	for _, aim := range []plan.Aim{0, plan.ByCount, plan.ByTopics} {
		p, err := plan.Generate(c, plan.Options{Balance: aim})
		onThree := func(ch plan.Change) bool { return ch.From.Has(3) }
		if err != nil || p.Empty() || slices.ContainsFunc(p.Changes, onThree) || !strings.Contains(p.String(), "leaves out 8 partitions") {
			t.Errorf("by %q: got %v and\n%v", aim, err, p)
		}
	}
}

func TestOnePartitionBeyondRepairStopsNoOther(t *testing.T) {
	c := textCluster(t, "broker 1,2; broker 3 offline; t-0..99 1,3 isr=1; u-0 1,2,3 isr=1,2")
	for _, run := range []planner{healing(plan.HealOptions{}), drainingBy(plan.DrainOptions{Brokers: []int32{3}, Partial: true})} {
		if p, err := run(c); err != nil || p.Cost().Moves != 100 || len(p.Shortfalls) != 1 || p.Shortfalls[0].Topic != "u" {
			t.Errorf("got %v and\n%v", err, p)
		}
	}
}

func TestPlannersChooseDisks(t *testing.T) {
	c := textCluster(t, "broker 1; broker 2 dirs=/a:1000,/b:1000; t-0 1 size=300; t-1 1 size=200; u-0 2 size=400 dirs=/a")
	pooled := c
	pooled.Rules.Topics = []plan.TopicRule{{Topics: []string{"t"}, Brokers: plan.Selector{IDs: []int32{2}}}}
	dead := textCluster(t, "broker 3; broker 2 dirs=/a:1000,/b:1000; t-0 3,1 size=300; t-1 3,1 size=200; u-0 2 size=400 dirs=/a")
	for name, test := range map[string]struct {
		cluster plan.Cluster
		run     planner
	}{
		"generate": {c, generating(plan.Options{Brokers: []int32{2}})}, "drain": {c, draining(1)}, "replace": {c, replacing(1, 2)},
		"replicas": {c, adding(plan.ReplicaOptions{Factor: 2, Topics: only("t")})},
		"repair":   {pooled, repairing}, "heal": {dead, healing(plan.HealOptions{})},
	} {
		p, err := test.run(test.cluster)
		if err != nil || len(p.Changes) != 2 {
			t.Fatalf("%s: got %v and\n%v", name, err, p)
		}
		open := p.AnyDisk()
		for i, ch := range p.Changes {
			if ch.To.Dir(2) != "/b" || open.Changes[i].To.Dirs != nil {
				t.Errorf("%s: got %v, and with any disk %v", name, ch, open.Changes[i])
			}
		}
	}
	if p, err := draining(1)(textCluster(t, "broker 1; broker 2 dirs=/a,/b; t-0 1; t-1 1 size=5; u-0 2 size=9 dirs=/a")); err != nil ||
		p.Changes[0].To.Dirs != nil || p.Changes[1].To.Dir(2) != "/b" {
		t.Errorf("want only the replica with a size given a disk, got %v and\n%v", err, p)
	}
}

func TestHeal(t *testing.T) {
	const failed = "broker 1,3; broker 2 dirs=/a; dir 2 /b offline; t-0 1,2 dirs=any,/b isr=1; t-1 1,2 dirs=any,/a"
	const twoDead = "broker 1,2; t-0 1,3 isr=1; u-0 1,4 isr=1"
	all := healing(plan.HealOptions{})
	runScenarios(t, map[string]scenario{
		"a healthy cluster":                    {"t-0..3 1,2", all, ""},
		"a failed dir":                         {failed, all, "t-0 [1 3] heal"},
		"a replica Kafka calls dead":           {"broker 1..3; t-0 1,2 offline=2 isr=1; u-0..5 3", all, "t-0 [1 3] heal"},
		"a failed dir with no broker to spare": {failed + "; u-0 1,2,3 dirs=any,/b,any isr=1,3", all, "t-0 [1 3] heal; short: brokers"},
		"a named dir":                          {failed + "; u-0 1,9 isr=1", healing(plan.HealOptions{Dirs: map[int32][]string{2: {"/b"}}}), "t-0 [1 3] heal"},
		"a named broker":                       {twoDead, healing(plan.HealOptions{Brokers: []int32{4}}), "u-0 [1 2] heal"},
		"a named topic":                        {twoDead, healing(plan.HealOptions{Topics: only("t")}), "t-0 [1 2] heal"},
		"all that can be":                      {"broker 1,2; t-0 1,3 isr=1; u-0 1,2,3 isr=1,2; v-0 3 leader=none isr=", all, "t-0 [1 2] heal; short: brokers; short: out-of-sync"},
		"a ceiling needs no sizes":             {"broker 1,2 dirs=/a:100; t-0 1,3 isr=1", healing(plan.HealOptions{MaxDiskFill: 0.8}), "t-0 [1 2] heal"},
		"hidden replicas":                      {"broker 1; broker 3 offline; t-0 1; hidden s-0 3", all, "short: hidden"},
		"the last copy gets the room": {
			"broker 1,2 dirs=/a:100; broker 4 dirs=/a:60; t-0 1,2,3 isr=1,2 size=45; u-0 1,2,3 isr=1 size=40", all, "u-0 [1 4 2] heal; short: disk-full",
		},
		"a partial drain": {
			"broker 1,2; t-0 1,3 isr=1; u-0 1,2,3 isr=1,2", drainingBy(plan.DrainOptions{Brokers: []int32{3}, Partial: true}), "t-0 [2 1] drain; short: brokers",
		},
		"a drain of one topic": {
			"broker 1,2; t-0 1; u-0 1", drainingBy(plan.DrainOptions{Brokers: []int32{1}, Topics: only("t")}), "t-0 [2] drain; warn: left-out",
		},
	})
	p, err := all(textCluster(t, "broker 1,2,4; t-0 1,2,3 isr=1,2; u-0 1,2,3 isr=1"))
	if err != nil || len(p.Changes) != 2 || p.Changes[0].Priority < 1 || p.Changes[0].Priority >= p.Changes[1].Priority {
		t.Errorf("the partition with one replica in sync is not first: %v, %+v", err, p.Changes)
	}
	if _, err := plan.Heal(textCluster(t, failed), plan.HealOptions{Dirs: map[int32][]string{2: {"/c"}}}); !errors.Is(err, plan.ErrNotFound) {
		t.Errorf("an unknown dir gave %v", err)
	}
}

func TestAPlanSaysWhatItMakesWorse(t *testing.T) {
	const racks = "broker 1,2 rack=a; broker 3 rack=b; broker 4 rack=b offline; t-0 1,3"
	const observed = "broker 1..4; t-0..1 1,2 isr=1 observers=2"
	runScenarios(t, map[string]scenario{
		"racks, by a drain":          {racks, draining(3), "t-0 [1 2] drain; warn: rack-spread"},
		"racks, by an import":        {racks, assigning(1, 2), "t-0 [1 2] requested; warn: rack-spread"},
		"not by a third replica":     {racks, assigning(1, 3, 2), "t-0 [1 3 2] requested"},
		"a disk":                     {"broker 1,2 dirs=/a:100; t-0 1 size=90", assigning(2), "t-0 [2] requested; warn: disk-fill"},
		"a capacity":                 {"broker 1; broker 2 in=5; t-0 1 traffic=9", draining(1), "t-0 [2] drain; warn: capacity"},
		"hidden replicas":            {"broker 1,2; t-0 1; hidden s-0 1", assigning(2), "t-0 [2] requested; warn: not-empty"},
		"strays":                     {"broker 1,2; t-0 1; stray s-0 1", draining(1), "t-0 [2] drain; warn: not-empty"},
		"observers stay":             {observed, draining(1), "short: rule; short: rule"},
		"also in a rebalance":        {observed, balanceBy(plan.ByTopics), "warn: left-out"},
		"unless imported":            {observed, assigning(3, 2), "t-0 [3 2] requested; warn: constraints"},
		"or ignored":                 {"broker 1..3; t-0 1,2 observers=2; rule t ignore-constraints", draining(1), "t-0 [3 2] drain; warn: constraints"},
		"an idle Exclude is no harm": {"t-0 1", generating(plan.Options{Topics: plan.Scope{Exclude: []string{"x*"}}}), ""},
	})
}

func TestSpreadingNamedTopicsMissesNoSizes(t *testing.T) {
	p, err := plan.Generate(textCluster(t, "broker 1,2; t-0..1 1; u-0 1"), plan.Options{Topics: only("t")})
	if err != nil || p.Cost().Moves != 1 || len(p.Warnings) > 0 {
		t.Errorf("got %v and\n%v", err, p)
	}
}

func TestOneUnknownSizeDoesNotStopBalancingBytes(t *testing.T) {
	c := textCluster(t, "broker 1,2; t-0..1 1 size=90; t-2..3 2 size=10; u-0 1; u-1 2 size=0")
	p, err := plan.Generate(c, plan.Options{})
	if loads := c.After(p).Loads(); err != nil || loads[0].Bytes != loads[1].Bytes || !strings.Contains(p.String(), "u-0, is unknown") {
		t.Errorf("got %v and\n%v", err, p)
	}
}
