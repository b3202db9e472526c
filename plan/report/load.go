package report

import (
	"cmp"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/kmove/kmove/plan"
)

// loads compares two states of a cluster.
type loads struct {
	Brokers, Racks []holder
	// Measures holds those that the cluster has figures for.
	Measures []measure
}

// holder is a broker or a rack.
type holder struct {
	Name, Rack string
	// Note is what is special about a broker, or the size of a rack.
	Note          string
	Before, After plan.Load
	// idle is set if the broker is offline or emptied, and so is not expected
	// to carry its share.
	idle bool
}

// measure is one way to weigh a load.
type measure struct {
	Name string
	Of   func(plan.Load) float64
	Show func(float64) string
	// Additive is set if a rack's figure is the sum of its brokers'.
	Additive bool
	// Usage is nil unless the measure is a [plan.Resource].
	Usage func(plan.Load) plan.Usage
}

func compare(before, after plan.Cluster) loads {
	byID := map[int32]holder{}
	for _, l := range before.Loads() {
		byID[l.Broker] = holder{Before: l}
	}
	for _, l := range after.Loads() {
		byID[l.Broker] = holder{Before: byID[l.Broker].Before, After: l}
	}
	listed := map[int32]plan.Broker{}
	for _, b := range slices.Concat(before.Brokers, after.Brokers) {
		listed[b.ID] = b
	}
	var out loads
	for _, id := range slices.Sorted(maps.Keys(byID)) {
		h := byID[id]
		b, ok := listed[id]
		h.Name, h.Rack = strconv.Itoa(int(id)), b.Rack
		switch {
		case !ok || b.Offline:
			h.Note, h.idle = "offline", true
		case h.Before.Replicas > 0 && h.After.Replicas == 0:
			h.Note, h.idle = "emptied", true
		case b.Cordoned:
			h.Note = "cordoned"
		}
		out.Brokers = append(out.Brokers, h)
	}
	out.Racks = racks(out.Brokers)
	sized := hasSizes(before) || hasSizes(after)
	for i, m := range measures() {
		if i == 0 || m.Peak(out.Brokers) > 0 && (m.Additive || sized) {
			out.Measures = append(out.Measures, m)
		}
	}
	return out
}

// measures returns the counts, a measure for each row of [plan.Resources], and
// two that follow from those.
func measures() []measure {
	all := []measure{
		{Name: "Replicas", Of: func(l plan.Load) float64 { return float64(l.Replicas) }, Show: showCount, Additive: true},
		{Name: "Leaders", Of: func(l plan.Load) float64 { return float64(l.Leaders) }, Show: showCount, Additive: true},
	}
	for d, r := range plan.Resources() {
		all = append(all, measure{
			Name: title(r), Show: r.Unit.Format, Additive: true,
			Of:    func(l plan.Load) float64 { return l.Usage[d].Load },
			Usage: func(l plan.Load) plan.Usage { return l.Usage[d] },
		})
	}
	return append(all,
		measure{Name: "Leader traffic", Of: func(l plan.Load) float64 { return l.LeaderTraffic }, Show: showRate, Additive: true},
		measure{Name: "Disk fill", Of: func(l plan.Load) float64 { return l.Fill.Value }, Show: showShare})
}

// title returns the heading of a resource.
func title(r plan.Resource) string {
	return cmp.Or(map[plan.Aim]string{plan.ByBytes: "Data", plan.ByCPU: "CPU"}[r.Aim], strings.ToUpper(r.Name[:1])+r.Name[1:])
}

// racks is nil if no broker has one.
func racks(brokers []holder) []holder {
	members := map[string][]holder{}
	for _, b := range brokers {
		members[b.Rack] = append(members[b.Rack], b)
	}
	if len(members[""]) == len(brokers) {
		return nil
	}
	// A rack's capacity leaves out its idle brokers, and is known if all the others' are.
	add := func(sum *plan.Load, l plan.Load, idle bool) {
		sum.Replicas += l.Replicas
		sum.Leaders += l.Leaders
		sum.LeaderTraffic += l.LeaderTraffic
		for d, u := range l.Usage {
			total := &sum.Usage[d]
			total.Load, total.Unknown = total.Load+u.Load, total.Unknown+u.Unknown
			if l.Replicas > 0 || !idle {
				total.Capacity = plan.Optional[float64]{Value: total.Capacity.Value + u.Capacity.Value, Known: total.Capacity.Known && u.Capacity.Known}
			}
		}
	}
	var out []holder
	for _, rack := range slices.Sorted(maps.Keys(members)) {
		h := holder{Name: rackName(rack), Note: counted(len(members[rack]), "broker")}
		for d := range h.Before.Usage {
			h.Before.Usage[d].Capacity.Known, h.After.Usage[d].Capacity.Known = true, true
		}
		for _, b := range members[rack] {
			add(&h.Before, b.Before, b.idle)
			add(&h.After, b.After, b.idle)
		}
		out = append(out, h)
	}
	return out
}

func rackName(rack string) string { return cmp.Or(name(rack), "(none)") }

// pair is a holder's figure before and after.
type pair struct {
	Before, After string
	// BeforeShare and AfterShare are the lengths of their bars, from 0 to 1.
	BeforeShare, AfterShare float64
	Same                    bool
	// BeforeUse and AfterUse give them as shares of Capacity. All three are empty
	// if that is unknown.
	BeforeUse, AfterUse, Capacity string
	// Over says that the figure ends above the capacity.
	Over bool
}

// Brief returns Before without its unit, if After has the same.
func (p pair) Brief() string {
	if space := strings.LastIndex(p.After, " "); space >= 0 {
		return strings.TrimSuffix(p.Before, p.After[space:])
	}
	return p.Before
}

// use returns a load as a share of its capacity.
func (m measure) use(l plan.Load) plan.Optional[float64] {
	if m.Usage == nil {
		return plan.Optional[float64]{}
	}
	return m.Usage(l).Utilisation()
}

// show gives a figure, and says if it leaves out replicas whose load is unknown.
func (m measure) show(l plan.Load) string {
	if m.Usage != nil && m.Usage(l).Unknown > 0 {
		return "≥ " + m.Show(m.Of(l))
	}
	return m.Show(m.Of(l))
}

// headroom is the highest use of a measure's capacity, before and after.
type headroom struct {
	Name string
	Use  pair
	// Note says which broker ends highest, and how many end over capacity.
	Note string
}

// Headroom has an entry for each measure that some broker has a capacity for.
func (l loads) Headroom() []headroom {
	var out []headroom
	for _, m := range l.Measures {
		limited := slices.DeleteFunc(slices.Clone(l.Brokers), func(h holder) bool { return !m.use(h.After).Known })
		if len(limited) == 0 {
			continue
		}
		var before, after float64
		highest, over := limited[0], 0
		for _, h := range limited {
			use := m.use(h.After).Value
			if before = max(before, m.use(h.Before).Value); use > after {
				after, highest = use, h
			}
			if use > 1 {
				over++
			}
		}
		note := "of " + m.Show(m.Usage(highest.After).Capacity.Value) + ", on broker " + highest.Name
		if over > 0 {
			note += "; " + counted(over, "broker") + " over capacity"
		}
		if unknown := len(l.Brokers) - len(limited); unknown > 0 {
			note += "; unknown for " + counted(unknown, "broker")
		}
		use := shares(before, after)
		use.Over = over > 0
		out = append(out, headroom{m.Name, use, note})
	}
	return out
}

// shares returns the pair of two fractions, with bars that are full at 1.
func shares(before, after float64) pair {
	return pair{Before: showShare(before), After: showShare(after), BeforeShare: before, AfterShare: after, Same: before == after}
}

// known is false for the fill of a broker whose capacity is unknown.
func (m measure) known(h holder) bool { return m.Additive || h.Before.Fill.Known || h.After.Fill.Known }

// Pair returns the holder's figures, with bars that are full at peak.
func (m measure) Pair(h holder, peak float64) pair {
	if !m.known(h) {
		return pair{Before: "unknown", After: "unknown", Same: true}
	}
	if !m.Additive || peak == 0 {
		peak = max(peak, 1)
	}
	p := pair{Before: m.show(h.Before), After: m.show(h.After), BeforeShare: m.Of(h.Before) / peak, AfterShare: m.Of(h.After) / peak, Same: m.same(h)}
	if before, after := m.use(h.Before), m.use(h.After); before.Known && after.Known {
		p.BeforeUse, p.AfterUse, p.Capacity = showPercent(before.Value), showPercent(after.Value), m.Show(m.Usage(h.After).Capacity.Value)
		p.Over = after.Value > 1
	}
	return p
}

// same overlooks the rounding of sums that were added up in another order.
func (m measure) same(h holder) bool {
	return math.Abs(m.Of(h.After)-m.Of(h.Before)) <= 1e-13*m.Of(h.Before)
}

// Peak returns the largest figure, before or after.
func (m measure) Peak(holders []holder) float64 {
	var peak float64
	for _, h := range holders {
		peak = max(peak, m.Of(h.Before), m.Of(h.After))
	}
	return peak
}

// Spread returns the range of the figures. An idle broker counts only while it
// holds something.
func (m measure) Spread(holders []holder) pair {
	span := func(load func(holder) plan.Load) string {
		var values []float64
		for _, h := range holders {
			if m.known(h) && (!h.idle || load(h).Replicas > 0) {
				values = append(values, m.Of(load(h)))
			}
		}
		if values == nil {
			return "none"
		}
		low, high := m.Show(slices.Min(values)), m.Show(slices.Max(values))
		if low == high {
			return low + " each"
		}
		return low + " to " + high
	}
	return pair{
		Before: span(func(h holder) plan.Load { return h.Before }),
		After:  span(func(h holder) plan.Load { return h.After }),
		Same:   !slices.ContainsFunc(holders, func(h holder) bool { return !m.same(h) }),
	}
}

// telling returns all the holders if there are at most limit, and otherwise,
// in their order, those that gain and lose most and that end highest and lowest.
func (m measure) telling(holders []holder, limit int) []holder {
	if len(holders) <= limit {
		return holders
	}
	const each = 3
	picked := map[string]bool{}
	for _, rank := range []func(holder) float64{
		func(h holder) float64 { return m.Of(h.After) - m.Of(h.Before) },
		func(h holder) float64 { return m.Of(h.After) },
	} {
		sorted := slices.SortedStableFunc(slices.Values(holders), func(a, b holder) int { return cmp.Compare(rank(a), rank(b)) })
		for _, h := range slices.Concat(sorted[:each], sorted[len(sorted)-each:]) {
			picked[h.Name] = true
		}
	}
	return slices.DeleteFunc(slices.Clone(holders), func(h holder) bool { return !picked[h.Name] })
}
