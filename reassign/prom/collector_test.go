package prom_test

import (
	"fmt"
	"maps"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/kmove/kmove/internal/kafkatest"
	"github.com/kmove/kmove/plan"
	"github.com/kmove/kmove/plan/plantest"
	"github.com/kmove/kmove/reassign"
	"github.com/kmove/kmove/reassign/autopilot"
	"github.com/kmove/kmove/reassign/prom"
	"github.com/kmove/kmove/reassign/reassigntest"
	"github.com/kmove/kmove/throttle"
)

// exposition returns what Prometheus would read from a collector.
func exposition(t *testing.T, c prometheus.Collector) string {
	t.Helper()
	registry, answer := prometheus.NewPedanticRegistry(), httptest.NewRecorder()
	kafkatest.Must(t, registry.Register(c))
	promhttp.HandlerFor(registry, promhttp.HandlerOpts{}).ServeHTTP(answer, httptest.NewRequestWithContext(t.Context(), http.MethodGet, "/", nil))
	if answer.Code != http.StatusOK {
		t.Fatal(answer.Body)
	}
	return answer.Body.String()
}

// series holds values by name and labels, without the prefix "kmove_".
type series map[string]float64

func scrape(t *testing.T, c prometheus.Collector) series {
	t.Helper()
	got := series{}
	for _, m := range regexp.MustCompile(`(?m)^kmove_(\S+) (\S+)$`).FindAllStringSubmatch(exposition(t, c), -1) {
		value, err := strconv.ParseFloat(m[2], 64)
		kafkatest.Must(t, err)
		got[m[1]] = value
	}
	return got
}

func (got series) has(t *testing.T, want series) {
	t.Helper()
	for name, w := range want {
		if g, ok := got[name]; !ok || g != w {
			t.Errorf("%s is %v (exported: %v), want %v", name, g, ok, w)
		}
	}
}

func (got series) lacks(t *testing.T, names ...string) {
	t.Helper()
	for _, name := range names {
		if g, ok := got[name]; ok {
			t.Errorf("%s is %v, want it left out", name, g)
		}
	}
}

// busy has a figure for every metric, and no two alike.
func busy() autopilot.Status {
	return autopilot.Status{
		Phase: autopilot.Working, DryRun: true, LastGoodPass: time.Unix(1_800_000_000, 0), Budget: autopilot.Budget{Used: 30, Limit: 40},
		Alerts:    []autopilot.Alert{{Kind: autopilot.AlertDisk}, {Kind: autopilot.AlertDisk}},
		Imbalance: []autopilot.Imbalance{{Of: "bytes", Broker: 7, Off: -0.25}},
		Run: reassign.Status{
			Started: true, Held: "paused", Queued: 3, Running: 4, Done: 5, Skipped: 6, Failed: 7, Cancelled: 8,
			BytesDone: 100, BytesLeft: 200, Rate: 50, ETA: plan.Known(time.Minute), Owed: make([]reassign.Setting, 9),
			Moves: []reassign.Move{
				{Stall: reassign.StallIdle, StalledFor: time.Hour}, {Stall: reassign.StallIdle, StalledFor: time.Second},
				{State: reassign.Failed, StalledFor: 2 * time.Hour},
			},
		},
	}
}

func TestEachMetricHasItsFigure(t *testing.T) {
	got := scrape(t, prom.AutopilotCollector(busy))
	maps.DeleteFunc(got, func(_ string, v float64) bool { return v == 0 })
	want := series{
		`autopilot_state{state="working"}`: 1, "autopilot_dry_run": 1, `autopilot_alerts{kind="disk"}`: 2,
		`autopilot_imbalance_ratio{of="bytes"}`: 0.25, "autopilot_budget_used_bytes": 30, "autopilot_budget_limit_bytes": 40,
		"autopilot_last_good_pass_timestamp_seconds": 1_800_000_000, "run_active": 1, "run_held": 1,
		`run_changes{state="queued"}`: 3, `run_changes{state="running"}`: 4, `run_changes{state="done"}`: 5,
		`run_changes{state="skipped"}`: 6, `run_changes{state="failed"}`: 7, `run_changes{state="cancelled"}`: 8,
		`run_stalled_changes{cause="idle"}`: 2, "run_longest_stall_seconds": 3600, "run_done_bytes": 100, "run_left_bytes": 200,
		"run_rate_bytes_per_second": 50, "run_left_seconds": 60, "run_owed_configs": 9,
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}

func grown(t *testing.T, partitions int) *reassigntest.Cluster {
	t.Helper()
	kafka, err := reassigntest.New(plantest.Cluster(t, fmt.Sprintf("broker 1..4\norders-0..%d 1..3 rf=2 size=1GiB", partitions-1)), reassigntest.Options{})
	kafkatest.Must(t, err)
	return kafka
}

func TestRunCollectorFollowsARun(t *testing.T) {
	var runs prom.RunCollector
	scrape(t, &runs).has(t, series{"run_active": 0, "run_left_bytes": 0})
	scrape(t, &runs).lacks(t, "run_left_seconds", "run_owed_configs")

	kafka := grown(t, 12)
	p, err := plan.Generate(kafka.State(), plan.Options{})
	kafkatest.Must(t, err)
	kafka.After(10*time.Second, func() { kafkatest.Must(t, kafka.Kill(4)) })
	var stalled series
	_, err = reassign.New(kafka, reassign.Config{Throttle: throttle.At(10 * throttle.MiBps), OnStatus: func(s reassign.Status) {
		if runs.Observe(s); stalled == nil && kafka.Elapsed() > 20*time.Minute {
			stalled = scrape(t, &runs)
			kafkatest.Must(t, kafka.Restart(4))
		}
	}}).Apply(t.Context(), p)
	kafkatest.Must(t, err)
	stalled.has(t, series{"run_active": 1, `run_stalled_changes{cause="broker-down"}`: 6})
	if stalled["run_longest_stall_seconds"] < 15*60 || stalled["run_left_bytes"] == 0 {
		t.Errorf("20 minutes after the receiver died: %v", stalled)
	}
	scrape(t, &runs).has(t, series{
		"run_active": 0, `run_changes{state="done"}`: float64(len(p.Changes)), "run_done_bytes": float64(6 * plan.GiB), "run_left_bytes": 0,
		"run_owed_configs": 0, "run_longest_stall_seconds": 0,
	})
}

func TestAutopilotCollectorFollowsAPilotWithTheSameSeriesAtAnySize(t *testing.T) {
	var names [][]string
	for _, partitions := range []int{12, 240} {
		kafka := grown(t, partitions)
		cfg := autopilot.Config{Throttle: throttle.At(100 * throttle.MiBps), Store: autopilot.Store{Journal: new(reassigntest.Journal), State: new(reassigntest.Journal)}}
		pilot, err := autopilot.New(kafka, cfg)
		kafkatest.Must(t, err)
		collector := prom.AutopilotCollector(pilot.Status)
		scrape(t, collector).has(t, series{`autopilot_state{state="starting"}`: 1, "autopilot_last_good_pass_timestamp_seconds": 0})
		scrape(t, collector).lacks(t, "autopilot_budget_limit_bytes")
		until := func(phase autopilot.Phase) series {
			for pilot.Status().Phase != phase && kafka.Elapsed() < 24*time.Hour {
				wait, err := pilot.Step(t.Context())
				kafkatest.Must(t, err)
				kafka.Advance(wait)
			}
			return scrape(t, collector)
		}
		quarter := float64(partitions) / 2 * float64(plan.GiB)
		until(autopilot.Working).has(t, series{
			`autopilot_state{state="working"}`: 1, "run_active": 1, "run_left_bytes": quarter, `autopilot_imbalance_ratio{of="count"}`: 1,
		})
		names = append(names, slices.Sorted(maps.Keys(scrape(t, collector))))
		until(autopilot.Resting).has(t, series{
			`autopilot_state{state="resting"}`: 1, "run_active": 0, "autopilot_budget_used_bytes": quarter, `autopilot_imbalance_ratio{of="count"}`: 0,
		})

		other, err := autopilot.New(kafka, cfg)
		kafkatest.Must(t, err)
		_, err = other.Step(t.Context())
		kafkatest.Must(t, err)
		standby := scrape(t, prom.AutopilotCollector(other.Status))
		standby.has(t, series{`autopilot_state{state="standby"}`: 1, "autopilot_last_good_pass_timestamp_seconds": float64(kafka.Now().Unix())})
		standby.lacks(t, "autopilot_budget_used_bytes")
		kafkatest.Must(t, pilot.Close())
	}
	if diff := cmp.Diff(names[0], names[1]); diff != "" {
		t.Errorf("the series depend on the cluster (-small +large):\n%s", diff)
	}
}

func TestCollectorsShareARegistryUnderALabel(t *testing.T) {
	registry := prometheus.NewPedanticRegistry()
	for name, c := range map[string]prometheus.Collector{"east": prom.AutopilotCollector(busy), "west": new(prom.RunCollector)} {
		kafkatest.Must(t, prometheus.WrapRegistererWith(prometheus.Labels{"cluster": name}, registry).Register(c))
	}
	scrape(t, registry).has(t, series{`run_active{cluster="east"}`: 1, `run_active{cluster="west"}`: 0})
}

func readFile(t *testing.T, path string) string {
	t.Helper()
	text, err := os.ReadFile(path)
	kafkatest.Must(t, err)
	return string(text)
}

// matches returns the distinct texts that the pattern's group matches, sorted.
func matches(pattern, text string) (found []string) {
	for _, m := range regexp.MustCompile(pattern).FindAllStringSubmatch(text, -1) {
		found = append(found, m[1])
	}
	slices.Sort(found)
	return slices.Compact(found)
}

const manualPath = "../../docs/monitoring.md"

// promtool cannot tell a rule on a misspelt series from one that has no reason to fire.
func TestManualNamesWhatIsExported(t *testing.T) {
	manual, text := readFile(t, manualPath), exposition(t, prom.AutopilotCollector(busy))
	exported := matches(`# TYPE (\w+)`, text)
	for _, pattern := range []string{"\n\\| `(kmove_\\w+)`", `(kmove_\w+[a-z])\b[^_]`} {
		named := matches(pattern, manual)
		if diff := cmp.Diff(exported, named); diff != "" {
			t.Errorf("%q (-exported +in the manual):\n%s", pattern, diff)
		}
	}
	for _, m := range regexp.MustCompile(`(kmove_\w+\{\w+)[=!]~?"(.*?)"`).FindAllStringSubmatch(manual, -1) {
		for value := range strings.SplitSeq(m[2], "|") {
			if name := fmt.Sprintf("%s=%q}", m[1], value); !strings.Contains(text, name) {
				t.Errorf("a rule names %s, which is not exported", name)
			}
		}
	}
}

func TestPromtoolAcceptsTheMetricsAndFiresTheManualsAlerts(t *testing.T) {
	promtool, dir := kafkatest.Tool(t, "promtool"), t.TempDir()
	rules := strings.Join(matches("(?s)```yaml\n(.*?)```", readFile(t, manualPath)), "")
	cases := readFile(t, "testdata/alerts_test.yml")
	if diff := cmp.Diff(matches(`alert: (\w+)`, rules), matches(`alertname(?:="|: )(\w+)`, cases)); diff != "" {
		t.Errorf("(-alerts +those that a case fires):\n%s", diff)
	}
	for name, text := range map[string]string{"alerts.yml": rules, "alerts_test.yml": cases} {
		kafkatest.Must(t, os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600))
	}
	for _, args := range []string{"check metrics", "check rules --lint-fatal alerts.yml", "test rules alerts_test.yml"} {
		cmd := exec.CommandContext(t.Context(), promtool, strings.Fields(args)...)
		cmd.Dir, cmd.Stdin = dir, strings.NewReader(exposition(t, prom.AutopilotCollector(busy)))
		if out, err := cmd.CombinedOutput(); err != nil {
			t.Errorf("promtool %s: %v\n%s", args, err, out)
		}
	}
}
