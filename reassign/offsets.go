package reassign

import (
	"context"
	"errors"
	"fmt"

	"github.com/kmove/kmove/internal/admin"
	"github.com/kmove/kmove/internal/sample"
	"github.com/kmove/kmove/plan"
)

// ReadOffsets returns, for c's partitions of the named topics, or of all if
// none is named, the records that each holds and how far every consumer group
// and share group has read. A partition whose leader does not answer is left out.
//
// It needs the ACL Describe on the cluster, the topics and every group.
func ReadOffsets(ctx context.Context, a Admin, c plan.Cluster, topics ...string) (map[plan.PartitionID]plan.Offsets, error) {
	found := make(map[string]bool, len(topics))
	for _, topic := range topics {
		found[topic] = false
	}
	var ids []plan.PartitionID
	for i := range c.Partitions {
		p := &c.Partitions[i]
		if _, named := found[p.Topic]; named || len(topics) == 0 {
			ids, found[p.Topic] = append(ids, p.ID()), true
		}
	}
	for _, topic := range topics {
		if !found[topic] {
			return nil, &plan.TopicError{Topic: topic, Err: fmt.Errorf("%w: the cluster has no such topic; check its name", plan.ErrNotFound)}
		}
	}

	// In this order, so that no group seems to be past the end.
	d := a.Driver()
	committed, err := sample.Committed(ctx, d)
	if err != nil {
		return nil, fmt.Errorf("reading consumer groups: %w", err)
	}
	ranges := d.Offsets(ctx, ids)
	if err := errors.Join(ctx.Err(), deniedOffsets(ids, ranges)); err != nil {
		return nil, fmt.Errorf("reading offsets: %w", err)
	}
	all := make(map[plan.PartitionID]plan.Offsets, len(ids))
	for i, r := range ranges {
		if r.Err == nil {
			all[ids[i]] = plan.Offsets{Start: r.Start, End: r.End}
		}
	}
	for group, positions := range committed {
		for _, at := range positions {
			o, ok := all[at.Partition]
			if !ok {
				continue
			}
			if o.Committed == nil {
				o.Committed = map[string]int64{}
				all[at.Partition] = o
			}
			o.Committed[group] = at.Offset
		}
	}
	return all, nil
}

// deniedOffsets returns the first refusal among the answers for some partitions.
func deniedOffsets(ids []plan.PartitionID, answers []admin.Offsets) error {
	for i, o := range answers {
		if errors.Is(o.Err, ErrDenied) {
			return &plan.PartitionError{Partition: ids[i], Err: o.Err}
		}
	}
	return nil
}
