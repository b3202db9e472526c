package main

import (
	"encoding/json"
	"flag"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/kmove/kmove/internal/manualtest"
	"github.com/kmove/kmove/plan"
	"github.com/kmove/kmove/plan/format"
	"github.com/kmove/kmove/reassign/reassigntest"
)

var rewriteReadme = flag.Bool("rewrite-readme", false, "write what the planner prints into README.md")

// manualShell is a shell whose cluster is docs/cluster.json.
func manualShell(t *testing.T) *shell {
	t.Helper()
	sample := manualtest.Read(t, "../../docs/cluster.json")
	t.Chdir(t.TempDir())
	sh := &shell{T: t}
	sh.write("c.json", sample)
	return sh
}

// offline puts c.json in place of the cluster, and rehearses a day in place of a month.
var offline = strings.NewReplacer("$KAFKA", "--snapshot c.json", "--bootstrap-server localhost:9092", "--snapshot c.json", "720h", "24h", "> ", ">")

// follow runs the kmove commands in text offline, and otherwise as they are printed.
// What a command does to that cluster lasts. It returns the first one's output.
func (sh *shell) follow(text string) output {
	sh.Helper()
	var outputs []output
	for _, line := range manualtest.Commands(sh.T, text, "kmove") {
		if strings.HasPrefix(line, "autopilot $KAFKA") {
			line += " --for 1h" // a rehearsal must end
		}
		out := sh.ok(offline.Replace(line))
		if strings.HasPrefix(line, "apply ") {
			sh.write("c.json", out.stdout)
			sh.cluster = out.asCluster()
		}
		outputs = append(outputs, out)
	}
	return outputs[0]
}

// meanwhile lets something happen to the cluster in c.json.
func (sh *shell) meanwhile(event func(*reassigntest.Cluster, int32) error, broker int32) {
	sh.Helper()
	kafka, err := reassigntest.New(sh.cluster, reassigntest.Options{})
	sh.must(err)
	sh.must(event(kafka, broker))
	var text strings.Builder
	sh.must(format.WriteCluster(&text, kafka.State()))
	sh.write("c.json", text.String())
}

func TestTheReadmeShowsARealPlan(t *testing.T) {
	repo, err := os.OpenRoot("../..")
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = repo.Close() }()
	readme := manualtest.Read(t, "../../README.md")
	sh := manualShell(t)
	printed := sh.follow(readme).stderr
	same(t, []int{18, 18, 18, 18, 18, 18}, replicas(sh.cluster))

	shown := manualtest.Blocks(t, readme, "text")[0]
	lines := slices.Collect(strings.Lines(printed))
	want := strings.Join(lines[:strings.Count(shown, "\n")-1], "") + "  ...\n"
	if *rewriteReadme {
		sh.must(repo.WriteFile("README.md", []byte(strings.Replace(readme, shown, want, 1)), 0o644))
	} else if shown != want {
		t.Errorf("README.md shows\n%s\nand the planner prints\n%s\nRun this test with -rewrite-readme, and then docs/report.sh.", shown, want)
	}
}

func TestTheManualsTasksInTurn(t *testing.T) {
	page := manualtest.Read(t, "../../docs/tasks.md")
	sh := manualShell(t)
	task := func(heading string) output { return sh.follow(manualtest.Section(t, page, heading)) }
	every := func(want string, holds func(plan.Partition) bool) {
		t.Helper()
		for _, p := range sh.cluster.Partitions {
			if !holds(p) {
				t.Fatalf("%v is on %v, want %s", p.ID(), p.Replicas, want)
			}
		}
	}

	task("Add brokers")
	same(t, []int{18, 18, 18, 18, 18, 18}, replicas(sh.cluster))

	task("Remove a broker")
	every("none on broker 6", func(p plan.Partition) bool { return !slices.Contains(p.Replicas, 6) })

	sh.meanwhile((*reassigntest.Cluster).Kill, 5)
	task("Replace a dead broker")
	every("none on broker 5", func(p plan.Partition) bool { return !slices.Contains(p.Replicas, 5) })
	sh.meanwhile((*reassigntest.Cluster).Restart, 5)

	task("Raise the replication factor")
	every("three replicas, but for payments", func(p plan.Partition) bool { return (len(p.Replicas) == 3) != (p.Topic == "payments") })

	sh.write("rules.yaml", manualtest.Blocks(t, page, "yaml")[0])
	task("Give a tenant a pool")
	every("payments alone in the pool", func(p plan.Partition) bool {
		return p.Topic == "payments" && slices.Min(p.Replicas) >= 4 || p.Topic != "payments" && slices.Max(p.Replicas) < 4
	})

	task("Restart the cluster").has(`{"safe": true}`)

	task("Leave it on autopilot")
	var month struct{ Cluster json.RawMessage }
	sh.must(json.Unmarshal([]byte(sh.read("month.json")), &month))
	sh.write("c.json", string(month.Cluster))
	sh.ok("check --snapshot c.json --rules rules.yaml").has(`{"problems": []}`)
}

func TestTheManualsSwitchFromCruiseControl(t *testing.T) {
	page := manualtest.Read(t, "../../docs/cruise-control.md")
	sh := manualShell(t)
	sh.write("capacity.json", `{"brokerCapacities":[{"brokerId":"-1","capacity":{"NW_IN":"204800","NW_OUT":"409600"}}]}`)
	sh.write("brokerSets.json", `{"brokerSets":[{"brokerSetId":"all","brokerIds":[1,2,3,4,5,6]}]}`)
	sh.follow(page).has(`{
		"brokers": [{"capacity": {"bytes_in_per_sec": 209715200, "bytes_out_per_sec": 419430400}}],
		"rules": [{"topics": ["clicks", "orders", "payments"], "brokers": {"ids": [1, 2, 3, 4, 5, 6]}}]}`)
}
