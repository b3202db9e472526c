package sample

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/kmove/kmove/internal/admin"
	"github.com/kmove/kmove/internal/load"
)

// groups follows the committed offsets of all groups. A nil one follows none.
type groups struct {
	list []admin.Group
	// listErr says that the list may be incomplete.
	listErr error
	// readers holds, for each group, its readers by the index of their partition.
	readers []map[int32]*load.Reader
	// looks counts, for each group, the looks that were answered, and errs holds its latest failure.
	looks []int
	errs  []error
	// unseen says that the reading of some group is unknown. It is set by tally.
	unseen bool
}

func listGroups(ctx context.Context, d admin.Driver) *groups {
	list, err := d.Groups(ctx)
	n := len(list)
	return &groups{list: list, listErr: err, readers: make([]map[int32]*load.Reader, n), looks: make([]int, n), errs: make([]error, n)}
}

// look reads every group's positions once. A group that we may not describe is
// asked about only once, since the broker logs each refusal.
func (gs *groups) look(ctx context.Context, s *sampler) {
	if gs == nil {
		return
	}
	allowed := indexes(len(gs.list), func(g int) bool { return !errors.Is(gs.errs[g], admin.ErrDenied) })
	asked := make([]admin.Group, len(allowed))
	for j, g := range allowed {
		asked[j] = gs.list[g]
	}
	eachPosition(ctx, s.d, asked, func(j int, p admin.Positions, at time.Time) {
		g := allowed[j]
		if p.Err != nil {
			gs.errs[g] = p.Err
			return
		}
		if gs.looks[g]++; gs.readers[g] == nil {
			gs.readers[g] = make(map[int32]*load.Reader, len(p.Offsets))
		}
		for _, position := range p.Offsets {
			i, ok := s.index[position.Partition]
			if !ok {
				continue
			}
			r := gs.readers[g][i]
			if r == nil {
				r = new(load.Reader)
				gs.readers[g][i] = r
			}
			r.Saw(position.Offset, at.Sub(s.began))
		}
	})
}

// describe sums up what the looks showed of a group as a whole.
func (gs *groups) describe(g int) load.Group {
	var group load.Group
	switch {
	case gs.list[g].Standalone:
		group.Membership = load.Standalone
	case gs.list[g].Empty:
		group.Membership = load.Stopped
	}
	for _, r := range gs.readers[g] {
		group.CommitsOften = group.CommitsOften || r.CommitsOften()
	}
	return group
}

// tally sums up the groups of each partition, and says what it had to assume.
func (gs *groups) tally(s *sampler) ([]load.Readers, []string) {
	if gs == nil {
		return nil, nil
	}
	readers := make([]load.Readers, len(s.logs))
	byPace := map[load.Pace][]string{}
	var denied, silent []string
	for g, group := range gs.list {
		if errors.Is(gs.errs[g], admin.ErrDenied) {
			denied = append(denied, group.Name)
			continue
		} else if gs.looks[g] < 2 {
			silent = append(silent, group.Name)
			continue
		}
		paces, described := map[load.Pace]bool{}, gs.describe(g)
		for i, r := range gs.readers[g] {
			var timeline *load.Timeline
			if s.timelines != nil {
				timeline = &s.timelines[i]
			}
			if s.logs[i].Seen {
				paces[readers[i].Add(r, described, &s.logs[i], timeline)] = true
			}
		}
		for pace := range paces {
			byPace[pace] = append(byPace[pace], group.Name)
		}
	}
	gs.unseen = gs.listErr != nil || len(denied)+len(silent) > 0

	const effect = "Egress leaves them out, and is unknown where no other group reads."
	var notes []string
	note := func(groups []string, format string) {
		if len(groups) > 0 {
			notes = append(notes, fmt.Sprintf(format, load.Some(groups)))
		}
	}
	if gs.listErr != nil {
		notes = append(notes, fmt.Sprintf("Some groups could not be listed (%v). %s", gs.listErr, effect))
	}
	note(denied, "This principal lacks the ACL Describe on some groups: %s. "+effect)
	note(silent, "The coordinators of some groups did not answer: %s. "+effect)
	note(byPace[load.Unmeasured], "Some groups are far behind, and their commits do not show how many bytes they read: %s. "+effect+" A longer sample may help.")
	note(byPace[load.Left], "Some groups have stopped, and egress leaves out what they read during the history: %s.")
	note(byPace[load.Assumed], "Some groups commit too rarely for a sample this short, and are taken to read what is written: %s.")
	note(byPace[load.CatchingUp], "Some groups will have caught up within minutes, and count for less than they read at present: %s.")
	return readers, notes
}
