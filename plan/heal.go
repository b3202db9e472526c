package plan

import (
	"fmt"
	"maps"
	"slices"
)

// HealOptions says what [Heal] should do. The zero value heals everything.
type HealOptions struct {
	// Brokers and Dirs, if either has an entry, limit healing to the partitions
	// with an offline replica on one of these brokers, or in one of these log
	// dirs, which are listed by broker.
	Brokers []int32
	Dirs    map[int32][]string
	Topics  Scope
	// Barred, MaxDiskFill and IgnoreRacks are as in [Options].
	Barred      []int32
	MaxDiskFill float64
	IgnoreRacks bool
	// Redirect is as in [Options]. It also cancels the copies in flight that take
	// a replica off one of Brokers, if that replica is back and in sync. Kafka
	// does not record why a copy was started, so only named brokers count.
	Redirect bool
}

// Heal plans new replicas in place of those on offline brokers and in offline log
// dirs, and copies nothing else. They go where [Drain] would put them, and a first
// replica that is online stays first. The partitions with the fewest replicas in
// sync have the highest priority, and the first pick of room. It needs no sizes.
//
// It repairs all that can be repaired. A partition gets all its offline replicas
// replaced or stays as it is, with a [Shortfall] that says why.
func Heal(c Cluster, opts HealOptions) (Plan, error) {
	returned := func(p *Partition) bool {
		return !slices.ContainsFunc(p.Removing, func(id int32) bool { return !slices.Contains(opts.Brokers, id) || !p.InSync(id) })
	}
	return redirection{on: opts.Redirect, planner: opts.heal, topics: opts.Topics, unwanted: returned}.plan(c)
}

func (o HealOptions) heal(c Cluster) (Plan, error) {
	m, err := newModel(c, request{topics: o.Topics, barred: o.Barred, maxDiskFill: o.MaxDiskFill, ignoreRacks: o.IgnoreRacks, partial: true})
	if err != nil {
		return Plan{}, err
	}
	if err := o.checkDirs(c); err != nil {
		return Plan{}, err
	}
	needs := func(p int32) bool {
		return m.degraded[p] && slices.ContainsFunc(m.Home.Of(p), func(b int32) bool { return m.lost(p, b) && o.names(m.partition(p), m.brokers[b]) })
	}
	pl, err := refill{model: m, needs: needs, want: m.factor, urgency: func(p int32) int { return -m.inSync(m.partition(p)) }}.place()
	if err != nil {
		return Plan{}, err
	}
	p := pl.start(needs)
	o.noteUnseen(m, &p)
	pl.evenLeaders(&p, pl.needsLeader)
	p = pl.finish(p, because(ReasonHeal))
	most := 0
	for i, at := range p.locate(c) {
		p.Changes[i].Priority = m.inSync(&c.Partitions[at])
		most = max(most, p.Changes[i].Priority)
	}
	for i := range p.Changes {
		p.Changes[i].Priority = 1 + most - p.Changes[i].Priority
	}
	return p, nil
}

// names reports whether the options ask to heal the broker's offline replica of p.
// One whose dir is unknown may be in any of the broker's dirs.
func (o HealOptions) names(p *Partition, b Broker) bool {
	dir, dirs := Placement{p.Replicas, p.Dirs}.Dir(b.ID), o.Dirs[b.ID]
	return len(o.Brokers)+len(o.Dirs) == 0 || slices.Contains(o.Brokers, b.ID) || slices.Contains(dirs, dir) || dir == "" && len(dirs) > 0
}

func (o HealOptions) checkDirs(c Cluster) error {
	var f faults
	for _, id := range slices.Sorted(maps.Keys(o.Dirs)) {
		b, _ := c.Broker(id)
		for _, path := range o.Dirs[id] {
			f.broker(id, b.hasDir(path))
		}
	}
	return f.err()
}

// noteUnseen says what the plan cannot heal because the cluster does not show it.
// A named broker that is missing is no error, since healing makes a dead one vanish.
func (o HealOptions) noteUnseen(m *model, p *Plan) {
	for _, id := range slices.Concat(o.Brokers, slices.Sorted(maps.Keys(o.Dirs))) {
		if !m.book.Known(id) {
			p.Warnings = append(p.Warnings, Warning{Kind: WarnMissingData, Broker: Known(id), Detail: fmt.Sprintf(
				"broker %d is not in the cluster and holds no replica, so there is nothing of it to heal", id)})
		}
	}
	hidden := map[int32]int{}
	for _, h := range m.cluster.Hidden {
		if !m.book.Live(h.Broker) && o.names(&Partition{}, Broker{ID: h.Broker}) {
			hidden[h.Broker]++
		}
	}
	for _, id := range slices.Sorted(maps.Keys(hidden)) {
		p.Shortfalls = append(p.Shortfalls, hiddenOn(id, hidden[id]))
	}
}

// inSync counts the replicas of p that are online and in sync.
func (m *model) inSync(p *Partition) (n int) {
	for _, id := range p.Replicas {
		n += oneIf(m.healthy(p, m.index.Find(id)))
	}
	return n
}
