package engine

import (
	"cmp"
	"fmt"
	"slices"
	"sort"
	"time"

	"github.com/kmove/kmove/internal/admin"
	"github.com/kmove/kmove/internal/journal"
	"github.com/kmove/kmove/internal/rules"
	"github.com/kmove/kmove/plan"
	"github.com/kmove/kmove/throttle"
)

const (
	policyInterval = 15 * time.Second
	// settingsInterval is how often a survey reads every topic's settings again.
	settingsInterval = 10 * time.Minute
)

// knowledge is the latest that a run knows of the cluster as a whole.
type knowledge struct {
	live    []int32
	brokers map[int32]plan.Broker
	dirs    map[int32][]admin.Dir
	topics  map[string]plan.Topic
	// ceiling is the share of a volume that no copy may fill it beyond.
	ceiling float64
	// books holds the caller's rules and the plan's, where there are any.
	books      []*rules.Book
	partitions int
	health
	// removals counts how often someone else has removed each throttle config.
	removals map[journal.Key]int
	// These are when the run last surveyed the cluster, read the topics'
	// settings, asked the policy and rechecked its configs.
	surveyed, settingsRead, adjusted, rechecked time.Time
}

// health is what decides whether new moves may start.
type health struct {
	// gate is why the gate is closed, or empty.
	gate string
	// underSince is when the gate closed for a partition under min ISR, or zero.
	underSince time.Time
	// strained says that replicas have fallen out of sync during the run.
	strained bool
	// laggedAtFirst holds the partitions that lagged when the run was taken up.
	laggedAtFirst map[plan.PartitionID]bool
	// first is the snapshot of that time, until the gate has judged it.
	first *plan.Cluster
}

func newKnowledge(c plan.Cluster, p plan.Plan, now time.Time) knowledge {
	k := knowledge{
		brokers: map[int32]plan.Broker{}, dirs: map[int32][]admin.Dir{}, health: health{laggedAtFirst: map[plan.PartitionID]bool{}, first: &c},
		removals: map[journal.Key]int{}, settingsRead: now, adjusted: now, rechecked: now,
	}
	k.ceiling = min(cmp.Or(p.MaxDiskFill, p.Rules.MaxDiskFill, 1), cmp.Or(c.Rules.MaxDiskFill, 1))
	k.update(c, now)
	for _, b := range c.Brokers {
		k.brokers[b.ID] = b
	}
	_, lagging := unhealthy(c)
	for _, id := range lagging {
		k.laggedAtFirst[id] = true
	}
	return k
}

func (k *knowledge) update(c plan.Cluster, now time.Time) {
	k.surveyed, k.partitions, k.topics, k.live = now, len(c.Partitions), c.Topics, liveBrokers(c)
}

// disks returns the account of a broker's volumes, as it last reported them.
func (k *knowledge) disks(broker int32) *rules.Disks {
	dirs := make([]rules.Dir, len(k.dirs[broker]))
	for i, d := range k.dirs[broker] {
		dirs[i] = rules.Dir{
			Path: d.Path, Total: int64(d.Total.Value), Other: int64(d.Total.Value - d.Usable.Value), Sized: d.Total.Known, Offline: d.Offline, Cordoned: d.Cordoned,
		}
		if j := slices.IndexFunc(k.brokers[broker].LogDirs, func(o plan.LogDir) bool { return o.Path == d.Path }); j >= 0 {
			dirs[i].Volume = k.brokers[broker].LogDirs[j].Volume
		}
	}
	return rules.NewDisks(dirs, k.ceiling)
}

// surveyDue reports whether it is time to look at the whole cluster. That is the
// one cost of a run that grows with the cluster, so the interval grows too, and
// nothing is surveyed while no decision hangs on it.
func (r *Run) surveyDue() bool {
	count := &r.moves.counts
	switch interval := max(5*time.Second, time.Duration(r.cluster.partitions)*200*time.Microsecond); {
	case r.rec.Cancelled || r.rec.Ended || r.rec.Recovering.Known && !r.opts.Policy:
		return false
	case r.opts.Undisturbed && !r.opts.Policy && count[blocked] == 0, r.now.Sub(r.cluster.surveyed) < interval:
		return false
	}
	return count[queued] > 0 && r.sched.changed || count[parked]+count[blocked] > 0 || r.cluster.gate != "" || r.policyDue()
}

// surveySoon has the blocked changes tried again in this pass or the next.
func (r *Run) surveySoon() { r.cluster.surveyed, r.totals.progressed = time.Time{}, r.now }

func (r *Run) policyDue() bool {
	return r.opts.Policy && r.sched.inFlight.copies > 0 && r.now.Sub(r.cluster.adjusted) >= policyInterval
}

// survey reads the whole cluster, for the gate, the policy and the waiting changes.
func (r *Run) survey() {
	if !r.surveyDue() {
		return
	}
	request, asked := ReadPlacement{Known: r.cluster.topics}, r.now
	if r.now.Sub(r.cluster.settingsRead) >= settingsInterval {
		request.Known = nil
	}
	r.ask(request, func(reply Reply) error {
		if reply.Err != nil {
			return reply.Err
		}
		if r.cluster.update(reply.Cluster, asked); request.Known == nil {
			r.cluster.settingsRead = asked
		}
		var full ReadLogDirs
		for _, m := range r.moves.in(blocked) {
			b := m.step.broker
			if m.step.stall == StallDiskFull && !slices.ContainsFunc(full, func(q admin.DirQuery) bool { return q.Broker == b }) {
				full = append(full, admin.DirQuery{Broker: b})
			}
		}
		r.readLogDirs(full, func(int, admin.DirReport) {})
		r.consult(reply.Cluster)
		r.then(func() { r.reconsider(reply.Cluster) })
		return nil
	})
}

// consultFirst judges the snapshot that the run was taken up with.
func (r *Run) consultFirst() {
	if c := r.cluster.first; c != nil {
		r.consult(*c)
		r.then(func() { r.cluster.first = nil })
	}
}

// consult opens or closes the gate, and lets the policy adjust the rate.
func (r *Run) consult(c plan.Cluster) {
	under, lagging := unhealthy(c)
	under = slices.DeleteFunc(under, func(id plan.PartitionID) bool { return r.rec.Baseline[id] })
	lagging = slices.DeleteFunc(lagging, func(id plan.PartitionID) bool { return r.cluster.laggedAtFirst[id] })
	if r.cluster.strained = len(lagging) > 0; len(under) == 0 {
		r.cluster.underSince = time.Time{}
	}
	switch {
	case len(under) > 0:
		r.cluster.underSince = cmp.Or(r.cluster.underSince, r.now)
		r.setGate(fmt.Sprintf("%v has fallen under min ISR (%d in all)", under[0], len(under)))
	case !r.opts.Gate:
		r.setGate("")
	default:
		r.ask(AskGate{c, lagging}, func(reply Reply) error {
			why := ""
			if reply.Err != nil {
				why = "the gate says: " + reply.Err.Error()
			}
			r.setGate(why)
			return nil
		})
	}
	if t := r.rec.Throttle; r.policyDue() {
		r.cluster.adjusted = r.now
		r.ask(AskPolicy{Rate: min(t.Default.Out, t.Default.In), Strained: r.cluster.strained}, func(reply Reply) error {
			r.SetThrottle(WithDefaultRate(t, reply.Rate))
			return nil
		})
	}
}

// WithDefaultRate returns t with a policy's answer as its default rate between brokers.
func WithDefaultRate(t throttle.Throttle, rate throttle.Rate) throttle.Throttle {
	if rate > 0 {
		t.Default.Out, t.Default.In = rate, rate
	}
	return t
}

func (r *Run) setGate(why string) {
	was := r.cluster.gate
	if r.cluster.gate = why; (why == "") == (was == "") {
		return
	}
	if r.sched.stale = true; why != "" {
		r.say(EventGate, "holding back new moves: "+why)
	} else {
		r.say(EventGate, "starting moves again")
	}
}

func liveBrokers(c plan.Cluster) []int32 {
	var live []int32
	for _, b := range c.Brokers {
		if !b.Offline {
			live = append(live, b.ID)
		}
	}
	slices.Sort(live)
	return live
}

// observe presents a partition of a snapshot as a look would.
func observe(p *plan.Partition, live []int32) observation {
	return observation{live: live, Partition: admin.Partition{
		Reassignment: admin.Reassignment{Replicas: p.Replicas, Adding: p.Adding, Removing: p.Removing},
		Leader:       p.CurrentLeader(), ISR: p.ISR,
	}}
}

// unhealthy returns the partitions under min ISR, and those with a live replica
// out of sync. Replicas that are being added count for neither.
func unhealthy(c plan.Cluster) (under, lagging []plan.PartitionID) {
	live := liveBrokers(c)
	for i := range c.Partitions {
		p := &c.Partitions[i]
		if len(p.ISR) == len(p.Replicas) && p.CurrentLeader() != plan.NoLeader {
			continue
		}
		s, from := observe(p, live), p.From().Replicas
		if rules.UnderMinISR(c.Topics[p.Topic].MinISR, len(from), s.countInSync(p.Replicas)) {
			under = append(under, p.ID())
		}
		if slices.ContainsFunc(from, func(b int32) bool { return s.up(b) && !s.inSync(b) }) {
			lagging = append(lagging, p.ID())
		}
	}
	return under, lagging
}

func partitionID(topic string, partition int) plan.PartitionID {
	return plan.PartitionID{Topic: topic, Partition: int32(partition)}
}

// find returns a partition of a snapshot whose partitions are sorted, or nil.
func find(c plan.Cluster, id plan.PartitionID) *plan.Partition {
	all := c.Partitions
	if i := sort.Search(len(all), func(i int) bool { return all[i].ID().Compare(id) >= 0 }); i < len(all) && all[i].ID() == id {
		return &all[i]
	}
	return nil
}

// reconsider ranks the waiting changes anew, and queues the blocked ones that
// nothing is known to block any longer.
func (r *Run) reconsider(c plan.Cluster) {
	for _, m := range r.moves.all {
		if m.phase == ended {
			continue
		}
		p := find(c, m.ID())
		if p == nil {
			continue
		}
		if m.setTopic(c.Topics[m.Topic]); m.phase != active {
			r.rerank(m, observe(p, r.cluster.live))
		}
	}
	for _, m := range r.moves.in(blocked) {
		if p := find(c, m.ID()); p != nil && c.Topics[m.Topic].ID == m.TopicID && p.Replicas != nil {
			if why, is := r.stillBlocked(m, observe(p, r.cluster.live)); is {
				m.step = why
				r.announceStall(m)
				continue
			}
		}
		r.shift(m, queued)
		m.step, m.unblocked, r.sched.stale = step{}, true, true
	}
}

func (r *Run) stillBlocked(m *move, s observation) (step, bool) {
	switch {
	case s.moving():
		return step{}, false
	case s.heading(m.To.Replicas) && m.step.stall == StallDiskFull:
		return m.step, !r.findRoom(m, m.step.broker)
	case !s.heading(m.From.Replicas):
		return step{}, false
	}
	if st := m.departure(&s); st.do == doBlock && r.steps.awaited[m.Topic] == 0 {
		return st, true
	}
	return r.obstacle(m)
}

// rerank works out how urgent a waiting change is, and who will send it.
func (r *Run) rerank(m *move, s observation) {
	before := s.countInSync(m.From.Replicas)
	after := s.countInSync(m.To.Replicas) + len(m.added) - s.countInSync(m.added)
	// Dropping a dead replica repairs the partition too, though it adds none.
	repair := before < len(m.From.Replicas) && (after > before || len(m.To.Replicas)-after < len(m.From.Replicas)-before)
	rank, source := rank{ampleRedundancy, m.Priority}, m.source
	if after > before || repair {
		rank.redundancy = before
	}
	if m.copies {
		r.sched.setSource(m, s.Leader)
	}
	r.sched.stale = r.sched.stale || rank != m.rank || repair != m.repair || source != m.source
	m.rank, m.repair = rank, repair
}
