package balance

import (
	"cmp"
	"math"
	"slices"
)

// sortedBy returns the partitions by a rising key. A negative key counts as zero.
func sortedBy(partitions []int32, key func(p int32) float64) []int32 {
	// Floats from zero up sort as their bits do, and plain integers sort fastest.
	rough := make([]uint64, len(partitions))
	for i, p := range partitions {
		rough[i] = uint64(math.Float32bits(float32(max(0, key(p)))))<<32 | uint64(p)
	}
	slices.Sort(rough)
	order := make([]int32, len(rough))
	for i, first := 0, 0; i < len(rough); i++ {
		if order[i] = int32(uint32(rough[i])); i+1 == len(rough) || rough[i+1]>>32 != rough[i]>>32 {
			slices.SortFunc(order[first:i+1], func(p, q int32) int { return cmp.Compare(key(p), key(q)) })
			first = i + 1
		}
	}
	return order
}

// placed is a replica, and the broker that it was on when it was listed.
type placed struct{ p, broker int32 }

// sortTries is how many brokers a copy tries while sorting, and how many partners
// on each. It keeps a topic that spans hundreds of brokers from taking quadratic time.
const sortTries = 16

// sortCopies puts the copies that spreading topics forces in order of size, which
// random swaps would take dozens of sweeps to do. Of a topic's replicas on a
// broker, the smallest leave. The largest copies then go to the brokers that lack
// bytes, where they are of use, and the smallest to the others.
func (s *search) sortCopies(pl *pool) {
	x := sorter{search: s, pl: pl, partners: make([][]int32, len(s.Brokers)), holders: make([][]int32, len(s.members))}
	s.enlist(pl, pl.items)
	for _, topic := range pl.blocks {
		items := sortedBy(topic, s.unit)
		x.moveSmallest(items)
		x.route(items)
	}
}

// sorter exchanges the copies of one topic for smaller ones. Its methods take the
// topic's partitions by rising size.
type sorter struct {
	*search
	pl *pool
	// partners lists partitions by broker, and holders lists by group the brokers
	// that have any. turn goes round those.
	partners, holders [][]int32
	turn              int
	// others lists the copies that are not partners.
	others []placed
}

// list divides the replicas of the partitions into partners and other copies.
func (x *sorter) list(items []int32, partner func(b int32, copied bool) bool) {
	for g, brokers := range x.holders {
		for _, b := range brokers {
			x.partners[b] = x.partners[b][:0]
		}
		x.holders[g] = brokers[:0]
	}
	x.others = x.others[:0]
	for _, p := range items {
		for _, b := range x.now.Of(p) {
			switch copied := x.isCopy(p, b); {
			case x.poolOf[b] != x.pl:
			case partner(b, copied):
				if x.partners[b] = append(x.partners[b], p); len(x.partners[b]) == 1 {
					x.holders[x.groupOf[b]] = append(x.holders[x.groupOf[b]], b)
				}
			case copied:
				x.others = append(x.others, placed{p, b})
			}
		}
	}
}

// moveSmallest sends each copy home, if a smaller replica can leave in its place.
// It ignores the bands, which are cheaper to restore afterwards.
func (x *sorter) moveSmallest(items []int32) {
	x.list(items, func(_ int32, copied bool) bool { return !copied })
	for _, c := range slices.Backward(x.others) {
		for _, home := range x.home.Of(c.p) {
			if x.exchange(c, home) {
				break
			}
		}
	}
}

// route exchanges the copies on brokers that lack no bytes for smaller copies on
// brokers that do.
func (x *sorter) route(items []int32) {
	x.list(items, func(b int32, copied bool) bool { return copied && x.beyond(b, 0) < 0 })
	for _, c := range slices.Backward(x.others) {
		holders := x.holders[x.groupOf[c.broker]]
		for range min(len(holders), sortTries) {
			x.turn++
			if b := holders[x.turn%len(holders)]; x.beyond(b, 0) < 0 && x.exchange(c, b) {
				break
			}
		}
	}
}

// exchange swaps a copy with the smallest partner on broker b that will do.
func (x *sorter) exchange(c placed, b int32) bool {
	p, a, list := c.p, c.broker, x.partners[b]
	for i, q := range list[:min(len(list), sortTries)] {
		if x.Size[q] >= x.Size[p] || !x.legal(p, a, b) {
			break
		}
		first, _, may := x.carry(p, a, b)
		if second, _, also := x.carry(q, b, a); may && also && x.legal(q, b, a) && x.hasRoom(b, x.Size[p]-x.Size[q]) {
			x.apply(first)
			x.apply(second)
			copy(list[1:], list[:i])
			x.partners[b] = list[1:]
			return true
		}
	}
	return false
}
