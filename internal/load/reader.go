package load

import (
	"cmp"
	"math"
	"time"

	"github.com/kmove/kmove/plan"
)

const (
	// CommitPatience is the longest time between commits that is allowed for. A
	// group that does not commit during a sample is taken to be reading if it is
	// less far behind than this.
	CommitPatience = 10 * time.Minute
	// CatchUpHorizon is the time over which the extra reading of a group that is
	// catching up is averaged. A backlog that lasts longer counts in full.
	CatchUpHorizon = 5 * time.Minute
	// commitDelay is how old the records may be that a group commits when it is keeping up.
	commitDelay = time.Second
	// markerSlack allows for a transaction marker, which a group need not commit past.
	markerSlack = 2
)

// Membership is what a coordinator knows of a group's consumers.
type Membership uint8

// The kinds of membership.
const (
	// Active groups have members.
	Active Membership = iota
	// Stopped groups had members, and all have left.
	Stopped
	// Standalone groups never have members. Their consumers assign partitions
	// themselves, as Flink's do, so only commits show that they are running.
	Standalone
)

// Reader follows the committed offset of one group on one partition.
//
// A committed offset moves in jumps, so its advance over a short window says
// little. A Reader therefore keeps when it was seen to jump, and measures from
// one jump to another.
type Reader struct {
	offset   int64
	lookedAt time.Duration
	looks    int32
	// commits counts the forward jumps. The latest jump in either direction
	// happened between changedAfter and changedBy.
	commits                 int32
	changedAfter, changedBy time.Duration
	firstJump               int64
	// steps sums the times from one jump to the next, and largest is the one with most records.
	steps, largest step
	stepCount      int32
}

type step struct {
	records int64
	took    time.Duration
}

// Saw adds a look at the committed offset.
func (r *Reader) Saw(offset int64, at time.Duration) {
	if jump := offset - r.offset; r.looks > 0 && jump != 0 {
		// A jump backwards is a reset. It is no reading, but the next step starts from it.
		if jump > 0 {
			r.commits++
			r.firstJump = cmp.Or(r.firstJump, jump)
		}
		if s := (step{jump, at - r.changedBy}); jump > 0 && r.changedBy > 0 {
			r.steps, r.stepCount = step{r.steps.records + jump, r.steps.took + s.took}, r.stepCount+1
			if jump > r.largest.records {
				r.largest = s
			}
		}
		r.changedAfter, r.changedBy = r.lookedAt, at
	}
	r.offset, r.lookedAt = offset, at
	r.looks++
}

// Pace says how a group's rate of reading was arrived at.
type Pace uint8

// The paces.
const (
	Idle       Pace = iota // it is not reading
	KeepingUp              // it reads what is written
	Behind                 // it was measured to read at a rate of its own
	CatchingUp             // it reads faster than the writes, and will soon have caught up
	Assumed                // it commits too rarely to be measured, and is taken to keep up
)

// rate returns the offsets per second that the group reads.
func (r *Reader) rate(l *Log, m Membership) (float64, Pace) {
	written, lag := l.writeRate(), float64(max(l.Last.End-r.offset, 0))
	spacing := r.changedBy - r.changedAfter
	switch {
	case m == Stopped && r.commits < 2:
		return 0, Idle // a single jump is someone resetting its offsets
	case r.commits == 0:
		if written > 0 && lag <= written*CommitPatience.Seconds() && (m == Active || r.offset > l.Last.Start) {
			return written, Assumed
		}
		return 0, Idle
	case float64(r.offset+markerSlack) >= l.endAt(r.changedAfter-commitDelay):
		return written, KeepingUp
	case r.stepCount == 0:
		// The records of the one commit took at least the longer of the waits around it.
		wait := max(r.changedAfter-l.First.At, r.lookedAt-r.changedBy, spacing)
		return min(written, float64(r.firstJump)/wait.Seconds()), Assumed
	}

	steps, count := r.steps, float64(r.stepCount)
	// A step of far more records than all the others together is a skip forwards.
	if rest := steps.records - r.largest.records; count >= 3 && r.largest.records > 2*rest {
		steps, count = step{rest, steps.took - r.largest.took}, count-1
	}
	if quiet := r.lookedAt - r.changedBy; float64(quiet) > 2*float64(steps.took)/count+float64(spacing) {
		steps.took += quiet // it has stopped committing
	}
	measured := float64(steps.records) / steps.took.Seconds()
	switch lasting := written + lag/CatchUpHorizon.Seconds(); {
	case math.Abs(measured-written) <= written*min(spacing.Seconds()/steps.took.Seconds(), 0.05):
		return written, KeepingUp // at a steady distance, as far as the looks can tell
	case measured > lasting:
		return lasting, CatchingUp
	}
	return measured, Behind
}

// Readers sums up the groups that read one partition.
type Readers struct {
	// records is the offsets per second that the groups read between them, and
	// old the part of that which was written before the sample.
	records, old float64
	// copies is how many times a record is read in the long run.
	copies float64
}

// Add counts one group, and returns its pace. The timeline may be nil.
func (s *Readers) Add(r *Reader, m Membership, l *Log, t *Timeline) Pace {
	rate, pace := r.rate(l, m)
	s.records += rate
	if pace == Behind || pace == CatchingUp {
		s.old += rate
	}
	// In the long run no group reads more than is written. One that is not reading
	// at present, as at night or between batch runs, counts for the share of the
	// timeline that it has read.
	share := t.shareBefore(r.offset, l)
	if rate > 0 {
		share = max(share, min(rate/l.writeRate(), 1))
	}
	s.copies += share
	return pace
}

// Egress returns the bytes per second that the groups read during the sample.
// With unseen, some groups could not be asked about, so a partition that seems
// to have no reader may have one.
func (s Readers) Egress(l *Log, unseen bool) plan.Optional[float64] {
	// Recent records have the size of those being written, and a backlog that of those stored.
	oldSize := cmp.Or(l.storedSize(), l.freshSize())
	if !l.Traffic.Known || s.old > 0 && oldSize == 0 || unseen && s.records == 0 && l.Traffic.Value > 0 {
		return plan.Optional[float64]{}
	}
	return plan.Known(max(s.records-s.old, 0)*l.freshSize() + s.old*oldSize)
}

// EgressAt returns the bytes per second that the groups read in the long run
// when the partition has the given traffic. Unseen is as for [Readers.Egress].
func (s Readers) EgressAt(traffic plan.Optional[float64], unseen bool) plan.Optional[float64] {
	if !traffic.Known || unseen && s.copies == 0 && traffic.Value > 0 {
		return plan.Optional[float64]{}
	}
	return plan.Known(s.copies * traffic.Value)
}
