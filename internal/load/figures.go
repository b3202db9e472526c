// Package load is the arithmetic of measuring load. It turns offsets, sizes and
// committed offsets into rates, picks the busy hours of a history, estimates CPU,
// and merges the readings of several sources. It is pure: package sample makes
// the requests. docs/measuring.md describes the methods.
package load

import (
	"fmt"
	"math"
	"slices"

	"github.com/kmove/kmove/plan"
)

// figure is one of the numbers that a reading can give a partition.
type figure struct {
	load plan.Aim
	of   func(*plan.Partition) *plan.Optional[float64]
	in   func(plan.Rates) plan.Optional[float64]
}

var (
	traffic = figure{
		plan.ByTraffic, func(p *plan.Partition) *plan.Optional[float64] { return &p.Traffic },
		func(r plan.Rates) plan.Optional[float64] { return r.Traffic },
	}
	egress = figure{
		plan.ByEgress, func(p *plan.Partition) *plan.Optional[float64] { return &p.Egress },
		func(r plan.Rates) plan.Optional[float64] { return r.Egress },
	}
	leaderCPU = figure{
		plan.ByCPU, func(p *plan.Partition) *plan.Optional[float64] { return &p.CPU },
		func(r plan.Rates) plan.Optional[float64] { return r.CPU },
	}
	followerCPU = figure{
		plan.ByCPU, func(p *plan.Partition) *plan.Optional[float64] { return &p.FollowerCPU },
		func(r plan.Rates) plan.Optional[float64] { return r.FollowerCPU },
	}
	figures = []figure{traffic, egress, leaderCPU, followerCPU}
)

// Figures is a cluster that readings are being applied to.
type Figures struct {
	cluster plan.Cluster
	origins origins
	// brokerCPU holds the cores that brokers were seen to use, and cpuSource who saw it.
	brokerCPU map[int32]float64
	cpuSource string
}

// Begin starts from a copy of c.
func Begin(c plan.Cluster) *Figures {
	c = c.Clone()
	return &Figures{cluster: c, origins: originsOf(c), brokerCPU: map[int32]float64{}}
}

// Cluster returns the cluster with the figures so far. It shares memory with f.
func (f *Figures) Cluster() plan.Cluster {
	f.cluster.Measurements = f.origins.list(f.cluster.Partitions)
	return f.cluster
}

// Apply replaces the figures that r knows, and leaves the others as they are.
// Partitions and brokers that the cluster lacks are passed over.
func (f *Figures) Apply(r plan.Reading) error {
	if err := validate(r); err != nil {
		return err
	}
	partitions := f.cluster.Partitions
	origin := map[plan.Aim]int32{}
	set := func(i int, fig figure, value float64) {
		if origin[fig.load] == 0 {
			origin[fig.load] = f.origins.add(plan.Measurement{Load: fig.load, Source: r.Source, At: r.At, Window: r.Window})
		}
		*fig.of(&partitions[i]) = plan.Known(value)
		f.origins.of[fig.load][i] = origin[fig.load]
	}

	members := map[string][]int{}
	for i := range partitions {
		if _, ok := r.Topics[partitions[i].Topic]; ok {
			members[partitions[i].Topic] = append(members[partitions[i].Topic], i)
		}
	}
	for topic, indexes := range members {
		for _, fig := range figures {
			if total := fig.in(r.Topics[topic]); total.Known {
				for j, share := range shares(partitions, indexes, fig) {
					set(indexes[j], fig, total.Value*share)
				}
			}
		}
	}
	for i := range partitions {
		rates := r.Partitions[partitions[i].ID()]
		for _, fig := range figures {
			if value := fig.in(rates); value.Known {
				set(i, fig, value.Value)
			}
		}
	}

	for broker, cores := range r.BrokerCPU {
		f.brokerCPU[broker], f.cpuSource = cores, r.Source
	}
	if sizeVolumes(f.cluster, r.Volumes) {
		f.origins.volumes = []plan.Measurement{{Load: plan.ByBytes, Source: r.Source, At: r.At}}
	}
	return nil
}

// shares divides a topic's total among its partitions. It goes by the first of
// these that is not zero throughout: the figure itself, the traffic, the size.
// A partition that lacks the basis counts as an average one.
func shares(partitions []plan.Partition, indexes []int, fig figure) []float64 {
	size := func(p *plan.Partition) *plan.Optional[float64] {
		return &plan.Optional[float64]{Value: float64(p.Size.Value), Known: p.Size.Known}
	}
	for _, basis := range []func(*plan.Partition) *plan.Optional[float64]{fig.of, traffic.of, size} {
		var sum, known float64
		for _, i := range indexes {
			if v := basis(&partitions[i]); v.Known {
				sum, known = sum+v.Value, known+1
			}
		}
		if sum > 0 {
			mean, out := sum/known, make([]float64, len(indexes))
			for j, i := range indexes {
				out[j] = basis(&partitions[i]).Or(mean) / (mean * float64(len(indexes)))
			}
			return out
		}
	}
	return slices.Repeat([]float64{1 / float64(len(indexes))}, len(indexes))
}

func validate(r plan.Reading) error {
	if r.Source == "" {
		return fmt.Errorf("%w: a reading of load must name its Source", plan.ErrInvalid)
	}
	refuse := func(subject string) error {
		return fmt.Errorf("%w: the source %q gives %s a figure that is negative or not finite; leave such a figure unknown", plan.ErrInvalid, r.Source, subject)
	}
	for id, rates := range r.Partitions {
		if !validRates(rates) {
			return refuse("partition " + id.String())
		}
	}
	for topic, rates := range r.Topics {
		if !validRates(rates) {
			return refuse(fmt.Sprintf("topic %q", topic))
		}
	}
	for broker, cores := range r.BrokerCPU {
		if !Valid(cores) {
			return refuse(fmt.Sprint("broker ", broker))
		}
	}
	return nil
}

func validRates(r plan.Rates) bool {
	return !slices.ContainsFunc(figures, func(fig figure) bool { return !Valid(fig.in(r).Or(0)) })
}

// Valid reports whether v can be a load: it is finite and not negative.
func Valid(v float64) bool { return v >= 0 && !math.IsInf(v, 1) }
