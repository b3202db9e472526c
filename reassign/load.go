package reassign

import (
	"context"
	"fmt"

	"github.com/kmove/kmove/internal/load"
	"github.com/kmove/kmove/plan"
)

// LoadSource measures load. [Sampler] does so through the Kafka protocol, and
// package prom through Prometheus. For another metrics system, use [LoadFunc].
type LoadSource interface {
	// ReadLoad returns what it can find out about c, which holds the figures of
	// the sources before it and must not be changed. Most sources return one
	// reading. What a source does not know it must leave unknown, and never zero.
	ReadLoad(ctx context.Context, c plan.Cluster) ([]plan.Reading, error)
}

// LoadFunc makes a function a [LoadSource].
type LoadFunc func(ctx context.Context, c plan.Cluster) (plan.Reading, error)

// ReadLoad calls f.
func (f LoadFunc) ReadLoad(ctx context.Context, c plan.Cluster) ([]plan.Reading, error) {
	r, err := f(ctx, c)
	return []plan.Reading{r}, err
}

// LoadMeter combines sources of load, and gives their figures to a snapshot.
// It keeps no state, so one value serves any number of calls.
type LoadMeter struct {
	// Sources are read in order. A figure replaces that of an earlier source, and
	// a topic's total is shared among its partitions as the earlier figures are.
	// So put a [Sampler] first, and a metrics system after it.
	Sources []LoadSource
	// CPU estimates the CPU figures that no source gives.
	CPU CPUModel
}

// CPUModel estimates the cores that a replica uses from the bytes that it
// handles. Where a source knows the brokers' real CPU, the estimates are scaled
// to add up to it.
type CPUModel struct {
	// LeaderIn weighs a byte that a leader takes from a producer, LeaderOut one
	// that it sends to a consumer or a follower, and FollowerIn one that a
	// follower fetches. If all are zero they are 0.7, 0.15 and 0.15.
	LeaderIn, LeaderOut, FollowerIn float64
	// BytesPerCore is how many weighted bytes one core handles in a second, where
	// the real CPU is unknown. Zero is 50 million. It changes no broker's share.
	BytesPerCore float64
}

// Measure returns a copy of c with the figures that the sources know, and with
// their origins in Measurements. Any other figure stays as it is in c. The notes
// tell people what could not be seen. Measure fails if any source does.
func (m LoadMeter) Measure(ctx context.Context, c plan.Cluster) (measured plan.Cluster, notes []string, err error) {
	model, err := load.CPUModel(m.CPU).WithDefaults()
	if err != nil {
		return plan.Cluster{}, nil, err
	}
	figures := load.Begin(c)
	for _, source := range m.Sources {
		readings, err := source.ReadLoad(ctx, figures.Cluster())
		if err != nil {
			return plan.Cluster{}, nil, fmt.Errorf("measuring load: %w", err)
		}
		for _, r := range readings {
			if err := figures.Apply(r); err != nil {
				return plan.Cluster{}, nil, err
			}
			notes = append(notes, r.Notes...)
		}
	}
	figures.EstimateCPU(model)
	return figures.Cluster(), notes, nil
}
