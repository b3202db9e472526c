package format

import (
	"fmt"
	"slices"

	"github.com/kmove/kmove/plan"
)

// entry is an item of "partitions": the state of a partition in a snapshot, or
// a change if it says where it starts from. Either way its replicas are what
// Kafka's tool should make of the partition.
type entry struct {
	plan.Partition
	// inFlight holds the old and new replicas of a partition in mid-move, as
	// Kafka lists them.
	inFlight plan.Placement

	from, replaces   plan.Placement
	copied           plan.Optional[plan.Bytes]
	elect, temporary bool
	priority         int
	reason           plan.Reason
}

// brokerEntry is an item of "brokers".
type brokerEntry struct {
	plan.Broker
	id plan.Optional[int32]
	// reporter and reported are the keys that kafka-log-dirs uses instead.
	reporter plan.Optional[int32]
	reported []dirReport
}

func (e *entry) setPartition(p *plan.Partition) {
	*e = entry{Partition: *p}
	if p.Moving() {
		from := p.From()
		e.inFlight = plan.Placement{Replicas: p.Replicas, Dirs: p.Dirs}
		e.Replicas, e.Dirs = from.Replicas, from.Dirs
	}
}

func (e *entry) setChange(c *plan.Change) {
	*e = entry{
		Partition: plan.Partition{
			Topic: c.Topic, Partition: c.Partition, Replicas: c.To.Replicas, Dirs: c.To.Dirs, Size: c.Size, Traffic: c.Traffic,
		},
		from: c.From, replaces: c.Replaces, elect: c.Elect, temporary: c.Temporary, priority: c.Priority, reason: c.Reason,
	}
	if c.Size.Known {
		e.copied = plan.Known(c.Cost().Bytes)
	}
}

func (e *entry) change() plan.Change {
	return plan.Change{
		Topic: e.Topic, Partition: e.Partition.Partition, From: e.from, To: plan.Placement{Replicas: e.Replicas, Dirs: e.Dirs},
		Replaces: e.replaces, Elect: e.elect, Temporary: e.temporary, Priority: e.priority, Size: e.Size, Traffic: e.Traffic, Reason: e.reason,
	}
}

// settle checks the replica list, and gives a partition in mid-move the list
// that Kafka shows for it.
func (e *entry) settle() error {
	if err := checkPlacement(e.Replicas, e.Dirs); err != nil {
		return err
	}
	if listed := e.inFlight; listed.Replicas != nil {
		if err := checkPlacement(listed.Replicas, listed.Dirs); err != nil {
			return fmt.Errorf(`"in_flight": %w`, err)
		}
		given := e.Replicas
		if e.Replicas, e.Dirs = listed.Replicas, listed.Dirs; !slices.Equal(e.From().Replicas, given) {
			return invalid(`"replicas" is %v, but "in_flight" less "adding" is %v; after an edit, remove "in_flight"`, given, e.From().Replicas)
		}
		return nil
	}
	for _, b := range e.Adding {
		if !slices.Contains(e.Replicas, b) {
			if e.Replicas = append(e.Replicas, b); e.Dirs != nil {
				e.Dirs = append(e.Dirs, "")
			}
		}
	}
	return nil
}

func checkPlacement(replicas []int32, dirs []string) error {
	if len(replicas) == 0 {
		return fmt.Errorf("%w; name at least one broker", ErrNoReplicas)
	}
	for i, b := range replicas {
		if slices.Contains(replicas[:i], b) {
			return &plan.BrokerError{Broker: b, Err: fmt.Errorf("%w, %v; name distinct brokers", ErrDuplicateReplica, replicas)}
		}
	}
	if dirs != nil && len(dirs) != len(replicas) {
		return invalid("%d replicas and %d log dirs; give one dir for each replica, or none", len(replicas), len(dirs))
	}
	return nil
}

// entries gathers the partitions of one document or listing.
type entries struct {
	partitions pile[plan.Partition]
	changes    pile[plan.Change]
	topics     map[string]*numberSet
	// brokers are those that the replicas name.
	brokers map[int32]struct{}
}

// add takes an entry, or reports what is wrong with it.
func (l *entries) add(s *scanner, at position, e *entry) {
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
		err = invalid("the topic name is empty")
	case !numbers.add(e.Partition.Partition):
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
	case e.from.Replicas != nil:
		one := []plan.Change{e.change()}
		s.fault(at, plan.Plan{Changes: one}.Validate())
		l.changes.add(&one[0])
	default:
		s.fault(at, plan.Cluster{Partitions: []plan.Partition{e.Partition}}.Validate())
		l.partitions.add(&e.Partition)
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
