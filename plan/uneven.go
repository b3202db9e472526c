package plan

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/kmove/kmove/internal/solver"
	"github.com/kmove/kmove/internal/solver/flow"
)

// unevenCounts explains why brokers miss their share of the replicas in l, which
// is as even as can be.
func (m *model) unevenCounts(l solver.Layout) []Shortfall {
	if len(flow.Explain(&m.Model, l)) == 0 {
		return nil
	}
	counts := m.Counts(l)
	shares := m.CountShares(counts)
	fixed, causes := m.fixedCounts()
	var out []Shortfall
	// The brokers that explain themselves are set aside, and the rest compared anew.
	rest := m.Model
	rest.Brokers = slices.Clone(m.Brokers)
	setAside := func(b int32, cause Cause, why string) {
		out = append(out, Shortfall{Cause: cause, Broker: Known(m.brokers[b].ID), Detail: m.offShare(b, counts, shares) + ", since " + why})
		rest.Brokers[b].Role = solver.Frozen
	}
	const barred = "it is barred or cordoned"
	for b, broker := range m.Brokers {
		if broker.Role.Balanced() && counts[b] > shares[b].High && fixed[b] == counts[b] {
			setAside(int32(b), causes[b], "each is out of scope, pinned, in mid-move, degraded or on a cordoned broker")
		} else if broker.Role == solver.Closed && counts[b] < shares[b].Low {
			setAside(int32(b), CauseBarred, barred)
		}
	}
	surpluses := flow.Explain(&rest, l)
	for {
		i := slices.IndexFunc(surpluses, func(s flow.Surplus) bool { return m.Brokers[s.Short].Role == solver.Closed })
		if i < 0 {
			break
		}
		setAside(surpluses[i].Short, CauseBarred, barred)
		surpluses = flow.Explain(&rest, l)
	}
	for _, surplus := range surpluses {
		s := m.surplusShortfall(surplus, counts, shares, causes)
		// One line speaks for all the brokers that have the same cause.
		if !slices.ContainsFunc(out, func(o Shortfall) bool { return o.Cause == s.Cause && o.Rack == s.Rack && o.Topic == s.Topic }) {
			out = append(out, s)
		}
	}
	return out
}

// offShare says how many replicas broker b has, and how many it should have.
func (m *model) offShare(b int32, counts []int32, shares []solver.Share) string {
	share := fmt.Sprint(shares[b].Low)
	if shares[b].High > shares[b].Low {
		share += fmt.Sprint(" or ", shares[b].High)
	}
	return fmt.Sprintf("broker %d ends with %s where its share is %s", m.brokers[b].ID, plural(int(counts[b]), "replica"), share)
}

// surplusShortfall puts a surplus into words. causes says by broker why its fixed
// partitions are fixed.
func (m *model) surplusShortfall(s flow.Surplus, counts []int32, shares []solver.Share, causes []Cause) Shortfall {
	short := m.brokers[s.Short].ID
	switch s.Obstacle {
	case flow.Fixed:
		return Shortfall{Cause: cmp.Or(causes[s.Broker], CauseScope), Detail: fmt.Sprintf(
			"%s, since too few partitions may move to broker %d; widen the scope, or lift any pin or cordon", m.offShare(s.Broker, counts, shares), short)}
	case flow.Rules:
		topic := m.partition(s.Partition).Topic
		return Shortfall{Cause: CauseRule, Topic: topic, Detail: fmt.Sprintf(
			"%s, since the rules keep topics such as %q from moving to broker %d; allow them more brokers, or give the brokers weights",
			m.offShare(s.Broker, counts, shares), topic, short)}
	case flow.Racks:
		rack, members := m.Brokers[s.Broker].Rack, 0
		for _, b := range m.Brokers {
			if b.Rack == rack && b.Role.Balanced() {
				members++
			}
		}
		return Shortfall{Cause: CauseRack, Rack: m.racks[rack], Detail: fmt.Sprintf(
			"rack %q has only %s, so with partitions spread over racks %s; add brokers to it", m.racks[rack], plural(members, "broker"), m.offShare(s.Broker, counts, shares))}
	}
	return Shortfall{Cause: CauseBrokers, Broker: Known(short), Detail: fmt.Sprintf(
		"%s, since a broker holds only one replica of a partition; lower its weight, or add brokers", m.offShare(s.Short, counts, shares))}
}
