package autopilot_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"math"
	"net"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/kmove/kmove/plan"
	"github.com/kmove/kmove/reassign"
	"github.com/kmove/kmove/reassign/autopilot"
	"github.com/kmove/kmove/reassign/reassigntest"
	"github.com/kmove/kmove/throttle"
)

func TestWrongSettingsAreRefusedByName(t *testing.T) {
	for _, tt := range []struct {
		name  string
		spoil func(*autopilot.Config)
	}{
		{"HealAfter", func(c *autopilot.Config) { c.HealAfter = -minute }},
		{"MaxDown", func(c *autopilot.Config) { c.MaxDown = 40 }},
		{"DiskLimit", func(c *autopilot.Config) { c.DiskLimit = math.NaN() }},
		{"DiskHorizon", func(c *autopilot.Config) { c.DiskHorizon = -1 }},
		{"Balance", func(c *autopilot.Config) { c.Balance = plan.ByFailover }},
		{"Trigger", func(c *autopilot.Config) { c.Trigger = 0.05 }},
		{"Trigger", func(c *autopilot.Config) { c.Tolerance = 0.3 }},
		{"Tolerance", func(c *autopilot.Config) { c.Tolerance = -0.1 }},
		{"Settle", func(c *autopilot.Config) { c.Settle = math.MaxInt64 }},
		{"Smoothing", func(c *autopilot.Config) { c.Smoothing = -1 }},
		{"Patience", func(c *autopilot.Config) { c.Patience = -1 }},
		{"CoolDown", func(c *autopilot.Config) { c.CoolDown = -1 }},
		{"DailyBytes", func(c *autopilot.Config) { c.DailyBytes = plan.Known(plan.Bytes(-1)) }},
		{"Hours", func(c *autopilot.Config) { c.Hours = []autopilot.Hours{{}} }},
		{"Off", func(c *autopilot.Config) { c.Off = []autopilot.Job{"healing"} }},
		{"Topics", func(c *autopilot.Config) { c.Topics.Exclude = []string{"[a"} }},
		{"Rules", func(c *autopilot.Config) { c.Rules.Topics = []plan.TopicRule{{Pin: true}} }},
		{"Interval", func(c *autopilot.Config) { c.Interval = -1 }},
		{"PollInterval", func(c *autopilot.Config) { c.PollInterval = -1 }},
		{"Store", func(c *autopilot.Config) { c.Store.State = nil }},
		{"Throttle", func(c *autopilot.Config) { c.Throttle = throttle.Throttle{} }},
		{"Window", func(c *autopilot.Config) { c.Window.In = -1 }},
		{"Meter", func(c *autopilot.Config) { c.Meter.CPU.BytesPerCore = -1 }},
		{"Meter", func(c *autopilot.Config) { c.Meter.Sources = []reassign.LoadSource{reassign.Sampler{Duration: hour}} }},
	} {
		s := newScene(t, "x-0 1")
		tt.spoil(&s.cfg)
		_, err := autopilot.New(s.kafka, s.cfg)
		if refused, ok := errors.AsType[*autopilot.SettingError](err); !ok || refused.Name != tt.name || !errors.Is(err, plan.ErrInvalid) {
			t.Errorf("a wrong %s gives %v", tt.name, err)
		}
	}
}

func TestWhatWasApprovedIsWhatRuns(t *testing.T) {
	t.Parallel()
	s := newScene(t, grown)
	var approved plan.Plan
	s.cfg.Approve = func(_ context.Context, d autopilot.Decision, p plan.Plan) error {
		if s.when(d) < 30*minute {
			return errors.New("not during the sale")
		}
		approved = p
		return nil
	}
	s.play(35 * minute)
	s.copied(0)
	same(t, "the refusals", []time.Duration{10 * minute, 20 * minute}, s.times(fail))
	s.says(fail, "not during the sale")
	s.play(3 * hour)
	for _, want := range s.before.After(approved).Partitions {
		got, _ := s.kafka.State().Partition(want.Topic, want.Partition)
		same(t, want.ID().String(), want.Replicas, got.Replicas)
	}
}

func TestAPlanThatGoesStaleDuringApprovalDoesNotRun(t *testing.T) {
	s := newScene(t, grown)
	s.cfg.Approve = func(_ context.Context, _ autopilot.Decision, p plan.Plan) error {
		return s.kafka.Reassign(p.Changes[0].ID(), p.Changes[0].From.Replicas[:2]...)
	}
	s.play(15 * minute)
	s.says(fail, "stale plan")
	s.copied(0)
}

func TestADryRunChangesAndStoresNothing(t *testing.T) {
	t.Parallel()
	s := newScene(t, grown)
	s.cfg.DryRun = true
	s.kafka.OnRequest(func(r reassigntest.Request) reassigntest.Fault {
		if r.Write {
			t.Errorf("it sent %s", r.API)
		}
		return reassigntest.NoFault
	})
	s.stop(hour, 3)
	s.play(3 * hour)
	same(t, "the proposals", []time.Duration{10 * minute, 90 * minute}, s.times(autopilot.ActionPropose))
	same(t, "the bytes of healing", 240*plan.GiB, s.told(autopilot.ActionPropose, autopilot.Heal)[0].Bytes)
	for _, j := range []reassign.Journal{s.cfg.Store.Journal, s.cfg.Store.State} {
		if entries, _ := j.Read(t.Context()); len(entries) > 0 {
			t.Error("it wrote to the store")
		}
	}
}

func TestAPauseHoldsEverythingAndOutlastsARestart(t *testing.T) {
	t.Parallel()
	s := newScene(t, grown)
	s.cfg.Window.In = 1
	first := s.pilot()
	s.at(15*minute, first.Pause)
	s.fly(hour, first)
	must(t, first.Close())
	atPause := s.kafka.BytesCopied()
	if atPause == 0 || atPause > 100*plan.GiB {
		t.Fatalf("%v were copied", atPause)
	}

	must(t, s.kafka.Kill(1))
	second := s.pilot()
	s.fly(2*hour, second)
	s.copied(atPause)
	same(t, "the phase", autopilot.Paused, second.Status().Phase)

	second.Continue()
	s.fly(2*hour+minute, second)
	same(t, "healing, whose timer ran meanwhile", []time.Duration{2 * hour}, s.times(start, autopilot.Heal))
}

func TestAPauseDuringApprovalStartsNothing(t *testing.T) {
	s := newScene(t, grown)
	var pilot *autopilot.Pilot
	s.cfg.Approve = func(context.Context, autopilot.Decision, plan.Plan) error {
		pilot.Pause()
		return nil
	}
	pilot = s.pilot()
	s.fly(15*minute, pilot)
	same(t, "the plans", 0, len(s.told(start)))
	same(t, "the phase", autopilot.Paused, pilot.Status().Phase)
}

func TestRestNeverHidesAReplicaThatIsNotInSync(t *testing.T) {
	s := newScene(t, "broker 1..3\nmine-0..1 1..2 rf=2\ntheirs-0 3,1")
	s.cfg.Topics.Include, s.cfg.Balance = []string{"mine"}, plan.ByBytes
	must(t, s.kafka.SetLagging(2, true))
	s.stop(minute, 3)
	same(t, "the decision", "rest: Kafka has 1 replica to bring back in sync; other topics have 1 replica offline; the brokers are even",
		s.play(hour).Status.Decision.String())
	same(t, "the time of the alert", 31*minute, s.times(alert)[0].Truncate(minute))
	s.saysOnce(alert, "broker 3 is down with 1 replica of topics that the autopilot does not look after")
}

func TestEachJobCanBeSwitchedOff(t *testing.T) {
	t.Parallel()
	for job, cluster := range map[autopilot.Job]string{
		autopilot.Heal:    "broker 1..3\nbroker 4 offline\nx-0..3 1..4 rf=2 size=1GiB",
		autopilot.Relieve: "broker 1 dirs=/d:10GiB\nbroker 2 dirs=/d:100GiB\nx-0..18 1 size=512MiB",
		autopilot.Repair:  "broker 1..2\nruled-0 1 size=1GiB",
		autopilot.Elect:   "x-0 1,2 leader=2",
		autopilot.Balance: "broker 1..2\nx-0..3 1 size=1GiB",
	} {
		s := newScene(t, cluster)
		s.cfg.Rules.Topics = []plan.TopicRule{{Topics: []string{"ruled"}, Brokers: plan.Selector{IDs: []int32{2}}}}
		s.cfg.Off = autopilot.Jobs()
		s.play(hour)
		s.unchanged()
		s.says(wait, "but this job is switched off")
		s.cfg.Off = slices.DeleteFunc(autopilot.Jobs(), func(j autopilot.Job) bool { return j == job })
		s.play(2 * hour)
		same(t, "the plans of "+string(job), 1, len(s.told(autopilot.ActionDone, job)))
	}
}

func TestOnlyARepairLowersAReplicationFactor(t *testing.T) {
	s := newScene(t, "broker 1..4\nx-0..11 1..3 rf=2 size=1GiB\nruled-0 1,2,3 size=1GiB")
	s.cfg.Rules.Topics = []plan.TopicRule{{Topics: []string{"ruled"}, ReplicationFactor: 2}}
	factor := func() int {
		p, _ := s.kafka.State().Partition("ruled", 0)
		return len(p.Replicas)
	}
	s.cfg.Off = []autopilot.Job{autopilot.Repair}
	s.play(hour)
	s.says(start, "broker 4 is empty")
	same(t, "the factor after balancing", 3, factor())
	s.cfg.Off = nil
	s.play(2 * hour)
	same(t, "the factor after a repair", 2, factor())
}

func TestOnlyTopicsInScopeChange(t *testing.T) {
	s := newScene(t, "broker 1..3\nmine-0..5 1 size=1GiB\ntheirs-0..5 1,2 size=1GiB")
	s.cfg.Topics.Include = []string{"m*", "gone"}
	s.stop(hour, 2)
	s.play(3 * hour)
	s.saysOnce(alert, `no topic matches "gone"`)
	if len(s.plans) == 0 {
		t.Fatal("nothing was planned")
	}
	for _, p := range s.plans {
		same(t, "the topics", []string{"mine"}, p.Topics())
	}
}

func TestBalancingKeepsToItsHoursAndHealingDoesNot(t *testing.T) {
	t.Parallel()
	s := newScene(t, grown)
	var night autopilot.Hours
	must(t, night.UnmarshalText([]byte("Tue-Thu 22:00-22:20"))) // the simulator starts on a Tuesday
	s.cfg.Hours, s.cfg.Window.In = []autopilot.Hours{night}, 1
	s.stop(30*hour, 1)
	s.play(2 * day)
	s.says(wait, "the next time window opens at 2030-01-01 22:00:00 UTC")
	same(t, "balancing", []time.Duration{22 * hour, 46 * hour}, s.times(start, autopilot.Balance))
	same(t, "its stops", []time.Duration{22*hour + 20*minute, 46*hour + 20*minute}, s.times(autopilot.ActionStop))
	same(t, "healing", []time.Duration{30*hour + 30*minute}, s.times(start, autopilot.Heal))
}

func TestHoursAreReadOrRefused(t *testing.T) {
	var h autopilot.Hours
	must(t, h.UnmarshalText([]byte("Fri-Mon,wed 22:30-06:00 UTC")))
	same(t, "the window", "{[Friday Saturday Sunday Monday Wednesday] 22h30m0s 6h0m0s UTC}", fmt.Sprint(h))
	for _, text := range []string{"", "22:00", "25:00-26:00", "Someday 01:00-02:00", "01:00-02:00 Nowhere/City", "Mon Tue 01:00-02:00"} {
		if h.UnmarshalText([]byte(text)) == nil {
			t.Errorf("%q was read as %v", text, h)
		}
	}
}

func TestHoursAreWrittenAsTheyAreRead(t *testing.T) {
	const want = `["Mon,Sat 22:30-24:00 Europe/Berlin","01:00-02:00"]`
	var hours []autopilot.Hours
	must(t, json.Unmarshal([]byte(want), &hours))
	got, err := json.Marshal(hours)
	must(t, err)
	same(t, "the JSON", want, string(got))
	for _, h := range []autopilot.Hours{{To: time.Second}, {To: 25 * hour}, {To: hour, Days: []time.Weekday{9}}, {To: hour, Zone: time.FixedZone("office", 3600)}} {
		if text, err := h.MarshalText(); err == nil {
			t.Errorf("%v was written as %q", h, text)
		}
	}
}

func TestTheBudgetSpreadsARebalanceOverDays(t *testing.T) {
	t.Parallel()
	s := newScene(t, grown)
	s.cfg.DailyBytes = plan.Known(200 * plan.GiB)
	result := s.play(day)
	s.copied(200 * plan.GiB)
	same(t, "the budget", autopilot.Budget{Used: 200 * plan.GiB, Limit: 200 * plan.GiB}, result.Status.Budget)
	s.says(wait, "200 GiB of the daily 200 GiB is used")
	s.play(4 * day)
	same(t, "replicas", slices.Repeat([]int{16}, 9), s.replicas())
	s.copiedAtMost(500 * plan.GiB)
	s.rests()
}

func TestAPlanThatOutgrowsTheBudgetIsStopped(t *testing.T) {
	t.Parallel()
	s := newScene(t, grown)
	s.cfg.DailyBytes, s.cfg.Window.In = plan.Known(500*plan.GiB), 1
	s.scale(15*minute, "*", 3)
	s.play(day)
	s.saysOnce(autopilot.ActionStop, "the plan copies 1.4 TiB, and the daily budget has 500 GiB for it")
	s.copiedAtMost(500 * plan.GiB)
	s.play(5 * day)
	same(t, "replicas", slices.Repeat([]int{16}, 9), s.replicas())
}

func TestAnUnreachableClusterIsWaitedFor(t *testing.T) {
	t.Parallel()
	for name, fault := range map[string]reassigntest.Fault{"silent": reassigntest.Drop, "denied": reassigntest.Deny} {
		t.Run(name, func(t *testing.T) {
			s := newScene(t, grown)
			s.at(20*minute, func() { s.kafka.OnRequest(func(reassigntest.Request) reassigntest.Fault { return fault }) })
			pilot := s.pilot()
			s.fly(2*hour, pilot)
			status := pilot.Status()
			same(t, "the phase", autopilot.Unreachable, status.Phase)
			same(t, "the last good pass", 19*minute, status.LastGoodPass.Sub(s.began))
			s.saysOnce(alert, "the cluster cannot be read")

			s.kafka.OnRequest(nil)
			s.fly(4*hour, pilot)
			same(t, "replicas", slices.Repeat([]int{16}, 9), s.replicas())
			s.rests()
		})
	}
}

func TestAnUnreachableLoadSourceStopsBalancingUntilItIsBack(t *testing.T) {
	t.Parallel()
	s := newScene(t, grown)
	working := s.cfg.Meter
	s.cfg.Balance, s.cfg.Meter = allLoads, unreachableMeter()
	s.play(day)
	s.unchanged()
	s.saysOnce(alert, "the load source cannot be read: measuring load: connection refused")
	s.cfg.Meter = working
	s.play(day + 3*hour)
	same(t, "replicas", slices.Repeat([]int{16}, 9), s.replicas())
}

func TestTheDefaultMeterSamplesTheCluster(t *testing.T) {
	s := newScene(t, "x-0..7 1,2 size=1GiB traffic=1MB")
	s.cfg.Balance, s.cfg.Meter = plan.ByEgress, reassign.LoadMeter{}
	s.cfg.Smoothing, s.cfg.Patience = 24*minute, 10*minute
	s.fly(hour, s.pilot())
	same(t, "the cost", plan.Cost{LeaderChanges: 4}, s.plans[0].Cost())
}

// failing is a journal that fails while err is set.
type failing struct {
	reassign.Journal
	err *error
}

func (j failing) Lock(ctx context.Context) (reassign.JournalWriter, error) {
	if *j.err != nil {
		return nil, *j.err
	}
	w, err := j.Journal.Lock(ctx)
	return failingWriter{w, j.err}, err
}

type failingWriter struct {
	reassign.JournalWriter
	err *error
}

func (w failingWriter) Reset(ctx context.Context, entry []byte) error {
	if *w.err != nil {
		return *w.err
	}
	return w.JournalWriter.Reset(ctx, entry)
}

func TestNothingStartsUnlessTheStateIsStored(t *testing.T) {
	s := newScene(t, grown)
	var broken error
	s.cfg.Store.State = failing{s.cfg.Store.State, &broken}
	s.at(5*minute, func() { broken = &net.OpError{Op: "dial", Err: fs.ErrPermission} }) // as from a firewall
	pilot := s.pilot()
	s.fly(hour, pilot)
	s.unchanged()
	s.saysOnce(wait, "the store cannot be used")
	broken = nil
	s.fly(hour+minute, pilot)
	same(t, "the plans", []time.Duration{hour}, s.times(start))
}

func TestAnInstanceThatCannotTakeUpTheRunYetStillKnowsItsMoves(t *testing.T) {
	t.Parallel()
	s := newScene(t, grown)
	s.cfg.Throttle, s.cfg.HealAfter = throttle.At(10*throttle.MiBps), minute
	s.stop(15*minute, 3)
	s.play(20 * minute) // healing has replaced the plan, whose copies go on
	broken := reassign.ErrUnreachable
	s.cfg.Store.Journal = failing{s.cfg.Store.Journal, &broken}
	s.at(22*minute, func() { broken = nil })
	s.fly(hour, s.pilot())
	s.says(alert, "the run cannot go on for now")
	s.neverSawOthers()
}

func TestRunFailsOnAStoreThatNoWaitCanMend(t *testing.T) {
	holding := func(entry string) autopilot.Store {
		store := autopilot.Store{Journal: new(reassigntest.Journal), State: new(reassigntest.Journal)}
		w, err := store.State.Lock(t.Context())
		must(t, errors.Join(err, w.Reset(t.Context(), []byte(entry)), w.Close()))
		return store
	}
	for _, tt := range []struct {
		store autopilot.Store
		class error
		says  string
	}{
		{holding(`{"kmove_autopilot": 2, "brokers": "anything"}`), reassign.ErrBadJournal, "use a newer release"},
		{holding(`{"plan": {}}`), reassign.ErrBadJournal, "used for nothing else"},
		{holding(`{"kmove_autopilot": 1, "partitions": [{"topic": "x", "rows": "AAAA"}]}`), reassign.ErrBadJournal, "cut short"},
		{holding(`{"kmove_autopilot": 1, "cluster_id": "staging"}`), plan.ErrWrongCluster, `"staging"`},
		{autopilot.FileStore(t.TempDir() + "/missing/journal"), fs.ErrNotExist, "missing"},
	} {
		s := newScene(t, "cluster prod\n"+grown)
		s.cfg.Store = tt.store
		before, _ := tt.store.State.Read(t.Context())
		ctx, cancel := context.WithCancel(t.Context())
		s.at(hour, cancel)
		if err := s.pilot().Run(ctx); !errors.Is(err, tt.class) || !strings.Contains(err.Error(), tt.says) {
			t.Errorf("got %v, want %v with %q", err, tt.class, tt.says)
		}
		cancel()
		after, _ := tt.store.State.Read(t.Context())
		same(t, "the store", before, after)
	}
}

func TestAnUnfinishedRunInTheJournalIsCarriedOn(t *testing.T) {
	s := newScene(t, "broker 1..2\nx-0..3 1..2 rf=1 size=20GiB")
	p, err := plan.Assign(s.before, plan.Assignment{{Topic: "x", Partition: 0}: {Replicas: []int32{2}}, {Topic: "x", Partition: 1}: {Replicas: []int32{1}}})
	must(t, err)
	runner := reassign.New(s.kafka, reassign.Config{Journal: s.cfg.Store.Journal, Throttle: s.cfg.Throttle})
	_, err = runner.Step(t.Context(), p)
	must(t, err)

	pilot := s.pilot()
	s.fly(3*minute, pilot)
	same(t, "the runs taken from a live process", 0, len(s.told(autopilot.ActionWork)))
	must(t, runner.Close())
	s.fly(hour, pilot)
	s.says(autopilot.ActionWork, "the journal holds an unfinished run")
	s.copied(40 * plan.GiB)
	s.rests()
}

func TestThrottlesOwedToADeadBrokerAreRestoredWhenItReturns(t *testing.T) {
	t.Parallel()
	s := newScene(t, grown)
	s.stop(20*minute, 1)
	s.start(day, 1)
	s.play(23 * hour)
	if !slices.ContainsFunc(s.kafka.Settings(), func(s reassign.Setting) bool { return s.Topic == "" && s.Broker == 1 }) {
		t.Fatal("nothing is owed to broker 1")
	}
	s.play(day + 5*minute)
	s.unthrottled()
}

func TestAConfigThatCannotBePutBackIsReportedAndRetriedEverMoreRarely(t *testing.T) {
	t.Parallel()
	s := newScene(t, "broker 1..2\nx-0..1 1 size=100GiB")
	s.at(15*minute, func() { must(t, s.kafka.RefuseConfigs("x", true)) })
	s.play(day)
	s.saysOnce(alert, `of topic "x"; either a move cannot end or the topic refuses configs`)

	before, _ := s.cfg.Store.Journal.Read(t.Context())
	s.at(4*day, func() { must(t, s.kafka.RefuseConfigs("x", false)) })
	result := s.play(5*day + hour)
	if after, _ := s.cfg.Store.Journal.Read(t.Context()); len(after)-len(before) > 60 {
		t.Errorf("the journal grew from %d to %d entries", len(before), len(after))
	}
	same(t, "the alerts at the end", 0, len(result.Status.Alerts))
	s.unthrottled()
}

func TestStatusAndControlsAreSafeBesideRun(t *testing.T) {
	s := newScene(t, "broker 1..2\nx-0..3 1 size=1GiB")
	pilot := s.pilot()
	ctx, cancel := context.WithCancel(t.Context())
	var wg sync.WaitGroup
	wg.Go(func() { _ = pilot.Run(ctx) })
	for _, step := range []struct {
		control func()
		want    autopilot.Phase
	}{{pilot.Pause, autopilot.Paused}, {pilot.Continue, autopilot.Resting}} {
		for step.control(); pilot.Status().Phase != step.want; {
			time.Sleep(time.Millisecond)
		}
	}
	cancel()
	wg.Wait()
	same(t, "replicas", []int{2, 2}, s.replicas())
}
