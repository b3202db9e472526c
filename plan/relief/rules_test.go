package relief_test

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/kmove/kmove/plan"
	"github.com/kmove/kmove/plan/plantest"
	"github.com/kmove/kmove/plan/relief"
)

type planner func(plan.Cluster) (plan.Plan, error)

func shift(c plan.Cluster) (plan.Plan, error) {
	return relief.ShiftLeaders(c, relief.ShiftOptions{Hot: ids(1)})
}

func move(c plan.Cluster) (plan.Plan, error) {
	return relief.Move(c, relief.MoveOptions{Hot: ids(1), Reduce: 0.1})
}

func relieve(by plan.Aim) planner {
	return func(c plan.Cluster) (plan.Plan, error) {
		o, err := relief.Relieve(c, relief.Options{Hot: ids(1), By: by})
		return o.Plan, err
	}
}

func shed(c plan.Cluster) (plan.Plan, error) { return relief.Shed(c, relief.ShedOptions{Hot: ids(3)}) }

func restore(c plan.Cluster) (plan.Plan, error) {
	return relief.Restore(c, relief.RestoreOptions{Debts: []plan.Debt{{Partition: pid("t", 0), Was: plan.Placement{Replicas: ids(1, 2, 3)}}}})
}

func TestRulesDisksAndCapacities(t *testing.T) {
	const led, alone = "\nt-0..1 1,2,3 size=10 traffic=100", "\nt-0..1 1 size=90 traffic=100"
	for name, tt := range map[string]struct {
		cluster string
		do      planner
		// want is the plan in brief, with its warnings, and says is part of its text.
		want, says string
	}{
		"no leader to a demoted broker":    {"broker 1,2\nbroker 3 demoted" + led, shift, "t-0 [2 1 3] ?too-large", ""},
		"no leader against a rule":         {"rule t leaders=1" + led, shift, "?rule", "broker 3 is not among the leaders of rule 1 (t)"},
		"leaders of a pinned topic":        {"rule t pin\nt-0..1 1,2 traffic=1", shift, "t-0 [2 1]", ""},
		"no leaders of an observed topic":  {"t-0..1 1,2,3 isr=1,2 observers=3 traffic=1", shift, "?rule", "observers"},
		"leaders of a degraded partition":  {"broker 1,2\nt-0..1 1,2,3 isr=1,2 traffic=1", shift, "t-0 [2 1 3]", ""},
		"no leader on a failed dir":        {"t-0..1 1,2 offline=2 traffic=1", shift, "?out-of-sync", ""},
		"by the average of its pool":       {"rule t pool=1,2 exclusive\nt-0..1 1,2 traffic=1\nu-0 3 traffic=99", shift, "t-0 [2 1]", ""},
		"no leader beyond a capacity":      {"broker 1\nbroker 2 out=150\nt-0..1 1,2 traffic=100", shift, "?capacity", "broker 2 would be above its capacity for egress"},
		"a move within the pool":           {"broker 1..3\nrule t pool=1,3" + alone, move, "t-0 [3]", ""},
		"no move into another's pool":      {"broker 1,2\nrule u pool=2 exclusive" + alone, move, "?rule", "broker 2 is kept for other topics by rule 1 (u)"},
		"no move of a pinned topic":        {"broker 1,2\nrule t pin" + alone, move, "?rule", "is pinned by rule 1 (t)"},
		"no move to a retired broker":      {"broker 1\nbroker 2 retired" + alone, move, "?rule", "broker 2 is retired"},
		"no leader moved to a demoted one": {"broker 1,3\nbroker 2 demoted" + alone, move, "t-0 [3]", ""},
		"a move within the site":           {"broker 1..4\nrule t site=1,4:1 site=2,3:1\nt-0..1 1,2 size=1 traffic=1", move, "t-0 [4 2]", ""},
		"no move beside a dead replica":    {"broker 1,3\nt-0..1 1,2 isr=1 size=1 traffic=1", move, "?offline", "heal the partition"},
		"no move beyond a capacity":        {"broker 1\nbroker 2 cpu=1" + alone + " cpu=2", move, "?capacity", "capacity for cpu"},
		"onto one disk":                    {"broker 1\nbroker 2 dirs=/a:80,/b:80\nbroker 3 dirs=/a:900" + alone, move, "t-0 [3]", ""},
		"under the default ceiling":        {"broker 1\nbroker 2 dirs=/a:100\nbroker 3 dirs=/a:900" + alone, move, "t-0 [3]", ""},
		"beyond it, with a warning":        {"broker 1\nbroker 2 dirs=/a:100" + alone, move, "t-0 [2] ~disk-fill", "90.0% full"},
		"beyond it in Relieve":             {"broker 1\nbroker 2 dirs=/a:100" + alone, relieve(0), "t-0 [2] ~disk-fill", ""},
		"never beyond that of the rules":   {"ceiling 0.85\nbroker 1\nbroker 2 dirs=/a:100" + alone, move, "?disk-full", "broker 2 has no disk with room"},
		"no shedding of a pinned topic":    {"rule t pin" + led, shed, "?rule", "is pinned by"},
		"shedding below a rule's factor":   {"rule t rf=3\nt-0 1,2,3", shed, "t-0 [1 2] !fewer-replicas", ""},
		"restored within the pool":         {"broker 1..5\nrule t pool=1,2,5\nt-0 1,2 size=1", restore, "t-0 [1 2 5]", ""},
		"restored under the default":       {"broker 1,2,4\nbroker 3 dirs=/a:100\nt-0 1,2 size=90", restore, "t-0 [1 2 4]", ""},
		"restored beyond the default":      {"broker 1,2\nbroker 3 dirs=/a:100\nt-0 1,2 size=90", restore, "t-0 [1 2 3] ~disk-fill", ""},
		"restored within capacity":         {"broker 1,2,4\nbroker 3 in=5\nt-0 1,2 size=1 traffic=9", restore, "t-0 [1 2 4]", ""},
		"restored beyond capacity":         {"broker 1,2\nbroker 3 in=5\nt-0 1,2 size=1 traffic=9", restore, "t-0 [1 2 3] ~capacity", ""},
		"restored to a rule's factor":      {"broker 1..3\nrule t rf=2\nt-0 1 size=1", restore, "t-0 [1 2] ?rule", "replication factor 2 by rule 1"},
		"not restored to a demoted leader": {"broker 2,3\nbroker 1 demoted\nt-0 2,3 size=1", restore, "t-0 [2 3 1]", ""},
		"not restored beside a dead one":   {"broker 1,3\nt-0 1,2 isr=1 size=1", restore, "?offline", "heal the partition"},
		"measured consumers count":         {"a-0..2 1,2 traffic=1 egress=500\nb-0 2,1 traffic=5 egress=0", shift, "a-0 [2 1] ?too-large", ""},
		"by cpu":                           {"a-0..1 1,2 cpu=1 follower-cpu=0\nb-0 1,2 cpu=2 follower-cpu=0", relieve(plan.ByCPU), "b-0 [2 1]", ""},
		"by bytes":                         {"broker 1,2\nt-0..1 1 size=5", relieve(plan.ByBytes), "t-0 [2]", ""},
		"in proportion to capacity":        {"broker 1 cpu=4\nbroker 2 cpu=12\nt-0..3 1,2 cpu=1 follower-cpu=0", relieve(plan.ByCPU), "t-0 [2 1] t-1 [2 1] t-2 [2 1]", ""},
		"a cluster that is too small": {
			"broker 1,2 cpu=1\nt-0..3 1..2 rf=2 size=1 cpu=1 follower-cpu=0", relieve(plan.ByCPU), "?barred ?capacity ?risk", "the cluster is too small for its cpu",
		},
	} {
		c := plantest.Cluster(t, tt.cluster)
		p, err := tt.do(c)
		got := brief(p, err)
		for _, w := range p.Warnings {
			got += " ~" + string(w.Kind)
		}
		want(t, name, got, tt.want)
		if err := plantest.Check(c, p, plantest.Rules{AnyFactor: true, Warned: true}); err != nil || !strings.Contains(p.String(), tt.says) {
			t.Errorf("%s: %v; want %q in\n%v", name, err, tt.says, p)
		}
	}
}

func create(t *testing.T, cluster string, opts relief.CreateOptions) (plan.Plan, error) {
	t.Helper()
	opts.Topic = "new"
	return relief.Create(plantest.Cluster(t, cluster), opts)
}

func TestNewPartitionsObeyTheRules(t *testing.T) {
	const cluster = "broker 1..8 rack=a,b\nbroker 9 rack=a retired\nrule other pool=7,8 exclusive\nrule new,t leaders=a site=a:2 site=b:1\nt-0..5 1,2,3"
	c := plantest.Cluster(t, cluster)
	for _, p := range []plan.Plan{
		must(relief.Create(c, relief.CreateOptions{Topic: "new", Partitions: 12, Factor: 3})),
		must(relief.AddPartitions(c, relief.AddOptions{Topic: "t", Share: 0.5})),
		must(relief.Recreate(c, relief.RecreateOptions{Topic: "t"})),
	} {
		if err := errors.Join(p.Check(c), plantest.Obeys(c.After(p))); err != nil {
			t.Errorf("%v: %v", p, err)
		}
	}
	for words, err := range map[string]error{
		"replication factor 3 by rule 2": failure(create(t, cluster, relief.CreateOptions{Partitions: 1, Factor: 2})),
		"broker 9: impossible under":     failure(create(t, cluster, relief.CreateOptions{Partitions: 1, Factor: 3, Onto: ids(9)})),
		"in site 2":                      failure(create(t, cluster, relief.CreateOptions{Partitions: 1, Factor: 3, Onto: ids(1, 3, 5)})),
		"pinned by":                      failure(relief.Recreate(plantest.Cluster(t, "rule t pin\nt-0 1"), relief.RecreateOptions{Topic: "t"})),
		"not among the leaders":          failure(relief.AddPartitions(c, relief.AddOptions{Topic: "t", Share: 0.5, Onto: ids(2)})),
	} {
		if !errors.Is(err, plan.ErrRule) || !strings.Contains(err.Error(), words) {
			t.Errorf("error = %v, want ErrRule saying %q", err, words)
		}
	}
}

func TestNewPartitionsFollowWeightsRoomAndCapacity(t *testing.T) {
	_, replicas := tally(must(create(t, "broker 1,2\nbroker 3 weight=2", relief.CreateOptions{Partitions: 12, Factor: 1})).Creations[0].Replicas)
	want(t, "by weight", replicas, map[int32]int{1: 3, 2: 3, 3: 6})

	const disks = "broker 1 dirs=/a:100\nbroker 2 dirs=/a:200"
	p := must(create(t, disks, relief.CreateOptions{Partitions: 4, Factor: 1, Size: 45}))
	_, replicas = tally(p.Creations[0].Replicas)
	want(t, "under the default ceiling", []any{replicas, len(p.Warnings)}, []any{map[int32]int{1: 1, 2: 3}, 0})
	p = must(create(t, disks, relief.CreateOptions{Partitions: 5, Factor: 1, Size: 45}))
	want(t, "beyond it", strings.Contains(p.String(), "90.0% full once the topic has grown"), true)
	_, err := create(t, disks+"\nceiling 0.85", relief.CreateOptions{Partitions: 5, Factor: 1, Size: 45})
	want(t, "never beyond that of the rules", errors.Is(err, plan.ErrImpossible), true)

	c := plantest.Cluster(t, "broker 1,3\nbroker 2 in=10\nt-0..1 1 traffic=100")
	_, replicas = tally(must(relief.AddPartitions(c, relief.AddOptions{Topic: "t", Share: 0.5, Onto: ids(2, 3)})).Growths[0].Replicas)
	want(t, "within capacity", replicas, map[int32]int{3: 2})
	want(t, "beyond capacity", brief(relief.AddPartitions(c, relief.AddOptions{Topic: "t", Share: 0.5, Onto: ids(2)})), "!key-remap ?capacity")
}

// mostInherited returns the most leaders that one broker takes over from another.
func mostInherited(lists [][]int32) (most int) {
	heirs := map[[2]int32]int{}
	for _, list := range lists {
		heirs[[2]int32(list)]++
		most = max(most, heirs[[2]int32(list)])
	}
	return most
}

func TestNewTopicsAreEvenAndFailOverEvenly(t *testing.T) {
	for _, tt := range []struct {
		brokers                  string
		partitions, factor, most int
	}{
		{"broker 1..6", 30, 2, 2}, {"broker 1..6", 60, 3, 3}, {"broker 1..9 rack=a,b,c", 108, 3, 3}, {"broker 1..6 rack=a,b", 36, 2, 3},
	} {
		lists := must(create(t, tt.brokers, relief.CreateOptions{Partitions: tt.partitions, Factor: tt.factor})).Creations[0].Replicas
		leaders, replicas := tally(lists)
		for b := range leaders {
			if n := tt.partitions / len(leaders); leaders[b] != n || replicas[b] != n*tt.factor || mostInherited(lists) > tt.most {
				t.Fatalf("%+v: leaders %v, replicas %v, and one broker inherits %d", tt, leaders, replicas, mostInherited(lists))
			}
		}
	}
}

func TestChangedPartitionsFailOverEvenly(t *testing.T) {
	c := plantest.Cluster(t, "broker 1..4\nt-0..11 1,2,3 size=1 traffic=1")
	p := must(relief.Move(c, relief.MoveOptions{Hot: ids(1), Onto: ids(4), Reduce: 0.3}))
	var lists [][]int32
	for _, ch := range p.Changes {
		lists = append(lists, ch.To.Replicas)
	}
	want(t, "copies, and the most inherited from broker 4", []int{p.Cost().Moves, mostInherited(lists)}, []int{4, 2})
}

func TestRankingByEveryLoad(t *testing.T) {
	c := plantest.Cluster(t, "t-0 1,2 size=8 traffic=10 egress=30 cpu=1.5 follower-cpu=0.5")
	for by, amounts := range map[plan.Aim][3]string{
		0: {"50 B/s", "10 B/s", "10 B/s"}, plan.ByEgress: {"40 B/s", "0 B/s", "40 B/s"},
		plan.ByCPU: {"1.5 cores", "0.5 cores", "1.5 cores"}, plan.ByBytes: {"8 B", "8 B", "8 B"},
	} {
		text := must(relief.Top(c, relief.TopOptions{By: by})).String()
		for i, name := range []string{"1", "2", "t-0"} {
			if !strings.Contains(text, fmt.Sprintf(" %s  %s", amounts[i], name)) {
				t.Errorf("by %q, %s should have %s:\n%s", by, name, amounts[i], text)
			}
		}
	}
	bare := plantest.Cluster(t, "t-0 1,2 traffic=1")
	for _, by := range []plan.Aim{plan.ByEgress, plan.ByCPU} {
		want(t, "unknown "+by.String(), errors.Is(failure(relief.Top(bare, relief.TopOptions{By: by})), plan.ErrMissingData), true)
	}
}

// constrain gives a trial's cluster random rules, capacities and a failed disk.
func (tr trial) constrain() plan.Cluster {
	c, rng := tr.cluster.Clone(), tr.rng
	some := func() (s plan.Selector) {
		for _, b := range c.Brokers {
			if rng.IntN(4) > 0 || s.IDs == nil {
				s.IDs = append(s.IDs, b.ID)
			}
		}
		return s
	}
	one := func() plan.Selector { return plan.Selector{IDs: ids(1 + rng.Int32N(4))} }
	c.Rules = plan.Rules{
		MaxDiskFill: []float64{0, 0.9}[rng.IntN(2)],
		Brokers:     []plan.BrokerRule{{Selector: one(), Demoted: true}, {Selector: one(), Retired: rng.IntN(2) == 0, Weight: plan.Known(2.0)}},
		Topics: []plan.TopicRule{
			{Topics: []string{"*[0-2]"}, Brokers: some(), Exclusive: rng.IntN(4) == 0}, {Topics: []string{"*[2-5]"}, Leaders: some()}, {Topics: []string{"*6"}, Pin: true},
		},
	}
	for i, l := range c.Loads() {
		c.Brokers[i].Limits.BytesInPerSec = plan.Known(1 + l.Traffic*(0.8+rng.Float64()) + rng.Float64()*c.Partitions[0].Traffic.Value)
	}
	for i := range c.Partitions {
		if p := &c.Partitions[i]; rng.IntN(10) == 0 && p.Replicas[0] != p.CurrentLeader() && !p.Moving() {
			p.Offline, p.ISR = p.Replicas[:1], slices.DeleteFunc(p.ISR, func(b int32) bool { return b == p.Replicas[0] })
		}
	}
	return c
}

func TestEveryMeasureObeysRandomRulesAndMakesNothingWorseInSilence(t *testing.T) {
	forAll(t, func(tr trial) bool {
		tr.cluster = tr.constrain()
		tr.opts.Accept = []plan.Risk{plan.RiskSingleReplica, plan.RiskKeyRemap, plan.RiskRetentionCut}[:tr.rng.IntN(4)]
		c := tr.cluster
		p := must(relief.Relieve(c, tr.opts)).Plan
		tr.wantSound(p)
		for _, w := range p.Warnings {
			if w.Kind == plan.WarnDegraded || w.Kind == plan.WarnRackSpread && len(tr.opts.Accept) == 0 { // shedding may drop a rack
				tr.Errorf("relief need not do this: %v", w)
			}
		}
		var debts []plan.Debt
		for _, ch := range p.Changes {
			debts = append(debts, plan.Debt{Partition: ch.ID(), Was: ch.From})
		}
		shed := c.After(p)
		// The old placement is owed, even where it ignored racks.
		if err := plantest.Check(shed, must(relief.Restore(shed, relief.RestoreOptions{Debts: debts})), plantest.Rules{AnyFactor: true, Warned: true, IgnoreRacks: true}); err != nil {
			tr.Error(err)
		}
		created, err := relief.Create(c, relief.CreateOptions{Topic: "new-2", Partitions: 5, Factor: 2})
		if !errors.Is(err, plan.ErrImpossible) {
			fresh := c.After(created)
			fresh.Partitions = fresh.Partitions[len(c.Partitions):]
			if err := errors.Join(err, created.Check(c), plantest.Obeys(fresh)); err != nil {
				tr.Error(err)
			}
		}
		return !p.Empty()
	})
}
