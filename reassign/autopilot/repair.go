package autopilot

import (
	"fmt"
	"slices"

	"github.com/kmove/kmove/leader"
	"github.com/kmove/kmove/plan"
)

// repair finds the partitions that break the rules.
func (d *pass) repair() *need {
	if d.Rules.Empty() {
		return nil
	}
	problems, err := plan.Problems(d.c)
	if err != nil {
		d.alert(AlertShortfall, Repair, "rules", "the rules cannot be checked: "+err.Error())
		return nil
	}
	var broken []string
	for _, p := range problems {
		switch {
		case p.Topic != "" && !d.inScope[p.Topic]:
		case p.Kind == plan.ProblemRule:
			broken = append(broken, p.Detail)
		case p.Kind == plan.ProblemUnmeetable && len(d.v.Alerts) < maxHistory && !d.degraded:
			d.alert(AlertShortfall, Repair, "topic "+p.Topic, p.Detail)
		}
	}
	if len(broken) == 0 {
		return nil
	}
	n := &need{job: Repair, reason: "the rules are broken: " + firstOf(broken), situation: digest(d.live, d.c.Rules, d.DailyBytes)}
	// A repair also replaces offline replicas, which healing may be holding back from.
	if d.tooMuchDown() != nil || slices.ContainsFunc(d.ids, func(id int32) bool {
		_, since := d.outage(id)
		return d.brokers[id].lost > 0 && d.before(since.Add(d.HealAfter))
	}) {
		n.delay = delayf("down", "%s, but replicas are offline", n.reason)
	}
	n.plan = func() (proposal, error) {
		p, err := plan.Repair(d.c, plan.RepairOptions{Topics: d.Topics, Barred: d.barred(1), MaxDiskFill: d.ceiling(), Partial: true})
		return d.withinBudget(d.vet(p)), err
	}
	return n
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
