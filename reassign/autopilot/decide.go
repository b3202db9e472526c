package autopilot

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/kmove/kmove/plan"
)

// Decide says what to do about a cluster. It is pure: equal input gives an equal
// verdict, and the input is not changed. It calls a planner only when there is work
// to start, so an idle pass costs a few scans of the partitions.
//
// It fails only if the settings are wrong, or if the state is that of another
// cluster, which is [plan.ErrWrongCluster]. Any other trouble is a reason to wait.
func Decide(settings Settings, state State, o Observation, now time.Time) (Verdict, error) {
	if err := settings.Validate(); err != nil {
		return Verdict{}, err
	}
	d := &pass{Settings: settings.filled(), mem: state.clone(), rows: state.rows, o: o, c: o.Cluster, now: now.UTC().Round(0), raised: map[string]time.Time{}}
	d.v.Until = d.now.Add(day)
	unreadable := cmp.Or(o.Error, errorText(d.c.Validate()))
	if unreadable == "" && d.mem.ClusterID != "" && d.mem.ClusterID != d.c.ID {
		return Verdict{}, fmt.Errorf("%w: the autopilot's state is of cluster %q and this is %q; check the address, and the journal's name",
			plan.ErrWrongCluster, d.mem.ClusterID, d.c.ID)
	}
	if unreadable != "" {
		// Nothing is known to have changed, so the alerts that hold are not news later.
		d.raised, d.mem.LiveSince, d.v.Until = d.mem.Raised, time.Time{}, d.now
		reason := "the cluster cannot be read: " + unreadable
		d.alert(AlertUnreachable, "", "", reason)
		return d.conclude(ActionWait, "", delayf("unreachable", "%s", reason)), nil
	}
	d.survey()
	return d.choose(), nil
}

// pass is one call of Decide.
type pass struct {
	Settings
	mem  memory
	rows table
	o    Observation
	now  time.Time
	// c is the observed cluster with its rules. Its partitions are in the order of rows.
	c plan.Cluster
	v Verdict
	// raised becomes the memory's Raised.
	raised map[string]time.Time

	inScope map[string]bool
	brokers map[int32]*broker
	// ids lists all brokers in order, and live those that are up.
	ids, live []int32
	// running says that the run in mem.Run goes on. owned holds the partitions that it changes.
	running bool
	owned   map[plan.PartitionID][]int32
	// others lists the partitions that someone else is moving.
	others, leaderless []plan.PartitionID
	// outsideRun says that some move is not the run's, so that no plan may touch it.
	outsideRun bool
	// degraded says that a partition with a leader has an offline replica.
	degraded bool
	// sampled says that this pass added the sizes to the averages.
	sampled bool
	stored  plan.Bytes
}

// need is work that a job has found.
type need struct {
	job    Job
	reason string
	// situation changes when planning again could give another answer.
	situation string
	// delay, if set, is why the work must wait.
	delay *delay
	// revises says that the running plan is this job's own, and is out of date.
	revises bool
	plan    func() (proposal, error)
}

// delay is a reason whose figures may change while its cause stays the same.
type delay struct{ cause, reason string }

func delayf(cause, format string, args ...any) *delay {
	return &delay{cause, fmt.Sprintf(format, args...)}
}

// before reports whether t is still to come, and if so has the verdict run out by then.
func (d *pass) before(t time.Time) bool {
	if t.After(d.now) && t.Before(d.v.Until) {
		d.v.Until = t
	}
	return t.After(d.now)
}

func (d *pass) survey() {
	byID := func(a, b plan.Partition) int { return a.ID().Compare(b.ID()) }
	if !slices.IsSortedFunc(d.c.Partitions, byID) {
		d.c.Partitions = slices.SortedFunc(slices.Values(d.c.Partitions), byID)
	}
	if d.mem.ClusterID = d.c.ID; d.mem.LiveSince.IsZero() {
		d.mem.LiveSince = d.now
	}
	d.selectTopics()
	d.findRun()
	d.surveyPartitions()
	d.surveyBrokers()
	d.endRun()
	d.reportOwed()
	d.smooth()
}

// selectTopics works out the scope. A pattern that matches nothing is reported and
// passed over, since a deleted topic must not stop the others from being healed.
func (d *pass) selectTopics() {
	var matching []string
	for _, pattern := range d.Topics.Include {
		if _, err := (plan.Scope{Include: []string{pattern}}).Select(d.c); err == nil {
			matching = append(matching, pattern)
		} else {
			d.alert(AlertShortfall, "", pattern, fmt.Sprintf("no topic matches %q, which is among the topics to look after", pattern))
		}
	}
	if len(matching) == 0 && len(d.Topics.Include) > 0 {
		d.Topics.Exclude = []string{"*"}
	}
	d.Topics.Include = matching
	d.inScope, _ = d.Topics.Select(d.c) // the patterns are valid, and all match
}

// choose starts the most urgent work that can start, or else says why none does.
func (d *pass) choose() Verdict {
	// Every job looks, even if it cannot act, to keep its timers and alerts.
	needs := slices.DeleteFunc([]*need{d.heal(), d.relieve(), d.repair(), d.elect(), d.balance()}, func(n *need) bool { return n == nil })
	d.reviewRetries(needs)
	if d.mem.Paused {
		return d.conclude(ActionWait, "", delayf("paused", "the autopilot is paused"))
	}
	var waitingJob Job
	var waiting *delay
	for _, n := range needs {
		if d.running && !n.revises && !n.job.outranks(d.mem.Run.Job) {
			continue
		}
		why := d.obstacle(n)
		if why == nil {
			p, err := d.propose(n)
			switch {
			case err == nil && !p.plan.Empty():
				return d.act(ActionStart, n.job, n.reason, p)
			case err == nil && n.revises && d.o.Run.Status.Queued > 0:
				return d.act(ActionStop, n.job, n.reason, p)
			}
			why = d.nothingToRun(n, p, err)
		}
		if waiting == nil && why != nil {
			waitingJob, waiting = n.job, why
		}
	}
	switch {
	case d.running:
		return d.goOn()
	case waiting != nil:
		return d.conclude(ActionWait, waitingJob, waiting)
	}
	return d.conclude(ActionRest, "", delayf("", "%s", d.restReason()))
}

// obstacle says why a need cannot be planned for now, or returns nil.
func (d *pass) obstacle(n *need) *delay {
	because := func(why *delay) *delay { return delayf(why.cause, "%s, but %s", n.reason, why.reason) }
	if n.delay != nil {
		return n.delay
	}
	if slices.Contains(d.Off, n.job) {
		return because(delayf("off", "this job is switched off"))
	}
	if !n.job.urgent() {
		if why := d.unsettled(); why != nil {
			return because(why)
		}
	}
	if r := d.mem.Retries[n.job]; r.Situation == n.situation && d.before(r.Until) {
		return r.delay()
	}
	return nil
}

func (d *pass) propose(n *need) (proposal, error) {
	d.v.Planned = true
	p, err := n.plan()
	// Only a repair may lower a replication factor, whatever another planner would do on its way.
	if n.job != Repair && slices.ContainsFunc(p.plan.Changes, lowersFactor) {
		p.plan = d.without(p.plan, lowersFactor)
	}
	p.situation = n.situation
	return p, err
}

func lowersFactor(ch plan.Change) bool { return len(ch.To.Replicas) < len(ch.From.Replicas) }

// goOn lets the run go on, unless it should wind down.
func (d *pass) goOn() Verdict {
	run, status := d.mem.Run, d.o.Run.Status
	var why *delay
	switch {
	case run.Stopping || run.Job == "" || status.Queued == 0:
	case slices.Contains(d.Off, run.Job):
		why = delayf("", "this job is switched off")
	case run.Job == Heal:
		why = d.tooMuchDown()
	case !run.Job.urgent():
		why = cmp.Or(d.unsettled(), d.outgrown())
	}
	if why != nil {
		return d.act(ActionStop, run.Job, why.reason, proposal{situation: run.Situation})
	}
	if d.o.Run.Error != "" {
		d.alert(AlertFailing, run.Job, "run", "the run cannot go on for now: "+d.o.Run.Error)
	}
	// Its start was news enough.
	d.mem.Last = lastKey(ActionWork, run.Job, "")
	return d.conclude(ActionWork, run.Job, delayf("", "%v", status))
}

func (d *pass) act(action Action, job Job, reason string, p proposal) Verdict {
	if p.earlier = d.spentByRun(); d.running && action == ActionStart && d.mem.Run.Job != job {
		reason += ", which comes before the plan that is running"
	}
	if len(p.plan.Warnings) > 0 {
		reason += "; the plan warns that " + firstOf(p.plan.Warnings)
	}
	d.mem.Last = lastKey(action, job, "") // Accepted and Failed tell the news
	v := d.conclude(action, job, delayf("", "%s", reason))
	v.Plan, v.proposal, v.Changes, v.Bytes = p.plan, p, len(p.plan.Changes), p.plan.Cost().Bytes
	return v
}

func lastKey(action Action, job Job, cause string) string {
	return fmt.Sprintf("%s %s %s", action, job, cause)
}

// conclude completes the verdict.
func (d *pass) conclude(action Action, job Job, why *delay) Verdict {
	d.v.Decision = Decision{Time: d.now, Action: action, Job: job, Reason: clipped(why.reason)}
	if key := lastKey(action, job, why.cause); key != d.mem.Last {
		// A wait that an alert has just explained is not told twice.
		if d.mem.Last = key; !slices.ContainsFunc(d.v.News, func(n Decision) bool { return n.Reason == d.v.Reason }) {
			d.tell(d.v.Decision)
		}
	}
	d.mem.Raised, d.v.Budget = d.raised, d.budget()
	d.v.State, d.v.settings = State{d.mem, d.rows}, d.Settings
	return d.v
}

func (d *pass) tell(news Decision) {
	news.Time = d.now
	d.v.News = d.mem.record(d.v.News, news)
}

// record adds a decision to the history, and returns news with it too.
func (m *memory) record(news []Decision, d Decision) []Decision {
	d.Reason = clipped(d.Reason)
	m.Log = append(slices.Clip(m.Log[max(0, len(m.Log)+1-maxHistory):]), d)
	return append(slices.Clip(news), d)
}

// alert lists an alert, which is news unless one of the same kind, job and subject held already.
func (d *pass) alert(kind AlertKind, job Job, subject, detail string) {
	key := alertKey(kind, job, subject)
	since, held := d.mem.Raised[key]
	if !held {
		since = d.now
		d.tell(Decision{Action: ActionAlert, Job: job, Reason: detail})
	}
	d.raised[key] = since
	d.v.Alerts = slices.DeleteFunc(d.v.Alerts, func(a Alert) bool { return a.Kind == kind && a.Job == job && subject == "" })
	d.v.Alerts = append(d.v.Alerts, Alert{Kind: kind, Job: job, Since: since, Detail: clipped(detail)})
}

// reviewRetries forgets those of the jobs that have no work, and raises the alerts of the rest.
func (d *pass) reviewRetries(needs []*need) {
	for _, job := range slices.Sorted(maps.Keys(d.mem.Retries)) {
		if !slices.ContainsFunc(needs, func(n *need) bool { return n.job == job }) && (!d.running || d.mem.Run.Job != job) {
			delete(d.mem.Retries, job)
		} else if r := d.mem.Retries[job]; r.Alert != "" {
			d.alert(r.Alert, job, "", r.Reason)
		}
	}
}

func alertKey(kind AlertKind, job Job, subject string) string {
	return fmt.Sprintf("%s %s %s", kind, job, subject)
}
