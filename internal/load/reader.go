package load

import (
	"cmp"
	"math"
	"time"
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

// Group is what is known of a group as a whole.
type Group struct {
	Membership Membership
	// CommitsOften says that it committed at least twice on some partition. It is
	// then not reading those on which it is far behind and did not commit.
	CommitsOften bool
}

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

// CommitsOften reports whether the offset was seen to advance at least twice.
func (r *Reader) CommitsOften() bool { return r.commits >= 2 }

// Pace says how a group's rate of reading was arrived at.
type Pace uint8

// The paces.
const (
	Idle       Pace = iota // it is not reading
	KeepingUp              // it reads what is written
	Behind                 // it was measured to read at a rate of its own
	CatchingUp             // it reads faster than the writes, and will soon have caught up
	Assumed                // it commits too rarely to be measured, and is taken to keep up
	Unmeasured             // it is far behind, and may be reading at any rate or not at all
	Left                   // it has stopped, and may have read during the history
)

// rate returns the offsets per second that the group reads.
func (r *Reader) rate(l *Log, g Group) (float64, Pace) {
	written, lag := l.writeRate(), float64(max(l.Last.End-r.offset, 0))
	spacing := r.changedBy - r.changedAfter
	farBehind := lag > written*CommitPatience.Seconds()+markerSlack
	switch {
	case g.Membership == Stopped && !r.CommitsOften():
		return 0, Idle // a single jump is someone resetting its offsets
	case r.commits == 0:
		if farBehind && g.Membership == Active && !g.CommitsOften {
			return 0, Unmeasured
		}
		if written > 0 && !farBehind && (g.Membership == Active || r.offset > l.Last.Start) {
			return written, Assumed
		}
		return 0, Idle
	case float64(r.offset+markerSlack) >= l.endAt(r.changedAfter-commitDelay):
		return written, KeepingUp
	case r.stepCount == 0 && farBehind:
		return 0, Unmeasured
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
