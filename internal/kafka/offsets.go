package kafka

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/kmove/kmove/internal/admin"
	"github.com/kmove/kmove/plan"
)

// The isolation levels.
const (
	readUncommitted = 0
	readCommitted   = 1
)

// Offsets implements [admin.Driver].
func (d *Driver) Offsets(ctx context.Context, ids []plan.PartitionID) []admin.Offsets {
	return d.offsets(ctx, ids, readUncommitted)
}

// StableOffsets is [Driver.Offsets], ending where the oldest open transaction begins.
func (d *Driver) StableOffsets(ctx context.Context, ids []plan.PartitionID) []admin.Offsets {
	return d.offsets(ctx, ids, readCommitted)
}

func (d *Driver) offsets(ctx context.Context, ids []plan.PartitionID, isolation int8) []admin.Offsets {
	if len(ids) == 0 {
		return nil
	}
	out := make([]admin.Offsets, len(ids))
	view, err := d.Topics(ctx, ids)
	if err != nil {
		for i := range out {
			out[i].Err = err
		}
		return out
	}
	scatter(len(ids), func(i int) int32 { return view.Partitions[i].Leader }, func(leader int32, indexes []int) {
		if leader == plan.NoLeader {
			for _, i := range indexes {
				if out[i].Err = view.Partitions[i].Err; out[i].Err == nil {
					out[i].Err = kerr.LeaderNotAvailable
				}
			}
			return
		}
		list := func(timestamp int64) []admin.TimedOffset {
			queries := make([]admin.OffsetQuery, len(indexes))
			for j, i := range indexes {
				queries[j] = admin.OffsetQuery{Partition: ids[i], Timestamp: timestamp}
			}
			return d.listOffsets(ctx, leader, queries, isolation)
		}
		// In this order, so that the start is never past the end.
		starts := list(admin.Earliest)
		ends := starts
		if slices.ContainsFunc(starts, func(o admin.TimedOffset) bool { return o.Err == nil }) {
			ends = list(admin.Latest)
		}
		for j, i := range indexes {
			if out[i].Err = cmp.Or(starts[j].Err, ends[j].Err); out[i].Err == nil {
				out[i].Start, out[i].End = starts[j].Offset, ends[j].Offset
			}
		}
	})
	return out
}

// OffsetsAt implements [admin.LoadReader].
func (d *Driver) OffsetsAt(ctx context.Context, queries []admin.OffsetQuery) []admin.TimedOffset {
	out := make([]admin.TimedOffset, len(queries))
	scatter(len(queries), func(i int) int32 { return queries[i].Leader }, func(leader int32, indexes []int) {
		led := make([]admin.OffsetQuery, len(indexes))
		for j, i := range indexes {
			led[j] = queries[i]
		}
		for j, found := range d.listOffsets(ctx, leader, led, readUncommitted) {
			out[indexes[j]] = found
		}
	})
	return out
}

// listOffsets puts the queries to one leader, in one request.
func (d *Driver) listOffsets(ctx context.Context, leader int32, queries []admin.OffsetQuery, isolation int8) []admin.TimedOffset {
	req, bound := kmsg.NewPtrListOffsetsRequest(), sized(brief, len(queries))
	req.IsolationLevel, req.TimeoutMillis = isolation, millis(bound)
	found := make(map[plan.PartitionID]admin.TimedOffset, len(queries))
	topics := map[string][]kmsg.ListOffsetsRequestTopicPartition{}
	for _, q := range queries {
		if _, twice := found[q.Partition]; !twice {
			p := kmsg.NewListOffsetsRequestTopicPartition()
			p.Partition, p.Timestamp = q.Partition.Partition, q.Timestamp
			topics[q.Partition.Topic] = append(topics[q.Partition.Topic], p)
			found[q.Partition] = admin.TimedOffset{Err: errLeftOut}
		}
	}
	for topic, partitions := range topics {
		req.Topics = append(req.Topics, kmsg.ListOffsetsRequestTopic{Topic: topic, Partitions: partitions})
	}
	// The extra second lets the broker say that a search of remote storage ran out of time.
	resp, err := ask[*kmsg.ListOffsetsResponse](ctx, d, leader, req, bound+time.Second)
	if err != nil {
		return slices.Repeat([]admin.TimedOffset{{Err: err}}, len(queries))
	}
	for _, t := range resp.Topics {
		for _, p := range t.Partitions {
			found[partitionID(t.Topic, p.Partition)] = admin.TimedOffset{
				Err: failure(p.ErrorCode, nil, acl{"Describe", t.Topic}), Offset: p.Offset, Timestamp: p.Timestamp,
			}
		}
	}
	out := make([]admin.TimedOffset, len(queries))
	for i, q := range queries {
		out[i] = found[q.Partition]
	}
	return out
}
