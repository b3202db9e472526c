package format_test

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"math"
	"reflect"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/kmove/kmove/plan"
	"github.com/kmove/kmove/plan/format"
	"github.com/kmove/kmove/plan/plantest"
)

// fullCluster uses every field of a cluster.
func fullCluster(tb testing.TB) plan.Cluster {
	c := firstCluster(tb)
	c.Rules = fullRules()
	c.Brokers[0].Limits = plan.Limits{BytesInPerSec: plan.Known(1e8), BytesOutPerSec: plan.Known(2e8), CPU: plan.Known(8.0)}
	p := &c.Partitions[2]
	p.Egress, p.CPU, p.FollowerCPU = plan.Known(0.3), plan.Known(0.02), plan.Known(0.01)
	p.Offline = []int32{1}
	moving := &c.Partitions[3]
	moving.Observers, moving.Copied = []int32{2}, map[int32]plan.Bytes{3: plan.MiB}
	c.Brokers[1].LogDirsError = "REQUEST_TIMED_OUT"
	c.Strays = []plan.Stray{{Partition: moving.ID(), Broker: 4, Dir: "/d3", Size: plan.Known(plan.KiB)}}
	c.Measurements = plan.Measurements{
		{Load: plan.ByTraffic, Source: "history", At: time.Date(2030, 1, 31, 12, 0, 0, 5, time.UTC), Window: 24*time.Hour + 1, Partitions: map[string][]int32{"orders": {0, 1}}},
		{Load: plan.ByCPU},
	}
	return c
}

// fullPlan uses every field of a plan.
func fullPlan() plan.Plan {
	p := firstPlan()
	p.Rules = fullRules()
	p.Changes[0].Leader = plan.Known[int32](2)
	p.Changes[1].Replaces = plan.Placement{Replicas: []int32{2}, Dirs: []string{"/d1"}}
	p.Warnings = []plan.Warning{{Kind: plan.WarnDiskFill, Topic: "orders", Partitions: []int32{1}, Broker: plan.Known[int32](3), Dir: "/d1", Detail: "full"}}
	return p
}

// firstCluster uses every field that a cluster had in the first release.
func firstCluster(tb testing.TB) plan.Cluster {
	return plantest.Cluster(tb, `
		cluster MkU3OEVBNTcwNTJENDM2Qk
		broker 1..3 rack=zürich-a,b"\ dirs=/d1:1TiB,/d2
		broker 4 rack=c offline cordoned weight=2.5
		dir 4 /d3 total=2TB other=5GB volume=v offline cordoned
		topic orders id=q1 min-isr=2 internal unclean tiered cleanup=compact,delete retention=1h1ms retention-size=1GiB config=segment.ms:1
		topic audit cleanup=compact
		audit-0 4 leader=none isr= size=0
		audit-1 1,2 dirs=any,any
		orders-0 1,2 size=10GiB traffic=0.1 isr=2 leader=2 dirs=/d1,any future=1:/d2
		orders-1 3,2,1 adding=3 removing=1 dirs=/d2,/d1,/d1
		hidden secret-3 1`)
}

// firstPlan uses every field that a plan had in the first release.
func firstPlan() plan.Plan {
	unread := []plan.Unread{{Group: "billing\n\x1b", Records: 7}}
	return plan.Plan{
		ClusterID: "MkU3OEVBNTcwNTJENDM2Qk", TopicIDs: map[string]string{"orders": "q1", "audit": "q2"},
		Changes: []plan.Change{{
			Topic: "orders", Partition: 1,
			From:  plan.Placement{Replicas: []int32{1, 2, 4}, Dirs: []string{"/d1", "", "/d3"}},
			To:    plan.Placement{Replicas: []int32{1, 3}, Dirs: []string{"/d2", ""}},
			Elect: true, Temporary: true, Priority: -2, Size: plan.Known(plan.GiB), Traffic: plan.Known(1e-9), Reason: plan.ReasonRelief,
		}, {
			Topic: "audit", From: plan.Placement{Replicas: []int32{0}}, To: plan.Placement{Replicas: []int32{1}, Dirs: []string{""}},
		}},
		Creations: []plan.Creation{{Topic: "new", Replicas: [][]int32{{1}, {2}}, Configs: map[string]string{"a": "b"}, Replace: true, Unread: unread}},
		Growths:   []plan.Growth{{Topic: "audit", First: 2, Replicas: [][]int32{{1, 2}}}},
		Cuts: []plan.RetentionCut{{
			Topic: "orders", To: plan.Retention{Time: plan.Known(time.Hour), Size: plan.Known(plan.MiB)}, Local: true, Saved: plan.KiB, Unread: unread,
		}},
		Unclean: []plan.PartitionID{{Topic: "audit", Partition: 1}},
		Drained: []int32{4}, MaxDiskFill: 0.85,
		Bound: plan.Cost{Moves: 2, DiskMoves: 1, Bytes: plan.GiB, LeaderChanges: 1},
		Shortfalls: []plan.Shortfall{{
			Cause: plan.CauseRack, Topic: "audit", Partition: plan.Known[int32](1), Broker: plan.Known[int32](4), Rack: "c", Detail: "rack c has one broker",
		}},
		Hazards: []plan.Hazard{{Risk: plan.RiskFewerReplicas, Topic: "orders", Partitions: []int32{1}}, {Risk: plan.RiskDataLoss, Topic: "new"}},
	}
}

// markUsed notes, for the path of each field under v, whether it is ever set.
func markUsed(v reflect.Value, path string, used map[string]bool) {
	used[path] = used[path] || !v.IsZero()
	switch v.Kind() {
	case reflect.Struct:
		if v.Type() == reflect.TypeFor[time.Time]() {
			return
		}
		for i := range v.NumField() {
			markUsed(v.Field(i), path+"."+v.Type().Field(i).Name, used)
		}
	case reflect.Slice, reflect.Map:
		for _, item := range v.Seq2() {
			markUsed(item, path+"[]", used)
		}
	}
}

func TestSamplesUseEveryField(t *testing.T) {
	used := map[string]bool{}
	markUsed(reflect.ValueOf(fullCluster(t)), "Cluster", used)
	markUsed(reflect.ValueOf(fullPlan()), "Plan", used)
	for path, ok := range used {
		if !ok {
			t.Errorf("%s is never set: give it a key in schema.go and a value in the sample", path)
		}
	}
}

func TestClustersRoundTrip(t *testing.T) {
	for _, want := range []plan.Cluster{fullCluster(t), {}, {Partitions: fullCluster(t).Partitions}} {
		var file bytes.Buffer
		if err := format.WriteCluster(&file, want); err != nil || !json.Valid(file.Bytes()) {
			t.Fatalf("%v:\n%s", err, &file)
		}
		got, err := format.ReadCluster(&file)
		if diff := cmp.Diff(want, got); err != nil || diff != "" {
			t.Error(err, diff)
		}
	}
}

func TestPlansRoundTrip(t *testing.T) {
	for _, want := range []plan.Plan{fullPlan(), {}} {
		var file bytes.Buffer
		if err := format.WritePlan(&file, want); err != nil || !json.Valid(file.Bytes()) {
			t.Fatalf("%v:\n%s", err, &file)
		}
		got, err := format.ReadPlan(&file)
		if diff := cmp.Diff(want, got); err != nil || diff != "" {
			t.Error(err, diff)
		}
	}
}

// The files in testdata/v1 were written by the first release. They never change.
func TestFilesOfTheFirstReleaseOpenWhole(t *testing.T) {
	c, err := format.Merge(read(t, sample(t, "v1/snapshot.json")))
	if diff := cmp.Diff(firstCluster(t), c); err != nil || diff != "" {
		t.Error(err, diff)
	}
	p, err := read(t, sample(t, "v1/plan.json")).Plan()
	if diff := cmp.Diff(firstPlan(), p); err != nil || diff != "" {
		t.Error(err, diff)
	}
}

// The files in testdata/v2 have every key that version 2 began with.
func TestFilesOfTheSecondVersionOpenWhole(t *testing.T) {
	snapshot, moves := sample(t, "v2/snapshot.json"), sample(t, "v2/plan.json")
	c, clusterErr := format.ReadCluster(strings.NewReader(snapshot))
	p, planErr := format.ReadPlan(strings.NewReader(moves))
	var got strings.Builder
	err := errors.Join(clusterErr, planErr, format.WriteCluster(&got, c), format.WritePlan(&got, p))
	if diff := cmp.Diff(snapshot+moves, got.String()); err != nil || diff != "" {
		t.Error(err, diff)
	}
}

// The first release passes over unknown keys, and refuses any version but 1.
func TestOnlyDemandsRaiseTheVersion(t *testing.T) {
	measured, ruled := fullCluster(t), fullCluster(t)
	measured.Rules = plan.Rules{}
	warned, bound, redirecting := firstPlan(), firstPlan(), firstPlan()
	warned.Warnings, bound.Rules, redirecting.Changes = fullPlan().Warnings, fullRules(), fullPlan().Changes
	var got strings.Builder
	err := errors.Join(format.WriteCluster(&got, measured), format.WriteCluster(&got, ruled),
		format.WritePlan(&got, warned), format.WritePlan(&got, bound), format.WritePlan(&got, redirecting))
	versions := strings.Join(regexp.MustCompile(`"kmove":\d`).FindAllString(got.String(), -1), "")
	if versions = strings.ReplaceAll(versions, `"kmove":`, ""); err != nil || versions != "12122" {
		t.Errorf("got the versions %s, %v", versions, err)
	}
}

func TestMergingKeepsEveryField(t *testing.T) {
	want := fullCluster(t)
	bare := plan.Cluster{}
	for _, b := range want.Brokers {
		bare.Brokers = append(bare.Brokers, plan.Broker{ID: b.ID, Offline: b.Offline})
	}
	for _, p := range want.Partitions {
		bare.Partitions = append(bare.Partitions, plan.Partition{Topic: p.Topic, Partition: p.Partition, Replicas: p.Replicas})
	}
	var first, second strings.Builder
	if err := errors.Join(format.WriteCluster(&first, bare), format.WriteCluster(&second, want)); err != nil {
		t.Fatal(err)
	}
	got, err := merge(first.String(), second.String(), second.String())
	if diff := cmp.Diff(want, got); err != nil || diff != "" {
		t.Error(err, diff)
	}
	_, err = merge(second.String(), strings.Replace(second.String(), `"legacy"`, `"other"`, 1))
	wantError(t, err, format.ErrConflict, "rules")
}

func TestEqualValuesGiveEqualBytes(t *testing.T) {
	for range 10 {
		var got strings.Builder
		if err := errors.Join(format.WriteCluster(&got, firstCluster(t)), format.WritePlan(&got, firstPlan())); err != nil {
			t.Fatal(err)
		}
		if diff := cmp.Diff(sample(t, "v1/snapshot.json")+sample(t, "v1/plan.json"), got.String()); diff != "" {
			t.Fatal(diff)
		}
	}
}

func TestKafkaWouldRollAMovingPartitionBack(t *testing.T) {
	var file bytes.Buffer
	if err := format.WriteCluster(&file, plantest.Cluster(t, "t-0 4,5,6,1,2,3 adding=4,5,6 removing=1,2,3 dirs=/a,/b,/c,/d,any,/f")); err != nil {
		t.Fatal(err)
	}
	if want := `"partition":0,"replicas":[1,2,3],"log_dirs":["/d","any","/f"],`; !strings.Contains(file.String(), want) {
		t.Errorf("%s is not in:\n%s", want, &file)
	}
}

type fullDisk struct{}

var errFull = errors.New("disk full")

func (fullDisk) Write([]byte) (int, error) { return 0, errFull }

func TestWhatCannotBeReadBackIsNotWritten(t *testing.T) {
	for name, err := range map[string]error{
		"no replicas":    format.WriteCluster(io.Discard, plan.Cluster{Partitions: []plan.Partition{{Topic: "t"}}}),
		"not UTF-8":      format.WriteCluster(io.Discard, plan.Cluster{ID: "\xff"}),
		"unknown policy": format.WriteCluster(io.Discard, plan.Cluster{Topics: map[string]plan.Topic{"t": {Cleanup: 9}}}),
		"NaN":            format.WritePlan(io.Discard, plan.Plan{MaxDiskFill: math.NaN()}),
		"negative":       format.WritePlan(io.Discard, plan.Plan{Drained: []int32{-1}}),
		"cancellation":   format.WriteAssignment(io.Discard, plan.Assignment{{Topic: "t"}: {}}),
	} {
		if !errors.Is(err, plan.ErrInvalid) {
			t.Errorf("%s: got %v", name, err)
		}
	}
	if err := format.WritePlan(fullDisk{}, fullPlan()); !errors.Is(err, errFull) {
		t.Errorf("got %v", err)
	}
}
