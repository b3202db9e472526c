package rules_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/kmove/kmove/internal/rules"
)

func disks(totals ...int64) (dirs []rules.Dir) {
	for i, total := range totals {
		dirs = append(dirs, rules.Dir{Path: "/" + string(rune('a'+i)), Total: total, Sized: true})
	}
	return dirs
}

func TestEveryRefusalCarriesItsReason(t *testing.T) {
	book := rules.New(rules.Cluster{
		Brokers: []rules.Broker{
			{ID: 1, Rack: "a"}, {ID: 2, Rack: "a"}, {ID: 3, Rack: "b", Dirs: disks(1000)},
			{ID: 4, Rack: "b", Offline: true}, {ID: 5, Rack: "b", Cordoned: true}, {ID: 6, Rack: "b"}, {ID: 7, Rack: "b"},
			{ID: 8, Rack: "b", Dirs: disks(100, 100)}, {ID: 9, Rack: "b", RetiredBy: "broker rule 1"},
		},
		Topic: func(string) rules.Topic { return rules.Topic{} },
		Rules: []rules.Rule{{Name: "rule 1", Topics: []string{"tenant"}, Brokers: rules.Selector{IDs: []int32{7}}, Exclusive: true}},
	}, rules.Options{Barred: []int32{6}})
	for id, want := range map[int32]struct {
		cause  rules.Cause
		reason string
	}{
		1:  {rules.CauseBrokers, "holds the partition already"},
		2:  {rules.CauseRack, "in a rack that holds more"},
		3:  {"", "allowed"},
		4:  {rules.CauseOffline, "is offline"},
		5:  {rules.CauseBarred, "is cordoned"},
		6:  {rules.CauseBarred, "is barred"},
		7:  {rules.CauseRule, "kept for other topics by rule 1"},
		8:  {rules.CauseDiskFull, "no disk with room"},
		9:  {rules.CauseRule, "retired by broker rule 1"},
		10: {rules.CauseOffline, "not in the cluster"},
	} {
		if got := book.MayAdd("t", []int32{1}, id, 150); got.Cause != want.cause || !strings.Contains(got.String(), want.reason) {
			t.Errorf("broker %d: got %s (%v), want %v", id, got.Cause, got, want)
		}
	}
	if policy := book.Policy("t"); policy.Placeable(nil, 4).Refused() || !policy.Placeable(nil, 4, 3).Refused() {
		t.Error("four brokers are open, and three if one has the partition in a failed log dir")
	}
}

func TestPackIsEvenWhereItCanBeAndTightWhereItMustBe(t *testing.T) {
	for _, test := range []struct {
		sizes    []int64
		dirs     []string
		stranded []int
	}{
		{[]int64{10, 30, 20}, []string{"/b", "/a", "/b"}, nil},
		{[]int64{50, 50, 40, 30, 30}, []string{"/a", "/a", "/b", "/b", "/b"}, nil},
		{[]int64{150, 10}, []string{"", "/a"}, []int{0}},
	} {
		if dirs, stranded := rules.NewDisks(disks(100, 100), 1).Pack(test.sizes); !slices.Equal(dirs, test.dirs) || !slices.Equal(stranded, test.stranded) {
			t.Errorf("%v: got %q with %v stranded", test.sizes, dirs, stranded)
		}
	}
}
