package engine

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/kmove/kmove/internal/journal"
	"github.com/kmove/kmove/plan"
	"github.com/kmove/kmove/throttle"
)

// Status is what a run knows beyond its record. Package reassign describes the fields.
type Status struct {
	Held                              string
	Counts                            map[journal.State]int
	Steps, StepsDone                  int
	BytesDone, BytesLeft, BytesCopied plan.Bytes
	Rate                              throttle.Rate
	ETA                               plan.Optional[time.Duration]
	Moves                             []Move
}

// Move is how one change stands. Package reassign describes the fields.
type Move struct {
	Partition            plan.PartitionID
	State                journal.State
	Stall                Stall
	StalledFor           time.Duration
	GaveUp               bool
	Detail               string
	BytesDone, BytesLeft plan.Bytes
	Rate                 throttle.Rate
	ETA                  plan.Optional[time.Duration]
}

// Event is something that happened in a run.
type Event struct {
	Time   time.Time
	Kind   EventKind
	Move   Move
	Detail string
}

// EventKind is the kind of an [Event]. Package reassign describes each.
type EventKind string

// The kinds of event.
const (
	EventStarted  EventKind = "started"
	EventStalled  EventKind = "stalled"
	EventEnded    EventKind = "ended"
	EventTopic    EventKind = "topic"
	EventGate     EventKind = "gate"
	EventRate     EventKind = "rate"
	EventReady    EventKind = "ready"
	EventConflict EventKind = "conflict"
	EventWarning  EventKind = "warning"
)

func (r *Run) say(kind EventKind, detail string) {
	if r.opts.Events {
		r.events = append(r.events, Event{Time: r.now, Kind: kind, Detail: detail})
	}
}

func (r *Run) sayOf(m *move, kind EventKind) {
	if !r.opts.Events {
		return
	}
	e := Event{Time: r.now, Kind: kind, Move: r.describe(m)}
	switch {
	case kind == EventStarted:
		e.Detail = m.String()
	case kind == EventStalled:
		e.Detail = fmt.Sprintf("%v: %s", m.ID(), e.Move.Detail)
	case m.Detail != "":
		e.Detail = fmt.Sprintf("%v %s: %s", m.ID(), m.State, m.Detail)
	default:
		e.Detail = fmt.Sprintf("%v %s", m.ID(), m.State)
	}
	r.events = append(r.events, e)
}

func (r *Run) describe(m *move) Move {
	out := Move{Partition: m.ID(), State: m.State, Detail: m.Detail, BytesDone: m.done(), BytesLeft: m.left()}
	out.GaveUp = m.Reverting == journal.Failed && m.State != journal.Done
	if m.phase == ended {
		return out
	}
	out.State, out.Stall = journal.Queued, r.stall(m)
	if out.Stall != "" && m.announced != "" {
		out.StalledFor = r.now.Sub(m.stalledSince)
	}
	if out.Detail = m.explain(out.Stall); m.phase == active {
		out.State, out.Rate = journal.Running, throttle.Rate(m.copying.rate())
		if rate := m.closing.rate(); out.Stall == "" && rate > 0 {
			out.ETA = plan.Known(seconds(float64(m.left()) / rate))
		}
	}
	return out
}

// Status says how the run stands, by the latest look.
func (r *Run) Status() Status {
	s := Status{
		Counts:    map[journal.State]int{journal.Queued: r.moves.waiting(), journal.Running: r.moves.counts[active]},
		BytesDone: r.totals.bytes.done, BytesLeft: r.totals.bytes.left, BytesCopied: plan.Bytes(r.totals.arrived + r.totals.copied),
		Steps: len(r.rec.Plan.Creations) + len(r.rec.Plan.Growths) + len(r.rec.Plan.Unclean), StepsDone: r.stepsDone(),
	}
	for state, n := range r.moves.states {
		s.Counts[state] += n
	}
	for _, m := range r.moves.all[len(r.rec.Plan.Changes):] {
		if !m.Origin.Counts() {
			s.Counts[cmp.Or(m.State, journal.Running)]--
		}
	}
	for _, m := range slices.Concat(r.moves.in(active), r.moves.in(blocked), r.moves.troubled) {
		s.Moves = append(s.Moves, r.describe(m))
	}
	slices.SortFunc(s.Moves, func(a, b Move) int { return a.Partition.Compare(b.Partition) })
	if !slices.ContainsFunc(s.Moves, func(m Move) bool { return m.Stall != "" }) && (r.holding() == "" || r.moves.counts[queued] == 0) {
		s.ETA = r.sched.eta()
	}
	if !r.rec.Ended {
		s.Held, s.Rate = r.holding(), throttle.Rate(r.totals.copying.rate())
	}
	return s
}

// Bottleneck returns the broker that needs the longest at its rate, and that time.
func (r *Run) Bottleneck() (plan.Optional[int32], time.Duration) {
	if l := r.sched.busiest(); l != nil {
		return plan.Known(l.broker), seconds(l.load())
	}
	return plan.Optional[int32]{}, 0
}

// eta is the time that the busiest link needs at the pace it really has, or
// that all links need if the window lets only some of them work at once.
func (s *scheduler) eta() plan.Optional[time.Duration] {
	var loads [directions]float64
	for _, l := range s.links {
		if limits(l.rate) {
			loads[l.direction] += l.load()
		}
	}
	inTurns := max(max(loads[sending], loads[receiving])/float64(s.window.Total), loads[betweenDisks]/float64(s.window.DiskBrokers))
	switch l := s.busiest(); {
	case l == nil:
		return plan.Known(time.Duration(0))
	case l.closing.rate() > 0 && (l.closing.seconds >= 10 || l.rate == throttle.Unlimited):
		return plan.Known(seconds(max(l.left/min(l.closing.rate(), float64(l.rate)), inTurns)))
	case l.closing.seconds < 10 && limits(l.rate):
		return plan.Known(seconds(max(l.load(), inTurns)))
	}
	return plan.Optional[time.Duration]{}
}
