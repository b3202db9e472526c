package format_test

import (
	"encoding/binary"
	"errors"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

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
			{Topics: []string{"legacy"}, Pin: true, IgnoreConstraints: true},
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

func TestTheWayRulesAreSavedChangesNothing(t *testing.T) {
	clean := sample(t, "v1/rules.json")
	for change, text := range map[string]string{
		"BOM":             "\ufeff" + clean,
		"UTF-16":          inUTF16("\ufeff"+clean, binary.LittleEndian),
		"Markdown":        "```json\n" + clean + "```\n",
		"CRLF":            strings.ReplaceAll(clean, "\n", "\r\n"),
		"comments":        "// why\n" + strings.ReplaceAll(clean, "\n", ` // "pin": {`+"\n"),
		"no-break spaces": strings.ReplaceAll(clean, " ", "\u00a0"),
		"typed numbers":   strings.NewReplacer("[7,8]", `["7",8.0]`, ":1,", `:"1",`, "0.8", `"8e-1"`).Replace(clean),
	} {
		got, err := format.ReadRules(strings.NewReader(text))
		if diff := cmp.Diff(fullRules(), got); err != nil || diff != "" {
			t.Errorf("%s: %v %s", change, err, diff)
		}
	}
}

func TestMistakesInRulesAreNamed(t *testing.T) {
	with := func(keys string) string { return `{"kmove_rules":1,` + "\n" + keys + "}" }
	rule := func(keys string) string {
		return with(`"rules":[{"topics":["a"],"pin":true},` + "\n" + `{"topics":["t"],` + keys + "}]")
	}
	for text, want := range map[string][]string{
		with(`"rule":[]`):                              {"line 2, column 1", `"rule" is unknown`, "brokers, rules, max_disk_fill"},
		rule(`"leaders":{"rack":["a"]}`):               {"line 3, column 28", `rules[1].leaders: the key "rack" is unknown`, "ids, racks"},
		rule(`"Pin":true`):                             {"line 3, column 17", `"Pin" is unknown`},
		with(`"brokers":[{"capacity":{"cores":8}}]`):   {"column 25", `brokers[0].capacity: the key "cores"`},
		rule(`"pin":true,"pin":false`):                 {"line 3, column 28", "twice"},
		rule(`"pin":"yes"`):                            {"rules[1].pin", `"yes"`, "true or false"},
		rule(`"brokers":[1,2]`):                        {"rules[1].brokers", "an object"},
		rule(`"brokers":{"ids":["1-3"]}`):              {"rules[1].brokers.ids[0]", `"1-3"`},
		rule(`"brokers":{"racks":"a"}`):                {"racks", "a list"},
		rule(`"brokers":{}`):                           {`"brokers" is empty`},
		with(`"max_disk_fill":null`):                   {`"max_disk_fill" is empty`},
		rule(`"leaders":null`):                         {`"leaders" is empty`},
		with(`"brokers":[{"ids":[],"weight":2}]`):      {`"ids" is empty`},
		with(`"brokers":[{"ids":null,"weight":2}]`):    {`"ids" is empty`},
		with(`"brokers":[{"ids":[1],"weight":"1,5"}]`): {"weight", `"1,5"`},
		with(`"brokers":[null]`):                       {"brokers[0]", "null"},
		rule(`"leaders":{"racks":["a "]}`):             {`"a "`, "space"},
		rule(`"replication_factor":0`):                 {"replication_factor"},
		rule(`"spread":[{"racks":["a"]}]`):             {`"replicas" is missing`},
		rule(`"exclusive":true`):                       {"exclusive"},
		with(`"rules":[{"pin":true}]`):                 {`"topics" is missing`},
		with(`"rules":[{"topics":["a, b"]}]`):          {`"a, b"`},
		with(`"max_disk_fill":85`):                     {"85", "between 0 and 1"},
		with(`"rules":[],`):                            {"trailing comma"},
		with(`rules:[]`):                               {"double quotes"},
		with(`"rules":[]}`):                            {"line 2", "follows the end"},
		`{"kmove_rules":1,"rules":[`:                   {"cut short"},
		"# pools\n" + with(`"rules":[]`):               {"only // starts a comment"},
		sample(t, "v1/snapshot.json"):                  {`"kmove_rules" is missing`},
		"":                                             {"empty"},
	} {
		_, err := format.ReadRules(strings.NewReader(text))
		wantError(t, err, plan.ErrInvalid, want...)
	}
	_, err := format.ReadRules(strings.NewReader(`{"affinity":[],"kmove_rules":2}`))
	wantError(t, err, format.ErrVersion, "newer release")
	_, err = format.ReadRules(strings.NewReader(with(`"brokers":[` + strings.Repeat("{},", 10_000) + "{}]")))
	wantError(t, err, format.ErrTooLarge, "10000 rules")
	_, err = format.ReadRules(&endless{item: func(int) string { return strings.Repeat(" ", 4096) }})
	wantError(t, err, format.ErrTooLarge, "16 MiB")
}

func TestRulesBuiltWithEmptyListsReadBack(t *testing.T) {
	none := plan.Selector{IDs: []int32{}, Racks: []string{}}
	rules := plan.Rules{
		Brokers: []plan.BrokerRule{{Selector: none, Weight: plan.Known(2.0)}},
		Topics:  []plan.TopicRule{{Topics: []string{"t"}, Brokers: none, Spread: []plan.Site{}, Pin: true}},
	}
	var text strings.Builder
	if err := format.WritePlan(&text, plan.Plan{Rules: rules}); err != nil {
		t.Fatal(err)
	}
	got, err := format.ReadPlan(strings.NewReader(text.String()))
	if diff := cmp.Diff(rules, got.Rules, cmpopts.EquateEmpty()); err != nil || diff != "" {
		t.Error(err, diff)
	}
}

// FuzzRules checks that a file is refused with a classed error, or holds valid
// rules that survive being written again.
func FuzzRules(f *testing.F) {
	f.Add(sample(f, "v1/rules.json"))
	f.Fuzz(func(t *testing.T, text string) {
		rules, err := format.ReadRules(strings.NewReader(text))
		if err != nil {
			wantClassed(t, err)
			return
		}
		var written strings.Builder
		writeErr := format.WriteRules(&written, rules)
		again, err := format.ReadRules(strings.NewReader(written.String()))
		if diff := cmp.Diff(rules, again, cmpopts.EquateEmpty()); diff != "" || errors.Join(writeErr, err, rules.Validate()) != nil {
			t.Fatal(diff, writeErr, err)
		}
	})
}
