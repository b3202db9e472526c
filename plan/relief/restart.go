package relief

import (
	"fmt"
	"slices"

	"github.com/kmove/kmove/plan"
	"github.com/kmove/kmove/plan/resilience"
)

// RestartOptions says what [CheckRestart] should check.
type RestartOptions struct {
	// Brokers lists those that would be down at the same time.
	Brokers []int32
}

// Impact is what stopping some brokers would do. Each list is sorted, and no
// partition is in two.
type Impact struct {
	// Offline partitions would have no leader until a broker is back.
	Offline []plan.PartitionID
	// Unclean partitions would elect a replica that lacks records, because
	// their topic allows it.
	Unclean []plan.PartitionID
	// UnderMinISR partitions would refuse acks=all writes.
	UnderMinISR []plan.PartitionID
	// Hidden partitions have a replica there and may not be described, so
	// nothing is known of them.
	Hidden []plan.PartitionID
}

// Safe reports whether every list is empty.
func (i Impact) Safe() bool {
	return len(i.Offline)+len(i.Unclean)+len(i.UnderMinISR)+len(i.Hidden) == 0
}

// String gives the verdict, and the first few partitions of each list.
func (i Impact) String() string {
	return resilience.Impact{Offline: i.Offline, Unclean: i.Unclean, UnderMinISR: i.UnderMinISR, Hidden: i.Hidden}.String()
}

// CheckRestart says whether brokers can be stopped now, to restart or resize
// them. It judges the partitions that would lose a replica in sync, each by its
// topic's settings. One that is moving is judged both as it is and as it will be,
// since its move may end while the brokers are down.
//
// [resilience.WhatIf] gives the same verdict, with the new leaders and loads.
func CheckRestart(c plan.Cluster, opts RestartOptions) (Impact, error) {
	if len(opts.Brokers) == 0 {
		return Impact{}, fmt.Errorf("%w: no broker to check; name at least one", plan.ErrInvalid)
	}
	o, err := resilience.WhatIf(c, resilience.Failure{Brokers: opts.Brokers})
	return Impact{Offline: o.Offline, Unclean: o.Unclean, UnderMinISR: o.UnderMinISR, Hidden: o.Hidden}, err
}

// UncleanOptions says what [ElectUnclean] should do. The zero value covers every topic.
type UncleanOptions struct {
	Topics plan.Scope
}

// ElectUnclean plans to make any live replica the leader of each partition in
// scope that has none. Records that only the dead replicas hold are lost for
// good, which is [plan.RiskUncleanElection]. A partition with no live replica is
// a [plan.Shortfall].
func ElectUnclean(c plan.Cluster, opts UncleanOptions) (plan.Plan, error) {
	m, err := newModel(c, request{ignoreRacks: true})
	if err != nil {
		return plan.Plan{}, err
	}
	inScope, err := opts.Topics.Select(c)
	if err != nil {
		return plan.Plan{}, err
	}
	var leaderless []int
	for i := range c.Partitions {
		if part := &c.Partitions[i]; inScope[part.Topic] && (part.CurrentLeader() == plan.NoLeader || m.inSync(part) == 0) {
			leaderless = append(leaderless, i)
		}
	}
	slices.SortFunc(leaderless, m.byName)
	var p plan.Plan
	for _, i := range leaderless {
		if part := &c.Partitions[i]; slices.ContainsFunc(part.Replicas, func(id int32) bool { return !m.lost(part, id) }) {
			p.Unclean = append(p.Unclean, part.ID())
		} else {
			p.Shortfalls = append(p.Shortfalls, undone(part.ID(), plan.CauseOutOfSync, fmt.Sprintf("has no live replica; start one of brokers %v", part.Replicas)))
		}
	}
	return p.For(c), nil
}
