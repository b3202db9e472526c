package format

import (
	"fmt"
	"slices"

	"github.com/kmove/kmove/plan"
)

// entries gathers the partitions of one document or listing.
type entries struct {
	partitions pile[plan.Partition]
	changes    pile[plan.Change]
	topics     map[string]*numberSet
	// brokers are those that the replicas name.
	brokers map[int32]struct{}
	// one holds the partition being validated.
	one [1]plan.Partition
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
	case l.partitions.len+l.changes.len == maxPartitions:
		s.fail(at, tooLarge(maxPartitions, "partitions"))
	case len(l.brokers) > maxBrokers:
		s.fail(at, tooLarge(maxBrokers, "brokers"))
	case e.From.Replicas != nil:
		one := []plan.Change{e.change()}
		s.fault(at, plan.Plan{Changes: one}.Validate())
		l.changes.add(&one[0])
	default:
		l.one[0] = e.partition()
		s.fault(at, plan.Cluster{Partitions: l.one[:]}.Validate())
		l.partitions.add(&l.one[0])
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

// pile collects an unknown number of large values, copying each once where
// append would copy it five times.
type pile[T any] struct {
	chunks [][]T
	len    int
}

func (p *pile[T]) add(v *T) {
	last := len(p.chunks) - 1
	if last < 0 || len(p.chunks[last]) == cap(p.chunks[last]) {
		p.chunks, last = append(p.chunks, make([]T, 0, min(p.len+8, 8192))), last+1
	}
	p.chunks[last] = append(p.chunks[last], *v)
	p.len++
}

// take empties the pile, and returns its values or nil.
func (p *pile[T]) take() []T {
	if p.len == 0 {
		return nil
	}
	out := make([]T, 0, p.len)
	for _, chunk := range p.chunks {
		out = append(out, chunk...)
	}
	*p = pile[T]{}
	return out
}
