package report_test

import (
	"errors"
	"fmt"
	"io"
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/kmove/kmove/plan"
	"github.com/kmove/kmove/plan/plantest"
	"github.com/kmove/kmove/plan/report"
)

func grown() (plan.Cluster, plan.Plan) {
	cluster, _ := plantest.Parse(`
		broker 1..3
		orders-0..2 1,2 size=10GiB`)
	p, _ := plan.Assign(cluster, plan.Assignment{
		{Topic: "orders", Partition: 1}: {Replicas: []int32{1, 3}},
		{Topic: "orders", Partition: 2}: {Replicas: []int32{3, 2}},
	})
	return cluster, p
}

func ExampleText() {
	cluster, p := grown()
	if err := report.Text(os.Stdout, cluster, p); err != nil {
		panic(err)
	}
	// Output:
	// Plan: 2 partitions changed in 1 topic
	//   replicas copied  2       the least possible
	//   data copied      20 GiB  the least possible
	//   leader changes   1       the least possible
	//
	// Replicas per broker: 0 to 3 before, 2 each after
	//   1  ████████████████████ 3  ->  █████████████······· 2
	//   2  ████████████████████ 3  ->  █████████████······· 2
	//   3  ···················· 0  ->  █████████████······· 2
	//
	// Leaders per broker: 0 to 3 before, 0 to 2 after
	//   1  ████████████████████ 3  ->  █████████████······· 2
	//   2  ···················· 0  ->  ···················· 0
	//   3  ···················· 0  ->  ███████············· 1
	//
	// Data per broker: 0 B to 30 GiB before, 20 GiB each after
	//   1  ████████████████████ 30 GiB  ->  █████████████······· 20 GiB
	//   2  ████████████████████ 30 GiB  ->  █████████████······· 20 GiB
	//   3  ···················· 0 B     ->  █████████████······· 20 GiB
	//
	// Sent from broker to broker, 20 GiB in 2 replicas
	//   1 -> 3: 20 GiB in 2 replicas
	//
	// Changes, the largest first
	//   orders-1: [1 2] -> [1 3], 10 GiB (requested)
	//   orders-2: [1 2] -> [3 2], 10 GiB (requested)
}

func ExampleBars() {
	before, _ := plantest.Parse("orders-0..3 1,2")
	after, _ := plantest.Parse("orders-0..1 1,2\norders-2..3 1,3")
	if err := report.Bars(os.Stdout, before, after); err != nil {
		panic(err)
	}
	// Output:
	// Replicas per broker: 0 to 4 before, 2 to 4 after
	//   1  ████████████████████ 4  ->  ████████████████████ 4
	//   2  ████████████████████ 4  ->  ██████████·········· 2
	//   3  ···················· 0  ->  ██████████·········· 2
	//
	// Leaders per broker: 0 to 4, unchanged
}

func ExampleHTML() {
	cluster, p := grown()
	var page strings.Builder
	if err := report.HTML(&page, cluster, p); err != nil {
		panic(err)
	}
	fmt.Println(regexp.MustCompile("<h1>.*").FindString(page.String()))
	// Output: <h1>Plan: 2 partitions changed in 1 topic</h1>
}

func render(tb testing.TB, c plan.Cluster, p plan.Plan) (text, page string) {
	tb.Helper()
	var t, h strings.Builder
	if err := errors.Join(report.Text(&t, c, p), report.HTML(&h, c, p)); err != nil {
		tb.Fatal(err)
	}
	if strings.Contains(h.String(), "ZgotmplZ") || strings.Contains(t.String()+h.String(), "NaN") {
		tb.Errorf("a value was not fit to show:\n%s", &h)
	}
	return t.String(), h.String()
}

func contains(t *testing.T, report string, wants ...string) {
	t.Helper()
	flat := strings.Join(strings.Fields(regexp.MustCompile(`<[^>]*>|[█·]`).ReplaceAllString(report, " ")), " ")
	for _, want := range wants {
		if !strings.Contains(flat, want) {
			t.Errorf("%q is not in:\n%s", want, flat)
		}
	}
}

// eventful has a dead broker, a risk, a shortfall, a disk move and a full disk.
func eventful(tb testing.TB) (plan.Cluster, plan.Plan) {
	c := plantest.Cluster(tb, `
		cluster prod
		broker 1..3 rack=a,b,c dirs=/d1:100GiB,/d2:100GiB
		broker 4 rack=a dirs=/d1:50GiB
		broker 5 rack=b offline
		topic logs min-isr=2
		orders-0..1 1,5,3 size=20GiB traffic=1MiB dirs=/d1,any,/d1 leader=3 isr=1,3
		orders-2 2,3,1 size=45GiB traffic=5MiB dirs=/d1,/d1,/d1
		logs-0 2,3 size=10GiB dirs=/d1,/d2`)
	p, err := plan.Assign(c, plan.Assignment{
		{Topic: "orders"}:               {Replicas: []int32{1, 2, 3}, Dirs: []string{"", "/d2", "/d2"}},
		{Topic: "orders", Partition: 1}: {Replicas: []int32{1, 2, 3}},
		{Topic: "orders", Partition: 2}: {Replicas: []int32{2, 3, 4}},
		{Topic: "logs"}:                 {Replicas: []int32{2}},
	})
	if err != nil {
		tb.Fatal(err)
	}
	p.MaxDiskFill, p.Bound.Bytes = 0.85, 100*plan.GiB
	p.Shortfalls = []plan.Shortfall{{Cause: plan.CauseRack, Detail: "rack c has one broker"}}
	p.Growths = []plan.Growth{{Topic: "logs", First: 1, Replicas: [][]int32{{4}}}}
	p.Hazards = nil
	return c, p
}

func TestBothFormsTellTheWholeStory(t *testing.T) {
	c, p := eventful(t)
	text, page := render(t, c, p)
	for _, form := range []string{text, page} {
		contains(t, form, "replicas copied 3 the least possible", "disk moves 1", "105 GiB 5.0% above the lower bound of 100 GiB",
			"under-min-isr: logs-0", "key-remap", "rack: rack c has one broker", "grow logs from 1 to 2", "offline",
			"across racks 85 GiB 100% of what brokers send", "Warnings disk-fill: broker 4 would have /d1 90.0% full",
			"90.0% above the ceiling of 85.0%", "20.0% and its part of 20 GiB with no dir named")
	}
	// The leader sends, not the replica that is replaced.
	contains(t, text, "2 -> 4: 45 GiB in 1 replica 3 -> 2: 40 GiB in 2 replicas", "b -> a: 45 GiB", "85 GiB in 3 replicas across racks",
		"1 (a) 85 GiB (42%) -> 40 GiB (20% of 200 GiB)", "Data per rack", "a 85 GiB (34%) -> 85 GiB (34% of 250 GiB) 2 brokers", "2 (b) ≥ 5 MiB/s -> ≥ 7 MiB/s")
	contains(t, page, "2 45 GiB 45 GiB 3 40 GiB 40 GiB received 40 GiB 45 GiB 85 GiB", "1 a 3 → 2")
}

func TestEachLoadIsShownAgainstItsCapacity(t *testing.T) {
	c := plantest.Cluster(t, "t-0 1,2 traffic=1MiB\nt-1 2,1 traffic=1MiB")
	for i := range c.Partitions {
		p := &c.Partitions[i]
		p.Egress, p.CPU, p.FollowerCPU = plan.Known(float64(2*plan.MiB)), plan.Known(3.0), plan.Known(0.5)
	}
	ruled := c
	ruled.Rules.Brokers = []plan.BrokerRule{{Limits: plan.Limits{BytesOutPerSec: plan.Known(float64(10 * plan.MiB)), CPU: plan.Known(5.0)}}}
	p, err := plan.Assign(ruled, plan.Assignment{{Topic: "t", Partition: 1}: {Replicas: []int32{1, 2}}})
	if err != nil {
		t.Fatal(err)
	}
	text, page := render(t, c, p) // the capacities come with the plan
	contains(t, text, "Egress 30.0% -> 60.0% of 10 MiB/s, on broker 1", "CPU 70.0% -> 120.0% of 5 cores, on broker 1; 1 broker over capacity",
		"1 3.5 cores (70%) -> 6 cores (120% of 5 cores), over capacity", "capacity: broker 1 would carry 6 cores")
	contains(t, page, "CPU 70.0% → 120.0%", "3 → 6 MiB/s 30% → 60% of 10 MiB/s", "capacity: broker 1 would carry 6 cores")
}

func TestThePageShowsWhoInheritsFromWhom(t *testing.T) {
	c := plantest.Cluster(t, "broker 1..3 rack=a,b,c\nt-0..3 1,2,3\nsolo-0 3")
	p, err := plan.Assign(c, plan.Assignment{
		{Topic: "t"}: {Replicas: []int32{1, 3, 2}}, {Topic: "solo"}: {Replicas: []int32{3, 1}},
	})
	if err != nil {
		t.Fatal(err)
	}
	_, page := render(t, c, p)
	contains(t, page, "Before Worst single failure Without broker 3: 1 partition offline", "Without rack c: 1 partition offline",
		"After Worst single failure Without broker 3: no partition harmed")
	var cells []string
	for _, match := range regexp.MustCompile(`title="(\d → [^"]*)"`).FindAllStringSubmatch(page, -1) {
		cells = append(cells, match[1])
	}
	if got, want := strings.Join(cells, ", "), "1 → 2: 4, 3 → none: 1, 1 → 2: 3, 1 → 3: 1, 3 → 1: 1"; got != want {
		t.Errorf("the grids have %q, want %q", got, want)
	}
}

func TestUnknownSizesAreNotShownAsZero(t *testing.T) {
	c := plantest.Cluster(t, "broker 1,2\ndir 1,2 /d total=1TB other=1GB\nt-0 1")
	p, _ := plan.Assign(c, plan.Assignment{{Topic: "t"}: {Replicas: []int32{2}}})
	text, page := render(t, c, p)
	for _, form := range []string{text, page} {
		if contains(t, form, "data copied unknown", "emptied"); strings.Contains(form, "0 B") || strings.Contains(form, "Disk") {
			t.Errorf("unknown sizes are shown:\n%s", form)
		}
	}
}

func TestEmptyInput(t *testing.T) {
	text, page := render(t, plan.Cluster{}, plan.Plan{})
	contains(t, text, "Nothing to change")
	contains(t, page, "Nothing to change", "No risks are listed")
}

func TestAStalePlanIsRefused(t *testing.T) {
	c, p := grown()
	c.Partitions[1].Replicas = []int32{2, 3}
	for _, write := range []func(io.Writer, plan.Cluster, plan.Plan) error{report.Text, report.HTML} {
		var out strings.Builder
		if err := write(&out, c, p); !errors.Is(err, plan.ErrStale) || out.Len() > 0 {
			t.Errorf("got %v and %q", err, &out)
		}
	}
}

func TestNamesStayText(t *testing.T) {
	const odd = "\"><script>\x1b[2J\n```\t\u202e\xff"
	c := plan.Cluster{
		ID: odd,
		Brokers: []plan.Broker{
			{ID: 1, Rack: odd}, {ID: 2, Rack: "b" + odd, LogDirs: []plan.LogDir{{Path: "/" + odd, Total: plan.Known(plan.GiB)}}},
		},
		Partitions: []plan.Partition{{Topic: odd, Replicas: []int32{1}, Size: plan.Known(plan.MiB)}},
	}
	p := plan.Plan{
		Changes:    []plan.Change{c.Partitions[0].Change(plan.Placement{Replicas: []int32{2}, Dirs: []string{"/" + odd}}, odd)},
		Cuts:       []plan.RetentionCut{{Topic: odd, To: plan.Retention{Size: plan.Known(plan.KiB)}}},
		Shortfalls: []plan.Shortfall{{Cause: odd, Detail: odd}},
		Warnings:   []plan.Warning{{Kind: plan.WarnLeftOut, Detail: odd}},
	}.For(c)
	text, page := render(t, c, p)
	if strings.ContainsAny(text+page, "\x1b\t\u202e") || regexp.MustCompile("(?m)^ *```").MatchString(text) || strings.Contains(page, "<script") {
		t.Errorf("a name got loose:\n%s\n%s", text, page)
	}
	if !strings.Contains(text, `"><script>\x1b[2J\n`) || !strings.Contains(page, "&lt;script&gt;") {
		t.Errorf("the name is not shown:\n%s", text)
	}
}

// huge moves the given number of replicas from 250 brokers to 50 new ones.
func huge(tb testing.TB, moves int) (plan.Cluster, plan.Plan) {
	c := plantest.Cluster(tb, fmt.Sprintf("broker 1..300 rack=east,west,north dirs=/d1:8TiB,/d2:8TiB\nevents-0..%d 1..250 rf=3 dirs=/d1,/d2,/d1", 2*moves-1))
	var p plan.Plan
	for i := range c.Partitions {
		part := &c.Partitions[i]
		part.Size = plan.Known(plan.Bytes(i*7919%1009+i%250*4) * 3 * plan.MiB)
		if i/250%2 == 0 {
			to := plan.Placement{Replicas: []int32{part.Replicas[0], part.Replicas[1], int32(251 + i*i/977%50)}, Dirs: []string{"", "", "/d2"}}
			p.Changes = append(p.Changes, part.Change(to, plan.ReasonCount))
			p.Shortfalls = append(p.Shortfalls, plan.Shortfall{Cause: plan.CauseMoving, Detail: part.ID().String() + " is being moved"})
		}
	}
	return c, p
}

func TestReportsOnLargePlansStayShort(t *testing.T) {
	c, p := huge(t, 10_000)
	p.Shortfalls[9999].Cause = plan.CauseDiskFull
	text, page := render(t, c, p)
	if lines := strings.Count(text, "\n"); lines > 160 || len(page) > 1<<20 {
		t.Errorf("%d lines of text and %d bytes of HTML", lines, len(page))
	}
	contains(t, text, "and 9,990 more", "disk-full: ")
	contains(t, page, "All 300 brokers", "251–255", "9,000 others not shown")
}

func BenchmarkHTML(b *testing.B) {
	c, p := huge(b, 100_000)
	for b.Loop() {
		if err := report.HTML(io.Discard, c, p); err != nil {
			b.Fatal(err)
		}
	}
}

func TestRoundingIsNoChange(t *testing.T) {
	c := plantest.Cluster(t, "broker 1,2 rack=a\nbroker 3 rack=b\nt-0..2 1")
	for i, traffic := range []float64{0.1, 0.2, 0.3} {
		c.Partitions[i].Traffic = plan.Known(traffic)
	}
	p, err := plan.Assign(c, plan.Assignment{c.Partitions[0].ID(): {Replicas: []int32{2}}})
	var text strings.Builder
	if err = errors.Join(err, report.Text(&text, c, p)); err != nil || strings.Contains(text.String(), "Traffic per rack") {
		t.Errorf("got %v and\n%s", err, &text)
	}
}
