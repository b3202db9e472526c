package e2e

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math"
	"net/http"
	"os"
	"os/exec"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/kmove/kmove/internal/kafkatest"
	"github.com/kmove/kmove/reassign/autopilot"
	"github.com/kmove/kmove/throttle"
)

// The autopilot's timers are short, and restFor outlasts any that could start more work.
const (
	shortTimers = "--interval 500ms --heal-after 4s --settle 1s --smoothing 2s --patience 1s --cool-down 1s"
	restFor     = 6 * time.Second
)

// pilotProcess is a running 'kmove autopilot', and what it has said.
type pilotProcess struct {
	t   *testing.T
	cmd *exec.Cmd
	url string

	mu     sync.Mutex
	stderr strings.Builder
	// heard is how much of stderr await has passed.
	heard int
}

func startPilot(t *testing.T, k *kafkatest.Kafka, journalTopic string, rate throttle.Rate) *pilotProcess {
	t.Helper()
	args := strings.Fields(fmt.Sprintf("autopilot --listen 127.0.0.1:0 --bootstrap-server %s --journal-topic %s --throttle %d %s", k.Bootstrap(), journalTopic, rate, shortTimers))
	p := &pilotProcess{t: t, cmd: exec.CommandContext(t.Context(), kafkatest.Example(t, "kmove"), args...)}
	p.cmd.Stderr = io.MultiWriter(p, t.Output())
	kafkatest.Must(t, p.cmd.Start())
	t.Cleanup(func() { _ = p.cmd.Wait() }) // the test's context has killed it, if nothing else has
	p.url = strings.TrimSpace(p.await(`http://127\.0\.0\.1:\d+\n`))
	return p
}

func (p *pilotProcess) Write(b []byte) (int, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.stderr.Write(b)
}

func (p *pilotProcess) said() string {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.stderr.String()
}

// await waits for a match after the last one that it waited for, and returns it.
func (p *pilotProcess) await(pattern string) (match string) {
	p.t.Helper()
	re := regexp.MustCompile(pattern)
	kafkatest.Eventually(p.t, func(context.Context) error {
		news := p.said()[p.heard:]
		at := re.FindStringIndex(news)
		if at == nil {
			return fmt.Errorf("the autopilot has not said %q", pattern)
		}
		match, p.heard = news[at[0]:at[1]], p.heard+at[1]
		return nil
	})
	return match
}

// get returns a page that it serves.
func (p *pilotProcess) get(path string) string {
	p.t.Helper()
	request, err := http.NewRequestWithContext(p.t.Context(), http.MethodGet, p.url+path, nil)
	kafkatest.Must(p.t, err)
	answer, err := http.DefaultClient.Do(request)
	kafkatest.Must(p.t, err)
	defer func() { _ = answer.Body.Close() }()
	body, err := io.ReadAll(answer.Body)
	kafkatest.Must(p.t, err)
	return string(body)
}

func (p *pilotProcess) status() (s autopilot.Status) {
	p.t.Helper()
	kafkatest.Must(p.t, json.Unmarshal([]byte(p.get("/status")), &s))
	return s
}

// awaitRest waits until the autopilot has made passes for restFor, and rested in all.
func (p *pilotProcess) awaitRest() (s autopilot.Status) {
	p.t.Helper()
	kafkatest.Eventually(p.t, func(context.Context) error {
		if s = p.status(); s.Phase != autopilot.Resting || s.LastGoodPass.Sub(s.History[len(s.History)-1].Time) < restFor {
			return fmt.Errorf("the autopilot has not rested for %v: %v", restFor, s.Decision)
		}
		return nil
	})
	p.heard = len(p.said())
	return s
}

func (p *pilotProcess) wantMetrics(patterns ...string) {
	p.t.Helper()
	metrics := p.get("/metrics")
	for _, pattern := range patterns {
		if !regexp.MustCompile("(?m)^kmove_" + pattern).MatchString(metrics) {
			p.t.Errorf("no metric matches %q:\n%s", pattern, metrics)
		}
	}
}

// wantWhole checks that each partition has two replicas in sync, and that these brokers hold them.
func (m *migration) wantWhole(brokers ...int32) {
	m.t.Helper()
	var holders []int32
	for i, p := range m.Partitions(m.topic) {
		if holders = append(holders, p.Replicas...); len(p.Replicas) != 2 || len(p.ISR) != 2 {
			m.t.Errorf("partition %d is %+v", i, p)
		}
	}
	if slices.Sort(holders); !slices.Equal(slices.Compact(holders), brokers) {
		m.t.Errorf("the partitions are %+v, want them on brokers %v", m.Partitions(m.topic), brokers)
	}
}

func (p *pilotProcess) end(signal os.Signal) error {
	p.t.Helper()
	kafkatest.Must(p.t, p.cmd.Process.Signal(signal))
	return p.cmd.Wait()
}

// The autopilot looks after the whole cluster, with the topics of its own store. The
// first instance copies at a crawl, so that each failure finds its plan unfinished.
func TestAutopilotFillsHealsIsKilledAndRestsUnderLoad(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("Windows cannot send SIGINT")
	}
	m := newMigration(t, kafkatest.Shared(t), 2<<20, slices.Repeat([][]int32{{1, 2}, {2, 3}, {3, 1}}, 4))
	m.SetConfigs(kafkatest.OfBroker(3), throttle.OutRateConfig+"=70000000")
	found, journalTopic := m.Configs(), m.topic+"-journal"
	store := autopilot.TopicStore(journalTopic, kgo.SeedBrokers(m.Cluster.Addrs()...))
	load := m.Load(m.topic, 5_000)
	m.Stop(4)

	m.step("three brokers are even")
	first := startPilot(t, m.Kafka, journalTopic, crawl)
	first.await(`rest: `)
	m.wantWhole(1, 2, 3)

	m.step("broker 4 joins, and is being filled")
	m.Restart(4)
	first.await(`start \(balance\): .* MiB`)
	m.awaitCopying(4)

	m.step("broker 3 is killed, and healing takes the place of that plan")
	m.Kill(3)
	first.await(`start \(heal\): broker 3 has been down .* comes before the plan that is running`)

	m.step("a second instance stands by")
	second := startPilot(t, m.Kafka, journalTopic, brisk)
	second.await(`stands by`)
	began := time.Now()
	kafkatest.Eventually(t, func(context.Context) error {
		if s := second.status(); s.Phase == autopilot.Standby && !s.LastGoodPass.After(began) {
			return errors.New("it has not tried the lock again")
		}
		return nil
	})
	m.awaitRate(4, crawl) // and not the second's
	first.wantMetrics(`autopilot_state{state="working"} 1`, `run_left_bytes [1-9]`)
	second.wantMetrics(`autopilot_state{state="standby"} 1`, `run_active 0`)

	m.step("the first is killed, and the second finishes its run")
	_ = first.end(os.Kill) // the error is the signal
	if next := second.await(`(done|start|fail) \(\w+\)`); next != "done (heal)" {
		t.Errorf("the second instance began with %q, want the first one's healing done", next)
	}
	second.awaitRest()
	m.wantWhole(1, 2, 4)

	m.step("broker 3 returns, is filled, and gets its own throttle back")
	m.Restart(3)
	second.await(`done \(balance\)`)
	for _, i := range second.awaitRest().Imbalance {
		if math.Abs(i.Off) > autopilot.Defaults().Trigger {
			t.Errorf("it rests though %v", i)
		}
	}
	m.wantWhole(1, 2, 3, 4)
	second.wantMetrics(`autopilot_state{state="resting"} 1`, `run_active 0`, `autopilot_budget_used_bytes [1-9]`)
	kafkatest.Must(t, second.end(os.Interrupt))

	m.step("the store holds the history of both")
	state, err := store.Read(t.Context())
	kafkatest.Must(t, err)
	var story []string
	for _, d := range state.Log {
		story = append(story, fmt.Sprint(d.Action, " ", d.Job))
	}
	if text := strings.Join(story, ","); !regexp.MustCompile(`start balance,.*start heal,.*done heal,.*done balance,.*rest`).MatchString(text) {
		t.Errorf("the history is %s", text)
	}
	for key := range m.Configs() {
		if strings.HasPrefix(key.Name, journalTopic) && strings.Contains(key.Config, "throttled") {
			t.Errorf("%v is left behind", key)
		}
	}
	deleted, err := m.Admin.DeleteTopics(t.Context(), journalTopic, journalTopic+"-autopilot")
	kafkatest.Must(t, err)
	kafkatest.Must(t, deleted.Error())
	m.AwaitConfigs(found)
	load.Verify()
}
