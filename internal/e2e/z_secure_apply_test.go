package e2e

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/kmove/kmove/internal/kafkatest"
	"github.com/kmove/kmove/internal/launch"
	"github.com/kmove/kmove/plan"
	"github.com/kmove/kmove/reassign"
	"github.com/kmove/kmove/reassign/connect"
	"github.com/kmove/kmove/throttle"
)

// grant is an ACL, and the words with which an error must ask for it.
type grant struct {
	kafkatest.ACL
	words string
}

var operationNames = map[kmsg.ACLOperation]string{
	kmsg.ACLOperationDescribe: "Describe", kmsg.ACLOperationDescribeConfigs: "DescribeConfigs",
	kmsg.ACLOperationAlter: "Alter", kmsg.ACLOperationAlterConfigs: "AlterConfigs",
}

func onCluster(op kmsg.ACLOperation) grant {
	return grant{kafkatest.ACL{Operation: op, Type: kmsg.ACLResourceTypeCluster}, operationNames[op] + " on the cluster"}
}

func onTopic(op kmsg.ACLOperation, topic string) grant {
	return grant{kafkatest.ACL{Operation: op, Type: kmsg.ACLResourceTypeTopic, Name: topic}, fmt.Sprintf("%s on topic %q", operationNames[op], topic)}
}

func (m *migration) allow(grants ...grant) {
	m.t.Helper()
	acls := make([]kafkatest.ACL, len(grants))
	for i, g := range grants {
		acls[i] = g.ACL
	}
	m.Allow(acls...)
}

// wantEachNamed checks that without any one of the grants, call asks for it and
// leaves the cluster as c has it.
func (m *migration) wantEachNamed(c plan.Cluster, kept, grants []grant, call func() error) {
	m.t.Helper()
	for i, missing := range grants {
		m.allow(slices.Concat(kept, grants[:i], grants[i+1:])...)
		if err := call(); err == nil || !strings.Contains(err.Error(), missing.words) {
			m.t.Errorf("without %s: %v", missing.words, err)
		}
		m.wantAt(c)
	}
}

// securedDrain holds the library to the ACLs in docs/versions-and-acls.md.
func securedDrain(t *testing.T, k *kafkatest.Kafka) {
	hidden := k.Topic([][]int32{{1}})
	m := newMigration(t, k, 100<<10, [][]int32{{1}, {1}, {2}})
	whole := m.snapshot()
	bootstrap, properties := k.Login(launch.User)
	m.kafka = reassign.Kafka(securedClient(t, bootstrap, properties))
	sight := []grant{onTopic(kmsg.ACLOperationDescribe, m.topic)}

	m.step("a snapshot")
	reading := []grant{onCluster(kmsg.ACLOperationDescribe), onTopic(kmsg.ACLOperationDescribeConfigs, m.topic)}
	m.wantEachNamed(whole, sight, reading, func() error {
		_, err := reassign.Snapshot(t.Context(), m.kafka)
		return err
	})
	m.allow(slices.Concat(sight, reading)...)
	c := m.snapshot()
	p := m.planned(plan.Drain(c, plan.DrainOptions{Brokers: []int32{1}}))
	if len(p.Changes) != 2 || !slices.ContainsFunc(p.Shortfalls, func(s plan.Shortfall) bool { return s.Cause == plan.CauseHidden }) {
		t.Errorf("the plan does not own up to %s: %v", hidden, p)
	}

	m.step("a throttled run")
	cfg := reassign.Config{Throttle: throttle.At(brisk)}
	apply := func() error {
		_, err := m.runner(cfg).Apply(t.Context(), p)
		return err
	}
	writing := []grant{onCluster(kmsg.ACLOperationAlter), onCluster(kmsg.ACLOperationAlterConfigs), onTopic(kmsg.ACLOperationAlterConfigs, m.topic)}
	m.wantEachNamed(c, slices.Concat(sight, reading), writing, apply)
	m.wantEachNamed(c, writing, sight, apply)

	m.step("with a topic journal, and a hidden topic left on the broker")
	const journal = "runs"
	opts, err := connect.Options(bootstrap, properties)
	kafkatest.Must(t, err)
	cfg.Journal = reassign.TopicJournal(journal, opts...)
	m.allow(slices.Concat(sight, writing, []grant{
		onTopic(kmsg.ACLOperationCreate, journal), onTopic(kmsg.ACLOperationRead, journal),
		onTopic(kmsg.ACLOperationWrite, journal), onTopic(kmsg.ACLOperationDescribeConfigs, journal),
		{ACL: kafkatest.ACL{Operation: kmsg.ACLOperationWrite, Type: kmsg.ACLResourceTypeTransactionalId, Name: "kmove-" + journal}},
	})...)
	if err := apply(); !errors.Is(err, reassign.ErrIncomplete) || !strings.Contains(err.Error(), hidden) {
		t.Errorf("the drain ended with %v, though %s is still on the broker", err, hidden)
	}
	_, err = k.Admin.DeleteTopic(t.Context(), journal)
	kafkatest.Must(t, err)
	m.wantAt(c.After(p))
}
