package rehearsal

import (
	"cmp"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/kmove/kmove/plan/report"
	"github.com/kmove/kmove/reassign/autopilot"
)

// HTML draws the rehearsal as one page: each broker's load over time, with the
// story's events and the decisions marked. The page has no scripts and loads nothing.
func (r Result) HTML(w io.Writer) error {
	t := report.Timeline{Title: "A rehearsal of " + inWords(r.End.Sub(r.Start)), Length: r.End.Sub(r.Start), Figures: r.figures()}
	t.Lanes = []string{"story"}
	for _, job := range autopilot.Jobs() {
		t.Lanes = append(t.Lanes, string(job))
	}
	t.Lanes = append(t.Lanes, "run", "alerts", "waits")
	for _, a := range r.Status.Alerts {
		t.Warnings = append(t.Warnings, "Still so at the end: "+a.Detail)
	}
	for _, s := range r.Samples {
		t.Samples = append(t.Samples, report.Sample{At: r.since(s.Time), Loads: s.Loads, Down: s.Down, Copied: s.BytesCopied})
	}
	for _, e := range r.Events {
		m := report.Mark{At: e.At, Lane: "story", Tone: report.ToneEvent, Label: "story", Text: e.String()}
		if len(e.Stop) > 0 {
			m.Tone = report.ToneFailure
		}
		t.Marks = append(t.Marks, m)
	}
	for i := range r.Decisions {
		t.Marks = append(t.Marks, r.mark(i))
	}
	return t.HTML(w)
}

// since gives a time from the start. The last pass may run a little past the end.
func (r Result) since(t time.Time) time.Duration { return min(t.Sub(r.Start), r.End.Sub(r.Start)) }

func (r Result) mark(decision int) report.Mark {
	d := r.Decisions[decision]
	m := report.Mark{At: r.since(d.Time)}
	m.Label, m.Text, _ = strings.Cut(d.String(), ": ")
	switch job := cmp.Or(string(d.Job), "run"); d.Action {
	case autopilot.ActionStart:
		m.Lane, m.Tone, m.Until = job, report.ToneWork, r.since(r.planEnd(decision))
	case autopilot.ActionPropose:
		m.Lane, m.Tone = job, report.ToneWork
	case autopilot.ActionStop:
		m.Lane, m.Tone = job, report.ToneWarning
	case autopilot.ActionFail:
		m.Lane, m.Tone = job, report.ToneFailure
	case autopilot.ActionAlert:
		m.Lane, m.Tone = "alerts", report.ToneWarning
	case autopilot.ActionWait:
		m.Lane = "waits"
	case autopilot.ActionRest, autopilot.ActionWork, autopilot.ActionDone:
	}
	return m
}

// planEnd returns when the plan that a decision started was done, failed or was replaced.
func (r Result) planEnd(decision int) time.Time {
	later, job := r.Decisions[decision+1:], r.Decisions[decision].Job
	if i := slices.IndexFunc(later, func(d autopilot.Decision) bool {
		return d.Action == autopilot.ActionStart || d.Action == autopilot.ActionDone || d.Action == autopilot.ActionFail && d.Job == job
	}); i >= 0 {
		return later[i].Time
	}
	return r.End
}

func (r Result) figures() []report.Figure {
	byAction, byJob := map[autopilot.Action]int{}, map[autopilot.Job]int{}
	for _, d := range r.Decisions {
		if byAction[d.Action]++; d.Action == autopilot.ActionStart || d.Action == autopilot.ActionPropose {
			byJob[d.Job]++
		}
	}
	var jobs []string
	for _, job := range autopilot.Jobs() {
		if byJob[job] > 0 {
			jobs = append(jobs, fmt.Sprintf("%d to %s", byJob[job], job))
		}
	}
	plans := report.Figure{Name: "plans started", Value: strconv.Itoa(byAction[autopilot.ActionStart] + byAction[autopilot.ActionPropose]), Note: strings.Join(jobs, ", ")}
	if r.Status.DryRun {
		plans.Name = "plans proposed in a dry run"
	}
	if failed := byAction[autopilot.ActionFail]; failed > 0 {
		plans.Note = strings.Join(append(jobs, fmt.Sprintf("%d failed or refused", failed)), ", ")
	}
	copied, stored := report.Figure{Name: "copied", Value: r.BytesCopied.String()}, 0.0
	for _, l := range r.Cluster.Loads() {
		stored += float64(l.Bytes)
	}
	if stored > 0 {
		copied.Note = fmt.Sprintf("%.0f%% of what is stored at the end", 100*float64(r.BytesCopied)/stored)
	}
	return []report.Figure{
		copied, plans,
		{Name: "alerts", Value: strconv.Itoa(byAction[autopilot.ActionAlert]), Note: fmt.Sprintf("%d left at the end", len(r.Status.Alerts))},
		{Name: "at the end", Value: string(r.Status.Phase), Note: r.Status.Decision.Reason},
	}
}

// inWords gives a time as in "30 days".
func inWords(d time.Duration) string {
	const day = 24 * time.Hour
	switch {
	case d > day && d%day == 0:
		return fmt.Sprintf("%d days", d/day)
	case d > time.Hour && d%time.Hour == 0:
		return fmt.Sprintf("%d hours", d/time.Hour)
	}
	return d.String()
}
