package relief

import (
	"cmp"
	"slices"

	"github.com/kmove/kmove/internal/rules"
	"github.com/kmove/kmove/plan"
)

// batch describes new partitions, all alike.
type batch struct {
	count, factor int
	size          plan.Bytes
	each          demand
}

func refusedTopic(topic string, no rules.Refusal) error {
	return topicError(topic, "%w: %v", classOf(no), no)
}

// place deals out leaders to the chosen brokers, and then followers to all that
// may receive, the chosen ones first. It adds their load to the model.
func (m *model) place(topic string, n batch) ([][]int32, error) {
	policy := m.book.Policy(topic)
	switch no := cmp.Or(policy.Conflict, policy.Held, policy.MayHave(n.factor), policy.Placeable(nil, n.factor)); {
	case n.count < 1 || n.count > maxNew:
		return nil, topicError(topic, "%w: %d new partitions; Kafka creates from 1 to %d at a time", plan.ErrInvalid, n.count, maxNew)
	case n.factor < 1:
		return nil, topicError(topic, "%w: replication factor %d; give one from 1 up", plan.ErrInvalid, n.factor)
	case no.Refused():
		return nil, refusedTopic(topic, no)
	}
	d := dealer{model: m, batch: n, topic: topic, lists: make([][]int32, n.count), dirs: map[[2]int]string{}, dealt: make([]int, len(m.brokers)), pairs: map[int32][]int{}}
	leaders, followers := m.where(isChosen), m.where(m.receives)
	for slot := range n.factor {
		for i := range d.lists {
			candidates := followers
			if slot == 0 {
				candidates = leaders
			}
			if no := d.deal(i, slot, candidates); no.Refused() {
				return nil, topicError(topic, "%w: no broker that may hold a new replica has room or is suitable: %v", classOf(no), no)
			}
		}
	}
	d.evening = true
	for i := range d.lists {
		for slot := 1; slot < n.factor; slot++ {
			was := d.takeBack(i, slot)
			if d.deal(i, slot, followers).Refused() {
				d.give(i, slot, was)
			}
		}
	}
	return d.lists, nil
}

// dealer holds the state of [model.place].
type dealer struct {
	*model
	batch
	topic string
	lists [][]int32
	// dirs has the log dir that each replica counts in, by partition and broker id.
	dirs map[[2]int]string
	// dealt counts the replicas of each broker by its number, and pairs does the same
	// for the partitions of each leader.
	dealt []int
	pairs map[int32][]int
	// Followers are dealt twice. The first round spreads those of each leader, so that
	// no one broker inherits all its partitions. The second evens out the counts.
	evening bool
}

// fewer compares what two brokers would have with one more, relative to their weights.
func fewer(counts []int, a, b *broker) int {
	if a.Weight == b.Weight {
		return counts[a.number] - counts[b.number]
	}
	return cmp.Compare(float64(counts[a.number]+1)*b.Weight.Or(1), float64(counts[b.number]+1)*a.Weight.Or(1))
}

// deal gives a partition its replica in one slot, or says why no candidate can have it.
func (d *dealer) deal(i, slot int, candidates []*broker) (why rules.Refusal) {
	list, more := d.lists[i], d.each.on(slot == 0)
	first, second := d.dealt, d.dealt
	if slot > 0 && d.evening {
		second = d.pairs[list[0]]
	} else if slot > 0 {
		first = d.pairs[list[0]]
	}
	loaded := more != load{}
	compare := func(a, b *broker) int {
		order := 0
		if loaded {
			order = falseFirst(d.exceeds(a, more).Refused(), d.exceeds(b, more).Refused())
		}
		if order == 0 && (!a.chosen || !b.chosen) {
			order = cmp.Or(falseFirst(!a.chosen, !b.chosen), cmp.Compare(a.heat(0), b.heat(0)))
		}
		if order == 0 {
			order = fewer(first, a, b)
		}
		if order == 0 {
			order = cmp.Or(fewer(second, a, b), emptier(a, b))
		}
		return order
	}
	ask := func(b *broker) rules.Refusal {
		no := d.book.MayAdd(d.topic, list, b.ID, int64(d.size))
		if slot == 0 {
			return cmp.Or(no, d.book.MayLead(d.topic, b.ID))
		}
		return no
	}
	var b *broker
	d.underCeiling(func() bool {
		b, why = choose(candidates, list, compare, ask)
		return b == nil
	})
	if b == nil {
		return why
	}
	d.give(i, slot, b)
	return rules.Refusal{}
}

func (d *dealer) give(i, slot int, b *broker) {
	d.lists[i] = slices.Insert(d.lists[i], slot, b.ID)
	d.dirs[[2]int{i, int(b.ID)}] = b.store(d.size)
	b.load = b.load.plus(1, d.each.on(slot == 0))
	d.dealt[b.number]++
	if slot > 0 {
		d.pairs[d.lists[i][0]][b.number]++
	} else if b.led += d.each.served; d.pairs[b.ID] == nil {
		d.pairs[b.ID] = make([]int, len(d.brokers))
	}
}

// takeBack undoes the giving of a follower, and returns its broker.
func (d *dealer) takeBack(i, slot int) *broker {
	b := d.byID(d.lists[i][slot])
	d.lists[i] = slices.Delete(d.lists[i], slot, slot+1)
	b.unstore(d.dirs[[2]int{i, int(b.ID)}], d.size)
	b.load = b.load.plus(-1, d.each.follower)
	d.dealt[b.number]--
	d.pairs[d.lists[i][0]][b.number]--
	return b
}
