package engine

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/kmove/kmove/internal/journal"
	"github.com/kmove/kmove/plan"
)

// A new record takes the place of the old one in a single write, whether it is
// the next run or the same run with a new plan. It carries over the old one's
// claims and the changes that still matter, and is then taken up like any other.
//
// Kafka mishandles a new target for a moving partition. So a change waits behind
// the earlier one on its partition, which either finishes or is cancelled, and
// then starts from wherever that has left the partition.

// runID returns the id of the run that follows a record: its number in the
// journal and its starting time. A run that has not ended keeps its own.
func runID(before *journal.Record, now time.Time) string {
	number := 0
	if before != nil {
		if !before.Ended {
			return before.ID
		}
		text, _, _ := strings.Cut(before.ID, "-")
		number, _ = strconv.Atoi(text) // an id without a number counts as 0
	}
	return fmt.Sprintf("%d-%s", number+1, now.UTC().Format("20060102T150405Z"))
}

// replaceable reports why an unfinished run cannot be given a new plan.
func replaceable(rec *journal.Record) error {
	if b := rec.Recovering; b.Known {
		return fmt.Errorf("%w: broker %d is recovering; resume or cancel that first", journal.ErrBusy, b.Value)
	}
	for _, s := range rec.Plan.Creations {
		if mark := rec.Topics[s.Topic]; mark.Stage != "" && !mark.Ended() {
			return fmt.Errorf("%w: topic %q is being created again; resume or cancel that first", journal.ErrBusy, s.Topic)
		}
	}
	return nil
}

// inheritOwed carries over the configs and the followers that are still to be restored.
func inheritOwed(rec, before *journal.Record, c plan.Cluster) {
	for _, s := range before.Owed() {
		rec.Note(journal.ConfigFact(journal.KindClaimed, s.Key, s.Value, before.Claims[s.Key].Wrote))
	}
	for _, d := range before.SortedDebts() {
		rec.Note(journal.DebtFact(d.Partition, d.Was))
	}
	notePaidDebts(rec, c)
}

// inherit carries over all that a new record needs of the one before it.
func inherit(rec, before *journal.Record, c plan.Cluster) {
	if !before.Ended {
		for _, k := range slices.SortedFunc(maps.Keys(before.Released), journal.Key.Compare) {
			rec.Note(journal.ConfigFact(journal.KindClaimed, k, before.Released[k].Was, before.Released[k].Wrote))
			rec.Note(journal.ConfigFact(journal.KindReleased, k, journal.Value{}, nil))
		}
		for _, s := range before.Conflicts {
			rec.Note(journal.ConfigFact(journal.KindConflict, s.Key, s.Value, nil))
		}
		if rec.Note(journal.Fact{Kind: journal.KindPaused, Set: before.Paused}); before.Resumed {
			rec.Note(journal.Fact{Kind: journal.KindResumed})
		}
	}
	inheritOwed(rec, before, c)
	// A throttle list that is still claimed can be restored only by knowing the
	// changes whose entries it holds.
	listed := map[string]bool{}
	for k := range before.Claims {
		listed[k.Topic] = true
	}
	for _, old := range before.History() {
		ch := *old
		if ch.State == "" && before.Cancelled {
			ch.Reverting = cmp.Or(ch.Reverting, journal.Cancelled)
		}
		switch {
		case !ch.Started || before.Ended && ch.State != "" && !listed[ch.Topic]:
			continue
		case ch.Origin == journal.Leftover:
		case recreated(c, &ch):
			// It says nothing of the new topic, and only its throttles still matter.
			ch.Origin, ch.State = journal.Inherited, cmp.Or(ch.State, journal.Skipped)
		case before.Ended:
			ch.Origin = journal.Inherited
		case ch.Origin != journal.Inherited:
			ch.Origin = journal.Earlier
			if ch.TopicID != "" && rec.TopicIDs[ch.Topic] == "" {
				rec.TopicIDs[ch.Topic] = ch.TopicID
			}
		}
		rec.Add(ch)
	}
	if len(rec.Changes) > len(rec.Plan.Changes) {
		rec.Note(journal.ThrottleFact(overlay(rec.Throttle, before.Throttle)))
	}
}

// recreated reports whether a change is of an earlier topic of the same name.
func recreated(c plan.Cluster, ch *journal.Change) bool {
	id := c.Topics[ch.Topic].ID
	return id != "" && ch.TopicID != "" && id != ch.TopicID
}

// rebase has each of the plan's changes start from where the earlier changes
// will leave its partition. It returns the cluster as it will be by then, which
// is what the plan is checked against.
func rebase(rec *journal.Record, c plan.Cluster) plan.Cluster {
	history := map[plan.PartitionID][]*journal.Change{}
	for _, ch := range rec.Changes[len(rec.Plan.Changes):] {
		if ch.Origin != journal.Leftover && !recreated(c, ch) {
			history[ch.ID()] = append(history[ch.ID()], ch)
		}
	}
	cloned := false
	for i, ch := range rec.Changes[:len(rec.Plan.Changes)] {
		earlier := history[ch.ID()]
		if len(earlier) == 0 && !ch.Redirects() {
			continue
		}
		p := find(c, ch.ID())
		if p == nil {
			continue
		}
		if live := len(earlier) > 0 && earlier[len(earlier)-1].State == ""; ch.Redirects() && !live {
			// The plan names a move that is not the run's, and so takes it over.
			named := &journal.Change{
				Change:  &plan.Change{Topic: ch.Topic, Partition: ch.Partition, From: ch.From, To: ch.Replaces, Size: ch.Size},
				TopicID: ch.TopicID, Origin: journal.Earlier, Started: true,
			}
			if target := p.To().Replicas; p.Moving() && sameBrokers(target, ch.Replaces.Replicas) {
				named.To = plan.Placement{Replicas: target}
				rec.Add(*named)
			} else {
				named.State = journal.Done // it has ended, one way or the other
			}
			earlier = append(earlier, named)
		}
		from := startOf(ch.Change, earlier, p)
		if from == nil {
			continue // someone else has changed it, so the plan is stale
		}
		fact := journal.Fact{Kind: journal.KindRebased, Change: i, From: from}
		if ch.Redirects() && slices.Equal(ch.From.Replicas, ch.To.Replicas) && len(ch.DiskMoves()) == 0 {
			// It only cancels. Kafka has lost the replicas' order, but the run has not.
			if was := earlier[len(earlier)-1].From.Replicas; sameBrokers(was, ch.To.Replicas) && !ch.Elect {
				fact.To = was
			}
		}
		if rec.Note(fact); !cloned {
			c.Partitions, cloned = slices.Clone(c.Partitions), true
		}
		*find(c, ch.ID()) = settledAt(*p, from)
	}
	return c
}

// startOf returns the replicas that next will start from, or nil if the earlier
// changes do not account for both the plan's view of the partition and p.
func startOf(next *plan.Change, earlier []*journal.Change, p *plan.Partition) []int32 {
	known := func(replicas []int32) bool {
		return slices.ContainsFunc(earlier, func(e *journal.Change) bool {
			return sameBrokers(e.From.Replicas, replicas) || sameBrokers(e.To.Replicas, replicas)
		})
	}
	if !known(next.From.Replicas) {
		return nil
	}
	last, now, moving := earlier[len(earlier)-1], p.To().Replicas, p.Moving()
	if !moving && last.State == "" && !known(now) && sameBrokers(now, slices.Concat(last.To.Replicas, last.Removed())) {
		// The move has only just ended, and the broker still lists old and new replicas together.
		now, moving = last.To.Replicas, true
	}
	switch {
	case !moving && last.State == "" && !slices.Equal(now, last.To.Replicas) && sameBrokers(now, last.From.Replicas):
		return last.From.Replicas // it is about to get its order back
	case !moving && known(now):
		return now
	case last.State != "" || !slices.Equal(now, last.To.Replicas):
		return nil
	case last.Reverting == "" && leadsTo(last.Change, next):
		return last.To.Replicas
	default:
		return last.From.Replicas
	}
}

func sameBrokers(a, b []int32) bool {
	return len(a) == len(b) && !slices.ContainsFunc(a, func(broker int32) bool { return !slices.Contains(b, broker) })
}

// settledAt returns p with these replicas and nothing in flight.
func settledAt(p plan.Partition, replicas []int32) plan.Partition {
	out := plan.Partition{Topic: p.Topic, Partition: p.Partition, Replicas: replicas, ISR: []int32{}, Size: p.Size, Traffic: p.Traffic}
	for _, b := range replicas {
		if out.Dirs = append(out.Dirs, plan.Placement{Replicas: p.Replicas, Dirs: p.Dirs}.Dir(b)); p.InSync(b) || slices.Contains(p.Adding, b) {
			out.ISR = append(out.ISR, b)
		}
	}
	if leader := p.CurrentLeader(); leader == plan.NoLeader || slices.Contains(replicas, leader) {
		out.Leader = plan.Known(leader)
	}
	return out
}

// leadsTo reports whether next wants every replica that old adds, and none that
// it removes. Kafka cannot cancel only some of a partition's copies.
func leadsTo(old, next *plan.Change) bool {
	return !slices.ContainsFunc(old.Added(), func(b int32) bool { return !next.To.Has(b) }) && !slices.ContainsFunc(old.Removed(), next.To.Has)
}

// superseded reports whether m, a change of an earlier plan whose forward step
// is st, is of no use to the plan that the run has now.
func (r *Run) superseded(m *move, st step) bool {
	waited := m.next != nil && m.next.phase == behind
	switch {
	case m.Origin != journal.Earlier:
	case st.do == doSubmit || st.do == doBlock: // nothing is in flight
		return true
	case !waited && st.do == doCopy: // it may have started after a drain was planned
		return slices.ContainsFunc(m.added, func(b int32) bool { return slices.Contains(r.rec.Plan.Drained, b) })
	case !waited: // a run that is winding down starts no disk move either
		return st.do == doMoveDir && r.rec.Plan.Empty()
	case st.do == doCopy:
		// Some controllers wait for a dead or lagging replica, which the next change drops.
		stuck := (st.stall == StallBrokerDown || st.stall == StallOutOfSync) && !m.next.To.Has(st.broker)
		return stuck || !leadsTo(m.Change.Change, m.next.Change.Change)
	case st.do == doMoveDir:
		return true
	case st.do == doCopyDir:
		dir := m.next.To.Dir(st.broker)
		return !m.next.To.Has(st.broker) || dir != "" && dir != m.To.Dir(st.broker)
	}
	return false
}

// reverts reports whether m is being undone.
func (r *Run) reverts(m *move) bool { return r.rec.Cancelled || m.Reverting != "" }

// revert has m undone from the next look on. It then ends in the given state.
func (r *Run) revert(m *move, as journal.State, why string) {
	r.rec.Note(journal.Fact{Kind: journal.KindReverting, Change: m.index, State: as, Detail: why})
	if m.due = m.due && as != journal.Failed; m.Started {
		r.shift(m, active)
	}
}

// leaveDiskMoves hands m's disk moves on dead brokers to a change of their own,
// which keeps their rates in case a broker returns while it still has the replica.
func (r *Run) leaveDiskMoves(m *move) {
	to := plan.Placement{Replicas: m.To.Replicas, Dirs: make([]string, len(m.To.Replicas))}
	var brokers []int32
	for _, l := range m.diskRates {
		to.Dirs[slices.Index(to.Replicas, l.broker)], brokers = m.To.Dir(l.broker), append(brokers, l.broker)
	}
	if len(brokers) == 0 {
		return
	}
	left, at := new(move), r.rec.Add(journal.Change{
		Change:  &plan.Change{Topic: m.Topic, Partition: m.Partition, From: plan.Placement{Replicas: to.Replicas}, To: to},
		TopicID: m.TopicID, Origin: journal.Leftover, Started: true, Reverting: journal.Cancelled,
	})
	r.add(left, r.rec.Changes[at], nil)
	r.shift(left, active)
	r.wantDiskRates(left, brokers)
}

// linkSuccessors chains the changes of each partition, and puts a change behind
// an earlier one that has not ended.
func (r *Run) linkSuccessors() {
	latest := map[plan.PartitionID]*move{}
	for _, m := range r.moves.all[len(r.rec.Plan.Changes):] {
		if m.Origin == journal.Earlier || m.Origin == journal.Inherited {
			m.earlier, latest[m.ID()] = latest[m.ID()], m
		}
	}
	for _, m := range r.moves.all[len(r.rec.Plan.Changes):] {
		if latest[m.ID()] != m {
			continue
		}
		next := r.moves.byID[m.ID()]
		if next == nil {
			r.moves.byID[m.ID()] = m
		} else if next.earlier = m; m.phase != ended && !next.Started && next.phase != ended {
			m.next = next
			r.shift(next, behind)
		}
	}
}

// queueSuccessor lets the change behind m, which has just ended, start from
// where m has left the partition.
func (r *Run) queueSuccessor(m *move, seen observation) {
	next, from := m.next, m.From.Replicas
	if m.Moved {
		from = m.To.Replicas
	}
	if !slices.Equal(from, next.From.Replicas) {
		r.rec.Note(journal.Fact{Kind: journal.KindRebased, Change: next.index, From: from})
	}
	r.setGauges(next, gauge{}, gauge{}, false)
	if r.layOut(next, &plan.Partition{Replicas: from, Size: plan.Optional[plan.Bytes]{Value: m.size, Known: m.size > 0}}); seen.Replicas != nil {
		r.rerank(next, seen)
	}
	r.shift(next, queued)
	r.sched.stale = true
}

// ContinueFrom has r, the run of a record that replaces old's, go on from what old
// has measured, so that a replacement resets no clock and repeats no event.
func (r *Run) ContinueFrom(old *Run) {
	r.totals.arrived, r.totals.copying, r.totals.began = old.totals.arrived+old.totals.copied, old.totals.copying, old.totals.began
	r.cluster.gate, r.cluster.laggedAtFirst, r.cluster.removals = old.cluster.gate, old.cluster.laggedAtFirst, old.cluster.removals
	for _, was := range old.moves.in(active) {
		for m := r.moves.byID[was.ID()]; m != nil; m = m.earlier {
			if m.phase == active && was.Started && was.Origin != journal.Leftover {
				r.setGauges(m, was.net, was.local, false)
				m.progress, m.announced, m.stalledSince, m.accepted = was.progress, was.announced, was.stalledSince, was.accepted
			}
		}
	}
}
