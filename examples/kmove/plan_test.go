package main

import (
	"slices"
	"testing"

	"github.com/kmove/kmove/plan"
	"github.com/kmove/kmove/plan/plantest"
)

// plan runs a planner on c.json, checks the plan's invariants, and returns it with the cluster after it.
func (sh shell) plan(line string) (plan.Plan, plan.Cluster) {
	sh.Helper()
	p := sh.ok("plan " + line + " --snapshot c.json").asPlan()
	sh.must(plantest.Check(sh.cluster, p, plantest.Rules{AnyFactor: true, IgnoreRacks: true}))
	return p, sh.cluster.After(p)
}

func TestPlansPlaceReplicas(t *testing.T) {
	sh := newShell(t, grown)
	for line, want := range map[string][]int{
		"rebalance":                                      {8, 8, 8, 8, 8, 8},
		"rebalance --balance count,traffic":              {8, 8, 8, 8, 8, 8},
		"rebalance --brokers 4,5 --brokers 6":            {0, 0, 0, 16, 16, 16},
		"rebalance --balance count --topics cl*":         {12, 12, 12, 4, 4, 4},
		"rebalance --balance count --exclude-topics cl*": {8, 8, 8, 8, 8, 8},
		"rebalance --max-moves 0":                        {16, 16, 16, 0, 0, 0},
		"rebalance --brokers 1,2,3,4 --ignore-racks":     {12, 12, 12, 12, 0, 0},
		"drain --remove 1,2,3":                           {0, 0, 0, 16, 16, 16},
		"drain --remove 1 --barred 5,6":                  {0, 16, 16, 16, 0, 0},
		"replace --map 1:4,2:5":                          {0, 0, 16, 16, 16, 0},
		"replace --map 1:5 --ignore-racks":               {0, 16, 16, 0, 16, 0},
		"replicas --factor 3":                            {16, 16, 16, 2, 2, 2},
		"replicas --factor 2 --topics orders":            {12, 12, 12, 0, 0, 0},
	} {
		t.Run(line, func(t *testing.T) {
			_, after := shell{t, sh.cluster}.plan(line)
			same(t, want, replicas(after))
		})
	}
}

func TestLimitsReachThePlanner(t *testing.T) {
	sh := newShell(t, grown)
	for flag, holds := range map[string]func(plan.Plan, plan.Cluster) bool{
		"--max-bytes 10GiB":      func(p plan.Plan, _ plan.Cluster) bool { return p.Cost().Bytes <= 10*plan.GiB },
		"--max-moves 5":          func(p plan.Plan, _ plan.Cluster) bool { return p.Cost().Moves == 5 },
		"--max-leader-changes 1": func(p plan.Plan, _ plan.Cluster) bool { return p.Cost().LeaderChanges <= 1 },
		"--max-disk-fill 0.4%":   func(_ plan.Plan, c plan.Cluster) bool { return c.Loads()[5].Fill.Value <= 0.004 },
		"--barred 6":             func(_ plan.Plan, c plan.Cluster) bool { return replicas(c)[5] == 0 },
	} {
		if holds(sh.plan("rebalance")) {
			t.Errorf("the limit of %s holds without the flag", flag)
		}
		if p, after := sh.plan("rebalance " + flag); p.Empty() || !holds(p, after) {
			t.Errorf("with %s:\n%v", flag, p)
		}
	}
	tight, _ := sh.plan("rebalance --balance bytes")
	loose, _ := sh.plan("rebalance --balance bytes --tolerance 0.5")
	if loose.Cost().Bytes >= tight.Cost().Bytes {
		t.Errorf("a wider tolerance copies %v, and the default one %v", loose.Cost().Bytes, tight.Cost().Bytes)
	}
}

func TestArrivingReplicasGetADisk(t *testing.T) {
	dirsOn4 := func(p plan.Plan) []string {
		return slices.Compact(slices.Sorted(slices.Values(list(p.Changes, func(c plan.Change) string { return c.To.Dir(4) }))))
	}
	sh := newShell(t, grown)
	p, _ := sh.plan("replace --map 1:4")
	same(t, []string{"/d1", "/d2"}, dirsOn4(p))
	p, _ = sh.plan("replace --map 1:4 --any-disk")
	same(t, []string{""}, dirsOn4(p))

	sh = newShell(t, "broker 1..4 dirs=/d1,/d2\nt-0 1,2")
	same(t, []string{""}, dirsOn4(sh.ok("plan replace --snapshot c.json --map 1:4").says("Kafka will choose the disks").asPlan()))
}

func TestReplicasRaisesAndLowers(t *testing.T) {
	sh := newShell(t, "broker 1..4\nfew-0..3 1..4 rf=1\nmany-0..3 1..4 rf=3\nbusy-0 1,2,3,4 adding=4 removing=1")
	p, after := sh.plan("replicas --factor 2")
	for _, got := range after.Partitions {
		if got.Topic != "busy" && len(got.Replicas) != 2 {
			t.Errorf("%v ends on %v", got.ID(), got.Replicas)
		}
	}
	same(t, 4, p.Bound.Moves)
	same(t, 1, len(p.Shortfalls))
}

func TestLeaders(t *testing.T) {
	sh := newShell(t, "t-0..5 1,2,3")
	p, after := sh.plan("leaders")
	same(t, []int{2, 2, 2}, leaders(after))
	same(t, 4, p.Bound.LeaderChanges)
	_, after = sh.plan("leaders --demote 1")
	same(t, []int{0, 3, 3}, leaders(after))
	_, after = sh.plan("leaders --demote 3")
	same(t, []int{6, 0, 0}, leaders(after))
	_, after = sh.plan("leaders --demote 3 --balance count")
	same(t, []int{3, 3, 0}, leaders(after))
}

func TestDemotedBrokersHaveNoShareOfTheBalance(t *testing.T) {
	sh := newShell(t, "t-0..3 1,2,3 traffic=10")
	for _, aim := range []string{"count", "traffic"} {
		p, after := sh.plan("leaders --demote 3 --balance " + aim)
		same(t, []int{2, 2, 0}, leaders(after))
		same(t, 0, len(p.Shortfalls))
	}
	p, _ := newShell(t, "t-0..1 1,2,3\nt-2..3 2,1,3").plan("leaders --demote 3 --balance count")
	same(t, 0, len(p.Changes))
}

func TestLeadersElectsThePreferredWithinTheBudget(t *testing.T) {
	sh := newShell(t, "t-0..2 1,2\nt-3..5 2,1 leader=1")
	_, after := sh.plan("leaders")
	same(t, []int{3, 3}, leaders(after))
	p, after := sh.plan("leaders --max-leader-changes 1")
	same(t, []int{5, 1}, leaders(after))
	same(t, []plan.Cause{plan.CauseBudget}, list(p.Shortfalls, func(s plan.Shortfall) plan.Cause { return s.Cause }))
}

func TestDisks(t *testing.T) {
	sh := newShell(t, grown)
	for line, want := range map[string]plan.Bytes{
		"disks --tolerance 0.01":              42 * plan.GiB,
		"disks --tolerance 0.01 --brokers 2":  14 * plan.GiB,
		"disks --empty 1:/d1":                 28 * plan.GiB,
		"disks --empty 1:/d1 --topics orders": 12 * plan.GiB,
		"disks --empty 1:/d1 --max-moves 1":   4 * plan.GiB,
	} {
		if p, _ := sh.plan(line); p.Cost().Bytes != want || p.Cost().Moves > 0 {
			t.Errorf("plan %s: want %v between disks, got\n%v", line, want, p)
		}
	}
}

const handWritten = `{"partitions":[{"topic":"clicks","partition":0,"replicas":[4,2]}]} // by hand`

func TestImport(t *testing.T) {
	sh := newShell(t, grown)
	sh.write("hand.json", handWritten)
	p, _ := sh.plan("import - <hand.json --max-disk-fill 0.5")
	same(t, plan.Cost{Moves: 1, Bytes: 4 * plan.GiB, LeaderChanges: 1}, p.Cost())
	same(t, 0.5, p.MaxDiskFill)
	sh.call(exitFailure, "plan import hand.json --snapshot c.json --max-disk-fill 0.001").says("above the ceiling of 0.1%")
}

func TestCeilingIsNeverIgnoredInSilence(t *testing.T) {
	const move = `{"partitions":[{"topic":"t","partition":0,"replicas":[2]}]}`
	for _, dirs := range []string{"/a:100", "/a:100,/b:100"} {
		sh := newShell(t, "broker 1,2 dirs="+dirs+"\nt-0 1 size=60 dirs=/a")
		sh.write("move.json", move)
		for _, flag := range []string{"", " --any-disk"} {
			sh.call(exitFailure, "plan import move.json --snapshot c.json --max-disk-fill 0.5"+flag).says("impossible: broker 2 would have /a 60.0% full")
		}
	}
	newShell(t, "broker 1,2\nt-0 1 size=60").ok("plan drain --snapshot c.json --remove 1 --max-disk-fill 0.5").says("could not apply --max-disk-fill")
}
