package main

import (
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/kmove/kmove/plan"
	"github.com/kmove/kmove/plan/format"
	"github.com/kmove/kmove/plan/plantest"
	"github.com/kmove/kmove/reassign"
	"github.com/kmove/kmove/reassign/reassigntest"
	"github.com/kmove/kmove/throttle"
)

// bench is the tool on an in-memory cluster.
type bench struct {
	tool
	cluster       *reassigntest.Cluster
	stdout, notes strings.Builder
}

func newBench(t *testing.T, text string, settings ...reassign.Setting) *bench {
	cluster, err := reassigntest.New(plantest.Cluster(t, text), reassigntest.Options{})
	must(t, err)
	for _, s := range settings {
		must(t, cluster.Set(s))
	}
	b := &bench{cluster: cluster}
	b.tool = tool{options: options{values: map[flag]string{}}, out: &b.stdout, notes: &b.notes, kafka: cluster}
	return b
}

func (b *bench) printed(t *testing.T, lines ...string) {
	t.Helper()
	if diff := cmp.Diff(strings.Join(lines, "\n")+"\n", b.stdout.String()); diff != "" {
		t.Error(diff)
	}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func stateOf(t *testing.T, text string) state { return newState(plantest.Cluster(t, text)) }

func targetOf(t *testing.T, text string) plan.Assignment {
	return plantest.Cluster(t, text).Assignment()
}

func wantError(t *testing.T, err error, text string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), text) {
		t.Errorf("got error %v, want %q", err, text)
	}
}

func TestProposalSpreadsTheNamedTopicsWithFewestMoves(t *testing.T) {
	for _, test := range []struct {
		name, disk, other string
		moves             int
	}{
		{"whatever else the brokers hold", "1000", "other-0..99 3 size=1 dirs=/d", 4},
		{"but fills no disk beyond the default ceiling", "120", "other-0 3 size=90 dirs=/d", 1},
	} {
		t.Run(test.name, func(t *testing.T) {
			s := stateOf(t, "broker 1,2 dirs=/d:1000\nbroker 3 dirs=/d:"+test.disk+"\nbroker 4 offline\nt-0..5 1,2 size=10 dirs=/d,/d\n"+test.other)
			b := newBench(t, "t-0 1")
			must(t, b.propose(s, []string{"t"}, []int32{1, 2, 3, 4}))
			f, err := format.Read(strings.NewReader(b.stdout.String()))
			must(t, err)
			p, err := f.Plan()
			must(t, err)
			if cost := p.Cost(); cost.Moves != test.moves || cost.DiskMoves != 0 || len(f.Start()) != 6 {
				t.Errorf("proposed %v", p)
			}
			if !strings.Contains(b.notes.String(), "broker 4 is not live") {
				t.Errorf("notes: %s", &b.notes)
			}
		})
	}
}

func TestProposalNeverListsOldAndNewReplicasTogether(t *testing.T) {
	b := newBench(t, "t-0 1")
	must(t, b.propose(stateOf(t, "t-0 3,2,1 adding=3 removing=1 dirs=/c,/b,/a"), []string{"t"}, []int32{1, 2, 3}))
	b.printed(t,
		"Current partition replica assignment",
		`{"version":1,"partitions":[{"topic":"t","partition":0,"replicas":[2,1],"log_dirs":["/b","/a"]}]}`,
		"",
		"Proposed partition reassignment configuration",
		`{"version":1,"partitions":[{"topic":"t","partition":0,"replicas":[3,2],"log_dirs":["any","any"]}]}`)
}

func TestProposalsThatCannotBeMade(t *testing.T) {
	b, s := newBench(t, "t-0 1"), stateOf(t, "broker 1 rack=a\nbroker 2\nt-0 1,2")
	wantError(t, b.propose(s, []string{"t*"}, []int32{1, 2}), "Topic t* not found.")
	wantError(t, b.propose(s, []string{"t"}, []int32{8, 9}), "replication factor of 2 cannot be reached because only 0 broker(s)")
	wantError(t, b.propose(s, []string{"t"}, []int32{1, 2}), "Not all brokers have rack information.")
	b.values[flagNoRacks] = ""
	must(t, b.propose(s, []string{"t"}, []int32{1, 2}))
	must(t, b.propose(s, []string{}, []int32{1, 2}))
}

func TestTargetIsCheckedBeforeAnythingChanges(t *testing.T) {
	s := stateOf(t, "broker 1,2 dirs=/a\nbroker 3 offline\nt-0 1,3")
	for target, want := range map[string]string{
		"t-0 1,3":             "Unknown broker id 3",
		"u-0 1":               "Topic u not found.",
		"t-1..2 1":            "Unable to find partition: t-1, t-2",
		"t-0 1,2 dirs=any,/b": "Failed to alter dir for t-0-2\n" + `broker 2 has no log dir "/b", only ["/a"]`,
	} {
		wantError(t, s.check(targetOf(t, target)), want)
	}
	must(t, s.check(targetOf(t, "t-0 1,2 dirs=any,/a")))
}

func TestOnlyAMoveThatIsGoingElsewhereIsRevertedFirst(t *testing.T) {
	moving := plan.Partition{Replicas: []int32{3, 2, 1}, Adding: []int32{3}, Removing: []int32{1}}
	for _, test := range []struct {
		p    plan.Partition
		to   []int32
		want bool
	}{
		{plan.Partition{Replicas: []int32{1, 2}}, []int32{3, 2}, false},
		{moving, []int32{3, 2}, false},
		{moving, []int32{2, 3}, false},
		{moving, []int32{1, 2}, true},
		{moving, []int32{1, 2, 3}, true},
		{plan.Partition{Replicas: []int32{1, 2, 3}, Adding: []int32{3}, Removing: []int32{3}}, []int32{1, 2}, true},
	} {
		if got := mustRevert(test.p, plan.Placement{Replicas: test.to}); got != test.want {
			t.Errorf("%+v to %v: got %v", test.p, test.to, got)
		}
	}
}

func TestThrottleListsKeepWhatOtherCopiesNeed(t *testing.T) {
	found := func(key, value, keep string) reassign.ThrottleConfig {
		return reassign.ThrottleConfig{Setting: reassign.Setting{Topic: "t", Key: key, Value: value}, Keep: keep}
	}
	audit := reassign.ThrottleAudit{Configs: []reassign.ThrottleConfig{
		found(throttle.OutListConfig, "7:1,8:1,0:1", "7:1,0:1"), found(throttle.InListConfig, "*", "*"),
	}}
	w := wishes{}
	must(t, w.limitCopies(stateOf(t, "t-0 1\nt-1 3,4"), targetOf(t, "t-0 2\nt-1 4,3"), 5, audit))
	want := wishes{}
	for _, id := range []int32{1, 2} {
		want[id] = configs{
			topicResource("t"): {throttle.OutListConfig: "0:1,7:1", throttle.InListConfig: "*"},
			brokerResource(id): {throttle.OutRateConfig: "5", throttle.InRateConfig: "5"},
		}
	}
	if diff := cmp.Diff(want, w); diff != "" {
		t.Error(diff)
	}

	err := wishes{}.limitCopies(stateOf(t, "t-0..2999 1,2,3"), targetOf(t, "t-0..2999 1,2,4"), 5, reassign.ThrottleAudit{})
	wantError(t, err, "split the file")
}

var (
	rateOnOne = reassign.Setting{Broker: 1, Key: throttle.OutRateConfig, Value: "1"}
	listOfT   = reassign.Setting{Topic: "t", Key: throttle.OutListConfig, Value: "0:1"}
	listOfU   = reassign.Setting{Topic: "u", Key: throttle.OutListConfig, Value: "0:1"}
)

func TestVerifyReportsEveryStateAndKeepsThrottles(t *testing.T) {
	b := newBench(t, `
		broker 1..3 dirs=/a,/b,/c
		broker 4 offline
		t-0 2,1 adding=2 removing=1 size=1TiB
		t-1 1,2 dirs=/a,/a
		t-2 1,2 dirs=/a,/a future=1:/b size=1TiB
		t-3 1,2 dirs=/a,/a future=2:/b size=1TiB`, rateOnOne, listOfT)
	must(t, b.verify(t.Context(), targetOf(t, "t-0 2\nt-1 2,1 dirs=/a,/b\nt-2 1,2 dirs=/b,any\nt-3 1,2 dirs=any,/c\nt-10 3,4 dirs=/a,/a")))
	b.printed(t,
		"Status of partition reassignment:",
		"Reassignment of partition t-0 is still in progress.",
		"There is no active reassignment of partition t-1, but replica set is 1,2 rather than 2,1.",
		"Reassignment of partition t-2 is completed.",
		"Reassignment of partition t-3 is completed.",
		"There is no active reassignment of partition t-10, but replica set is  rather than 3,4.",
		"Partition t-1 on broker 1 is not being moved from log dir /a to /b.",
		"Reassignment of replica t-2-1 is still in progress.",
		"Reassignment of replica t-1-2 completed successfully.",
		"Partition t-3 on broker 2 is being moved to log dir /b instead of /c.",
		"Partition t-10 is not found in any live log dir on broker 3. There is likely an offline log directory on the broker.",
		"Partition t-10 cannot be found in any live log directory on broker 4.")
	if left := b.cluster.Settings(); len(left) != 2 {
		t.Errorf("left %v", left)
	}
}

func TestVerifyClearsThrottlesUnlessToldNotTo(t *testing.T) {
	const status = "Status of partition reassignment:\nReassignment of partition t-0 is completed.\n"
	b := newBench(t, "broker 1,2\nbroker 3 offline\nt-0 1\nu-0 1", rateOnOne, listOfT, listOfU)
	b.values[flagPreserve] = ""
	must(t, b.verify(t.Context(), targetOf(t, "t-0 1")))
	if left := b.cluster.Settings(); len(left) != 3 {
		t.Errorf("preserved only %v", left)
	}
	delete(b.values, flagPreserve)
	must(t, b.verify(t.Context(), targetOf(t, "t-0 1")))
	b.printed(t, status, status, "Clearing broker-level throttles on brokers 1,2", "Clearing topic-level throttles on topic t")
	if left := b.cluster.Settings(); !cmp.Equal(left, []reassign.Setting{listOfU}) || !strings.Contains(b.notes.String(), "broker 3 is down") {
		t.Errorf("left %v, with the notes %q", left, &b.notes)
	}

	wantError(t, b.verify(t.Context(), targetOf(t, "gone-0 1\nu-0 1")), "The topic 'gone' does not exist.")
	if left := b.cluster.Settings(); len(left) != 0 {
		t.Errorf("a deleted topic left %v", left)
	}
}

func TestCancelLeavesOtherMovesThrottled(t *testing.T) {
	b := newBench(t, "t-0 2,1 adding=2 removing=1 size=1TiB\nu-0 2,1 adding=2 removing=1 size=1TiB", rateOnOne, listOfT, listOfU)
	must(t, b.cancel(t.Context(), targetOf(t, "t-0 2")))
	b.printed(t,
		"Successfully cancelled partition reassignment for: t-0",
		"None of the specified partition moves are active.Clearing broker-level throttles on brokers 1,2",
		"Clearing topic-level throttles on topic t")
	if left := b.cluster.Settings(); len(left) != 2 || strings.Contains(join(left, " "), listOfT.String()) {
		t.Errorf("left %v", left)
	}
}

func TestCancelIsDeclinedWhereItWouldLoseRecords(t *testing.T) {
	b := newBench(t, `
		broker 1 offline
		broker 2..4
		topic t unclean
		t-0 2,3,1 adding=2,3 removing=1 isr=2 leader=2 size=1TiB
		t-1 3,2 adding=3 removing=2 size=1TiB`)
	wantError(t, b.cancel(t.Context(), targetOf(t, "t-0 2,3\nt-1 3")), "Error cancelling partition reassignment for:\nt-0: not cancelled: ")
	if now := b.cluster.State().Partitions; !now[0].Moving() || now[1].Moving() {
		t.Errorf("the partitions are %+v", now)
	}
}
