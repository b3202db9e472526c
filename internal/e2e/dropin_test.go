package e2e

import (
	"context"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/twmb/franz-go/pkg/kadm"

	"github.com/kmove/kmove/internal/kafkatest"
	"github.com/kmove/kmove/internal/launch"
	"github.com/kmove/kmove/plan"
	"github.com/kmove/kmove/plan/format"
	"github.com/kmove/kmove/throttle"
)

// reassignTool runs the stock tool or the drop-in with exactly these arguments.
type reassignTool func(args ...string) launch.Output

func reassignTools(t *testing.T, k *kafkatest.Kafka) (stock, dropIn reassignTool) {
	program := kafkatest.Example(t, "kafka-reassign-partitions")
	stock = func(args ...string) launch.Output {
		out, err := k.Cluster.Tool(t.Context(), "ReassignPartitionsCommand", args...)
		kafkatest.Must(t, err)
		return out
	}
	return stock, func(args ...string) launch.Output { return kafkatest.Run(t, program, args...) }
}

// targetFlag writes a reassignment file for a topic's partitions from 0 up, and returns the flag that names it.
func targetFlag(t *testing.T, topic string, placements ...plan.Placement) string {
	target := plan.Assignment{}
	for i, to := range placements {
		target[plan.PartitionID{Topic: topic, Partition: int32(i)}] = to
	}
	var text strings.Builder
	kafkatest.Must(t, format.WriteAssignment(&text, target))
	return "--reassignment-json-file=" + kafkatest.File(t, text.String())
}

func onBrokers(replicas ...int32) plan.Placement { return plan.Placement{Replicas: replicas} }

// replicaDirs lists a topic's replicas as "partition:broker:dir", with the dirs
// numbered from 0, and with "+" after the copy that a move between dirs makes.
func replicaDirs(t *testing.T, k *kafkatest.Kafka, topic string) []string {
	var found []string
	for _, broker := range k.Cluster.Running() {
		dirs, err := k.Admin.DescribeBrokerLogDirs(t.Context(), broker, nil)
		kafkatest.Must(t, err)
		dirs.EachPartition(func(p kadm.DescribedLogDirPartition) {
			if p.Topic == topic {
				mark := map[bool]string{true: "+"}[p.IsFuture]
				found = append(found, fmt.Sprintf("%d:%d:%d%s", p.Partition, broker, slices.Index(k.Cluster.LogDirs(broker), p.Dir), mark))
			}
		})
	}
	slices.Sort(found)
	return found
}

func awaitReplicaDirs(t *testing.T, k *kafkatest.Kafka, topic string, want ...string) {
	t.Helper()
	kafkatest.Eventually(t, func(context.Context) error {
		if got := replicaDirs(t, k, topic); !slices.Equal(got, want) {
			return fmt.Errorf("replicas are in %v, want %v", got, want)
		}
		return nil
	})
}

// runbookStep is all that a script could see of one call, and the cluster after it.
type runbookStep struct {
	Name       string
	Code       int
	Stdout     []string
	Partitions [][]int32
	Moves      []kafkatest.Move
	Configs    map[string]string
}

// runbook takes two tools through the same steps, and records them.
type runbook struct {
	t     *testing.T
	k     *kafkatest.Kafka
	topic string
	steps []runbookStep
}

// detail is what follows an error's line: a stack trace, or the drop-in's cause.
var detail = regexp.MustCompile(`(?s)(Error: [^\n]*\n).*`)

// step runs a tool and wants this exit code and text. What vague matches is
// meant to differ between the tools, and is not compared.
func (r *runbook) step(tool reassignTool, code int, text, vague string, args ...string) {
	r.t.Helper()
	if !strings.HasPrefix(args[0], "--bootstrap") {
		args = append(args, "--bootstrap-server", r.k.Bootstrap())
	}
	out := tool(args...)
	stdout := strings.ReplaceAll(detail.ReplaceAllString(out.Stdout, "$1"), r.topic, "T")
	if out.Code != code || !strings.Contains(stdout, text) {
		r.t.Fatalf("%q: want exit code %d and %q, got %d and\n%s%s", args, code, text, out.Code, out.Stdout, out.Stderr)
	}
	if vague != "" {
		stdout = regexp.MustCompile(vague).ReplaceAllString(stdout, "...")
	}
	r.steps = append(r.steps, runbookStep{Name: text, Code: out.Code, Stdout: strings.Split(stdout, "\n")})
	r.look()
}

// look records the cluster as the outcome of the last step. Where Kafka carries a step
// out after the tool has returned, call it again once that is done.
func (r *runbook) look() {
	r.t.Helper()
	s := &r.steps[len(r.steps)-1]
	s.Partitions, s.Moves, s.Configs = nil, r.k.Moves(r.topic), map[string]string{}
	for _, p := range r.k.Partitions(r.topic) {
		s.Partitions = append(s.Partitions, p.Replicas)
	}
	for key, value := range r.k.Configs() {
		s.Configs[strings.ReplaceAll(key.Name, r.topic, "T")+" "+key.Config] = value
	}
}

// followRunbook has one tool start each move, and the other see it to its end.
func followRunbook(t *testing.T, starter, finisher reassignTool) []runbookStep {
	k := kafkatest.Shared(t)
	untouched := k.Configs()
	r := runbook{t: t, k: k, topic: k.Topic([][]int32{{1, 2}, {2, 3}})}
	// in gives each replica one of its broker's two dirs.
	in := func(p plan.Placement, dirs ...int) plan.Placement {
		for i, dir := range dirs {
			p.Dirs = append(p.Dirs, k.Cluster.LogDirs(p.Replicas[i])[dir])
		}
		return p
	}
	const json, controller = `\{"version".*`, "--bootstrap-controller="

	// Kafka picks the first dirs, so they are fixed here.
	r.step(starter, 0, "moving log directory", json, "--execute", targetFlag(t, r.topic, in(onBrokers(1, 2), 0, 0), in(onBrokers(2, 3), 0, 0)))
	awaitReplicaDirs(t, k, r.topic, "0:1:0", "0:2:0", "1:2:0", "1:3:0")
	k.Fill(r.topic, 2<<20)
	topics := kafkatest.File(t, fmt.Sprintf(`{"version":1,"topics":[{"topic":%q}]}`, r.topic))
	r.step(starter, 0, "Proposed", `"replicas":\[\d,\d\],"log_dirs":\["any"`, "--generate", "--topics-to-move-json-file", topics, "--broker-list", "1,2,3,4")
	r.step(starter, 1, "Unknown broker id 9", "", "--execute", targetFlag(t, r.topic, onBrokers(1, 9)))
	r.step(starter, 1, "Unable to find partition: T-2", "", "--execute", targetFlag(t, r.topic, onBrokers(1, 2), onBrokers(2, 3), onBrokers(1)))
	r.step(starter, 1, "T-0: The replication factor is changed", "", "--execute", "--disallow-replication-factor-change", targetFlag(t, r.topic, onBrokers(1)))

	// Moves between brokers that are given another rate, and cancelled.
	file := targetFlag(t, r.topic, onBrokers(4, 2), onBrokers(2, 3, 4))
	r.step(starter, 0, "reassignments for T-0,T-1", "", "--execute", file, "--throttle", "1")
	r.step(finisher, 0, "T-0: replicas: 4,2,1. adding: 4. removing: 1.", "", "--list")
	r.step(finisher, 0, "T-1 is still in progress", "", "--verify", file)
	r.step(finisher, 1, "Cannot execute", "", "--execute", file)
	r.step(finisher, 0, "set to 2 B/s", json, "-execute", file, "-additional", "--throttle=2")
	r.step(finisher, 0, "cancelled partition reassignment for: T-0", "",
		controller+k.Cluster.ControllerAddr(), "--cancel", "--preserve-throttles", targetFlag(t, r.topic, onBrokers(4, 2)))
	r.step(finisher, 0, "T-1: replicas: 2,3,4. adding: 4.\n", "", controller+k.Cluster.ControllerAddr(), "--list")
	r.step(finisher, 0, "cancelled partition reassignment for: T-1", "", "--cancel", file)
	k.AwaitConfigs(untouched)
	r.look()

	// A move between dirs that is cancelled.
	file = targetFlag(t, r.topic, in(onBrokers(2, 1), 1, 0))
	r.step(starter, 0, "replica-alter-dir throttle limit", "", "--execute", file, "--replica-alter-log-dirs-throttle", "1")
	awaitReplicaDirs(t, k, r.topic, "0:1:0", "0:2:0", "0:2:1+", "1:2:0", "1:3:0")
	r.step(finisher, 0, "replica T-0-2 is still in progress", "", "--verify", file)
	r.step(finisher, 0, "reassignments are active.\nSuccessfully started moving", "", "--cancel", file)
	awaitReplicaDirs(t, k, r.topic, "0:1:0", "0:2:0", "1:2:0", "1:3:0")
	k.AwaitConfigs(untouched)
	r.look()

	// A move that ends, and one that never began. The order of the dirs' lines depends on timing.
	moved := in(onBrokers(4, 2), 1, 0)
	r.step(starter, 0, "for replica T-0 with broker 4 \n", `\S+ for replica T-0 with broker \d`, "--execute", targetFlag(t, r.topic, moved), "--throttle", "100000000")
	k.AwaitReplicas(r.topic, [][]int32{{4, 2}, {2, 3}})
	awaitReplicaDirs(t, k, r.topic, "0:2:0", "0:4:1", "1:2:0", "1:3:0")
	r.look()
	r.step(finisher, 0, "T-0 is completed", "", "--verify", targetFlag(t, r.topic, moved, in(onBrokers(3, 2), 1, 0)))
	k.AwaitConfigs(untouched)
	r.look()
	return r.steps
}

func TestDropInMatchesStockTool(t *testing.T) {
	if !kafkatest.Require(t).Version.AtLeast(4, 4) {
		t.Skip("the drop-in matches the tool of Kafka 4.4")
	}
	stock, dropIn := reassignTools(t, kafkatest.Shared(t))
	// Over the two passes each tool takes every step once.
	var first, second []runbookStep
	if t.Run("stock starts", func(t *testing.T) { first = followRunbook(t, stock, dropIn) }) &&
		t.Run("drop-in starts", func(t *testing.T) { second = followRunbook(t, dropIn, stock) }) {
		if diff := cmp.Diff(first, second); diff != "" {
			t.Errorf("the passes differ (-stock starts +drop-in starts):\n%s", diff)
		}
	}
}

func TestDropInIsSaferThanStockTool(t *testing.T) {
	k := kafkatest.Shared(t)
	_, dropIn := reassignTools(t, k)
	call := func(code int, text string, args ...string) {
		t.Helper()
		if !strings.HasPrefix(args[0], "--bootstrap") {
			args = append(args, "--bootstrap-server", k.Bootstrap())
		}
		if out := dropIn(args...); out.Code != code || !strings.Contains(out.Stdout+out.Stderr, text) {
			t.Fatalf("%q: want exit code %d and %q, got %d and\n%s%s", args, code, text, out.Code, out.Stdout, out.Stderr)
		}
	}
	untouched := k.Configs()
	topic := k.Topic([][]int32{{1, 2}, {1, 2}})
	k.Fill(topic, 2<<20)
	first, toThree := targetFlag(t, topic, onBrokers(4, 2)), `{"topic":"`+topic+`","partition":1,"replicas":[1,3]`

	t.Log("a new replica is created in its dir")
	dir := k.Cluster.LogDirs(3)[1]
	second := "--reassignment-json-file=" + kafkatest.File(t, fmt.Sprintf(`{"partitions":[%s,"log_dirs":["any",%q]}]}`, toThree, dir))
	call(0, "with broker 3", "--execute", second, "--throttle=1", "--replica-alter-log-dirs-throttle=1")
	if dirs := replicaDirs(t, k, topic); !slices.Contains(dirs, "1:3:1") || slices.Contains(dirs, "1:3:0") {
		t.Errorf("replicas are in %v", dirs)
	}

	t.Log("another move keeps its throttle")
	call(0, "Successfully", "--execute", "--additional", first, "--throttle=1")
	call(0, "Note: kept", "--cancel", first)
	want := maps.Clone(untouched)
	maps.Copy(want, kafkatest.Configs{
		{Resource: kafkatest.OfTopic(topic), Config: throttle.OutListConfig}: "1:1,1:2",
		{Resource: kafkatest.OfTopic(topic), Config: throttle.InListConfig}:  "1:3",
		{Resource: kafkatest.OfBroker(1), Config: throttle.OutRateConfig}:    "1",
		{Resource: kafkatest.OfBroker(2), Config: throttle.OutRateConfig}:    "1",
		{Resource: kafkatest.OfBroker(3), Config: throttle.InRateConfig}:     "1",
	})
	k.AwaitConfigs(want)

	t.Log("a rollback in mid-move ends, also if another tool has hung the partition")
	original := targetFlag(t, topic, onBrokers(1, 2), onBrokers(1, 2))
	call(0, "Successfully", "--execute", "--additional", first, "--throttle=1")
	kafkatest.Must(t, k.Reassign(topic, 0, 1, 2))
	call(0, `"partition":1,"replicas":[1,2],`, "--execute", "--additional", original)
	k.AwaitReplicas(topic, [][]int32{{1, 2}, {1, 2}})
	call(0, "Clearing", "--verify", original)
	k.AwaitConfigs(untouched)

	if k.Cluster.Version.ZooKeeper() {
		return
	}
	t.Log("a cancel through the controller clears the throttle")
	controller := "--bootstrap-controller=" + k.Cluster.ControllerAddr()
	call(0, "Successfully", "--execute", first, "--throttle=1")
	call(0, "Clearing broker-level throttles on brokers 1,2,4", controller, "--cancel", first)
	k.AwaitConfigs(untouched)
	call(1, "--bootstrap-server takes brokers", "--bootstrap-controller="+k.Bootstrap(), "--list")

	t.Log("no cancel brings an unclean election, and a dead broker can be left under a throttle")
	lone, pair := k.Topic([][]int32{{4}}, "unclean.leader.election.enable=true"), k.Topic([][]int32{{1, 4}})
	k.Fill(lone, 2<<20)
	rescue, leave := targetFlag(t, lone, onBrokers(3)), targetFlag(t, pair, onBrokers(1, 2))
	call(0, "Successfully", "--execute", rescue, "--throttle=1")
	call(1, "-0: not cancelled", controller, "--cancel", rescue)
	k.Stop(4)
	call(1, "-0: not cancelled", "--cancel", rescue)
	if moves := k.Moves(lone); len(moves) != 1 {
		t.Errorf("the declined cancel left the moves %v", moves)
	}
	call(0, lone+"-0: replicas", "--bootstrap-server="+k.Cluster.Addrs()[3]+","+k.Bootstrap(), "--list")
	call(0, "broker 4 is down", "--execute", "--additional", leave, "--throttle=100000000")
	k.AwaitReplicas(pair, [][]int32{{1, 2}})
}
