package balance

import (
	"cmp"
	"fmt"
	"math"
	"slices"
)

// Cause is what keeps a broker outside its band.
type Cause uint8

// The causes.
const (
	Coarse   Cause = iota // nothing but the sizes of the pieces, and the aims that are kept
	Huge                  // it holds a replica that is too much for it
	Fixed                 // what may not move is too much for it, or there is too little else
	Closed                // it may not receive
	Full                  // it has no room
	Rack                  // its rack must hold too much, or cannot hold enough
	Budget                // the budget ran out
	Rule                  // the policies put too much on it, or allow it too little
	TooSmall              // its pool carries more than all of its brokers can
)

// Miss is the furthest out of the brokers that one cause keeps outside their
// bands in one measure.
type Miss struct {
	Broker  int32
	Measure int
	// Off is its distance from its share, relative to that share.
	Off float64
	// Others counts the rest of those brokers.
	Others int
	Cause  Cause
	// Culprit is the broker that the cause applies to: Broker, or one that
	// leaves the others with too much or too little.
	Culprit int32
	// Partition is the culprit's largest, if the cause is Huge.
	Partition int32
	// Load and Capacity are the broker's, or its pool's if the cause is TooSmall.
	// The capacity is zero unless the load is above it.
	Load, Capacity float64
	above          bool
}

// Describe puts the miss in words, given names for its broker and its measure.
func (m Miss) Describe(broker, measure string) string {
	side := "above"
	if m.Off < 0 {
		side = "below"
	}
	text := fmt.Sprintf("%s ends %.1f%% %s its share of %s", broker, 100*math.Abs(m.Off), side, measure)
	if m.Capacity > 0 {
		text += fmt.Sprintf(", at %.1f%% of its capacity", 100*m.Load/m.Capacity)
	}
	if m.Others > 0 {
		text += fmt.Sprintf(", the furthest of %d outside the tolerance", m.Others+1)
	}
	return text
}

// misses tells of the brokers outside their bands, given whether the budget cut
// the search short.
func (s *search) misses(cut bool) []Miss {
	var out []Miss
	for d, measure := range s.Measures {
		for _, pl := range s.pools {
			if load, capacity := s.poolLoad(pl, d); load > capacity {
				b := pl.brokers[0]
				out = append(out, Miss{Broker: b, Measure: d, Cause: TooSmall, Culprit: b, Partition: none, Load: load, Capacity: capacity})
			}
			if s.evenIn(pl.brokers, d) {
				continue
			}
			var all []Miss
			f := s.facts(pl, d)
			for _, b := range pl.brokers {
				if s.beyond(b, d) == 0 {
					continue
				}
				load := s.gaugesOf(b)[d].load
				m := Miss{Broker: b, Measure: d, Off: load/f.band(b).share - 1, Cause: Budget, Culprit: b, Partition: none, Load: load}
				if m.above = s.beyond(b, d) > 0; measure.Capacity != nil && load > measure.Capacity[b] {
					m.Capacity = measure.Capacity[b]
				}
				if !cut {
					m.Cause, m.Partition = f.cause(b)
				}
				all = append(all, m)
			}
			slices.SortStableFunc(all, func(a, b Miss) int { return cmp.Compare(math.Abs(b.Off), math.Abs(a.Off)) })
			blame(all)
			out = append(out, s.merge(all)...)
		}
	}
	return out
}

// merge keeps the first miss of each cause, partition and rack at fault.
func (s *search) merge(misses []Miss) []Miss {
	type fault struct {
		cause Cause
		place int32
	}
	var out []Miss
	at := map[fault]int{}
	for _, m := range misses {
		f := fault{m.Cause, m.Partition}
		if m.Cause == Rack {
			f.place = s.Brokers[m.Culprit].Rack
		}
		if i, seen := at[f]; seen {
			out[i].Others++
		} else {
			at[f], out = len(out), append(out, m)
		}
	}
	return out
}

// blame passes a known cause on to the misses on the other side of the band.
func blame(misses []Miss) {
	culprits := map[bool]Miss{}
	for _, m := range misses {
		if _, found := culprits[m.above]; !found && m.Cause != Coarse {
			culprits[m.above] = m
		}
	}
	for i, m := range misses {
		if c, found := culprits[!m.above]; found && m.Cause == Coarse {
			misses[i].Cause, misses[i].Culprit, misses[i].Partition = c.Cause, c.Culprit, c.Partition
		}
	}
}
