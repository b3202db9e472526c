package rules

// NeedInSync returns how many replicas a partition needs in sync to take acks=all
// writes. One with fewer replicas than min ISR needs them all.
func NeedInSync(minISR, replicas int) int { return min(max(minISR, 1), replicas) }

// UnderMinISR reports whether a partition has fewer replicas in sync than it needs.
func UnderMinISR(minISR, replicas, inSync int) bool { return inSync < NeedInSync(minISR, replicas) }

// BreaksMinISR reports whether a step that takes a partition from one number of
// in-sync replicas to another leaves it under min ISR, and worse off than before.
// replicas is its replication factor afterwards.
func BreaksMinISR(minISR, replicas, before, after int) bool {
	return after < before && UnderMinISR(minISR, replicas, after)
}
