package plantest

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/kmove/kmove/plan"
)

// Rules says what a plan was allowed to do. The zero value is the strictest
// that fits any cluster and a plan written by hand.
type Rules struct {
	// Brokers lists those that may receive a replica. Empty means all.
	Brokers []int32
	// AnyFactor lets the plan change replication factors.
	AnyFactor bool
	// IgnoreRacks lets new replicas go to any rack.
	IgnoreRacks bool
	// Warned demands a warning for whatever the plan makes worse: the spread over
	// racks, a disk above [plan.DefaultDiskFill], a load above a broker's capacity,
	// or a copy beside an offline replica. Fewer replicas than the min ISR need a hazard.
	Warned bool
}

// maxBreaches is how many breaches Check lists.
const maxBreaches = 20

// Check reports the invariants that p breaks on c. It shares no code with the
// planners. The invariants are:
//   - the plan passes [plan.Plan.Check], and starts from where c is;
//   - each partition keeps its replication factor, or nears that of c's rules;
//   - no partition gets further from c's rules, and no pinned one moves;
//   - each new replica goes to a live, allowed broker that is not being drained;
//   - each new partition obeys c's rules;
//   - no new replica list names a cordoned broker, or puts first a replica that is offline;
//   - no new replica could have gone to a rack that holds fewer of its partition;
//   - no disk that gains bytes ends above the plan's ceiling;
//   - drained brokers end empty, unless the plan lists a shortfall;
//   - the bound is not above the cost, unless the plan lists a shortfall.
func Check(c plan.Cluster, p plan.Plan, rules Rules) error {
	if err := errors.Join(c.Validate(), p.Check(c)); err != nil {
		return err
	}
	k := newChecker(c)
	k.rules = rules
	for _, b := range c.Brokers {
		hasDir := len(b.LogDirs) == 0 || slices.ContainsFunc(b.LogDirs, func(d plan.LogDir) bool { return !d.Offline && !d.Cordoned })
		if !b.Offline && !b.Cordoned && hasDir && !slices.Contains(p.Drained, b.ID) && (len(rules.Brokers) == 0 || slices.Contains(rules.Brokers, b.ID)) {
			k.open[b.Rack] = append(k.open[b.Rack], b.ID)
		}
	}
	before := make(map[plan.PartitionID]*plan.Partition, len(c.Partitions))
	for i := range c.Partitions {
		before[c.Partitions[i].ID()] = &c.Partitions[i]
	}
	for _, ch := range p.Changes {
		k.change(ch, before[ch.ID()])
		k.keepsRules(ch)
	}
	for _, s := range p.Creations {
		k.newPartitions(s.Topic, s.Replicas)
	}
	for _, s := range p.Growths {
		k.newPartitions(s.Topic, s.Replicas)
	}
	after := c.After(p)
	ceiling := cmp.Or(p.MaxDiskFill, c.Rules.MaxDiskFill, 1)
	k.overfull(after, ceiling, func(broker int32, name string, fill float64) {
		k.breach("broker %d: %s ends %.1f%% full, above the ceiling of %.1f%%", broker, name, 100*fill, 100*ceiling)
	})
	if rules.Warned {
		k.warned(p, after)
	}
	for _, l := range after.Loads() {
		if l.Replicas > 0 && len(p.Shortfalls) == 0 && slices.Contains(p.Drained, l.Broker) {
			k.breach("drained broker %d keeps %d replicas, and no shortfall says why", l.Broker, l.Replicas)
		}
	}
	// A plan that falls short may cost less than the least that meets the request.
	if cost, b := p.Cost(), p.Bound; len(p.Shortfalls) == 0 &&
		(b.Moves > cost.Moves || b.DiskMoves > cost.DiskMoves || b.Bytes > cost.Bytes || b.LeaderChanges > cost.LeaderChanges) {
		k.breach("the bound %+v is above the cost %+v", b, cost)
	}
	return errors.Join(k.breaches...)
}

type checker struct {
	cluster  plan.Cluster
	rules    Rules
	rack     map[int32]string
	open     map[string][]int32 // by rack, the brokers that may receive
	breaches []error
}

func newChecker(c plan.Cluster) *checker {
	k := &checker{cluster: c, rack: map[int32]string{}, open: map[string][]int32{}}
	for _, b := range c.Brokers {
		k.rack[b.ID] = b.Rack
	}
	return k
}

func (k *checker) breach(format string, args ...any) {
	if len(k.breaches) < maxBreaches {
		k.breaches = append(k.breaches, fmt.Errorf(format, args...))
	}
}

func (k *checker) change(ch plan.Change, p *plan.Partition) {
	now := p.To()
	if ch.Redirects() {
		if !p.Moving() || !slices.Equal(ch.Replaces.Replicas, now.Replicas) {
			k.breach("%v: the plan replaces a move to %v, and there is none", ch.ID(), ch.Replaces.Replicas)
		}
		now = p.From()
	}
	if !slices.Equal(ch.From.Replicas, now.Replicas) {
		k.breach("%v: the plan starts from %v, and the cluster has %v", ch.ID(), ch.From.Replicas, now.Replicas)
	}
	was, is := len(now.Replicas), len(ch.To.Replicas)
	if ruled := cmp.Or(k.factor(ch.Topic), was); !k.rules.AnyFactor && is != len(p.To().Replicas) && (is < min(was, ruled) || is > max(was, ruled)) {
		k.breach("%v: the replication factor goes from %d to %d", ch.ID(), was, is)
	}
	if first := ch.To.Replicas[0]; ch.Elects() && ch.From.Has(first) && k.offline(*p, first) {
		k.breach("%v elects a replica that is offline", ch)
	}
	held := map[string]int{}
	for _, b := range ch.To.Replicas {
		held[k.rack[b]]++
	}
	for _, b := range ch.Added() {
		rack := k.rack[b]
		if !slices.Contains(k.open[rack], b) {
			k.breach("%v: broker %d may not receive a replica", ch.ID(), b)
		}
		if k.rules.IgnoreRacks || rack == "" || held[rack] < 2 {
			continue
		}
		couldTake := func(o int32) bool {
			return !ch.To.Has(o) && !k.offline(*p, o) && k.couldSwap(ch.Topic, ch.To.Replicas, b, o)
		}
		for other, brokers := range k.open {
			if other != "" && held[other] < held[rack]-1 && slices.ContainsFunc(brokers, couldTake) {
				k.breach("%v: %v has %d replicas in rack %q, and an emptier rack could take the one on broker %d", ch.ID(), ch.To.Replicas, held[rack], rack, b)
				break
			}
		}
	}
}

// place is one volume of a broker, or all of them if volume is empty.
type place struct {
	broker int32
	volume string
}

// unknownVolume stands for wherever a replica with no log dir may be.
const unknownVolume = "?"

func volumeOf(broker int32, d plan.LogDir) place { return place{broker, cmp.Or(d.Volume, d.Path)} }

func stored(c plan.Cluster) map[place]plan.Bytes {
	volumes, failed := map[place]place{}, map[place]bool{}
	for _, b := range c.Brokers {
		for _, d := range b.LogDirs {
			volumes[place{b.ID, d.Path}], failed[place{b.ID, d.Path}] = volumeOf(b.ID, d), d.Offline
		}
	}
	sums := map[place]plan.Bytes{}
	for _, p := range c.Partitions {
		to := p.To()
		for _, b := range to.Replicas {
			if failed[place{b, to.Dir(b)}] {
				continue
			}
			sums[place{broker: b}] += p.Size.Value
			if v, ok := volumes[place{b, to.Dir(b)}]; ok {
				sums[v] += p.Size.Value
			} else {
				sums[place{b, unknownVolume}] += p.Size.Value
			}
		}
	}
	return sums
}

// overfull calls found for each disk that gains bytes and ends above the ceiling.
// Where some replicas have no log dir, it also judges the broker's storage as a whole.
func (k *checker) overfull(after plan.Cluster, ceiling float64, found func(broker int32, name string, fill float64)) {
	was, is := stored(k.cluster), stored(after)
	check := func(at place, other, total plan.Bytes, name string) {
		if fill := float64(is[at]+other) / float64(total); total > 0 && is[at] > was[at] && fill > ceiling+1e-9 {
			found(at.broker, name, fill)
		}
	}
	for _, b := range k.cluster.Brokers {
		var other plan.Bytes
		seen := map[place]bool{}
		for _, d := range b.LogDirs {
			if v := volumeOf(b.ID, d); !d.Offline && !seen[v] {
				seen[v] = true
				other += d.Other
				check(v, d.Other, d.Total.Value, d.Path)
			}
		}
		if is[place{b.ID, unknownVolume}] > 0 {
			check(place{broker: b.ID}, other, b.Capacity().Value, "its storage as a whole")
		}
	}
}
