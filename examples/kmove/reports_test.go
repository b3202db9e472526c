package main

import (
	"path/filepath"
	"slices"
	"testing"

	"github.com/kmove/kmove/plan"
	"github.com/kmove/kmove/plan/plantest"
)

// The tests in this file run on situations that Kafka operators have reported,
// each a folder of testdata/reports.

// situation is a shell in one of those folders, with the flags that name its files.
type situation struct {
	shell
	source string
}

func openReport(t *testing.T, name string, flags ...string) situation {
	t.Chdir(filepath.Join("testdata", "reports", name))
	r := situation{shell: shell{T: t}}
	files, err := filepath.Glob("*")
	r.must(err)
	for _, file := range files {
		r.source += " --snapshot " + file
	}
	for _, flag := range flags {
		r.source += " " + flag
	}
	r.cluster = r.ok("snapshot" + r.source).asCluster()
	return r
}

// plan runs a planner, and checks that the plan declares whatever it makes worse.
func (r situation) plan(line string) (output, plan.Plan, plan.Cluster) {
	r.Helper()
	out := r.ok("plan " + line + r.source)
	p := out.asPlan()
	r.must(plantest.Check(r.cluster, p, plantest.Rules{IgnoreRacks: true, Warned: true}))
	return out, p, r.cluster.After(p)
}

func warningKinds(p plan.Plan) []plan.WarningKind {
	return list(p.Warnings, func(w plan.Warning) plan.WarningKind { return w.Kind })
}

func TestADrainFillsNoDiskWhileOthersHaveRoom(t *testing.T) {
	_, p, after := openReport(t, "disk-filled").plan("drain --remove 4")
	same(t, []int{1, 0}, replicas(after)[2:])
	same(t, 0, len(p.Warnings)+len(p.Shortfalls))
}

func TestALossOfRackSpreadIsSaid(t *testing.T) {
	for name, line := range map[string]string{"rack-spread-lost": "drain --remove 5", "rack-spread-lost-in-two-halls": "drain --remove 5 --barred 6"} {
		t.Run(name, func(t *testing.T) {
			out, p, _ := openReport(t, name).plan(line)
			out.says("spread over racks less evenly")
			same(t, []plan.WarningKind{plan.WarnRackSpread}, warningKinds(p))
			same(t, len(p.Changes), len(p.Warnings[0].Partitions))
		})
	}
}

func TestAnEvidentlyDeadBrokerReceivesNothing(t *testing.T) {
	out, _, after := openReport(t, "dead-broker-chosen").plan("drain --remove 3")
	out.says("broker 4 is taken to be offline")
	same(t, []int{6, 5, 0, 1}, replicas(after))
}

func TestAReplicaThatOnlyTheLogDirsShowCounts(t *testing.T) {
	r := openReport(t, "log-dirs-only-replicas", "--racks 4")
	r.call(exitFailure, "check-restart --brokers 3"+r.source).has(`{"safe": false, "hidden": [{"topic": "payroll", "partition": 0}]}`)
	out, p, _ := r.plan("drain --remove 3")
	out.says("broker 3 would not be empty", "payroll-0")
	same(t, []plan.WarningKind{plan.WarnNotEmpty}, warningKinds(p))
}

func TestOneUnknownSizeLeavesTheOthersBalanced(t *testing.T) {
	out, _, after := openReport(t, "one-unknown-size").plan("rebalance")
	out.says("scratch-0, is unknown")
	same(t, slices.Repeat([]plan.Bytes{100 * plan.GiB}, 3), list(after.Loads(), func(l plan.Load) plan.Bytes { return l.Bytes }))
}

func TestAnOrphanIsNoReplica(t *testing.T) {
	c := openReport(t, "orphan-replica").cluster
	p, _ := c.Partition("returns", 0)
	if p.Size != plan.Known(3*plan.GiB) || slices.Contains(p.Replicas, 3) || len(c.Strays) != 1 {
		t.Errorf("got %+v and the strays %+v", p, c.Strays)
	}
}

func TestHealingMovesExactlyWhatAFailedLogDirHeld(t *testing.T) {
	r := openReport(t, "failed-log-dir")
	r.call(exitFailure, "check"+r.source).says("tickets-1", "tickets-4", "kmove plan heal")
	_, p, _ := r.plan("heal")
	same(t, []string{"tickets-1", "tickets-4"}, list(p.Changes, func(ch plan.Change) string { return ch.ID().String() }))
	same(t, [][]int32{{2}, {2}}, list(p.Changes, plan.Change.Removed))
	same(t, 2, p.Cost().Moves)
}

func TestATopicWithObserversStaysUnlessToldOtherwise(t *testing.T) {
	rules := filepath.Join(t.TempDir(), "rules.yaml")
	r := openReport(t, "placement-constraints", "--racks 1:main,2:main,3:main,4:standby,5:standby")
	out, p, _ := r.plan("drain --remove 1")
	out.says("observers or placement constraints", "ignore_constraints")
	same(t, []int{0, 3}, []int{len(p.Changes), len(p.Shortfalls)})

	r.write(rules, "{kmove_rules: 1, rules: [{topics: [trades], ignore_constraints: true}]}")
	_, p, after := r.plan("drain --remove 1 --rules " + rules)
	same(t, 0, replicas(after)[0])
	same(t, true, slices.Contains(warningKinds(p), plan.WarnConstraints))
}

func TestLeaderChangesCountFromWhoLeadsNow(t *testing.T) {
	r := openReport(t, "extra-leader-changes")
	_, p, after := r.plan("leaders")
	same(t, []int{3, 3, 3}, leaders(after))
	changed := 0
	for i, part := range after.Partitions {
		same(t, part.Replicas[0], part.CurrentLeader())
		if part.CurrentLeader() != r.cluster.Partitions[i].CurrentLeader() {
			changed++
		}
	}
	same(t, []int{3, 3}, []int{changed, p.Cost().LeaderChanges})
}

func TestANewBrokerNeedsNoRack(t *testing.T) {
	r := openReport(t, "new-broker-no-racks")
	r.call(exitFailure, "plan rebalance --brokers 1,2,3,4"+r.source).says("add it with --racks 4")
	same(t, []int{3, 3, 3, 3}, replicas(r.cluster.After(r.ok("plan rebalance --racks 4"+r.source).asPlan())))
}

func TestKcatOutputIsRead(t *testing.T) {
	c := openReport(t, "kcat-json").cluster
	same(t, [][]int32{{1, 2}, {2, 3}, {3, 1}}, list(c.Partitions, func(p plan.Partition) []int32 { return p.Replicas }))
}
