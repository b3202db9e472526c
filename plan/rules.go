package plan

import (
	"cmp"
	"fmt"
	"maps"
	"path"
	"slices"
)

// Rules are the caller's own demands on a cluster. They are plain values, given
// once in [Cluster.Rules], and their zero value demands nothing.
type Rules struct {
	Brokers []BrokerRule
	Topics  []TopicRule
	// MaxDiskFill is the disk ceiling for every planner whose options set none:
	// the share of a volume that no copy may fill it beyond.
	MaxDiskFill float64
}

// Selector chooses brokers. A broker matches if its id or its rack is listed.
type Selector struct {
	IDs   []int32
	Racks []string
}

// BrokerRule says something of the selected brokers. What it sets overrules
// the snapshot. A rule with an empty Selector gives every broker a weight or
// limits; one that lists a broker's rack overrules that, and one that lists its
// id overrules both.
type BrokerRule struct {
	Selector
	Weight Optional[float64]
	Limits Limits
	// Retired brokers are emptied and kept empty.
	Retired bool
	// Demoted brokers are given no leader.
	Demoted bool
}

// TopicRule says where the replicas of some topics belong. A zero field demands
// nothing.
type TopicRule struct {
	// Topics lists names or [path.Match] patterns.
	Topics []string
	// Brokers is the pool that the replicas stay on. If it is Exclusive, no
	// other topic's replicas may be there.
	Brokers   Selector
	Exclusive bool
	// Leaders is where the preferred leaders may be.
	Leaders Selector
	// Spread says how many of each partition's replicas lie in each site.
	Spread            []Site
	ReplicationFactor int
	// Pin keeps the replicas on the brokers that hold them now.
	Pin bool
	// IgnoreConstraints lets planners move topics without regard to their
	// observers and their confluent.placement.constraints.
	IgnoreConstraints bool
}

// Site is a group of brokers that holds a fixed number of each partition's
// replicas, spread over as many of its racks as there are.
type Site struct {
	Selector
	Replicas int
}

// Empty reports whether the rules demand nothing.
func (r Rules) Empty() bool { return len(r.Brokers)+len(r.Topics) == 0 && r.MaxDiskFill == 0 }

// Empty reports whether the selector lists nothing.
func (s Selector) Empty() bool { return len(s.IDs)+len(s.Racks) == 0 }

// Clone returns a copy that shares no memory with r.
func (r Rules) Clone() Rules {
	r.Brokers, r.Topics = slices.Clone(r.Brokers), slices.Clone(r.Topics)
	for i := range r.Brokers {
		r.Brokers[i].Selector = r.Brokers[i].clone()
	}
	for i := range r.Topics {
		t := &r.Topics[i]
		t.Topics, t.Brokers, t.Leaders, t.Spread = slices.Clone(t.Topics), t.Brokers.clone(), t.Leaders.clone(), slices.Clone(t.Spread)
		for j := range t.Spread {
			t.Spread[j].Selector = t.Spread[j].clone()
		}
	}
	return r
}

func (s Selector) clone() Selector { return Selector{slices.Clone(s.IDs), slices.Clone(s.Racks)} }

// WithRulesApplied returns c with the weights and limits that its rules give the
// brokers. It shares everything but Brokers with c.
func (c Cluster) WithRulesApplied() Cluster {
	if len(c.Rules.Brokers) == 0 {
		return c
	}
	c.Brokers = slices.Clone(c.Brokers)
	for i := range c.Brokers {
		b := &c.Brokers[i]
		for _, r := range c.Rules.Brokers {
			if r.Empty() {
				r.applyTo(b)
			}
		}
		for _, r := range c.Rules.Brokers {
			if slices.Contains(r.Racks, b.Rack) {
				r.applyTo(b)
			}
		}
		for _, r := range c.Rules.Brokers {
			if slices.Contains(r.IDs, b.ID) {
				r.applyTo(b)
			}
		}
	}
	return c
}

// UnmatchedRules lists the topic patterns, broker ids and racks that c's rules
// name and c does not have. They are no error, since a rule may wait for a topic or
// outlive a broker, but a misspelt one has no effect.
func (c Cluster) UnmatchedRules() []string {
	if c.Rules.Empty() {
		return nil
	}
	topics, ids, racks := map[string]bool{}, map[int32]bool{}, map[string]bool{}
	for _, b := range c.Brokers {
		ids[b.ID], racks[b.Rack] = true, true
	}
	for i := range c.Partitions {
		topics[c.Partitions[i].Topic] = true
		for _, id := range c.Partitions[i].Replicas {
			ids[id] = true
		}
	}
	unmatched := map[string]bool{}
	look := func(s Selector) {
		for _, id := range s.IDs {
			if !ids[id] {
				unmatched[fmt.Sprint("broker ", id)] = true
			}
		}
		for _, rack := range s.Racks {
			if !racks[rack] {
				unmatched[fmt.Sprintf("rack %q", rack)] = true
			}
		}
	}
	for _, r := range c.Rules.Brokers {
		look(r.Selector)
	}
	for _, r := range c.Rules.Topics {
		look(r.Brokers)
		look(r.Leaders)
		for _, site := range r.Spread {
			look(site.Selector)
		}
		for _, pattern := range r.Topics {
			if len(matching(topics, []string{pattern}, false, &faults{})) == 0 {
				unmatched[fmt.Sprintf("topics %q", pattern)] = true
			}
		}
	}
	return slices.Sorted(maps.Keys(unmatched))
}

func (r BrokerRule) figures() [4]Optional[float64] {
	return [...]Optional[float64]{r.Weight, r.Limits.BytesInPerSec, r.Limits.BytesOutPerSec, r.Limits.CPU}
}

func (r BrokerRule) applyTo(b *Broker) {
	figures := r.figures()
	for i, field := range [...]*Optional[float64]{&b.Weight, &b.Limits.BytesInPerSec, &b.Limits.BytesOutPerSec, &b.Limits.CPU} {
		if figures[i].Known {
			*field = figures[i]
		}
	}
}

// Validate reports what is wrong with the rules whatever the cluster. Errors
// number the broker rules and the topic rules from 1.
func (r Rules) Validate() error {
	var f faults
	r.validate(&f)
	return f.err()
}

func (r Rules) validate(f *faults) {
	if !finite(r.MaxDiskFill) || r.MaxDiskFill > 1 {
		f.add(fmt.Errorf("%w: the rules' disk ceiling %v is not a share between 0 and 1", ErrInvalid, r.MaxDiskFill))
	}
	for i, rule := range r.Brokers {
		if err := rule.validate(r.Brokers[:i]); err != nil {
			f.add(fmt.Errorf("broker rule %d: %w", i+1, err))
		}
	}
	for i, rule := range r.Topics {
		if err := rule.validate(); err != nil {
			f.add(fmt.Errorf("%s: %w", rule.name(i), err))
		}
	}
}

func (s Selector) validate() error {
	if slices.ContainsFunc(s.IDs, func(id int32) bool { return id < 0 }) || slices.Contains(s.Racks, "") {
		return fmt.Errorf("%w: a broker id cannot be negative, nor a rack's name empty", ErrInvalid)
	}
	return nil
}

// overlaps reports whether both selectors list the same id or the same rack.
func (s Selector) overlaps(other Selector) bool {
	return slices.ContainsFunc(s.IDs, func(id int32) bool { return slices.Contains(other.IDs, id) }) ||
		slices.ContainsFunc(s.Racks, func(rack string) bool { return slices.Contains(other.Racks, rack) })
}

func (r BrokerRule) validate(earlier []BrokerRule) error {
	if r.Empty() && (r.Retired || r.Demoted) {
		return fmt.Errorf("%w: it does not say which brokers to retire or demote; list ids or racks", ErrInvalid)
	}
	for i, other := range earlier {
		theirs := other.figures()
		for j, ours := range r.figures() {
			if ours.Known && theirs[j].Known && ours != theirs[j] && (r.overlaps(other.Selector) || r.Empty() && other.Empty()) {
				return fmt.Errorf("%w: it gives brokers a weight or capacity of %v, and broker rule %d gives them %v; keep one", ErrInvalid, ours, i+1, theirs[j])
			}
		}
	}
	return cmp.Or(r.Selector.validate(), Broker{Weight: r.Weight, Limits: r.Limits}.validate())
}

func (r TopicRule) validate() error {
	for _, pattern := range r.Topics {
		if _, err := path.Match(pattern, ""); err != nil || pattern == "" {
			return fmt.Errorf("%w: %q is not a valid pattern; use *, ? and [a-z]", ErrInvalid, pattern)
		}
	}
	replicas := 0
	for i, site := range r.Spread {
		if site.Empty() || site.Replicas < 1 || site.Replicas > maxFactor {
			return fmt.Errorf("%w: site %d needs ids or racks, and from 1 to %d replicas", ErrInvalid, i+1, maxFactor)
		}
		if j := slices.IndexFunc(r.Spread[:i], func(other Site) bool { return site.overlaps(other.Selector) }); j >= 0 {
			return fmt.Errorf("%w: sites %d and %d share brokers; put each broker in one site", ErrInvalid, j+1, i+1)
		}
		if err := site.validate(); err != nil {
			return err
		}
		replicas += site.Replicas
	}
	switch {
	case len(r.Topics) == 0:
		return fmt.Errorf(`%w: it names no topic; list names or patterns, or "*" for all`, ErrInvalid)
	case r.Exclusive && r.Brokers.Empty():
		return fmt.Errorf("%w: it is exclusive and names no brokers; list the pool's ids or racks", ErrInvalid)
	case r.ReplicationFactor < 0 || r.ReplicationFactor > maxFactor:
		return fmt.Errorf("%w: replication factor %d; give one from 1 to %d", ErrInvalid, r.ReplicationFactor, maxFactor)
	case r.ReplicationFactor > 0 && replicas > 0 && replicas != r.ReplicationFactor:
		return fmt.Errorf("%w: its sites hold %d replicas and its replication factor is %d; make them agree", ErrInvalid, replicas, r.ReplicationFactor)
	}
	return cmp.Or(r.Brokers.validate(), r.Leaders.validate())
}

// maxFactor is the highest replication factor that Kafka's protocol can carry.
const maxFactor = 1<<15 - 1
