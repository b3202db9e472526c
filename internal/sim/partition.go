package sim

import (
	"slices"
	"time"

	"github.com/kmove/kmove/internal/admin"
	"github.com/kmove/kmove/plan"
)

// partition is a log, measured in bytes since its creation. Its lists are
// replaced and never edited, so that readers can keep them.
type partition struct {
	admin.Reassignment
	topic    *topic
	number   int32
	leader   int32
	isr      []int32
	replicas []replica // in no order
	given    *plan.Partition

	start, end float64
	limit      float64 // of end-start, by retention
	fixedSize  bool    // SetSize chose the limit, so it does not follow the traffic
	traffic    float64
	grown      time.Duration // when start and end were right
	writes     writes

	shown view
	busy  bool
}

// view is a partition as brokers see it. With no replicas it is unknown to them.
type view struct {
	replicas, isr, offline []int32
	leader                 int32
}

type replica struct {
	broker      *broker
	dir, future *dir
	inSync      bool
	// at and futureAt are how far the replica and its future have copied.
	at, futureAt float64
	// held and futureHeld are what their volumes have been charged.
	held, futureHeld float64
	// counted is how much of its present copy the cluster's total includes.
	counted float64
}

func (p *partition) id() plan.PartitionID {
	return plan.PartitionID{Topic: p.topic.name, Partition: p.number}
}

func (p *partition) moving() bool { return len(p.Adding)+len(p.Removing) > 0 }

func (p *partition) replica(broker int32) *replica {
	for i := range p.replicas {
		if p.replicas[i].broker.ID == broker {
			return &p.replicas[i]
		}
	}
	return nil
}

// host gives b an empty replica, in d if that is not nil.
func (p *partition) host(b *broker, d *dir) *replica {
	if d == nil {
		d = b.nextDir(p.id())
	}
	d.replicas++
	p.replicas = append(p.replicas, replica{broker: b, dir: d})
	return &p.replicas[len(p.replicas)-1]
}

// keepOnly deletes the replicas on other brokers than these.
func (p *partition) keepOnly(brokers []int32) {
	p.replicas = slices.DeleteFunc(p.replicas, func(r replica) bool {
		if slices.Contains(brokers, r.broker.ID) {
			return false
		}
		r.dropFuture()
		r.dir.volume.add(-r.held)
		r.dir.replicas--
		return true
	})
}

func (r *replica) offline() bool { return r.broker.Offline || r.dir.Offline }

// wipe loses the data of a replica.
func (p *partition) wipe(r *replica) {
	p.dropFromISR(r.broker)
	r.dropFuture()
	if r.at = 0; r.inSync { // it held the last copy
		p.start = p.end
	}
}

func (r *replica) dropFuture() {
	if r.future != nil {
		r.future.volume.add(-r.futureHeld)
		r.future, r.futureAt, r.futureHeld, r.counted = nil, 0, 0, 0
	}
}

// grow brings the log, and the disks that hold it, up to date.
func (p *partition) grow(now time.Duration) {
	p.noteRate()
	if p.leader != plan.NoLeader {
		p.end += p.traffic * (now - p.grown).Seconds()
	}
	p.grown, p.start = now, max(p.start, p.end-p.limit)
	for i := range p.replicas {
		r := &p.replicas[i]
		if r.inSync {
			r.at = p.end
		}
		size := max(r.at-p.start, 0)
		r.dir.volume.add(size - r.held)
		r.held = size
		if r.future != nil {
			size = max(r.futureAt-p.start, 0)
			r.future.volume.add(size - r.futureHeld)
			r.futureHeld = size
		}
	}
}

// dropFromISR takes b out of the ISR, unless it is the last member.
func (p *partition) dropFromISR(b *broker) {
	others := slices.ContainsFunc(p.replicas, func(r replica) bool { return r.inSync && r.broker != b })
	if r := p.replica(b.ID); r != nil && others {
		r.inSync = false
	}
}

func (p *partition) canLead(broker int32) bool {
	r := p.replica(broker)
	return r != nil && r.inSync && !r.offline()
}

// electUnclean makes the first live replica the leader, and its log the truth.
func (p *partition) electUnclean() bool {
	for _, id := range p.Replicas {
		if r := p.replica(id); !r.offline() {
			p.leader, p.end = id, max(r.at, p.start)
			for i := range p.replicas {
				other := &p.replicas[i]
				other.inSync, other.at = other == r, min(other.at, p.end)
			}
			return true
		}
	}
	return false
}

// finished applies the controller's completion rule.
func (s *Cluster) finished(p *partition) bool {
	all := s.opts.AwaitAll || len(p.Removing) > len(p.Adding)
	survivor := false
	for _, r := range p.replicas {
		adding, removing := slices.Contains(p.Adding, r.broker.ID), slices.Contains(p.Removing, r.broker.ID)
		if adding && removing || !r.inSync && (adding || all && !removing) {
			return false
		}
		survivor = survivor || r.inSync && !removing
	}
	return survivor
}

// settle draws the consequences of a change to p, and tells the brokers.
func (s *Cluster) settle(p *partition) {
	p.grow(s.now)
	if p.moving() && s.finished(p) {
		p.Reassignment = admin.Reassignment{Replicas: without(p.Replicas, p.Removing)}
		p.keepOnly(p.Replicas)
	}
	s.publish(p)
}

// publish finds p a leader if it needs one, and tells the brokers.
func (s *Cluster) publish(p *partition) {
	if !p.canLead(p.leader) {
		p.leader = plan.NoLeader
		if i := slices.IndexFunc(p.Replicas, p.canLead); i >= 0 {
			p.leader = p.Replicas[i]
		} else if p.topic.UncleanElection {
			p.electUnclean()
		}
	}
	p.isr = p.Replicas
	if slices.ContainsFunc(p.replicas, func(r replica) bool { return !r.inSync }) {
		p.isr = slices.DeleteFunc(slices.Clone(p.Replicas), func(b int32) bool { return !p.replica(b).inSync })
	}
	if !p.busy && p.hasWork() {
		p.busy, s.busy = true, append(s.busy, p)
	}
	s.changed = s.now
	v := view{p.Replicas, p.isr, p.onFailedDirs(), p.leader}
	if s.lostISR(p) {
		v.isr = []int32{}
	}
	if s.opts.Lag == 0 {
		p.shown = v // spares a closure for each partition of a large cluster
		return
	}
	s.announce(func() { p.shown = v })
}

// lostISR reports whether Kafka would show p's ISR as empty. Since KIP-966 the
// last member leaves it too, and is remembered as an eligible leader.
func (s *Cluster) lostISR(p *partition) bool { return p.leader == plan.NoLeader && !s.opts.AwaitAll }

// onFailedDirs lists the live brokers whose replica is in an offline log dir.
func (p *partition) onFailedDirs() (ids []int32) {
	for i := range p.replicas {
		if r := &p.replicas[i]; r.dir.Offline && !r.broker.Offline {
			ids = append(ids, r.broker.ID)
		}
	}
	return ids
}

func (p *partition) hasWork() bool {
	return slices.ContainsFunc(p.replicas, func(r replica) bool {
		return !r.broker.Offline && (r.future != nil || p.fetches(&r))
	})
}

// fetches reports whether r is catching up with the leader.
func (p *partition) fetches(r *replica) bool {
	return !r.inSync && p.leader != plan.NoLeader && !r.offline() && !r.broker.lagging
}

func (p *partition) describe() plan.Partition {
	out := plan.Partition{
		Topic: p.topic.name, Partition: p.number, Replicas: p.Replicas, Adding: p.Adding, Removing: p.Removing,
		Leader: plan.Known(p.leader), ISR: p.isr, Offline: p.onFailedDirs(),
	}
	if p.given == nil || p.given.Size.Known {
		out.Size = plan.Known(plan.Bytes(p.end - p.start + 0.5))
	}
	if p.given != nil {
		out.Traffic, out.Egress, out.CPU, out.FollowerCPU = p.given.Traffic, p.given.Egress, p.given.CPU, p.given.FollowerCPU
	}
	for i, id := range p.Replicas {
		r := p.replica(id)
		if len(r.broker.LogDirs) > 0 {
			if out.Dirs == nil {
				out.Dirs = make([]string, len(p.Replicas))
			}
			out.Dirs[i] = r.dir.Path
		}
		if size := plan.Bytes(r.held + 0.5); size > 0 && slices.Contains(p.Adding, id) {
			if out.Copied == nil {
				out.Copied = map[int32]plan.Bytes{}
			}
			out.Copied[id] = size
		}
		if r.future != nil {
			if out.FutureDirs == nil {
				out.FutureDirs = map[int32]string{}
			}
			out.FutureDirs[id] = r.future.Path
		}
	}
	return out
}

func without(list, drop []int32) []int32 {
	var out []int32
	for _, b := range list {
		if !slices.Contains(drop, b) {
			out = append(out, b)
		}
	}
	return out
}
