package rules

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
)

// Policy is all that the rules demand of a topic. Topics that the same rules
// cover share one.
type Policy struct {
	// Factor is the replication factor that a rule sets, or zero.
	Factor int
	// Pinned says which rule keeps the replicas where they are.
	Pinned Refusal
	// Held says why planners leave the topic alone although no rule pins it: it
	// has observers, or placement constraints that amount to no rule.
	Held Refusal
	// Unheeded says that the topic has observers or constraints that the policy
	// does not express, whether it is Held or the caller has them ignored.
	Unheeded bool
	// Conflict names the rules that contradict each other.
	Conflict Refusal

	book       *Book
	factorRule string
	// hold and lead give, by broker, the reason that it may not. Nil means none.
	hold, lead []string
	// site gives each broker's place in sites, or -1.
	site               []int32
	sites              []Site
	siteRule, siteFull string
	// limits and leadLimits name the rules behind hold and lead.
	limits, leadLimits []string
	// openIn counts the brokers that may receive, by site or else in all, and
	// openLeaders those of them that may lead.
	openIn      []int
	openLeaders int
}

// Policy returns what the rules demand of a topic, which need not exist yet.
func (k *Book) Policy(topic string) *Policy {
	if p, ok := k.byTopic[topic]; ok {
		return p
	}
	settings := k.cluster.Topic(topic)
	var covering []*Rule
	source := strconv.AppendBool(nil, settings.Observed)
	for i := range k.cluster.Rules {
		if r := &k.cluster.Rules[i]; r.covers(topic) {
			covering, source = append(covering, r), strconv.AppendInt(append(source, ','), int64(i), 10)
		}
	}
	source = append(append(source, ';'), settings.Constraints...)
	p, ok := k.bySource[string(source)]
	if !ok {
		p = k.newPolicy(covering, settings)
		k.bySource[string(source)] = p
	}
	k.byTopic[topic] = p
	return p
}

func (k *Book) newPolicy(covering []*Rule, settings Topic) *Policy {
	p := &Policy{book: k}
	if settings.Observed || settings.Constraints != "" {
		rule, understood := k.constraints(settings.Constraints)
		switch {
		case slices.ContainsFunc(covering, func(r *Rule) bool { return r.IgnoreConstraints }):
			p.Unheeded = true
		case settings.Observed || !understood:
			p.Unheeded, p.Held = true, refuse(CauseRule, NoBroker,
				"has observers or placement constraints that kmove cannot keep; move it with Confluent's tools, or set ignore_constraints for its topic in the rules")
		default:
			covering = append(covering, &rule)
		}
	}
	for _, r := range covering {
		p.obey(r)
	}
	for i := range k.brokers {
		b := &k.brokers[i]
		for j := range k.cluster.Rules {
			if r := &k.cluster.Rules[j]; r.Exclusive && r.Brokers.Has(b.Broker) && !slices.Contains(covering, r) {
				p.forbid(&p.hold, &p.limits, b, "is kept for other topics by ", r.Name)
			}
		}
		if b.RetiredBy != "" {
			p.forbid(&p.hold, &p.limits, b, "is retired by ", b.RetiredBy)
		}
		if b.DemotedBy != "" {
			p.forbid(&p.lead, &p.leadLimits, b, "is demoted by ", b.DemotedBy)
		}
	}
	p.countOpen()
	return p
}

func (p *Policy) obey(r *Rule) {
	if r.Pin {
		p.Pinned = refuse(CauseRule, NoBroker, "is pinned by "+r.Name)
	}
	p.setFactor(r.Factor, r.Name)
	if len(r.Spread) > 0 {
		p.setSites(r)
	}
	for i := range p.book.brokers {
		b := &p.book.brokers[i]
		if !r.Brokers.empty() && !r.Brokers.mayHave(b.Broker) {
			p.forbid(&p.hold, &p.limits, b, "is outside the pool of ", r.Name)
		}
		if !r.Leaders.empty() && !r.Leaders.mayHave(b.Broker) {
			p.forbid(&p.lead, &p.leadLimits, b, "is not among the leaders of ", r.Name)
		}
	}
}

func (p *Policy) forbid(reasons, names *[]string, b *broker, reason, rule string) {
	if *reasons == nil {
		*reasons = make([]string, len(p.book.brokers))
	}
	if (*reasons)[b.number] != "" {
		return
	}
	(*reasons)[b.number] = reason + rule
	if !slices.Contains(*names, rule) {
		*names = append(*names, rule)
	}
}

func (p *Policy) contradict(format string, args ...any) {
	p.Conflict = cmp.Or(p.Conflict, refusef(CauseRule, NoBroker, format, args...))
}

func (p *Policy) setFactor(factor int, rule string) {
	switch {
	case factor == 0:
	case p.Factor == 0:
		p.Factor, p.factorRule = factor, rule
	case p.Factor != factor:
		p.contradict("has %d replicas by %s and %d by %s; make them agree", p.Factor, p.factorRule, factor, rule)
	}
}

func (p *Policy) setSites(r *Rule) {
	site, factor := make([]int32, len(p.book.brokers)), 0
	for _, s := range r.Spread {
		factor += s.Replicas
	}
	p.setFactor(factor, r.Name)
	for i := range p.book.brokers {
		b := &p.book.brokers[i]
		has := func(s Site) bool { return s.Has(b.Broker) }
		s := slices.IndexFunc(r.Spread, has)
		site[i] = int32(s)
		if s >= 0 && slices.ContainsFunc(r.Spread[s+1:], has) {
			p.contradict("is spread by %s, which has broker %d in two sites; put each broker in one", r.Name, b.ID)
		}
		if !slices.ContainsFunc(r.Spread, func(s Site) bool { return s.mayHave(b.Broker) }) {
			p.forbid(&p.hold, &p.limits, b, "is in no site of ", r.Name)
		}
	}
	if p.site == nil {
		p.site, p.sites, p.siteRule = site, r.Spread, r.Name
		p.siteFull = "is in a site that has all the replicas that " + r.Name + " gives it"
	} else if !p.sameSites(site, r.Spread) {
		p.contradict("is spread in one way by %s and in another by %s; keep one", p.siteRule, r.Name)
	}
}

// sameSites reports whether another spread is the policy's own, in any order.
func (p *Policy) sameSites(site []int32, sites []Site) bool {
	for b, s := range site {
		ours := p.site[b]
		if (s < 0) != (ours < 0) || s >= 0 && (sites[s].Replicas != p.sites[ours].Replicas || slices.Index(site, s) != slices.Index(p.site, ours)) {
			return false
		}
	}
	return true
}

func (p *Policy) countOpen() {
	p.openIn = make([]int, max(1, len(p.sites)))
	for i := range p.book.brokers {
		if b := &p.book.brokers[i]; p.open(b) {
			p.openIn[max(0, p.siteOf(b))]++
			if forbids(p.lead, b) == "" {
				p.openLeaders++
			}
		}
	}
}

func forbids(reasons []string, b *broker) string {
	if reasons == nil || b.number < 0 {
		return ""
	}
	return reasons[b.number]
}

// open reports whether the broker may receive a replica of the topic.
func (p *Policy) open(b *broker) bool { return !b.closed.Refused() && forbids(p.hold, b) == "" }

func (p *Policy) siteOf(b *broker) int32 {
	if p.site == nil || b.number < 0 {
		return -1
	}
	return p.site[b.number]
}

func (p *Policy) inSite(replicas []int32, site int32) (n int) {
	for _, id := range replicas {
		if p.siteOf(p.book.broker(id)) == site {
			n++
		}
	}
	return n
}

// Free reports whether the policy demands nothing.
func (p *Policy) Free() bool {
	return p.hold == nil && p.lead == nil && p.Factor == 0 && !p.Pinned.Refused() && !p.Held.Refused()
}

// Stays says why planners may not move the topic's replicas.
func (p *Policy) Stays() Refusal { return cmp.Or(p.Conflict, p.Pinned, p.Held) }

// MayHold says which rule keeps the topic's replicas off the broker.
func (p *Policy) MayHold(id int32) Refusal {
	if reason := forbids(p.hold, p.book.broker(id)); reason != "" {
		return refuse(CauseRule, id, reason)
	}
	return Refusal{}
}

// MayLead says which rule keeps the broker from leading the topic's partitions.
// A broker that should not hold a replica may still lead one that it has.
func (p *Policy) MayLead(id int32) Refusal {
	if reason := forbids(p.lead, p.book.broker(id)); reason != "" {
		return refuse(CauseRule, id, reason)
	}
	return Refusal{}
}

func (p *Policy) mayLead(id int32) bool { return !p.MayLead(id).Refused() }

// Site returns the number of the broker's site, from 0, and the replicas that each
// partition has there. Both are zero if the broker is in none.
func (p *Policy) Site(id int32) (site, replicas int) {
	if s := p.siteOf(p.book.broker(id)); s >= 0 {
		return int(s), p.sites[s].Replicas
	}
	return 0, 0
}

// Surplus reports whether the broker's site has all its replicas among the given ones.
func (p *Policy) Surplus(replicas []int32, id int32) bool {
	site := p.siteOf(p.book.broker(id))
	return site >= 0 && p.inSite(replicas, site) >= p.sites[site].Replicas
}

// Misplaced says which rule a set of replicas breaks, so that no reordering can
// bring it in line.
func (p *Policy) Misplaced(replicas []int32) Refusal {
	for _, id := range replicas {
		if r := p.MayHold(id); r.Refused() {
			return r
		}
	}
	if r := p.MayHave(len(replicas)); r.Refused() {
		return r
	}
	for s, site := range p.sites {
		if n := p.inSite(replicas, int32(s)); n > site.Replicas {
			return refusef(CauseRule, NoBroker, "has %d replicas in site %d of %s, which asks for %d", n, s+1, p.siteRule, site.Replicas)
		}
	}
	if p.lead != nil && !slices.ContainsFunc(replicas, p.mayLead) {
		return p.MayLead(replicas[0])
	}
	return Refusal{}
}

// Breach says which rule a replica list breaks, by its brokers or by its order.
func (p *Policy) Breach(replicas []int32) Refusal {
	return cmp.Or(p.Misplaced(replicas), p.MayLead(replicas[0]))
}

// MayHave says which rule sets another replication factor.
func (p *Policy) MayHave(factor int) Refusal {
	if p.Factor != 0 && p.Factor != factor {
		return refusef(CauseRule, NoBroker, "has replication factor %d by %s, not %d", p.Factor, p.factorRule, factor)
	}
	return Refusal{}
}

// Placeable says why a partition cannot have the wanted number of replicas in
// line with the policy, on the brokers that may receive one and those that keep
// theirs. It does not ask about room. The failed brokers have an offline replica
// of the partition, and Kafka makes no second one beside it.
func (p *Policy) Placeable(keep []int32, want int, failed ...int32) Refusal {
	leaders := p.openLeaders
	for s, usable := range p.openIn {
		for _, id := range failed {
			if b := p.book.broker(id); p.open(b) && max(0, p.siteOf(b)) == int32(s) {
				if usable--; p.mayLead(id) {
					leaders--
				}
			}
		}
		for _, id := range keep {
			if b := p.book.broker(id); !p.open(b) && forbids(p.hold, b) == "" && (p.siteOf(b) < 0 || p.siteOf(b) == int32(s)) {
				if usable++; p.mayLead(id) {
					leaders++
				}
			}
		}
		switch {
		case p.sites != nil && usable < p.sites[s].Replicas:
			return refusef(CauseRule, NoBroker, "needs %s in site %d of %s, and only %s there may hold one%s; add brokers to the site, or change the rules",
				count(p.sites[s].Replicas, "replica"), s+1, p.siteRule, count(usable, "broker"), under(p.limits))
		case p.sites != nil || usable >= want:
		case p.hold != nil || p.Factor != 0:
			return refusef(CauseRule, NoBroker, "needs %s and only %s may hold one%s; add brokers, or change the rules",
				count(want, "replica"), count(usable, "broker"), under(append([]string{p.factorRule}, p.limits...)))
		default:
			return refusef(CauseBrokers, NoBroker, "needs %s and only %s may hold one; add or allow more brokers, or lower its replication factor",
				count(want, "replica"), count(usable, "broker"))
		}
	}
	if leaders == 0 {
		return refusef(CauseRule, NoBroker, "has no broker that may both hold and lead it%s; add one, or change the rules", under(slices.Concat(p.leadLimits, p.limits)))
	}
	return Refusal{}
}

func under(rules []string) string {
	var names []string
	for _, name := range rules {
		if name != "" && !slices.Contains(names, name) {
			names = append(names, name)
		}
	}
	if names == nil {
		return ""
	}
	return " under " + strings.Join(names, " and ")
}

func count(n int, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return fmt.Sprintf("%d %s", n, noun)
}
