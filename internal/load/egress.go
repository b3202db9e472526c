package load

import (
	"cmp"

	"github.com/kmove/kmove/plan"
)

// Readers sums up the groups that read one partition.
type Readers struct {
	// bytes is what the groups read in a second between them.
	bytes float64
	// copies is how many times a record is read in the long run.
	copies float64
	// unmeasured says that some group's reading is missing from bytes.
	unmeasured bool
}

// Add counts one group, and returns its pace. The timeline may be nil.
func (s *Readers) Add(r *Reader, g Group, l *Log, t *Timeline) Pace {
	rate, pace := r.rate(l, g)
	size := l.freshSize()
	if pace == Behind || pace == CatchingUp {
		// A backlog's records have the size of those stored. In a compacted log,
		// its offsets include those of records that are gone.
		if size = cmp.Or(l.historicSize(), size); size == 0 || l.Compacted {
			size, pace = 0, Unmeasured
		}
	}
	s.bytes += rate * size
	s.unmeasured = s.unmeasured || pace == Unmeasured

	// In the long run no group reads more than is written. One that has nothing to
	// read at present, as at night, counts for the share of the timeline that it has
	// read. For a stopped group that share says nothing: a console consumer that ran
	// for seconds has the same offset as a job that read everything.
	share := t.shareBefore(r.offset, l)
	switch {
	case rate > 0:
		s.copies += max(share, min(rate/l.writeRate(), 1))
	case g.Membership != Stopped:
		s.copies += share
	case share > 0:
		pace = Left
	}
	return pace
}

// Egress returns the bytes per second that the groups read during the sample.
// With unseen, some groups could not be asked about, so a partition that seems
// to have no reader may have one.
func (s Readers) Egress(l *Log, unseen bool) plan.Optional[float64] {
	if !l.Traffic.Known || s.bytes == 0 && (s.unmeasured || unseen && l.Traffic.Value > 0) {
		return plan.Optional[float64]{}
	}
	return plan.Known(s.bytes)
}

// EgressAt returns the bytes per second that the groups read in the long run
// when the partition has the given traffic. Unseen is as for [Readers.Egress].
func (s Readers) EgressAt(traffic plan.Optional[float64], unseen bool) plan.Optional[float64] {
	if !traffic.Known || (unseen || s.unmeasured) && s.copies == 0 && traffic.Value > 0 {
		return plan.Optional[float64]{}
	}
	return plan.Known(s.copies * traffic.Value)
}
