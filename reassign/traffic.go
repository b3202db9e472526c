package reassign

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/kmove/kmove/internal/load"
	"github.com/kmove/kmove/internal/sample"
	"github.com/kmove/kmove/plan"
)

// DefaultSample is how long a [Sampler] watches unless it is told.
const DefaultSample = 10 * time.Second

// Sampler is the [LoadSource] that needs nothing but the Kafka protocol. It
// finds each partition's Traffic from how its log grows, and its Egress from how
// the offsets of consumer groups and share groups advance. It changes nothing,
// and it waits by the cluster's own clock.
//
// It cannot see consumers that never commit, and it counts what consumers fetch
// from followers as the leader's. It needs the ACL Describe on the cluster, the
// topics and the groups. docs/measuring.md has the details.
type Sampler struct {
	Admin Admin
	// Duration is how long to watch. Zero is [DefaultSample]. Longer is more
	// exact for bursty producers, and for groups that are behind.
	Duration time.Duration
	// History, if not zero, gives the figures of the busy hours within that much
	// of the past, which it finds by searching the logs by timestamp. A partition
	// whose history cannot be told has the figures of the sample.
	History time.Duration
	// Percentile says which hours are busy: those at or above it, when the hours
	// are ranked by the whole cluster's traffic. Zero is 95.
	Percentile float64
	// OnProgress, if not nil, is told after each step how many of all are done.
	OnProgress func(done, all int)
}

// ReadLoad implements [LoadSource]. Its readings are named "sample" and "history".
func (s Sampler) ReadLoad(ctx context.Context, c plan.Cluster) ([]plan.Reading, error) {
	if s.Admin == nil {
		return nil, fmt.Errorf("%w: the Sampler has no Admin", plan.ErrInvalid)
	}
	return sample.Read(ctx, s.Admin.Driver(), c, sample.Options{
		Duration: cmp.Or(s.Duration, DefaultSample), History: s.History, Percentile: s.Percentile, Progress: s.OnProgress,
	})
}

// SampleTraffic returns a copy of c with the Traffic of each partition measured
// over d, as a [Sampler] does. It asks nothing about groups, and sets no other
// figure. A partition that cannot be measured, such as one without a leader,
// keeps the Traffic that it has in c.
func SampleTraffic(ctx context.Context, a Admin, c plan.Cluster, d time.Duration) (plan.Cluster, error) {
	readings, err := sample.Read(ctx, a.Driver(), c, sample.Options{Duration: d, TrafficOnly: true})
	if err != nil {
		return plan.Cluster{}, fmt.Errorf("sampling traffic: %w", err)
	}
	figures := load.Begin(c)
	if err := figures.Apply(readings[0]); err != nil {
		return plan.Cluster{}, err
	}
	return figures.Cluster(), nil
}
