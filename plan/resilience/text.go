package resilience

import (
	"fmt"
	"strconv"
	"strings"

	"github.com/kmove/kmove/plan"
)

// shown is how many entries of a list a String method names.
const shown = 10

// lines is a text in the making.
type lines []string

func (l *lines) item(format string, args ...any) { *l = append(*l, "  "+fmt.Sprintf(format, args...)) }

// list adds a line that names some partitions, if there are any.
func (l *lines) list(what string, ids Partitions) {
	if len(ids) > 0 {
		l.item("%s: %v", what, ids)
	}
}

// few names the first items of a list, and counts the rest.
func few[T int32 | string | Disk | plan.PartitionID](items []T) string {
	var names []string
	for _, item := range items[:min(len(items), shown)] {
		names = append(names, escaped(fmt.Sprint(item)))
	}
	text := strings.Join(names, ", ")
	if len(items) > shown {
		text += fmt.Sprintf(" and %d more", len(items)-shown)
	}
	return text
}

// escaped spells out the characters of a name that could steer a terminal.
func escaped(name string) string {
	quoted := strconv.Quote(name)
	return quoted[1 : len(quoted)-1]
}

func plural(n int, noun string) string {
	if n == 1 {
		return noun
	}
	return noun + "s"
}

func counted(n int, noun string) string { return strconv.Itoa(n) + " " + plural(n, noun) }

func percent(share float64) string { return strconv.FormatFloat(100*share, 'f', 0, 64) + "%" }
