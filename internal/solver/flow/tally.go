package flow

import "github.com/kmove/kmove/internal/solver"

// tally counts each topic's entries of a layout per broker, when first asked.
type tally struct {
	*solver.Model
	layout solver.Layout
	starts []int32
	shares solver.TopicShares
	tables []table
}

func newTally(m *solver.Model, l solver.Layout) *tally {
	starts := m.TopicStarts()
	return &tally{m, l, starts, m.TopicShares(l), make([]table, m.Topics())}
}

// of returns the counts for the topic of partition p.
func (y *tally) of(p int32) *table {
	t := y.Topic[p]
	if y.tables[t].rows == nil {
		brokers := y.layout.Span(y.starts[t], y.starts[t+1])
		y.tables[t] = newTable(min(len(brokers), len(y.Brokers)))
		for _, b := range brokers {
			y.tables[t].add(b, 1)
		}
	}
	return &y.tables[t]
}

// gain returns what moving an entry of p does for the spread of its topic.
func (y *tally) gain(p, from, to int32) int64 {
	counts, shares := y.of(p), y.shares.Of(y.Topic[p])
	return shares[from].TopicCost(counts.get(from)) - shares[to].TopicCost(counts.get(to)+1)
}

// move changes entry s of the layout, which belongs to p.
func (y *tally) move(p, s, to int32) {
	if counts := &y.tables[y.Topic[p]]; counts.rows != nil {
		counts.add(y.layout.At[s], -1)
		counts.add(to, 1)
	}
	y.layout.At[s] = to
}

// table maps brokers to numbers, with zero for those that it lacks. Its size
// follows its content, since most topics touch few of a large cluster's brokers.
type table struct {
	rows []row // open addressing; a power of two
	used int
}

type row struct{ key, value int32 } // key is the broker plus one

func newTable(entries int) table {
	size := 4
	for size*3 < entries*4+4 {
		size *= 2
	}
	return table{rows: make([]row, size)}
}

func (t *table) find(b int32) *row {
	for i, mask := int(b), len(t.rows)-1; ; i++ {
		if r := &t.rows[i&mask]; r.key == b+1 || r.key == 0 {
			return r
		}
	}
}

func (t *table) get(b int32) int32 { return t.find(b).value }

func (t *table) add(b, delta int32) {
	r := t.find(b)
	r.value += delta
	if r.key != 0 {
		return
	}
	r.key = b + 1
	if t.used++; t.used*8 > len(t.rows)*7 || t.used == len(t.rows) {
		old := t.rows
		t.rows = make([]row, 2*len(old))
		for _, r := range old {
			if r.key != 0 {
				*t.find(r.key - 1) = r
			}
		}
	}
}
