package relief

import (
	"cmp"
	"fmt"
	"math"
	"slices"

	"github.com/kmove/kmove/internal/rules"
	"github.com/kmove/kmove/plan"
)

// ShedOptions says what [Shed] should do.
type ShedOptions struct {
	// Hot and Topics are as in [Options].
	Hot    []int32
	Topics plan.Scope
	// Reduce is the share of its load that each hot broker should lose, by as few
	// followers as can be. It needs the load. Zero sheds every follower that may go.
	Reduce float64
	// Single lets a partition go down to one replica, whatever its min ISR.
	// Before Kafka 3.7 that stops acks=all writes unless min ISR is 1.
	Single bool
	// By is as in [Options].
	By plan.Aim `json:",omitempty"`
}

// Shed plans to drop followers from hot brokers for a while. A partition keeps
// its leader and at least min ISR replicas, and no fewer than two. One with a
// replica that would stay and is not in sync is left alone, and so are internal and
// pinned topics. The executor keeps a [plan.Debt] for each until [Restore] has run.
func Shed(c plan.Cluster, opts ShedOptions) (plan.Plan, error) {
	k, err := newCooler(c, Options{By: opts.By, Hot: opts.Hot, Topics: opts.Topics, Reduce: opts.Reduce, IgnoreRacks: true})
	if err != nil {
		return plan.Plan{}, err
	}
	level := func(*giver) float64 { return math.Inf(-1) }
	if opts.Reduce > 0 {
		if level, err = toEnough, k.needLoad(); err != nil {
			return plan.Plan{}, err
		}
	}
	if k.shed(level, false); opts.Single {
		k.shed(level, true)
	}
	if opts.Reduce > 0 {
		return k.plan(), nil
	}
	var kept []plan.Shortfall
	for _, g := range k.givers {
		g.enough = math.Inf(1)
		byName := func(i, j int) int { return k.Partitions[i].ID().Compare(k.Partitions[j].ID()) }
		for _, i := range slices.SortedFunc(slices.Values(g.held), byName) {
			if k.follows(g, i) {
				why := k.keeps(i, k.rest(g, i), opts.Single)
				kept = append(kept, undone(k.Partitions[i].ID(), plan.Cause(why.Cause), fmt.Sprintf("keeps its follower on broker %d, and so may others: %v", g.ID, why)))
				break
			}
		}
	}
	p := k.plan()
	p.Shortfalls = append(kept, p.Shortfalls...)
	return p, nil
}

func (k *cooler) follows(g *giver, i int) bool {
	e := &k.edits[i]
	return e.leader != g.ID && slices.Contains(e.replicas, g.ID)
}

// shed drops the busiest followers. Run it without single first, so that no
// partition goes down to one replica while something milder is left.
func (k *cooler) shed(level func(*giver) float64, single bool) {
	k.cool(level, func(g *giver, i int) (candidate, bool) {
		gain := k.carried(g, i).sum
		ok := k.follows(g, i) && (gain > 0 || level(g) < 0)
		if ok && !single && len(k.edits[i].replicas) == 2 {
			g.keep(i, gain, risky)
			ok = false
		}
		return candidate{at: i, worth: gain}, ok
	}, func(g *giver, i int) {
		e := k.edits[i]
		if !k.follows(g, i) {
			return // it went with another
		}
		e.replicas, e.shed = k.rest(g, i), true
		if why := k.keeps(i, e.replicas, single); why.Refused() {
			g.keep(i, k.carried(g, i).sum, why)
			return
		}
		k.take(g, i, e)
	})
}

// rest returns the replicas that stay when g's follower goes. Hot followers that
// lag or are cordoned go with it, since Kafka would wait for them or refuse.
func (k *cooler) rest(g *giver, i int) []int32 {
	e := k.edits[i]
	return slices.DeleteFunc(without(e.replicas, g.ID), func(id int32) bool {
		return k.byID(id).hot && id != e.leader && (k.book.MayRelist([]int32{id}).Refused() || !k.healthy(&k.Partitions[i], id))
	})
}

// keeps returns why a partition cannot do with the rest of its replicas, if so.
func (k *cooler) keeps(i int, rest []int32, single bool) rules.Refusal {
	p, leader := &k.Partitions[i], k.edits[i].leader
	policy := k.book.Policy(p.Topic)
	switch {
	case k.internal(p.Topic):
		return because(plan.CauseScope, "is in an internal topic")
	case slices.ContainsFunc(rest, func(id int32) bool { return !k.healthy(p, id) }):
		return outOfSync
	case len(rest) == 1 && !single, len(rest) > 1 && len(rest) < k.book.MinISR(p.Topic):
		return risky
	case rest[0] != p.Replicas[0] && policy.MayLead(leader).Refused():
		return policy.MayLead(leader) // it would become the preferred leader
	}
	return cmp.Or(policy.Stays(), k.book.MayRelist(rest))
}
