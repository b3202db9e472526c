package autopilot

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/kmove/kmove/leader"
	"github.com/kmove/kmove/plan"
)

// residue is the imbalance that balancing could not remove, or found not worth its
// bytes. It starts no work until it has grown, or the situation has changed.
type residue struct {
	Situation string `json:"situation"`
	// Until is set if partitions that were cooling down may have been in the way.
	Until time.Time   `json:"until,omitzero"`
	Off   []Imbalance `json:"off,omitempty"`
	// Remedies holds what a person could do about it, by subject.
	Remedies []remedy `json:"remedies,omitempty"`
}

type remedy struct {
	Subject string `json:"subject"`
	Detail  string `json:"detail"`
}

const (
	// maxRemedies bounds those that a residue keeps.
	maxRemedies = 5
	// leastGain is the unevenness that a plan must remove for each share of bytes that it
	// copies. Filling an empty broker removes between one and two.
	leastGain = 0.5
)

// balance finds an imbalance that calls for work: one of counts, or an empty broker,
// at once, and one of loads when it has lasted.
func (d *pass) balance() *need {
	c := d.averaged(false)
	all, missing := d.imbalances(c)
	d.v.Imbalance = furthest(all)
	n := &need{job: Balance, situation: d.balanceSituation()}
	if d.mem.Residue != nil && !slices.ContainsFunc(all, func(i Imbalance) bool { return math.Abs(i.Off) > d.Tolerance }) && missing == "" && !d.running {
		d.mem.Residue = nil
	}
	d.residueAlerts()
	if n.delay = d.lacksFigures(missing); n.delay != nil {
		return n
	}
	large := d.large(all, n.situation)
	recent := d.trackUneven(slices.DeleteFunc(slices.Clone(large), Imbalance.counted), n.situation)
	empty := slices.DeleteFunc(slices.Clone(large), func(i Imbalance) bool { return i.Broker == wholeCluster || d.brokers[i.Broker].staying > 0 })
	counted := slices.DeleteFunc(slices.Clone(large), func(i Imbalance) bool { return !i.counted() })
	var lasting, ofCounts bool
	switch {
	case d.mem.Correcting && math.Abs(worst(all).Off) > d.Tolerance:
		n.reason = fmt.Sprintf("balancing has not reached its target of %s: %v", percent(d.Tolerance), worst(all))
	case len(empty) > 0:
		n.reason = fmt.Sprintf("broker %d is empty", empty[0].Broker)
	case len(counted) > 0:
		n.reason, ofCounts = worst(counted).String(), true
	case len(recent) > 0:
		lasted := d.now.Sub(d.mem.UnevenSince)
		n.reason, lasting = fmt.Sprintf("%v, and has been for %s", worst(recent), span(lasted)), true
		if d.before(d.mem.UnevenSince.Add(d.Patience)) {
			n.delay = delayf("patience", "%v, and has been for %s", worst(recent), partOf(lasted, d.Patience))
		} else if s := d.mem.Loads; worst(recent).Of != plan.ByBytes.String() && s.Count < samplesPerSmoothing {
			n.delay = delayf("patience", "%v, but the average has only %d of %d samples", worst(recent), s.Count, samplesPerSmoothing)
		}
	default:
		d.mem.Correcting = d.mem.Correcting && d.running
		return nil
	}
	if n.delay == nil && len(empty) == 0 && d.before(d.mem.OthersAt.Add(d.Patience)) && len(d.others) == 0 {
		n.delay = delayf("others", "%s, but someone else may not have finished: nobody has reassigned for %s", n.reason, partOf(d.now.Sub(d.mem.OthersAt), d.Patience))
	}
	n.delay = cmp.Or(d.outageDelay(n.reason), n.delay)
	n.plan = func() (proposal, error) {
		if lasting {
			c, large = d.averaged(true), recent
		}
		p, err := d.planBalance(c, large, n.situation)
		helps := slices.DeleteFunc(p.helps, func(i Imbalance) bool { return !i.counted() })
		if p.recent = lasting; ofCounts && len(helps) > 0 {
			n.reason = worst(helps).String() // the worst of all may be one that no plan can change
		}
		return p, err
	}
	return n
}

func (d *pass) balanceSituation() string {
	var brokers []string
	for _, b := range d.c.Brokers {
		if !b.Offline && !d.brokers[b.ID].retired {
			brokers = append(brokers, fmt.Sprint(b.ID, b.Rack, b.Cordoned, b.Capacity()))
		}
	}
	return digest(brokers, d.Rules, d.Topics, d.Balance, d.Tolerance, d.DailyBytes)
}

// lacksFigures says why balancing must wait for its figures, or returns nil. It
// never goes by the other aims alone, which could pile the unseen load on one broker.
func (d *pass) lacksFigures(missing string) *delay {
	switch {
	case d.mem.LoadError != "":
		missing = "the load source cannot be read: " + d.mem.LoadError
	case d.NeedsLoad() && (d.mem.Loads.Count == 0 || !d.before(d.mem.Loads.At.Add(max(d.Smoothing, 2*d.Settle)))):
		return delayf("unmeasured", "the load is measured once no replica has been copying or offline for %s", span(d.Settle))
	case missing == "":
		return nil
	}
	why := delayf("no-load", "balancing waits, since %s", missing)
	if !slices.Contains(d.Off, Balance) {
		d.alert(AlertNoLoad, Balance, "", why.reason)
	}
	return why
}

// large returns the imbalances beyond the trigger. One in the residue must also have
// grown by the gap between the trigger and the tolerance.
func (d *pass) large(all []Imbalance, situation string) []Imbalance {
	var accepted []Imbalance
	if r := d.mem.Residue; r != nil && r.Situation == situation && (r.Until.IsZero() || d.before(r.Until)) {
		accepted = r.Off
	}
	return slices.DeleteFunc(slices.Clone(all), func(i Imbalance) bool {
		empty := i.Off < 0 && d.brokers[i.Broker].staying == 0
		return math.Abs(i.Off) <= d.Trigger && !empty || slices.ContainsFunc(accepted, func(a Imbalance) bool {
			return a.Of == i.Of && a.Broker == i.Broker && a.Off*i.Off > 0 && math.Abs(i.Off) <= math.Abs(a.Off)+d.Trigger-d.Tolerance
		})
	})
}

// trackUneven times an imbalance of the smoothed loads, and returns what is large in the
// means since it began, which follow a lasting rise in full. The time starts again unless
// most single samples are uneven too, since a spike can keep any mean up for hours.
func (d *pass) trackUneven(smoothed []Imbalance, situation string) []Imbalance {
	recent := smoothed
	if len(smoothed) > 0 && !d.mem.UnevenSince.IsZero() {
		all, _ := d.imbalances(d.averaged(true))
		recent = slices.DeleteFunc(d.large(all, situation), Imbalance.counted)
		if d.o.Measured || d.sampled && !d.NeedsLoad() {
			all, _ = d.imbalances(d.c)
			if d.mem.Votes++; len(slices.DeleteFunc(d.large(all, situation), Imbalance.counted)) == 0 {
				d.mem.Votes -= 3
			}
		}
	}
	outvoted := d.mem.Votes < -2 || d.mem.Votes < 0 && !d.now.Before(d.mem.UnevenSince.Add(d.Patience))
	switch {
	case len(smoothed) == 0 || d.running:
		d.mem.UnevenSince = time.Time{}
		return nil
	case len(recent) == 0 || outvoted || d.mem.UnevenSince.IsZero():
		d.mem.UnevenSince, d.mem.Votes, d.mem.Sizes.Recent, d.mem.Loads.Recent = d.now, 0, 0, 0
		return smoothed
	}
	return recent
}

func (d *pass) residueAlerts() {
	if d.mem.Residue == nil {
		return
	}
	for _, r := range d.mem.Residue.Remedies {
		if _, listed := d.raised[alertKey(AlertShortfall, Balance, r.Subject)]; !listed {
			d.alert(AlertShortfall, Balance, r.Subject, r.Detail)
		}
	}
}

// restReason says how even the brokers are, and never hides a replica that is not in sync.
func (d *pass) restReason() string {
	var offline, lagging int
	for _, b := range d.brokers {
		offline, lagging = offline+b.lostOutside, lagging+b.lagging
	}
	reason := d.evenness()
	if offline > 0 {
		reason = fmt.Sprintf("other topics have %s offline; %s", plural(offline, "replica"), reason)
	}
	if lagging > 0 {
		reason = fmt.Sprintf("Kafka has %s to bring back in sync; %s", plural(lagging, "replica"), reason)
	}
	return reason
}

func (d *pass) evenness() string {
	w := worst(d.v.Imbalance)
	switch {
	case w.Off == 0:
		return "the brokers are even"
	case math.Abs(w.Off) > d.Trigger && d.mem.Residue != nil && d.mem.Residue.Until.After(d.now):
		return fmt.Sprintf("%v, and no plan is worth its bytes while partitions that were moved cool down, until %s", w, clock(d.mem.Residue.Until))
	case math.Abs(w.Off) > d.Trigger:
		return fmt.Sprintf("%v, and no plan that would change that is worth its bytes", w)
	}
	return fmt.Sprintf("at worst %v, and balancing starts beyond %s", w, percent(d.Trigger))
}

// holdStill makes planners count p where it is and leave it there, as they do with
// a partition that has no leader to copy from.
func holdStill(p *plan.Partition) { p.Leader, p.ISR = plan.Known(plan.NoLeader), []int32{} }

// movable returns c as the planners should see it: partitions that are cooling down,
// are out of sync or lack figures stay. until is when the last of those may move. For
// changes of leader, only what someone else has moved needs to cool down.
func (d *pass) movable(c plan.Cluster, forLeaders bool) (_ plan.Cluster, until time.Time) {
	c.Partitions = slices.Clone(c.Partitions)
	resources := d.Balance.Resources()
	for i := range c.Partitions {
		p := &c.Partitions[i]
		var free time.Time
		if r := &d.rows[i]; !forLeaders || r.byOthers {
			free = r.cooledAt(d.CoolDown)
		}
		if !p.Size.Known || slices.ContainsFunc(p.Replicas, func(id int32) bool { return !p.InSync(id) }) ||
			slices.ContainsFunc(resources, func(r plan.Resource) bool { return !r.Leader(p, len(p.Replicas)).Known }) {
			free = d.now.Add(d.CoolDown)
		}
		if free.After(d.now) {
			if holdStill(p); free.After(until) {
				until = free
			}
		}
		p.Size.Known, p.Traffic.Known, p.Egress.Known, p.CPU.Known, p.FollowerCPU.Known = true, true, true, true, true
	}
	return c, until
}

// planBalance returns the cheapest plan that will do. Changes of leader are taken if
// they are enough, and copies only if they are worth their bytes.
func (d *pass) planBalance(c plan.Cluster, large []Imbalance, situation string) (proposal, error) {
	movable, until := d.movable(c, false)
	before, _ := d.imbalances(c)
	best := proposal{residue: &residue{Situation: situation, Until: until, Off: d.beyondTolerance(before)}}
	// try makes p the best plan if it is worth it.
	try := func(p plan.Plan) (worthIt bool) {
		out := d.withinBudget(d.vet(d.fromPresent(p)))
		out.plan = d.without(out.plan, warned(out.plan, plan.WarnDiskFill, plan.WarnRackSpread))
		out.overBudget = out.overBudget || slices.ContainsFunc(p.Shortfalls, func(s plan.Shortfall) bool { return s.Cause == plan.CauseBudget })
		after, _ := d.imbalances(c.After(out.plan))
		shares := float64(out.plan.Cost().Bytes) * float64(len(d.live)) / float64(max(d.stored, 1))
		gain := d.unevenness(before) - d.unevenness(after)
		// A plan that only polishes other brokers does not answer what called for it.
		answers := out.overBudget && shares > 0 || d.unevenness(among(before, large))-d.unevenness(among(after, large)) >= d.Tolerance/2
		if best.overBudget = best.overBudget || out.overBudget; gain <= leastGain*shares || !answers {
			return false
		}
		out.residue = &residue{Situation: situation, Until: until, Off: d.beyondTolerance(after)}
		out.helps = slices.DeleteFunc(slices.Clone(large), func(i Imbalance) bool {
			return d.unevenness(among(after, []Imbalance{i})) >= d.unevenness([]Imbalance{i})
		})
		best = out
		return true
	}

	p, err := d.thenLeaders(c, plan.Plan{})
	if err != nil || try(p) && d.leadersSuffice(best.residue.Off, large) {
		return best, err
	}
	var remedies []remedy
	// Where serving every aim costs too much, those that are far off may still be worth serving.
	for _, aims := range slices.Compact([]plan.Aim{d.Balance, cmp.Or(aimsOf(large), d.Balance)}) {
		p, err := plan.Generate(movable, plan.Options{
			Topics: d.Topics, Balance: aims, Tolerance: d.Tolerance, Barred: d.barred(1), Budget: plan.Budget{Bytes: plan.Known(d.bytesLeft())},
		})
		if err == nil && !until.IsZero() { // it could not reorder what was held still
			p, err = d.thenLeaders(c, p)
		}
		if err != nil {
			return proposal{}, err
		}
		if remedies = append(remedies, remediesIn(p)...); try(p) {
			break
		}
	}
	slices.SortStableFunc(remedies, func(a, b remedy) int { return cmp.Compare(a.Subject, b.Subject) })
	remedies = slices.CompactFunc(remedies, func(a, b remedy) bool { return a.Subject == b.Subject })
	if math.Abs(worst(best.residue.Off).Off) > d.Trigger {
		best.residue.Remedies = remedies[:min(len(remedies), maxRemedies)]
	}
	return best, nil
}

// thenLeaders returns p followed by the changes of leader that even out the rest.
func (d *pass) thenLeaders(c plan.Cluster, p plan.Plan) (plan.Plan, error) {
	aims := cmp.Or(d.Balance&leaderLoads, d.Balance&plan.ByCount)
	if aims == 0 {
		return p, nil
	}
	c, _ = d.movable(c, true)
	q, err := leader.Rebalance(c.After(p), leader.Options{Topics: d.Topics, Balance: aims, Tolerance: d.Tolerance})
	if err != nil {
		return p, err
	}
	q.Shortfalls = nil // what leaders alone cannot do is no news
	return p.Then(q)
}

// among returns those of all that are about the same things as some, or all if some is empty.
func among(all, some []Imbalance) []Imbalance {
	return slices.DeleteFunc(slices.Clone(all), func(i Imbalance) bool {
		return len(some) > 0 && !slices.ContainsFunc(some, func(s Imbalance) bool { return s.Of == i.Of && s.Broker == i.Broker })
	})
}

func (d *pass) beyondTolerance(all []Imbalance) []Imbalance {
	return slices.DeleteFunc(slices.Clone(all), func(i Imbalance) bool { return math.Abs(i.Off) <= d.Tolerance })
}

// leadersSuffice reports whether all that was far off is left at most halfway from the tolerance to the trigger.
func (d *pass) leadersSuffice(left, large []Imbalance) bool {
	return !slices.ContainsFunc(left, func(i Imbalance) bool {
		return math.Abs(i.Off) > (d.Tolerance+d.Trigger)/2 && slices.ContainsFunc(large, func(l Imbalance) bool { return l.Of == i.Of })
	}) && len(large) > 0
}

// fromPresent returns p with changes that start from the partitions as they are, and
// not as they were shown to the planner.
func (d *pass) fromPresent(p plan.Plan) plan.Plan {
	out := plan.Plan{MaxDiskFill: d.Rules.MaxDiskFill}
	for _, ch := range p.Changes {
		present := d.partition(ch.ID()).Change(ch.To, ch.Reason)
		present.Elect, present.Priority = ch.Elect, ch.Priority
		out.Changes = append(out.Changes, present)
	}
	return out
}

func aimsOf(imbalances []Imbalance) (aims plan.Aim) {
	for _, i := range imbalances {
		var aim plan.Aim
		if aim.UnmarshalText([]byte(i.Of)) == nil { // "leaders" is no aim of its own
			aims |= aim
		}
	}
	return aims
}

// remediesIn returns the shortfalls that only a person can remove.
func remediesIn(p plan.Plan) (out []remedy) {
	for _, s := range p.Shortfalls {
		switch {
		case s.Cause == plan.CauseTooLarge && s.Partition.Known:
			out = append(out, remedy{plan.PartitionID{Topic: s.Topic, Partition: s.Partition.Value}.String(), clipped(s.Detail)})
		case s.Cause == plan.CauseCapacity || s.Cause == plan.CauseDiskFull || s.Cause == plan.CauseRack:
			out = append(out, remedy{string(s.Cause), clipped(s.Detail)})
		}
	}
	return out
}
