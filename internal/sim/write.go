package sim

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/kmove/kmove/internal/admin"
	"github.com/kmove/kmove/plan"
)

// Reassign implements [admin.Driver].
func (s *Cluster) Reassign(ctx context.Context, targets []admin.Target) []error {
	return s.write(ctx, Reassign, len(targets), nil, func(i int) error { return s.reassign(targets[i]) })
}

func (s *Cluster) reassign(t admin.Target) error {
	p := s.topics[t.Partition.Topic].partition(t.Partition.Partition)
	if p == nil {
		return kerr.UnknownTopicOrPartition
	}
	p.grow(s.now)
	if t.Cancel {
		return s.cancel(p)
	}
	if err := s.checkReplicas(t.Replicas); err != nil {
		return err
	}
	// As in KRaft, a new target is compared with the union of a move in flight,
	// and an empty difference leaves the earlier one standing.
	adding, removing := without(t.Replicas, p.Replicas), without(p.Replicas, t.Replicas)
	slices.Sort(adding)
	slices.Sort(removing)
	p.Replicas = slices.Concat(t.Replicas, removing)
	if adding != nil {
		p.Adding = adding
	}
	if removing != nil {
		p.Removing = removing
	}
	for _, id := range adding {
		p.host(s.brokers[id], nil)
	}
	s.settle(p)
	return nil
}

func (s *Cluster) checkReplicas(replicas []int32) error {
	if len(replicas) == 0 {
		return fmt.Errorf("%w: the replica list is empty", kerr.InvalidReplicaAssignment)
	}
	for i, id := range replicas {
		switch b := s.brokers[id]; {
		case b == nil:
			return fmt.Errorf("%w: broker %d is not registered", kerr.InvalidReplicaAssignment, id)
		case slices.Contains(replicas[:i], id):
			return fmt.Errorf("%w: broker %d is listed twice", kerr.InvalidReplicaAssignment, id)
		case !s.opts.AwaitAll && !slices.ContainsFunc(b.dirs, func(d *dir) bool { return !d.Cordoned }):
			return fmt.Errorf("%w: all log dirs of broker %d are cordoned", kerr.InvalidReplicaAssignment, id)
		}
	}
	return nil
}

func (s *Cluster) cancel(p *partition) error {
	if !p.moving() {
		return kerr.NoReassignmentInProgress
	}
	back := without(p.Replicas, p.Adding)
	unclean := !slices.ContainsFunc(back, func(b int32) bool { return p.replica(b).inSync })
	if (unclean || s.lostISR(p)) && !p.topic.UncleanElection {
		return fmt.Errorf("%w: reverting would need an unclean election", kerr.InvalidReplicaAssignment)
	}
	p.Reassignment = admin.Reassignment{Replicas: back}
	p.keepOnly(back)
	if unclean && !p.electUnclean() {
		p.replica(back[0]).inSync = true
	}
	s.settle(p)
	return nil
}

// Elect implements [admin.Driver].
func (s *Cluster) Elect(ctx context.Context, how admin.Election, ids []plan.PartitionID) []error {
	return s.write(ctx, Elect, len(ids), nil, func(i int) error {
		p := s.topics[ids[i].Topic].partition(ids[i].Partition)
		if p == nil {
			return kerr.UnknownTopicOrPartition
		}
		p.grow(s.now)
		switch {
		case how == admin.Unclean && p.leader == plan.NoLeader && !p.electUnclean():
			return kerr.EligibleLeadersNotAvailable
		case how == admin.Preferred && !p.canLead(p.Replicas[0]):
			return kerr.PreferredLeaderNotAvailable
		case how == admin.Preferred:
			p.leader = p.Replicas[0]
		}
		// The controller asks whether a move is finished before it elects, not after.
		p.grow(s.now)
		s.publish(p)
		return nil
	})
}

// MoveDirs implements [admin.Driver].
func (s *Cluster) MoveDirs(ctx context.Context, moves []admin.DirMove) []error {
	asked := func(i int) int32 { return moves[i].Broker }
	return s.serve(ctx, AlterLogDirs, len(moves), asked, func(i int) error { return s.moveDir(moves[i]) })
}

func (s *Cluster) moveDir(m admin.DirMove) error {
	b, err := s.reach(m.Broker)
	if err != nil {
		return err
	}
	d := b.dir(m.Dir)
	switch {
	case d == nil:
		return kerr.LogDirNotFound
	case d.Offline:
		return kerr.KafkaStorageError
	case d.Cordoned:
		return kerr.InvalidReplicaAssignment
	}
	p := s.topics[m.Partition.Topic].partition(m.Partition.Partition)
	if p == nil || p.replica(b.ID) == nil {
		if b.prefer == nil {
			b.prefer = map[plan.PartitionID]*dir{}
		}
		b.prefer[m.Partition] = d
		return nil
	}
	if r := p.replica(b.ID); r.future != d {
		if r.dropFuture(); r.dir == d {
			return nil
		} else if slices.ContainsFunc(b.dirs, func(d *dir) bool { return d.Offline }) {
			return kerr.KafkaStorageError
		}
		r.future = d
		s.settle(p)
	}
	return nil
}

// CreateTopic implements [admin.Driver].
func (s *Cluster) CreateTopic(ctx context.Context, name string, replicas [][]int32, configs map[string]string) error {
	return s.once(ctx, CreateTopic, func() error { return s.createTopic(name, replicas, configs) })
}

func (s *Cluster) createTopic(name string, replicas [][]int32, configs map[string]string) error {
	if s.topics[name] != nil {
		return kerr.TopicAlreadyExists
	}
	if err := s.checkTopic(replicas, configs); err != nil {
		return err
	}
	s.created++
	t := newTopic(name, plan.Topic{ID: fmt.Sprintf("created-%d", s.created), Overrides: configs})
	s.addPartitions(t, replicas)
	s.topics[name] = t
	s.relist(t)
	s.announce(func() { s.shown[name] = t })
	return nil
}

// ValidateTopic implements [admin.Driver]. The hook sees it as a request of no items.
func (s *Cluster) ValidateTopic(ctx context.Context, _ string, replicas [][]int32, configs map[string]string) error {
	switch s.fault(CreateTopic, 0, nil) {
	case NoFault:
	case Deny:
		return fmt.Errorf("%w: %s: %w", admin.ErrDenied, CreateTopic, kerr.TopicAuthorizationFailed)
	default:
		return fmt.Errorf("%w: no answer to %s", admin.ErrUnreachable, CreateTopic)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	return cmp.Or(ctx.Err(), s.checkTopic(replicas, configs))
}

func (s *Cluster) checkTopic(replicas [][]int32, configs map[string]string) error {
	for _, key := range slices.Sorted(maps.Keys(configs)) {
		if err := checkConfig(admin.ConfigWrite{Key: key, Value: configs[key]}); err != nil {
			return err
		}
	}
	switch {
	case len(replicas) > recordLimit:
		return fmt.Errorf("%w: a request may create at most %d partitions", kerr.PolicyViolation, recordLimit)
	case s.refusesTopics:
		return fmt.Errorf("%w: the cluster's policy allows no new topic", kerr.PolicyViolation)
	}
	return s.checkPartitions(nil, replicas)
}

// checkPartitions checks the replicas of partitions to add to t, which is nil for a new topic.
func (s *Cluster) checkPartitions(t *topic, replicas [][]int32) error {
	if len(replicas) == 0 {
		return kerr.InvalidPartitions
	}
	factor := len(replicas[0])
	if first := t.partition(0); first != nil {
		factor = len(first.Replicas)
	}
	for _, list := range replicas {
		if err := s.checkReplicas(list); err != nil {
			return err
		}
		if len(list) != factor || !slices.ContainsFunc(list, func(b int32) bool { return !s.brokers[b].Offline }) {
			return fmt.Errorf("%w: %v must be %d brokers, one of them live", kerr.InvalidReplicaAssignment, list, factor)
		}
	}
	return nil
}

func (s *Cluster) addPartitions(t *topic, replicas [][]int32) {
	for _, list := range replicas {
		p := &partition{topic: t, number: int32(len(t.partitions)), leader: plan.NoLeader, grown: s.now}
		p.Replicas, p.limit = slices.Clone(list), t.limit(p)
		for _, id := range list {
			p.host(s.brokers[id], nil).inSync = !s.brokers[id].Offline
		}
		t.put(p)
		s.settle(p)
	}
}

// GrowTopic implements [admin.Driver].
func (s *Cluster) GrowTopic(ctx context.Context, name string, first int32, replicas [][]int32) error {
	return s.once(ctx, CreatePartitions, func() error {
		switch t := s.topics[name]; {
		case t == nil:
			return kerr.UnknownTopicOrPartition
		case len(t.partitions) >= int(first)+len(replicas):
			return kerr.InvalidPartitions
		case len(t.partitions) != int(first):
			return kerr.InvalidReplicaAssignment
		default:
			err := s.checkPartitions(t, replicas)
			if err == nil {
				s.addPartitions(t, replicas)
			}
			return err
		}
	})
}

// DeleteTopic implements [admin.Driver].
func (s *Cluster) DeleteTopic(ctx context.Context, name, id string) error {
	return s.once(ctx, DeleteTopic, func() error { return s.deleteTopic(name, id) })
}

func (s *Cluster) deleteTopic(name, id string) error {
	t := s.topics[name]
	switch {
	case id != "" && (t == nil || t.ID != id):
		return fmt.Errorf("%w (%w)", kerr.UnknownTopicOrPartition, kerr.UnknownTopicID)
	case t == nil:
		return kerr.UnknownTopicOrPartition
	}
	for _, p := range t.partitions {
		if p != nil {
			p.keepOnly(nil)
		}
	}
	delete(s.topics, name)
	s.relist(t)
	s.changed = s.now
	s.announce(func() { delete(s.shown, name) })
	return nil
}
