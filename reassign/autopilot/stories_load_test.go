package autopilot_test

import (
	"context"
	"errors"
	"slices"
	"testing"
	"time"

	"github.com/kmove/kmove/plan"
	"github.com/kmove/kmove/reassign"
	"github.com/kmove/kmove/reassign/autopilot"
	"github.com/kmove/kmove/throttle"
)

func meterOf(read reassign.LoadFunc) reassign.LoadMeter {
	return reassign.LoadMeter{Sources: []reassign.LoadSource{read}}
}

func unreachableMeter() reassign.LoadMeter {
	return meterOf(func(context.Context, plan.Cluster) (plan.Reading, error) {
		return plan.Reading{}, errors.New("connection refused")
	})
}

// distort has the autopilot read the true figures as f changes them.
func (s *scene) distort(f func(r *plan.Reading, p plan.Partition)) {
	s.cfg.Meter = meterOf(func(ctx context.Context, c plan.Cluster) (plan.Reading, error) {
		readings, err := s.kafka.ReadLoad(ctx, c)
		for _, p := range c.Partitions {
			f(&readings[0], p)
		}
		return readings[0], err
	})
}

func TestStoryAHugePartitionIsNamedAndNotPassedAround(t *testing.T) {
	t.Parallel()
	s := newScene(t, "broker 1..6\nsmall-0..47 1..6 rf=2 size=10GiB\nhuge-0 1,2 size=600GiB")
	s.story.Noise = 0.2
	s.play(7 * day)
	s.saysOnce(alert, "huge-0 alone is more than the share of broker")
	s.says(alert, "give its topic more partitions")
	for _, p := range s.plans {
		if i := slices.IndexFunc(p.Changes, func(ch plan.Change) bool { return ch.Topic == "huge" && ch.Cost().Moves > 0 }); i >= 0 {
			t.Errorf("it was moved: %v", p.Changes[i])
		}
	}
	if len(s.plans) > 1 {
		t.Errorf("it took %d plans to come to rest", len(s.plans))
	}
}

// lopsided is even, until the topic "backfill", which brokers 1 and 2 lead, gets busier.
const lopsided = `
	broker 1..6 rack=a,b,c
	steady-0..59   1..6  rf=3 size=1GiB traffic=100KB
	backfill-0..3  1,2,3      size=1GiB traffic=100KB
	backfill-4..7  2,3,1      size=1GiB traffic=100KB
	other-0..3     3,4,5      size=1GiB traffic=100KB
	other-4..7     4,5,6      size=1GiB traffic=100KB
	other-8..11    5,6,1      size=1GiB traffic=100KB
	other-12..15   6,4,2      size=1GiB traffic=100KB
`

func TestStoryAnHoursBackfillChangesNothing(t *testing.T) {
	t.Parallel()
	for _, factor := range []float64{3, 100} {
		s := newScene(t, lopsided)
		s.cfg.Balance = allLoads
		s.at(day, func() { s.setTraffic("backfill", factor*100_000) })
		s.at(day+hour, func() { s.setTraffic("backfill", 100_000) })
		s.play(5 * day)
		s.copied(0)
		s.unchanged()
	}
}

func TestStoryALastingRiseIsCorrectedOnceByLeaders(t *testing.T) {
	t.Parallel()
	s := newScene(t, lopsided)
	s.cfg.Balance, s.story.Noise = plan.ByCount|plan.ByEgress, 0.1
	s.scale(day, "backfill", 3)
	s.play(5 * day)
	same(t, "the plans", 1, len(s.plans))
	s.copied(0)
	if got := off(s.kafka.State(), plan.ByEgress); got > 0.15 {
		t.Errorf("a broker is %.0f%% off its share of egress", 100*got)
	}
	s.rests()
}

func TestStoryALastingRiseIsCorrectedOnceByMoves(t *testing.T) {
	t.Parallel()
	s := newScene(t, lopsided)
	s.cfg.Balance = plan.ByCount | plan.ByTraffic // which no leader changes
	s.at(day, func() { s.setTraffic("backfill", 500_000) })
	s.play(5 * day)
	same(t, "the plans", 1, len(s.plans))
	s.says(wait, "of 6 hours")
	if got := off(s.kafka.State(), plan.ByTraffic); got > 0.051 {
		t.Errorf("a broker is %.0f%% off its share of traffic", 100*got)
	}
	s.rests()
}

func TestStoryBrokersWithoutFiguresAreNotTakenForIdle(t *testing.T) {
	t.Parallel()
	blind := func(p plan.Partition) bool { return p.CurrentLeader() <= 2 }
	for name, distort := range map[string]func(*plan.Reading, plan.Partition){
		"missing": func(r *plan.Reading, p plan.Partition) {
			if blind(p) {
				delete(r.Partitions, p.ID())
			}
		},
		"zero": func(r *plan.Reading, p plan.Partition) {
			if blind(p) {
				r.Partitions[p.ID()] = plan.Rates{Traffic: plan.Known(0.0), Egress: plan.Known(0.0)}
			}
		},
		"stale": func(r *plan.Reading, p plan.Partition) {
			if r.At = time.Date(2029, 12, 1, 0, 0, 0, 0, time.UTC); blind(p) {
				r.Partitions[p.ID()] = plan.Rates{Traffic: plan.Known(1.0), Egress: plan.Known(1.0)}
			}
		},
	} {
		for _, from := range []time.Duration{0, 13 * hour} {
			t.Run(name+" from "+from.String(), func(t *testing.T) {
				s := newScene(t, even)
				s.cfg.Balance = allLoads
				s.distort(func(r *plan.Reading, p plan.Partition) {
					if s.kafka.Elapsed() >= from {
						distort(r, p)
					}
				})
				s.play(2 * day)
				s.unchanged()
				s.saysOnce(alert, "are missing, stale or all zero")

				must(t, s.kafka.Kill(5))
				s.play(2*day + 3*hour)
				s.copied(240 * plan.GiB)
			})
		}
	}
}

func TestStoryOurOwnCopiesAreNotLoad(t *testing.T) {
	t.Parallel()
	s := newScene(t, grown)
	s.cfg.Balance, s.cfg.Throttle = allLoads, throttle.At(15*throttle.MiBps) // the copies take hours
	var lastCopy time.Duration
	s.cfg.OnEvent = func(reassign.Event) { lastCopy = s.kafka.Elapsed() }
	// Like a metric of the network, the source sees each copy, and for five minutes after.
	s.distort(func(_ *plan.Reading, p plan.Partition) {
		if p.Moving() || lastCopy > 0 && s.kafka.Elapsed() < lastCopy+5*minute {
			t.Fatalf("the load was read at %v, with copies in it", s.kafka.Elapsed())
		}
	})
	result := s.play(5 * day)
	same(t, "the plans", 1, len(s.plans))
	if lastCopy < 3*hour || len(result.Status.Alerts) > 0 {
		t.Errorf("the copies ended at %v, and the alerts are %v", lastCopy, result.Status.Alerts)
	}
	s.rests()
}

// fills makes a topic's partitions grow, and returns the highest fill that any broker reaches.
func (s *scene) fills(topic string, perHour plan.Bytes, from, until time.Duration) (peak *float64) {
	peak = new(float64)
	for at := from; at < until; at += 10 * minute {
		s.at(at, func() {
			held := map[int32]plan.Bytes{}
			c := s.kafka.State()
			for _, p := range c.Partitions {
				if p.Topic == topic {
					must(s, s.kafka.SetSize(p.ID(), p.Size.Value+perHour/6))
				}
				for _, id := range p.From().Replicas {
					held[id] += p.Size.Value
				}
			}
			for _, b := range c.Brokers {
				*peak = max(*peak, float64(held[b.ID])/float64(b.Capacity().Value))
			}
		})
	}
	return peak
}

func TestStoryADiskIsRelievedBeforeItFills(t *testing.T) {
	t.Parallel()
	s := newScene(t, `
		broker 1..6 dirs=/d:1000GiB
		old-0..59  1..6 rf=2 size=20GiB
		leak-0..5  1,2       size=10GiB`)
	s.cfg.DailyBytes, s.cfg.Hours = plan.Known(plan.Bytes(0)), []autopilot.Hours{{From: 23 * hour, To: 24 * hour}}
	peak := s.fills("leak", 12*plan.GiB, hour, 11*hour) // brokers 1 and 2 would be full after 7.5 hours
	s.play(day)
	s.says(start, "/d on broker 1 is 58% full, and will be full in 6 hours")
	if *peak > 0.9 {
		t.Errorf("a disk got %.0f%% full", 100**peak)
	}
	s.copiedAtMost(800 * plan.GiB)
	s.unthrottled()
}

func TestStoryAShortBurstDoesNotLookLikeADiskThatFills(t *testing.T) {
	t.Parallel()
	s := newScene(t, "broker 1..3 dirs=/d:1000GiB\nold-0..5 1..3 rf=2 size=100GiB\nburst-0 1,2 size=1GiB")
	s.cfg.Smoothing = 4 * hour // loads are sampled every ten minutes, and disks must not be
	s.fills("burst", 120*plan.GiB, hour, hour+40*minute)
	s.play(4 * hour)
	same(t, "the alerts", 0, len(s.told(alert)))
	s.copied(0)
}

func TestStoryAFullDiskIsRelievedWithinItsBrokerIfThatWillDo(t *testing.T) {
	t.Parallel()
	s := newScene(t, "broker 1..3 dirs=/a:100GiB,/b:100GiB\nx-0..18 1,2,3 size=5GiB dirs=/a,/b,/b")
	s.play(day)
	same(t, "the cost, two replicas on each broker", plan.Cost{DiskMoves: 6, Bytes: 30 * plan.GiB}, s.plans[0].Cost())
	same(t, "the reliefs", []time.Duration{0}, s.times(start, autopilot.Relieve))
}

func TestStoryAFullClusterGetsAnAlertAndNoChurn(t *testing.T) {
	t.Parallel()
	s := newScene(t, "broker 1..6 dirs=/d:1000GiB\nold-0..119 1..6 rf=2 size=22GiB\nmore-0..3 1,2 size=10GiB")
	s.story.Noise = 0.1
	s.play(3 * day)
	s.copied(0)
	same(t, "the alerts", 1, len(s.told(alert)))
	same(t, "the decisions after the alert", 0, len(s.decisions)-1-slices.Index(s.decisions, s.told(alert)[0]))
	s.says(alert, "the whole cluster is fuller than 85%, so moving replicas would not help; add disks or brokers")

	s.join(0, 7, "")
	s.play(4 * day)
	for _, l := range s.kafka.State().Loads() {
		if l.Fill.Value > 0.85 {
			t.Errorf("with a new broker, broker %d is still %.0f%% full", l.Broker, 100*l.Fill.Value)
		}
	}
}
