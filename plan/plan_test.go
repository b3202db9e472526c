package plan_test

import (
	"errors"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/kmove/kmove/plan"
	"github.com/kmove/kmove/plan/plantest"
)

func assigned(t *testing.T, c plan.Cluster, target string) plan.Plan {
	t.Helper()
	p, err := plan.Assign(c, plantest.Cluster(t, target).Assignment())
	if err != nil {
		t.Fatal(err)
	}
	return p
}

func wantFault(t *testing.T, err, class error, words ...string) {
	t.Helper()
	if !errors.Is(err, class) {
		t.Fatalf("error = %v, want %v", err, class)
	}
	for _, word := range words {
		if !strings.Contains(err.Error(), word) {
			t.Errorf("%q does not say %q", err, word)
		}
	}
}

func TestPartitionInMidMoveIsFromAndTo(t *testing.T) {
	c := plantest.Cluster(t, "t-0 4,5,6,1,2,3 adding=4,5,6 removing=1,2,3")
	p := c.Partitions[0]
	if !slices.Equal(p.From().Replicas, []int32{1, 2, 3}) || !slices.Equal(p.To().Replicas, []int32{4, 5, 6}) || p.CurrentLeader() != 1 || p.InSync(4) {
		t.Errorf("from %v to %v, led by %d", p.From(), p.To(), p.CurrentLeader())
	}
	if same := assigned(t, c, "t-0 4,5,6"); same.Changes[0].String() != "t-0: [1 2 3] -> [4 5 6] (requested)" {
		t.Errorf("its own target gives %v", same)
	}
	_, err := plan.Assign(c, plantest.Cluster(t, "t-0 1,2,3").Assignment())
	wantFault(t, err, plan.ErrStale, "t-0", "moving")
}

func TestAssignNamesEveryFault(t *testing.T) {
	c := plantest.Cluster(t, "broker 1..4\nbroker 5 cordoned\nt-0..3 1,2,3\nhidden v-0 1")
	_, err := plan.Assign(c, plan.Assignment{
		{Topic: "t", Partition: 0}: {Replicas: []int32{4, 4, 4}},
		{Topic: "t", Partition: 1}: {},
		{Topic: "t", Partition: 2}: {Replicas: []int32{1, 9}},
		{Topic: "t", Partition: 3}: {Replicas: []int32{1, 5}},
		{Topic: "t", Partition: 4}: {Replicas: []int32{1}},
		{Topic: "u", Partition: 0}: {Replicas: []int32{1}},
		{Topic: "v", Partition: 0}: {Replicas: []int32{2}},
	})
	wantFault(t, err, plan.ErrInvalid, "t-0: invalid input: broker 4", "t-1: invalid input: the replica list is empty",
		"t-2: broker 9: not found", "t-3: broker 5: impossible", "t-4: not found", `no topic "u"`, `Describe on topic "v"`)
	if at, ok := errors.AsType[*plan.PartitionError](err); !ok || at.Partition.String() != "t-0" {
		t.Errorf("first place = %v", at)
	}
}

func TestValidateCluster(t *testing.T) {
	for words, spoil := range map[string]func(*plan.Cluster){
		"broker 1: invalid input: listed twice": func(c *plan.Cluster) { c.Brokers[1].ID = 1 },
		"t-0: invalid input: listed twice":      func(c *plan.Cluster) { c.Partitions[1].Partition = 0 },
		"size or traffic is above":              func(c *plan.Cluster) { c.Partitions[0].Size = plan.Known(plan.Bytes(math.MaxInt64)) },
		"traffic is above 1 PiB":                func(c *plan.Cluster) { c.Partitions[0].Traffic = plan.Known(math.MaxFloat64) },
		"weight NaN":                            func(c *plan.Cluster) { c.Brokers[0].Weight = plan.Known(math.NaN()) },
		"traffic -1":                            func(c *plan.Cluster) { c.Partitions[0].Traffic = plan.Known(-1.0) },
		"size -1":                               func(c *plan.Cluster) { c.Partitions[0].Size = plan.Known[plan.Bytes](-1) },
		"leader 7":                              func(c *plan.Cluster) { c.Partitions[0].Leader = plan.Known[int32](7) },
		"broker 7 is in sync":                   func(c *plan.Cluster) { c.Partitions[0].ISR = []int32{7} },
		"2 replicas and 1 log dirs":             func(c *plan.Cluster) { c.Partitions[0].Dirs = []string{"/a"} },
		`"data" is not an absolute`:             func(c *plan.Cluster) { c.Brokers[0].LogDirs = []plan.LogDir{{Path: "data"}} },
	} {
		c := plantest.Cluster(t, "t-0..1 1,2").Clone()
		spoil(&c)
		wantFault(t, c.Validate(), plan.ErrInvalid, words)
	}
}

func TestThenCopiesOnce(t *testing.T) {
	c := plantest.Cluster(t, "broker 1..4 dirs=/a,/b\nt-0..1 1,2 dirs=/a,/a size=1GiB")
	p := assigned(t, c, "t-0 1,3\nt-1 1,3")
	for _, next := range []string{"t-0 1,4\nt-1 1,2", "t-0 1,4 dirs=any,/b", "t-0 4,1"} {
		var err error
		if p, err = p.Then(assigned(t, c.After(p), next)); err != nil {
			t.Fatal(err)
		}
	}
	if got, want := p.Cost(), (plan.Cost{Moves: 1, Bytes: plan.GiB, LeaderChanges: 1}); got != want || p.Changes[0].To.Dir(4) != "/b" {
		t.Errorf("cost = %+v, want %+v: %v", got, want, p)
	}
	_, err := p.Then(p)
	wantFault(t, err, plan.ErrStale, "t-0", "After")
}

func TestThenListsEachShortfallAndHazardOnce(t *testing.T) {
	moving, budget := plan.Shortfall{Cause: plan.CauseMoving}, plan.Shortfall{Cause: plan.CauseBudget}
	hazard := func(topic string, partitions ...int32) plan.Hazard {
		return plan.Hazard{Risk: plan.RiskUnderMinISR, Topic: topic, Partitions: partitions}
	}
	p := plan.Plan{Shortfalls: []plan.Shortfall{moving}, Hazards: []plan.Hazard{hazard("t", 1, 2), hazard("u", 0)}}
	q := plan.Plan{Shortfalls: []plan.Shortfall{moving, budget}, Hazards: []plan.Hazard{hazard("t", 0, 2), hazard("u"), hazard("v", 3)}}
	want := plan.Plan{Shortfalls: []plan.Shortfall{moving, budget}, Hazards: []plan.Hazard{hazard("t", 0, 1, 2), hazard("u"), hazard("v", 3)}}
	got, err := p.Then(q)
	if diff := plantest.Diff(want, got); err != nil || diff != "" {
		t.Error(err, diff)
	}
	if p.Hazards[0].Partitions[0] != 1 || q.Shortfalls[0] != moving {
		t.Errorf("the input was changed: %+v, %+v", p, q)
	}
}

func TestSummaryDoesNotRoundAGapToNothing(t *testing.T) {
	p := assigned(t, plantest.Cluster(t, "broker 1..2\nt-0 1 size=1GiB"), "t-0 2")
	p.Bound.Bytes = plan.GiB - 1
	if got := p.String(); !strings.Contains(got, "1 GiB, under 0.1% above the lower bound") {
		t.Error(got)
	}
}

func TestOptionalPrintsItsValueOrUnknown(t *testing.T) {
	if got := plan.Known(plan.GiB).String() + ", " + (plan.Optional[int]{}).String(); got != "1 GiB, unknown" {
		t.Error(got)
	}
}

func TestThenKeepsOnlyProvenBounds(t *testing.T) {
	c := plantest.Cluster(t, "broker 1..4\nt-0..1 1,2 size=1GiB")
	p := assigned(t, c, "t-0 1,3")
	for next, want := range map[string]plan.Cost{"t-1 2,1": {Moves: 1, Bytes: plan.GiB}, "t-1 1,4": {}, "t-0 1": {}} {
		net, err := p.Then(assigned(t, c.After(p), next))
		if err != nil || net.Bound != want {
			t.Errorf("then %s: bound %+v, want %+v (%v)", next, net.Bound, want, err)
		}
	}
}

func TestThenRefusesToRefillADrainedBroker(t *testing.T) {
	c := plantest.Cluster(t, "broker 1..3\nt-0 1\nt-1 2")
	p := assigned(t, c, "t-0 3")
	p.Drained = []int32{1}
	_, err := p.Then(assigned(t, c.After(p), "t-1 1"))
	wantFault(t, err, plan.ErrInvalid, "t-1", "broker 1")
}

func TestThenPlacesNewPartitionsDirectly(t *testing.T) {
	c := plantest.Cluster(t, "broker 1..3\nt-0 1")
	p := plan.Plan{Growths: []plan.Growth{{Topic: "t", First: 1, Replicas: [][]int32{{2}}}}}.For(c)
	net, err := p.Then(assigned(t, c.After(p), "t-1 3"))
	if err != nil || len(net.Changes) > 0 || net.Growths[0].Replicas[0][0] != 3 || p.Growths[0].Replicas[0][0] != 2 {
		t.Errorf("net = %+v, %v", net, err)
	}
}

func TestCompositionAndReversalAgreeWithAfter(t *testing.T) {
	c := plantest.Cluster(t, "broker 1..5 dirs=/a,/b\nt-0..5 1..5 rf=2 dirs=/a,/b size=1MiB")
	pristine := c.Clone()
	for seed := range uint64(200) {
		rnd := rand.New(rand.NewPCG(seed, 0))
		random := func(c plan.Cluster) plan.Plan {
			a := plan.Assignment{}
			for _, p := range c.Partitions[:1+rnd.IntN(6)] {
				var to plan.Placement
				for _, b := range rnd.Perm(5)[:1+rnd.IntN(3)] {
					to.Replicas, to.Dirs = append(to.Replicas, int32(b+1)), append(to.Dirs, []string{"/a", "/b"}[rnd.IntN(2)])
				}
				a[p.ID()] = to
			}
			p, err := plan.Assign(c, a)
			if err != nil {
				t.Fatal(err)
			}
			return p
		}
		p := random(c)
		q := random(c.After(p))
		net, err := p.Then(q)
		if err != nil {
			t.Fatal(err)
		}
		end := c.After(net)
		diff := cmp.Diff(c.After(p).After(q).Assignment(), end.Assignment()) +
			cmp.Diff(c.Assignment(), end.After(net.Reverse()).Assignment()) + cmp.Diff(pristine, c)
		if err := errors.Join(net.Check(c), net.Reverse().Check(end)); err != nil || diff != "" {
			t.Fatalf("seed %d: %v\n%s", seed, err, diff)
		}
		if net.Cost().Bytes > p.Cost().Bytes+q.Cost().Bytes {
			t.Fatalf("seed %d: the net plan copies more than its parts", seed)
		}
	}
}

func TestAfterFollowsKafkasLeaders(t *testing.T) {
	c := plantest.Cluster(t, "broker 1..4\nt-0..1 1,2 leader=2\nt-2 1,2,3 isr=1,3\nt-3 1,2")
	after := c.After(assigned(t, c, "t-0 1,2,3\nt-1 1,3\nt-2 2,1,3\nt-3 4,1"))
	for i, want := range []int32{2, 1, 1, 4} {
		if got := after.Partitions[i].CurrentLeader(); got != want {
			t.Errorf("t-%d is led by %d, want %d", i, got, want)
		}
	}
}

func TestHazards(t *testing.T) {
	c := plantest.Cluster(t, "broker 1..4\ntopic t min-isr=2 cleanup=compact\nt-0..3 1,2,3\nt-4 1\nu-0 1,2")
	p := assigned(t, c, "t-0 1,2\nt-1 1\nt-2 1,2\nt-3 1\nt-4 2\nu-0 1")
	p.Changes[2].Temporary, p.Changes[3].Temporary = true, true
	p.Growths = []plan.Growth{{Topic: "t"}}
	p.Creations = []plan.Creation{{Topic: "n"}, {Topic: "u", Replace: true}}
	want := []plan.Hazard{
		{Risk: plan.RiskUnderMinISR, Topic: "t", Partitions: []int32{1, 4}},
		{Risk: plan.RiskFewerReplicas, Topic: "t", Partitions: []int32{2}},
		{Risk: plan.RiskSingleReplica, Topic: "t", Partitions: []int32{3}},
		{Risk: plan.RiskDataLoss, Topic: "u"},
		{Risk: plan.RiskKeyRemap, Topic: "t"},
		{Risk: plan.RiskCompactedRemap, Topic: "t"},
	}
	if diff := cmp.Diff(want, p.For(c).Hazards); diff != "" {
		t.Error(diff)
	}
	if !plan.RiskFewerReplicas.AcceptedBy([]plan.Risk{plan.RiskSingleReplica}) || plan.RiskSingleReplica.AcceptedBy([]plan.Risk{plan.RiskFewerReplicas}) {
		t.Error("the graver risk must cover the lesser, and not the reverse")
	}
}

func TestSummary(t *testing.T) {
	c := plantest.Cluster(t, "broker 1..3\nt-0..1 1,2 size=1536MiB")
	p := assigned(t, c, "t-0 3,1\nt-1 1,3")
	p.Bound.Bytes = 2 * plan.GiB
	p.Shortfalls = []plan.Shortfall{{Detail: "a\x1b[2Jb"}}
	want := `changes 2 partitions (requested 2)
copies 2 replicas to other brokers, the least possible
copies 3 GiB, 50.0% above the lower bound of 2 GiB
changes 1 leader, the least possible
  t-0: [1 2] -> [3 1], 1.5 GiB (requested)
  t-1: [1 2] -> [1 3], 1.5 GiB (requested)
  left undone: a?[2Jb`
	if diff := cmp.Diff(want, p.String()); diff != "" {
		t.Error(diff)
	}
}

func TestLoadsCountASharedVolumeOnce(t *testing.T) {
	c := plantest.Cluster(t, "broker 1\ndir 1 /a total=100 other=10 volume=v\ndir 1 /b total=100 other=10 volume=v\nt-0 1,2 leader=2 size=40 traffic=5")
	want := []plan.Load{
		{Broker: 1, Replicas: 1, Bytes: 40, Traffic: 5, Fill: plan.Known(0.5)},
		{Broker: 2, Replicas: 1, Leaders: 1, Bytes: 40, Traffic: 5, LeaderTraffic: 5},
	}
	if diff := cmp.Diff(want, c.Loads(), cmpopts.IgnoreFields(plan.Load{}, "Usage")); diff != "" {
		t.Error(diff)
	}
}

func TestALongSummaryHidesNoKindOfHarm(t *testing.T) {
	var p plan.Plan
	for range 20 {
		p.Hazards = append(p.Hazards, plan.Hazard{Risk: plan.RiskFewerReplicas, Topic: "t"})
		p.Shortfalls = append(p.Shortfalls, plan.Shortfall{Cause: plan.CauseMoving, Detail: "moving"})
		p.Cuts = append(p.Cuts, plan.RetentionCut{Topic: "t"})
	}
	p.Hazards = append(p.Hazards, plan.Hazard{Risk: plan.RiskDataLoss, Topic: "u"})
	p.Shortfalls = append(p.Shortfalls, plan.Shortfall{Cause: plan.CauseHidden, Detail: "hidden"})
	p.Cuts = append(p.Cuts, plan.RetentionCut{Topic: "u", Unread: []plan.Unread{{Group: "billing", Records: 7}}})
	for text, want := range map[string]int{"data-loss": 1, "hidden": 1, "billing": 1, "fewer-replicas": 10, "and 10 more": 3} {
		if got := strings.Count(p.String(), text); got != want {
			t.Errorf("%q comes %d times, want %d, in\n%v", text, got, want, p)
		}
	}
}
