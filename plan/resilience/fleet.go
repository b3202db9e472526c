package resilience

import (
	"cmp"
	"fmt"
	"math"
	"slices"

	"github.com/kmove/kmove/plan"
)

// fleet puts today's brokers and imagined ones in the order in which they are
// worth having, so that a count names a set: the first so many. Each next broker
// goes to the region that is under the most strain.
type fleet struct {
	rules plan.Rules
	// rows lists the rows of the table of loads to size by.
	rows []int
	// racked says that there are several racks, so that a failure takes a whole one.
	racked bool
	// groups are sorted by rack.
	groups  []*group
	regions []*region
	// today lists the brokers that are live and not retired.
	today []plan.Broker
	// order grows on demand, and stock sums it up by group. No set is smaller than smallest.
	order    []plan.Broker
	stock    []stock
	smallest int
	// members describes every broker, by id, and like maps each imagined one to the
	// broker that it is a copy of.
	members map[int32]member
	like    map[int32]int32
	nextID  int32
}

// group is the brokers of a rack that the rules treat alike.
type group struct {
	// number is its place in the fleet's groups, or -1 if it is given up.
	number int
	// mentions counts the rules that name its brokers by id.
	mentions int
	// members are today's brokers: first the staying ones, which hold replicas that
	// no plan may move, and then the others from the best down.
	members []member
	staying int
	// largest is the pattern of new brokers, and fresh is a new one.
	largest, fresh member
}

// nth returns the broker that the group gives when it has given n.
func (g *group) nth(n int) member {
	if n < len(g.members) {
		return g.members[n]
	}
	return g.fresh
}

type member struct {
	*broker
	group *group
	// room is the load that it may carry, by row.
	room loads
	// power is the share of the cluster's load that it can carry, in the resource
	// that it is weakest in.
	power float64
}

// compare puts first the broker that is better kept: the larger one, and then the
// one that would cost more to empty.
func (b member) compare(other member) int {
	return cmp.Or(cmp.Compare(other.power, b.power), cmp.Compare(other.load.Bytes, b.load.Bytes),
		cmp.Compare(other.load.Replicas, b.load.Replicas), cmp.Compare(b.ID, other.ID))
}

// powerStep is the ratio within which brokers count as equally large, since disks
// of one model differ a little.
const powerStep = 1.02

func (z *sizer) newMember(b *broker, g *group) member {
	m, power := member{broker: b, group: g}, math.Inf(1)
	for _, d := range z.rows {
		capacity := z.table[d].Capacity(b.Broker).Value
		m.room[d], power = max(0, z.limit[d]*capacity-z.other(b.Broker, d)), min(power, capacity/z.total[d])
	}
	if !b.Cordoned { // which can take nothing more
		m.power = math.Pow(powerStep, math.Round(math.Log(power)/math.Log(powerStep)))
	}
	return m
}

// selectors returns the places where rules say what a broker may hold or lead.
func selectors(r plan.Rules) (all []*plan.Selector) {
	for i := range r.Brokers {
		if r.Brokers[i].Demoted {
			all = append(all, &r.Brokers[i].Selector)
		}
	}
	for i := range r.Topics {
		t := &r.Topics[i]
		all = append(all, &t.Brokers, &t.Leaders)
		for j := range t.Spread {
			all = append(all, &t.Spread[j].Selector)
		}
	}
	return all
}

func newFleet(z *sizer, usable []broker) (*fleet, error) {
	f := &fleet{rules: z.cluster.Rules, rows: z.rows, members: map[int32]member{}, like: map[int32]int32{}}
	last := slices.Max(z.index.IDs)
	if last > math.MaxInt32-maxBrokers {
		return nil, brokerError(last, "%w: its id leaves none above it for new brokers", plan.ErrImpossible)
	}
	f.nextID = last + 1
	if err := f.addGroups(z, usable); err != nil {
		return nil, err
	}
	f.racked, f.stock = len(byRack(f.groups)) > 1, make([]stock, len(f.groups))
	f.regions = f.newRegions(z.classes)
	for _, g := range f.groups {
		for range g.staying {
			f.take(g)
		}
	}
	for _, r := range f.regions {
		for f.sum(r.groups).brokers < r.brokers {
			f.take(f.neediest(r, func(s stock) float64 { return float64(s.brokers) }))
		}
	}
	f.smallest = len(f.order)
	return f, nil
}

func (f *fleet) addGroups(z *sizer, usable []broker) error {
	byKey, places, racked := map[string]*group{}, selectors(f.rules), z.racks() != nil
	for i := range usable {
		b := &usable[i]
		if b.Rack == "" && racked {
			return brokerError(b.ID, "%w: it has no rack, and others have one; give it its rack", plan.ErrMissingData)
		}
		var mentions []int
		for n, s := range places {
			if slices.Contains(s.IDs, b.ID) {
				mentions = append(mentions, n)
			}
		}
		key := fmt.Sprint(mentions, b.Rack)
		if byKey[key] == nil {
			byKey[key] = &group{number: -1, mentions: len(mentions)}
			f.groups = append(f.groups, byKey[key])
		}
		g := byKey[key]
		m := z.newMember(b, g)
		if g.largest.broker == nil || m.compare(g.largest) < 0 {
			g.largest = m
		}
		if z.mustStay(b) {
			g.members, g.staying = slices.Insert(g.members, g.staying, m), g.staying+1
		} else if !b.Cordoned {
			g.members = append(g.members, m)
		}
		f.today, f.members[b.ID] = append(f.today, b.Broker), m
	}
	// A group whose brokers are all cordoned is being given up.
	f.groups = slices.DeleteFunc(f.groups, func(g *group) bool { return g.members == nil })
	if len(f.groups) == 0 {
		return fmt.Errorf("%w: every broker is cordoned, so none shows what a new one would be like; lift a cordon", plan.ErrImpossible)
	}
	slices.SortStableFunc(f.groups, func(a, b *group) int { return cmp.Compare(a.largest.Rack, b.largest.Rack) })
	for n, g := range f.groups {
		slices.SortFunc(g.members[g.staying:], member.compare)
		g.number, g.fresh = n, z.newMember(&broker{Broker: emptyLike(g.largest.Broker)}, g)
	}
	return nil
}

// mustStay reports whether b holds a replica that no plan may move.
func (m *model) mustStay(b *broker) bool {
	return slices.ContainsFunc(m.cluster.Hidden, func(h plan.ReplicaID) bool { return h.Broker == b.ID }) ||
		slices.ContainsFunc(b.held, func(i int32) bool {
			policy := m.book.Policy(m.cluster.Partitions[i].Topic)
			return policy.Pinned.Refused() || policy.Held.Refused()
		})
}

// emptyLike returns a new broker like b, which has no id yet.
func emptyLike(b plan.Broker) plan.Broker {
	fresh := plan.Broker{Rack: b.Rack, Weight: b.Weight, Limits: b.Limits}
	for _, dir := range b.LogDirs {
		if !dir.Offline {
			fresh.LogDirs = append(fresh.LogDirs, plan.LogDir{Path: dir.Path, Total: dir.Total, Volume: dir.Volume})
		}
	}
	return fresh
}

// whole returns the region that has every group.
func (f *fleet) whole() *region { return f.regions[len(f.regions)-1] }

// first returns the n brokers that are most worth having.
func (f *fleet) first(n int) []plan.Broker {
	for len(f.order) < n {
		f.take(f.neediest(f.pressure(f.stock).region, func(s stock) float64 { return s.power }))
	}
	return f.order[:n:n]
}

// pressureOn judges a set of brokers.
func (f *fleet) pressureOn(brokers []plan.Broker) pressure {
	stock := make([]stock, len(f.groups))
	for _, b := range brokers {
		if m := f.members[b.ID]; m.group.number >= 0 {
			stock[m.group.number].add(m)
		}
	}
	return f.pressure(stock)
}

// sum returns the number and the power of the brokers that some groups have in the order.
func (f *fleet) sum(groups []*group) (all stock) {
	for _, g := range groups {
		all.brokers, all.power = all.brokers+f.stock[g.number].brokers, all.power+f.stock[g.number].power
	}
	return all
}

// neediest returns the group that gives a region its next broker. That is in the
// rack which has least of it so far. Among equals, a broker that exists comes before
// one to buy, and one to buy is named in as few rules as can be.
func (f *fleet) neediest(r *region, has func(stock) float64) *group {
	inRack := map[string]float64{}
	for _, rack := range byRack(r.groups) {
		inRack[rack[0].largest.Rack] = has(f.sum(rack))
	}
	return slices.MinFunc(r.groups, func(a, b *group) int {
		i, j := f.stock[a.number].brokers, f.stock[b.number].brokers
		order := cmp.Compare(inRack[a.largest.Rack], inRack[b.largest.Rack])
		if i < len(a.members) && j < len(b.members) {
			return cmp.Or(order, a.nth(i).compare(b.nth(j)))
		}
		return cmp.Or(order, cmp.Compare(max(0, len(b.members)-j), max(0, len(a.members)-i)), cmp.Compare(a.mentions, b.mentions))
	})
}

// take adds the group's next broker to the order.
func (f *fleet) take(g *group) {
	s := &f.stock[g.number]
	m := g.nth(s.brokers)
	b := m.Broker
	if s.brokers >= len(g.members) {
		b.ID, f.nextID = f.nextID, f.nextID+1
		f.like[b.ID], f.members[b.ID] = g.largest.ID, m
	}
	s.add(m)
	f.order = append(f.order, b)
}

func (f *fleet) isNew(b plan.Broker) bool {
	_, imagined := f.like[b.ID]
	return imagined
}

// extend returns c with those of the brokers that it lacks. Its rules name each
// wherever they name the broker that it is like.
func (f *fleet) extend(c plan.Cluster, brokers []plan.Broker) plan.Cluster {
	c.Brokers, c.Rules = slices.Clone(c.Brokers), c.Rules.Clone()
	for _, b := range brokers {
		if !f.isNew(b) {
			continue
		}
		c.Brokers = append(c.Brokers, b)
		for _, s := range selectors(c.Rules) {
			if slices.Contains(s.IDs, f.like[b.ID]) {
				s.IDs = append(s.IDs, b.ID)
			}
		}
	}
	return c
}
