// Package tasks is the Go code of docs/tasks.md. Copy what you need, and put in
// your own brokers and topics.
package tasks

import (
	"context"
	"log/slog"

	"github.com/kmove/kmove/plan"
	"github.com/kmove/kmove/reassign"
	"github.com/kmove/kmove/reassign/autopilot"
	"github.com/kmove/kmove/throttle"
)

// Run finishes the run in the journal, if there is one. It then takes a snapshot, plans and applies.
func Run(ctx context.Context, kafka reassign.Admin, planner func(plan.Cluster) (plan.Plan, error)) error {
	runner := reassign.New(kafka, reassign.Config{
		Throttle: throttle.At(50 * throttle.MiBps),
		Journal:  reassign.FileJournal("run.journal"),
		Logger:   slog.Default(),
	})
	_, err := runner.Reconcile(ctx, func(c plan.Cluster) (plan.Plan, error) {
		p, err := planner(c)
		if err == nil {
			slog.Info(p.String()) // with its warnings, and what it leaves undone
		}
		return p, err
	})
	return err
}

// AddBrokers evens out the cluster, and so fills its empty brokers.
func AddBrokers(c plan.Cluster) (plan.Plan, error) {
	return plan.Generate(c, plan.Options{})
}

// RemoveBroker empties broker 6.
func RemoveBroker(c plan.Cluster) (plan.Plan, error) {
	return plan.Drain(c, plan.DrainOptions{Brokers: []int32{6}})
}

// ReplaceDead makes new replicas in place of all those that are offline.
func ReplaceDead(c plan.Cluster) (plan.Plan, error) {
	return plan.Heal(c, plan.HealOptions{})
}

// RaiseFactor gives each partition of clicks three replicas.
func RaiseFactor(c plan.Cluster) (plan.Plan, error) {
	return plan.SetReplicas(c, plan.ReplicaOptions{Factor: 3, Topics: plan.Scope{Include: []string{"clicks"}}})
}

// GivePool keeps brokers 4 to 6 for the payments topics.
func GivePool(c plan.Cluster) (plan.Plan, error) {
	c.Rules.Topics = []plan.TopicRule{
		{Topics: []string{"payments*"}, Brokers: plan.Selector{IDs: []int32{4, 5, 6}}, Exclusive: true},
	}
	return plan.Repair(c, plan.RepairOptions{})
}

// Restart restarts every broker. Your function stops the brokers of one wave and starts them again.
func Restart(ctx context.Context, kafka reassign.Admin, restart func(context.Context, []int32) error) error {
	return reassign.RollingRestart{Journal: reassign.FileJournal("restart.journal"), Restart: restart}.Run(ctx, kafka)
}

// Autopilot looks after the cluster until ctx ends.
func Autopilot(ctx context.Context, kafka reassign.Admin, rules plan.Rules) error {
	pilot, err := autopilot.New(kafka, autopilot.Config{
		Settings: autopilot.Settings{Rules: rules},
		Store:    autopilot.FileStore("autopilot.journal"),
		Throttle: throttle.At(50 * throttle.MiBps),
		Logger:   slog.Default(),
	})
	if err != nil {
		return err
	}
	return pilot.Run(ctx)
}
