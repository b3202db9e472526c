package plan

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/kmove/kmove/internal/rules"
	"github.com/kmove/kmove/internal/solver"
)

// Rulebook returns the book that says where the replicas of c may go, with each
// partition counted where it is going. It is how kmove's own packages share one
// answer. Its types are internal, and it may change in any release.
//
// It fails if c is invalid, if opts names a broker that c does not have, or if
// only some brokers have a rack and racks are not ignored. The disk ceiling of
// the cluster's rules applies unless opts has its own.
func (c Cluster) Rulebook(opts rules.Options) (*rules.Book, error) {
	if err := cmp.Or(c.Validate(), Plan{MaxDiskFill: opts.MaxDiskFill}.Validate()); err != nil {
		return nil, err
	}
	opts.MaxDiskFill = cmp.Or(opts.MaxDiskFill, c.Rules.MaxDiskFill)
	book := c.book(opts)
	var f faults
	for _, ids := range [][]int32{opts.Holders, opts.Leaving, opts.Barred} {
		for i, id := range ids {
			if !book.Known(id) {
				f.broker(id, errNoBroker())
			} else if slices.Contains(ids[:i], id) {
				f.broker(id, fmt.Errorf("%w: named twice; keep one", ErrInvalid))
			}
		}
	}
	if err := f.err(); err != nil {
		return nil, err
	}
	for _, id := range book.Rackless() {
		f.broker(id, fmt.Errorf("%w: it has no rack and other brokers do; give it one, or ignore racks", ErrMissingData))
	}
	if err := f.err(); err != nil {
		return nil, err
	}
	c.countReplicas(book)
	return book, nil
}

func errNoBroker() error {
	return fmt.Errorf("%w: the cluster has no such broker; check the id, and that it is running", ErrNotFound)
}

// book returns the rulebook of c with empty disks, and checks nothing.
func (c Cluster) book(opts rules.Options) *rules.Book {
	var seen solver.Index
	var listed, unlisted []rules.Broker
	isNew := func(id int32) bool { return id >= 0 && seen.Find(id) < 0 && seen.Add(id) >= 0 }
	for _, b := range c.WithRulesApplied().Brokers {
		if isNew(b.ID) {
			listed = append(listed, c.Rules.describe(b))
		}
	}
	observed := map[string]bool{}
	for i := range c.Partitions {
		p := &c.Partitions[i]
		for _, id := range p.Replicas {
			if isNew(id) {
				b := c.Rules.describe(Broker{ID: id, Offline: true})
				b.Unlisted = true
				unlisted = append(unlisted, b)
			}
		}
		if len(p.Observers) > 0 {
			observed[p.Topic] = true
		}
	}
	byID := func(a, b rules.Broker) int { return cmp.Compare(a.ID, b.ID) }
	slices.SortFunc(listed, byID)
	slices.SortFunc(unlisted, byID)
	return rules.New(rules.Cluster{
		Brokers: append(listed, unlisted...),
		Rules:   c.Rules.named(),
		Topic: func(name string) rules.Topic {
			t := c.Topics[name]
			return rules.Topic{MinISR: t.MinISR, Constraints: t.Overrides[rules.ConstraintsConfig], Observed: observed[name]}
		},
	}, opts)
}

// hasDiskSizes reports whether the size of any log dir is known.
func (c Cluster) hasDiskSizes() bool {
	return slices.ContainsFunc(c.Brokers, func(b Broker) bool {
		return slices.ContainsFunc(b.LogDirs, func(d LogDir) bool { return d.Total.Known })
	})
}

// countReplicas puts every replica of c on the book's disks, where it is going.
func (c Cluster) countReplicas(book *rules.Book) {
	if !slices.ContainsFunc(c.Brokers, func(b Broker) bool { return len(b.LogDirs) > 0 }) {
		return
	}
	for i := range c.Partitions {
		p := &c.Partitions[i]
		for _, id := range p.Replicas {
			if !slices.Contains(p.Removing, id) {
				book.Disks(id).Add(p.finalDir(id), int64(p.Size.Value))
			}
		}
	}
}

// finalDir returns the log dir that the broker's replica is in or on its way to.
func (p *Partition) finalDir(id int32) string {
	if dir, ok := p.FutureDirs[id]; ok {
		return dir
	}
	return Placement{p.Replicas, p.Dirs}.Dir(id)
}

// lost reports whether the broker's replica of p is offline, with its broker or
// with its log dir.
func (p *Partition) lost(book *rules.Book, id int32) bool {
	return book.ReplicaLost(id, p.Replicas, p.Dirs, p.Offline)
}

// describe returns a broker in the rulebook's terms.
func (r Rules) describe(b Broker) rules.Broker {
	out := rules.Broker{ID: b.ID, Rack: b.Rack, Offline: b.Offline, Cordoned: b.Cordoned, Weight: b.Weight.Value}
	for _, d := range b.LogDirs {
		out.Dirs = append(out.Dirs, rules.Dir{
			Path: d.Path, Volume: d.Volume, Total: int64(d.Total.Value), Sized: d.Total.Known, Other: int64(d.Other),
			Offline: d.Offline, Cordoned: d.Cordoned,
		})
	}
	for i, rule := range r.Brokers {
		if !rules.Selector(rule.Selector).Has(out) {
			continue
		}
		name := fmt.Sprint("broker rule ", i+1)
		if rule.Retired {
			out.RetiredBy = name
		}
		if rule.Demoted {
			out.DemotedBy = name
		}
	}
	return out
}

// named returns the topic rules in the rulebook's terms.
func (r Rules) named() []rules.Rule {
	out := make([]rules.Rule, len(r.Topics))
	for i, t := range r.Topics {
		out[i] = rules.Rule{
			Name: t.name(i), Topics: t.Topics, Brokers: rules.Selector(t.Brokers), Leaders: rules.Selector(t.Leaders),
			Factor: t.ReplicationFactor, Exclusive: t.Exclusive, Pin: t.Pin, IgnoreConstraints: t.IgnoreConstraints,
		}
		for _, s := range t.Spread {
			out[i].Spread = append(out[i].Spread, rules.Site{Selector: rules.Selector(s.Selector), Replicas: s.Replicas})
		}
	}
	return out
}

// name returns what messages call the topic rule at the given index.
func (r TopicRule) name(index int) string {
	const shown = 3
	topics := r.Topics
	if len(topics) > shown {
		topics = append(topics[:shown:shown], "...")
	}
	return fmt.Sprintf("rule %d (%s)", index+1, strings.Join(topics, ", "))
}

// refusalError returns a refusal as an error, or nil if it allows.
func refusalError(r rules.Refusal) error {
	class := ErrImpossible
	switch {
	case !r.Refused():
		return nil
	case r.Cause == rules.CauseRule:
		class = ErrRule
	}
	err := fmt.Errorf("%w: it %s", class, r.Reason)
	if r.Broker == rules.NoBroker {
		return err
	}
	return &BrokerError{Broker: r.Broker, Err: err}
}
