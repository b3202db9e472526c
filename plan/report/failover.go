package report

import (
	"math"
	"slices"
	"strings"

	"github.com/kmove/kmove/plan"
	"github.com/kmove/kmove/plan/resilience"
)

// maxGrid is the most rows that a grid of heirs has.
const maxGrid = 36

// failover compares what failures would do before and after a plan. Both sides
// have the same rows, columns and scale of colour.
type failover struct {
	Sides [2]side
	// Peak is the most leaders in a cell.
	Peak int
	// Banded is set if neighbours share a row or column, to keep the grid small.
	Banded bool
	// Orphans is set if there is a column for the partitions that no broker could take over.
	Orphans bool
}

type side struct {
	Name string
	// Worst is the worst loss of one broker or disk. WorstRack is empty if there
	// are no racks to lose.
	Worst, WorstRack verdict
	Heirs            []string
	Rows             []gridRow
}

type verdict struct {
	Text string
	Safe bool
}

type gridRow struct {
	Lost  string
	Cells []gridCell
}

type gridCell struct {
	Leaders int
	// Heat is the root of Leaders as a share of the peak, so that small counts show.
	Heat float64
	// Orphans is set in the column of the partitions that no broker could take over.
	Orphans bool
}

// newFailover returns nil if no broker leads anything.
func newFailover(before, after plan.Cluster) (*failover, error) {
	f := &failover{Sides: [2]side{{Name: "Before"}, {Name: "After"}}}
	var heirs [2][]resilience.Inheritance
	place := map[int32]int{}
	for i, c := range [...]plan.Cluster{before, after} {
		failures, err := resilience.Each(c)
		if err != nil {
			return nil, err
		}
		f.Sides[i].Worst, f.Sides[i].WorstRack = worst(failures, false), worst(failures, true)
		if heirs[i], err = resilience.Inheritances(c); err != nil {
			return nil, err
		}
		for _, h := range heirs[i] {
			place[h.From], place[h.To], f.Orphans = 0, 0, f.Orphans || h.To == plan.NoLeader
		}
	}
	if delete(place, plan.NoLeader); len(place) == 0 {
		return nil, nil
	}
	var lost []string
	for _, b := range bands(place, maxGrid, brokerName) {
		lost = append(lost, b.Name)
	}
	f.Banded = len(lost) < len(place)
	columns := lost
	if f.Orphans {
		place[plan.NoLeader], columns = len(lost), append(slices.Clip(lost), "none")
	}
	for i := range f.Sides {
		s := &f.Sides[i]
		s.Heirs = columns
		for _, name := range lost {
			s.Rows = append(s.Rows, gridRow{name, make([]gridCell, len(columns))})
		}
		for _, h := range heirs[i] {
			c := &s.Rows[place[h.From]].Cells[place[h.To]]
			c.Leaders, c.Orphans, f.Peak = max(c.Leaders, h.Leaders), h.To == plan.NoLeader, max(f.Peak, h.Leaders)
		}
	}
	for _, row := range slices.Concat(f.Sides[0].Rows, f.Sides[1].Rows) {
		for i, c := range row.Cells {
			row.Cells[i].Heat = math.Sqrt(float64(c.Leaders) / float64(f.Peak))
		}
	}
	return f, nil
}

// worst returns the first of the ranked failures that is, or is not, that of a rack.
func worst(ranked []resilience.Summary, rack bool) verdict {
	i := slices.IndexFunc(ranked, func(s resilience.Summary) bool { return (s.Failure.Racks != nil) == rack })
	if i < 0 {
		return verdict{}
	}
	text := visible(ranked[i].String())
	return verdict{strings.ToUpper(text[:1]) + text[1:], ranked[i].Safe()}
}
