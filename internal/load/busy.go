package load

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/kmove/kmove/plan"
)

// History is a period that ends at End, divided into equal steps.
type History struct {
	End   time.Time
	Step  time.Duration
	Steps int
	// Percentile is where the busy steps begin, when all are ranked by the cluster's load.
	Percentile float64
}

// NewHistory divides a window into hours. A short one is divided into four steps,
// and one longer than a week into as many as a week has hours. A percentile of
// zero is 95. The caller sets End.
func NewHistory(window time.Duration, percentile float64) (History, error) {
	if window < time.Minute {
		return History{}, fmt.Errorf("%w: a history of %v is too short; give at least a minute", plan.ErrInvalid, window)
	}
	if !(percentile >= 0 && percentile <= 100) {
		return History{}, fmt.Errorf("%w: the percentile %v is not between 0 and 100", plan.ErrInvalid, percentile)
	}
	steps := min(max(int(window.Round(time.Hour)/time.Hour), 4), 7*24)
	return History{Step: (window / time.Duration(steps)).Truncate(time.Second), Steps: steps, Percentile: cmp.Or(percentile, 95)}, nil
}

// Begins returns when a step begins. Step 0 is the oldest.
func (h History) Begins(step int) time.Time { return h.End.Add(-time.Duration(h.Steps-step) * h.Step) }

// Series holds a rate for each step of a history. NaN is unknown.
type Series []float64

// UnknownSeries returns a series in which nothing is known yet.
func (h History) UnknownSeries() Series { return slices.Repeat(Series{math.NaN()}, h.Steps) }

// Known counts the steps that are known.
func (s Series) Known() (steps int) {
	for _, v := range s {
		if !math.IsNaN(v) {
			steps++
		}
	}
	return steps
}

// AddTo adds s to the cluster's totals. An unknown step counts as an average one,
// so that short retention does not make the latest hours look the busiest.
func (s Series) AddTo(totals Series) {
	var sum, known float64
	for _, v := range s {
		if !math.IsNaN(v) {
			sum, known = sum+v, known+1
		}
	}
	for step, v := range s {
		if math.IsNaN(v) {
			v = sum / max(known, 1)
		}
		totals[step] += v
	}
}

// Busy knows which steps were the cluster's busiest. Every figure is taken over
// the same steps, so figures add up to a load that the cluster really carried.
type Busy struct {
	ranked []int // the busiest first
	count  int
}

// Busiest ranks the steps by the cluster's totals, the later first among equals.
func (h History) Busiest(totals Series) Busy {
	b := Busy{ranked: make([]int, h.Steps), count: h.Steps + 1 - int(math.Ceil(h.Percentile/100*float64(h.Steps)))}
	for i := range b.ranked {
		b.ranked[i] = h.Steps - 1 - i
	}
	slices.SortStableFunc(b.ranked, func(x, y int) int { return cmp.Compare(totals[y], totals[x]) })
	return b
}

// Mean returns the mean of s over the busy steps. Where s does not know one, the
// next busiest takes its place.
func (b Busy) Mean(s Series) plan.Optional[float64] {
	sum, n := 0.0, 0
	for _, step := range b.ranked {
		if n < b.count && step < len(s) && !math.IsNaN(s[step]) {
			sum, n = sum+s[step], n+1
		}
	}
	if n == 0 {
		return plan.Optional[float64]{}
	}
	return plan.Known(sum / float64(n))
}
