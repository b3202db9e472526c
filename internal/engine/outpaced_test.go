package engine

import (
	"strings"
	"testing"

	"github.com/kmove/kmove/plan"
	"github.com/kmove/kmove/plan/plantest"
	"github.com/kmove/kmove/throttle"
)

func TestOutpacedCountsFollowersInSync(t *testing.T) {
	c := plantest.Cluster(t, "broker 1..4\nt-0 1,2,3 leader=2 traffic=10")
	p, err := plan.Assign(c, plantest.Cluster(t, "t-0 1,2,4").Assignment())
	if err != nil {
		t.Fatal(err)
	}
	for rate, want := range map[throttle.Rate]int{31: 0, 30: 1, 10: 2} {
		errs := outpacedBrokers(throttle.At(rate), c, p)
		if len(errs) != want || want > 0 && !strings.HasPrefix(errs[0].Error(), "broker 2:") {
			t.Errorf("at %d: %v", rate, errs)
		}
	}
}
