package plantest

import (
	"errors"
	"fmt"
	"path"
	"slices"

	"github.com/kmove/kmove/plan"
)

// Obeys reports the partitions of c that break c's rules. Like [Check], it shares
// no code with the planners. A broker that c does not list breaks no rule about racks.
func Obeys(c plan.Cluster) error {
	k := newChecker(c)
	for _, p := range c.Partitions {
		if f := k.faults(p.Topic, p.To().Replicas); f != (faults{}) {
			k.breach("%v: %v breaks the rules: %+v", p.ID(), p.To().Replicas, f)
		}
	}
	return errors.Join(k.breaches...)
}

// faults measures how far a replica list is from what the rules demand.
type faults struct {
	Misplaced, Surplus, Factor, Leader int
}

func covers(r plan.TopicRule, topic string) bool {
	return slices.ContainsFunc(r.Topics, func(pattern string) bool {
		ok, err := path.Match(pattern, topic)
		return ok && err == nil
	})
}

func (k *checker) selects(s plan.Selector, id int32) bool {
	return slices.Contains(s.IDs, id) || slices.Contains(s.Racks, k.rack[id])
}

// excludes reports whether the selector lists something, and surely not the broker.
func (k *checker) excludes(s plan.Selector, id int32) bool {
	_, listed := k.rack[id]
	return len(s.IDs)+len(s.Racks) > 0 && !k.selects(s, id) && (listed || len(s.Racks) == 0)
}

func (k *checker) mayHold(topic string, id int32) bool {
	for _, r := range k.cluster.Rules.Topics {
		inNoSite := len(r.Spread) > 0 && !slices.ContainsFunc(r.Spread, func(s plan.Site) bool { return !k.excludes(s.Selector, id) })
		if mine := covers(r, topic); mine && (k.excludes(r.Brokers, id) || inNoSite) || !mine && r.Exclusive && k.selects(r.Brokers, id) {
			return false
		}
	}
	return !slices.ContainsFunc(k.cluster.Rules.Brokers, func(r plan.BrokerRule) bool { return r.Retired && k.selects(r.Selector, id) })
}

func (k *checker) mayLead(topic string, id int32) bool {
	rules := k.cluster.Rules
	return !slices.ContainsFunc(rules.Topics, func(r plan.TopicRule) bool { return covers(r, topic) && k.excludes(r.Leaders, id) }) &&
		!slices.ContainsFunc(rules.Brokers, func(r plan.BrokerRule) bool { return r.Demoted && k.selects(r.Selector, id) })
}

// factor returns the replication factor that the rules give a topic, or zero.
func (k *checker) factor(topic string) (factor int) {
	for _, r := range k.cluster.Rules.Topics {
		if covers(r, topic) {
			sum := 0
			for _, s := range r.Spread {
				sum += s.Replicas
			}
			factor = max(factor, r.ReplicationFactor, sum)
		}
	}
	return factor
}

func (k *checker) faults(topic string, replicas []int32) (f faults) {
	for _, id := range replicas {
		if !k.mayHold(topic, id) {
			f.Misplaced++
		}
	}
	if !k.mayLead(topic, replicas[0]) {
		f.Leader++
	}
	if want := k.factor(topic); want > 0 {
		f.Factor = max(want-len(replicas), len(replicas)-want)
	}
	for _, r := range k.cluster.Rules.Topics {
		for _, s := range r.Spread {
			if covers(r, topic) {
				inSite := slices.DeleteFunc(slices.Clone(replicas), func(id int32) bool { return !k.selects(s.Selector, id) })
				f.Surplus += max(0, len(inSite)-s.Replicas)
			}
		}
	}
	return f
}

// keepsRules checks that a change takes its partition no further from the rules.
func (k *checker) keepsRules(ch plan.Change) {
	was, is := k.faults(ch.Topic, ch.From.Replicas), k.faults(ch.Topic, ch.To.Replicas)
	if is.Surplus > was.Surplus || is.Leader > was.Leader || is.Factor > was.Factor && !ch.Temporary ||
		slices.ContainsFunc(ch.Added(), func(id int32) bool { return !k.mayHold(ch.Topic, id) }) {
		k.breach("%v breaks the rules further: from %+v to %+v", ch, was, is)
	}
	pins := func(r plan.TopicRule) bool { return r.Pin && covers(r, ch.Topic) }
	if len(ch.Added())+len(ch.Removed()) > 0 && slices.ContainsFunc(k.cluster.Rules.Topics, pins) {
		k.breach("%v moves a pinned topic", ch)
	}
}

// newPartitions checks that partitions start in line with the rules, on brokers that may receive.
func (k *checker) newPartitions(topic string, lists [][]int32) {
	closed := func(id int32) bool { return !slices.Contains(k.open[k.rack[id]], id) }
	for _, replicas := range lists {
		if f := k.faults(topic, replicas); f != (faults{}) || slices.ContainsFunc(replicas, closed) {
			k.breach("topic %q may not have a new partition on %v: %+v", topic, replicas, f)
		}
	}
}

// couldSwap reports whether the rules let one broker take another's place in a list.
func (k *checker) couldSwap(topic string, replicas []int32, old, other int32) bool {
	swapped := slices.Clone(replicas)
	swapped[slices.Index(swapped, old)] = other
	mayLead := func(id int32) bool { return k.mayLead(topic, id) }
	return k.mayHold(topic, other) && k.faults(topic, swapped).Surplus <= k.faults(topic, replicas).Surplus &&
		(slices.ContainsFunc(swapped, mayLead) || !slices.ContainsFunc(replicas, mayLead))
}

func addRule(c *plan.Cluster, s *statement) {
	r := plan.TopicRule{Topics: splitList(s.next("a list of topics"))}
	r.Brokers, r.Leaders = s.selector(s.list("pool")), s.selector(s.list("leaders"))
	r.Exclusive, r.Pin, r.IgnoreConstraints = s.flag("exclusive"), s.flag("pin"), s.flag("ignore-constraints")
	r.ReplicationFactor = int(optional(s, "rf", s.number).Value)
	for site, ok := s.setting("site"); ok; site, ok = s.setting("site") {
		brokers, replicas := s.pair(site)
		r.Spread = append(r.Spread, plan.Site{Selector: s.selector(splitList(brokers)), Replicas: int(s.number(replicas))})
	}
	c.Rules.Topics = append(c.Rules.Topics, r)
}

// selector takes the items that start with a digit for ids, and the others for racks.
func (s *statement) selector(items []string) (out plan.Selector) {
	for _, item := range items {
		switch {
		case item == "":
			s.fail(fmt.Errorf("the list %q has an empty item", items))
		case item[0] >= '0' && item[0] <= '9':
			out.IDs = append(out.IDs, s.numbers(item)...)
		default:
			out.Racks = append(out.Racks, item)
		}
	}
	return out
}
