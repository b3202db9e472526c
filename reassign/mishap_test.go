package reassign_test

import (
	"context"
	"slices"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/kmove/kmove/internal/admin"
	"github.com/kmove/kmove/plan"
	"github.com/kmove/kmove/reassign"
	"github.com/kmove/kmove/reassign/reassigntest"
	"github.com/kmove/kmove/throttle"
)

// oddCluster does what the cluster in memory has no fault for.
type oddCluster struct {
	driver
	// guarded is a topic whose configs a policy will not let anyone change.
	guarded string
	// lost is a broker that has lost its replicas with a disk.
	lost int32
	// behind is a topic whose disk moves show no progress.
	behind string
}

func (c *oddCluster) Driver() admin.Driver { return c }

func (c *oddCluster) AlterConfigs(ctx context.Context, writes []admin.ConfigWrite) []error {
	errs := make([]error, len(writes))
	for i, w := range writes {
		if errs[i] = kerr.PolicyViolation; c.guarded == "" || w.Resource.Topic != c.guarded {
			errs[i] = c.driver.AlterConfigs(ctx, writes[i:i+1])[0]
		}
	}
	return errs
}

func (c *oddCluster) LogDirs(ctx context.Context, queries []admin.DirQuery) []admin.DirReport {
	reports := c.driver.LogDirs(ctx, queries)
	for i, q := range queries {
		if q.Broker == c.lost && !q.All {
			clear(reports[i].Replicas)
		}
		for j, r := range reports[i].Replicas {
			if r.Partition.Topic == c.behind {
				reports[i].Replicas[j].FutureSize = 0
			}
		}
	}
	return reports
}

func TestHeldChangeEndsOnceItsPartitionIsGoneOrTaken(t *testing.T) {
	w := newWorld(t, "broker 1..5\na-0 1,2 size=1GiB\nb-0 1,2 size=1MiB\nc-0 1,2 size=1MiB")
	w.cfg.Window.Total, w.cfg.SkipStale = 1, true
	p := w.to("a-0 1,3\nb-0 1,4\nc-0 1,4")
	for i := range p.Changes {
		p.Changes[i].Priority = -i
	}
	w.After(time.Minute, func() { w.must(w.Kill(4)) })
	w.After(time.Hour, func() {
		w.must(w.DeleteTopic("b"))
		w.must(w.Reassign(pid("c", 0), 1, 5))
	})
	if s := w.apply(p); s.Done != 1 || s.Skipped != 2 {
		t.Errorf("status = %v", s)
	}
	w.wantAt("c-0 1,5")
}

func TestRepairPassesAMoveThatTheGateHolds(t *testing.T) {
	w := newWorld(t, "broker 1..3\nbroker 4 offline\ngrown-0 1 size=1GiB\nr-0 1,2,4 isr=1,2 size=1MiB")
	w.cfg.Gate = func(context.Context, reassign.Health) error { return context.DeadlineExceeded }
	w.applyFor(time.Hour, w.to("grown-0 1,3\nr-0 1,2,3"))
	w.wantAt("grown-0 1\nr-0 1,2,3")
}

func TestTopicThatRefusesConfigsFailsAlone(t *testing.T) {
	w := newWorld(t, "broker 1..3\na-0 1,2 size=9GiB\na-1 1,2 size=1GiB\nb-0 1,2 size=1MiB")
	w.cfg.Window.Total = 2
	p, odd := w.to("a-0..1 2,3\nb-0 2,3"), &oddCluster{driver: w.Driver(), guarded: "b"}
	s, err := reassign.New(odd, w.cfg).Apply(t.Context(), p)
	w.wantErr(err, kerr.PolicyViolation, `"b"`)
	if w.wantErr(err, reassign.ErrIncomplete, "b-0"); !s.Ended || s.Done != 2 || s.Failed != 1 || len(s.Owed) > 0 {
		t.Errorf("status = %v", s)
	}
	w.wantAt("a-0..1 2,3\nb-0 1,2")
	w.wantClean()
}

func TestMoveIsCancelledThoughItsThrottleCannotBeRemoved(t *testing.T) {
	w := newWorld(t, "broker 1..3\na-0 1,2 size=9GiB")
	p := w.to("a-0 2,3")
	w.applyFor(time.Minute, p)
	_, err := reassign.New(&oddCluster{driver: w.Driver(), guarded: "a"}, w.cfg).Cancel(t.Context(), p)
	w.wantErr(err, kerr.PolicyViolation, `"a"`)
	w.wantAt("a-0 1,2")
	_, err = w.runner().Cancel(t.Context(), p)
	w.must(err)
	w.wantClean()
}

func TestDiskMoveWhoseReplicaIsLostCanBeCancelled(t *testing.T) {
	w := newWorld(t, "broker 1,2 dirs=/d1,/d2\nt-0 2,1 dirs=/d1,/d1 size=1GiB")
	p := w.to("t-0 2,1 dirs=/d1,/d2")
	w.applyFor(time.Minute, p)
	s, err := reassign.New(&oddCluster{driver: w.Driver(), lost: 1}, w.cfg).Cancel(t.Context(), p)
	if w.must(err); !s.Ended || s.Cancelled != 1 {
		t.Errorf("status = %v", s)
	}
	w.wantClean()
}

func TestDiskMoveThatOnlyWaitsForItsBrokerCanBeCancelled(t *testing.T) {
	w := newWorld(t, "broker 1,2 dirs=/d1,/d2\na-0 1 dirs=/d1 size=9GiB\nb-0 1,2 dirs=/d1,/d1 size=1GiB")
	w.cfg.Window.DiskBrokers = 1
	p := w.to("a-0 1 dirs=/d2\nb-0 1,2 dirs=/d1,/d2")
	w.After(time.Minute, func() { w.must(w.Kill(2)) })
	w.wantStall(w.applyFor(time.Hour, p), "b-0", reassign.StallBrokerDown, "broker 2")
	s, err := w.runner().Cancel(t.Context(), p)
	if w.must(err); !s.Ended || s.Cancelled != 1 {
		t.Errorf("status = %v", s)
	}
}

func TestDiskMoveThatQueuesBehindAnotherIsNotStalled(t *testing.T) {
	w := newWorld(t, "broker 1 dirs=/d1,/d2\na-0 1 dirs=/d1 size=3000MiB\nb-0 1 dirs=/d1 size=9GiB")
	w.cfg.OnEvent = func(e reassign.Event) {
		// The move ahead takes ten minutes. After that, idle is the truth.
		if w.events = append(w.events, e); e.Kind == reassign.EventStalled && w.Elapsed() < 10*time.Minute {
			t.Errorf("at %v: %v", w.Elapsed(), e)
		}
	}
	odd := &oddCluster{driver: w.Driver(), behind: "b"}
	_, err := reassign.New(odd, w.cfg).Apply(t.Context(), w.to("a-0 1 dirs=/d2\nb-0 1 dirs=/d2"))
	if w.must(err); len(w.eventsOf(reassign.EventStalled)) == 0 {
		t.Error("a move that is idle on its own was not reported")
	}
}

func TestElectionOutlastsAnUnreachableCluster(t *testing.T) {
	w := newWorld(t, "broker 1,2\nt-0 1,2")
	var back time.Duration
	w.fault = func(r reassigntest.Request) reassigntest.Fault {
		if r.API == "ElectLeaders" && r.Items > 0 && back == 0 {
			back = w.Elapsed() + time.Hour
		}
		if w.Elapsed() < back {
			return reassigntest.Drop
		}
		return reassigntest.NoFault
	}
	w.apply(w.to("t-0 2,1"))
	w.wantAt("t-0 2,1")
}

func TestCancelledCutThatEndsByItselfCopiesNothingBack(t *testing.T) {
	w := newWorldWith(t, "broker 1..3\nt-0 1,2,3 size=1GiB", reassigntest.Options{Lag: 2 * time.Second})
	p, x := w.to("t-0 2,1"), w.runner()
	// It waits for a replica that stays, which returns just before the cancel.
	w.must(w.Kill(2))
	w.Advance(time.Minute)
	for range 3 {
		_, err := x.Step(t.Context(), p)
		w.must(err)
		w.Advance(time.Minute)
	}
	w.must(w.Restart(2))
	w.Advance(100 * time.Millisecond)
	w.requests = nil
	_, err := x.Cancel(t.Context(), p)
	w.must(err)
	w.wantNoWrites()
}

func TestCopiesInFlightKeepTheirPlaceOnAFullList(t *testing.T) {
	w := newWorld(t, "broker 101..104\nt-0..999 101,102,103 size=1GiB\nt-1000..1999 101,102,103 size=2GiB")
	w.cfg.Window = reassign.Window{Out: 2000, In: 2000, Total: 2000}
	p := w.to("t-0..1999 101,102,104")
	for range 2 {
		w.applyFor(time.Second, p)
	}
	list := throttle.ParseList(w.setting("t", 0, throttle.OutListConfig))
	if i := slices.IndexFunc(w.State().Partitions, func(p plan.Partition) bool {
		return p.Moving() && !list.Has(throttle.Entry{Partition: p.Partition, Broker: 101})
	}); i >= 0 {
		t.Errorf("t-%d is moving, and its leader is not on the list", i)
	}
}

func TestReplicaInTheWrongDirIsThrottledWithoutADiskRate(t *testing.T) {
	w := newWorld(t, "broker 1,2 dirs=/d1,/d2\nt-0 1 size=1000MiB\nu-0 2 dirs=/d2")
	w.cfg.Throttle.Default.Disk = 0
	p := w.to("t-0 2 dirs=/d2")
	w.must(w.Reassign(pid("t", 0), 2)) // as if the broker had forgotten the dir
	w.apply(p)
	w.wantAt("t-0 2 dirs=/d2")
	w.wantElapsed(200*time.Second, 210*time.Second)
	w.wantClean()
}

func TestETACountsBrokersThatWaitTheirTurn(t *testing.T) {
	for _, c := range []struct {
		window reassign.Window
		to     string
	}{
		{reassign.Window{DiskBrokers: 1}, "a-0 1 dirs=/d2\nb-0 2 dirs=/d2\nc-0 3 dirs=/d2"},
		{reassign.Window{Total: 1}, "a-0 4\nb-0 5\nc-0 6"},
	} {
		w := newWorld(t, "broker 1..6 dirs=/d1,/d2\na-0 1 dirs=/d1 size=6000MiB\nb-0 2 dirs=/d1 size=6000MiB\nc-0 3 dirs=/d1 size=6000MiB")
		w.cfg.Window = c.window
		s := w.applyFor(5*time.Minute, w.to(c.to))
		if (s.ETA.Value - 25*time.Minute).Abs() > time.Minute {
			t.Errorf("under %+v the ETA is %v, want 25 minutes", c.window, s.ETA.Value)
		}
	}
}
