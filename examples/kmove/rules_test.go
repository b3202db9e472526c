package main

import (
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"
	"unicode/utf16"

	"github.com/kmove/kmove/plan"
	"github.com/kmove/kmove/plan/plantest"
)

// manualBlock returns the first code block in a language under a heading of docs/rules.md.
func manualBlock(t *testing.T, heading, language string) string {
	t.Helper()
	page, err := os.ReadFile("../../docs/rules.md")
	_, section, _ := strings.Cut(strings.ReplaceAll(string(page), "\r\n", "\n"), "## "+heading+"\n")
	block := regexp.MustCompile("(?s)```" + language + "\n(.*?)```").FindStringSubmatch(section)
	if err != nil || block == nil {
		t.Fatalf("no %s block under %q: %v", language, heading, err)
	}
	return block[1]
}

// settle applies a plan to c.json under the rules. It checks that they then
// hold, and that the planner has nothing more to do.
func (sh *shell) settle(planner string) plan.Plan {
	sh.Helper()
	const source = " --snapshot c.json --rules rules.yaml"
	p := sh.ok("plan " + planner + source + " >plan.json").asPlan()
	sh.cluster = sh.ok("apply plan.json --throttle 1GiB" + source + " >c.json").asCluster()
	sh.cluster.Rules = p.Rules
	sh.must(plantest.Obeys(sh.cluster))
	sh.ok("check" + source).has(`{"problems": []}`)
	if again := sh.ok("plan " + planner + source).asPlan(); p.Empty() || !again.Empty() {
		sh.Errorf("plan %s gave\n%v\nand then\n%v", planner, p, again)
	}
	return p
}

func TestTheManualsTenantPool(t *testing.T) {
	rules, printed := manualBlock(t, "A pool for a tenant", "yaml"), manualBlock(t, "A pool for a tenant", "text")
	sh := newShell(t, "broker 1..9 rack=a,b,c\nbilling-events-0..2 1..6 rf=3 size=1GiB\norders-0..8 1..9 rf=3 size=1GiB")
	sh.write("rules.yaml", rules)
	sh.call(exitFailure, "check --snapshot c.json --rules rules.yaml").says(slices.Collect(strings.Lines(printed))...)

	same(t, 9+9, sh.settle("repair").Cost().Moves)
	same(t, []int{3, 3, 3}, replicas(sh.cluster)[6:])
	sh.settle("drain --remove 1")
	same(t, []int{3, 3, 3}, replicas(sh.cluster)[6:])
	sh.call(exitFailure, "plan drain --remove 7 --snapshot c.json --rules rules.yaml").says(`topic "billing-events"`, "rule 1 (billing-*)")
}

func TestTheManualsTwoSites(t *testing.T) {
	rules := manualBlock(t, "Two sites", "yaml")
	sh := newShell(t, "broker 1..8 rack=east-1,east-2,west-1,west-2\nledger-0..7 1..8 rf=3 size=1GiB\ncheckout-0..7 1..8 rf=2 size=1GiB")
	sh.write("rules.yaml", rules)
	sh.settle("rebalance")
	same(t, slices.Repeat([]int{8}, 8), replicas(sh.cluster))
	same(t, []int{4, 4, 0, 0, 4, 4, 0, 0}, leaders(sh.cluster))
	same(t, slices.Repeat([]int{9}, 8), replicas(sh.ok("topic create new --partitions 2 --snapshot c.json --rules rules.yaml").asCluster()))
}

func TestCheckSaysWhichCapacitiesItCannotJudge(t *testing.T) {
	newShell(t, "broker 1,2 cpu=8\nt-0 1,2").ok("check --snapshot c.json").says("the capacity for cpu is not fully checked")
}

func TestARebalanceUndoesNoDrainOrDemotion(t *testing.T) {
	rules := manualBlock(t, "Broker rules", "yaml")
	sh := newShell(t, "broker 1..8\nt-0..53 1..8 rf=2")
	sh.write("rules.yaml", rules)
	sh.settle("rebalance")
	same(t, []int{12, 12, 0, 12, 12, 12, 24, 24}, replicas(sh.cluster))
	same(t, 0, leaders(sh.cluster)[4])
	sh.ok("plan leaders --snapshot c.json --rules rules.yaml >plan.json")
	same(t, 0, leaders(sh.ok("apply plan.json --snapshot c.json").asCluster())[4])
}

func TestWhatBreaksARuleIsRefused(t *testing.T) {
	sh := newShell(t, "broker 1..3\nt-0 1,2")
	sh.write("rules.yaml", "{kmove_rules: 1, rules: [{topics: [t, tenant-*], brokers: {ids: [1, 2]}}]}")
	sh.write("move.json", `{"partitions":[{"topic":"t","partition":0,"replicas":[1,3]}]}`)
	sh.ok("plan import move.json --snapshot c.json >plan.json")
	for _, line := range []string{"plan import move.json", "apply move.json --throttle 1MiB", "apply plan.json --throttle 1MiB"} {
		sh.call(exitFailure, line+" --snapshot c.json --rules rules.yaml").says("broker 3", "outside the pool of rule 1")
	}
	same(t, []int{5, 5, 0}, replicas(sh.ok("topic create tenant-a --partitions 4 --factor 2 --snapshot c.json --rules rules.yaml").asCluster()))
}

func TestARuleThatNamesNothingIsPointedOut(t *testing.T) {
	sh := newShell(t, "broker 1,2 rack=a,b\nbilling-0 1,2")
	sh.write("rules.yaml", "{kmove_rules: 1, brokers: [{ids: [9], demoted: true}, {racks: [A], weight: 2}], rules: [{topics: [biling*], pin: true}]}")
	for _, line := range []string{"check", "plan repair"} {
		sh.ok(line+" --snapshot c.json --rules rules.yaml").says(`topics "biling*"`, "broker 9", `rack "A"`)
	}
}

func TestRulesReadTheSameHoweverTheyAreSaved(t *testing.T) {
	const block = "kmove_rules: 1\nrules:\n  - topics: [t, 2024-01-01]\n    brokers: {ids: [2]}\n"
	wide := []byte{0xff, 0xfe}
	for _, unit := range utf16.Encode([]rune(block)) {
		wide = append(wide, byte(unit), byte(unit>>8))
	}
	sh := newShell(t, "broker 1,2\nt-0 1")
	want := plan.Rules{Topics: []plan.TopicRule{{Topics: []string{"t", "2024-01-01"}, Brokers: plan.Selector{IDs: []int32{2}}}}}
	const asJSON = `{"kmove_rules": 1, "rules": [{"topics": ["t", "2024-01-01"], "brokers": {"ids": [2]}}]}`
	for name, text := range map[string]string{
		"plain.yml": block, "windows.yaml": "\ufeff" + strings.ReplaceAll(block, "\n", "\r\n"), "wide.yaml": string(wide),
		"marked.yaml": "---\n# ours\n" + block + "---\n", "json.txt": asJSON, "rules.JSON": "// ours\n" + asJSON,
	} {
		sh.write(name, text)
		same(t, want, sh.ok("plan repair --snapshot c.json --rules "+name).asPlan().Rules)
	}
	for text, cause := range map[string]string{
		"":                                       "empty",
		"```yaml\n" + block + "```":              "Markdown",
		strings.Replace(block, " ", "\u00a0", 1): "no-break",
		"rules: []":                              "kmove_rules",
		block + "    exclusiv: true":             `"exclusiv"`,
		block + "    brokers: {ids: [1]}":        "line 5",
		block + "    leaders: {ids: [010]}":      "leading zero",
		block + "    leaders: {7: [1]}":          `"7"`,
		block + "\tpin: true":                    "replace the tabs",
		block + "---\nkmove_rules: 1":            "second document",
		block + "max_disk_fill: .nan":            "max_disk_fill",
		block + "  - {topics: *, pin: true}":     "quotes",
	} {
		sh.write("bad.yaml", text)
		sh.call(exitFailure, "check --snapshot c.json --rules bad.yaml").says("bad.yaml", cause)
	}
}

func TestRedirectKeepsAUsefulCopyAndCancelsAnother(t *testing.T) {
	sh := newShell(t, "broker 1..4\nt-0 3,1 adding=3 removing=1 size=100 copied=3:90\nt-1 4,1 adding=4 removing=1 size=100\nt-2 1 size=100")
	sh.ok("plan drain --remove 4 --snapshot c.json").says("t-1 stays as it is", "redirect")
	p, _ := sh.plan("drain --remove 4 --redirect")
	if len(p.Changes) != 1 || p.Changes[0].Partition != 1 || !p.Changes[0].Redirects() || p.Changes[0].To.Has(4) {
		t.Errorf("got\n%v", p)
	}
}
