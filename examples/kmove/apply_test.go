package main

import (
	"context"
	"encoding/json"
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/kmove/kmove/plan"
	"github.com/kmove/kmove/plan/format"
	"github.com/kmove/kmove/plan/plantest"
	"github.com/kmove/kmove/reassign"
	"github.com/kmove/kmove/reassign/reassigntest"
	"github.com/kmove/kmove/throttle"
)

func (sh shell) samePlaces(want, got plan.Cluster) {
	sh.Helper()
	same(sh.T, "", plantest.Diff(want.Assignment(), got.Assignment()))
}

func TestRehearsalAndItsRollback(t *testing.T) {
	sh := newShell(t, grown)
	p := sh.ok("plan rebalance --snapshot c.json >p.json").asPlan()
	end := sh.ok("apply --snapshot c.json --throttle 50MiB --journal j - <p.json >end.json").says("no cluster was changed").asCluster()
	sh.samePlaces(sh.cluster.After(p), end)
	sh.ok("throttle show --snapshot end.json").has(`[]`)
	sh.ok("status --snapshot end.json --journal j").has(`{"ended":true,"queued":0,"throttle_bytes_per_sec":52428800,"owed":[],"moves":[]}`)
	sh.ok("status --snapshot c.json p.json").has(`{"ended":false,"done":0}`)

	unchecked := sh.ok("rollback --journal j").asPlan()
	same(t, unchecked.Changes, sh.ok("rollback --snapshot end.json --journal j >back.json").asPlan().Changes)
	sh.samePlaces(sh.cluster, sh.ok("apply --snapshot end.json --throttle unlimited back.json").asCluster())
}

func TestApplyTakesStockFiles(t *testing.T) {
	sh := newShell(t, grown)
	sh.write("hand.json", handWritten)
	sh.write("stock.txt", "Current partition replica assignment\n"+`{"version":1,"partitions":[{"topic":"clicks","partition":0,"replicas":[1,2]}]}`+
		"\n\nProposed partition reassignment configuration\n"+`{"version":1,"partitions":[{"topic":"clicks","partition":0,"replicas":[4,2]}]}`)
	for _, file := range []string{"hand.json", "stock.txt", "--skip-stale hand.json", "--skip-stale stock.txt"} {
		got, _ := sh.ok("apply --snapshot c.json --throttle 50MiB -v "+file).says("started: clicks-0").asCluster().Partition("clicks", 0)
		same(t, []int32{4, 2}, got.Replicas)
	}
}

func TestAHandWrittenFilesMovesInFlightAreItsOwn(t *testing.T) {
	sh := newShell(t, "clicks-0 4,2,1 adding=4 removing=1 size=1GiB")
	sh.write("hand.json", handWritten)
	sh.ok("status --snapshot c.json hand.json").has(`{"ended":false,"running":1,"bytes_per_sec":null}`)
	same(t, []int32{4, 2}, sh.ok("apply --snapshot c.json --throttle 1MiB hand.json").asCluster().Partitions[0].Replicas)
	same(t, []int32{2, 1}, sh.ok("cancel --snapshot c.json hand.json").says("throttle clear").asCluster().Partitions[0].Replicas)
}

func TestStalePlanIsRefusedUnlessSkipped(t *testing.T) {
	sh := newShell(t, grown)
	sh.write("hand.json", handWritten)
	sh.ok("plan leaders --snapshot c.json --demote 1 >demote.json")
	sh.ok("apply --snapshot c.json --throttle 1GB hand.json >changed.json")
	same(t, "", sh.call(exitFailure, "apply --snapshot changed.json demote.json").says("clicks-0", "stale", "--skip-stale").stdout)
	sh.ok("apply --snapshot changed.json --skip-stale demote.json").says("1 skipped")
}

func TestRehearsalTakesAnUnlistedBrokerForOffline(t *testing.T) {
	sh := newShell(t, "broker 3,5\nt-0 1,3,5 leader=3 isr=3,5")
	sh.ok("plan leaders --snapshot c.json --demote 3 >p.json")
	same(t, []int32{5, 1, 3}, sh.ok("apply --snapshot c.json p.json").asCluster().Partitions[0].Replicas)
}

func TestRiskMustBeAccepted(t *testing.T) {
	sh := newShell(t, grown)
	sh.ok("plan replicas --snapshot c.json --factor 1 >p.json").says("risk under-min-isr")
	same(t, "", sh.call(exitFailure, "apply --snapshot c.json --accept data-loss p.json").says("under-min-isr", "--accept").stdout)
	same(t, []int{6, 6, 6, 0, 0, 0}, replicas(sh.ok("apply --snapshot c.json --accept under-min-isr --accept data-loss,key-remap p.json").asCluster()))
}

// interrupted leaves in j a run that replaces broker 1 and was stopped half way,
// and in mid.json the cluster as it was then.
func interrupted(t *testing.T) shell {
	t.Helper()
	sh := newShell(t, grown)
	p := sh.ok("plan replace --snapshot c.json --map 1:4").asPlan()
	kafka, err := reassigntest.New(sh.cluster, reassigntest.Options{})
	sh.must(err)
	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	kafka.After(time.Minute, stop)
	_, err = reassign.New(kafka, reassign.Config{Throttle: throttle.At(30 * throttle.MiBps), Journal: reassign.FileJournal("j")}).Apply(ctx, p)
	if !errors.Is(err, context.Canceled) {
		t.Fatalf("the run ended with %v", err)
	}
	var text strings.Builder
	sh.must(format.WriteCluster(&text, kafka.State()))
	sh.write("mid.json", text.String())
	return sh
}

func TestRehearsalsLeaveARealRunsJournalAlone(t *testing.T) {
	sh := interrupted(t)
	before := sh.read("j")
	sh.ok("status --snapshot mid.json --journal j").has(`{"ended":false,"running":8,"queued":8}`)
	sh.call(exitFailure, "rollback --journal j").says("kmove cancel --journal=j")
	sh.call(exitFailure, "restore --snapshot mid.json --journal j").says("kmove resume --journal=j")

	resumed := sh.ok("resume --snapshot mid.json --journal j --throttle 1GiB").says("1 GiB/s", "stays as it is").asCluster()
	same(t, []int{0, 16, 16, 16, 0, 0}, replicas(resumed))
	sh.samePlaces(sh.cluster, sh.ok("cancel --snapshot mid.json --journal j").says("16 cancelled").asCluster())
	same(t, before, sh.read("j"))
}

func TestForecastFollowsThePace(t *testing.T) {
	sh := newShell(t, "broker 1..3 dirs=/d1,/d2\nt-0..9 1,2 size=1000MB dirs=/d1,/d1")
	sh.ok("plan replace --snapshot c.json --map 2:3 >move.json")
	sh.ok("plan disks --snapshot c.json --empty 1:/d1 >disk.json")
	for flags, want := range map[string]float64{
		"move.json --throttle 10MB":                              1000,
		"move.json --throttle 10MB/s --broker-throttle 3:5MB":    2000,
		"move.json --throttle-floor 10MB --throttle-cap 10MB":    1000,
		"move.json --throttle 10MB --window-in 1 --window-out 1": 1000,
		"move.json --deadline 1h":                                3600,
		"disk.json --throttle 10MB":                              1000,
		"disk.json --throttle 10MB --disk-throttle 5MB":          2000,
	} {
		var got forecastResult
		sh.must(json.Unmarshal([]byte(sh.ok("forecast --snapshot c.json "+flags).stdout), &got))
		if got.Seconds < 0.95*want || got.Seconds > 1.05*want {
			t.Errorf("forecast %s: %v seconds, want about %v", flags, got.Seconds, want)
		}
	}
	sh.ok("forecast --snapshot c.json --throttle 10MB --broker-throttle 3:5MB move.json").has(`{"limit_seconds":2000,"bottleneck_broker":3,"bytes":1e10}`)
}

func TestWindowFlagsReachTheExecutor(t *testing.T) {
	cfg, err := paceFlags{WindowOut: 1, WindowIn: 2, WindowTotal: 3, WindowLeaders: 4, WindowDisk: 5, WindowDiskBrokers: 6}.config()
	shell{T: t}.must(err)
	same(t, reassign.Window{Out: 1, In: 2, Total: 3, Leaders: 4, Disk: 5, DiskBrokers: 6}, cfg.Window)
}

func TestReport(t *testing.T) {
	sh := newShell(t, grown)
	sh.ok("plan rebalance --snapshot c.json >p.json")
	text := sh.ok("report --snapshot c.json p.json").says("Replicas per broker").stderr
	sh.ok("report --snapshot c.json --html r.html --text r.txt p.json")
	same(t, text, sh.read("r.txt"))
	page := sh.read("r.html")
	same(t, true, strings.Contains(page, "</html>"))

	sh.write("other.json", `{"partitions":[{"topic":"t","partition":0,"replicas":[1]}]}`)
	sh.call(exitFailure, "report --snapshot other.json --html r.html p.json")
	same(t, page, sh.read("r.html"))
}

func TestProgress(t *testing.T) {
	halfway := reassign.Status{Done: 1, Running: 1, BytesDone: plan.GiB, BytesLeft: plan.GiB}
	for width, want := range map[int]string{
		0:  "1 of 2 changes done, 1 running, 1 GiB of 2 GiB copied\nstalled: t-0\n",
		31: "████████░░░░░░░░ 50% 1 GiB of \r\x1b[K" + "stalled: t-0\n" + "████████░░░░░░░░ 50% 1 GiB of ",
	} {
		var out strings.Builder
		show := progress{con: &console{stderr: &out, width: func() int { return width }}}
		show.status(halfway)
		show.event(reassign.Event{Kind: reassign.EventStarted, Detail: "t-0"})
		show.event(reassign.Event{Kind: reassign.EventStalled, Detail: "t-0"})
		show.status(halfway)
		same(t, want, out.String())
	}
}

func TestReplaceTakesThePlaceOfAnUnfinishedPlan(t *testing.T) {
	sh := interrupted(t)
	sh.ok("plan drain --snapshot mid.json --remove 4 --redirect >drain.json")
	sh.call(exitFailure, "apply --snapshot mid.json --journal j --throttle 1GiB drain.json").says("kmove resume --journal=j", "--replace")
	same(t, 0, replicas(sh.ok("apply --snapshot mid.json --journal j --replace drain.json").asCluster())[3])

	sh.ok("plan replace --snapshot c.json --map 1:4 >p.json")
	sh.call(exitWrongCall, "apply --snapshot c.json --journal new --replace p.json").says("--throttle")
	same(t, 0, replicas(sh.ok("apply --snapshot c.json --journal new --replace --throttle 1GiB p.json").asCluster())[0])
}

func TestWindDownFinishesOnlyTheCopiesInFlight(t *testing.T) {
	sh := interrupted(t)
	same(t, []int{8, 16, 16, 8, 0, 0}, replicas(sh.ok("resume --snapshot mid.json --journal j --wind-down").says("8 of 8").asCluster()))
}

func TestApplyObeysTheRules(t *testing.T) {
	sh := newShell(t, grown)
	sh.ok("plan replace --snapshot c.json --map 1:4 >p.json")
	sh.write("rules.json", `{"kmove_rules": 1, "brokers": [{"ids": [4], "retired": true}]}`)
	for _, command := range []string{"apply", "forecast"} {
		sh.call(exitFailure, command+" --snapshot c.json --rules rules.json --throttle 1GiB p.json").says("broker 4", "retire")
	}
}

func TestPausedRunContinuesOnRequest(t *testing.T) {
	sh := interrupted(t)
	kafka, err := reassigntest.New(sh.ok("snapshot --snapshot mid.json").asCluster(), reassigntest.Options{})
	sh.must(err)
	x := reassign.New(kafka, reassign.Config{Journal: reassign.FileJournal("j")})
	x.Pause()
	_, err = x.ResumeStep(t.Context())
	sh.must(errors.Join(err, x.Close()))
	sh.ok("status --snapshot mid.json --journal j").has(`{"held":"paused"}`)
	same(t, 0, replicas(sh.ok("resume --snapshot mid.json --journal j --continue").asCluster())[0])
}
