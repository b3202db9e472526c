package main

import (
	"slices"
	"testing"

	"github.com/kmove/kmove/plan"
)

func risks(p plan.Plan) []plan.Risk {
	return slices.Compact(slices.Sorted(slices.Values(list(p.Hazards, func(h plan.Hazard) plan.Risk { return h.Risk }))))
}

func TestTop(t *testing.T) {
	sh := newShell(t, "big-0 1 size=300 traffic=100\nbusy-0 2 size=100 traffic=400")
	sh.ok("top --snapshot c.json --limit 1").says("80.0%", "busy-0").has(`{"by":"traffic",
		"topics":[{"topic":"busy","amount":400,"share":0.8}],
		"partitions":[{"topic":"busy","partition":0,"amount":400,"share":0.8}],
		"brokers":[{"broker":2,"amount":800,"share":0.8}]}`)
	const bySize = `{"by":"bytes","topics":[{"topic":"big","amount":300,"share":0.75}]}`
	sh.ok("top --snapshot c.json --limit 1 --by bytes").has(bySize)

	sh = newShell(t, "big-0 1 size=300\nbusy-0 2 size=100")
	sh.ok("top --snapshot c.json --limit 1").has(bySize)
	sh.call(exitFailure, "top --snapshot c.json --by traffic").says("--sample")
}

func TestTopAndReliefGoByAnyLoad(t *testing.T) {
	sh := newShell(t, `
		read-0..1 1,3 size=1 traffic=1   egress=99 cpu=0.5 follower-cpu=0
		zip-0..1  2,3 size=1 traffic=10  egress=0  cpu=2   follower-cpu=0`)
	sh.ok("top --snapshot c.json --limit 1 --by egress").says("200 B/s").has(`{"by":"egress","topics":[{"topic":"read","amount":200,"share":0.9090909090909091}]}`)
	sh.ok("top --snapshot c.json --limit 1 --by cpu").says("4 cores").has(`{"by":"cpu","brokers":[{"broker":2,"amount":4,"share":0.8}]}`)
	same(t, true, sh.ok("plan relieve --snapshot c.json --hot 2").asPlan().Empty())
	for _, only := range []string{"", "--only leaders"} {
		p := sh.ok("plan relieve --snapshot c.json --hot 2 --by cpu --max-bytes 0 "+only).says("4 cores", "-> 2 cores").asPlan()
		same(t, plan.Cost{LeaderChanges: 1}, p.Cost())
	}
	same(t, 1, len(sh.ok("plan shed --snapshot c.json --hot 3 --by bytes --reduce 0.25 --single").asPlan().Changes))
	sh.call(exitWrongCall, "top --snapshot c.json --by count").says("egress")
	sh.call(exitWrongCall, "plan relieve --snapshot c.json --hot 2 --by cpu,egress").says("one of")
}

func TestCheckRestart(t *testing.T) {
	sh := newShell(t, "topic t min-isr=2\nt-0 1,2,3 isr=1,2\nu-0 1")
	sh.ok("check-restart --snapshot c.json --brokers 3").has(`{"safe":true,"offline":[]}`)
	sh.call(exitFailure, "check-restart --snapshot c.json --brokers 1").says("u-0").has(`{"safe":false,"unclean":[],"hidden":[],
		"offline":[{"topic":"u","partition":0}],"under_min_isr":[{"topic":"t","partition":0}]}`)
}

func TestRelieve(t *testing.T) {
	sh := newShell(t, "broker 1..6\ntopic t retention=24h\nt-0..11 1,2,3 size=80GB traffic=1MB")
	for flags, holds := range map[string]func(plan.Plan, plan.Cluster) bool{
		"--onto 4": func(p plan.Plan, c plan.Cluster) bool {
			return len(p.Hazards) == 0 && replicas(c)[3] > 0 && replicas(c)[4] == 0
		},
		"--only leaders":                        func(p plan.Plan, _ plan.Cluster) bool { return p.Cost().Moves == 0 },
		"--only moves --max-bytes 160GB":        func(p plan.Plan, _ plan.Cluster) bool { return p.Cost().Moves == 2 },
		"--only moves --reduce 0.05":            func(p plan.Plan, _ plan.Cluster) bool { return p.Cost().Moves == 1 },
		"--only moves --cut-time 1h":            func(p plan.Plan, _ plan.Cluster) bool { return slices.Contains(risks(p), plan.RiskRetentionCut) },
		"--max-bytes 50GB --cut-size 1GB":       func(p plan.Plan, _ plan.Cluster) bool { return slices.Contains(risks(p), plan.RiskRetentionCut) },
		"--max-bytes 0 --accept fewer-replicas": func(p plan.Plan, _ plan.Cluster) bool { return slices.Contains(risks(p), plan.RiskFewerReplicas) },
	} {
		p := sh.ok("plan relieve --snapshot c.json --hot 1 --throttle 50MB " + flags).says("first relief").asPlan()
		if p.Empty() || !holds(p, sh.cluster.After(p)) {
			t.Errorf("with %s:\n%v", flags, p)
		}
	}
}

func TestAddPartitions(t *testing.T) {
	sh := newShell(t, grown)
	sh.ok("plan add-partitions --snapshot c.json --topic orders --onto 4,5,6 --share 0.5 >p.json")
	same(t, []int{16, 16, 16, 12, 12, 12}, replicas(sh.ok("apply --snapshot c.json --accept key-remap p.json").asCluster()))
}

func TestShedAndRestore(t *testing.T) {
	sh := newShell(t, grown)
	same(t, true, slices.Contains(risks(sh.ok("plan shed --snapshot c.json --hot 1 --single").asPlan()), plan.RiskSingleReplica))
	sh.ok("plan shed --snapshot c.json --hot 1 >p.json")
	shed := sh.ok("apply --snapshot c.json --accept fewer-replicas --journal j p.json >shed.json").says("8 partitions with shed followers")
	same(t, []int{8, 16, 16, 0, 0, 0}, replicas(shed.asCluster()))

	sh.call(exitWrongCall, "restore --snapshot shed.json --journal j").says("--throttle")
	same(t, 8, sh.ok("restore --snapshot shed.json --journal j --dry-run").asPlan().Cost().Moves)
	same(t, replicas(sh.cluster), replicas(sh.ok("restore --snapshot shed.json --journal j --throttle 50MiB").asCluster()))
	same(t, []int{8, 16, 16, 8, 0, 0}, replicas(sh.ok("restore --snapshot shed.json --journal j --throttle 50MiB --onto 4").asCluster()))
	sh.call(exitFailure, "restore --snapshot shed.json --journal j --throttle 50MiB --max-disk-fill 0.0001").says("still shed")

	sh.ok("plan leaders --snapshot c.json --demote 1 >p.json")
	sh.ok("apply --snapshot c.json --journal other p.json")
	sh.ok("restore --snapshot c.json --journal other").says("no shed followers").has(`{"debts":[]}`)
}

func TestRecreate(t *testing.T) {
	sh := newShell(t, grown)
	sh.ok("plan recreate --snapshot c.json --topic orders --partitions 4 --factor 3 --onto 4,5,6 >p.json").says("data-loss")
	end := sh.ok("apply --snapshot c.json --accept data-loss p.json").asCluster()
	same(t, []int{4, 4, 4, 4, 4, 4}, replicas(end))
	same(t, "60000", end.Topics["orders"].Overrides["segment.ms"])
}

func TestUncleanElection(t *testing.T) {
	sh := newShell(t, "broker 1 offline\nbroker 2\nt-0 1,2 leader=none isr=1")
	sh.ok("plan unclean-election --snapshot c.json >p.json").says("unclean-election")
	same(t, []int{0, 1}, leaders(sh.ok("apply --snapshot c.json --accept unclean-election p.json").asCluster()))
}
