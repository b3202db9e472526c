package synth

import (
	"fmt"
	"math"
	"runtime"
	"syscall"
	"testing"
	"time"

	"github.com/kmove/kmove/plan"
)

// Growth reports how many times the CPU time and the memory a planner takes from
// each of [ScaleOuts] to the next. What prepare itself does is not counted. With
// -short it leaves out the step to a million partitions.
func Growth(b *testing.B, prepare func(Spec) func() (plan.Plan, error)) {
	specs := ScaleOuts()
	if testing.Short() {
		specs = specs[:2]
	}
	for b.Loop() {
		var last spent
		for i, spec := range specs {
			run, now := prepare(spec), spent{cpu: math.MaxInt64}
			// Small clusters are planned several times, since their times vary the most.
			for range len(specs) - i {
				once := spend(b, run)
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

func spend(b *testing.B, run func() (plan.Plan, error)) spent {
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
	if _, err := run(); err != nil {
		b.Fatal(err)
	}
	after := soFar()
	return spent{after.cpu - before.cpu, after.bytes - before.bytes}
}
