package autopilot

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/kmove/kmove/plan"
)

// broker is what one pass finds out about a broker.
type broker struct {
	live, retired bool
	rack          string
	// replicas counts what it holds now, and staying what it will once the moves end.
	replicas, staying int
	// lost counts its offline replicas of the topics in scope, and lostOutside those of the others.
	lost, lostOutside int
	// lagging counts its replicas that are online, out of sync and not being added.
	lagging int
}

const (
	// flapping is the number of outages from which a broker is reported.
	flapping = 3
	// forgiveAfter is how long past its probation a broker must stay up for its
	// outages to be forgotten. It is short enough for a nightly restart.
	forgiveAfter = 12 * time.Hour
	// forgetAfter is how long a broker that is down and holds nothing is remembered.
	forgetAfter = 7 * day
)

// probation is how long a broker must be up after its outages before it is given
// replicas. It grows fourfold with each, so healing and refilling cannot alternate for long.
func (s Settings) probation(outages int) time.Duration {
	if outages == 0 {
		return 0
	}
	return min(3*s.Settle<<(2*min(outages-1, 3)), max(day, s.Settle))
}

// surveyPartitions counts what each broker holds, and notes who has moved what.
func (d *pass) surveyPartitions() {
	d.brokers = map[int32]*broker{}
	for _, b := range d.c.Brokers {
		d.brokers[b.ID] = &broker{live: !b.Offline}
	}
	d.rows = d.rows.follow(d.c, func(i int, r *row, copied bool) {
		// A move of ours that the run no longer lists may still be taken back.
		p := &d.c.Partitions[i]
		own := d.own(p) || r.ourMove && !p.Moving()
		if r.ourMove = r.ourMove && own; copied || !own {
			r.moved, r.byOthers = uint32(d.now.Unix()), !own
		}
		if !own {
			d.mem.OthersAt = d.now
			d.mem.Revision++
		}
	})
	leftThrottled := map[string]bool{}
	for _, s := range d.leftOnTopics() {
		leftThrottled[s.Topic] = true
	}
	for i := range d.c.Partitions {
		p, r := &d.c.Partitions[i], &d.rows[i]
		// A move stays ours after its run has ended, and while the journal cannot be taken up.
		// Taking it back may need several steps, and the topic keeps its throttle until the last.
		r.ourMove = p.Moving() && d.own(p) || r.ourMove && (p.Moving() || leftThrottled[p.Topic])
		// A move without a leader copies nothing and may never end, so nothing waits for it.
		if (p.Moving() || len(p.FutureDirs) > 0) && p.CurrentLeader() != plan.NoLeader {
			if d.mem.CopyingAt = d.now; !d.own(p) {
				d.outsideRun, d.v.Until = true, d.now
				if !r.ourMove {
					d.others, d.mem.OthersAt = append(d.others, p.ID()), d.now
					r.moved, r.byOthers = uint32(d.now.Unix()), true
				}
			}
		}
		d.surveyReplicas(p)
		d.stored += p.Size.Value * plan.Bytes(len(p.Replicas)-len(p.Adding))
	}
}

func (d *pass) surveyReplicas(p *plan.Partition) {
	inScope, led := d.inScope[p.Topic], p.CurrentLeader() != plan.NoLeader
	for _, id := range p.Replicas {
		b := d.brokers[id]
		if b == nil {
			b = new(broker)
			d.brokers[id] = b
		}
		if b.replicas++; !slices.Contains(p.Removing, id) {
			b.staying++
		}
		switch {
		case d.lost(p, id):
			if inScope {
				b.lost++
			} else {
				b.lostOutside++
			}
			d.degraded = d.degraded || led
		case led && !p.InSync(id) && !slices.Contains(p.Adding, id) && !slices.Contains(p.Observers, id):
			b.lagging, d.v.Until = b.lagging+1, d.now
		}
	}
	if !led && inScope {
		d.leaderless = append(d.leaderless, p.ID())
	}
}

func (d *pass) lost(p *plan.Partition, id int32) bool {
	return !d.brokers[id].live || slices.Contains(p.Offline, id)
}

// surveyBrokers brings the brokers' timers up to date, and gives the cluster what
// is remembered of those that Kafka no longer lists.
func (d *pass) surveyBrokers() {
	first := len(d.mem.Brokers) == 0
	for id := range d.mem.Brokers {
		d.brokers[id] = cmp.Or(d.brokers[id], new(broker))
	}
	for id, b := range d.brokers {
		if was, seen := d.mem.Brokers[id]; !b.live && b.replicas == 0 && (!seen || was.Down && d.now.Sub(was.Since) > forgetAfter) {
			delete(d.brokers, id)
			delete(d.mem.Brokers, id)
		}
	}
	d.ids = slices.Sorted(maps.Keys(d.brokers))
	listed := d.c.Brokers
	d.c.Brokers = make([]plan.Broker, 0, len(listed))
	var keepEmpty []int32
	for _, id := range d.ids {
		b, described := d.brokers[id], plan.Broker{ID: id, Offline: true}
		if i := slices.IndexFunc(listed, func(b plan.Broker) bool { return b.ID == id }); i >= 0 {
			described = listed[i]
		}
		if !b.live && described.Rack == "" {
			described.Rack = d.mem.Brokers[id].Rack
		}
		if b.rack = described.Rack; b.live || b.replicas > 0 {
			d.c.Brokers = append(d.c.Brokers, described)
		}
		b.retired = slices.ContainsFunc(d.Rules.Brokers, func(r plan.BrokerRule) bool { return r.Retired && selects(r.Selector, described) })
		m := d.remember(id, first)
		if b.live {
			d.live = append(d.live, id)
		}
		if b.live && b.staying == 0 && !b.retired && (m.Emptied || m.Outages >= flapping && d.onProbation(id)) {
			keepEmpty, b.retired = append(keepEmpty, id), true
		}
	}
	if d.c.Rules = d.Rules; len(keepEmpty) > 0 {
		d.c.Rules.Brokers = append(slices.Clip(d.Rules.Brokers), plan.BrokerRule{Selector: plan.Selector{IDs: keepEmpty}, Retired: true})
	}
}

func selects(s plan.Selector, b plan.Broker) bool {
	return slices.Contains(s.IDs, b.ID) || b.Rack != "" && slices.Contains(s.Racks, b.Rack)
}

// remember updates the memory of one broker, and raises its alerts.
func (d *pass) remember(id int32, first bool) brokerMemory {
	b := d.brokers[id]
	m, seen := d.mem.Brokers[id]
	if !seen || m.Down == b.live {
		if m.Down, m.Since = !b.live, d.now; m.Down && !first {
			m.Outages++
		}
		// An empty broker that flaps must not keep the others from ever settling.
		if b.replicas > 0 || m.Outages < flapping {
			d.mem.LiveSince = d.now
		}
	}
	if b.live && m.Outages > 0 && !d.before(m.Since.Add(d.probation(m.Outages)+forgiveAfter)) {
		m.Outages = 0
	}
	if !b.live || b.lost+b.lostOutside == 0 {
		m.DiskDownSince = time.Time{}
	} else if m.DiskDownSince.IsZero() {
		m.DiskDownSince = d.now
	}
	if b.live && b.lagging > 0 && m.Outages > 0 {
		d.mem.CopyingAt = d.now
	}
	byOthers := (m.Holds || b.replicas > 0) && b.live && d.mem.OthersAt.Equal(d.now) && (m.Outages == 0 || d.mem.Run == nil)
	m.Emptied = b.staying == 0 && !b.retired && (m.Emptied || byOthers)
	m.Rack, m.Holds = b.rack, b.staying > 0
	d.mem.Brokers[id] = m

	if m.Outages >= flapping && (b.live || b.replicas > 0 || d.now.Sub(m.Since) < day) {
		d.alert(AlertFlapping, "", fmt.Sprint(id), fmt.Sprintf(
			"broker %d has gone down %d times in a row; it receives nothing until it has been up for %s", id, m.Outages, span(d.probation(m.Outages))))
	}
	if m.Emptied && b.live {
		d.alert(AlertEmptied, Balance, fmt.Sprint(id), fmt.Sprintf(
			"someone has emptied broker %d, so it is left empty; mark it retired in the rules to keep it so, or give it one replica to have it filled", id))
	}
	return m
}

// onProbation reports whether a broker is up, and not for long enough since its outages.
func (d *pass) onProbation(id int32) bool {
	m := d.mem.Brokers[id]
	return !m.Down && d.before(m.Since.Add(d.probation(m.Outages)))
}

// barred lists the brokers on probation that have had at least that many outages.
func (d *pass) barred(outages int) []int32 {
	return slices.DeleteFunc(slices.Clone(d.live), func(id int32) bool { return d.mem.Brokers[id].Outages < outages || !d.onProbation(id) })
}

// unsettled says why work that is not urgent must not go on, or returns nil.
func (d *pass) unsettled() *delay {
	if len(d.others) > 0 {
		return delayf("others", "someone else is reassigning %s, such as %v", plural(len(d.others), "partition"), d.others[0])
	}
	if d.before(d.mem.LiveSince.Add(d.Settle)) {
		return delayf("brokers", "the set of live brokers has been unchanged for %s", partOf(d.now.Sub(d.mem.LiveSince), d.Settle))
	}
	for _, id := range d.live {
		b, m := d.brokers[id], d.mem.Brokers[id]
		switch {
		case b.retired || m.Outages == 0:
		case d.onProbation(id):
			return delayf("brokers", "broker %d has been back for %s", id, partOf(d.now.Sub(m.Since), d.probation(m.Outages)))
		case b.lagging > 0:
			return delayf("brokers", "broker %d is back, and has %s still to catch up", id, plural(b.lagging, "replica"))
		}
	}
	if d.before(d.mem.OthersAt.Add(d.Settle)) {
		return delayf("others", "nobody else has reassigned for %s", partOf(d.now.Sub(d.mem.OthersAt), d.Settle))
	}
	return d.outOfHours()
}

func (d *pass) outOfHours() *delay {
	var next time.Time
	for _, h := range d.Hours {
		opens, closes := h.next(d.now)
		if !d.before(opens) {
			d.before(closes)
			return nil
		}
		if next.IsZero() || opens.Before(next) {
			next = opens
		}
	}
	if next.IsZero() {
		return nil
	}
	return delayf("hours", "the next time window opens at %s", clock(next))
}
