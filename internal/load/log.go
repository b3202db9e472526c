package load

import (
	"slices"
	"time"

	"github.com/kmove/kmove/plan"
)

// Span is the range of offsets that a log held at one time.
type Span struct {
	Start, End int64
	At         time.Duration // since the sample began, as are all times of a sample
}

// Log is what a sample saw of one partition.
type Log struct {
	ID plan.PartitionID
	// Compacted and Tiered logs lose bytes without their start offset moving.
	Compacted, Tiered bool
	// Seen says that First and Last are both known, and are of the same log.
	Seen        bool
	First, Last Span
	// LeaderChanged says that the sizes may not be those of an in-sync replica.
	LeaderChanged bool

	// firstSize and lastSize are the earliest and latest sizes seen.
	firstSize, lastSize plan.Bytes
	sizes               int
	sizedAt             time.Duration
	// The log grew by grown in a time of grownIn, leaving out the steps in which it
	// shrank, which shrinks counts.
	grown   plan.Bytes
	grownIn time.Duration
	shrinks int

	// Traffic is in bytes per second. [SetTraffic] sets it.
	Traffic plan.Optional[float64]
}

// SawSize adds a look at the size of the leader's log.
func (l *Log) SawSize(size plan.Bytes, at time.Duration) {
	if l.sizes == 0 {
		l.firstSize = size
	} else if size >= l.lastSize {
		l.grown, l.grownIn = l.grown+size-l.lastSize, l.grownIn+at-l.sizedAt
	} else {
		l.shrinks++
	}
	l.lastSize, l.sizedAt = size, at
	l.sizes++
}

// shrinksUnnoticed reports whether the log can lose bytes while its start offset stays.
func (l *Log) shrinksUnnoticed() bool { return l.Compacted || l.Tiered }

// SizedOften reports whether the log's size must be read at every look, so that a
// loss of bytes spoils one step only. That is so unless the size gives the bytes
// of a record. DeleteRecords moves the start offset and leaves the bytes on disk,
// so the size of a log that no longer starts at zero may not.
func (l *Log) SizedOften() bool { return l.shrinksUnnoticed() || l.First.Start > 0 }

// writeRate returns the offsets written per second.
func (l *Log) writeRate() float64 {
	return float64(l.Last.End-l.First.End) / (l.Last.At - l.First.At).Seconds()
}

// endAt estimates the end offset at a time, taking the write rate as steady.
func (l *Log) endAt(at time.Duration) float64 {
	return float64(l.First.End) + l.writeRate()*(at-l.First.At).Seconds()
}

// growth returns the bytes per second by which the log grew. It is exact unless
// a deletion or a change of leader may have made it too low.
func (l *Log) growth() (rate float64, exact bool) {
	if l.grown == 0 {
		return 0, false
	}
	// Where retention deletes again and again, steps that grew may hide a loss too.
	seldomTrimmed := l.Last.Start == l.First.Start || l.sizes > 2 && l.shrinks < 2
	return float64(l.grown) / l.grownIn.Seconds(), seldomTrimmed && !l.LeaderChanged || l.shrinksUnnoticed() && l.sizes > 2
}

// storedSize returns the mean bytes per offset of what the log holds, or zero if
// that cannot be told. A transaction marker takes an offset and counts as a small record.
func (l *Log) storedSize() float64 {
	var least float64
	if l.shrinksUnnoticed() || l.sizes == 0 {
		return 0
	}
	// The lesser of two looks, since a segment outlives the first of its records.
	for look, s := range []Span{l.First, l.Last}[:min(l.sizes, 2)] {
		mean := float64([...]plan.Bytes{l.firstSize, l.lastSize}[look]) / float64(s.End-s.Start)
		if s.End > s.Start && mean > 0 && (least == 0 || mean < least) {
			least = mean
		}
	}
	return least
}

// freshSize returns the mean bytes per offset of what was written during the
// sample, or zero if that cannot be told.
func (l *Log) freshSize() float64 {
	if rate := l.writeRate(); rate > 0 {
		return l.Traffic.Value / rate
	}
	return 0
}

// SetTraffic works out the Traffic of each log. That is its growth where that
// is exact, and otherwise the records written times their usual size.
func SetTraffic(logs []Log) {
	sizes := map[string][]float64{}
	for i := range logs {
		l := &logs[i]
		if bytes, exact := l.growth(); l.Seen && exact && l.writeRate() > 0 {
			sizes[l.ID.Topic] = append(sizes[l.ID.Topic], bytes/l.writeRate())
		}
	}
	usual := make(map[string]float64, len(sizes))
	for topic, list := range sizes {
		slices.Sort(list)
		usual[topic] = list[len(list)/2]
	}
	for i := range logs {
		l := &logs[i]
		if !l.Seen {
			continue
		}
		records := l.writeRate()
		bytes, exact := l.growth()
		switch {
		case records == 0:
			l.Traffic = plan.Known(0.0)
		case exact:
			l.Traffic = plan.Known(bytes)
		case l.storedSize() > 0:
			l.Traffic = plan.Known(max(bytes, records*l.storedSize()))
		case usual[l.ID.Topic] > 0:
			l.Traffic = plan.Known(max(bytes, records*usual[l.ID.Topic]))
		}
	}
}
