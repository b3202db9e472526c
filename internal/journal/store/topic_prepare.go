package store

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/kmove/kmove/internal/admin"
	"github.com/kmove/kmove/internal/journal"
	"github.com/kmove/kmove/plan"
)

// transactionLog is the topic that Kafka creates for the first transactional producer.
const transactionLog = "__transaction_state"

var _ journal.Preparer = (*Topic)(nil)

// Prepare implements [journal.Preparer] for the journal's topic and Kafka's transaction
// log. Both are still empty when they are moved, so they need no throttle.
func (j *Topic) Prepare(ctx context.Context, p plan.Plan) error {
	return j.withSession(func(v topicSession) error {
		hasTopic, err := v.exists(ctx)
		if err != nil {
			return err
		}
		view, err := v.d.Topics(ctx, []plan.PartitionID{{Topic: transactionLog}})
		if err != nil {
			return err
		}
		// A principal that may not describe the log cannot move it either.
		hasLog := !errors.Is(view.Partitions[0].Err, kerr.UnknownTopicOrPartition)
		if hasTopic && hasLog {
			return nil
		}
		c, err := v.d.Metadata(ctx)
		if err != nil {
			return err
		}
		if p.ClusterID != "" && p.ClusterID != c.ID {
			p = plan.Plan{} // the journal is in another cluster
		}

		var created []string
		if !hasLog {
			if err := v.createTransactionLog(ctx, view.Live, p.Drained); err != nil {
				return err
			}
			created = append(created, transactionLog)
		}
		if !hasTopic {
			if err := v.create(ctx, p.Drained); err != nil {
				return err
			}
			created = append(created, v.topic)
		}
		if err := v.vacate(ctx, created, p); err != nil {
			return fmt.Errorf("keeping the new topics %q off the brokers %v failed; plan the drain again, so that it includes them: %w", created, p.Drained, err)
		}
		return nil
	})
}

// createTransactionLog makes Kafka create the log, unless it would not fit on the brokers that stay.
func (v topicSession) createTransactionLog(ctx context.Context, live, leaving []int32) error {
	staying := slices.DeleteFunc(slices.Clone(live), func(b int32) bool { return slices.Contains(leaving, b) })
	const key = "transaction.state.log.replication.factor"
	// A principal that may not read this gets no entry, and finds out by trying.
	for _, e := range v.d.Configs(ctx, []admin.ConfigQuery{{Resource: admin.Resource{Broker: live[0]}, Keys: []string{key}}})[0].Entries {
		if factor, _ := strconv.Atoi(e.Value); factor > len(staying) {
			return fmt.Errorf("%w: Kafka would have to create %s with %d replicas, and only %d live brokers are to keep any; use a file journal",
				plan.ErrImpossible, transactionLog, factor, len(staying))
		}
	}
	id := v.transactionalID()
	return v.await(ctx, "no transaction coordinator has started", func() (bool, error) {
		err := kadm.NewClient(v.plain).FindTxnCoordinators(ctx, id)[id].Err
		if admin.Refused(err) {
			return false, err
		}
		return err == nil, nil
	})
}

// vacate waits for new topics to have leaders, and moves them off the brokers that p drains.
func (v topicSession) vacate(ctx context.Context, topics []string, p plan.Plan) error {
	c, err := v.awaitTopics(ctx, topics, func(part plan.Partition) bool { return part.CurrentLeader() != plan.NoLeader })
	if err != nil || len(p.Drained) == 0 {
		return err
	}
	onDrained := func(part plan.Partition) bool {
		return slices.ContainsFunc(part.Replicas, func(b int32) bool { return slices.Contains(p.Drained, b) })
	}
	if !slices.ContainsFunc(c.Partitions, onDrained) {
		return nil
	}
	c.Rules = p.Rules
	moves, err := plan.Drain(c, plan.DrainOptions{Brokers: p.Drained, Barred: v.cordoned(ctx, c.Brokers), IgnoreRacks: slices.ContainsFunc(c.Brokers, hasNoRack)})
	if err != nil {
		return err
	}
	if len(moves.Shortfalls) > 0 && len(moves.Changes) == 0 {
		return fmt.Errorf("%w: %v", plan.ErrImpossible, moves.Shortfalls[0])
	}
	targets := make([]admin.Target, len(moves.Changes))
	for i, change := range moves.Changes {
		targets[i] = admin.Target{Partition: change.ID(), Replicas: change.To.Replicas}
	}
	if err := cmp.Or(v.d.Reassign(ctx, targets)...); err != nil {
		return err
	}
	_, err = v.awaitTopics(ctx, topics, func(part plan.Partition) bool { return !onDrained(part) })
	return err
}

func hasNoRack(b plan.Broker) bool { return !b.Offline && b.Rack == "" }

// cordoned returns the brokers that Kafka would refuse as destinations.
func (v topicSession) cordoned(ctx context.Context, brokers []plan.Broker) (ids []int32) {
	var queries []admin.DirQuery
	for _, b := range brokers {
		if !b.Offline {
			queries = append(queries, admin.DirQuery{Broker: b.ID})
		}
	}
	for i, report := range v.d.LogDirs(ctx, queries) {
		if report.Err == nil && !slices.ContainsFunc(report.Dirs, func(d admin.Dir) bool { return !d.Cordoned && !d.Offline }) {
			ids = append(ids, queries[i].Broker)
		}
	}
	return ids
}

// awaitTopics returns the cluster with only these topics, once they exist and all their partitions are ready.
func (v topicSession) awaitTopics(ctx context.Context, topics []string, ready func(plan.Partition) bool) (c plan.Cluster, err error) {
	err = v.await(ctx, "they have not settled", func() (bool, error) {
		if c, err = v.d.Metadata(ctx); err != nil {
			return false, err
		}
		c.Partitions = slices.DeleteFunc(c.Partitions, func(p plan.Partition) bool { return !slices.Contains(topics, p.Topic) })
		maps.DeleteFunc(c.Topics, func(name string, _ plan.Topic) bool { return !slices.Contains(topics, name) })
		return len(c.Topics) == len(topics) && !slices.ContainsFunc(c.Partitions, func(p plan.Partition) bool { return !ready(p) }), nil
	})
	return c, err
}

// await calls done until it returns true or an error. problem describes a wait that was in vain.
func (v topicSession) await(ctx context.Context, problem string, done func() (bool, error)) error {
	for began := time.Now(); time.Since(began) < topicPatience; {
		if ok, err := done(); ok || err != nil {
			return err
		}
		if err := v.d.Sleep(ctx, 2*topicPoll); err != nil {
			return err
		}
	}
	return fmt.Errorf("%w: %s in %v", admin.ErrUnreachable, problem, topicPatience)
}
