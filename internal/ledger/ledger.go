// Package ledger brings configs to the values that a run wants, and back to
// their earlier values once it wants none.
//
// Kafka has no compare-and-swap, and APPEND is unsafe on older brokers. So each
// config is read, claimed in the run's record, written, and read back before it
// is written again. The ledger does no I/O. Its caller repeats this round:
//
//  1. Send the [Ledger.Queries], and give the reports to [Ledger.Review].
//  2. Save the record's new facts, which hold the earlier values.
//  3. Send the writes that Review returned, and give the results to [Ledger.Written].
package ledger

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/kmove/kmove/internal/admin"
	"github.com/kmove/kmove/internal/journal"
	"github.com/kmove/kmove/throttle"
)

// RewriteTime is how long a write may take to show before it is sent again.
const RewriteTime = 10 * time.Second

// Run is what a ledger needs of the run that it serves.
type Run interface {
	// Owns reports whether an entry of a topic's throttle list is one that the
	// run writes for a change.
	Owns(topic string, e throttle.Entry) bool
	// Conflict is called when someone else has changed a claimed config. If they
	// removed a throttle that is still wanted, the ledger sets it again.
	Conflict(found journal.Setting, removed bool)
	// Refused is called when Kafka refuses to change a topic's configs.
	Refused(topic string, err error)
}

// Ledger tracks the configs of one run. It is not safe for concurrent use.
type Ledger struct {
	rec       *journal.Record
	run       Run
	resources map[admin.Resource]*resource
	// dirty lists the resources that must be read, oldest first.
	dirty []*resource
	// reading and writing match the latest queries and writes, in order.
	reading []*resource
	writing []*config
}

// resource is a topic or broker with configs that the run tracks.
type resource struct {
	admin.Resource
	configs    []*config
	dirty      bool
	dirtySince time.Time
	// refusal is Kafka's answer to the latest write to a topic, if it refused.
	refusal error
}

// New returns a ledger that wants nothing yet, and so restores every config that
// the record claims unless it is asked for again.
func New(rec *journal.Record, run Run, now time.Time) *Ledger {
	l := &Ledger{rec: rec, run: run, resources: map[admin.Resource]*resource{}}
	for _, s := range rec.Owed() {
		l.edit(s.Key, now)
	}
	return l
}

// Want asks for a config's value. An empty text gives the config up.
func (l *Ledger) Want(k journal.Key, text string, now time.Time) { l.edit(k, now).text = text }

// WantEntry asks for an entry of a throttle list, or gives it up.
func (l *Ledger) WantEntry(k journal.Key, e throttle.Entry, want bool, now time.Time) {
	c := l.edit(k, now)
	if c.entries = slices.DeleteFunc(c.entries, func(o throttle.Entry) bool { return o == e }); want {
		c.entries = append(c.entries, e)
	}
}

// Recheck has every config read again, to notice other people's changes.
func (l *Ledger) Recheck(now time.Time) {
	for _, r := range slices.SortedFunc(maps.Values(l.resources), func(a, b *resource) int {
		return journal.Key{Resource: a.Resource}.Compare(journal.Key{Resource: b.Resource})
	}) {
		l.markDirty(r, now)
	}
}

// Confirm has a config read again before it next counts as in force.
func (l *Ledger) Confirm(k journal.Key, now time.Time) {
	if c := l.find(k); c != nil {
		c.doubted = true
		l.markDirty(l.resources[k.Resource], now)
	}
}

// RecheckReleased has the configs that were put back read once more. One that
// holds a value of the run's is claimed again.
func (l *Ledger) RecheckReleased(now time.Time) {
	for _, k := range slices.SortedFunc(maps.Keys(l.rec.Released), journal.Key.Compare) {
		l.edit(k, now)
	}
}

// Refusal returns Kafka's reason for not changing a topic's configs, or nil.
func (l *Ledger) Refusal(topic string) error {
	if r := l.resources[admin.Resource{Topic: topic}]; r != nil {
		return r.refusal
	}
	return nil
}

// InForce reports whether a config is wanted, and has been read back.
func (l *Ledger) InForce(k journal.Key) bool {
	c := l.find(k)
	return c != nil && c.wanted() && c.settled() && !c.doubted
}

// Unwritten reports whether what is wanted of a config has yet to be written.
func (l *Ledger) Unwritten(k journal.Key) bool {
	c := l.find(k)
	return c != nil && c.unwritten
}

// Waiting returns the latest time at which a config on a topic or a live broker
// began to wait for a read or a write, if any does.
func (l *Ledger) Waiting(live []int32) (since time.Time, ok bool) {
	for _, r := range slices.Backward(l.dirty) {
		if r.reachable(live) && r.refusal == nil {
			return r.dirtySince, true
		}
	}
	return time.Time{}, false
}

// Settled reports whether every config is as the run wants it, except on
// brokers that are down or have not answered since silentSince, and on topics
// that refuse writes.
func (l *Ledger) Settled(live []int32, silentSince time.Time) bool {
	return !slices.ContainsFunc(l.dirty, func(r *resource) bool {
		return r.reachable(live) && r.refusal == nil && (r.Topic != "" || r.dirtySince.After(silentSince))
	})
}

// Queries returns the reads that are due. A broker that is down is not asked.
func (l *Ledger) Queries(live []int32) []admin.ConfigQuery {
	queries := make([]admin.ConfigQuery, 0, len(l.dirty))
	l.reading = l.reading[:0]
	for _, r := range l.dirty {
		if r.reachable(live) {
			q := admin.ConfigQuery{Resource: r.Resource, From: admin.AnyBroker, Keys: make([]string, len(r.configs))}
			for i, c := range r.configs {
				q.Keys[i] = c.Name
			}
			l.reading, queries = append(l.reading, r), append(queries, q)
		}
	}
	return queries
}

// Review takes the answers to the latest Queries, and returns the writes that
// they call for. The error is a read that Kafka refused.
func (l *Ledger) Review(reports []admin.ConfigReport, now time.Time) (writes []admin.ConfigWrite, err error) {
	l.writing = l.writing[:0]
	for i, report := range reports {
		if report.Err == nil || errors.Is(report.Err, kerr.UnknownTopicOrPartition) {
			l.reviewResource(l.reading[i], report, now)
		} else if admin.Refused(report.Err) {
			err = report.Err
		}
	}
	l.dirty = slices.DeleteFunc(l.dirty, func(r *resource) bool { return !r.dirty })
	for _, c := range l.writing {
		writes = append(writes, admin.ConfigWrite{Resource: c.Resource, Key: c.Name, Value: c.expected.Text, Delete: !c.expected.Set})
	}
	return writes, err
}

// reviewResource reviews each config, and forgets those that are back to their
// earlier value or whose topic is deleted.
func (l *Ledger) reviewResource(r *resource, report admin.ConfigReport, now time.Time) {
	deleted := report.Err != nil
	r.dirty, r.refusal = false, nil
	r.configs = slices.DeleteFunc(r.configs, func(c *config) bool {
		var found journal.Value
		c.doubted = false
		if found.Text, found.Set = report.Own(c.Name); !deleted && l.review(c, found, now) {
			l.writing = append(l.writing, c)
		}
		if c.wanted() || !deleted && !c.settled() {
			r.dirty = r.dirty || !c.settled()
			return false
		}
		if _, claimed := l.rec.Claims[c.Key]; claimed {
			l.rec.Note(journal.ConfigFact(journal.KindReleased, c.Key, journal.Value{}, nil))
		}
		return true
	})
	if len(r.configs) == 0 {
		delete(l.resources, r.Resource)
	}
}

// Written takes the results of the latest writes, and returns the first refusal
// that is not one topic's alone. A write that failed in passing is reviewed again.
func (l *Ledger) Written(errs []error, now time.Time) (refusal error) {
	for i, err := range errs {
		switch c := l.writing[i]; {
		case err == nil:
			c.unwritten, c.writtenAt = false, now
		case !admin.Refused(err):
		case c.redundant:
			// The earlier write that it was to make sure of was refused too.
			c.unwritten, c.confirmed = false, true
		case c.Topic == "" || errors.Is(err, admin.ErrDenied):
			refusal = cmp.Or(refusal, fmt.Errorf("writing %v: %w", journal.Setting{Key: c.Key, Value: c.expected}, err))
		case l.resources[c.Resource].refusal == nil:
			l.resources[c.Resource].refusal = err
			l.run.Refused(c.Topic, err)
		}
	}
	return refusal
}

func (l *Ledger) find(k journal.Key) *config {
	if r := l.resources[k.Resource]; r != nil {
		return r.find(k.Name)
	}
	return nil
}

// edit returns a config, for the caller to change what is wanted of it.
func (l *Ledger) edit(k journal.Key, now time.Time) *config {
	r := l.resources[k.Resource]
	if r == nil {
		r = &resource{Resource: k.Resource}
		l.resources[k.Resource] = r
	}
	l.markDirty(r, now)
	c := r.find(k.Name)
	if c == nil {
		c = &config{Key: k}
		r.configs = append(r.configs, c)
	}
	c.unwritten = true
	return c
}

func (l *Ledger) markDirty(r *resource, now time.Time) {
	if !r.dirty {
		r.dirty, r.dirtySince, l.dirty = true, now, append(l.dirty, r)
	}
}

func (r *resource) find(name string) *config {
	if i := slices.IndexFunc(r.configs, func(c *config) bool { return c.Name == name }); i >= 0 {
		return r.configs[i]
	}
	return nil
}

func (r *resource) reachable(live []int32) bool {
	_, up := slices.BinarySearch(live, r.Broker)
	return up || r.Topic != ""
}
