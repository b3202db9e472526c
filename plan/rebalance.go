package plan

// Generate plans a balanced placement. In order of rank, it:
//
//  1. keeps each partition's replication factor, moves replicas off brokers that
//     are left out, and spreads each partition over racks as evenly as they allow;
//  2. balances what [Options.Balance] asks for;
//  3. copies the least;
//  4. spreads topics, then evens out bytes, where that is free;
//  5. evens out preferred leaders by reordering, with the fewest changes.
//
// For [ByCount] and [ByTopics], steps 1 to 3 are exactly optimal unless a budget
// or a full disk intervenes, and Bound.Moves is the proof: no placement as even
// takes fewer moves. Whatever stays uneven is explained in Shortfalls.
//
// [ByBytes] and [ByTraffic] are met by a search, and Bound says how far from the
// least copying it can be. Where their tolerance cannot be met, the plan makes
// only the moves that are worth their cost.
func Generate(c Cluster, opts Options) (Plan, error) {
	if err := opts.validate(); err != nil {
		return Plan{}, err
	}
	m, err := newModel(c, rules{
		topics: opts.Topics, holders: opts.Brokers, barred: opts.Barred,
		maxDiskFill: opts.MaxDiskFill, ignoreRacks: opts.IgnoreRacks,
	})
	if err != nil {
		return Plan{}, err
	}
	if err := m.enoughBrokers(m.factor); err != nil {
		return Plan{}, err
	}
	return m.generate(opts)
}
