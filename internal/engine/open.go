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
	Throttle throttle.Throttle
	Pace     journal.Pace
	// Now is the time, which a new run's id is made of.
	Now       time.Time
	Accept    []plan.Risk
	SkipStale bool
}

// Open checks a proposal against a snapshot, and returns the record of a new run
// with the permissions that it needs. before is the journal's latest record, or nil.
// If that has not ended, the proposal replaces its plan.
func Open(p Proposal, c plan.Cluster, before *journal.Record) (*journal.Record, admin.Needs, error) {
	if before != nil && !before.Ended {
		if err := replaceable(before); err != nil {
			return nil, admin.Needs{}, err
		}
	}
	rec := newRecord(p, c, before)
	if p.Recovering.Known {
		needs, err := openRecovery(rec, c)
		return rec, needs, err
	}
	c = rebase(rec, c)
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
	return rec, needs(rest, rec.Throttle), errors.Join(append(errs, rec.Throttle.Validate(rest))...)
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
func Preview(p Proposal, c plan.Cluster, before *journal.Record) (*Run, *journal.Record) {
	rec := newRecord(p, c, nil)
	if before != nil {
		inheritOwed(rec, before, c)
	}
	markKnown(rec, c, true)
	r := New(rec, c, Options{ReadOnly: true}, p.Now)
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
	h := journal.Header{ID: runID(before, p.Now), Job: p.Job, ClusterID: c.ID, TopicIDs: map[string]string{}, SkipStale: p.SkipStale}
	for _, name := range p.Plan.Topics() {
		if id := c.Topics[name].ID; id != "" {
			h.TopicIDs[name] = id
		}
	}
	rec := journal.NewRecord(h)
	rec.Note(journal.ThrottleFact(p.Throttle))
	rec.Note(journal.Fact{Kind: journal.KindPace, Pace: &p.Pace})
	under, _ := unhealthy(c)
	for _, id := range under {
		rec.Note(journal.PartitionFact(journal.KindBaseline, id))
	}
	if before != nil {
		inherit(rec, before, c)
	}
	return rec
}

// markKnown records the changes that are stale or under way, and the creations
// that are done. It returns the plan without its stale changes.
func markKnown(rec *journal.Record, c plan.Cluster, skipStale bool) plan.Plan {
	p, stale := rec.Plan, map[plan.PartitionID]bool{}
	own := rec.Changes[:len(p.Changes)]
	for i, ch := range own {
		if ch.Change != &rec.Plan.Changes[i] { // it was rebased
			if &p.Changes[0] == &rec.Plan.Changes[0] {
				p.Changes = slices.Clone(p.Changes)
			}
			p.Changes[i] = *ch.Change
		}
	}
	if skipStale {
		for _, id := range p.Stale(c) {
			stale[id] = true
		}
	}
	for i, ch := range own {
		switch now := find(c, ch.ID()); {
		case stale[ch.ID()]:
			rec.Note(journal.Fact{Kind: journal.KindEnded, Change: i, State: journal.Skipped, Detail: "it was changed or deleted after the plan was made"})
		case ch.Change != &rec.Plan.Changes[i]: // it may have to wait for an earlier change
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
			change := plan.Change{Topic: p.Topic, Partition: p.Partition, From: plan.Placement{Replicas: p.Replicas}, To: plan.Placement{Replicas: p.Replicas}}
			rec.Add(journal.Change{Change: &change, TopicID: c.Topics[p.Topic].ID, Origin: journal.Added, Started: true})
			change.From.Replicas = others
			copies.Changes = append(copies.Changes, change)
		}
	}
	n := needs(copies, rec.Throttle)
	n.Alter = false
	return n, rec.Throttle.Validate(copies)
}

func needs(p plan.Plan, t throttle.Throttle) admin.Needs {
	n := admin.Needs{Alter: len(p.Changes)+len(p.Unclean) > 0, Elect: len(p.Unclean) > 0}
	limited := slices.ContainsFunc(append(slices.Collect(maps.Values(t.Brokers)), t.Default), func(r throttle.Rates) bool {
		return limits(r.Out) || limits(r.In) || limits(r.Disk)
	})
	configured := map[string]bool{}
	for _, c := range p.Changes {
		cost := c.Cost()
		n.Elect, n.MoveDirs = n.Elect || c.Elects(), n.MoveDirs || cost.DiskMoves > 0
		n.BrokerConfigs = n.BrokerConfigs || limited && cost.Moves+cost.DiskMoves > 0
		if limited && cost.Moves > 0 {
			configured[c.Topic] = true
		}
	}
	for _, s := range p.Cuts {
		n.Cut, configured[s.Topic] = append(n.Cut, s.Topic), true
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
	n, emptied := 0, map[int32]bool{}
	for _, m := range r.moves.all[:len(p.Changes)] {
		if m.phase == active {
			n++
		}
		for _, b := range m.From.Replicas {
			if r.cluster.brokers[b].Offline && !m.To.Has(b) && !emptied[b] {
				emptied[b] = true
				r.say(EventWarning, admin.StrayWarning(b))
			}
		}
	}
	if n > 0 {
		r.say(EventWarning, fmt.Sprintf("%d of the plan's moves are in flight already; any throttles found on them will be left as found", n))
	}
}
