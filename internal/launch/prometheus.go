package launch

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"time"
)

// FindTool returns the path of a program from Prometheus's package: the one on
// the PATH, or else the one that .ci/run has unpacked.
func FindTool(name string) (string, error) {
	path, err := exec.LookPath(name)
	if cache, cacheErr := os.UserCacheDir(); err != nil && cacheErr == nil {
		path, err = exec.LookPath(filepath.Join(cache, "kmove", "bin", name))
	}
	if err != nil {
		return "", fmt.Errorf("%s is not on the PATH; install Prometheus, or run .ci/run, which unpacks Debian's", name)
	}
	return path, nil
}

// Prometheus is a server on loopback.
type Prometheus struct {
	URL     string
	process *process
}

// StartPrometheus starts a server that scrapes the targets every second, and
// returns when it is ready. Its database is dir/data, which may hold blocks already.
func StartPrometheus(ctx context.Context, program, dir string, targets ...string) (*Prometheus, error) {
	list, err := json.Marshal(targets) // JSON is YAML
	if err != nil {
		return nil, err
	}
	config := filepath.Join(dir, "prometheus.yml")
	text := fmt.Appendf(nil, "scrape_configs: [{job_name: kafka, scrape_interval: 1s, static_configs: [{targets: %s}]}]\n", list)
	if err := os.WriteFile(config, text, 0o600); err != nil {
		return nil, err
	}
	addr, err := freeAddr(map[string]bool{})
	if err != nil {
		return nil, err
	}
	var output bytes.Buffer
	cmd := exec.Command(program, "--config.file="+config, "--storage.tsdb.path="+filepath.Join(dir, "data"), "--web.listen-address="+addr)
	cmd.Stdout, cmd.Stderr = &output, &output
	p := &Prometheus{URL: "http://" + addr}
	if p.process, err = spawn(cmd, func() {}); err != nil {
		return nil, err
	}
	for !p.ready() {
		if p.process.ended() || ctx.Err() != nil {
			p.Close()
			return nil, errors.Join(ctx.Err(), fmt.Errorf("starting Prometheus:\n%s", &output))
		}
		time.Sleep(50 * time.Millisecond)
	}
	return p, nil
}

func (p *Prometheus) ready() bool {
	resp, err := (&http.Client{Timeout: 5 * time.Second}).Get(p.URL + "/-/ready")
	return err == nil && resp.Body.Close() == nil && resp.StatusCode == http.StatusOK
}

// Close ends the server.
func (p *Prometheus) Close() { p.process.kill() }

const exporterVersion = "1.0.1"

// exporterRules give the names that the JMX exporter's example for Kafka and
// Strimzi's give. They cover only a few beans, so that a scrape is cheap.
const exporterRules = `lowercaseOutputName: true
includeObjectNames:
  - kafka.server:type=BrokerTopicMetrics,name=*Bytes*PerSec,*
  - kafka.cluster:type=Partition,name=ReplicasCount,*
rules:
  - {pattern: 'kafka.server<type=(\w+), name=(\w+)PerSec, topic=(.+)><>Count', name: kafka_server_$1_$2_total, type: COUNTER, labels: {topic: $3}}
  - {pattern: 'kafka.server<type=(\w+), name=(\w+)PerSec><>Count', name: kafka_server_$1_$2_total, type: COUNTER}
  - {pattern: 'kafka.cluster<type=(\w+), name=(\w+), topic=(.+), partition=(.+)><>Value', name: kafka_cluster_$1_$2, type: GAUGE, labels: {topic: $3, partition: $4}}
`

// Exporters is the JMX exporter, to be run inside each broker.
type Exporters struct {
	// Addrs holds the loopback address that each broker serves its metrics at.
	Addrs      []string
	jar, rules string
}

// Exporters prepares the exporter for some brokers, and keeps its rules in dir.
// It fetches the exporter with Maven the first time.
func (in *Installation) Exporters(ctx context.Context, dir string, brokers int) (*Exporters, error) {
	name := "jmx_prometheus_javaagent-" + exporterVersion + ".jar"
	e := &Exporters{jar: filepath.Join(in.cache, name), rules: filepath.Join(dir, "exporter.yml")}
	if !exists(e.jar) {
		if err := in.fetchExporter(ctx, name); err != nil {
			return nil, err
		}
	}
	taken := map[string]bool{}
	for range brokers {
		addr, err := freeAddr(taken)
		if err != nil {
			return nil, err
		}
		e.Addrs = append(e.Addrs, addr)
	}
	return e, os.WriteFile(e.rules, []byte(exporterRules), 0o600)
}

func (in *Installation) fetchExporter(ctx context.Context, name string) error {
	mvn, err := exec.LookPath("mvn")
	if err != nil {
		return fmt.Errorf("%w: %w; install Maven, which fetches the JMX exporter", ErrUnavailable, err)
	}
	work, err := os.MkdirTemp(in.cache, "exporter-")
	if err != nil {
		return err
	}
	defer func() { _ = os.RemoveAll(work) }()
	cmd := exec.CommandContext(ctx, mvn, "--batch-mode", "--quiet", "--strict-checksums",
		"org.apache.maven.plugins:maven-dependency-plugin:3.6.1:copy",
		"-Dartifact=io.prometheus.jmx:jmx_prometheus_javaagent:"+exporterVersion, "-DoutputDirectory="+work)
	cmd.Dir = work
	if err := succeed(cmd); err != nil {
		return fmt.Errorf("fetching the JMX exporter with Maven: %w", err)
	}
	return os.Rename(filepath.Join(work, name), filepath.Join(in.cache, name))
}

// JavaOptions is for [Config.JavaOptions].
func (e *Exporters) JavaOptions(broker int32) []string {
	return []string{fmt.Sprintf("-javaagent:%s=%s:%s", e.jar, e.Addrs[broker-1], e.rules)}
}
