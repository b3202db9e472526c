package format

import (
	"fmt"
	"slices"

	"github.com/kmove/kmove/plan"
)

// entries gathers the partitions of one document or listing.
type entries struct {
	partitions []plan.Partition
	changes    []plan.Change
	topics     map[string]*numberSet
	// brokers are those that the replicas name.
	brokers map[int32]struct{}
}

// add takes an entry, or reports what is wrong with it.
func (l *entries) add(s *input, at position, e *entry) {
	if l.topics == nil {
		l.topics, l.brokers = map[string]*numberSet{}, map[int32]struct{}{}
	}
	numbers := l.topics[e.Topic]
	if numbers == nil {
		numbers = new(numberSet)
		l.topics[e.Topic] = numbers
	}
	err := e.settle()
	switch {
	case e.Topic == "":
		err = errNoTopic
	case !e.Partition.Known:
		err = missingKey("partition")
	case !numbers.add(e.Partition.Value):
		err = fmt.Errorf("%w; keep one entry", ErrDuplicatePartition)
	}
	for _, b := range e.Replicas {
		if _, ok := l.brokers[b]; !ok {
			l.brokers[b] = struct{}{}
		}
	}
	switch {
	case err != nil:
		s.fault(at, e.place(err))
	case len(l.partitions)+len(l.changes) == maxPartitions:
		s.fail(at, tooLarge(maxPartitions, "partitions"))
	case len(l.brokers) > maxBrokers:
		s.fail(at, tooLarge(maxBrokers, "brokers"))
	case e.From.Replicas != nil:
		l.changes = appendSized(s, l.changes, e.change())
		s.fault(at, plan.Plan{Changes: l.changes[len(l.changes)-1:]}.Validate())
	default:
		l.partitions = appendSized(s, l.partitions, e.partition())
		s.fault(at, plan.Cluster{Partitions: l.partitions[len(l.partitions)-1:]}.Validate())
	}
}

// numberSet is a set that is cheap to fill in rising order.
type numberSet struct {
	rising []int32
	rest   map[int32]bool
}

// add reports whether n is new.
func (s *numberSet) add(n int32) bool {
	if len(s.rising) == 0 || n > s.rising[len(s.rising)-1] {
		s.rising = append(s.rising, n)
		return true
	}
	if _, found := slices.BinarySearch(s.rising, n); found || s.rest[n] {
		return false
	}
	if s.rest == nil {
		s.rest = map[int32]bool{}
	}
	s.rest[n] = true
	return true
}

// appendSized is append for the partitions of a file, which are large. Once it
// has a sample it makes room for as many as the file's size suggests, where
// append would copy each about five times.
func appendSized[T any](in *input, items []T, item T) []T {
	const sample = 8192
	if n := len(items); n == cap(items) && n >= sample {
		more := n
		if done := in.raw.read - int64(in.text.Buffered()); in.size > done && done > 0 {
			more = n/4 + int(int64(n)*(in.size-done)/done)
		}
		items = append(make([]T, 0, min(n+more, maxPartitions)), items...)
	}
	return append(items, item)
}
