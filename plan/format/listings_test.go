package format_test

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/kmove/kmove/plan"
	"github.com/kmove/kmove/plan/format"
	"github.com/kmove/kmove/plan/plantest"
)

func merge(texts ...string) (plan.Cluster, error) {
	var files []*format.File
	for _, text := range texts {
		f, err := format.Read(strings.NewReader(text))
		if err != nil {
			return plan.Cluster{}, err
		}
		files = append(files, f)
	}
	return format.Merge(files...)
}

const row = "Topic: t\tPartition: 0\tLeader: 1\tReplicas: 1,2\tIsr: 1"

func TestFilesBecomeClusters(t *testing.T) {
	const described = `
		topic orders id=vbyO7fs4QgeZ64emCyUN8A min-isr=2 cleanup=compact,delete retention=1h
		orders-1 4,2,3 leader=3 isr=3,2 adding=4 removing=3
		orders-2 3,1 leader=none isr=
		orders-0 1,2 leader=1 isr=1,2`
	const sized = described + ` size=1000 dirs=/d1,/d1 future=1:/d2
		broker 1..5
		dir 1 /d1 other=70
		dir 1 /d2
		dir 2,5 /d1
		dir 2 /d2 offline
		hidden my-logs-0 1`
	const t0 = "t-0 1,2 leader=1 isr=1"
	describe, logDirs := sample(t, "describe.txt"), sample(t, "log-dirs.txt")
	for name, tc := range map[string]struct {
		files []string
		want  string
	}{
		"4.x":                 {[]string{describe}, described},
		"2.0":                 {[]string{"Topic:t\tPartitionCount:1\tReplicationFactor:2\tConfigs:\tMarkedForDeletion:true\n\t" + row + "\tMarkedForDeletion: true"}, "topic t\n" + t0},
		"2.x without leader":  {[]string{"Topic: t Partition: 0 Leader: -1 Replicas: 1 Isr:"}, "broker 1 offline\nt-0 1 leader=none isr="},
		"rows without topic":  {[]string{"Topic: t PartitionCount: 1\n Partition: 0 Leader: 1 Replicas: 1, 2 Isr: 1"}, "topic t\n" + t0},
		"unknown columns":     {[]string{row + " Mirror Lag: 2 Witnesses: 3 Link State: ACTIVE"}, t0},
		"prefix and colours":  {[]string{"kafka-1 | " + strings.Replace(row, "Partition", "\x1b[1;31mPartition\x1b[m", 1)}, t0},
		"capitalised topic":   {[]string{"Topic: Orders Partition: 0 Replicas: 1,2 Isr: Adding Replicas: 2 Removing Replicas:"}, "Orders-0 1,2 isr= adding=2"},
		"tiered":              {[]string{"Topic: t PartitionCount: 1 Configs: remote.storage.enable=true,retention.ms=9,local.retention.ms=-2,local.retention.bytes=5\n" + row}, "topic t tiered retention=9ms retention-size=5\n" + t0},
		"internal":            {[]string{"Topic: __consumer_offsets TopicId: AAAAAAAAAAAAAAAAAAAAAA PartitionCount: 1\nPartition: 0 Replicas: 1 Isr: 1"}, "topic __consumer_offsets internal\n__consumer_offsets-0 1 isr=1"},
		"with log dirs":       {[]string{describe, logDirs}, sized},
		"in any order, twice": {[]string{logDirs, describe, logDirs, describe}, sized},
		"in one file":         {[]string{describe + logDirs}, sized},
		"ZooKeeper": {[]string{sample(t, "zookeeper.txt")}, `
			broker 1..3
			broker 4 rack=b
			topic orders id=vbyO7fs4QgeZ64emCyUN8A
			orders-0 1,2 leader=2 isr=2
			orders-1 4,2,3 adding=4 removing=3`},
		"ZooKeeper in two files": {[]string{
			"$ zookeeper-shell zk get /brokers/topics/t/partitions/0/state\n" + `{"leader":1,"isr":[1]}`,
			"get /brokers/topics/t\n" + `{"version":1,"partitions":{"0":[1,2]}}`,
		}, "topic t\n" + t0},
		"the current document": {[]string{sample(t, "generate.txt")}, "orders-0 1,2\norders-1 2,1"},
		"Kafka's union":        {[]string{entries(`{"topic":"t","partition":0,"replicas":[3,2,1],"adding":[3],"removing":[1]}`)}, "t-0 3,2,1 adding=3 removing=1"},
		"a move by hand":       {[]string{entries(`{"topic":"t","partition":0,"replicas":[1,2],"adding":[3],"removing":[1]}`)}, "t-0 1,2,3 adding=3 removing=1"},
		"unknown keys":         {[]string{`{"topics":{"a":[1]},"job":{"x":[null,-1.5e3,true]},"partitions":[{"x":{},"topic":"t","partition":0,"replicas":[1],"isr":null}]}`}, "t-0 1"},
		"a broker added":       {[]string{row, `{"brokers":[{"id":7,"rack":"c"}],"partitions":[]}`}, "broker 1,2\nbroker 7 rack=c\n" + t0},
		"a broker lost":        {[]string{row, `{"brokers":[{"id":1}],"partitions":[{"topic":"u","partition":0,"replicas":[2]}]}`}, "broker 1\nu-0 2\n" + t0},
	} {
		got, err := merge(tc.files...)
		if diff := plantest.Diff(plantest.Cluster(t, tc.want), got); err != nil || diff != "" {
			t.Errorf("%s: %v\n%s", name, err, diff)
		}
	}
}

func TestDamagedListingsAreRefused(t *testing.T) {
	describe := sample(t, "describe.txt")
	for text, want := range map[string][]string{
		describe[:strings.LastIndex(describe, "\tTopic")]:    {"line 3", "3 partitions, and 2 are listed"},
		describe[:strings.Index(describe, "\tRemoving")]:     {"line 5", "Removing Replicas"},
		"Topic: t\tPartition: 0\tLeader: 1\tReplicas: 1":     {"line 1", `"Isr"`},
		"Topic: t Partition: 0 Replicas: 1 2 Isr: 1":         {"t-0", `"1 2"`},
		"Topic: t Partition: 0 Replicas: 1, Isr: 1":          {"t-0", "Replicas"},
		"Topic: t Partition: 0 Leader: x Replicas: 1 Isr: 1": {"t-0", "Leader"},
		row + "\n" + row: {"line 2", "t-0", "twice"},
		strings.Replace(describe, "vby", "v\xbd", 1): {"line 3", "no topic id"},
		row + " " + row: {"line of its own"},
		row + "\n\tAdding Replicas: 2\tRemoving Replicas: 1": {"line 2"},
		row + "\nTopic: t":                                                      {"line 2", "cut short"},
		row + "\n" + entries(""):                                                {"line 2", "file of its own"},
		`{"version":1,"partitions":{"0":[1]}}`:                                  {"get /brokers/topics"},
		`{"leader":1,"isr":[1]}`:                                                {"get /brokers/topics"},
		"get /brokers/topics/t":                                                 {"line 1", "no JSON document follows"},
		"get /brokers/topics/t\nget /brokers/topics/u\n{}":                      {"line 1", "no JSON document follows"},
		"get /brokers/topics/t\n" + `{"partitions":{"x":[1]}}`:                  {"line 2", `"x"`},
		"get /brokers/topics/t/partitions/0/state\n" + `{"leader":1,"isr":[1]}`: {"t-0", "without its replicas"},
		strings.Replace(sample(t, "log-dirs.txt"), "orders-0", "orders", 1):     {"line 3", `"orders"`},
		sample(t, "log-dirs.txt"):                                               {"order of replicas"},
		sample(t, "topics.json"):                                                {"topics-to-move"},
		sample(t, "v1/plan.json"):                                               {"this is a plan"},
	} {
		_, err := merge(text)
		wantError(t, err, plan.ErrInvalid, want...)
	}
}

func TestFilesThatDisagreeDoNotMerge(t *testing.T) {
	snapshot := sample(t, "v1/snapshot.json")
	for old, edited := range map[string]string{
		`"MkU3`: `"x`, `"rack":"c"`: `"rack":"d"`, `"offline":true,"cordoned":true,"weight"`: `"weight"`, `2.5`: `3`, `2000000000000`: `7`,
		`"min_isr":2`: `"min_isr":1`, `"q1"`: `"q2"`, `"segment.ms":"1"`: `"segment.ms":"2"`, `"replicas":[4]`: `"replicas":[3]`,
		`"leader":2`: `"leader":1`, `"isr":[2]`: `"isr":[1,2]`, `"size_bytes":0`: `"size_bytes":1`, `["/d1","any"]`: `["/d2","any"]`,
	} {
		_, err := merge(snapshot, strings.Replace(snapshot, old, edited, 1))
		wantError(t, err, format.ErrConflict)
	}
	describe, logDirs := sample(t, "describe.txt"), sample(t, "log-dirs.txt")
	_, err := merge(describe, strings.NewReplacer(`"broker":1`, `"broker":3`, `"broker":5`, `"broker":1`).Replace(logDirs))
	wantError(t, err, format.ErrConflict, "orders-0", "broker 3")
	_, err = merge(describe, logDirs, strings.Replace(logDirs, "990", "991", 1))
	wantError(t, err, format.ErrConflict, "orders-0", "991")
}

func TestMergingLeavesFilesAsTheyWere(t *testing.T) {
	f := read(t, sample(t, "describe.txt"))
	want := meaningOf(t, read(t, sample(t, "describe.txt")))
	if _, err := format.Merge(f, read(t, sample(t, "log-dirs.txt"))); err != nil {
		t.Fatal(err)
	}
	if diff := cmp.Diff(want, meaningOf(t, f)); diff != "" {
		t.Error(diff)
	}
}

func TestRacksFromJSON(t *testing.T) {
	for _, text := range []string{`{"1":"a,b","2":""}`, `"1:a,2"`} {
		var racks format.Racks
		if err := json.Unmarshal([]byte(text), &racks); err != nil || len(racks) != 2 || !strings.HasPrefix(racks[1], "a") {
			t.Errorf("%s gives %v, %v", text, racks, err)
		}
	}
}

func TestRacksFromAFlag(t *testing.T) {
	var racks format.Racks
	for _, flag := range []string{"1:a, 2:eu:b", "3:c,4:d,1:a", "6, 5:, 2"} {
		if err := racks.UnmarshalText([]byte(flag)); err != nil {
			t.Fatal(err)
		}
	}
	c := plantest.Cluster(t, "broker 1,2,5 rack=x\nt-0 1,3")
	want := plantest.Cluster(t, "broker 1,2,4,5 rack=a,eu:b,d,x\nbroker 3 rack=c offline\nbroker 6\nt-0 1,3")
	if diff := plantest.Diff(want, racks.Apply(c)); diff != "" || c.Brokers[0].Rack != "x" {
		t.Error(diff, c.Brokers)
	}
	for _, flag := range []string{"", "7 8", "a:7", "-7:a", "7:a,", "7:a 8:b", "1:z"} {
		wantError(t, racks.UnmarshalText([]byte(flag)), plan.ErrInvalid)
	}
}
