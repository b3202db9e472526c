package reassign_test

import (
	"bytes"
	"encoding/json"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/kmove/kmove/plan"
	"github.com/kmove/kmove/plan/format"
	"github.com/kmove/kmove/reassign"
	"github.com/kmove/kmove/reassign/reassigntest"
	"github.com/kmove/kmove/throttle"
)

// The files in testdata/v1 were written by the first release. Every later one
// must open them as they are: add files for a new version, and never edit these.
func fixture(t *testing.T, name string) []byte {
	t.Helper()
	text, err := os.ReadFile(filepath.Join("testdata", "v1", name))
	if err != nil {
		t.Fatal(err)
	}
	return text
}

func fixtureJournal(t *testing.T, name string) reassign.Journal {
	t.Helper()
	path := filepath.Join(t.TempDir(), filepath.Base(name))
	if err := os.WriteFile(path, fixture(t, name), 0o600); err != nil {
		t.Fatal(err)
	}
	return reassign.FileJournal(path)
}

// fixtureWorld is the cluster as the run in the running fixtures left it.
func fixtureWorld(t *testing.T, j reassign.Journal) *world {
	t.Helper()
	w := &world{t: t, cfg: reassign.Config{Journal: j}}
	c, err := format.ReadCluster(bytes.NewReader(fixture(t, "cluster.json")))
	w.must(err)
	w.Cluster, err = reassigntest.New(c, reassigntest.Options{})
	w.must(err)
	w.preset(
		reassign.Setting{Broker: 1, Key: throttle.OutRateConfig, Value: tenMiB},
		reassign.Setting{Broker: 2, Key: throttle.OutRateConfig, Value: "888"},
		reassign.Setting{Broker: 3, Key: throttle.InRateConfig, Value: "5242880"},
	)
	return w
}

func finishFixtureRun(t *testing.T, j reassign.Journal) {
	t.Helper()
	w := fixtureWorld(t, j)
	s, err := w.runner().Resume(t.Context())
	w.wantErr(err, reassign.ErrIncomplete, "frail-0")
	w.wantAt("big-0 3,2\nsmall-0 4,2 dirs=/b,/b\nshed-0 1,2\nlogs-0 3,4\nlogs-1 4,3")
	w.found = []reassign.Setting{
		{Broker: 1, Key: throttle.OutRateConfig, Value: "777"},
		{Broker: 2, Key: throttle.OutRateConfig, Value: "888"},
		{Topic: "big", Key: "retention.bytes", Value: "99000000000"},
		{Topic: "logs", Key: "segment.ms", Value: "60000"},
	}
	w.wantClean()
	if s.Done != 4 || len(s.Debts) != 1 || !slices.Equal(s.Debts[0].Was.Replicas, []int32{1, 2, 3}) || len(s.Conflicts) != 1 || s.Throttle.For(3).In != 5*throttle.MiBps {
		t.Errorf("status = %+v", s)
	}
}

func TestFirstReleasesFileJournalResumes(t *testing.T) {
	finishFixtureRun(t, fixtureJournal(t, "running.journal"))
}

func TestFirstReleasesTopicJournalResumes(t *testing.T) {
	b := startJournalBroker(t)
	if _, err := b.admin.CreateTopic(t.Context(), 1, 1, map[string]*string{"cleanup.policy": new("compact")}, "journal"); err != nil {
		t.Fatal(err)
	}
	for line := range bytes.Lines(fixture(t, "running.topic.jsonl")) {
		var stored struct {
			Key, Value string
			Headers    map[string]string
		}
		if err := json.Unmarshal(line, &stored); err != nil {
			t.Fatal(err)
		}
		r := &kgo.Record{Topic: "journal", Key: []byte(stored.Key), Value: []byte(stored.Value)}
		for key, value := range stored.Headers {
			r.Headers = append(r.Headers, kgo.RecordHeader{Key: key, Value: []byte(value)})
		}
		if err := b.client.ProduceSync(t.Context(), r).FirstErr(); err != nil {
			t.Fatal(err)
		}
	}
	finishFixtureRun(t, b.journal("journal"))
}

func TestFirstReleasesEndedJournalsOpen(t *testing.T) {
	for name, want := range map[string][]string{
		"finished.journal": {
			"big-0: [3 2] -> [1 2], 1 into /a, 9 GiB (rollback)", "shed-0: [1 2] -> [1 2 3], 3 into /a, 1 MiB (rollback)",
			"small-0: [4 2] -> [2 1], 2 into /a, 1 into /a, 20 MiB (rollback)",
		},
		"cancelled.journal": {"queued-0: [2 1] -> [1 2] (rollback)"},
	} {
		w := fixtureWorld(t, fixtureJournal(t, name))
		run, err := reassign.ReadJournal(t.Context(), w.cfg.Journal)
		w.must(err)
		var got []string
		for _, c := range run.Rollback.Changes {
			got = append(got, c.String())
		}
		if diff := cmp.Diff(want, got); diff != "" || !run.Ended || run.Cancelled != (len(want) == 1) || len(run.Owed)+len(run.Debts) > 0 {
			t.Errorf("%s: %+v\n%s", name, run, diff)
		}
		s, err := w.runner().Poll(t.Context(), run.Plan)
		if w.must(err); slices.Equal(s.Remaining, []plan.PartitionID{pid("frail", 0)}) == run.Cancelled {
			t.Errorf("%s: remaining = %v", name, s.Remaining)
		}
	}
}

// The journal in testdata/v2 is of a run whose plan was replaced, and which was then paused.
func TestSecondVersionsJournalResumes(t *testing.T) {
	w, first, _ := halfway(t)
	w.applyFor(10*time.Minute, first)
	w.cfg = reassign.Config{Journal: fixtureJournal(t, filepath.Join("..", "v2", "replaced.journal"))}
	x := w.runner()
	s, err := x.ResumeStep(t.Context())
	if w.must(err); s.Held != "paused" || s.RunID != "1-20300101T000000Z" {
		t.Errorf("status = %+v", s)
	}
	x.Continue()
	_, err = x.Resume(t.Context())
	w.must(err)
	w.wantAt(afterReplacement)
	w.wantClean()
}
