package plan

import (
	"errors"
	"fmt"
)

// The classes of error, for [errors.Is]. [PartitionError], [TopicError] and
// [BrokerError] give the place.
var (
	// ErrInvalid is input that contradicts itself.
	ErrInvalid = errors.New("invalid input")
	// ErrNotFound is a topic, partition, broker or log dir that the cluster lacks.
	ErrNotFound = errors.New("not found")
	// ErrMissingData is a rack, size or traffic figure that is needed and unknown.
	ErrMissingData = errors.New("missing data")
	// ErrImpossible is a request that no placement can meet.
	ErrImpossible = errors.New("impossible")
	// ErrRule is a request or a plan that the caller's [Rules] forbid, or rules
	// that cannot be met. It is also an ErrImpossible.
	ErrRule = fmt.Errorf("%w under the rules", ErrImpossible)
	// ErrStale is a plan whose starting point has changed since it was made.
	ErrStale = errors.New("stale plan")
	// ErrWrongCluster is a plan that was made for another cluster.
	ErrWrongCluster = errors.New("wrong cluster")
)

// PartitionError is an error that concerns one partition.
type PartitionError struct {
	Partition PartitionID
	Err       error
}

// Error names the partition and then the cause.
func (e *PartitionError) Error() string { return fmt.Sprintf("partition %v: %v", e.Partition, e.Err) }

// Unwrap returns the cause.
func (e *PartitionError) Unwrap() error { return e.Err }

// TopicError is an error that concerns one topic.
type TopicError struct {
	Topic string
	Err   error
}

// Error names the topic and then the cause.
func (e *TopicError) Error() string { return fmt.Sprintf("topic %q: %v", e.Topic, e.Err) }

// Unwrap returns the cause.
func (e *TopicError) Unwrap() error { return e.Err }

// BrokerError is an error that concerns one broker.
type BrokerError struct {
	Broker int32
	Err    error
}

// Error names the broker and then the cause.
func (e *BrokerError) Error() string { return fmt.Sprintf("broker %d: %v", e.Broker, e.Err) }

// Unwrap returns the cause.
func (e *BrokerError) Unwrap() error { return e.Err }

// faults gathers errors and keeps the first few, since one mistake can repeat
// in a million partitions.
type faults struct {
	errs []error
	more int
}

const maxFaults = 20

func (f *faults) add(err error) {
	if len(f.errs) == maxFaults {
		f.more++
		return
	}
	f.errs = append(f.errs, err)
}

func (f *faults) partition(id PartitionID, err error) {
	if err != nil {
		f.add(&PartitionError{Partition: id, Err: err})
	}
}

func (f *faults) topic(name string, err error) {
	if err != nil {
		f.add(&TopicError{Topic: name, Err: err})
	}
}

func (f *faults) broker(id int32, err error) {
	if err != nil {
		f.add(&BrokerError{Broker: id, Err: err})
	}
}

func (f *faults) err() error {
	if f.more > 0 {
		return errors.Join(append(f.errs, fmt.Errorf("and %d more", f.more))...)
	}
	return errors.Join(f.errs...)
}
