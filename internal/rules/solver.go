package rules

import (
	"slices"

	"github.com/kmove/kmove/internal/solver"
)

// Index returns the numbers by which the solvers know the brokers: those that
// the cluster lists in order of id, and then the others. Do not add to it.
func (k *Book) Index() solver.Index { return k.index }

// Brokers returns the brokers as the solvers see them, by number. One that is
// offline or retired is Leaving, so fix each partition that should stay on it.
func (k *Book) Brokers() []solver.Broker {
	out := make([]solver.Broker, len(k.brokers))
	for i := range k.brokers {
		b := &k.brokers[i]
		pool := slices.IndexFunc(k.cluster.Rules, func(r Rule) bool { return r.Exclusive && r.Brokers.Has(b.Broker) })
		out[i] = solver.Broker{Rack: b.rack, Weight: b.Weight, Pool: int32(pool + 1), Demoted: b.DemotedBy != ""}
		out[i].Room, out[i].Largest = b.disks.Room()
		switch {
		case !b.stays():
			out[i].Role = solver.Leaving
		case b.closed.Refused():
			out[i].Role = solver.Closed
		}
	}
	return out
}

// Policies returns the fields Policies and PolicyOf of a solver.Model that has
// the given topics. Both are nil if no rule limits any of them.
func (k *Book) Policies(topics []string) (policies []solver.Policy, policyOf []int32) {
	numbers, limited := map[*Policy]int32{}, false
	policyOf = make([]int32, len(topics))
	for t, topic := range topics {
		p := k.Policy(topic)
		n, ok := numbers[p]
		if !ok {
			n, numbers[p] = int32(len(policies)), int32(len(policies))
			policies = append(policies, p.forSolver())
			limited = limited || policies[n].MayHold != nil || policies[n].MayLead != nil
		}
		policyOf[t] = n
	}
	if !limited {
		return nil, nil
	}
	return policies, policyOf
}

func (p *Policy) forSolver() solver.Policy {
	var out solver.Policy
	brokers := p.book.brokers
	holds := func(b *broker) bool { return forbids(p.hold, b) == "" && (p.site == nil || p.siteOf(b) >= 0) }
	// A retired broker is Leaving, which says as much.
	if p.site != nil || slices.ContainsFunc(brokers, func(b broker) bool { return b.RetiredBy == "" && !holds(&b) }) {
		out.MayHold = make([]bool, len(brokers))
		for i := range brokers {
			out.MayHold[i] = holds(&brokers[i])
		}
	}
	if p.lead != nil {
		out.MayLead = make([]bool, len(brokers))
		for i := range brokers {
			out.MayLead[i] = holds(&brokers[i]) && p.lead[i] == ""
		}
	}
	out.Site = p.site
	for _, s := range p.sites {
		out.SiteReplicas = append(out.SiteReplicas, s.Replicas)
	}
	return out
}
