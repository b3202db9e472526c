// Package report shows a plan to people: as text for a terminal or a pull
// request, and as one self-contained HTML page. A [Timeline] draws load over time
// on a page of the same kind.
//
// Both views of a plan give each load on each broker and rack before and after, against its
// capacity; disk fill; who sends how much to whom, and how much crosses racks; the
// cost beside its bound; the risks and warnings; and what was left undone. The
// page also shows who inherits whose leaders, and the worst single failure. Long
// lists are cut to their most telling entries, so a report on hundreds of brokers
// stays readable. Names are always shown as text.
package report

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"github.com/kmove/kmove/plan"
)

// facts is what both forms of a report say.
type facts struct {
	loads
	Plan  plan.Plan
	Costs []cost
	Disks []disk
	Flows flows
	// after is the cluster as the plan leaves it.
	after plan.Cluster
}

func gather(c plan.Cluster, p plan.Plan) (facts, error) {
	if err := errors.Join(c.Validate(), p.Check(c)); err != nil {
		return facts{}, err
	}
	if c.Rules.Empty() {
		c.Rules = p.Rules // they may give capacities
	}
	// A plan built by hand, or reversed, lists neither.
	checked := p.For(c)
	p.Hazards, p.Warnings = checked.Hazards, checked.Warnings
	after := c.After(p)
	f := facts{loads: compare(c, after), Plan: p, Disks: disks(c, after, p.MaxDiskFill), after: after}
	unsized := slices.ContainsFunc(p.Changes, func(ch plan.Change) bool {
		return !ch.Size.Known && len(ch.Added())+len(ch.DiskMoves()) > 0
	})
	f.Costs, f.Flows = costs(p, unsized), trace(c, p, unsized)
	if f.Flows.Racks != nil {
		f.Costs = append(f.Costs, f.Flows.crossing())
	}
	return f, nil
}

// cost is one part of a plan's cost beside its bound.
type cost struct {
	Name, Value, Verdict string
	// Least is set if no plan can do better.
	Least bool
}

func costs(p plan.Plan, unsized bool) []cost {
	total := p.Cost()
	line := func(name string, value, bound int64, show func(float64) string) cost {
		c := cost{Name: name, Value: show(float64(value)), Least: value == bound && bound > 0}
		switch {
		case c.Least:
			c.Verdict = "the least possible"
		case bound > value:
			c.Verdict = "the whole request needs at least " + show(float64(bound))
		case value-bound < bound/1000:
			c.Verdict = "under 0.1% above the lower bound of " + show(float64(bound))
		case bound > 0:
			c.Verdict = fmt.Sprintf("%.1f%% above the lower bound of %s", 100*float64(value-bound)/float64(bound), show(float64(bound)))
		case value > 0:
			c.Verdict = "no bound is claimed"
		}
		return c
	}
	bytes := line("data copied", int64(total.Bytes), int64(p.Bound.Bytes), showBytes)
	switch {
	case unsized && total.Bytes == 0:
		bytes = cost{Name: bytes.Name, Value: "unknown", Verdict: "the plan has no sizes"}
	case unsized:
		bytes = cost{Name: bytes.Name, Value: "at least " + bytes.Value, Verdict: "some sizes are unknown"}
	}
	out := []cost{line("replicas copied", int64(total.Moves), int64(p.Bound.Moves), showCount)}
	if total.DiskMoves+p.Bound.DiskMoves > 0 {
		out = append(out, line("disk moves", int64(total.DiskMoves), int64(p.Bound.DiskMoves), showCount))
	}
	return append(out, bytes, line("leader changes", int64(total.LeaderChanges), int64(p.Bound.LeaderChanges), showCount))
}

// Title says in a few words what the plan does.
func (f facts) Title() string {
	title := "Nothing to change"
	if !f.Plan.Empty() {
		title = "Plan: " + counted(len(f.Plan.Changes), "partition") + " changed in " + counted(len(f.Plan.Topics()), "topic")
	}
	if f.Plan.ClusterID != "" {
		title += " of cluster " + name(f.Plan.ClusterID)
	}
	return title
}

// listing is the start of a list, and the number of entries left out.
type listing struct {
	Lines []string
	More  int
}

func head[T any](items []T, limit int, line func(T) string) listing {
	l := listing{More: max(0, len(items)-limit)}
	for _, item := range items[:len(items)-l.More] {
		l.Lines = append(l.Lines, visible(line(item)))
	}
	return l
}

// varied puts the first item of each kind ahead of the rest, so that cutting
// the list short hides no kind.
func varied[T any, K comparable](items []T, kind func(T) K) []T {
	var first, rest []T
	seen := map[K]bool{}
	for _, item := range items {
		if k := kind(item); seen[k] {
			rest = append(rest, item)
		} else {
			first, seen[k] = append(first, item), true
		}
	}
	return append(first, rest...)
}

// Risks lists the hazards.
func (f facts) Risks(limit int) listing {
	return head(varied(f.Plan.Hazards, func(h plan.Hazard) plan.Risk { return h.Risk }), limit, plan.Hazard.String)
}

// Warnings lists what the plan makes worse, or could not take into account.
func (f facts) Warnings(limit int) listing {
	return head(varied(f.Plan.Warnings, func(w plan.Warning) plan.WarningKind { return w.Kind }), limit,
		func(w plan.Warning) string { return string(w.Kind) + ": " + w.Detail })
}

// Undone lists the shortfalls.
func (f facts) Undone(limit int) listing {
	return head(varied(f.Plan.Shortfalls, func(s plan.Shortfall) plan.Cause { return s.Cause }), limit,
		func(s plan.Shortfall) string { return string(s.Cause) + ": " + s.Detail })
}

// Steps lists what the plan does besides changing placements.
func (f facts) Steps(limit int) listing {
	p := f.Plan
	var steps []plan.Plan
	for step := range slices.Chunk(p.Creations, 1) {
		steps = append(steps, plan.Plan{Creations: step})
	}
	for step := range slices.Chunk(p.Growths, 1) {
		steps = append(steps, plan.Plan{Growths: step})
	}
	for step := range slices.Chunk(p.Cuts, 1) {
		steps = append(steps, plan.Plan{Cuts: step})
	}
	for step := range slices.Chunk(p.Unclean, 1) {
		steps = append(steps, plan.Plan{Unclean: step})
	}
	return head(steps, limit, plan.Plan.String)
}

// Changes lists the changes, those that copy most first.
func (f facts) Changes(limit int) listing {
	type ranked struct {
		change *plan.Change
		cost   plan.Cost
	}
	all := make([]ranked, len(f.Plan.Changes))
	for i := range all {
		all[i] = ranked{&f.Plan.Changes[i], f.Plan.Changes[i].Cost()}
	}
	slices.SortFunc(all, func(a, b ranked) int {
		if order := cmp.Or(cmp.Compare(b.cost.Bytes, a.cost.Bytes), cmp.Compare(b.cost.Moves, a.cost.Moves)); order != 0 {
			return order
		}
		return a.change.ID().Compare(b.change.ID())
	})
	return head(all, limit, func(r ranked) string { return r.change.String() })
}

// visible spells out the characters that could steer a terminal, start a line
// or reorder text.
func visible(text string) string {
	var out strings.Builder
	for _, r := range text {
		if unicode.IsPrint(r) {
			out.WriteRune(r)
		} else {
			out.WriteString(strings.Trim(strconv.QuoteRune(r), "'"))
		}
	}
	return out.String()
}

// name makes text fit for a cell of a table.
func name(text string) string {
	const end = 24
	runes := []rune(visible(text))
	if len(runes) > 2*end {
		return string(runes[:end]) + "…" + string(runes[len(runes)-end:])
	}
	return string(runes)
}

func showCount(v float64) string {
	digits := strconv.FormatFloat(v, 'f', 0, 64)
	for i := len(digits) - 3; i > 0; i -= 3 {
		digits = digits[:i] + "," + digits[i:]
	}
	return digits
}

func showBytes(v float64) string { return plan.Bytes(min(v, 1<<62)).String() }
func showRate(v float64) string  { return showBytes(v) + "/s" }
func showShare(v float64) string { return strconv.FormatFloat(100*v, 'f', 1, 64) + "%" }

func showPercent(v float64) string { return strconv.FormatFloat(100*v, 'f', 0, 64) + "%" }

func counted(n int, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return showCount(float64(n)) + " " + noun
}
