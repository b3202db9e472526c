package solver

import "slices"

// none stands in a layout for a replica that has no broker.
const none = -1

// Arrange returns l with each partition's brokers ordered like Home. Those that
// stay keep their order, a new one takes the place of one that goes, in its own
// rack if it can, and further ones come last. For each entry that is -1, one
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
			out.At = append(out.At[:first], m.substitute(out.At[first:], chosen, fresh)...)
		}
		out.End()
	}
	return out
}

func (m *Model) substitute(list, chosen, fresh []int32) []int32 {
	for _, anyRack := range [...]bool{false, true} {
		for i, old := range list {
			if slices.Contains(chosen, old) {
				continue
			}
			j := slices.IndexFunc(fresh, func(b int32) bool {
				return anyRack || b != none && m.Brokers[b].Rack == m.Brokers[old].Rack
			})
			if j >= 0 {
				if fresh[j] != none {
					list[i] = fresh[j]
				}
				fresh = slices.Delete(fresh, j, j+1)
			} else if anyRack {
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
