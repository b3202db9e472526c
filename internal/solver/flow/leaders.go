package flow

import (
	"slices"

	"github.com/kmove/kmove/internal/solver"
)

// Leadership is who leads.
type Leadership struct {
	// Picked has a broker for each partition.
	Picked []int32
	// Left is the number of changes that the budget did not pay for.
	Left int
	// Bound is a number of changes that no choice as even can go below. It is
	// zero if any were left.
	Bound int
}

// Leaders picks one of the brokers in Home that may lead each partition, evenly
// and with the fewest changes. Picking a broker is a change unless costless says
// otherwise. The first broker of Home stays picked if the partition is fixed,
// that broker is frozen, or no other may lead. The budget is for changes beyond
// those that the first brokers of Home make already.
func Leaders(m *solver.Model, costless func(p, b int32) bool, aims Aims, budget int64) Leadership {
	leaders := LeaderModel(m)
	pr := newProblem(leaders, aims, false)
	pr.blind = true
	firsts := make([]int32, m.Home.Len())
	for p := range int32(m.Home.Len()) {
		home, before := m.Home.Of(p), len(pr.terms)
		for _, b := range home {
			switch {
			case m.Fixed[p] || m.Brokers[home[0]].Role == solver.Frozen && m.MayLead(p, home[0]):
			case !m.Brokers[b].Role.Balanced() || !m.MayLead(p, b):
			case !costless(p, b):
				pr.offer(b, paid)
			case b != home[0] && costless(p, home[0]):
				pr.offer(b, spare)
			default:
				pr.offer(b, free)
			}
		}
		if firsts[p] = home[0]; len(pr.terms) == before {
			pr.offer(home[0], pinned)
		}
		pr.want(1)
	}
	n, bound := pr.solve()
	stay := solver.Layout{Start: pr.slots, At: firsts}
	if !slices.Equal(firsts, n.chosen.At) && pr.costsAtMost(firsts, bound) && Measure(leaders, stay, aims) == Measure(leaders, n.chosen, aims) {
		return Leadership{Picked: firsts, Bound: bound}
	}
	limit := solver.Spending{Bytes: solver.NoLimit, Moves: solver.NoLimit, Leaders: budget}
	picked, left := Trim(leaders, stay, n.chosen, aims, limit, func(p, _ int32) solver.Spending {
		if costless(p, firsts[p]) && !costless(p, n.chosen.At[p]) {
			return solver.Spending{Leaders: 1}
		}
		return solver.Spending{}
	})
	if left > 0 {
		bound = 0
	}
	return Leadership{picked.At, left, bound}
}

// costsAtMost reports whether the partitions may choose the given brokers, one
// each, for no more than so many moves.
func (pr *problem) costsAtMost(brokers []int32, limit int) bool {
	for p, b := range brokers {
		moves, ok := pr.cost(int32(p), b)
		if limit -= int(moves); !ok || limit < 0 {
			return false
		}
	}
	return true
}

// LeaderModel returns m as it applies to leadership, seen as a partition's only
// replica: a broker may hold what it may lead, and a demoted one is leaving.
func LeaderModel(m *solver.Model) *solver.Model {
	leaders := *m
	leaders.Brokers, leaders.Policies = slices.Clone(m.Brokers), make([]solver.Policy, len(m.Policies))
	for i := range leaders.Brokers {
		if b := &leaders.Brokers[i]; b.Demoted {
			b.Role, b.Demoted = solver.Leaving, false
		}
	}
	for i, policy := range m.Policies {
		leaders.Policies[i].MayHold = make([]bool, len(m.Brokers))
		for b := range m.Brokers {
			leaders.Policies[i].MayHold[b] = policy.Leads(int32(b))
		}
	}
	return &leaders
}
