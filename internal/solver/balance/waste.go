package balance

import (
	"slices"

	"github.com/kmove/kmove/internal/solver"
)

// waste bounds what a group must copy to its brokers that are not short of
// load. Such a copy brings no short broker nearer to its band.
//
// The other brokers must receive replicas of a topic to fill the gaps where they
// hold less than their share, and to take the overflow that the short ones
// have no place for. A copy meets either need only if its source can spare it,
// since it otherwise leaves as much to do. So each need is priced by the
// cheapest replicas that can be spared, and a topic pays for the dearer need.
type waste struct {
	// least is the sum of what the topics pay.
	least float64
	// owed is how many replicas must overflow in all for the counts to come out
	// even, beyond those paid for. further is what each would add to least.
	owed    int
	further []float64
}

func (w *waste) price() float64 {
	sum := w.least
	if w.owed > 0 {
		slices.Sort(w.further)
		for _, price := range w.further[:min(w.owed, len(w.further))] {
			sum += price
		}
	}
	return sum
}

// cell is one topic on one broker.
type cell struct {
	home, start int32
	// gone counts those at home that are already counted as leaving.
	gone int32
	// overflow and spare count the replicas above the most and the least that
	// the broker may end with.
	overflow, spare int32
}

// column is one topic on one group.
type column struct {
	span
	seen int // brokers that have a cell
	// gaps and overflow count the replicas that the other brokers must receive.
	gaps, overflow int32
	// credit is what has been paid for gaps, and not yet set against overflow.
	credit float64
}

// census works through the topics, one at a time.
type census struct {
	*forcing
	cells   []cell
	columns []column
	touched []int32 // the brokers that have a cell
	surplus []int32
	shortIn []int32 // the number of short brokers, by group
}

func (f *forcing) byTopics() {
	c := census{
		forcing: f, cells: make([]cell, len(f.Brokers)), columns: make([]column, len(f.members)),
		surplus: make([]int32, len(f.Brokers)), shortIn: make([]int32, len(f.members)),
	}
	for _, b := range f.balanced {
		if f.short[b] {
			c.shortIn[f.groupOf[b]]++
		}
	}
	starts, sorted, all := f.TopicStarts(), make([][]int32, f.Topics()), make([]int32, f.Home.Len())
	for topic := range sorted {
		sorted[topic] = all[starts[topic]:starts[topic]]
	}
	for _, p := range f.cheapest {
		sorted[f.Topic[p]] = append(sorted[f.Topic[p]], p)
	}
	for topic, items := range sorted {
		closed := c.count(f.Home.Start[starts[topic]], f.Home.Start[starts[topic+1]])
		c.limit(items)
		for _, p := range items {
			f.departs(p, c.surplus)
		}
		if closed {
			c.priceWaste(items)
		}
		for _, b := range c.touched {
			g := f.groupOf[b]
			if !closed {
				f.waste[g].owed -= int(c.cells[b].start)
			}
			c.cells[b], c.surplus[b], c.columns[g] = cell{}, 0, column{}
		}
	}
}

// count fills in the topic's cells and the span of each column. It reports
// whether every replica stays in its group, as the pricing of waste assumes.
func (c *census) count(first, end int32) (closed bool) {
	c.touched, closed = c.touched[:0], true
	touch := func(b int32) *cell {
		if c.cells[b] == (cell{}) {
			c.touched = append(c.touched, b)
		}
		return &c.cells[b]
	}
	for i := first; i < end; i++ {
		from, to := c.Home.At[i], c.Start.At[i]
		touch(from).home++
		if touch(to).start++; c.gone[i] {
			c.cells[from].gone++
		}
		closed = closed && c.groupOf[from] == c.groupOf[to]
	}
	for _, b := range c.touched {
		if x := &c.Brokers[b]; x.Role.Balanced() {
			col, n := &c.columns[c.groupOf[b]], c.cells[b].start
			if col.seen++; col.seen == 1 {
				col.lo = n
			}
			col.span = span{min(col.lo, n), max(col.hi, n)}
		}
	}
	for _, b := range c.touched {
		g := c.groupOf[b]
		col := &c.columns[g]
		if col.seen < len(c.members[g]) {
			col.lo = 0
		}
		// Until its cell says otherwise, a short broker has none of the topic.
		col.overflow = -c.shortIn[g] * col.limits(0).hi
	}
	return closed
}

// limit sets each cell against the range that it must end in.
func (c *census) limit(items []int32) {
	for _, b := range c.touched {
		x, cl := &c.Brokers[b], &c.cells[b]
		if x.Role == solver.Leaving || c.short[b] {
			cl.overflow, cl.spare = cl.home, cl.home
		}
		if !x.Role.Balanced() {
			continue
		}
		col := &c.columns[c.groupOf[b]]
		limits := col.limits(cl.start)
		c.surplus[b] = cl.home - cl.gone - limits.hi
		c.arrive(items, b, limits.lo-cl.home)
		col.overflow += cl.start
		if c.short[b] {
			col.overflow += col.limits(0).hi - limits.hi
			continue
		}
		kept := min(cl.home, limits.hi)
		cl.overflow, cl.spare = cl.home-kept, cl.home-limits.lo
		col.gaps += max(0, -cl.spare)
		col.overflow -= kept
		c.waste[c.groupOf[b]].owed -= int(kept)
	}
}

func (c *census) priceWaste(items []int32) {
	each := func(visit func(cl *cell, col *column, w *waste, price float64)) {
		for _, p := range items {
			for _, b := range c.Home.Of(p) {
				g := c.groupOf[b]
				visit(&c.cells[b], &c.columns[g], &c.waste[g], c.unit(p))
			}
		}
	}
	each(func(cl *cell, col *column, w *waste, price float64) {
		if cl.spare > 0 && col.gaps > 0 {
			cl.spare--
			col.gaps--
			col.credit += price
			w.least += price
		}
	})
	each(func(cl *cell, col *column, w *waste, price float64) {
		if cl.overflow <= 0 {
			return
		}
		covered := min(price, col.credit)
		cl.overflow--
		col.credit -= covered
		if col.overflow--; col.overflow >= 0 {
			w.least += price - covered
			w.owed--
		} else {
			w.further = append(w.further, price-covered)
		}
	})
}
