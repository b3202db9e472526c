package flow

import (
	"cmp"
	"slices"
)

// level makes the counts as even as they can be, with the fewest moves.
//
// It tries to bring all brokers to their shares. Where an excess has no way out,
// the brokers that it can reach hold the least that they can between them, and
// more than the others. Every most even answer agrees on that, so the two sets
// become bands of their own, and each is levelled in turn. Neither set is
// empty, since a search ends at a deficit and so never sets one aside.
func (n *network) level() {
	n.hangOnBrokers()
	if len(n.ranked) > 0 && n.aims.Count {
		n.levelBand(0, int32(len(n.ranked)))
	}
}

func (n *network) levelBand(first, end int32) {
	n.makeBand(first, end)
	members, pace := n.members(first), n.newPace()
	for _, b := range members {
		for n.band[b] == first && n.nodes[b].excess > 0 {
			if n.push(b) {
				n.raiseStuck(members)
				n.relayIfDue(&pace)
				continue
			}
			for _, v := range n.reached {
				if n.isBroker(v) {
					n.band[v] = none
				}
			}
		}
	}
	slices.SortStableFunc(members, func(a, b int32) int { return cmp.Compare(n.band[b], n.band[a]) })
	if stuck := slices.IndexFunc(members, func(b int32) bool { return n.band[b] == none }); stuck >= 0 {
		n.levelBand(first, first+int32(stuck))
		n.levelBand(first+int32(stuck), end)
	}
}

// raiseStuck lets the members that are set aside keep pace with the last search.
// Others may join them later, and must not find them cheaper than they are.
func (n *network) raiseStuck(members []int32) {
	for i := 0; n.depth > 0 && i < len(members); i++ {
		if b := members[i]; n.band[b] == none {
			n.nodes[b].price += n.depth
		}
	}
}

// makeBand makes a band of a run of ranked, and asks each of its brokers for an
// even share of their load. The dearest round their shares up, as the prices require.
func (n *network) makeBand(first, end int32) {
	members := n.ranked[first:end]
	load := func(b int32) int32 { return n.nodes[b].flow + n.nodes[b].excess }
	var total int64
	for _, b := range members {
		total += int64(load(b))
	}
	extra := n.costs.divide(total, members, n.limits)
	slices.SortFunc(members, func(a, b int32) int {
		return cmp.Or(cmp.Compare(n.nodes[b].price, n.nodes[a].price), cmp.Compare(load(b)-n.limits[b].Low, load(a)-n.limits[a].Low),
			cmp.Compare(n.Brokers[a].Elsewhere, n.Brokers[b].Elsewhere), cmp.Compare(a, b))
	})
	n.bandEnd[first] = end
	for _, b := range members {
		want := n.limits[b].Low
		if want < n.limits[b].High {
			if extra > 0 {
				want++
			} else if extra == 0 {
				n.nodes[n.sink(first)].price = n.nodes[b].price
			}
			extra--
		}
		n.nodes[b].flow, n.nodes[b].excess, n.band[b] = want, load(b)-want, first
	}
}
