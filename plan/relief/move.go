package relief

import (
	"cmp"
	"slices"

	"github.com/kmove/kmove/internal/rules"
	"github.com/kmove/kmove/plan"
)

// MoveOptions says what [Move] should do. Its fields are as in [Options].
type MoveOptions struct {
	Hot, Onto []int32
	Topics    plan.Scope
	Reduce    float64
	Budget    plan.Budget
	// Cut, unlike that of [Options], is made wherever it saves copying.
	Cut         plan.Retention
	Offsets     map[plan.PartitionID]plan.Offsets
	MaxDiskFill float64
	IgnoreRacks bool
	By          plan.Aim `json:",omitempty"`
}

// Move plans to move replicas off hot brokers, those with the most load per byte
// first, so that stopping early still helps. A new replica leads if the old one
// did. It needs the load and sizes.
//
// With a Cut, the size of a change is what the cut is expected to leave. Kafka
// deletes whole segments, so up to one more may be copied.
func Move(c plan.Cluster, opts MoveOptions) (plan.Plan, error) {
	k, err := newCooler(c, Options{
		By: opts.By, Hot: opts.Hot, Onto: opts.Onto, Topics: opts.Topics, Reduce: opts.Reduce, Budget: opts.Budget, Cut: opts.Cut, Offsets: opts.Offsets,
		MaxDiskFill: opts.MaxDiskFill, IgnoreRacks: opts.IgnoreRacks, Accept: []plan.Risk{plan.RiskUnderMinISR},
	})
	if err != nil {
		return plan.Plan{}, err
	}
	if err := cmp.Or(k.needLoad(), k.needSizes()); err != nil {
		return plan.Plan{}, err
	}
	k.resize(true)
	k.moveAll()
	return k.plan(), nil
}

func (k *cooler) moveAll() {
	k.underCeiling(func() bool {
		k.repeat(func() { k.move(k.upToFair) })
		k.repeat(func() { k.move(belowGiver) })
		return k.full && k.overloaded()
	})
}

func perByte(load float64, size plan.Bytes) float64 { return load / float64(max(1, size)) }

func (k *cooler) affordsCopy(i int) bool {
	return k.affords(plan.Cost{Moves: 1, Bytes: k.edits[i].size})
}

func (k *cooler) move(allowed limit) {
	k.cool(toEnough, func(g *giver, i int) (candidate, bool) {
		e, gain := &k.edits[i], k.carried(g, i).sum
		if gain > 0 && !k.affordsCopy(i) {
			g.keep(i, gain, overBudget)
			k.cramped, gain = true, 0
		}
		// A copy would hold up a new leader, and even more so a shed follower.
		return candidate{at: i, worth: perByte(gain, e.size), gain: gain, late: e.step > 0 && e.copies == 0}, gain > 0 && !e.shed
	}, func(g *giver, i int) {
		gain := k.carried(g, i)
		to, why := k.taker(g, i, gain, allowed)
		if to == nil {
			g.keep(i, gain.sum, why)
			k.cramped = k.cramped || why == overBudget || why.Cause == rules.CauseDiskFull
			return
		}
		e := k.edits[i]
		e.replicas = slices.Clone(e.replicas)
		e.replicas[slices.Index(e.replicas, g.ID)] = to.ID
		if e.copies, e.gain = e.copies+1, e.gain+gain.sum; e.leader == g.ID {
			e.leader = to.ID
		}
		if k.take(g, i, e) {
			k.edits[i].dirs = to.arrive(e.size, e.dirs)
		}
	})
}

// taker returns the broker to take g's replica of a partition, or else why none can.
func (k *cooler) taker(g *giver, i int, gain load, allowed limit) (*broker, rules.Refusal) {
	p, e := &k.Partitions[i], &k.edits[i]
	switch no := k.stays(p); {
	case no.Refused():
		return nil, no
	case len(p.Replicas) < k.book.MinISR(p.Topic) && !k.accepts(plan.RiskUnderMinISR):
		return nil, risky
	case !k.affordsCopy(i):
		return nil, overBudget
	}
	others, leads, served := without(e.replicas, g.ID), e.leader == g.ID, 0.0
	if leads {
		served = k.served(i)
	}
	crowd, missed, why := k.book.InRack(others, g.ID), false, noBroker
	k.suitable = k.suitable[:0]
	for _, rack := range k.takers {
		if rack != nil && k.book.InRack(others, rack[0].ID) > crowd {
			why = sharedRack
		} else {
			k.suitable = append(k.suitable, rack...)
		}
	}
	cooler := func(a, b *broker) int { return cmp.Compare(a.heat(gain.sum), b.heat(gain.sum)) }
	to, no := choose(k.suitable, e.replicas, cooler, func(b *broker) rules.Refusal {
		overloads := k.overloads(b, g, gain, served, allowed)
		if missed && overloads == tooLarge {
			return overloads // the rulebook could add nothing to the explanation
		}
		no := k.book.MayAdd(p.Topic, others, b.ID, int64(e.size))
		k.full = k.full || no.Cause == rules.CauseDiskFull
		if leads && !no.Refused() {
			no = k.book.MayLead(p.Topic, b.ID)
		}
		no = cmp.Or(no, overloads)
		missed = missed || no == tooLarge
		return no
	})
	if no == noBroker {
		return to, why
	}
	return to, no
}
