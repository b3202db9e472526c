package e2e

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"

	"github.com/kmove/kmove/internal/kafkatest"
	"github.com/kmove/kmove/logdir"
	"github.com/kmove/kmove/plan"
	"github.com/kmove/kmove/plan/format"
	"github.com/kmove/kmove/reassign"
	"github.com/kmove/kmove/throttle"
)

// One topic under one load goes through every mishap, and loses no record.
func TestRunsSurviveMishapsUnderLoad(t *testing.T) {
	k := kafkatest.Shared(t)
	journalTopic := k.Topic([][]int32{{1, 2, 3}}, "cleanup.policy=compact")
	// More partitions than a broker receives at once, so that some are still queued.
	m := newMigration(t, k, 1<<20, slices.Repeat([][]int32{{1, 2}, {2, 1}}, 5))
	load := m.Load(m.topic, 10_000)

	m.step("the process is killed, with a file journal")
	m.killAndResume(2, 3, "--journal", filepath.Join(t.TempDir(), "journal"))
	m.step("the process is killed, with a topic journal")
	m.killAndResume(3, 2, "--journal-topic", journalTopic)
	m.step("a destination is killed and returns, and the rate is raised")
	m.killDestination(2, 4)
	m.step("a run is cancelled")
	m.cancelMovesAndDiskMove(1, 3, 4)
	m.step("a wiped broker recovers")
	m.wipeAndRecover(4)
	load.Verify()
}

func bytesPerSecond(r throttle.Rate) string { return strconv.FormatInt(int64(r), 10) }

// background calls f at once, and returns a function that waits for its results.
func background(t testing.TB, f func(context.Context) (reassign.Status, error)) (wait func() (reassign.Status, error)) {
	var status reassign.Status
	var err error
	done := make(chan struct{})
	go func() {
		defer close(done)
		status, err = f(t.Context())
	}()
	t.Cleanup(func() { <-done })
	return func() (reassign.Status, error) {
		<-done
		return status, err
	}
}

// awaitCopying waits until a broker has received bytes, and returns its replicas.
func (m *migration) awaitCopying(broker int32) (replicas []kadm.DescribedLogDirPartition) {
	m.t.Helper()
	kafkatest.Eventually(m.t, func(context.Context) error {
		if replicas = m.held(broker); sizeOf(replicas) == 0 {
			return fmt.Errorf("broker %d has received nothing", broker)
		}
		return nil
	})
	return replicas
}

func sizeOf(replicas []kadm.DescribedLogDirPartition) (size plan.Bytes) {
	for _, r := range replicas {
		size += plan.Bytes(r.Size)
	}
	return size
}

// markCopies returns a check that no copy now under way to a broker was started
// anew, which would have replaced its first segment with another file.
func (m *migration) markCopies(broker int32) (check func()) {
	m.t.Helper()
	links := map[string]string{}
	for _, r := range m.awaitCopying(broker) {
		segment := filepath.Join(r.Dir, m.id(r.Partition).String(), "00000000000000000000.log")
		links[segment] = filepath.Join(m.t.TempDir(), "link")
		kafkatest.Must(m.t, os.Link(segment, links[segment]))
	}
	return func() {
		m.t.Helper()
		for segment, link := range links {
			now, err := os.Stat(segment)
			was, linkErr := os.Stat(link)
			if err := errors.Join(err, linkErr); err != nil || !os.SameFile(was, now) {
				m.t.Errorf("the copy of %s was restarted (%v)", segment, err)
			}
		}
	}
}

// awaitRate waits until a broker receives at this rate.
func (m *migration) awaitRate(broker int32, rate throttle.Rate) {
	m.t.Helper()
	kafkatest.Eventually(m.t, func(context.Context) error {
		if got := m.Configs()[kafkatest.Key{Resource: kafkatest.OfBroker(broker), Config: throttle.InRateConfig}]; got != bytesPerSecond(rate) {
			return fmt.Errorf("the rate of broker %d is %q, want %d", broker, got, rate)
		}
		return nil
	})
}

func (m *migration) killAndResume(from, to int32, journal ...string) {
	c := m.snapshot()
	p := m.handOver(c, from, to)
	program, file := kafkatest.Example(m.t, "kmove"), saved(m.t, format.WritePlan, p)
	call := func(command string, rate throttle.Rate, more ...string) []string {
		return slices.Concat([]string{command, "--bootstrap-server", m.Bootstrap(), "--throttle", bytesPerSecond(rate)}, journal, more)
	}
	// To check an upgrade, name the kmove of an earlier release in this variable.
	first := exec.CommandContext(m.t.Context(), cmp.Or(os.Getenv("KMOVE_EARLIER_RELEASE"), program), call("apply", crawl, file)...)
	first.Stderr = m.t.Output()
	kafkatest.Must(m.t, first.Start())
	sameCopies := m.markCopies(to)

	if out := kafkatest.Run(m.t, program, call("apply", brisk, file)...); out.Code != 1 || !strings.Contains(out.Stderr, reassign.ErrBusy.Error()) {
		m.t.Errorf("a second runner ended with %d: %s", out.Code, out.Stderr)
	}
	kafkatest.Must(m.t, first.Process.Kill())
	if err := first.Wait(); err == nil || len(m.Moves(m.topic)) == 0 {
		m.t.Fatalf("the run ended before it was killed (%v)", err)
	}
	m.awaitRate(to, crawl)

	if out := kafkatest.Run(m.t, program, call("resume", brisk)...); out.Code != 0 {
		m.t.Fatalf("resume ended with %d: %s", out.Code, out.Stderr)
	}
	m.wantAt(c.After(p))
	sameCopies()
}

func (m *migration) killDestination(from, to int32) {
	c := m.snapshot()
	p := m.handOver(c, from, to)
	runner := m.runner(reassign.Config{Throttle: throttle.At(crawl)})
	wait := background(m.t, func(ctx context.Context) (reassign.Status, error) { return runner.Apply(ctx, p) })
	sameCopies := m.markCopies(to)

	m.Kill(to)
	kafkatest.Eventually(m.t, func(ctx context.Context) error {
		s, err := runner.Poll(ctx, p)
		if err != nil || s.ETA.Known || !slices.ContainsFunc(s.Moves, func(move reassign.Move) bool { return move.Stall == reassign.StallBrokerDown }) {
			return errors.Join(err, fmt.Errorf("the status does not blame the dead broker: %+v", s))
		}
		return nil
	})
	m.Restart(to)
	m.awaitRate(to, crawl)

	kafkatest.Must(m.t, runner.SetThrottle(throttle.At(2*crawl)))
	m.awaitRate(to, 2*crawl)
	kafkatest.Must(m.t, runner.SetThrottle(throttle.At(brisk)))
	status, err := wait()
	m.wantDone(p, status, err)
	m.wantAt(c.After(p))
	sameCopies()
}

// cancelMovesAndDiskMove replaces a broker that is first in some lists, which
// Kafka's own cancel leaves last.
func (m *migration) cancelMovesAndDiskMove(from, to, disks int32) {
	c, before := m.snapshot(), m.held(disks)
	dirs := slices.DeleteFunc(slices.Clone(m.Cluster.LogDirs(disks)), func(dir string) bool { return dir == before[0].Dir })
	p := m.planned(logdir.Move(c, logdir.MoveOptions{Dirs: map[plan.ReplicaID]string{{Partition: m.id(before[0].Partition), Broker: disks}: dirs[0]}}))
	for _, change := range m.handOver(c, from, to).Changes {
		if change.Partition != before[0].Partition {
			p.Changes = append(p.Changes, change)
		}
	}
	runner := m.runner(reassign.Config{Throttle: throttle.At(crawl)})
	wait := background(m.t, func(ctx context.Context) (reassign.Status, error) { return runner.Apply(ctx, p) })
	kafkatest.Eventually(m.t, func(context.Context) error {
		if moves, replicas := m.Moves(m.topic), m.held(disks); len(moves) < 8 || len(replicas) == len(before) {
			return fmt.Errorf("the moves are %v, and the disks hold %+v", moves, replicas)
		}
		return nil
	})

	status, err := runner.Cancel(m.t.Context(), p)
	if _, applyErr := wait(); err != nil || !errors.Is(applyErr, reassign.ErrCancelled) || status.Cancelled != len(p.Changes) {
		m.t.Fatalf("Cancel gave %+v (%v), and Apply %v", status, err, applyErr)
	}
	m.wantAt(c)
	if after := m.held(disks); !slices.EqualFunc(before, after, func(a, b kadm.DescribedLogDirPartition) bool {
		return a.Dir == b.Dir && a.Partition == b.Partition
	}) {
		m.t.Errorf("the disks hold %+v, want %+v", after, before)
	}
}

func (m *migration) wipeAndRecover(broker int32) {
	size := sizeOf(m.held(broker))
	kafkatest.Must(m.t, m.Cluster.Wipe(broker))
	ready := make(chan struct{})
	runner := m.runner(reassign.Config{Throttle: throttle.At(crawl), OnEvent: func(e reassign.Event) {
		if e.Kind == reassign.EventReady {
			close(ready)
		}
	}})
	wait := background(m.t, func(ctx context.Context) (reassign.Status, error) { return runner.Recover(ctx, broker) })
	select {
	case <-ready:
	case <-time.After(2 * time.Minute):
		m.t.Fatal("the recovery never became ready")
	}
	m.Restart(broker)
	m.awaitRate(broker, crawl)

	// Unthrottled, it would have everything within a second.
	m.awaitCopying(broker)
	time.Sleep(2 * time.Second)
	if got := sizeOf(m.held(broker)); got > size/2 {
		m.t.Errorf("at %v it already has %v of %v", crawl, got, size)
	}
	kafkatest.Must(m.t, runner.SetThrottle(throttle.At(brisk)))
	status, err := wait()
	kafkatest.Must(m.t, err)
	if got := sizeOf(m.held(broker)); !status.Ended || got < size {
		m.t.Errorf("it has %v of %v, and the status is %+v", got, size, status)
	}
	m.wantAt(m.snapshot())
}
