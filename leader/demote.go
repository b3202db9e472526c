package leader

import (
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
// to the others as evenly as can be, and puts the demoted brokers last in them.
// A partition with no other replica live and in sync is a [plan.Shortfall], and
// so is one that would have to be reordered and has a replica on a cordoned broker.
func Demote(c plan.Cluster, opts DemoteOptions) (plan.Plan, error) {
	if len(opts.Brokers) == 0 {
		return plan.Plan{}, fmt.Errorf("%w: no broker to demote; name at least one", plan.ErrInvalid)
	}
	m, err := newModel(c, opts.Topics)
	if err != nil {
		return plan.Plan{}, err
	}
	demoted := make([]bool, len(m.Brokers))
	for _, id := range opts.Brokers {
		if b := m.index.Find(id); b >= 0 {
			demoted[b] = true
		} else {
			err = errors.Join(err, &plan.BrokerError{Broker: id, Err: fmt.Errorf("%w: the cluster has no such broker; check the id", plan.ErrNotFound)})
		}
	}
	if err != nil {
		return plan.Plan{}, err
	}
	isDemoted := func(id int32) bool { b := m.index.Find(id); return b >= 0 && demoted[b] }
	p := m.offerSuccessors(isDemoted)
	for b := range demoted {
		if demoted[b] {
			m.Brokers[b].Role = solver.Leaving
		}
	}
	for i, b := range flow.Leaders(&m.Model, m.costless, flow.Aims{Count: true, Topics: true}, solver.NoLimit).Picked {
		if m.Fixed[i] {
			continue
		}
		ch := m.promote(int32(i), b)
		if ch.Elect = b == m.first[i]; !ch.Elect {
			last := slices.DeleteFunc(slices.Clone(ch.To.Replicas), func(id int32) bool { return !isDemoted(id) })
			ch.To.Replicas = append(slices.DeleteFunc(ch.To.Replicas, isDemoted), last...)
		}
		p.Changes = append(p.Changes, ch)
	}
	return p.For(c), nil
}

// offerSuccessors fixes every partition but those to be taken from the demoted
// brokers, and narrows Home to who may take them. It returns a plan with the
// bound and the shortfalls.
func (m *model) offerSuccessors(isDemoted func(id int32) bool) plan.Plan {
	var p plan.Plan
	offers := solver.NewLayout(m.Home.Len(), m.Home.Len())
	for i := range int32(m.Home.Len()) {
		part, start := m.partition(i), len(offers.At)
		affected := m.inScope[m.Topic[i]] && (isDemoted(m.index.IDs[m.first[i]]) || isDemoted(part.CurrentLeader()))
		if affected && !part.Moving() {
			for _, b := range m.Home.Of(i) {
				if id := m.index.IDs[b]; !isDemoted(id) && m.canLead(part, id) && (b == m.first[i] || m.heldBy(part) < 0) {
					offers.At = append(offers.At, b)
					if b == m.first[i] {
						break // electing it is enough
					}
				}
			}
		}
		if m.Fixed[i] = len(offers.At) == start; !m.Fixed[i] {
			p.Bound.LeaderChanges++
		} else if offers.At = append(offers.At, m.first[i]); affected {
			p.Shortfalls = append(p.Shortfalls, m.undemoted(part))
		}
		offers.End()
	}
	m.Home = offers
	return p
}

// undemoted explains why no other broker may take p.
func (m *model) undemoted(p *plan.Partition) plan.Shortfall {
	id := m.heldBy(p)
	if id < 0 || p.Moving() {
		return unled(p, "no replica outside the demoted brokers is live and in sync; wait for one to catch up, or add one")
	}
	s := unled(p, fmt.Sprintf("Kafka refuses to reorder a list that names cordoned broker %d; lift the cordon, or drain that broker", id))
	s.Cause, s.Broker = plan.CauseBarred, plan.Known(id)
	return s
}
