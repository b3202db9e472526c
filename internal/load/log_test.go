package load

import (
	"testing"
	"time"

	"github.com/kmove/kmove/plan"
)

// sampled returns l after ten seconds in which it had the given sizes, one a second.
func sampled(l Log, size func(second int) plan.Bytes) *Log {
	l.Seen, l.Last.At = true, 10*time.Second
	for second := range 11 {
		if second == 0 || second == 10 || l.SizedOften() {
			l.SawSize(size(second), time.Duration(second)*time.Second)
		}
	}
	logs := []Log{l}
	SetTraffic(logs)
	return &logs[0]
}

// Each log takes 1,000 records of 1,000 bytes a second.
func TestTrafficOfALogThatIsTrimmed(t *testing.T) {
	for name, tc := range map[string]struct {
		start, newStart int64
		size            func(second int) plan.Bytes
	}{
		"by DeleteRecords, which frees nothing": {38_000, 48_000, func(s int) plan.Bytes { return plan.Bytes(40+s) * 1e6 }},
		"by DeleteRecords and then a segment":   {38_000, 48_000, func(s int) plan.Bytes { return plan.Bytes(40+s-s/6*35) * 1e6 }},
		"by retention for the first time":       {0, 20_000, func(s int) plan.Bytes { return plan.Bytes(40+s-s/6*20) * 1e6 }},
		"by retention again and again":          {30_000, 39_000, func(s int) plan.Bytes { return plan.Bytes(10+s%3) * 1e6 }},
	} {
		l := sampled(Log{First: Span{Start: tc.start, End: 40_000}, Last: Span{Start: tc.newStart, End: 50_000}}, tc.size)
		if l.Traffic != plan.Known(1e6) {
			t.Errorf("%s: the traffic is %v, want 1e6", name, l.Traffic)
		}
	}
}
