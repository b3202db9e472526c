package quality

import (
	"bytes"
	"encoding/json"
	"flag"
	"fmt"
	"math"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/kmove/kmove/plan"
	"github.com/kmove/kmove/plan/format"
	"github.com/kmove/kmove/plan/plantest"
)

var loadCases = flag.String("load-cases", "testdata/loads/*.json.gz", "the clusters that TestSolvedLoads plans")

// adds returns what one replica of p adds to its broker. It spells the loads out
// again, so that the tests do not depend on the table that the planners read.
func adds(p plan.Partition, aim plan.Aim, leads bool) float64 {
	switch {
	case aim == plan.ByBytes:
		return float64(p.Size.Value)
	case aim == plan.ByTraffic:
		return p.Traffic.Value
	case aim == plan.ByEgress && leads:
		return p.Egress.Value + p.Traffic.Value*float64(len(p.Replicas)-1)
	case aim == plan.ByEgress:
		return 0
	case aim == plan.ByCPU && leads:
		return p.CPU.Value
	case aim == plan.ByCPU:
		return p.FollowerCPU.Value
	}
	return 1
}

func portion(b plan.Broker, aim plan.Aim) float64 {
	capacity := map[plan.Aim]float64{
		plan.ByBytes: float64(b.Capacity().Value), plan.ByTraffic: b.Limits.BytesInPerSec.Value,
		plan.ByEgress: b.Limits.BytesOutPerSec.Value, plan.ByCPU: b.Limits.CPU.Value,
	}[aim]
	if b.Weight.Known || capacity == 0 {
		return b.Weight.Or(1)
	}
	return capacity
}

func selects(s plan.Selector, b plan.Broker) bool {
	return slices.Contains(s.IDs, b.ID) || slices.Contains(s.Racks, b.Rack)
}

func poolOf(c plan.Cluster, b plan.Broker) int {
	return slices.IndexFunc(c.Rules.Topics, func(r plan.TopicRule) bool { return r.Exclusive && selects(r.Brokers, b) })
}

// furthest returns the largest distance of a broker from its share of its pool's
// load: in replicas for counts, and otherwise as a fraction of the share.
func furthest(c plan.Cluster, aim plan.Aim, where func(i int) []int32) (worst float64) {
	held, totals, portions := tally{}, map[int]float64{}, map[int]float64{}
	for i, p := range c.Partitions {
		for j, b := range where(i) {
			held[b] += adds(p, aim, j == 0)
		}
	}
	for _, b := range c.Brokers {
		totals[poolOf(c, b)] += held[b.ID]
		portions[poolOf(c, b)] += portion(b, aim)
	}
	for _, b := range c.Brokers {
		share := totals[poolOf(c, b)] * portion(b, aim) / portions[poolOf(c, b)]
		off := math.Abs(held[b.ID] - share)
		if aim != plan.ByCount && off > 0 {
			off /= share
		}
		worst = max(worst, off)
	}
	return worst
}

// obeys reports whether the rules let a topic's partition be on the given brokers,
// which have the ids from 1 up. It also wants as many racks as the rules allow.
func obeys(c plan.Cluster, topic string, replicas []int32) bool {
	allowed := func(b plan.Broker) bool { return poolOf(c, b) < 0 }
	var sites []plan.Site
	for _, r := range c.Rules.Topics {
		if !slices.ContainsFunc(r.Topics, func(pattern string) bool { ok, _ := path.Match(pattern, topic); return ok }) {
			continue
		}
		if !r.Leaders.Empty() && !selects(r.Leaders, c.Brokers[replicas[0]-1]) {
			return false
		}
		if sites = append(sites, r.Spread...); !r.Brokers.Empty() {
			allowed = func(b plan.Broker) bool { return selects(r.Brokers, b) }
		}
	}
	spread := func(in func(plan.Broker) bool, want int) bool {
		n, used, all := 0, map[string]bool{}, map[string]bool{}
		for _, b := range c.Brokers {
			if in(b) && allowed(b) {
				if all[b.Rack] = true; slices.Contains(replicas, b.ID) {
					n, used[b.Rack] = n+1, true
				}
			}
		}
		return n == want && len(used) == min(want, len(all))
	}
	if sites == nil {
		return spread(allowed, len(replicas))
	}
	return !slices.ContainsFunc(sites, func(s plan.Site) bool {
		return !spread(func(b plan.Broker) bool { return selects(s.Selector, b) }, s.Replicas)
	})
}

// checkLoads generates a plan, and checks that it obeys the rules, meets the aims
// and leaves nothing for a second one.
func checkLoads(t *testing.T, c plan.Cluster, opts plan.Options) plan.Plan {
	t.Helper()
	p, err := plan.Generate(c, opts)
	if err != nil {
		t.Fatal(err)
	}
	if err := plantest.Check(c, p, plantest.Rules{}); err != nil || len(p.Shortfalls) > 0 {
		t.Error(err, p.Shortfalls)
	}
	to := targets(c, p)
	where := func(i int) []int32 { return to[i].Replicas }
	for i, part := range c.Partitions {
		if !obeys(c, part.Topic, where(i)) {
			t.Fatalf("%v ends on %v", part.ID(), where(i))
		}
	}
	for _, aim := range []plan.Aim{plan.ByCount, plan.ByBytes, plan.ByTraffic, plan.ByEgress, plan.ByCPU} {
		if off := furthest(c, aim, where); opts.Balance.Has(aim) && (off >= 1 || aim != plan.ByCount && off > opts.Tolerance+1e-9) {
			t.Errorf("%v ends %.5f from even", aim, off)
		}
	}
	if again, err := plan.Generate(c.After(p), opts); err != nil || !again.Empty() {
		t.Errorf("a second run gives %v, %v", again, err)
	}
	return p
}

// TestSolvedLoads compares plans for several loads, under rules, with the lower
// bound that a linear program gave for each cluster.
func TestSolvedLoads(t *testing.T) {
	paths, err := filepath.Glob(*loadCases)
	if err != nil || len(paths) == 0 {
		t.Fatalf("found no clusters: %v", err)
	}
	for _, file := range paths {
		t.Run(strings.TrimSuffix(filepath.Base(file), ".json.gz"), func(t *testing.T) {
			s := read(t, file)
			if s.Job.Rules != nil {
				if s.cluster.Rules, err = format.ReadRules(bytes.NewReader(rulesFile(s.Job.Rules))); err != nil {
					t.Fatal(err)
				}
			}
			p := checkLoads(t, s.cluster, plan.Options{Balance: s.aims, Tolerance: s.Job.Tolerance})
			got, best := after(s.cluster, p, ids(s.cluster)), s.Best["bytes"]
			var stored float64
			for _, n := range got.bytes {
				stored += n
			}
			t.Logf("copies %.4f times the LP bound, and its own bound is %.4f times that; %d moves, %d leader changes",
				float64(got.copied)/best, float64(p.Bound.Bytes)/best, got.moves, got.leaderChanges)
			// Where next to nothing need be copied, one partition is far more than 5%.
			if limit := 1.05*best + min(best*math.MaxFloat32, stored/5000); float64(got.copied) > limit {
				t.Errorf("it copies %d bytes; the bound is %.0f and the limit %.0f", got.copied, best, limit)
			}
			if limit, ok := s.Best["leader_changes"]; ok && float64(got.leaderChanges) > limit {
				t.Errorf("it changes %d leaders; the limit is %.0f", got.leaderChanges, limit)
			}
		})
	}
}

func rulesFile(rules json.RawMessage) []byte {
	return fmt.Appendf(nil, `{"kmove_rules": 1, "rules": %s}`, rules)
}

// worstInherited returns the most of a load that a broker carries after the loss of
// another, over the mean of those left. Each partition goes to its second replica.
func worstInherited(c plan.Cluster, aim plan.Aim) (worst float64) {
	for _, lost := range c.Brokers {
		held := tally{}
		var sum float64
		for _, p := range c.Partitions {
			for i, b := range slices.DeleteFunc(slices.Clone(p.Replicas), func(b int32) bool { return b == lost.ID }) {
				held[b] += adds(p, aim, i == 0)
				sum += adds(p, aim, i == 0)
			}
		}
		for _, load := range held {
			worst = max(worst, load*float64(len(c.Brokers)-1)/sum)
		}
	}
	return worst
}

func TestFailoverSpreadsEgressAndCPU(t *testing.T) {
	for _, name := range []string{"scale-out", "skew", "leaders-suffice"} {
		s := read(t, "testdata/loads/"+name+".json.gz")
		opts := plan.Options{Balance: s.aims, Tolerance: s.Job.Tolerance}
		plain, err := plan.Generate(s.cluster, opts)
		if err != nil {
			t.Fatal(err)
		}
		opts.Balance |= plan.ByFailover
		p := checkLoads(t, s.cluster, opts)
		if float64(p.Cost().Bytes) > 1.001*float64(plain.Cost().Bytes) {
			t.Errorf("%s: the aim raises the cost from %+v to %+v", name, plain.Cost(), p.Cost())
		}
		for _, aim := range []plan.Aim{plan.ByEgress, plan.ByCPU} {
			unasked, asked := worstInherited(s.cluster.After(plain), aim), worstInherited(s.cluster.After(p), aim)
			if t.Logf("%s, %v: %.3f unasked and %.3f asked", name, aim, unasked, asked); asked-1 > 0.6*(unasked-1) {
				t.Errorf("%s, %v: want the aim to take two fifths off what lies above even", name, aim)
			}
		}
	}
}
