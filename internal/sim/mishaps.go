package sim

import (
	"fmt"
	"time"

	"github.com/kmove/kmove/internal/admin"
	"github.com/kmove/kmove/plan"
)

// onBroker changes a broker, then each of its replicas, and settles them.
func (s *Cluster) onBroker(id int32, change func(*broker), replica func(*partition, *replica)) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	b := s.brokers[id]
	if b == nil {
		return &plan.BrokerError{Broker: id, Err: fmt.Errorf("%w: the cluster has no such broker", plan.ErrNotFound)}
	}
	change(b)
	s.countLive()
	each(s.topics, func(p *partition) {
		if r := p.replica(id); r != nil {
			p.grow(s.now)
			replica(p, r)
			s.settle(p)
		}
	})
	return nil
}

// Kill takes a broker down, and with wipe loses its data too.
func (s *Cluster) Kill(id int32, wipe bool) error {
	return s.onBroker(id, func(b *broker) { b.Offline, b.prefer = true, nil }, func(p *partition, r *replica) {
		if p.dropFromISR(r.broker); wipe {
			p.wipe(r)
		}
	})
}

// Restart brings a broker up, to catch up from where it stopped.
func (s *Cluster) Restart(id int32) error {
	return s.onBroker(id, func(b *broker) { b.Offline = false }, func(*partition, *replica) {})
}

// SetLagging makes a broker's followers fall out of sync and fetch nothing, or
// lets them catch up.
func (s *Cluster) SetLagging(id int32, lagging bool) error {
	return s.onBroker(id, func(b *broker) { b.lagging = lagging }, func(p *partition, r *replica) {
		if lagging && p.leader != id {
			p.dropFromISR(r.broker)
		}
	})
}

// FailController leaves the cluster without a controller for d.
func (s *Cluster) FailController(d time.Duration) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.headless = s.now + d
}

// Meddle starts or cancels a reassignment as someone else would.
func (s *Cluster) Meddle(t admin.Target) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.reassign(t)
}

// AddTopic creates a topic as someone else would.
func (s *Cluster) AddTopic(name string, replicas [][]int32) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.createTopic(name, replicas, nil)
}

// RemoveTopic deletes a topic as someone else would.
func (s *Cluster) RemoveTopic(name string) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.deleteTopic(name, "")
}
