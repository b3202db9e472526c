package main

import (
	"context"
	"log/slog"
	"slices"
	"testing"
	"time"

	"github.com/kmove/kmove/plan/plantest"
	"github.com/kmove/kmove/reassign"
	"github.com/kmove/kmove/reassign/autopilot"
	"github.com/kmove/kmove/reassign/reassigntest"
	"github.com/kmove/kmove/throttle"
)

func TestInstancesInTurnBalanceAndHeal(t *testing.T) {
	slog.SetDefault(slog.New(slog.DiscardHandler))
	kafka, err := reassigntest.New(plantest.Cluster(t, "broker 1..4\norders-0..23 1..3 rf=2 size=10GiB"), reassigntest.Options{})
	if err != nil {
		t.Fatal(err)
	}
	store := autopilot.Store{Journal: new(reassigntest.Journal), State: new(reassigntest.Journal)}
	instance := func(lives time.Duration) (replicas []int) {
		ctx, redeploy := context.WithCancel(t.Context())
		defer redeploy()
		kafka.After(lives, redeploy)
		if err := serve(ctx, kafka, store, []string{"orders*"}, 50*throttle.MiBps, 10*time.Minute); err != nil {
			t.Fatal(err)
		}
		for _, load := range kafka.State().Loads() {
			replicas = append(replicas, load.Replicas)
		}
		return replicas
	}

	if instance(20 * time.Minute); len(kafka.Settings()) == 0 {
		t.Fatal("the first instance left no copy throttled, so there is nothing to finish")
	}
	if got := instance(2 * time.Hour); !slices.Equal(got, []int{12, 12, 12, 12}) {
		t.Errorf("after balancing the brokers hold %v replicas", got)
	}
	if err := kafka.Kill(2); err != nil {
		t.Fatal(err)
	}
	if got := instance(2 * time.Hour); !slices.Equal(got, []int{16, 0, 16, 16}) {
		t.Errorf("after healing the brokers hold %v replicas", got)
	}
	if left := kafka.Settings(); slices.ContainsFunc(left, func(s reassign.Setting) bool { return s.Broker != 2 }) {
		t.Errorf("configs left behind: %v", left)
	}
}
