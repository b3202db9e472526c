package e2e

import (
	"context"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/prometheus/common/expfmt"
	"github.com/prometheus/common/model"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/kmove/kmove/internal/kafkatest"
	"github.com/kmove/kmove/internal/launch"
	"github.com/kmove/kmove/plan"
	"github.com/kmove/kmove/plan/format"
	"github.com/kmove/kmove/reassign"
	"github.com/kmove/kmove/reassign/prom"
)

// counterRates calls during, and returns how fast the sum of some of each
// broker's own counters grew meanwhile. Those of single topics are left out.
func (m metered) counterRates(during func(), names ...string) []float64 {
	read := func(addr string) (sum float64, at time.Time) {
		resp, err := http.Get("http://" + addr + "/metrics")
		kafkatest.Must(m.t, err)
		defer func() { _ = resp.Body.Close() }()
		parser := expfmt.NewTextParser(model.UTF8Validation)
		families, err := parser.TextToMetricFamilies(resp.Body)
		kafkatest.Must(m.t, err)
		for _, name := range names {
			for _, metric := range families[name].GetMetric() {
				if len(metric.GetLabel()) == 0 {
					sum += metric.GetCounter().GetValue()
				}
			}
		}
		return sum, time.Now()
	}
	rates, began := make([]float64, len(m.exporters)), make([]time.Time, len(m.exporters))
	for i, addr := range m.exporters {
		rates[i], began[i] = read(addr)
	}
	during()
	for i, addr := range m.exporters {
		sum, at := read(addr)
		rates[i] = (sum - rates[i]) / at.Sub(began[i]).Seconds()
	}
	return rates
}

func (m metered) testPrometheus() {
	ctx := m.t.Context()
	kafkatest.Tool(m.t, "prometheus")
	const topic = "clicks.v1_eu-west" // with every sign that a name may have
	kafkatest.Must(m.t, launch.CreateTopic(ctx, m.Client(), topic, [][]int32{{1, 2}, {2, 3}, {3, 1}}, nil))
	m.t.Cleanup(func() {
		_, err := m.Admin.DeleteTopic(context.Background(), topic)
		kafkatest.Must(m.t, err)
	})
	url := kafkatest.Prometheus(m.t, m.t.TempDir(), m.exporters...)
	clients := m.Clients()
	clients.Produce(topic, kgo.SnappyCompression(), 600, 200, 50)
	clients.Consume(topic, 0, group("one", time.Second)...)
	clients.Consume(topic, 0, group("two", time.Second)...)
	m.awaitGroups(topic, 2)

	// The source knows nothing until it has scraped every broker for a whole window.
	const window = 15 * time.Second
	source, err := prom.NewSource(prom.Options{Address: url, Window: window})
	kafkatest.Must(m.t, err)
	c, err := reassign.Snapshot(ctx, reassign.Kafka(m.Client()))
	kafkatest.Must(m.t, err)
	var reading plan.Reading
	var in, out map[kafkatest.TopicPartition]float64
	cores := m.counterRates(func() {
		in, out = clients.Rates(func() {
			time.Sleep(window)
			kafkatest.Eventually(m.t, func(ctx context.Context) error {
				readings, err := source.ReadLoad(ctx, c)
				if err != nil {
					return err
				}
				if reading = readings[0]; !reading.Topics[topic].Egress.Known || !reading.Topics[topic].Traffic.Known || len(reading.BrokerCPU) < 3 {
					return fmt.Errorf("the reading is %+v", reading)
				}
				return nil
			})
		})
	}, "process_cpu_seconds_total")
	var totalIn, totalOut float64
	for id := range in {
		totalIn, totalOut = totalIn+in[id], totalOut+out[id]
	}
	m.near("total in", reading.Topics[topic].Traffic, totalIn)
	m.near("total out", reading.Topics[topic].Egress, totalOut)
	for i, want := range cores {
		// CPU is not steady, and the two windows are not quite the same.
		if got := reading.BrokerCPU[int32(i+1)]; got < want/2 || got > want*2 {
			m.t.Errorf("broker %d uses %.2f cores by Prometheus, and %.2f by its own counter", i+1, got, want)
		}
	}

	file, err := format.Read(strings.NewReader(m.kmove("snapshot", "--sample", "10s", "--prometheus", url, "--prometheus-label", "job=kafka")))
	kafkatest.Must(m.t, err)
	c, err = format.Merge(file)
	kafkatest.Must(m.t, err)
	for id := range in {
		p, _ := c.Partition(id.Topic, id.Partition)
		m.near(fmt.Sprint(p.ID(), " in"), p.Traffic, in[id])
		m.near(fmt.Sprint(p.ID(), " out"), p.Egress, out[id])
		for load, want := range map[plan.Aim]string{plan.ByEgress: "prometheus", plan.ByCPU: "estimate scaled to prometheus"} {
			if origin, _ := c.Measurements.Of(load, p.ID()); origin.Source != want || time.Since(origin.At) > time.Hour {
				m.t.Errorf("the %v of %v comes from %+v, want %q", load, p.ID(), origin, want)
			}
		}
	}
}

func (m metered) testWholeJob() {
	// Each broker has 12 replicas and 6 leaders, all written alike. Only broker 1's are read.
	hot := m.Topic(slices.Repeat([][]int32{{1, 2}, {1, 3}}, 3))
	cold := m.Topic(slices.Repeat([][]int32{{2, 1}, {2, 3}, {3, 1}, {3, 2}}, 3))
	clients := m.Clients()
	clients.Produce(hot, kgo.NoCompression(), slices.Repeat([]int{40}, 6)...)
	clients.Produce(cold, kgo.NoCompression(), slices.Repeat([]int{40}, 12)...)
	for i := range 4 {
		clients.Consume(hot, 0, group(fmt.Sprint("reader-", i), time.Second)...)
	}
	m.awaitGroups(hot, 4)
	// egress returns what each broker sends to consumers and followers, as a share of the mean.
	egress := func(during func()) []float64 {
		rates := m.counterRates(during, "kafka_server_brokertopicmetrics_bytesout_total", "kafka_server_brokertopicmetrics_replicationbytesout_total")
		mean := (rates[0] + rates[1] + rates[2]) / 3
		return []float64{rates[0] / mean, rates[1] / mean, rates[2] / mean}
	}
	dir := m.t.TempDir()
	save := func(name, text string) string {
		kafkatest.Must(m.t, os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600))
		return filepath.Join(dir, name)
	}

	var snapshot string
	before := egress(func() { snapshot = save("snapshot.json", m.kmove("snapshot", "--sample", "6s")) })
	if before[0] < 1.8 {
		m.t.Fatalf("the brokers send %.2f of the mean, so the first is not hot", before)
	}
	planned := kafkatest.Run(m.t, kafkatest.Example(m.t, "kmove"), "plan", "rebalance", "--snapshot", snapshot,
		"--balance", "count,bytes,traffic,egress", "--tolerance", "0.1", "--topics", hot+","+cold)
	if planned.Code != 0 {
		m.t.Fatal(planned.Stderr)
	}
	m.kmove("apply", save("plan.json", planned.Stdout), "--throttle", "10MiB", "--journal", filepath.Join(dir, "journal"))

	for topic, replicas := range map[string][][]int32{hot: {{1, 2}, {1, 3}}, cold: {{1, 2}, {2, 3}, {1, 3}, {2, 3}}} {
		for i, p := range m.Partitions(topic) {
			if !slices.Equal(slices.Sorted(slices.Values(p.Replicas)), replicas[i%len(replicas)]) {
				m.t.Errorf("%s-%d was copied to %v, though leaders were enough", topic, i, p.Replicas)
			}
		}
	}
	time.Sleep(2 * time.Second) // for the clients to find the new leaders and catch up
	after := egress(func() { time.Sleep(6 * time.Second) })
	m.t.Logf("the brokers sent %.2f of the mean before, and %.2f after", before, after)
	if slices.Min(after) < 0.85 || slices.Max(after) > 1.15 {
		m.t.Errorf("egress is not within 15%% of even. The plan was:\n%s", planned.Stderr)
	}
}
