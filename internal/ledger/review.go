package ledger

import (
	"slices"
	"strings"
	"time"

	"github.com/kmove/kmove/internal/journal"
	"github.com/kmove/kmove/throttle"
)

// config is one config that the run wants, or has yet to restore.
type config struct {
	journal.Key
	// text is the value wanted. For a throttle list, entries are wanted instead.
	text    string
	entries []throttle.Entry

	// unwritten says that what is wanted has changed since it was written.
	unwritten bool
	// expected is the value last written or found. writtenAt is set until it has
	// been read back, and confirmed after that.
	expected  journal.Value
	writtenAt time.Time
	confirmed bool
	// doubted says that it must be read again before anything relies on it.
	doubted bool
	// redundant says that the value being written is the one that was found.
	redundant bool
	// overwrote says that the latest write took the place of a value that was set.
	overwrote bool
	// restored says that the value last written is the earlier one.
	restored bool
}

func (c *config) isList() bool {
	return c.Name == throttle.OutListConfig || c.Name == throttle.InListConfig
}

func (c *config) wanted() bool { return c.text != "" || len(c.entries) > 0 }

// settled reports whether the config is known to be as the run can get it.
func (c *config) settled() bool { return c.confirmed && !c.unwritten }

// verdict is what a config should be now, and after the run.
type verdict struct {
	target, was journal.Value
	// foreign says that someone else has changed it, and removed that they took
	// away a throttle that is still wanted.
	foreign, removed bool
}

// valuesKept is how many of the values written to a config its claim remembers.
const valuesKept = 8

// review compares a config with what it should be, and reports whether it must
// be written. If so it is claimed, and c.expected holds the value.
func (l *Ledger) review(c *config, found journal.Value, now time.Time) bool {
	if !c.writtenAt.IsZero() {
		// A throttle that was set before the write and is gone after it has most likely
		// been removed. Copies run unthrottled meanwhile, so it is not waited for.
		vanished := c.overwrote && c.wanted() && !found.Set
		if found != c.expected && !vanished && now.Sub(c.writtenAt) < RewriteTime {
			return false // the broker's view lags
		}
		c.writtenAt, c.confirmed = time.Time{}, found == c.expected
	}
	if c.settled() && found == c.expected {
		return false
	}
	claim, claimed := l.claimOn(c, found)
	var v verdict
	if c.isList() {
		v = c.judgeList(found, claim.Was, func(e throttle.Entry) bool { return claimed && l.run.Owns(c.Topic, e) })
	} else {
		v = c.judgeValue(found, claim)
	}
	if v.foreign && claimed {
		l.run.Conflict(journal.Setting{Key: c.Key, Value: found}, v.removed)
	}
	// After a crash or a lost reply, a write of ours may exist that the broker
	// does not show yet. Writing again is the only way to be sure. For the same
	// reason, a config that only looks as it was is put back too.
	write := v.target != found || claimed && (!c.confirmed && !v.foreign || !c.wanted() && found == claim.Was && !c.restored)
	if write {
		c.restored, c.overwrote = v.target == v.was, found.Set
	}
	if !claimed { // a value written under an earlier claim may still arrive late
		claim.Wrote = l.rec.Released[c.Key].Wrote
	}
	fresh := write && v.target.Set && c.wanted() && !c.isList() && !slices.Contains(claim.Wrote, v.target.Text)
	if fresh {
		claim.Wrote = append(slices.Clone(claim.Wrote[max(len(claim.Wrote)+1-valuesKept, 0):]), v.target.Text)
	}
	if fresh || write && !claimed || claimed && v.was != claim.Was {
		l.rec.Note(journal.ConfigFact(journal.KindClaimed, c.Key, v.was, claim.Wrote))
	}
	c.expected, c.unwritten, c.confirmed, c.redundant = v.target, write, !write, v.target == found
	return write
}

// claimOn returns the run's claim on a config, or else the one to make.
func (l *Ledger) claimOn(c *config, found journal.Value) (_ journal.Claim, claimed bool) {
	if claim, claimed := l.rec.Claims[c.Key]; claimed {
		return claim, true
	}
	// A lagging broker can show a value that the run has written and taken back.
	// It must not pass for the earlier one.
	claim, released := l.rec.Released[c.Key]
	if released && found.Set && found != claim.Was && (slices.Contains(claim.Wrote, found.Text) || c.isList() &&
		slices.ContainsFunc(throttle.ParseList(found.Text).Entries, func(e throttle.Entry) bool { return l.run.Owns(c.Topic, e) })) {
		l.rec.Note(journal.ConfigFact(journal.KindClaimed, c.Key, claim.Was, claim.Wrote))
		return claim, true
	}
	return journal.Claim{Was: found}, false
}

func (c *config) judgeValue(found journal.Value, claim journal.Claim) verdict {
	v := verdict{target: claim.Was, was: claim.Was}
	if c.wanted() {
		v.target = journal.Value{Text: c.text, Set: true}
	}
	ours := found.Set && slices.Contains(claim.Wrote, found.Text)
	reverted := found == claim.Was && c.confirmed && len(claim.Wrote) > 0 && (c.expected != found || !c.unwritten)
	if v.foreign = !ours && (found != claim.Was || reverted); !v.foreign {
		return v
	}
	// Copies must not run without a rate, so one that was deleted is set again
	// for as long as they do. Any other change stands.
	if c.Topic == "" && !found.Set && c.wanted() {
		v.was, v.removed = found, true
	} else {
		v.target = found
	}
	return v
}

// judgeList keeps every entry that is not the run's own, and adds those wanted.
func (c *config) judgeList(found, was journal.Value, ours func(throttle.Entry) bool) verdict {
	list, before := throttle.ParseList(found.Text), throttle.ParseList(was.Text)
	v := verdict{was: was, foreign: c.confirmed && found != c.expected}
	v.removed = v.foreign && slices.ContainsFunc(throttle.ParseList(c.expected.Text).Entries, func(e throttle.Entry) bool {
		return !list.Has(e) && slices.Contains(c.entries, e)
	})
	list.Entries = slices.DeleteFunc(list.Entries, func(e throttle.Entry) bool { return ours(e) && !before.Has(e) })
	if list.All != before.All || !slices.Equal(list.Entries, before.Entries) {
		v.foreign, v.was = true, journal.Value{Text: list.String(), Set: list.All || len(list.Entries) > 0}
	}
	theirs := list
	for _, e := range c.entries {
		if !theirs.Has(e) {
			list.Entries = append(list.Entries, e)
		}
	}
	if len(list.Entries) == len(theirs.Entries) {
		v.target = v.was
		return v
	}
	v.target = journal.Value{Text: list.String(), Set: true}
	if len(v.target.Text) > throttle.MaxListLength {
		// The moves whose entries do not fit wait for earlier ones to end. Those
		// on the list already may be copying, and keep their places.
		order := map[throttle.Entry]int{}
		for _, e := range throttle.ParseList(found.Text).Entries {
			order[e] = -1
		}
		slices.SortStableFunc(list.Entries[len(theirs.Entries):], func(a, b throttle.Entry) int { return order[a] - order[b] })
		text := list.String()
		v.target.Text = text[:max(strings.LastIndexByte(text[:throttle.MaxListLength+1], ','), len(theirs.String()))]
	}
	return v
}
