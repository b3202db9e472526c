package logdir_test

import (
	"errors"
	"math"
	"slices"
	"strings"
	"testing"

	"github.com/kmove/kmove/logdir"
	"github.com/kmove/kmove/plan"
	"github.com/kmove/kmove/plan/plantest"
)

type planner func(plan.Cluster) (plan.Plan, error)

func balance(opts logdir.Options) planner {
	return func(c plan.Cluster) (plan.Plan, error) { return logdir.Rebalance(c, opts) }
}

func empty(opts logdir.EmptyOptions, paths ...string) planner {
	for _, path := range paths {
		opts.Dirs = append(opts.Dirs, logdir.Dir{Broker: 1, Path: path})
	}
	return func(c plan.Cluster) (plan.Plan, error) { return logdir.Empty(c, opts) }
}

func t0() plan.PartitionID { return plan.PartitionID{Topic: "t"} }

func move(broker int32, path string, ceiling float64) planner {
	return func(c plan.Cluster) (plan.Plan, error) {
		return logdir.Move(c, logdir.MoveOptions{Dirs: map[plan.ReplicaID]string{{Partition: t0(), Broker: broker}: path}, MaxDiskFill: ceiling})
	}
}

// gather takes every partition of topic t to broker 1, and places it there.
func gather(ceiling float64) planner {
	return func(c plan.Cluster) (plan.Plan, error) {
		a := plan.Assignment{}
		for _, p := range c.Partitions {
			if p.Topic == "t" {
				a[p.ID()] = plan.Placement{Replicas: []int32{1}}
			}
		}
		p, err := plan.Assign(c, a)
		if err != nil {
			return p, err
		}
		p.MaxDiskFill = ceiling
		return logdir.Place(c, p)
	}
}

// run plans, and checks what every plan must keep to.
func run(t *testing.T, c plan.Cluster, do planner) plan.Plan {
	t.Helper()
	before := c.Clone()
	p, err := do(c)
	if err != nil {
		t.Fatal(err)
	}
	if err := plantest.Check(c, p, plantest.Rules{Warned: true}); err != nil {
		t.Error(err)
	}
	if cost := p.Cost(); p.Bound.DiskMoves > cost.DiskMoves || p.Bound.Bytes > cost.Bytes {
		t.Errorf("the bound %+v is above the cost %+v", p.Bound, cost)
	}
	if diff := plantest.Diff(before, c); diff != "" {
		t.Errorf("the input changed:\n%s", diff)
	}
	if !slices.ContainsFunc(p.Shortfalls, func(s plan.Shortfall) bool { return s.Cause == plan.CauseBudget }) {
		if again, err := do(c.After(p)); err != nil || !again.Empty() {
			t.Errorf("a second run gives %v, %v", again, err)
		}
	}
	return p
}

func stored(c plan.Cluster, broker int32) map[string]plan.Bytes {
	sums := map[string]plan.Bytes{}
	for _, p := range c.Partitions {
		if to := p.To(); to.Has(broker) {
			sums[to.Dir(broker)] += p.Size.Value
		}
	}
	return sums
}

func TestPlans(t *testing.T) {
	const two, three = "broker 1,2 dirs=/a:100,/b:100\n", "broker 1,2 dirs=/a:100,/b:100,/c:100\n"
	const four = "t-0..3 1 size=10 dirs=/a\n"
	const swap = "t-0 1 size=79 dirs=/a\nt-1 1 size=15 dirs=/a\nu-0 1 size=67 dirs=/b\nu-1 1 size=4 dirs=/b"
	for _, tt := range []struct {
		name, cluster string
		do            planner
		want          [3]plan.Bytes // in /a, /b and /c of broker 1
		copied        plan.Bytes
		cause         plan.Cause
	}{
		{"balance by fill", "broker 1 dirs=/a:100,/b:300\n" + four, balance(logdir.Options{}), [3]plan.Bytes{10, 30}, 30, ""},
		{"balance counts other files", "broker 1 dirs=/a:100\ndir 1 /b total=100 other=20\n" + four, balance(logdir.Options{}), [3]plan.Bytes{30, 10}, 10, ""},
		{"balance by a swap", two + "t-0..1 1 size=30 dirs=/a\nu-0..1 1 size=20 dirs=/b", balance(logdir.Options{}), [3]plan.Bytes{50, 50}, 50, ""},
		{"balance within the tolerance", two + "t-0..20 1 size=1 dirs=/a\nu-0..18 1 size=1 dirs=/b", balance(logdir.Options{}), [3]plan.Bytes{21, 19}, 0, ""},
		{"balance other brokers", two + four, balance(logdir.Options{Brokers: []int32{2}}), [3]plan.Bytes{40}, 0, ""},
		{"balance one volume", "broker 1\ndir 1 /a total=100 volume=v\ndir 1 /b total=100 volume=v\n" + four, balance(logdir.Options{}), [3]plan.Bytes{40}, 0, ""},
		{"balance a shared volume", "broker 1 dirs=/a:100\ndir 1 /b total=100 volume=v\ndir 1 /c total=100 volume=v\n" + four, balance(logdir.Options{}), [3]plan.Bytes{20, 10, 10}, 20, ""},
		{"balance around a cordon", two + "dir 1 /c total=100 cordoned\nt-0..5 1 size=10 dirs=/a", balance(logdir.Options{}), [3]plan.Bytes{30, 30}, 30, plan.CauseBarred},
		{"balance with a dir offline", two + "dir 1 /c offline\n" + four, balance(logdir.Options{}), [3]plan.Bytes{40}, 0, plan.CauseOffline},
		{"balance one huge replica", two + "t-0 1 size=90 dirs=/a\nt-1 1 size=10 dirs=/a", balance(logdir.Options{}), [3]plan.Bytes{90, 10}, 10, plan.CauseTooLarge},
		{"balance under a ceiling", two + four, balance(logdir.Options{MaxDiskFill: 0.15}), [3]plan.Bytes{30, 10}, 10, plan.CauseDiskFull},
		{"balance in scope", two + four + "u-0 1 size=5 dirs=/a", balance(logdir.Options{Topics: plan.Scope{Exclude: []string{"t"}}}), [3]plan.Bytes{40, 5}, 5, plan.CauseScope},
		{"balance on a budget of bytes", two + four, balance(logdir.Options{Budget: plan.Budget{Bytes: plan.Known(plan.Bytes(19))}}), [3]plan.Bytes{30, 10}, 10, plan.CauseBudget},
		{"balance on a budget of moves", two + "t-0..39 1 size=1 dirs=/a\nu-0 1 size=9 dirs=/a", balance(logdir.Options{Budget: plan.Budget{Moves: plan.Known(1)}}), [3]plan.Bytes{40, 9}, 9, plan.CauseBudget},
		{"balance beside a move in flight", two + "t-0..1 1 size=10 dirs=/a future=1:/b\nu-0..1 1 size=10 dirs=/a", balance(logdir.Options{}), [3]plan.Bytes{40}, 0, ""},

		{"balance under the ceiling of the rules", two + four + "ceiling 0.15", balance(logdir.Options{}), [3]plan.Bytes{30, 10}, 10, plan.CauseDiskFull},
		{"balance a pinned topic", two + four + "rule t pin", balance(logdir.Options{}), [3]plan.Bytes{20, 20}, 20, ""},
		{"balance no retired broker", "broker 1 dirs=/a:100,/b:100 retired\n" + four, balance(logdir.Options{}), [3]plan.Bytes{40}, 0, plan.CauseRule},
		{"balance by a swap to stay under the default ceiling", two + swap, balance(logdir.Options{}), [3]plan.Bytes{83, 82}, 19, ""},
		{"balance by one move if whole disks may be filled", two + swap, balance(logdir.Options{MaxDiskFill: 1}), [3]plan.Bytes{79, 86}, 15, ""},
		{"balance beyond the default ceiling", two + "t-0..9 1 size=10 dirs=/a\nu-0 1 size=80 dirs=/b", balance(logdir.Options{}), [3]plan.Bytes{90, 90}, 10, ""},

		{"empty under the ceiling of the rules", two + four + "ceiling 0.3", empty(logdir.EmptyOptions{}, "/a"), [3]plan.Bytes{10, 30}, 30, plan.CauseDiskFull},
		{"empty under the default ceiling", "broker 1 dirs=/a:200,/b:71,/c:71\nt-0..1 1 size=30 dirs=/a\nu-0..2 1 size=20 dirs=/a", empty(logdir.EmptyOptions{}, "/a"), [3]plan.Bytes{0, 60, 60}, 120, ""},
		{"empty within a full volume", "broker 1\ndir 1 /a total=40 volume=v\ndir 1 /b total=40 volume=v\n" + four, empty(logdir.EmptyOptions{MaxDiskFill: 0.5}, "/a"), [3]plan.Bytes{0, 40}, 40, ""},
		{"empty evenly", three + four + "u-0 1 size=20 dirs=/b", empty(logdir.EmptyOptions{}, "/a"), [3]plan.Bytes{0, 30, 30}, 40, ""},
		{"empty two", three + four + "u-0 1 size=20 dirs=/b", empty(logdir.EmptyOptions{}, "/a", "/b"), [3]plan.Bytes{0, 0, 60}, 60, ""},
		{"empty a cordoned dir", "broker 1 dirs=/b\ndir 1 /a cordoned\n" + four, empty(logdir.EmptyOptions{}, "/a"), [3]plan.Bytes{0, 40}, 40, ""},
		{"empty by a tight fit", "broker 1 dirs=/a:200,/b:60,/c:60\nt-0..1 1 size=30 dirs=/a\nu-0..2 1 size=20 dirs=/a", empty(logdir.EmptyOptions{}, "/a"), [3]plan.Bytes{0, 60, 60}, 120, ""},
		{"empty under a ceiling", two + four, empty(logdir.EmptyOptions{MaxDiskFill: 0.3}, "/a"), [3]plan.Bytes{10, 30}, 30, plan.CauseDiskFull},
		{"empty on a budget", two + four + "u-0 1 size=25 dirs=/a", empty(logdir.EmptyOptions{Budget: plan.Budget{Moves: plan.Known(1)}}, "/a"), [3]plan.Bytes{40, 25}, 25, plan.CauseBudget},
		{"empty in scope", two + four + "u-0 1 size=5 dirs=/a", empty(logdir.EmptyOptions{Topics: plan.Scope{Include: []string{"u"}}}, "/a"), [3]plan.Bytes{40, 5}, 5, plan.CauseScope},
		{"empty beside a reassignment", two + "t-0 1,2 adding=2 size=10 dirs=/a,/a", empty(logdir.EmptyOptions{}, "/a"), [3]plan.Bytes{10}, 0, plan.CauseMoving},
		{"empty with a hidden topic", two + four + "hidden secret-0 1", empty(logdir.EmptyOptions{}, "/a"), [3]plan.Bytes{0, 40}, 40, plan.CauseHidden},

		{"move", two + four, move(1, "/b", 0), [3]plan.Bytes{30, 10}, 10, ""},
		{"move to where it is", two + four, move(1, "/a", 0), [3]plan.Bytes{40}, 0, ""},
		{"move to where it is going", two + "t-0 1 size=10 dirs=/a future=1:/b", move(1, "/b", 0), [3]plan.Bytes{10}, 0, ""},
		{"move what is going elsewhere", three + "t-0 1 size=10 dirs=/a future=1:/b", move(1, "/c", 0), [3]plan.Bytes{10}, 0, plan.CauseMoving},

		{"place by fill, not by count", two + "u-0 1 size=60 dirs=/a\nv-0..9 1 size=1 dirs=/b\nt-0..3 2 size=10", gather(0), [3]plan.Bytes{60, 50}, 40, ""},
		{"place in open dirs", "broker 1,2 dirs=/a\ndir 1 /b offline\ndir 1 /c cordoned\nt-0..3 2 size=10", gather(0), [3]plan.Bytes{40}, 40, ""},
	} {
		t.Run(tt.name, func(t *testing.T) {
			c := plantest.Cluster(t, tt.cluster)
			p := run(t, c, tt.do)
			in := stored(c.After(p), 1)
			if got := [...]plan.Bytes{in["/a"], in["/b"], in["/c"]}; got != tt.want || p.Cost().Bytes != tt.copied {
				t.Errorf("the dirs hold %d, want %d with %d copied:\n%v", got, tt.want, tt.copied, p)
			}
			if (len(p.Shortfalls) == 0) != (tt.cause == "") || slices.ContainsFunc(p.Shortfalls, func(s plan.Shortfall) bool { return s.Cause != tt.cause }) {
				t.Errorf("shortfalls %+v, want the cause %q", p.Shortfalls, tt.cause)
			}
		})
	}
}

func TestLopsidedBrokersNeedNoReassignment(t *testing.T) {
	c := plantest.Cluster(t, "broker 1..3 dirs=/d1,/d2\nt-0..3 1,2,3 size=10GB dirs=/d1,/d1,/d1")
	p := run(t, c, balance(logdir.Options{}))
	if got, want := p.Cost(), (plan.Cost{DiskMoves: 6, Bytes: 60e9}); got != want {
		t.Errorf("cost %+v, want %+v", got, want)
	}
	for _, b := range c.Brokers {
		if in := stored(c.After(p), b.ID); in["/d1"] != 20e9 || in["/d2"] != 20e9 {
			t.Errorf("broker %d holds %v", b.ID, in)
		}
	}
}

func TestEmptyPartitionsAreDealtOverTheDisks(t *testing.T) {
	c := plantest.Cluster(t, "broker 1,2 dirs=/a:100,/b:100\nt-0..9 2 size=0")
	in := map[string]int{}
	for _, ch := range run(t, c, gather(0)).Changes {
		in[ch.To.Dir(1)]++
	}
	if in["/a"] != 5 || in["/b"] != 5 {
		t.Errorf("the dirs get %v", in)
	}
}

func TestErrorsNameTheThing(t *testing.T) {
	const two, one = "broker 1,2 dirs=/a:100,/b:100\n", "t-0 1 size=10 dirs=/a\n"
	for _, tt := range []struct {
		cluster string
		do      planner
		class   error
		names   string
	}{
		{two + one, move(1, "/b/", 0), plan.ErrNotFound, `"/b/"`},
		{two + one, move(1, "b", 0), plan.ErrInvalid, `"b" is not an absolute`},
		{two + one, move(1, "", 0), plan.ErrInvalid, `"" is not an absolute`},
		{two + one, move(2, "/b", 0), plan.ErrNotFound, "no replica on broker 2"},
		{two + one, move(1, "/b", 0.05), plan.ErrImpossible, "ceiling of 5%"},
		{two + "u-0 1", move(1, "/b", 0), plan.ErrNotFound, "t-0"},
		{"t-0 1", move(1, "/b", 0), plan.ErrMissingData, "log dirs are unknown"},
		{two + one + "dir 1 /c offline", move(1, "/c", 0), plan.ErrImpossible, `"/c" is offline`},
		{two + one + "dir 1 /c offline", move(1, "/b", 0), plan.ErrImpossible, `"/c" is offline`},
		{two + one + "dir 1 /c cordoned", move(1, "/c", 0), plan.ErrImpossible, `"/c" is cordoned`},
		{two + one, empty(logdir.EmptyOptions{}), plan.ErrInvalid, "no log dir"},
		{two + one, empty(logdir.EmptyOptions{}, "/z"), plan.ErrNotFound, `"/z"`},
		{two + one, empty(logdir.EmptyOptions{}, "/a", "/b"), plan.ErrImpossible, "no other log dir"},
		{two + "t-0 1 dirs=/a", empty(logdir.EmptyOptions{}, "/a"), plan.ErrMissingData, "t-0: missing data: its size"},
		{two + "t-0 1 dirs=/a", balance(logdir.Options{}), plan.ErrMissingData, "t-0: missing data: its size"},
		{two + "t-0 1 size=1", balance(logdir.Options{}), plan.ErrMissingData, "t-0: broker 1"},
		{two + one + "dir 1 /c", balance(logdir.Options{}), plan.ErrMissingData, `"/c" has no capacity`},
		{"t-0 1 size=1", balance(logdir.Options{}), plan.ErrMissingData, "log dirs"},
		{two + one, balance(logdir.Options{Brokers: []int32{9}}), plan.ErrNotFound, "broker 9"},
		{two + one, balance(logdir.Options{Tolerance: math.NaN()}), plan.ErrInvalid, "tolerance NaN"},
		{two + one, balance(logdir.Options{MaxDiskFill: 85}), plan.ErrInvalid, "85"},
		{two + one + "ceiling 0.05", move(1, "/b", 0), plan.ErrImpossible, "ceiling of 5%"},
		{two + "t-0 2 size=60\nceiling 0.5", gather(0), plan.ErrImpossible, "ceiling of 50%"},
		{two + "t-0 2", gather(0), plan.ErrMissingData, "t-0"},
		{two + "t-0 2 size=60", gather(0.5), plan.ErrImpossible, "t-0: broker 1"},
	} {
		if _, err := tt.do(plantest.Cluster(t, tt.cluster)); !errors.Is(err, tt.class) || !strings.Contains(err.Error(), tt.names) {
			t.Errorf("got %v, want %v naming %s", err, tt.class, tt.names)
		}
	}
}
