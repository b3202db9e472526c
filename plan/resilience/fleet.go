package resilience

import (
	"cmp"
	"fmt"
	"math"
	"slices"

	"github.com/kmove/kmove/plan"
)

// fleet puts today's brokers and imagined ones in the order in which they are
// worth having, so that a count names a set: the first so many.
type fleet struct {
	rules plan.Rules
	// today lists the brokers that are live and not retired.
	today []plan.Broker
	// order grows on demand. No set is smaller than smallest.
	order    []plan.Broker
	smallest int
	racks    []*rackQueue
	// like maps each imagined broker to the one that it is a copy of.
	like   map[int32]int32
	nextID int32
}

// rackQueue holds the brokers of a rack that are not in the order yet.
type rackQueue struct {
	waiting []rankedBroker
	// largest is the pattern of new brokers.
	largest rankedBroker
	// power sums that of the rack's brokers in the order.
	power float64
}

type rankedBroker struct {
	*broker
	// power is the share of the cluster's load that the broker can carry, in the
	// resource that it is weakest in.
	power float64
}

// compare puts first the broker that is better kept: the larger one, and then the
// one that would cost more to empty.
func (b rankedBroker) compare(other rankedBroker) int {
	return cmp.Or(cmp.Compare(other.power, b.power), cmp.Compare(other.load.Bytes, b.load.Bytes),
		cmp.Compare(other.load.Replicas, b.load.Replicas), cmp.Compare(b.ID, other.ID))
}

// powerStep is the ratio within which brokers count as equally large, since disks
// of one model differ a little.
const powerStep = 1.02

func (z *sizer) rank(b *broker) rankedBroker {
	power := math.Inf(1)
	for _, d := range z.rows {
		overall, _, _ := z.mustCarry(d, max(2, len(z.racks())))
		power = min(power, b.load.Usage[d].Capacity.Value/overall)
	}
	if b.Cordoned {
		return rankedBroker{b, 0} // it can take nothing more
	}
	return rankedBroker{b, math.Pow(powerStep, math.Round(math.Log(power)/math.Log(powerStep)))}
}

func newFleet(z *sizer, usable []broker) (*fleet, error) {
	f := &fleet{rules: z.cluster.Rules, like: map[int32]int32{}}
	last := slices.Max(z.index.IDs)
	if last > math.MaxInt32-maxBrokers {
		return nil, brokerError(last, "%w: its id leaves none above it for new brokers", plan.ErrImpossible)
	}
	f.nextID = last + 1
	byRack, racked := map[string]*rackQueue{}, z.racks() != nil
	for i := range usable {
		b := z.rank(&usable[i])
		if b.Rack == "" && racked {
			return nil, brokerError(b.ID, "%w: it has no rack, and others have one; give it its rack", plan.ErrMissingData)
		}
		f.today = append(f.today, b.Broker)
		stays := z.mustStay(b.broker)
		if stays {
			f.order = append(f.order, b.Broker)
		}
		if slices.ContainsFunc(f.rules.Topics, func(r plan.TopicRule) bool { return r.Exclusive && slices.Contains(r.Brokers.IDs, b.ID) }) {
			continue // it carries none of the rack's other load
		}
		q := byRack[b.Rack]
		if q == nil {
			q = &rackQueue{largest: b}
			byRack[b.Rack], f.racks = q, append(f.racks, q)
		}
		if b.compare(q.largest) < 0 {
			q.largest = b
		}
		if stays {
			q.power += b.power
		} else {
			q.waiting = append(q.waiting, b)
		}
	}
	// A rack whose brokers are all cordoned is being given up.
	f.racks = slices.DeleteFunc(f.racks, func(q *rackQueue) bool { return q.largest.Cordoned })
	if len(f.racks) == 0 {
		return nil, fmt.Errorf("%w: every broker is cordoned, or in an exclusive pool that is given by ids, so no new broker could take load; give the pools by racks", plan.ErrImpossible)
	}
	for _, q := range f.racks {
		slices.SortFunc(q.waiting, rankedBroker.compare)
	}
	f.smallest = max(2, len(z.demand)-1, len(f.order))
	return f, nil
}

// mustStay reports whether a topic rule names b by id, or b holds a replica that
// no plan may move.
func (m *model) mustStay(b *broker) bool {
	names := func(r plan.TopicRule) bool {
		return slices.Contains(r.Brokers.IDs, b.ID) || slices.Contains(r.Leaders.IDs, b.ID) ||
			slices.ContainsFunc(r.Spread, func(s plan.Site) bool { return slices.Contains(s.IDs, b.ID) })
	}
	return slices.ContainsFunc(m.cluster.Rules.Topics, names) ||
		slices.ContainsFunc(m.cluster.Hidden, func(h plan.ReplicaID) bool { return h.Broker == b.ID }) ||
		slices.ContainsFunc(b.held, func(i int32) bool {
			policy := m.book.Policy(m.cluster.Partitions[i].Topic)
			return policy.Pinned.Refused() || policy.Held.Refused()
		})
}

// first returns the n brokers that are most worth having. Each goes to the rack
// that can carry least so far.
func (f *fleet) first(n int) []plan.Broker {
	for len(f.order) < n {
		q := slices.MinFunc(f.racks, (*rackQueue).compare)
		if len(q.waiting) > 0 && !q.waiting[0].Cordoned {
			f.order, q.power, q.waiting = append(f.order, q.waiting[0].Broker), q.power+q.waiting[0].power, q.waiting[1:]
		} else {
			f.order, q.power = append(f.order, f.imagine(q.largest.Broker)), q.power+q.largest.power
		}
	}
	return f.order[:n:n]
}

// compare puts first the rack that gets the next broker. Among racks that can
// carry the same, a broker that exists comes before one to buy.
func (q *rackQueue) compare(other *rackQueue) int {
	if order := cmp.Compare(q.power, other.power); order != 0 {
		return order
	}
	if len(q.waiting) == 0 || len(other.waiting) == 0 {
		return cmp.Compare(len(other.waiting), len(q.waiting))
	}
	return q.waiting[0].compare(other.waiting[0])
}

// imagine returns a new, empty broker like b.
func (f *fleet) imagine(b plan.Broker) plan.Broker {
	fresh := plan.Broker{ID: f.nextID, Rack: b.Rack, Weight: b.Weight, Limits: b.Limits}
	for _, dir := range b.LogDirs {
		if !dir.Offline {
			fresh.LogDirs = append(fresh.LogDirs, plan.LogDir{Path: dir.Path, Total: dir.Total, Volume: dir.Volume})
		}
	}
	f.like[fresh.ID], f.nextID = b.ID, f.nextID+1
	return plan.Cluster{Brokers: []plan.Broker{fresh}, Rules: f.rules}.WithRulesApplied().Brokers[0]
}

func (f *fleet) isNew(b plan.Broker) bool {
	_, imagined := f.like[b.ID]
	return imagined
}

// extend returns c with those of the brokers that it lacks.
func (f *fleet) extend(c plan.Cluster, brokers []plan.Broker) plan.Cluster {
	c.Brokers = slices.Clone(c.Brokers)
	for _, b := range brokers {
		if f.isNew(b) {
			c.Brokers = append(c.Brokers, b)
		}
	}
	return c
}
