package format

import (
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/kmove/kmove/plan"
)

// Kind is a kind of file. Its text names the kind for people.
type Kind string

// The kinds of file. One that holds the output of several commands, such as
// kafka-topics and kafka-log-dirs, is read whole and has the kind of the first.
const (
	KindSnapshot     Kind = "a snapshot"
	KindPlan         Kind = "a plan"
	KindReassignment Kind = "a reassignment file"
	KindTopics       Kind = "a topics-to-move file"
	KindToolOutput   Kind = "the output of kafka-reassign-partitions"
	KindDescribe     Kind = "the output of kafka-topics --describe"
	KindLogDirs      Kind = "the output of kafka-log-dirs --describe"
	KindZooKeeper    Kind = "the output of a ZooKeeper shell"
	KindKcat         Kind = "the output of kcat -L -J"
)

// File is what [Read] found in a file. Its methods fail with [ErrWrongKind] if
// it does not hold what they ask for. They never change it, and their results
// share memory with it.
type File struct {
	name string
	kind Kind

	// state is how the file says things are, and named the brokers that its
	// replicas name.
	state    plan.Cluster
	hasState bool
	named    map[int32]struct{}
	// These add to partitions and brokers that another file may list.
	logDirs []brokerReport
	leaders []plan.Partition
	// registered are brokers that ZooKeeper or kcat shows as live. If
	// listsLiveBrokers is set, no other broker is live.
	registered       []plan.Broker
	listsLiveBrokers bool

	// target is a proposal, or the entries of a plan that lack a starting point.
	target    []plan.Partition
	hasTarget bool
	// rollback is set if the tool offered its current document for rolling back.
	rollback bool
	plan     plan.Plan
	topics   []string
}

// Kind returns the kind that was detected.
func (f *File) Kind() Kind { return f.kind }

func (f *File) error(err error) error { return &Error{File: f.name, Err: err} }

func (f *File) wrongKind(lack string) error {
	return f.error(fmt.Errorf("%w: this is %s, which %s", ErrWrongKind, f.kind, lack))
}

// Topics returns the names in a topics-to-move file, in its order.
func (f *File) Topics() ([]string, error) {
	if f.topics == nil {
		return nil, f.wrongKind(`has no list like {"version":1,"topics":[{"topic":"orders"}]}`)
	}
	return f.topics, nil
}

// Target returns where the file would have Kafka's tool put its partitions:
// the end of a plan, the proposal in the tool's output, or else the placement
// that the file records, which makes it a rollback. It may be empty.
func (f *File) Target() (plan.Assignment, error) {
	switch {
	case f.hasTarget:
		a := assignment(f.target)
		for _, c := range f.plan.Changes {
			a[c.ID()] = c.To
		}
		return a, nil
	case f.kind == KindToolOutput && !f.rollback:
		return nil, f.wrongKind(fmt.Sprintf("is cut short before %q; to go back to its current assignment, remove the heading", proposedHeading))
	case f.state.Partitions == nil && f.kind != KindReassignment && f.kind != KindSnapshot && f.kind != KindToolOutput:
		return nil, f.wrongKind("does not say where replicas go; plan with it, or give a reassignment file")
	}
	return assignment(f.state.Partitions), nil
}

// Start returns where the file expects its partitions to be before they go to
// the [File.Target]. It is empty unless the file is a plan, or holds both the
// current and the proposed document.
func (f *File) Start() plan.Assignment {
	a := plan.Assignment{}
	if f.hasTarget {
		a = assignment(f.state.Partitions)
	}
	for _, c := range f.plan.Changes {
		a[c.ID()] = c.From
	}
	return a
}

func assignment(partitions []plan.Partition) plan.Assignment {
	a := make(plan.Assignment, len(partitions))
	for i := range partitions {
		a[partitions[i].ID()] = partitions[i].From()
	}
	return a
}

// Plan returns the valid plan in a file that says where each partition starts
// as well as where it goes. It is not checked against any cluster; for that,
// and for any other file, use [File.Import].
//
// A plan that was edited so that its cost changed loses its bound.
func (f *File) Plan() (plan.Plan, error) {
	const remedy = "; import it against a cluster"
	if !f.hasTarget {
		if _, err := f.Target(); err != nil {
			return plan.Plan{}, err
		}
		return plan.Plan{}, f.wrongKind("does not say where its partitions start from" + remedy)
	}
	if f.kind == KindPlan && len(f.target) == 0 {
		return f.plan, nil
	}
	var p plan.Plan
	start := f.Start()
	for _, to := range f.target {
		from, ok := start[to.ID()]
		if !ok {
			return plan.Plan{}, f.wrongKind(fmt.Sprintf("does not say where %v starts from%s", to.ID(), remedy))
		}
		p.Changes = append(p.Changes, plan.Change{Topic: to.Topic, Partition: to.Partition, From: from, To: to.From(), Reason: plan.ReasonRequested})
	}
	return p.For(f.state), nil
}

// Import returns the checked plan that takes c to the file's [File.Target]. A
// plan keeps its other steps.
//
// It fails with [plan.ErrStale] if c has a partition neither at its
// [File.Start] nor at its target, and with [plan.ErrWrongCluster] if the file
// is from another cluster.
func (f *File) Import(c plan.Cluster) (plan.Plan, error) {
	if f.kind == KindPlan {
		return f.importPlan(c)
	}
	target, err := f.Target()
	if err != nil {
		return plan.Plan{}, err
	}
	if err := (plan.Plan{ClusterID: f.state.ID}).Check(c); err != nil {
		return plan.Plan{}, err
	}
	if err := f.checkStart(c, target); err != nil {
		return plan.Plan{}, err
	}
	p, err := plan.Assign(c, target)
	if err != nil {
		return plan.Plan{}, err
	}
	// The topics must still be those that the file was made from.
	if err := p.For(f.state).Check(c); err != nil {
		return plan.Plan{}, err
	}
	return p, nil
}

func (f *File) importPlan(c plan.Cluster) (plan.Plan, error) {
	added, err := plan.Assign(c, assignment(f.target))
	if err != nil {
		return plan.Plan{}, err
	}
	p := f.plan
	p.Changes = slices.Concat(p.Changes, added.Changes)
	if err := p.Check(c); err != nil {
		return plan.Plan{}, err
	}
	return p.For(c), nil
}

func (f *File) checkStart(c plan.Cluster, target plan.Assignment) error {
	start, now := f.Start(), c.Assignment()
	var errs []error
	for _, id := range slices.SortedFunc(maps.Keys(start), plan.PartitionID.Compare) {
		was, is := start[id].Replicas, now[id].Replicas
		if is != nil && !slices.Equal(is, was) && !slices.Equal(is, target[id].Replicas) && len(errs) < maxFaults {
			errs = append(errs, &plan.PartitionError{Partition: id, Err: fmt.Errorf(
				"%w: its replicas are %v, not %v as in the file's current assignment; generate the proposal again", plan.ErrStale, is, was)})
		}
	}
	return errors.Join(errs...)
}
