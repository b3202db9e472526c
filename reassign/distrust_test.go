package reassign_test

import (
	"context"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/kmove/kmove/internal/admin"
	"github.com/kmove/kmove/plan"
	"github.com/kmove/kmove/reassign"
	"github.com/kmove/kmove/reassign/reassigntest"
	"github.com/kmove/kmove/throttle"
)

// pausedClient calls pause once, just before its first request of one kind. If
// late is set, the request then goes out whether or not its context has ended,
// as one does that is already in a socket's buffer.
type pausedClient struct {
	driver
	configs, late bool
	pause         func()
}

func (c *pausedClient) Driver() admin.Driver { return c }

func (c *pausedClient) wait(ctx context.Context, configs bool) context.Context {
	if pause := c.pause; pause != nil && configs == c.configs {
		c.pause = nil
		if pause(); c.late {
			return context.WithoutCancel(ctx)
		}
	}
	return ctx
}

func (c *pausedClient) Reassign(ctx context.Context, targets []admin.Target) []error {
	return c.driver.Reassign(c.wait(ctx, false), targets)
}

func (c *pausedClient) AlterConfigs(ctx context.Context, writes []admin.ConfigWrite) []error {
	return c.driver.AlterConfigs(c.wait(ctx, true), writes)
}

// freezeAndCancel has another process cancel a run while its runner is paused.
func freezeAndCancel(t *testing.T, client pausedClient) (*world, plan.Plan, error) {
	t.Helper()
	w, j := newWorld(t, "broker 1..3\nt-0 1,2 size=1GiB\nt-1 1,2 size=900GiB"), new(reassigntest.Journal)
	j.UseLease(w.Cluster, 10*time.Second)
	w.cfg.Journal = j
	p := w.to("t-0..1 1,3")
	client.driver, client.pause = w.Driver(), func() {
		j.Freeze()
		w.Advance(time.Minute)
		_, err := w.runner().Cancel(t.Context(), p)
		w.must(err)
	}
	_, err := reassign.New(&client, w.cfg).Apply(t.Context(), p)
	w.wantErr(err, reassign.ErrFenced)
	return w, p, err
}

func TestRunnerThatWakesWithoutItsLeaseSendsNothing(t *testing.T) {
	for _, configs := range []bool{true, false} {
		w, _, _ := freezeAndCancel(t, pausedClient{configs: configs})
		w.wantAt("t-0..1 1,2")
		w.wantClean()
	}
}

func TestLateMovesAreOwnedUpToAndBelieved(t *testing.T) {
	w, p, err := freezeAndCancel(t, pausedClient{late: true})
	w.wantErr(err, reassign.ErrFenced, "may have sent", "t-0", "t-1")
	w.Advance(time.Minute)
	run, s, err := w.runner().Inspect(t.Context())
	if w.must(err); run.Ended || s.Done != 1 || s.Running != 1 || len(run.Rollback.Changes) != 1 {
		t.Errorf("status = %v, run = %+v", s, run)
	}
	_, err = w.runner().Cancel(t.Context(), p)
	w.must(err)
	w.wantAt("t-0 1,3\nt-1 1,2")
	run, err = reassign.ReadJournal(t.Context(), w.cfg.Journal)
	w.must(err)
	w.apply(run.Rollback)
	w.wantAt("t-0..1 1,2")
	w.wantClean()
}

func TestLateConfigsAreOwnedUpToAndRestored(t *testing.T) {
	w, p, err := freezeAndCancel(t, pausedClient{configs: true, late: true})
	w.wantErr(err, reassign.ErrFenced, "may have sent", throttle.InRateConfig)
	s, err := w.runner().Poll(t.Context(), p)
	if w.must(err); len(s.Owed) != len(w.Settings()) || len(s.Owed) == 0 {
		t.Errorf("it owes %v, and the cluster has %v", s.Owed, w.Settings())
	}
	_, err = w.runner().Cancel(t.Context(), p)
	w.must(err)
	w.wantClean()
}

func (w *world) removeSettings(keep func(reassign.Setting) bool) {
	for _, s := range slices.DeleteFunc(w.Settings(), keep) {
		s.Absent = true
		w.must(w.Set(s))
	}
}

func TestNoMoveStartsOnAThrottleThatWasRemoved(t *testing.T) {
	w := newWorld(t, "broker 1..3\nt-0..19 1,2 size=20MiB")
	w.cfg.Window.In = 1
	w.cfg.OnStatus = func(reassign.Status) { w.removeSettings(func(s reassign.Setting) bool { return s.Topic != "" }) }
	w.fault = func(r reassigntest.Request) reassigntest.Fault {
		if r.API == "AlterPartitionReassignments" && r.Items > 0 {
			w.wantSetting("", 1, throttle.OutRateConfig, tenMiB)
			w.wantSetting("", 3, throttle.InRateConfig, tenMiB)
		}
		return reassigntest.NoFault
	}
	w.apply(w.to("t-0..19 1,3"))
	w.wantClean()
}

func TestThrottleThatKeepsVanishingIsSetAgainAndExplained(t *testing.T) {
	for cause, lists := range map[string]bool{"Strimzi": true, "Cruise Control": false} {
		w := newWorld(t, "broker 1..3\nt-0 1,2 size=5000GiB")
		for i := range time.Duration(5) {
			var before []reassign.Setting
			w.After((i+1)*2*time.Minute, func() {
				before = w.Settings()
				w.removeSettings(func(s reassign.Setting) bool { return (s.Topic != "") != lists })
			})
			w.After((i+1)*2*time.Minute+10*time.Second, func() {
				if !slices.Equal(before, w.Settings()) {
					t.Errorf("ten seconds after their removal the throttles are %v", w.Settings())
				}
			})
		}
		w.applyFor(time.Hour, w.to("t-0 1,3"))
		if warnings := w.eventsOf(reassign.EventWarning); len(warnings) != 1 || !strings.Contains(warnings[0].Detail, cause) {
			t.Errorf("warnings = %v, want one that names %s", warnings, cause)
		}
		for _, e := range w.eventsOf(reassign.EventConflict) {
			if !strings.Contains(e.Detail, "set again") {
				t.Errorf("event = %v", e)
			}
		}
	}
}

// Until a write has been read back, its removal looks like a broker that lags.
func TestThrottleRemovedBeforeItIsReadBackIsSetAgain(t *testing.T) {
	w := newWorld(t, "broker 1..4\nt-0 1,2 size=5000GiB\nt-1 1,2 size=100MiB")
	const long = "0:3"
	removed, checked := false, false
	w.fault = func(r reassigntest.Request) reassigntest.Fault {
		// The short copy has ended, and its entries have just been taken off the lists.
		shortened := slices.ContainsFunc(w.Settings(), func(s reassign.Setting) bool { return s.Value == long })
		if r.API == "DescribeConfigs" && shortened && !removed {
			removed = true
			w.removeSettings(func(s reassign.Setting) bool { return s.Topic == "" })
			w.After(10*time.Second, func() {
				checked = true
				w.wantSetting("t", 0, throttle.InListConfig, long)
			})
		}
		return reassigntest.NoFault
	}
	if w.applyFor(time.Hour, w.to("t-0 1,3\nt-1 1,4")); !checked {
		t.Error("the lists were never removed")
	}
}

func TestTopicIsNotDeletedUnlessItCanBeCreated(t *testing.T) {
	w := newWorld(t, configured)
	w.RefuseNewTopics(true)
	p := recreating(w)
	s, err := w.runner().Apply(t.Context(), p)
	if w.wantErr(err, kerr.PolicyViolation); s.Started && !s.Ended || w.sent("DeleteTopics") > 0 {
		t.Errorf("status = %v, after %d deletions", s, w.sent("DeleteTopics"))
	}
}

func TestRunThatCannotCreateItsTopicAgainCanBeEnded(t *testing.T) {
	w := newWorld(t, configured)
	w.fault = func(r reassigntest.Request) reassigntest.Fault {
		if r.API == "DeleteTopics" && r.Items > 0 {
			w.RefuseNewTopics(true)
		}
		return reassigntest.NoFault
	}
	p := recreating(w)
	_, err := w.runner().Apply(t.Context(), p)
	w.wantErr(err, kerr.PolicyViolation, "resume, or cancel")
	s, err := w.runner().Cancel(t.Context(), p)
	if w.wantErr(err, reassign.ErrIncomplete, "segment.ms"); !s.Ended {
		t.Errorf("status = %v", s)
	}
}

func TestBrokersWithoutThrottlesAreRefusedBeforeAnyChange(t *testing.T) {
	w := newWorld(t, "broker 1..3\nt-0 1,2 size=1GiB")
	w.RemoveThrottleSupport()
	s, err := w.runner().Apply(t.Context(), w.to("t-0 1,3"))
	if w.wantErr(err, admin.ErrUnsupported, "unlimited"); s.Started {
		t.Errorf("status = %v", s)
	}
	w.wantNoWrites()
	w.cfg.Throttle = throttle.At(throttle.Unlimited)
	w.apply(w.to("t-0 1,3"))
}

func TestRunOutlivesItsJournal(t *testing.T) {
	for _, cancel := range []bool{false, true} {
		w, j := newWorld(t, "broker 1..3\nt-0 1,2 size=9GiB\nt-1..2 1,2 size=1GiB"), new(reassigntest.Journal)
		w.preset(reassign.Setting{Broker: 1, Key: throttle.OutRateConfig, Value: "777"})
		w.cfg.Journal, w.cfg.Window.Total = j, 2
		ctx, stop := context.WithCancel(t.Context())
		w.After(time.Minute, j.Vanish)
		if cancel {
			w.After(2*time.Minute, stop)
		}
		p, x := w.to("t-0..2 1,3"), w.runner()
		s, err := x.Apply(ctx, p)
		w.wantErr(err, reassign.ErrJournalGone)
		if stop(); cancel {
			_, err = x.Replace(t.Context(), w.to("t-2 2,3"))
			w.wantErr(err, reassign.ErrJournalGone)
			s, _ = x.Cancel(t.Context(), p)
			w.wantAt("t-0..2 1,2")
		} else {
			w.wantAt("t-0..1 1,3\nt-2 1,2")
		}
		if w.wantClean(); !s.Ended {
			t.Errorf("status = %v", s)
		}
		_, err = x.Apply(t.Context(), p)
		w.must(err)
		w.wantAt("t-0..2 1,3")
	}
}

func TestControllerRestartIsOneWarning(t *testing.T) {
	w := newWorld(t, "broker 1..3\nt-0..99 1,2 size=1GiB")
	w.cfg.Window = reassign.Window{Out: 100, In: 100}
	w.After(time.Minute, func() { w.FailController(5 * time.Minute) })
	w.apply(w.to("t-0..99 1,3"))
	warnings := w.eventsOf(reassign.EventWarning)
	if stalls := w.eventsOf(reassign.EventStalled); len(stalls) > 0 || len(warnings) != 1 || !strings.Contains(warnings[0].Detail, "controller") {
		t.Errorf("%d stalls, and the warnings %v", len(stalls), warnings)
	}
}

func TestRunOfTopicStepsSaysWhatItDid(t *testing.T) {
	w := newWorld(t, configured)
	if got := w.apply(growing(w)).String(); got != "1 of 1 topic steps done" {
		t.Errorf("status = %q", got)
	}
}

func TestLeavingADeadBrokerWarnsOfStrayDirs(t *testing.T) {
	w := newWorld(t, "broker 1..3\nt-0..1 1,2 size=1GiB")
	w.must(w.Kill(2))
	w.apply(w.to("t-0..1 1,3"))
	if warnings := w.eventsOf(reassign.EventWarning); len(warnings) != 1 || !strings.Contains(warnings[0].Detail, "-stray") {
		t.Errorf("warnings = %v", warnings)
	}
}

func TestPassThatWasHeldUpLooksAgainBeforeItWrites(t *testing.T) {
	w := newWorld(t, "broker 1..4\nt-0 1,2 size=900GiB")
	w.fault = func(r reassigntest.Request) reassigntest.Fault {
		if r.API == "DescribeConfigs" && w.sent("IncrementalAlterConfigs") > 0 {
			w.fault = nil
			w.Advance(time.Minute)
			w.must(w.Reassign(pid("t", 0), 1, 4))
		}
		return reassigntest.NoFault
	}
	_, err := w.runner().Apply(t.Context(), w.to("t-0 1,3"))
	if w.wantErr(err, reassign.ErrIncomplete, "someone else"); w.sent("AlterPartitionReassignments") > 0 {
		t.Error("it sent a target that rested on an old look")
	}
}

func TestClusterThatIsAlwaysSlowIsStillWrittenTo(t *testing.T) {
	w := newWorldWith(t, "broker 1..3\nt-0..3 1,2 size=1GiB", reassigntest.Options{Latency: 20 * time.Second})
	w.apply(w.to("t-0..3 3,1"))
	w.wantAt("t-0..3 3,1")
	w.wantClean()
}

// A file is found to be gone only by the write that comes before the next move.
func TestMoveThatFindsTheJournalGoneDoesNotStart(t *testing.T) {
	for _, to := range []string{"t-0..1 1,3", "t-0..1 1,2 dirs=/a,/b"} {
		w, path := newWorld(t, "broker 1..3 dirs=/a,/b\nt-0 1,2 dirs=/a,/a size=2GiB\nt-1 1,2 dirs=/a,/a size=1GiB"), filepath.Join(t.TempDir(), "journal")
		w.cfg.Journal, w.cfg.Window = reassign.FileJournal(path), reassign.Window{Total: 1, Disk: 1}
		w.After(time.Minute, func() { w.must(os.Remove(path)) })
		s, err := w.runner().Apply(t.Context(), w.to(to))
		if w.wantErr(err, reassign.ErrJournalGone); s.Done != 1 || s.Cancelled != 1 {
			t.Errorf("status = %v", s)
		}
		w.wantAt("t-1 1,2 dirs=/a,/a")
		w.wantClean()
	}
}
