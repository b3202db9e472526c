package reassign

import (
	"context"
	"maps"
	"slices"

	"github.com/kmove/kmove/internal/admin"
	"github.com/kmove/kmove/internal/engine"
	"github.com/kmove/kmove/plan"
	"github.com/kmove/kmove/throttle"
)

// serve carries out one of the engine's requests.
func (s *session) serve(ctx context.Context, request engine.Request) (reply engine.Reply) {
	switch d := s.driver; r := request.(type) {
	case engine.ReadPartitions:
		reply.View, reply.Err = d.Partitions(ctx, r)
	case engine.ReadLogDirs:
		reply.Dirs = d.LogDirs(ctx, r)
	case engine.ReadConfigs:
		reply.Configs = batched(ctx, r, d.Configs)
	case engine.ReadPlacement:
		reply.Cluster, reply.Err = readSurvey(ctx, d, r.Known)
	case engine.ReadSnapshot:
		reply.Cluster, reply.Err = Snapshot(ctx, connection{d})
	case engine.ValidateTopic:
		reply.Err = d.ValidateTopic(ctx, r.Topic, r.Replicas, r.Configs)
	case engine.AskGate:
		reply.Err = s.cfg.Gate(ctx, Health(r))
	case engine.AskPolicy:
		reply.Rate = s.policy(throttle.Signal(r))
	case engine.AlterConfigs:
		reply.Errs = batched(ctx, r, d.AlterConfigs)
	case engine.Reassign:
		reply.Errs = batched(ctx, r, d.Reassign)
	case engine.MoveDirs:
		reply.Errs = batched(ctx, r, d.MoveDirs)
	case engine.Elect:
		reply.Errs = batched(ctx, r.Partitions, func(ctx context.Context, ids []plan.PartitionID) []error { return d.Elect(ctx, r.How, ids) })
	case engine.CreateTopic:
		reply.Errs = []error{d.CreateTopic(ctx, r.Topic, r.Replicas, r.Configs)}
	case engine.GrowTopic:
		reply.Errs = []error{d.GrowTopic(ctx, r.Topic, r.First, r.Replicas)}
	case engine.DeleteTopic:
		reply.Errs = []error{d.DeleteTopic(ctx, r.Topic, r.ID)}
	}
	return reply
}

// readSurvey reads the placement, and the settings of the topics that are not known.
func readSurvey(ctx context.Context, d admin.Driver, known map[string]plan.Topic) (plan.Cluster, error) {
	c, err := readPlacement(ctx, d)
	if err != nil {
		return c, err
	}
	var unknown []string
	for _, name := range slices.Sorted(maps.Keys(c.Topics)) {
		if t, ok := known[name]; ok && t.ID == c.Topics[name].ID {
			c.Topics[name] = t
		} else {
			unknown = append(unknown, name)
		}
	}
	err = readTopics(ctx, d, &c, unknown)
	return c, err
}

// batched calls f on as many of the items at a time as one request can hold.
func batched[In, Out any](ctx context.Context, items []In, f func(context.Context, []In) []Out) []Out {
	var out []Out
	for batch := range slices.Chunk(items, admin.MaxBatch) {
		out = append(out, f(ctx, batch)...)
	}
	return out
}

// connection presents a driver as an [Admin].
type connection struct{ driver admin.Driver }

func (c connection) Driver() admin.Driver { return c.driver }
