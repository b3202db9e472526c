package engine

import (
	"slices"
	"time"

	"github.com/kmove/kmove/internal/journal"
	"github.com/kmove/kmove/plan"
	"github.com/kmove/kmove/throttle"
)

// phase is where the run keeps a change. Only active ones are looked at.
type phase int

const (
	queued  phase = iota // waits for a place in the window
	blocked              // cannot start; each survey tries it again
	parked               // waits for a place among its broker's disk moves
	behind               // waits for an earlier change of its partition
	active
	ended
	phases
)

// move is a change while it is run.
type move struct {
	goal
	index int // in the record's changes
	phase phase
	// earlier is the change before it on its partition. next is the one after it,
	// while that waits.
	earlier, next *move
	// seen is the latest look at its partition, and step the decision made on it.
	seen observation
	step step
	ticket
	attempt
	progress
}

// attempt is the history of the step that a change is at.
type attempt struct {
	// due says that the step is from the latest look, and has not been taken.
	due bool
	// since is when the step last changed, and sent when a request last went out.
	since, sent time.Time
	// requests counts those that have gone out since.
	requests int
	// unlisted is when the partition was first seen with no move in flight.
	unlisted time.Time
	// refusal is Kafka's answer to a request that it would not carry out.
	refusal error
	// lastErr is the latest request that failed in passing. failingSince is when
	// those failures began.
	lastErr      error
	failingSince time.Time
	// announced is the stall that the last event reported. stalledSince is when
	// the change last went from having none to having one.
	announced    Stall
	stalledSince time.Time
}

// setErr notes a failure that may pass, or with nil the end of such failures.
func (a *attempt) setErr(err error, now time.Time) {
	if a.lastErr == nil {
		a.failingSince = now
	}
	a.lastErr = err
}

// moves is the table of a run's changes.
type moves struct {
	all []*move
	// byID holds the latest change of each partition.
	byID map[plan.PartitionID]*move
	// lists holds the active and the blocked changes, and may still hold ones
	// that have left that phase; read them through in.
	lists  [phases][]*move
	counts [phases]int
	// troubled holds the changes that were skipped or failed.
	troubled []*move
	states   map[journal.State]int
	// open counts, by topic, the changes that have not ended.
	open map[string]int
}

func newMoves(n int) moves {
	return moves{all: make([]*move, 0, n), byID: make(map[plan.PartitionID]*move, n), states: map[journal.State]int{}, open: map[string]int{}}
}

// in returns the active or the blocked changes. The list is valid until the next call.
func (t *moves) in(p phase) []*move {
	list := slices.DeleteFunc(t.lists[p], func(m *move) bool { return m.phase != p })
	if len(list) > t.counts[p] { // some have left the phase and come back
		slices.SortFunc(list, func(a, b *move) int { return a.index - b.index })
		list = slices.Compact(list)
	}
	t.lists[p] = list
	return list
}

// waiting counts the changes that are neither active nor ended.
func (t *moves) waiting() int { return len(t.all) - t.counts[active] - t.counts[ended] }

func ids(moves []*move) []plan.PartitionID {
	out := make([]plan.PartitionID, len(moves))
	for i, m := range moves {
		out[i] = m.ID()
	}
	return out
}

// add makes m the move of the record's next change. p is its partition, if known.
func (r *Run) add(m *move, c *journal.Change, p *plan.Partition) {
	*m = move{goal: goal{Change: c}, index: len(r.moves.all), attempt: attempt{since: r.now, sent: r.now}}
	m.setTopic(r.cluster.topics[c.Topic])
	r.moves.all = append(r.moves.all, m)
	if c.Origin == journal.Planned || c.Origin == journal.Added {
		r.moves.byID[c.ID()] = m
	}
	r.moves.counts[queued]++
	r.moves.open[c.Topic]++
	r.layOut(m, p)
	m.countQueued(1)
}

// layOut works out what m has to copy, and between which brokers.
func (r *Run) layOut(m *move, p *plan.Partition) {
	c := m.Change
	m.size, m.placed, m.receivers = c.Size.Value, nil, nil
	m.senders, m.added = throttle.Sides(*c.Change)
	if b := r.rec.Recovering; b.Known {
		m.added = []int32{b.Value}
		m.senders = slices.DeleteFunc(slices.Clone(c.From.Replicas), func(o int32) bool { return o == b.Value })
	}
	for i, dir := range c.To.Dirs {
		if b := c.To.Replicas[i]; dir != "" && dir != c.From.Dir(b) {
			m.placed = append(m.placed, b)
		}
	}
	m.copies = len(m.added) > 0
	if p != nil {
		if r.steps.cuts[c.Topic] == nil {
			m.size = p.Size.Or(m.size)
		}
		m.copies = m.copies && (r.rec.Recovering.Known || !slices.Equal(p.Replicas, c.To.Replicas) || p.Moving())
	}
	m.source = r.sched.link(c.From.Replicas[0], sending)
	for _, b := range m.added {
		m.receivers = append(m.receivers, r.sched.link(b, receiving))
	}
	r.expect(m)
}

// shift moves m to another phase, and gives up what only an active change has.
func (r *Run) shift(m *move, to phase) {
	from := m.phase
	if from == to {
		return
	}
	if from == queued || to == queued {
		m.countQueued(sign(to == queued))
	}
	r.sched.useLeaderSlot(m, to == active)
	r.moves.counts[from]--
	r.moves.counts[to]++
	if m.phase, m.since = to, r.now; to == active || to == blocked {
		r.moves.lists[to] = append(r.moves.lists[to], m)
	}
	if to != active {
		r.sched.useLinks(m, usesNothing)
		r.sched.useDiskSlot(m, nil)
		r.wantListed(m, false)
		r.wantDiskRates(m, nil)
		r.totals.progressed = r.now
	}
}

// start records that the run is about to write for m.
func (r *Run) start(m *move) {
	if m.Started {
		return
	}
	r.rec.Note(journal.Fact{Kind: journal.KindStarted, Change: m.index})
	if _, owed := r.rec.Debts[m.ID()]; m.Temporary && !owed {
		r.rec.Note(journal.DebtFact(m.ID(), m.From))
	}
	r.sayOf(m, EventStarted)
}

// block sets m aside until a survey finds its stall gone.
func (r *Run) block(m *move, why step) {
	r.shift(m, blocked)
	m.step = why
	r.announceStall(m)
}

// end gives m its final state. moved says that the cluster has its replicas.
func (r *Run) end(m *move, state journal.State, moved bool, detail string) {
	r.rec.Note(journal.Fact{Kind: journal.KindEnded, Change: m.index, State: state, Moved: moved, Detail: detail})
	seen := m.seen
	r.retire(m)
	if r.sayOf(m, EventEnded); m.next != nil && m.next.phase == behind {
		r.queueSuccessor(m, seen)
	}
}

// retire takes a change with a final state out of the run.
func (r *Run) retire(m *move) {
	r.shift(m, ended)
	r.closeGauges(m)
	r.moves.states[m.State]++
	r.moves.open[m.Topic]--
	m.seen, m.step = observation{}, step{}
	if (m.State == journal.Skipped || m.State == journal.Failed) && m.Origin.Counts() {
		r.moves.troubled = append(r.moves.troubled, m)
	}
}
