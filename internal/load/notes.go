package load

import (
	"fmt"
	"slices"
	"strings"
)

// Some names the first few of a list of groups or topics, for a note. Kafka's own
// topics come last, so that they do not crowd out the user's.
func Some(names []string) string {
	const shown = 3
	var users, internal []string
	for _, name := range slices.Compact(slices.Sorted(slices.Values(names))) {
		if strings.HasPrefix(name, "__") {
			internal = append(internal, name)
		} else {
			users = append(users, name)
		}
	}
	names = slices.Concat(users, internal)
	text := fmt.Sprintf("%q", names[0])
	for _, name := range names[1:min(len(names), shown)] {
		text += fmt.Sprintf(", %q", name)
	}
	if len(names) > shown {
		text += fmt.Sprintf(" and %d more", len(names)-shown)
	}
	return text
}
