package plan_test

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
	"testing"

	"github.com/kmove/kmove/plan"
	"github.com/kmove/kmove/plan/plantest"
)

func generating(opts plan.Options) planner {
	return func(c plan.Cluster) (plan.Plan, error) { return plan.Generate(c, opts) }
}

func draining(brokers ...int32) planner {
	return func(c plan.Cluster) (plan.Plan, error) { return plan.Drain(c, plan.DrainOptions{Brokers: brokers}) }
}

func replacing(old, successor int32) planner {
	return func(c plan.Cluster) (plan.Plan, error) {
		return plan.Replace(c, plan.ReplaceOptions{Successors: map[int32]int32{old: successor}})
	}
}

func adding(opts plan.ReplicaOptions) planner {
	return func(c plan.Cluster) (plan.Plan, error) { return plan.AddReplicas(c, opts) }
}

func removing(factor int) planner {
	return func(c plan.Cluster) (plan.Plan, error) {
		return plan.RemoveReplicas(c, plan.ReplicaOptions{Factor: factor})
	}
}

func only(topics ...string) plan.Scope { return plan.Scope{Include: topics} }

// outcome puts a plan in one line: its targets, hazards and shortfalls.
func outcome(p plan.Plan) string {
	var words []string
	for _, ch := range p.Changes {
		words = append(words, fmt.Sprint(ch.ID(), ch.To.Replicas, " ", ch.Reason))
	}
	for _, h := range p.Hazards {
		words = append(words, string(h.Risk))
	}
	for _, s := range p.Shortfalls {
		words = append(words, strings.TrimSpace("short: "+string(s.Cause)+" "+s.Rack))
	}
	return strings.Join(words, "; ")
}

func textCluster(t *testing.T, text string) plan.Cluster {
	return plantest.Cluster(t, strings.ReplaceAll(text, ";", "\n"))
}

func TestPlannerOutcomes(t *testing.T) {
	const lost = "broker 1,5 rack=a; broker 2 rack=b; broker 4 rack=c; t-0 3,1,2 leader=1 isr=1,2"
	const moving = "broker 1..6; t-0 4,5,6,1,2,3 adding=4,5,6 removing=1,2,3 leader=1 isr=1,2,3"
	const disks = "broker 1,2 dirs=/d:100; broker 3 dirs=/d:50; "
	for name, test := range map[string]struct {
		cluster string
		run     planner
		want    string
	}{
		"new replicas go to the missing rack, however full": {
			"broker 1,2 rack=a; broker 3,4 rack=b; broker 5,6 rack=c; t-0 1,3; t-1 4,2; u-0..19 5,6",
			adding(plan.ReplicaOptions{Factor: 3, Topics: only("t")}), "t-0 [1 3 5] factor; t-1 [4 2 6] factor",
		},
		"two drained replicas go to different brokers": {"broker 1..5; t-0 1,2,3; u-0..9 5; v-0 3", draining(1, 2), "t-0 [4 3 5] drain"},
		"a lost broker needs no rack":                  {lost, draining(3), "t-0 [1 4 2] drain"},
		"a lost broker is replaced in its place":       {lost, replacing(3, 4), "t-0 [4 1 2] replace"},
		"a dead broker keeps its replicas unless told": {lost, balanceBy(plan.ByCount), ""},
		"racks can be ignored": {
			"broker 1,2 rack=a; broker 3; t-0 1,2", generating(plan.Options{IgnoreRacks: true}), "",
		},
		"a rack fault is repaired":                  {"broker 1,2 rack=a; broker 3 rack=b; t-0 1,2; u-0 2", balanceBy(plan.ByCount), "t-0 [1 3] rack"},
		"a small rack is named":                     {"broker 1,2 rack=a; broker 3 rack=b; t-0..1 1,3; t-2 3,2; t-3 2,3", balanceBy(plan.ByCount), "short: rack b"},
		"a move in flight is not a larger factor":   {moving, removing(3), ""},
		"a move in flight is not a smaller factor":  {moving, adding(plan.ReplicaOptions{Factor: 3}), ""},
		"a move in flight is not redirected":        {moving, draining(4), "short: moving"},
		"a move off a drained broker is enough":     {moving, draining(1), ""},
		"a partition without a leader cannot move":  {"broker 2; t-0 1 leader=none isr=", draining(1), "short: out-of-sync"},
		"hidden topics are reported":                {"broker 1,2; t-0 2; hidden s-0 1", draining(1), "short: hidden"},
		"internal topics are drained":               {"broker 1,2; topic t internal; t-0 1", draining(1), "t-0 [2] drain"},
		"the dead replica is dropped":               {"broker 1; broker 3 offline; t-2 3,1 leader=1 isr=1", removing(1), "t-2 [1] factor"},
		"a factor below min ISR is a hazard":        {"broker 1; topic t min-isr=2; t-2 3,1 leader=1 isr=1", removing(1), "t-2 [1] factor; under-min-isr"},
		"a dead replica goes before a lagging one":  {"broker 1,2; t-0 3,2,1 leader=1 isr=1", removing(2), "t-0 [1 2] factor"},
		"a lower factor cannot keep a dead replica": {"broker 1; t-0 3,2,1 leader=1 isr=1", removing(2), "short: out-of-sync"},
		"the leader outranks the preferred replica": {"t-0 1,2,3 leader=3", removing(1), "t-0 [3] factor"},
		"single partitions get their own factor": {
			"broker 1,2; t-0..1 1", adding(plan.ReplicaOptions{Partitions: map[plan.PartitionID]int{{Topic: "t", Partition: 1}: 2}}), "t-1 [1 2] factor",
		},
		"topics out of scope count as load": {
			"broker 1..3; log-a-0 1; u-0 1; u-1 2", generating(plan.Options{Topics: only("log-*"), Balance: plan.ByCount}), "log-a-0 [3] count",
		},
		"topics out of scope explain unevenness": {
			"broker 1,2; t-0 2; u-0..3 1", generating(plan.Options{Topics: plan.Scope{Exclude: []string{"u"}}}), "short: scope",
		},
		"barred and cordoned brokers receive nothing": {
			"broker 1,2; broker 3 cordoned; t-0..1 1", generating(plan.Options{Barred: []int32{2}}), "short: barred; short: barred",
		},
		"a budget goes to the brokers left out first": {
			"broker 1..3; t-0..3 1; u-0 2", generating(plan.Options{Brokers: []int32{1, 3}, Balance: plan.ByCount, Budget: plan.Budget{Moves: plan.Known(1)}}),
			"u-0 [3] drain; short: budget",
		},
		"followers move when leaders may not": {
			"broker 1..4; t-0 1,2; t-1 2,1", generating(plan.Options{Brokers: []int32{1, 2, 3}, Budget: plan.Budget{LeaderChanges: plan.Known(0)}}),
			"t-0 [1 3] count",
		},
		"a drain goes round a full disk": {disks + "t-0 1 size=60; u-0..3 2 size=1", draining(1), "t-0 [2] drain"},
		"a cordoned disk gives no room": {
			"broker 1; broker 2 dirs=/a:50; dir 2 /b total=900 cordoned; t-0 1 size=60", draining(1), "short: disk-full",
		},
		"what a cordoned disk holds takes no room": {
			"broker 1; broker 2 dirs=/a:70; dir 2 /b total=900 cordoned; t-0 1 size=60; u-0 2 size=500 dirs=/b", draining(1), "t-0 [2] drain",
		},
		"a drain stops at full disks":   {disks + "t-0 1 size=60; u-0 2 size=50", draining(1), "short: disk-full"},
		"a successor is not overfilled": {disks + "t-0..1 1 size=30", replacing(1, 3), "t-0 [3] replace; short: disk-full"},
		"the ceiling holds back a replica": {
			disks + "t-0 1,2 size=45", adding(plan.ReplicaOptions{Factor: 3, MaxDiskFill: 0.8}), "short: disk-full",
		},
	} {
		t.Run(name, func(t *testing.T) {
			p, err := test.run(textCluster(t, test.cluster))
			if got := outcome(p); err != nil || got != test.want {
				t.Errorf("got %q and %v, want %q", got, err, test.want)
			}
		})
	}
}

func TestPlannersRefuseBadRequests(t *testing.T) {
	const racks = "broker 1,4 rack=a; broker 2 rack=b; broker 3,5 rack=c; broker 6 rack=a offline; t-0 1,2,3"
	partition := func(n int32, factor int) planner {
		return adding(plan.ReplicaOptions{Partitions: map[plan.PartitionID]int{{Topic: "t", Partition: n}: factor}})
	}
	for name, test := range map[string]struct {
		cluster string
		run     planner
		class   error
		names   string
	}{
		"too few brokers to drain to": {"broker 1,2; t-0 3,1,2 leader=1 isr=1,2", draining(3), plan.ErrImpossible, "t-0"},
		"too few brokers listed":      {racks, generating(plan.Options{Brokers: []int32{1, 2}}), plan.ErrImpossible, "t-0"},
		"too few brokers to add":      {racks, adding(plan.ReplicaOptions{Factor: 6}), plan.ErrImpossible, "t-0"},
		"a live broker with no rack":  {racks + "; broker 7", draining(3), plan.ErrMissingData, "broker 7"},
		"an unknown broker":           {racks, draining(9), plan.ErrNotFound, "broker 9"},
		"a negative broker":           {racks, generating(plan.Options{Barred: []int32{-1}}), plan.ErrNotFound, "broker -1"},
		"a broker named twice":        {racks, draining(1, 1), plan.ErrInvalid, "broker 1"},
		"no broker":                   {racks, draining(), plan.ErrInvalid, "no broker"},
		"an unknown topic":            {racks, generating(plan.Options{Topics: only("x*")}), plan.ErrNotFound, `"x*"`},
		"a broken pattern":            {racks, generating(plan.Options{Topics: only("[")}), plan.ErrInvalid, `"["`},
		"an unknown partition":        {racks, partition(7, 3), plan.ErrNotFound, "t-7"},
		"a partition with no replica": {racks, partition(0, 0), plan.ErrInvalid, "t-0"},
		"no factor":                   {racks, removing(0), plan.ErrInvalid, "factor 0"},
		"a byte budget and no sizes":  {racks, generating(plan.Options{Budget: plan.Budget{Bytes: plan.Known(plan.Bytes(1))}}), plan.ErrMissingData, "t-0"},
		"a ceiling and no sizes":      {"broker 1,2 dirs=/a:100; t-0..1 1", generating(plan.Options{MaxDiskFill: 0.5}), plan.ErrMissingData, "t-0"},
		"an unknown aim":              {racks, balanceBy(128), plan.ErrInvalid, "128"},
		"a ceiling above one":         {racks, generating(plan.Options{MaxDiskFill: 85}), plan.ErrInvalid, "85"},
		"a tolerance of NaN":          {racks, generating(plan.Options{Tolerance: math.NaN()}), plan.ErrInvalid, "NaN"},
		"a negative budget":           {racks, generating(plan.Options{Budget: plan.Budget{Moves: plan.Known(-1)}}), plan.ErrInvalid, "budget"},
		"an unknown successor":        {racks, replacing(1, 9), plan.ErrNotFound, "broker 9"},
		"a dead successor":            {racks, replacing(1, 6), plan.ErrImpossible, "broker 6"},
		"its own successor":           {racks, replacing(1, 1), plan.ErrInvalid, "broker 1"},
		"a successor that holds it":   {racks, replacing(1, 2), plan.ErrImpossible, "t-0"},
		"a successor in a taken rack": {racks, replacing(1, 5), plan.ErrImpossible, `rack "c"`},
	} {
		t.Run(name, func(t *testing.T) {
			p, err := test.run(textCluster(t, test.cluster))
			if !errors.Is(err, test.class) || !strings.Contains(err.Error(), test.names) || !p.Empty() {
				t.Errorf("got %v, want %v naming %s", err, test.class, test.names)
			}
		})
	}
}

func TestEmptyClustersPlanNothing(t *testing.T) {
	for _, c := range []plan.Cluster{{}, {Brokers: []plan.Broker{{ID: 1 << 30}}}, textCluster(t, "broker 1 offline; t-0 1")} {
		for _, run := range []planner{balanceBy(0), balanceBy(plan.ByTopics), adding(plan.ReplicaOptions{Factor: 2}), removing(1)} {
			if p, err := run(c); err != nil || !p.Empty() {
				t.Errorf("got %v and %v", p, err)
			}
		}
	}
}

func TestABudgetGoesWhereCountsDifferMost(t *testing.T) {
	c := textCluster(t, "broker 1..4; t-0..29 1; u-0..17 2; v-0..7 3")
	p, err := plan.Generate(c, plan.Options{Balance: plan.ByCount, Budget: plan.Budget{Moves: plan.Known(5)}})
	var got []int
	for _, load := range c.After(p).Loads() {
		got = append(got, load.Replicas)
	}
	if want := []int{25, 18, 8, 5}; err != nil || !slices.Equal(got, want) {
		t.Errorf("got %v and %v, want %v", got, err, want)
	}
}

func TestAimText(t *testing.T) {
	var aim plan.Aim
	if err := aim.UnmarshalText([]byte("traffic, count")); err != nil || aim != plan.ByCount|plan.ByTraffic {
		t.Errorf("got %v and %v", aim, err)
	}
	if text, err := aim.MarshalText(); err != nil || string(text) != "count,traffic" {
		t.Errorf("got %s and %v", text, err)
	}
	if err := aim.UnmarshalText([]byte("size")); !errors.Is(err, plan.ErrInvalid) {
		t.Errorf("got %v", err)
	}
}
