package reassign_test

import (
	"bytes"
	"context"
	"errors"
	"math"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/kmove/kmove/plan"
	"github.com/kmove/kmove/plan/format"
	"github.com/kmove/kmove/plan/plantest"
	"github.com/kmove/kmove/reassign"
)

func meterOf(readings ...plan.Reading) (m reassign.LoadMeter) {
	for _, r := range readings {
		m.Sources = append(m.Sources, reassign.LoadFunc(func(context.Context, plan.Cluster) (plan.Reading, error) { return r, nil }))
	}
	return m
}

func inAndOut(in, out float64) plan.Rates {
	return plan.Rates{Traffic: plan.Known(in), Egress: plan.Known(out)}
}

func TestLaterSourcesReplaceEarlierOnesAndEachFigureKnowsItsOwn(t *testing.T) {
	before := plantest.Cluster(t, "t-0..2 1,2\nu-0 1,2 size=3GiB\nu-1 1,2 size=1GiB\nv-0..1 1,2")
	noon := time.Date(2030, time.May, 1, 12, 0, 0, 0, time.UTC)
	c, notes, err := meterOf(
		plan.Reading{Source: "first", At: noon, Window: time.Second, Notes: []string{"a"}, Partitions: map[plan.PartitionID]plan.Rates{
			{Topic: "t"}: inAndOut(10, 0), {Topic: "t", Partition: 1}: inAndOut(30, 0), {Topic: "v"}: inAndOut(7, 7), {Topic: "deleted"}: inAndOut(1, 1),
		}},
		plan.Reading{Source: "second", At: noon.Add(time.Hour), Notes: []string{"b"}, Topics: map[string]plan.Rates{
			"t": inAndOut(120, 600), "u": {Traffic: plan.Known(8.0)},
		}},
	).Measure(t.Context(), before)
	noError(t, err)

	type figure struct {
		In, Out plan.Optional[float64]
		From    string
	}
	var got []figure
	for _, p := range c.Partitions {
		f := figure{In: p.Traffic, Out: p.Egress}
		if m, _ := c.Measurements.Of(plan.ByTraffic, p.ID()); p.Traffic.Known {
			f.From = m.Source + m.At.Format(" 15:04")
		}
		if got = append(got, f); p.CPU.Known != p.Egress.Known {
			t.Errorf("%v has the CPU %v", p.ID(), p.CPU)
		}
	}
	k, none := plan.Known[float64], plan.Optional[float64]{}
	want := []figure{
		{k(20), k(100), "second 13:00"}, {k(60), k(300), "second 13:00"}, {k(40), k(200), "second 13:00"}, // the third counts as average
		{k(6), none, "second 13:00"}, {k(2), none, "second 13:00"}, // by size
		{k(7), k(7), "first 12:00"}, {},
	}
	if diff := cmp.Diff(want, got, cmpopts.EquateApprox(1e-9, 0)); diff != "" || !cmp.Equal(notes, []string{"a", "b"}) {
		t.Errorf("notes %q, figures (-want +got):\n%s", notes, diff)
	}
	if before.Partitions[0].Traffic.Known || before.Measurements != nil {
		t.Error("the input was changed")
	}

	// A snapshot keeps it all, and measuring nothing new changes nothing.
	var file bytes.Buffer
	noError(t, format.WriteCluster(&file, c))
	stored, err := format.ReadCluster(&file)
	noError(t, err)
	again, _, err := meterOf(plan.Reading{Source: "empty"}).Measure(t.Context(), stored)
	noError(t, err)
	if diff := cmp.Diff(c, again, cmpopts.EquateEmpty()); diff != "" {
		t.Error(diff)
	}
}

func TestAFigureSetByHandHasNoOrigin(t *testing.T) {
	c, _, err := meterOf(plan.Reading{Source: "s", Topics: map[string]plan.Rates{"t": inAndOut(1, 1)}}).
		Measure(t.Context(), plantest.Cluster(t, "t-0..9 1\nhand-0 1 traffic=5"))
	noError(t, err)
	if m, ok := c.Measurements.Of(plan.ByTraffic, plan.PartitionID{Topic: "hand"}); ok {
		t.Errorf("it is said to come from %+v", m)
	}
}

func TestCPUIsEstimatedAndScaledToTheBrokers(t *testing.T) {
	const text = "broker 1..4\na-0 1,2\nb-0 2,1\n"
	load := plan.Reading{Source: "bytes", Topics: map[string]plan.Rates{"a": inAndOut(100e6, 300e6), "b": inAndOut(100e6, 0), "m": inAndOut(100e6, 0)}}
	measured := func(cores map[int32]float64) plan.Reading { return plan.Reading{Source: "top", BrokerCPU: cores} }
	for name, tc := range map[string]struct {
		more    string
		reading plan.Reading
		model   reassign.CPUModel
		// want holds the leader's and the follower's cores of a-0, and then of b-0.
		want []float64
	}{
		"by default":   {reading: measured(nil), want: []float64{2.6, 0.3, 1.7, 0.3}},
		"own weights":  {reading: measured(nil), model: reassign.CPUModel{LeaderOut: 1, BytesPerCore: 100e6}, want: []float64{4, 0, 1, 0}},
		"each broker":  {reading: measured(map[int32]float64{1: 4.8, 2: 5}), want: []float64{4.2, 0.6, 4.4, 0.6}},
		"one measured": {reading: measured(map[int32]float64{1: 5.8}), want: []float64{5.2, 0.6, 3.4, 0.6}},
		"not copying": {
			more: "m-0 3,4 adding=4", reading: measured(map[int32]float64{1: 2.9, 2: 2, 3: 50, 4: 50}), want: []float64{2.6, 0.3, 1.7, 0.3},
		},
		"not with a load unknown": {
			more: "unknown-0 1", reading: measured(map[int32]float64{1: 50, 2: 2}), want: []float64{2.6, 0.3, 1.7, 0.3},
		},
		"given by a source": {
			reading: plan.Reading{Source: "own", Topics: map[string]plan.Rates{"b": {CPU: plan.Known(9.0), FollowerCPU: plan.Known(8.0)}}},
			want:    []float64{2.6, 0.3, 9, 8},
		},
	} {
		meter := meterOf(load, tc.reading)
		meter.CPU = tc.model
		c, _, err := meter.Measure(t.Context(), plantest.Cluster(t, text+tc.more))
		noError(t, err)
		a, b := c.Partitions[0], c.Partitions[1]
		if got := []float64{a.CPU.Value, a.FollowerCPU.Value, b.CPU.Value, b.FollowerCPU.Value}; !cmp.Equal(got, tc.want, cmpopts.EquateApprox(1e-9, 0)) {
			t.Errorf("%s: got %v, want %v", name, got, tc.want)
		}
	}
}

func TestVolumesSizeOnlyTheDirsThatKafkaDoesNot(t *testing.T) {
	c, _, err := meterOf(plan.Reading{Source: "s", Volumes: map[int32]map[string]plan.Bytes{1: {"/": 1, "/data": 2, "/known": 3}}}).
		Measure(t.Context(), plantest.Cluster(t, "broker 1 dirs=/data/a,/data/b,/database,/known:9\nt-0 1"))
	noError(t, err)
	size := plan.Known[plan.Bytes]
	want := []plan.LogDir{
		{Path: "/data/a", Total: size(2), Volume: "/data/a"}, {Path: "/data/b", Total: size(2), Volume: "/data/a"},
		{Path: "/database", Total: size(1)}, {Path: "/known", Total: size(9)},
	}
	if diff := cmp.Diff(want, c.Brokers[0].LogDirs); diff != "" {
		t.Error(diff)
	}
}

func TestMeasureRefusesBadInput(t *testing.T) {
	kafka := inMemory("t-0 1")
	with := func(s reassign.Sampler) reassign.LoadMeter {
		return reassign.LoadMeter{Sources: []reassign.LoadSource{s}}
	}
	for name, meter := range map[string]reassign.LoadMeter{
		"no name":             meterOf(plan.Reading{}),
		"not a number":        meterOf(plan.Reading{Source: "s", Topics: map[string]plan.Rates{"t": inAndOut(math.NaN(), 0)}}),
		"negative":            meterOf(plan.Reading{Source: "s", Partitions: map[plan.PartitionID]plan.Rates{{Topic: "t"}: inAndOut(0, -1)}}),
		"infinite":            meterOf(plan.Reading{Source: "s", BrokerCPU: map[int32]float64{1: math.Inf(1)}}),
		"a negative weight":   {CPU: reassign.CPUModel{LeaderIn: -1}},
		"no admin":            with(reassign.Sampler{}),
		"a negative duration": with(reassign.Sampler{Admin: kafka, Duration: -1}),
		"a negative history":  with(reassign.Sampler{Admin: kafka, History: -time.Hour}),
		"no percentile":       with(reassign.Sampler{Admin: kafka, History: time.Hour, Percentile: 101}),
	} {
		if _, _, err := meter.Measure(t.Context(), kafka.State()); !errors.Is(err, plan.ErrInvalid) {
			t.Errorf("%s: %v", name, err)
		}
	}
}
