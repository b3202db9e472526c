package reassigntest_test

import (
	"context"
	"errors"
	"slices"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/kmove/kmove/internal/admin"
	"github.com/kmove/kmove/plan"
	"github.com/kmove/kmove/plan/plantest"
	"github.com/kmove/kmove/reassign"
	"github.com/kmove/kmove/reassign/reassigntest"
	"github.com/kmove/kmove/throttle"
)

var first = plan.PartitionID{Topic: "t"}

func start(t *testing.T, text string) *reassigntest.Cluster {
	c, err := reassigntest.New(plantest.Cluster(t, text), reassigntest.Options{})
	want(t, err, nil)
	return c
}

func want(t *testing.T, err, class error) {
	t.Helper()
	if !errors.Is(err, class) {
		t.Fatalf("got %v, want %v", err, class)
	}
}

func TestAnAddedBrokerTakesReplicas(t *testing.T) {
	c := start(t, "broker 2,3\nt-0 2,3 size=1GiB")
	want(t, c.Reassign(first, 1, 2), kerr.InvalidReplicaAssignment)
	want(t, c.AddBroker(plan.Broker{ID: 2}), plan.ErrInvalid)
	want(t, c.AddBroker(plan.Broker{ID: 1, Rack: "a"}), nil)
	want(t, c.Reassign(first, 1, 2), nil)
	c.Advance(time.Minute)
	s, err := reassign.Snapshot(t.Context(), c)
	want(t, err, nil)
	if s.Brokers[0].Rack != "a" || !slices.Equal(s.Partitions[0].ISR, []int32{1, 2}) {
		t.Errorf("the cluster is %+v", s)
	}
}

func TestSleepFollowsTheVirtualClockAndItsContext(t *testing.T) {
	c := start(t, "t-0 1")
	began, year := c.Now(), 365*24*time.Hour
	want(t, c.Sleep(t.Context(), year), nil)
	ctx, cancel := context.WithCancel(t.Context())
	c.After(time.Hour, cancel)
	want(t, c.Sleep(ctx, year), context.Canceled)
	if got := c.Now().Sub(began); got != year+time.Hour {
		t.Errorf("%v passed", got)
	}
}

func TestAFailedLogDirLosesOnlyItsOwnReplicas(t *testing.T) {
	c := start(t, "broker 1,2 dirs=/a,/b\nt-0 1,2 dirs=/a,/a size=1GiB\nt-1 1,2 dirs=/b,/a")
	want(t, c.FailLogDir(1, "/c"), plan.ErrNotFound)
	want(t, c.FailLogDir(1, "/a"), nil)
	c.Advance(time.Hour)
	s, err := reassign.Snapshot(t.Context(), c)
	want(t, err, nil)
	if p := s.Partitions; p[0].CurrentLeader() != 2 || p[0].InSync(1) || p[1].CurrentLeader() != 1 || !s.Brokers[0].LogDirs[0].Offline {
		t.Errorf("the cluster is %+v", s)
	}
	want(t, c.RepairLogDir(1, "/a"), nil)
	c.Advance(time.Minute)
	if p := c.State().Partitions[0]; !p.InSync(1) || p.Size.Value != plan.GiB {
		t.Errorf("after the repair it is %+v", p)
	}
}

func TestSizeAndLoadChangeOverTime(t *testing.T) {
	c := start(t, "t-0 1 size=1000")
	want(t, c.SetSize(first, -1), plan.ErrInvalid)
	want(t, c.SetLoad(first, plan.Partition{Traffic: plan.Known(-1.0)}), plan.ErrInvalid)
	want(t, c.SetSize(plan.PartitionID{Topic: "u"}, 1), plan.ErrNotFound)
	want(t, c.SetLoad(first, plan.Partition{Traffic: plan.Known(10.0)}), nil)
	c.Advance(100 * time.Second)
	if got := c.State().Partitions[0].Size.Value; got != 2000 {
		t.Errorf("it grew to %d", got)
	}
	for _, size := range []plan.Bytes{5000, 300} {
		want(t, c.SetSize(first, size), nil)
		want(t, c.SetLoad(first, plan.Partition{Egress: plan.Known(7.0)}), nil)
		c.Advance(time.Hour)
		if p := c.State().Partitions[0]; p.Size.Value != size || p.Traffic.Value != 10 || p.Egress.Value != 7 {
			t.Errorf("set to %d bytes, it is %+v", size, p)
		}
	}
}

func TestRefusals(t *testing.T) {
	c := start(t, "broker 1,2\nt-0 1 size=1GiB\nu-0 1")
	want(t, c.RefuseConfigs("t", true), nil)
	errs := c.Driver().AlterConfigs(t.Context(), []admin.ConfigWrite{
		{Resource: admin.Resource{Topic: "t"}, Key: throttle.InListConfig, Value: "*"},
		{Resource: admin.Resource{Topic: "u"}, Key: throttle.InListConfig, Value: "*"},
	})
	want(t, errs[0], kerr.InvalidConfig)
	want(t, errs[1], nil)
	want(t, c.RefuseConfigs("t", false), nil)

	c.RefuseNewTopics(true)
	want(t, c.CreateTopic("v", []int32{1}), kerr.PolicyViolation)
	want(t, c.Driver().ValidateTopic(t.Context(), "t", [][]int32{{1}}, nil), kerr.PolicyViolation)

	c.RemoveThrottleSupport()
	before := c.Settings()
	move := plan.Change{Topic: "t", From: plan.Placement{Replicas: []int32{1}}, To: plan.Placement{Replicas: []int32{2}}}
	_, err := reassign.New(c, reassign.Config{Throttle: throttle.At(throttle.MiBps)}).Apply(t.Context(), plan.Plan{Changes: []plan.Change{move}})
	want(t, err, plan.ErrImpossible)
	if !slices.Equal(c.Settings(), before) || c.State().Partitions[0].Moving() {
		t.Errorf("the refused run left %v and %+v", c.Settings(), c.State().Partitions[0])
	}
}

func TestALeaseRunsOutOnlyWhileFrozen(t *testing.T) {
	c, j := start(t, "t-0 1"), new(reassigntest.Journal)
	j.UseLease(c, 10*time.Second)
	w, err := j.Lock(t.Context())
	want(t, err, nil)
	left := w.(interface{ LeaseLeft() time.Duration }).LeaseLeft
	j.Freeze()
	c.Advance(time.Hour)
	want(t, w.Append(t.Context(), []byte("nobody took over")), nil)
	c.Advance(time.Hour)
	j.Freeze()
	c.Advance(9 * time.Second)
	if _, err := j.Lock(t.Context()); !errors.Is(err, reassign.ErrBusy) || left() != time.Second {
		t.Fatalf("with %v left, Lock gave %v", left(), err)
	}
	c.Advance(time.Second)
	next, err := j.Lock(t.Context())
	want(t, err, nil)
	want(t, w.Append(t.Context(), nil), reassign.ErrBusy)

	j.Vanish()
	if entries, _ := j.Read(t.Context()); len(entries) > 0 || next.Append(t.Context(), nil) == nil || left() > 0 {
		t.Errorf("the vanished journal holds %q, or can be written", entries)
	}
}

func TestCopyRateLimitsEachCopy(t *testing.T) {
	c, err := reassigntest.New(plantest.Cluster(t, "t-0..1 2,1 adding=2 removing=1 size=100MiB"), reassigntest.Options{CopyRate: throttle.MiBps})
	want(t, err, nil)
	for _, moving := range []bool{true, false} {
		c.Advance(51 * time.Second)
		if p := c.State().Partitions; p[0].Moving() != moving || p[1].Moving() != moving {
			t.Errorf("after %v the partitions are %+v", c.Elapsed(), p)
		}
	}
}

func TestASnapshotShowsCopiesOfflineReplicasAndStrays(t *testing.T) {
	given := plantest.Cluster(t, "broker 1..3 dirs=/a,/b\nt-0 2,1 adding=2 removing=1 size=100MiB dirs=/a,/a\nt-1 1,3 dirs=/a,/b")
	given.Partitions[0].Copied = map[int32]plan.Bytes{2: 30 * plan.MiB}
	given.Strays = []plan.Stray{
		{Partition: first, Broker: 3, Dir: "/a", Size: plan.Known(plan.MiB)},
		{Partition: plan.PartitionID{Topic: "u"}, Broker: 3, Dir: "/a", Size: plan.Known(plan.KiB)},
	}
	c, err := reassigntest.New(given, reassigntest.Options{Bandwidth: throttle.MiBps})
	want(t, err, nil)
	want(t, c.FailLogDir(3, "/b"), nil)
	c.Advance(10 * time.Second)
	s, err := reassign.Snapshot(t.Context(), c)
	want(t, err, nil)
	if p := s.Partitions; p[0].Copied[2] != 40*plan.MiB || !slices.Equal(p[1].Offline, []int32{3}) || !slices.Equal(s.Strays, given.Strays) {
		t.Errorf("the snapshot is %+v", s)
	}
}
