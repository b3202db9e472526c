package reassign

import "time"

// WithLease shortens the lease of a topic journal.
func WithLease(j Journal, lease time.Duration) Journal {
	j.(topicJournal).Lease = lease
	return j
}
