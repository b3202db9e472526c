package engine

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/kmove/kmove/internal/admin"
	"github.com/kmove/kmove/internal/journal"
	"github.com/kmove/kmove/plan"
)

func (r *Run) lookAtActive() { r.look(slices.Clone(r.moves.in(active))) }

// look observes the changes, decides each one's step, and draws the conclusions
// that need no write.
func (r *Run) look(moves []*move) {
	r.ask(ReadPartitions(ids(moves)), func(reply Reply) error {
		if reply.Err != nil {
			return reply.Err
		}
		r.cluster.live = reply.View.Live
		for i, m := range moves {
			p := &reply.View.Partitions[i]
			if p.Err != nil && admin.Refused(p.Err) {
				return &plan.PartitionError{Partition: m.ID(), Err: p.Err}
			}
			if r.pass.outage && (m.step.isRequest() || m.lastErr != nil) {
				m.since, m.failingSince, m.requests = r.now, r.now, 0 // an outage says nothing of this change
			}
			m.seen.Partition, m.seen.live, m.seen.replicas = *p, reply.View.Live, m.seen.replicas[:0]
		}
		r.lookAtReplicas(moves)
		r.then(func() {
			for _, m := range moves {
				r.follow(m)
			}
		})
		return nil
	})
}

// lookAtReplicas asks the live brokers of each change what they hold of it.
func (r *Run) lookAtReplicas(moves []*move) {
	var queries ReadLogDirs
	var askers [][]*move
	at := make(map[int32]int, len(r.cluster.live))
	include := func(m *move, brokers ...int32) {
		for _, b := range brokers {
			i, again := at[b]
			if !again {
				if !m.seen.up(b) {
					continue
				}
				i, at[b] = len(queries), len(queries)
				queries = append(queries, admin.DirQuery{Broker: b, Partitions: make([]plan.PartitionID, 0, 8)})
				askers = append(askers, make([]*move, 0, 8))
			}
			if n := len(askers[i]); n == 0 || askers[i][n-1] != m {
				queries[i].Partitions, askers[i] = append(queries[i].Partitions, m.ID()), append(askers[i], m)
			}
		}
	}
	for _, m := range moves {
		if len(m.added) > 0 {
			include(m, m.seen.Leader)
		}
		include(m, m.added...)
		include(m, m.placed...)
		if m.unclean && (r.reverts(m) || m.next != nil) {
			include(m, m.From.Replicas...)
		}
	}
	r.readLogDirs(queries, func(i int, report admin.DirReport) {
		for j, m := range askers[i] {
			m.seen.replicas = append(m.seen.replicas, brokerReplica{queries[i].Broker, report.Replicas[j]})
		}
	})
}

// readLogDirs updates what is known of the brokers' disks, and calls use with
// the report of each broker that answers.
func (r *Run) readLogDirs(queries ReadLogDirs, use func(query int, report admin.DirReport)) {
	if len(queries) == 0 {
		return
	}
	r.ask(queries, func(reply Reply) error {
		for i, report := range reply.Dirs {
			if b := queries[i].Broker; report.Err == nil {
				r.cluster.dirs[b] = report.Dirs
				use(i, report)
			} else if admin.Refused(report.Err) {
				return &plan.BrokerError{Broker: b, Err: report.Err}
			}
		}
		return nil
	})
}

// follow decides m's step, and gives m the slots and throttles that it needs.
func (r *Run) follow(m *move) {
	if m.seen.moving() {
		m.unlisted = time.Time{}
	} else if m.unlisted.IsZero() {
		m.unlisted = r.now
	}
	m.seen.mayLag = !r.opts.ReadOnly && r.now.Sub(m.unlisted) < lagTime
	m.seen.arriving = r.countArriving(m)
	st := m.decide(&m.seen, r.rec.Recovering.Known, r.reverts(m))
	if !r.reverts(m) && r.superseded(m, st) {
		r.revert(m, journal.Cancelled, "the plan was replaced")
		st = m.backward(&m.seen)
	}
	if m.due = st.do != doLook; !m.due {
		m.setErr(cmp.Or(m.seen.Err, fmt.Errorf("broker %d does not say where its replica is", st.broker)), r.now)
		if r.announceStall(m); r.stranded(m) { // no change may wait for its places
			r.sched.useLinks(m, usesNothing)
			r.sched.useLeaderSlot(m, false)
			r.sched.useDiskSlot(m, nil)
		}
		return // it keeps its throttles
	}
	if st.do != m.step.do || !m.step.isRequest() {
		m.setErr(nil, r.now)
	}
	if st.do != m.step.do || st.broker != m.step.broker && st.stall == "" {
		m.since, m.requests = r.now, 0
	}
	if m.step = st; r.endIfHopeless(m) {
		return
	}
	r.sched.setSource(m, m.seen.Leader)
	r.measure(m)
	inFlight := st.do == doCopy || st.do == doCancel
	m.accepted = m.accepted || inFlight
	switch starting := st.do == doSubmit || st.do == doMoveDir; {
	case st.do == doFinish:
		r.end(m, journal.Done, true, "")
		return
	case st.do == doBlock:
		r.block(m, st)
		return
	case starting && !r.mayStart(m):
		return
	case starting, st.do == doCopy, st.do == doElect, st.do == doCopyDir && st.stall == "":
		// A stalled disk move may only be waiting for its broker to come up.
		r.start(m)
	}
	copying := st.do == doSubmit || inFlight && (st.stall == "" || st.stall == StallDeclined && !r.stranded(m))
	switch {
	case !copying || len(m.added) == 0:
		r.sched.useLinks(m, usesNothing)
	case m.slowness(r.now) != "":
		r.sched.useLinks(m, usesQuota)
	default:
		r.sched.useLinks(m, usesSlot)
	}
	r.sched.useLeaderSlot(m, st.stall == "" && !r.stranded(m))
	r.wantListed(m, st.do == doSubmit || inFlight)
	r.followDisks(m)
	r.announceStall(m)
}

// countArriving goes by the replicas' sizes, which are fresher than the ISR that a
// broker shows. A copy that gains nothing is not about to end, however near it is.
func (r *Run) countArriving(m *move) (n int) {
	leader := m.seen.replica(m.seen.Leader)
	if leader == nil || m.slowness(r.now) != "" {
		return 0
	}
	for _, l := range m.receivers {
		if replica := m.seen.replica(l.broker); replica != nil && !m.seen.inSync(l.broker) && float64(leader.Size-replica.Size) <= l.pace()*lagTime.Seconds() {
			n++
		}
	}
	return n
}

// endIfHopeless ends m if its step says that it will not reach its goal.
func (r *Run) endIfHopeless(m *move) bool {
	// A partition that someone else has changed is left to them.
	leave := func(detail string) {
		state := journal.Failed
		if r.rec.SkipStale || r.reverts(m) {
			state = journal.Skipped
		}
		r.end(m, state, false, detail)
	}
	switch st, s, waited := m.step, &m.seen, r.now.Sub(m.since); {
	case st.do == doSkip:
		r.steps.deleted[m.Topic] = true
		r.end(m, journal.Skipped, false, "its topic was deleted")
	case st.do == doYield && !s.moving():
		leave(fmt.Sprintf("someone else is moving it between the disks of broker %d", st.broker))
	case st.do == doYield:
		leave(fmt.Sprintf("someone else is moving it to %v", plan.Partition{Replicas: s.Replicas, Removing: s.Removing}.To().Replicas))
	case st.do == doDoubt && (waited > settleTime || r.opts.ReadOnly && !m.Started):
		leave(fmt.Sprintf("someone else left it at %v", s.Replicas))
	case st.do == doUndone:
		r.end(m, cmp.Or(m.Reverting, journal.Cancelled), false, m.Detail)
	case st.do == doCancelDir && m.next != nil && !m.next.To.Has(st.broker) && !s.up(st.broker):
		// The next change drops the replica, and must not wait for its dead broker.
		r.leaveDiskMoves(m)
		fallthrough
	case st.do == doAbandon:
		r.end(m, cmp.Or(m.Reverting, journal.Cancelled), !slices.Equal(m.From.Replicas, m.To.Replicas) || m.local.done > 0, m.Detail)
	case st.do == doElect && waited > electTime && m.electionIsFutile(r.now):
		r.end(m, journal.Failed, true, fmt.Sprintf("its replicas are in place, but broker %d could not be made leader", m.To.Replicas[0]))
	default:
		return false
	}
	return true
}

// electionIsFutile reports whether m's intended leader has long been unfit, or
// many elections have failed. Time alone says nothing: the process may have been paused.
func (m *move) electionIsFutile(now time.Time) bool {
	const enough = 10
	return m.requests >= enough || m.step.stall != "" && m.announced != "" && now.Sub(m.stalledSince) > electTime
}

// followDisks keeps the disk slot and the disk rates in line with m's step.
func (r *Run) followDisks(m *move) {
	if len(m.placed) == 0 {
		return
	}
	var slot *link
	if st := m.step; (st.do == doMoveDir || st.do == doCopyDir || st.do == doCancelDir) && m.seen.up(st.broker) {
		slot = r.sched.link(st.broker, betweenDisks)
	}
	r.sched.useDiskSlot(m, slot)
	r.wantDiskRates(m, slices.DeleteFunc(slices.Clone(m.placed), func(b int32) bool {
		if replica := m.seen.replica(b); replica != nil {
			return replica.FutureDir == "" && (slot == nil || slot.broker != b)
		}
		// A broker that gave no answer may be copying, and keeps a rate that it has.
		return !slices.ContainsFunc(m.diskRates, func(l *link) bool { return l.broker == b })
	}))
}
