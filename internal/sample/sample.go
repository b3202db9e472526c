// Package sample measures load through the Kafka protocol. It decides what to
// ask a cluster and when, and leaves the arithmetic to package load.
//
// A sample reads the offsets and sizes of all logs at its beginning and at its
// end. In between it looks several times at the groups' committed offsets, to
// see when they move. A history is read afterwards, by searching logs by time.
package sample

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/kmove/kmove/internal/admin"
	"github.com/kmove/kmove/internal/load"
	"github.com/kmove/kmove/plan"
)

// Options say what to measure.
type Options struct {
	Duration time.Duration
	// TrafficOnly leaves the groups alone, and egress unknown.
	TrafficOnly bool
	// History and Percentile are as in [load.NewHistory]. Zero reads no history.
	History    time.Duration
	Percentile float64
	// Progress, if not nil, is told how many of all the steps are done.
	Progress func(done, all int)
}

// A sample is divided into at most maxSteps, of at least minStep if it is long enough.
const (
	maxSteps = 16
	minStep  = 500 * time.Millisecond
)

type sampler struct {
	d     admin.Driver
	began time.Time
	// logs, leaders and timelines are in the order of the cluster's partitions.
	logs      []load.Log
	leaders   []int32
	timelines []load.Timeline
	index     map[plan.PartitionID]int32
	// topics holds the ids of the topics when the sample began.
	topics map[string]plan.Topic
	groups *groups // nil if they are left alone
	// advance reports one more step as done.
	advance func()
}

func (s *sampler) elapsed() time.Duration { return s.d.Now().Sub(s.began) }
func (s *sampler) leaderOf(i int) int32   { return s.leaders[i] }

// Read measures the partitions of c. It returns the reading of the sample, and
// after it that of the history, if one was asked for.
func Read(ctx context.Context, d admin.Driver, c plan.Cluster, opts Options) ([]plan.Reading, error) {
	if opts.Duration <= 0 {
		return nil, fmt.Errorf("%w: cannot sample for %v; give a positive duration", plan.ErrInvalid, opts.Duration)
	}
	steps := int(min(max(opts.Duration/minStep, 3), maxSteps))
	done, all := 0, steps
	var history load.History
	if opts.History != 0 {
		var err error
		if history, err = load.NewHistory(opts.History, opts.Percentile); err != nil {
			return nil, err
		}
		all += len(history.Searches())
	}

	s := &sampler{d: d, began: d.Now(), advance: func() {
		if done++; opts.Progress != nil {
			opts.Progress(done, all)
		}
	}}
	if err := s.begin(ctx, c); err != nil {
		return nil, err
	}
	if !opts.TrafficOnly {
		s.groups = listGroups(ctx, d)
	}
	if err := s.watch(ctx, opts.Duration, steps); err != nil {
		return nil, err
	}
	load.SetTraffic(s.logs)
	history.End = d.Now()
	if opts.History != 0 {
		if err := s.readHistory(ctx, history); err != nil {
			return nil, err
		}
	}

	readers, notes := s.groups.tally(s)
	readings := []plan.Reading{s.sampleReading(readers, notes)}
	readings[0].At, readings[0].Window = history.End, opts.Duration
	if opts.History != 0 {
		readings = append(readings, s.historyReading(history, readers))
	}
	return readings, nil
}

func (s *sampler) begin(ctx context.Context, c plan.Cluster) error {
	s.logs, s.index = make([]load.Log, len(c.Partitions)), make(map[plan.PartitionID]int32, len(c.Partitions))
	for i := range c.Partitions {
		id := c.Partitions[i].ID()
		topic := c.Topics[id.Topic]
		s.logs[i] = load.Log{ID: id, Compacted: topic.Cleanup != plan.CleanupDelete, Tiered: topic.Tiered, Seen: true}
		s.index[id] = int32(i)
	}
	now, err := s.findLeaders(ctx)
	if err == nil && c.ID != "" && now.ID != "" && c.ID != now.ID {
		err = fmt.Errorf("%w: the snapshot is of cluster %s and the client is connected to %s", plan.ErrWrongCluster, c.ID, now.ID)
	}
	return err
}

// findLeaders reads who leads each partition. It gives up on those that have no
// leader, and on those whose topic was replaced since the first call.
func (s *sampler) findLeaders(ctx context.Context) (plan.Cluster, error) {
	now, err := s.d.Metadata(ctx)
	if err != nil {
		return now, err
	}
	if s.topics == nil {
		s.topics = now.Topics
	}
	leaders := make([]int32, len(s.logs))
	led := make([]bool, len(s.logs))
	for j := range now.Partitions {
		p := &now.Partitions[j]
		if i, ok := s.index[p.ID()]; ok {
			leaders[i] = p.CurrentLeader()
			led[i] = leaders[i] != plan.NoLeader && now.Topics[p.Topic].ID == s.topics[p.Topic].ID
		}
	}
	for i := range s.logs {
		l := &s.logs[i]
		l.Seen = l.Seen && led[i]
		l.LeaderChanged = s.leaders != nil && s.leaders[i] != leaders[i]
	}
	s.leaders = leaders
	return now, nil
}

// watch takes the sample. The offsets enclose the sizes, so that no deletion
// between two sizes escapes them.
func (s *sampler) watch(ctx context.Context, duration time.Duration, steps int) error {
	if err := s.readSpans(ctx, func(l *load.Log) *load.Span { return &l.First }); err != nil {
		return err
	}
	from := s.elapsed()
	for step := 0; step <= steps; step++ {
		outer := step == 0 || step == steps
		wait := from + duration*time.Duration(step)/time.Duration(steps) - s.elapsed()
		if wait > 0 {
			if err := s.d.Sleep(ctx, wait); err != nil {
				return err
			}
		}
		if step == steps {
			if _, err := s.findLeaders(ctx); err != nil {
				return err
			}
		}
		// On a cluster that answers slowly, fewer looks keep the sample to its length.
		if outer || wait > 0 {
			s.groups.look(ctx, s)
			if err := s.readSizes(ctx, func(l *load.Log) bool { return outer || l.SizedOften() }); err != nil {
				return err
			}
		}
		if step > 0 {
			s.advance()
		}
	}
	err := s.readSpans(ctx, func(l *load.Log) *load.Span { return &l.Last })
	for i := range s.logs {
		l := &s.logs[i]
		l.Seen = l.Seen && l.Last.End >= l.First.End // otherwise it was truncated
	}
	return err
}

// readSpans reads the start and then the end of each log, so that the start is never past the end.
func (s *sampler) readSpans(ctx context.Context, span func(*load.Log) *load.Span) error {
	for _, end := range []int64{admin.Earliest, admin.Latest} {
		seen := indexes(len(s.logs), func(i int) bool { return s.logs[i].Seen })
		err := s.search(ctx, seen, maxPartitions, func(int) int64 { return end }, func(i int, found admin.TimedOffset, at time.Duration) {
			l := &s.logs[i]
			if l.Seen = found.Err == nil; end == admin.Earliest {
				span(l).Start = found.Offset
			} else {
				span(l).End, span(l).At = found.Offset, at
			}
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// readSizes reads the sizes of the wanted logs from their leaders. A replica
// that a reassignment is filling is never asked, so copying is not taken for load.
func (s *sampler) readSizes(ctx context.Context, wanted func(*load.Log) bool) error {
	// The size on a new leader cannot be compared with that on the old one.
	asked := indexes(len(s.logs), func(i int) bool { return s.logs[i].Seen && !s.logs[i].LeaderChanged && wanted(&s.logs[i]) })
	for _, round := range rounds(asked, maxPartitions, s.leaderOf) {
		var queries []admin.DirQuery
		queryOf := map[int32]int{}
		for _, i := range round {
			q, ok := queryOf[s.leaders[i]]
			if !ok {
				q, queries = len(queries), append(queries, admin.DirQuery{Broker: s.leaders[i]})
				queryOf[s.leaders[i]] = q
			}
			queries[q].Partitions = append(queries[q].Partitions, s.logs[i].ID)
		}
		reports, at := timed(s, func() []admin.DirReport { return s.d.LogDirs(ctx, queries) })
		for _, report := range reports {
			if errors.Is(report.Err, admin.ErrDenied) {
				return report.Err
			}
			for _, r := range report.Replicas {
				if r.Dir != "" {
					s.logs[s.index[r.Partition]].SawSize(r.Size, at)
				}
			}
		}
	}
	return ctx.Err()
}

func (s *sampler) sampleReading(readers []load.Readers, notes []string) plan.Reading {
	r := plan.Reading{Source: "sample", Partitions: make(map[plan.PartitionID]plan.Rates, len(s.logs)), Notes: notes}
	var missed []string
	for i := range s.logs {
		l := &s.logs[i]
		if !l.Traffic.Known {
			missed = append(missed, l.ID.Topic)
			continue
		}
		rates := plan.Rates{Traffic: l.Traffic}
		if readers != nil {
			rates.Egress = readers[i].Egress(l, s.groups.unseen)
		}
		r.Partitions[l.ID] = rates
	}
	if len(missed) > 0 {
		r.Notes = append(r.Notes, fmt.Sprintf("The sample missed %d of %d partitions, in %s: no leader answered, or the size of their records could not be told.", len(missed), len(s.logs), load.Some(missed)))
	}
	return r
}
