package relief_test

import (
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"reflect"
	"slices"
	"testing"
	"time"

	"github.com/kmove/kmove/internal/synth"
	"github.com/kmove/kmove/plan"
	"github.com/kmove/kmove/plan/plantest"
	"github.com/kmove/kmove/plan/relief"
)

// trial is a cluster in some trouble, and a request to relieve it.
type trial struct {
	*testing.T
	rng     *rand.Rand
	cluster plan.Cluster
	opts    relief.Options
}

// forAll runs check on many seeded trials. It reports whether it had anything to
// check, which must often be so.
func forAll(t *testing.T, check func(trial) bool) {
	const seeds = 300
	telling := 0
	for seed := range uint64(seeds) {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			tr := newTrial(t, seed)
			before := tr.cluster.Clone()
			if check(tr) {
				telling++
			}
			if !reflect.DeepEqual(before, tr.cluster) {
				t.Errorf("the input was changed:\n%s", plantest.Diff(before, tr.cluster))
			}
		})
	}
	if telling < seeds/10 {
		t.Errorf("only %d of %d trials checked anything", telling, seeds)
	}
}

func newTrial(t *testing.T, seed uint64) trial {
	rng := rand.New(rand.NewPCG(seed, 1))
	one := func(in int) bool { return rng.IntN(in) == 0 }
	spec := synth.Spec{
		Seed: seed, Partitions: 5 + rng.IntN(60), Brokers: 4 + rng.IntN(4), Empty: rng.IntN(3), Skew: 4, TopicSize: 1 + rng.IntN(8),
		Racks: []string{"", "abc", "aab", "abcd"}[rng.IntN(4)], Factors: []int{1, 2, 3, 3, 3, 4}, RackBlind: one(4),
	}
	tr := trial{T: t, rng: rng, cluster: spec.Cluster()}
	c := &tr.cluster
	c.Topics = map[string]plan.Topic{}
	c.Brokers[0].Offline, c.Brokers[1].Cordoned = one(5), one(6)
	disks := one(2)
	for i, l := range c.Loads() {
		if total := plan.Known(l.Bytes + plan.Bytes(1+rng.IntN(40))*plan.GiB); disks {
			c.Brokers[i].LogDirs = []plan.LogDir{{Path: "/a", Total: total}, {Path: "/b", Total: total}}[:1+rng.IntN(2)]
		}
	}
	for i := range c.Partitions {
		p := &c.Partitions[i]
		c.Topics[p.Topic] = plan.Topic{MinISR: 1 + rng.IntN(2), Internal: one(12), Cleanup: plan.Cleanup(rng.IntN(8) / 6), UncleanElection: one(4)}
		if disks {
			p.Dirs = slices.Repeat([]string{"/a"}, len(p.Replicas))
		}
		p.ISR = slices.DeleteFunc(slices.Clone(p.Replicas), func(b int32) bool { return c.Brokers[b-1].Offline || one(15) })
		if p.Leader = plan.Known(plan.NoLeader); len(p.ISR) > 0 {
			p.Leader.Value = p.ISR[rng.IntN(len(p.ISR))*rng.IntN(5)/4]
		}
		if len(p.Replicas) > 2 && one(15) {
			p.Adding, p.Removing = p.Replicas[:1], p.Replicas[2:3]
		}
	}
	rng.Shuffle(len(c.Partitions), func(i, j int) { c.Partitions[i], c.Partitions[j] = c.Partitions[j], c.Partitions[i] })
	for _, b := range must(relief.Top(*c, relief.TopOptions{Limit: 1 + rng.IntN(2)})).Brokers {
		tr.opts.Hot = append(tr.opts.Hot, b.ID)
	}
	for _, b := range c.Brokers[spec.Brokers:][:rng.IntN(spec.Empty+1)] {
		if !slices.Contains(tr.opts.Hot, b.ID) {
			tr.opts.Onto = append(tr.opts.Onto, b.ID)
		}
	}
	if one(2) {
		tr.opts.Budget.Bytes = plan.Known(plan.Bytes(rng.IntN(4)) * plan.GiB)
	}
	if one(5) {
		tr.opts.Budget.Moves, tr.opts.Budget.LeaderChanges = plan.Known(rng.IntN(4)), plan.Known(rng.IntN(4))
	}
	tr.opts.MaxDiskFill = []float64{0, 0.85}[rng.IntN(2)]
	tr.opts.Cut = plan.Retention{Time: plan.Known(time.Hour)}
	return tr
}

// loads adds up each broker's load as the package comment defines it.
func loads(c plan.Cluster) map[int32]float64 {
	sums := map[int32]float64{}
	for _, p := range c.Partitions {
		if leader := p.CurrentLeader(); leader != plan.NoLeader {
			for _, b := range p.To().Replicas {
				if !c.Brokers[b-1].Offline {
					sums[b] += p.Traffic.Value
				}
			}
			sums[leader] += p.Traffic.Value * float64(len(p.To().Replicas))
		}
	}
	return sums
}

func (tr trial) receivers() []int32 {
	var out []int32
	for _, b := range tr.cluster.Brokers {
		if !slices.Contains(tr.opts.Hot, b.ID) && (tr.opts.Onto == nil || slices.Contains(tr.opts.Onto, b.ID)) {
			out = append(out, b.ID)
		}
	}
	return out
}

// wantSound checks what holds for every plan that relieves hot brokers.
func (tr trial) wantSound(p plan.Plan) {
	tr.Helper()
	c, budget, cost := tr.cluster, tr.opts.Budget, p.Cost()
	if err := plantest.Check(c, p, plantest.Rules{Brokers: tr.receivers(), AnyFactor: true, Warned: true}); err != nil {
		tr.Error(err)
	}
	if cost.Bytes > budget.Bytes.Or(math.MaxInt64) || cost.Moves > budget.Moves.Or(math.MaxInt) || cost.LeaderChanges > budget.LeaderChanges.Or(math.MaxInt) {
		tr.Errorf("the cost %+v is over the budget %+v", cost, budget)
	}
	for _, ch := range p.Changes {
		was, _ := c.Partition(ch.Topic, ch.Partition)
		switch first := ch.To.Replicas[0]; {
		case was.Moving() || was.CurrentLeader() == plan.NoLeader:
			tr.Errorf("%v: it is in mid-move or has no leader", ch)
		case ch.Elects() && ch.From.Has(first) && !was.InSync(first):
			tr.Errorf("%v: the new leader is out of sync", ch)
		case slices.ContainsFunc(ch.Removed(), func(b int32) bool { return !slices.Contains(tr.opts.Hot, b) }):
			tr.Errorf("%v: it takes a replica from a broker that is not hot", ch)
		case ch.Temporary != (len(ch.To.Replicas) < len(ch.From.Replicas)):
			tr.Errorf("%v: a replica is dropped without a debt", ch)
		case ch.Temporary && slices.ContainsFunc(ch.To.Replicas, func(b int32) bool { return !was.InSync(b) }):
			tr.Errorf("%v: it relies on a replica that is out of sync", ch)
		case c.Brokers[1].Cordoned && ch.To.Has(2) && !slices.Equal(ch.From.Replicas, ch.To.Replicas):
			tr.Errorf("%v: it names a cordoned broker", ch)
		}
	}
}

func TestReliefWithNoRiskLosesNothingAndMakesNoHotSpot(t *testing.T) {
	forAll(t, func(tr trial) bool {
		o := must(relief.Relieve(tr.cluster, tr.opts))
		p := o.Plan
		tr.wantSound(p)
		if len(p.Hazards)+len(p.Cuts)+len(p.Growths)+len(p.Creations)+len(p.Unclean) > 0 ||
			slices.ContainsFunc(p.Changes, func(ch plan.Change) bool { return len(ch.To.Replicas) != len(ch.From.Replicas) }) {
			tr.Errorf("something is at risk: %v", p)
		}
		before, after := loads(tr.cluster), loads(tr.cluster.After(p))
		var total, inUse, hottest float64
		for _, l := range tr.cluster.Loads() {
			if total += before[l.Broker]; l.Replicas > 0 && !tr.cluster.Brokers[l.Broker-1].Offline {
				inUse++
			}
		}
		for _, b := range tr.opts.Hot {
			hottest = max(hottest, after[b])
		}
		for _, l := range o.Loads {
			b := l.Broker
			switch rose := after[b] > before[b]; {
			case l.Before != before[b] || l.After != after[b]:
				tr.Errorf("predicted %+v, want %v and %v", l, before[b], after[b])
			case rose && (slices.Contains(tr.opts.Hot, b) || after[b] > max(hottest, 1.05*total/inUse)):
				tr.Errorf("broker %d goes from %v to %v; the hot ones end at %v, and the average is %v", b, before[b], after[b], hottest, total/inUse)
			case slices.Contains(tr.opts.Hot, b) && after[b] > 1.05*total/inUse+1 &&
				!slices.ContainsFunc(p.Shortfalls, func(s plan.Shortfall) bool { return s.Broker == plan.Known(b) }):
				tr.Errorf("broker %d stays hot, and no shortfall says so", b)
			}
		}
		if again := must(relief.Relieve(tr.cluster, tr.opts)); !reflect.DeepEqual(again, o) {
			tr.Errorf("a second call differs:\n%s", plantest.Diff(p, again.Plan))
		}
		return !p.Empty()
	})
}

func TestReliefRunsOnlyTheRisksAccepted(t *testing.T) {
	forAll(t, func(tr trial) bool {
		tr.opts.Accept = slices.DeleteFunc([]plan.Risk{
			plan.RiskUnderMinISR, plan.RiskFewerReplicas, plan.RiskSingleReplica, plan.RiskKeyRemap,
			plan.RiskCompactedRemap, plan.RiskRetentionCut, plan.RiskDataLoss, plan.RiskUncleanElection,
		}, func(plan.Risk) bool { return tr.rng.IntN(2) == 0 })
		tr.opts.Reduce = []float64{0, 0.5}[tr.rng.IntN(2)]
		o := must(relief.Relieve(tr.cluster, tr.opts))
		tr.wantSound(o.Plan)
		for _, h := range o.Plan.Hazards {
			if !h.Risk.AcceptedBy(tr.opts.Accept) || h.Risk == plan.RiskDataLoss || h.Risk != plan.RiskUnderMinISR && tr.cluster.Topics[h.Topic].Internal {
				tr.Errorf("with %v accepted: %v", tr.opts.Accept, h)
			}
		}
		for _, l := range o.Loads {
			if slices.Contains(tr.opts.Hot, l.Broker) && l.After > l.Before+1e-6 {
				tr.Errorf("a hot broker gets hotter: %+v", l)
			}
		}
		return len(o.Plan.Hazards) > 0
	})
}

func TestASecondRunPlansNothing(t *testing.T) {
	planners := map[string]func(plan.Cluster, relief.Options) plan.Plan{
		"leaders": func(c plan.Cluster, o relief.Options) plan.Plan {
			return must(relief.ShiftLeaders(c, relief.ShiftOptions{Hot: o.Hot}))
		},
		"move": func(c plan.Cluster, o relief.Options) plan.Plan {
			return must(relief.Move(c, relief.MoveOptions{Hot: o.Hot, Onto: o.Onto}))
		},
		"relieve": func(c plan.Cluster, o relief.Options) plan.Plan {
			return must(relief.Relieve(c, relief.Options{Hot: o.Hot, Onto: o.Onto})).Plan
		},
		"shed": func(c plan.Cluster, o relief.Options) plan.Plan {
			return must(relief.Shed(c, relief.ShedOptions{Hot: o.Hot}))
		},
	}
	for name, planner := range planners {
		t.Run(name, func(t *testing.T) {
			forAll(t, func(tr trial) bool {
				tr.opts.Budget = plan.Budget{}
				p := planner(tr.cluster, tr.opts)
				tr.wantSound(p)
				// A plan that falls short may hold back a move, to keep a broker that
				// it has loaded from ending as the hottest. A second one cannot know.
				if len(p.Shortfalls) > 0 && (name == "move" || name == "relieve") {
					return false
				}
				if again := planner(tr.cluster.After(p), tr.opts); !again.Empty() {
					tr.Errorf("after %v\nit %v", p, again)
				}
				return !p.Empty()
			})
		})
	}
}

func TestRestoreUndoesShed(t *testing.T) {
	forAll(t, func(tr trial) bool {
		single := tr.rng.IntN(2) == 0
		p := must(relief.Shed(tr.cluster, relief.ShedOptions{Hot: tr.opts.Hot, Single: single}))
		var debts []plan.Debt
		for _, ch := range p.Changes {
			if debts = append(debts, plan.Debt{Partition: ch.ID(), Was: ch.From}); !single && len(ch.To.Replicas) < max(2, tr.cluster.Topics[ch.Topic].MinISR) {
				tr.Errorf("%v: too few replicas are left", ch)
			}
		}
		shed := tr.cluster.After(p)
		elsewhere := must(relief.Restore(shed, relief.RestoreOptions{Debts: debts, Barred: tr.opts.Hot, MaxDiskFill: tr.opts.MaxDiskFill}))
		tr.opts.Onto = nil
		if err := plantest.Check(shed, elsewhere, plantest.Rules{AnyFactor: true, Warned: true, Brokers: tr.receivers()}); err != nil {
			tr.Error(err)
		}
		moved, back := shed.After(elsewhere).Assignment(), shed.After(must(relief.Restore(shed, relief.RestoreOptions{Debts: debts, MaxDiskFill: 1}))).Assignment()
		for _, d := range debts {
			if len(moved[d.Partition].Replicas) != len(d.Was.Replicas) && len(elsewhere.Shortfalls) == 0 {
				tr.Errorf("%v is still owed, and no shortfall says so", d)
			}
			if !d.Was.Has(2) || !tr.cluster.Brokers[1].Cordoned {
				want(tr.T, "replicas of "+d.Partition.String(), back[d.Partition].Replicas, d.Was.Replicas)
			}
		}
		return len(debts) > 0
	})
}

func TestNewPartitionsAreSpreadOverRacksAndChosenBrokers(t *testing.T) {
	forAll(t, func(tr trial) bool {
		c, share := tr.cluster, 0.05+0.9*tr.rng.Float64()
		p, err := relief.AddPartitions(c, relief.AddOptions{Topic: c.Partitions[0].Topic, Onto: tr.opts.Onto, Share: share})
		if errors.Is(err, plan.ErrImpossible) {
			return false
		}
		s := must(p, errors.Join(err, p.Check(c))).Growths[0]
		if n := float64(len(s.Replicas)); n/(n+float64(s.First)) < share || (n-1)/(n-1+float64(s.First)) >= share {
			tr.Errorf("%v more than %d are not the fewest for a share of %v", n, s.First, share)
		}
		leaders, _ := tally(s.Replicas)
		for b, n := range leaders {
			if onto := tr.opts.Onto; onto != nil && (!slices.Contains(onto, b) || n > (len(s.Replicas)+len(onto)-1)/len(onto)) {
				tr.Errorf("the leaders %v are not even over %v", leaders, onto)
			}
		}
		for _, list := range s.Replicas {
			held, most := map[string]int{}, 0
			for _, b := range list {
				held[c.Brokers[b-1].Rack]++
				most = max(most, held[c.Brokers[b-1].Rack])
			}
			for _, b := range c.Brokers {
				if !b.Offline && !b.Cordoned && !slices.Contains(list, b.ID) && held[b.Rack] < most-1 {
					tr.Errorf("%v would be better spread with broker %d", list, b.ID)
				}
			}
		}
		return true
	})
}
