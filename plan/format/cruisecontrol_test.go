package format_test

import (
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/kmove/kmove/plan"
	"github.com/kmove/kmove/plan/format"
	"github.com/kmove/kmove/plan/plantest"
)

func importCruiseControl(opts format.CruiseControlOptions, texts ...string) (plan.Rules, string, error) {
	var files []io.Reader
	for _, text := range texts {
		files = append(files, strings.NewReader(text))
	}
	rules, notes, err := format.ImportCruiseControl(opts, files...)
	return rules, strings.Join(notes, "\n"), err
}

func TestCruiseControlFilesBecomeRules(t *testing.T) {
	c := plantest.Cluster(t, "clicks-0 1,2\ninvoices-0 7,8\nbilling-eu-0 1,7\nsplit-0 1,2\nsplit-1 7,8\noutside-0 3")
	opts := format.CruiseControlOptions{Cluster: c, Pools: map[string][]string{"billing": {"billing-*"}}}
	got, notes, err := importCruiseControl(opts, sample(t, "broker-sets.json"), sample(t, "capacity.json"))
	limits := func(in, out, cores float64) plan.Limits {
		return plan.Limits{BytesInPerSec: plan.Known(in), BytesOutPerSec: plan.Known(out), CPU: plan.Known(cores)}
	}
	want := plan.Rules{
		Brokers: []plan.BrokerRule{
			{Limits: limits(131072000, 131072512, 0.5)},
			{Selector: plan.Selector{IDs: []int32{7, 8}}, Limits: limits(262144000, 524288000, 16)},
		},
		Topics: []plan.TopicRule{
			{Topics: []string{"clicks"}, Brokers: plan.Selector{IDs: []int32{1, 2}}},
			{Topics: []string{"billing-*", "invoices"}, Brokers: plan.Selector{IDs: []int32{7, 8}}},
		},
	}
	if diff := cmp.Diff(want, got); err != nil || diff != "" {
		t.Fatal(err, diff)
	}
	for _, text := range []string{"512 GiB on the default broker, 2 TiB on broker 7, broker 8", `"spare" (brokers 9) is not carried over`, "no pool: outside, split"} {
		if !strings.Contains(notes, text) {
			t.Errorf("%q is not in:\n%s", text, notes)
		}
	}
	c.Rules = got
	for _, b := range c.WithRulesApplied().Brokers {
		if large := b.ID == 7 || b.ID == 8; (b.Limits.CPU.Value == 16) != large || !b.Limits.CPU.Known {
			t.Errorf("broker %d has %v cores", b.ID, b.Limits.CPU)
		}
	}
}

func TestMistakesInCruiseControlFilesAreNamed(t *testing.T) {
	capacity, sets := sample(t, "capacity.json"), sample(t, "broker-sets.json")
	for text, want := range map[string][]string{
		strings.Replace(capacity, `"128000"`, `"128 MB"`, 1): {"line 4", "NW_IN", `"128 MB"`},
		strings.Replace(capacity, `"1048576"`, `"1,048"`, 1): {"line 3", "DISK", `"1,048"`},
		strings.Replace(capacity, `"NW_IN"`, `"nw_in"`, 1):   {"NW_IN"},
		strings.Replace(capacity, `"num.cores"`, `"n"`, 1):   {"num.cores"},
		strings.Replace(capacity, `"7"`, `"8"`, 1):           {"broker 8", "twice"},
		strings.Replace(capacity, `"brokerId": "7",`, ``, 1): {"brokerId"},
		strings.Replace(sets, `[9]`, `[2]`, 1):               {"broker 2", `"shared" and "spare"`},
		strings.Replace(sets, `"spare"`, `"shared"`, 1):      {"brokerSets[2]"},
		sample(t, "v1/rules.json"):                           {"brokerCapacities"},
	} {
		_, _, err := importCruiseControl(format.CruiseControlOptions{}, text)
		wantError(t, err, plan.ErrInvalid, want...)
	}
	_, _, err := importCruiseControl(format.CruiseControlOptions{}, capacity, capacity)
	wantError(t, err, format.ErrConflict, "second file")
	_, _, err = importCruiseControl(format.CruiseControlOptions{Pools: map[string][]string{"biling": {"t"}}}, sets)
	wantError(t, err, plan.ErrNotFound, `"biling"`, "shared, billing")
}

func FuzzCruiseControl(f *testing.F) {
	f.Add(sample(f, "capacity.json"))
	f.Add(sample(f, "broker-sets.json"))
	f.Fuzz(func(t *testing.T, text string) {
		rules, _, err := importCruiseControl(format.CruiseControlOptions{}, text)
		if err == nil {
			if err := format.WriteRules(io.Discard, rules); err != nil {
				t.Fatal(err)
			}
		} else if !errors.Is(err, plan.ErrInvalid) && !errors.Is(err, format.ErrTooLarge) {
			t.Fatalf("an error of no class: %v", err)
		}
	})
}

func ExampleImportCruiseControl() {
	capacity := strings.NewReader(`{"brokerCapacities": [
		{"brokerId": "-1", "capacity": {"CPU": "100", "NW_IN": "1000", "NW_OUT": "2000"}}]}`)
	rules, notes, err := format.ImportCruiseControl(format.CruiseControlOptions{}, capacity)
	if err == nil {
		err = format.WriteRules(os.Stdout, rules)
	}
	fmt.Println(strings.Join(notes, "\n"), err)
	// Output:
	// {
	//  "kmove_rules":1,
	//  "brokers":[
	//   {"capacity":{"bytes_in_per_sec":1024000,"bytes_out_per_sec":2048000}}
	//  ]
	// }
	// Cruise Control's capacity thresholds are not in this file, and kmove uses all of a capacity; lower the figures to keep that headroom
	// CPU is not carried over for the default broker: a percentage does not say how many cores there are; set "cpu" in the rules' "capacity" <nil>
}

func ExampleReadRules() {
	_, err := format.ReadRules(strings.NewReader(`{"kmove_rules": 1,
 "rules": [{"topics": ["checkout-*"], "leaders": {"rack": ["a"]}}]}`))
	fmt.Println(err)
	// Output:
	// line 2, column 51: rules[0].leaders: the key "rack" is unknown; the keys here are ids, racks
}
