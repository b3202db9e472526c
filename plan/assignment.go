package plan

import (
	"maps"
	"slices"
)

// Assignment says where partitions should be. It need not name them all.
type Assignment map[PartitionID]Placement

// Assignment returns where each partition is, or is going.
func (c Cluster) Assignment() Assignment {
	a := make(Assignment, len(c.Partitions))
	for i := range c.Partitions {
		a[c.Partitions[i].ID()] = c.Partitions[i].To()
	}
	return a
}

// Assign returns the checked plan that takes c to the caller's own assignment.
// A partition that is there already gets no change. One on its way there gets
// the change in flight, so that applying the plan waits for it and cancelling
// the plan stops it. It must obey the cluster's rules. Racks and disks are the
// caller's business, and the plan warns of what it makes worse.
func Assign(c Cluster, a Assignment) (Plan, error) {
	if err := c.Validate(); err != nil {
		return Plan{}, err
	}
	ids := slices.SortedFunc(maps.Keys(a), PartitionID.Compare)
	k := newChecker(Plan{}, c)
	var p Plan
	for i, at := range c.find(len(ids), func(i int) PartitionID { return ids[i] }) {
		id, to := ids[i], a[ids[i]]
		if err := to.validate(); err != nil {
			k.partition(id, err)
			continue
		}
		if err := k.exists(id.Topic, at); err != nil {
			k.partition(id, err)
			continue
		}
		ch := c.Partitions[at].Change(Placement{slices.Clone(to.Replicas), slices.Clone(to.Dirs)}, ReasonRequested)
		k.partition(id, k.change(&ch, at))
		ch.From = c.Partitions[at].From()
		p.Changes = append(p.Changes, ch)
	}
	if err := k.err(); err != nil {
		return Plan{}, err
	}
	// The assignment leaves no choice, so each replica that it names and the
	// cluster lacks has to be copied.
	p = p.For(c)
	p.Bound = p.Cost()
	return p, nil
}
