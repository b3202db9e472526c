package logdir

import (
	"cmp"
	"maps"
	"slices"

	"github.com/kmove/kmove/plan"
)

// Place returns p with a log dir for every replica that it brings to a broker
// with several, chosen so that the broker's volumes end as equally full as they
// can. Kafka itself would choose by the number of partitions, whatever their
// size. Dirs that p names already are kept, and nothing more is copied.
//
// It needs the sizes of the replicas on those brokers, and fails if one that
// arrives fits in no dir under the ceiling of p, or else of the cluster's rules.
func Place(c plan.Cluster, p plan.Plan) (plan.Plan, error) {
	if err := cmp.Or(c.Validate(), p.Check(c)); err != nil {
		return plan.Plan{}, err
	}
	hs, err := newHosts(c.After(p), p.MaxDiskFill)
	if err != nil {
		return plan.Plan{}, err
	}
	arrivals, targets := map[int32][]*move{}, map[int32][]*plan.Placement{}
	p.Changes = slices.Clone(p.Changes)
	for i := range p.Changes {
		ch := &p.Changes[i]
		ch.To.Dirs = slices.Clone(ch.To.Dirs)
		for _, id := range ch.Added() {
			// A replica that has arrived since p was made has a dir by now.
			if h := hs.byID[id]; h != nil && len(h.LogDirs) > 1 {
				if m := h.replica(hs.partition(ch.ID())); m.from == "" {
					arrivals[id], targets[id] = append(arrivals[id], &m), append(targets[id], &ch.To)
				}
			}
		}
	}
	var errs []error
	for _, id := range slices.Sorted(maps.Keys(arrivals)) {
		if err := hs.byID[id].measured(); err != nil {
			errs = append(errs, err)
			continue
		}
		hs.byID[id].pack(arrivals[id], hs.ceiling)
		for i, m := range arrivals[id] {
			if m.to == "" {
				errs = append(errs, &plan.PartitionError{Partition: m.partition.ID(), Err: brokerError(id,
					"%w: no log dir that may receive has room for %v under the ceiling of %.4g%%; balance its disks first, raise the ceiling, or bar the broker",
					plan.ErrImpossible, m.partition.Size.Value, 100*cmp.Or(hs.ceiling, 1))})
			}
			to := targets[id][i]
			if len(to.Dirs) == 0 {
				to.Dirs = make([]string, len(to.Replicas))
			}
			to.Dirs[slices.Index(to.Replicas, id)] = m.to
		}
	}
	if err := first(errs); err != nil {
		return plan.Plan{}, err
	}
	return p.For(c), nil
}
