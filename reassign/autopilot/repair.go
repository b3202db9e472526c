package autopilot

import (
	"fmt"
	"slices"

	"github.com/kmove/kmove/leader"
	"github.com/kmove/kmove/plan"
)

// repair finds the partitions that break the rules, and then those that could use more
// racks. Healing leaves such partitions when it has to do without a rack.
func (d *pass) repair() *need {
	if d.Rules.Empty() && !d.unevenOverRacks() {
		return nil
	}
	problems, err := plan.Problems(d.c)
	if err != nil {
		d.alert(AlertShortfall, Repair, "rules", "the rules cannot be checked: "+err.Error())
		return nil
	}
	var broken, crowded []plan.Problem
	for _, p := range problems {
		switch {
		case p.Topic != "" && !d.inScope[p.Topic]:
		case p.Kind == plan.ProblemRule:
			broken = append(broken, p)
		case p.Kind == plan.ProblemRack && p.Partition.Known:
			// Someone who has just put it there is given the cool-down to finish.
			if i, _ := d.index(placeOf(p)); !d.rows[i].byOthers || !d.before(d.rows[i].cooledAt(d.CoolDown)) {
				crowded = append(crowded, p)
			}
		case p.Kind == plan.ProblemUnmeetable && len(d.v.Alerts) < maxHistory && !d.degraded:
			d.alert(AlertShortfall, Repair, "topic "+p.Topic, p.Detail)
		}
	}
	n := &need{job: Repair, situation: digest(d.live, d.c.Rules, d.DailyBytes)}
	switch {
	case len(broken) > 0:
		n.reason = "the rules are broken: " + firstOf(broken)
	case len(crowded) > 0:
		n.reason = fmt.Sprintf("%s could use more racks, such as %v", plural(len(crowded), "partition"), placeOf(crowded[0]))
	default:
		return nil
	}
	// A repair also replaces offline replicas, which healing may be holding back from.
	if d.tooMuchDown() != nil || slices.ContainsFunc(d.ids, func(id int32) bool {
		_, since := d.outage(id)
		return d.brokers[id].lost > 0 && d.before(since.Add(d.HealAfter))
	}) {
		n.delay = delayf("down", "%s, but replicas are offline", n.reason)
	}
	n.plan = func() (p proposal, err error) {
		if len(broken) > 0 {
			p, err = d.planRepair()
		}
		// A rule that cannot be met must not keep the racks from being mended.
		if err == nil && p.plan.Empty() && !p.overBudget && len(crowded) > 0 {
			if spread, err := d.planSpread(crowded); len(broken) == 0 || err == nil && !spread.plan.Empty() {
				return spread, err
			}
		}
		return p, err
	}
	return n
}

func placeOf(p plan.Problem) plan.PartitionID {
	return plan.PartitionID{Topic: p.Topic, Partition: p.Partition.Value}
}

// unevenOverRacks reports whether any partition has two replicas more in one rack than in
// another that is up. It spares most clusters the full search for problems at each pass.
func (d *pass) unevenOverRacks() bool {
	racks, rackOf := map[string]int{}, map[int32]int{}
	for _, id := range d.live {
		if b := d.brokers[id]; !b.retired {
			if _, seen := racks[b.rack]; !seen {
				racks[b.rack] = len(racks)
			}
			rackOf[id] = racks[b.rack]
		}
	}
	held := make([]int, len(racks))
	for i := 0; len(racks) > 1 && i < len(d.c.Partitions); i++ {
		clear(held)
		for _, id := range target(&d.c.Partitions[i]) {
			if rack, ok := rackOf[id]; ok {
				held[rack]++
			}
		}
		if slices.Max(held) >= slices.Min(held)+2 {
			return true
		}
	}
	return false
}

func (d *pass) planRepair() (proposal, error) {
	p, err := plan.Repair(d.c, plan.RepairOptions{Topics: d.Topics, Barred: d.barred(1), MaxDiskFill: d.ceiling(), Partial: true})
	return d.withinBudget(d.vet(p)), err
}

// planSpread moves the crowded partitions, and no others, onto more racks.
func (d *pass) planSpread(crowded []plan.Problem) (proposal, error) {
	c := d.c
	c.Partitions = slices.Clone(c.Partitions)
	for i := range c.Partitions {
		holdStill(&c.Partitions[i])
	}
	for _, p := range crowded {
		i, _ := d.index(placeOf(p))
		c.Partitions[i] = d.c.Partitions[i]
	}
	p, err := plan.Generate(c, plan.Options{Topics: d.Topics, Balance: plan.ByCount, Barred: d.barred(1), MaxDiskFill: d.ceiling()})
	p.Changes = slices.DeleteFunc(p.Changes, func(ch plan.Change) bool { return d.rackPairs(ch.To) >= d.rackPairs(ch.From) })
	out := d.withinBudget(d.vet(p))
	out.shortfall = "no broker in the other racks can take their replicas now; add disks or brokers there"
	return out, err
}

// rackPairs counts the pairs of replicas that share a rack.
func (d *pass) rackPairs(p plan.Placement) (pairs int) {
	for i, a := range p.Replicas {
		for _, b := range p.Replicas[:i] {
			if d.brokers[a].rack == d.brokers[b].rack {
				pairs++
			}
		}
	}
	return pairs
}

// elect finds the partitions whose preferred leader is in sync and does not lead,
// as after a restart where Kafka's own leader balancing is off.
func (d *pass) elect() *need {
	count := 0
	for i := range d.c.Partitions {
		p := &d.c.Partitions[i]
		if first := p.Replicas[0]; p.CurrentLeader() != first && p.InSync(first) && !d.lost(p, first) && !p.Moving() && d.inScope[p.Topic] {
			count++
		}
	}
	if count == 0 {
		return nil
	}
	n := &need{job: Elect, reason: fmt.Sprintf("the preferred leader does not lead %s", plural(count, "partition")), situation: digest(d.live, d.c.Rules)}
	n.plan = func() (proposal, error) {
		p, err := leader.Elect(d.c, leader.ElectOptions{Topics: d.Topics})
		return d.vet(p), err
	}
	return n
}
