package resilience_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/kmove/kmove/internal/synth"
	"github.com/kmove/kmove/plan"
	"github.com/kmove/kmove/plan/plantest"
	"github.com/kmove/kmove/plan/resilience"
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func says(t *testing.T, got fmt.Stringer, phrases ...string) {
	t.Helper()
	for _, phrase := range phrases {
		if !strings.Contains(got.String()+"\n", phrase) {
			t.Errorf("%q is not in:\n%v", phrase, got)
		}
	}
}

func same[T any](t *testing.T, want, got T) {
	t.Helper()
	if diff := cmp.Diff(want, got, cmpopts.EquateApprox(1e-9, 1e-9)); diff != "" {
		t.Fatalf("(-want +got):\n%s", diff)
	}
}

func lose(ids ...int32) resilience.Failure { return resilience.Failure{Brokers: ids} }

// loaded makes the spec's cluster with min ISR 2 and all four loads.
func loaded(spec synth.Spec) plan.Cluster {
	c, rng := spec.Cluster(), rand.New(rand.NewPCG(spec.Seed, 1))
	c.Topics = map[string]plan.Topic{}
	for i := range c.Partitions {
		p := &c.Partitions[i]
		c.Topics[p.Topic] = plan.Topic{MinISR: min(2, len(p.Replicas)-1)}
		p.Egress = plan.Known(p.Traffic.Value * 3 * rng.Float64())
		p.CPU, p.FollowerCPU = plan.Known((p.Traffic.Value+p.Egress.Value)/1e7), plan.Known(p.Traffic.Value/3e7)
	}
	return c
}

// equip gives each broker the capacity that puts the mean one at the given
// utilisation of bytes, traffic, egress and CPU.
func equip(c plan.Cluster, utilisation ...float64) plan.Cluster {
	capacity := make([]float64, len(utilisation))
	for _, l := range c.Loads() {
		for d := range capacity {
			capacity[d] += l.Usage[d].Load / float64(len(c.Brokers)) / utilisation[d]
		}
	}
	for i := range c.Brokers {
		c.Brokers[i].LogDirs = []plan.LogDir{{Path: "/d", Total: plan.Known(plan.Bytes(capacity[0]))}}
		c.Brokers[i].Limits = plan.Limits{BytesInPerSec: plan.Known(capacity[1]), BytesOutPerSec: plan.Known(capacity[2]), CPU: plan.Known(capacity[3])}
	}
	return c
}

// without holds Kafka's elections by hand, for a cluster with no move in flight.
func without(c plan.Cluster, down []int32) plan.Cluster {
	c = c.Clone()
	for i := range c.Partitions {
		if p := &c.Partitions[i]; slices.Contains(down, p.CurrentLeader()) {
			p.Leader = plan.Known(plan.NoLeader)
			if at := slices.IndexFunc(p.Replicas, func(id int32) bool { return p.InSync(id) && !slices.Contains(down, id) }); at >= 0 {
				p.Leader.Value = p.Replicas[at]
			}
		}
	}
	return c
}

func TestSurvivorsCarryWhatLoadsGivesAfterTheElections(t *testing.T) {
	for seed := range uint64(40) {
		c := loaded(synth.Spec{Seed: seed, Partitions: 80, Brokers: 7, Racks: "abc", Factors: []int{1, 2, 3, 4}, TopicSize: 4, RackBlind: true})
		rng := rand.New(rand.NewPCG(seed, 2))
		for i := range c.Partitions {
			p := &c.Partitions[i]
			p.Leader = plan.Known(p.Replicas[rng.IntN(len(p.Replicas))])
			p.ISR = slices.DeleteFunc(slices.Clone(p.Replicas), func(id int32) bool { return id != p.Leader.Value && rng.IntN(4) == 0 })
			slices.Reverse(p.ISR) // its order means nothing
		}
		o := must(resilience.WhatIf(c, resilience.Failure{Brokers: []int32{1}, Racks: []string{"b"}}))
		after := without(c, []int32{1, 2, 5})
		elections := []resilience.Election{}
		for i, p := range c.Partitions {
			if to := after.Partitions[i].CurrentLeader(); to != p.CurrentLeader() {
				elections = append(elections, resilience.Election{Topic: p.Topic, Partition: p.Partition, From: p.CurrentLeader(), To: to})
			}
			same(t, after.Partitions[i].CurrentLeader() == plan.NoLeader, o.Offline.Has(p.ID()))
		}
		same(t, elections, o.Elections)
		same(t, 4, len(o.Survivors))
		for _, s := range o.Survivors {
			want := after.Loads()[s.Broker-1]
			same(t, want.Leaders, s.Leaders)
			for d := range plan.Resources() {
				same(t, want.Usage[d].Load, s.Loads[d].After)
			}
		}
	}
}

func TestAMovingPartitionIsJudgedAsItWillBeToo(t *testing.T) {
	c := plantest.Cluster(t, `
		broker 1..5
		topic t min-isr=2
		t-0 4,1,2,3 adding=4 removing=3 isr=1,3 leader=3    # keeps a replica that lags
		t-1 1,2,3 removing=3 isr=1,2,3                      # ends with none to spare
		t-2 4,1,2,3 adding=4 removing=3 isr=1,2,3 leader=1
		u-0 5,2 adding=5 removing=2 isr=2 leader=2`)
	says(t, must(resilience.WhatIf(c, lose(1))), "under min ISR: t-0, t-1\n", "once their move has ended: t-1\n", "will not help: t-1\n")
	says(t, must(resilience.WhatIf(c, lose(4))), "under min ISR: t-0\n", "once their move has ended: t-0\n")
	says(t, must(resilience.WhatIf(c, lose(5))), "offline: u-0\n", "once their move has ended: u-0\n")
	same(t, "[t-2: 1 -> 2]", fmt.Sprint(must(resilience.WhatIf(c, lose(1))).Elections[1:]))
}

func TestOnlyAvoidableHarmIsWorthWaitingFor(t *testing.T) {
	c := plantest.Cluster(t, "topic t min-isr=2\nt-0 1,2\nt-1 1,2 isr=1\nt-2 1,2,3 isr=1,2\nu-0 1\nhidden secret-0 1,2")
	impact := must(resilience.WhatIf(c, lose(1))).Impact
	says(t, impact, "offline: t-1, u-0\n", "min ISR: t-0, t-2\n", "described: secret-0\n", "will not help: t-0, u-0\n")
	same(t, "not safe\n  would go offline: t-1\n  would be under min ISR: t-2", impact.Avoidable().String())
}

func TestABrokerMarkedOfflineHasLostItsLeadersAlready(t *testing.T) {
	c := plantest.Cluster(t, "t-0 1,2,3")
	c.Brokers[0].Offline = true
	same(t, "[t-0: 2 -> 3]", fmt.Sprint(must(resilience.WhatIf(c, lose(2))).Elections))
	same(t, false, c.Partitions[0].Leader.Known)
}

const disks = `
	broker 1..3 rack=a,b,c dirs=/d1:100GiB,/d2:100GiB
	dir 1 /d3 total=50GiB volume=v
	dir 1 /d4 total=50GiB volume=v
	t-0 1,2 size=10GiB dirs=/d1,/d1
	t-1 1,3 size=20GiB dirs=/d3,/d1
	u-0 1 size=5GiB dirs=/d4`

func TestADiskTakesItsWholeVolume(t *testing.T) {
	o := must(resilience.WhatIf(plantest.Cluster(t, disks), resilience.Failure{Disks: []resilience.Disk{{1, "/d3"}}}))
	same(t, "[t-1: 1 -> 3 u-0: 1 -> no leader]", fmt.Sprint(o.Elections))
	same(t, "broker 1: leads 1, was 3; bytes 10 GiB (5% of 200 GiB)", o.Survivors[0].String())

	o = must(resilience.WhatIf(plantest.Cluster(t, disks), resilience.Failure{Disks: []resilience.Disk{{2, "/d1"}, {2, "/d2"}}}))
	same(t, 2, len(o.Survivors))
}

func TestEachRanksBrokersDisksAndRacks(t *testing.T) {
	c := plantest.Cluster(t, disks)
	ranking := must(resilience.Each(c))
	same(t, 3+7+3, len(ranking))
	for i, s := range ranking {
		same(t, must(resilience.WhatIf(c, s.Failure)).Summary(), s)
		same(t, i < 3, s.Offline == 1) // broker 1, its rack and its shared volume
	}
	same(t, "[1 -> no leader: 1 partition 1 -> 2: 1 leader 1 -> 3: 1 leader]", fmt.Sprint(must(resilience.Inheritances(c))))
}

func TestBadFailuresSayWhatToSupply(t *testing.T) {
	disk := func(dir string) resilience.Failure { return resilience.Failure{Disks: []resilience.Disk{{1, dir}}} }
	for _, test := range []struct {
		cluster string
		failure resilience.Failure
		class   error
		says    string
	}{
		{disks, resilience.Failure{}, plan.ErrInvalid, "name a broker, a rack or a disk"},
		{disks, lose(9), plan.ErrNotFound, "name one of 1, 2, 3"},
		{disks, lose(1, 1), plan.ErrInvalid, "named twice"},
		{disks, resilience.Failure{Racks: []string{"z"}}, plan.ErrNotFound, `rack "z"; name one of a, b, c`},
		{disks, resilience.Failure{Racks: []string{""}}, plan.ErrNotFound, "name one of a, b, c"},
		{disks, disk("/d9"), plan.ErrNotFound, "name one of /d1, /d2"},
		{disks + "\nv-0 1", disk("/d1"), plan.ErrMissingData, "kafka-log-dirs"},
		{"t-0 1", disk("/d1"), plan.ErrMissingData, "kafka-log-dirs"},
		{"t-0 1", resilience.Failure{Racks: []string{"a"}}, plan.ErrMissingData, "give each broker its rack"},
		{"broker 1 rack=a\nbroker 2", resilience.Failure{Racks: []string{"a"}}, plan.ErrMissingData, "broker 2"},
	} {
		if _, err := resilience.WhatIf(plantest.Cluster(t, test.cluster), test.failure); !errors.Is(err, test.class) || !strings.Contains(err.Error(), test.says) {
			t.Errorf("losing %v: got %v, want %v and %q", test.failure, err, test.class, test.says)
		}
	}
}

func roundTrips[T any](t *testing.T, v T) {
	t.Helper()
	var back T
	if err := json.Unmarshal(must(json.Marshal(v)), &back); err != nil {
		t.Fatal(err)
	}
	if diff := cmp.Diff(v, back); diff != "" {
		t.Errorf("(-stored +read):\n%s", diff)
	}
}

func TestResultsRoundTripThroughJSON(t *testing.T) {
	c := equip(loaded(synth.Spec{Seed: 1, Partitions: 90, Brokers: 6, Racks: "abc", Factors: []int{1, 3}, TopicSize: 3}), 0.5, 0.5, 0.9, 0.5)
	roundTrips(t, must(resilience.WhatIf(c, lose(1))))
	roundTrips(t, must(resilience.WhatIf(c, resilience.Failure{Racks: []string{"a", "b", "c"}})))
	roundTrips(t, must(resilience.Each(c)))
	roundTrips(t, must(resilience.Inheritances(c)))
	roundTrips(t, must(resilience.RestartWaves(c, resilience.WaveOptions{})))
	roundTrips(t, must(resilience.RestartWaves(plan.Cluster{}, resilience.WaveOptions{})))
}
