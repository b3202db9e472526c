package load

import (
	"math"
	"slices"
	"time"
)

// Found is the answer to a search of a log by time: the first record whose
// timestamp is not before that time.
type Found struct {
	// Answered is false if the search failed, and Any if there is no such record.
	Answered, Any bool
	Offset        int64
	Stamp         time.Time
}

// clockSkew is how far a producer's clock, or the delay of its records, may be from ours.
const clockSkew = 5 * time.Minute

// firstPlausible is before the first release of Kafka. An earlier timestamp is in
// the wrong unit, or is no time at all.
var firstPlausible = time.Date(2010, time.January, 1, 0, 0, 0, 0, time.UTC)

const unknownOffset = -1

// Timeline is where one log stood at the beginning of each step of a [History].
type Timeline struct {
	// offsets is nil if nothing was written during the history.
	offsets []int64
	// oldest is the first offset that was still there after all searches.
	oldest int64
	// gap is the record that ended the longest silence, and gapSteps the length of that.
	gap      Found
	gapSteps int
	// odd says that the timestamps do not tell when records were written, and
	// failed that a search which would have shown that got no answer.
	odd, failed bool
}

// Search is one question to ask of every log.
type Search struct {
	// Time returns the time to search a log for, or false if it need not be asked.
	Time func(*Log, *Timeline) (time.Time, bool)
	// Record takes the answer.
	Record func(*Log, *Timeline, Found)
}

// Searches returns the searches that fill in timelines, in the order to make them.
// The history must end when the sample did.
func (h History) Searches() []Search {
	var searches []Search
	for step := range h.Steps {
		searches = append(searches, Search{
			func(_ *Log, t *Timeline) (time.Time, bool) { return h.Begins(step), step == 0 || t.written() },
			func(l *Log, t *Timeline, f Found) { t.recordStep(h, step, l, f) },
		})
	}
	// check makes a search whose answer says whether the timestamps are odd.
	check := func(when func(*Log, *Timeline) (time.Time, bool), odd func(*Log, *Timeline, Found) bool) Search {
		return Search{when, func(l *Log, t *Timeline, f Found) {
			t.failed = t.failed || !f.Answered
			t.odd = t.odd || f.Answered && odd(l, t, f)
		}}
	}
	return append(searches,
		// No record may be from the future. Searching takes time, in which more are written.
		check(func(_ *Log, t *Timeline) (time.Time, bool) { return h.End.Add(clockSkew), t.written() },
			func(l *Log, _ *Timeline, f Found) bool { return f.Any && f.Offset < l.Last.End }),
		// Records that were written during the sample must say so.
		check(func(l *Log, _ *Timeline) (time.Time, bool) {
			return h.End.Add(l.First.At - l.Last.At - clockSkew), l.Last.End > l.First.End
		}, func(l *Log, _ *Timeline, f Found) bool { return !f.Any || f.Offset >= l.Last.End }),
		check(func(_ *Log, t *Timeline) (time.Time, bool) { return t.gap.Stamp.Add(time.Millisecond), t.gap.Any },
			func(l *Log, t *Timeline, f Found) bool { return t.gapIsFalse(h, l, f) }),
		// Last, so that it shows what retention deleted meanwhile.
		check(func(l *Log, _ *Timeline) (time.Time, bool) { return time.UnixMilli(0), l.Last.End > l.Last.Start },
			func(_ *Log, t *Timeline, f Found) bool {
				t.oldest = f.Offset
				return !f.Any || f.Stamp.Before(firstPlausible)
			}),
	)
}

// written reports whether there are writes to look into.
func (t *Timeline) written() bool { return t.offsets != nil && !t.odd && !t.failed }

func (t *Timeline) recordStep(h History, step int, l *Log, f Found) {
	if step == 0 && f.Answered && !f.Any {
		return
	}
	if step == 0 {
		t.offsets = slices.Repeat([]int64{unknownOffset}, h.Steps)
	}
	silence := f.Stamp.Sub(h.Begins(step))
	switch {
	case !f.Answered:
		t.failed = true // also spares a broker that does not answer the remaining searches
	case !f.Any:
		t.offsets[step] = l.Last.End
	case l.Compacted && silence > h.Step/20:
		// The records of that time may have been compacted away.
	default:
		t.offsets[step] = min(f.Offset, l.Last.End)
		if steps := int(silence / h.Step); steps > t.gapSteps {
			t.gap, t.gapSteps = f, steps
		}
	}
}

// gapIsFalse judges the longest silence by the record found a millisecond after
// its end. One record that is stamped hours ahead is the answer to every search
// until then, which looks like a silence followed by a burst. In that case the
// whole burst seems to fall within a millisecond, and the log carries straight on.
func (t *Timeline) gapIsFalse(h History, l *Log, next Found) bool {
	const fewRecords = 100
	stepEnd := l.Last.End
	if after := int(t.gap.Stamp.Sub(h.Begins(0))/h.Step) + 1; after < h.Steps {
		stepEnd = t.offsets[after]
	}
	burst := next.Offset - t.gap.Offset
	return next.Any && next.Stamp.Sub(t.gap.Stamp) < h.Step/10 && burst > fewRecords && burst > (stepEnd-t.gap.Offset)/3
}

// Odd reports whether the log's timestamps cannot be trusted.
func (t *Timeline) Odd() bool { return t.odd }

// Traffic returns the bytes per second written in each step, or nil if none is known.
func (t *Timeline) Traffic(h History, l *Log) Series {
	emptied := l.Last.Start == l.Last.End && l.Last.Start > 0
	if !l.Seen || t.odd || t.failed || emptied {
		return nil
	}
	if t.offsets == nil {
		return make(Series, h.Steps)
	}
	size := l.historicSize()
	if size == 0 {
		return nil
	}
	rates, partial, highest := h.UnknownSeries(), -1, math.Inf(-1)
	for step, from := range t.offsets {
		to := l.Last.End
		if step+1 < h.Steps {
			to = t.offsets[step+1]
		}
		// Steps before the oldest record are unknown, also for a new topic, whose
		// load is not to be averaged with the time before it existed.
		if from == unknownOffset || to < from || to <= t.oldest {
			continue
		}
		if rates[step] = float64(to-from) * size / h.Step.Seconds(); from > t.oldest {
			highest = max(highest, rates[step])
		} else {
			partial = step
		}
	}
	if highest < 0 {
		return nil
	}
	// The step of the oldest record may be there only in part, so its rate is a
	// lower bound. It counts only if it is the peak even so, as a nightly batch is.
	if partial >= 0 && rates[partial] <= highest {
		rates[partial] = math.NaN()
	}
	return rates
}

// historicSize returns the bytes per offset to apply to a history, or zero if
// that cannot be told.
func (l *Log) historicSize() float64 {
	stored, fresh := l.storedSize(), l.freshSize()
	switch {
	case stored == 0:
		return fresh
	case l.Last.Start > 0 && fresh > 0 && stored > 2*fresh:
		return 0 // DeleteRecords moves the start offset, and leaves the bytes on disk
	}
	return stored
}

// shareBefore returns the share of the timeline's records that lie before an offset.
func (t *Timeline) shareBefore(offset int64, l *Log) float64 {
	if t == nil {
		return 0
	}
	for _, first := range t.offsets {
		if first != unknownOffset && first < l.Last.End {
			return min(max(float64(offset-first)/float64(l.Last.End-first), 0), 1)
		}
	}
	return 0
}
