package load

import (
	"testing"
	"time"

	"github.com/kmove/kmove/plan"
)

func TestASkipForwardsIsNotReading(t *testing.T) {
	l := &Log{Seen: true, First: Span{End: 1e9}, Last: Span{End: 1e9, At: 8 * time.Second}}
	var r Reader
	for i, offset := range []int64{0, 100, 200, 300, 5e6, 5e6 + 100, 5e6 + 200, 5e6 + 300, 5e6 + 400} {
		r.Saw(offset, time.Duration(i)*time.Second)
	}
	if rate, pace := r.rate(l, Group{}); rate != 100 || pace != Behind {
		t.Errorf("got %v a second at pace %d, want 100", rate, pace)
	}
}

func TestEgressOfAGroupThatIsFarBehind(t *testing.T) {
	for name, tc := range map[string]struct {
		compacted bool
		group     Group
		perSecond int64
		want      plan.Optional[float64]
	}{
		"reading":                        {group: Group{CommitsOften: true}, perSecond: 500, want: plan.Known(500e3)},
		"reading a compacted log":        {compacted: true, group: Group{CommitsOften: true}, perSecond: 500},
		"committing on no partition":     {},
		"committing on other partitions": {group: Group{CommitsOften: true}, want: plan.Known(0.0)},
	} {
		l := sampled(Log{Compacted: tc.compacted, First: Span{End: 1e6}, Last: Span{End: 1e6 + 1000}},
			func(second int) plan.Bytes { return plan.Bytes(1e9 + second*100e3) })
		var r Reader
		for second := range int64(11) {
			r.Saw(second*tc.perSecond, time.Duration(second)*time.Second)
		}
		var readers Readers
		if readers.Add(&r, tc.group, l, nil); readers.Egress(l, false) != tc.want {
			t.Errorf("%s: the egress is %v, want %v", name, readers.Egress(l, false), tc.want)
		}
	}
}
