package autopilot

import (
	"fmt"
	"slices"
	"time"

	"github.com/kmove/kmove/plan"
)

// heal finds the replicas that have been offline for too long, and the healing
// copies that a broker's return has made needless.
func (d *pass) heal() *need {
	if len(d.leaderless) > 0 {
		d.alert(AlertLeaderless, Heal, "", fmt.Sprintf(
			"there is no leader for %s, such as %v; bring a replica back, or accept the loss of records with 'kmove plan unclean-election'",
			plural(len(d.leaderless), "partition"), d.leaderless[0]))
	}
	var overdue, returned []int32
	var reasons []string
	var pending *delay
	for _, id := range d.ids {
		b := d.brokers[id]
		what, since := d.outage(id)
		if b.lostOutside > 0 && !d.before(since.Add(d.HealAfter)) {
			d.alert(AlertShortfall, Heal, fmt.Sprint(id), fmt.Sprintf(
				"%s is down with %s of topics that the autopilot does not look after; heal those with 'kmove plan heal'", what, plural(b.lostOutside, "replica")))
		}
		if b.lost == 0 {
			continue
		}
		if !d.before(since.Add(d.HealAfter)) {
			overdue = append(overdue, id)
			reasons = append(reasons, fmt.Sprintf("%s has been down for %s, with %s", what, span(d.now.Sub(since)), plural(b.lost, "replica")))
		} else if pending == nil {
			pending = delayf("down", "%s has been down %s", what, partOf(d.now.Sub(since), d.HealAfter))
		}
	}
	if held := d.tooMuchDown(); held != nil {
		d.alert(AlertTooMuchDown, Heal, "", held.reason)
		return &need{job: Heal, delay: held}
	}
	healing := d.running && d.mem.Run.Job == Heal
	if healing {
		// One that flaps is replaced all the same, or each outage would start the same copies again.
		returned = slices.DeleteFunc(slices.Clone(d.mem.Run.Healing), func(id int32) bool {
			return !slices.Contains(d.live, id) || d.brokers[id].lost > 0 || d.mem.Brokers[id].Outages >= flapping
		})
	}
	needless := d.needless(returned)
	if len(needless) > 0 || len(returned) > 0 && len(reasons) == 0 {
		reasons = slices.Insert(reasons, 0, brokerList(returned)+" came back, so some of the copies are needless")
	}
	if len(reasons) == 0 {
		if pending == nil {
			return nil
		}
		return &need{job: Heal, delay: pending}
	}
	n := &need{job: Heal, reason: firstOf(reasons), situation: digest(overdue, d.live, d.c.Rules, needless, d.outsideRun)}
	n.revises = healing && n.situation != d.mem.Run.Situation
	n.plan = func() (proposal, error) { return d.planHeal(slices.Concat(overdue, returned)) }
	return n
}

// outage says what of a broker is down, and since when.
func (d *pass) outage(id int32) (string, time.Time) {
	if m := d.mem.Brokers[id]; m.Down {
		return fmt.Sprint("broker ", id), m.Since
	}
	return fmt.Sprint("a disk of broker ", id), d.mem.Brokers[id].DiskDownSince
}

// needless lists the run's copies whose old replicas are back and in sync.
func (d *pass) needless(returned []int32) (ids []plan.PartitionID) {
	for i := 0; len(returned) > 0 && i < len(d.c.Partitions); i++ {
		p := &d.c.Partitions[i]
		if len(p.Removing) > 0 && d.own(p) && !slices.ContainsFunc(p.Removing, func(id int32) bool { return !slices.Contains(returned, id) || !p.InSync(id) }) {
			ids = append(ids, p.ID())
		}
	}
	return ids
}

// planHeal spares the brokers that were down a moment ago, unless that makes the
// plan worse. Those that flap are spared in any case.
func (d *pass) planHeal(brokers []int32) (proposal, error) {
	opts := plan.HealOptions{Brokers: brokers, Topics: d.Topics, Barred: d.barred(1), Redirect: true}
	p, err := plan.Heal(d.c, opts)
	if fewer := d.barred(flapping); len(fewer) < len(opts.Barred) && (err != nil || len(p.Shortfalls)+len(p.Warnings) > 0) {
		opts.Barred = fewer
		if q, qErr := plan.Heal(d.c, opts); err != nil || qErr == nil && len(q.Shortfalls)+len(q.Warnings) < len(p.Shortfalls)+len(p.Warnings) {
			p, err = q, qErr
		}
	}
	out := d.vet(p)
	out.healing = brokers
	return out, err
}

// tooMuchDown says why healing holds back, or returns nil. So many brokers are more
// likely cut off than dead, and their replicas could overwhelm the rest. Retired
// brokers do not count, which is how a person says that they are gone for good.
func (d *pass) tooMuchDown() *delay {
	const remedy = "nothing is healed; if they are gone for good, mark them retired in the rules"
	var down []int32
	liveRacks := map[string]bool{}
	for _, id := range d.ids {
		if b := d.brokers[id]; b.live {
			liveRacks[b.rack] = true
		} else if !b.retired && b.replicas > 0 {
			down = append(down, id)
		}
	}
	for _, id := range down {
		rack := d.brokers[id].rack
		// A broker that has been healed still counts, unless it went down long before this one.
		gone := slices.DeleteFunc(slices.Clone(d.ids), func(other int32) bool {
			b := d.brokers[other]
			return b.rack != rack || b.retired || b.replicas == 0 && d.mem.Brokers[id].Since.Sub(d.mem.Brokers[other].Since) > day/2
		})
		switch {
		case liveRacks[rack] || len(gone) < 2:
		case rack == "":
			return delayf("too-much", "%s are down and may be a whole rack, so %s", brokerList(gone), remedy)
		default:
			return delayf("too-much", "the whole of rack %q is down (%s), so %s", rack, brokerList(gone), remedy)
		}
	}
	if all := len(down) + len(d.live); len(down) > 1 && float64(len(down))/float64(all) > d.MaxDown {
		return delayf("too-much", "%d of %d brokers are down (%s), which is more than %s, so %s", len(down), all, brokerList(down), percent(d.MaxDown), remedy)
	}
	return nil
}

// outageDelay says why a job must wait for offline replicas, or returns nil.
func (d *pass) outageDelay(reason string) *delay {
	if !d.degraded {
		return nil
	}
	return delayf("down", "%s, but replicas are offline", reason)
}
