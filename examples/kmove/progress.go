package main

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/cheggaaa/pb/v3"

	"github.com/kmove/kmove/reassign"
)

const (
	linesApart   = 10 * time.Second // where there is no terminal
	listedAtMost = 20               // the JSON has them all
)

// progress shows a run as it goes: on a terminal as one line that is redrawn,
// and elsewhere as a plain line now and then.
type progress struct {
	con     *console
	verbose bool
	// forward, if set, receives every event too.
	forward  func(reassign.Event)
	lastLine time.Time
	// saidPaused is set once the pause of a resumed run has been explained.
	saidPaused bool
}

func (p *progress) event(e reassign.Event) {
	routine := e.Kind == reassign.EventStarted ||
		e.Kind == reassign.EventEnded && (e.Move.State == reassign.Done || e.Move.State == reassign.Cancelled)
	if p.verbose || !routine {
		p.con.say("%v", e)
	}
	if p.forward != nil {
		p.forward(e)
	}
}

func (p *progress) status(s reassign.Status) {
	if s.Held == "paused" && !p.saidPaused {
		p.saidPaused = true
		p.con.say("the journal records a pause, so nothing new starts; to end it, stop this and resume with --continue")
	}
	switch {
	case s.Ended:
	case p.con.width() > 0:
		p.con.drawStatus(s)
	case changes(s) > 0 && time.Since(p.lastLine) >= linesApart:
		p.lastLine = time.Now()
		p.con.say("%v", s)
	}
}

func changes(s reassign.Status) int {
	return s.Queued + s.Running + s.Done + s.Skipped + s.Failed + s.Cancelled
}

// barTemplate is a bar of 16 cells between two spaces, when it is 18 wide.
const barTemplate pb.ProgressBarTemplate = `{{bar . " " "█" "█" "░" " "}}`

// drawBar shows on a terminal how much of some work is done, followed by facts
// about it, until the next output. Elsewhere it does nothing. The facts that
// matter most come first, since a narrow terminal cuts the line.
func (con *console) drawBar(done, all int64, facts ...string) {
	if con.width() == 0 {
		return
	}
	all = max(1, all)
	bar := barTemplate.New(0).SetTotal(all).SetCurrent(done).SetWidth(18)
	con.draw(fmt.Sprintf("%s %2d%% %s", strings.TrimSpace(bar.String()), 100*done/all, strings.Join(facts, ", ")))
}

// drawStatus draws how far a run has come: by bytes, or by changes if it copies nothing.
func (con *console) drawStatus(s reassign.Status) {
	done, all := int64(s.BytesDone), int64(s.BytesDone+s.BytesLeft)
	var facts []string
	if s.Held != "" {
		facts = append(facts, "held")
	}
	if slices.ContainsFunc(s.Moves, func(m reassign.Move) bool { return m.Stall != "" }) {
		facts = append(facts, "some stalled")
	}
	if all == 0 {
		done, all = int64(changes(s)-s.Queued-s.Running), int64(changes(s))
	} else {
		if s.ETA.Known {
			facts = append(facts, fmt.Sprintf("%v left", s.ETA.Value.Round(time.Second)))
		}
		facts = append(facts, fmt.Sprintf("%v of %v", s.BytesDone, s.BytesDone+s.BytesLeft))
	}
	if s.Rate > 0 {
		facts = append(facts, s.Rate.String())
	}
	con.drawBar(done, all, append(facts, fmt.Sprintf("%d/%d done", s.Done, changes(s)))...)
}

// sayStatus gives a status to people, with whatever in it may need them.
func (con *console) sayStatus(s reassign.Status) {
	if s.Ended && changes(s)+s.Steps+len(s.Debts) == 0 {
		con.say("the run has ended")
	} else {
		con.say("%v", s)
	}
	var notes []string
	for _, m := range s.Moves {
		if m.Stall != "" {
			notes = append(notes, fmt.Sprintf("%v is stalled: %s", m.Partition, m.Detail))
		}
	}
	for _, c := range s.Conflicts {
		notes = append(notes, fmt.Sprintf("someone else changed %v", c))
	}
	sayList(con, notes)
}

func (con *console) sayOwed(owed []reassign.Setting) {
	if len(owed) > 0 {
		con.say("these configs are yet to be put back:")
		sayList(con, owed)
	}
}

// sayList gives the head of a list to people.
func sayList[T any](con *console, items []T) {
	for _, item := range items[:min(len(items), listedAtMost)] {
		con.say("  %v", item)
	}
	if more := len(items) - listedAtMost; more > 0 {
		con.say("  ... and %d more", more)
	}
}
