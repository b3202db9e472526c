package plan

import (
	"slices"

	"github.com/kmove/kmove/internal/solver"
	"github.com/kmove/kmove/internal/solver/flow"
)

// evenLeaders reorders l so that first replicas are even and are brokers that may
// lead, leaving alone the partitions that are fixed or on a cordoned broker.
// Changes that l makes already count against limit. It then orders the followers.
func (m *model) evenLeaders(p *Plan, l solver.Layout, fixed []bool, limit Optional[int]) {
	m.pickLeaders(p, l, fixed, limit, flow.Aims{Count: true})
	m.orderFollowers(l)
}

// pickLeaders puts the first replicas in place as evenLeaders does, for the given aims.
func (m *model) pickLeaders(p *Plan, l solver.Layout, fixed []bool, limit Optional[int], aims flow.Aims) {
	leaders := m.electable(l, fixed)
	budget := Budget{LeaderChanges: limit}.spending().Leaders
	if limit.Known {
		budget = max(0, budget-m.newFirsts(l))
	}
	// Nobody is elected where the first replica stays, or where the leader becomes it.
	leading := make([]int32, l.Len())
	for part := range leading {
		leading[part] = m.index.Find(m.partition(int32(part)).CurrentLeader())
	}
	costless := func(part, b int32) bool { return b == leading[part] || b == m.Home.Of(part)[0] }
	r := flow.Leaders(leaders, costless, aims, budget)
	for part, b := range r.Picked {
		solver.Promote(l.Of(int32(part)), b)
	}
	if r.Left > 0 {
		p.Shortfalls = append(p.Shortfalls, overBudget(r.Left, "leader change"))
	}
}

// electable returns the model whose Home lists each partition's first replica in l,
// and then the others that could be elected once l is reached.
func (m *model) electable(l solver.Layout, fixed []bool) *solver.Model {
	leaders := m.Model
	leaders.Fixed, leaders.Home = fixed, solver.NewLayout(l.Len(), len(l.At))
	for part := range int32(l.Len()) {
		home, partition := m.Home.Of(part), m.partition(part)
		for i, b := range l.Of(part) {
			if i == 0 || (m.healthy(partition, b) || !slices.Contains(home, b)) && !m.stranded(l, part) {
				leaders.Home.At = append(leaders.Home.At, b)
			}
		}
		leaders.Home.End()
	}
	return &leaders
}
