package logdir

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"github.com/kmove/kmove/internal/solver"
	"github.com/kmove/kmove/plan"
)

// EmptyOptions says what [Empty] should do.
type EmptyOptions struct {
	// Dirs lists the log dirs to empty.
	Dirs []Dir
	// Topics selects what to take out of them.
	Topics plan.Scope
	// Budget keeps the largest replicas that fit in it. Moves counts disk moves.
	Budget plan.Budget
	// MaxDiskFill is as in [plan.Options].
	MaxDiskFill float64
}

// Empty returns the plan that moves every replica out of the given dirs to the
// other dirs of its broker, filling those evenly. It copies nothing else, and
// lists as shortfalls what has to stay. Cordon a dir to keep it empty.
func Empty(c plan.Cluster, opts EmptyOptions) (plan.Plan, error) {
	hs, err := newHosts(cordon(c, opts.Dirs), opts.MaxDiskFill)
	if err != nil {
		return plan.Plan{}, err
	}
	selected, err := opts.Topics.Select(c)
	if err = cmp.Or(err, opts.Budget.Validate()); err != nil {
		return plan.Plan{}, err
	}
	emptied, err := hs.emptied(opts.Dirs)
	if err != nil {
		return plan.Plan{}, err
	}
	out := plan.Plan{MaxDiskFill: hs.ceiling}
	left := leftovers{}
	var moves []move
	hs.each(func(m move) {
		switch {
		case !slices.Contains(emptied[m.host], m.from):
		case !selected[m.partition.Topic]:
			left.add(m, plan.CauseScope)
		case m.busy():
			left.add(m, plan.CauseMoving)
		default:
			moves = append(moves, m)
			out.Bound.DiskMoves++
			out.Bound.Bytes += m.partition.Size.Value
		}
	})
	leaving := map[*host][]*move{}
	for i := range moves {
		// A replica stays on its volume if it can, where it needs no more room.
		m := &moves[i]
		if m.to = m.host.disks.DirOn(m.host.disks.VolumeOf(m.from)); m.to != "" {
			m.make()
		} else {
			leaving[m.host] = append(leaving[m.host], m)
		}
	}
	for h, its := range leaving {
		h.pack(its, hs.ceiling)
	}
	if opts.Budget != (plan.Budget{}) {
		slices.SortStableFunc(moves, func(a, b move) int { return cmp.Compare(b.size(), a.size()) })
	}
	budget := limits(opts.Budget)
	moves = slices.DeleteFunc(moves, func(m move) bool {
		switch size := m.size(); {
		case m.to == "":
			left.add(m, plan.CauseDiskFull)
		case size > budget.Bytes || budget.Moves == 0:
			left.add(m, plan.CauseBudget)
		default:
			budget.Bytes, budget.Moves = budget.Bytes-size, budget.Moves-1
			return false
		}
		return true
	})
	if len(moves) < out.Bound.DiskMoves {
		out.Bound = plan.Cost{} // it is that of emptying the dirs
	}
	out.Changes, out.Shortfalls = changes(moves), append(left.shortfalls(), hidden(c, opts.Dirs)...)
	return out.For(c), nil
}

// limits returns a budget as it applies to disk moves, which change no leader.
func limits(b plan.Budget) solver.Spending {
	limit := solver.Spending{Bytes: int64(b.Bytes.Or(solver.NoLimit)), Moves: solver.NoLimit, Leaders: solver.NoLimit}
	if b.Moves.Known {
		limit.Moves = int64(b.Moves.Value)
	}
	return limit
}

// cordon returns c with the given dirs cordoned, so that they receive nothing.
func cordon(c plan.Cluster, dirs []Dir) plan.Cluster {
	c.Brokers = slices.Clone(c.Brokers)
	for i := range c.Brokers {
		b := &c.Brokers[i]
		b.LogDirs = slices.Clone(b.LogDirs)
		for j, d := range b.LogDirs {
			b.LogDirs[j].Cordoned = d.Cordoned || b.Cordoned || slices.Contains(dirs, Dir{b.ID, d.Path})
		}
	}
	return c
}

// emptied checks the dirs to empty, and returns their paths by broker.
func (hs *hosts) emptied(names []Dir) (map[*host][]string, error) {
	if len(names) == 0 {
		return nil, fmt.Errorf("%w: no log dir to empty is named", plan.ErrInvalid)
	}
	paths := map[*host][]string{}
	var errs []error
	for _, name := range names {
		h, err := hs.named(name)
		switch {
		case err != nil:
			errs = append(errs, err)
			continue
		case paths[h] != nil:
		case !h.disks.Open():
			errs = append(errs, brokerError(h.ID, "%w: it has no other log dir that may receive; drain the broker instead", plan.ErrImpossible))
		default:
			errs = append(errs, h.mapped())
		}
		paths[h] = append(paths[h], name.Path)
	}
	return paths, first(errs)
}

// leftovers holds the replicas that stay in a dir, by the reason why.
type leftovers map[reason][]*plan.Partition

type reason struct {
	Dir
	cause plan.Cause
}

func (l leftovers) add(m move, cause plan.Cause) {
	key := reason{Dir{m.host.ID, m.from}, cause}
	l[key] = append(l[key], m.partition)
}

func (l leftovers) shortfalls() []plan.Shortfall {
	why := map[plan.Cause]string{
		plan.CauseScope:    "out of scope",
		plan.CauseMoving:   "in mid-move; plan again when that has ended",
		plan.CauseDiskFull: "too large for the room in the other dirs; raise the ceiling, or move replicas to other brokers",
		plan.CauseBudget:   "beyond the budget; plan again afterwards",
	}
	var out []plan.Shortfall
	for _, key := range slices.SortedFunc(maps.Keys(l), func(a, b reason) int {
		return cmp.Or(cmp.Compare(a.Broker, b.Broker), cmp.Compare(a.Path, b.Path), cmp.Compare(a.cause, b.cause))
	}) {
		var bytes plan.Bytes
		for _, p := range l[key] {
			bytes += p.Size.Value
		}
		out = append(out, shortfall(key.cause, key.Broker, "%s keeps %v in %d of its replicas, such as %v: %s",
			key.Path, bytes, len(l[key]), l[key][0].ID(), why[key.cause]))
	}
	return out
}

// hidden warns of replicas that may be in the dirs and cannot be seen.
func hidden(c plan.Cluster, dirs []Dir) []plan.Shortfall {
	var out []plan.Shortfall
	for _, in := range dirs {
		if i := slices.IndexFunc(c.Hidden, func(r plan.ReplicaID) bool { return r.Broker == in.Broker }); i >= 0 {
			out = append(out, shortfall(plan.CauseHidden, in.Broker, "%s may keep replicas of topics that you may not describe, such as %v",
				in.Path, c.Hidden[i].Partition))
		}
	}
	return out
}
