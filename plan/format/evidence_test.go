package format_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/kmove/kmove/plan"
	"github.com/kmove/kmove/plan/format"
	"github.com/kmove/kmove/plan/plantest"
)

// conclude merges files, and returns the cluster and the notes as one text.
func conclude(t *testing.T, texts ...string) (plan.Cluster, string) {
	t.Helper()
	var files []*format.File
	for _, text := range texts {
		files = append(files, read(t, text))
	}
	c, notes, err := format.MergeWithNotes(files...)
	if err != nil {
		t.Fatal(err)
	}
	return c, strings.Join(notes, "\n")
}

// rows returns kafka-topics' rows for the partitions of topic t.
func rows(columns ...string) string {
	var text strings.Builder
	for i, c := range columns {
		fmt.Fprintf(&text, "\tTopic: t\tPartition: %d\t%s\n", i, c)
	}
	return text.String()
}

// dirs returns what kafka-log-dirs says of a broker whose /d1 holds the given
// partitions, of 10 bytes each, and whose failed dirs are given as paths.
func dirs(broker int, content ...string) string {
	var replicas, failed []string
	for _, item := range content {
		if strings.HasPrefix(item, "/") {
			failed = append(failed, fmt.Sprintf(`,{"logDir":%q,"error":"KafkaStorageException","partitions":[]}`, item))
		} else {
			replicas = append(replicas, fmt.Sprintf(`{"partition":%q,"size":10}`, item))
		}
	}
	return fmt.Sprintf(`{"version":1,"brokers":[{"broker":%d,"logDirs":[{"logDir":"/d1","partitions":[%s]}%s]}]}`+"\n",
		broker, strings.Join(replicas, ","), strings.Join(failed, ""))
}

func TestEvidenceOfADeadBroker(t *testing.T) {
	const lagging, healthy = "Leader: 1 Replicas: 1,4 Isr: 1", "Leader: 1 Replicas: 1,4 Isr: 1,4"
	for name, tc := range map[string]struct {
		files []string
		dead  bool
	}{
		"listed as offline":          {[]string{rows(lagging + " Offline: 4")}, true},
		"in no ISR":                  {[]string{rows(lagging, lagging)}, true},
		"last in a leaderless ISR":   {[]string{rows(lagging, "Leader: none Replicas: 4 Isr: 4")}, true},
		"given a rack by hand":       {[]string{rows(lagging, lagging), `{"brokers":[{"id":4,"rack":"a"}],"partitions":[]}`}, true},
		"in sync elsewhere":          {[]string{rows(lagging, lagging, healthy)}, false},
		"with one offline replica":   {[]string{rows(lagging+" Offline: 4", healthy)}, false},
		"being added":                {[]string{rows(lagging+" Adding Replicas: 4 Removing Replicas:", lagging)}, false},
		"an observer":                {[]string{rows(lagging+" Offline: Observers: 4", lagging)}, false},
		"an offline observer":        {[]string{rows(lagging + " Offline: 4 Observers: 4")}, true},
		"answering kafka-log-dirs":   {[]string{rows(lagging, lagging), dirs(4, "t-0")}, false},
		"registered in ZooKeeper":    {[]string{rows(lagging, lagging), "get /brokers/ids/4\n{}"}, false},
		"live in a snapshot":         {[]string{rows(lagging, lagging), `{"brokers":[{"id":1},{"id":4}],"partitions":[{"topic":"t","partition":0,"replicas":[1,4]}]}`}, false},
		"out of sync in a JSON file": {[]string{entries(`{"topic":"t","partition":0,"replicas":[1,4],"isr":[1],"offline":[4]}`)}, false},
	} {
		c, notes := conclude(t, tc.files...)
		if b, _ := c.Broker(4); b.Offline != tc.dead || strings.Contains(notes, "broker 4 is taken to be offline") != tc.dead {
			t.Errorf("%s: offline is %v, with the notes %q", name, b.Offline, notes)
		}
	}
	c, notes := conclude(t, rows(lagging))
	if b, _ := c.Broker(4); b.Offline || !strings.Contains(notes, "broker 4 may be down") {
		t.Errorf("with one lagging replica, offline is %v, with the notes %q", b.Offline, notes)
	}
}

func TestKcatOutputIsACluster(t *testing.T) {
	got, notes := conclude(t, sample(t, "kcat.json"))
	want := plantest.Cluster(t, "broker 1,2,4\nbroker 3 offline\ntopic orders\norders-0 1,2 leader=1 isr=1\norders-1 3 leader=none isr=3")
	if diff := plantest.Diff(want, got); diff != "" || !strings.Contains(notes, "broker 3") {
		t.Error(diff, notes)
	}
	_, err := merge(`{"controllerid":1,"brokers":[],"topics":[{"topic":"t","error":"Broker: Unknown topic or partition","partitions":[]}]}`)
	wantError(t, err, plan.ErrInvalid, `"t"`, "Unknown topic")
	_, err = merge(strings.Replace(sample(t, "kcat.json"), `{"id":3}`, `{}`, 1))
	wantError(t, err, plan.ErrInvalid, "orders-1", `"id" is missing`)
	if kind := read(t, `{"version":1,"topics":[{"topic":"t","partitions":[0]}]}`).Kind(); kind != format.KindTopics {
		t.Errorf("a list of topics is taken for %s", kind)
	}
}

func TestDirectoriesOfNoListedReplica(t *testing.T) {
	c, notes := conclude(t, rows("Leader: 1 Replicas: 1 Isr: 1"), dirs(1, "t-0")+strings.Replace(dirs(2, "t-0", "payroll-0"), "10", "90", 1))
	want := plantest.Cluster(t, "broker 1,2\ndir 1 /d1\ndir 2 /d1 other=100\nt-0 1 leader=1 isr=1 dirs=/d1 size=10\nhidden payroll-0 2")
	want.Strays = []plan.Stray{{Partition: plan.PartitionID{Topic: "t"}, Broker: 2, Dir: "/d1", Size: plan.Known[plan.Bytes](90)}}
	if diff := plantest.Diff(want, c); diff != "" || !strings.Contains(notes, "payroll") || !strings.Contains(notes, "t-0 on broker 2") {
		t.Error(diff, notes)
	}
}

func TestReplicasOnAFailedLogDir(t *testing.T) {
	listing := rows("Leader: 1 Replicas: 1,2 Isr: 1,2", "Leader: 1 Replicas: 1,2 Isr: 1", "Leader: 1 Replicas: 1,2 Isr: 1", "Leader: none Replicas: 2 Isr: 2") +
		"Topic: unasked Partition: 0 Leader: 2 Replicas: 2 Isr: 2\n"
	for dir, failed := range map[string][]string{"/d2": {"/d2"}, "": {"/d2", "/d3"}} {
		c, notes := conclude(t, listing, dirs(1, "t-0", "t-1", "t-2")+dirs(2, append(failed, "t-0", "t-1")...))
		for _, p := range c.Partitions {
			lost := p.Topic == "t" && p.Partition >= 2
			if slices.Contains(p.Offline, 2) != lost || lost && p.To().Dir(2) != dir {
				t.Errorf("%v has the offline replicas %v and the dirs %q", p.ID(), p.Offline, p.Dirs)
			}
		}
		if b, _ := c.Broker(2); b.Offline || !strings.Contains(notes, "t-2, t-3 are offline") {
			t.Errorf("offline is %v, with the notes %q", b.Offline, notes)
		}
	}
}

func TestPlacementConstraintsAreKeptWhole(t *testing.T) {
	const constraints = `{"version": 2,"replicas":[{"count":1,"constraints":{"rack":"a=1"}}],"observers":[{"count":1,"constraints":{"rack":"b"}}]}`
	const header = "Topic: t\tPartitionCount: 1\tConfigs: cleanup.policy=compact,confluent.placement.constraints="
	body := "\n" + rows("Leader: 1\tReplicas: 1,2\tIsr: 1\tOffline: \tObservers: 2")
	c, _ := conclude(t, header+constraints+",min.insync.replicas=2"+body)
	want := plan.Topic{MinISR: 2, Cleanup: plan.CleanupCompact, Overrides: map[string]string{"confluent.placement.constraints": constraints}}
	if diff := cmp.Diff(want, c.Topics["t"]) + cmp.Diff([]int32{2}, c.Partitions[0].Observers); diff != "" {
		t.Error(diff)
	}
	if c, _ = conclude(t, header+",min.insync.replicas=2"+body); c.Topics["t"].Overrides != nil {
		t.Errorf("empty constraints give %v", c.Topics["t"].Overrides)
	}
	_, err := merge(header + constraints[:40] + body)
	wantError(t, err, plan.ErrInvalid, "line 1", "cut short")
}
