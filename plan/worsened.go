package plan

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"github.com/kmove/kmove/internal/rules"
)

// warnings returns what p makes worse on c, after the warnings that only its
// planner could know.
func (p Plan) warnings(c Cluster) []Warning {
	out := slices.DeleteFunc(slices.Clone(p.Warnings), func(w Warning) bool { return w.Kind != WarnMissingData && w.Kind != WarnLeftOut })
	if len(p.Changes)+len(p.Unclean)+len(p.Drained) > 0 {
		book := c.book(rules.Options{})
		out = slices.Concat(out, p.partitionWarnings(c, book), p.diskWarnings(c, book), p.capacityWarnings(c), p.leftoverWarnings(c))
	}
	return joinWarnings(out)
}

// joinWarnings lists each warning once.
func joinWarnings(lists ...[]Warning) []Warning {
	var out []Warning
	said := map[string]bool{}
	for _, w := range slices.Concat(lists...) {
		if !said[w.Detail] {
			out, said[w.Detail] = append(out, w), true
		}
	}
	return out
}

// partitionWarnings returns one warning for each topic and each way in which its
// partitions get worse.
func (p Plan) partitionWarnings(c Cluster, book *rules.Book) []Warning {
	type key struct {
		kind  WarningKind
		topic string
	}
	var out []Warning
	at := map[key]int{}
	add := func(kind WarningKind, ch *Change, effect func() string) {
		i, ok := at[key{kind, ch.Topic}]
		if !ok {
			i, at[key{kind, ch.Topic}] = len(out), len(out)
			out = append(out, Warning{Kind: kind, Topic: ch.Topic, Detail: effect()})
		}
		out[i].Partitions = append(out[i].Partitions, ch.Partition)
	}
	for i, where := range p.locate(c) {
		ch := &p.Changes[i]
		from, to := ch.From.Replicas, ch.To.Replicas
		if where < 0 || slices.Equal(from, to) {
			continue
		}
		if rack, lost := book.SpreadLost(from, to); lost {
			add(WarnRackSpread, ch, func() string {
				return fmt.Sprintf("would be spread over racks less evenly, so that losing rack %q takes more replicas; move them again once another rack has a broker to spare", rack)
			})
		}
		if book.Policy(ch.Topic).Unheeded {
			add(WarnConstraints, ch, func() string {
				return "would change without regard to the topic's observers and placement constraints; check the new replicas against them"
			})
		}
		part := &c.Partitions[where]
		// A file that lists neither brokers nor ISRs is no evidence of a dead broker.
		keptOffline := func(id int32) bool {
			return ch.From.Has(id) && part.lost(book, id) && (book.Listed(id) || !part.InSync(id))
		}
		if j := slices.IndexFunc(to, keptOffline); j >= 0 && !sameSet(from, to) {
			add(WarnDegraded, ch, func() string {
				return fmt.Sprintf("would keep an offline replica, as on broker %d, and some controllers do not end the move until it is back; replace that replica too", to[j])
			})
		}
	}
	for i, w := range out {
		out[i].Detail = partitionsText(w.Topic, w.Partitions) + " " + w.Detail
	}
	return out
}

func (p Plan) diskWarnings(c Cluster, book *rules.Book) []Warning {
	if !c.hasDiskSizes() {
		return nil
	}
	c.countReplicas(book)
	var out []Warning
	ceiling := cmp.Or(p.MaxDiskFill, c.Rules.MaxDiskFill, DefaultDiskFill)
	uses := p.diskUse(c, book, ceiling)
	for _, id := range slices.Sorted(maps.Keys(uses)) {
		use := uses[id]
		for _, size := range use.stranded {
			use.after.Add(use.after.Roomiest(), size)
		}
		before := book.Disks(id).Usage()
		for i, after := range use.after.Usage() {
			if after.Used > before[i].Used && after.Fill() > ceiling {
				out = append(out, Warning{Kind: WarnDiskFill, Broker: Known(id), Dir: after.Dir, Detail: fmt.Sprintf(
					"broker %d would have %s %.1f%% full, above the ceiling of %.4g%%; add disks or brokers", id, after.Dir, 100*after.Fill(), 100*ceiling)})
			}
		}
		if use.unsized && use.after.Sized() {
			out = append(out, Warning{Kind: WarnMissingData, Broker: Known(id), Detail: fmt.Sprintf(
				"broker %d receives replicas of unknown size, which may not fit on its disks", id)})
		}
	}
	return out
}

func (p Plan) capacityWarnings(c Cluster) []Warning {
	if !slices.ContainsFunc(c.WithRulesApplied().Brokers, func(b Broker) bool { return b.Limits != Limits{} }) {
		return nil
	}
	before := map[int32]Load{}
	for _, l := range c.Loads() {
		before[l.Broker] = l
	}
	var out []Warning
	for _, l := range c.After(p).Loads() {
		for _, r := range Resources() {
			if use := l.Of(r.Aim); r.Aim != ByBytes && use.overCapacity() && use.Load > before[l.Broker].Of(r.Aim).Load*(1+rounding) {
				out = append(out, Warning{Kind: WarnCapacity, Broker: Known(l.Broker), Detail: fmt.Sprintf(
					"broker %d would carry %s of %v, above its capacity of %s", l.Broker, r.Unit.Format(use.Load), r.Aim, r.Unit.Format(use.Capacity.Value))})
			}
		}
	}
	return out
}

// rounding is the share by which sums of the same loads may differ.
const rounding = 1e-9

func (u Usage) overCapacity() bool { return u.Capacity.Known && u.Load > u.Capacity.Value*(1+rounding) }

// leftoverWarnings names the brokers that p empties of all the replicas that c
// lists, and that still hold data.
func (p Plan) leftoverWarnings(c Cluster) []Warning {
	if len(c.Hidden)+len(c.Strays) == 0 {
		return nil
	}
	emptied := map[int32]bool{}
	for i := range p.Changes {
		for _, id := range p.Changes[i].Removed() {
			emptied[id] = true
		}
	}
	for _, l := range c.After(p).Loads() {
		emptied[l.Broker] = l.Replicas == 0 && (emptied[l.Broker] || slices.Contains(p.Drained, l.Broker))
	}
	hidden, strays := map[int32][]PartitionID{}, map[int32][]PartitionID{}
	for _, h := range c.Hidden {
		hidden[h.Broker] = append(hidden[h.Broker], h.Partition)
	}
	for _, s := range c.Strays {
		strays[s.Broker] = append(strays[s.Broker], s.Partition)
	}
	var out []Warning
	for _, id := range slices.Sorted(maps.Keys(emptied)) {
		warn := func(left []PartitionID, noun, rest string) {
			if emptied[id] && len(left) > 0 {
				out = append(out, Warning{Kind: WarnNotEmpty, Broker: Known(id), Detail: fmt.Sprintf(
					"broker %d would not be empty: it keeps %s, such as %v, %s", id, plural(len(left), noun), slices.MinFunc(left, PartitionID.Compare), rest)})
			}
		}
		warn(hidden[id], "replica", "of topics that the snapshot does not list")
		warn(strays[id], "stray log", "that no partition uses and no plan deletes")
	}
	return out
}
