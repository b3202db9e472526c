package sim

import (
	"context"
	"fmt"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/kmove/kmove/internal/admin"
	"github.com/kmove/kmove/plan"
)

// Metadata implements [admin.Driver].
func (s *Cluster) Metadata(ctx context.Context) (c plan.Cluster, err error) {
	err = s.once(ctx, Metadata, func() error {
		c = plan.Cluster{ID: s.id, Topics: make(map[string]plan.Topic, len(s.shown)), Partitions: make([]plan.Partition, 0, s.size)}
		for _, b := range s.order {
			c.Brokers = append(c.Brokers, plan.Broker{ID: b.ID, Rack: b.Rack, Offline: b.Offline})
		}
		for name, t := range s.shown {
			c.Topics[name] = plan.Topic{ID: t.ID, Internal: t.Internal}
		}
		each(s.shown, func(p *partition) {
			if v := p.shown; v.replicas != nil {
				c.Partitions = append(c.Partitions, plan.Partition{
					Topic: p.topic.name, Partition: p.number, Replicas: v.replicas, Leader: plan.Known(v.leader), ISR: v.isr, Offline: v.offline,
				})
			}
		})
		return nil
	})
	return c, err
}

// Reassignments implements [admin.Driver].
func (s *Cluster) Reassignments(ctx context.Context) (map[plan.PartitionID]admin.Reassignment, error) {
	moves := map[plan.PartitionID]admin.Reassignment{}
	return moves, s.once(ctx, ListReassignments, func() error {
		for _, t := range s.topics {
			for _, p := range t.partitions {
				if p != nil && p.moving() {
					moves[p.id()] = p.Reassignment
				}
			}
		}
		return nil
	})
}

// Partitions implements [admin.Driver].
func (s *Cluster) Partitions(ctx context.Context, ids []plan.PartitionID) (admin.View, error) {
	v := admin.View{Partitions: make([]admin.Partition, len(ids))}
	for _, err := range s.serve(ctx, ListReassignments, len(ids), nil, func(i int) error {
		if p := s.topics[ids[i].Topic].partition(ids[i].Partition); p != nil && p.moving() {
			v.Partitions[i].Reassignment = p.Reassignment
		}
		return nil
	}) {
		if err != nil {
			return admin.View{}, err
		}
	}
	return v, s.once(ctx, Metadata, func() error {
		v.Live = s.live
		for i, id := range ids {
			s.shown[id.Topic].show(id.Partition, &v.Partitions[i])
		}
		return nil
	})
}

func (t *topic) show(number int32, out *admin.Partition) {
	if t != nil {
		size := len(t.partitions)
		for size > 0 && t.partitions[size-1] != nil && t.partitions[size-1].shown.replicas == nil {
			size--
		}
		out.TopicID, out.TopicSize = t.ID, int32(size)
	}
	p := t.partition(number)
	if p == nil || p.shown.replicas == nil {
		out.Err, out.Reassignment = kerr.UnknownTopicOrPartition, admin.Reassignment{}
		return
	}
	if out.Leader, out.ISR = p.shown.leader, p.shown.isr; out.Replicas == nil {
		out.Replicas = p.shown.replicas
	}
}

// LogDirs implements [admin.Driver].
func (s *Cluster) LogDirs(ctx context.Context, queries []admin.DirQuery) []admin.DirReport {
	reports := make([]admin.DirReport, len(queries))
	asked := func(i int) int32 { return queries[i].Broker }
	var held map[int32][]admin.Replica // gathered once for all who ask for everything
	for i, err := range s.serve(ctx, DescribeLogDirs, len(queries), asked, func(i int) error {
		q, report := queries[i], &reports[i]
		b, err := s.reach(q.Broker)
		if err != nil {
			return err
		}
		if q.All && held == nil {
			held = s.holdings()
		}
		if report.Replicas = held[b.ID]; !q.All {
			report.Replicas = make([]admin.Replica, len(q.Partitions))
			for j, id := range q.Partitions {
				report.Replicas[j] = s.holding(s.topics[id.Topic].partition(id.Partition), id, b.ID)
			}
		}
		report.Dirs = b.describeDirs()
		return nil
	}) {
		if err != nil {
			reports[i] = admin.DirReport{Err: err}
		}
	}
	return reports
}

func (s *Cluster) holdings() map[int32][]admin.Replica {
	for _, b := range s.order {
		replicas := 0
		for _, d := range b.dirs {
			replicas += d.replicas
		}
		b.listing = make([]admin.Replica, 0, replicas)
	}
	each(s.topics, func(p *partition) {
		if p.grown != s.now {
			p.grow(s.now)
		}
		for i := range p.replicas {
			if r := &p.replicas[i]; !r.dir.Offline {
				r.broker.listing = append(r.broker.listing, r.describe(p.id()))
			}
		}
	})
	held := map[int32][]admin.Replica{}
	for _, b := range s.order {
		held[b.ID], b.listing = b.listing, nil
	}
	for _, stray := range s.strays {
		if p := s.topics[stray.Partition.Topic].partition(stray.Partition.Partition); p == nil || p.replica(stray.Broker) == nil {
			held[stray.Broker] = append(held[stray.Broker], s.stray(stray.Partition, stray.Broker))
		}
	}
	return held
}

// stray returns what a broker holds of a partition that is not assigned to it.
func (s *Cluster) stray(id plan.PartitionID, broker int32) admin.Replica {
	for _, stray := range s.strays {
		if stray.Partition == id && stray.Broker == broker {
			return admin.Replica{Partition: id, Dir: stray.Dir, Size: stray.Size.Value}
		}
	}
	return admin.Replica{Partition: id}
}

func (s *Cluster) holding(p *partition, id plan.PartitionID, broker int32) admin.Replica {
	if p == nil || p.replica(broker) == nil {
		return s.stray(id, broker)
	}
	if p.grown != s.now {
		p.grow(s.now)
	}
	return p.replica(broker).describe(id)
}

func (r *replica) describe(id plan.PartitionID) admin.Replica {
	out := admin.Replica{Partition: id}
	if !r.dir.Offline {
		out.Dir, out.Size = r.dir.Path, plan.Bytes(r.held+0.5)
		if r.future != nil {
			out.FutureDir, out.FutureSize = r.future.Path, plan.Bytes(r.futureHeld+0.5)
		}
	}
	return out
}

func (b *broker) describeDirs() []admin.Dir {
	dirs := make([]admin.Dir, len(b.dirs))
	for i, d := range b.dirs {
		dirs[i] = admin.Dir{Path: d.Path, Offline: d.Offline, Cordoned: d.Cordoned}
		if d.Total.Known && !d.Offline {
			dirs[i].Total, dirs[i].Usable = d.Total, plan.Known(max(d.Total.Value-plan.Bytes(d.volume.used+0.5), 0))
		}
	}
	return dirs
}

// recordSize is the size of every record.
const recordSize = 1024

// Offsets implements [admin.Driver].
func (s *Cluster) Offsets(ctx context.Context, ids []plan.PartitionID) []admin.Offsets {
	out := make([]admin.Offsets, len(ids))
	for i, err := range s.serve(ctx, ListOffsets, len(ids), nil, func(i int) error {
		p := s.topics[ids[i].Topic].partition(ids[i].Partition)
		if p == nil {
			return kerr.UnknownTopicOrPartition
		}
		if p.leader == plan.NoLeader {
			return kerr.LeaderNotAvailable
		}
		p.grow(s.now)
		out[i] = admin.Offsets{Start: int64(p.start / recordSize), End: int64(p.end / recordSize)}
		return nil
	}) {
		if err != nil {
			out[i] = admin.Offsets{Err: err}
		}
	}
	return out
}

// Authorize implements [admin.Driver]: it puts a request of no items of each
// needed kind to the hook, and fails if that would be denied.
func (s *Cluster) Authorize(ctx context.Context, needs admin.Needs) error {
	for _, need := range []struct {
		kind   Kind
		needed bool
	}{
		{Reassign, needs.Alter}, {AlterConfigs, needs.BrokerConfigs || len(needs.Configure) > 0},
		{CreatePartitions, len(needs.Grow) > 0}, {CreateTopic, len(needs.Create) > 0}, {DeleteTopic, len(needs.Delete) > 0},
	} {
		if need.needed && s.fault(need.kind, 0, nil) == Deny {
			return fmt.Errorf("%w: %s: %w", admin.ErrDenied, need.kind, kerr.ClusterAuthorizationFailed)
		}
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if needs.BrokerConfigs && s.lacksRates {
		return admin.NoRates(s.order[0].ID, kerr.InvalidConfig)
	}
	for _, name := range needs.Cut {
		configs, _ := s.describeConfigs(admin.AnyBroker, admin.ConfigQuery{Resource: admin.Resource{Topic: name}}) // a deleted topic has none
		if err := admin.CheckCut(name, configs); err != nil {
			return err
		}
	}
	return ctx.Err()
}
