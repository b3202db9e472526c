package plan

import (
	"fmt"
	"slices"

	"github.com/kmove/kmove/internal/rules"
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

func hiddenOn(broker int32, replicas int) Shortfall {
	return Shortfall{Cause: CauseHidden, Broker: Known(broker), Detail: fmt.Sprintf(
		"broker %d keeps %s of topics that the snapshot does not list; describe every topic, with the Describe permission on each, then plan again",
		broker, plural(replicas, "replica"))}
}

// fallsShort reports whether p has a shortfall with the given cause.
func (p Plan) fallsShort(cause Cause) bool {
	return slices.ContainsFunc(p.Shortfalls, func(s Shortfall) bool { return s.Cause == cause })
}

func (m *model) doesNotFit(p int32) Shortfall {
	return m.shortfall(p, CauseDiskFull, fmt.Sprintf(
		"needs %v that no suitable broker has on one disk, under the ceiling; add disks or brokers, or raise the ceiling", Bytes(m.Size[p])))
}

func (m *model) shortfall(p int32, cause Cause, detail string) Shortfall {
	id := m.partition(p).ID()
	return Shortfall{Cause: cause, Topic: id.Topic, Partition: Known(id.Partition), Detail: id.String() + " " + detail}
}

// refused returns the shortfall of a partition that stays as it is.
func (m *model) refused(p int32, r rules.Refusal) Shortfall {
	s := m.shortfall(p, Cause(r.Cause), "stays as it is: "+r.String())
	if r.Broker != rules.NoBroker {
		s.Broker = Known(r.Broker)
	}
	return s
}

// unmoved explains each partition in scope that cannot move and should have.
func (m *model) unmoved(shouldChange func(p int32) bool) []Shortfall {
	var out []Shortfall
	for i, fixed := range m.Fixed {
		if p := int32(i); fixed && m.inScope[m.Topic[p]] {
			if r := m.obstacle(p); r.Refused() && shouldChange(p) {
				out = append(out, m.refused(p, r))
			}
		}
	}
	return out
}

// fixedCounts returns each broker's replicas of fixed partitions, and a cause.
func (m *model) fixedCounts() ([]int32, []Cause) {
	counts, causes := make([]int32, len(m.Brokers)), make([]Cause, len(m.Brokers))
	for i, fixed := range m.Fixed {
		if !fixed {
			continue
		}
		p, cause := int32(i), CauseScope
		if m.inScope[m.Topic[p]] {
			cause = Cause(m.obstacle(p).Cause)
		}
		for _, b := range m.Home.Of(p) {
			if counts[b]++; causes[b] != CauseScope {
				causes[b] = cause
			}
		}
	}
	return counts, causes
}
