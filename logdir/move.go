package logdir

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"github.com/kmove/kmove/internal/rules"
	"github.com/kmove/kmove/plan"
)

// MoveOptions says what [Move] should do.
type MoveOptions struct {
	// Dirs gives the path of the log dir that each replica should be in.
	Dirs map[plan.ReplicaID]string
	// MaxDiskFill is as in [plan.Options].
	MaxDiskFill float64
}

// Move returns the plan that takes the named replicas to the named dirs. One
// that is there already, or on its way, gets no change. It fails if a dir cannot
// receive, or if the sizes that are known would take it above the ceiling.
func Move(c plan.Cluster, opts MoveOptions) (plan.Plan, error) {
	hs, err := newHosts(c, opts.MaxDiskFill)
	if err != nil {
		return plan.Plan{}, err
	}
	out := plan.Plan{MaxDiskFill: hs.ceiling}
	var moves []move
	var errs []error
	for _, r := range slices.SortedFunc(maps.Keys(opts.Dirs), func(a, b plan.ReplicaID) int {
		return cmp.Or(a.Partition.Compare(b.Partition), cmp.Compare(a.Broker, b.Broker))
	}) {
		switch m, err := hs.request(r, opts.Dirs[r]); {
		case err != nil:
			errs = append(errs, &plan.PartitionError{Partition: r.Partition, Err: err})
		case m.from == m.to:
		case m.busy():
			s := shortfall(plan.CauseMoving, r.Broker, "%v is being moved already; plan again when that has ended", r.Partition)
			s.Topic, s.Partition = r.Partition.Topic, plan.Known(r.Partition.Partition)
			out.Shortfalls = append(out.Shortfalls, s)
		default:
			moves = append(moves, m)
			// Each replica that is named and known to be elsewhere must be copied.
			if m.from != "" {
				out.Bound.DiskMoves++
				out.Bound.Bytes += m.partition.Size.Value
			}
		}
	}
	if err := first(append(errs, hs.overfilled(moves)...)); err != nil {
		return plan.Plan{}, err
	}
	out.Changes = changes(moves)
	return out.For(c), nil
}

// request checks one wish of the caller's.
func (hs *hosts) request(r plan.ReplicaID, path string) (move, error) {
	p := hs.partition(r.Partition)
	if p == nil {
		return move{}, fmt.Errorf("%w: the cluster has no such partition; check the name, and that you may describe it", plan.ErrNotFound)
	}
	if !p.To().Has(r.Broker) {
		return move{}, fmt.Errorf("%w: it has no replica on broker %d, only on %v", plan.ErrNotFound, r.Broker, p.To().Replicas)
	}
	h, err := hs.named(Dir{r.Broker, path})
	if err != nil {
		return move{}, err
	}
	m := h.replica(p)
	m.to = path
	if no := cmp.Or(hs.book.MayRelist([]int32{h.ID}), hs.book.DirReceives(h.ID, path)); no.Refused() && m.from != m.to {
		return move{}, brokerError(h.ID, "%w: log dir %q is cordoned; lift the cordon, or choose another", plan.ErrImpossible, path)
	}
	return m, nil
}

// overfilled makes the moves, and returns an error for each volume that they take
// above the ceiling.
func (hs *hosts) overfilled(moves []move) []error {
	before := map[*host][]rules.Volume{}
	for _, m := range moves {
		if before[m.host] == nil {
			before[m.host] = m.host.disks.Volumes()
		}
		m.make()
	}
	var errs []error
	for _, h := range slices.SortedFunc(maps.Keys(before), func(a, b *host) int { return cmp.Compare(a.ID, b.ID) }) {
		for i, v := range h.disks.Volumes() {
			if v.Used > before[h][i].Used && h.disks.Free(v.Dir) < 0 {
				errs = append(errs, brokerError(h.ID, "%w: log dir %q would hold %v of %v, above the ceiling of %.4g%%; move less there, or raise the ceiling",
					plan.ErrImpossible, v.Dir, plan.Bytes(v.Used), plan.Bytes(v.Total), 100*cmp.Or(hs.ceiling, 1)))
			}
		}
	}
	return errs
}
