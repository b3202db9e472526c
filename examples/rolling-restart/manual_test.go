//go:build unix

package main

import (
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/kmove/kmove/internal/manualtest"
	"github.com/kmove/kmove/plan/plantest"
	"github.com/kmove/kmove/reassign"
	"github.com/kmove/kmove/reassign/reassigntest"
)

// waves runs a command line on a cluster in memory, and returns the arguments of
// each call of restart-brokers.sh, sorted.
func waves(t *testing.T, cluster, line string) []string {
	t.Helper()
	if err := os.WriteFile("restart-brokers.sh", []byte("#!/bin/sh\necho \"$@\" >>waves\n"), 0o700); err != nil {
		t.Fatal(err)
	}
	kafka, err := reassigntest.New(plantest.Cluster(t, cluster), reassigntest.Options{})
	if err != nil {
		t.Fatal(err)
	}
	args := strings.Fields(strings.Replace(line, "$KAFKA", "--command-config=client.properties", 1))
	run(args, func(string, string) reassign.Admin { return kafka })
	calls := strings.Split(strings.TrimSpace(manualtest.Read(t, "waves")), "\n")
	slices.Sort(calls)
	return calls
}

func TestTheManualsCommandRestartsARackAtATime(t *testing.T) {
	line := manualtest.Commands(t, manualtest.Read(t, "../../docs/tasks.md"), "rolling-restart")[0]
	t.Chdir(t.TempDir())
	got := waves(t, "broker 1..6 rack=a,b,c\ntopic t min-isr=2\nt-0..11 1..6 rf=3", line)
	if !slices.Equal(got, []string{"1 4", "2 5", "3 6"}) {
		t.Errorf("the script was called with %q", got)
	}
}

func TestCapacitiesInTheRulesSplitAWave(t *testing.T) {
	// Broker 2 can take over from broker 1 or from broker 4, but not from both.
	const cluster = `
		broker 1..4 rack=a,b,c
		t-0 1,2,3 size=1GiB traffic=1MB
		t-1 4,2,3 size=1GiB traffic=1MB`
	for line, want := range map[string][]string{
		"$KAFKA --brokers 1,4 ./restart-brokers.sh":                    {"1 4"},
		"$KAFKA --brokers 1,4 --rules rules.json ./restart-brokers.sh": {"1", "4"},
	} {
		t.Chdir(t.TempDir())
		rules := `{"kmove_rules": 1, "brokers": [{"capacity": {"bytes_out_per_sec": 3500000}}]}`
		if err := os.WriteFile("rules.json", []byte(rules), 0o600); err != nil {
			t.Fatal(err)
		}
		if got := waves(t, cluster, line); !slices.Equal(got, want) {
			t.Errorf("%s restarted %q, want %q", line, got, want)
		}
	}
}
