package reassign_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/kmove/kmove/plan"
	"github.com/kmove/kmove/plan/relief"
	"github.com/kmove/kmove/reassign"
	"github.com/kmove/kmove/reassign/reassigntest"
	"github.com/kmove/kmove/throttle"
)

// accepted returns a planner's plan, and accepts its risks.
func (w *world) accepted(p plan.Plan, err error) plan.Plan {
	w.t.Helper()
	w.must(err)
	for _, h := range p.Hazards {
		w.cfg.Accept = append(w.cfg.Accept, h.Risk)
	}
	return p
}

// applyAndDie runs p, and reports whether the process died at the nth moment:
// just before and after each write to the journal, and as each write is sent.
func (w *world) applyAndDie(n int, p plan.Plan) bool {
	w.t.Helper()
	ctx, stop := context.WithCancel(w.t.Context())
	defer stop()
	cfg, others := w.cfg, w.fault
	j := &mortalJournal{Journal: cfg.Journal}
	cfg.Journal, j.around = j, func() {
		if n--; n == 0 {
			j.dead = true
			stop()
		}
	}
	w.fault = func(r reassigntest.Request) reassigntest.Fault {
		if others != nil {
			others(r)
		}
		if j.dead {
			return reassigntest.Drop
		}
		if r.Write && r.Items > 0 {
			if j.around(); j.dead {
				return reassigntest.LoseReply
			}
		}
		return reassigntest.NoFault
	}
	_, err := reassign.New(w, cfg).Apply(ctx, p)
	if w.fault = others; !j.dead && !errors.Is(err, reassign.ErrIncomplete) {
		w.must(err)
	}
	return j.dead
}

// atEveryCrash has a run die at each moment in turn, on brokers that are quick
// and on ones that lag, and then calls after.
func atEveryCrash(t *testing.T, text string, prepare func(*world) plan.Plan, after func(*world, plan.Plan)) {
	t.Helper()
	for _, lag := range []time.Duration{0, 2 * time.Second} {
		n := 1
		for died := true; died; n++ {
			t.Run(fmt.Sprintf("lag %v, moment %d", lag, n), func(t *testing.T) {
				died = false
				w := newWorldWith(t, text, reassigntest.Options{Lag: lag, Latency: time.Millisecond})
				p := prepare(w)
				if died = w.applyAndDie(n, p); died {
					after(w, p)
				}
			})
		}
		if n < 6 {
			t.Errorf("the run had only %d moments to die at", n)
		}
	}
}

// carryOn finishes the run of p, which may not have reached the journal.
func (w *world) carryOn(p plan.Plan) (reassign.Status, error) {
	s, err := w.runner().Resume(w.t.Context())
	if errors.Is(err, reassign.ErrNoRun) {
		return w.runner().Apply(w.t.Context(), p)
	}
	return s, err
}

func (w *world) replicasOf(topic string) [][]int32 {
	var lists [][]int32
	for _, p := range w.State().Partitions {
		if p.Topic == topic {
			lists = append(lists, p.Replicas)
		}
	}
	return lists
}

func (w *world) wantReplicas(topic string, want [][]int32) {
	w.t.Helper()
	if diff := cmp.Diff(want, w.replicasOf(topic)); diff != "" {
		w.t.Errorf("replicas of %s (-want +got):\n%s", topic, diff)
	}
}

// before calls f when the first request of an API that changes something arrives.
func (w *world) before(api string, f func()) {
	w.fault = func(r reassigntest.Request) reassigntest.Fault {
		if do := f; r.API == api && r.Items > 0 && do != nil {
			f = nil
			do()
		}
		return reassigntest.NoFault
	}
}

const configured = `
	broker 1..4
	topic t id=old config=min.insync.replicas:2 config=segment.ms:60000
	t-0..2 1,2 size=1GiB traffic=1MiB`

func growing(w *world) plan.Plan {
	return w.accepted(relief.AddPartitions(w.start, relief.AddOptions{Topic: "t", Onto: []int32{3, 4}, Share: 0.5}))
}

func recreating(w *world) plan.Plan {
	return w.accepted(relief.Recreate(w.start, relief.RecreateOptions{Topic: "t"}))
}

func TestGrowthSurvivesACrash(t *testing.T) {
	atEveryCrash(t, configured, growing, func(w *world, p plan.Plan) {
		_, err := w.carryOn(p)
		w.must(err)
		w.wantReplicas("t", append([][]int32{{1, 2}, {1, 2}, {1, 2}}, p.Growths[0].Replicas...))
		w.wantClean()
	})
}

func TestGrowthWaitsForAMoveOfTheFirstPartition(t *testing.T) {
	w := newWorldWith(t, configured, reassigntest.Options{Bandwidth: 10 * throttle.MiBps})
	p := growing(w)
	w.must(w.Reassign(pid("t", 0), 1, 3))
	w.apply(p)
	w.wantReplicas("t", append([][]int32{{1, 3}, {1, 2}, {1, 2}}, p.Growths[0].Replicas...))
}

func TestGrowthComesBeforeTheTopicsMoves(t *testing.T) {
	w := newWorld(t, configured)
	p := w.accepted(w.to("t-0 1,2,3").Then(growing(w)))
	w.apply(p)
	w.wantReplicas("t", append([][]int32{{1, 2, 3}, {1, 2}, {1, 2}}, p.Growths[0].Replicas...))
}

func TestGrowthSparesALaterTopicOfTheName(t *testing.T) {
	w := newWorldWith(t, configured, reassigntest.Options{Bandwidth: throttle.MiBps})
	p := growing(w)
	w.must(w.Reassign(pid("t", 0), 1, 3))
	theirs := [][]int32{{1, 2}, {1, 2}, {1, 2}}
	w.After(time.Minute, func() { w.must(errors.Join(w.DeleteTopic("t"), w.CreateTopic("t", theirs...))) })
	_, err := w.runner().Apply(t.Context(), p)
	w.wantErr(err, reassign.ErrIncomplete, "deleted before it could grow")
	w.wantReplicas("t", theirs)
}

func creating(w *world) plan.Plan {
	return w.accepted(relief.Create(w.start, relief.CreateOptions{Topic: "u", Partitions: 3, Factor: 2, Configs: map[string]string{"retention.ms": "5000"}}))
}

func TestCreationSurvivesACrash(t *testing.T) {
	atEveryCrash(t, configured, creating, func(w *world, p plan.Plan) {
		_, err := w.carryOn(p)
		w.must(err)
		w.wantReplicas("u", p.Creations[0].Replicas)
		w.wantSetting("u", 0, "retention.ms", "5000")
	})
}

func TestCreationLeavesSomeoneElsesTopicAlone(t *testing.T) {
	w := newWorld(t, configured)
	w.before("CreateTopics", func() { w.must(w.CreateTopic("u", []int32{1})) })
	_, err := w.runner().Apply(t.Context(), creating(w))
	w.wantErr(err, reassign.ErrIncomplete, "someone else created it")
	w.wantReplicas("u", [][]int32{{1}})
	w.wantClean()
}

func (w *world) wantRecreated(p plan.Plan) {
	w.t.Helper()
	w.wantReplicas("t", p.Creations[0].Replicas)
	w.wantClean()
	if id := w.State().Topics["t"].ID; id != "created-1" {
		w.t.Errorf("the topic's id is %q, want that of the first one created", id)
	}
}

func TestRecreationSurvivesACrash(t *testing.T) {
	atEveryCrash(t, configured, recreating, func(w *world, p plan.Plan) {
		_, err := w.carryOn(p)
		w.must(err)
		w.wantRecreated(p)
	})
}

func TestRecreationKeepsTheConfigsOfTheDayAndNoThrottleList(t *testing.T) {
	w := newWorld(t, configured)
	p := recreating(w)
	w.preset(reassign.Setting{Topic: "t", Key: "retention.ms", Value: "77000"})
	w.must(w.Set(reassign.Setting{Topic: "t", Key: throttle.InListConfig, Value: "0:1"}))
	w.apply(p)
	w.wantRecreated(p)
}

// A client's topic may hold acknowledged records, so it must never be deleted.
func TestRecreationAdoptsATopicThatAClientCreated(t *testing.T) {
	for _, count := range []int{1, 3, 5} {
		t.Run(fmt.Sprint(count, " partitions"), func(t *testing.T) {
			racing := func(w *world) plan.Plan {
				w.before("CreateTopics", func() { w.must(w.CreateTopic("t", slices.Repeat([][]int32{{4}}, count)...)) })
				return recreating(w)
			}
			atEveryCrash(t, configured, racing, func(w *world, p plan.Plan) {
				_, err := w.carryOn(p)
				if s := &p.Creations[0]; count > len(s.Replicas) {
					w.wantErr(err, reassign.ErrIncomplete, "with 5 partitions, not 3")
					s.Replicas = append(s.Replicas, s.Replicas[:2]...)
				} else {
					w.must(err)
				}
				w.wantRecreated(p)
			})
		})
	}
}

func TestCancelledRecreationDeletesNothingMoreAndLeavesATopic(t *testing.T) {
	atEveryCrash(t, configured, recreating, func(w *world, p plan.Plan) {
		deleted := w.State().Topics["t"].ID != "old"
		_, err := w.runner().Cancel(w.t.Context(), p)
		if w.must(err); deleted {
			w.wantRecreated(p)
			return
		}
		if w.wantClean(); w.State().Topics["t"].ID != "old" {
			w.t.Error("cancelling deleted the topic")
		}
	})
}

func TestRefusedRecreationKeepsTheConfigsForAResume(t *testing.T) {
	w := newWorld(t, configured)
	p := recreating(w)
	w.fault = func(r reassigntest.Request) reassigntest.Fault {
		if r.API == "CreateTopics" && r.Items > 0 && w.sent("DeleteTopics") > 0 {
			return reassigntest.Deny
		}
		return reassigntest.NoFault
	}
	_, err := w.runner().Apply(t.Context(), p)
	w.wantErr(err, reassign.ErrDenied, `"t"`)
	w.fault = nil
	w.resume()
	w.wantRecreated(p)
}

func TestPlanAppliedTwiceChangesNothingMore(t *testing.T) {
	for _, planner := range []func(*world) plan.Plan{growing, creating, recreating, cutting, shedding} {
		for _, journal := range []reassign.Journal{new(reassigntest.Journal), nil} {
			w := newWorld(t, configured+"\ns-0 1,2,3 size=0 traffic=0")
			w.cfg.Journal = journal
			p := planner(w)
			w.apply(p)
			w.Advance(24 * time.Hour)
			w.requests = nil
			w.apply(p)
			w.wantNoWrites()
		}
	}
}

func TestRiskThatIsNotAcceptedStopsTheRunBeforeAnyChange(t *testing.T) {
	plans := map[plan.Risk]func(*world) plan.Plan{
		plan.RiskKeyRemap: growing, plan.RiskDataLoss: recreating, plan.RiskRetentionCut: cutting, plan.RiskFewerReplicas: shedding,
		plan.RiskCompactedRemap: func(w *world) plan.Plan {
			return w.accepted(relief.AddPartitions(w.start, relief.AddOptions{Topic: "k", Share: 0.5}))
		},
		plan.RiskSingleReplica: func(w *world) plan.Plan {
			return w.accepted(relief.Shed(w.start, relief.ShedOptions{Hot: []int32{2}, Single: true}))
		},
		plan.RiskUncleanElection: func(w *world) plan.Plan { return w.accepted(relief.ElectUnclean(w.start, relief.UncleanOptions{})) },
	}
	for risk, planner := range plans {
		w := newWorld(t, configured+`
			broker 5 offline
			topic k cleanup=compact
			k-0 1,3 size=0 traffic=0
			s-0 1,2,3 size=0 traffic=0
			d-0 5,4 leader=none isr=5 size=0`)
		p := planner(w)
		// What a file says of its own risks is not to be trusted.
		p.Hazards, w.cfg.Accept = nil, slices.DeleteFunc(w.cfg.Accept, func(r plan.Risk) bool { return r == risk })
		_, err := w.runner().Apply(t.Context(), p)
		w.wantErr(err, reassign.ErrRisk, string(risk))
		w.wantNoWrites()
		_, err = reassign.ReadJournal(t.Context(), w.cfg.Journal)
		w.wantErr(err, reassign.ErrNoRun)
	}
}

func shedding(w *world) plan.Plan {
	return w.accepted(relief.Shed(w.start, relief.ShedOptions{Hot: []int32{2}}))
}

func (w *world) wantDebts(s reassign.Status, want ...plan.Debt) {
	w.t.Helper()
	run, err := reassign.ReadJournal(w.t.Context(), w.cfg.Journal)
	w.must(err)
	if diff := cmp.Diff(want, s.Debts) + cmp.Diff(want, run.Debts); diff != "" {
		w.t.Errorf("debts in the status and the journal (-want +got):\n%s", diff)
	}
}

func owed(partition int32, was ...int32) plan.Debt {
	return plan.Debt{Partition: pid("t", partition), Was: plan.Placement{Replicas: was}}
}

func TestDebtsOutliveOtherRunsUntilRestored(t *testing.T) {
	w := newWorld(t, "broker 1..4\ntopic t min-isr=2\nt-0..1 1,2,3 size=1000MiB\nu-0 1 size=0")
	debts := []plan.Debt{owed(0, 1, 2, 3), owed(1, 1, 2, 3)}
	w.wantDebts(w.apply(shedding(w)), debts...)
	w.wantAt("t-0..1 1,3")
	w.wantDebts(w.apply(w.to("u-0 4")), debts...)
	w.wantDebts(w.apply(w.accepted(relief.Shed(w.State(), relief.ShedOptions{Hot: []int32{3}, Single: true}))), debts...)
	w.wantAt("t-0..1 1")

	restore := func(opts relief.RestoreOptions) reassign.Status {
		return w.apply(w.accepted(relief.Restore(w.State(), opts)))
	}
	w.wantDebts(restore(relief.RestoreOptions{Debts: debts[:1]}), debts[1])
	w.wantDebts(restore(relief.RestoreOptions{Debts: debts, Onto: []int32{4}}), debts[1])
	w.wantDebts(restore(relief.RestoreOptions{Debts: debts, Barred: []int32{2}}))
	w.wantAt("t-0 1,2,3\nt-1 1,3,4")
	w.wantElapsed(400*time.Second, 450*time.Second) // four copies under the throttle
	w.wantClean()
}

func TestEveryShedFollowerIsOwedAfterACrash(t *testing.T) {
	const text = "broker 1..4\nt-0..1 1,2,3 size=1MiB"
	oneByOne := func(w *world) plan.Plan {
		w.cfg.Window.Leaders = 1
		return shedding(w)
	}
	atEveryCrash(t, text, oneByOne, func(w *world, p plan.Plan) {
		s, err := w.carryOn(p)
		w.must(err)
		w.wantDebts(s, owed(0, 1, 2, 3), owed(1, 1, 2, 3))
	})
	atEveryCrash(t, text, oneByOne, func(w *world, p plan.Plan) {
		s, err := w.runner().Cancel(w.t.Context(), p)
		w.must(err)
		w.Advance(time.Minute)
		w.wantDebts(w.apply(w.accepted(relief.Restore(w.State(), relief.RestoreOptions{Debts: s.Debts}))))
		w.wantAt(text)
	})
}

const leaderless = "broker 1 offline\nbroker 2..3\nt-0..1 1,2 leader=none isr=1 size=1MiB"

func electing(w *world) plan.Plan {
	return w.accepted(relief.ElectUnclean(w.start, relief.UncleanOptions{}))
}

func TestUncleanElectionSurvivesACrash(t *testing.T) {
	atEveryCrash(t, leaderless, electing, func(w *world, p plan.Plan) {
		_, err := w.carryOn(p)
		w.must(err)
		w.wantAt("t-0..1 1,2 leader=2")
	})
}

func TestUncleanElectionIsDroppedOnceALeaderIsBack(t *testing.T) {
	w := newWorld(t, leaderless)
	p := electing(w)
	w.must(w.Restart(1))
	w.apply(p)
	w.wantNoWrites()
}

func TestUncleanElectionOutlastsAPause(t *testing.T) {
	w := newWorld(t, leaderless)
	p := electing(w)
	x := w.runner()
	x.Pause()
	w.After(time.Hour, func() {
		w.wantNoWrites()
		x.Continue()
	})
	_, err := x.Apply(t.Context(), p)
	w.must(err)
	w.wantAt("t-0..1 1,2 leader=2")
}

func TestUncleanElectionFailsWithNoLiveReplica(t *testing.T) {
	w := newWorld(t, leaderless)
	p := electing(w)
	w.must(w.Kill(2))
	_, err := w.runner().Apply(t.Context(), p)
	w.wantErr(err, reassign.ErrIncomplete, "no replica of t-")
}
