package journal

import (
	"maps"
	"reflect"
	"slices"

	"github.com/kmove/kmove/plan"
)

// SamePlan reports whether two plans ask for the same thing. It ignores the
// order of their changes, what [SameTerms] compares, and what only describes a
// plan: sizes, traffic, reasons, bounds, shortfalls, hazards and warnings.
func SamePlan(a, b plan.Plan) bool {
	for topic, id := range a.TopicIDs {
		if differ(id, b.TopicIDs[topic]) {
			return false
		}
	}
	return !differ(a.ClusterID, b.ClusterID) && sameChanges(a.Changes, b.Changes) &&
		slices.Equal(a.Unclean, b.Unclean) && slices.Equal(slices.Sorted(slices.Values(a.Drained)), slices.Sorted(slices.Values(b.Drained))) &&
		slices.EqualFunc(a.Creations, b.Creations, func(x, y plan.Creation) bool {
			return x.Topic == y.Topic && x.Replace == y.Replace && maps.Equal(x.Configs, y.Configs) && slices.EqualFunc(x.Replicas, y.Replicas, slices.Equal)
		}) &&
		slices.EqualFunc(a.Growths, b.Growths, func(x, y plan.Growth) bool {
			return x.Topic == y.Topic && x.First == y.First && slices.EqualFunc(x.Replicas, y.Replicas, slices.Equal)
		}) &&
		slices.EqualFunc(a.Cuts, b.Cuts, func(x, y plan.RetentionCut) bool {
			// A stored plan holds whole milliseconds, as Kafka does.
			return x.Topic == y.Topic && x.Local == y.Local && x.To.Size == y.To.Size && x.To.Time.Value.Milliseconds() == y.To.Time.Value.Milliseconds()
		})
}

// SameTerms reports whether two plans with the same changes are to be run alike:
// under the same disk ceiling and rules, and with the same priorities.
func SameTerms(a, b plan.Plan) bool {
	priorities := func(p plan.Plan) map[plan.PartitionID]int {
		given := map[plan.PartitionID]int{}
		for i := range p.Changes {
			if c := &p.Changes[i]; c.Priority != 0 {
				given[c.ID()] = c.Priority
			}
		}
		return given
	}
	return a.MaxDiskFill == b.MaxDiskFill && reflect.DeepEqual(a.Rules, b.Rules) && maps.Equal(priorities(a), priorities(b))
}

// differ reports whether two ids are both known and are not the same.
func differ(a, b string) bool { return a != "" && b != "" && a != b }

func sameChanges(a, b []plan.Change) bool {
	switch {
	case len(a) != len(b):
		return false
	case len(a) == 0 || &a[0] == &b[0] || slices.EqualFunc(a, b, sameChange):
		return true
	}
	byID := func(x, y plan.Change) int { return x.ID().Compare(y.ID()) }
	return slices.EqualFunc(slices.SortedFunc(slices.Values(a), byID), slices.SortedFunc(slices.Values(b), byID), sameChange)
}

func sameChange(a, b plan.Change) bool {
	return a.ID() == b.ID() && a.Elects() == b.Elects() && a.Temporary == b.Temporary &&
		slices.Equal(a.From.Replicas, b.From.Replicas) && slices.Equal(a.Replaces.Replicas, b.Replaces.Replicas) && slices.Equal(a.To.Replicas, b.To.Replicas) &&
		!slices.ContainsFunc(a.To.Replicas, func(broker int32) bool { return a.To.Dir(broker) != b.To.Dir(broker) })
}
