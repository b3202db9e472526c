package prom_test

import (
	"context"
	"errors"
	"fmt"
	"math"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/kmove/kmove/internal/kafkatest"
	"github.com/kmove/kmove/plan"
	"github.com/kmove/kmove/plan/plantest"
	"github.com/kmove/kmove/reassign/prom"
)

func read(t *testing.T, opts prom.Options, cluster string) (plan.Reading, error) {
	t.Helper()
	source, err := prom.NewSource(opts)
	kafkatest.Must(t, err)
	readings, err := source.ReadLoad(t.Context(), plantest.Cluster(t, cluster))
	if err != nil {
		return plan.Reading{}, err
	}
	return readings[0], nil
}

// database collects series of the last six hours, to load into a real server.
type database struct {
	strings.Builder
	now time.Time
}

// add adds a sample for every 10 s at which value, given the time ago, is not NaN.
// The series reach a minute ahead, so that a slow test finds them fresh.
func (d *database) add(series string, value func(ago time.Duration) float64) {
	for ago := 6 * time.Hour; ago >= -time.Minute; ago -= 10 * time.Second {
		if v := value(ago); !math.IsNaN(v) && (ago < 15*time.Minute || ago%time.Minute == 0) {
			fmt.Fprintf(d, "%s %f %d\n", series, v, d.now.Add(-ago).Unix())
		}
	}
}

func (d *database) serve(t *testing.T) string {
	promtool, dir := kafkatest.Tool(t, "promtool"), t.TempDir()
	file := filepath.Join(dir, "series.txt")
	kafkatest.Must(t, os.WriteFile(file, []byte(d.String()+"# EOF\n"), 0o600))
	if out := kafkatest.Run(t, promtool, "tsdb", "create-blocks-from", "openmetrics", file, filepath.Join(dir, "data")); out.Code != 0 {
		t.Fatal(out.Stderr)
	}
	return kafkatest.Prometheus(t, dir)
}

func counting(perSecond float64) func(time.Duration) float64 {
	return func(ago time.Duration) float64 { return perSecond * (7*time.Hour - ago).Seconds() }
}

func constant(v float64) func(time.Duration) float64 { return func(time.Duration) float64 { return v } }

// only keeps a series between two times ago.
func only(from, to time.Duration, value func(time.Duration) float64) func(time.Duration) float64 {
	return func(ago time.Duration) float64 {
		if ago > from || ago < to {
			return math.NaN()
		}
		return value(ago)
	}
}

// peaking counts 100 a second, and more during the hour that ended some time ago.
func peaking(more float64, ended time.Duration) func(time.Duration) float64 {
	return func(ago time.Duration) float64 {
		return counting(100)(ago) + more*min(max(ended+time.Hour-ago, 0), time.Hour).Seconds()
	}
}

func TestDefaultQueriesOnARealServer(t *testing.T) {
	const (
		in, out = "kafka_server_brokertopicmetrics_bytesin_total", "kafka_server_brokertopicmetrics_bytesout_total"
		name    = `a"} or vector(1) # \ $window`
	)
	d := &database{now: time.Now()}
	on := func(metric string, broker int, labels string) string {
		return fmt.Sprintf(`%s{cluster=%q,instance="host%d:9404",namespace="kafka",pod="main-kafka-%[3]d"%s}`, metric, name, broker, labels)
	}
	topic := func(name string) string { return fmt.Sprintf(",topic=%q", name) }
	cluster := "broker 1..2 dirs=/var/lib/kafka/data-0/log\n"
	for broker := 1; broker <= 2; broker++ {
		d.add(on("kafka_cluster_partition_replicascount", broker, fmt.Sprintf(`,topic="whole",partition="%d"`, broker-1)), constant(2))
		d.add(on("process_cpu_seconds_total", broker, ""), counting(float64(broker)))
		d.add(on(in, broker, ""), counting(1e9))
		d.add(on(out, broker, topic("whole")), counting(700))
	}
	// Broker 1 reports 100 a second for each topic, and broker 2 as follows.
	for name, second := range map[string]func(time.Duration) float64{
		"whole":   counting(50),
		"partial": constant(math.NaN()),
		"stale":   only(6*time.Hour, 4*time.Minute, counting(50)),
		"young":   only(time.Minute, -time.Minute, counting(50)),
		"reset":   func(ago time.Duration) float64 { return math.Mod(counting(1)(ago), counting(1)(2*time.Minute)) },
		"day":     peaking(1000, 2*time.Hour),
		"night":   peaking(600, 3*time.Hour),
		"ended":   only(6*time.Hour, 210*time.Minute, counting(50)),
		"late":    only(70*time.Minute, -time.Minute, counting(50)),
	} {
		d.add(on(in, 1, topic(name)), counting(100))
		d.add(on(in, 2, topic(name)), second)
		cluster += name + "-0..1 1..2 rf=2\n"
	}
	d.add(on(in, 1, topic("frozen")), constant(5))
	d.add(on(in, 1, topic("lopsided")), counting(9))
	cluster += "frozen-0 1 traffic=1MB\nempty-0 1\nlopsided-0 1 traffic=5\nlopsided-1 2 traffic=0"
	d.add(`node_filesystem_size_bytes{instance="host1:9100",mountpoint="/var"}`, constant(1000))
	d.add(`kubelet_volume_stats_capacity_bytes{namespace="kafka",persistentvolumeclaim="data-0-main-kafka-2"}`, constant(2000))
	d.add(`kubelet_volume_stats_capacity_bytes{namespace="other",persistentvolumeclaim="data-0-main-kafka-1"}`, constant(3000))
	d.add(`kafka_cluster_partition_replicascount{cluster="other",instance="host3:9404",topic="whole",partition="0"}`, constant(1))
	d.add(in+`{cluster="other",instance="host3:9404",topic="whole"}`, counting(1e6))
	d.add(in+`{cluster="new",instance="host4:9404",topic="t"}`, only(2*time.Minute, -time.Minute, counting(8)))
	opts := prom.Options{Address: d.serve(t), Labels: map[string]string{"cluster": name}}
	written := func(rate float64) plan.Rates { return plan.Rates{Traffic: plan.Known(rate)} }
	approx := cmpopts.EquateApprox(0.03, 0)

	r, err := read(t, opts, cluster)
	kafkatest.Must(t, err)
	want := plan.Reading{
		Source: "prometheus", At: r.At, Window: 5 * time.Minute, Notes: r.Notes,
		Topics: map[string]plan.Rates{
			"whole": {Traffic: plan.Known(150.0), Egress: plan.Known(1400.0)}, "day": written(200), "night": written(200), "lopsided": written(9),
			"late": written(150),
		},
		BrokerCPU: map[int32]float64{1: 1, 2: 2},
		Volumes:   map[int32]map[string]plan.Bytes{1: {"/var": 1000}, 2: {"/var/lib/kafka/data-0": 2000}},
	}
	if diff := cmp.Diff(want, r, approx); diff != "" || len(r.Notes) != 1 || !strings.Contains(r.Notes[0], "11 of 12 topics") {
		t.Errorf("notes %q, reading (-want +got):\n%s", r.Notes, diff)
	}

	byLabel := opts
	byLabel.BrokerLabel, byLabel.Queries.Leaders = "pod", "no_such_metric"
	if r, err = read(t, byLabel, cluster); err != nil || !cmp.Equal(r.BrokerCPU, want.BrokerCPU, approx) || !cmp.Equal(r.Topics, want.Topics, approx) {
		t.Errorf("with brokers told by a label: %+v (%v)", r, err)
	}
	opts.History = 5 * time.Hour
	r, err = read(t, opts, cluster)
	if got := []plan.Rates{r.Topics["day"], r.Topics["night"], r.Topics["partial"]}; err != nil || !cmp.Equal(got, []plan.Rates{written(1200), written(200), {}}, approx) {
		t.Errorf("in the busiest hour: %+v (%v)", got, err)
	}
	for _, topic := range []string{"ended", "late"} {
		if got := r.Topics[topic]; got != (plan.Rates{}) {
			t.Errorf("one broker reports %s for only part of the history, yet it has the figures %+v", topic, got)
		}
	}
	r, err = read(t, prom.Options{Address: opts.Address, Labels: map[string]string{"cluster": "new"}}, "t-0 1")
	if err != nil || r.Window != time.Minute || !cmp.Equal(r.Topics["t"], written(8), approx) {
		t.Errorf("after two minutes of scraping: %+v (%v)", r, err)
	}
	if _, err := read(t, prom.Options{Address: opts.Address}, cluster); !errors.Is(err, plan.ErrInvalid) {
		t.Errorf("with two clusters and no labels: %v", err)
	}
}

// answering returns a server that gives the query "mine" one series, and all others none.
func answering(t *testing.T, labels, value, more string) prom.Options {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var result string
		if r.FormValue("query") == `mine{a="b"}[30s]` {
			result = fmt.Sprintf(`{"metric":{%s},"values":[[%s,%q]]}`, labels, r.FormValue("end"), value)
		}
		fmt.Fprintf(w, `{"status":"success",%s"data":{"resultType":"matrix","result":[%s]}}`, more, result)
	}))
	t.Cleanup(server.Close)
	return prom.Options{Address: server.URL, Window: 30 * time.Second, Labels: map[string]string{"a": "b"}, Queries: prom.Queries{BytesIn: "mine{$labels}[$window]"}}
}

func TestOwnQueriesAndOddAnswers(t *testing.T) {
	for _, tc := range []struct {
		labels, value, more string
		want                plan.Optional[float64]
	}{
		{`"topic":"t"`, "12", "", plan.Known(12.0)},
		{`"topic":"t"`, "0", "", plan.Known(0.0)},
		{labels: `"topic":"t"`, value: "NaN"},
		{labels: `"topic":"t"`, value: "+Inf"},
		{labels: `"topic":"t"`, value: "-1"},
		{labels: `"name":"t"`, value: "12"},
		{labels: `"topic":"t","instance":"one-of-two"`, value: "12"},
		{labels: `"topic":"t"`, value: "12", more: `"warnings":["a store is down"],`},
	} {
		r, err := read(t, answering(t, tc.labels, tc.value, tc.more), "t-0..1 1..2 rf=2")
		if got := r.Topics["t"]; err != nil || got != (plan.Rates{Traffic: tc.want}) || len(r.BrokerCPU) > 0 || len(r.Notes) == 0 {
			t.Errorf("%+v gives %+v (%v)", tc, r, err)
		}
	}
}

func TestAFailingServerIsAnErrorThatHidesThePassword(t *testing.T) {
	for want, handler := range map[string]http.HandlerFunc{
		"401":          func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusUnauthorized) },
		"bad_response": func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, "<html>") },
		"no reply in":  func(_ http.ResponseWriter, r *http.Request) { _ = r.ParseForm(); <-r.Context().Done() },
		"refused":      nil,
	} {
		server, timeout := httptest.NewServer(handler), time.Minute
		if t.Cleanup(server.Close); handler == nil {
			server.Close()
		} else if want == "no reply in" {
			timeout = 10 * time.Millisecond
		}
		_, err := read(t, prom.Options{Address: strings.Replace(server.URL, "//", "//me:secret@", 1), Timeout: timeout}, "t-0 1")
		if text := fmt.Sprint(err); !strings.Contains(text, want) || !strings.Contains(text, "Prometheus at") || strings.Contains(text, "secret") || errors.Is(err, context.DeadlineExceeded) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestNewSourceRefusesBadOptions(t *testing.T) {
	const address = "http://127.0.0.1:1"
	for _, opts := range []prom.Options{
		{}, {Address: "localhost:9090"}, {Address: address, Window: -1}, {Address: address, History: time.Second},
		{Address: address, Labels: map[string]string{`a="b",c`: "d"}}, {Address: address, BrokerLabel: "a)"},
	} {
		if _, err := prom.NewSource(opts); !errors.Is(err, plan.ErrInvalid) {
			t.Errorf("%+v: %v", opts, err)
		}
	}
}
