package admintest

import (
	"crypto/rand"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/kmove/kmove/internal/admin"
	"github.com/kmove/kmove/plan"
	"github.com/kmove/kmove/throttle"
)

var topicChecks = []check{
	{"a topic is created, grown and deleted where it is told", nil, func(t *trial) {
		name := "made-" + rand.Text()
		t.Topics = []string{name}
		create := func(replicas ...[]int32) error {
			return t.d.CreateTopic(t.ctx, name, replicas, map[string]string{"retention.ms": "7000000"})
		}
		grow := func(first int32, replicas ...[]int32) error { return t.d.GrowTopic(t.ctx, name, first, replicas) }

		t.gives("before it exists", []error{
			t.partition(t.id(0, 0)).Err, grow(1, list(1)), t.d.DeleteTopic(t.ctx, name, ""), create(list(1, 1)), create(list(1, 2), list(3)),
		}, kerr.UnknownTopicOrPartition, kerr.UnknownTopicOrPartition, kerr.UnknownTopicOrPartition, kerr.InvalidReplicaAssignment, kerr.InvalidReplicaAssignment)
		t.gives("creating it twice", []error{create(list(2, 1), list(3, 4)), create(list(1))}, nil, kerr.TopicAlreadyExists)
		t.becomes(t.id(0, 1), "[3 4] leader 3 isr [3 4]")
		t.await("its config", "own 7000000", func() string { return t.config(admin.Resource{Topic: name}, "retention.ms", admin.AnyBroker) })

		t.gives("growing it", []error{grow(2, list(4)), grow(3, list(4, 1)), grow(2, list(4, 1)), grow(2, list(4, 1))},
			kerr.InvalidReplicaAssignment, kerr.InvalidReplicaAssignment, nil, kerr.InvalidPartitions)
		t.becomes(t.id(0, 2), "[4 1] leader 4 isr [1 4]")
		past := t.partition(t.id(0, 3))
		if t.gives("a partition past the end", []error{past.Err}, kerr.UnknownTopicOrPartition); past.TopicSize != 3 {
			t.Errorf("the topic has %d partitions", past.TopicSize)
		}
		c, err := t.d.Metadata(t.ctx)
		t.ok(err)
		if id := c.Topics[name].ID; id != past.TopicID || (id != "") != t.since(2, 8) {
			t.Errorf("its id is %q and %q", id, past.TopicID)
		}

		t.ok(t.d.DeleteTopic(t.ctx, name, past.TopicID))
		t.becomes(t.id(0, 0), "unknown")
		if past.TopicID == "" {
			return
		}
		// In ZooKeeper mode the name stays taken a little longer than it is shown.
		t.await("creating it anew", "<nil>", func() string { return fmt.Sprint(create(list(1))) })
		t.gives("deleting its namesake by the old id", []error{t.d.DeleteTopic(t.ctx, name, past.TopicID)}, kerr.UnknownTopicOrPartition)
		t.stays(t.id(0, 0), "[1] leader 1 isr [1]")
		t.ok(t.d.DeleteTopic(t.ctx, name, ""))
	}},
	{"a creation is validated without effect, whether or not the name is taken", []Topic{on(0, list(1))}, func(t *trial) {
		before, err := t.d.Metadata(t.ctx)
		t.ok(err)
		for _, name := range []string{t.Topics[0], "unmade-" + rand.Text()} {
			t.gives("validating "+name, []error{
				t.d.ValidateTopic(t.ctx, name, [][]int32{{1, 2}}, map[string]string{"retention.ms": "7000000"}),
				t.d.ValidateTopic(t.ctx, name, [][]int32{{1, 1}}, nil),
				t.d.ValidateTopic(t.ctx, name, [][]int32{{1, 2}}, map[string]string{"retention.ms": "soon"}),
			}, nil, kerr.InvalidReplicaAssignment, kerr.InvalidConfig)
			if t.since(3, 9) {
				tooMany := slices.Repeat([][]int32{{1}}, 10_001)
				t.gives("too many partitions", []error{t.d.ValidateTopic(t.ctx, name, tooMany, nil)}, kerr.PolicyViolation)
			}
		}
		t.stays(t.id(0, 0), "[1] leader 1 isr [1]")
		if after, err := t.d.Metadata(t.ctx); err != nil || len(after.Topics) > len(before.Topics) {
			t.Errorf("the topics were %v and are %v (%v)", before.Topics, after.Topics, err)
		}
	}},
	{"features are checked without effect", []Topic{on(0, list(1))}, func(t *trial) {
		t.ok(t.d.Authorize(t.ctx, admin.Needs{Alter: true, Elect: true, MoveDirs: true, BrokerConfigs: true, Configure: t.Topics, Cut: t.Topics}))
		t.pause(500 * time.Millisecond)
		for _, b := range list(1, 2, 3, 4) {
			if got := t.config(admin.Resource{Broker: b}, throttle.OutRateConfig, b); strings.HasPrefix(got, "own") {
				t.Errorf("the rate of broker %d is %s", b, got)
			}
		}
	}},
	{"in mid-move a topic grows by the longer list and is deleted with its move", []Topic{on(bulk, list(1, 2))}, func(t *trial) {
		if t.ZooKeeper {
			t.Skip("ZooKeeper mode lets neither happen")
		}
		id := t.id(0, 0)
		t.hold()
		t.move(id, 1, 4)
		t.gives("growing it", []error{
			t.d.GrowTopic(t.ctx, id.Topic, 1, [][]int32{{1, 2}}), t.d.GrowTopic(t.ctx, id.Topic, 1, [][]int32{{1, 2, 3}}),
		}, kerr.InvalidReplicaAssignment, nil)
		t.ok(t.d.DeleteTopic(t.ctx, id.Topic, ""))
		if moves, err := t.d.Reassignments(t.ctx); err != nil || len(moves) > 0 {
			t.Errorf("the moves are %v (%v)", moves, err)
		}
		t.becomes(plan.PartitionID{Topic: id.Topic}, "unknown")
	}},
}
