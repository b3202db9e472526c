package plan

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"github.com/kmove/kmove/internal/solver"
	"github.com/kmove/kmove/internal/solver/flow"
)

// refill is the job that draining, healing, repairing and raising a factor have
// in common: some partitions give up the replicas that must go, get new ones until
// they have the number wanted, and nothing else moves.
type refill struct {
	*model
	needs func(p int32) bool
	want  func(p int32) int
	// urgency, if set, gives partitions with a higher value the first pick of room.
	urgency func(p int32) int
}

// place returns where the replicas go. Partitions that found no room are still
// pending in it.
func (j refill) place() (*placing, error) {
	if err := j.screen(j.needs, j.target); err != nil {
		return nil, err
	}
	if ceiling := j.ceiling(); ceiling > 0 {
		return j.under(ceiling), nil
	}
	// Only what fits nowhere under one ceiling goes on to the next.
	gradual := j.under(DefaultDiskFill, 0.9, 0.95, 1)
	if gradual.left == 0 {
		return gradual, nil
	}
	// The small replicas that went first may have taken the room of a large one.
	if direct := j.under(1); direct.left < gradual.left {
		return direct, nil
	}
	return gradual, nil
}

// target returns the number of replicas that p ends with. Sites leave no choice.
func (j refill) target(p int32) int {
	if j.hasSites(p) {
		return j.policy(p).Factor
	}
	return j.want(p)
}

func (j refill) hasSites(p int32) bool {
	return j.PolicyOf != nil && j.Policies[j.PolicyOf[j.Topic[p]]].Site != nil
}

// under places the replicas under each of the ceilings in turn.
func (j refill) under(ceilings ...float64) *placing {
	pl := j.newPlacing(j.needs)
	batches := j.batches(pl.pending)
	for i, ceiling := range ceilings {
		pl.setCeiling(ceiling)
		for _, batch := range batches {
			// A round can leave room, where replicas did not pack as the solver
			// assumed or others have left.
			for j.round(pl, batch, false) > 0 {
			}
			if i == len(ceilings)-1 {
				j.round(pl, batch, true)
			}
		}
	}
	return pl
}

// batch is partitions that the solver can place together.
type batch struct {
	partitions []int32
	urgency    int
	// failed lists the live brokers on which they all have an offline replica.
	failed []int32
}

func (j refill) batches(pending []bool) []*batch {
	type key struct {
		urgency int
		failed  string
	}
	byKey := map[key]*batch{}
	for p := range int32(len(pending)) {
		if !pending[p] {
			continue
		}
		var k key
		failed := j.failedDirs(p)
		if slices.Sort(failed); failed != nil {
			k.failed = fmt.Sprint(failed)
		}
		if j.urgency != nil {
			k.urgency = j.urgency(p)
		}
		if byKey[k] == nil {
			byKey[k] = &batch{urgency: k.urgency, failed: failed}
		}
		byKey[k].partitions = append(byKey[k].partitions, p)
	}
	// Batches with a failed dir have fewer brokers to choose from, and go first.
	return slices.SortedFunc(maps.Values(byKey), func(a, b *batch) int {
		return cmp.Or(cmp.Compare(b.urgency, a.urgency), slices.Compare(b.failed, a.failed))
	})
}

// round solves for the batch's pending partitions, and returns how many it
// placed. With halfway it also takes lists that do only part of the job.
func (j refill) round(pl *placing, bt *batch, halfway bool) int {
	todo := slices.DeleteFunc(slices.Clone(bt.partitions), func(p int32) bool { return !pl.pending[p] })
	if len(todo) == 0 {
		return 0
	}
	sub := j.Model
	sub.Home, sub.Brokers, sub.Fixed = pl.layout, pl.brokersWithRoom(), slices.Repeat([]bool{true}, len(j.Fixed))
	for _, p := range todo {
		sub.Fixed[p] = false
	}
	for _, b := range bt.failed {
		sub.Brokers[b].Role = solver.Leaving
	}
	if slices.ContainsFunc(todo, func(p int32) bool { return j.target(p) < j.factor(p) }) {
		sub.Home = j.shrink(sub, j.target)
	}
	solved := flow.Fill(&sub, j.target).Layout
	var proposals []proposal
	for _, p := range todo {
		to := j.withKept(p, solved.Of(p))
		switch whole := j.complete(p, to); {
		case whole:
			proposals = append(proposals, proposal{partition: p, to: to})
		case halfway && len(to) >= j.factor(p) && !j.stranded(solved, p) && !slices.Equal(to, j.Home.Of(p)):
			proposals = append(proposals, proposal{partition: p, to: to, halfway: true})
		}
	}
	return pl.accept(proposals)
}

// complete reports whether a replica list does all of the job for p.
func (j refill) complete(p int32, to []int32) bool {
	return len(to) == j.target(p) && !slices.ContainsFunc(to, func(b int32) bool { return j.goes(p, b) }) &&
		(!j.repair || !j.policy(p).Misplaced(j.ids(to)).Refused())
}

// withKept cuts the solver's answer down to the job. The solver moves every
// replica that breaks a rule; a request that does not repair keeps those, and
// takes only as many of the new brokers as it needs.
func (j refill) withKept(p int32, solved []int32) []int32 {
	home, policy := j.Home.Of(p), j.policy(p)
	dropped := func(b int32) bool { return !j.goes(p, b) && !slices.Contains(solved, b) }
	if j.repair || policy.Free() || j.target(p) < len(home) || !slices.ContainsFunc(home, dropped) {
		return solved
	}
	to := slices.DeleteFunc(slices.Clone(home), func(b int32) bool { return j.goes(p, b) })
	fresh := slices.DeleteFunc(slices.Clone(solved), func(b int32) bool { return slices.Contains(home, b) })
	mayLead := func(b int32) bool { return !policy.MayLead(j.brokers[b].ID).Refused() }
	for len(to) < j.target(p) && len(fresh) > 0 {
		best := slices.MinFunc(fresh, func(a, b int32) int {
			faults := func(b int32) []int {
				return []int{
					oneIf(policy.Surplus(j.ids(to), j.brokers[b].ID)),
					oneIf(!mayLead(b) && !slices.ContainsFunc(to, mayLead)),
					j.InRack(to, j.Brokers[b].Rack),
				}
			}
			return slices.Compare(faults(a), faults(b))
		})
		to, fresh = append(to, best), minus(fresh, []int32{best})
	}
	return to
}

func oneIf(yes bool) int {
	if yes {
		return 1
	}
	return 0
}

// shrink drops replicas from the partitions that sub does not fix, until each
// has no more than it wants.
func (m *model) shrink(sub solver.Model, want func(p int32) int) solver.Layout {
	// worth speaks for the rules, and ranks them below keeping a replica that is online.
	sub.Policies, sub.PolicyOf, sub.Brokers = nil, nil, slices.Clone(sub.Brokers)
	for b := range sub.Brokers {
		sub.Brokers[b].Demoted = false
	}
	return flow.Shrink(&sub, func(p int32) int { return min(want(p), len(sub.Home.Of(p))) }, m.worth)
}

// worth ranks the replicas of p by how much it matters to keep them: by health,
// then by whether the rules want them, then by who leads.
func (m *model) worth(p, b int32) int {
	worth, policy := m.standing(p, b), m.policy(p)
	if worth == 0 || policy.Free() && !m.goes(p, b) {
		return worth
	}
	mayLead := func(id int32) bool { return !cmp.Or(policy.MayHold(id), policy.MayLead(id)).Refused() }
	rank := func(b int32) []int {
		standing := m.standing(p, b)
		return []int{oneIf(standing >= inSync && mayLead(m.brokers[b].ID)), standing, -slices.Index(m.Home.Of(p), b)}
	}
	var better []int32 // the replicas that the rules allow and that outrank b
	for _, other := range m.Home.Of(p) {
		if !m.goes(p, other) && slices.Compare(rank(other), rank(b)) > 0 {
			better = append(better, m.brokers[other].ID)
		}
	}
	switch id := m.brokers[b].ID; {
	case m.goes(p, b) || policy.MayHold(id).Refused() || policy.Surplus(better, id):
		return min(worth, inSync) - 1
	case worth >= inSync && mayLead(id) && !slices.ContainsFunc(better, mayLead):
		return leading + 1
	}
	return worth
}

// The standing of a replica. The gaps are for those that the rules do not want.
const (
	lagging   = 2
	inSync    = 4
	preferred = 5
	leading   = 6
)

// standing ranks a replica by its health and role. An offline one has none.
func (m *model) standing(p, b int32) int {
	switch part := m.partition(p); {
	case m.lost(p, b):
		return 0
	case !m.healthy(part, b):
		return lagging
	case part.Leader.Known && part.Leader.Value == m.brokers[b].ID:
		return leading
	case b == m.Home.Of(p)[0]:
		return preferred
	}
	return inSync
}
