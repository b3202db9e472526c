package plan

import (
	"fmt"
	"slices"

	"github.com/kmove/kmove/internal/rules"
)

// Problem is something that is out of line in a cluster.
type Problem struct {
	Kind ProblemKind
	// Topic, Partition and Broker give the place, as far as there is one.
	Topic     string
	Partition Optional[int32]
	Broker    Optional[int32]
	// Detail is a full explanation for people, the place included.
	Detail string
}

// String returns the Detail.
func (p Problem) String() string { return p.Detail }

// ProblemKind is the kind of a [Problem].
type ProblemKind string

// The kinds of problem.
const (
	ProblemRule        ProblemKind = "rule"          // a partition breaks a rule; [Repair] mends it
	ProblemUnmeetable  ProblemKind = "unmeetable"    // a topic's rules contradict each other, or the brokers cannot meet them
	ProblemOffline     ProblemKind = "offline"       // a replica is offline; [Heal] replaces it
	ProblemUnderMinISR ProblemKind = "under-min-isr" // a partition has too few replicas in sync to take acks=all writes
	ProblemRack        ProblemKind = "rack"          // a partition could use more racks, or a broker has none
	ProblemDiskFill    ProblemKind = "disk-fill"     // a disk is above the ceiling that the rules set
	ProblemCapacity    ProblemKind = "capacity"      // a broker carries more than its capacity
)

// Problems lists what is out of line in c: with its [Rules], with its topics'
// placement constraints, and with the health and spread that every partition
// should have. It does not judge balance. A partition in mid-move counts where it
// is going. Brokers come first, and then partitions in order.
func Problems(c Cluster) ([]Problem, error) {
	if err := c.Validate(); err != nil {
		return nil, err
	}
	rackless := c.book(rules.Options{}).Rackless()
	m, err := newModel(c, request{ignoreRacks: len(rackless) > 0, repair: true})
	if err != nil {
		return nil, err
	}
	out := m.brokerProblems(rackless)
	unmeetable := int32(-1) // the latest topic that was found so
	for p := range int32(m.Home.Len()) {
		if why := m.unmeetable(p); why != "" && unmeetable != m.Topic[p] {
			topic := m.partition(p).Topic
			out = append(out, Problem{Kind: ProblemUnmeetable, Topic: topic, Detail: fmt.Sprintf("topic %q: %s", topic, why)})
			unmeetable = m.Topic[p]
		}
		out = m.partitionProblems(out, p)
	}
	return out, nil
}

func (m *model) brokerProblems(rackless []int32) []Problem {
	var out []Problem
	for _, l := range m.cluster.Loads() {
		add := func(kind ProblemKind, detail string) {
			out = append(out, Problem{Kind: kind, Broker: Known(l.Broker), Detail: fmt.Sprintf("broker %d %s", l.Broker, detail)})
		}
		if slices.Contains(rackless, l.Broker) {
			add(ProblemRack, "has no rack and other brokers do")
		}
		for _, use := range m.book.Disks(l.Broker).Usage() {
			if ceiling := m.ceiling(); ceiling > 0 && use.Fill() > ceiling {
				add(ProblemDiskFill, fmt.Sprintf("has %s %.1f%% full, above the ceiling of %.4g%%", use.Dir, 100*use.Fill(), 100*ceiling))
			}
		}
		for _, r := range Resources() {
			if use := l.Of(r.Aim); use.overCapacity() {
				add(ProblemCapacity, fmt.Sprintf("carries %s of %v, above its capacity of %s", r.Unit.Format(use.Load), r.Aim, r.Unit.Format(use.Capacity.Value)))
			}
		}
	}
	return out
}

// unmeetable says why no plan can bring p in line with its rules, or is empty.
func (m *model) unmeetable(p int32) string {
	policy, breach := m.policy(p), m.breach(p)
	switch {
	case policy.Conflict.Refused():
		return policy.Conflict.String()
	case !breach.Refused():
		return ""
	case policy.Pinned.Refused():
		return fmt.Sprintf("%v, but %v", policy.Pinned, breach)
	}
	if r := policy.Placeable(m.partition(p).To().Replicas, m.ruledFactor(p)); r.Refused() {
		return r.String()
	}
	return ""
}

func (m *model) partitionProblems(out []Problem, p int32) []Problem {
	part := m.partition(p)
	replicas := part.To().Replicas
	add := func(kind ProblemKind, broker int32, detail string) {
		problem := Problem{Kind: kind, Topic: part.Topic, Partition: Known(part.Partition), Detail: fmt.Sprintf("%v %v: %s", part.ID(), replicas, detail)}
		if broker != rules.NoBroker {
			problem.Broker = Known(broker)
		}
		out = append(out, problem)
	}
	if r := m.policy(p).Breach(replicas); r.Refused() {
		add(ProblemRule, r.Broker, r.String())
	} else if i := slices.IndexFunc(replicas, func(id int32) bool { return m.book.Crowds(part.Topic, replicas, id) }); i >= 0 && !m.policy(p).Stays().Refused() {
		add(ProblemRack, rules.NoBroker, fmt.Sprintf("it has more replicas in rack %q than it needs to", m.brokers[m.Home.Of(p)[i]].Rack))
	}
	for i, id := range replicas {
		if m.lost(p, m.Home.Of(p)[i]) {
			add(ProblemOffline, id, fmt.Sprintf("its replica on broker %d is offline", id))
		}
	}
	if n, least := m.inSync(part), rules.NeedInSync(m.book.MinISR(part.Topic), len(replicas)); n < least {
		add(ProblemUnderMinISR, rules.NoBroker, fmt.Sprintf("it has %s in sync and needs %d", plural(n, "replica"), least))
	}
	return out
}
