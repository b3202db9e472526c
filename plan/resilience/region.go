package resilience

import (
	"cmp"
	"fmt"
	"slices"
)

// region is a set of groups with the load that racks and rules force into it: a
// pool, a site, the part of either in one rack, the brokers that may lead a topic,
// or the whole cluster. Brokers that leave a region short cannot carry the load,
// whatever the plan.
type region struct {
	groups []*group
	// brokers is the most replicas that one partition must have here.
	brokers int
	// steady is the load while nothing is lost. failover is the part of it that
	// leaders bear and that stays here when their rack is lost, and survivors is
	// what the other racks must then carry, whichever it was.
	steady, failover, survivors loads
}

// site is the groups that share a fixed number of a partition's replicas. A topic
// that has no sites has one, with all the groups that may hold it.
type site struct {
	groups   []*group
	replicas int
}

// reach says which groups the partitions of one class may use.
type reach struct {
	*class
	sites      []site
	hold, lead []*group
}

func (f *fleet) reachOf(c *class) reach {
	r := reach{class: c}
	if c.policy.Stays().Refused() {
		// Such replicas are wherever they are, so nothing is known but their sum.
		return reach{class: c, sites: []site{{f.groups, c.factor}}, hold: f.groups, lead: f.groups}
	}
	for _, g := range f.groups {
		id := g.largest.ID
		if c.policy.MayHold(id).Refused() {
			continue
		}
		n, replicas := c.policy.Site(id)
		for len(r.sites) <= n {
			r.sites = append(r.sites, site{})
		}
		r.sites[n], r.hold = site{append(r.sites[n].groups, g), cmp.Or(replicas, c.factor)}, append(r.hold, g)
		if !c.policy.MayLead(id).Refused() {
			r.lead = append(r.lead, g)
		}
	}
	return r
}

// newRegions returns the regions that the classes give rise to, the smallest first.
// The last is the whole cluster.
func (f *fleet) newRegions(classes []*class) []*region {
	var regions []*region
	seen := map[string]bool{}
	add := func(groups []*group) {
		var numbers []int
		for _, g := range groups {
			numbers = append(numbers, g.number)
		}
		if key := fmt.Sprint(numbers); groups != nil && !seen[key] {
			regions, seen[key] = append(regions, &region{groups: groups}), true
		}
	}
	add(f.groups)
	regions[0].brokers = 2 // one to lose, and one to take over
	var reaches []reach
	for _, c := range classes {
		r := f.reachOf(c)
		add(r.hold)
		add(r.lead)
		for _, s := range r.sites {
			add(s.groups)
			for _, rack := range byRack(s.groups) {
				add(rack)
			}
		}
		reaches = append(reaches, r)
	}
	for _, in := range regions {
		for _, r := range reaches {
			f.force(in, r)
		}
	}
	slices.SortStableFunc(regions, func(a, b *region) int { return len(a.groups) - len(b.groups) })
	return regions
}

// byRack divides groups, which are sorted by rack.
func byRack(groups []*group) (racks [][]*group) {
	for i, g := range groups {
		if i == 0 || g.largest.Rack != groups[i-1].largest.Rack {
			racks = append(racks, nil)
		}
		racks[len(racks)-1] = append(racks[len(racks)-1], g)
	}
	return racks
}

func (r *region) has(g *group) bool { return slices.Contains(r.groups, g) }

func (r *region) hasAll(groups []*group) bool {
	return !slices.ContainsFunc(groups, func(g *group) bool { return !r.has(g) })
}

// force adds to a region the least that a class must put in it.
func (f *fleet) force(in *region, r reach) {
	replicas, spans, movable := 0, 0, !r.policy.Stays().Refused()
	for _, s := range r.sites {
		racks := byRack(s.groups)
		spread := min(s.replicas, len(racks))
		spans += spread
		switch {
		case in.hasAll(s.groups):
			replicas += s.replicas
		case movable:
			// Each rack that reaches outside the region can take one of the spread replicas there.
			replicas += max(0, spread-len(slices.DeleteFunc(racks, in.hasAll)))
		}
	}
	if spans = min(spans, len(byRack(r.hold))); !f.racked {
		spans = r.factor
	}
	leads := r.lead != nil && in.hasAll(r.lead)
	if leads {
		replicas = max(replicas, 1)
	}
	if replicas == 0 {
		return
	}
	in.brokers = max(in.brokers, replicas)
	failsOver := spans > 1 && in.hasAll(r.hold) && (movable || !f.racked)
	for d := range in.steady {
		leader, follower := r.leader[d], r.follower[d]
		if !leads {
			leader = min(leader, follower)
		}
		if in.steady[d] += leader + float64(replicas-1)*follower; failsOver {
			in.failover[d] += leader - follower
			in.survivors[d] += leader + float64(spans-2)*follower
		}
	}
}

// strain returns a region's load in row d over what its brokers may carry, if
// load could be divided at will. They have the given room in all, in the given
// number of racks, and spare room once the largest rack is lost. Without racks, each
// broker counts as one.
func (r *region) strain(d int, room, spare float64, racks int) float64 {
	over := func(load, room float64) float64 {
		if load <= 0 {
			return 0
		}
		return load / max(room, 0)
	}
	load := r.steady[d]
	if racks > 1 {
		// Whichever rack is lost, the others lead everything. This is the mean over the racks.
		load += r.failover[d] / float64(racks-1)
	}
	return max(over(load, room), over(r.survivors[d], spare))
}

// stock is the brokers that a group has in some set.
type stock struct {
	brokers       int
	power         float64
	room, largest loads
}

func (s *stock) add(b member) {
	s.brokers, s.power, s.room = s.brokers+1, s.power+b.power, plus(s.room, b.room, 1)
	for d, room := range b.room {
		s.largest[d] = max(s.largest[d], room)
	}
}

// pressure is the highest strain on a set of brokers. Above 1, no plan will do.
type pressure struct {
	strain float64
	row    int
	region *region
}

// pressure judges the brokers that the groups have in stock, which is by group.
func (f *fleet) pressure(stock []stock) pressure {
	worst := pressure{row: f.rows[0], region: f.whole()}
	for _, r := range f.regions {
		racks := byRack(r.groups)
		for _, d := range f.rows {
			room, largest, domains := 0.0, 0.0, 0
			for _, rack := range racks {
				inRack := 0.0
				for _, g := range rack {
					s := &stock[g.number]
					if inRack += s.room[d]; !f.racked {
						largest, domains = max(largest, s.largest[d]), domains+s.brokers
					}
				}
				if room += inRack; f.racked && inRack > 0 {
					largest, domains = max(largest, inRack), domains+1
				}
			}
			if strain := r.strain(d, room, room-largest, domains); above(strain, worst.strain) {
				worst = pressure{strain, d, r}
			}
		}
	}
	return worst
}

// least returns a number of brokers that no answer can go below. A region needs
// enough for its own load, and as many as any regions within it that do not overlap.
func (f *fleet) least() int {
	needs := make(map[*region]int, len(f.regions))
	for i, r := range f.regions {
		within := slices.DeleteFunc(slices.Clone(f.regions[:i]), func(sub *region) bool { return !r.hasAll(sub.groups) })
		slices.SortStableFunc(within, func(a, b *region) int { return needs[b] - needs[a] })
		var counted region
		inOneRack := 0
		for _, sub := range within {
			racks := len(byRack(sub.groups))
			inOneRack = max(inOneRack, (needs[sub]+racks-1)/racks)
			if !slices.ContainsFunc(sub.groups, counted.has) {
				counted.groups, counted.brokers = append(counted.groups, sub.groups...), counted.brokers+needs[sub]
			}
		}
		needs[r] = max(counted.brokers, f.leastIn(r, inOneRack))
	}
	return needs[f.whole()]
}

// leastIn returns the fewest brokers that carry a region's own load, given that
// some rack has at least inOneRack of them. Where it has several groups, each broker
// counts as large as the largest of any.
func (f *fleet) leastIn(r *region, inOneRack int) int {
	var best, have stock
	fewest, racks := 0, len(byRack(r.groups))
	for _, g := range r.groups {
		fewest += g.staying
		for i := range len(g.members) + 1 {
			best.add(g.nth(i))
		}
	}
	for n := 0; ; n++ {
		lost := max(inOneRack, (n+racks-1)/racks)
		if !f.racked {
			racks, lost = max(n, 1), 1
		}
		left := 1 - float64(lost)/float64(max(n, 1))
		if n >= maxBrokers || n >= max(fewest, r.brokers) &&
			!slices.ContainsFunc(f.rows, func(d int) bool { return above(r.strain(d, have.room[d], left*have.room[d], racks), 1) }) {
			return n
		}
		if len(r.groups) == 1 {
			have.add(r.groups[0].nth(n))
		} else {
			have.add(member{room: best.largest})
		}
	}
}
