package autopilot

import (
	"fmt"
	"math"
	"slices"

	"github.com/kmove/kmove/plan"
)

// The things that are balanced beside the loads. They do not wander, so they need no smoothing.
const (
	ofCount   = "count"
	ofLeaders = "leaders"
	ofTopics  = "topics"
)

// wholeCluster is the broker of an imbalance that concerns no single one.
const wholeCluster = -1

func (i Imbalance) counted() bool { return i.Of == ofCount || i.Of == ofLeaders || i.Of == ofTopics }

// String gives the imbalance as in "broker 3 is 25% above its share of bytes".
func (i Imbalance) String() string {
	side, of := "above", i.Of
	if i.Off < 0 {
		side = "below"
	}
	switch i.Of {
	case ofTopics:
		return percent(i.Off) + " of the replicas are beyond their topic's even spread"
	case ofCount:
		of = "replicas"
	}
	return fmt.Sprintf("broker %d is %s %s its share of %s", i.Broker, percent(i.Off), side, of)
}

// leaderLoads are the aims that a change of leader can serve.
const leaderLoads = plan.ByEgress | plan.ByCPU

// imbalances returns every broker's distance from its share of all that is balanced.
// If too many of a broker's figures are unknown, missing says so.
func (d *pass) imbalances(c plan.Cluster) (all []Imbalance, missing string) {
	// maxUnknown is the share of a broker's replicas that may lack a figure, as new ones do.
	const maxUnknown = 0.05
	loads := slices.DeleteFunc(c.Loads(), func(l plan.Load) bool { return !d.brokers[l.Broker].live || d.brokers[l.Broker].retired })
	if d.Balance.Has(plan.ByCount) {
		all = d.countImbalances(ofCount, loads, func(l plan.Load) int { return l.Replicas })
		if d.Balance&leaderLoads == 0 {
			all = append(all, d.countImbalances(ofLeaders, loads, func(l plan.Load) int { return l.Leaders })...)
		}
	}
	if d.Balance.Has(plan.ByTopics) {
		all = append(all, Imbalance{ofTopics, wholeCluster, d.topicExcess(c, loads)})
	}
	for row, r := range plan.Resources() {
		if !d.Balance.Has(r.Aim) {
			continue
		}
		if i := slices.IndexFunc(loads, func(l plan.Load) bool { return float64(l.Usage[row].Unknown) > maxUnknown*float64(l.Replicas) }); i >= 0 {
			missing = fmt.Sprintf("the figures for %s are missing, stale or all zero for %d of the %s on broker %d",
				r.Name, loads[i].Usage[row].Unknown, plural(loads[i].Replicas, "replica"), loads[i].Broker)
			continue
		}
		for _, l := range loads {
			all = append(all, Imbalance{r.Name, l.Broker, l.Usage[row].Off()})
		}
	}
	return all, missing
}

// countImbalances compares a count within each exclusive pool. A share that is no
// whole number may be rounded either way.
func (d *pass) countImbalances(of string, loads []plan.Load, count func(plan.Load) int) (all []Imbalance) {
	pools := make([][]plan.Load, len(d.Rules.Topics)+1)
	for _, l := range loads {
		b := plan.Broker{ID: l.Broker, Rack: l.Rack}
		if of == ofLeaders && slices.ContainsFunc(d.Rules.Brokers, func(r plan.BrokerRule) bool { return r.Demoted && selects(r.Selector, b) }) {
			continue
		}
		pool := 1 + slices.IndexFunc(d.Rules.Topics, func(r plan.TopicRule) bool { return r.Exclusive && selects(r.Brokers, b) })
		pools[pool] = append(pools[pool], l)
	}
	for _, pool := range pools {
		share := 0.0
		for _, l := range pool {
			share += float64(count(l))
		}
		share /= float64(len(pool))
		for _, l := range pool {
			n := float64(count(l))
			all = append(all, Imbalance{of, l.Broker, (n - min(max(n, math.Floor(share)), math.Ceil(share))) / max(share, 1)})
		}
	}
	return all
}

// groups numbers the brokers so that those which no pool or site tells apart have
// the same number, and returns the size of each group.
func (d *pass) groups(loads []plan.Load) (groupOf map[int32]int, sizes []int) {
	groupOf = make(map[int32]int, len(loads))
	var keys [][]bool
	for _, l := range loads {
		b := plan.Broker{ID: l.Broker, Rack: l.Rack}
		var key []bool
		for _, r := range d.Rules.Topics {
			key = append(key, selects(r.Brokers, b))
			for _, site := range r.Spread {
				key = append(key, selects(site.Selector, b))
			}
		}
		group := slices.IndexFunc(keys, func(k []bool) bool { return slices.Equal(k, key) })
		if group < 0 {
			group, keys, sizes = len(keys), append(keys, key), append(sizes, 0)
		}
		groupOf[b.ID] = group
		sizes[group]++
	}
	return groupOf, sizes
}

// topicExcess returns the share of the replicas in scope that are beyond their topic's even
// spread. That is judged within each group of brokers, since rules may confine a topic to some.
func (d *pass) topicExcess(c plan.Cluster, loads []plan.Load) float64 {
	groupOf, sizes := d.groups(loads)
	var excess, all int
	held, inGroup := map[int32]int{}, make([]int, len(sizes))
	for i := range c.Partitions {
		p := &c.Partitions[i]
		if !d.inScope[p.Topic] {
			continue
		}
		for _, id := range target(p) {
			if group, ok := groupOf[id]; ok {
				held[id]++
				inGroup[group]++
			}
		}
		if i+1 < len(c.Partitions) && c.Partitions[i+1].Topic == p.Topic {
			continue
		}
		for id, n := range held {
			group := groupOf[id]
			all, excess = all+n, excess+max(0, n-(inGroup[group]+sizes[group]-1)/sizes[group])
		}
		clear(held)
		clear(inGroup)
	}
	return float64(excess) / float64(max(all, 1))
}

// furthest returns the imbalance that is furthest off for each thing that is balanced.
func furthest(all []Imbalance) (out []Imbalance) {
	for _, i := range all {
		if last := len(out) - 1; last < 0 || out[last].Of != i.Of {
			out = append(out, i)
		} else if math.Abs(i.Off) > math.Abs(out[last].Off) {
			out[last] = i
		}
	}
	return out
}

func worst(all []Imbalance) (w Imbalance) {
	for _, i := range all {
		if w.Of == "" || math.Abs(i.Off) > math.Abs(w.Off) {
			w = i
		}
	}
	return w
}

// unevenness sums what lies beyond the tolerance, in brokers' shares.
func (d *pass) unevenness(all []Imbalance) (sum float64) {
	for _, i := range all {
		if i.Of == ofTopics {
			sum += i.Off * float64(len(d.live))
		} else {
			sum += max(0, math.Abs(i.Off)-d.Tolerance)
		}
	}
	return sum
}
