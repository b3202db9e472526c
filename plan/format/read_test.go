package format_test

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/iotest"
	"unicode/utf16"

	"github.com/google/go-cmp/cmp"

	"github.com/kmove/kmove/plan"
	"github.com/kmove/kmove/plan/format"
)

var samples = map[string]format.Kind{
	"v2/snapshot.json": format.KindSnapshot, "v2/plan.json": format.KindPlan, "v1/snapshot.json": format.KindSnapshot, "v1/plan.json": format.KindPlan, "reassignment.json": format.KindReassignment,
	"topics.json": format.KindTopics, "generate.txt": format.KindToolOutput, "describe.txt": format.KindDescribe,
	"log-dirs.txt": format.KindLogDirs, "zookeeper.txt": format.KindZooKeeper, "kcat.json": format.KindKcat,
}

func sample(tb testing.TB, name string) string {
	tb.Helper()
	text, err := os.ReadFile(filepath.Join("testdata", name))
	if err != nil {
		tb.Fatal(err)
	}
	return string(text)
}

func read(tb testing.TB, text string) *format.File {
	tb.Helper()
	f, err := format.Read(strings.NewReader(text))
	if err != nil {
		tb.Fatalf("%v in:\n%s", err, text)
	}
	return f
}

// meaning is all that can be had from a file.
type meaning struct {
	Kind          format.Kind
	Cluster       plan.Cluster
	Plan          plan.Plan
	Start, Target plan.Assignment
	Topics        []string
}

func meaningOf(tb testing.TB, f *format.File) meaning {
	m := meaning{Kind: f.Kind(), Start: f.Start()}
	if m.Cluster, _ = format.Merge(f); f.Kind() == format.KindLogDirs {
		m.Cluster, _ = format.Merge(f, read(tb, sample(tb, "describe.txt")))
	}
	m.Plan, _ = f.Plan()
	m.Target, _ = f.Target()
	m.Topics, _ = f.Topics()
	return m
}

func wantError(t *testing.T, err, class error, texts ...string) {
	t.Helper()
	if !errors.Is(err, class) {
		t.Errorf("got %v, want %v with %q", err, class, texts)
		return
	}
	for _, text := range texts {
		if !strings.Contains(err.Error(), text) {
			t.Errorf("%q is not in: %v", text, err)
		}
	}
}

func inUTF16(text string, order binary.AppendByteOrder) string {
	var out []byte
	for _, unit := range utf16.Encode([]rune(text)) {
		out = order.AppendUint16(out, unit)
	}
	return string(out)
}

func TestTheWayAFileIsSavedChangesNothing(t *testing.T) {
	for name, kind := range samples {
		clean := sample(t, name)
		want := meaningOf(t, read(t, clean))
		if want.Kind != kind {
			t.Errorf("%s is taken for %s", name, want.Kind)
		}
		for change, text := range map[string]string{
			"none":                 clean,
			"BOM":                  "\ufeff" + clean,
			"UTF-16LE":             inUTF16("\ufeff// 🙂\n"+clean, binary.LittleEndian),
			"UTF-16BE":             inUTF16("\ufeff"+clean, binary.BigEndian),
			"CRLF":                 strings.ReplaceAll(clean, "\n", "\r\n"),
			"CR":                   strings.ReplaceAll(clean, "\n", "\r"),
			"no last break":        strings.TrimSpace(clean),
			"spaces":               strings.ReplaceAll(clean, "\t", " "),
			"wide spaces":          strings.ReplaceAll(clean, "\t", "    "),
			"comments":             "// why\n" + strings.ReplaceAll(clean, "\n", ` // "replicas": [9]`+"\n"),
			"comments as keys":     strings.ReplaceAll(clean, `{"version":1,"partitions"`, `{"_comment":"a","_comment":"b","version":1,"partitions"`),
			"quoted numbers":       strings.NewReplacer("[1,2]", `["1","2"]`, `:0,`, `:"0",`, `: 0,`, `: "0",`, `:1000,`, `:"1000",`).Replace(clean),
			"numbers with a point": strings.ReplaceAll(clean, "[1,2]", "[1.0,2.0]"),
			"no-break spaces":      strings.NewReplacer("rack c has one broker", "rack c has one broker", " ", "\u00a0").Replace(clean),
			"escapes":              strings.ReplaceAll(clean, `"orders"`, `"\u006frders"`),
			"logs":                 `{"level":"WARN","brokers":7}` + "\n$ cat it\n" + clean + "SLF4J: No binding\n",
		} {
			f, err := format.Read(iotest.DataErrReader(iotest.OneByteReader(strings.NewReader(text))))
			if err != nil {
				t.Errorf("%s, %s: %v", name, change, err)
			} else if diff := cmp.Diff(want, meaningOf(t, f)); diff != "" {
				t.Errorf("%s, %s: %s", name, change, diff)
			}
		}
	}
}

func TestAVeryLongLogLineIsPassedOver(t *testing.T) {
	if kind := read(t, strings.Repeat("x", 3<<20)+"\n"+row).Kind(); kind != format.KindDescribe {
		t.Errorf("got %s", kind)
	}
}

func entries(list string) string { return `{"version":1,"partitions":[` + list + `]}` }

func TestMistakesInJSONAreNamed(t *testing.T) {
	const t0 = `{"topic":"t","partition":0,"replicas":[1]}`
	with := func(keys string) string { return entries(`{` + keys + `,"topic":"t","partition":0}`) }
	for _, tc := range []struct {
		text  string
		class error
		want  []string
	}{
		{with(`"replicas":["1,2"]`), plan.ErrInvalid, []string{"line 1, column 41", "t-0", `"1,2"`}},
		{with(`"replicas":[1.5]`), plan.ErrInvalid, []string{"t-0", "1.5"}},
		{with(`"replicas":[-1]`), plan.ErrInvalid, []string{"t-0", "-1"}},
		{with(`"replicas":[4294967297]`), plan.ErrInvalid, []string{"t-0", "4294967297"}},
		{with(`"replicas":[null]`), plan.ErrInvalid, []string{"t-0", "null"}},
		{with(`"replicas":[01]`), plan.ErrInvalid, []string{`"01"`}},
		{with(`"replicas":"1"`), plan.ErrInvalid, []string{"t-0", "a list"}},
		{with(`"replicas":[1],"replicas":[2]`), plan.ErrInvalid, []string{"t-0", "twice"}},
		{with(`"replicas":[1],"size_bytes":-5`), plan.ErrInvalid, []string{"t-0", "size_bytes"}},
		{with(`"replicas":[1],"bytes_in_per_sec":1e999`), plan.ErrInvalid, []string{"t-0", "1e999"}},
		{with(`"replicas":[1],"leader":2`), plan.ErrInvalid, []string{"line 1", "t-0", "leader 2"}},
		{with(`"replicas":[1,2,3],"log_dirs":["any","any"]`), plan.ErrInvalid, []string{"t-0", "3 replicas and 2 log dirs"}},
		{with(`"replicas":[1],"log_dirs":["ANY"]`), plan.ErrInvalid, []string{"t-0", "ANY"}},
		{with(`"replicas":[5],"adding":[2],"in_flight":{"replicas":[2,1]}`), plan.ErrInvalid, []string{"t-0", "in_flight"}},
		{with(`"replica":[1]`), format.ErrNoReplicas, []string{"t-0"}},
		{with(`"replicas":null`), format.ErrNoReplicas, []string{"t-0"}},
		{with(`"replicas":[]`), format.ErrNoReplicas, []string{"t-0"}},
		{with(`"replicas":[4,4,4]`), format.ErrDuplicateReplica, []string{"t-0", "broker 4"}},
		{entries(t0 + ",\n" + t0), format.ErrDuplicatePartition, []string{"line 2, column 1", "t-0"}},
		{entries(`{"topic":"t","replicas":[1]}`), plan.ErrInvalid, []string{`topic "t"`, `"partition" is missing`}},
		{entries("\n" + `{"topic":"né","partition":0,"replicas":[1,]}`), plan.ErrInvalid, []string{"line 2, column 42", "trailing comma"}},
		{entries("\r\n {“topic”:1}"), plan.ErrInvalid, []string{"line 2, column 3", "straight double quotes"}},
		{entries(t0 + t0), plan.ErrInvalid, []string{"a comma"}},
		{entries(`{"topic":"a\qb"}`), plan.ErrInvalid, []string{"escape"}},
		{entries("{\"topic\":\"\xe9\"}"), plan.ErrInvalid, []string{"UTF-8"}},
		{entries(t0) + "," + t0, plan.ErrInvalid, []string{"outside a document"}},
		{entries(t0) + "\n" + entries(t0), format.ErrConflict, []string{"line 2", "line 1"}},
		{entries(t0) + "\n" + `{"version":1,"partitons":[]}`, format.ErrNoPartitions, []string{"line 2"}},
		{"echo '" + entries(t0) + "'\n" + entries(""), plan.ErrInvalid, []string{"line 1", "outside a document"}},
		{"/*\n" + entries(t0) + "\n*/", plan.ErrInvalid, []string{"//"}},
		{"[" + t0 + "]", plan.ErrInvalid, []string{"is a list"}},
		{`{}`, format.ErrNoPartitions, nil},
		{"", plan.ErrInvalid, []string{"holds no"}},
		{"\x1f\x8b\x08", plan.ErrInvalid, []string{"gzip"}},
		{"\xff\xfe{\x00}", plan.ErrInvalid, []string{"UTF-16"}},
		{inUTF16(entries(t0), binary.LittleEndian), plan.ErrInvalid, []string{"byte order mark"}},
		{inUTF16(row, binary.BigEndian), plan.ErrInvalid, []string{"byte order mark"}},
		{"{\u00a0// why\n\u00a0\"cluster_id\": 7,\"partitions\":[]}", plan.ErrInvalid, []string{"line 2, column 16", "cluster_id", "text in double quotes"}},
		{`{"partitions":[],"partitions":[]}`, plan.ErrInvalid, []string{"column 18", "twice"}},
		{`{"partitions":[],"topic_ids":{"t":null}}`, plan.ErrInvalid, []string{"topic_ids", "null"}},
		{with(`"replicas":[1],"future_log_dirs":{"1":null}`), plan.ErrInvalid, []string{"t-0", "future_log_dirs", "null"}},
		{`{"version":1,"partitions":7}`, plan.ErrInvalid, []string{"column 27", "a list"}},
		{`{"partitions":[],"unclean_elections":[{"topic":"t"}]}`, plan.ErrInvalid, []string{"column 39", `unclean_elections[0]: the key "partition" is missing`}},
		{`{"partitions":[],"rules":{"rules":[{"topics":["t"],"pinned":true}]}}`, plan.ErrInvalid, []string{"column 52", `"pinned" is unknown`}},
		{`{"kmove_rules":1}`, format.ErrWrongKind, []string{"rules file"}},
		{`{"version":2,"partitions":[]}`, format.ErrVersion, []string{"2"}},
		{`{"partitions":[7],"kmove":3}`, format.ErrVersion, []string{"newer release"}},
		{`{"brokers":[{"rack":"a"}],"partitions":[]}`, plan.ErrInvalid, []string{`"id"`}},
		{`{"brokers":[{"id":1},{"id":1}],"partitions":[]}`, plan.ErrInvalid, []string{"broker 1"}},
		{`{"topics":[{"topic":"t"},{"topic":"t"}]}`, format.ErrDuplicateTopic, []string{`"t"`}},
		{`{"topics":["t"]}`, plan.ErrInvalid, []string{"an object"}},
	} {
		_, err := format.Read(strings.NewReader(tc.text))
		wantError(t, err, tc.class, tc.want...)
	}
}

func TestFaultsCanBeInspected(t *testing.T) {
	path := filepath.Join(t.TempDir(), "moves.json")
	if err := os.WriteFile(path, []byte(entries(strings.Repeat("\n"+`{"topic":"t","partition":3,"replicas":[4,4]},`, 50)+"{}")), 0o600); err != nil {
		t.Fatal(err)
	}
	file, err := os.Open(path)
	if err != nil {
		t.Fatal(err)
	}
	_, err = format.Read(file)
	if err := file.Close(); err != nil {
		t.Fatal(err)
	}
	var place *format.Error
	var partition *plan.PartitionError
	var broker *plan.BrokerError
	if !errors.As(err, &place) || !errors.As(err, &partition) || !errors.As(err, &broker) ||
		place.File != path || place.Line != 2 || partition.Partition.String() != "t-3" || broker.Broker != 4 || strings.Count(err.Error(), "\n") != 19 {
		t.Errorf("got %v", err)
	}
}

func TestAFileThatIsCutShortGivesNoTarget(t *testing.T) {
	for _, name := range []string{"v1/snapshot.json", "v1/plan.json", "reassignment.json", "generate.txt"} {
		text := strings.TrimSpace(sample(t, name))
		for n := range len(text) {
			if f, err := format.Read(strings.NewReader(text[:n])); err == nil {
				if _, err := f.Target(); err == nil {
					t.Fatalf("this passed for a whole file:\n%s", text[:n])
				}
			}
		}
	}
}

func TestAFailingReaderIsNotTakenForTheEnd(t *testing.T) {
	for name := range samples {
		_, err := format.Read(io.MultiReader(strings.NewReader(sample(t, name)), iotest.ErrReader(errFull)))
		wantError(t, err, errFull)
	}
}

// endless is a file that starts with head and goes on with items without end.
type endless struct {
	head []byte
	item func(i int) string
	n    int
}

func (e *endless) Read(p []byte) (int, error) {
	for ; len(e.head) < len(p); e.n++ {
		e.head = append(e.head, e.item(e.n)...)
	}
	n := copy(p, e.head)
	e.head = e.head[:copy(e.head, e.head[n:])]
	return n, nil
}

func TestEndlessInputIsRefused(t *testing.T) {
	for _, tc := range []struct{ head, item, want string }{
		{`{"x":`, `[{"%d":`, "nesting"},
		{`{"x":"`, `%d`, "string"},
		{`{"brokers":[`, `{"id":%d},`, "10000 brokers"},
		{`{"partitions":[`, `{"topic":"t","partition":%[1]d,"replicas":[%[1]d]},`, "10000 brokers"},
		{`{"partitions":[{"replicas":[`, `%d,`, "replicas"},
		{``, "Topic: t Partition: %[1]d Replicas: %[1]d Isr:\n", "10000 brokers"},
		{"get /brokers/topics/t\n" + `{"partitions":{"0":[`, `%d,`, "replicas"},
	} {
		_, err := format.Read(&endless{head: []byte(tc.head), item: func(i int) string { return fmt.Sprintf(tc.item, i) }})
		wantError(t, err, format.ErrTooLarge, tc.want)
	}
}

func TestAFileOverTheLimitIsNotRead(t *testing.T) {
	file, err := os.Create(filepath.Join(t.TempDir(), "sparse"))
	if err != nil {
		t.Fatal(err)
	}
	if err := file.Truncate(1<<30 + 1); err != nil {
		t.Fatal(err)
	}
	_, err = format.Read(file)
	wantError(t, errors.Join(err, file.Close()), format.ErrTooLarge, "1 GiB")
}

// BenchmarkRefusal shows what it costs to find that a stream is too large.
func BenchmarkRefusal(b *testing.B) {
	blank := strings.Repeat(" ", 1<<16)
	for name, item := range map[string]func(int) string{
		"bytes":      func(int) string { return blank },
		"partitions": func(i int) string { return fmt.Sprintf(`{"topic":"t","partition":%d,"replicas":[1]},`, i) },
	} {
		b.Run(name, func(b *testing.B) {
			b.ReportAllocs()
			for b.Loop() {
				if _, err := format.Read(&endless{head: []byte(`{"partitions":[`), item: item}); !errors.Is(err, format.ErrTooLarge) {
					b.Fatal(err)
				}
			}
		})
	}
}
