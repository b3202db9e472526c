package autopilot

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/kmove/kmove/plan"
	"github.com/kmove/kmove/reassign"
)

// planDigest names a plan by its targets, which the executor never rewrites.
func planDigest(p plan.Plan) string {
	var sum uint64
	for _, ch := range p.Changes {
		sum += uint64(hashSet(ch.To.Replicas)) * uint64(ch.Partition+1)
	}
	return digest(len(p.Changes), p.Topics(), sum)
}

// findRun matches the journal's run with the one in memory. An unfinished run that
// the memory lacks is adopted, unless another process is at work on it.
func (d *pass) findRun() {
	seen := d.o.Run
	if seen == nil || d.mem.Run == nil && seen.Status.Ended {
		return
	}
	if id := planDigest(seen.Plan); d.mem.Run == nil || d.mem.Run.Plan != id {
		if seen.Status.Ended || seen.Busy {
			return
		}
		adopted := &runMemory{Began: d.now, Plan: id, Bytes: seen.Plan.Cost().Bytes}
		if d.mem.Run != nil {
			adopted.Earlier = d.mem.Run.Earlier
		}
		d.mem.Run = adopted
		d.tell(Decision{Action: ActionWork, Reason: "the journal holds an unfinished run, which is carried on"})
	}
	d.running, d.owned = !seen.Status.Ended, make(map[plan.PartitionID][]int32, len(seen.Plan.Changes))
	for _, ch := range seen.Plan.Changes {
		d.owned[ch.ID()] = ch.To.Replicas
	}
	for _, m := range seen.Status.Moves {
		d.owned[m.Partition] = nil // it may be on its way to the target of an earlier plan
	}
}

// own reports whether the run accounts for where p is going.
func (d *pass) own(p *plan.Partition) bool {
	to, ok := d.owned[p.ID()]
	return ok && (to == nil || !p.Moving() || hashSet(to) == hashSet(target(p)))
}

// spentByRun returns what the run has copied or is copying. It goes by the sizes in
// its plans, or by the present ones if the partitions have grown.
func (d *pass) spentByRun() plan.Bytes {
	if d.mem.Run == nil {
		return 0
	}
	sum := d.mem.Run.Earlier
	if d.owned == nil { // its plan never reached the journal
		return sum
	}
	gaveUp := map[plan.PartitionID]bool{}
	for _, m := range d.o.Run.Status.Moves {
		gaveUp[m.Partition] = m.GaveUp
	}
	var planned, present, wasted plan.Bytes
	for _, ch := range d.o.Run.Plan.Changes {
		if p := d.partition(ch.ID()); p != nil && hashSet(target(p)) == hashSet(ch.To.Replicas) {
			planned, present = planned+ch.Cost().Bytes, present+d.presentCost(ch)
		} else if gaveUp[ch.ID()] {
			wasted += ch.Cost().Bytes
		}
	}
	return sum + max(planned, present) + min(wasted, d.o.Run.Status.BytesCopied)
}

// presentCost returns what a change copies at the size that its partition has now.
func (d *pass) presentCost(ch plan.Change) plan.Bytes {
	if p := d.partition(ch.ID()); p != nil && p.Size.Known {
		ch.Size = p.Size
	}
	return ch.Cost().Bytes
}

// outgrown says why the running plan no longer fits the budget, or returns nil. It may
// exceed it by a tenth, or every plan that fills the budget would be stopped as its logs grow.
func (d *pass) outgrown() *delay {
	var cost plan.Bytes
	for _, ch := range d.o.Run.Plan.Changes {
		cost += d.presentCost(ch)
	}
	b := d.budget()
	if left := b.Limit - (b.Used - d.mem.Run.Bytes); cost > 0 && cost-left > b.Limit/10 {
		return delayf("budget", "at the partitions' present sizes the plan copies %v, and the daily budget has %v for it", cost, max(left, 0))
	}
	return nil
}

func (d *pass) index(id plan.PartitionID) (int, bool) {
	return slices.BinarySearchFunc(d.rows, id, func(r row, id plan.PartitionID) int { return r.id.Compare(id) })
}

func (d *pass) partition(id plan.PartitionID) *plan.Partition {
	if i, ok := d.index(id); ok {
		return &d.c.Partitions[i]
	}
	return nil
}

// endRun closes the books of a run that has ended. Its bytes count for a day from
// its end, so that no 24 hours hold more than the budget however slowly it copied.
func (d *pass) endRun() {
	d.mem.Spent = slices.DeleteFunc(slices.Clone(d.mem.Spent), func(s spending) bool { return !d.before(s.At.Add(day)) })
	run := d.mem.Run
	if run == nil || d.running {
		return
	}
	for i := range d.rows {
		if r := &d.rows[i]; int64(r.moved) >= run.Began.Unix() && !r.byOthers {
			r.moved = uint32(d.now.Unix()) // its partitions cool down together, so that one later plan will do
		}
	}
	if bytes := d.spentByRun(); bytes > 0 {
		d.mem.CopyingAt = d.now
		if last := len(d.mem.Spent) - 1; last >= 0 && d.mem.Spent[last].At.Truncate(time.Hour).Equal(d.now.Truncate(time.Hour)) {
			bytes, d.mem.Spent = bytes+d.mem.Spent[last].Bytes, d.mem.Spent[:last]
		}
		d.mem.Spent = append(d.mem.Spent, spending{d.now, bytes})
	}
	d.mem.Run = nil
	d.mem.Revision++
	if d.owned == nil {
		return
	}
	for _, m := range d.o.Run.Status.Moves {
		if i, ok := d.index(m.Partition); ok && m.GaveUp {
			d.rows[i].moved = 0 // it is back where it was, and the back-off paces the next try
		}
	}
	switch {
	case d.o.Run.Error != "" && !run.Stopping:
		d.v.News = d.mem.fail(d.Settings, d.v.News, run.Job, run.Situation, "the plan failed: "+d.o.Run.Error, d.now)
	default:
		d.tell(Decision{Action: ActionDone, Job: run.Job, Reason: d.o.Run.Status.String()})
		if delete(d.mem.Retries, run.Job); run.Whole {
			d.mem.Correcting = false
		}
	}
}

// leftOnTopics lists the configs of topics that a run has ended without putting back.
func (d *pass) leftOnTopics() []reassign.Setting {
	if d.o.Run == nil || !d.o.Run.Status.Ended {
		return nil
	}
	return slices.DeleteFunc(slices.Clone(d.o.Run.Status.Owed), func(s reassign.Setting) bool { return s.Topic == "" })
}

func (d *pass) reportOwed() {
	if owed := d.leftOnTopics(); len(owed) > 0 {
		d.alert(AlertFailing, "", "owed", fmt.Sprintf(
			"the last run could not put back %s, such as %s of topic %q; either a move cannot end or the topic refuses configs, and the autopilot keeps trying",
			plural(len(owed), "topic config"), owed[0].Key, owed[0].Topic))
	}
}

// budget returns the daily budget as it stands.
func (d *pass) budget() Budget {
	b := Budget{Limit: d.DailyBytes.Or(max(d.stored/3*2, plan.GiB))}
	for _, s := range d.mem.Spent {
		b.Used += s.Bytes
	}
	if run := d.mem.Run; run != nil {
		b.Used += run.Earlier + run.Bytes
	}
	return b
}

// bytesLeft returns what a plan may copy, which takes the place of any that is running.
func (d *pass) bytesLeft() plan.Bytes {
	b := d.budget()
	if run := d.mem.Run; run != nil {
		b.Used += d.spentByRun() - run.Earlier - run.Bytes
	}
	return max(b.Limit-b.Used, 0)
}

// pause returns how long a job waits after that many tries in a row came to nothing.
func (s Settings) pause(job Job, tries int) time.Duration {
	longest := max(day/2, s.Settle)
	if job.urgent() {
		longest = 6 * s.Settle
	}
	return min(s.Settle<<min(max(tries, 1)-1, 8), longest)
}

func (r retry) delay() *delay {
	if r.Failed {
		return delayf("failed", "%s; the next try is at %s", r.Reason, clock(r.Until))
	}
	return delayf("retry", "%s", r.Reason)
}

// fail backs a job off, and returns news with the failure.
func (m *memory) fail(s Settings, news []Decision, job Job, situation, reason string, now time.Time) []Decision {
	r := retry{Situation: situation, Reason: clipped(reason), Failures: m.Retries[job].Failures + 1, Failed: true}
	if r.Until = now.Add(s.pause(job, r.Failures)); r.Failures > 1 {
		r.Alert = AlertFailing
	}
	if job != "" {
		m.Retries[job] = r
	}
	m.Last = lastKey(ActionWait, job, "failed")
	return m.record(news, Decision{Time: now, Action: ActionFail, Job: job, Reason: fmt.Sprintf(
		"%s in a row; backing off for %s: %s", plural(r.Failures, "failure"), span(r.Until.Sub(now)), reason)})
}

// nothingToRun notes that planning for a need gave nothing, and returns why it waits.
func (d *pass) nothingToRun(n *need, p proposal, err error) *delay {
	switch {
	case n.revises && err == nil:
		revised := *d.mem.Run
		revised.Situation = n.situation
		d.mem.Run = &revised
		return nil
	case err == nil && p.residue != nil && !p.overBudget:
		d.mem.Correcting, d.mem.UnevenSince, d.mem.Residue = false, time.Time{}, p.residue
		d.residueAlerts()
		return nil
	}
	r := retry{Situation: n.situation, Until: d.now.Add(d.pause(n.job, 4)), Failures: d.mem.Retries[n.job].Failures, Alert: AlertShortfall}
	switch b := d.budget(); {
	case err != nil:
		r.Reason = fmt.Sprintf("%s, but it cannot be planned: %v", n.reason, err)
	case p.overBudget && len(d.mem.Spent) > 0 && b.Limit > 0:
		r.Until, r.Alert = d.mem.Spent[0].At.Add(day), ""
		r.Reason = fmt.Sprintf("%s, but %v of the daily %v is used; more is free at %s", n.reason, b.Used, b.Limit, clock(r.Until))
	case p.overBudget:
		r.Reason = fmt.Sprintf("%s, but no copy that would help fits the daily budget of %v; raise it", n.reason, b.Limit)
	default:
		r.Reason = fmt.Sprintf("%s, but %s", n.reason, cmp.Or(p.shortfall, "no plan can change that"))
	}
	r.Reason = clipped(r.Reason)
	if d.mem.Retries[n.job] = r; r.Alert != "" {
		d.alert(r.Alert, n.job, "", r.Reason)
	}
	d.before(r.Until)
	return r.delay()
}

// Accepted returns the verdict once its plan is to run. Store its State before
// handing the plan to the executor, so that a crash cannot lose what it spends.
func (v Verdict) Accepted() Verdict {
	m, p := v.State.clone(), v.proposal
	run := &runMemory{
		Job: v.Job, Began: v.Time, Plan: planDigest(v.Plan), Situation: p.situation, Bytes: v.Bytes, Earlier: p.earlier,
		Healing: p.healing, Whole: p.residue != nil && !p.overBudget, Stopping: v.Action == ActionStop,
	}
	if m.Run != nil {
		if run.Began = m.Run.Began; run.Stopping {
			run.Healing = m.Run.Healing
		}
	}
	if v.Job == Balance && v.Action == ActionStart {
		m.Correcting, m.UnevenSince, m.Residue = true, time.Time{}, p.residue
		if p.recent {
			// The older samples describe a load that is gone, and would call for undoing this plan.
			v.State.rows = slices.Clone(v.State.rows)
			for i := range v.State.rows {
				v.State.rows[i].smooth = v.State.rows[i].recent
			}
		}
	}
	m.Run = run
	m.Revision++
	v.News = m.record(v.News, v.Decision)
	v.State.memory = m
	return v
}

// Failed returns the verdict for a plan that was refused, or could not start. The
// job backs off, for longer each time.
func (v Verdict) Failed(err error) Verdict {
	m := v.State.clone()
	v.News = m.fail(v.settings, v.News, v.Job, v.proposal.situation, fmt.Sprintf("%s, but the plan did not start: %v", v.Reason, err), v.Time)
	return v.waiting(m)
}

// proposed returns the verdict of a dry run, which tells of its plan and then
// leaves the job for a while.
func (v Verdict) proposed() Verdict {
	m, told := v.State.clone(), v.Decision
	told.Action = ActionPropose
	v.News = m.record(v.News, told)
	m.Retries[v.Job] = retry{Situation: v.proposal.situation, Until: v.Time.Add(v.settings.Patience), Reason: clipped(v.Reason + ", but this is a dry run")}
	m.Last = lastKey(ActionWait, v.Job, "retry")
	return v.waiting(m)
}

func (v Verdict) waiting(m memory) Verdict {
	r := m.Retries[v.Job]
	v.Decision = Decision{Time: v.Time, Action: ActionWait, Job: v.Job, Reason: r.delay().reason}
	if v.Plan, v.State.memory = (plan.Plan{}), m; r.Until.Before(v.Until) {
		v.Until = r.Until
	}
	return v
}
