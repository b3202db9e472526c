package leader

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/kmove/kmove/internal/solver"
	"github.com/kmove/kmove/internal/solver/flow"
	"github.com/kmove/kmove/plan"
)

// DemoteOptions says what [Demote] should do.
type DemoteOptions struct {
	// Brokers lists those that should lead nothing. They may be offline.
	Brokers []int32
	Topics  plan.Scope
}

// Demote plans to take leadership off brokers, which keep their replicas. It
// touches only the partitions that they lead or are preferred for, gives those
// to the others as evenly as the cluster's rules allow, and puts the demoted
// brokers last in them. A partition with no other replica that is in sync and may
// lead is a [plan.Shortfall], and so is one that would have to be reordered and
// has a replica on a cordoned broker.
func Demote(c plan.Cluster, opts DemoteOptions) (plan.Plan, error) {
	if len(opts.Brokers) == 0 {
		return plan.Plan{}, fmt.Errorf("%w: no broker to demote; name at least one", plan.ErrInvalid)
	}
	m, err := newModel(c, opts.Topics)
	if err != nil {
		return plan.Plan{}, err
	}
	named := make([]bool, len(m.Brokers))
	for _, id := range opts.Brokers {
		if b := m.index.Find(id); b >= 0 {
			named[b], m.Brokers[b].Demoted = true, true
		} else {
			err = errors.Join(err, &plan.BrokerError{Broker: id, Err: fmt.Errorf("%w: the cluster has no such broker; check the id", plan.ErrNotFound)})
		}
	}
	if err != nil {
		return plan.Plan{}, err
	}
	p := plan.Plan{Shortfalls: m.offerSuccessors(named)}
	r := flow.Leaders(&m.Model, func(p, b int32) bool { return b == m.leading(p) }, flow.Aims{Count: true, Topics: true}, solver.NoLimit)
	p.Bound.LeaderChanges = r.Bound
	to := m.lists.Clone()
	for i, b := range r.Picked {
		solver.Promote(to.Of(int32(i)), b)
	}
	reordered := func(p int32) bool { return r.Picked[p] != m.preferred(p) }
	flow.OrderFollowers(&m.Model, to, reordered, nil)
	for i := range int32(to.Len()) {
		if m.Fixed[i] {
			continue
		}
		list := to.Of(i)
		if reordered(i) {
			last := slices.DeleteFunc(slices.Clone(list), func(b int32) bool { return !named[b] })
			list = append(slices.DeleteFunc(list, func(b int32) bool { return named[b] }), last...)
		}
		p.Changes = append(p.Changes, m.change(i, list, true))
	}
	return p.For(c), nil
}

// offerSuccessors fixes every partition but those to be taken from the named
// brokers, and narrows Home to who may take them. It returns the shortfalls.
func (m *model) offerSuccessors(named []bool) (undone []plan.Shortfall) {
	offers := solver.NewLayout(m.Home.Len(), m.Home.Len())
	for p := range int32(m.Home.Len()) {
		first, leading, start := m.first[p], m.leading(p), len(offers.At)
		affected := m.inScope[m.Topic[p]] && (named[first] || leading >= 0 && named[leading])
		if affected {
			offers.At = append(offers.At, m.successors(p)...)
		}
		if m.Fixed[p] = len(offers.At) == start; m.Fixed[p] {
			if offers.At = append(offers.At, first); affected {
				undone = append(undone, m.undemoted(p, named))
			}
		}
		offers.End()
	}
	m.Home = offers
	return undone
}

// successors returns the brokers that may take over partition p. That is the
// first replica alone if electing it is enough.
func (m *model) successors(p int32) []int32 {
	part, home := m.partition(p), m.Home.Of(p)
	unfit := func(b int32) bool { return !m.MayLead(p, b) || !m.electable(part, m.index.IDs[b]) }
	switch {
	case part.Moving():
		return nil
	case !unfit(home[0]):
		return home[:1]
	case m.mayReorder(part).Refused():
		return nil
	}
	return slices.DeleteFunc(slices.Clone(home), unfit)
}

// undemoted explains why no broker but the named ones may take partition p.
func (m *model) undemoted(p int32, named []bool) plan.Shortfall {
	part := m.partition(p)
	r := m.mayReorder(part)
	for _, b := range m.Home.Of(p) {
		if id := m.index.IDs[b]; !named[b] && m.electable(part, id) {
			r = cmp.Or(r, m.book.MayLead(part.Topic, id))
		}
	}
	if r.Refused() {
		return refused(part, r)
	}
	return unled(part, "no replica outside the demoted brokers is live and in sync; wait for one to catch up, or add one")
}
