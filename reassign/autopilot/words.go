package autopilot

import (
	"cmp"
	"fmt"
	"hash/fnv"
	"math"
	"strconv"
	"strings"
	"time"
)

func plural(n int, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}

// unitFor returns the unit in which people would count d.
func unitFor(d time.Duration) (time.Duration, string) {
	switch {
	case d < 2*time.Minute:
		return time.Second, "second"
	case d < 3*time.Hour:
		return time.Minute, "minute"
	}
	return time.Hour, "hour"
}

// span gives a duration as in "30 minutes".
func span(d time.Duration) string {
	unit, name := unitFor(d)
	return plural(int(d.Round(unit)/unit), name)
}

// partOf gives the progress of a timer as in "12 of 30 minutes".
func partOf(done, whole time.Duration) string {
	unit, _ := unitFor(whole)
	return fmt.Sprintf("%d of %s", max(done, 0)/unit, span(whole))
}

func clock(t time.Time) string { return t.UTC().Format("2006-01-02 15:04:05 UTC") }

func percent(share float64) string { return fmt.Sprintf("%.0f%%", 100*math.Abs(share)) }

// brokerList gives ids as in "broker 3" or "brokers 3, 6".
func brokerList(ids []int32) string {
	texts := make([]string, len(ids))
	for i, id := range ids {
		texts[i] = strconv.Itoa(int(id))
	}
	if len(ids) == 1 {
		return "broker " + texts[0]
	}
	return "brokers " + strings.Join(texts, ", ")
}

// firstOf gives the first of some things, and counts the others.
func firstOf[T any](things []T) string {
	if len(things) == 1 {
		return fmt.Sprint(things[0])
	}
	return fmt.Sprintf("%v (and %d more)", things[0], len(things)-1)
}

// errorText is empty only for a nil error.
func errorText(err error) string {
	if err == nil {
		return ""
	}
	return cmp.Or(err.Error(), "an error without a text")
}

// maxReason bounds a stored text, since an error may list every partition.
const maxReason = 600

func clipped(text string) string {
	if text = strings.ReplaceAll(text, "\n", "; "); len(text) > maxReason {
		return strings.ToValidUTF8(text[:maxReason], "") + "..."
	}
	return text
}

// digest names a situation, so that the state can tell later whether it still holds.
func digest(parts ...any) string {
	h := fnv.New64a()
	fmt.Fprintln(h, parts...)
	return strconv.FormatUint(h.Sum64(), 36)
}
