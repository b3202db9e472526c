package engine

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/kmove/kmove/internal/journal"
	"github.com/kmove/kmove/plan"
)

// The errors that a run can end with. Package reassign describes them.
var (
	ErrIncomplete = errors.New("incomplete")
	ErrStalled    = errors.New("stalled")
)

// finish ends the run once every change and step has ended or is stranded, and
// every config that can be put back is.
func (r *Run) finish() {
	if b := r.rec.Recovering; b.Known && !r.steps.announcedReady && r.moves.counts[active] > 0 && r.settled() {
		r.steps.announcedReady = true
		r.say(EventReady, fmt.Sprintf("the throttles are in force; broker %d can start", b.Value))
	}
	if r.rec.Ended || !r.changesEnded() || r.steps.left() > 0 {
		return
	}
	// Changes may have ended since the configs were brought up to date.
	if r.wantRates(); !r.settled() || r.cutsWanted() {
		return
	}
	drained := r.rec.Plan.Drained
	if r.rec.Cancelled {
		drained = nil
	}
	if len(drained)+len(r.rec.Debts) > 0 {
		r.ask(ReadSnapshot{}, func(reply Reply) error {
			if reply.Err == nil {
				notePaidDebts(r.rec, reply.Cluster)
				for _, id := range StillOn(reply.Cluster, drained) {
					r.rec.Note(journal.PartitionFact(journal.KindRemaining, id))
				}
			}
			return reply.Err
		})
	}
	r.then(func() {
		r.rec.Note(journal.Fact{Kind: journal.KindFinished})
		for _, s := range r.rec.Owed() {
			if s.Topic == "" && !r.ledger.InForce(s.Key) {
				r.say(EventWarning, fmt.Sprintf("broker %d is down and keeps its throttle; resume once it is back, to restore: %v", s.Broker, s))
			}
		}
	})
}

func (r *Run) changesEnded() bool {
	return r.moves.waiting() == 0 && !slices.ContainsFunc(r.moves.in(active), func(m *move) bool { return !r.stranded(m) })
}

// settled reports whether no config waits for anything but its broker. A broker
// that is listed as up and does not answer counts as down after a while.
func (r *Run) settled() bool { return r.ledger.Settled(r.cluster.live, r.now.Add(-settleTime)) }

// Over reports whether the caller has nothing more to wait for.
func (r *Run) Over() bool { return r.rec.Ended && r.changesEnded() && r.settled() }

// Declined reports whether all that is left of a cancelled run is changes that
// cannot be cancelled.
func (r *Run) Declined() bool {
	_, waiting := r.ledger.Waiting(r.cluster.live)
	return r.rec.Cancelled && r.moves.counts[active] > 0 && !waiting && r.steps.left() == 0 && !r.reverting()
}

// reverting reports whether a cancelled run has changes that it can still revert.
func (r *Run) reverting() bool {
	return r.rec.Cancelled && slices.ContainsFunc(r.moves.in(active), func(m *move) bool { return r.stall(m) != StallDeclined })
}

// notePaidDebts records the partitions that have their followers back, or are gone.
func notePaidDebts(rec *journal.Record, c plan.Cluster) {
	for _, d := range rec.SortedDebts() {
		if p := find(c, d.Partition); p == nil || !p.Moving() && len(p.Replicas) >= len(d.Was.Replicas) {
			rec.Note(journal.PartitionFact(journal.KindPaid, d.Partition))
		}
	}
}

// StillOn returns the partitions that are, or may be, on these brokers.
func StillOn(c plan.Cluster, brokers []int32) []plan.PartitionID {
	var ids []plan.PartitionID
	for i := range c.Partitions {
		if p := &c.Partitions[i]; slices.ContainsFunc(p.Replicas, func(b int32) bool { return slices.Contains(brokers, b) }) {
			ids = append(ids, p.ID())
		}
	}
	// A broker that is down cannot be asked what it holds of hidden topics.
	unknown := slices.ContainsFunc(brokers, func(id int32) bool {
		b, ok := c.Broker(id)
		return !ok || b.Offline
	})
	for _, h := range c.Hidden {
		if unknown || slices.Contains(brokers, h.Broker) {
			ids = append(ids, h.Partition)
		}
	}
	slices.SortFunc(ids, plan.PartitionID.Compare)
	return slices.Compact(ids)
}

// Outcome returns what a run that is [Run.Over] or [Run.Declined] failed to do.
func (r *Run) Outcome() error {
	var errs []error
	for _, m := range r.moves.troubled {
		if m.State == journal.Failed && r.moves.byID[m.ID()] == m { // a later plan may have made up for it
			errs = append(errs, m.failure(cmp.Or(m.refusal, errors.New(m.Detail))))
		}
	}
	for _, m := range r.moves.in(active) {
		if m.Origin.Counts() {
			errs = append(errs, m.failure(errors.New(m.explain(r.stall(m)))))
		}
	}
	for _, s := range r.rec.Owed() {
		if refusal := r.ledger.Refusal(s.Topic); refusal != nil && slices.Contains(r.rec.Plan.Topics(), s.Topic) {
			errs = append(errs, fmt.Errorf("restoring %v: %w", s, refusal))
		}
	}
	for _, name := range slices.Sorted(maps.Keys(r.rec.Topics)) {
		if mark := r.rec.Topics[name]; mark.Stage == journal.TopicFailed {
			errs = append(errs, &plan.TopicError{Topic: name, Err: cmp.Or(r.steps.refusals[name], errors.New(mark.Detail))})
		}
	}
	for _, id := range r.rec.Remaining {
		errs = append(errs, &plan.PartitionError{Partition: id, Err: fmt.Errorf(
			"it is still on one of the drained brokers %v, or is hidden and may be; mend what the plan's shortfalls name, and drain again", r.rec.Plan.Drained)})
	}
	const shown = 20
	if len(errs) > shown {
		rest := fmt.Errorf("and %d more", len(errs)-shown)
		if errors.Is(errors.Join(errs[shown:]...), ErrStalled) {
			rest = fmt.Errorf("%w, some of them %w", rest, ErrStalled)
		}
		errs = append(errs[:shown], rest)
	}
	if len(errs) == 0 {
		return nil
	}
	return fmt.Errorf("%w: %w", ErrIncomplete, errors.Join(errs...))
}

func (m *move) failure(cause error) error {
	if m.Reverting == journal.Failed {
		cause = fmt.Errorf("%w: %w", ErrStalled, cause)
	}
	return &plan.PartitionError{Partition: m.ID(), Err: cause}
}
