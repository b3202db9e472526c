package plan

// Rules are the caller's own demands on a cluster. They are plain values, given
// once in [Cluster.Rules], and their zero value demands nothing.
type Rules struct {
	Brokers []BrokerRule
	Topics  []TopicRule
	// MaxDiskFill is the disk ceiling for every planner whose options set none:
	// the share of a volume that no copy may fill it beyond.
	MaxDiskFill float64
}

// Selector chooses brokers. A broker matches if its id or its rack is listed.
type Selector struct {
	IDs   []int32
	Racks []string
}

// BrokerRule says something of the selected brokers. What it sets overrules
// the snapshot.
type BrokerRule struct {
	Selector
	Weight Optional[float64]
	Limits Limits
	// Retired brokers are emptied and kept empty.
	Retired bool
	// Demoted brokers are given no leader.
	Demoted bool
}

// TopicRule says where the replicas of some topics belong. A zero field demands
// nothing.
type TopicRule struct {
	// Topics lists names or [path.Match] patterns.
	Topics []string
	// Brokers is the pool that the replicas stay on. If it is Exclusive, no
	// other topic's replicas may be there.
	Brokers   Selector
	Exclusive bool
	// Leaders is where the preferred leaders may be.
	Leaders Selector
	// Spread says how many of each partition's replicas lie in each site.
	Spread            []Site
	ReplicationFactor int
	// Pin keeps the replicas on the brokers that hold them now.
	Pin bool
}

// Site is a group of brokers that holds a fixed number of each partition's
// replicas, spread over as many of its racks as there are.
type Site struct {
	Selector
	Replicas int
}
