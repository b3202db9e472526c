package sim

import (
	"context"
	"fmt"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/kmove/kmove/internal/admin"
)

// Kind is the name of a request in Kafka's protocol.
type Kind string

// The requests that the simulator answers.
const (
	Metadata          Kind = "Metadata"
	ListReassignments Kind = "ListPartitionReassignments"
	DescribeLogDirs   Kind = "DescribeLogDirs"
	DescribeConfigs   Kind = "DescribeConfigs"
	ListOffsets       Kind = "ListOffsets"
	ListGroups        Kind = "ListGroups"
	OffsetFetch       Kind = "OffsetFetch" // also stands for DescribeShareGroupOffsets
	AlterConfigs      Kind = "IncrementalAlterConfigs"
	Reassign          Kind = "AlterPartitionReassignments"
	Elect             Kind = "ElectLeaders"
	AlterLogDirs      Kind = "AlterReplicaLogDirs"
	CreateTopic       Kind = "CreateTopics"
	CreatePartitions  Kind = "CreatePartitions"
	DeleteTopic       Kind = "DeleteTopics"
)

// Request is a call about to be served.
type Request struct {
	Kind Kind
	// Write says that it changes the cluster.
	Write bool
	// Items counts its partitions, configs or topics.
	Items int
	// Brokers lists those that it is addressed to by id.
	Brokers []int32
}

// Fault is what goes wrong with a request.
type Fault int

// The faults.
const (
	NoFault   Fault = iota
	Drop            // it is not served, and not answered
	LoseReply       // it is served, and not answered
	Partial         // every other item times out unserved
	Deny            // it fails for lack of an ACL
)

// OnRequest has f decide the fault of each request. It may call the cluster.
func (s *Cluster) OnRequest(f func(Request) Fault) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.hook = f
}

// recordLimit is how many records a KRaft controller writes for one request.
const recordLimit = 10_000

func (k Kind) writes() bool {
	return !slices.Contains([]Kind{Metadata, ListReassignments, DescribeLogDirs, DescribeConfigs, ListOffsets, ListGroups, OffsetFetch}, k)
}

func (k Kind) needsController() bool {
	return k == ListReassignments || k.writes() && k != AlterLogDirs
}

// write serves a request whose items each cost the controller a record.
func (s *Cluster) write(ctx context.Context, kind Kind, n int, asked func(int) int32, do func(int) error) []error {
	return s.serve(ctx, kind, n, asked, func(i int) error {
		switch {
		case kind == Reassign && i >= recordLimit:
			return kerr.UnknownServerError
		case kind != Reassign && n > recordLimit:
			return kerr.PolicyViolation
		}
		return do(i)
	})
}

// serve runs do for each of n items under the lock, after latency and faults.
// asked, if not nil, gives the broker that an item is addressed to.
func (s *Cluster) serve(ctx context.Context, kind Kind, n int, asked func(int) int32, do func(int) error) []error {
	if n == 0 {
		return nil
	}
	fault := s.fault(kind, n, asked)
	failed := ctx.Err()
	if failed == nil && s.opts.Latency > 0 {
		failed = s.Advance(ctx, s.opts.Latency)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	switch {
	case failed != nil:
	case fault == Drop || len(s.live) == 0:
		failed = fmt.Errorf("%w: no answer to %s", admin.ErrUnreachable, kind)
	case fault == Deny:
		failed = fmt.Errorf("%w: %s: %w", admin.ErrDenied, kind, kerr.ClusterAuthorizationFailed)
	case kind.needsController() && s.now < s.headless:
		failed = kerr.NotController
	}
	errs := make([]error, n)
	for i := range errs {
		switch {
		case failed != nil:
			errs[i] = failed
		case fault == Partial && i%2 == n%2:
			errs[i] = kerr.RequestTimedOut
		default:
			if errs[i] = do(i); fault == LoseReply {
				errs[i] = fmt.Errorf("%w: no answer to %s", admin.ErrUnreachable, kind)
			}
		}
	}
	return errs
}

func (s *Cluster) fault(kind Kind, n int, asked func(int) int32) Fault {
	s.mu.Lock()
	hook := s.hook
	s.mu.Unlock()
	if hook == nil {
		return NoFault
	}
	req := Request{Kind: kind, Write: kind.writes(), Items: n}
	for i := 0; asked != nil && i < n; i++ {
		if id := asked(i); id != admin.AnyBroker {
			req.Brokers = append(req.Brokers, id)
		}
	}
	slices.Sort(req.Brokers)
	req.Brokers = slices.Compact(req.Brokers)
	return hook(req)
}

// once serves a request of one item.
func (s *Cluster) once(ctx context.Context, kind Kind, do func() error) error {
	return s.serve(ctx, kind, 1, nil, func(int) error { return do() })[0]
}

func (s *Cluster) reach(id int32) (*broker, error) {
	if b := s.brokers[id]; b != nil && !b.Offline {
		return b, nil
	}
	return nil, unreachable(id)
}

func unreachable(broker int32) error {
	return fmt.Errorf("%w: broker %d is down", admin.ErrUnreachable, broker)
}
