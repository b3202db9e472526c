package rules

import "slices"

// Racks returns the name of each rack, by the number that the solvers know it by.
func (k *Book) Racks() []string { return k.racks }

// InRack counts the replicas that share the rack of the given broker. Where
// racks are ignored or unknown, all brokers share one.
func (k *Book) InRack(replicas []int32, id int32) int {
	n, rack := 0, k.broker(id).rack
	for _, other := range replicas {
		if k.broker(other).rack == rack {
			n++
		}
	}
	return n
}

// Crowds reports whether the replica on the given broker could move to a rack
// that holds fewer of the partition's other replicas.
func (k *Book) Crowds(topic string, replicas []int32, id int32) bool {
	if len(k.racks) == 1 || k.InRack(replicas, id) < 2 {
		return false
	}
	others := slices.DeleteFunc(slices.Clone(replicas), func(other int32) bool { return other == id })
	return k.emptierRack(k.Policy(topic), others, k.broker(id))
}

// emptierRack reports whether a broker that could take the place of b, in the
// same site, shares its rack with fewer of the replicas beside.
func (k *Book) emptierRack(policy *Policy, beside []int32, b *broker) bool {
	shared := k.InRack(beside, b.ID)
	for i := 0; shared > 0 && len(k.racks) > 1 && i < len(k.brokers); i++ {
		other := &k.brokers[i]
		if policy.open(other) && policy.siteOf(other) == policy.siteOf(b) &&
			k.InRack(beside, other.ID) < shared && !slices.Contains(beside, other.ID) {
			return true
		}
	}
	return false
}

// SpreadLost reports whether to is spread over racks less evenly than from,
// each measured against the best for its number of replicas. It returns the
// rack that holds the most of to.
func (k *Book) SpreadLost(from, to []int32) (rack string, lost bool) {
	if len(k.racks) == 1 {
		return "", false
	}
	pairsAfter, mostAfter, fullest := k.crowding(to)
	if pairsAfter == 0 {
		return "", false
	}
	pairsBefore, mostBefore, _ := k.crowding(from)
	if len(from) == len(to) {
		return fullest, pairsAfter > pairsBefore || mostAfter > mostBefore
	}
	leastBefore, _ := k.leastCrowding(len(from))
	leastAfter, leastMost := k.leastCrowding(len(to))
	return fullest, pairsAfter-leastAfter > max(0, pairsBefore-leastBefore) || mostAfter > max(mostBefore, leastMost)
}

// crowding counts the pairs of replicas that share a rack, and the replicas in
// the fullest rack.
func (k *Book) crowding(replicas []int32) (pairs, most int, fullest string) {
	for i, id := range replicas {
		earlier := k.InRack(replicas[:i], id)
		if pairs += earlier; earlier >= most {
			most, fullest = earlier+1, k.broker(id).Rack
		}
	}
	return pairs, most, fullest
}

// leastCrowding is crowding for n replicas that are spread as evenly as can be.
func (k *Book) leastCrowding(n int) (pairs, most int) {
	named := 0
	for _, rack := range k.racks {
		if rack != "" {
			named++
		}
	}
	for i := range n {
		pairs += i / named
	}
	return pairs, (n + named - 1) / named
}
