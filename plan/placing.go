package plan

import (
	"cmp"
	"slices"

	"github.com/kmove/kmove/internal/rules"
	"github.com/kmove/kmove/internal/solver"
)

// placing is a layout in the making, in which every new replica has room on one disk.
type placing struct {
	m      *model
	layout solver.Layout
	disks  []*rules.Disks // by broker
	// pending marks the partitions that have yet to be placed, and left counts them.
	pending []bool
	left    int
	// dirs holds the log dir that each new replica was counted in, where its
	// broker has several.
	dirs map[arrival]string
}

type arrival struct{ partition, broker int32 }

// proposal is a new replica list for a pending partition.
type proposal struct {
	partition int32
	to        []int32
	// halfway says that the partition stays pending.
	halfway bool
}

func (m *model) newPlacing(needs func(p int32) bool) *placing {
	pl := &placing{m: m, layout: m.Home, pending: make([]bool, len(m.Fixed)), dirs: map[arrival]string{}}
	for _, b := range m.brokers {
		pl.disks = append(pl.disks, m.book.Disks(b.ID).Under(m.ceiling()))
	}
	for p, fixed := range m.Fixed {
		if !fixed && needs(int32(p)) {
			pl.pending[p] = true
			pl.left++
		}
	}
	return pl
}

func (pl *placing) setCeiling(ceiling float64) {
	for b, d := range pl.disks {
		pl.disks[b] = d.Under(ceiling)
	}
}

// brokersWithRoom returns the solver's brokers with the room that they have now.
func (pl *placing) brokersWithRoom() []solver.Broker {
	brokers := slices.Clone(pl.m.Brokers)
	for b, d := range pl.disks {
		brokers[b].Room, brokers[b].Largest = d.Room()
	}
	return brokers
}

// accept takes the proposals whose new replicas all fit, and returns their
// number. The room that they leave counts only for later calls, since a replica
// is deleted only once its copy is complete.
func (pl *placing) accept(proposals []proposal) int {
	m := pl.m
	proposals = pl.pack(proposals)
	if len(proposals) == 0 {
		return 0
	}
	next, rest := solver.NewLayout(pl.layout.Len(), len(pl.layout.At)+len(proposals)), proposals
	for p := range int32(pl.layout.Len()) {
		list := pl.layout.Of(p)
		if len(rest) > 0 && rest[0].partition == p {
			for _, b := range list {
				if !slices.Contains(rest[0].to, b) {
					pl.disks[b].Remove(m.partition(p).finalDir(m.brokers[b].ID), m.Size[p])
				}
			}
			if !rest[0].halfway {
				pl.pending[p] = false
				pl.left--
			}
			list, rest = rest[0].to, rest[1:]
		}
		next.At = append(next.At, list...)
		next.End()
	}
	pl.layout = m.Arrange(next)
	return len(proposals)
}

// pack puts the proposals' new replicas on disks, and returns the proposals for
// which they all fit.
func (pl *placing) pack(proposals []proposal) []proposal {
	m := pl.m
	arriving := make([][]int32, len(pl.disks))
	for _, pr := range proposals {
		for _, b := range pr.to {
			if pl.disks[b].Sized() && !slices.Contains(pl.layout.Of(pr.partition), b) {
				arriving[b] = append(arriving[b], pr.partition)
			}
		}
	}
	dirs, refused := make([][]string, len(pl.disks)), map[int32]bool{}
	for b, partitions := range arriving {
		var stranded []int
		dirs[b], stranded = pl.disks[b].Pack(m.sizes(partitions))
		for _, i := range stranded {
			refused[partitions[i]] = true
		}
	}
	for b, partitions := range arriving {
		for i, p := range partitions {
			switch dir := dirs[b][i]; {
			case dir != "" && refused[p]:
				pl.disks[b].Remove(dir, m.Size[p])
			case dir != "" && len(m.brokers[b].LogDirs) > 1:
				pl.dirs[arrival{p, int32(b)}] = dir
			}
		}
	}
	return slices.DeleteFunc(proposals, func(pr proposal) bool { return refused[pr.partition] })
}

func (m *model) sizes(partitions []int32) []int64 {
	sizes := make([]int64, len(partitions))
	for i, p := range partitions {
		sizes[i] = m.Size[p]
	}
	return sizes
}

// start begins the plan. It explains each partition that needs to change and
// does not, and bounds the copying by what the others cannot keep.
func (pl *placing) start(needs func(p int32) bool) Plan {
	m := pl.m
	p := Plan{Shortfalls: m.unmoved(needs)}
	for part := range int32(pl.layout.Len()) {
		home, to := m.Home.Of(part), pl.layout.Of(part)
		switch {
		case pl.pending[part]:
			p.Shortfalls = append(p.Shortfalls, m.doesNotFit(part))
		case !slices.Equal(home, to):
			copies := m.leastCopies(part, len(to))
			p.Bound.Moves += copies
			p.Bound.Bytes += Bytes(copies) * Bytes(m.Size[part])
			p.Bound.LeaderChanges += oneIf(m.goes(part, home[0]) && m.partition(part).CurrentLeader() == m.brokers[home[0]].ID)
		}
	}
	return p
}

// leastCopies returns the fewest new replicas that give p the wanted number.
func (m *model) leastCopies(p int32, want int) int {
	policy, leads := m.policy(p), !m.repair
	var kept []int32
	for _, b := range m.Home.Of(p) {
		if id := m.brokers[b].ID; !m.goes(p, b) {
			leads = leads || !policy.MayLead(id).Refused()
			if !m.repair || !policy.Surplus(kept, id) {
				kept = append(kept, id)
			}
		}
	}
	return max(want-len(kept), oneIf(!leads))
}

// evenLeaders evens out preferred leaders by reordering only the chosen partitions.
func (pl *placing) evenLeaders(p *Plan, chosen func(p int32) bool) {
	pl.layout = pl.layout.Clone()
	fixed := make([]bool, pl.layout.Len())
	for part := range int32(pl.layout.Len()) {
		fixed[part] = !chosen(part)
	}
	pl.m.evenLeaders(p, pl.layout, fixed, Optional[int]{})
}

// changes reports whether p has a new replica list.
func (pl *placing) changes(p int32) bool { return !slices.Equal(pl.layout.Of(p), pl.m.Home.Of(p)) }

// needsLeader reports whether p changes, and its first replica leaves or may not lead.
func (pl *placing) needsLeader(p int32) bool {
	return pl.changes(p) && (pl.layout.Of(p)[0] != pl.m.Home.Of(p)[0] || pl.m.misled(p))
}

// finish completes p with the changes, and chooses the log dirs of their new
// replicas. Packing a broker's arrivals all at once fills its disks the most
// evenly. Where they do not fit that way, they go as they were first packed.
func (pl *placing) finish(p Plan, why func(p int32) Reason) Plan {
	m := pl.m
	p = m.finish(p, pl.layout, why)
	if !m.choosesDirs() {
		return p
	}
	uses := p.diskUse(m.cluster, m.book, cmp.Or(m.ceiling(), DefaultDiskFill))
	first := map[ReplicaID]string{}
	for to, dir := range pl.dirs {
		first[ReplicaID{m.partition(to.partition).ID(), m.brokers[to.broker].ID}] = dir
	}
	for id, use := range uses {
		for i := 0; len(use.stranded) > 0 && i < len(use.dirs); i++ {
			use.dirs[i] = first[ReplicaID{p.Changes[use.changes[i]].ID(), id}]
		}
	}
	if p.nameDirs(uses) {
		p = p.For(m.cluster)
	}
	return p
}

// choosesDirs reports whether any broker has several log dirs.
func (m *model) choosesDirs() bool {
	return slices.ContainsFunc(m.brokers, func(b Broker) bool { return len(b.LogDirs) > 1 })
}
