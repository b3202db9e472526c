package autopilot

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"
)

// Hours is a time window that recurs. Its text form is "22:00-06:00", with days
// before it and a time zone after it if wanted: "Mon-Fri,Sun 22:00-06:00 Europe/Berlin".
type Hours struct {
	// Days are those on which the window opens. Empty means every day.
	Days []time.Weekday
	// From and To are times on the clock, counted from midnight. If To is the
	// earlier, the window closes on the next day.
	From, To time.Duration
	// Zone is the clock's time zone. Nil means UTC.
	Zone *time.Location
}

func (h Hours) validate() error {
	if h.From < 0 || h.From >= day || h.To < 0 || h.To > day || h.From == h.To {
		return errors.New("a window needs two different times between 00:00 and 24:00")
	}
	if h.From%time.Minute != 0 || h.To%time.Minute != 0 {
		return errors.New("a window opens and closes on whole minutes")
	}
	if slices.ContainsFunc(h.Days, func(d time.Weekday) bool { return d < time.Sunday || d > time.Saturday }) {
		return errors.New("a window has a day that is not in the week")
	}
	return nil
}

// MarshalText writes the text form, which is the JSON form too. It fails on a window
// that could not be read back, such as one whose zone is not in the IANA database.
func (h Hours) MarshalText() ([]byte, error) {
	var days []string
	for _, d := range h.Days {
		days = append(days, d.String()[:3])
	}
	text := fmt.Sprintf("%s %s-%s", strings.Join(days, ","), formatClock(h.From), formatClock(h.To))
	if h.Zone != nil {
		text += " " + h.Zone.String()
	}
	out := []byte(strings.TrimSpace(text))
	var back Hours
	if err := back.UnmarshalText(out); err != nil {
		return nil, err
	}
	if back.From != h.From || back.To != h.To {
		return nil, h.validate()
	}
	return out, nil
}

func formatClock(d time.Duration) string {
	return fmt.Sprintf("%02d:%02d", d/time.Hour, d%time.Hour/time.Minute)
}

// UnmarshalText reads the text form. [Settings.Validate] refuses a window that is empty.
func (h *Hours) UnmarshalText(text []byte) (err error) {
	*h = Hours{}
	words := strings.Fields(string(text))
	at := slices.IndexFunc(words, func(w string) bool { return strings.Contains(w, ":") })
	if at < 0 || at > 1 || len(words) > at+2 {
		return fmt.Errorf(`%q is no time window; write it as "22:00-06:00" or "Mon-Fri 22:00-06:00 Europe/Berlin"`, text)
	}
	from, to, _ := strings.Cut(words[at], "-")
	var fromErr, toErr error
	h.From, fromErr = parseClock(from)
	h.To, toErr = parseClock(to)
	if err = cmp.Or(fromErr, toErr); err == nil && at == 1 {
		h.Days, err = parseDays(words[0])
	}
	if err == nil && len(words) > at+1 {
		h.Zone, err = time.LoadLocation(words[at+1])
	}
	return err
}

func parseClock(text string) (time.Duration, error) {
	if text == "24:00" {
		return day, nil
	}
	t, err := time.Parse("15:04", text)
	if err != nil {
		return 0, fmt.Errorf("%q is no time of day, such as 22:00", text)
	}
	return time.Duration(t.Hour())*time.Hour + time.Duration(t.Minute())*time.Minute, nil
}

func parseDays(text string) (days []time.Weekday, err error) {
	names := []string{"sun", "mon", "tue", "wed", "thu", "fri", "sat"}
	for item := range strings.SplitSeq(text, ",") {
		from, to, isRange := strings.Cut(strings.ToLower(item), "-")
		if !isRange {
			to = from
		}
		first, last := slices.Index(names, from), slices.Index(names, to)
		if first < 0 || last < 0 {
			return nil, fmt.Errorf("%q is no day or range of days, such as Sat or Mon-Fri", item)
		}
		for i := range (last-first+7)%7 + 1 {
			days = append(days, time.Weekday((first+i)%7))
		}
	}
	return days, nil
}

// next returns when the window that is open now, or else the next one, opens and closes.
func (h Hours) next(now time.Time) (opens, closes time.Time) {
	local := now.In(cmp.Or(h.Zone, time.UTC))
	on := func(days int, clock time.Duration) time.Time {
		return time.Date(local.Year(), local.Month(), local.Day()+days, 0, 0, int(clock/time.Second), 0, local.Location())
	}
	for days := -1; days <= 7; days++ {
		if opens, closes = on(days, h.From), on(days, h.To); h.To < h.From {
			closes = on(days+1, h.To)
		}
		if closes.After(now) && (len(h.Days) == 0 || slices.Contains(h.Days, on(days, day/2).Weekday())) {
			break
		}
	}
	return opens, closes
}
