package sample

import (
	"context"
	"errors"
	"time"

	"github.com/kmove/kmove/internal/admin"
	"github.com/kmove/kmove/plan"
)

// The most that one request asks of one broker. A search by time reads from
// disk and holds up one of the broker's request threads, so it gets the least.
const (
	maxPartitions = 2000
	maxSearches   = 500
	maxGroups     = 50
)

// rounds divides items into lists that each hold at most limit for any one
// broker. A driver sends a list as one request to each broker, so no broker has
// more than one of our requests to serve at a time.
func rounds(items []int, limit int, brokerOf func(item int) int32) [][]int {
	var out [][]int
	taken := map[int32]int{}
	for _, item := range items {
		broker := brokerOf(item)
		round := taken[broker] / limit
		if taken[broker]++; round == len(out) {
			out = append(out, nil)
		}
		out[round] = append(out[round], item)
	}
	return out
}

// indexes returns the numbers below n that are wanted.
func indexes(n int, wanted func(i int) bool) []int {
	var out []int
	for i := range n {
		if wanted(i) {
			out = append(out, i)
		}
	}
	return out
}

// timed makes a request, and returns its answer with the time halfway through it.
func timed[T any](s *sampler, request func() T) (T, time.Duration) {
	sent := s.elapsed()
	answer := request()
	return answer, (sent + s.elapsed()) / 2
}

// search asks the leaders of some partitions for the offset at a timestamp. A
// failure is part of the answer, unless it is for lack of an ACL.
func (s *sampler) search(ctx context.Context, partitions []int, limit int, timestamp func(i int) int64, use func(i int, found admin.TimedOffset, at time.Duration)) error {
	for _, round := range rounds(partitions, limit, s.leaderOf) {
		queries := make([]admin.OffsetQuery, len(round))
		for j, i := range round {
			queries[j] = admin.OffsetQuery{Partition: s.logs[i].ID, Leader: s.leaders[i], Timestamp: timestamp(i)}
		}
		answers, at := timed(s, func() []admin.TimedOffset { return s.d.OffsetsAt(ctx, queries) })
		for j, found := range answers {
			if errors.Is(found.Err, admin.ErrDenied) {
				return &plan.PartitionError{Partition: queries[j].Partition, Err: found.Err}
			}
			use(round[j], found, at)
		}
	}
	return ctx.Err()
}

// eachPosition reads how far the groups have read, and passes each answer to use.
func eachPosition(ctx context.Context, d admin.Driver, groups []admin.Group, use func(group int, p admin.Positions, at time.Time)) {
	all := indexes(len(groups), func(int) bool { return true })
	for _, round := range rounds(all, maxGroups, func(g int) int32 { return groups[g].Coordinator }) {
		asked := make([]admin.Group, len(round))
		for j, g := range round {
			asked[j] = groups[g]
		}
		sent := d.Now()
		answers := d.Positions(ctx, asked)
		at := sent.Add(d.Now().Sub(sent) / 2)
		for j, p := range answers {
			use(round[j], p, at)
		}
	}
}

// Committed returns how far every consumer group and share group has read, by
// group. It fails unless all of them answer, since a group that is left out
// would seem to have read everything. It waits a little for a coordinator that is moving.
func Committed(ctx context.Context, d admin.Driver) (map[string][]admin.Position, error) {
	const attempts, pause = 10, 500 * time.Millisecond
	for attempt := 1; ; attempt++ {
		groups, err := d.Groups(ctx)
		committed := make(map[string][]admin.Position, len(groups))
		if err == nil {
			eachPosition(ctx, d, groups, func(g int, p admin.Positions, _ time.Time) {
				if committed[groups[g].Name] = p.Offsets; p.Err != nil && !admin.Refused(err) {
					err = p.Err
				}
			})
		}
		if err == nil {
			return committed, nil
		}
		if attempt == attempts || admin.Refused(err) {
			return nil, err
		}
		if err := d.Sleep(ctx, pause); err != nil {
			return nil, err
		}
	}
}
