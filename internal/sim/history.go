package sim

import (
	"context"
	"slices"
	"sort"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/kmove/kmove/internal/admin"
	"github.com/kmove/kmove/plan"
)

// stretch is a time in which a log grew steadily, until it had reached end.
type stretch struct {
	until     time.Duration
	end, rate float64
}

// writes is when a log was written. Its first stretch reaches back before the
// simulation, so a partition that starts with traffic has always had it.
type writes struct {
	past []stretch
	rate float64 // since the last of past
}

// ancient is when the records were written that a partition without traffic starts with.
const ancient = -365 * 24 * time.Hour

// noteRate records a change in how fast p grows. It is called before p grows.
func (p *partition) noteRate() {
	rate := p.traffic
	if p.leader == plan.NoLeader {
		rate = 0
	}
	if rate != p.writes.rate && p.grown > 0 {
		kept := slices.IndexFunc(p.writes.past, func(s stretch) bool { return s.end >= p.start })
		p.writes.past = append(p.writes.past[max(kept, 0):], stretch{p.grown, p.end, p.writes.rate})
	}
	p.writes.rate = rate
}

// stretch returns the first stretch that is wanted, or else the present one, and when it began.
func (p *partition) stretch(wanted func(stretch) bool) (s stretch, began time.Duration) {
	past := p.writes.past
	i := sort.Search(len(past), func(i int) bool { return wanted(past[i]) })
	s, began = stretch{p.grown, p.end, p.writes.rate}, ancient
	if i < len(past) {
		s = past[i]
	}
	if i > 0 {
		began = past[i-1].until
	}
	return s, began
}

// endAt returns where the log ended at a time.
func (p *partition) endAt(at time.Duration) float64 {
	s, _ := p.stretch(func(s stretch) bool { return s.until >= at })
	return max(s.end-s.rate*(s.until-at).Seconds(), 0)
}

// timestamp returns when a record was written, in milliseconds since 1970.
func (p *partition) timestamp(offset int64) int64 {
	last := float64(offset+1) * recordSize
	s, at := p.stretch(func(s stretch) bool { return s.end >= last })
	if ago := (s.end - last) / s.rate; ago < (s.until - at).Seconds() {
		at = s.until - time.Duration(ago*float64(time.Second))
	}
	return epoch.Add(at).UnixMilli()
}

// OffsetsAt implements [admin.LoadReader].
func (s *Cluster) OffsetsAt(ctx context.Context, queries []admin.OffsetQuery) []admin.TimedOffset {
	out := make([]admin.TimedOffset, len(queries))
	for i, err := range s.serve(ctx, ListOffsets, len(queries), func(i int) int32 { return queries[i].Leader }, func(i int) error {
		q := queries[i]
		if _, err := s.reach(q.Leader); err != nil {
			return err
		}
		p := s.topics[q.Partition.Topic].partition(q.Partition.Partition)
		if p == nil {
			return kerr.UnknownTopicOrPartition
		}
		if p.leader != q.Leader {
			return kerr.NotLeaderForPartition
		}
		p.grow(s.now)
		out[i] = p.search(q.Timestamp)
		return nil
	}) {
		if err != nil {
			out[i] = admin.TimedOffset{Err: err}
		}
	}
	return out
}

func (p *partition) search(timestamp int64) admin.TimedOffset {
	start, end := int64(p.start/recordSize), int64(p.end/recordSize)
	switch timestamp {
	case admin.Earliest:
		return admin.TimedOffset{Offset: start, Timestamp: -1}
	case admin.Latest:
		return admin.TimedOffset{Offset: end, Timestamp: -1}
	}
	found := start + int64(sort.Search(int(end-start), func(n int) bool { return p.timestamp(start+int64(n)) >= timestamp }))
	if found >= end {
		return admin.TimedOffset{Offset: -1, Timestamp: -1}
	}
	return admin.TimedOffset{Offset: found, Timestamp: p.timestamp(found)}
}
