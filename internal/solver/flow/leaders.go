package flow

import (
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

// Leaders picks one of the brokers in Home for each partition, evenly and with
// the fewest changes from was. The first broker of Home stays picked if the
// partition is fixed, that broker is frozen, or no other is balanced. The budget
// is for changes beyond those that the first brokers of Home make already.
func Leaders(m *solver.Model, was []int32, aims Aims, budget int64) Leadership {
	pr := newProblem(m, aims, false)
	pr.blind = true
	firsts := make([]int32, m.Home.Len())
	for p := range int32(m.Home.Len()) {
		home, before := m.Home.Of(p), len(pr.terms)
		for _, b := range home {
			switch {
			case m.Fixed[p] || m.Brokers[home[0]].Role == solver.Frozen || !m.Brokers[b].Role.Balanced():
			case b == was[p]:
				pr.offer(b, free)
			default:
				pr.offer(b, paid)
			}
		}
		if firsts[p] = home[0]; len(pr.terms) == before {
			pr.offer(home[0], pinned)
		}
		pr.want(1)
	}
	n, bound := pr.solve()
	picked, left := Trim(m, solver.Layout{Start: pr.slots, At: firsts}, n.chosen, aims, solver.Spending{Bytes: solver.NoLimit, Moves: solver.NoLimit, Leaders: budget}, func(p, _ int32) solver.Spending {
		if firsts[p] == was[p] {
			return solver.Spending{Leaders: 1}
		}
		return solver.Spending{}
	})
	if left > 0 {
		bound = 0
	}
	return Leadership{picked.At, left, bound}
}
