package tasks

import (
	"context"
	"errors"
	"log/slog"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/kmove/kmove/internal/manualtest"
	"github.com/kmove/kmove/plan"
	"github.com/kmove/kmove/plan/plantest"
	"github.com/kmove/kmove/reassign/reassigntest"
)

func TestTheManualPrintsThisCode(t *testing.T) {
	_, code, _ := strings.Cut(manualtest.Read(t, "tasks.go"), "\n)\n\n")
	if printed := strings.Join(manualtest.Blocks(t, manualtest.Read(t, "../../docs/tasks.md"), "go"), "\n"); printed != code {
		t.Errorf("docs/tasks.md prints other code than that of tasks.go:\n%s", printed)
	}
}

func TestTheTasksInTurn(t *testing.T) {
	t.Chdir(t.TempDir())
	slog.SetDefault(slog.New(slog.DiscardHandler))
	must := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	kafka, err := reassigntest.New(plantest.Cluster(t, `
		broker 1..6 rack=a,b,c
		topic orders min-isr=2
		orders-0..11  1..3 rf=3 size=4GiB
		clicks-0..11  1..3 rf=2 size=2GiB
		payments-0..5 1..3 rf=2 size=1GiB`), reassigntest.Options{})
	must(err)
	// holds checks how many replicas the brokers hold, in the given groups.
	holds := func(task string, want map[string]int) {
		t.Helper()
		for group, replicas := range want {
			for _, load := range kafka.State().Loads() {
				if strings.ContainsRune(group, '0'+load.Broker) {
					replicas -= load.Replicas
				}
			}
			if replicas != 0 {
				t.Fatalf("after %s, brokers %s hold %d replicas, want %d", task, group, want[group]-replicas, want[group])
			}
		}
	}

	must(Run(t.Context(), kafka, AddBrokers))
	holds("AddBrokers", map[string]int{"1": 12, "2": 12, "3": 12, "4": 12, "5": 12, "6": 12})

	must(Run(t.Context(), kafka, RemoveBroker))
	holds("RemoveBroker", map[string]int{"1,2,3,4,5": 72, "6": 0})

	must(kafka.Kill(5))
	must(Run(t.Context(), kafka, ReplaceDead))
	holds("ReplaceDead", map[string]int{"1,2,3,4,6": 72, "5": 0})
	must(kafka.Restart(5))

	must(Run(t.Context(), kafka, RaiseFactor))
	holds("RaiseFactor", map[string]int{"1,2,3,4,5,6": 84})

	pool, err := GivePool(kafka.State())
	must(err)
	must(Run(t.Context(), kafka, GivePool))
	holds("GivePool", map[string]int{"1,2,3": 72, "4,5,6": 12})

	var restarted []int32
	before := kafka.State().Assignment()
	must(Restart(t.Context(), kafka, func(_ context.Context, wave []int32) (err error) {
		for _, id := range wave {
			err = errors.Join(err, kafka.Kill(id))
			kafka.After(time.Minute, func() { must(kafka.Restart(id)) })
		}
		restarted = append(restarted, wave...)
		return err
	}))
	slices.Sort(restarted)
	if diff := plantest.Diff(before, kafka.State().Assignment()); diff != "" || !slices.Equal(restarted, []int32{1, 2, 3, 4, 5, 6}) {
		t.Fatalf("Restart restarted brokers %v, and changed:\n%s", restarted, diff)
	}

	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	kafka.After(time.Minute, func() { must(kafka.Kill(4)) })
	kafka.After(time.Hour, stop)
	must(Autopilot(ctx, kafka, pool.Rules))
	holds("Autopilot", map[string]int{"1,2,3": 72, "4": 0, "5,6": 12})
}

func TestRunChangesNothingIfPlanningFails(t *testing.T) {
	t.Chdir(t.TempDir())
	kafka, err := reassigntest.New(plantest.Cluster(t, "clicks-0 1,2 size=1GiB"), reassigntest.Options{})
	if err != nil {
		t.Fatal(err)
	}
	if err := Run(t.Context(), kafka, RaiseFactor); !errors.Is(err, plan.ErrImpossible) || kafka.BytesCopied() > 0 {
		t.Errorf("three replicas on two brokers gave %v", err)
	}
}
