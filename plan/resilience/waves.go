package resilience

import (
	"fmt"
	"slices"
	"strings"

	"github.com/kmove/kmove/plan"
)

// WaveOptions says what [RestartWaves] should do. The zero value restarts every
// live broker, in waves of any size.
type WaveOptions struct {
	// Brokers lists those to restart. Empty means all.
	Brokers []int32
	// MaxBrokers is the most brokers in a wave. Zero is no limit.
	MaxBrokers int
	// Apart lists brokers of which no two may share a wave. Name here those that
	// are also KRaft controllers, which a snapshot does not show.
	Apart []int32
	// MinISR keeps this many replicas in sync where a topic asks for fewer, if the
	// partition has more. With 2, a partition of three replicas loses one at a time.
	//
	// Zero keeps two wherever the loss of one rack would leave two, so that Kafka's
	// default min ISR of 1 does not put two racks of three in one wave. With 1, the
	// topics' own settings alone decide.
	MinISR int
}

// Schedule is an order in which to restart brokers.
type Schedule struct {
	// Waves lists the groups of brokers that may be down together, each sorted.
	// Let one wave be back in sync before the next is stopped. The waves that
	// need not wait for any partition come first.
	Waves [][]int32 `json:"waves"`
	// Least is a number of waves that no schedule can go below. If it equals
	// len(Waves), these are proven to be the fewest.
	Least int `json:"least_waves"`

	// Unprotected partitions have no replica to spare, so they go offline or under
	// min ISR in any order, and waiting will not help them. No wave takes two of
	// their replicas.
	Unprotected Partitions `json:"unprotected"`
	// Waiting partitions have no replica to spare until one catches up, a broker
	// returns or a move ends. The waves that hold their replicas must wait for that.
	Waiting Partitions `json:"waiting"`
	// Hidden partitions may not be described. No wave takes two of their replicas.
	Hidden Partitions `json:"hidden"`
	// Overloads lists the brokers that take a survivor over its capacity even when
	// they stop alone. Their waves leave that survivor no worse off.
	Overloads []Summary `json:"overloads,omitempty"`
	// Offline lists the brokers that are down already, and in no wave.
	Offline []int32 `json:"offline_brokers,omitempty"`
	// Unmeasured names the resources that have a capacity and lack load figures,
	// in all partitions or in some.
	Unmeasured []string `json:"unmeasured,omitempty"`
	// KeptWithTwo counts the partitions that keep two replicas in sync only because
	// [WaveOptions.MinISR] is zero. LeftWithOne counts those of three or more
	// replicas that some wave leaves with one, as their min ISR allows.
	KeptWithTwo int `json:"kept_with_two,omitempty"`
	LeftWithOne int `json:"left_with_one,omitempty"`
}

// Safe reports whether the restart harms no partition and overloads no broker,
// provided that each wave waits until [WhatIf] finds it safe.
func (s Schedule) Safe() bool { return len(s.Unprotected)+len(s.Hidden)+len(s.Overloads) == 0 }

// String gives the waves, and then what they cannot protect.
func (s Schedule) String() string {
	lines := lines{counted(len(s.Waves), "wave") + ", the fewest possible"}
	if s.Least < len(s.Waves) {
		lines[0] = fmt.Sprintf("%s; no order takes fewer than %d", counted(len(s.Waves), "wave"), s.Least)
	}
	for i, wave := range s.Waves {
		lines.item("wave %d: %s %s", i+1, plural(len(wave), "broker"), strings.ReplaceAll(strings.Trim(fmt.Sprint(wave), "[]"), " ", ", "))
	}
	if s.KeptWithTwo > 0 {
		lines.item("the waves keep two replicas in sync for %s with a min ISR of 1; asking for a min ISR of 1 may give fewer waves", counted(s.KeptWithTwo, "partition"))
	}
	if s.LeftWithOne > 0 {
		lines.item("a wave leaves %s of three or more replicas with one; ask for a min ISR of 2 to keep two", counted(s.LeftWithOne, "partition"))
	}
	lines.list("no order can protect these, and waiting will not help; add replicas or lower min.insync.replicas", s.Unprotected)
	lines.list("wait until these have a replica in sync to spare", s.Waiting)
	lines.list("may not be described, so they may be harmed", s.Hidden)
	for _, o := range s.Overloads[:min(len(s.Overloads), shown)] {
		lines.item("no order can avoid an overload: stopping %v alone puts %v", o.Failure, o.Peak)
	}
	if len(s.Overloads) > shown {
		lines.item("and so do %d more", len(s.Overloads)-shown)
	}
	if s.Offline != nil {
		lines.item("offline, and in no wave: %s %s", plural(len(s.Offline), "broker"), few(s.Offline))
	}
	if s.Unmeasured != nil {
		lines.item("load figures are missing, so capacity is not fully checked: %s", few(s.Unmeasured))
	}
	return strings.Join(lines, "\n")
}

// RestartWaves returns the fewest waves of brokers that may be down together
// without taking a partition offline or under min ISR, or a survivor over its
// capacity. The waves hold for the cluster as it is, as its moves end, and once
// all its replicas are in sync.
//
// Finding the fewest is graph colouring, so the search is bounded. Compare
// [Schedule.Least] with the result.
func RestartWaves(c plan.Cluster, opts WaveOptions) (Schedule, error) {
	if opts.MaxBrokers < 0 || opts.MinISR < 0 {
		return Schedule{}, fmt.Errorf("%w: the size of a wave and min ISR cannot be negative; leave them zero for no limit", plan.ErrInvalid)
	}
	m, err := newModel(c)
	if err != nil {
		return Schedule{}, err
	}
	for _, ids := range [][]int32{opts.Brokers, opts.Apart} {
		if err := m.checkIDs(ids); err != nil {
			return Schedule{}, err
		}
	}
	s := Schedule{Waves: [][]int32{}, Unmeasured: m.unmeasured()}
	k := newConflicts(m, opts.MaxBrokers)
	for n := range m.brokers {
		switch id := m.brokers[n].ID; {
		case len(opts.Brokers) > 0 && !slices.Contains(opts.Brokers, id):
		case m.book.Live(id):
			k.restart(int32(n))
		default:
			s.Offline = append(s.Offline, id)
		}
	}
	k.limit(opts.Apart, 1)
	mustWait := m.limitPartitions(k, &s, opts.MinISR)
	if s.Overloads, err = k.limitLoads(); err != nil {
		return Schedule{}, err
	}
	waves, least := k.colour()
	var late [][]int32
	for _, wave := range waves {
		if slices.ContainsFunc(wave, func(id int32) bool { return mustWait[id] }) {
			late = append(late, wave)
		} else {
			s.Waves = append(s.Waves, wave)
		}
	}
	s.Waves, s.Least = append(s.Waves, late...), least
	s.LeftWithOne = m.leftWithOne(s.Waves)
	return s, nil
}

// limitPartitions tells k how many replicas each partition can spare, and lists
// in s the partitions that can spare none. It returns the ids of the brokers
// that must wait for one of those.
func (m *model) limitPartitions(k *conflicts, s *Schedule, minISR int) (mustWait map[int32]bool) {
	mustWait = map[int32]bool{}
	buffer := make([]int32, 0, usualFactor)
	for n := range m.cluster.Partitions {
		i, p := int32(n), &m.cluster.Partitions[n]
		all, least := m.isr(buffer, i, healthy)
		unavoidable, wanted, keepsTwo := m.unavoidable(i), min(minISR, len(all)-1), minISR == 0 && least < 2 && len(all)-m.mostInOneRack(all) >= 2
		if keepsTwo && slices.ContainsFunc(all, k.restarts) {
			s.KeptWithTwo++
		}
		for _, at := range [...]stage{present, moved, healthy} {
			inSync, need := m.isr(buffer, i, at)
			keep := max(need, minISR)
			if keepsTwo {
				keep = max(keep, 2)
			}
			k.limit(inSync, max(1, len(inSync)-keep))
			switch {
			case len(inSync) > max(need, wanted) || !slices.ContainsFunc(inSync, k.restarts):
			case unavoidable == offline || unavoidable == underMinISR && len(inSync) > 1:
				s.Unprotected = append(s.Unprotected, p.ID())
			default:
				s.Waiting = append(s.Waiting, p.ID())
				for _, id := range inSync {
					mustWait[id] = true
				}
			}
			if !p.Moving() && len(inSync) == len(p.Replicas) {
				break // the other stages are the same
			}
		}
	}
	holders := map[plan.PartitionID][]int32{}
	for _, h := range m.cluster.Hidden {
		if k.restarts(h.Broker) && !slices.Contains(holders[h.Partition], h.Broker) {
			holders[h.Partition], s.Hidden = append(holders[h.Partition], h.Broker), append(s.Hidden, h.Partition)
		}
	}
	sortAll(&s.Unprotected, &s.Waiting, &s.Hidden)
	for _, id := range s.Hidden {
		k.limit(holders[id], 1)
	}
	return mustWait
}

// mostInOneRack returns the most of the given brokers that share a rack. Brokers
// without a rack share one.
func (m *model) mostInOneRack(ids []int32) (most int) {
	for i, id := range ids {
		n := 0
		for _, other := range ids[i:] {
			if m.broker(other).Rack == m.broker(id).Rack {
				n++
			}
		}
		most = max(most, n)
	}
	return most
}

// leftWithOne counts the partitions of three or more replicas that have all but one
// of them in the same wave.
func (m *model) leftWithOne(waves [][]int32) (n int) {
	waveOf := make([]int, len(m.brokers)) // counted from 1
	for w, wave := range waves {
		for _, id := range wave {
			waveOf[m.index.Find(id)] = w + 1
		}
	}
	for i := range m.cluster.Partitions {
		replicas := m.cluster.Partitions[i].To().Replicas
		takesAllButOne := func(id int32) bool {
			wave, left := waveOf[m.index.Find(id)], 0
			for _, other := range replicas {
				if waveOf[m.index.Find(other)] != wave {
					left++
				}
			}
			return wave > 0 && left == 1
		}
		if len(replicas) > 2 && slices.ContainsFunc(replicas, takesAllButOne) {
			n++
		}
	}
	return n
}

// unmeasured names the resources that have a capacity and lack some load figures.
func (m *model) unmeasured() []string {
	var names []string
	for d, r := range m.table {
		// A restart adds nothing to a load that leaders and followers bear alike.
		if r.Aim != plan.ByBytes && r.Aim != plan.ByTraffic &&
			slices.ContainsFunc(m.brokers, func(b broker) bool { return b.load.Usage[d].Capacity.Known && b.load.Usage[d].Unknown > 0 }) {
			names = append(names, r.Name)
		}
	}
	return names
}
