package logdir_test

import (
	"fmt"
	"testing"

	"github.com/kmove/kmove/internal/synth"
	"github.com/kmove/kmove/logdir"
	"github.com/kmove/kmove/plan"
)

// withNewDisk returns a cluster whose brokers have each been given a fourth disk,
// twice the size of the others.
func withNewDisk(spec synth.Spec) plan.Cluster { return spec.OnDisks(1, 1, 1, 2) }

var jobs = []struct {
	name    string
	prepare func(plan.Cluster) planner
}{
	{"balance", func(plan.Cluster) planner { return balance(logdir.Options{}) }},
	{"empty", func(c plan.Cluster) planner {
		var opts logdir.EmptyOptions
		for _, b := range c.Brokers {
			opts.Dirs = append(opts.Dirs, logdir.Dir{Broker: b.ID, Path: "/d1"})
		}
		return empty(opts)
	}},
	{"place", func(c plan.Cluster) planner {
		p, err := plan.Generate(c, plan.Options{Balance: plan.ByCount})
		for i := range p.Changes {
			p.Changes[i].To.Dirs = nil
		}
		return func(c plan.Cluster) (plan.Plan, error) {
			if err != nil {
				return p, err
			}
			return logdir.Place(c, p.AnyDisk())
		}
	}},
}

func BenchmarkDisks(b *testing.B) {
	for _, job := range jobs {
		for _, spec := range synth.ScaleOuts() {
			b.Run(fmt.Sprint(job.name, "/", spec.Partitions), func(b *testing.B) {
				c := withNewDisk(spec)
				do := job.prepare(c)
				synth.Measure(b, c, func() (plan.Plan, error) { return do(c) })
			})
		}
	}
}
