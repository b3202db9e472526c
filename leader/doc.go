// Package leader decides which replica of each partition leads.
//
// Its plans copy nothing. [Rebalance] and [Demote] reorder replica lists, whose
// first entry Kafka prefers as leader, and [Elect] gives leadership back to that
// entry. Leadership only ever goes to a replica that is live and in sync, and
// that the cluster's rules let lead.
//
// Like those of package plan, these planners are pure, and leave a partition in
// mid-move alone.
package leader
