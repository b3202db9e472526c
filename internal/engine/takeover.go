package engine

import (
	"slices"

	"github.com/kmove/kmove/internal/journal"
	"github.com/kmove/kmove/plan"
)

// Kafka has no fencing token, so a process that has lost the journal can still
// have one request on its way. The record notes what that request may be about,
// and whoever takes the run up later believes the cluster over the record.

// NoteTakeover records that this process continues a run that another left unfinished.
func NoteTakeover(rec *journal.Record, c plan.Cluster) {
	if !rec.Resumed {
		rec.Note(journal.Fact{Kind: journal.KindResumed})
	}
	for i, ch := range rec.Changes {
		if ch.Started && ch.State == "" && !ch.InDoubt && !shows(c, ch) {
			rec.Note(journal.Fact{Kind: journal.KindInDoubt, Change: i})
		}
	}
}

// shows reports whether the cluster is making a change, or has made it.
func shows(c plan.Cluster, ch *journal.Change) bool {
	p := find(c, ch.ID())
	if p == nil || ch.TopicID != c.Topics[ch.Topic].ID {
		return false
	}
	movedDir := func(b int32) bool { return p.To().Dir(b) == ch.To.Dir(b) }
	return underWay(ch.Change, p) || !p.Moving() && slices.Equal(p.Replicas, ch.To.Replicas) &&
		(!slices.Equal(ch.From.Replicas, ch.To.Replicas) || slices.ContainsFunc(ch.DiskMoves(), movedDir))
}

// reopenLateMoves takes back the end of each change that was recorded as undone,
// if a late request has made it after all.
func reopenLateMoves(rec *journal.Record, c plan.Cluster) {
	if !rec.Resumed {
		return
	}
	latest := map[plan.PartitionID]*journal.Change{}
	for _, ch := range rec.History() {
		if ch.Started && ch.Origin != journal.Leftover {
			latest[ch.ID()] = ch
		}
	}
	for i, ch := range rec.Changes {
		undone := !ch.Moved && (ch.State == journal.Cancelled || ch.State == journal.Failed && ch.Reverting != "")
		if ch.InDoubt && undone && latest[ch.ID()] == ch && shows(c, ch) {
			rec.Note(journal.Fact{Kind: journal.KindReopened, Change: i})
		}
	}
}

// othersMoving reports whether a move is in flight that is not the record's. A
// throttle that looks like the run's own may then be theirs.
func othersMoving(rec *journal.Record, c plan.Cluster) bool {
	others := 0
	for i := range c.Partitions {
		if c.Partitions[i].Moving() {
			others++
		}
	}
	for _, ch := range rec.Changes {
		if others > 0 && ch.Started && ch.State == "" {
			if p := find(c, ch.ID()); p != nil && p.Moving() {
				others--
			}
		}
	}
	return others > 0
}
