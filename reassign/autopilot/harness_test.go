package autopilot_test

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/kmove/kmove/plan"
	"github.com/kmove/kmove/plan/plantest"
	"github.com/kmove/kmove/reassign"
	"github.com/kmove/kmove/reassign/autopilot"
	"github.com/kmove/kmove/reassign/autopilot/rehearsal"
	"github.com/kmove/kmove/reassign/reassigntest"
	"github.com/kmove/kmove/throttle"
)

const (
	minute = time.Minute
	hour   = time.Hour
	day    = 24 * hour
)

// even has six brokers in three racks. Each holds 24 replicas of 10 GiB, and leads 8.
const even = `
	broker 1..6 rack=a,b,c dirs=/d:1TiB
	topic orders min-isr=2
	topic clicks min-isr=2
	orders-0..35 1..6 rf=3 size=10GiB traffic=100KB
	clicks-0..11 1..6 rf=3 size=10GiB traffic=100KB
`

// grown is even with three empty brokers more.
const grown = even + "broker 7..9 rack=a,b,c dirs=/d:1TiB\n"

const allLoads = plan.ByCount | plan.ByBytes | plan.ByTraffic | plan.ByEgress

// scene is a cluster in memory with an autopilot's config. Tests change cfg, say
// what happens, and then play.
type scene struct {
	testing.TB
	kafka *reassigntest.Cluster
	cfg   autopilot.Config
	story reassigntest.Story
	// before is the cluster at the start, and began that time.
	before plan.Cluster
	began  time.Time
	// decisions and plans hold all that any instance has told and started.
	decisions []autopilot.Decision
	plans     []plan.Plan
}

func newScene(t testing.TB, text string) *scene {
	t.Helper()
	c := plantest.Cluster(t, text)
	for i := range c.Partitions {
		c.Partitions[i].Egress = c.Partitions[i].Traffic
	}
	return sceneOf(t, c)
}

func sceneOf(t testing.TB, c plan.Cluster) *scene {
	t.Helper()
	return sceneOn(t, c, reassigntest.Options{})
}

func sceneOn(t testing.TB, c plan.Cluster, opts reassigntest.Options) *scene {
	t.Helper()
	kafka, err := reassigntest.New(c, opts)
	must(t, err)
	s := &scene{TB: t, kafka: kafka, before: kafka.State(), began: kafka.Now()}
	must(t, kafka.Play(reassigntest.Story{})) // retention holds the sizes
	s.cfg = autopilot.Config{
		Store:        autopilot.Store{Journal: new(reassigntest.Journal), State: new(reassigntest.Journal)},
		Throttle:     throttle.At(50 * throttle.MiBps),
		PollInterval: minute,
		Meter:        reassign.LoadMeter{Sources: []reassign.LoadSource{kafka}},
		OnDecision:   func(d autopilot.Decision) { s.decisions = append(s.decisions, d) },
		Approve: func(_ context.Context, _ autopilot.Decision, p plan.Plan) error {
			s.plans = append(s.plans, p)
			return nil
		},
	}
	t.Cleanup(func() {
		if t.Failed() {
			t.Log(s.log())
		}
	})
	return s
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func same[T any](t testing.TB, what string, want, got T) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("%s (-want +got):\n%s", what, diff)
	}
}

func (s *scene) log() string {
	var text strings.Builder
	for _, d := range s.decisions[:min(len(s.decisions), 60)] {
		fmt.Fprintf(&text, "\n%12v %v", s.when(d), d)
	}
	return text.String()
}

func (s *scene) when(d autopilot.Decision) time.Duration { return d.Time.Sub(s.began) }

// at has f happen at a time from the start.
func (s *scene) at(t time.Duration, f func()) { s.kafka.After(t-s.kafka.Elapsed(), f) }

func (s *scene) stop(t time.Duration, ids ...int32) {
	s.story.Events = append(s.story.Events, reassigntest.Event{At: t, Stop: ids})
}

func (s *scene) start(t time.Duration, ids ...int32) {
	s.story.Events = append(s.story.Events, reassigntest.Event{At: t, Start: ids})
}

func (s *scene) join(t time.Duration, id int32, rack string) {
	s.story.Events = append(s.story.Events, reassigntest.Event{At: t, Join: []reassigntest.Joiner{{ID: id, Rack: rack}}})
}

func (s *scene) scale(t time.Duration, topic string, by float64) {
	s.story.Events = append(s.story.Events, reassigntest.Event{At: t, Scale: reassigntest.Scale{Topics: []string{topic}, By: by}})
}

// setTraffic gives a topic's partitions that traffic, and as much egress.
func (s *scene) setTraffic(topic string, rate float64) {
	for _, p := range s.kafka.State().Partitions {
		if p.Topic == topic {
			must(s, s.kafka.SetLoad(p.ID(), plan.Partition{Traffic: plan.Known(rate), Egress: plan.Known(rate)}))
		}
	}
}

// play rehearses the story with a new instance, until a time from the start.
func (s *scene) play(until time.Duration) rehearsal.Result {
	s.Helper()
	result, err := rehearsal.Run(s.Context(), s.kafka, s.story, s.cfg, until-s.kafka.Elapsed())
	must(s, err)
	s.story = reassigntest.Story{}
	return result
}

func (s *scene) pilot() *autopilot.Pilot {
	s.Helper()
	pilot, err := autopilot.New(s.kafka, s.cfg)
	must(s, err)
	return pilot
}

// fly makes every pass of some instances until a time from the start, and leaves them open.
func (s *scene) fly(until time.Duration, pilots ...*autopilot.Pilot) {
	s.Helper()
	for s.kafka.Elapsed() < until {
		nap := until - s.kafka.Elapsed()
		for _, pilot := range pilots {
			wait, err := pilot.Step(s.Context())
			must(s, err)
			nap = min(nap, wait)
		}
		s.kafka.Advance(nap)
	}
}

// told returns the decisions with an action, and with one of the jobs if any is given.
func (s *scene) told(action autopilot.Action, jobs ...autopilot.Job) []autopilot.Decision {
	return slices.DeleteFunc(slices.Clone(s.decisions), func(d autopilot.Decision) bool {
		return d.Action != action || len(jobs) > 0 && !slices.Contains(jobs, d.Job)
	})
}

// times returns when those decisions were made.
func (s *scene) times(action autopilot.Action, jobs ...autopilot.Job) (times []time.Duration) {
	for _, d := range s.told(action, jobs...) {
		times = append(times, s.when(d))
	}
	return times
}

// says checks that some decision with the action has the phrase, and returns how many do.
func (s *scene) says(action autopilot.Action, phrase string) (n int) {
	s.Helper()
	for _, d := range s.told(action) {
		if strings.Contains(d.Reason, phrase) {
			n++
		}
	}
	if n == 0 {
		s.Errorf("no %s says %q", action, phrase)
	}
	return n
}

func (s *scene) saysOnce(action autopilot.Action, phrase string) {
	s.Helper()
	if n := s.says(action, phrase); n > 1 {
		s.Errorf("%d decisions say %q, want one", n, phrase)
	}
}

func (s *scene) copied(want plan.Bytes) {
	s.Helper()
	if got := s.kafka.BytesCopied(); got != want {
		s.Errorf("copied %v (%d), want %v", got, got, want)
	}
}

func (s *scene) copiedAtMost(limit plan.Bytes) {
	s.Helper()
	if got := s.kafka.BytesCopied(); got > limit {
		s.Errorf("copied %v, want at most %v", got, limit)
	}
}

// replicas returns how many each broker holds, by id.
func (s *scene) replicas() (counts []int) {
	for _, l := range s.kafka.State().Loads() {
		counts = append(counts, l.Replicas)
	}
	return counts
}

// unchanged checks that every partition has the replicas and the leader that it began with.
func (s *scene) unchanged() {
	s.Helper()
	layout := func(c plan.Cluster) map[string]string {
		out := map[string]string{}
		for _, p := range c.Partitions {
			out[p.ID().String()] = fmt.Sprint(p.Replicas, " led by ", p.CurrentLeader())
		}
		return out
	}
	if want, got := layout(s.before), layout(s.kafka.State()); !maps.Equal(want, got) {
		same(s, "the layout", want, got)
	}
}

// rests checks that the autopilot has come to rest, with every replica in sync and no
// throttle left on a topic or a live broker.
func (s *scene) rests() {
	s.Helper()
	c := s.kafka.State()
	for _, p := range c.Partitions {
		if p.Moving() || len(p.ISR) < len(p.Replicas) {
			s.Errorf("%v is on %v with %v in sync", p.ID(), p.Replicas, p.ISR)
			break
		}
	}
	s.unthrottled()
	if last := s.decisions[len(s.decisions)-1]; last.Action != autopilot.ActionRest {
		s.Errorf("the last decision is %v", last)
	}
}

// neverSawOthers checks that no move of the autopilot's was taken for someone else's.
func (s *scene) neverSawOthers() {
	s.Helper()
	state, err := s.cfg.Store.Read(s.Context())
	if must(s, err); !state.OthersAt.IsZero() {
		s.Errorf("at %v its own moves were taken for someone else's", state.OthersAt.Sub(s.began))
	}
}

func (s *scene) unthrottled() {
	s.Helper()
	c := s.kafka.State()
	for _, setting := range s.kafka.Settings() {
		if b, _ := c.Broker(setting.Broker); strings.Contains(setting.Key, "throttled") && (setting.Topic != "" || !b.Offline) {
			s.Errorf("left behind: %v", setting)
		}
	}
}

// off returns the furthest that a live broker is from its share of a load.
func off(c plan.Cluster, aim plan.Aim) (worst float64) {
	for _, l := range c.Loads() {
		worst = max(worst, l.Of(aim).Off(), -l.Of(aim).Off())
	}
	return worst
}
