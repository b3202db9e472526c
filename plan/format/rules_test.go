package format_test

import (
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/kmove/kmove/plan"
	"github.com/kmove/kmove/plan/format"
)

// fullRules uses every field of the rules.
func fullRules() plan.Rules {
	ids := func(ids ...int32) plan.Selector { return plan.Selector{IDs: ids} }
	racks := func(racks ...string) plan.Selector { return plan.Selector{Racks: racks} }
	return plan.Rules{
		MaxDiskFill: 0.8,
		Brokers: []plan.BrokerRule{
			{Selector: ids(7, 8), Weight: plan.Known(2.0)},
			{Selector: racks("a"), Limits: plan.Limits{BytesInPerSec: plan.Known(131072000.0), BytesOutPerSec: plan.Known(262144000.0), CPU: plan.Known(8.0)}},
			{Selector: ids(3), Retired: true},
			{Selector: ids(5), Demoted: true},
		},
		Topics: []plan.TopicRule{
			{Topics: []string{"billing-*"}, Brokers: plan.Selector{IDs: []int32{10, 11, 12}, Racks: []string{"e"}}, Exclusive: true},
			{Topics: []string{"checkout-*"}, Leaders: plan.Selector{IDs: []int32{1, 2}, Racks: []string{"a"}}},
			{Topics: []string{"ledger"}, Spread: []plan.Site{{Selector: racks("a", "b"), Replicas: 2}, {Selector: ids(9), Replicas: 1}}},
			{Topics: []string{"__consumer_offsets"}, ReplicationFactor: 3},
			{Topics: []string{"legacy"}, Pin: true},
		},
	}
}

func TestRulesRoundTrip(t *testing.T) {
	text := sample(t, "v1/rules.json")
	got, err := format.ReadRules(strings.NewReader(text))
	if diff := cmp.Diff(fullRules(), got); err != nil || diff != "" {
		t.Error(err, diff)
	}
	var written strings.Builder
	err = format.WriteRules(&written, fullRules())
	if diff := cmp.Diff(text, written.String()); err != nil || diff != "" {
		t.Error(err, diff)
	}
}
