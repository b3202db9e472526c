package reassign_test

import (
	"context"
	"errors"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/kmove/kmove/internal/journal"
	"github.com/kmove/kmove/plan"
	"github.com/kmove/kmove/reassign"
	"github.com/kmove/kmove/reassign/reassigntest"
	"github.com/kmove/kmove/throttle"
)

func TestResumeKeepsThrottlesAndRestartsNoCopy(t *testing.T) {
	for _, journal := range []bool{true, false} {
		w := newWorld(t, "broker 1..3\na-0 1,2 size=1GiB\nb-0 1,2 size=100GiB\nc-0..3 1,2 size=500MiB")
		w.cfg.Window.Total = 2
		if !journal {
			w.cfg.Journal = nil
		}
		p, x := w.to("a-0 1,3\nb-0 1,3\nc-0..3 1,3"), w.runner()
		ctx, stop := context.WithCancel(t.Context())
		w.After(250*time.Second, stop)
		s, err := x.Apply(ctx, p)
		w.wantErr(err, context.Canceled)
		if s.Ended || s.Done != 1 || len(s.Owed) != 7 {
			t.Errorf("status = %v, owed %v", s, s.Owed)
		}
		for _, d := range []time.Duration{0, 2 * time.Hour} {
			w.After(d, func() {
				w.wantSetting("", 1, throttle.OutRateConfig, tenMiB)
				w.wantSetting("", 3, throttle.InRateConfig, tenMiB)
				w.wantSetting("b", 0, throttle.InListConfig, "0:3")
			})
		}
		if w.Advance(time.Minute); journal {
			w.cfg.Throttle = throttle.Throttle{} // the recorded one holds
			x = w.runner()
		}
		_, err = x.Resume(t.Context())
		w.must(err)
		if n := w.sent("AlterPartitionReassignments"); n != 6 {
			t.Errorf("%d submissions for 6 moves", n)
		}
		w.wantElapsed(10540*time.Second, 10700*time.Second)
		w.wantClean()
	}
}

func TestUnfinishedRunBlocksAnotherPlanOrCluster(t *testing.T) {
	w := newWorld(t, "cluster one\nbroker 1..3\nt-0..1 1,2 size=1GiB")
	_, err := w.runner().Resume(t.Context())
	w.wantErr(err, reassign.ErrNoRun)
	w.applyFor(time.Second, w.to("t-0 1,3"))
	_, err = w.runner().Apply(t.Context(), w.to("t-1 1,3"))
	w.wantErr(err, reassign.ErrBusy, "resume or cancel")

	other := newWorld(t, "cluster two\nbroker 1..3\nt-0..1 1,2")
	other.cfg.Journal = w.cfg.Journal
	_, err = other.runner().Resume(t.Context())
	other.wantErr(err, plan.ErrWrongCluster, "one", "two")
	other.wantNoWrites()
}

func TestBadJournalEntriesAreRefusedUntouched(t *testing.T) {
	const head = `{"kmove_run":1,"plan":{"version":1,"kmove":1,"bound":{"moves":0},"cost":{"moves":0},"partitions":[]},"facts":[`
	for words, entry := range map[string]string{
		"invalid character": "not json",
		"not the start":     `{"hello":"world"}`,
		"newer release":     `{"kmove_run":3,"facts":{}}`,
		"change 3 of 0":     head + `{"is":"started","change":3}]}`,
		"unknown kind":      head + `{"is":"teleported"}]}`,
	} {
		w := newWorld(t, "broker 1..3\nt-0 1,2")
		writer, err := w.cfg.Journal.Lock(t.Context())
		w.must(err)
		w.must(errors.Join(writer.Reset(t.Context(), []byte(entry)), writer.Close()))
		_, err = w.runner().Apply(t.Context(), w.to("t-0 1,3"))
		w.wantErr(err, reassign.ErrBadJournal, words)
		w.wantNoWrites()
		if entries, _ := w.cfg.Journal.Read(t.Context()); len(entries) != 1 || string(entries[0]) != entry {
			t.Errorf("the journal now holds %q", entries)
		}
	}
}

func TestPassingFaultsAreRetried(t *testing.T) {
	for _, fault := range []reassigntest.Fault{reassigntest.Drop, reassigntest.LoseReply, reassigntest.Partial} {
		w := newWorld(t, "broker 1..3\nt-0..9 1,2 size=100MiB")
		calls := 0
		w.fault = func(r reassigntest.Request) reassigntest.Fault {
			if calls++; r.Write && r.Items > 0 && calls%2 == 0 || w.Elapsed() > 0 && calls%7 == 0 {
				return fault
			}
			return reassigntest.NoFault
		}
		w.After(20*time.Second, func() { w.FailController(time.Minute) })
		w.apply(w.to("t-0..9 3,1"))
		w.wantAt("t-0..9 3,1")
		w.wantElapsed(100*time.Second, 200*time.Second)
		w.wantClean()
	}
}

func TestMoveThatKafkaLeavesListedIsSeenOut(t *testing.T) {
	w := newWorld(t, "broker 1,2\nt-0 1 size=9GiB")
	p := w.to("t-0 2")
	w.After(time.Minute, func() {
		w.must(w.Kill(1))
		_, err := reassign.New(w, reassign.Config{Accept: []plan.Risk{plan.RiskUncleanElection}}).
			Apply(t.Context(), plan.Plan{Unclean: []plan.PartitionID{pid("t", 0)}})
		w.must(err)
	})
	w.apply(p)
	w.wantAt("t-0 2")
	w.wantElapsed(time.Minute, 2*time.Minute)
}

func TestCancelRestoresOrderAndKeepsWhatIsDone(t *testing.T) {
	for _, journal := range []bool{true, false} {
		w := newWorld(t, "broker 1..4\nt-0 1,2,3 size=9GiB\nt-1 1,2,3 size=100MiB\nt-2 1,2,3 size=90MiB\nt-3 1,2,3 size=9GiB")
		w.cfg.Window.Total = 2
		p := w.to("t-0 3,2,4\nt-1 4,1,2\nt-2 4,1,2\nt-3 4,1,2")
		p.Changes[1].Priority = 1
		w.applyFor(time.Minute, p)
		if !journal {
			w.cfg.Journal, w.found = nil, w.Settings() // it cannot know whose they are
		}
		s, err := w.runner().Cancel(t.Context(), p)
		w.must(err)
		w.wantAt("t-0 1,2,3\nt-1 4,1,2\nt-2..3 1,2,3")
		w.wantClean()
		if !s.Ended || s.Cancelled != 3 || s.Done != 1 {
			t.Errorf("status = %v", s)
		}
	}
}

func TestCancelFromAHookStopsApply(t *testing.T) {
	w := newWorld(t, "broker 1..3\nt-0 1,2 size=9GiB")
	p := w.to("t-0 2,3")
	var x *reassign.Runner
	w.cfg.OnEvent = func(e reassign.Event) {
		if e.Kind == reassign.EventStarted {
			_, err := x.Cancel(t.Context(), p)
			w.must(err)
		}
	}
	x = w.runner()
	_, err := x.Apply(t.Context(), p)
	w.wantErr(err, reassign.ErrCancelled)
	w.wantAt("t-0 1,2")
	w.wantClean()
	_, err = w.runner().Step(t.Context(), p)
	w.wantErr(err, reassign.ErrCancelled)
}

// A whole copy brings the partition back to min ISR, but brokers say so only later.
func TestCancelSparesAReplicaThatMayJustHaveRestoredMinISR(t *testing.T) {
	for copied, spared := range map[plan.Bytes]bool{600 * plan.MiB: false, 1000 * plan.MiB: true} {
		w := newWorldWith(t, "broker 1..3\ntopic t min-isr=2\nt-0 1,2 size=1000MiB", reassigntest.Options{AwaitAll: true, Lag: 2 * time.Second})
		w.must(w.Kill(2))
		w.Advance(time.Minute)
		p := w.to("t-0 1,2,3")
		w.applyFor(20*time.Second, p)
		for w.State().Partitions[0].Copied[3] < copied {
			w.Advance(100 * time.Millisecond)
		}
		_, err := w.runner().Cancel(t.Context(), p)
		if is := w.State().Partitions[0]; slices.Contains(is.ISR, 3) != spared || errors.Is(err, reassign.ErrIncomplete) != spared {
			t.Errorf("cancelled at %v, it is %+v: %v", copied, is, err)
		}
	}
}

func TestCancelDeclinesAnUncleanElection(t *testing.T) {
	for _, setting := range []string{"unclean", "min-isr=1"} {
		w := newWorld(t, "broker 1..4\ntopic t "+setting+"\nt-0 1,2 size=1000MiB\nu-0 3 size=90GiB")
		p := w.to("t-0 3,4\nu-0 4")
		w.must(w.SetLagging(4, true))
		w.applyFor(3*time.Minute, p)
		w.must(errors.Join(w.Kill(1), w.Kill(2)))
		s, err := w.runner().Cancel(t.Context(), p)
		w.wantErr(err, reassign.ErrIncomplete, "t-0", "unclean election")
		w.wantStall(s, "t-0", reassign.StallDeclined, "not cancelled")
		w.wantAt("t-0 3,4,1,2\nu-0 3")
		w.wantSetting("t", 0, throttle.InListConfig, "0:3,0:4")

		w.must(errors.Join(w.SetLagging(4, false)))
		w.After(time.Hour, func() { w.must(errors.Join(w.Restart(1), w.Restart(2))) })
		_, err = w.runner().Resume(t.Context())
		w.wantErr(err, reassign.ErrCancelled)
		w.wantAt("t-0 3,4")
	}
}

func TestRollbackFromTheJournalAlone(t *testing.T) {
	w := newWorld(t, "broker 1..4 dirs=/a,/b\nt-0 2,1 dirs=/b,/b size=10MiB\nt-1 1,2 size=90GiB")
	p := w.to("t-0 3,2 dirs=/a,/a\nt-1 1,4")
	w.applyFor(time.Minute, p)
	_, err := w.runner().Cancel(t.Context(), p)
	w.must(err)
	run, err := reassign.ReadJournal(t.Context(), w.cfg.Journal)
	w.must(err)
	if !run.Ended || !run.Cancelled || len(run.Rollback.Changes) != 1 {
		t.Fatalf("run = %+v", run)
	}
	w.apply(run.Rollback)
	w.wantAt("t-0 2,1 dirs=/b,/b\nt-1 1,2")
	w.wantClean()
}

func TestSecondRunnerIsRefused(t *testing.T) {
	w := newWorld(t, "broker 1..3\nt-0 1,2 size=1GiB")
	p, refused := w.to("t-0 1,3"), false
	w.After(time.Minute, func() {
		_, err := w.runner().Apply(t.Context(), p)
		refused = errors.Is(err, reassign.ErrBusy)
	})
	if w.apply(p); !refused {
		t.Error("the second runner was let in")
	}
}

func TestRunnerThatLostItsJournalWritesNothing(t *testing.T) {
	w := newWorld(t, "broker 1..3\nt-0..1 1,2 size=1GiB")
	w.cfg.Window.Total = 1
	j := &mortalJournal{Journal: w.cfg.Journal}
	w.cfg.Journal = j
	w.After(time.Minute, func() { j.dead, w.requests = true, nil })
	_, err := w.runner().Apply(t.Context(), w.to("t-0..1 1,3"))
	if err == nil || !strings.Contains(err.Error(), "journal") || !slices.ContainsFunc(w.requests, func(r reassigntest.Request) bool { return !r.Write }) {
		t.Errorf("error = %v", err)
	}
	w.wantNoWrites()
}

// mortalJournal fails every write once it is dead. around, if set, is called
// before and after each write.
type mortalJournal struct {
	reassign.Journal
	dead   bool
	around func()
}

type mortalWriter struct {
	reassign.JournalWriter
	journal *mortalJournal
}

func (j *mortalJournal) Lock(ctx context.Context) (reassign.JournalWriter, error) {
	w, err := j.Journal.Lock(ctx)
	return mortalWriter{w, j}, err
}

func (w mortalWriter) LeaseLeft() time.Duration {
	return w.JournalWriter.(journal.Leased).LeaseLeft()
}

func (w mortalWriter) write(do func() error) error {
	for _, before := range []bool{true, false} {
		if w.journal.around != nil {
			w.journal.around()
		}
		if w.journal.dead {
			return errors.New("fenced")
		}
		if before {
			if err := do(); err != nil {
				return err
			}
		}
	}
	return nil
}

func (w mortalWriter) Append(ctx context.Context, entry []byte) error {
	return w.write(func() error { return w.JournalWriter.Append(ctx, entry) })
}

func (w mortalWriter) Reset(ctx context.Context, entry []byte) error {
	return w.write(func() error { return w.JournalWriter.Reset(ctx, entry) })
}
