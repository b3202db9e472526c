package main

import (
	"context"
	"encoding/json"
	"net"
	"os"
	"strings"
	"testing"

	"github.com/kmove/kmove/plan"
	"github.com/kmove/kmove/plan/format"
)

const rehearsing = "autopilot --snapshot c.json --throttle 50MiB "

func TestAutopilotRehearsesAStory(t *testing.T) {
	sh := newShell(t, grown)
	sh.write("story.json", `{"kmove_story": 1, "events": [{"at": "2h", "stop": [1]}, {"at": "90h", "start": [1]}]}`)
	out := sh.ok(rehearsing+"--story story.json --for 24h --heal-after 1h --settle 5m --journal real.journal").
		says("5m  start (balance): broker 4 is empty", "3h  start (heal): broker 1 has been down for 60 minutes", "ends before 1 of the story's events")
	var result struct {
		Cluster     json.RawMessage
		BytesCopied plan.Bytes `json:"bytes_copied"`
		Decisions   []struct {
			At, Action, Reason string
			Bytes              plan.Bytes
		}
	}
	sh.must(json.Unmarshal([]byte(out.stdout), &result))
	c, err := format.ReadCluster(strings.NewReader(string(result.Cluster)))
	sh.must(err)
	same(t, 0, replicas(c)[0])
	var planned plan.Bytes
	for _, d := range result.Decisions {
		planned += d.Bytes
	}
	if planned == 0 || planned != result.BytesCopied {
		t.Errorf("the decisions copy %v, and bytes_copied is %v", planned, result.BytesCopied)
	}
	if _, err := os.Stat("real.journal"); err == nil {
		t.Error("the rehearsal wrote the journal")
	}
}

func TestAutopilotFlagsReachTheLibrary(t *testing.T) {
	sh := newShell(t, grown)
	sh.write("rules.yaml", "kmove_rules: 1\nbrokers: [{ids: [1], retired: true}]")
	for flags, says := range map[string]string{
		"--dry-run":           "propose (balance): broker 4 is empty",
		"--off balance":       "this job is switched off",
		"--daily-bytes 1MiB":  "fits the daily budget of 1 MiB",
		"--hours 22:00-23:00": "the next time window opens at 2030-01-01 22:00:00 UTC",
		"--balance cpu":       "the figures for cpu are missing",
		"--rules rules.yaml --off repair,balance": "wait (repair): the rules are broken",
	} {
		sh.ok(rehearsing + "--for 2h " + flags).says(says).has(`{"bytes_copied": 0}`)
	}
}

func TestAutopilotRefusesWrongCallsByName(t *testing.T) {
	sh := newShell(t, grown)
	const live = "autopilot --bootstrap-server 127.0.0.1:1 --throttle 1MiB " // refused before any connection
	for line, says := range map[string]string{
		"autopilot --snapshot c.json --for 1h":   "--throttle",
		rehearsing:                               "--for",
		rehearsing + "--for 1h --sample 5s":      "--sample needs a live cluster",
		rehearsing + "--for 1h --trigger 0.01":   "--trigger is 0.01",
		rehearsing + "--for 1h --heal-after 0s":  "--heal-after",
		rehearsing + "--for 1h --disk-limit 5%":  "--disk-limit is 0.05",
		rehearsing + "--for 1h --off everything": `"everything" is no job`,
		rehearsing + "--for 1h --hours night":    `"night" is no time window`,
		live:                                     "--journal",
		live + "--journal j --for 1h":            "are for a rehearsal",
		live + "--journal j --sample 5s":         "add traffic, egress or cpu to --balance",
	} {
		sh.call(exitWrongCall, line).says(says)
	}
	sh.write("story.json", `{"kmove_story": 1, "event": []}`)
	sh.call(exitFailure, rehearsing+"--for 1h --story story.json").says(`story.json: invalid input: the story has the unknown key "event"`)
}

// stopAt ends a context once a phrase has been written.
type stopAt struct {
	phrase string
	stop   context.CancelFunc
}

func (w stopAt) Write(text []byte) (int, error) {
	if strings.Contains(string(text), w.phrase) {
		w.stop()
	}
	return len(text), nil
}

func TestAutopilotWaitsForAClusterThatDoesNotAnswer(t *testing.T) {
	sh := newShell(t, grown)
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	sh.must(err)
	defer func() { _ = listener.Close() }()
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			_ = conn.Close()
		}
	}()
	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	var stdout strings.Builder
	args := []string{"autopilot", "--bootstrap-server", listener.Addr().String(), "--throttle", "1MiB", "--journal", "j"}
	same(t, 0, run(ctx, args, nil, &stdout, stopAt{"the cluster cannot be read", stop}))
	output{sh, stdout.String(), ""}.has(`{"state": "unreachable"}`)
}
