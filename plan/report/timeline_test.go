package report_test

import (
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/kmove/kmove/plan"
	"github.com/kmove/kmove/plan/report"
)

func drawn(t *testing.T, timeline report.Timeline, want ...string) string {
	t.Helper()
	var page strings.Builder
	if err := timeline.HTML(&page); err != nil {
		t.Fatal(err)
	}
	for _, text := range want {
		if !strings.Contains(page.String(), text) {
			t.Errorf("the page lacks %s", text)
		}
	}
	for _, text := range []string{"NaN", "Inf", "ZgotmplZ", "<script", "<img", "\u202e", "\x1b"} {
		if strings.Contains(page.String(), text) {
			t.Errorf("the page has %q", text)
		}
	}
	return page.String()
}

// holding gives brokers 1, 2 and so on these numbers of replicas.
func holding(replicas ...int) (loads []plan.Load) {
	for i, n := range replicas {
		loads = append(loads, plan.Load{Broker: int32(i + 1), Replicas: n})
	}
	return loads
}

func TestTimelineDrawsEachThingInItsPlace(t *testing.T) {
	const h = time.Hour
	page := drawn(t, report.Timeline{
		Length: 100 * h, Lanes: []string{"heal", "unused"},
		Samples: []report.Sample{
			{At: 0, Loads: holding(4, 4)},
			{At: 25 * h, Loads: holding(4, 4), Down: []int32{1}},
			{At: 50 * h, Loads: holding(0, 6, 2), Down: []int32{1}, Copied: 3 * plan.GiB},
			{At: 75 * h, Loads: holding(0, 6, 2), Copied: 3 * plan.GiB},
		},
		Marks: []report.Mark{
			{At: 40 * h, Until: 50 * h, Lane: "heal", Tone: report.ToneWork, Label: "start", Text: "healing"},
			{At: h, Label: "rest", Text: "all is well"},
		},
	},
		// The box is 2000 wide and 200 high, and its top stands for 8 replicas.
		`<span>8</span><span>4</span>`,
		`<title>broker 1</title><path d="M0 100H500M1500 200H2000"/><path class="down" d="M500 100H1000V200H1500"/>`,
		`<title>broker 2</title><path d="M0 100H1000V50H2000"/>`,
		`<title>broker 3</title><path d="M1000 150H2000"/>`,
		`<span>4 GiB</span><span>2 GiB</span>`, `<g><path d="M0 200H1000V50H2000"/>`,
		`style="left:25.0%;width:50.0%" title="broker 1 down from 1d 1h until 3d 3h"`,
		`style="left:40.0%;width:10.0%" title="1d 16h, start: healing" href="#m1"`, `<tr id="m1"><td>1d 16h</td>`,
		`<span style="left:24.0%">1d</span>`,
		// The close-up is from 39 to 51 hours.
		`style="left:8.3%;width:83.3%" title="1d 16h, start: healing"`,
	)
	if strings.Contains(page, "unused") || strings.Contains(page, "Leaders") {
		t.Error("an empty lane or chart is drawn")
	}
}

func TestTimelineKeepsTextAsText(t *testing.T) {
	const text = "\"'></style></title><img src=x><script>\u202e\x1b"
	drawn(t, report.Timeline{
		Title: text, Length: time.Hour, Figures: []report.Figure{{Name: text, Value: text, Note: text}}, Warnings: []string{text}, Lanes: []string{text},
		Samples: []report.Sample{{Loads: []plan.Load{{Broker: 1, Rack: text, Replicas: 1}}}},
		Marks:   []report.Mark{{At: time.Minute, Until: 2 * time.Minute, Lane: text, Tone: report.ToneWork, Label: text, Text: text}},
	}, "&lt;img src=x&gt;", "default-src 'none'")
}

func TestTimelineOfManyBrokersColoursThoseThatFailOrJoin(t *testing.T) {
	timeline := report.Timeline{Length: 30 * 24 * time.Hour}
	for i := range 30 {
		at := time.Duration(i) * 24 * time.Hour
		loads := holding(make([]int, 100+min(i, 1))...)
		loads[0].Replicas = i
		timeline.Samples = append(timeline.Samples, report.Sample{At: at, Loads: loads, Down: []int32{int32(50 + i)}})
		timeline.Marks = append(timeline.Marks, report.Mark{At: at, Until: at + time.Hour, Tone: report.ToneWork})
	}
	drawn(t, timeline, `<g class="b1 c0">`, `<g class="b50 c1">`, `<g class="b101 c3">`, `<g class="b59 c0">`, "brokers down", "18 later close-ups not shown", `id="m29"`)
}

func TestTimelineRefusesWhatItCannotDraw(t *testing.T) {
	drawn(t, report.Timeline{Length: 1})
	for says, timeline := range map[string]report.Timeline{
		"length above zero": {},
		"sample 1":          {Length: 9, Samples: []report.Sample{{At: 2}, {At: 1}}},
		"sample 0":          {Length: 9, Samples: []report.Sample{{At: 10}}},
		"until 1ns":         {Length: 9, Marks: []report.Mark{{At: 2, Until: 1}}},
		`tone "a"`:          {Length: 9, Marks: []report.Mark{{Tone: "a"}}},
		`lane "a"`:          {Length: 9, Marks: []report.Mark{{Lane: "a"}}},
	} {
		var page strings.Builder
		if err := timeline.HTML(&page); !errors.Is(err, plan.ErrInvalid) || !strings.Contains(err.Error(), says) || page.Len() > 0 {
			t.Errorf("got %v and %d bytes, want %q and none", err, page.Len(), says)
		}
	}
}
