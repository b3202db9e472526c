package plan_test

import (
	"fmt"
	"math"
	"runtime"
	"syscall"
	"testing"
	"time"

	"github.com/kmove/kmove/internal/synth"
	"github.com/kmove/kmove/leader"
	"github.com/kmove/kmove/plan"
)

// BenchmarkGrowth reports how many times the CPU time and the memory ten times the
// partitions take. With -short it leaves out the step to a million.
func BenchmarkGrowth(b *testing.B) {
	const spread = plan.ByCount | plan.ByTopics
	job := func(name string, reshape func(*synth.Spec), run planner) {
		b.Run(name, func(b *testing.B) { growth(b, reshape, run) })
	}
	for _, aim := range []plan.Aim{plan.ByCount, spread, spread | plan.ByBytes} {
		job("grown/"+aim.String(), grown, balanceBy(aim))
		for _, shape := range shapes {
			job(shape.name+"/"+aim.String(), shape.reshape, balanceBy(aim))
		}
	}
	job("grown/count,failover", grown, balanceBy(plan.ByCount|plan.ByFailover))
	job("lopsided/traffic", lopsided, balanceBy(plan.ByTraffic))
	for _, aim := range []plan.Aim{plan.ByCount, spread, plan.ByTraffic, plan.ByCount | plan.ByFailover} {
		run := func(c plan.Cluster) (plan.Plan, error) { return leader.Rebalance(c, leader.Options{Balance: aim}) }
		job("leaders-skewed/"+aim.String(), func(s *synth.Spec) { notGrown(s); s.Skew = 0.5 }, run)
		job("leaders-lopsided/"+aim.String(), lopsided, run)
	}
	job("replicas/drain", notGrown, drainSixth)
	for name, factors := range map[string][2]int{"add": {2, 3}, "remove": {3, 2}} {
		job("replicas/"+name, func(s *synth.Spec) { notGrown(s); s.Factors = factors[:1] }, func(c plan.Cluster) (plan.Plan, error) {
			return plan.SetReplicas(c, plan.ReplicaOptions{Factor: factors[1]})
		})
	}
}

func growth(b *testing.B, reshape func(*synth.Spec), run planner) {
	specs := synth.ScaleOuts()
	if testing.Short() {
		specs = specs[:2]
	}
	for b.Loop() {
		var last spent
		for i, spec := range specs {
			reshape(&spec)
			c, now := spec.Cluster(), spent{cpu: math.MaxInt64}
			// Small clusters are planned several times, since their times vary the most.
			for range len(specs) - i {
				once := spend(b, c, run)
				now = spent{min(now.cpu, once.cpu), once.bytes}
			}
			if i > 0 {
				b.ReportMetric(now.cpu.Seconds()/last.cpu.Seconds(), fmt.Sprint("x-cpu-to-", spec.Partitions))
				b.ReportMetric(float64(now.bytes)/float64(last.bytes), fmt.Sprint("x-memory-to-", spec.Partitions))
			}
			last = now
		}
		b.ReportMetric(last.cpu.Seconds(), "cpu-s")
	}
	b.ReportMetric(0, "ns/op")
}

// spent is the CPU time that a planner took, and the bytes that it allocated.
type spent struct {
	cpu   time.Duration
	bytes uint64
}

func spend(b *testing.B, c plan.Cluster, run planner) spent {
	soFar := func() spent {
		var usage syscall.Rusage
		var memory runtime.MemStats
		if err := syscall.Getrusage(syscall.RUSAGE_SELF, &usage); err != nil {
			b.Fatal(err)
		}
		runtime.ReadMemStats(&memory)
		return spent{time.Duration(usage.Utime.Nano() + usage.Stime.Nano()), memory.TotalAlloc}
	}
	runtime.GC()
	before := soFar()
	if _, err := run(c); err != nil {
		b.Fatal(err)
	}
	after := soFar()
	return spent{after.cpu - before.cpu, after.bytes - before.bytes}
}
