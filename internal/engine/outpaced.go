package engine

import (
	"fmt"
	"maps"
	"slices"

	"github.com/kmove/kmove/plan"
	"github.com/kmove/kmove/throttle"
)

// outpacedBrokers returns a [plan.BrokerError] for each broker whose rate cannot
// outrun the writes to some partition that p has it copy, even with that copy
// alone in flight. Such a move never ends, and Kafka reports no error for it.
// Traffic comes from the plan, and leaders from the cluster.
func outpacedBrokers(t throttle.Throttle, c plan.Cluster, p plan.Plan) []error {
	type need struct {
		partition plan.PartitionID
		rate      throttle.Rate
		writes    float64
	}
	worst := map[int32]need{}
	for _, ch := range p.Changes {
		if ch.Traffic.Value == 0 {
			continue
		}
		partition := find(c, ch.ID())
		if partition == nil {
			continue
		}
		check := func(broker int32, rate throttle.Rate, writes float64) {
			if rate > 0 && writes >= float64(rate) && writes > worst[broker].writes {
				worst[broker] = need{ch.ID(), rate, writes}
			}
		}
		added := ch.Added()
		for _, b := range added {
			check(b, t.For(b).In, ch.Traffic.Value)
		}
		for _, b := range ch.DiskMoves() {
			check(b, t.For(b).Disk, ch.Traffic.Value)
		}
		if leader := partition.CurrentLeader(); len(added) > 0 && leader != plan.NoLeader {
			// Followers in sync are not slowed, but they spend the leader's quota.
			check(leader, t.For(leader).Out, ch.Traffic.Value*float64(len(ch.From.Replicas)-1+len(added)))
		}
	}
	var errs []error
	for _, b := range slices.Sorted(maps.Keys(worst)) {
		n := worst[b]
		errs = append(errs, &plan.BrokerError{Broker: b, Err: fmt.Errorf(
			"%w: its throttle of %v cannot outrun the writes to %v; it needs more than %v", plan.ErrImpossible, n.rate, n.partition, throttle.Rate(n.writes))})
	}
	return errs
}
