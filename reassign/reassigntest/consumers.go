package reassigntest

import (
	"context"
	"time"

	"github.com/kmove/kmove/internal/sim"
	"github.com/kmove/kmove/plan"
	"github.com/kmove/kmove/throttle"
)

// Consumer is a group that reads topics. A reassign.Sampler and
// reassign.ReadOffsets see its committed offsets. Every record has 1 KiB.
type Consumer struct {
	Group string
	// Topics are read in all the partitions that they have when the group starts.
	Topics []string
	// FromStart starts at the oldest record. Otherwise the group starts at the end.
	FromStart bool
	// Rate is the most that it reads from each partition. Zero is no limit.
	Rate throttle.Rate
	// CommitEvery is the time between its commits. Zero is 5 seconds.
	CommitEvery time.Duration
	// Share makes it a share group. Standalone makes it a group without members,
	// whose consumers assign partitions themselves. Denied makes it one that the
	// client may not describe.
	Share, Standalone, Denied bool
}

// Consume starts a group. Starting one that exists resets its offsets.
func (c *Cluster) Consume(consumer Consumer) error { return c.sim.Consume(sim.Consumer(consumer)) }

// StopConsuming stops a group. Its committed offsets stay.
func (c *Cluster) StopConsuming(group string) error { return c.sim.StopConsuming(group) }

// ReadLoad makes the cluster a reassign.LoadSource, like a metrics system that is
// always right. It gives the figures from [New] and [Cluster.SetLoad], and takes
// no virtual time. These figures and the groups of [Cluster.Consume] do not
// affect each other.
func (c *Cluster) ReadLoad(ctx context.Context, _ plan.Cluster) ([]plan.Reading, error) {
	return []plan.Reading{{Source: "simulator", At: c.Now(), Partitions: c.sim.Rates()}}, ctx.Err()
}
