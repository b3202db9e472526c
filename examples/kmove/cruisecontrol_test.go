package main

import (
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/kmove/kmove/plan"
	"github.com/kmove/kmove/plan/format"
)

func TestImportingCruiseControlFiles(t *testing.T) {
	sh := newShell(t, grown)
	sh.write("capacity.json", `{"brokerCapacities":[{"brokerId":"-1","capacity":{"DISK":"1024","CPU":"100","NW_IN":"10","NW_OUT":"20"}}]}`)
	sh.write("sets.json", `{"brokerSets":[{"brokerSetId":"old","brokerIds":[1,2,3]},{"brokerSetId":"new","brokerIds":[4,5,6]}]}`)
	out := sh.ok("import-cruise-control capacity.json sets.json --snapshot c.json --pool new=cl*,views").says("CPU is not carried over", "1 GiB")
	got, err := format.ReadRules(strings.NewReader(out.stdout))
	want := plan.Rules{
		Brokers: []plan.BrokerRule{{Limits: plan.Limits{BytesInPerSec: plan.Known(10240.0), BytesOutPerSec: plan.Known(20480.0)}}},
		Topics: []plan.TopicRule{
			{Topics: []string{"orders"}, Brokers: plan.Selector{IDs: []int32{1, 2, 3}}},
			{Topics: []string{"cl*", "views"}, Brokers: plan.Selector{IDs: []int32{4, 5, 6}}},
		},
	}
	if diff := cmp.Diff(want, got); err != nil || diff != "" {
		t.Error(err, diff)
	}
	sh.ok("import-cruise-control sets.json").says(`"old" (brokers 1, 2, 3) is not carried over`, "--pool")
	sh.call(exitWrongCall, "import-cruise-control sets.json --pool new").says("--pool")
	sh.call(exitFailure, "import-cruise-control c.json").says("c.json", "brokerCapacities")
}
