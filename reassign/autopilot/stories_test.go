package autopilot_test

import (
	"math"
	"slices"
	"testing"
	"time"

	"github.com/kmove/kmove/plan"
	"github.com/kmove/kmove/reassign/autopilot"
	"github.com/kmove/kmove/reassign/reassigntest"
	"github.com/kmove/kmove/throttle"
)

// The stories are ways in which a balancer that runs by itself can hurt its cluster.
// Those about brokers that come and go are here, and those about load in stories_load_test.go.

const (
	alert = autopilot.ActionAlert
	fail  = autopilot.ActionFail
	start = autopilot.ActionStart
	wait  = autopilot.ActionWait
)

func TestStoryThirtyNoisyDaysCopyNothing(t *testing.T) {
	t.Parallel()
	s := newScene(t, even+"nightly-0..5 1..3 rf=3 size=1GiB traffic=50KB\ndaily-0..5 4..6 rf=3 size=1GiB traffic=50KB")
	s.cfg.Balance, s.story.Noise = plan.ByCount|plan.ByBytes|plan.ByTraffic|plan.ByEgress, 0.3
	// The whole load follows a daily cycle, and two topics on different brokers take turns.
	level := func(h int, phase float64) float64 { return 1 + 0.6*math.Sin(2*math.Pi*float64(h)/24+phase) }
	for h := 1; h < 720; h++ {
		for topic, phase := range map[string]float64{"orders": 0, "clicks": 0, "daily": 0, "nightly": math.Pi} {
			s.scale(time.Duration(h)*hour, topic, level(h, phase)/level(h-1, phase))
		}
	}
	s.play(30 * day)
	s.copied(0)
	s.unchanged()
}

func TestStoryARollingRestartCopiesNothing(t *testing.T) {
	t.Parallel()
	s := newScene(t, even)
	for i := range int32(6) {
		s.stop(hour+time.Duration(i)*8*minute, i+1)
		s.start(hour+time.Duration(i)*8*minute+5*minute, i+1)
	}
	s.play(day)
	s.copied(0)
	s.unchanged()
	s.says(wait, "broker 1 has been down 0 of 30 minutes")
	same(t, "the elections, once the last broker has been back for half an hour", []time.Duration{hour + 46*minute + 30*minute}, s.times(start))
	s.rests()
}

func TestStoryNoBalancingStartsDuringARollingRestart(t *testing.T) {
	t.Parallel()
	s := newScene(t, grown)
	for i := range int32(9) { // slowly enough for the cluster to settle between two brokers
		s.stop(5*minute+time.Duration(i)*20*minute, i+1)
		s.start(10*minute+time.Duration(i)*20*minute, i+1)
	}
	s.play(day)
	if first := s.times(start)[0]; first < 170*minute {
		t.Errorf("a plan started at %v, before the last broker was back", first)
	}
	same(t, "replicas", slices.Repeat([]int{16}, 9), s.replicas())
}

func TestStoryADeadBrokerCostsExactlyItsReplicas(t *testing.T) {
	t.Parallel()
	s := newScene(t, even+"lone-0 3,1 size=10GiB")
	s.cfg.Balance, s.cfg.Meter = allLoads, unreachableMeter()
	s.stop(hour, 3)
	s.play(3 * day)

	same(t, "the plans", []time.Duration{90 * minute}, s.times(start, autopilot.Heal))
	s.copied(25 * 10 * plan.GiB)
	same(t, "broker 3's replicas", 0, s.replicas()[2])
	first := slices.MaxFunc(s.plans[0].Changes, func(a, b plan.Change) int { return a.Priority - b.Priority })
	same(t, "the first to be copied, with one replica in sync", "lone-0", first.ID().String())
	s.unthrottled()
}

func TestStoryAPlanGivesAsItsReasonWhatItImproves(t *testing.T) {
	t.Parallel()
	s := newScene(t, "broker 1..3 rack=a,a,b\nx-0..5 1,3 size=1GiB\ny-0..5 2,3 size=1GiB\nz-0..5 3,1 size=1GiB\nw-0..5 2,3 size=1GiB")
	s.cfg.Balance = plan.ByCount // broker 3 must stay 50% above its share of replicas
	s.play(hour)
	s.saysOnce(start, "broker 2 is 50% above its share of leaders")
}

func TestStoryAFailedDiskIsHealedLikeABroker(t *testing.T) {
	t.Parallel()
	s := newScene(t, "broker 1..4 dirs=/a:1TiB,/b:1TiB\nx-0..7 1..4 rf=2 size=1GiB dirs=/a,/a\ny-0..7 1..4 rf=2 size=1GiB dirs=/b,/b")
	s.cfg.Off = []autopilot.Job{autopilot.Balance}
	s.at(hour, func() { must(t, s.kafka.FailLogDir(2, "/b")) })
	s.play(day)
	s.says(wait, "a disk of broker 2 has been down 0 of 30 minutes")
	same(t, "the plans", []time.Duration{90 * minute}, s.times(start, autopilot.Heal))
	s.copied(4 * plan.GiB)
}

func TestStoryALostRackIsWaitedOut(t *testing.T) {
	t.Parallel()
	s := newScene(t, even)
	s.story.Noise = 0.3
	s.stop(hour, 1, 4)
	s.start(7*hour, 1, 4)
	s.play(2 * day)
	s.copied(0)
	same(t, "the alerts", 1, len(s.told(alert)))
	s.says(alert, `the whole of rack "a" is down (brokers 1, 4)`)
	s.unchanged()
	s.rests()
}

func TestStoryTheLastBrokerOfARackIsHealedUnlessTheOthersHaveJustGone(t *testing.T) {
	t.Parallel()
	for at, want := range map[time.Duration]int{4 * hour: 48, 30 * hour: 0} {
		s := newScene(t, even)
		s.stop(hour, 3)
		s.stop(at, 6)
		s.play(at + 6*hour)
		same(t, "broker 6's replicas", want, s.replicas()[5])
	}
}

func TestStoryRacksThatHealingGaveUpAreSpreadAgain(t *testing.T) {
	t.Parallel()
	s := newScene(t, "broker 1..5 rack=a,b,a,b,c\nx-0..5 1,2,5 size=1GiB\ny-0..5 3,4,5 size=1GiB")
	s.cfg.Off = []autopilot.Job{autopilot.Balance}
	s.stop(hour, 5)
	s.start(7*hour, 5)
	s.play(3 * day)
	s.says(start, "with 12 replicas; the plan warns that")
	s.saysOnce(start, "12 partitions could use more racks")
	same(t, "replicas", []int{6, 6, 6, 6, 12}, s.replicas())
	s.copied(24 * plan.GiB)
}

func TestStoryRacksAreSpreadOnlyWhereThereIsRoom(t *testing.T) {
	t.Parallel()
	s := newScene(t, "broker 1..2 rack=a dirs=/d:1TiB\nbroker 3 rack=b dirs=/d:100GiB\nx-0..5 1..2 rf=2 size=40GiB")
	s.play(3 * day)
	same(t, "broker 3's replicas", 2, s.replicas()[2])
	s.copied(80 * plan.GiB)
	s.saysOnce(alert, "4 partitions could use more racks")
}

func TestStoryAnOperatorWhoCrowdsARackHasADayToFinish(t *testing.T) {
	t.Parallel()
	s := newScene(t, even+"x-0 1,2,3 size=1GiB")
	s.at(hour, func() { must(t, s.kafka.Reassign(plan.PartitionID{Topic: "x"}, 1, 4, 3)) })
	s.play(2 * day)
	same(t, "the plans", []time.Duration{25 * hour}, s.times(start))
	s.copied(2 * plan.GiB)
}

func TestStoryTooManyBrokersDownAreHealedOnlyOnceRetired(t *testing.T) {
	t.Parallel()
	s := newScene(t, "broker 1..7\nx-0..13 1..7 rf=4 size=1GiB")
	s.stop(hour, 1, 3, 5)
	s.play(day)
	s.saysOnce(alert, "3 of 7 brokers are down (brokers 1, 3, 5), which is more than 33%")
	s.copied(0)

	s.cfg.Rules.Brokers = []plan.BrokerRule{{Selector: plan.Selector{IDs: []int32{1, 3, 5}}, Retired: true}}
	s.play(2 * day)
	same(t, "replicas", []int{0, 14, 0, 14, 0, 14, 14}, s.replicas())
}

func TestStoryALeaderlessPartitionIsLeftToAPerson(t *testing.T) {
	t.Parallel()
	s := newScene(t, even+"fragile-0 3,1 isr=3 size=1GiB")
	must(t, s.kafka.SetLagging(1, true))
	s.stop(minute, 3)
	s.at(2*minute, func() { must(t, s.kafka.SetLagging(1, false)) })
	s.play(day)
	s.saysOnce(alert, "no leader for 1 partition, such as fragile-0; bring a replica back, or accept the loss of records with 'kmove plan unclean-election'")
	p, _ := s.kafka.State().Partition("fragile", 0)
	same(t, "its leader", plan.NoLeader, p.CurrentLeader())
	same(t, "broker 3's replicas", 1, s.replicas()[2])
}

func TestStoryAMoveWithoutALeaderHoldsNothingUp(t *testing.T) {
	t.Parallel()
	s := newScene(t, "broker 1..3\nbroker 4 offline\nx-0..5 1 size=1GiB\nstuck-0 3,4 adding=3 removing=4 isr=4 leader=none size=1GiB")
	s.play(day)
	s.saysOnce(alert, "no leader for 1 partition")
	same(t, "balancing", []time.Duration{10 * minute}, s.times(start, autopilot.Balance))
}

func TestStoryAMoveThatOutlivesItsRunIsNotTakenForAnOperators(t *testing.T) {
	t.Parallel()
	s := newScene(t, "broker 1..6\nx-0 1,2 size=200GiB\ny-0..3 3..6 rf=2 size=1GiB")
	s.cfg.Off = []autopilot.Job{autopilot.Balance}
	s.stop(hour, 1)
	s.stop(100*minute, 2) // the source of the healing copy
	s.start(6*hour, 1, 2)
	result := s.play(day)
	s.says(fail, "Kafka would not cancel it")
	s.neverSawOthers()
	same(t, "the alerts at the end", 0, len(result.Status.Alerts))
	s.unthrottled()
}

func TestStoryAFlappingBrokerReceivesNothing(t *testing.T) {
	t.Parallel()
	s := newScene(t, grown)
	s.cfg.Settle = 15 * minute
	for at := 5 * minute; at < day; at += 20 * minute {
		s.stop(at, 9)
		s.start(at+10*minute, 9)
	}
	s.stop(5*hour, 3) // broker 9 would be the best place for its replicas
	s.play(day)
	s.saysOnce(alert, "broker 9 has gone down 3 times in a row")
	counts := s.replicas()
	same(t, "the replicas of brokers 3 and 9", []int{0, 0}, []int{counts[2], counts[8]})
	if counts[6] == 0 || counts[7] == 0 {
		t.Errorf("the flapping kept the other new brokers from being filled: %v", counts)
	}
}

func TestStoryFlappingIsNoEndlessHealAndRefill(t *testing.T) {
	t.Parallel()
	for period, rounds := range map[time.Duration]plan.Bytes{20 * minute: 0, 45 * minute: 3, 3 * hour: 5} {
		s := newScene(t, even)
		for at := hour; at < 3*day; at += 2 * period {
			s.stop(at, 3)
			s.start(at+period, 3)
		}
		s.play(3 * day)
		s.saysOnce(alert, "broker 3 has gone down 3 times in a row")
		s.copiedAtMost(rounds * 240 * plan.GiB)
		if times := s.times(start, autopilot.Heal, autopilot.Balance); len(times) > 0 && slices.Max(times) > day {
			t.Errorf("down and up every %v: still copying after %v", period, slices.Max(times))
		}
	}
}

func TestStoryADeadBrokerReturnsHalfway(t *testing.T) {
	t.Parallel()
	s := newScene(t, even)
	s.cfg.Off = []autopilot.Job{autopilot.Balance}
	s.stop(hour, 3)
	s.start(2*hour+10*minute, 3)
	var atReturn plan.Bytes
	s.at(2*hour+10*minute, func() { atReturn = s.kafka.BytesCopied() })
	s.kafka.OnRequest(func(r reassigntest.Request) reassigntest.Fault {
		if r.Write {
			if i := slices.IndexFunc(s.kafka.State().Partitions, func(p plan.Partition) bool { return len(p.ISR) < 2 }); i >= 0 {
				t.Fatalf("partition number %d has lost a replica in sync", i)
			}
		}
		return reassigntest.NoFault
	})
	s.play(day)
	if atReturn < 80*plan.GiB || atReturn > 160*plan.GiB {
		t.Fatalf("%v were copied at the return, which is not halfway", atReturn)
	}
	s.says(start, "broker 3 came back, so some of the copies are needless")
	s.copiedAtMost(atReturn + 2*60*50*plan.MiB) // two more passes at the throttle
	s.unthrottled()
	for _, p := range s.kafka.State().Partitions {
		same(t, "the replicas in sync of "+p.ID().String(), 3, len(p.ISR))
	}
}

func TestStoryADestinationDiesDuringARebalance(t *testing.T) {
	t.Parallel()
	s := newScene(t, grown)
	s.cfg.Throttle, s.cfg.Window.In = throttle.At(10*throttle.MiBps), 4
	s.stop(100*minute, 9)
	useful := map[plan.PartitionID][]int32{}
	s.at(130*minute-time.Second, func() {
		for _, p := range s.kafka.State().Partitions {
			if p.Moving() && !slices.Contains(p.Replicas, 9) {
				useful[p.ID()] = p.Adding
			}
		}
	})
	s.play(130*minute + 2*hour)
	same(t, "the start of healing", 130*minute, s.times(start, autopilot.Heal)[0])
	if len(useful) == 0 {
		t.Fatal("no copy was in flight")
	}
	for id, adding := range useful {
		if p, _ := s.kafka.State().Partition(id.Topic, id.Partition); !p.To().Has(adding[0]) {
			t.Errorf("the copy of %v to %v was thrown away", id, adding)
		}
	}

	s.play(3 * day)
	same(t, "replicas", []int{16, 16, 24, 16, 16, 24, 16, 16, 0}, s.replicas())
	s.rests()
}

func TestStoryThreeBrokersJoinAndGetOnePlan(t *testing.T) {
	t.Parallel()
	s := newScene(t, even)
	s.story.Noise = 0.1
	s.join(hour, 7, "a")
	s.join(hour+2*minute, 8, "b")
	s.join(hour+4*minute, 9, "c")
	s.play(5 * day)
	same(t, "the plans", []time.Duration{hour + 14*minute}, s.times(start))
	same(t, "replicas", slices.Repeat([]int{16}, 9), s.replicas())
	s.rests()
}

func TestStoryKilledEveryFewMinutes(t *testing.T) {
	t.Parallel()
	for name, store := range map[string]func(*scene){
		"in memory": func(*scene) {},
		"in files":  func(s *scene) { s.cfg.Store = autopilot.FileStore(s.TempDir() + "/journal") },
	} {
		t.Run(name, func(t *testing.T) {
			s := newScene(t, grown)
			store(s)
			s.cfg.DailyBytes = plan.Known(100 * plan.GiB)
			s.at(hour, func() { must(t, s.kafka.Kill(1)) })
			for s.kafka.Elapsed() < 3*hour {
				pilot := s.pilot()
				s.fly(s.kafka.Elapsed()+7*minute, pilot)
				if memory, ok := s.cfg.Store.State.(*reassigntest.Journal); ok {
					memory.BreakLock()
					s.cfg.Store.Journal.(*reassigntest.Journal).BreakLock()
				} else {
					must(t, pilot.Close())
				}
			}
			same(t, "balancing, which needs ten quiet minutes", 10*minute, s.times(start, autopilot.Balance)[0])
			same(t, "healing", []time.Duration{90 * minute}, s.times(start, autopilot.Heal))
			s.copied(100*plan.GiB + s.told(start, autopilot.Heal)[0].Bytes)
			s.unthrottled()

			spent := s.kafka.BytesCopied()
			s.cfg.DailyBytes = plan.Known(plan.TiB)
			if s.play(6 * hour); s.kafka.BytesCopied() == spent {
				t.Error("a larger budget was not used")
			}
			copies := map[plan.PartitionID]int{}
			for i, p := range s.plans {
				for _, ch := range p.Changes {
					if copies[ch.ID()] += min(ch.Cost().Moves, 1); copies[ch.ID()] > 1 && ch.Cost().Moves > 0 && ch.Reason != plan.ReasonHeal {
						t.Errorf("plan %d moves a partition that has not cooled down: %v", i, ch)
					}
				}
			}
		})
	}
}

func TestStoryOfTwoInstancesOnlyOneActs(t *testing.T) {
	t.Parallel()
	s := newScene(t, grown)
	journal, state := s.cfg.Store.Journal.(*reassigntest.Journal), s.cfg.Store.State.(*reassigntest.Journal)
	journal.UseLease(s.kafka, 10*time.Second)
	state.UseLease(s.kafka, 10*time.Second)
	first, second := s.pilot(), s.pilot()
	s.fly(20*minute, first, second)
	same(t, "the phases", []autopilot.Phase{autopilot.Working, autopilot.Standby}, []autopilot.Phase{first.Status().Phase, second.Status().Phase})

	// The first freezes for a while, as a suspended process does, and then goes on.
	journal.Freeze()
	state.Freeze()
	s.fly(25*minute, second)
	s.fly(3*hour, first, second)
	same(t, "the phases", []autopilot.Phase{autopilot.Standby, autopilot.Resting}, []autopilot.Phase{first.Status().Phase, second.Status().Phase})
	same(t, "the plans", 1, len(s.told(start)))
	s.copied(480 * plan.GiB)
	s.rests()
}

func TestStoryAnOperatorsReassignmentIsWaitedFor(t *testing.T) {
	t.Parallel()
	s := newScene(t, grown+"big-0 1,2,3 size=500GiB")
	s.cfg.Balance = plan.ByCount
	big := plan.PartitionID{Topic: "big"}
	s.at(5*minute, func() { must(t, s.kafka.Reassign(big, 7, 2, 3)) })
	s.play(2 * day)
	s.says(wait, "someone else is reassigning 1 partition, such as big-0")
	if first := s.times(start)[0]; first < 23*minute { // the copy takes over eight minutes
		t.Errorf("balancing started at %v", first)
	}
	p, _ := s.kafka.State().Partition("big", 0)
	same(t, "the operator's replicas", []int32{7, 2, 3}, p.Replicas)
	s.rests()
}

func TestStoryABrokerThatAnOperatorEmptiesStaysEmpty(t *testing.T) {
	t.Parallel()
	s := newScene(t, even)
	drain, err := plan.Drain(s.before, plan.DrainOptions{Brokers: []int32{6}})
	must(t, err)
	for i, ch := range drain.Changes { // by hand, a few each hour
		s.at(time.Duration(1+i/8)*hour+10*time.Second, func() { must(t, s.kafka.Reassign(ch.ID(), ch.To.Replicas...)) })
	}
	s.play(5 * day)
	same(t, "broker 6's replicas", 0, s.replicas()[5])
	s.saysOnce(alert, "someone has emptied broker 6, so it is left empty; mark it retired")
	s.copied(240 * plan.GiB)
}

func TestStoryARetiredBrokerIsEmptiedAndKeptEmpty(t *testing.T) {
	t.Parallel()
	s := newScene(t, even)
	s.cfg.Rules.Brokers = []plan.BrokerRule{{Selector: plan.Selector{IDs: []int32{6}}, Retired: true}}
	s.at(day, func() { must(t, s.kafka.CreateTopic("late", []int32{6, 1, 2})) })
	s.play(3 * day)
	same(t, "the repairs", []time.Duration{10 * minute, day}, s.times(start, autopilot.Repair))
	same(t, "broker 6's replicas", 0, s.replicas()[5])
	s.copied(240 * plan.GiB)

	s.cfg.Rules = plan.Rules{}
	s.play(5 * day)
	if n := s.replicas()[5]; n < 24 {
		t.Errorf("broker 6 is no longer retired, and has %d replicas", n)
	}
}

func TestStoryAPlanThatKeepsFailingBacksOff(t *testing.T) {
	t.Parallel()
	faults := map[string]func(*scene){
		"refused at the start": func(s *scene) {
			s.kafka.OnRequest(func(r reassigntest.Request) reassigntest.Fault {
				if r.API == "AlterPartitionReassignments" {
					return reassigntest.Deny
				}
				return reassigntest.NoFault
			})
		},
		"stalled while it runs": func(s *scene) { must(t, s.kafka.SetLagging(7, true)) },
	}
	for name, fault := range faults {
		t.Run(name, func(t *testing.T) {
			s := newScene(t, "broker 5..7\nx-0..5 5..6 rf=1 size=1GiB")
			fault(s)
			s.play(3 * day)
			failures := s.times(fail)
			if len(failures) < 5 || len(failures) > 12 {
				t.Fatalf("it tried %d times in three days", len(failures))
			}
			for i := 2; i < len(failures); i++ {
				if failures[i]-failures[i-1] < failures[i-1]-failures[i-2]-minute {
					t.Errorf("it tried again sooner: %v", failures)
				}
			}
			s.says(fail, "3 failures in a row; backing off for 40 minutes")
			same(t, "the alerts", 1, len(s.told(alert)))
			s.unthrottled()

			s.kafka.OnRequest(nil)
			must(t, s.kafka.SetLagging(7, false))
			s.play(5 * day)
			same(t, "replicas", []int{2, 2, 2}, s.replicas())
			s.rests()
		})
	}
}
