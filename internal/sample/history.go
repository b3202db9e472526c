package sample

import (
	"context"
	"fmt"
	"time"

	"github.com/kmove/kmove/internal/admin"
	"github.com/kmove/kmove/internal/load"
	"github.com/kmove/kmove/plan"
)

func (s *sampler) readHistory(ctx context.Context, h load.History) error {
	s.timelines = make([]load.Timeline, len(s.logs))
	timestamps := make([]int64, len(s.logs))
	for _, search := range h.Searches() {
		asked := indexes(len(s.logs), func(i int) bool {
			at, needed := search.Time(&s.logs[i], &s.timelines[i])
			timestamps[i] = max(at.UnixMilli(), 0) // negative ones stand for the ends of a log
			return needed && s.logs[i].Seen
		})
		err := s.search(ctx, asked, maxSearches, func(i int) int64 { return timestamps[i] }, func(i int, found admin.TimedOffset, _ time.Duration) {
			search.Record(&s.logs[i], &s.timelines[i], load.Found{
				Answered: found.Err == nil, Any: found.Err == nil && found.Offset >= 0,
				Offset: found.Offset, Stamp: time.UnixMilli(found.Timestamp),
			})
		})
		if err != nil {
			return err
		}
		s.advance()
	}
	return nil
}

func (s *sampler) historyReading(h load.History, readers []load.Readers) plan.Reading {
	// Each series is worked out twice, which is cheaper than keeping them all.
	totals := make(load.Series, h.Steps)
	for i := range s.logs {
		s.timelines[i].Traffic(h, &s.logs[i]).AddTo(totals)
	}
	busy := h.Busiest(totals)

	r := plan.Reading{Source: "history", At: h.End, Window: h.End.Sub(h.Begins(0)), Partitions: make(map[plan.PartitionID]plan.Rates, len(s.logs))}
	var odd, lacking, short []string
	for i := range s.logs {
		l := &s.logs[i]
		series := s.timelines[i].Traffic(h, l)
		rates := plan.Rates{Traffic: busy.Mean(series)}
		switch {
		case rates.Traffic.Known:
			if readers != nil {
				rates.Egress = readers[i].EgressAt(rates.Traffic, s.groups.unseen)
			}
			if r.Partitions[l.ID] = rates; series.Known() < h.Steps {
				short = append(short, l.ID.Topic)
			}
		case s.timelines[i].Odd():
			odd = append(odd, l.ID.Topic)
		case l.Seen:
			lacking = append(lacking, l.ID.Topic)
		}
	}
	note := func(topics []string, reason string) {
		if len(topics) > 0 {
			r.Notes = append(r.Notes, fmt.Sprintf("The history of %d of %d partitions, in %s, is unknown: %s. They have the figures of the sample.", len(topics), len(s.logs), load.Some(topics), reason))
		}
	}
	note(odd, "their timestamps do not say when they were written")
	note(lacking, "it is too short, it was deleted or compacted, the size of its records cannot be told, or a search failed")
	if len(short) > 0 {
		r.Notes = append(r.Notes, fmt.Sprintf("%d of %d partitions, in %s, hold only part of the history. Their figures are from that part.", len(short), len(s.logs), load.Some(short)))
	}
	return r
}
