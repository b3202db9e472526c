package plan

import (
	"fmt"
	"maps"
	"slices"
	"strings"
)

// summaryLines is how many entries of each list a summary shows.
const summaryLines = 10

// String summarises the plan: what moves, how much, why, how far that is from
// the least possible, and what is at risk, made worse or left undone.
func (p Plan) String() string {
	var lines []string
	if p.Empty() {
		lines = append(lines, "nothing to change")
	}
	if len(p.Changes) > 0 {
		lines = append(lines, p.headline())
		lines = append(lines, p.costLines()...)
	}
	lines = listed(lines, p.Changes, Change.String, nil)
	lines = listed(lines, p.Creations, Creation.line, func(s Creation) string { return unreadText(s.Unread) })
	lines = listed(lines, p.Growths, Growth.line, nil)
	lines = listed(lines, p.Cuts, RetentionCut.line, func(s RetentionCut) string { return unreadText(s.Unread) })
	lines = listed(lines, p.Unclean, func(id PartitionID) string { return "elect any live replica of " + id.String() }, nil)
	lines = listed(lines, p.Hazards, func(h Hazard) string { return "risk " + h.String() }, func(h Hazard) string { return string(h.Risk) })
	lines = listed(lines, p.Warnings, func(w Warning) string { return "warning: " + w.String() }, func(w Warning) string { return string(w.Kind) })
	lines = listed(lines, p.Shortfalls, func(s Shortfall) string { return "left undone: " + s.String() }, func(s Shortfall) string { return string(s.Cause) })
	for i, line := range lines {
		lines[i] = strings.Map(printable, line)
	}
	return strings.TrimLeft(strings.Join(lines, "\n"), " ")
}

// printable keeps names that came from a file from steering a terminal.
func printable(r rune) rune {
	if r < ' ' || r >= 0x7f && r < 0xa0 {
		return '?'
	}
	return r
}

func (p Plan) headline() string {
	count := map[Reason]int{}
	for i := range p.Changes {
		if why := p.Changes[i].Reason; why != "" {
			count[why]++
		}
	}
	var reasons []string
	for _, why := range slices.Sorted(maps.Keys(count)) {
		reasons = append(reasons, fmt.Sprintf("%s %d", why, count[why]))
	}
	line := "changes " + plural(len(p.Changes), "partition")
	if len(reasons) > 0 {
		line += " (" + strings.Join(reasons, ", ") + ")"
	}
	return line
}

func (p Plan) costLines() []string {
	cost := p.Cost()
	var lines []string
	if cost.Moves > 0 {
		lines = append(lines, "copies "+plural(cost.Moves, "replica")+" to other brokers"+against(cost.Moves, p.Bound.Moves))
	}
	if cost.DiskMoves > 0 {
		lines = append(lines, "copies "+plural(cost.DiskMoves, "replica")+" to other disks"+against(cost.DiskMoves, p.Bound.DiskMoves))
	}
	switch unsized := slices.ContainsFunc(p.Changes, func(c Change) bool { return !c.Size.Known }); {
	case cost.Moves+cost.DiskMoves == 0:
		lines = append(lines, "copies nothing")
	case !unsized:
		lines = append(lines, "copies "+cost.Bytes.String()+against(cost.Bytes, p.Bound.Bytes))
	case cost.Bytes > 0:
		lines = append(lines, "copies at least "+cost.Bytes.String()+"; some sizes are unknown")
	}
	if n := p.redirects(); n > 0 {
		lines = append(lines, "cancels "+plural(n, "reassignment")+" in flight")
	}
	if cost.LeaderChanges > 0 {
		lines = append(lines, "changes "+plural(cost.LeaderChanges, "leader")+against(cost.LeaderChanges, p.Bound.LeaderChanges))
	}
	return lines
}

func (p Plan) redirects() (n int) {
	for i := range p.Changes {
		n += oneIf(p.Changes[i].Redirects())
	}
	return n
}

func against[T int | Bytes](cost, bound T) string {
	switch {
	case bound == 0 || bound > cost:
		return ""
	case bound == cost:
		return ", the least possible"
	case float64(cost-bound) < float64(bound)/1000:
		return fmt.Sprintf(", under 0.1%% above the lower bound of %v", bound)
	}
	return fmt.Sprintf(", %.1f%% above the lower bound of %v", 100*float64(cost-bound)/float64(bound), bound)
}

// listed appends a line for each of the first items, and for each later one that
// is the first of its kind, so that a long list of one risk hides no other.
func listed[T Change | Creation | Growth | RetentionCut | PartitionID | Hazard | Warning | Shortfall](lines []string, items []T, line, kind func(T) string) []string {
	more, seen := len(items), map[string]bool{}
	if kind == nil {
		items, kind = items[:min(len(items), summaryLines)], line
	}
	for i, item := range items {
		if k := kind(item); i < summaryLines || !seen[k] {
			lines, seen[k], more = append(lines, "  "+line(item)), true, more-1
		}
	}
	if more > 0 {
		lines = append(lines, fmt.Sprintf("  ... and %d more", more))
	}
	return lines
}

func plural(n int, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return fmt.Sprintf("%d %s", n, noun)
}

// String describes the change in one line, as in
// "orders-0: [1 2] -> [1 3], 1 GiB (count)".
func (c Change) String() string {
	var s strings.Builder
	fmt.Fprintf(&s, "%v: %v", c.ID(), c.From.Replicas)
	if !slices.Equal(c.From.Replicas, c.To.Replicas) {
		fmt.Fprintf(&s, " -> %v", c.To.Replicas)
	} else if c.Elect && len(c.To.Replicas) > 0 {
		fmt.Fprintf(&s, ", elect %d", c.To.Replicas[0])
	}
	if c.Redirects() {
		fmt.Fprintf(&s, ", cancelling the move to %v", c.Replaces.Replicas)
	}
	for _, b := range c.To.Replicas {
		if dir := c.To.Dir(b); dir != "" && dir != c.From.Dir(b) {
			fmt.Fprintf(&s, ", %d into %s", b, dir)
		}
	}
	if bytes := c.Cost().Bytes; bytes > 0 {
		fmt.Fprintf(&s, ", %v", bytes)
	}
	if c.Temporary {
		s.WriteString(", until restored")
	}
	if c.Reason != "" {
		fmt.Fprintf(&s, " (%s)", c.Reason)
	}
	return s.String()
}

func (s Creation) line() string {
	verb := "create"
	if s.Replace {
		verb = "delete and create"
	}
	return fmt.Sprintf("%s %s with %s%s", verb, s.Topic, plural(len(s.Replicas), "partition"), unreadText(s.Unread))
}

func (s Growth) line() string {
	return fmt.Sprintf("grow %s from %d to %d partitions", s.Topic, s.First, int(s.First)+len(s.Replicas))
}

func (s RetentionCut) line() string {
	var limits []string
	if s.To.Time.Known {
		limits = append(limits, s.To.Time.Value.String())
	}
	if s.To.Size.Known {
		limits = append(limits, s.To.Size.Value.String())
	}
	what := "retention"
	if s.Local {
		what = "local retention"
	}
	return fmt.Sprintf("cut the %s of %s to %s while it moves, saving about %v%s",
		what, s.Topic, strings.Join(limits, " and "), s.Saved, unreadText(s.Unread))
}

func unreadText(unread []Unread) string {
	var s strings.Builder
	for _, u := range unread {
		fmt.Fprintf(&s, "; group %q loses %d unread records", u.Group, u.Records)
	}
	return s.String()
}
