package plantest_test

import (
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/kmove/kmove/plan"
	"github.com/kmove/kmove/plan/plantest"
)

func ExampleParse() {
	cluster, err := plantest.Parse(`
		broker 1..4 rack=a,b
		orders-0..5 1..3 rf=2 size=10GiB`)
	if err != nil {
		panic(err)
	}
	for _, l := range cluster.Loads() {
		fmt.Println(l.Broker, l.Rack, l.Replicas, l.Bytes)
	}
	// Output:
	// 1 a 4 40 GiB
	// 2 b 4 40 GiB
	// 3 a 4 40 GiB
	// 4 b 0 0 B
}

func ExampleCheck() {
	cluster, _ := plantest.Parse(`
		broker 1..4 rack=a,b
		orders-0 1,2`)
	p, _ := plan.Assign(cluster, plan.Assignment{{Topic: "orders"}: {Replicas: []int32{1, 3}}})
	fmt.Println(plantest.Check(cluster, p, plantest.Rules{}))
	// Output: orders-0: [1 3] has 2 replicas in rack "a", and an emptier rack could take the one on broker 3
}

func TestEverySettingIsRead(t *testing.T) {
	got := plantest.Cluster(t, `
		cluster c # a comment
		broker 2,1 rack=b,a dirs=/d1:1TiB
		broker 7 offline cordoned weight=2.5
		dir 7 /d3 total=2KB other=5 volume=v offline cordoned
		topic a-b id=x min-isr=2 internal unclean tiered cleanup=compact,delete retention=1h retention-size=1KiB config=k:1:2 config=l:
		a-b-1 7 leader=none isr=
		a-b-0 1,2,7 size=1.5GiB traffic=5MB isr=1 leader=1 dirs=/d1,any,/d3 future=1:/d2 adding=2 removing=7
		hidden s-3 1`)
	dirs := []plan.LogDir{{Path: "/d1", Total: plan.Known(plan.TiB)}}
	want := plan.Cluster{
		ID: "c",
		Brokers: []plan.Broker{{ID: 1, Rack: "a", LogDirs: dirs}, {ID: 2, Rack: "b", LogDirs: dirs}, {
			ID: 7, Offline: true, Cordoned: true, Weight: plan.Known(2.5),
			LogDirs: []plan.LogDir{{Path: "/d3", Total: plan.Known[plan.Bytes](2000), Other: 5, Volume: "v", Offline: true, Cordoned: true}},
		}},
		Topics: map[string]plan.Topic{"a-b": {
			ID: "x", MinISR: 2, Internal: true, UncleanElection: true, Tiered: true, Cleanup: plan.CleanupCompactDelete,
			Retention: plan.Retention{Time: plan.Known(time.Hour), Size: plan.Known(plan.KiB)}, Overrides: map[string]string{"k": "1:2", "l": ""},
		}},
		Partitions: []plan.Partition{{
			Topic: "a-b", Replicas: []int32{1, 2, 7}, Dirs: []string{"/d1", "", "/d3"}, Leader: plan.Known[int32](1), ISR: []int32{1},
			Adding: []int32{2}, Removing: []int32{7}, FutureDirs: map[int32]string{1: "/d2"}, Size: plan.Known(1536 * plan.MiB), Traffic: plan.Known(5e6),
		}, {Topic: "a-b", Partition: 1, Replicas: []int32{7}, Leader: plan.Known(plan.NoLeader), ISR: []int32{}}},
		Hidden: []plan.ReplicaID{{Partition: plan.PartitionID{Topic: "s", Partition: 3}, Broker: 1}},
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
}

func TestMistakesAreNamed(t *testing.T) {
	for text, want := range map[string]string{
		"\nbrokers 1":          `line 2, "brokers 1"`,
		"broker 1-3":           "write a range as 1..3",
		"broker 3..1":          "backwards",
		"broker 1 rak=a":       `"rak=a"`,
		"t-0 size=1":           "a replica list is missing",
		"t-0 1 size=1G":        `"1G"`,
		"t-0 1,2 rf=3":         "rf=3",
		"t-0 1\nt-0..1 2":      "t-0",
		"dir 1 /d":             "broker 1",
		"topic t\ntopic t":     "already",
		"topic t cleanup=both": `"both"`,
	} {
		if _, err := plantest.Parse(text); !errors.Is(err, plan.ErrInvalid) || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %q", text, err, want)
		}
	}
}

func TestCheckFindsEachBreach(t *testing.T) {
	c := plantest.Cluster(t, `
		broker 1..4 rack=a,b
		broker 5 rack=b dirs=/small:20,/big:100
		broker 6 rack=b offline
		t-0 1,2 size=18`)
	to := func(replicas ...int32) []plan.Change {
		return []plan.Change{c.Partitions[0].Change(plan.Placement{Replicas: replicas}, "")}
	}
	small := to(1, 5)
	small[0].To.Dirs = []string{"", "/small"}
	for _, tc := range []struct {
		plan  plan.Plan
		rules plantest.Rules
		want  string
	}{
		{plan: plan.Plan{Changes: to(1, 5), MaxDiskFill: 0.85, Drained: []int32{2}, Bound: plan.Cost{Moves: 1}}},
		{plan: plan.Plan{Changes: to(1, 3)}, want: "emptier rack"},
		{plan: plan.Plan{Changes: to(1, 3)}, rules: plantest.Rules{IgnoreRacks: true}},
		{plan: plan.Plan{Changes: to(1, 3), Drained: []int32{2}}, rules: plantest.Rules{Brokers: []int32{1, 3}}},
		{plan: plan.Plan{Changes: to(1, 2, 3)}, want: "replication factor"},
		{plan: plan.Plan{Changes: to(1, 2, 3)}, rules: plantest.Rules{AnyFactor: true}},
		{plan: plan.Plan{Changes: to(1, 1)}, want: "more than once"},
		{plan: plan.Plan{Changes: to(1, 6)}, want: "offline"},
		{plan: plan.Plan{Changes: to(1, 4)}, rules: plantest.Rules{Brokers: []int32{1, 2}}, want: "may not receive"},
		{plan: plan.Plan{Changes: small, MaxDiskFill: 0.85}, want: "/small ends 90.0% full"},
		{plan: plan.Plan{Changes: to(1, 5), MaxDiskFill: 0.1}, want: "as a whole"},
		{plan: plan.Plan{Drained: []int32{2}}, want: "drained broker 2"},
		{plan: plan.Plan{Changes: to(1, 4), Bound: plan.Cost{Bytes: 19}}, want: "bound"},
	} {
		err := plantest.Check(c, tc.plan, tc.rules)
		if (err == nil) != (tc.want == "") || err != nil && !strings.Contains(err.Error(), tc.want) {
			t.Errorf("%v under %+v: got %v, want %q", tc.plan, tc.rules, err, tc.want)
		}
	}
}

func TestCheckDemandsAWarningForEachHarm(t *testing.T) {
	for want, text := range map[string]string{
		"more replicas in one rack": "broker 1,3 rack=a\nbroker 2 rack=b\nt-0 1,2",
		"90.0% full":                "broker 1..3 dirs=/d:100\nt-0 1,2 size=90",
		"keeps an offline replica":  "broker 1..3\nt-0 1,2 offline=1 isr=2 leader=2",
		"with a capacity of 1":      "broker 1..3 cpu=1\nt-0 1,2 cpu=2 follower-cpu=2",
	} {
		c := plantest.Cluster(t, text)
		p := plan.Plan{Changes: []plan.Change{c.Partitions[0].Change(plan.Placement{Replicas: []int32{1, 3}}, "")}}
		rules := plantest.Rules{IgnoreRacks: true, Warned: true}
		if err := plantest.Check(c, p, rules); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
		if err := plantest.Check(c, p.For(c), rules); err != nil {
			t.Errorf("with its warnings: %v", err)
		}
	}
}

func TestObeysFindsEachBrokenRule(t *testing.T) {
	for rule, obeyed := range map[string]bool{
		"rule t pool=a,2 leaders=1 site=a:1 site=b:1 rf=2 pin": true,
		"rule u pool=3 exclusive":                              true,
		"rule t pool=1,3":                                      false,
		"rule u pool=b exclusive":                              false,
		"rule * leaders=b":                                     false,
		"rule t site=a:2":                                      false,
		"rule t site=1,2:1 site=3:1":                           false,
		"rule t rf=3":                                          false,
	} {
		if err := plantest.Obeys(plantest.Cluster(t, "broker 1..4 rack=a,b\nt-0 1,2\n"+rule)); (err == nil) != obeyed {
			t.Errorf("%s: got %v", rule, err)
		}
	}
}

func TestDiffComparesMeaning(t *testing.T) {
	a := plantest.Cluster(t, "t-0..1 1,2")
	b := a.Clone()
	b.Brokers[0], b.Brokers[1] = b.Brokers[1], b.Brokers[0]
	b.Partitions[0].Adding = []int32{}
	if diff := plantest.Diff(a, b); diff != "" {
		t.Error(diff)
	}
	b.Partitions[0].ISR = []int32{}
	if plantest.Diff(a, b) == "" {
		t.Error("an empty ISR passed for a full one")
	}
}
