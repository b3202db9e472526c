package load

import (
	"math"
	"slices"
	"testing"
	"time"

	"github.com/kmove/kmove/plan"
)

var now = time.Date(2030, time.January, 1, 0, 0, 0, 0, time.UTC)

// record is one that a log still holds. Each has 1000 bytes.
type record struct {
	offset int64
	stamp  time.Time
}

// written returns so many records for each of the last hours, evenly spaced.
func written(perHour ...int) (log []record) {
	for hour, n := range perHour {
		for i := range n {
			log = append(log, record{int64(len(log)), now.Add(time.Duration(hour-len(perHour))*time.Hour + time.Hour*time.Duration(i)/time.Duration(n))})
		}
	}
	return log
}

// renumber makes a log start at offset zero.
func renumber(log []record) []record {
	for i := range log {
		log[i].offset = int64(i)
	}
	return log
}

func restamp(log []record, f func(record) time.Time) []record {
	for i, r := range log {
		log[i].stamp = f(r)
	}
	return log
}

func TestTimelineIsRightOrUnknown(t *testing.T) {
	steady := func() []record { return written(600, 600, 600, 600, 600) }
	only := func(offset int64, by time.Duration) []record {
		return restamp(steady(), func(r record) time.Time { return r.stamp.Add(map[int64]time.Duration{offset: by}[r.offset]) })
	}
	u := math.NaN()
	for name, tc := range map[string]struct {
		log []record
		// sampled is how many of the records came during the sample.
		sampled   int64
		compacted bool
		want      Series // in records per hour
	}{
		"steady":                  {log: steady(), want: Series{600, 600, 600, 600}},
		"a silence, then a burst": {log: written(10, 0, 0, 3000, 10), want: Series{0, 0, 3000, 10}},
		"batches with one stamp each": {
			log:  restamp(written(10, 500, 0, 0, 900), func(r record) time.Time { return r.stamp.Truncate(time.Hour) }),
			want: Series{500, 0, 0, 900},
		},
		"idle":                             {log: written(10, 0, 0, 0, 0), want: Series{0, 0, 0, 0}},
		"younger than the history":         {log: written(300, 200), want: Series{u, u, 300, 200}},
		"begun within an hour":             {log: renumber(written(600, 600, 600)[500:]), want: Series{u, u, 600, 600}},
		"begun within the last hour":       {log: renumber(written(600)[550:])},
		"a batch, and yesterday's deleted": {log: written(50, 0, 3000, 0, 0)[50:], want: Series{u, 3000, 0, 0}},
		"partly deleted":                   {log: steady()[1500:], want: Series{u, u, 600, 600}},
		"one record stamped late":          {log: only(2000, -50*time.Hour), want: Series{600, 600, 600, 600}},
		"one stamped hours ahead":          {log: only(700, 3*time.Hour)},
		"one from the future":              {log: only(700, 100*time.Hour)},
		"stamped in seconds":               {log: restamp(steady(), func(r record) time.Time { return time.UnixMilli(r.stamp.Unix()) })},
		"without stamps":                   {log: restamp(steady(), func(record) time.Time { return time.UnixMilli(-1) })},
		"replayed with old stamps":         {log: restamp(steady(), func(r record) time.Time { return r.stamp.Add(-2 * time.Hour) }), sampled: 2},
		"partly compacted": {
			log:     slices.DeleteFunc(steady(), func(r record) bool { return r.offset < 1700 && r.offset%400 != 0 }),
			sampled: 2, compacted: true, want: Series{u, 600, 600, 600},
		},
	} {
		t.Run(name, func(t *testing.T) {
			start, end := tc.log[0].offset, tc.log[len(tc.log)-1].offset+1
			logs := []Log{{Seen: true, Compacted: tc.compacted, First: Span{start, end - tc.sampled, 0}, Last: Span{start, end, 10 * time.Second}}}
			l, size := &logs[0], plan.Bytes(1000*len(tc.log))
			l.SawSize(size-plan.Bytes(1000*tc.sampled), 0)
			l.SawSize(size, 10*time.Second)
			SetTraffic(logs)

			h, err := NewHistory(4*time.Hour, 0)
			if h.End = now; err != nil {
				t.Fatal(err)
			}
			var timeline Timeline
			for _, search := range h.Searches() {
				if at, needed := search.Time(l, &timeline); needed {
					found := Found{Answered: true}
					if i := slices.IndexFunc(tc.log, func(r record) bool { return !r.stamp.Before(at) }); i >= 0 {
						found = Found{true, true, tc.log[i].offset, tc.log[i].stamp}
					}
					search.Record(l, &timeline, found)
				}
			}
			got := timeline.Traffic(h, l)
			for i := range got {
				got[i] = math.Round(got[i] * 3.6)
			}
			if slices.Compare(got, tc.want) != 0 {
				t.Errorf("got %v, want %v", got, tc.want)
			}
		})
	}
}
