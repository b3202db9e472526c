package engine

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/kmove/kmove/internal/admin"
	"github.com/kmove/kmove/internal/journal"
	"github.com/kmove/kmove/plan"
	"github.com/kmove/kmove/throttle"
)

// ErrRisk is a plan with a risk that the caller has not accepted.
var ErrRisk = errors.New("risk not accepted")

// Proposal is a job with the terms on which the caller wants it run.
type Proposal struct {
	journal.Job
	Throttle  throttle.Throttle
	Accept    []plan.Risk
	SkipStale bool
}

// Open checks a proposal against a snapshot, and returns the record of a new run
// with the permissions that it needs. The run inherits what the record before
// it, which may be nil, still owes.
func Open(p Proposal, c plan.Cluster, before *journal.Record) (*journal.Record, admin.Needs, error) {
	rec := newRecord(p, c, before)
	if p.Recovering.Known {
		needs, err := openRecovery(rec, c)
		return rec, needs, err
	}
	rest := markKnown(rec, c, p.SkipStale)
	if err := rest.Check(c); err != nil {
		return nil, admin.Needs{}, err
	}
	var errs []error
	for _, h := range rest.For(c).Hazards {
		if !h.Risk.AcceptedBy(p.Accept) {
			errs = append(errs, fmt.Errorf("%w: %v; accept %q to go ahead", ErrRisk, h, h.Risk))
		}
	}
	return rec, needs(rest, p.Throttle), errors.Join(append(errs, p.Throttle.Validate(rest))...)
}

// OpenCancelled returns the record of a run that was never recorded and is to be
// cancelled: whatever the cluster shows of its plan counts as its own.
func OpenCancelled(p Proposal, c plan.Cluster, before *journal.Record) (*journal.Record, error) {
	rec := newRecord(p, c, before)
	rec.Note(journal.Fact{Kind: journal.KindCancelled})
	markKnown(rec, c, true)
	return rec, plan.Plan{ClusterID: p.Plan.ClusterID}.Check(c)
}

// Preview returns a read-only run of a plan that has no record, and that record.
func Preview(p Proposal, c plan.Cluster, before *journal.Record, now time.Time) (*Run, *journal.Record) {
	rec := newRecord(p, c, before)
	markKnown(rec, c, true)
	r := New(rec, c, Options{ReadOnly: true}, now)
	for _, m := range r.moves.all {
		if m.phase == queued && !m.copies {
			r.shift(m, active) // it may be done
		}
	}
	return r, rec
}

// StepsShown reports whether a snapshot shows the run's steps as taken.
func (r *Run) StepsShown(c plan.Cluster) bool {
	return len(r.steps.creations) == 0 &&
		!slices.ContainsFunc(r.steps.growths, func(s plan.Growth) bool { return find(c, partitionID(s.Topic, int(s.First))) == nil }) &&
		!slices.ContainsFunc(r.steps.unclean, func(id plan.PartitionID) bool {
			p := find(c, id)
			return p != nil && p.CurrentLeader() == plan.NoLeader
		})
}

func newRecord(p Proposal, c plan.Cluster, before *journal.Record) *journal.Record {
	h := journal.Header{Job: p.Job, ClusterID: c.ID, TopicIDs: map[string]string{}, SkipStale: p.SkipStale}
	for _, name := range p.Plan.Topics() {
		if id := c.Topics[name].ID; id != "" {
			h.TopicIDs[name] = id
		}
	}
	rec := journal.NewRecord(h)
	rec.Note(journal.ThrottleFact(p.Throttle))
	under, _ := unhealthy(c)
	for _, id := range under {
		rec.Note(journal.PartitionFact(journal.KindBaseline, id))
	}
	if before != nil {
		for _, s := range before.Owed() {
			rec.Note(journal.ConfigFact(journal.KindClaimed, s.Key, s.Value, before.Claims[s.Key].Wrote))
		}
		for _, d := range before.SortedDebts() {
			rec.Note(journal.DebtFact(d.Partition, d.Was))
		}
		notePaidDebts(rec, c)
	}
	return rec
}

// markKnown records the changes that are stale or under way, and the creations
// that are done. It returns the plan without its stale changes.
func markKnown(rec *journal.Record, c plan.Cluster, skipStale bool) plan.Plan {
	p, stale := rec.Plan, map[plan.PartitionID]bool{}
	if skipStale {
		for _, id := range p.Stale(c) {
			stale[id] = true
		}
	}
	for i, ch := range rec.Changes {
		switch now := find(c, ch.ID()); {
		case stale[ch.ID()]:
			rec.Note(journal.Fact{Kind: journal.KindEnded, Change: i, State: journal.Skipped, Detail: "it was changed or deleted after the plan was made"})
		case now != nil && (underWay(ch.Change, now) || rec.Cancelled && slices.Equal(now.Replicas, ch.To.Replicas)):
			rec.Note(journal.Fact{Kind: journal.KindStarted, Change: i})
		}
	}
	for _, s := range p.Creations {
		// Applying a plan twice must not delete the topic that it made.
		if was := p.TopicIDs[s.Topic]; laidOut(c, s) && (was == "" || was != c.Topics[s.Topic].ID) {
			rec.Note(journal.Fact{Kind: journal.KindTopic, Topic: s.Topic, Stage: journal.TopicDone})
		}
	}
	if len(stale) > 0 {
		p.Changes = slices.DeleteFunc(slices.Clone(p.Changes), func(c plan.Change) bool { return stale[c.ID()] })
	}
	return p
}

// underWay reports whether the cluster is already making the change.
func underWay(ch *plan.Change, p *plan.Partition) bool {
	for b, dir := range p.FutureDirs {
		if ch.To.Dir(b) == dir {
			return true
		}
	}
	return p.Moving() && slices.Equal(p.To().Replicas, ch.To.Replicas)
}

func laidOut(c plan.Cluster, s plan.Creation) bool {
	for i, replicas := range s.Replicas {
		if p := find(c, partitionID(s.Topic, i)); p == nil || !slices.Equal(p.Replicas, replicas) {
			return false
		}
	}
	return find(c, partitionID(s.Topic, len(s.Replicas))) == nil
}

// openRecovery makes the recovering broker's replicas the run's changes.
func openRecovery(rec *journal.Record, c plan.Cluster) (admin.Needs, error) {
	broker := rec.Recovering.Value
	if _, ok := c.Broker(broker); !ok {
		return admin.Needs{}, &plan.BrokerError{Broker: broker, Err: fmt.Errorf("%w: the cluster has no such broker; check the id", plan.ErrNotFound)}
	}
	var copies plan.Plan
	for _, p := range c.Partitions {
		if others := slices.DeleteFunc(slices.Clone(p.Replicas), func(b int32) bool { return b == broker }); len(others) > 0 && len(others) < len(p.Replicas) {
			rec.Note(journal.Fact{Kind: journal.KindExtra, Topic: p.Topic, TopicID: c.Topics[p.Topic].ID, Partition: p.Partition, From: p.Replicas, To: p.Replicas})
			rec.Note(journal.Fact{Kind: journal.KindStarted, Change: len(rec.Changes) - 1})
			copies.Changes = append(copies.Changes, plan.Change{
				Topic: p.Topic, Partition: p.Partition, From: plan.Placement{Replicas: others}, To: plan.Placement{Replicas: p.Replicas},
			})
		}
	}
	n := needs(copies, rec.Throttle)
	n.Alter = false
	return n, rec.Throttle.Validate(copies)
}

func needs(p plan.Plan, t throttle.Throttle) admin.Needs {
	n := admin.Needs{Alter: len(p.Changes)+len(p.Unclean) > 0}
	limited := slices.ContainsFunc(append(slices.Collect(maps.Values(t.Brokers)), t.Default), func(r throttle.Rates) bool {
		return limits(r.Out) || limits(r.In) || limits(r.Disk)
	})
	configured := map[string]bool{}
	for _, c := range p.Changes {
		cost := c.Cost()
		n.BrokerConfigs = n.BrokerConfigs || limited && cost.Moves+cost.DiskMoves > 0
		if limited && cost.Moves > 0 {
			configured[c.Topic] = true
		}
	}
	for _, s := range p.Cuts {
		configured[s.Topic] = true
	}
	for _, s := range p.Growths {
		n.Grow = append(n.Grow, s.Topic)
	}
	for _, s := range p.Creations {
		if n.Create = append(n.Create, s.Topic); s.Replace {
			n.Delete, configured[s.Topic] = append(n.Delete, s.Topic), true
		}
	}
	n.Configure = slices.Sorted(maps.Keys(configured))
	return n
}

// Warn says what a person should know before a new run's first change.
func (r *Run) Warn(c plan.Cluster, journaled bool) {
	p := r.rec.Plan
	for _, err := range outpacedBrokers(r.rec.Throttle, c, p) {
		r.say(EventWarning, err.Error())
	}
	if !journaled && (len(p.Cuts) > 0 || slices.ContainsFunc(p.Creations, func(s plan.Creation) bool { return s.Replace })) {
		r.say(EventWarning, "there is no journal: if this process dies, nothing will put back the topic's configs")
	}
	if n := r.moves.counts[active]; n > 0 && !r.rec.Recovering.Known {
		r.say(EventWarning, fmt.Sprintf("%d of the plan's moves are in flight already; any throttles found on them will be left as found", n))
	}
}
