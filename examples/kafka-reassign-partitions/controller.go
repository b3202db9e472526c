package main

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/kmove/kmove/internal/admin"
	"github.com/kmove/kmove/internal/kafka"
	"github.com/kmove/kmove/plan"
	"github.com/kmove/kmove/throttle"
)

// throughController lists or cancels with no broker to ask. A controller has no
// metadata for clients, so nothing here can take a snapshot.
func (t *tool) throughController(ctx context.Context, seeds *kgo.Client, opts []kgo.Opt, target plan.Assignment) error {
	addr, err := kafka.ActiveController(ctx, seeds)
	if err != nil {
		return fmt.Errorf("found no active controller; --bootstrap-controller takes controllers of Kafka 3.7 or later, and --bootstrap-server takes brokers\n%w", err)
	}
	client, err := kgo.NewClient(append(opts, kgo.SeedBrokers(addr))...)
	if err != nil {
		return err
	}
	defer client.Close()
	t.driver = kafka.ThroughController(client)
	if t.has(flagList) {
		return t.list(ctx)
	}
	return t.cancelUnseen(ctx, target)
}

// cancelUnseen cancels without seeing which replicas are in sync. The controller
// itself refuses to drop the last of them, unless the topic allows unclean elections.
func (t *tool) cancelUnseen(ctx context.Context, target plan.Assignment) error {
	const unclean = "unclean.leader.election.enable"
	moves, err := t.listMoves(ctx)
	if err != nil {
		return err
	}
	moving, question := inFlight(target, moves), configs{}
	for _, id := range moving {
		question.set(topicResource(id.Topic), unclean, "")
	}
	settings, err := t.readConfigs(ctx, admin.AnyBroker, question)
	if err != nil {
		return err
	}
	cancels, refused := plan.Assignment{}, refusals{}
	for _, id := range moving {
		if strings.EqualFold(settings[topicResource(id.Topic)][unclean], "false") {
			cancels[id] = plan.Placement{}
		} else {
			refused[id] = "not cancelled: the topic allows unclean elections, and only a broker can show that none would be needed; use --bootstrap-server"
		}
	}
	if err := t.submit(ctx, cancels, refused); err != nil {
		return err
	}
	if err := t.printCancelled(moving, refused); err != nil {
		return err
	}
	if len(dirMoves(target)) > 0 {
		return errors.New("only brokers know of moves between log dirs; run --cancel with --bootstrap-server")
	}
	fmt.Fprint(t.out, noDirMoves)
	if t.has(flagPreserve) {
		return nil
	}
	if len(moves) > len(moving) {
		t.notef("other moves are in flight, so all throttles stay; run --verify with --bootstrap-server after them")
		return nil
	}
	return t.clearUnseen(ctx, moves, target)
}

// clearUnseen removes the throttles of the target and of the cancelled moves,
// when no other is in flight. Moves between log dirs cannot be seen, and keep their rate.
func (t *tool) clearUnseen(ctx context.Context, cancelled map[plan.PartitionID]plan.Partition, target plan.Assignment) error {
	var involved []int32
	for _, p := range cancelled {
		involved = append(involved, p.Replicas...)
	}
	brokers, topics := t.printClearing(involved, target)
	deletions := configs{}
	for _, id := range brokers {
		deletions[brokerResource(id)] = map[string]string{throttle.OutRateConfig: "", throttle.InRateConfig: ""}
	}
	for _, name := range topics {
		deletions[topicResource(name)] = map[string]string{throttle.OutListConfig: "", throttle.InListConfig: ""}
	}
	return t.writeConfigs(ctx, deletions)
}
