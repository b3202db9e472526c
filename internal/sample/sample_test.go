package sample_test

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"github.com/kmove/kmove/internal/admin"
	"github.com/kmove/kmove/internal/sample"
	"github.com/kmove/kmove/internal/sim"
	"github.com/kmove/kmove/plan"
	"github.com/kmove/kmove/plan/plantest"
	"github.com/kmove/kmove/throttle"
)

const mb = 1e6

var (
	first   = plan.PartitionID{Topic: "t"}
	unknown = math.NaN()
)

type cluster struct {
	*sim.Cluster
	t testing.TB
}

func start(t testing.TB, text string) cluster {
	t.Helper()
	s, err := sim.New(plantest.Cluster(t, text), sim.Options{})
	c := cluster{s, t}
	c.must(err)
	return c
}

func (c cluster) must(errs ...error) {
	c.t.Helper()
	if err := errors.Join(errs...); err != nil {
		c.t.Fatal(err)
	}
}

func (c cluster) pass(d time.Duration) { c.must(c.Advance(c.t.Context(), d)) }

// consume starts a group on the topic t.
func (c cluster) consume(consumer sim.Consumer) {
	consumer.Group, consumer.Topics = cmp.Or(consumer.Group, "g"), []string{"t"}
	c.must(c.Consume(consumer))
}

func (c cluster) write(topic string, rate float64) {
	c.must(c.SetLoad(plan.PartitionID{Topic: topic}, plan.Partition{Traffic: plan.Known(rate)}))
}

// read returns the last of the readings.
func (c cluster) read(opts sample.Options) plan.Reading {
	c.t.Helper()
	readings, err := sample.Read(c.t.Context(), c.Cluster, c.State(), opts)
	c.must(err)
	return readings[len(readings)-1]
}

func (c cluster) near(what string, got plan.Optional[float64], want, tolerance float64) {
	c.t.Helper()
	if got.Known == math.IsNaN(want) || got.Known && !(math.Abs(got.Value-want) <= want*tolerance) {
		c.t.Errorf("%s is %v, want %.0f", what, got, want)
	}
}

func (c cluster) noted(r plan.Reading, phrase string) {
	c.t.Helper()
	if notes := strings.Join(r.Notes, "\n"); !strings.Contains(notes, phrase) || phrase == "" && notes != "" {
		c.t.Errorf("the notes are %q, want %q", notes, phrase)
	}
}

func TestEgressOfEachKindOfGroup(t *testing.T) {
	backlog := func(rate throttle.Rate) sim.Consumer {
		return sim.Consumer{FromStart: true, Rate: rate, CommitEvery: time.Second}
	}
	one := func(consumer sim.Consumer) func(cluster) { return func(c cluster) { c.consume(consumer) } }
	midway := func(c cluster, f func()) { c.After(17*time.Second, f) }
	for name, tc := range map[string]struct {
		arrange func(cluster)
		want    float64
		note    string
	}{
		"none": {func(cluster) {}, 0, ""},
		"three that keep up": {func(c cluster) {
			c.consume(sim.Consumer{Group: "a", CommitEvery: 7 * time.Second})
			c.consume(sim.Consumer{Group: "b", Share: true})
			c.consume(sim.Consumer{Group: "c", Standalone: true, CommitEvery: 20 * time.Second})
		}, 3 * mb, ""},
		"no commit during the sample": {one(sim.Consumer{CommitEvery: 5 * time.Minute}), mb, "too rarely"},
		"standalone, with no commit":  {one(sim.Consumer{Standalone: true, CommitEvery: 5 * time.Minute}), mb, "too rarely"},
		"stuck far behind":            {one(sim.Consumer{FromStart: true, CommitEvery: time.Hour}), unknown, "far behind"},
		"far behind, with one commit": {one(sim.Consumer{FromStart: true, Rate: 50 * mb, CommitEvery: 20 * time.Second}), unknown, "far behind"},
		"falling behind":              {one(backlog(0.4 * mb)), 0.4 * mb, ""},
		"a backlog that lasts":        {one(backlog(5 * mb)), 5 * mb, ""},
		"a backlog and no producer":   {func(c cluster) { c.write("t", 0); c.consume(backlog(2 * mb)) }, 2 * mb, ""},
		// After 32 s, 10 GB less 32 times 299 MB are left, which count as spread over five minutes.
		"about to catch up": {one(backlog(300 * mb)), mb + (10000-32*299)*mb/300, "caught up"},
		"just stopped":      {func(c cluster) { c.consume(sim.Consumer{}); c.must(c.StopConsuming("g")) }, 0, ""},
		"reset to the start": {func(c cluster) {
			c.consume(sim.Consumer{CommitEvery: time.Second})
			midway(c, func() { c.consume(backlog(mb)) })
		}, mb, ""},
		"reset to the end": {func(c cluster) {
			c.consume(backlog(mb))
			midway(c, func() { c.consume(sim.Consumer{}) })
		}, mb, ""},
		"reset while stopped": {func(c cluster) {
			c.consume(backlog(mb))
			c.must(c.StopConsuming("g"))
			midway(c, func() { c.consume(sim.Consumer{}); c.must(c.StopConsuming("g")) })
		}, 0, ""},
		"denied": {one(sim.Consumer{Denied: true}), unknown, `Describe on some groups: "g"`},
		"denied beside another": {func(c cluster) {
			c.consume(sim.Consumer{Denied: true})
			c.consume(sim.Consumer{Group: "open"})
		}, mb, "leaves them out"},
		"groups cannot be listed": {func(c cluster) { c.consume(sim.Consumer{}); c.drop(sim.ListGroups) }, unknown, "could not be listed"},
		"no coordinator answers":  {func(c cluster) { c.consume(sim.Consumer{}); c.drop(sim.OffsetFetch) }, unknown, "did not answer"},
	} {
		t.Run(name, func(t *testing.T) {
			c := start(t, "t-0 1,2 size=10GB traffic=1MB")
			tc.arrange(c)
			c.pass(2 * time.Second)
			r := c.read(sample.Options{Duration: 30 * time.Second})
			c.near("egress", r.Partitions[first].Egress, tc.want, 0.05)
			c.noted(r, tc.note)
		})
	}
}

func (c cluster) drop(kind sim.Kind) {
	c.OnRequest(func(r sim.Request) sim.Fault {
		if r.Kind == kind {
			return sim.Drop
		}
		return sim.NoFault
	})
}

func TestEgressIsWithinATenthWhateverTheRhythmOfCommits(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	between := func(low, high time.Duration) time.Duration {
		return low + time.Duration(random.Int64N(int64(high-low)))
	}
	for range 500 {
		c := start(t, "t-0 1,2 size=100GB traffic=1MB")
		consumer, want := sim.Consumer{CommitEvery: between(100*time.Millisecond, 5*time.Minute)}, mb
		if random.IntN(2) == 0 {
			want = mb * (0.1 + 4*random.Float64())
			consumer = sim.Consumer{FromStart: true, Rate: throttle.Rate(want), CommitEvery: between(100*time.Millisecond, 5*time.Second)}
		}
		c.consume(consumer)
		c.pass(between(0, 10*time.Minute))
		c.near(fmt.Sprintf("the egress of %+v", consumer), c.read(sample.Options{Duration: 30 * time.Second}).Partitions[first].Egress, want, 0.1)
	}
}

func TestCopyingIsNotLoad(t *testing.T) {
	c := start(t, "broker 1..3\nt-0 1,2 size=100GB traffic=1MB")
	c.must(c.Meddle(admin.Target{Partition: first, Replicas: []int32{3, 2}}))
	rates := c.read(sample.Options{Duration: 10 * time.Second}).Partitions[first]
	if !c.State().Partitions[0].Moving() {
		t.Fatal("the move has ended")
	}
	c.near("traffic", rates.Traffic, mb, 0.01)
	c.near("egress", rates.Egress, 0, 0)
}

func TestHistoryTakesEveryFigureFromTheSameBusyHours(t *testing.T) {
	c := start(t, "topic short retention=3h\nt-0 1,2\nnight-0 2,1\nidle-0 1 size=1GB\nshort-0 1 traffic=2MB\nnew-0 1")
	c.consume(sim.Consumer{Group: "always"})
	c.consume(sim.Consumer{Group: "quits"})
	for hour := range 48 {
		day, night := mb, mb
		if h := hour % 24; h >= 12 && h < 16 {
			day = 10 * mb
		} else if h >= 2 && h < 6 {
			night = 8 * mb
		}
		c.write("t", day)
		c.write("night", night)
		switch hour {
		case 20:
			c.must(c.StopConsuming("quits"))
		case 45:
			c.write("new", 3*mb)
		}
		c.pass(time.Hour)
	}
	c.write("t", 0) // a plan made at night

	r := c.read(sample.Options{Duration: 10 * time.Second, History: 24 * time.Hour})
	for topic, want := range map[string]float64{"t": 10 * mb, "night": mb, "idle": 0, "short": 2 * mb, "new": 3 * mb} {
		c.near(topic, r.Partitions[plan.PartitionID{Topic: topic}].Traffic, want, 0.02)
	}
	c.near("egress", r.Partitions[first].Egress, 10*mb, 0.02)
	if c.noted(r, `in "new", "short", hold only part`); r.Source != "history" || r.Window != 24*time.Hour || !r.At.Equal(c.Now()) {
		t.Errorf("the reading is from %q, of %v until %v", r.Source, r.Window, r.At)
	}
	median := c.read(sample.Options{Duration: time.Second, History: 24 * time.Hour, Percentile: 50})
	c.near("over the busier half", median.Partitions[first].Traffic, (4*10*mb+9*mb)/13, 0.02)
}

func TestHistoryLeavesOutGroupsThatHaveStopped(t *testing.T) {
	c := start(t, "t-0 1,2 traffic=1MB")
	c.consume(sim.Consumer{Group: "service"})
	c.pass(30 * time.Hour)
	c.consume(sim.Consumer{Group: "console"})
	c.pass(10 * time.Second)
	c.must(c.StopConsuming("console"))
	c.pass(30 * time.Minute)
	readings, err := sample.Read(t.Context(), c.Cluster, c.State(), sample.Options{Duration: 10 * time.Second, History: 24 * time.Hour})
	c.must(err)
	c.near("egress", readings[1].Partitions[first].Egress, mb, 0.02)
	c.noted(readings[0], `read during the history: "console"`)
}

func TestHistoryIsUnknownWhereItCannotBeTold(t *testing.T) {
	c := start(t, `
		topic gone retention=10m
		topic tiered tiered
		topic quiet tiered
		topic table cleanup=compact
		gone-0 1 traffic=1MB
		tiered-0 1 traffic=1MB
		quiet-0 1 traffic=1MB
		table-0 1 traffic=1MB`)
	c.pass(30 * time.Hour)
	c.write("quiet", 0) // so the size of its records is not seen
	r := c.read(sample.Options{Duration: 10 * time.Second, History: 24 * time.Hour})
	for topic, want := range map[string]float64{"gone": unknown, "tiered": mb, "quiet": unknown, "table": mb} {
		c.near(topic, r.Partitions[plan.PartitionID{Topic: topic}].Traffic, want, 0.02)
	}
	c.noted(r, `2 of 4 partitions, in "gone", "quiet"`)
}

func TestReadFailsWhenDeniedOrCancelled(t *testing.T) {
	for _, kind := range []sim.Kind{sim.ListOffsets, sim.DescribeLogDirs} {
		c := start(t, "t-0 1")
		c.OnRequest(func(r sim.Request) sim.Fault { return map[sim.Kind]sim.Fault{kind: sim.Deny}[r.Kind] })
		if _, err := sample.Read(t.Context(), c.Cluster, c.State(), sample.Options{Duration: time.Second}); !errors.Is(err, admin.ErrDenied) {
			t.Errorf("without the ACL for %s: %v", kind, err)
		}
	}
	c := start(t, "t-0 1")
	ctx, cancel := context.WithCancel(t.Context())
	c.After(time.Second, cancel)
	if _, err := sample.Read(ctx, c.Cluster, c.State(), sample.Options{Duration: time.Minute}); !errors.Is(err, context.Canceled) {
		t.Errorf("once cancelled: %v", err)
	}
}
