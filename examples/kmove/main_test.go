package main

import (
	"strings"
	"testing"

	"github.com/kmove/kmove/plan/plantest"
)

func TestWrongCalls(t *testing.T) {
	sh := newShell(t, grown)
	sh.ok("plan rebalance --snapshot c.json >p.json")
	for line, want := range map[string]string{
		"":           "Usage: kmove",
		"frobnicate": "frobnicate",
		"plan":       "kmove plan --help",
		"snapshot":   "--bootstrap-server HOSTS",
		"snapshot --snapshot c.json --bootstrap-server 127.0.0.1:1":              "cannot go with",
		"snapshot --snapshot c.json --sample 5s":                                 "--sample needs a live cluster",
		"snapshot --snapshot c.json --racks a":                                   "--racks",
		"plan rebalance --snapshot c.json --brokers 1,x":                         `"x" is no broker id`,
		`plan rebalance --snapshot c.json --brokers ""`:                          "empty",
		`plan rebalance --snapshot c.json --topics ""`:                           "empty",
		"plan rebalance --snapshot c.json --balance beauty":                      "beauty",
		"plan rebalance --snapshot c.json --tolerance NaN":                       "--tolerance",
		"plan rebalance --snapshot c.json --max-disk-fill 85":                    "85%",
		"plan rebalance --snapshot c.json --max-disk-fill 0":                     "above 0",
		"plan rebalance --snapshot c.json --max-bytes 1,5GB":                     "no size",
		"plan rebalance --snapshot c.json --max-bytes 10EB":                      "no size",
		"plan rebalance --snapshot c.json --max-moves=-1":                        "from 0 up",
		"plan drain --snapshot c.json":                                           "--remove",
		"plan replace --snapshot c.json --map 1":                                 "OLD:NEW",
		"plan replace --snapshot c.json --map 1:4,1:5":                           "broker 1 is given twice",
		"plan replicas --snapshot c.json --factor 0":                             "from 1 up",
		"plan leaders --snapshot c.json --balance bytes":                         "no change of leader moves bytes",
		"plan leaders --snapshot c.json --demote 1 --max-leader-changes 1":       "cannot go with",
		"plan disks --snapshot c.json --empty /d1":                               "BROKER:/PATH",
		"plan add-partitions --snapshot c.json --topic orders --share 1":         "below 1",
		"plan relieve --snapshot c.json --hot 1 --only prayer":                   "leaders",
		"plan import --snapshot - - <c.json":                                     "only one file",
		"apply --snapshot c.json p.json":                                         "--throttle unlimited",
		"apply --snapshot c.json --throttle 0 p.json":                            "no rate",
		"apply --snapshot c.json --throttle 1MB --deadline 1h p.json":            "--deadline chooses the rate",
		"apply --snapshot c.json --throttle-floor 1MB p.json":                    "--throttle-cap",
		"apply --snapshot c.json --throttle-floor 2MB --throttle-cap 1MB p.json": "no lower than",
		"apply --snapshot c.json --throttle 1MB --accept everything p.json":      "data-loss",
		"apply --snapshot c.json --throttle 1MB --journal-topic j p.json":        "needs a live cluster",
		`apply --snapshot c.json --throttle 1MB --journal "" p.json`:             "empty",
		"forecast --snapshot c.json p.json":                                      "--throttle",
		"report --snapshot c.json --html - p.json":                               "name a file",
		"status --snapshot c.json":                                               "--journal FILE",
		"resume --snapshot c.json":                                               "--journal FILE",
		"cancel --snapshot c.json":                                               "--journal FILE",
		"restore --snapshot c.json":                                              "--journal FILE",
		"rollback":                                                               "--journal FILE",
		"top --snapshot c.json --by count":                                       "one of bytes,traffic",
		"throttle recover --snapshot c.json --broker 1":                          "--throttle RATE",
		"throttle recover --snapshot c.json --broker 1,2 --throttle 1MB":         "one broker",
		"topic config orders --snapshot c.json --set a=b":                        "needs a live cluster",
		"topic config orders --snapshot c.json --set a=b --unset a":              "both set and unset",
		"topic delete orders --snapshot c.json --accept data-loss":               "needs a live cluster",
	} {
		t.Run(line, func(t *testing.T) { shell{T: t}.call(exitWrongCall, line).says(want) })
	}
}

func TestFailuresNameTheCause(t *testing.T) {
	sh := newShell(t, grown)
	sh.write("cut.json", "{\"partitions\":[\n{\"topic\":")
	sh.write("bare.json", `{"partitions":[{"topic":"t","partition":0,"replicas":[1,2]}]}`)
	for line, want := range map[string]string{
		"snapshot --snapshot missing.json":                     "missing.json",
		"snapshot --snapshot cut.json":                         "cut.json: line 2",
		"snapshot --command-config missing.properties":         "missing.properties",
		"plan rebalance --snapshot c.json --topics ordrs":      "ordrs",
		"plan rebalance --snapshot c.json --brokers 1,2,9":     "broker 9",
		"plan rebalance --snapshot bare.json --balance bytes":  "size",
		"plan relieve --snapshot bare.json --hot 1":            "--sample",
		"plan replicas --snapshot c.json --factor 7":           "7",
		"plan disks --snapshot c.json --empty 1:/nowhere":      "/nowhere",
		"plan import --snapshot c.json bare.json":              `"t"`,
		"status --snapshot c.json --journal missing":           "no run",
		"resume --snapshot c.json --journal c.json":            "unusable journal",
		"topic describe ordrs --snapshot c.json":               "ordrs",
		"topic create orders --snapshot c.json --partitions 1": "exists",
		"topic grow orders --snapshot c.json --partitions 3":   "cannot remove",
		"topic grow orders --snapshot c.json --partitions 13":  "key-remap",
		"check-restart --snapshot c.json --brokers 9":          "broker 9",
	} {
		t.Run(line, func(t *testing.T) { same(t, "", shell{T: t}.call(exitFailure, line).says(want).stdout) })
	}
}

func TestHelpGoesToStandardError(t *testing.T) {
	same(t, "", shell{T: t}.ok("plan drain --help").says("--remove", "--snapshot").stdout)
}

func TestNamesStayText(t *testing.T) {
	// Every call checks its output for controls.
	sh := newShell(t, grown)
	sh.write("odd.json", `{"brokers":[{"id":1,"rack":"\u001b[2J\u009b"},{"id":2,"rack":"b"}],
		"topic_settings":{"t":{"overrides":{"k":"\u001b[2J\u009b"}}},
		"partitions":[{"topic":"t","partition":0,"replicas":[1],"log_dirs":["/\u001b[2J\u009b"]}]}`)
	sh.ok("snapshot --snapshot odd.json")
	sh.ok("topic describe t --snapshot odd.json")
	sh.ok("plan drain --snapshot odd.json --remove 1 >p.json")
	sh.ok("report --snapshot odd.json p.json")
	sh.ok("apply --snapshot odd.json --throttle 1MB -v p.json")
	sh.call(exitFailure, "snapshot --snapshot no\x1b[2Jfile").says("no?[2Jfile")
	sh.call(exitWrongCall, "\x1b[2J")
}

func TestSnapshotMergesFilesOfAnyKind(t *testing.T) {
	sh := newShell(t, grown)
	same(t, "", plantest.Diff(sh.cluster, sh.ok("snapshot --snapshot - <c.json").asCluster()))

	sh.write("describe,1.txt", "\tTopic: t\tPartition: 0\tLeader: 2\tReplicas: 1,2\tIsr: 2\n")
	sh.write("dirs.txt", `{"version":1,"brokers":[{"broker":2,"logDirs":[{"logDir":"/d","error":null,
		"partitions":[{"partition":"t-0","size":1024,"offsetLag":0,"isFuture":false}]}]}]}`)
	got := sh.ok("snapshot --snapshot describe,1.txt --snapshot dirs.txt --racks 1:a,2:b --racks 3:c").asCluster()
	want := plantest.Cluster(t, "broker 1,3 rack=a,c\nbroker 2 rack=b dirs=/d\nt-0 1,2 leader=2 isr=2 size=1KiB dirs=any,/d")
	same(t, "", plantest.Diff(want, got))
}

func TestJournalFlagIsQuotedForAShell(t *testing.T) {
	same(t, "--journal=runs/1.journal", journalFlags{Journal: "runs/1.journal"}.asFlag())
	same(t, `--journal='a $(b) '\''c'`, journalFlags{Journal: "a $(b) 'c"}.asFlag())
	same(t, true, strings.HasPrefix(journalFlags{JournalTopic: "j"}.asFlag(), "--journal-topic="))
}
