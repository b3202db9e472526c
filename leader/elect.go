package leader

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/kmove/kmove/plan"
)

// ElectOptions says what [Elect] should do. The zero value covers every topic.
type ElectOptions struct {
	Topics plan.Scope
	// Budget limits leader changes. Its other limits are always met.
	Budget plan.Budget
}

// Elect plans to make the first replica leader wherever another one leads. It
// reorders nothing. A first replica that is offline or out of sync, or that the
// cluster's rules do not let lead, is not elected and is a [plan.Shortfall].
func Elect(c plan.Cluster, opts ElectOptions) (plan.Plan, error) {
	if err := opts.Budget.Validate(); err != nil {
		return plan.Plan{}, err
	}
	m, err := newModel(c, opts.Topics)
	if err != nil {
		return plan.Plan{}, err
	}
	var p plan.Plan
	for i, b := range m.first {
		switch part, id := m.partition(int32(i)), m.index.IDs[b]; {
		case !m.inScope[m.Topic[i]] || part.CurrentLeader() == id:
		case part.Moving() || !m.electable(part, id):
			p.Shortfalls = append(p.Shortfalls, unled(part, fmt.Sprintf("broker %d is offline or out of sync; wait for it to catch up", id)))
		case !m.MayLead(int32(i), b):
			p.Shortfalls = append(p.Shortfalls, refused(part, m.book.MayLead(part.Topic, id)))
		default:
			p.Changes = append(p.Changes, m.change(int32(i), m.lists.Of(int32(i)), true))
		}
	}
	if limit := opts.Budget.LeaderChanges.Or(len(p.Changes)); limit < len(p.Changes) {
		p.Shortfalls = append(p.Shortfalls, plan.Shortfall{
			Cause:  plan.CauseBudget,
			Detail: fmt.Sprintf("the budget of leader changes leaves %d of the preferred leaders unelected", len(p.Changes)-limit),
		})
		p.Changes = p.Changes[:limit]
	} else {
		p.Bound.LeaderChanges = len(p.Changes)
	}
	return p.For(c), nil
}

// BrokerImbalance says how far a broker is from leading what it is preferred for.
type BrokerImbalance struct {
	Broker int32
	// Preferred counts the partitions whose first replica it holds, and NotLed
	// those of them that it does not lead.
	Preferred, NotLed int
}

// Ratio returns NotLed as a share of Preferred, or 0 if there are none. It is the
// figure that Kafka's leader.imbalance.per.broker.percentage refers to.
func (b BrokerImbalance) Ratio() float64 { return float64(b.NotLed) / float64(max(1, b.Preferred)) }

// Imbalance returns an entry for every broker that is listed or holds a replica,
// sorted by id. A partition in mid-move counts for the replica that will be first.
func Imbalance(c plan.Cluster) ([]BrokerImbalance, error) {
	m, err := newModel(c, plan.Scope{})
	if err != nil {
		return nil, err
	}
	out := make([]BrokerImbalance, len(m.Brokers))
	for b, id := range m.index.IDs {
		out[b].Broker = id
	}
	for i, b := range m.first {
		if out[b].Preferred++; m.partition(int32(i)).CurrentLeader() != out[b].Broker {
			out[b].NotLed++
		}
	}
	slices.SortFunc(out, func(a, b BrokerImbalance) int { return cmp.Compare(a.Broker, b.Broker) })
	return out, nil
}
