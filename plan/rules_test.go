package plan_test

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/kmove/kmove/plan"
	"github.com/kmove/kmove/plan/plantest"
)

func repairing(c plan.Cluster) (plan.Plan, error) { return plan.Repair(c, plan.RepairOptions{}) }

const (
	sixBrokers  = "broker 1..6 rack=a,b,c; "
	constraints = `topic t config=confluent.placement.constraints:{"version":1,"replicas":[{"count":2,"constraints":{"rack":"a"}}]}; `
)

func TestPlannersObeyTheRules(t *testing.T) {
	runScenarios(t, map[string]scenario{
		"a tenant moves in and others out": {"broker 1,2; t-0 1; u-0 2; rule t pool=2 exclusive", repairing, "t-0 [2] rule; u-0 [1] rule"},
		"repairs balance nothing":          {"broker 1,2; t-0..9 1; rule t pool=1,2", repairing, ""},
		"a retired broker is emptied":      {"broker 1 retired; broker 2; t-0 1", repairing, "t-0 [2] rule"},
		"a demoted broker follows":         {"broker 1 demoted; broker 2; t-0 1,2", repairing, "t-0 [2 1] rule"},
		"also for a pinned topic":          {"broker 1 demoted; broker 2; t-0 1,2; rule t pin", balanceBy(plan.ByCount), "t-0 [2 1] rule"},
		"but not while one is offline":     {"broker 1 demoted; broker 2,4; t-0 1,2,3 isr=1,2", repairing, "short: offline"},
		"a leader moves to its rack":       {"broker 1..2 rack=a,b; t-0 1; rule t leaders=b", repairing, "t-0 [2] rule"},
		"a factor rises":                   {"broker 1,2; t-0 1; rule t rf=2", balanceBy(0), "t-0 [1 2] rule"},
		"a factor falls by the misplaced":  {"broker 1..3; t-0 1,2,3; rule t rf=2 pool=2,3", balanceBy(0), "t-0 [2 3] rule"},
		"a budget limits repairs": {
			"broker 1,2; t-0..1 1; rule t rf=2", generating(plan.Options{Balance: plan.ByTopics, Budget: plan.Budget{Moves: plan.Known(1)}}), "t-0 [2 1] rule; short: budget",
		},
		"a drain keeps out of a pool":                {"broker 1..3; t-0 1; u-0..5 2; rule v pool=3 exclusive", draining(1), "t-0 [2] drain"},
		"a drain fills no retired one":               {"broker 1,2; broker 3 retired; t-0 1; u-0..5 2; v-0 3", draining(1), "t-0 [2] drain"},
		"a drain keeps the site":                     {sixBrokers + "t-0 1,2; u-0..9 4; rule t site=a:1 site=b,c:1", draining(1), "t-0 [2 4] drain"},
		"a drain leaves a pinned topic":              {"broker 1,2; t-0 1; rule t pin", draining(1), "short: rule"},
		"healing repairs nothing else":               {"broker 1,2,4 rack=a,a,b; t-0 1,3 isr=1; rule t pool=2,4", healing(plan.HealOptions{}), "t-0 [1 4] heal"},
		"healing stays in the pool":                  {"broker 1,2; t-0 1,3 isr=1; rule t pool=1,3", healing(plan.HealOptions{}), "short: rule"},
		"healing outlives a conflict":                {"broker 1,2; t-0 1,3 isr=1; u-0 1,3 isr=1; rule u rf=2; rule u rf=3", healing(plan.HealOptions{}), "t-0 [1 2] heal; short: rule"},
		"a demoted successor follows":                {"broker 1,2; broker 3 demoted; t-0 1,2", replacing(1, 3), "t-0 [2 3] replace"},
		"a new replica joins the pool":               {"broker 1..3; t-0 1; u-0..5 3; rule t pool=1,3", adding(plan.ReplicaOptions{Factor: 2, Topics: only("t")}), "t-0 [1 3] factor"},
		"a lower factor keeps the only live replica": {"broker 1 demoted; t-0 1,2 isr=1", removing(1), "t-0 [1] factor"},
		"a lower factor keeps the sites":             {sixBrokers + "t-0 1,4,2; rule t site=a:1 site=b:1", removing(2), "t-0 [1 2] factor"},
		"constraints are a rule":                     {sixBrokers + constraints + "t-0 1,2", repairing, "t-0 [1 4] rule; warn: rack-spread"},
		"without racks they hold it":                 {"broker 1..3; " + constraints + "t-0 1,2", draining(1), "short: rule"},
	})
}

func TestRulesThatCannotBeMetAreNamed(t *testing.T) {
	for rules, want := range map[string][]string{
		"rule t rf=2; rule t* rf=3":                  {"rule 1 (t)", "rule 2 (t*)"},
		"rule t site=a:1 site=b:1; rule * site=a:2":  {"rule 1 (t)", "rule 2 (*)"},
		"rule t site=a:1 site=1:1":                   {"rule 1 (t)", "two sites"},
		"rule t pool=1,2; rule t pool=3,4":           {"rule 1 (t)", "rule 2 (t)"},
		"rule t pool=1,2; rule u pool=1,2 exclusive": {"rule 1 (t)", "rule 2 (u)"},
		"rule t pool=1,2 leaders=c":                  {"rule 1 (t)", "lead"},
		"rule t rf=7":                                {"rule 1 (t)", "7 replicas"},
		"rule t site=a:3 site=b:1":                   {"rule 1 (t)", "site 1"},
		"rule t pin; rule * pool=3,4":                {"pinned by rule 1 (t)", "rule 2 (*)"},
		"broker 7 rack=a retired; rule t pool=1,7":   {"rule 1 (t)", "broker rule 1"},
		"rule t pool=typo":                           {"rule 1 (t)", "0 brokers"},
		constraints + "rule t rf=3":                  {"rule 1 (t)", "confluent.placement.constraints"},
	} {
		c := textCluster(t, sixBrokers+"t-0..30 1,2; "+rules)
		problems, _ := plan.Problems(c)
		for _, run := range []planner{repairing, balanceBy(0)} {
			_, err := run(c)
			if at, ok := errors.AsType[*plan.TopicError](err); !ok || at.Topic != "t" || !errors.Is(err, plan.ErrRule) || strings.Contains(err.Error(), "\n") {
				t.Fatalf("%s: got %v, want one error for the topic", rules, err)
			}
			for _, name := range want {
				if !strings.Contains(err.Error(), name) || problems[0].Kind != plan.ProblemUnmeetable || !strings.Contains(problems[0].Detail, name) {
					t.Errorf("%s: %q is missing from %q or %q", rules, name, err, problems[0])
				}
			}
		}
		if p, err := plan.Repair(c, plan.RepairOptions{Partial: true}); err != nil || !p.Empty() || len(p.Shortfalls) == 0 {
			t.Errorf("%s: a partial repair gave %v and\n%v", rules, err, p)
		}
	}
}

func TestCheckRefusesWhatBreaksARule(t *testing.T) {
	for _, test := range []struct {
		rule    string
		to      []int32
		refused bool
	}{
		{"rule t pool=1,2", []int32{1, 3}, true},
		{"rule t pool=3,4", []int32{1, 3}, false},
		{"rule u pool=3 exclusive", []int32{1, 3}, true},
		{"broker 7 rack=a retired", []int32{1, 7}, true},
		{"broker 7 rack=a demoted", []int32{7, 2}, true},
		{"broker 7 rack=a demoted", []int32{2, 7}, false},
		{"rule t leaders=a", []int32{2, 1}, true},
		{"rule t site=a:1 site=b:1", []int32{1, 4}, true},
		{"rule t site=a:1 site=b:1", []int32{1, 5}, false},
		{"rule t rf=2", []int32{1}, true},
		{"rule t rf=4", []int32{1, 2, 3}, false},
		{"rule t pin", []int32{1, 3}, true},
		{"rule t pin", []int32{2, 1}, false},
	} {
		ruled := textCluster(t, sixBrokers+"t-0 1,2; "+test.rule)
		bare := ruled
		bare.Rules = plan.Rules{}
		p := plan.Plan{Changes: []plan.Change{bare.Partitions[0].Change(plan.Placement{Replicas: test.to}, "")}}
		for whose, err := range map[string]error{"cluster": p.Check(ruled), "plan": p.For(ruled).Check(bare)} {
			if errors.Is(err, plan.ErrRule) != test.refused || !test.refused && err != nil {
				t.Errorf("to %v under the %s's %q: got %v", test.to, whose, test.rule, err)
			}
		}
	}
	c := textCluster(t, sixBrokers+"t-0 1,2; rule t,new pool=1,2")
	for _, p := range []plan.Plan{
		{Creations: []plan.Creation{{Topic: "new", Replicas: [][]int32{{1, 3}}}}},
		{Growths: []plan.Growth{{Topic: "t", First: 1, Replicas: [][]int32{{1, 3}}}}},
	} {
		if err := p.Check(c); !errors.Is(err, plan.ErrRule) {
			t.Errorf("%v: got %v", p, err)
		}
	}
	for _, run := range []planner{replacing(1, 4), assigning(1, 3)} {
		if _, err := run(c); !errors.Is(err, plan.ErrRule) {
			t.Errorf("got %v", err)
		}
	}
	if _, err := adding(plan.ReplicaOptions{Factor: 3})(textCluster(t, sixBrokers+"t-0 1,2; rule t rf=2")); !errors.Is(err, plan.ErrRule) {
		t.Errorf("another factor gave %v", err)
	}
}

func TestProblems(t *testing.T) {
	for text, want := range map[string]string{
		sixBrokers + "t-0 1,2; rule t pool=a,b leaders=a rf=2": "[]",
		sixBrokers + "t-0 1,2; rule t leaders=b":               "[rule]",
		sixBrokers + "t-0 1,4":                                 "[rack]",
		sixBrokers + "t-0 1,4; rule t pool=a":                  "[]",
		sixBrokers + "broker 7; t-0 1,2":                       "[rack]",
		"broker 1,2; topic t min-isr=2; t-0 1,3 isr=1":         "[offline under-min-isr]",
		"broker 1 dirs=/a:100; t-0 1 size=90":                  "[]",
		"broker 1 dirs=/a:100; t-0 1 size=90; ceiling 0.8":     "[disk-fill]",
		"broker 1 cpu=1; t-0 1 cpu=2":                          "[capacity]",
		"t-0 2,1 adding=2 removing=1; rule t pool=2":           "[]",
	} {
		problems, err := plan.Problems(textCluster(t, text))
		var kinds []plan.ProblemKind
		for _, p := range problems {
			kinds = append(kinds, p.Kind)
		}
		if err != nil || fmt.Sprint(kinds) != want {
			t.Errorf("%s: got %v and %v, want %s", text, err, problems, want)
		}
	}
}

func TestBrokerRulesOverruleByIDThenRackThenAll(t *testing.T) {
	c := textCluster(t, "broker 1..3 rack=a,a,b weight=9 cpu=4")
	c.Rules.Brokers = []plan.BrokerRule{
		{Selector: plan.Selector{IDs: []int32{1}}, Weight: plan.Known(3.0)},
		{Selector: plan.Selector{Racks: []string{"a"}}, Weight: plan.Known(2.0)},
		{Weight: plan.Known(1.0)},
	}
	before := c.Clone()
	for i, b := range c.WithRulesApplied().Brokers {
		if b.Weight.Value != float64(3-i) || b.Limits.CPU.Value != 4 {
			t.Errorf("got %+v", b)
		}
	}
	if diff := plantest.Diff(before, c); diff != "" {
		t.Error(diff)
	}
}

func TestInvalidRulesAreNamed(t *testing.T) {
	a, all := plan.Selector{Racks: []string{"a"}}, []string{"*"}
	for want, rules := range map[string]plan.Rules{
		"names no topic":      {Topics: []plan.TopicRule{{Pin: true}}},
		"not a valid pattern": {Topics: []plan.TopicRule{{Topics: []string{"["}}}},
		"names no brokers":    {Topics: []plan.TopicRule{{Topics: all, Exclusive: true}}},
		"make them agree":     {Topics: []plan.TopicRule{{Topics: all, ReplicationFactor: 3, Spread: []plan.Site{{Selector: a, Replicas: 2}}}}},
		"share brokers":       {Topics: []plan.TopicRule{{Topics: all, Spread: []plan.Site{{Selector: a, Replicas: 1}, {Selector: a, Replicas: 1}}}}},
		"which brokers":       {Brokers: []plan.BrokerRule{{Retired: true}}},
		"broker rule 1 gives": {Brokers: []plan.BrokerRule{{Selector: a, Weight: plan.Known(1.0)}, {Selector: a, Weight: plan.Known(2.0)}}},
		"not a share":         {MaxDiskFill: 85},
	} {
		if _, err := repairing(plan.Cluster{Rules: rules}); !errors.Is(err, plan.ErrInvalid) || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}
