package solver

import (
	"cmp"
	"math"
)

// Share is a broker's part of some number of replicas or leaders, rounded down
// and up. Any count from Low to High is even.
type Share struct{ Low, High int32 }

func shareOf(exact float64) Share {
	const roundingError = 1e-7
	return Share{int32(exact + roundingError), int32(math.Ceil(exact - roundingError))}
}

// Heft returns the broker's weight, which is 1 unless it has another.
func (b *Broker) Heft() float64 { return cmp.Or(b.Weight, 1) }

// Apportion divides what the balanced brokers of each pool hold among them by
// weight. The other brokers get nothing.
func Apportion[N int32 | int64 | float64](brokers []Broker, held []N) []float64 {
	totals, weights := map[int32]float64{}, map[int32]float64{}
	for i, b := range brokers {
		if b.Role.Balanced() {
			totals[b.Pool] += float64(held[i])
			weights[b.Pool] += b.Heft()
		}
	}
	parts := make([]float64, len(brokers))
	for i, b := range brokers {
		if b.Role.Balanced() {
			parts[i] = totals[b.Pool] * b.Heft() / weights[b.Pool]
		}
	}
	return parts
}

// CountShares returns each broker's share of the given counts, by weight and
// within its pool. It is zero for a broker that is not balanced.
func (m *Model) CountShares(counts []int32) []Share {
	shares := make([]Share, len(m.Brokers))
	for b, exact := range Apportion(m.Brokers, counts) {
		shares[b] = shareOf(exact)
	}
	return shares
}

// TopicShares gives each broker's share of each topic. Topics of the same size
// and policy have the same row.
type TopicShares struct {
	Rows  [][]Share // each by broker
	RowOf []int32   // by topic
}

// Of returns the brokers' shares of a topic.
func (s TopicShares) Of(topic int32) []Share { return s.Rows[s.RowOf[topic]] }

// TopicShares divides each topic's entries in l by weight among the balanced
// brokers that may hold it, site by site if it has sites. Only those brokers
// have a High above zero.
func (m *Model) TopicShares(l Layout) TopicShares {
	type kind struct{ policy, entries int32 }
	starts, rows := m.TopicStarts(), map[kind]int32{}
	s := TopicShares{RowOf: make([]int32, m.Topics())}
	for t := range s.RowOf {
		k := kind{m.PolicyNumber(int32(t)), int32(len(l.Span(starts[t], starts[t+1])))}
		row, ok := rows[k]
		if !ok {
			row, rows[k] = int32(len(s.Rows)), int32(len(s.Rows))
			s.Rows = append(s.Rows, m.divide(&m.AllPolicies()[k.policy], k.entries))
		}
		s.RowOf[t] = row
	}
	return s
}

// divide returns the brokers' shares of a topic with the given number of entries.
func (m *Model) divide(policy *Policy, entries int32) []Share {
	weights, factor := map[int32]float64{}, 0 // by site
	for i, b := range m.Brokers {
		if b.Role.Balanced() && policy.Holds(int32(i)) {
			weights[policy.SiteOf(int32(i))] += b.Heft()
		}
	}
	for _, n := range policy.SiteReplicas {
		factor += n
	}
	shares := make([]Share, len(m.Brokers))
	for i, b := range m.Brokers {
		if !b.Role.Balanced() || !policy.Holds(int32(i)) {
			continue
		}
		site, inSite := policy.SiteOf(int32(i)), float64(entries)
		if site >= 0 {
			inSite *= float64(policy.SiteReplicas[site]) / float64(max(1, factor))
		}
		shares[i] = shareOf(inSite * b.Heft() / weights[site])
		shares[i].High = max(1, shares[i].High)
	}
	return shares
}

// TopicCost returns what a broker's k-th entry of a topic adds to the cost of
// that topic's spread. Moving an entry between brokers that hold had and has of
// the topic costs to.TopicCost(has+1) - from.TopicCost(had).
func (s Share) TopicCost(k int32) int64 { return 2*int64(k-s.Low-1) + Beyond(k, s.High) }
