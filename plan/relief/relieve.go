package relief

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/kmove/kmove/plan"
	"github.com/kmove/kmove/throttle"
)

// Options says what [Relieve] should do. Only Hot is required.
type Options struct {
	// Hot lists the brokers to take load off. They receive none.
	Hot []int32
	// Onto lists the brokers that may receive replicas. Empty means all others.
	// Any follower may be made leader.
	Onto   []int32
	Topics plan.Scope
	// Reduce is the share of its load that each hot broker should lose. Zero
	// means as much as takes it down to the average.
	Reduce float64
	Budget plan.Budget
	// Accept names the risks that the plan may run. The executor asks again.
	Accept []plan.Risk
	// Cut is the retention to keep of topics while they move, if nothing else
	// is enough and [plan.RiskRetentionCut] is accepted. It never raises a limit,
	// and spares compacted and internal topics. Of a tiered topic it cuts only
	// the local retention.
	Cut plan.Retention
	// Offsets, from reassign.ReadOffsets, lets the plan count the unread records
	// that it deletes. Where they are missing, a shortfall says so.
	Offsets map[plan.PartitionID]plan.Offsets
	// Rate is the throttle that copies will run under, for [Outcome.FirstRelief].
	Rate throttle.Rate
	// MaxDiskFill and IgnoreRacks are as in [plan.Options].
	MaxDiskFill float64
	IgnoreRacks bool
	// By names the load that makes the brokers hot: one of [plan.Resources]. Zero
	// means [plan.ByTraffic], which the package comment explains.
	By plan.Aim `json:",omitempty"`
}

func (o Options) validate() error {
	switch {
	case len(o.Hot) == 0:
		return fmt.Errorf("%w: no hot broker; name at least one", plan.ErrInvalid)
	case !(o.Reduce >= 0 && o.Reduce <= 1):
		return fmt.Errorf("%w: cannot reduce the load by a share of %v; give one between 0 and 1", plan.ErrInvalid, o.Reduce)
	case o.Cut.Time.Value < 0 || o.Cut.Size.Value < 0:
		return fmt.Errorf("%w: a retention cannot be negative; leave it unknown for no cut", plan.ErrInvalid)
	case o.Rate < 0:
		return fmt.Errorf("%w: the rate %d is negative", plan.ErrInvalid, o.Rate)
	}
	for _, r := range o.Accept {
		if err := r.UnmarshalText([]byte(r)); err != nil {
			return err
		}
	}
	return o.Budget.Validate()
}

// Relieve combines measures until the hot brokers are at their goal, from the
// least harmful up:
//
//  1. It shifts leaders.
//  2. It moves replicas, within the budget.
//  3. With [plan.RiskFewerReplicas], it sheds followers down to min ISR.
//  4. With [plan.RiskKeyRemap], it adds partitions to the busiest topics.
//  5. With [plan.RiskSingleReplica], it sheds down to one replica.
//  6. With [plan.RiskRetentionCut] and a Cut, it moves more within the budget.
//
// With no risk accepted, the plan has no hazard: it loses no record and no
// redundancy. It never deletes a topic. It needs the load, and also sizes unless
// the budget allows no copying.
func Relieve(c plan.Cluster, opts Options) (Outcome, error) {
	k, err := newCooler(c, opts)
	if err != nil {
		return Outcome{}, err
	}
	if err := k.relieve(); err != nil {
		return Outcome{}, err
	}
	p := k.plan()
	if k.overloaded() {
		p.Shortfalls = append(p.Shortfalls, k.untried()...)
	}
	return PredictBy(c, p, opts.Rate, opts.By)
}

func (k *cooler) relieve() error {
	if err := k.needLoad(); err != nil {
		return err
	}
	copies := k.affords(plan.Cost{Moves: 1, Bytes: 1})
	k.shiftLeaders(k.upToUsual)
	if copies && k.overloaded() {
		if err := k.needSizes(); err != nil {
			return err
		}
	}
	k.underCeiling(func() bool {
		if copies && k.overloaded() {
			k.repeat(func() {
				k.move(k.upToFair)
				k.shiftLeaders(k.upToUsual)
			})
		}
		k.repeat(func() {
			if k.shiftLeaders(belowGiver); copies {
				k.move(belowGiver)
			}
		})
		return k.full && k.overloaded()
	})
	if !copies {
		for _, g := range k.givers {
			for _, i := range g.held {
				g.keep(i, k.carried(g, i).sum, overBudget)
			}
		}
	}
	if k.accepts(plan.RiskFewerReplicas) {
		k.shed(toEnough, false)
	}
	if k.accepts(plan.RiskKeyRemap) && k.rows[0].Unit != plan.UnitBytes {
		k.grow()
	}
	if k.accepts(plan.RiskSingleReplica) {
		k.shed(toEnough, true)
	}
	if k.cramped && k.overloaded() && k.accepts(plan.RiskRetentionCut) && k.opts.Cut != (plan.Retention{}) {
		before := k.steps
		k.resize(true)
		if k.moveAll(); k.steps == before {
			k.resize(false)
		}
	}
	return nil
}

func (k *cooler) accepts(r plan.Risk) bool { return r.AcceptedBy(k.opts.Accept) }

func (k *cooler) overloaded() bool { return slices.ContainsFunc(k.givers, (*giver).overloaded) }

func (k *cooler) untried() []plan.Shortfall {
	var names []string
	for _, r := range []plan.Risk{plan.RiskFewerReplicas, plan.RiskKeyRemap, plan.RiskSingleReplica, plan.RiskRetentionCut} {
		if !k.accepts(r) {
			names = append(names, string(r))
		}
	}
	if names == nil {
		return nil
	}
	return []plan.Shortfall{{Cause: plan.CauseRisk, Detail: "measures whose risk is not accepted were not tried: " + strings.Join(names, ", ")}}
}

// grownTopics is how many of a hot broker's topics are considered for growth,
// which is for good, and so only for the few that matter.
const grownTopics = 3

// grow adds partitions to the topics that weigh most on each hot broker, at most
// doubling them.
func (k *cooler) grow() {
	tried := map[string]bool{}
	for _, g := range k.givers {
		if !g.overloaded() {
			continue
		}
		weights := map[string]float64{}
		for _, i := range g.held {
			topic := k.Partitions[i].Topic
			if load := k.carried(g, i).sum; load > 0 && !k.internal(topic) && (k.Topics[topic].Cleanup == plan.CleanupDelete || k.accepts(plan.RiskCompactedRemap)) {
				weights[topic] += load
			}
		}
		topics := slices.SortedFunc(maps.Keys(weights), func(a, b string) int { return cmp.Or(cmp.Compare(weights[b], weights[a]), cmp.Compare(a, b)) })
		for _, topic := range topics[:min(len(topics), grownTopics)] {
			if at, _ := k.partitionsOf(topic); g.overloaded() && !tried[topic] {
				tried[topic] = true
				k.tryGrowth(g, at, min(0.5, (g.load.sum-g.goal*g.portion)/weights[topic]))
			}
		}
	}
}

// tryGrowth grows a topic, unless that cannot be done or makes a new hot spot.
func (k *cooler) tryGrowth(g *giver, at []int, share float64) {
	if slices.ContainsFunc(at, func(i int) bool { return k.Partitions[i].Moving() || !k.hasLeader(&k.Partitions[i]) }) {
		return
	}
	before := k.saved()
	s, err := k.growth(at, share, func(i int) ([]int32, int32) { return k.edits[i].replicas, k.edits[i].leader })
	ok := err == nil
	for n, b := range k.brokers {
		was := &before[n]
		ok = ok && (b.load.sum <= was.load.sum || b.heat(0) <= max(tolerated(b.pool.usual), g.heat(0))) &&
			!k.exceeds(was, b.load.plus(-1, was.load)).Refused()
	}
	if ok {
		k.growths = append(k.growths, s)
		return
	}
	for n, b := range k.brokers {
		*b = before[n]
	}
	for _, i := range at {
		k.share[i] = 1
	}
}
