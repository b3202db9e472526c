package sim

import (
	"fmt"
	"slices"

	"github.com/kmove/kmove/plan"
)

// AddBroker makes a new, empty broker join the cluster.
func (s *Cluster) AddBroker(b plan.Broker) error {
	if err := (plan.Cluster{Brokers: []plan.Broker{b}}).Validate(); err != nil {
		return err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.brokers[b.ID] != nil {
		return &plan.BrokerError{Broker: b.ID, Err: fmt.Errorf("%w: the cluster already has this broker", plan.ErrInvalid)}
	}
	b.LogDirs = slices.Clone(b.LogDirs)
	s.addBroker(b)
	s.countLive()
	s.changed = s.now
	return nil
}

// SetLogDirOffline fails a log dir and loses the replicas in it, or brings the
// dir back empty, so that those replicas are copied again.
func (s *Cluster) SetLogDirOffline(id int32, path string, offline bool) error {
	var d *dir
	err := s.onBroker(id, func(b *broker) {
		if i := slices.IndexFunc(b.LogDirs, func(d plan.LogDir) bool { return d.Path == path }); i >= 0 {
			d, b.LogDirs = b.dirs[i], slices.Clone(b.LogDirs)
			d.Offline, b.LogDirs[i].Offline = offline, offline
		}
	}, func(p *partition, r *replica) {
		if offline && r.future == d {
			r.dropFuture()
		}
		if offline && r.dir == d {
			p.wipe(r)
		}
	})
	if err == nil && d == nil {
		err = &plan.BrokerError{Broker: id, Err: fmt.Errorf("%w: it has no log dir %q", plan.ErrNotFound, path)}
	}
	return err
}

// SetSize makes a partition this large at once. Retention then holds it there.
func (s *Cluster) SetSize(id plan.PartitionID, size plan.Bytes) error {
	return s.onPartition(id, func(given *plan.Partition) { given.Size = plan.Known(size) }, func(p *partition) {
		p.limit, p.fixedSize = float64(size), true
		p.end = max(p.end, p.start+p.limit)
	})
}

// SetLoad replaces those of a partition's loads that are known in load.
func (s *Cluster) SetLoad(id plan.PartitionID, load plan.Partition) error {
	return s.onPartition(id, func(given *plan.Partition) {
		for field, value := range map[*plan.Optional[float64]]plan.Optional[float64]{
			&given.Traffic: load.Traffic, &given.Egress: load.Egress, &given.CPU: load.CPU, &given.FollowerCPU: load.FollowerCPU,
		} {
			if value.Known {
				*field = value
			}
		}
	}, func(p *partition) {
		p.traffic = p.given.Traffic.Value
		s.traffic = s.traffic || p.traffic > 0
		if !p.fixedSize {
			p.limit = max(p.end-p.start, p.topic.limit(p))
		}
	})
}

// onPartition edits a copy of a partition's description. If the result is
// valid, the partition takes it, and apply draws the consequences.
func (s *Cluster) onPartition(id plan.PartitionID, edit func(*plan.Partition), apply func(*partition)) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	p := s.topics[id.Topic].partition(id.Partition)
	if p == nil {
		return &plan.PartitionError{Partition: id, Err: fmt.Errorf("%w: the cluster has no such partition", plan.ErrNotFound)}
	}
	given := plan.Partition{Topic: id.Topic, Partition: id.Partition, Replicas: p.Replicas, Size: plan.Known[plan.Bytes](0)}
	if p.given != nil {
		given = *p.given
	}
	edit(&given)
	if err := (plan.Cluster{Partitions: []plan.Partition{given}}).Validate(); err != nil {
		return err
	}
	p.grow(s.now)
	p.given = &given
	apply(p)
	p.grow(s.now)
	return nil
}

// RefuseConfigs makes a topic refuse every config write, or accept them again.
// Kafka does that when a topic's stored configs are not valid together (KAFKA-19851).
func (s *Cluster) RefuseConfigs(name string, refuse bool) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	t := s.topics[name]
	if t == nil {
		return &plan.TopicError{Topic: name, Err: fmt.Errorf("%w: the cluster has no such topic", plan.ErrNotFound)}
	}
	t.refusesConfigs = refuse
	return nil
}

// RefuseNewTopics turns on or off a policy that refuses to create any topic.
func (s *Cluster) RefuseNewTopics(refuse bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.refusesTopics = refuse
}

// RemoveThrottleSupport makes the brokers refuse throttle rates, as Redpanda's do.
func (s *Cluster) RemoveThrottleSupport() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.lacksRates = true
}

// SetFigures gives each of the partitions that still exists its Size and loads, as
// SetSize and SetLoad do. It trusts the figures, and keeps the slice. With steady, a
// partition that is being copied keeps its size, since a jump would look like a flood of writes.
func (s *Cluster) SetFigures(partitions []plan.Partition, steady bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for i := range partitions {
		given := &partitions[i]
		if p := s.topics[given.Topic].partition(given.Partition); p != nil {
			p.grow(s.now)
			if p.given, p.traffic = given, given.Traffic.Value; !steady || !p.moving() {
				p.limit, p.fixedSize = float64(given.Size.Value), true
			}
			p.end = max(p.end, p.start+p.limit)
			p.grow(s.now)
		}
	}
}

// Rates returns the loads of every partition.
func (s *Cluster) Rates() map[plan.PartitionID]plan.Rates {
	s.mu.Lock()
	defer s.mu.Unlock()
	rates := make(map[plan.PartitionID]plan.Rates, s.size)
	each(s.topics, func(p *partition) {
		var r plan.Rates
		if given := p.given; given != nil {
			r = plan.Rates{Traffic: given.Traffic, Egress: given.Egress, CPU: given.CPU, FollowerCPU: given.FollowerCPU}
		}
		rates[p.id()] = r
	})
	return rates
}
