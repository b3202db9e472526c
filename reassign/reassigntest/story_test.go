package reassigntest_test

import (
	"errors"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/kmove/kmove/plan"
	"github.com/kmove/kmove/plan/plantest"
	"github.com/kmove/kmove/reassign/reassigntest"
)

func storyCluster(t *testing.T) *reassigntest.Cluster {
	t.Helper()
	kafka, err := reassigntest.New(plantest.Cluster(t, `
		broker 1..3 rack=a,b,c dirs=/d:1TiB weight=2
		clicks-0..49 1..3 rf=2 size=1000 traffic=10
		orders-0 1,2 size=1000 traffic=10`), reassigntest.Options{})
	if err != nil {
		t.Fatal(err)
	}
	return kafka
}

// The fixture must never be edited.
func TestAStoryOfVersion1IsReadAndPlayed(t *testing.T) {
	text, err := os.ReadFile("testdata/v1/story.json")
	if err != nil {
		t.Fatal(err)
	}
	want := reassigntest.Story{Seed: 1, Noise: 0.3, Events: []reassigntest.Event{
		{At: time.Hour, Stop: []int32{3}},
		{At: 65 * time.Minute, Start: []int32{3}},
		{At: 2 * time.Hour, Join: []reassigntest.Joiner{{ID: 7, Rack: "a"}}},
		{At: 48 * time.Hour, Scale: reassigntest.Scale{Topics: []string{"clicks"}, By: 4}},
	}}
	for _, form := range []string{string(text), "\ufeff" + strings.ReplaceAll(string(text), "\n", "\r\n")} {
		story, err := reassigntest.ReadStory(strings.NewReader(form))
		if diff := cmp.Diff(want, story); err != nil || diff != "" {
			t.Fatalf("%v (-want +got):\n%s", err, diff)
		}
	}

	kafka := storyCluster(t)
	if err := kafka.Play(want); err != nil {
		t.Fatal(err)
	}
	sizesAt := func(at time.Duration) (sizes []plan.Bytes) {
		kafka.Advance(at - kafka.Elapsed())
		for _, p := range kafka.State().Partitions[:50] {
			sizes = append(sizes, p.Size.Value)
		}
		return sizes
	}
	within := func(sizes []plan.Bytes, least, most plan.Bytes) {
		t.Helper()
		if low, high := slices.Min(sizes), slices.Max(sizes); low < least || high > most || high-low < (most-least)/2 {
			t.Errorf("at %v the sizes run from %d to %d, want about %d to %d", kafka.Elapsed(), low, high, least, most)
		}
	}
	within(sizesAt(59*time.Minute), 1000, 1000)
	first := sizesAt(61 * time.Minute)
	if b, _ := kafka.State().Broker(3); !b.Offline {
		t.Error("broker 3 did not stop")
	}
	if within(first, 700, 1300); !slices.Equal(first, sizesAt(119*time.Minute)) || slices.Equal(first, sizesAt(121*time.Minute)) {
		t.Error("the sizes do not change from hour to hour, and only then")
	}
	within(sizesAt(100*time.Hour), 2800, 5200)
	joined, _ := kafka.State().Broker(7)
	if diff := cmp.Diff(plan.Broker{ID: 7, Rack: "a", Weight: plan.Known(2.0), LogDirs: []plan.LogDir{{Path: "/d", Total: plan.Known(plan.TiB)}}}, joined); diff != "" {
		t.Errorf("the broker that joined (-want +got):\n%s", diff)
	}
	if orders, _ := kafka.State().Partition("orders", 0); orders.Size.Value > 1300 || orders.Traffic.Value > 13 {
		t.Errorf("a topic that was not named has been scaled: %+v", orders)
	}
}

func TestAWrongStoryIsRefusedWithItsPlace(t *testing.T) {
	event := func(text string) string { return `{"kmove_story": 1, "events": [` + text + `]}` }
	for text, want := range map[string]string{
		``:                                   "not JSON",
		`{"seed": 1}`:                        `"kmove_story" is missing`,
		`{"kmove_story": 2, "events": 7}`:    "reads versions from 1 to 1",
		`{"kmove_story": 1} {}`:              "not JSON",
		`{"kmove_story": 1, "noise": 30}`:    "noise is 30",
		`{"kmove_story": 1, "noise": "0.3"}`: `wrong kind of value at "/noise"`,

		event(`{"at": "1h", "kill": [3]}`):                                                 `unknown key "kill" at /events/0/kill`,
		event(`{"at": "1h", "stop": [1], "stop": [2]}`):                                    `duplicate`,
		event(`{"at": "2d", "stop": [3]}`):                                                 `events[0].at is "2d"`,
		event(`{"stop": [3]}`):                                                             `events[0].at is ""`,
		event(`{"at": "-1h", "stop": [3]}`):                                                "before the start",
		event(`{"at": "1h"}`):                                                              "nothing happens in events[0]",
		event(`{"at": "1h", "stop": [null]}`):                                              "lacks the id",
		event(`{"at": "1h", "join": [{"rack": "a"}]}`):                                     "lacks the id",
		event(`{"at": "1h", "scale": {"topics": ["clicks"]}}`):                             "events[0].scale needs",
		event(`{"at": "1h", "scale": {"by": 2}}`):                                          "events[0].scale needs",
		event(`{"at": "1h", "scale": {"topics": ["clix"], "by": 2}}`):                      "clix",
		event(`{"at": "1h", "scale": {"topics": ["*"], "by": 1e30}}`):                      "larger than",
		event(`{"at": "1h", "stop": [9]}`):                                                 "no broker 9 at 1h",
		event(`{"at": "1h", "join": [{"id": 3, "rack": "a"}]}`):                            "in use",
		event(`{"at": "1h", "join": [{"id": 4}]}`):                                         "must have a rack",
		event(`{"at": "2h", "join": [{"id": 4, "rack": "a"}]}, {"at": "1h", "stop": [4]}`): "events[1]: the cluster has no broker 4",
	} {
		story, err := reassigntest.ReadStory(strings.NewReader(text))
		if err == nil {
			err = storyCluster(t).Play(story)
		}
		if !errors.Is(err, plan.ErrInvalid) && !errors.Is(err, plan.ErrNotFound) || !strings.Contains(err.Error(), want) {
			t.Errorf("%s gives %v, want %q", text, err, want)
		}
	}
}

func TestBytesCopiedCountsMovesAndNotCatchingUp(t *testing.T) {
	kafka, orders := storyCluster(t), plan.PartitionID{Topic: "orders"}
	err := errors.Join(kafka.Play(reassigntest.Story{}), kafka.Kill(2))
	kafka.Advance(time.Hour)
	if err = errors.Join(err, kafka.Restart(2), kafka.Reassign(orders, 3, 2)); err != nil {
		t.Fatal(err)
	}
	kafka.Advance(time.Hour)
	kafka.After(time.Minute, func() {})
	if copied, quiet := kafka.BytesCopied(), kafka.Quiet(time.Hour); copied != 1000 || quiet != time.Minute {
		t.Errorf("copied %d, and quiet for %v", copied, quiet)
	}
}
