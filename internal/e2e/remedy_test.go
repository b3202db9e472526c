//go:build unix

package e2e

import (
	"context"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/kmove/kmove/internal/admin"
	"github.com/kmove/kmove/internal/kafkatest"
	"github.com/kmove/kmove/plan/format"
	"github.com/kmove/kmove/reassign"
	"github.com/kmove/kmove/throttle"
)

// obey runs, exactly as printed, each command that a message quotes. They must be
// the commands named, and must succeed.
func (o operator) obey(message string, commands ...string) {
	o.t.Helper()
	var ran []string
	for _, quoted := range regexp.MustCompile(`'kmove ([^']+)'`).FindAllStringSubmatch(message, -1) {
		args := strings.Fields(quoted[1])
		if out := kafkatest.Run(o.t, kafkatest.Example(o.t, "kmove"), args...); out.Code != 0 {
			o.t.Fatalf("the remedy %s ended with %d:\n%s", quoted[0], out.Code, out.Stderr)
		}
		ran = append(ran, args[0])
	}
	if !slices.Equal(ran, commands) {
		o.t.Fatalf("the remedies are %q, want %q, in:\n%s", ran, commands, message)
	}
}

func TestEveryPrintedRemedyWorks(t *testing.T) {
	o := newOperator(t)
	m := newMigration(t, o.Kafka, 200_000, [][]int32{{1, 2}})
	m.SetConfigs(kafkatest.OfBroker(1), throttle.OutRateConfig+"=70000000")
	m.found = m.Configs()
	journal, rate := filepath.Join(t.TempDir(), "journal"), bytesPerSecond(crawl)
	planFile := func(from, to int32) string { return saved(t, format.WritePlan, m.handOver(m.snapshot(), from, to)) }
	apply := func(file string, ready func() bool, more ...string) string {
		return o.interrupt(ready, "kmove", append([]string{"apply", file, "--throttle", rate}, more...)...).Stderr
	}

	m.step("a rollback is asked for too soon")
	start, toThree, toFour := m.snapshot(), planFile(2, 3), planFile(2, 4)
	apply(toThree, o.moving(m.topic), "--journal", journal)
	o.obey(o.run(1, "kmove", "rollback", "--journal", journal).Stderr, "cancel")
	m.wantAt(start)

	m.step("the journal is deleted, and the run interrupted")
	said := apply(toThree, func() bool { return o.moving(m.topic)() && os.Remove(journal) == nil }, "--journal", journal)
	m.wantAt(start) // with broker 1's own rate

	m.step("a run is interrupted, and replaced from another process")
	interrupted := apply(toThree, o.moving(m.topic), "--journal", journal)
	busy := o.run(1, "kmove", "apply", toFour, "--throttle", rate, "--journal", journal).Stderr
	o.expect(busy, "--replace")
	o.interrupt(func() bool {
		return slices.ContainsFunc(o.Moves(m.topic), func(move kafkatest.Move) bool { return slices.Contains(move.Adding, 4) })
	}, "kmove", "apply", toFour, "--replace", "--journal", journal)
	o.obey(interrupted, "resume")
	o.obey(busy, "status", "resume", "cancel")
	o.AwaitReplicas(m.topic, [][]int32{{1, 4}})
	m.AwaitConfigs(m.found)

	m.step("a run without a journal is interrupted")
	back := planFile(4, 2)
	interrupted = apply(back, o.moving(m.topic))
	o.kmove("apply", back, "--throttle", bytesPerSecond(brisk))
	o.obey(interrupted, "throttle")
	o.obey(said, "throttle")
	o.AwaitReplicas(m.topic, [][]int32{{1, 2}})
	if left := o.kmove("throttle", "show"); left != "[]" {
		t.Errorf("throttles left behind: %s", left)
	}
}

// pausedDriver calls pause in place of its first reassignment request.
type pausedDriver struct {
	driver
	pause func(context.Context, []admin.Target) []error
}

type driver = admin.Driver

func (d *pausedDriver) Driver() admin.Driver { return d }

func (d *pausedDriver) Reassign(ctx context.Context, targets []admin.Target) []error {
	if pause := d.pause; pause != nil {
		d.pause = nil
		return pause(ctx, targets)
	}
	return d.driver.Reassign(ctx, targets)
}

func TestFrozenRunnerIsFenced(t *testing.T) {
	o := newOperator(t)
	topic := o.Topic([][]int32{{1, 2, 3}}, "cleanup.policy=compact")
	m := newMigration(t, o.Kafka, 2<<20, [][]int32{{1, 2}})
	start := m.snapshot()
	p := m.handOver(start, 2, 3)

	m.step("a process is stopped in mid-run, and another cancels")
	var stderr strings.Builder
	frozen := exec.CommandContext(t.Context(), kafkatest.Example(t, "kmove"), "apply", saved(t, format.WritePlan, p),
		"--throttle", bytesPerSecond(crawl), "--journal-topic", topic, "--bootstrap-server", m.Bootstrap())
	frozen.Stderr = &stderr
	kafkatest.Must(t, frozen.Start())
	m.awaitCopying(3)
	kafkatest.Must(t, frozen.Process.Signal(syscall.SIGSTOP))
	o.kmove("cancel", "--journal-topic", topic)
	kafkatest.Must(t, frozen.Process.Signal(syscall.SIGCONT))
	if err := frozen.Wait(); err == nil {
		t.Error("the runner that lost its lock ended well")
	}
	o.expect(stderr.String(), reassign.ErrFenced.Error())
	m.wantAt(start)
	o.obey(stderr.String(), "cancel")

	m.step("a runner pauses between its journal and its request")
	var link cable
	paused := &pausedDriver{driver: m.kafka.Driver()}
	paused.pause = func(ctx context.Context, targets []admin.Target) []error {
		link.set(true)
		defer link.set(false)
		o.kmove("cancel", "--journal-topic", topic)
		if err := paused.driver.Reassign(ctx, targets)[0]; err == nil || o.moving(m.topic)() {
			t.Errorf("the request went out after the lease had ended (%v)", err)
		}
		// No lease stops a request that is already in a socket's buffer.
		return paused.driver.Reassign(t.Context(), targets)
	}
	journal := reassign.TopicJournal(topic, kgo.SeedBrokers(m.Cluster.Addrs()...), kgo.Dialer(link.dial))
	_, err := reassign.New(paused, reassign.Config{Throttle: throttle.At(crawl), Journal: journal}).Apply(t.Context(), p)
	if !errors.Is(err, reassign.ErrFenced) || !strings.Contains(err.Error(), "may have sent, too late, reassignments of "+m.topic) {
		t.Fatalf("it ended with %v", err)
	}
	o.AwaitReplicas(m.topic, [][]int32{{1, 3}})
	o.expect(o.kmove("status", "--journal-topic", topic), `"done":1`, `"cancelled":0`)
	o.obey(o.run(1, "kmove", "rollback", "--journal-topic", topic).Stderr, "cancel")
	o.kmove("apply", kafkatest.File(t, o.kmove("rollback", "--journal-topic", topic)), "--throttle", bytesPerSecond(brisk))
	m.wantAt(start)
}
