package report

import (
	"cmp"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/kmove/kmove/plan"
)

// Timeline is a cluster's load over time, and what happened meanwhile. Its times
// count from its start. A rehearsal of the autopilot draws itself with one.
type Timeline struct {
	Title   string
	Length  time.Duration
	Figures []Figure
	// Warnings are what the reader should know first.
	Warnings []string
	// Samples are in order of time. Each is drawn as holding until the next.
	Samples []Sample
	// Marks may be in any order.
	Marks []Mark
	// Lanes names the rows in which marks are drawn, from the top. An empty one is left out.
	Lanes []string
}

// Figure is a headline figure of a [Timeline].
type Figure struct{ Name, Value, Note string }

// Sample is what the brokers carried at one time of a [Timeline].
type Sample struct {
	At    time.Duration
	Loads []plan.Load
	// Down lists the brokers that were offline.
	Down []int32
	// Copied is the total so far.
	Copied plan.Bytes
}

// Mark is something that happened at one time of a [Timeline].
type Mark struct {
	At time.Duration
	// Until is when it ended, if it lasted.
	Until time.Duration
	// Lane is one of [Timeline.Lanes]. With none it is only listed.
	Lane string
	Tone Tone
	// Label is a word or two, and Text a sentence.
	Label, Text string
}

// Tone is how a [Mark] is coloured.
type Tone string

// The tones. A mark with any but the first is also ruled across the charts, and gets a close-up.
const (
	TonePlain   Tone = ""
	ToneEvent   Tone = "event"
	ToneWork    Tone = "work"
	ToneWarning Tone = "warning"
	ToneFailure Tone = "failure"
)

// HTML writes the timeline as one page, which has no scripts and loads nothing. It
// fails, writing nothing, on a time out of order or beyond the length, or an unknown lane or tone.
func (t Timeline) HTML(w io.Writer) error {
	if err := t.validate(); err != nil {
		return err
	}
	p := newTimelinePage(t)
	p.Whole = p.view(window{0, t.Length})
	busy := p.busyWindows()
	for _, each := range busy[:min(len(busy), maxCloseUps)] {
		p.CloseUps = append(p.CloseUps, p.view(each))
	}
	p.MoreCloseUps = len(busy) - len(p.CloseUps)
	return render(w, "timeline.html", p)
}

func (t Timeline) validate() error {
	if t.Length <= 0 {
		return fmt.Errorf("%w: a timeline of %v; give a length above zero", plan.ErrInvalid, t.Length)
	}
	var last time.Duration
	for i, s := range t.Samples {
		if s.At < last || s.At > t.Length {
			return fmt.Errorf("%w: sample %d is at %v, and not between %v and %v", plan.ErrInvalid, i, s.At, last, t.Length)
		}
		last = s.At
	}
	for i, m := range t.Marks {
		if m.At < 0 || max(m.At, m.Until) > t.Length || m.Until != 0 && m.Until < m.At {
			return fmt.Errorf("%w: mark %d is from %v until %v, in a timeline of %v", plan.ErrInvalid, i, m.At, m.Until, t.Length)
		}
		if !slices.Contains([]Tone{TonePlain, ToneEvent, ToneWork, ToneWarning, ToneFailure}, m.Tone) {
			return fmt.Errorf("%w: mark %d has the unknown tone %q", plan.ErrInvalid, i, m.Tone)
		}
		if m.Lane != "" && !slices.Contains(t.Lanes, m.Lane) {
			return fmt.Errorf("%w: mark %d is in the lane %q, and the lanes are %q", plan.ErrInvalid, i, m.Lane, t.Lanes)
		}
	}
	return nil
}

const (
	// colours is how many the page's style has for brokers.
	colours     = 10
	maxCloseUps = 12
)

type timelinePage struct {
	Timeline
	Brokers []track
	// Rows holds the marks in order of time.
	Rows         []Mark
	Whole        view
	CloseUps     []view
	MoreCloseUps int
}

// track is one broker over time.
type track struct {
	ID   int32
	Rack string
	// Colour counts from 1, and is 0 for grey.
	Colour int
	// loads and down have an entry for each sample. A load is nil while the broker is unknown.
	loads []*plan.Load
	down  []bool
}

func newTimelinePage(t Timeline) timelinePage {
	p := timelinePage{Timeline: t, Rows: slices.Clone(t.Marks)}
	slices.SortStableFunc(p.Rows, func(a, b Mark) int { return cmp.Compare(a.At, b.At) })
	index := map[int32]int{}
	of := func(id int32) *track {
		if _, ok := index[id]; !ok {
			index[id] = len(p.Brokers)
			p.Brokers = append(p.Brokers, track{ID: id, loads: make([]*plan.Load, len(t.Samples)), down: make([]bool, len(t.Samples))})
		}
		return &p.Brokers[index[id]]
	}
	for i, s := range t.Samples {
		for j, l := range s.Loads {
			b := of(l.Broker)
			b.loads[i], b.Rack = &s.Loads[j], cmp.Or(l.Rack, b.Rack)
		}
		for _, id := range s.Down {
			of(id).down[i] = true
		}
	}
	slices.SortFunc(p.Brokers, func(a, b track) int { return cmp.Compare(a.ID, b.ID) })
	colour(p.Brokers)
	return p
}

// colour gives each broker a colour. If there are too few, they go to the brokers
// that join or fail first.
func colour(brokers []track) {
	used := 0
	give := func(b *track) {
		if b.Colour == 0 && used < colours {
			used++
			b.Colour = used
		}
	}
	for i := 0; len(brokers) > 0 && i < len(brokers[0].loads); i++ {
		for n, b := range brokers {
			if len(brokers) <= colours || b.down[i] || b.loads[0] == nil && b.loads[i] != nil {
				give(&brokers[n])
			}
		}
	}
}

// window is a stretch of a timeline.
type window struct{ From, To time.Duration }

// busyWindows returns the stretches whose marks are too close to tell apart at full length.
func (p timelinePage) busyWindows() (busy []window) {
	gap, marks := p.Length/100, 0
	var w window
	flush := func() {
		if margin := (w.To - w.From) / 10; marks > 1 && margin > 0 && w.To-w.From < p.Length/4 {
			busy = append(busy, window{max(w.From-margin, 0), min(w.To+margin, p.Length)})
		}
	}
	for _, m := range p.Rows {
		if m.Tone == TonePlain {
			continue
		}
		if marks == 0 || m.At > w.To+gap {
			flush()
			w, marks = window{m.At, m.At}, 0
		}
		if w.To = max(w.To, m.At, m.Until); m.Until > m.At {
			marks++ // its end is a mark too
		}
		marks++
	}
	flush()
	return busy
}

// Clock gives a time as in "2d 3h 5m".
func (timelinePage) Clock(d time.Duration) string { return clock(d) }

const day = 24 * time.Hour

func clock(d time.Duration) string {
	var parts []string
	d = d.Round(time.Second)
	for i, unit := range []time.Duration{day, time.Hour, time.Minute, time.Second} {
		if d >= unit {
			parts, d = append(parts, fmt.Sprintf("%d%c", d/unit, "dhms"[i])), d%unit
		}
	}
	return cmp.Or(strings.Join(parts, " "), "0")
}
