package solver

import "slices"

// PolicyNumber returns the place of a topic's policy in Policies, or 0 if there
// are no rules.
func (m *Model) PolicyNumber(topic int32) int32 {
	if m.PolicyOf == nil {
		return 0
	}
	return m.PolicyOf[topic]
}

// AllPolicies returns Policies, or the zero policy alone if there are no rules,
// so that every [Model.PolicyNumber] has an entry.
func (m *Model) AllPolicies() []Policy {
	if m.PolicyOf == nil {
		return []Policy{{}}
	}
	return m.Policies
}

// MayHold reports whether the rules let broker b hold a replica of partition p.
func (m *Model) MayHold(p, b int32) bool {
	return m.PolicyOf == nil || m.Policies[m.PolicyOf[m.Topic[p]]].Holds(b)
}

// MayLead reports whether the rules let broker b be the first replica of partition p.
func (m *Model) MayLead(p, b int32) bool {
	return !m.Brokers[b].Demoted && (m.PolicyOf == nil || m.Policies[m.PolicyOf[m.Topic[p]]].Leads(b))
}

// Obeys reports whether partition p meets its policy with the given replica list.
func (m *Model) Obeys(p int32, replicas []int32) bool {
	if len(replicas) == 0 || !m.MayLead(p, replicas[0]) {
		return false
	}
	if m.PolicyOf == nil {
		return true
	}
	policy := &m.Policies[m.PolicyOf[m.Topic[p]]]
	for site, want := range policy.SiteReplicas {
		for _, b := range replicas {
			if policy.SiteOf(b) == int32(site) {
				want--
			}
		}
		if want != 0 {
			return false
		}
	}
	return !slices.ContainsFunc(replicas, func(b int32) bool { return !policy.Holds(b) })
}

// Holds reports whether the policy lets broker b hold a replica.
func (p *Policy) Holds(b int32) bool { return p.MayHold == nil || p.MayHold[b] }

// Leads reports whether the policy lets broker b be the first replica.
func (p *Policy) Leads(b int32) bool { return p.Holds(b) && (p.MayLead == nil || p.MayLead[b]) }

// SiteOf returns the site of broker b, or -1 if it is in none.
func (p *Policy) SiteOf(b int32) int32 {
	if p.Site == nil || !p.Holds(b) {
		return -1
	}
	return p.Site[b]
}

// Admits reports whether a replica of the given size is small enough to arrive.
func (b *Broker) Admits(size int64) bool { return b.Largest == 0 || size <= b.Largest }
