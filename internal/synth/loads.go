package synth

import (
	"math/rand/v2"

	"github.com/kmove/kmove/plan"
)

// Loaded makes the cluster with every load known. Topics differ in how many
// consumer groups read them, and in what a byte costs their brokers in CPU.
func (s Spec) Loaded() plan.Cluster { return s.withLoads(s.Cluster()) }

func (s Spec) withLoads(c plan.Cluster) plan.Cluster {
	rng := rand.New(rand.NewPCG(s.Seed, 1))
	var groups, coresPerByte float64
	for i := range c.Partitions {
		p := &c.Partitions[i]
		if p.Partition == 0 {
			groups, coresPerByte = [...]float64{0, 1, 1, 2, 3, 8}[rng.IntN(6)], logNormal(rng, 2e-8, 0.6)
		}
		written := p.Traffic.Value
		p.Egress = plan.Known(written * groups)
		p.CPU, p.FollowerCPU = plan.Known(written*(6+groups)*coresPerByte), plan.Known(written*coresPerByte)
	}
	return c
}
