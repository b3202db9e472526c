package plan

import (
	"fmt"
	"slices"

	"github.com/kmove/kmove/internal/solver"
)

func overBudget(left int, noun string) Shortfall {
	return Shortfall{Cause: CauseBudget, Detail: fmt.Sprintf("the budget leaves %s for a later plan", plural(left, noun))}
}

func (m *model) noRoom(full []int32) []Shortfall {
	var out []Shortfall
	for _, b := range full {
		id := m.brokers[b].ID
		out = append(out, Shortfall{
			Cause: CauseDiskFull, Broker: Known(id),
			Detail: fmt.Sprintf("broker %d has no room under the disk ceiling for all the replicas that it should take; add disks or brokers, or raise the ceiling", id),
		})
	}
	return out
}

func (m *model) shortfall(p int32, cause Cause, detail string) Shortfall {
	id := m.partition(p).ID()
	return Shortfall{Cause: cause, Topic: id.Topic, Partition: Known(id.Partition), Detail: id.String() + " " + detail}
}

// unmoved explains each partition in scope that is fixed and should have changed.
func (m *model) unmoved(shouldChange func(p int32) bool) []Shortfall {
	var out []Shortfall
	for i, fixed := range m.Fixed {
		switch p := int32(i); {
		case !fixed || !m.inScope[m.Topic[p]] || !shouldChange(p):
		case m.partition(p).Moving():
			out = append(out, m.shortfall(p, CauseMoving, "is being reassigned and stays as it is; plan again when that has ended"))
		case m.heldBy(p) >= 0:
			id := m.brokers[m.heldBy(p)].ID
			s := m.shortfall(p, CauseBarred, fmt.Sprintf(
				"stays as it is, since Kafka refuses any new replica list that names cordoned broker %d; lift the cordon, or drain that broker", id))
			s.Broker = Known(id)
			out = append(out, s)
		default:
			out = append(out, m.shortfall(p, CauseOutOfSync, "has no live leader and stays as it is; bring a replica back, then plan again"))
		}
	}
	return out
}

// onLeaving counts the given brokers that are leaving.
func (m *model) onLeaving(brokers []int32) int {
	n := 0
	for _, b := range brokers {
		if m.Brokers[b].Role == solver.Leaving {
			n++
		}
	}
	return n
}

func (m *model) mustLeave(p int32) bool { return m.onLeaving(m.Home.Of(p)) > 0 }

// misplaced reports whether p is on a leaving broker, or could use more racks.
func (m *model) misplaced(p int32) bool {
	home := m.Home.Of(p)
	for i := range home {
		if m.crowds(home, i) {
			return true
		}
	}
	return m.mustLeave(p)
}

// crowds reports whether replica i would share its rack with fewer of the others
// on some open broker.
func (m *model) crowds(replicas []int32, i int) bool {
	rack := m.Brokers[replicas[i]].Rack
	others := m.InRack(replicas, rack) - 1
	for b := 0; others > 0 && b < len(m.Brokers); b++ {
		to := m.Brokers[b]
		if to.Role == solver.Open && to.Rack != rack && !slices.Contains(replicas, int32(b)) && m.InRack(replicas, to.Rack) < others {
			return true
		}
	}
	return false
}

// fixedCounts returns each broker's replicas of fixed partitions, and a cause.
func (m *model) fixedCounts() ([]int32, []Cause) {
	counts, causes := make([]int32, len(m.Brokers)), make([]Cause, len(m.Brokers))
	for i, fixed := range m.Fixed {
		if !fixed {
			continue
		}
		p, cause := int32(i), CauseOutOfSync
		if !m.inScope[m.Topic[p]] {
			cause = CauseScope
		} else if m.partition(p).Moving() {
			cause = CauseMoving
		} else if m.heldBy(p) >= 0 {
			cause = CauseBarred
		}
		for _, b := range m.Home.Of(p) {
			if counts[b]++; causes[b] != CauseScope {
				causes[b] = cause
			}
		}
	}
	return counts, causes
}
