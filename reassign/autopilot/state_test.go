package autopilot_test

import (
	"encoding/json"
	"flag"
	"os"
	"slices"
	"testing"
	"time"

	"github.com/kmove/kmove/internal/synth"
	"github.com/kmove/kmove/plan"
	"github.com/kmove/kmove/reassign/autopilot"
)

var epoch = time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)

func marshal(t testing.TB, state autopilot.State) string {
	t.Helper()
	text, err := json.Marshal(state)
	must(t, err)
	return string(text)
}

func decide(t testing.TB, settings autopilot.Settings, state autopilot.State, c plan.Cluster, at time.Duration) autopilot.Verdict {
	t.Helper()
	v, err := autopilot.Decide(settings, state, autopilot.Observation{Cluster: c}, epoch.Add(at))
	must(t, err)
	return v
}

func TestDecideIsPure(t *testing.T) {
	s := newScene(t, grown)
	must(t, s.kafka.Kill(3))
	c := s.kafka.State()
	slices.Reverse(c.Partitions)
	untouched := c.Clone()

	var state autopilot.State
	var reasons []string
	for _, at := range []time.Duration{0, 12 * minute, 30 * minute} {
		stored := marshal(t, state)
		var reread autopilot.State
		must(t, json.Unmarshal([]byte(stored), &reread))
		v, again := decide(t, autopilot.Settings{}, state, c, at), decide(t, autopilot.Settings{}, reread, c, at)
		if v.Acts() {
			v, again = v.Accepted(), again.Accepted()
		}
		same(t, "the state that was given", stored, marshal(t, state))
		same(t, "the next state", marshal(t, v.State), marshal(t, again.State))
		same(t, "the plan", v.Plan, again.Plan)
		state, reasons = v.State, append(reasons, v.String())
	}
	same(t, "the cluster", untouched, c)
	same(t, "the decisions", []string{
		"wait (heal): broker 3 has been down 0 of 30 minutes",
		"wait (heal): broker 3 has been down 12 of 30 minutes",
		"start (heal): broker 3 has been down for 30 minutes, with 24 replicas; 24 changes, copying 240 GiB",
	}, reasons)
}

func TestARackIsRememberedWhenKafkaNoLongerListsItsBrokers(t *testing.T) {
	c := newScene(t, even).before
	state := decide(t, autopilot.Settings{}, autopilot.State{}, c, 0).State
	c.Brokers = slices.DeleteFunc(c.Brokers, func(b plan.Broker) bool { return b.Rack == "a" })
	for want, state := range map[string]autopilot.State{`the whole of rack "a" is down (brokers 1, 4), so`: state, "brokers 1, 4 are down and may be a whole rack, so": {}} {
		v := decide(t, autopilot.Settings{}, decide(t, autopilot.Settings{}, state, c, minute).State, c, hour)
		same(t, "the reason", want+" nothing is healed; if they are gone for good, mark them retired in the rules", v.Reason)
	}
}

func TestAnIdlePassDoesNoPlanning(t *testing.T) {
	t.Parallel()
	// The second cluster is uneven for good, which one try must be enough to find out.
	for text, want := range map[string]int{even: 0, "broker 1..3 rack=a,a,b\nx-0..5 1,3 size=1GiB\ny-0..5 3,2 size=1GiB": 1} {
		c := newScene(t, text).before
		var state autopilot.State
		planned := 0
		for at := time.Duration(0); at < 3*day; at += 10 * minute {
			v := decide(t, autopilot.Settings{Balance: plan.ByBytes}, state, c, at)
			if state = v.State; v.Planned {
				planned++
			}
		}
		same(t, "the passes that planned", want, planned)
	}
}

func TestTopicsAreSpreadWithinTheBrokersThatTheRulesAllow(t *testing.T) {
	pool := plan.TopicRule{Topics: []string{"pay"}, Brokers: plan.Selector{IDs: []int32{4, 5, 6}}, Exclusive: true}
	sites := plan.TopicRule{Topics: []string{"*"}, Spread: []plan.Site{{Selector: plan.Selector{IDs: []int32{1, 2, 3, 4}}, Replicas: 1}, {Selector: plan.Selector{IDs: []int32{5, 6}}, Replicas: 1}}}
	for _, tt := range []struct {
		rule       plan.TopicRule
		partitions string
		want       float64
	}{
		{pool, "pay-0..5 4..6 rf=2\nlogs-0..5 1..3 rf=2", 0},
		{pool, "pay-0..5 4,5\nlogs-0..5 1..3 rf=2", 4.0 / 24},
		{sites, "x-0..1 1,5\nx-2..3 2,6\nx-4..5 3,5\nx-6..7 4,6", 0},
	} {
		settings := autopilot.Settings{Balance: plan.ByTopics, Rules: plan.Rules{Topics: []plan.TopicRule{tt.rule}}}
		v := decide(t, settings, autopilot.State{}, newScene(t, "broker 1..6\n"+tt.partitions).before, 0)
		same(t, tt.partitions, []autopilot.Imbalance{{Of: "topics", Broker: -1, Off: tt.want}}, v.Imbalance)
	}
}

func TestTheStoreDoesNotGrowWithTime(t *testing.T) {
	t.Parallel()
	s := newScene(t, "broker 1..3 dirs=/d:1TiB\nx-0..5 1..3 rf=2 size=1GiB")
	s.cfg.Smoothing, s.cfg.Interval = 12*day, 20*minute
	// Every day a broker is replaced by one with a new id.
	for i := range int32(40) {
		s.join(time.Duration(i)*day, 4+i, "")
		s.stop(time.Duration(i)*day+12*hour, 1+i)
	}
	size := func() int {
		state, err := s.cfg.Store.Read(t.Context())
		must(t, err)
		entries, _ := s.cfg.Store.State.Read(t.Context())
		if len(entries) > 32 || len(state.History()) != 100 {
			t.Errorf("the store has %d entries and %d decisions", len(entries), len(state.History()))
		}
		history, err := json.Marshal(state.History())
		must(t, err)
		return len(marshal(t, state)) - len(history)
	}
	s.play(20 * day)
	halfway := size()
	if s.play(40 * day); size() > halfway*11/10 {
		t.Errorf("the state grew from %d to %d bytes, its history apart", halfway, size())
	}
}

var writeFixture = flag.Bool("write-fixture", false, "write the fixture of a new version of the state, if it is missing")

// The fixture was stored 12 minutes after broker 3 went down, with the daily budget
// spent on filling brokers 7 to 9. It must never be edited.
func TestAStateOfVersion1IsRead(t *testing.T) {
	const path = "testdata/v1/state.json"
	s := newScene(t, "cluster prod\n"+grown)
	s.cfg.Balance, s.cfg.DailyBytes = allLoads, plan.Known(100*plan.GiB)
	s.stop(2*hour, 3)
	if _, err := os.Stat(path); *writeFixture && err != nil {
		s.play(2*hour + 12*minute)
		state, err := s.cfg.Store.Read(t.Context())
		must(t, err)
		must(t, os.WriteFile(path, []byte(marshal(t, state)+"\n"), 0o600))
		return
	}
	text, err := os.ReadFile(path)
	must(t, err)
	var state autopilot.State
	must(t, json.Unmarshal(text, &state))
	same(t, "the state written again", string(text), marshal(t, state)+"\n")

	must(t, s.kafka.Kill(3))
	v := decide(t, s.cfg.Settings, state, s.kafka.State(), 2*hour+12*minute)
	same(t, "the decision", "wait (heal): broker 3 has been down 12 of 30 minutes", v.String())
	same(t, "the budget", autopilot.Budget{Used: 100 * plan.GiB, Limit: 100 * plan.GiB}, v.Budget)
	same(t, "the second decision in the history", "start (balance): broker 7 is empty", v.State.History()[1].String()[:34])
	if !slices.ContainsFunc(v.Imbalance, func(i autopilot.Imbalance) bool { return i.Of == "egress" && i.Off != 0 }) {
		t.Errorf("the smoothed loads are lost: %v", v.Imbalance)
	}
}

func TestSkippingIdlePassesChangesNoDecision(t *testing.T) {
	t.Parallel()
	scenes := [2]*scene{}
	for i := range scenes {
		s := sceneOf(t, synth.Spec{Seed: 1, Partitions: 24, Brokers: 6, Racks: "abc", TopicSize: 12}.Cluster())
		s.cfg.Balance, s.cfg.Interval, s.story.Noise = plan.ByCount|plan.ByBytes|plan.ByTraffic, 2*minute, 0.2
		s.cfg.Smoothing, s.cfg.Patience, s.cfg.CoolDown = 4*hour, 100*minute, 5*hour
		s.stop(70*minute+time.Second, 2)
		s.join(5*hour+7*minute, 7, "b")
		s.scale(8*hour, s.before.Partitions[0].Topic, 3)
		scenes[i] = s
	}
	scenes[0].play(day)
	must(t, scenes[1].kafka.Play(scenes[1].story))
	scenes[1].fly(day, scenes[1].pilot())
	if len(scenes[0].plans) < 2 {
		t.Errorf("only %d plans ran", len(scenes[0].plans))
	}
	same(t, "the decisions", scenes[1].decisions, scenes[0].decisions)
}
