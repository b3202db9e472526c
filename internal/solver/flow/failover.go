package flow

import (
	"slices"

	"github.com/kmove/kmove/internal/solver"
)

// worthReordering is how much cheaper another heir must be. It amounts to heirs
// whose loads differ by about 0.3%, and keeps noise from reordering anything.
const worthReordering = 0.98

// OrderFollowers reorders the followers of the partitions of l that may change,
// so that the leadership of any one lost broker falls evenly on the others. It
// evens out the number of leaders and the given loads. Ordering l again changes
// nothing.
//
// Kafka makes the next replica in the list the leader, here called the heir. The
// loss of each broker is a problem of its own, in which its partitions take turns
// to pick the follower that is least loaded.
func OrderFollowers(m *solver.Model, l solver.Layout, mayChange func(p int32) bool, loads []Load) {
	led, open := make([][]int32, len(m.Brokers)), make([][]int32, len(m.Brokers))
	for p := range int32(l.Len()) {
		replicas := l.Of(p)
		if len(replicas) > 2 && mayChange(p) {
			open[replicas[0]] = append(open[replicas[0]], p)
		}
	}
	counts := make([]float64, len(m.Brokers))
	for p := range int32(l.Len()) {
		replicas := l.Of(p)
		if counts[replicas[0]]++; len(replicas) > 1 && open[replicas[0]] != nil {
			led[replicas[0]] = append(led[replicas[0]], p)
		}
	}
	f := failover{Model: m, layout: l}
	f.add(Load{}, counts, solver.Apportion(m.Brokers, counts))
	for _, load := range loads {
		held, shares := load.carried(m, l)
		f.add(load, held, shares)
	}
	for lost := range led {
		if open[lost] != nil {
			f.lose(led[lost], open[lost])
		}
	}
}

// failover is the state of the brokers once one of them is lost.
type failover struct {
	*solver.Model
	layout solver.Layout
	loads  []inherited
}

// inherited is one load, as a fraction of each broker's share. The fractions are
// scaled so that the highest before a loss is 1. Otherwise a load that is uneven
// anyway, as the number of leaders is once egress has chosen them, would decide alone.
type inherited struct {
	Load                   // the zero Load counts leaders
	before, after, perUnit []float64
}

func (f *failover) add(load Load, held, shares []float64) {
	d := inherited{load, held, make([]float64, len(held)), shares}
	peak := 1.0
	for b, share := range shares {
		if share > 0 {
			peak = max(peak, held[b]/share)
		}
	}
	for b, share := range shares {
		if share > 0 {
			d.perUnit[b] = 1 / (share * peak)
		}
		d.before[b] *= d.perUnit[b]
	}
	f.loads = append(f.loads, d)
}

// gain returns what broker b takes on by becoming the leader of partition p.
func (d *inherited) gain(p, b int32) float64 {
	if d.Leader == nil {
		return d.perUnit[b]
	}
	return (d.Leader[p] - d.Follower[p]) * d.perUnit[b]
}

// inherit gives partition p to broker b, or takes it back if sign is -1.
func (f *failover) inherit(p, b int32, sign float64) {
	for i := range f.loads {
		f.loads[i].after[b] += sign * f.loads[i].gain(p, b)
	}
}

// cost returns what it adds for broker b to inherit p. It is the rise in the
// eighth powers of its loads, so that the highest load counts for the most.
func (f *failover) cost(p, b int32) (cost float64) {
	eighth := func(v float64) float64 { v *= v; v *= v; return v * v }
	for i := range f.loads {
		// Each broker's term is weighted by its share, so that all aim at one level.
		if d := &f.loads[i]; d.perUnit[b] > 0 {
			cost += (eighth(d.after[b]+d.gain(p, b)) - eighth(d.after[b])) * f.Brokers[b].Heft()
		}
	}
	return cost
}

// fitness ranks a follower as an heir: one that the rules let lead, then any
// other that is not demoted, then any that is live.
func (f *failover) fitness(p, b int32) int {
	switch broker := &f.Brokers[b]; {
	case !broker.Role.Balanced():
		return 0
	case broker.Demoted:
		return 1
	case !f.MayLead(p, b):
		return 2
	}
	return 3
}

// lose picks the heirs of the open partitions among those that one broker leads.
func (f *failover) lose(led, open []int32) {
	for i := range f.loads {
		copy(f.loads[i].after, f.loads[i].before)
	}
	for _, p := range led {
		f.inherit(p, f.layout.Of(p)[1], 1)
	}
	before := make([]int32, 0, 3*len(open))
	for _, p := range open {
		before = append(before, f.layout.Of(p)[1:]...)
	}
	for changed := true; changed; {
		changed = false
		for _, p := range open {
			changed = f.pickHeir(p) || changed
		}
	}
	// The other followers keep the order that they had.
	for _, p := range open {
		followers := f.layout.Of(p)[1:]
		heir := followers[0]
		before = before[copy(followers, before):]
		solver.Promote(followers, heir)
	}
}

// pickHeir puts the best follower of p first, and reports whether that is another.
func (f *failover) pickHeir(p int32) bool {
	followers := f.layout.Of(p)[1:]
	was := followers[0]
	f.inherit(p, was, -1)
	best, fitness, least := was, f.fitness(p, was), f.cost(p, was)
	least = min(least*worthReordering, least/worthReordering)
	for _, b := range followers[1:] {
		if fit, cost := f.fitness(p, b), f.cost(p, b); fit > fitness || fit == fitness && cost < least {
			best, fitness, least = b, fit, cost
		}
	}
	f.inherit(p, best, 1)
	followers[0], followers[slices.Index(followers, best)] = best, was
	return best != was
}
