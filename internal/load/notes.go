package load

import (
	"fmt"
	"slices"
)

// Some names the first few of a list of groups or topics, for a note.
func Some(names []string) string {
	const shown = 3
	names = slices.Compact(slices.Sorted(slices.Values(names)))
	text := fmt.Sprintf("%q", names[0])
	for _, name := range names[1:min(len(names), shown)] {
		text += fmt.Sprintf(", %q", name)
	}
	if len(names) > shown {
		text += fmt.Sprintf(" and %d more", len(names)-shown)
	}
	return text
}
