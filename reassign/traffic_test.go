package reassign_test

import (
	"context"
	"errors"
	"math"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/kmove/kmove/internal/admin"
	"github.com/kmove/kmove/internal/sim"
	"github.com/kmove/kmove/plan"
	"github.com/kmove/kmove/reassign"
)

// cleaned is a cluster whose log cleaner takes bytes off some partitions in the first second.
type cleaned struct {
	*sim.Cluster
	bytes map[string]plan.Bytes
}

func (c cleaned) LogDirs(ctx context.Context, queries []admin.DirQuery) []admin.DirReport {
	reports := c.Cluster.LogDirs(ctx, queries)
	for _, report := range reports {
		for i, r := range report.Replicas {
			if c.Elapsed() > time.Second {
				report.Replicas[i].Size -= c.bytes[r.Partition.String()]
			}
		}
	}
	return reports
}

func TestSampleTrafficIsNotFooledByDeletion(t *testing.T) {
	s := simulated(t, sim.Options{}, `
		broker 1..3
		topic full retention-size=1GiB
		topic table cleanup=compact
		topic lone cleanup=compact
		plain-0 1,2 size=1GiB traffic=1MB
		plain-1 1,2 size=1GiB traffic=0
		plain-2 2,1 size=0 traffic=300
		full-0 1,2 size=1GiB traffic=2MB
		table-0..3 1,2 size=1GiB traffic=3MB
		lone-0 1,2 size=1GiB traffic=4MB
		handed-0 3,1 size=1GiB traffic=5MB
		lost-0 3 size=1GiB traffic=6MB`)
	d := cleaned{s, map[string]plan.Bytes{"table-0": 500 * plan.MiB, "table-1": 25 * plan.MiB, "lone-0": 500 * plan.MiB}}
	before := snapshotOf(t, d)
	s.After(5*time.Second, func() { noError(t, s.Kill(3, false)) })

	after, err := reassign.SampleTraffic(t.Context(), driven{d}, before, 10*time.Second)
	noError(t, err)
	for i, truth := range s.State().Partitions {
		got, want := after.Partitions[i].Traffic, truth.Traffic.Value
		if got.Known == (truth.Topic == "lost") || got.Known && math.Abs(got.Value-want) > want/100 {
			t.Errorf("%v: got %+v, want %v", truth.ID(), got, want)
		}
		if before.Partitions[i].Traffic.Known {
			t.Errorf("%v: the input was changed", truth.ID())
		}
	}
}

func TestSampleTrafficRefusesBadInput(t *testing.T) {
	s := simulated(t, sim.Options{}, "cluster here\nt-0 1")
	c := snapshotOf(t, s)
	if _, err := reassign.SampleTraffic(t.Context(), driven{s}, c, 0); !errors.Is(err, plan.ErrInvalid) {
		t.Errorf("for no time: %v", err)
	}
	c.ID = "elsewhere"
	if _, err := reassign.SampleTraffic(t.Context(), driven{s}, c, time.Second); !errors.Is(err, plan.ErrWrongCluster) {
		t.Errorf("for another cluster: %v", err)
	}
}

func TestReadOffsetsJoinsGroupsToPartitions(t *testing.T) {
	s := simulated(t, sim.Options{}, "t-0..1 1 size=10KiB\nt-2 2 size=10KiB\nu-0 1 size=10KiB")
	noError(t, s.Consume(sim.Consumer{Group: "billing", Topics: []string{"t", "u"}, FromStart: true}))
	noError(t, s.Consume(sim.Consumer{Group: "queue", Topics: []string{"t"}, Share: true}))
	noError(t, s.Consume(sim.Consumer{Group: "other", Topics: []string{"u"}}))
	noError(t, s.Kill(2, false))
	got, err := reassign.ReadOffsets(t.Context(), driven{s}, s.State(), "t")
	noError(t, err)
	want := map[plan.PartitionID]plan.Offsets{
		{Topic: "t"}:               {End: 10, Committed: map[string]int64{"billing": 0, "queue": 10}},
		{Topic: "t", Partition: 1}: {End: 10, Committed: map[string]int64{"billing": 0, "queue": 10}},
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
	if _, err := reassign.ReadOffsets(t.Context(), driven{s}, s.State(), "typo"); !errors.Is(err, plan.ErrNotFound) {
		t.Errorf("for an unknown topic: %v", err)
	}
	noError(t, s.Consume(sim.Consumer{Group: "secret", Denied: true}))
	if _, err := reassign.ReadOffsets(t.Context(), driven{s}, s.State()); !errors.Is(err, reassign.ErrDenied) {
		t.Errorf("with a group that may not be described: %v", err)
	}
}
