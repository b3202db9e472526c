package reassign

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/kmove/kmove/internal/admin"
	"github.com/kmove/kmove/plan"
)

// readDirs fills in all that the live brokers' log dirs tell.
func (s *snapshotter) readDirs(ctx context.Context) error {
	var queries []admin.DirQuery
	var brokers []*plan.Broker
	for i := range s.c.Brokers {
		if b := &s.c.Brokers[i]; !b.Offline {
			queries, brokers = append(queries, admin.DirQuery{Broker: b.ID, All: true}), append(brokers, b)
		}
	}
	reports, err := s.readReplicas(ctx, queries)
	if err != nil {
		return err
	}

	usage := make([][]dirUsage, len(reports))
	var unlisted []plan.ReplicaID
	for i, report := range reports {
		held, listed := map[string]plan.Bytes{}, map[string]plan.Bytes{}
		for _, r := range report.Replicas {
			held[r.Dir] += r.Size
			held[r.FutureDir] += r.FutureSize
			if p, _ := s.replicaOn(r.Partition, brokers[i].ID); p != nil {
				listed[r.Dir] += r.Size
				listed[r.FutureDir] += r.FutureSize
			} else {
				unlisted = append(unlisted, plan.ReplicaID{Partition: r.Partition, Broker: brokers[i].ID})
			}
		}
		for _, dir := range report.Dirs {
			usage[i] = append(usage[i], dirUsage{Dir: dir, held: held[dir.Path], listed: listed[dir.Path]})
		}
	}
	for i, dirs := range describeVolumes(usage) {
		brokers[i].LogDirs = dirs
		brokers[i].Cordoned = slices.ContainsFunc(dirs, func(d plan.LogDir) bool { return d.Cordoned }) &&
			!slices.ContainsFunc(dirs, func(d plan.LogDir) bool { return !d.Cordoned && !d.Offline })
	}
	return s.explainUnlisted(ctx, unlisted)
}

// replicaOn returns a partition and the index of its replica on a broker, or nil.
func (s *snapshotter) replicaOn(id plan.PartitionID, broker int32) (*plan.Partition, int) {
	// Brokers list their replicas topic by topic, so most are found from the last one without hashing.
	at := s.topicAt + int(id.Partition)
	if at < 0 || at >= len(s.c.Partitions) || s.c.Partitions[at].ID() != id {
		var ok bool
		if at, ok = s.at[id]; !ok {
			return nil, 0
		}
		s.topicAt = at - int(id.Partition)
	}
	if i := slices.Index(s.c.Partitions[at].Replicas, broker); i >= 0 {
		return &s.c.Partitions[at], i
	}
	return nil, 0
}

// readReplicas asks brokers what they hold, and fills in the dirs and sizes of
// those partitions. Only a refusal is an error.
func (s *snapshotter) readReplicas(ctx context.Context, queries []admin.DirQuery) ([]admin.DirReport, error) {
	reports := s.d.LogDirs(ctx, queries)
	for i, report := range reports {
		broker := queries[i].Broker
		if errors.Is(report.Err, ErrDenied) {
			return nil, &plan.BrokerError{Broker: broker, Err: report.Err}
		}
		if err := cmp.Or(report.Err, report.Partial); err != nil {
			s.c.Brokers[slices.IndexFunc(s.c.Brokers, func(b plan.Broker) bool { return b.ID == broker })].LogDirsError = err.Error()
		}
		s.live[broker] = report.Err == nil && !slices.ContainsFunc(report.Dirs, func(d admin.Dir) bool { return d.Offline })
		for _, r := range report.Replicas {
			if p, at := s.replicaOn(r.Partition, broker); p != nil && r.Dir != "" {
				noteReplica(p, at, r)
			}
		}
	}
	return reports, ctx.Err()
}

// noteReplica records what a broker says of p's replica i. The size is the
// leader's, or failing that the largest.
func noteReplica(p *plan.Partition, i int, r admin.Replica) {
	broker, leader := p.Replicas[i], p.CurrentLeader()
	leaderSpoke := plan.Placement{Replicas: p.Replicas, Dirs: p.Dirs}.Dir(leader) != ""
	if broker == leader || !leaderSpoke && r.Size >= p.Size.Value {
		p.Size = plan.Known(r.Size)
	}
	if p.Dirs == nil {
		p.Dirs = make([]string, len(p.Replicas))
	}
	p.Dirs[i] = r.Dir
	if slices.Contains(p.Adding, broker) && r.Size > 0 {
		if p.Copied == nil {
			p.Copied = map[int32]plan.Bytes{}
		}
		p.Copied[broker] = r.Size
	}
	if r.FutureDir != "" {
		if p.FutureDirs == nil {
			p.FutureDirs = map[int32]string{}
		}
		p.FutureDirs[broker] = r.FutureDir
	}
}

// explainUnlisted sorts out the replicas that brokers hold and the metadata does
// not list. They are hidden if the caller may not describe their topic. They are
// strays if a second look shows that they are not just being created or deleted.
func (s *snapshotter) explainUnlisted(ctx context.Context, unlisted []plan.ReplicaID) error {
	if len(unlisted) == 0 {
		return nil
	}
	slices.SortFunc(unlisted, func(a, b plan.ReplicaID) int {
		return cmp.Or(a.Partition.Compare(b.Partition), cmp.Compare(a.Broker, b.Broker))
	})
	ids := make([]plan.PartitionID, len(unlisted))
	for i, r := range unlisted {
		ids[i] = r.Partition
	}
	view, err := s.d.Partitions(ctx, ids)
	if err != nil {
		return err
	}
	suspects := map[int32][]plan.PartitionID{}
	for i, p := range view.Partitions {
		switch r := unlisted[i]; {
		case errors.Is(p.Err, ErrDenied):
			s.c.Hidden = append(s.c.Hidden, r)
		case errors.Is(p.Err, kerr.UnknownTopicOrPartition) || p.Err == nil && !slices.Contains(p.Replicas, r.Broker):
			suspects[r.Broker] = append(suspects[r.Broker], r.Partition)
		}
	}
	var queries []admin.DirQuery
	for _, b := range slices.Sorted(maps.Keys(suspects)) {
		queries = append(queries, admin.DirQuery{Broker: b, Partitions: suspects[b]})
	}
	for i, report := range s.d.LogDirs(ctx, queries) {
		for _, r := range report.Replicas {
			if r.Dir != "" {
				s.c.Strays = append(s.c.Strays, plan.Stray{Partition: r.Partition, Broker: queries[i].Broker, Dir: r.Dir, Size: plan.Known(r.Size)})
			}
		}
	}
	return ctx.Err()
}
