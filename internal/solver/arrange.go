package solver

import "slices"

// none stands in a layout for a replica that has no broker.
const none = -1

// Arrange returns l with each partition's brokers ordered like Home. Those that
// stay keep their order, a new one takes the place of one that goes, in its own
// rack or else its own site if it can, and further ones come last. For each entry that is -1, one
// that would have gone stays.
func (m *Model) Arrange(l Layout) Layout {
	out := NewLayout(l.Len(), len(l.At))
	var fresh []int32
	for p := range int32(l.Len()) {
		home, chosen, first := m.Home.Of(p), l.Of(p), len(out.At)
		out.At, fresh = append(out.At, home...), fresh[:0]
		for _, b := range chosen {
			if !slices.Contains(home, b) {
				fresh = append(fresh, b)
			}
		}
		if len(fresh) > 0 || len(chosen) < len(home) {
			out.At = append(out.At[:first], m.substitute(p, out.At[first:], chosen, fresh)...)
		}
		out.End()
	}
	return out
}

// ArrangeFollowers orders l in place as Arrange would, but keeps its first replicas.
func (m *Model) ArrangeFollowers(l Layout) {
	arranged := m.Arrange(l)
	for p := range int32(l.Len()) {
		Promote(arranged.Of(p), l.Of(p)[0])
	}
	copy(l.At, arranged.At)
}

func (m *Model) substitute(p int32, list, chosen, fresh []int32) []int32 {
	const sameRack, sameSite, anywhere = 0, 1, 2
	policy := &m.AllPolicies()[m.PolicyNumber(m.Topic[p])]
	distance := func(old, b int32) int {
		switch {
		case b == none || policy.SiteOf(b) != policy.SiteOf(old):
			return anywhere
		case m.Brokers[b].Rack != m.Brokers[old].Rack:
			return sameSite
		}
		return sameRack
	}
	for reach := sameRack; reach <= anywhere; reach++ {
		for i, old := range list {
			if slices.Contains(chosen, old) {
				continue
			}
			j := slices.IndexFunc(fresh, func(b int32) bool { return distance(old, b) <= reach })
			if j >= 0 {
				if fresh[j] != none {
					list[i] = fresh[j]
				}
				fresh = slices.Delete(fresh, j, j+1)
			} else if reach == anywhere {
				list[i] = none
			}
		}
	}
	return slices.DeleteFunc(append(list, fresh...), func(b int32) bool { return b < 0 })
}

// Promote moves b to the front of a list that holds it. The others keep their order.
func Promote(list []int32, b int32) {
	copy(list[1:], list[:slices.Index(list, b)])
	list[0] = b
}
