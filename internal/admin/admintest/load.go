package admintest

import (
	"fmt"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/kmove/kmove/internal/admin"
	"github.com/kmove/kmove/plan"
)

var loadChecks = []check{
	{"logs are searched by time", []Topic{on(0, list(1, 2))}, func(t *trial) {
		id := t.id(0, 0)
		search := func(leader int32, id plan.PartitionID, timestamp int64) admin.TimedOffset {
			return t.d.OffsetsAt(t.ctx, []admin.OffsetQuery{{Partition: id, Leader: leader, Timestamp: timestamp}})[0]
		}
		finds := func(what string, timestamp, want int64) admin.TimedOffset {
			t.Helper()
			found := search(1, id, timestamp)
			if t.ok(found.Err); found.Offset != want {
				t.Errorf("%s is at %+v, want offset %d", what, found, want)
			}
			return found
		}
		now := func() int64 {
			t.pause(10 * time.Millisecond)
			defer t.pause(10 * time.Millisecond)
			return t.d.Now().UnixMilli()
		}

		before := now()
		finds("any time in an empty log", 0, -1)
		t.Write(id.Topic)
		middle, between := t.d.Offsets(t.ctx, []plan.PartitionID{id})[0].End, now()
		t.Write(id.Topic)
		end, after := t.d.Offsets(t.ctx, []plan.PartitionID{id})[0].End, now()
		if middle == 0 || end == middle {
			t.Fatalf("the writes ended at %d and %d", middle, end)
		}

		finds("the start", admin.Earliest, 0)
		finds("the end", admin.Latest, end)
		finds("a time after the last record", after, -1)
		if at := finds("a time before the first record", 0, 0).Timestamp; at < before || at > between {
			t.Errorf("the first record is from %d, want between %d and %d", at, before, between)
		}
		if at := finds("a time between the writes", between, middle).Timestamp; at < between || at > after {
			t.Errorf("the second write is from %d, want between %d and %d", at, between, after)
		}
		t.gives("searching a follower, and a partition that does not exist",
			[]error{search(2, id, 0).Err, search(1, t.id(0, 9), 0).Err}, kerr.NotLeaderForPartition, kerr.UnknownTopicOrPartition)
	}},

	{"a group's offsets follow the writes and outlast its members", []Topic{on(bulk, list(1, 2), list(2, 3))}, func(t *trial) {
		name, ids := t.Topics[0], []plan.PartitionID{t.id(0, 0), t.id(0, 1)}
		var group admin.Group
		awaitGroup := func(empty bool) {
			t.Helper()
			ends := t.d.Offsets(t.ctx, ids)
			want := []admin.Position{{Partition: ids[0], Offset: ends[0].End}, {Partition: ids[1], Offset: ends[1].End}}
			t.await("the group", fmt.Sprint(admin.Group{Name: name, Empty: empty}, admin.Positions{Offsets: want}), func() string {
				groups, err := t.d.Groups(t.ctx)
				i := slices.IndexFunc(groups, func(g admin.Group) bool { return g.Name == name })
				if err != nil || i < 0 {
					return fmt.Sprint("not listed: ", err)
				}
				group = groups[i]
				got := t.d.Positions(t.ctx, []admin.Group{group})[0]
				slices.SortFunc(got.Offsets, func(a, b admin.Position) int { return a.Partition.Compare(b.Partition) })
				groups[i].Coordinator = 0
				return fmt.Sprint(groups[i], got)
			})
		}
		stop := t.Consume(name, name)
		awaitGroup(false)
		t.Write(name)
		awaitGroup(false)
		stop()
		awaitGroup(true)

		// The test clusters have one offsets partition, so one broker coordinates all groups.
		gone := admin.Group{Name: "gone", Coordinator: group.Coordinator}
		if got := t.d.Positions(t.ctx, []admin.Group{gone, group}); got[0].Err != nil || len(got[0].Offsets) > 0 || len(got[1].Offsets) != 2 {
			t.Errorf("a group that does not exist, and one that does, have %+v", got)
		}
		group.Coordinator = group.Coordinator%4 + 1
		t.gives("asking another broker than the coordinator", []error{t.d.Positions(t.ctx, []admin.Group{group})[0].Err}, kerr.NotCoordinator)
	}},
}
