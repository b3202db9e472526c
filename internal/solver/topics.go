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

// Shares returns each topic's even share of a broker in l, rounded up.
func (m *Model) Shares(l Layout) []int32 {
	brokers, starts := 0, m.TopicStarts()
	for _, b := range m.Brokers {
		if b.Role.Balanced() {
			brokers++
		}
	}
	shares := make([]int32, len(starts)-1)
	for t := range shares {
		shares[t] = int32((len(l.Span(starts[t], starts[t+1]))-1)/max(1, brokers) + 1)
	}
	return shares
}

// Harm returns what it adds to the cost of a topic's spread, given its share,
// to move an entry between brokers that hold the given numbers of it.
func Harm(share, from, to int32) int64 {
	return 2*int64(to+1-from) + Beyond(to+1, share) - Beyond(from, share)
}
