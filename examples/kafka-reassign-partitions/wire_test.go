package main

import (
	"sync/atomic"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/kmove/kmove/internal/kafka"
	"github.com/kmove/kmove/throttle"
)

// onFakeBroker returns the tool on broker 0, whose first few answers to one kind of request are given.
func onFakeBroker(t *testing.T, key kmsg.Key, few int32, reply func(kmsg.Request) kmsg.Response) (b *bench, asked *atomic.Int32) {
	fake, err := kfake.NewCluster(kfake.NumBrokers(1), kfake.SeedTopics(1, "t"))
	must(t, err)
	t.Cleanup(fake.Close)
	asked = new(atomic.Int32)
	fake.ControlKey(key.Int16(), func(req kmsg.Request) (kmsg.Response, error, bool) {
		fake.KeepControl()
		return reply(req), nil, asked.Add(1) <= few
	})
	b = newBench(t, "t-0 0")
	client, err := kgo.NewClient(kgo.SeedBrokers(fake.ListenAddrs()...))
	must(t, err)
	t.Cleanup(client.Close)
	b.driver = kafka.New(client)
	return b, asked
}

func TestDirMoveWaitsForItsReplicaUntilTheTimeout(t *testing.T) {
	b, _ := onFakeBroker(t, kmsg.AlterReplicaLogDirs, 3, func(req kmsg.Request) kmsg.Response {
		resp := req.ResponseKind().(*kmsg.AlterReplicaLogDirsResponse)
		resp.Topics = []kmsg.AlterReplicaLogDirsResponseTopic{{
			Topic: "t", Partitions: []kmsg.AlterReplicaLogDirsResponseTopicPartition{{ErrorCode: kerr.ReplicaNotAvailable.Code}},
		}}
		return resp
	})
	moves := dirMoves(targetOf(t, "t-0 0 dirs=/d"))
	wantError(t, b.startDirMoves(t.Context(), moves), "Timed out before log directory move could be started for: t-0-0")
	b.timeoutMillis = 60000
	must(t, b.startDirMoves(t.Context(), moves))
	b.printed(t, "Successfully started moving log directory to /d for replica t-0 with broker 0 ")
}

func TestThrottleIsAwaitedUntilTheBrokerShowsIt(t *testing.T) {
	b, asked := onFakeBroker(t, kmsg.DescribeConfigs, 2, func(req kmsg.Request) kmsg.Response {
		resp := req.ResponseKind().(*kmsg.DescribeConfigsResponse)
		resp.Resources = []kmsg.DescribeConfigsResponseResource{{ResourceType: kmsg.ConfigResourceTypeTopic, ResourceName: "t"}}
		return resp
	})
	must(t, b.enforce(t.Context(), wishes{0: {topicResource("t"): {throttle.OutListConfig: "0:0"}}}))
	if n := asked.Load(); n != 3 {
		t.Errorf("read %d times, and the third was the first to show it", n)
	}
}
