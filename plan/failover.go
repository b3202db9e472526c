package plan

import (
	"cmp"
	"slices"

	"github.com/kmove/kmove/internal/solver"
	"github.com/kmove/kmove/internal/solver/flow"
)

// ReasonFailover is that of a change which only reorders followers.
const ReasonFailover Reason = "failover"

// orderFollowers reorders the followers of the partitions that l changes, so that
// the leaders of a lost broker fall evenly on the others. Every planner that
// chooses brokers ends with it.
func (m *model) orderFollowers(l solver.Layout) { m.orderFollowersFor(l, 0) }

// orderFollowersFor is orderFollowers for the given aims. It spreads their loads
// too, and with ByFailover it reorders every partition that may change.
func (m *model) orderFollowersFor(l solver.Layout, aim Aim) {
	flow.OrderFollowers(&m.Model, l, func(p int32) bool {
		return !m.Fixed[p] && !m.stranded(l, p) && (aim.Has(ByFailover) || !slices.Equal(l.Of(p), m.Home.Of(p)))
	}, m.inheritedLoads(l, aim))
}

// mostTrades limits the rounds in which leaders are traded.
const mostTrades = 6

// tradeLeaders spends changes of leader on failover, where the order of followers
// in l is not enough.
func (m *model) tradeLeaders(l solver.Layout, aim Aim) {
	fixed := slices.Clone(m.Fixed)
	for p := range fixed {
		fixed[p] = fixed[p] || m.stranded(l, int32(p))
	}
	for i := 0; i < mostTrades && flow.TradeLeaders(m.electable(l, fixed), l); i++ {
		m.orderFollowersFor(l, aim)
	}
}

// inheritedLoads returns the loads among the aims that follow leadership. Traffic
// counts as such, since producers write to the leader.
func (m *model) inheritedLoads(l solver.Layout, aim Aim) []flow.Load {
	aim &^= ByBytes
	loads := m.flowLoads(l, aim)
	for i, r := range aim.Resources() {
		if r.Aim == ByTraffic {
			loads[i].Follower = make([]float64, l.Len())
		}
	}
	return loads
}

// flowLoads returns the loads among the aims, for the factors that l has.
func (m *model) flowLoads(l solver.Layout, aim Aim) (loads []flow.Load) {
	var numbers []int
	var balanced []Broker
	for b, broker := range m.brokers {
		if m.Brokers[b].Role.Balanced() {
			numbers, balanced = append(numbers, b), append(balanced, broker)
		}
	}
	for _, r := range aim.Resources() {
		load := flow.Load{
			Leader: make([]float64, l.Len()), Follower: make([]float64, l.Len()),
			Portion: make([]float64, len(m.brokers)), Capacity: make([]float64, len(m.brokers)),
		}
		for p := range int32(l.Len()) {
			part, factor := m.partition(p), len(l.Of(p))
			load.Leader[p], load.Follower[p] = r.Leader(part, factor).Value, r.Follower(part, factor).Value
		}
		for i, portion := range r.Portions(balanced) {
			load.Portion[numbers[i]], load.Capacity[numbers[i]] = portion, r.Capacity(balanced[i]).Value
		}
		loads = append(loads, load)
	}
	return loads
}

// mixing says what the exchanges of replicas that serve failover must preserve.
func (m *model) mixing(l solver.Layout, aim Aim, opts Options) flow.Mixing {
	return flow.Mixing{
		Loads: m.flowLoads(l, aim), Tolerance: cmp.Or(opts.Tolerance, DefaultTolerance),
		LeastBytes: aim.Has(ByBytes) || opts.Budget.Bytes.Known,
		KeepFirsts: m.leadersChosen(aim) || opts.Budget.LeaderChanges.Known,
	}
}
