package balance

import (
	"slices"

	"github.com/kmove/kmove/internal/solver"
)

// venue lists the brokers that a replica could be copied to, given its policy and
// where it is. There can be hundreds, so a replica looks only at a few: those
// that lately made the best offers, and the next ones in turn.
type venue struct {
	brokers    []int32
	next       int
	favourites [2]int32
}

func (s *search) setVenues() {
	if s.Choices.Start != nil {
		return
	}
	for _, policy := range s.AllPolicies() {
		type place struct{ group, site int32 }
		found := map[place]*venue{}
		for b, x := range s.Brokers {
			at := place{s.groupOf[b], policy.SiteOf(int32(b))}
			if found[at] == nil {
				found[at] = &venue{}
			}
			v := found[at]
			if s.venues = append(s.venues, v); x.Role == solver.Open && policy.Holds(int32(b)) {
				v.brokers = append(v.brokers, int32(b))
				v.favourites = [2]int32{v.brokers[0], int32(b)}
			}
		}
	}
	for p := range int32(s.now.Len()) {
		if at := s.now.Of(p); s.Racks > 1 && s.Crowding(at) > 0 && slices.ContainsFunc(at, func(a int32) bool { return s.couldSpread(p, a) }) {
			if s.crowded == nil {
				s.crowded = make([]bool, s.now.Len())
			}
			s.crowded[p] = true
		}
	}
}

func (s *search) venue(p, b int32) *venue {
	return s.venues[int(s.PolicyNumber(s.Topic[p]))*len(s.Brokers)+int(b)]
}

// zone numbers the rack of broker b for partition p. Replicas are spread over racks
// site by site, so a rack that two of p's sites share is two zones.
func (pr *Problem) zone(p, b int32) int32 {
	rack := pr.Brokers[b].Rack
	if pr.PolicyOf == nil {
		return rack
	}
	return (pr.Policies[pr.PolicyOf[pr.Topic[p]]].SiteOf(b)+1)*int32(pr.Racks) + rack
}

// inZone counts the replicas that p has in the zone of broker b. One that is in no
// site, and has yet to leave, counts in every zone of its rack.
func (s *search) inZone(p, b int32) (n int) {
	zone, rack := s.zone(p, b), s.Brokers[b].Rack
	for _, x := range s.now.Of(p) {
		if z := s.zone(p, x); z == zone || z == rack {
			n++
		}
	}
	return n
}

// sitesShareRacks reports whether some rack has brokers in two sites of one policy.
// The number of replicas that a partition has in a rack can then change.
func (pr *Problem) sitesShareRacks() bool {
	for i := range pr.Policies {
		siteOf := map[int32]int32{} // by rack
		for b, x := range pr.Brokers {
			site := pr.Policies[i].SiteOf(int32(b))
			if other, seen := siteOf[x.Rack]; site >= 0 && seen && other != site {
				return true
			} else if site >= 0 {
				siteOf[x.Rack] = site
			}
		}
	}
	return false
}

// couldSpread reports whether p's replica on a would share its rack with fewer of
// the others on some broker of its venue.
func (s *search) couldSpread(p, a int32) bool {
	at := s.now.Of(p)
	others := s.inZone(p, a) - 1
	return others > 0 && slices.ContainsFunc(s.venue(p, a).brokers, func(b int32) bool {
		return s.inZone(p, b) < others && !slices.Contains(at, b)
	})
}

// candidates returns the brokers that p's replica on a should look at, and its
// venue if those are only a sample. The list is valid until the next call.
func (s *search) candidates(p, a int32) ([]int32, *venue) {
	if s.Choices.Start != nil {
		s.targets = append(s.targets[:0], s.Choices.Of(p)...)
		slices.Sort(s.targets)
		return s.targets, nil
	}
	v, list := s.venue(p, a), s.targets[:0]
	if s.isCopy(p, a) {
		list = append(list, s.home.Of(p)...)
	}
	if len(v.brokers) <= s.reach+len(v.favourites) {
		s.targets = append(list, v.brokers...)
		return s.targets, nil
	}
	list = append(list, v.favourites[0], v.favourites[1])
	for range s.reach {
		if v.next++; v.next == len(v.brokers) {
			v.next = 0
		}
		list = append(list, v.brokers[v.next])
	}
	s.targets = list
	return list, v
}

// favour notes that broker b has made a good offer.
func (v *venue) favour(b int32) {
	if v != nil && v.favourites[0] != b {
		v.favourites = [2]int32{b, v.favourites[0]}
	}
}

// legal reports whether the replica of p on a may go to b, as far as that
// partition alone is concerned.
func (s *search) legal(p, a, b int32) bool {
	at, from, to := s.now.Of(p), &s.Brokers[a], &s.Brokers[b]
	switch {
	case s.groupOf[a] != s.groupOf[b] || slices.Contains(at, b) || !from.Role.Balanced() || !to.Role.Balanced():
		return false
	case s.loadOf(p)[0] > s.mostMobile && !s.isCopy(p, a):
		return false
	case s.Choices.Start != nil:
		return slices.Contains(s.Choices.Of(p), b)
	case (to.Role != solver.Open || !to.Admits(s.Size[p])) && s.isCopy(p, b):
		return false
	case s.PolicyOf != nil && (!s.MayHold(p, b) || s.venue(p, a) != s.venue(p, b)):
		return false
	case !s.MayLead(p, b) && s.MayLead(p, a) && !slices.ContainsFunc(at, func(x int32) bool { return x != a && s.mayLead(p, x) }):
		return false
	case s.tier != nil && from.Rack != to.Rack && s.tier[a] != s.tier[b]:
		return false
	case s.crowded != nil && s.crowded[p] && s.isCopy(p, b):
		// A copy that is made anyway must go to a rack that has none.
		return s.inZone(p, b) == 0
	}
	return from.Rack == to.Rack || s.inZone(p, a) > s.inZone(p, b)
}

// hasRoom reports whether broker b can take on so many more bytes.
func (s *search) hasRoom(b int32, bytes int64) bool {
	return s.Choices.Start != nil || s.stored[b]+bytes <= s.Brokers[b].Room
}
