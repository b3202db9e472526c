package solver

// TopicStarts returns the first partition of each topic, and then their number.
func (m *Model) TopicStarts() []int32 {
	starts := make([]int32, m.Topics()+1)
	for p, t := range m.Topic {
		starts[t+1] = int32(p + 1)
	}
	return starts
}

// Span returns the entries of the partitions from first up to end.
func (l Layout) Span(first, end int32) []int32 { return l.At[l.Start[first]:l.Start[end]] }

// A topic is spread best when the fewest of its entries lie beyond its share of
// a broker, rounded up, and then when its counts have the least sum of squares.
// excessCost makes the first outrank the second.
const excessCost = 1 << 16

// Beyond returns the extra cost of a broker's k-th entry of a topic.
func Beyond(k, share int32) int64 {
	if k > share {
		return excessCost
	}
	return 0
}
