package e2e

import (
	"testing"
	"time"

	"github.com/kmove/kmove/internal/admin/admintest"
	"github.com/kmove/kmove/internal/kafkatest"
	"github.com/kmove/kmove/reassign"
)

// The simulator passes the same suite.
func TestDriverConforms(t *testing.T) {
	cluster := kafkatest.Shared(t).Cluster
	admintest.Run(t, func(t *testing.T, topics []admintest.Topic) admintest.Cluster {
		k := kafkatest.On(t, cluster)
		c := admintest.Cluster{
			Driver: reassign.Kafka(k.Client()).Driver(), Stop: k.Stop, Restart: k.Restart,
			Release: [2]int{cluster.Version.Major, cluster.Version.Minor}, ZooKeeper: cluster.Version.ZooKeeper(),
			Write: func(topic string) { k.Fill(topic, 100_000) },
			Consume: func(name, topic string) func() {
				return k.Clients().Consume(topic, 0, group(name, 100*time.Millisecond)...)
			},
		}
		for _, topic := range topics {
			name := k.Topic(topic.Replicas)
			if topic.Size > 0 {
				k.Fill(name, int(topic.Size))
			}
			c.Topics = append(c.Topics, name)
		}
		return c
	})
}
