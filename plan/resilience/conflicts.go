package resilience

import (
	"slices"

	"github.com/kmove/kmove/plan"
)

// conflicts knows which brokers may share a wave. Brokers are named by number,
// except where a parameter is called id.
type conflicts struct {
	m *model
	// members lists the brokers to restart, and member marks them.
	members []int32
	member  []bool
	// apart[a][b] says that the two may not share a wave.
	apart [][]bool
	// quotas lists, by broker, the groups that can spare two brokers or more, but not all.
	quotas     [][]quota
	maxBrokers int
	// least is a number of waves that some one group needs.
	least int
	// alone[a][b] is what broker b gains when a stops alone. It is nil if no
	// wave could take a broker over its capacity.
	alone [][]loads
	// work counts the groups and partitions looked at, to bound the search.
	work int
}

// quota is a group of brokers of which at most spare may be down.
type quota struct {
	brokers []int32
	spare   int
}

func newConflicts(m *model, maxBrokers int) *conflicts {
	n := len(m.brokers)
	k := &conflicts{m: m, member: make([]bool, n), apart: make([][]bool, n), quotas: make([][]quota, n), maxBrokers: maxBrokers}
	for b := range k.apart {
		k.apart[b] = make([]bool, n)
	}
	return k
}

func (k *conflicts) restart(b int32) { k.members, k.member[b] = append(k.members, b), true }

func (k *conflicts) restarts(id int32) bool {
	b := k.m.index.Find(id)
	return b >= 0 && k.member[b]
}

// limit lets no wave hold more than spare of the given brokers.
func (k *conflicts) limit(ids []int32, spare int) {
	group := make([]int32, 0, usualFactor)
	for _, id := range ids {
		if k.restarts(id) {
			group = append(group, k.m.index.Find(id))
		}
	}
	k.least = max(k.least, (len(group)+spare-1)/spare)
	switch {
	case len(group) <= spare:
	case spare == 1:
		for _, a := range group {
			for _, b := range group {
				k.apart[a][b] = a != b
			}
		}
	default:
		q := quota{slices.Clone(group), spare}
		for _, b := range group {
			k.quotas[b] = append(k.quotas[b], q)
		}
	}
}

// limitLoads makes the waves respect capacities, and returns the failures of one
// member that overload a survivor, the worst first.
func (k *conflicts) limitLoads() ([]Summary, error) {
	m := k.m
	if !k.mayOverload() {
		return nil, nil
	}
	var overloads []Summary
	k.alone = make([][]loads, len(m.brokers))
	for _, b := range k.members {
		k.alone[b] = k.handOver(k.newWave(), b)
		o, err := m.whatIf(Failure{Brokers: []int32{m.brokers[b].ID}})
		if err != nil {
			return nil, err
		}
		if s := o.Summary(); s.Overloaded != nil {
			overloads = append(overloads, s)
		}
	}
	slices.SortStableFunc(overloads, Summary.Compare)
	return overloads, nil
}

// mayOverload reports whether some broker would be over capacity if it led all that it holds.
func (k *conflicts) mayOverload() bool {
	m := k.m
	for n := range m.brokers {
		b := &m.brokers[n]
		var most loads
		for _, i := range b.held {
			most = plus(most, m.weigh(&m.cluster.Partitions[i], b.ID, b.ID), 1)
		}
		for d, u := range b.load.Usage {
			if u.Capacity.Known && above(most[d], max(u.Capacity.Value, u.Load)) {
				return true
			}
		}
	}
	return false
}

// wave is a set of brokers that are down together.
type wave struct {
	outage
	brokers []int32
	// gained is what each broker has taken over, and excused the most that it
	// takes over when one of the wave's brokers stops alone.
	gained, excused []loads
}

func (k *conflicts) newWave() wave {
	n := len(k.m.brokers)
	return wave{outage: outage{index: &k.m.index, down: make([]bool, n)}, gained: make([]loads, n), excused: make([]loads, n)}
}

// spares reports whether every partition could spare broker b beside those of w.
func (k *conflicts) spares(w wave, b int32) bool {
	k.work += len(w.brokers)
	if k.maxBrokers > 0 && len(w.brokers) >= k.maxBrokers || slices.ContainsFunc(w.brokers, func(other int32) bool { return k.apart[b][other] }) {
		return false
	}
	return !slices.ContainsFunc(k.quotas[b], func(q quota) bool {
		k.work++
		down := 0
		for _, other := range q.brokers {
			if w.down[other] {
				down++
			}
		}
		return down >= q.spare
	})
}

// handOver returns what each broker takes over when b stops after those of w.
func (k *conflicts) handOver(w wave, b int32) []loads {
	m := k.m
	gains, id := make([]loads, len(m.brokers)), m.brokers[b].ID
	for _, i := range m.brokers[b].held {
		p := &m.cluster.Partitions[i]
		if leader := p.CurrentLeader(); leader == plan.NoLeader || leader != id && !w.stops(leader) && !p.Moving() {
			continue
		}
		before := m.carrier(p, w.outage)
		w.down[b] = true
		after := m.carrier(p, w.outage)
		if w.down[b] = false; after != before && after != plan.NoLeader {
			heir := m.index.Find(after)
			gains[heir] = plus(gains[heir], m.gain(p, after), 1)
		}
	}
	k.work += len(m.brokers[b].held) + len(m.brokers)
	return gains
}

// join returns w with broker b in it, and whether the survivors can carry that.
// A survivor may be over capacity only as far as one of the wave's brokers alone
// would take it. It leaves w as it is.
func (k *conflicts) join(w wave, b int32) (_ wave, bearable bool) {
	joined := w
	joined.brokers, joined.down = append(slices.Clip(w.brokers), b), slices.Clone(w.down)
	if joined.down[b] = true; k.alone == nil {
		return joined, true
	}
	joined.gained, joined.excused = k.handOver(w, b), slices.Clone(w.excused)
	for n := range k.m.brokers {
		for d, u := range k.m.brokers[n].load.Usage {
			gained, excused := w.gained[n][d]+joined.gained[n][d], max(w.excused[n][d], k.alone[b][n][d])
			if !joined.down[n] && u.Capacity.Known && above(u.Load+gained, max(u.Capacity.Value, u.Load+excused)) {
				return w, false
			}
			joined.gained[n][d], joined.excused[n][d] = gained, excused
		}
	}
	return joined, true
}
