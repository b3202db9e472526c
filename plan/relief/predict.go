package relief

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/kmove/kmove/plan"
	"github.com/kmove/kmove/throttle"
)

// Outcome is a plan with what it is expected to achieve. What it cannot fix is
// in the plan's Shortfalls.
type Outcome struct {
	Plan plan.Plan
	// Loads has every live broker, sorted by id.
	Loads []LoadChange
	// FirstRelief is the least time until some load has moved: zero if a step
	// copies nothing, and otherwise that of the first copy with the rate to
	// itself. It is unknown if the plan is empty, or no rate lets that copy end.
	FirstRelief plan.Optional[time.Duration]
	// By names the load in Loads, as in [Options].
	By plan.Aim `json:",omitempty"`
}

// LoadChange is a broker's load before and after a plan, in the unit of its
// [plan.Resource].
type LoadChange struct {
	Broker        int32
	Before, After float64
}

// retentionCheck is how often Kafka deletes old segments, by default.
const retentionCheck = 5 * time.Minute

// Predict is [PredictBy] for traffic.
func Predict(c plan.Cluster, p plan.Plan, rate throttle.Rate) (Outcome, error) {
	return PredictBy(c, p, rate, 0)
}

// PredictBy returns what any plan does to the given load, with copies throttled to
// the given rate, which may be zero for unknown. It needs that load, and takes
// that of a topic to spread evenly over new partitions.
func PredictBy(c plan.Cluster, p plan.Plan, rate throttle.Rate, by plan.Aim) (Outcome, error) {
	before, err := newModel(c, request{by: by, ignoreRacks: true})
	if err != nil {
		return Outcome{}, err
	}
	if err := cmp.Or(before.needLoad(), p.Check(c)); err != nil {
		return Outcome{}, err
	}
	after, err := newModel(c.After(p), request{by: by, ignoreRacks: true})
	if err != nil {
		return Outcome{}, err
	}
	spread := func(topic string, kept int32, lists [][]int32) {
		all := int(kept) + len(lists)
		old, _ := before.partitionsOf(topic) // a new topic has none
		d := before.spread(old, all, len(lists[0]))
		for _, list := range lists {
			after.charge(list, list[0], 1, d)
		}
		now, _ := after.partitionsOf(topic)
		after.dilute(now[:kept], all, after.placed)
	}
	for _, s := range p.Growths {
		spread(s.Topic, s.First, s.Replicas)
	}
	for _, s := range p.Creations {
		spread(s.Topic, 0, s.Replicas)
	}
	o := Outcome{Plan: p, FirstRelief: firstRelief(p, rate), By: by}
	for _, b := range before.where(func(b *broker) bool { return !b.Offline }) {
		o.Loads = append(o.Loads, LoadChange{b.ID, b.load.sum, after.byID(b.ID).load.sum})
	}
	return o, nil
}

func firstRelief(p plan.Plan, rate throttle.Rate) plan.Optional[time.Duration] {
	if p.Empty() {
		return plan.Optional[time.Duration]{}
	}
	if len(p.Growths)+len(p.Creations)+len(p.Unclean) > 0 || slices.ContainsFunc(p.Changes, func(c plan.Change) bool { return c.Cost().Moves == 0 }) || len(p.Changes) == 0 {
		return plan.Known(time.Duration(0))
	}
	first := slices.MaxFunc(p.Changes, func(a, b plan.Change) int { return cmp.Compare(a.Priority, b.Priority) })
	// Its leader's rate also has to cover what goes to the followers.
	spare := float64(rate) - float64(len(first.From.Replicas))*first.Traffic.Value
	seconds := float64(first.Cost().Bytes) / spare
	if spare <= 0 || !first.Size.Known || seconds > 1e9 {
		return plan.Optional[time.Duration]{}
	}
	d := time.Duration(seconds * float64(time.Second))
	if slices.ContainsFunc(p.Cuts, func(s plan.RetentionCut) bool { return s.Topic == first.Topic }) {
		d += retentionCheck
	}
	return plan.Known(d)
}

// String summarises the plan, the loads that it changes and the time to first relief.
func (o Outcome) String() string {
	var s strings.Builder
	fmt.Fprintln(&s, o.Plan)
	unit := unitOf(o.By)
	w := tabwriter.NewWriter(&s, 0, 0, 2, ' ', 0)
	for _, l := range o.Loads {
		if before, after := unit.Format(l.Before), unit.Format(l.After); before != after {
			fmt.Fprintf(w, "broker %d\t%v\t-> %v\n", l.Broker, before, after)
		}
	}
	_ = w.Flush() // a strings.Builder cannot fail
	switch first := o.FirstRelief; {
	case o.Plan.Empty():
	case !first.Known:
		s.WriteString("first relief when the first copy ends")
	case first.Value < time.Second:
		s.WriteString("first relief at once")
	default:
		fmt.Fprintf(&s, "first relief in %v or more", first.Value.Round(time.Second))
	}
	return strings.TrimSuffix(s.String(), "\n")
}
