package format_test

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"testing"
	"testing/iotest"
	"unicode/utf8"

	"github.com/google/go-cmp/cmp"

	"github.com/kmove/kmove/plan"
	"github.com/kmove/kmove/plan/format"
	"github.com/kmove/kmove/plan/plantest"
)

// fuzzFiles checks that any input is either refused with a classed error, or
// means the same however it arrives and survives being written again.
func fuzzFiles(f *testing.F, seeds ...string) {
	for _, name := range seeds {
		f.Add(sample(f, name))
	}
	f.Fuzz(func(t *testing.T, text string) {
		file, err := format.Read(strings.NewReader(text))
		slow, slowErr := format.Read(iotest.OneByteReader(strings.NewReader(text)))
		if (err == nil) != (slowErr == nil) {
			t.Fatalf("at once: %v; by the byte: %v", err, slowErr)
		}
		if err != nil {
			wantClassed(t, err)
			return
		}
		m := meaningOf(t, file)
		if diff := cmp.Diff(m, meaningOf(t, slow)); diff != "" {
			t.Fatal(diff)
		}
		var snapshot, moves bytes.Buffer
		if err := errors.Join(format.WriteCluster(&snapshot, m.Cluster), format.WritePlan(&moves, m.Plan)); err != nil {
			t.Fatal(err)
		}
		c, clusterErr := format.ReadCluster(&snapshot)
		p, planErr := format.ReadPlan(&moves)
		if diff := plantest.Diff(m.Cluster, c) + plantest.Diff(m.Plan, p); diff != "" || clusterErr != nil || planErr != nil {
			t.Fatal(diff, clusterErr, planErr)
		}
	})
}

func FuzzSnapshotAndPlan(f *testing.F) {
	fuzzFiles(f, "v1/snapshot.json", "v1/plan.json", "v2/snapshot.json", "v2/plan.json")
}
func FuzzReassignment(f *testing.F) { fuzzFiles(f, "reassignment.json", "topics.json", "generate.txt") }
func FuzzDescribe(f *testing.F)     { fuzzFiles(f, "describe.txt") }
func FuzzLogDirs(f *testing.F)      { fuzzFiles(f, "log-dirs.txt") }
func FuzzKcat(f *testing.F)         { fuzzFiles(f, "kcat.json") }
func FuzzZooKeeper(f *testing.F)    { fuzzFiles(f, "zookeeper.txt") }

// FuzzSyntax checks against encoding/json that dropping comments and finding the
// end of a document leave the syntax as it is.
func FuzzSyntax(f *testing.F) {
	for _, seed := range []string{`"a\u00e9\ud83d\ude00\n\/"`, `[1,-0.5e+3,{"a":null},true]`, `[1,]`, `01`, `"é`} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, value string) {
		text := `{"partitions":[],"x":` + value + "}"
		_, err := format.ReadCluster(strings.NewReader(text))
		lenient := strings.Contains(value, "//") || strings.ContainsAny(value, "}\u00a0") // a comment, or text after the document
		strict := !utf8.ValidString(value) || strings.Contains(strings.ToLower(value), `\ud`) || len(value) > 300 || errors.Is(err, format.ErrTooLarge) ||
			strings.Contains(fmt.Sprint(err), "comes twice")
		if json.Valid([]byte(value)) && err != nil && !strict || !json.Valid([]byte(text)) && err == nil && !lenient {
			t.Fatalf("valid: %v, error: %v", json.Valid([]byte(value)), err)
		}
		var want string
		if json.Unmarshal([]byte(value), &want) == nil && err == nil {
			if c, err := format.ReadCluster(strings.NewReader(`{"partitions":[],"cluster_id":` + value + "}")); err != nil || c.ID != want {
				t.Fatalf("got %q, %v; want %q", c.ID, err, want)
			}
		}
	})
}

func FuzzRacks(f *testing.F) {
	f.Add("1:a,2:b")
	f.Fuzz(func(t *testing.T, flag string) {
		var racks format.Racks
		if err := racks.UnmarshalText([]byte(flag)); err != nil {
			return
		}
		if c := racks.Apply(plan.Cluster{}); c.Validate() != nil || len(c.Brokers) == 0 || c.Brokers[0].Rack != racks[c.Brokers[0].ID] {
			t.Fatalf("%q gives %+v", flag, c.Brokers)
		}
	})
}

func wantClassed(t *testing.T, err error) {
	t.Helper()
	if !errors.As(err, new(*format.Error)) || !errors.Is(err, plan.ErrInvalid) && !errors.Is(err, format.ErrTooLarge) && !errors.Is(err, format.ErrVersion) {
		t.Fatalf("an error of no class: %v", err)
	}
}
