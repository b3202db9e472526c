package main

import (
	"context"
	"fmt"

	"github.com/kmove/kmove/internal/admin"
	"github.com/kmove/kmove/internal/kafka"
	"github.com/kmove/kmove/plan"
)

func (t *tool) list(ctx context.Context) error {
	moves, err := t.listMoves(ctx)
	if err != nil {
		return err
	}
	if len(moves) == 0 {
		fmt.Fprintln(t.out, "No partition reassignments found.")
		return nil
	}
	fmt.Fprintln(t.out, "Current partition reassignments:")
	for _, id := range sortedIDs(moves) {
		p := moves[id]
		fmt.Fprintf(t.out, "%v: replicas: %s.", id, join(p.Replicas, ","))
		if len(p.Adding) > 0 {
			fmt.Fprintf(t.out, " adding: %s.", join(p.Adding, ","))
		}
		if len(p.Removing) > 0 {
			fmt.Fprintf(t.out, " removing: %s.", join(p.Removing, ","))
		}
		fmt.Fprintln(t.out)
	}
	return nil
}

// listMoves returns every reassignment in flight, also of topics that the caller may not describe.
func (t *tool) listMoves(ctx context.Context) (map[plan.PartitionID]plan.Partition, error) {
	found, err := t.driver.Reassignments(ctx)
	if err != nil {
		return nil, fmt.Errorf("listing reassignments: %w", err)
	}
	moves := map[plan.PartitionID]plan.Partition{}
	for id, r := range found {
		moves[id] = plan.Partition{Topic: id.Topic, Partition: id.Partition, Replicas: r.Replicas, Adding: r.Adding, Removing: r.Removing}
	}
	return moves, nil
}

// submit sends every target in one request, as the stock tool does, and notes
// those that Kafka refuses. A target without replicas cancels the partition's move.
func (t *tool) submit(ctx context.Context, targets plan.Assignment, refused refusals) error {
	var list []admin.Target
	for id, to := range targets {
		list = append(list, admin.Target{Partition: id, Replicas: to.Replicas, Cancel: to.Replicas == nil})
	}
	for i, err := range t.driver.Reassign(ctx, list) {
		if words, ok := kafka.BrokerWords(err); ok {
			refused[list[i].Partition] = words
		} else if err != nil {
			return fmt.Errorf("no answer from the controller; see with --list what it has taken: %w", err)
		}
	}
	return nil
}
