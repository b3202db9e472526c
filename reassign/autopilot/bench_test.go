package autopilot_test

import (
	"fmt"
	"runtime"
	"slices"
	"testing"
	"time"

	"github.com/kmove/kmove/internal/synth"
	"github.com/kmove/kmove/plan"
	"github.com/kmove/kmove/reassign"
	"github.com/kmove/kmove/reassign/autopilot"
	"github.com/kmove/kmove/reassign/reassigntest"
	"github.com/kmove/kmove/throttle"
)

// balanced returns a generated cluster in three racks, after one rebalance.
func balanced(b *testing.B, partitions, brokers int, aims plan.Aim) plan.Cluster {
	c := synth.Spec{Seed: 1, Partitions: partitions, Brokers: brokers, Racks: "abc"}.Cluster()
	for i := range c.Partitions {
		p := &c.Partitions[i]
		p.Traffic.Value = float64(p.Size.Value) / (7 * day).Seconds() // a week's retention
		p.Egress = p.Traffic
	}
	p, err := plan.Generate(c, plan.Options{Balance: aims})
	must(b, err)
	return c.After(p)
}

// replanEveryPass is the loop that people write first: each minute it heals what is
// offline, or else rebalances. Like a rehearsal, it skips the passes that see nothing new.
func replanEveryPass(s *scene, length time.Duration) (plans int) {
	must(s, s.kafka.Play(s.story))
	runner := reassign.New(s.kafka, reassign.Config{Throttle: s.cfg.Throttle, PollInterval: minute, StallLimit: 30 * minute})
	for s.kafka.Elapsed() < length {
		c, err := reassign.Snapshot(s.Context(), s.kafka)
		must(s, err)
		p, err := plan.Heal(c, plan.HealOptions{})
		if must(s, err); p.Empty() {
			p, err = plan.Generate(c, plan.Options{})
			must(s, err)
		}
		nap := max(s.kafka.Quiet(length-s.kafka.Elapsed()), minute)
		if slices.ContainsFunc(c.Partitions, func(p plan.Partition) bool { return len(p.ISR) < len(p.Replicas) }) {
			nap = minute
		}
		if !p.Empty() {
			_, _ = runner.Apply(s.Context(), p) // it would only log a failure, and try again
			plans, nap = plans+min(p.Cost().Moves, 1), minute
		}
		s.kafka.Advance(nap)
	}
	return plans
}

// BenchmarkCalm reports what the autopilot and a loop that replans every pass copy, as
// multiples of what broker 3 holds.
func BenchmarkCalm(b *testing.B) {
	c := balanced(b, 360, 9, 0)
	share := float64(c.Loads()[2].Bytes)
	for _, story := range []struct {
		name   string
		length time.Duration
		tell   func(*scene)
	}{
		{"noise=3%", 30 * day, func(s *scene) { s.story.Noise = 0.03 }},
		{"noise=30%", 30 * day, func(s *scene) { s.story.Noise = 0.3 }},
		{"rolling-restart", 3 * day, func(s *scene) {
			for i := range int32(9) {
				s.stop(hour+time.Duration(i)*8*minute, i+1)
				s.start(hour+time.Duration(i)*8*minute+5*minute, i+1)
			}
		}},
		{"lost-rack", 3 * day, func(s *scene) { s.stop(hour, 1, 4, 7); s.start(7*hour, 1, 4, 7) }},
		{"dead-broker", 30 * day, func(s *scene) { s.stop(hour, 3) }},
		{"dead-broker,noise=30%", 30 * day, func(s *scene) { s.stop(hour, 3); s.story.Noise = 0.3 }},
	} {
		for _, loop := range []string{"autopilot", "replan"} {
			b.Run(story.name+"/"+loop, func(b *testing.B) {
				for b.Loop() {
					s, plans := sceneOf(b, c), 0
					s.cfg.Throttle = throttle.At(200 * throttle.MiBps)
					if story.tell(s); loop == "replan" {
						plans = replanEveryPass(s, story.length)
					} else {
						s.play(story.length)
						for _, p := range s.plans {
							plans += min(p.Cost().Moves, 1)
						}
					}
					b.ReportMetric(float64(s.kafka.BytesCopied())/share, "brokers-copied")
					b.ReportMetric(float64(plans), "plans")
				}
			})
		}
	}
}

// BenchmarkMonth rehearses thirty noisy days, in which a broker dies and another joins.
// It reports the live heap at the end as a multiple of that on the tenth day.
func BenchmarkMonth(b *testing.B) {
	for _, aims := range []plan.Aim{plan.ByCount | plan.ByTopics | plan.ByBytes, allLoads} {
		b.Run(fmt.Sprint("5000/", aims), func(b *testing.B) {
			c := balanced(b, 5000, 18, aims)
			for b.Loop() {
				s := sceneOf(b, c)
				s.cfg.Balance, s.cfg.Approve, s.story.Noise = aims, nil, 0.3
				s.stop(2*day, 3)
				s.join(5*day, 19, "c")
				var heap []float64
				for _, at := range []time.Duration{10 * day, 30*day - hour} {
					s.at(at, func() { heap = append(heap, liveHeap()) })
				}
				s.play(30 * day)
				b.ReportMetric(heap[1]/heap[0], "x-heap")
				b.ReportMetric(heap[1]/float64(plan.MiB), "heap-MiB")
			}
		})
	}
}

func liveHeap() float64 {
	var m runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&m)
	return float64(m.HeapAlloc)
}

// BenchmarkIdlePass decides about 100,000 even partitions. It reports its time as a
// multiple of that of taking the snapshot from the simulator.
func BenchmarkIdlePass(b *testing.B) {
	text := "broker 1..60 rack=a,b,c dirs=/d:100TiB\n"
	for topic := range 1667 {
		text += fmt.Sprintf("t%d-0..59 1..60 rf=3 size=1GiB\n", topic)
	}
	kafka, err := reassigntest.New(newScene(b, text).before, reassigntest.Options{})
	must(b, err)
	var state autopilot.State
	looking, deciding := time.Duration(1<<62), time.Duration(1<<62)
	for at := hour; b.Loop(); at += minute {
		began := time.Now()
		c, err := reassign.Snapshot(b.Context(), kafka)
		must(b, err)
		looked := time.Now()
		v := decide(b, autopilot.Settings{}, state, c, at)
		looking, deciding = min(looking, looked.Sub(began)), min(deciding, time.Since(looked))
		if state = v.State; v.Planned || v.Action != autopilot.ActionRest {
			b.Fatalf("the pass was not idle: %v", v)
		}
	}
	b.ReportMetric(deciding.Seconds()/looking.Seconds(), "x-snapshot")
	b.ReportMetric(deciding.Seconds()*1000, "decide-ms")
	b.ReportMetric(float64(len(marshal(b, state)))/float64(plan.MiB), "state-MiB")
}
