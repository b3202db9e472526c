package reassign

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/kmove/kmove/internal/admin"
	"github.com/kmove/kmove/plan"
)

// Snapshot reads a cluster as it is now: brokers, log dirs, topic settings,
// placements, sizes, and moves in flight. It changes nothing. Traffic is left
// unknown; see [SampleTraffic].
//
// A broker that does not answer is no error: its LogDirsError says why its log
// dirs are unknown, as is the size of a partition that no other broker holds.
// A partition that is moving reads as from and to.
//
// Since brokers hear late that a move has ended,
// Snapshot looks again, for up to three seconds, at partitions that may be in
// that state.
//
// It needs the ACLs Describe on the cluster and DescribeConfigs on every topic
// that it may Describe. Replicas of other topics are listed as hidden.
func Snapshot(ctx context.Context, a Admin) (plan.Cluster, error) {
	c, err := takeSnapshot(ctx, a.Driver())
	if err != nil {
		return plan.Cluster{}, fmt.Errorf("reading the cluster: %w", err)
	}
	return c, nil
}

// A doubtful partition is read again after these waits, each twice the last.
const (
	snapshotFirstWait = 50 * time.Millisecond
	snapshotLastWait  = 1600 * time.Millisecond
)

// snapshotter holds a snapshot in the making.
type snapshotter struct {
	d admin.Driver
	c plan.Cluster
	// at finds a partition in c.
	at map[plan.PartitionID]int
	// topicAt is where partition 0 of the topic that was last looked up would be in c.
	topicAt int
	// ending holds the partitions whose move is over while metadata still shows it.
	ending map[plan.PartitionID]bool
	// live holds the brokers that are up, and whether each has reported all that it holds.
	live map[int32]bool
}

func takeSnapshot(ctx context.Context, d admin.Driver) (plan.Cluster, error) {
	c, ending, err := lookAtPlacement(ctx, d)
	if err != nil {
		return c, err
	}
	s := snapshotter{d: d, c: c, ending: ending, at: make(map[plan.PartitionID]int, len(c.Partitions)), live: map[int32]bool{}}
	for i := range c.Partitions {
		s.at[c.Partitions[i].ID()] = i
	}
	if err := s.readDirs(ctx); err != nil {
		return c, err
	}
	if err := s.settle(ctx); err != nil {
		return c, err
	}
	names := make([]string, 0, len(s.c.Topics))
	for i, p := range s.c.Partitions {
		if i == 0 || p.Topic != s.c.Partitions[i-1].Topic {
			names = append(names, p.Topic)
		}
	}
	err = readTopics(ctx, d, &s.c, names)
	return s.c, err
}

// readPlacement is one cheap look at brokers, replicas and moves in flight. It
// does not wait for a broker that has yet to hear of an earlier move's end.
func readPlacement(ctx context.Context, d admin.Driver) (plan.Cluster, error) {
	c, _, err := lookAtPlacement(ctx, d)
	return c, err
}

// lookAtPlacement reads the metadata between two lists of reassignments, so
// that a move is noticed though it starts or ends meanwhile. It also returns
// the partitions that it shows as moving although their move has ended.
func lookAtPlacement(ctx context.Context, d admin.Driver) (plan.Cluster, map[plan.PartitionID]bool, error) {
	before, err := d.Reassignments(ctx)
	if err != nil {
		return plan.Cluster{}, nil, err
	}
	c, err := d.Metadata(ctx)
	if err != nil {
		return plan.Cluster{}, nil, err
	}
	after, err := d.Reassignments(ctx)
	if err != nil {
		return plan.Cluster{}, nil, err
	}
	c = c.Clone() // a driver's results are read-only
	ending := map[plan.PartitionID]bool{}
	if len(before)+len(after) == 0 {
		return c, ending, nil
	}
	for i := range c.Partitions {
		p := &c.Partitions[i]
		if move, ok := after[p.ID()]; ok {
			overlayMove(p, move)
		} else if move, ok := before[p.ID()]; ok && stillShowsMove(p.Replicas, move) {
			overlayMove(p, move)
			ending[p.ID()] = true
		}
	}
	return c, ending, nil
}

// stillShowsMove reports whether a replica list can only be that of a move in
// flight, being neither its outcome nor what a cancel leaves.
func stillShowsMove(replicas []int32, move admin.Reassignment) bool {
	has := func(b int32) bool { return slices.Contains(replicas, b) }
	return slices.ContainsFunc(move.Adding, has) && slices.ContainsFunc(move.Removing, has)
}

// overlayMove puts the controller's word in place of the metadata's, which may be older.
func overlayMove(p *plan.Partition, move admin.Reassignment) {
	own := func(list []int32) []int32 { return append([]int32(nil), list...) }
	p.Replicas, p.Adding, p.Removing = own(move.Replicas), own(move.Adding), own(move.Removing)
	dropped := func(b int32) bool { return !slices.Contains(p.Replicas, b) }
	p.ISR, p.Offline = slices.DeleteFunc(append([]int32{}, p.ISR...), dropped), own(slices.DeleteFunc(p.Offline, dropped))
	if l := p.Leader.Value; l != plan.NoLeader && !slices.Contains(p.Replicas, l) {
		p.Leader = plan.Optional[int32]{}
	}
}

// settle reads doubtful partitions again until none is left or time is up.
func (s *snapshotter) settle(ctx context.Context) error {
	shortest := map[string]int{}
	for i := range s.c.Partitions {
		p := &s.c.Partitions[i]
		if n, ok := shortest[p.Topic]; !ok || len(p.Replicas)-len(p.Removing) < n {
			shortest[p.Topic] = len(p.Replicas) - len(p.Removing)
		}
	}
	var doubtful []plan.PartitionID
	for i := range s.c.Partitions {
		if p := &s.c.Partitions[i]; s.doubtful(p, shortest[p.Topic]) {
			doubtful = append(doubtful, p.ID())
		}
	}

	deleted := map[string]bool{}
	for wait := snapshotFirstWait; len(doubtful) > 0 && wait <= snapshotLastWait; wait *= 2 {
		if err := s.d.Sleep(ctx, wait); err != nil {
			return err
		}
		if err := s.reread(ctx, doubtful, deleted); err != nil {
			return err
		}
		doubtful = slices.DeleteFunc(doubtful, func(id plan.PartitionID) bool {
			return deleted[id.Topic] || !s.doubtful(&s.c.Partitions[s.at[id]], shortest[id.Topic])
		})
	}
	for _, id := range doubtful {
		s.presumeMove(&s.c.Partitions[s.at[id]])
	}
	for topic := range deleted {
		delete(s.c.Topics, topic)
	}
	s.c.Partitions = slices.DeleteFunc(s.c.Partitions, func(p plan.Partition) bool { return deleted[p.Topic] })
	return nil
}

// doubtful reports whether p looks as a finished or cancelled move does in
// stale metadata: a replica has been dropped, or the one that was being added
// is shown out of sync.
func (s *snapshotter) doubtful(p *plan.Partition, shortestInTopic int) bool {
	if p.Moving() {
		return s.ending[p.ID()]
	}
	for i, b := range p.Replicas {
		if slices.Contains(p.Offline, b) {
			continue
		}
		if s.lacks(p, i) {
			return true
		}
		_, live := s.live[b]
		if !p.InSync(b) && (live && p.CurrentLeader() != plan.NoLeader || len(p.Replicas) > shortestInTopic) {
			return true
		}
	}
	return false
}

// lacks reports whether the broker of p's replica i is known not to hold it.
func (s *snapshotter) lacks(p *plan.Partition, i int) bool {
	return s.live[p.Replicas[i]] && (p.Dirs == nil || p.Dirs[i] == "")
}

// presumeMove marks p as moving if metadata that is still stale counts as in
// sync a replica that has been dropped, and as out of sync its successor.
func (s *snapshotter) presumeMove(p *plan.Partition) {
	var adding, removing []int32
	for i, b := range p.Replicas {
		switch inSync, lacks := p.InSync(b), s.lacks(p, i); {
		case inSync && lacks:
			removing = append(removing, b)
		case !inSync && !lacks && s.live[b]:
			adding = append(adding, b)
		}
	}
	if !p.Moving() && len(adding) > 0 && len(removing) > 0 {
		p.Adding, p.Removing = adding, removing
	}
}

// reread brings some partitions up to date, and notes the topics that are gone.
func (s *snapshotter) reread(ctx context.Context, ids []plan.PartitionID, deleted map[string]bool) error {
	view, err := s.d.Partitions(ctx, ids)
	if err != nil {
		return err
	}
	asks := map[int32][]plan.PartitionID{}
	for i, now := range view.Partitions {
		id := ids[i]
		p := &s.c.Partitions[s.at[id]]
		if errors.Is(now.Err, kerr.UnknownTopicOrPartition) || now.Err == nil && now.TopicID != s.c.Topics[id.Topic].ID {
			deleted[id.Topic] = true
		}
		if now.Err != nil {
			continue
		}
		listed := len(now.Adding)+len(now.Removing) > 0
		if !listed && stillShowsMove(now.Replicas, admin.Reassignment{Adding: p.Adding, Removing: p.Removing}) {
			continue
		}
		delete(s.ending, id)
		*p = plan.Partition{Topic: id.Topic, Partition: id.Partition, Leader: plan.Known(now.Leader), ISR: now.ISR, Offline: p.Offline}
		overlayMove(p, now.Reassignment)
		for _, b := range p.Replicas {
			asks[b] = append(asks[b], id)
		}
	}
	var queries []admin.DirQuery
	for _, b := range s.c.Brokers {
		if !b.Offline && len(asks[b.ID]) > 0 {
			queries = append(queries, admin.DirQuery{Broker: b.ID, Partitions: asks[b.ID]})
		}
	}
	_, err = s.readReplicas(ctx, queries)
	return err
}
