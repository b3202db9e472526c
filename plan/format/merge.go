package format

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"

	"github.com/kmove/kmove/plan"
)

// Merge returns the one valid cluster that the files describe together. Each
// fills in what the others leave unknown, and where two disagree that is an
// [ErrConflict]. Of the stock tool's output it takes the current document.
//
// Brokers that no file lists are those that the replicas name. One that a
// snapshot names and does not list stays lost. [MergeWithNotes] says what else
// is concluded from the output of Kafka's tools.
func Merge(files ...*File) (plan.Cluster, error) {
	c, _, err := MergeWithNotes(files...)
	return c, err
}

// MergeWithNotes is [Merge], and also returns a sentence for people about each
// conclusion that the files support but do not state:
//
//   - A broker that kcat does not list is offline. So is one that shows no
//     sign of life, and has a replica that is offline or leaderless, or several
//     that are out of sync.
//   - The replicas that a broker with a failed log dir does not report are in
//     [plan.Partition.Offline].
//   - What only kafka-log-dirs shows is in [plan.Cluster.Hidden] if no file
//     lists the partition, and otherwise in [plan.Cluster.Strays].
func MergeWithNotes(files ...*File) (plan.Cluster, []string, error) {
	for _, f := range files {
		if !f.hasState {
			return plan.Cluster{}, nil, f.wrongKind("does not say where replicas are now; give a snapshot, or " + string(KindDescribe))
		}
	}
	m := merger{brokers: map[int32]int{}}
	for _, f := range files {
		m.file = f.name
		m.addState(f)
	}
	m.file = ""
	if len(m.cluster.Partitions) == 0 {
		for _, f := range files {
			if len(f.logDirs) > 0 {
				return plan.Cluster{}, nil, f.wrongKind("lacks the order of replicas; give " + string(KindDescribe) + " as well")
			}
		}
	}
	for _, f := range files {
		m.file = f.name
		for _, b := range f.registered {
			m.broker(b)
		}
		for _, p := range f.leaders {
			m.leader(p)
		}
	}
	m.file = ""
	m.addLogDirs(files)
	m.addNamed(files)
	m.markDeadBrokers(files)
	return m.result()
}

// merger builds a cluster without changing the files that it takes from.
type merger struct {
	cluster plan.Cluster
	// file is the name of the one being added.
	file string
	errs []error
	notes
	brokers map[int32]int
	// partitions is nil as long as the cluster's are those of one file.
	partitions map[plan.PartitionID]int
}

func (m *merger) fail(err error) {
	if err != nil && len(m.errs) < maxFaults {
		m.errs = append(m.errs, &Error{File: m.file, Err: err})
	}
}

func (m *merger) result() (plan.Cluster, []string, error) {
	c := m.cluster
	switch {
	case len(c.Partitions) > maxPartitions:
		m.fail(tooLarge(maxPartitions, "partitions"))
	case len(c.Brokers) > maxBrokers:
		m.fail(tooLarge(maxBrokers, "brokers"))
	case len(m.errs) > 0:
	case m.partitions == nil: // Read has checked them
		m.fail(plan.Cluster{Brokers: c.Brokers}.Validate())
	default:
		m.fail(c.Validate())
	}
	if len(m.errs) > 0 {
		return plan.Cluster{}, nil, errors.Join(m.errs...)
	}
	return c, m.notes, nil
}

// index finds the cluster's partitions, and makes them safe to change.
func (m *merger) index() map[plan.PartitionID]int {
	if m.partitions == nil {
		m.cluster.Partitions = slices.Clone(m.cluster.Partitions)
		m.partitions = make(map[plan.PartitionID]int, len(m.cluster.Partitions))
		for i := range m.cluster.Partitions {
			m.partitions[m.cluster.Partitions[i].ID()] = i
		}
	}
	return m.partitions
}

func (m *merger) addState(f *File) {
	c := &m.cluster
	m.fail(fill("the cluster id", &c.ID, f.state.ID))
	if rules := f.state.Rules; c.Rules.Empty() {
		c.Rules = rules
	} else if !rules.Empty() && !reflect.DeepEqual(c.Rules, rules) {
		m.fail(fmt.Errorf(`%w: its "rules" differ from those of an earlier file; keep the rules in one`, ErrConflict))
	}
	for _, b := range f.state.Brokers {
		if i, ok := m.brokers[b.ID]; ok && c.Brokers[i].Offline != b.Offline {
			m.fail(&plan.BrokerError{Broker: b.ID, Err: conflict(`"offline"`, c.Brokers[i].Offline, b.Offline)})
		}
		m.broker(b)
	}
	for _, name := range slices.Sorted(maps.Keys(f.state.Topics)) {
		m.fail(mergeTopic(c, name, f.state.Topics[name]))
	}
	c.Hidden, c.Strays = union(c.Hidden, f.state.Hidden), union(c.Strays, f.state.Strays)
	earlier := len(c.Measurements)
	for _, next := range f.state.Measurements {
		if !slices.ContainsFunc(c.Measurements[:earlier], func(m plan.Measurement) bool { return reflect.DeepEqual(m, next) }) {
			c.Measurements = append(c.Measurements, next)
		}
	}
	if c.Partitions == nil {
		c.Partitions = f.state.Partitions
		return
	}
	for _, p := range f.state.Partitions {
		m.partition(p)
	}
}

// addNamed adds the brokers that are known only by their replicas.
func (m *merger) addNamed(files []*File) {
	live := map[int32]bool{}
	for _, f := range files {
		for id := range f.named {
			was, seen := live[id]
			live[id] = (was || !seen) && f.kind != KindSnapshot
		}
	}
	before := len(m.cluster.Brokers)
	for id, ok := range live {
		if _, listed := m.brokers[id]; ok && !listed {
			m.broker(plan.Broker{ID: id})
		}
	}
	if len(m.cluster.Brokers) > before {
		slices.SortFunc(m.cluster.Brokers, func(a, b plan.Broker) int { return cmp.Compare(a.ID, b.ID) })
	}
}

func (m *merger) broker(b plan.Broker) {
	i, ok := m.brokers[b.ID]
	if !ok {
		m.brokers[b.ID], m.cluster.Brokers = len(m.cluster.Brokers), append(m.cluster.Brokers, b)
		return
	}
	have := &m.cluster.Brokers[i]
	err := cmp.Or(fill("the rack", &have.Rack, b.Rack), fillKnown("the weight", &have.Weight, b.Weight),
		fillKnown("the inbound capacity", &have.Limits.BytesInPerSec, b.Limits.BytesInPerSec),
		fillKnown("the outbound capacity", &have.Limits.BytesOutPerSec, b.Limits.BytesOutPerSec),
		fillKnown("the number of cores", &have.Limits.CPU, b.Limits.CPU))
	have.LogDirsError = cmp.Or(have.LogDirsError, b.LogDirsError)
	have.Cordoned, have.LogDirs = have.Cordoned || b.Cordoned, slices.Clone(have.LogDirs)
	for _, d := range b.LogDirs {
		j := slices.IndexFunc(have.LogDirs, func(o plan.LogDir) bool { return o.Path == d.Path })
		if j < 0 {
			have.LogDirs = append(have.LogDirs, d)
			continue
		}
		dir := &have.LogDirs[j]
		dir.Offline, dir.Cordoned = dir.Offline || d.Offline, dir.Cordoned || d.Cordoned
		err = cmp.Or(err, fillKnown("the size of "+d.Path, &dir.Total, d.Total),
			fill("the other data in "+d.Path, &dir.Other, d.Other), fill("the volume of "+d.Path, &dir.Volume, d.Volume))
	}
	if err != nil {
		m.fail(&plan.BrokerError{Broker: b.ID, Err: err})
	}
}

func mergeTopic(c *plan.Cluster, name string, t plan.Topic) error {
	if c.Topics == nil {
		c.Topics = map[string]plan.Topic{}
	}
	have, ok := c.Topics[name]
	if !ok {
		c.Topics[name] = t
		return nil
	}
	have.Internal, have.Tiered, have.UncleanElection = have.Internal || t.Internal, have.Tiered || t.Tiered, have.UncleanElection || t.UncleanElection
	err := cmp.Or(
		fill("the id", &have.ID, t.ID), fill("the min ISR", &have.MinISR, t.MinISR), fill("the cleanup policy", &have.Cleanup, t.Cleanup),
		fillKnown("the retention time", &have.Retention.Time, t.Retention.Time), fillKnown("the retention size", &have.Retention.Size, t.Retention.Size),
		fillMap("the config", &have.Overrides, t.Overrides),
	)
	if c.Topics[name] = have; err != nil {
		return &plan.TopicError{Topic: name, Err: err}
	}
	return nil
}

// leader merges the leader and ISR of a partition that is listed elsewhere.
func (m *merger) leader(p plan.Partition) {
	i, ok := m.index()[p.ID()]
	if !ok {
		m.fail(&plan.PartitionError{Partition: p.ID(), Err: invalid(`its state is given without its replicas; add the output of "get /brokers/topics/%s"`, p.Topic)})
		return
	}
	p.Replicas = m.cluster.Partitions[i].Replicas
	m.partition(p)
}

func (m *merger) partition(p plan.Partition) {
	i, ok := m.index()[p.ID()]
	if !ok {
		m.partitions[p.ID()], m.cluster.Partitions = len(m.cluster.Partitions), append(m.cluster.Partitions, p)
		return
	}
	have := &m.cluster.Partitions[i]
	var err error
	if !slices.Equal(have.Replicas, p.Replicas) {
		err = conflict("the replica list", have.Replicas, p.Replicas)
	} else {
		err = cmp.Or(
			fillKnown("the leader", &have.Leader, p.Leader), fillSet("the ISR", &have.ISR, p.ISR),
			fillSet("what is being added", &have.Adding, p.Adding), fillSet("what is being removed", &have.Removing, p.Removing),
			fillKnown("the size", &have.Size, p.Size), fillKnown("the traffic", &have.Traffic, p.Traffic),
			fillKnown("the egress", &have.Egress, p.Egress), fillKnown("the leader's CPU", &have.CPU, p.CPU),
			fillKnown("a follower's CPU", &have.FollowerCPU, p.FollowerCPU),
			fillSet("what is offline", &have.Offline, p.Offline), fillSet("the list of observers", &have.Observers, p.Observers),
			fillMap("the bytes copied to broker", &have.Copied, p.Copied), fillDirs(&have.Dirs, p.Dirs), fillMap("the future log dir on broker", &have.FutureDirs, p.FutureDirs),
		)
	}
	if err != nil {
		m.fail(&plan.PartitionError{Partition: p.ID(), Err: err})
	}
}

func conflict[T any](what string, a, b T) error {
	return fmt.Errorf("%w: %s is given as %+v and as %+v; use files that were taken at the same time", ErrConflict, what, a, b)
}

// fill sets *have to v, where the zero value says nothing.
func fill[T comparable](what string, have *T, v T) error {
	var zero T
	if *have = cmp.Or(*have, v); *have != v && v != zero {
		return conflict(what, *have, v)
	}
	return nil
}

func fillKnown[T ~int32 | ~int64 | ~float64](what string, have *plan.Optional[T], v plan.Optional[T]) error {
	if *have = cmp.Or(*have, v); *have != v && v.Known {
		return conflict(what, fmt.Sprint(have.Value), fmt.Sprint(v.Value))
	}
	return nil
}

func fillSet(what string, have *[]int32, v []int32) error {
	if *have == nil {
		*have = v
	} else if v != nil && !slices.Equal(slices.Sorted(slices.Values(*have)), slices.Sorted(slices.Values(v))) {
		return conflict(what, *have, v)
	}
	return nil
}

func fillDirs(have *[]string, v []string) (err error) {
	if *have == nil {
		*have = v
		return nil
	}
	*have = slices.Clone(*have)
	for i, dir := range v {
		err = cmp.Or(err, fill("a log dir", &(*have)[i], dir))
	}
	return err
}

func fillMap[K cmp.Ordered, V comparable](what string, have *map[K]V, v map[K]V) error {
	if len(v) == 0 {
		return nil
	}
	merged := maps.Clone(v)
	for _, k := range slices.Sorted(maps.Keys(*have)) {
		if other, ok := v[k]; ok && other != (*have)[k] {
			return conflict(fmt.Sprintf("%s %v", what, k), (*have)[k], other)
		}
		merged[k] = (*have)[k]
	}
	*have = merged
	return nil
}
