package reassign_test

import (
	"errors"
	"slices"
	"testing"
	"time"

	"github.com/kmove/kmove/plan"
	"github.com/kmove/kmove/reassign"
	"github.com/kmove/kmove/reassign/reassigntest"
	"github.com/kmove/kmove/throttle"
)

// halfway is a run that has finished done-0, copies kept-0, moved-0 and free-0,
// and has yet to start queued-0. The new plan is made from before the run.
func halfway(t *testing.T) (w *world, first, second plan.Plan) {
	t.Helper()
	w = newWorld(t, `broker 1..5
		done-0 1,2 size=10MiB
		kept-0 1,2 size=9GiB
		moved-0 2,1 size=9GiB
		free-0 1,2 size=9GiB
		queued-0 1,2 size=1GiB`)
	w.preset(reassign.Setting{Broker: 1, Key: throttle.OutRateConfig, Value: "777"})
	w.cfg.Window.Total = 3
	first = w.to("done-0 1,3\nkept-0 1,3\nmoved-0 1,4\nfree-0 1,3\nqueued-0 1,3")
	for i, c := range first.Changes {
		first.Changes[i].Priority = map[string]int{"done": 1, "queued": -1}[c.Topic]
	}
	return w, first, w.to("done-0 1,5\nkept-0 3,1\nmoved-0 2,5")
}

const afterReplacement = "done-0 1,5\nkept-0 3,1\nmoved-0 2,5\nfree-0 1,3\nqueued-0 1,2"

func TestReplacementKeepsUsefulCopiesAndHasOneRollback(t *testing.T) {
	for _, inProcess := range []bool{true, false} {
		w, first, second := halfway(t)
		var x *reassign.Runner
		var id string
		replace := func() {
			s, err := x.Replace(t.Context(), second)
			w.must(err)
			id = s.RunID
		}
		w.cfg.OnStatus = func(s reassign.Status) {
			if inProcess && id == "" && w.Elapsed() > 10*time.Minute {
				if replace(); id != s.RunID {
					t.Errorf("the run %q became %q", s.RunID, id)
				}
			}
		}
		var s reassign.Status
		var err error
		if inProcess {
			x = w.runner()
			s, err = x.Apply(t.Context(), first)
			w.wantErr(err, reassign.ErrReplaced)
		} else {
			w.applyFor(10*time.Minute, first)
			w.cfg.Throttle = throttle.Throttle{}
			x = w.runner()
			replace()
			s, err = x.Resume(t.Context())
			w.must(err)
		}
		w.wantAt(afterReplacement)
		w.wantClean()
		// Broker 1 sends kept-0 and free-0 once, and done-0 twice.
		if w.wantElapsed(1840*time.Second, 1880*time.Second); !s.Ended || s.RunID != id || s.Cancelled != 1 {
			t.Errorf("status = %+v", s)
		}

		run, err := reassign.ReadJournal(t.Context(), w.cfg.Journal)
		w.must(err)
		w.cfg.Throttle = throttle.At(throttle.GiBps)
		if s = w.apply(run.Rollback); s.RunID == id {
			t.Errorf("the next run has the id %q too", id)
		}
		w.wantAt("done-0 1,2\nkept-0 1,2\nmoved-0 2,1\nfree-0 1,2\nqueued-0 1,2")
	}
}

func TestReplacementKeepsThePauseAndTheConflicts(t *testing.T) {
	w := newWorld(t, "broker 1..3\nt-0..1 1,2 size=9GiB")
	p, x := w.to("t-0 1,3"), w.runner()
	_, err := x.Step(t.Context(), p)
	w.must(err)
	x.Pause()
	w.must(w.Set(reassign.Setting{Broker: 3, Key: throttle.InRateConfig, Value: "777"}))
	w.Advance(time.Minute)
	_, err = x.Step(t.Context(), p)
	w.must(errors.Join(err, x.Close()))

	s, err := w.runner().Replace(t.Context(), w.to("t-1 1,3"))
	if w.must(err); s.Held != "paused" || len(s.Conflicts) != 1 {
		t.Errorf("status = %+v", s)
	}
}

func TestRefusedReplacementLeavesTheRunAsItWas(t *testing.T) {
	w, first, second := halfway(t)
	w.applyFor(10*time.Minute, first)
	w.must(w.Kill(5))
	w.requests = nil
	_, err := w.runner().Replace(t.Context(), second)
	w.wantErr(err, plan.ErrImpossible, "broker 5")
	w.wantNoWrites()

	x := w.runner()
	_, err = x.ResumeStep(t.Context())
	w.must(err)
	_, err = x.Replace(t.Context(), plan.Plan{Changes: []plan.Change{{Topic: "kept"}}})
	w.wantErr(err, plan.ErrInvalid)
	_, err = x.Apply(t.Context(), first)
	w.must(err)
	w.wantAt("moved-0 1,4\nqueued-0 1,3")
	w.wantClean()
}

func TestDrainRedirectsARunningRebalance(t *testing.T) {
	w := newWorld(t, "broker 1..5\nt-0..9 1..3 rf=2 size=9GiB")
	rebalance, err := plan.Generate(w.start, plan.Options{})
	w.must(err)
	w.applyFor(10*time.Minute, rebalance)
	before := w.State()
	drain, err := plan.Drain(before, plan.DrainOptions{Brokers: []int32{5}, Redirect: true})
	w.must(err)
	_, err = w.runner().Apply(t.Context(), drain)
	w.wantErr(err, reassign.ErrBusy, "replace")

	x, toFour := w.runner(), 0
	_, err = x.Replace(t.Context(), drain)
	w.must(err)
	w.After(time.Minute, func() {
		for i, p := range w.State().Partitions {
			if was := before.Partitions[i]; slices.Equal(was.Adding, []int32{4}) {
				if toFour++; p.Copied[4] <= was.Copied[4] {
					t.Errorf("the copy of %v fell from %v to %v", p.ID(), was.Copied[4], p.Copied[4])
				}
			}
		}
	})
	_, err = x.Resume(t.Context())
	if w.must(err); toFour == 0 || slices.ContainsFunc(w.State().Partitions, func(p plan.Partition) bool { return p.To().Has(5) }) {
		t.Errorf("with %d copies to broker 4, the drain ended at %v", toFour, w.State().Partitions)
	}
	w.wantClean()
}

func TestDrainCancelsACopyThatStartedAfterItWasPlanned(t *testing.T) {
	w := newWorld(t, "broker 1..4\nt-0..1 1,2 size=9GiB\nu-0 1,4 size=1GiB")
	drain, err := plan.Drain(w.start, plan.DrainOptions{Brokers: []int32{4}, Redirect: true})
	w.must(err)
	w.applyFor(time.Minute, w.to("t-0 1,3\nt-1 1,4"))
	x := w.runner()
	_, err = x.Replace(t.Context(), drain)
	w.must(err)
	_, err = x.Resume(t.Context())
	w.must(err)
	w.wantAt("t-0 1,3\nt-1 1,2")
	w.wantClean()
}

func TestWindDownLetsCopiesFinishAndStartsNothing(t *testing.T) {
	w, first, _ := halfway(t)
	_, err := w.runner().WindDown(t.Context())
	w.wantErr(err, reassign.ErrNoRun)
	w.applyFor(10*time.Minute, first)
	for range 2 { // the second finds it ended, and keeps its rollback
		s, err := w.runner().WindDown(t.Context())
		w.must(err)
		run, err := reassign.ReadJournal(t.Context(), w.cfg.Journal)
		if w.must(err); !s.Ended || s.Done != 4 || len(run.Rollback.Changes) != 4 {
			t.Errorf("status = %v, rollback = %v", s, run.Rollback)
		}
	}
	w.wantAt("kept-0 1,3\nmoved-0 1,4\nfree-0 1,3\nqueued-0 1,2")
	w.wantClean()
}

func TestPlanIsKnownByWhatItMeans(t *testing.T) {
	w, first, _ := halfway(t)
	id := w.applyFor(time.Minute, first).RunID
	first.Changes = slices.Clone(first.Changes)
	slices.Reverse(first.Changes)
	first.Changes[0].Size, first.Changes[1].Priority = plan.Known(plan.TiB), 7
	if s := w.apply(first); s.RunID != id || id == "" {
		t.Errorf("the run %q went on as %q", id, s.RunID)
	}
}

func TestReconcilePlansAnewAroundADeadDestination(t *testing.T) {
	w := newWorld(t, "broker 1..4\nt-0..3 1,2 size=9GiB")
	w.After(time.Minute, func() { w.must(w.Kill(3)) })
	calls := 0
	s, err := w.runner().Reconcile(t.Context(), func(c plan.Cluster) (plan.Plan, error) {
		if calls++; calls == 2 {
			w.wantElapsed(31*time.Minute, 45*time.Minute)
		}
		return plan.Drain(c, plan.DrainOptions{Brokers: []int32{2}})
	})
	if w.must(err); calls != 2 || !s.Ended {
		t.Errorf("after %d plans, status = %v", calls, s)
	}
	for _, p := range w.State().Partitions {
		if !slices.Equal(slices.Sorted(slices.Values(p.Replicas)), []int32{1, 4}) {
			t.Errorf("%v is at %v", p.ID(), p.Replicas)
		}
	}
}

func TestReconcileGivesUpOnATargetThatStallsTwice(t *testing.T) {
	w := newWorld(t, "broker 1..3\nt-0 1,2 size=9GiB")
	w.must(w.SetLagging(3, true))
	w.cfg.StallLimit = 5 * time.Minute
	s, err := w.runner().Reconcile(t.Context(), func(plan.Cluster) (plan.Plan, error) { return w.to("t-0 1,3"), nil })
	if w.wantErr(err, reassign.ErrStalled, "t-0"); !s.Moves[0].GaveUp {
		t.Errorf("status = %+v", s)
	}
	w.wantElapsed(14*time.Minute, 16*time.Minute)
	w.wantAt("t-0 1,2")
	w.wantClean()
}

func TestStrandedMoveDoesNotKeepTheJournalBusy(t *testing.T) {
	for name, c := range map[string]struct{ topic, to string }{
		"a disk move on a dead broker": {"min-isr=1", "t-0 1 dirs=/b"},
		"a move with no leader":        {"unclean", "t-0 2"},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t, "broker 1..4 dirs=/a,/b\ntopic t "+c.topic+"\nt-0 1 dirs=/a size=900GiB\nu-0 3 size=1GiB")
			p := w.to(c.to)
			w.must(w.SetLagging(2, true))
			w.applyFor(time.Minute, p)
			w.must(errors.Join(w.Kill(2), w.Kill(1)))
			s, err := w.runner().Cancel(t.Context(), p)
			w.wantErr(err, reassign.ErrIncomplete, "t-0")
			run, err := reassign.ReadJournal(t.Context(), w.cfg.Journal)
			if w.must(err); !s.Ended || !slices.Equal(run.Stranded, []plan.PartitionID{pid("t", 0)}) {
				t.Fatalf("status = %v, stranded = %v", s, run.Stranded)
			}
			w.apply(w.to("u-0 4"))

			w.must(errors.Join(w.Restart(1), w.Restart(2)))
			w.resume()
			if w.wantAt("t-0 1 dirs=/a\nu-0 4"); len(w.State().Partitions[0].FutureDirs) > 0 {
				t.Error("the disk move goes on")
			}
			w.wantClean()
		})
	}
}

func TestResumedRunKeepsItsWindowItsRangeAndItsPause(t *testing.T) {
	w := newWorld(t, "broker 1..3\nt-0..5 1,2 size=1GiB")
	w.cfg.Window.In, w.cfg.Throttle = 2, throttle.Throttle{}
	w.cfg.Adaptive = reassign.RateRange{Floor: throttle.MiBps, Cap: 4 * throttle.MiBps}
	p, x := w.to("t-0..5 1,3"), w.runner()
	_, err := x.Step(t.Context(), p)
	w.must(err)
	x.Pause()
	w.must(x.Close())

	most, fastest := 0, throttle.Rate(0)
	x = reassign.New(w, reassign.Config{Journal: w.cfg.Journal, OnStatus: func(s reassign.Status) {
		most, fastest = max(most, s.Running), max(fastest, s.Throttle.Default.In)
	}})
	w.After(2*time.Hour, func() {
		w.wantAt("t-0..1 1,3\nt-2..5 1,2")
		x.Continue()
	})
	_, err = x.Resume(t.Context())
	if w.must(err); most != 2 || fastest != 4*throttle.MiBps || w.Elapsed() < 2*time.Hour {
		t.Errorf("it ran %d at once, at up to %v, for %v", most, fastest, w.Elapsed())
	}
}

func TestResumedRunObeysNewRules(t *testing.T) {
	w := newWorld(t, "broker 1..4\nt-0 1,2 size=9GiB\nt-1..2 1,2 size=1GiB")
	w.cfg.Window.Total = 1
	p := w.to("t-0..1 1,3\nt-2 1,4")
	w.applyFor(time.Minute, p)
	w.cfg.Rules = plan.Rules{Brokers: []plan.BrokerRule{{Selector: plan.Selector{IDs: []int32{4}}, Retired: true}}}
	_, err := w.runner().Resume(t.Context())
	w.wantErr(err, reassign.ErrIncomplete, "t-2", "the rules forbid it")
	w.wantAt("t-0..1 1,3\nt-2 1,2")

	s, err := w.runner().Apply(t.Context(), w.to("t-2 1,4"))
	if w.wantErr(err, plan.ErrImpossible, "broker 4"); s.Started {
		t.Errorf("status = %v", s)
	}
}

func TestStalledCopyGivesUpItsPlace(t *testing.T) {
	w := newWorld(t, "broker 1..4\na-0 1,2 size=9GiB\nb-0 1,2 size=1GiB")
	w.cfg.Window.Out = 1
	w.must(w.SetLagging(3, true))
	w.wantStall(w.applyFor(10*time.Minute, w.to("a-0 1,3\nb-0 1,4")), "a-0", reassign.StallIdle, "nothing")
	w.wantAt("b-0 1,4")
}

func TestStrandedDiskMoveGivesUpItsPlaces(t *testing.T) {
	for name, fail := range map[string]func(*world){
		"its broker dies": func(w *world) { w.must(w.Kill(1)) },
		"its broker does not report its log dirs": func(w *world) {
			w.fault = func(r reassigntest.Request) reassigntest.Fault {
				if r.API == "DescribeLogDirs" && slices.Contains(r.Brokers, 1) {
					return reassigntest.Drop
				}
				return reassigntest.NoFault
			}
		},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t, "broker 1..3 dirs=/a,/b\na-0 1 dirs=/a size=900GiB\nb-0 2,3\nc-0 2 dirs=/a size=1GiB")
			w.cfg.Window, w.cfg.StallLimit = reassign.Window{Leaders: 1, DiskBrokers: 1}, 5*time.Minute
			w.applyFor(time.Minute, w.to("a-0 1 dirs=/b"))
			fail(w)
			w.cfg.OnStatus = func(s reassign.Status) {
				if w.Elapsed() > time.Hour {
					t.Fatalf("the run does not end: %v", s)
				}
			}
			x := w.runner()
			_, err := x.Replace(t.Context(), w.to("b-0 3,2\nc-0 2 dirs=/b"))
			w.must(err)
			if s, err := x.Resume(t.Context()); !s.Ended {
				t.Errorf("the run stopped as %v: %v", s, err)
			}
			w.wantAt("b-0 3,2\nc-0 2 dirs=/b")
		})
	}
}

// Each listed partition spends the leader's quota on its writes. Were more to start
// beside a copy that is outpaced, the rate that the warning asks for would not do.
func TestOutpacedCopyKeepsItsShareOfTheRate(t *testing.T) {
	w := newWorld(t, "broker 1..3\nt-0..3 1,2 size=1GiB traffic=6MiB")
	p := w.to("t-0..3 1,3")
	if s := w.applyFor(time.Hour, p); s.Running != 1 {
		t.Errorf("status = %v", s)
	}
	w.cfg.Throttle = throttle.At(20 * throttle.MiBps)
	w.apply(p)
}

func TestOnlyTheDefaultWindowWidensToFillARate(t *testing.T) {
	for window, want := range map[int]struct {
		running int
		took    time.Duration
	}{0: {32, 2400 * time.Second}, 8: {8, 9600 * time.Second}} {
		w := newWorldWith(t, "broker 1,2\nt-0..127 1 size=600MiB", reassigntest.Options{CopyRate: throttle.MiBps})
		most := 0
		w.cfg.Throttle, w.cfg.Window = throttle.At(32*throttle.MiBps), reassign.Window{In: window}
		w.cfg.OnStatus = func(s reassign.Status) { most = max(most, s.Running) }
		if w.apply(w.to("t-0..127 2")); most != want.running {
			t.Errorf("with a window of %d it ran %d at once, want %d", window, most, want.running)
		}
		w.wantElapsed(want.took, want.took*11/10)
	}
}

func TestPollDoesNotWaitForAPass(t *testing.T) {
	w := newWorld(t, "broker 1..3\nt-0 1,2 size=1GiB")
	p, x, polls := w.to("t-0 1,3"), w.runner(), 0
	w.fault = func(r reassigntest.Request) reassigntest.Fault {
		if r.API == "AlterPartitionReassignments" && r.Items > 0 { // the pass is in the middle of a request
			if s, err := x.Poll(t.Context(), p); err == nil && s.Running == 1 {
				polls++
			}
		}
		return reassigntest.NoFault
	}
	_, err := x.Apply(t.Context(), p)
	if w.must(err); polls != 1 {
		t.Errorf("%d polls were answered", polls)
	}
}

func TestDiskMoveOnADeadBrokerStaysThrottledWhileItsReplicaIsReplaced(t *testing.T) {
	for _, returns := range []bool{true, false} {
		w := newWorld(t, "broker 1..3 dirs=/a,/b\nt-0 1,2 dirs=/a,/a size=9GiB")
		w.applyFor(time.Minute, w.to("t-0 1,2 dirs=/a,/b"))
		w.must(w.Kill(2))
		x := w.runner()
		_, err := x.Replace(t.Context(), w.to("t-0 1,3"))
		w.must(err)
		if returns {
			w.After(5*time.Minute, func() { w.must(w.Restart(2)) })
			w.After(6*time.Minute, func() {
				if p := w.State().Partitions[0]; len(p.FutureDirs) > 0 || p.Dirs[2] != "/a" {
					t.Errorf("the disk move was not cancelled: %+v", p)
				}
			})
		}
		s, err := x.Resume(t.Context())
		if w.must(err); s.Done != 1 || s.Cancelled != 1 || len(s.Moves) > 0 {
			t.Errorf("status = %+v", s)
		}
		w.wantAt("t-0 1,3")
	}
}

func TestDiskMoveThatEndsAsItIsCancelledIsNotCopiedBack(t *testing.T) {
	w := newWorld(t, "broker 1 dirs=/a,/b\nt-0 1 dirs=/a size=700MiB")
	p := w.to("t-0 1 dirs=/b")
	w.applyFor(time.Minute, p)
	w.fault = func(r reassigntest.Request) reassigntest.Fault {
		if r.API == "AlterReplicaLogDirs" {
			w.fault = nil
			w.Advance(20 * time.Second)
		}
		return reassigntest.NoFault
	}
	s, err := w.runner().Cancel(t.Context(), p)
	if w.must(err); s.Done != 1 || len(w.State().Partitions[0].FutureDirs) > 0 {
		t.Errorf("status = %v, at %+v", s, w.State().Partitions[0])
	}
	w.wantAt("t-0 1 dirs=/b")
}

// A write that a poller's context cut short would cost the run its journal.
func TestPollOfTheRunningRunnerWritesNothing(t *testing.T) {
	w := newWorld(t, "broker 1..3\nt-0 1,2 size=1GiB")
	p, x := w.to("t-0 1,3"), w.runner()
	_, err := x.Step(t.Context(), p)
	w.must(err)
	w.Advance(time.Hour)
	before, _ := w.cfg.Journal.Read(t.Context())
	s, err := x.Poll(t.Context(), p)
	w.must(err)
	if after, _ := w.cfg.Journal.Read(t.Context()); s.Done != 1 || len(after) != len(before) {
		t.Errorf("the poll found %v, and the journal went from %d entries to %d", s, len(before), len(after))
	}
	w.must(x.Close())
	run, err := reassign.ReadJournal(t.Context(), w.cfg.Journal)
	if w.must(err); len(run.Rollback.Changes) != 1 {
		t.Errorf("what the poll saw was never saved: %+v", run)
	}
}

func TestSameMovesOnOtherTermsReplaceThePlan(t *testing.T) {
	for name, edit := range map[string]func(*plan.Plan){
		"ceiling":  func(p *plan.Plan) { p.MaxDiskFill = 0.5 },
		"rules":    func(p *plan.Plan) { p.Rules.MaxDiskFill = 0.5 },
		"priority": func(p *plan.Plan) { p.Changes[2].Priority = 1 },
	} {
		w := newWorld(t, "broker 1..3\nt-0..2 1,2 size=1GiB")
		w.cfg.Window.Total = 1
		first, second := w.to("t-0..2 1,3"), w.to("t-0..2 1,3")
		w.applyFor(time.Minute, first)
		edit(&second)
		x := w.runner()
		_, err := x.Replace(t.Context(), second)
		w.must(err)
		run, err := reassign.ReadJournal(t.Context(), w.cfg.Journal)
		if w.must(err); run.Plan.MaxDiskFill != second.MaxDiskFill || run.Plan.Rules.MaxDiskFill != second.Rules.MaxDiskFill || run.Plan.Changes[2].Priority != second.Changes[2].Priority {
			t.Errorf("the run did not take the new %s: %+v", name, run.Plan)
		}
		_, err = x.Resume(t.Context())
		w.must(err)
		if w.wantAt("t-0..2 1,3"); w.Elapsed() > 320*time.Second {
			t.Errorf("three copies of 102 seconds took %v", w.Elapsed())
		}
	}
}

func TestWindowDoesNotWidenWhileReplicasLag(t *testing.T) {
	w := newWorldWith(t, "broker 1..3\nt-0..31 1 size=600MiB\nother-0 1,3", reassigntest.Options{CopyRate: throttle.MiBps})
	most := 0
	w.cfg.Throttle = throttle.At(32 * throttle.MiBps)
	w.cfg.OnStatus = func(s reassign.Status) { most = max(most, s.Running) }
	w.After(15*time.Second, func() { w.must(w.SetLagging(3, true)) })
	if w.apply(w.to("t-0..31 2")); most != 8 {
		t.Errorf("it ran %d at once, want 8", most)
	}
}
