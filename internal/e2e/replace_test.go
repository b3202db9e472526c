package e2e

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/kmove/kmove/internal/admin"
	"github.com/kmove/kmove/internal/kafkatest"
	"github.com/kmove/kmove/plan"
	"github.com/kmove/kmove/reassign"
	"github.com/kmove/kmove/throttle"
)

// eventLog collects the events of a run that goes on in the background.
type eventLog struct {
	mu     sync.Mutex
	events []reassign.Event
}

func (l *eventLog) add(e reassign.Event) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.events = append(l.events, e)
}

func (l *eventLog) count(kind reassign.EventKind, words string) (n int) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, e := range l.events {
		if e.Kind == kind && strings.Contains(e.Detail, words) {
			n++
		}
	}
	return n
}

// One story under one load: a rebalance is disturbed, replaced by a drain and
// rolled back. Then the cluster is scaled out, and a killed broker is healed.
func TestReplaceRollBackScaleOutAndHealUnderLoad(t *testing.T) {
	m := newMigration(t, kafkatest.Shared(t), 2<<20, slices.Repeat([][]int32{{1, 2}, {2, 1}}, 4))
	m.SetConfigs(kafkatest.OfBroker(1), throttle.OutRateConfig+"=70000000")
	m.found = m.Configs()
	load, start := m.Load(m.topic, 5_000), m.snapshot()
	scaleOut := func(c plan.Cluster) plan.Plan {
		return m.planned(plan.Generate(c, plan.Options{Topics: m.scope(), Balance: plan.ByTopics}))
	}

	m.step("a rebalance copies to brokers 3 and 4")
	var log eventLog
	var passes atomic.Int64
	journal, rebalance := reassign.FileJournal(filepath.Join(t.TempDir(), "journal")), scaleOut(start)
	runner := m.runner(reassign.Config{
		Throttle: throttle.At(crawl), Journal: journal, OnEvent: log.add, OnStatus: func(reassign.Status) { passes.Add(1) },
	})
	wait := background(t, func(ctx context.Context) (reassign.Status, error) { return runner.Apply(ctx, rebalance) })
	m.awaitCopying(4)
	sameCopies := m.markCopies(3)

	m.step("the controller restarts")
	kafkatest.Must(t, m.Cluster.RestartController(t.Context()))
	m.Configs() // waits for the brokers to agree
	if n := log.count(reassign.EventStalled, "still trying") + log.count(reassign.EventWarning, "advertised address"); n > 0 {
		t.Errorf("%d events blame the controller's restart on moves or brokers", n)
	}

	m.step("a drain of broker 4 replaces it")
	drain := m.planned(plan.Drain(m.snapshot(), plan.DrainOptions{Brokers: []int32{4}, Topics: m.scope(), Redirect: true}))
	_, err := runner.Replace(t.Context(), drain)
	kafkatest.Must(t, err)
	kafkatest.Eventually(t, func(context.Context) error {
		if moves := m.Moves(m.topic); slices.ContainsFunc(moves, func(move kafkatest.Move) bool { return slices.Contains(move.Adding, 4) }) {
			return fmt.Errorf("the moves are %+v", moves)
		}
		return nil
	})
	if size := sizeOf(m.held(3)); size > 6*plan.MiB {
		t.Errorf("at %v broker 3 already has %v", crawl, size)
	}

	m.step("someone removes its rate and its list")
	var removal []admin.ConfigWrite
	for resource, key := range map[admin.Resource]string{{Broker: 3}: throttle.InRateConfig, {Topic: m.topic}: throttle.InListConfig} {
		removal = append(removal, admin.ConfigWrite{Resource: resource, Key: key, Delete: true})
	}
	// A removal that crosses one of the runner's own writes is mended but cannot be
	// told from a lost write. So a whole pass must first have read the drain's list back.
	list := kafkatest.Key{Resource: kafkatest.OfTopic(m.topic), Config: throttle.InListConfig}
	awaitList := func() {
		kafkatest.Eventually(t, func(context.Context) error {
			if got := m.Configs()[list]; strings.Count(got, ":3") != 4 || strings.Contains(got, ":4") {
				return fmt.Errorf("the list is %q, want the four copies to broker 3", got)
			}
			return nil
		})
	}
	awaitList()
	m.awaitRate(3, crawl)
	readBack := passes.Load() + 2
	kafkatest.Eventually(t, func(context.Context) error {
		if n := passes.Load(); n < readBack {
			return fmt.Errorf("%d of %d passes are made", n, readBack)
		}
		return nil
	})
	removed := time.Now()
	kafkatest.Must(t, errors.Join(m.kafka.Driver().AlterConfigs(t.Context(), removal)...))
	kafkatest.Eventually(t, func(context.Context) error {
		if n := log.count(reassign.EventConflict, "set again"); n < 2 {
			return fmt.Errorf("%d removals are noticed", n)
		}
		return nil
	})
	awaitList()
	m.awaitRate(3, crawl)
	t.Logf("the throttle was back after %v", time.Since(removed))

	kafkatest.Must(t, runner.SetThrottle(throttle.At(brisk)))
	if status, err := wait(); !errors.Is(err, reassign.ErrReplaced) || errors.Is(err, reassign.ErrIncomplete) || !status.Ended {
		t.Fatalf("the rebalance ended as %v: %v", status, err)
	}
	sameCopies()
	kafkatest.Eventually(t, func(context.Context) error {
		if left := m.held(4); len(left) > 0 { // the drain is of this topic alone
			return fmt.Errorf("broker 4 still holds %+v", left)
		}
		return nil
	})
	m.AwaitConfigs(m.found)

	m.step("one rollback undoes both plans")
	run, err := reassign.ReadJournal(t.Context(), journal)
	kafkatest.Must(t, err)
	m.apply(m.snapshot(), run.Rollback, throttle.At(brisk))
	m.wantAt(start)

	m.step("two brokers grow to four")
	c := m.snapshot()
	m.apply(c, scaleOut(c), throttle.At(brisk))
	m.wantCounts(4, 4, 4, 4)

	m.step("broker 3 is killed, and its replicas are healed")
	m.Kill(3)
	allUp := m.found
	m.found, c = m.Configs(), m.snapshot()
	heal := m.planned(plan.Heal(c, plan.HealOptions{Topics: m.scope()}))
	if m.apply(c, heal, throttle.At(brisk)); heal.Cost().Moves != 4 {
		t.Errorf("healing four replicas took %v", heal)
	}
	m.Restart(3)
	m.AwaitConfigs(allUp)
	load.Verify()
}

func TestTopicThatCannotBeCreatedAgainIsNotDeleted(t *testing.T) {
	m := newMigration(t, kafkatest.Shared(t), 10_000, [][]int32{{1, 2}})
	before := m.snapshot()
	p := plan.Plan{Creations: []plan.Creation{{Topic: m.topic, Replicas: [][]int32{{3, 4}}, Replace: true, Configs: map[string]string{"segment.bytes": "1"}}}}
	status, err := m.runner(reassign.Config{Accept: []plan.Risk{plan.RiskDataLoss}}).Apply(t.Context(), p)
	if !errors.Is(err, reassign.ErrIncomplete) && !errors.Is(err, kerr.InvalidConfig) || !strings.Contains(err.Error(), "segment.bytes") || status.Started && !status.Ended {
		t.Errorf("it ended as %v: %v", status, err)
	} else if !strings.Contains(err.Error(), m.topic+"-trial1") {
		t.Errorf("%q does not name the scratch topic that an ACL would have to cover", err)
	}
	if m.wantAt(before); m.snapshot().Topics[m.topic].ID != before.Topics[m.topic].ID {
		t.Error("the topic was deleted")
	}
}
