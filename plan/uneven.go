package plan

import (
	"fmt"
	"math"
	"slices"

	"github.com/kmove/kmove/internal/solver"
)

// unevenCounts explains why brokers differ by more than one replica in l, which
// is as even as can be.
func (m *model) unevenCounts(l solver.Layout) []Shortfall {
	counts := m.Counts(l)
	var brokers []int32
	for b := range m.Brokers {
		if m.Brokers[b].Role.Balanced() {
			brokers = append(brokers, int32(b))
		}
	}
	least, most := extremes(counts, brokers)
	if most-least <= 1 {
		return nil
	}
	var out []Shortfall
	fixed, cause := m.fixedCounts()
	brokers = slices.DeleteFunc(brokers, func(b int32) bool {
		id := m.brokers[b].ID
		s := Shortfall{Cause: CauseScope, Broker: Known(id)}
		switch {
		case counts[b] > least+1 && fixed[b] == counts[b]:
			s.Cause = cause[b]
			s.Detail = fmt.Sprintf("broker %d keeps %d replicas where others have %d, since each is out of scope, in mid-move, without a leader or on a cordoned broker", id, counts[b], least)
		case counts[b] < most-1 && m.Brokers[b].Role == solver.Closed:
			s.Cause = CauseBarred
			s.Detail = fmt.Sprintf("broker %d has %s where others have %d, since it is barred or cordoned", id, plural(int(counts[b]), "replica"), most)
		default:
			return false
		}
		out = append(out, s)
		return true
	})
	return append(out, m.unevenRacks(counts, brokers)...)
}

// unevenRacks names the racks in which all the given brokers hold more than some
// broker elsewhere, which only the spread over racks keeps them from handing on.
func (m *model) unevenRacks(counts, brokers []int32) []Shortfall {
	least, most := extremes(counts, brokers)
	if len(brokers) == 0 || most-least <= 1 {
		return nil
	}
	byRack := make([][]int32, m.Racks)
	for _, b := range brokers {
		byRack[m.Brokers[b].Rack] = append(byRack[m.Brokers[b].Rack], b)
	}
	var out []Shortfall
	for r, members := range byRack {
		if low, high := extremes(counts, members); high > least+1 && low > least {
			out = append(out, Shortfall{Cause: CauseRack, Rack: m.racks[r], Detail: fmt.Sprintf(
				"rack %q has only %s, and spreading partitions over racks puts up to %d replicas on each where others have %d; add brokers to it",
				m.racks[r], plural(len(members), "broker"), high, least)})
		}
	}
	if out == nil {
		out = append(out, Shortfall{Cause: CauseScope, Detail: fmt.Sprintf(
			"brokers keep from %d to %d replicas, since too few partitions may move; widen the scope, or lift any cordon", least, most)})
	}
	return out
}

func extremes(counts, brokers []int32) (least, most int32) {
	least = math.MaxInt32
	for _, b := range brokers {
		least, most = min(least, counts[b]), max(most, counts[b])
	}
	return least, most
}
