package report

import (
	"fmt"
	"io"
	"math"
	"strings"
	"text/tabwriter"

	"github.com/kmove/kmove/plan"
)

// How much of a long list the text shows.
const (
	textHolders = 24
	textLines   = 10
	barWidth    = 20
)

// Text writes a report on what p would do to c, for a terminal or for a code
// block in a pull request. It fails, writing nothing, unless p passes
// [plan.Plan.Check] on c.
func Text(w io.Writer, c plan.Cluster, p plan.Plan) error {
	f, err := gather(c, p)
	if err != nil {
		return err
	}
	var t text
	t.heading(f.Title())
	for _, c := range f.Costs {
		t.row(c.Name, c.Value, c.Verdict)
	}
	t.list("Risks", f.Risks(textLines))
	t.list("Warnings", f.Warnings(textLines))
	t.list("Left undone", f.Undone(textLines))
	t.list("Other steps", f.Steps(textLines))
	t.brokers(f.loads)
	for _, m := range f.Measures {
		if m.Additive && !m.Spread(f.Racks).Same {
			t.bars(m, "rack", f.Racks)
		}
	}
	t.disks(f.Disks)
	t.list("Sent from broker to broker, "+f.Flows.Show(f.Flows.Total), f.Flows.Largest(textLines))
	t.list("Sent from rack to rack, "+f.Flows.Show(f.Flows.CrossRack)+" across racks", largest(f.Flows, f.Flows.Racks, textLines, rackName))
	t.list("Changes, the largest first", f.Changes(textLines))
	return t.writeTo(w)
}

// Bars writes the part of [Text] that draws each broker's load before and
// after. It takes any two states, such as snapshots from either side of a run.
// Of more than 24 brokers it draws those that change most and end highest and
// lowest.
func Bars(w io.Writer, before, after plan.Cluster) error {
	var t text
	t.brokers(compare(before, after))
	return t.writeTo(w)
}

// text is a series of headed tables, with tabs between the cells.
type text struct{ lines []string }

func (t *text) heading(line string) {
	if t.lines != nil {
		t.lines = append(t.lines, "")
	}
	t.lines = append(t.lines, line)
}

func (t *text) row(cells ...string) { t.lines = append(t.lines, "  "+strings.Join(cells, "\t")) }

func (t *text) more(n int) {
	if n > 0 {
		t.row("... and " + showCount(float64(n)) + " more")
	}
}

func (t *text) list(heading string, l listing) {
	if l.Lines != nil {
		t.heading(heading)
	}
	for _, line := range l.Lines {
		t.row(line)
	}
	t.more(l.More)
}

func (t *text) brokers(l loads) {
	for i, h := range l.Headroom() {
		if i == 0 {
			t.heading("Highest use of a broker's capacity")
		}
		t.pair(h.Name, h.Use, h.Note)
	}
	for i, m := range l.Measures {
		if spread := m.Spread(l.Brokers); spread.Same && i > 0 {
			t.heading(m.Name + " per broker: " + spread.After + ", unchanged")
		} else {
			t.bars(m, "broker", l.Brokers)
		}
	}
}

func (t *text) bars(m measure, noun string, holders []holder) {
	spread, peak := m.Spread(holders), m.Peak(holders)
	t.heading(fmt.Sprintf("%s per %s: %s before, %s after", m.Name, noun, spread.Before, spread.After))
	shown := m.telling(holders, textHolders)
	for _, h := range shown {
		label := h.Name
		if h.Rack != "" {
			label += " (" + name(h.Rack) + ")"
		}
		t.pair(label, m.Pair(h, peak), h.Note)
	}
	t.more(len(holders) - len(shown))
}

func (t *text) pair(label string, p pair, note string) {
	if p.Capacity != "" {
		p.Before, p.After = p.Before+" ("+p.BeforeUse+")", p.After+" ("+p.AfterUse+" of "+p.Capacity+")"
		if p.Over {
			p.After += ", over capacity"
		}
	}
	t.row(label, bar(p.BeforeShare)+" "+p.Before, "->", bar(p.AfterShare)+" "+p.After, note)
}

func (t *text) disks(all []disk) {
	if all != nil {
		t.heading("Disks, the fullest first")
	}
	for _, d := range all[:min(len(all), textLines)] {
		t.pair(brokerName(d.Broker)+":"+d.Path, d.Fill, d.Note)
	}
	t.more(len(all) - textLines)
}

// bar draws a share of the full width. Only nothing is drawn as nothing.
func bar(share float64) string {
	n := 0
	if share > 0 {
		n = max(1, int(math.Round(min(share, 1)*barWidth)))
	}
	return strings.Repeat("█", n) + strings.Repeat("·", barWidth-n)
}

func (t *text) writeTo(w io.Writer) error {
	var aligned, out strings.Builder
	table := tabwriter.NewWriter(&aligned, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, strings.Join(t.lines, "\n"))
	if err := table.Flush(); err != nil {
		return err
	}
	for line := range strings.Lines(aligned.String()) {
		out.WriteString(strings.TrimRight(line, " \n") + "\n")
	}
	_, err := io.WriteString(w, out.String())
	return err
}
