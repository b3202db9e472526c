// Package synth makes clusters from a seed, for tests and benchmarks.
package synth

import (
	"cmp"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"

	"github.com/kmove/kmove/plan"
)

// Spec describes a cluster. Equal specs give equal clusters.
type Spec struct {
	Seed       uint64
	Partitions int
	// Brokers hold the replicas, and Empty more hold none. Ids count from 1.
	Brokers, Empty int
	// Racks is dealt out to the brokers in turn, one letter a rack: "abc" makes
	// three even racks and "aab" two uneven ones. Empty means no racks.
	Racks string
	// Factors are the replication factors that topics draw from. Nil means 3.
	Factors []int
	// TopicSize is the number of partitions of every topic. Zero draws it from
	// 1 to 200, about 25 on average.
	TopicSize int
	// Skew makes the last of Brokers 1+Skew times as likely to get a replica
	// as the first.
	Skew float64
	// Lopsided makes the brokers with low ids hold most replicas, and lead nearly
	// all: each is drawn with a cubed random number, and each list is sorted.
	Lopsided bool
	// RackBlind places replicas without regard to racks.
	RackBlind bool
	// Unsized leaves sizes and traffic unknown. Otherwise both are log-normal,
	// and differ more between topics than within one.
	Unsized bool
}

// ScaleOut returns the spec of a three-rack cluster that has just grown by a
// fifth, to the given number of brokers.
func ScaleOut(partitions, brokers int) Spec {
	return Spec{Seed: 1, Partitions: partitions, Brokers: brokers - brokers/6, Empty: brokers / 6, Racks: "abc"}
}

// ScaleOuts returns the clusters that speed is measured on.
func ScaleOuts() []Spec {
	return []Spec{ScaleOut(10_000, 36), ScaleOut(100_000, 144), ScaleOut(1_000_000, 360)}
}

// Cluster makes the cluster, with its partitions sorted.
func (s Spec) Cluster() plan.Cluster {
	rng := rand.New(rand.NewPCG(s.Seed, 0))
	c := plan.Cluster{Partitions: make([]plan.Partition, 0, s.Partitions)}
	for i := range s.Brokers + s.Empty {
		b := plan.Broker{ID: int32(i + 1)}
		if s.Racks != "" {
			b.Rack = string(s.Racks[i%len(s.Racks)])
		}
		c.Brokers = append(c.Brokers, b)
	}
	racks := map[string]bool{}
	for _, b := range c.Brokers[:s.Brokers] {
		racks[b.Rack] = true
	}
	sizes := []int{1, 1, 3, 3, 6, 6, 6, 8, 12, 12, 12, 16, 16, 24, 24, 30, 32, 48, 64, 200}
	for t := 0; len(c.Partitions) < s.Partitions; t++ {
		topic, factor := fmt.Sprintf("topic-%07d", t), 3
		if s.Factors != nil {
			factor = s.Factors[rng.IntN(len(s.Factors))]
		}
		n := min(cmp.Or(s.TopicSize, sizes[rng.IntN(len(sizes))]), s.Partitions-len(c.Partitions))
		size, traffic := logNormal(rng, 1<<30, 1.3), logNormal(rng, 1<<16, 1.3)
		for i := range n {
			p := plan.Partition{Topic: topic, Partition: int32(i), Replicas: s.place(rng, c.Brokers, min(factor, s.Brokers), len(racks))}
			if !s.Unsized {
				p.Size, p.Traffic = plan.Known(plan.Bytes(logNormal(rng, size, 0.4))), plan.Known(math.Round(logNormal(rng, traffic, 0.4)))
			}
			c.Partitions = append(c.Partitions, p)
		}
	}
	return c
}

func logNormal(rng *rand.Rand, median, sigma float64) float64 {
	return median * math.Exp(sigma*rng.NormFloat64())
}

// place draws distinct brokers, in distinct racks until every rack has one.
func (s Spec) place(rng *rand.Rand, brokers []plan.Broker, factor, racks int) []int32 {
	replicas := make([]int32, 0, factor)
	for len(replicas) < factor {
		i := rng.IntN(s.Brokers)
		if s.Lopsided {
			i = int(math.Pow(rng.Float64(), 3) * float64(s.Brokers))
		}
		if rng.Float64()*(1+s.Skew) > 1+s.Skew*float64(i)/float64(max(1, s.Brokers-1)) {
			continue
		}
		apart := !s.RackBlind && len(replicas) < racks
		if !slices.ContainsFunc(replicas, func(id int32) bool { return id == brokers[i].ID || apart && brokers[id-1].Rack == brokers[i].Rack }) {
			replicas = append(replicas, brokers[i].ID)
		}
	}
	if s.Lopsided {
		slices.Sort(replicas)
	}
	return replicas
}
