package reassign_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/kmove/kmove/plan"
	"github.com/kmove/kmove/plan/plantest"
	"github.com/kmove/kmove/reassign"
	"github.com/kmove/kmove/reassign/reassigntest"
)

// restartable has two leaders that are not the preferred ones.
const restartable = `
	cluster prod
	broker 1..6 rack=a,b,c
	topic t min-isr=2
	t-0..5 1..6 rf=3 size=1GiB traffic=1MB
	t-6 1,2,3 leader=3 size=1GiB traffic=1MB
	t-7 6,5,4 leader=5 size=1GiB traffic=1MB
`

// roll is a rolling restart of a simulated cluster.
type roll struct {
	reassign.RollingRestart
	t      *testing.T
	kafka  *reassigntest.Cluster
	began  map[string]string
	calls  [][]int32
	events strings.Builder
}

func newRoll(t *testing.T, text string) *roll {
	t.Helper()
	kafka, err := reassigntest.New(plantest.Cluster(t, text), reassigntest.Options{Lag: 300 * time.Millisecond, Latency: time.Millisecond, Horizon: 24 * time.Hour})
	if err != nil {
		t.Fatal(err)
	}
	r := &roll{t: t, kafka: kafka}
	r.began, r.Journal, r.Restart, r.Settle = r.leaders(), &reassigntest.Journal{}, r.bounce, 3*time.Second
	r.OnEvent = func(e reassign.Event) { fmt.Fprintln(&r.events, e) }
	return r
}

// bounce stops brokers, and has them start a while after it has returned.
func (r *roll) bounce(_ context.Context, brokers []int32) error {
	r.calls = append(r.calls, brokers)
	for _, p := range r.kafka.State().Partitions {
		if p.Topic == "t" && slices.Contains(brokers, p.CurrentLeader()) {
			r.t.Errorf("brokers %v are stopped while one leads %v", brokers, p.ID())
		}
	}
	for _, id := range brokers {
		_ = r.kafka.Kill(id) // it may be down already
		r.kafka.After(7*time.Second, func() { _ = r.kafka.Restart(id) })
	}
	for _, p := range r.kafka.State().Partitions {
		if p.Topic == "t" && len(p.ISR) < 2 {
			r.t.Errorf("stopping brokers %v takes %v under min ISR", brokers, p.ID())
		}
	}
	return nil
}

func (r *roll) leaders() map[string]string {
	out := map[string]string{}
	for _, p := range r.kafka.State().Partitions {
		out[p.ID().String()] = fmt.Sprint(p.CurrentLeader(), " of ", p.Replicas)
	}
	return out
}

func (r *roll) run(want error) {
	r.t.Helper()
	if err := r.Run(r.t.Context(), r.kafka); !errors.Is(err, want) {
		r.t.Fatalf("got %v, want %v\n%s", err, want, &r.events)
	}
}

func (r *roll) wantLeadersBack() {
	r.t.Helper()
	if diff := cmp.Diff(r.began, r.leaders()); diff != "" {
		r.t.Fatalf("leaders (-began +ended):\n%s%s", diff, &r.events)
	}
}

func (r *roll) wantCalls(want string) {
	r.t.Helper()
	if got := fmt.Sprint(r.calls); got != want {
		r.t.Errorf("restarted %s, want %s\n%s", got, want, &r.events)
	}
}

// failOnCall makes the restart function fail from its nth call on, with the brokers up.
func (r *roll) failOnCall(n int) {
	r.Restart = func(ctx context.Context, brokers []int32) error {
		if len(r.calls)+1 >= n {
			return os.ErrPermission
		}
		return r.bounce(ctx, brokers)
	}
}

func ExampleRollingRestart() {
	cluster, _ := plantest.Parse(`
		broker 1..6 rack=a,b,c
		topic orders min-isr=2
		orders-0..11 1..6 rf=3`)
	kafka, _ := reassigntest.New(cluster, reassigntest.Options{})

	err := reassign.RollingRestart{
		Journal: &reassigntest.Journal{}, // in production, a reassign.FileJournal
		Restart: func(_ context.Context, brokers []int32) (err error) {
			fmt.Println("restarting", brokers)
			for _, id := range brokers {
				err = errors.Join(err, kafka.Kill(id), kafka.Restart(id))
			}
			return err
		},
	}.Run(context.Background(), kafka)
	fmt.Println(err)
	// Output:
	// restarting [1 4]
	// restarting [2 5]
	// restarting [3 6]
	// <nil>
}

func TestRestartGoesOnAfterAnInterruptionAtAnyRequest(t *testing.T) {
	faults := []reassigntest.Fault{reassigntest.Drop, reassigntest.LoseReply, reassigntest.Partial}
	for stopAt, stopped := 1, true; stopped; stopAt++ {
		r := newRoll(t, restartable)
		ctx, stop := context.WithCancel(t.Context())
		requests := 0
		r.kafka.OnRequest(func(reassigntest.Request) reassigntest.Fault {
			if requests++; requests != stopAt {
				return reassigntest.NoFault
			}
			stop()
			r.Journal.(*reassigntest.Journal).BreakLock()
			return faults[stopAt%len(faults)]
		})
		stopped = r.Run(ctx, r.kafka) != nil
		if stop(); stopped {
			r.run(nil)
		} else if stopAt < 50 {
			t.Fatalf("the restart ended in spite of an interruption at request %d", stopAt)
		}
		r.wantLeadersBack()
		r.wantCalls("[[1 4] [2 5] [3 6]]")
	}
}

func TestRestartRepeatsAWaveThatWasCutShort(t *testing.T) {
	r := newRoll(t, restartable)
	r.Restart = func(_ context.Context, brokers []int32) error {
		return errors.Join(r.kafka.Kill(brokers[0]), os.ErrDeadlineExceeded)
	}
	r.run(os.ErrDeadlineExceeded)
	r.Restart = r.bounce
	r.run(nil)
	r.wantLeadersBack()
	r.wantCalls("[[1 4] [2 5] [3 6]]")

	r.run(nil) // a complete restart is followed by a new one
	r.wantCalls("[[1 4] [2 5] [3 6] [1 4] [2 5] [3 6]]")
}

func TestRestartOutlastsLostRequests(t *testing.T) {
	r := newRoll(t, restartable)
	requests := 0
	r.kafka.OnRequest(func(req reassigntest.Request) reassigntest.Fault {
		if requests++; r.calls != nil && (requests%41 == 0 || req.Write && requests%3 == 0) {
			return []reassigntest.Fault{reassigntest.Drop, reassigntest.LoseReply}[requests%2]
		}
		return reassigntest.NoFault
	})
	r.run(nil)
	r.wantLeadersBack()
}

func TestRestartWaitsForAReplicaThatFallsBehind(t *testing.T) {
	r := newRoll(t, restartable)
	r.OnEvent = func(e reassign.Event) {
		// It falls behind after the first wave was found safe, as the leaders move.
		if fmt.Fprintln(&r.events, e); strings.HasPrefix(e.Detail, "moving") && r.kafka.Elapsed() < time.Minute {
			_ = r.kafka.SetLagging(3, true)
			r.kafka.Advance(time.Second)
			r.kafka.After(time.Hour, func() { _ = r.kafka.SetLagging(3, false) })
		}
	}
	r.run(nil)
	r.wantLeadersBack()
	if !strings.Contains(r.events.String(), "would be under min ISR") {
		t.Errorf("the wait was not explained:\n%s", &r.events)
	}
}

func TestRestartWaitsForTheCallersMinISR(t *testing.T) {
	r := newRoll(t, "broker 1..3\nt-0 1,2,3 size=1GiB traffic=1MB\npair-0 1,2 size=1GiB")
	r.Waves.MinISR = 2
	if err := r.kafka.SetLagging(3, true); err != nil {
		t.Fatal(err)
	}
	r.kafka.Advance(time.Minute)
	r.Waves.Brokers = []int32{1}
	r.kafka.After(time.Hour, func() { _ = r.kafka.SetLagging(3, false) })
	r.run(nil)
	if !strings.Contains(r.events.String(), "with a min ISR of 2, stopping brokers [1] is not safe") {
		t.Errorf("the wait was not explained:\n%s", &r.events)
	}
}

func TestRestartDoesUnavoidableHarmOnlyIfAccepted(t *testing.T) {
	r := newRoll(t, restartable+"topic pair min-isr=2\npair-0 1,4\nsolo-0 2")
	r.run(reassign.ErrRisk)
	r.wantCalls("[]")
	r.AcceptUnprotected = true
	r.run(nil)
	r.wantLeadersBack()
	if slices.ContainsFunc(r.calls, func(w []int32) bool { return slices.Contains(w, 1) && slices.Contains(w, 4) }) {
		t.Errorf("the waves %v take pair-0 offline", r.calls)
	}
}

func TestRestartLeavesOthersChangesAlone(t *testing.T) {
	r := newRoll(t, restartable+"slow-0 4,1,2,3 adding=4 removing=3 isr=1,2,3 leader=1 size=100TiB")
	r.Waves.MinISR = 2
	r.Restart = func(ctx context.Context, brokers []int32) error {
		if r.calls == nil {
			// The first topic has both replicas in what would have been one wave.
			if err := errors.Join(r.kafka.CreateTopic("new", []int32{2, 5}), r.kafka.Reassign(plan.PartitionID{Topic: "t", Partition: 1}, 2, 4, 3)); err != nil {
				return err
			}
			r.began["new-0"], r.began["t-1"] = "2 of [2 5]", "2 of [2 4 3]"
		}
		return r.bounce(ctx, brokers)
	}
	r.run(nil)
	if p, _ := r.kafka.State().Partition("slow", 0); !slices.Equal(p.To().Replicas, []int32{4, 1, 2}) || !p.Moving() {
		t.Errorf("the move was disturbed: %+v", p)
	}
	r.began["slow-0"] = r.leaders()["slow-0"]
	r.wantLeadersBack()
	if !strings.Contains(r.events.String(), "slow-0: it is being reassigned") || slices.ContainsFunc(r.calls, func(w []int32) bool { return slices.Equal(w, []int32{2, 5}) }) {
		t.Errorf("restarted %v\n%s", r.calls, &r.events)
	}
}

func TestRestartObeysRulesOnLeadersAndCapacity(t *testing.T) {
	r := newRoll(t, "broker 1..4\ntopic t min-isr=2\nt-0 1,2,3")
	r.Waves.Brokers = []int32{1}
	r.Rules.Brokers = []plan.BrokerRule{{Selector: plan.Selector{IDs: []int32{2}}, Demoted: true}}
	r.Restart = func(ctx context.Context, brokers []int32) error {
		if got := r.leaders()["t-0"]; got != "3 of [3 1 2]" {
			t.Errorf("the partition is led by %s", got)
		}
		return r.bounce(ctx, brokers)
	}
	r.run(nil)
	r.wantLeadersBack()

	r.Rules.Brokers = []plan.BrokerRule{{Limits: plan.Limits{CPU: plan.Known(1.0)}}}
	r.Meter.Sources = []reassign.LoadSource{r.kafka}
	if err := r.kafka.SetLoad(plan.PartitionID{Topic: "t"}, plan.Partition{CPU: plan.Known(2.0), FollowerCPU: plan.Known(0.1)}); err != nil {
		t.Fatal(err)
	}
	r.run(reassign.ErrRisk)
}

func TestRestartSaysWhichLeadersItCannotGiveBack(t *testing.T) {
	r := newRoll(t, restartable)
	r.Waves.Brokers = []int32{1}
	r.Restart = func(ctx context.Context, brokers []int32) error {
		return errors.Join(r.bounce(ctx, brokers), r.kafka.Kill(4))
	}
	r.run(reassign.ErrIncomplete)
	if err := r.kafka.Restart(4); err != nil {
		t.Fatal(err)
	}
	r.run(nil)
	r.wantLeadersBack()
	r.wantCalls("[[1]]")
}

func TestCancelledRestartPutsTheLeadersBack(t *testing.T) {
	r := newRoll(t, restartable)
	r.failOnCall(2)
	r.run(os.ErrPermission)
	if cmp.Equal(r.began, r.leaders()) {
		t.Fatal("no leader has moved")
	}
	for _, want := range []error{nil, reassign.ErrNoRun} {
		if err := r.Cancel(t.Context(), r.kafka); !errors.Is(err, want) {
			t.Errorf("got %v, want %v", err, want)
		}
	}
	r.wantLeadersBack()
}

func TestRestartRefusesWhatIsNotItsOwn(t *testing.T) {
	r := newRoll(t, restartable)
	r.failOnCall(1)
	r.run(os.ErrPermission)
	if _, err := reassign.New(r.kafka, reassign.Config{Journal: r.Journal}).Apply(t.Context(), plan.Plan{}); !errors.Is(err, reassign.ErrBadJournal) {
		t.Errorf("a runner on the restart's journal got %v", err)
	}
	other := newRoll(t, "cluster test\nt-0 1,2,3")
	other.Journal = r.Journal
	other.run(plan.ErrWrongCluster)
	r.Waves.Brokers = []int32{2}
	r.run(reassign.ErrBusy)

	r.Journal = &reassigntest.Journal{}
	r.Waves.Brokers = []int32{9}
	r.run(plan.ErrNotFound)
	for _, entry := range []string{`{"kmove":1}`, `{"kmove_restart":2}`, "text"} {
		w, err := r.Journal.Lock(t.Context())
		if err = errors.Join(err, w.Reset(t.Context(), []byte(entry)), w.Close()); err != nil {
			t.Fatal(err)
		}
		r.run(reassign.ErrBadJournal)
	}
	r.Journal = nil
	r.run(plan.ErrInvalid)
}

// The stored restart had done its first wave, and moved the leaders off its second.
func TestStoredRestartResumes(t *testing.T) {
	stored, err := os.ReadFile("testdata/restart/v1.journal")
	path := filepath.Join(t.TempDir(), "journal")
	if err = errors.Join(err, os.WriteFile(path, stored, 0o600)); err != nil {
		t.Fatal(err)
	}
	r := newRoll(t, restartable)
	r.failOnCall(2)
	r.run(os.ErrPermission)
	r.Journal, r.Restart = reassign.FileJournal(path), r.bounce
	r.run(nil)
	r.wantLeadersBack()
	r.wantCalls("[[1 4] [2 5] [3 6]]")
}
