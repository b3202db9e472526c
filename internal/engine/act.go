package engine

import (
	"cmp"
	"errors"
	"slices"
	"time"

	"github.com/kmove/kmove/internal/admin"
	"github.com/kmove/kmove/internal/journal"
	"github.com/kmove/kmove/internal/ledger"
	"github.com/kmove/kmove/plan"
)

// act sends the requests that the active changes' steps call for. A request
// that fails in passing is simply decided again after the next look.
func (r *Run) act() {
	var starts, others, disks, elections []*move
	for _, m := range r.moves.in(active) {
		switch st := m.step; {
		case st.stall != "" || !m.due:
		case st.do == doSubmit:
			starts = append(starts, m)
		case st.do == doCancel || st.do == doReorder || r.overdue(m):
			others = append(others, m)
		case st.do == doCancelDir || st.do == doMoveDir && r.rated(m.disk):
			disks = append(disks, m)
		case st.do == doElect:
			elections = append(elections, m)
		}
		m.due = false
	}
	r.confirmThrottles(starts)
	r.then(func() { r.preferDirs(starts) }, func() {
		// Without its receivers' answers there is no telling whether a copy fits.
		starts = slices.DeleteFunc(starts, func(m *move) bool {
			return !m.cleared || slices.ContainsFunc(m.added, func(b int32) bool { return m.seen.replica(b) == nil })
		})
		r.reassign(append(others, starts...))
		r.moveDirs(disks)
		r.send(Elect{admin.Preferred, ids(elections)}, elections)
	})
}

// overdue reports whether m's move is still listed well after its replicas came
// into sync. Kafka overlooks the end of one whose new replica won an unclean
// election, until it is sent the same target again.
func (r *Run) overdue(m *move) bool {
	return m.step.do == doCopy && !r.rec.Recovering.Known && m.seen.countInSync(m.added) == len(m.added) &&
		r.now.Sub(m.gained) > ledger.RewriteTime && r.now.Sub(m.sent) > ledger.RewriteTime
}

// preferDirs tells the receivers which dir to create each replica in, so that
// it is copied once.
func (r *Run) preferDirs(starts []*move) {
	var request MoveDirs
	var owners []*move
	for _, m := range starts {
		for _, b := range m.added {
			// For a replica that exists, the same request would start a disk move.
			if dir, replica := cmp.Or(m.To.Dir(b), m.pinned[b]), m.seen.replica(b); m.cleared && dir != "" && replica != nil && replica.Dir == "" {
				request, owners = append(request, admin.DirMove{Partition: m.ID(), Broker: b, Dir: dir}), append(owners, m)
			}
		}
	}
	r.send(request, owners)
}

func (r *Run) reassign(moves []*move) {
	request := make(Reassign, len(moves))
	for i, m := range moves {
		switch request[i].Partition = m.ID(); m.step.do {
		case doCancel:
			request[i].Cancel = true
		case doReorder:
			request[i].Replicas = m.From.Replicas
		default:
			request[i].Replicas = m.To.Replicas
		}
		m.unlisted = time.Time{}
	}
	r.send(request, moves)
}

func (r *Run) moveDirs(moves []*move) {
	request := make(MoveDirs, len(moves))
	for i, m := range moves {
		b := m.step.broker
		if request[i] = (admin.DirMove{Partition: m.ID(), Broker: b, Dir: m.To.Dir(b)}); m.step.do == doCancelDir {
			request[i].Dir = m.seen.replica(b).Dir // asking for the present dir cancels
		}
	}
	r.send(request, moves)
}

// send makes a request that has one item for each of the moves. A refusal fails
// that change alone. A missing permission ends the pass, since it would fail them all.
func (r *Run) send(request Request, moves []*move) {
	if len(moves) == 0 {
		return
	}
	_, reassigns := request.(Reassign)
	r.ask(request, func(reply Reply) (denied error) {
		for i, m := range moves {
			err := reply.Errs[i]
			if m.phase == ended {
				continue
			}
			m.sent, m.refusal, m.cleared = r.now, nil, m.cleared && err == nil
			m.requests++
			m.setErr(err, r.now)
			switch {
			case err == nil:
				m.accepted = m.accepted || reassigns
			case errors.Is(err, admin.ErrDenied):
				denied = &plan.PartitionError{Partition: m.ID(), Err: err}
			case admin.Refused(err):
				if m.refusal = err; m.step.do != doCancel && m.step.do != doCancelDir {
					r.end(m, journal.Failed, m.step.do == doMoveDir || m.step.do == doElect, "Kafka refused: "+err.Error())
				}
			}
		}
		return denied
	})
}
