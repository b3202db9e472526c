package engine

import (
	"math"
	"time"

	"github.com/kmove/kmove/internal/journal"
	"github.com/kmove/kmove/plan"
)

// meter is a rate over the last half minute or so. Kafka lets throttled bytes
// through in bursts, so a shorter look would jump about.
type meter struct{ amount, seconds float64 }

func (m *meter) add(amount, seconds float64) {
	keep := 1 / (1 + seconds/30)
	m.amount, m.seconds = m.amount*keep+amount, m.seconds*keep+seconds
}

func (m meter) rate() float64 {
	if m.seconds <= 0 {
		return 0
	}
	return m.amount / m.seconds
}

type gauge struct{ done, left plan.Bytes }

// totals is how far the whole run has come.
type totals struct {
	bytes gauge
	// copying is the rate at which bytes arrive. copied is those of this pass,
	// and arrived all that this process has seen.
	copying         meter
	copied, arrived float64
	// These are when the run was taken up, was last measured, and last got further.
	began, measured, progressed time.Time
}

// progress is how far a change's copies have come.
type progress struct {
	size       plan.Bytes
	net, local gauge // between brokers, and between disks
	// copying is the rate at which bytes arrive, and closing the rate at which
	// the gap to the leader narrows, since producers widen it meanwhile.
	copying, closing meter
	measured         time.Time
	// least is the narrowest that the gap has been, at the time gained.
	least  plan.Bytes
	gained time.Time
}

func (p *progress) done() plan.Bytes { return p.net.done + p.local.done }
func (p *progress) left() plan.Bytes { return p.net.left + p.local.left }

// expect enters the bytes of a change that has not been looked at.
func (r *Run) expect(m *move) {
	net := gauge{left: m.size * plan.Bytes(len(m.added))}
	if !m.copies {
		net = gauge{done: net.left}
	}
	r.setGauges(m, net, gauge{left: m.size * plan.Bytes(len(m.DiskMoves()))}, false)
}

// closeGauges leaves a change that has ended with nothing to copy.
func (r *Run) closeGauges(m *move) {
	var net, local gauge
	if m.State == journal.Done {
		net.done, local.done = m.net.done+m.net.left, m.local.done+m.local.left
	}
	r.takeReading(m, net, local, m.State == journal.Done)
}

// setGauges updates m, its links and the totals. If copied, the links' meters
// count the difference.
func (r *Run) setGauges(m *move, net, local gauge, copied bool) {
	r.totals.bytes.done += net.done + local.done - m.done()
	r.totals.bytes.left += net.left + local.left - m.left()
	charge := func(l *link, more float64) {
		if l.left += more; copied {
			l.closed -= more
		}
	}
	if more := float64(net.left - m.net.left); more != 0 {
		charge(m.source, more)
		for _, l := range m.receivers {
			charge(l, more/float64(len(m.receivers)))
		}
	}
	if more := float64(local.left - m.local.left); more != 0 {
		for _, b := range m.placed {
			charge(r.sched.link(b, betweenDisks), more/float64(len(m.placed)))
		}
	}
	m.net, m.local = net, local
}

// takeReading sets m's gauges. If copying, the difference from the last reading
// was copied in the time between them.
func (r *Run) takeReading(m *move, net, local gauge, copying bool) {
	left, metered := net.left+local.left, copying && !m.measured.IsZero()
	if metered {
		seconds := r.now.Sub(m.measured).Seconds()
		copied := float64(max(net.done+local.done-m.done(), 0))
		m.copying.add(copied, seconds)
		m.closing.add(float64(m.left()-left), seconds)
		r.totals.copied += copied
	}
	if left < m.least || m.gained.IsZero() || !copying {
		if m.least, m.gained = left, r.now; copying {
			r.totals.progressed = r.now
		}
	}
	m.measured = r.now
	r.setGauges(m, net, local, metered)
}

// measure reads m's progress from the sizes that the brokers gave. The lag that
// a new replica reports is of no use: it is against its own high watermark.
func (r *Run) measure(m *move) {
	s, net := &m.seen, gauge{}
	if len(m.added)+len(m.placed) == 0 {
		return
	}
	if leader := s.replica(s.Leader); leader != nil && leader.Dir != "" {
		m.size = leader.Size
	}
	for _, b := range m.added {
		switch replica := s.replica(b); {
		case s.inSync(b):
			net.done += m.size
		case replica != nil:
			net.done += min(replica.Size, m.size)
		default:
			net.done += min(m.net.done/plan.Bytes(len(m.added)), m.size)
		}
	}
	net.left = m.size*plan.Bytes(len(m.added)) - net.done
	do := m.step.do
	r.takeReading(m, net, m.measureDisks(), (do == doCopy || do == doCopyDir) && m.step.stall == "" || do == doFinish || do == doElect || do == doCancel)
}

// measureDisks returns the gauge of m's disk moves, or the last one if a broker
// gave no answer.
func (m *move) measureDisks() (g gauge) {
	for _, b := range m.placed {
		switch replica := m.seen.replica(b); {
		case replica == nil:
			return m.local
		case replica.FutureDir != "":
			g.done += min(replica.FutureSize, replica.Size)
			g.left += max(replica.Size-replica.FutureSize, 0)
		case !m.From.Has(b): // it arrives in its dir
		case replica.Dir == m.To.Dir(b):
			g.done += replica.Size
		default:
			g.left += replica.Size
		}
	}
	return g
}

// closeReadings adds what this pass has measured to the run's and the links' meters.
func (r *Run) closeReadings() {
	t := &r.totals
	seconds := r.now.Sub(t.measured).Seconds()
	t.copying.add(t.copied, seconds)
	t.arrived, t.copied, t.measured = t.arrived+t.copied, 0, r.now
	for _, l := range r.sched.links {
		if l.slots > 0 || l.closed != 0 {
			l.closing.add(l.closed, seconds)
		}
		l.closed = 0
	}
}

func seconds(s float64) time.Duration {
	return time.Duration(min(s, math.MaxInt64/2/1e9) * 1e9)
}
