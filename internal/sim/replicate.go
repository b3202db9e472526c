package sim

import (
	"math"
	"slices"
	"time"

	"github.com/kmove/kmove/plan"
	"github.com/kmove/kmove/throttle"
)

// The limits that a broker's copies share.
const (
	wireOut = iota
	wireIn
	quotaOut
	quotaIn
	quotaDisk
	linkKinds
)

// link is a limit during one step.
type link struct {
	room  float64 // bytes
	flows int
	share float64
}

// flow is one copy during one step.
type flow struct {
	partition *partition
	replica   *replica
	disk      bool
	links     [4]*link
	used      int // of links
	want, got float64
	most      float64 // what it may get in this step, whatever its links have left
	ended     bool
}

func (f *flow) cross(l *link) {
	f.links[f.used] = l
	f.used++
}

// replicate lets dt pass. Copies share each limit fairly, and what one cannot
// use goes to the others.
func (s *Cluster) replicate(dt time.Duration) {
	s.now += dt
	s.busy = slices.DeleteFunc(s.busy, func(p *partition) bool {
		p.busy = p.hasWork()
		return !p.busy
	})
	if len(s.busy) == 0 {
		return
	}
	s.openLinks(dt.Seconds())
	s.flows = s.flows[:0]
	for _, p := range s.busy {
		p.grow(s.now)
		s.addFlows(p, dt.Seconds())
	}
	share(s.flows)
	for i := range s.flows {
		f := &s.flows[i]
		at := &f.replica.at
		if f.disk {
			at = &f.replica.futureAt
		}
		*at = max(*at, f.partition.start) + f.got
		if f.got > f.partition.traffic*dt.Seconds() {
			s.changed = s.now
		}
		if held := *at - f.partition.start; held > f.replica.counted && (f.disk || slices.Contains(f.partition.Adding, f.replica.broker.ID)) {
			s.copied, f.replica.counted = s.copied+held-f.replica.counted, held
		}
		f.ended = f.got >= f.want
	}
	// Settling moves replicas in memory, so all are marked before any is settled.
	for i := range s.flows {
		if f := &s.flows[i]; f.ended {
			f.partition.grow(s.now)
			f.replica.catchUp(f.disk)
		}
	}
	for i := range s.flows {
		if f := &s.flows[i]; f.ended {
			s.settle(f.partition)
		} else {
			f.partition.grow(s.now)
		}
	}
}

func (r *replica) catchUp(disk bool) {
	if r.counted = 0; !disk {
		r.inSync = true
		return
	}
	r.dir.volume.add(-r.held)
	r.dir.replicas--
	r.future.replicas++
	r.dir, r.held = r.future, r.futureHeld
	r.future, r.futureAt, r.futureHeld = nil, 0, 0
}

func (s *Cluster) openLinks(seconds float64) {
	wire := float64(s.opts.Bandwidth)
	for _, b := range s.order {
		for kind, rate := range [linkKinds]float64{wire, wire, s.rate(b, 0), s.rate(b, 1), min(wire, s.rate(b, 2))} {
			b.links[kind] = link{room: rate * seconds}
		}
	}
	if !s.traffic {
		return
	}
	// What listed replicas fetch while in sync is not slowed, yet uses the quota.
	for t := range s.listed {
		t.eachListed(func(p *partition) {
			leader := s.brokers[p.leader]
			for i := range p.replicas {
				r := &p.replicas[i]
				if leader == nil || !r.inSync || r.broker == leader {
					continue
				}
				written := math.Round(p.traffic * seconds) // whole numbers add up alike in any order
				if t.out.Has(throttle.Entry{Partition: p.number, Broker: leader.ID}) {
					leader.links[quotaOut].room -= written
				}
				if t.in.Has(throttle.Entry{Partition: p.number, Broker: r.broker.ID}) {
					r.broker.links[quotaIn].room -= written
				}
			}
		})
	}
}

func (s *Cluster) addFlows(p *partition, seconds float64) {
	most := math.Inf(1)
	if s.opts.CopyRate > 0 {
		most = float64(s.opts.CopyRate) * seconds
	}
	for i := range p.replicas {
		r := &p.replicas[i]
		if p.fetches(r) {
			leader := s.brokers[p.leader]
			f := flow{partition: p, replica: r, most: most, want: p.end - max(r.at, p.start)}
			f.cross(&leader.links[wireOut])
			f.cross(&r.broker.links[wireIn])
			if p.topic.out.Has(throttle.Entry{Partition: p.number, Broker: leader.ID}) {
				f.cross(&leader.links[quotaOut])
			}
			if p.topic.in.Has(throttle.Entry{Partition: p.number, Broker: r.broker.ID}) {
				f.cross(&r.broker.links[quotaIn])
			}
			s.flows = append(s.flows, f)
		}
		if r.future != nil && !r.broker.Offline {
			f := flow{partition: p, replica: r, disk: true, most: math.Inf(1), want: max(r.at, p.start) - max(r.futureAt, p.start)}
			f.cross(&r.broker.links[quotaDisk])
			s.flows = append(s.flows, f)
		}
	}
}

// share fills the flows in rounds. In each, a flow takes the least of its fair
// shares of what its links have left.
func share(flows []flow) {
	const rounds = 12
	for range rounds {
		open := false
		for i := range flows {
			f := &flows[i]
			f.ended = f.got >= min(f.want, f.most) || slices.ContainsFunc(f.links[:f.used], func(l *link) bool { return l.room < 1e-3 })
			if !f.ended {
				open = true
				for _, l := range f.links[:f.used] {
					l.flows++
					l.share = l.room / float64(l.flows)
				}
			}
		}
		if !open {
			return
		}
		for i := range flows {
			f := &flows[i]
			if f.ended {
				continue
			}
			take := min(f.want, f.most) - f.got
			for _, l := range f.links[:f.used] {
				take = min(take, l.share)
			}
			for _, l := range f.links[:f.used] {
				l.room, l.flows = l.room-take, 0
			}
			if f.got += take; f.want-f.got < 0.5 {
				f.got = f.want
			}
		}
	}
}

// Copied returns the bytes that reassignments and disk moves have copied, finished or
// not. A copy counts with the most that it held, so what retention deleted meanwhile does not.
func (s *Cluster) Copied() plan.Bytes {
	s.mu.Lock()
	defer s.mu.Unlock()
	return plan.Bytes(s.copied + 0.5)
}
