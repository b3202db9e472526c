package relief_test

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/kmove/kmove/plan"
	"github.com/kmove/kmove/plan/plantest"
	"github.com/kmove/kmove/plan/relief"
	"github.com/kmove/kmove/throttle"
)

func ids(brokers ...int32) []int32 { return brokers }

func pid(topic string, partition int32) plan.PartitionID {
	return plan.PartitionID{Topic: topic, Partition: partition}
}

func want[T any](t *testing.T, what string, got, want T) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("%s (-want +got):\n%s", what, diff)
	}
}

// brief gives a plan's changes by priority, then its hazards and the causes of its shortfalls.
func brief(p plan.Plan, err error) string {
	if err != nil {
		return err.Error()
	}
	var words []string
	for _, ch := range slices.SortedStableFunc(slices.Values(p.Changes), func(a, b plan.Change) int { return b.Priority - a.Priority }) {
		words = append(words, fmt.Sprint(ch.ID(), ch.To.Replicas)+strings.Join(ch.To.Dirs, ""))
	}
	for _, h := range p.Hazards {
		words = append(words, "!"+string(h.Risk))
	}
	for _, s := range p.Shortfalls {
		words = append(words, "?"+string(s.Cause))
	}
	return strings.Join(words, " ")
}

func TestShiftLeaders(t *testing.T) {
	for name, c := range map[string]struct{ cluster, want string }{
		"to the coolest follower":       {"t-0..1 1,2,3 traffic=100\nu-0 2 traffic=50", "t-0 [3 2 1] ?too-large"},
		"never outside the ISR":         {"t-0..1 1,2,3 isr=1,2 traffic=100\nu-0 2 traffic=0", "t-0 [2 3 1] ?too-large"},
		"never to a dead broker":        {"broker 1,3\nbroker 2 offline\nt-0..1 1,2 traffic=100", "?out-of-sync"},
		"not if it only moves the heat": {"t-0 1,2 traffic=100", "?too-large"},
		"by electing the preferred one": {"t-0..1 2,1 leader=1 traffic=100", "t-0 [2 1]"},
		"not in mid-move":               {"t-0..1 1,2,3 adding=3 removing=2 traffic=100", "?moving"},
		"not where Kafka would refuse":  {"broker 1,2\nbroker 3 cordoned\nt-0..1 1,2,3 traffic=100", "?barred"},
		"not at the average":            {"t-0..1 1..2 rf=2 traffic=100", ""},
		"more to a stronger broker":     {"broker 1\nbroker 2 weight=3\nt-0..3 1,2 traffic=100", "t-0 [2 1] t-1 [2 1] t-2 [2 1] t-3 [2 1]"},
	} {
		want(t, name, brief(relief.ShiftLeaders(plantest.Cluster(t, c.cluster), relief.ShiftOptions{Hot: ids(1)})), c.want)
	}
}

func TestMove(t *testing.T) {
	const three = "a-0 1 size=900 traffic=100\nb-0 1 size=100 traffic=50\nc-0 1 size=400 traffic=100\nd-0 1 size=9000 traffic=250\n"
	for name, c := range map[string]struct {
		cluster string
		opts    relief.MoveOptions
		want    string
	}{
		"most relief per byte first": {"broker 1..2\n" + three, relief.MoveOptions{}, "b-0 [2] c-0 [2] a-0 [2]"},
		"within a budget":            {"broker 1..2\n" + three, relief.MoveOptions{Budget: plan.Budget{Bytes: plan.Known[plan.Bytes](500)}}, "b-0 [2] c-0 [2] ?budget"},
		"no more than asked":         {"broker 1..2\n" + three, relief.MoveOptions{Reduce: 0.1}, "b-0 [2]"},
		"in scope":                   {"broker 1..2\n" + three, relief.MoveOptions{Topics: plan.Scope{Include: []string{"c"}}}, "c-0 [2] ?scope"},
		"under the ceiling":          {"broker 1\nbroker 2 dirs=/d:1000\n" + three, relief.MoveOptions{MaxDiskFill: 0.4}, "b-0 [2] ?disk-full"},
		"into the dirs with room":    {"broker 1\nbroker 2 dirs=/x:1000,/y:450\n" + three, relief.MoveOptions{}, "b-0 [2]/x c-0 [2]/x ?disk-full"},
		"into any dir of one disk":   {"broker 1..2\ndir 2 /x total=9000 volume=v\ndir 2 /y total=9000 volume=v\n" + three, relief.MoveOptions{Reduce: 0.1}, "b-0 [2]"},
		"keeping racks apart":        {"broker 1..3 rack=a,b,b\nt-0..3 1,2 size=1 traffic=1", relief.MoveOptions{}, "?rack"},
		"unless racks are ignored":   {"broker 1..3 rack=a,b,b\nt-0..1 1,2 size=1 traffic=1", relief.MoveOptions{IgnoreRacks: true}, "t-0 [3 2] ?too-large"},
		"keeping the leader":         {"broker 1..3\nt-0..1 1,2 leader=2 size=1 traffic=1\nu-0 1 size=99 traffic=9", relief.MoveOptions{Reduce: 0.01}, "t-0 [2 3]"},
		"listing a risk to writes":   {"broker 1..2\ntopic t min-isr=2\nt-0..1 1 size=1 traffic=1", relief.MoveOptions{}, "t-0 [2] !under-min-isr"},
	} {
		c.opts.Hot = ids(1)
		want(t, name, brief(relief.Move(plantest.Cluster(t, c.cluster), c.opts)), c.want)
	}
}

func TestCut(t *testing.T) {
	size, hour := plan.Known[plan.Bytes](1000), plan.Known(time.Hour)
	offsets := map[plan.PartitionID]plan.Offsets{
		pid("t", 0): {Start: 100, End: 200, Committed: map[string]int64{"slow": 0, "quick": 195}},
		pid("t", 1): {Start: 0, End: 100, Committed: map[string]int64{"slow": 80}},
	}
	for topic, cuts := range map[string][]plan.RetentionCut{
		"":                       {{Topic: "t", To: plan.Retention{Size: size, Time: hour}, Saved: 9000, Unread: []plan.Unread{{Group: "slow", Records: 100}}}},
		"retention=30m tiered":   {{Topic: "t", To: plan.Retention{Size: size}, Saved: 9000, Local: true}},
		"retention-size=500":     {{Topic: "t", To: plan.Retention{Time: hour}, Saved: 6400, Unread: []plan.Unread{{Group: "slow", Records: 64}}}},
		"cleanup=compact":        nil,
		"cleanup=compact,delete": nil,
		"internal":               nil,
	} {
		c := plantest.Cluster(t, "broker 1..2\nt-0..1 1 size=10000 traffic=1\ntopic t "+topic)
		opts := relief.MoveOptions{Hot: ids(1), Cut: plan.Retention{Size: size, Time: hour}, Offsets: offsets}
		p := must(relief.Move(c, opts))
		want(t, "cuts of a topic with "+topic, p.Cuts, cuts)
		if opts.Offsets = nil; cuts != nil && !cuts[0].Local {
			want(t, "bytes", p.Cost().Bytes, 10000-cuts[0].Saved)
			want(t, "without offsets", brief(relief.Move(c, opts)), "t-0 [2] !retention-cut ?hidden")
		}
	}
}

func TestShed(t *testing.T) {
	for name, c := range map[string]struct {
		cluster string
		single  bool
		want    string
	}{
		"down to min ISR":          {"topic t min-isr=3\nt-0 1,2,3,4", false, "t-0 [1 3 4] !fewer-replicas ?risk"},
		"never to one unasked":     {"t-0 1,2,3", false, "t-0 [1 3] !fewer-replicas ?risk"},
		"to one if asked":          {"topic t min-isr=2\nt-0 1,2,3", true, "t-0 [1] !single-replica"},
		"never the leader":         {"t-0 2,3,1 leader=3", true, "t-0 [3 1] !fewer-replicas"},
		"not relying on a laggard": {"t-0 1,2,3,4 isr=1,2,3", true, "?out-of-sync ?out-of-sync"},
		"the laggard itself":       {"t-0 1,2,3 isr=1,2", false, "t-0 [1 2] !fewer-replicas ?risk"},
		"laggards together":        {"t-0 1,2,3,4 isr=1,4", false, "t-0 [1 4] !fewer-replicas"},
		"not an internal topic":    {"__consumer_offsets-0 1,2,3,4", true, "?scope ?scope"},
	} {
		want(t, name, brief(relief.Shed(plantest.Cluster(t, c.cluster), relief.ShedOptions{Hot: ids(2, 3), Single: c.single})), c.want)
	}
}

func TestRestore(t *testing.T) {
	const racks = "broker 1..6 rack=a,b,c\n"
	for name, c := range map[string]struct {
		cluster string
		opts    relief.RestoreOptions
		want    string
	}{
		"in place and in order":    {racks + "t-0 3,1 size=1", relief.RestoreOptions{}, "t-0 [1 2 3]"},
		"in the same rack":         {racks + "t-0 1,3 size=1", relief.RestoreOptions{Barred: ids(2)}, "t-0 [1 3 5]"},
		"on chosen brokers":        {racks + "t-0 1 size=1", relief.RestoreOptions{Onto: ids(4, 5, 6)}, "t-0 [1 5 6]"},
		"elsewhere if it is down":  {"broker 1,3,4\nbroker 2 offline\nt-0 1,3 size=1", relief.RestoreOptions{}, "t-0 [1 3 4]"},
		"elsewhere if it is full":  {"broker 1,3,4\nbroker 2 dirs=/d:10\nt-0 1,3 size=11", relief.RestoreOptions{}, "t-0 [1 3 4]"},
		"as far as it can":         {"broker 1,2\nt-0 1 size=1", relief.RestoreOptions{}, "t-0 [1 2] ?barred"},
		"not what is paid or gone": {racks + "t-0 4,5,6 size=1", relief.RestoreOptions{}, ""},
		"not in mid-move":          {racks + "t-0 1,4,3 adding=4 removing=3 size=1", relief.RestoreOptions{}, "?moving"},
		"not without a leader":     {racks + "t-0 1 leader=none isr=", relief.RestoreOptions{}, "?out-of-sync"},
		"the barest first":         {racks + "t-0 1,2 size=1\nt-1 1 size=1", relief.RestoreOptions{}, "t-1 [1 2 3] t-0 [1 2 3]"},
	} {
		for i := range int32(2) {
			c.opts.Debts = append(c.opts.Debts, plan.Debt{Partition: pid("t", i), Was: plan.Placement{Replicas: ids(1, 2, 3)}})
		}
		want(t, name, brief(relief.Restore(plantest.Cluster(t, c.cluster), c.opts)), c.want)
	}
}

// tally counts the leaders and the replicas that each broker gets.
func tally(lists [][]int32) (leaders, replicas map[int32]int) {
	leaders, replicas = map[int32]int{}, map[int32]int{}
	for _, list := range lists {
		leaders[list[0]]++
		for _, b := range list {
			replicas[b]++
		}
	}
	return leaders, replicas
}

func TestAddPartitions(t *testing.T) {
	c := plantest.Cluster(t, "broker 1..9 rack=a,b,c\nt-0..99 1..6 rf=3\ntopic k cleanup=compact\nk-0 1")
	for share, count := range map[float64]int{0.5: 100, 0.2: 25, 0.6: 150, 0.9: 900, 0.3: 43, 1e-9: 1} {
		s := must(relief.AddPartitions(c, relief.AddOptions{Topic: "t", Onto: ids(7, 8), Share: share})).Growths[0]
		want(t, fmt.Sprint("partitions for a share of ", share), []int{int(s.First), len(s.Replicas)}, []int{100, count})
	}
	for _, w := range []struct {
		onto              []int32
		leaders, replicas map[int32]int
	}{
		{ids(7, 8, 9), map[int32]int{7: 34, 8: 33, 9: 33}, map[int32]int{7: 100, 8: 100, 9: 100}},
		{ids(7, 8), map[int32]int{7: 50, 8: 50}, map[int32]int{7: 100, 8: 100, 6: 50, 9: 50}},
		{ids(4, 7), map[int32]int{4: 50, 7: 50}, map[int32]int{4: 50, 7: 50, 5: 50, 8: 50, 6: 50, 9: 50}},
	} {
		p := must(relief.AddPartitions(c, relief.AddOptions{Topic: "t", Onto: w.onto, Barred: ids(1, 2, 3), Share: 0.5}))
		leaders, replicas := tally(p.Growths[0].Replicas)
		want(t, fmt.Sprint("leaders and replicas onto ", w.onto), []map[int32]int{leaders, replicas}, []map[int32]int{w.leaders, w.replicas})
	}
	want(t, "compacted", brief(relief.AddPartitions(c, relief.AddOptions{Topic: "k", Share: 0.5})), "!key-remap !compacted-remap")
}

func TestCreateWhereThereIsRoom(t *testing.T) {
	c := plantest.Cluster(t, "broker 1..4 dirs=/d:1000\nt-0 1 size=900\nt-1 2 size=500\nt-2 3 size=100")
	_, replicas := tally(must(relief.Create(c, relief.CreateOptions{Topic: "u", Partitions: 1, Factor: 2})).Creations[0].Replicas)
	want(t, "the emptiest", replicas, map[int32]int{3: 1, 4: 1})
	_, replicas = tally(must(relief.Create(c, relief.CreateOptions{Topic: "u", Partitions: 7, Factor: 1, Size: 200, MaxDiskFill: 0.8})).Creations[0].Replicas)
	want(t, "under the ceiling", replicas, map[int32]int{2: 1, 3: 3, 4: 3})

	p := must(relief.Recreate(c, relief.RecreateOptions{Topic: "t", Partitions: 4, MaxDiskFill: 0.8}))
	_, replicas = tally(p.Creations[0].Replicas)
	want(t, "in the room that the old topic frees", replicas, map[int32]int{1: 1, 2: 1, 3: 1, 4: 1})
	want(t, "without offsets", brief(p, nil), "!data-loss ?hidden")
}

func TestCheckRestart(t *testing.T) {
	c := plantest.Cluster(t, `
		broker 1..3
		broker 4 offline
		topic strict min-isr=2
		topic loose unclean
		strict-0 1,2,3
		strict-1 1,2,3 isr=1,2
		strict-2 2,1,3 isr=2     # loses nothing more
		strict-3 1,2,4           # counts on a dead broker
		strict-4 1,2 isr=1
		loose-0 1,2 isr=1
		loose-1 1,4 isr=1
		loose-2 1,2
		loose-3 2,1 adding=2 removing=1 isr=1
		hidden secret-0 1,2`)
	want(t, "impact", must(relief.CheckRestart(c, relief.RestartOptions{Brokers: ids(1)})), relief.Impact{
		Offline:     []plan.PartitionID{pid("loose", 1), pid("strict", 4)},
		Unclean:     []plan.PartitionID{pid("loose", 0), pid("loose", 3)},
		UnderMinISR: []plan.PartitionID{pid("strict", 1), pid("strict", 3)},
		Hidden:      []plan.PartitionID{pid("secret", 0)},
	})
	want(t, "safe", must(relief.CheckRestart(c, relief.RestartOptions{Brokers: ids(3)})).Safe(), true)
}

func TestElectUnclean(t *testing.T) {
	c := plantest.Cluster(t, "broker 1 offline\nbroker 2\nt-0 1,2 leader=none isr=\nt-1 1 leader=none isr=\nt-2 2,1 isr=2\nu-0 1,2 leader=none isr=")
	p := must(relief.ElectUnclean(c, relief.UncleanOptions{Topics: plan.Scope{Exclude: []string{"u"}}}))
	want(t, "elections", p.Unclean, []plan.PartitionID{pid("t", 0)})
	want(t, "the rest", brief(p, nil), "!unclean-election ?out-of-sync")
}

func TestTopAndCoolPartitions(t *testing.T) {
	c := plantest.Cluster(t, "topic t min-isr=2\nt-0 1,2 size=10 traffic=6\nt-1 2,3 size=30 traffic=1\nt-2 3,2 isr=3 size=0 traffic=1\nu-0 3 size=60 traffic=0")
	want(t, "by traffic", must(relief.Top(c, relief.TopOptions{Limit: 1})), relief.Ranking{
		Topics:     []relief.Ranked[string]{{"t", 8, 1}},
		Partitions: []relief.Ranked[plan.PartitionID]{{pid("t", 0), 6, 0.75}},
		Brokers:    []relief.Ranked[int32]{{1, 18, 18.0 / 32}},
	})
	bytes := must(relief.Top(c, relief.TopOptions{By: plan.ByBytes}))
	want(t, "topics by size", bytes.Topics, []relief.Ranked[string]{{"u", 60, 0.6}, {"t", 40, 0.4}})
	want(t, "the fullest broker", bytes.Brokers[0], relief.Ranked[int32]{3, 90, 90.0 / 140})
	want(t, "cool by traffic", must(relief.CoolPartitions(c, relief.CoolOptions{Topic: "t"})), ids(1))
	want(t, "cool by name", must(relief.CoolPartitions(c, relief.CoolOptions{Topic: "t", Hot: ids(2)})), ids(0))
}

func TestRelieveTakesTheMildestMeasureThatIsEnough(t *testing.T) {
	all := []plan.Risk{plan.RiskSingleReplica, plan.RiskKeyRemap, plan.RiskRetentionCut, plan.RiskDataLoss}
	none := plan.Budget{Bytes: plan.Known[plan.Bytes](0)}
	const following = "broker 1..5\nt-0..1 2,3,1 size=100 traffic=100\nt-2..3 3,2,1 size=100 traffic=100"
	const alone = "broker 1..2\nt-0..1 1 size=100 traffic=100"
	for name, c := range map[string]struct {
		cluster string
		opts    relief.Options
		want    string
	}{
		"leaders":             {"t-0..1 1,2 traffic=100", relief.Options{Accept: all}, "t-0 [2 1]"},
		"moves":               {following, relief.Options{Accept: all, Reduce: 0.5}, "t-0 [2 4 3] t-1 [2 5 3]"},
		"nothing unaccepted":  {following, relief.Options{Budget: none, Reduce: 0.5}, "?budget ?risk"},
		"shedding":            {following, relief.Options{Accept: all, Budget: none, Reduce: 0.5}, "t-0 [2 3] t-1 [2 3] !fewer-replicas"},
		"growth":              {alone, relief.Options{Accept: all, Budget: none}, "!key-remap"},
		"not of a compacted":  {alone + "\ntopic t cleanup=compact", relief.Options{Accept: all, Budget: none}, "?budget"},
		"not stopping writes": {alone + "\ntopic t min-isr=2", relief.Options{}, "?risk ?risk"},
		"a single replica":    {"t-0 2,1 traffic=100", relief.Options{Accept: all[:1], Budget: none, Reduce: 1}, "t-0 [2] !single-replica"},
		"no needless cut":     {alone, relief.Options{Accept: all, Cut: plan.Retention{Size: plan.Known[plan.Bytes](10)}}, "t-0 [2]"},
		"a cut": {alone + "\ntopic t tiered", relief.Options{
			Accept: all[2:], Cut: plan.Retention{Size: plan.Known[plan.Bytes](10)}, Budget: plan.Budget{Bytes: plan.Known[plan.Bytes](50)},
		}, "t-0 [2] !retention-cut"},
	} {
		c.opts.Hot = ids(1)
		o, err := relief.Relieve(plantest.Cluster(t, c.cluster), c.opts)
		want(t, name, brief(o.Plan, err), c.want)
	}
}

func TestFirstRelief(t *testing.T) {
	c := plantest.Cluster(t, "broker 1..2\nt-0..1 1 size=600 traffic=10")
	for rate, first := range map[throttle.Rate]plan.Optional[time.Duration]{0: {}, 10: {}, 20: plan.Known(time.Minute)} {
		o := must(relief.Relieve(c, relief.Options{Hot: ids(1), Rate: rate}))
		want(t, fmt.Sprint("at ", rate), o.FirstRelief, first)
		want(t, "loads", o.Loads, []relief.LoadChange{{1, 40, 20}, {2, 0, 20}})
	}
}

func failure[T any](_ T, err error) error { return err }

func TestBadRequestsAreExplained(t *testing.T) {
	c := plantest.Cluster(t, "broker 1..3 dirs=/d:100\nbroker 4 offline\nbroker 5 cordoned\ntopic i internal\ni-0 1 size=1 traffic=1\nt-0..1 1,2 size=1 traffic=1\nshed-0 1 size=0 traffic=0\nshed-1 1,2 size=0 traffic=0")
	bare, unsized := plantest.Cluster(t, "t-0 1,2"), plantest.Cluster(t, "broker 1..2\nt-0..1 1 traffic=1")
	for words, c := range map[string]struct{ class, err error }{
		"no hot broker":       {plan.ErrInvalid, failure(relief.Relieve(c, relief.Options{}))},
		"broker 9: not found": {plan.ErrNotFound, failure(relief.Relieve(c, relief.Options{Hot: ids(9)}))},
		"named twice":         {plan.ErrInvalid, failure(relief.Shed(c, relief.ShedOptions{Hot: ids(1, 1)}))},
		"named both":          {plan.ErrInvalid, failure(relief.Move(c, relief.MoveOptions{Hot: ids(1), Onto: ids(1)}))},
		"broker 4: imposs":    {plan.ErrImpossible, failure(relief.Relieve(c, relief.Options{Hot: ids(1), Onto: ids(4)}))},
		"broker 5: imposs":    {plan.ErrImpossible, failure(relief.AddPartitions(c, relief.AddOptions{Topic: "t", Onto: ids(5), Share: 0.5}))},
		"share of NaN":        {plan.ErrInvalid, failure(relief.Relieve(c, relief.Options{Hot: ids(1), Reduce: math.NaN()}))},
		`"all" is no risk`:    {plan.ErrInvalid, failure(relief.Relieve(c, relief.Options{Hot: ids(1), Accept: []plan.Risk{"all"}}))},
		"disk ceiling 85":     {plan.ErrInvalid, failure(relief.Restore(c, relief.RestoreOptions{MaxDiskFill: 85}))},
		"has no rack":         {plan.ErrMissingData, failure(relief.Relieve(plantest.Cluster(t, "broker 1 rack=a\nbroker 2"), relief.Options{Hot: ids(1)}))},
		"traffic is unknown":  {plan.ErrMissingData, failure(relief.Relieve(bare, relief.Options{Hot: ids(1)}))},
		"sample the traffic":  {plan.ErrMissingData, failure(relief.Top(bare, relief.TopOptions{}))},
		"size is unknown":     {plan.ErrMissingData, failure(relief.Relieve(unsized, relief.Options{Hot: ids(1)}))},
		"cannot rank":         {plan.ErrInvalid, failure(relief.Top(c, relief.TopOptions{By: plan.ByCount}))},
		"share of 1":          {plan.ErrInvalid, failure(relief.AddPartitions(c, relief.AddOptions{Topic: "t", Share: 1}))},
		"at a time":           {plan.ErrInvalid, failure(relief.AddPartitions(c, relief.AddOptions{Topic: "t", Share: 1 - 1e-15}))},
		"no such topic":       {plan.ErrNotFound, failure(relief.AddPartitions(c, relief.AddOptions{Topic: "x", Share: 0.5}))},
		"it is internal":      {plan.ErrImpossible, failure(relief.AddPartitions(c, relief.AddOptions{Topic: "i", Share: 0.5}))},
		"restore it first":    {plan.ErrImpossible, failure(relief.AddPartitions(c, relief.AddOptions{Topic: "shed", Share: 0.5}))},
		"move them instead":   {plan.ErrImpossible, failure(relief.Recreate(c, relief.RecreateOptions{Topic: "i"}))},
		"exists already":      {plan.ErrInvalid, failure(relief.Create(c, relief.CreateOptions{Topic: "t", Partitions: 1, Factor: 1}))},
		"letters, digits":     {plan.ErrInvalid, failure(relief.Create(c, relief.CreateOptions{Topic: "a b", Partitions: 1, Factor: 1}))},
		"only 3 brokers":      {plan.ErrImpossible, failure(relief.Create(c, relief.CreateOptions{Topic: "u", Partitions: 1, Factor: 4}))},
		"has room":            {plan.ErrImpossible, failure(relief.Create(c, relief.CreateOptions{Topic: "u", Partitions: 1, Factor: 1, Size: 101}))},
		"no broker to check":  {plan.ErrInvalid, failure(relief.CheckRestart(c, relief.RestartOptions{}))},
	} {
		if !errors.Is(c.err, c.class) || !strings.Contains(c.err.Error(), words) {
			t.Errorf("error = %v, want %v saying %q", c.err, c.class, words)
		}
	}
}
