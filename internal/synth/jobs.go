package synth

import (
	"math"
	"math/rand/v2"
	"slices"
	"strings"

	"github.com/kmove/kmove/plan"
)

// Job is a cluster and what is asked of [plan.Generate] for it.
type Job struct {
	Name    string
	Cluster plan.Cluster
	Options plan.Options
}

// LoadJobs returns one job of each kind that balancing loads is tested on, with
// about the given number of partitions on 9 to 18 brokers. Nothing makes sure that
// its tolerance can be met.
func LoadJobs(seed uint64, partitions int) []Job {
	var jobs []Job
	add := func(name string, s Spec, aim plan.Aim, edit func(c *plan.Cluster, rng *rand.Rand)) {
		s.Seed = seed<<8 | uint64(len(jobs))
		rng := rand.New(rand.NewPCG(s.Seed, 2))
		c := s.inService(rng)
		if edit != nil {
			edit(&c, rng)
		}
		jobs = append(jobs, Job{name, c, plan.Options{Balance: aim, Tolerance: plan.DefaultTolerance}})
	}
	loads := plan.LoadAims()
	twelve, grown := Spec{Partitions: partitions, Brokers: 12, Racks: "abc"}, Spec{Partitions: partitions, Brokers: 9, Empty: 3, Racks: "abc"}
	add("scale-out", grown, plan.ByCount|loads, nil)
	add("default-scale-out", grown, plan.ByCount|plan.ByTopics|plan.ByBytes, nil)
	add("skew", Spec{Partitions: partitions, Brokers: 12, Racks: "abc", Skew: 1.5}, loads, leadLow)
	add("leaders-suffice", Spec{Partitions: partitions * 7 / 9, Brokers: 9, Racks: "abc"}, loads, leadLow)
	add("dense-disks", twelve, loads, func(c *plan.Cluster, _ *rand.Rand) {
		for _, b := range c.Brokers[6:] {
			b.LogDirs[0].Total.Value *= 2
		}
	})
	add("weights", twelve, plan.ByCount|loads, func(c *plan.Cluster, _ *rand.Rand) {
		for i := range c.Brokers {
			c.Brokers[i].Weight = plan.Known(float64(1 + i/6))
		}
	})
	add("leader-rack", Spec{Partitions: partitions, Brokers: 12, Racks: "abc", Factors: []int{2, 3, 3}}, loads, func(c *plan.Cluster, _ *rand.Rand) {
		c.Rules.Topics = []plan.TopicRule{{Topics: firstTopics(*c, partitions/18), Leaders: plan.Selector{Racks: []string{"a"}}}}
	})
	add("pool", Spec{Partitions: partitions, Brokers: 12, Empty: 3, Racks: "abc"}, loads, func(c *plan.Cluster, _ *rand.Rand) {
		c.Rules.Topics = []plan.TopicRule{{Topics: firstTopics(*c, partitions*5/18), Brokers: plan.Selector{IDs: []int32{10, 11, 12, 13, 14, 15}}, Exclusive: true}}
	})
	add("two-sites", Spec{Partitions: partitions * 7 / 9, Brokers: 11, Empty: 7, Racks: "abcdabcdabcddabcdd"}, plan.ByBytes|plan.ByTraffic, func(c *plan.Cluster, _ *rand.Rand) {
		site := func(racks string, n int) plan.Site {
			return plan.Site{Selector: plan.Selector{Racks: strings.Split(racks, "")}, Replicas: n}
		}
		c.Rules.Topics = []plan.TopicRule{{Topics: []string{"*"}, Spread: []plan.Site{site("abc", 2), site("d", 1)}}}
	})
	return jobs
}

// inService makes the cluster as Kafka and its clients would leave it, which is
// harder to balance than independent draws. The partitions of a topic are nearly
// alike, their traffic follows their size, and one topic in eight is empty.
// Unless the spec has a skew, each topic is dealt out to the brokers in turn.
func (s Spec) inService(rng *rand.Rand) plan.Cluster {
	c := s.Cluster()
	var size, writtenPerByte float64
	var start, shift int
	for i := range c.Partitions {
		p := &c.Partitions[i]
		if p.Partition == 0 {
			size, writtenPerByte = logNormal(rng, 1<<30, 1.2)*float64(min(1, rng.IntN(8))), logNormal(rng, 1e-5, 1.1)
			start, shift = rng.IntN(s.Brokers), rng.IntN(s.Brokers)
		}
		p.Size = plan.Known(plan.Bytes(logNormal(rng, size, 0.18)))
		p.Traffic = plan.Known(math.Round(logNormal(rng, writtenPerByte*float64(p.Size.Value), 0.12)))
		if n := int(p.Partition); s.Skew == 0 {
			deal(p.Replicas, c.Brokers[:s.Brokers], start+n, shift+n/s.Brokers)
		}
	}
	for i := range c.Brokers {
		c.Brokers[i].LogDirs = []plan.LogDir{{Path: "/data", Total: plan.Known(plan.Bytes(16 << 40))}}
	}
	return s.withLoads(c)
}

// deal puts the leader on the broker at the given place, and the followers on
// the next brokers in other racks that lie at least shift further on.
func deal(replicas []int32, brokers []plan.Broker, place, shift int) {
	for n := range replicas {
		for slices.ContainsFunc(replicas[:n], func(id int32) bool { return brokers[id-1].Rack == brokers[place%len(brokers)].Rack }) {
			place++
		}
		if replicas[n] = brokers[place%len(brokers)].ID; n == 0 {
			place += shift
		}
	}
}

// leadLow makes the lowest id the leader of about half of the partitions.
func leadLow(c *plan.Cluster, rng *rand.Rand) {
	for _, p := range c.Partitions {
		if rng.IntN(2) == 0 {
			slices.Sort(p.Replicas)
		}
	}
}

// firstTopics names the topics of the first n partitions.
func firstTopics(c plan.Cluster, n int) (names []string) {
	for _, p := range c.Partitions[:n] {
		if p.Partition == 0 {
			names = append(names, p.Topic)
		}
	}
	return names
}
