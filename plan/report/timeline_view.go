package report

import (
	"fmt"
	"math"
	"slices"
	"strings"
	"time"
)

// view is the drawing of one window of a timeline. Places in it are shares of its width.
type view struct {
	window
	// Begins and Caption are the time and text of the first mark that is not plain.
	Begins  time.Duration
	Caption string
	Ticks   []tick
	Lanes   []lane
	Rules   []pin
	Charts  []chart
}

type tick struct {
	X    float64
	Text string
}

type lane struct {
	Name string
	Pins []pin
}

// pin is a mark in its place. Row is its index in the list of marks, or -1 for an outage.
type pin struct {
	X, Width float64
	Row      int
	Tone     Tone
	Text     string
}

type chart struct {
	Name, Top, Middle string
	Lines             []line
}

// line holds SVG paths in a box of boxWidth by boxHeight. Broker is nil for the whole cluster.
type line struct {
	Broker   *track
	Up, Down string
}

const (
	boxWidth, boxHeight = 2000, 200
	// More rules than maxRules would hide the charts, and more lanes of outages than maxOutageLanes push them away.
	maxRules, maxOutageLanes = 60, 8
)

func (w window) x(t time.Duration) float64 {
	return min(max(float64(t-w.From)/float64(w.To-w.From), 0), 1)
}

// pin places what lasted from one time until another, and reports whether it shows.
func (w window) pin(from, until time.Duration) (pin, bool) {
	return pin{X: w.x(from), Width: w.x(until) - w.x(from), Row: -1}, from <= w.To && until >= w.From
}

// ticks returns eight round times at most.
func (w window) ticks() (ticks []tick) {
	const s, m, h = time.Second, time.Minute, time.Hour
	var step time.Duration
	for _, step = range []time.Duration{s, 5 * s, 15 * s, m, 2 * m, 5 * m, 15 * m, 30 * m, h, 2 * h, 6 * h, 12 * h, day, 2 * day, 5 * day} {
		if (w.To-w.From)/step < 8 {
			break
		}
	}
	for (w.To-w.From)/step >= 8 {
		step *= 2
	}
	for n := (w.From + step - 1) / step; n <= w.To/step; n++ {
		ticks = append(ticks, tick{w.x(n * step), clock(n * step)})
	}
	return ticks
}

func (p timelinePage) view(w window) view {
	v := view{window: w, Ticks: w.ticks(), Lanes: p.outages(w), Charts: p.charts(w)}
	pins := map[string][]pin{}
	for row, m := range p.Rows {
		placed, shows := w.pin(m.At, max(m.At, m.Until))
		if !shows {
			continue
		}
		placed.Row, placed.Tone, placed.Text = row, m.Tone, fmt.Sprintf("%s, %s: %s", clock(m.At), m.Label, m.Text)
		if pins[m.Lane] = append(pins[m.Lane], placed); m.Tone != TonePlain && m.At >= w.From {
			if v.Rules = append(v.Rules, placed); len(v.Rules) == 1 {
				v.Begins, v.Caption = m.At, m.Text
			}
		}
	}
	for _, name := range p.Lanes {
		if len(pins[name]) > 0 {
			v.Lanes = append(v.Lanes, lane{name, pins[name]})
		}
	}
	if len(v.Rules) > maxRules {
		v.Rules = nil
	}
	return v
}

// until returns when a sample stops holding.
func (p timelinePage) until(sample int) time.Duration {
	if sample+1 < len(p.Samples) {
		return p.Samples[sample+1].At
	}
	return p.Length
}

// outages returns a lane for each broker that is down within w, or one for all if they are many.
func (p timelinePage) outages(w window) (lanes []lane) {
	all := lane{Name: "brokers down"}
	for _, b := range p.Brokers {
		own := lane{Name: fmt.Sprintf("broker %d down", b.ID)}
		for i := 0; i < len(b.down); i++ {
			if !b.down[i] {
				continue
			}
			from := p.Samples[i].At
			for i+1 < len(b.down) && b.down[i+1] {
				i++
			}
			if placed, shows := w.pin(from, p.until(i)); shows {
				placed.Tone, placed.Text = ToneFailure, fmt.Sprintf("%s from %s until %s", own.Name, clock(from), clock(p.until(i)))
				own.Pins = append(own.Pins, placed)
			}
		}
		if len(own.Pins) > 0 {
			lanes, all.Pins = append(lanes, own), append(all.Pins, own.Pins...)
		}
	}
	if len(lanes) > maxOutageLanes {
		return []lane{all}
	}
	return lanes
}

// charts returns one for each measure that has figures within w, and one of what was copied.
func (p timelinePage) charts(w window) (charts []chart) {
	var shown []int
	for i, s := range p.Samples {
		if s.At <= w.To && p.until(i) >= w.From {
			shown = append(shown, i)
		}
	}
	// Most people look for the bytes first.
	all := measures()
	first := slices.IndexFunc(all, func(m measure) bool { return m.Usage != nil })
	for _, m := range slices.Concat(all[first:first+1], all[:first], all[first+1:]) {
		values := make([][]float64, len(p.Brokers))
		for b, t := range p.Brokers {
			for _, i := range shown {
				value := math.NaN()
				if l := t.loads[i]; l != nil && (m.Additive || l.Fill.Known) {
					value = m.Of(*l)
				}
				values[b] = append(values[b], value)
			}
		}
		if c, top := newChart(m.Name, m.Show, slices.Concat(values...)); top > 0 {
			for b := range p.Brokers {
				c.Lines = append(c.Lines, p.line(w, shown, values[b], top, &p.Brokers[b]))
			}
			// Grey lines lie beneath the others.
			slices.SortStableFunc(c.Lines, func(a, b line) int { return min(a.Broker.Colour, 1) - min(b.Broker.Colour, 1) })
			charts = append(charts, c)
		}
	}
	var copied []float64
	for _, i := range shown {
		copied = append(copied, float64(p.Samples[i].Copied))
	}
	if c, top := newChart("Total copied", showBytes, copied); top > 0 {
		c.Lines = []line{p.line(w, shown, copied, top, nil)}
		charts = append(charts, c)
	}
	return charts
}

// newChart returns a chart from zero up to top, which is a round figure above the values,
// or zero if they all are.
func newChart(name string, show func(float64) string, values []float64) (_ chart, top float64) {
	for _, v := range values {
		if v > top {
			top = v
		}
	}
	if top > 0 {
		unit := 1.0
		if strings.Contains(show(top), "iB") {
			unit = math.Pow(1024, math.Floor(math.Log2(top)/10))
		}
		// The middle has two digits at most, and is whole for a count.
		step := unit * math.Pow(10, math.Floor(math.Log10(top/unit/2)))
		if step >= 10*unit {
			step /= 2
		}
		if top >= 1 {
			step = max(step, 1)
		}
		top = 2 * step * (math.Floor(top/2/step) + 1)
	}
	return chart{Name: name, Top: show(top), Middle: show(top / 2)}, top
}

// line draws the values of the samples that are shown as steps, with a gap for each NaN.
func (p timelinePage) line(w window, shown []int, values []float64, top float64, b *track) line {
	var up, down strings.Builder
	var pen *strings.Builder
	var end, level int
	lift := func() {
		if pen != nil {
			fmt.Fprintf(pen, "H%d", end)
		}
	}
	for n, i := range shown {
		if math.IsNaN(values[n]) {
			lift()
			pen = nil
			continue
		}
		next, x, y := &up, int(boxWidth*w.x(p.Samples[i].At)), int(math.Round(boxHeight*(1-values[n]/top)))
		if b != nil && b.down[i] {
			next = &down
		}
		if pen == nil {
			level = y
		}
		if next != pen {
			lift()
			fmt.Fprintf(next, "M%d %d", x, level)
		}
		if y != level {
			fmt.Fprintf(next, "H%dV%d", x, y)
		}
		pen, level, end = next, y, int(boxWidth*w.x(p.until(i)))
	}
	lift()
	return line{b, up.String(), down.String()}
}
