package resilience

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/kmove/kmove/plan"
)

// DefaultTarget is the utilisation that [Size] keeps brokers under, unless told otherwise.
const DefaultTarget = 0.8

// SizeOptions says what [Size] should allow for. The zero value sizes for today's load.
type SizeOptions struct {
	// Target is the share of its capacity that no broker may exceed in any
	// resource, even after the failure. Zero means [DefaultTarget]. A lower disk
	// ceiling in the cluster's rules holds for bytes.
	Target float64
	// Growth multiplies every partition's size and loads. Zero means 1.
	Growth float64
}

// ByReplicas is the [Sizing.Resource] of a cluster that cannot shrink further
// whatever its load, because fewer brokers could not hold each partition's
// replicas, keep the rules or survive a failure.
const ByReplicas = "replicas"

// Sizing is a set of brokers that carries a cluster's load, and the proof of it.
type Sizing struct {
	// Brokers is the fewest for which a plan was found. ByRack divides them by
	// rack, and is empty if brokers have none.
	Brokers int            `json:"brokers"`
	ByRack  map[string]int `json:"by_rack"`
	// Least is a lower bound on Brokers, from the sums of load and capacity.
	Least int `json:"least_brokers"`
	// Today counts the brokers that are live and not retired.
	Today int `json:"brokers_today"`
	// Resource decides the answer: it is what one broker fewer would lack. It is
	// the name of a row of [plan.Resources], or [ByReplicas].
	Resource string  `json:"resource"`
	Target   float64 `json:"target"`
	Growth   float64 `json:"growth"`

	// Add lists the brokers to buy.
	Add []NewBroker `json:"add"`
	// Remove lists the brokers to empty, by id: those that are offline or retired,
	// then the smallest, and among equals those that hold the fewest bytes.
	Remove []int32 `json:"remove"`

	// Peaks has the highest utilisation of each resource after the plan, with the
	// grown load, in any of the Failures. Bytes include what else the disks hold.
	Peaks []Peak `json:"peaks"`
	// Failures sums up the loss of each rack after the plan, the worst first. It
	// has the loss of each broker if there are not two racks. More brokers do not
	// help a partition that is harmed there; it needs more replicas or more racks.
	Failures []Summary `json:"failures"`
	// Unchecked names the resources that have load figures and no capacity, or a
	// capacity and no figures for some partitions. Missing figures count as zero.
	Unchecked []string `json:"unchecked"`

	// Plan reaches the answer. It is for Cluster, which has today's load, the new
	// brokers, and no move left in flight. Package plan/format stores both.
	Plan    plan.Plan    `json:"plan,omitzero"`
	Cluster plan.Cluster `json:"cluster,omitzero"`
}

// NewBroker is a broker to add, with the disks and capacities of broker Like.
type NewBroker struct {
	ID   int32  `json:"id"`
	Rack string `json:"rack,omitempty"`
	Like int32  `json:"like"`
	// InRules says that rules name broker Like by id, and must name this one too.
	// Those of [Sizing.Cluster] do.
	InRules bool `json:"in_rules,omitempty"`
}

// String gives the answer, what to add and remove, and the proof.
func (s Sizing) String() string {
	var racks []string
	for _, rack := range slices.Sorted(maps.Keys(s.ByRack)) {
		racks = append(racks, fmt.Sprintf("%d in rack %s", s.ByRack[rack], escaped(rack)))
	}
	load, lost := "the load", "a broker"
	if s.Growth != 1 {
		load = fmt.Sprintf("%.4g times the load", s.Growth)
	}
	if len(racks) > 1 {
		lost = "a rack"
	}
	lines := lines{fmt.Sprintf("%s carry %s at up to %s of capacity with %s lost; today there are %d",
		counted(s.Brokers, "broker"), load, percent(s.Target), lost, s.Today)}
	if len(racks) > 1 {
		lines.item("%s", strings.Join(racks, ", "))
	}
	if s.Least < s.Brokers {
		lines.item("decided by %s; no plan was found for fewer, and fewer than %d cannot do it", s.Resource, s.Least)
	} else {
		lines.item("decided by %s; fewer cannot do it", s.Resource)
	}
	for _, b := range s.Add[:min(len(s.Add), shown)] {
		named := ""
		if b.InRules {
			named = fmt.Sprintf(", and name it beside broker %d in the rules", b.Like)
		}
		lines.item("add broker %d, like broker %d%s%s", b.ID, b.Like, inRack(b.Rack), named)
	}
	if len(s.Add) > shown {
		lines.item("and add %d more", len(s.Add)-shown)
	}
	if len(s.Remove) > 0 {
		lines.item("cheapest to remove: %s %s", plural(len(s.Remove), "broker"), few(s.Remove))
	}
	if cost := s.Plan.Cost(); s.Plan.Empty() {
		lines.item("today's placement does it already")
	} else {
		lines.item("the plan that proves it copies %s, %v, and changes %s", counted(cost.Moves, "replica"), cost.Bytes, counted(cost.LeaderChanges, "leader"))
	}
	for _, p := range s.Peaks {
		lines.item("at worst, %v", p)
	}
	if len(s.Failures) > 0 && !s.Failures[0].Safe() {
		lines.item("these need more replicas or racks, not more brokers; %v", s.Failures[0])
	}
	if len(s.Unchecked) > 0 {
		lines.item("not fully checked, for want of a capacity or of load figures: %s", few(s.Unchecked))
	}
	return strings.Join(lines, "\n")
}

func inRack(rack string) string {
	if rack == "" {
		return ""
	}
	return ", in rack " + escaped(rack)
}

// Size finds the fewest brokers that carry c's load under a target utilisation
// with any one rack lost, or any one broker if there are not two racks.
//
// It gives brokers to the racks, pools and sites that need them most, and otherwise
// keeps the racks even in capacity. In each it keeps the largest brokers, and adds
// more like the largest. It never removes a broker that holds replicas which no plan
// may move. It tries counts with [plan.Generate], and accepts one only if [WhatIf]
// confirms the plan, so it costs from one plan to about ten.
//
// The error is [plan.ErrMissingData] if no resource has both capacities and load
// figures, and [plan.ErrImpossible] if more brokers do not help.
func Size(c plan.Cluster, opts SizeOptions) (Sizing, error) {
	opts.Target, opts.Growth = cmp.Or(opts.Target, DefaultTarget), cmp.Or(opts.Growth, 1)
	if within := opts.Target > 0 && opts.Target <= 1; !within {
		return Sizing{}, fmt.Errorf("%w: the target utilisation is %v; give a share above 0 and up to 1, such as 0.8", plan.ErrInvalid, opts.Target)
	}
	if within := opts.Growth > 0 && opts.Growth <= maxGrowth; !within {
		return Sizing{}, fmt.Errorf("%w: the growth is %v; give a factor above 0 and up to %d, such as 1.5 for half as much again", plan.ErrInvalid, opts.Growth, maxGrowth)
	}
	z, err := newSizer(c, opts)
	if err != nil {
		return Sizing{}, err
	}
	n, lacking := z.fleet.smallest, ByReplicas
	for ; ; n++ {
		worst := z.fleet.pressureOn(z.fleet.first(n))
		if !above(worst.strain, 1) {
			break
		}
		if lacking = z.table[worst.row].Name; n >= z.most {
			return Sizing{}, fmt.Errorf("%w: %d brokers cannot carry the %s; use larger brokers, more partitions or a higher target", plan.ErrImpossible, n, lacking)
		}
	}
	best, lacking, err := z.search(n, lacking)
	if err != nil {
		return Sizing{}, err
	}
	s := z.describe(best)
	s.Least, s.Resource = z.fleet.least(), lacking
	return s, nil
}

// These keep a mistyped figure from starting a search without end.
const (
	maxGrowth  = 1000
	maxBrokers = 5000
)

// describe turns a trial that passed into the answer.
func (z *sizer) describe(t trial) Sizing {
	s := Sizing{
		Brokers: len(t.brokers), ByRack: map[string]int{}, Today: len(z.fleet.today), Target: z.Target, Growth: z.Growth,
		Add: []NewBroker{}, Remove: []int32{}, Peaks: t.peaks, Failures: t.failures, Unchecked: z.unchecked,
		Cluster: z.fleet.extend(z.settled, t.brokers),
	}
	for _, b := range t.brokers {
		if b.Rack != "" {
			s.ByRack[b.Rack]++
		}
		if z.fleet.isNew(b) {
			s.Add = append(s.Add, NewBroker{b.ID, b.Rack, z.fleet.like[b.ID], z.fleet.members[b.ID].group.mentions > 0})
		}
	}
	for _, id := range slices.Sorted(slices.Values(z.index.IDs)) {
		if !slices.ContainsFunc(t.brokers, func(b plan.Broker) bool { return b.ID == id }) {
			s.Remove = append(s.Remove, id)
		}
	}
	// The plan was made for the grown load, and is run on today's.
	today := make(map[plan.PartitionID]*plan.Partition, len(z.settled.Partitions))
	for i := range z.settled.Partitions {
		today[z.settled.Partitions[i].ID()] = &z.settled.Partitions[i]
	}
	for i := range t.plan.Changes {
		ch := &t.plan.Changes[i]
		ch.Size, ch.Traffic = today[ch.ID()].Size, today[ch.ID()].Traffic
	}
	// The plan's aim is the target, which it meets, and not the tolerance of a trial.
	t.plan.Bound = plan.Cost{}
	t.plan.Shortfalls = slices.DeleteFunc(t.plan.Shortfalls, func(s plan.Shortfall) bool {
		return s.Cause == plan.CauseTooLarge || s.Cause == plan.CauseRack
	})
	s.Plan = t.plan.For(s.Cluster)
	return s
}
