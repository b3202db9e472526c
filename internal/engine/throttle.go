package engine

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"time"

	"github.com/kmove/kmove/internal/admin"
	"github.com/kmove/kmove/internal/journal"
	"github.com/kmove/kmove/throttle"
)

// recheckInterval is how often configs are read again for other people's changes.
// A throttle that someone removes is missing for about that long at most.
const recheckInterval = 8 * time.Second

// throttles is what a change has asked of the ledger.
type throttles struct {
	// senders are the brokers that belong on the topic's out list.
	senders []int32
	// listed says that its entries are wanted on the throttle lists.
	listed bool
	// diskRates are the links whose disk rates are wanted for it.
	diskRates []*link
	// cleared says that in this pass its own brokers have shown its throttles.
	cleared bool
}

func topicConfig(topic, name string) journal.Key {
	return journal.Key{Resource: admin.Resource{Topic: topic}, Name: name}
}

// listConfig returns the name of the topic config that lists the link's replicas.
func (l *link) listConfig() string {
	if l.direction == sending {
		return throttle.OutListConfig
	}
	return throttle.InListConfig
}

// eachListed calls f with the link of each replica that m's copy needs listed.
func (r *Run) eachListed(m *move, f func(*link)) {
	for _, b := range m.senders {
		f(r.sched.link(b, sending))
	}
	for _, l := range m.receivers {
		f(l)
	}
}

// wantListed asks for the throttle of m's copy, or gives it up.
func (r *Run) wantListed(m *move, want bool) {
	if m.listed == want || len(m.added) == 0 {
		return
	}
	m.listed = want
	r.eachListed(m, func(l *link) {
		if l.throttled += sign(want); limits(l.rate) {
			r.ledger.WantEntry(topicConfig(m.Topic, l.listConfig()), throttle.Entry{Partition: m.Partition, Broker: l.broker}, want, r.now)
		}
	})
}

// wantDiskRates asks for the disk rates of these brokers for m, and of no others.
func (r *Run) wantDiskRates(m *move, brokers []int32) {
	for _, l := range m.diskRates {
		l.throttled--
	}
	m.diskRates = m.diskRates[:0]
	for _, b := range brokers {
		l := r.sched.link(b, betweenDisks)
		l.throttled++
		m.diskRates = append(m.diskRates, l)
	}
}

// wantRates asks the ledger for the rates that the changes in flight need. A
// rate slows nothing that is not listed, so one that will soon be needed again
// is kept.
func (r *Run) wantRates() {
	for _, l := range r.sched.links {
		soon := l.wanted != 0 && l.queued > 0 && r.moves.counts[active] > 0
		var want throttle.Rate
		if limits(l.rate) && (l.throttled > 0 || soon) {
			want = l.rate
		}
		if want == l.wanted {
			continue
		}
		text := ""
		if l.wanted = want; want != 0 {
			text = strconv.FormatInt(int64(want), 10)
		}
		r.ledger.Want(l.config(), text, r.now)
	}
}

// syncConfigs writes the configs that are due, and reads them back. What does
// not show yet, or is on a broker that is down, is left for a later pass.
func (r *Run) syncConfigs() {
	r.wantRates()
	if !r.opts.Undisturbed && r.now.Sub(r.cluster.rechecked) >= recheckInterval {
		r.cluster.rechecked = r.now
		r.ledger.Recheck(r.now)
	}
	for _, m := range r.moves.in(active) {
		// A copy starts only on rates that were read in the same pass.
		switch {
		case r.opts.Undisturbed || !m.due:
		case m.step.do == doSubmit:
			r.eachListed(m, func(l *link) { r.ledger.Confirm(l.config(), r.now) })
		case m.step.do == doMoveDir:
			r.ledger.Confirm(m.disk.config(), r.now)
		}
	}
	r.syncRounds(2)
}

// lookAtConfigs lets a read-only run find the configs that it has to put back.
func (r *Run) lookAtConfigs() {
	if queries := r.ledger.Queries(r.cluster.live); r.opts.ReadOnly && r.rec.Resumed && len(queries) > 0 {
		r.ask(ReadConfigs(queries), func(reply Reply) error {
			_, refusal := r.ledger.Review(reply.Configs, r.now)
			return refusal
		})
	}
}

func (r *Run) syncRounds(rounds int) {
	queries := r.ledger.Queries(r.cluster.live)
	if rounds == 0 || len(queries) == 0 {
		return
	}
	// A config that Kafka refuses must not keep moves from being cancelled.
	unlessReverting := func(refusal error) error {
		if r.reverting() {
			return nil
		}
		return refusal
	}
	r.ask(ReadConfigs(queries), func(reply Reply) error {
		writes, refusal := r.ledger.Review(reply.Configs, r.now)
		if refusal == nil && len(writes) > 0 {
			r.ask(AlterConfigs(writes), func(reply Reply) error {
				refusal := r.ledger.Written(reply.Errs, r.now)
				if refusal == nil {
					r.syncRounds(rounds - 1)
				}
				return unlessReverting(refusal)
			})
		}
		return unlessReverting(refusal)
	})
}

// rated reports whether the link's broker is known to have the rate it needs.
func (r *Run) rated(l *link) bool { return !limits(l.rate) || r.ledger.InForce(l.config()) }

// confirmThrottles clears those of the changes whose throttles are in force on
// the brokers that will copy. Kafka's success means stored, not applied, and a
// broker starts its fetchers before it applies the configs that came with them.
func (r *Run) confirmThrottles(starts []*move) {
	type question struct {
		topic  string
		broker int32
	}
	type check struct {
		move  *move
		link  *link
		query int
	}
	var queries ReadConfigs
	var checks []check
	at, keys := map[question]int{}, []string{throttle.OutListConfig, throttle.InListConfig}
	for _, m := range starts {
		m.cleared = true
		r.eachListed(m, func(l *link) {
			m.cleared = m.cleared && !r.ledger.Unwritten(topicConfig(m.Topic, l.listConfig())) && (!m.seen.up(l.broker) || r.rated(l))
		})
		r.eachListed(m, func(l *link) {
			if !m.cleared || !limits(l.rate) || l.direction == sending && l != m.source {
				return
			}
			i, again := at[question{m.Topic, l.broker}]
			if !again {
				i, at[question{m.Topic, l.broker}] = len(queries), len(queries)
				queries = append(queries, admin.ConfigQuery{Resource: admin.Resource{Topic: m.Topic}, From: l.broker, Keys: keys})
			}
			checks = append(checks, check{m, l, i})
		})
	}
	if len(queries) == 0 {
		return
	}
	r.ask(queries, func(reply Reply) error {
		lists := map[string]throttle.List{}
		for _, c := range checks {
			text, _ := reply.Configs[c.query].Own(c.link.listConfig())
			if _, parsed := lists[text]; !parsed {
				lists[text] = throttle.ParseList(text)
			}
			c.move.cleared = c.move.cleared && lists[text].Has(throttle.Entry{Partition: c.move.Partition, Broker: c.link.broker})
		}
		return nil
	})
}

// overlay returns t with the rates that it lacks taken from base, so that no
// copy in flight is left without one.
func overlay(t, base throttle.Throttle) throttle.Throttle {
	or := func(a, b throttle.Rates) throttle.Rates {
		return throttle.Rates{Out: cmp.Or(a.Out, b.Out), In: cmp.Or(a.In, b.In), Disk: cmp.Or(a.Disk, b.Disk)}
	}
	out := throttle.Throttle{Default: or(t.Default, base.Default), Brokers: map[int32]throttle.Rates{}}
	maps.Copy(out.Brokers, t.Brokers)
	for b, was := range base.Brokers {
		if kept := or(t.For(b), was); kept != t.For(b) {
			out.Brokers[b] = kept
		}
	}
	return out
}

// SetThrottle changes the rates under the copies in flight. A rate that t lacks stays.
func (r *Run) SetThrottle(t throttle.Throttle) {
	old, next := r.rec.Throttle, overlay(t, r.rec.Throttle)
	if next.Default == old.Default && maps.Equal(next.Brokers, old.Brokers) {
		return
	}
	r.rec.Note(journal.ThrottleFact(next))
	listed := slices.DeleteFunc(slices.Clone(r.moves.in(active)), func(m *move) bool { return !m.listed })
	for _, m := range listed {
		r.wantListed(m, false)
	}
	r.sched.setThrottle(r.rec.Throttle)
	for _, m := range listed {
		r.wantListed(m, true)
		m.least, m.gained = m.left(), r.now // a copy that was outpaced gets a new chance
	}
	r.say(EventRate, fmt.Sprintf("the throttle is now %v out, %v in and %v between disks", next.Default.Out, next.Default.In, next.Default.Disk))
}

// configOwner is the run as its ledger sees it.
type configOwner struct{ *Run }

func (r configOwner) Owns(topic string, e throttle.Entry) bool {
	for m := r.moves.byID[partitionID(topic, int(e.Partition))]; m != nil; m = m.earlier {
		if m.Started && (slices.Contains(m.senders, e.Broker) || slices.Contains(m.added, e.Broker)) {
			return true
		}
	}
	return false
}

func (r configOwner) Conflict(found journal.Setting, removed bool) {
	if r.steps.deleted[found.Topic] {
		return
	}
	if !slices.Contains(r.rec.Conflicts, found) {
		what := "changed a config during the run, and their change stands"
		if removed {
			what = "removed a throttle under running copies, so it is set again until they end"
		}
		r.rec.Note(journal.ConfigFact(journal.KindConflict, found.Key, found.Value, nil))
		r.say(EventConflict, fmt.Sprintf("someone else %s: %v", what, found))
	}
	// One warning for the lists and one for the rates is enough.
	const often = 3
	kind, cause := journal.Key{Name: "rates"}, "another tool that clears throttles, such as Cruise Control or a repeated kafka-reassign-partitions --verify; stop it until the run ends"
	if found.Topic != "" {
		kind.Name, cause = "lists", "an operator that manages the topic's configs, such as Strimzi's topic operator; pause its reconciliation until the run ends"
	}
	if n := r.cluster.removals; removed && n[kind] == 0 {
		if n[found.Key]++; n[found.Key] == often {
			n[kind]++
			r.say(EventWarning, fmt.Sprintf("something keeps removing the throttle (%v), and copies run unthrottled for some seconds each time; the likely cause is %s", found, cause))
		}
	}
}

// Refused fails the topic's copies that are not in flight, since they cannot be throttled.
func (r configOwner) Refused(topic string, err error) {
	for i := 0; i < len(r.moves.all) && r.moves.open[topic] > 0; i++ {
		m := r.moves.all[i]
		if waits := m.phase == queued || m.phase == blocked || m.step.do == doSubmit && !m.accepted; m.Topic == topic && m.copies && waits {
			m.refusal = fmt.Errorf("the configs of topic %q cannot be changed: %w", topic, err)
			r.end(m, journal.Failed, false, m.refusal.Error())
		}
	}
}
