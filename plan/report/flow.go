package report

import (
	"cmp"
	"maps"
	"slices"
	"strconv"

	"github.com/kmove/kmove/plan"
)

// flows says who sends how much to whom. A new replica fetches from the
// partition's leader, whichever replica it replaces.
type flows struct {
	// Brokers and Racks are sorted, the largest first.
	Brokers []flow[int32]
	Racks   []flow[string]
	// Total is all that is sent, and CrossRack the part that leaves its rack.
	Total, CrossRack amount
	// bySize is set if amounts are compared by bytes and not by replicas.
	bySize bool
}

type flow[T int32 | string] struct {
	From, To T
	amount
}

type amount struct {
	Replicas int
	Bytes    plan.Bytes
}

func (a amount) plus(b amount) amount { return amount{a.Replicas + b.Replicas, a.Bytes + b.Bytes} }

func (f flows) weight(a amount) float64 {
	if f.bySize {
		return float64(a.Bytes)
	}
	return float64(a.Replicas)
}

// Show gives an amount in full.
func (f flows) Show(a amount) string {
	if f.bySize {
		return a.Bytes.String() + " in " + counted(a.Replicas, "replica")
	}
	return counted(a.Replicas, "replica")
}

// Brief gives an amount in the unit that it is compared by.
func (f flows) Brief(a amount) string {
	if f.bySize {
		return a.Bytes.String()
	}
	return showCount(float64(a.Replicas))
}

// crossing returns the part of the copying that leaves its rack, which clouds charge for.
func (f flows) crossing() cost {
	c := cost{Name: "across racks", Value: counted(f.CrossRack.Replicas, "replica")}
	if f.bySize {
		c.Value = f.CrossRack.Bytes.String()
	}
	c.Verdict = showPercent(f.weight(f.CrossRack)/f.weight(f.Total)) + " of what brokers send"
	return c
}

func trace(c plan.Cluster, p plan.Plan, unsized bool) flows {
	// Elections of last resort come before the moves that need their leaders.
	c = c.After(plan.Plan{Unclean: p.Unclean})
	changes := make(map[plan.PartitionID]*plan.Change, len(p.Changes))
	for i := range p.Changes {
		changes[p.Changes[i].ID()] = &p.Changes[i]
	}
	rack := map[int32]string{}
	for _, b := range c.Brokers {
		rack[b.ID] = b.Rack
	}
	var f flows
	byBroker, byRack := map[[2]int32]amount{}, map[[2]string]amount{}
	for i := range c.Partitions {
		ch := changes[c.Partitions[i].ID()]
		if ch == nil {
			continue
		}
		from, one := c.Partitions[i].CurrentLeader(), amount{1, ch.Size.Value}
		for _, to := range ch.Added() {
			byBroker[[2]int32{from, to}] = byBroker[[2]int32{from, to}].plus(one)
			f.Total = f.Total.plus(one)
			if racks := [2]string{rack[from], rack[to]}; racks[0] != "" && racks[1] != "" {
				if byRack[racks] = byRack[racks].plus(one); racks[0] != racks[1] {
					f.CrossRack = f.CrossRack.plus(one)
				}
			}
		}
	}
	f.bySize = !unsized && f.Total.Bytes > 0
	f.Brokers, f.Racks = largestFirst(byBroker, f.weight), largestFirst(byRack, f.weight)
	return f
}

func largestFirst[T int32 | string](sums map[[2]T]amount, weight func(amount) float64) []flow[T] {
	var out []flow[T]
	for ends, a := range sums {
		out = append(out, flow[T]{ends[0], ends[1], a})
	}
	slices.SortFunc(out, func(a, b flow[T]) int {
		return cmp.Or(cmp.Compare(weight(b.amount), weight(a.amount)), cmp.Compare(a.From, b.From), cmp.Compare(a.To, b.To))
	})
	return out
}

func brokerName(id int32) string {
	if id == plan.NoLeader {
		return "no leader"
	}
	return strconv.Itoa(int(id))
}

// Largest lists the pairs of brokers between which most is sent.
func (f flows) Largest(limit int) listing { return largest(f, f.Brokers, limit, brokerName) }

func largest[T int32 | string](f flows, all []flow[T], limit int, label func(T) string) listing {
	return head(all, limit, func(x flow[T]) string { return label(x.From) + " -> " + label(x.To) + ": " + f.Show(x.amount) })
}

// matrix has a row for each sender and a column for each receiver.
type matrix struct {
	Columns []band
	Rows    []band
	// Banded is set if neighbours share a row or column, to keep it small.
	Banded bool
}

type band struct {
	Name  string
	Total amount
	// Cells is nil in a column.
	Cells []cell
}

type cell struct {
	Amount amount
	// Heat is the cell's weight as a share of the greatest.
	Heat float64
}

// bands deals the sorted keys into at most limit runs.
func bands[T int32 | string](keys map[T]int, limit int, label func(T) string) []band {
	var out []band
	for run := range slices.Chunk(slices.Sorted(maps.Keys(keys)), max(1, (len(keys)+limit-1)/limit)) {
		for _, k := range run {
			keys[k] = len(out)
		}
		b := band{Name: label(run[0])}
		if len(run) > 1 {
			b.Name += "–" + label(run[len(run)-1])
		}
		out = append(out, b)
	}
	return out
}

func tabulate[T int32 | string](f flows, all []flow[T], label func(T) string) matrix {
	const maxRows, maxColumns = 25, 12
	row, column := map[T]int{}, map[T]int{}
	for _, x := range all {
		row[x.From], column[x.To] = 0, 0
	}
	m := matrix{Rows: bands(row, maxRows, label), Columns: bands(column, maxColumns, label)}
	m.Banded = len(m.Rows) < len(row) || len(m.Columns) < len(column)
	for i := range m.Rows {
		m.Rows[i].Cells = make([]cell, len(m.Columns))
	}
	var peak float64
	for _, x := range all {
		r, c := &m.Rows[row[x.From]], &m.Columns[column[x.To]]
		sum := &r.Cells[column[x.To]].Amount
		*sum, r.Total, c.Total = sum.plus(x.amount), r.Total.plus(x.amount), c.Total.plus(x.amount)
		peak = max(peak, f.weight(*sum))
	}
	for _, r := range m.Rows {
		for i, c := range r.Cells {
			r.Cells[i].Heat = f.weight(c.Amount) / max(peak, 1)
		}
	}
	return m
}

// Matrices returns the flows between brokers, and between racks if there are any.
func (f flows) Matrices() map[string]matrix {
	out := map[string]matrix{"broker": tabulate(f, f.Brokers, brokerName)}
	if f.Racks != nil {
		out["rack"] = tabulate(f, f.Racks, rackName)
	}
	return out
}
