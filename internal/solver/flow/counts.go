package flow

import (
	"math"

	"github.com/kmove/kmove/internal/solver"
)

// countCosts defines even counts. Each entry on a broker has a cost, and the
// counts are even when the sum of all costs is least.
//
// The entry that rounds a broker's share up costs nothing, so that fewer moves
// decide which brokers get one. The costs rise from there and fall below it, more
// slowly on heavier brokers. With equal weights this is the least sum of squares.
type countCosts struct {
	shares []solver.Share // by broker
	step   []int64        // by broker, how much dearer each entry is than the last
}

// The heaviest broker has a step of leastStep, which is large enough to keep the
// ratios of the weights. No step is above mostStep, so that sums do not overflow.
const leastStep, mostStep = 1 << 8, 1 << 20

func newCountCosts(m *solver.Model, counts []int32) countCosts {
	c, heaviest := countCosts{m.CountShares(counts), make([]int64, len(counts))}, 0.0
	for _, b := range m.Brokers {
		if b.Role.Balanced() {
			heaviest = max(heaviest, b.Heft())
		}
	}
	for i, b := range m.Brokers {
		c.step[i] = int64(max(leastStep, min(mostStep, math.Round(leastStep*heaviest/b.Heft()))))
	}
	return c
}

// of returns the cost of the k-th entry of broker b.
func (c countCosts) of(b, k int32) int64 {
	if share := c.shares[b]; k > share.Low {
		return int64(k-share.High) * c.step[b]
	}
	return int64(k-c.shares[b].Low-1) * c.step[b]
}

// upTo returns how many entries of broker b cost no more than limit.
func (c countCosts) upTo(b int32, limit int64) int64 {
	if limit >= 0 {
		return int64(c.shares[b].High) + limit/c.step[b]
	}
	return max(0, int64(c.shares[b].Low)+(limit+1)/c.step[b])
}

// divide shares out a total among brokers at the least cost. It sets the range
// of each, and returns how many must take the high end of theirs.
func (c countCosts) divide(total int64, brokers []int32, ranges []solver.Share) (extra int64) {
	taken := func(limit int64) (sum int64) {
		for _, b := range brokers {
			sum += c.upTo(b, limit)
		}
		return sum
	}
	// Find the cost of the first entry that is not needed.
	below, limit := int64(-mostStep<<31), int64(mostStep<<31)
	for below+1 < limit {
		if middle := (below + limit) / 2; taken(middle) > total {
			limit = middle
		} else {
			below = middle
		}
	}
	extra = total - taken(limit-1)
	for _, b := range brokers {
		low := int32(c.upTo(b, limit-1))
		if ranges[b] = (solver.Share{Low: low, High: low}); extra > 0 {
			ranges[b].High = int32(c.upTo(b, limit))
		}
	}
	return extra
}
