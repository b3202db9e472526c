package flow

import (
	"slices"

	"github.com/kmove/kmove/internal/solver"
)

// strain measures how badly a set of brokers suits a partition. Each kind of
// fault outranks all those below it.
type strain int64

const (
	sharedRack    strain = 1       // for each pair of replicas in one rack of one site
	noLeader      strain = 1 << 16 // no replica is on a broker that may lead
	overfullSite  strain = 1 << 17 // for each replica beyond a site's number
	outsideOfPool strain = 1 << 28 // for each replica on a broker that may not hold it
)

// ofRules leaves out the part of a strain that only concerns racks.
func (s strain) ofRules() strain { return s &^ (noLeader - 1) }

// rule is a [solver.Policy] in the form that the flow uses.
type rule struct {
	*solver.Policy
	// plain is set if the rule cares only about racks.
	plain bool
	// zone numbers each broker's rack, counting a rack anew in each site.
	zone []int32
	// leads says which brokers may be first. It is nil if all that may hold can.
	leads []bool
	// groups divides the open brokers that may hold a replica.
	groups  []*group
	groupOf []*group // by broker; nil for the others

	// tangled is set if the brokers that may lead cut across racks or sites. A
	// flow is only exact for constraints that nest, so such a rule is first tried
	// as loose, which is the same rule without leads.
	tangled bool
	loose   *rule
	// followers counts the brokers that may hold a replica and may not lead. A
	// partition with more replicas than that is sure to have one that may.
	followers int
}

// group is a list of open brokers that a rule cannot tell apart.
type group struct {
	number  int // among the groups of all rules
	brokers []int32
}

// rulebook holds the rule of each policy of a model.
type rulebook struct {
	*solver.Model
	rules  []*rule
	groups []*group
}

func newRulebook(m *solver.Model) rulebook {
	book, policies := rulebook{Model: m}, m.AllPolicies()
	for i := range policies {
		book.add(&policies[i])
	}
	return book
}

// ruleOf returns the rule for partition p.
func (k *rulebook) ruleOf(p int32) *rule {
	if len(k.rules) == 1 {
		return k.rules[0]
	}
	return k.rules[k.PolicyOf[k.Topic[p]]]
}

func (k *rulebook) add(policy *solver.Policy) {
	r := &rule{Policy: policy, zone: make([]int32, len(k.Brokers)), leads: make([]bool, len(k.Brokers)), groupOf: make([]*group, len(k.Brokers))}
	type kind struct {
		zone  int32
		leads bool
	}
	groups := map[kind]*group{}
	for i, broker := range k.Brokers {
		b := int32(i)
		r.zone[b], r.leads[b] = (policy.SiteOf(b)+1)*int32(k.Racks)+broker.Rack, policy.Leads(b) && !broker.Demoted
		if policy.Holds(b) && !r.leads[b] {
			r.followers++
		}
		if broker.Role != solver.Open || !policy.Holds(b) {
			continue
		}
		key := kind{r.zone[b], r.leads[b]}
		if groups[key] == nil {
			groups[key] = &group{number: len(k.groups)}
			k.groups, r.groups = append(k.groups, groups[key]), append(r.groups, groups[key])
		}
		r.groupOf[b], groups[key].brokers = groups[key], append(groups[key].brokers, b)
	}
	loose := *r
	loose.leads, loose.plain = nil, policy.MayHold == nil && policy.Site == nil
	if r.followers == 0 {
		k.rules = append(k.rules, &loose)
		return
	}
	r.loose = &loose
	r.tangled = r.cutsAcross(func(b int32) int32 { return r.zone[b] }) || r.cutsAcross(policy.SiteOf)
	k.rules = append(k.rules, r)
}

// cutsAcross reports whether the brokers that may lead lie in several parts,
// and take up only some of one.
func (r *rule) cutsAcross(partOf func(b int32) int32) bool {
	leading := map[int32]bool{}
	for b, leads := range r.leads {
		if leads {
			leading[partOf(int32(b))] = true
		}
	}
	for b, leads := range r.leads {
		if len(leading) > 1 && !leads && r.Holds(int32(b)) && leading[partOf(int32(b))] {
			return true
		}
	}
	return false
}

// adding returns the strain that broker b adds to the held brokers, leaving out
// the broker except. It is negative if b is the first that may lead.
func (r *rule) adding(held []int32, except, b int32) strain {
	var s strain
	for _, other := range held {
		if other != except && other != none && r.zone[other] == r.zone[b] {
			s += sharedRack
		}
	}
	if r.plain {
		return s
	}
	site, inSite, led := r.SiteOf(b), 0, false
	for _, other := range held {
		if other != except && other != none {
			led = led || r.leads != nil && r.leads[other]
			if r.SiteOf(other) == site {
				inSite++
			}
		}
	}
	if !r.Holds(b) {
		s += outsideOfPool
	}
	if site >= 0 && inSite >= r.SiteReplicas[site] {
		s += overfullSite
	}
	if r.leads != nil && r.leads[b] && !led {
		s -= noLeader
	}
	return s
}

// strain returns the strain of a whole set of brokers, which is zero at best.
func (r *rule) strain(held []int32) strain {
	var s strain
	if r.leads != nil {
		s = noLeader
	}
	for i, b := range held {
		if b != none {
			s += r.adding(held[:i], none, b)
		}
	}
	return s
}

// mayTrade reports whether a partition can give up one held broker for another
// broker, without a duplicate and without more strain.
func (r *rule) mayTrade(held []int32, from, to int32) bool {
	return !slices.Contains(held, to) && r.adding(held, from, to) <= r.adding(held, from, from)
}

// leastStrain returns the strain of the held brokers once the most suitable open
// ones have been added, to make want in all.
func (r *rule) leastStrain(held []int32, want int) strain {
	held = slices.Clip(held)
	for len(held) < want {
		best := int32(none)
		for _, g := range r.groups {
			i := slices.IndexFunc(g.brokers, func(b int32) bool { return !slices.Contains(held, b) })
			if i >= 0 && (best == none || r.adding(held, none, g.brokers[i]) < r.adding(held, none, best)) {
				best = g.brokers[i]
			}
		}
		if best == none {
			return r.strain(held) + outsideOfPool
		}
		held = append(held, best)
	}
	return r.strain(held)
}
