package sim

import (
	"cmp"
	"context"
	"fmt"
	"hash/crc32"
	"maps"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/kmove/kmove/internal/admin"
	"github.com/kmove/kmove/plan"
	"github.com/kmove/kmove/throttle"
)

// Consumer is reassigntest.Consumer, which documents the fields.
type Consumer struct {
	Group                     string
	Topics                    []string
	FromStart                 bool
	Rate                      throttle.Rate
	CommitEvery               time.Duration
	Share, Standalone, Denied bool
}

type group struct {
	Consumer
	stopped bool
	// since is when the group stood where its cursors say.
	since   time.Duration
	cursors []cursor
}

type cursor struct {
	p  *partition
	at float64
}

// committed returns where the group had got to at its latest commit.
func (g *group) committed(c cursor, now time.Duration) float64 {
	c.p.grow(now)
	reading := (now - g.since).Truncate(g.CommitEvery)
	if g.stopped || reading == 0 {
		return c.at
	}
	end := c.p.endAt(g.since + reading)
	if g.Rate > 0 {
		return min(end, max(c.at+float64(g.Rate)*reading.Seconds(), c.p.start))
	}
	return end
}

// Consume starts a group, in place of any of the same name.
func (s *Cluster) Consume(c Consumer) error {
	if c.Group == "" || c.Rate < 0 || c.CommitEvery < 0 {
		return fmt.Errorf("%w: a consumer needs a Group, and its Rate and CommitEvery must not be negative", plan.ErrInvalid)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	c.CommitEvery = cmp.Or(c.CommitEvery, 5*time.Second)
	g := &group{Consumer: c, since: s.now}
	for _, name := range slices.Compact(slices.Sorted(slices.Values(c.Topics))) {
		t := s.topics[name]
		if t == nil {
			return &plan.TopicError{Topic: name, Err: fmt.Errorf("%w: the cluster has no such topic", plan.ErrNotFound)}
		}
		for _, p := range t.partitions {
			if p == nil {
				continue
			}
			if p.grow(s.now); c.FromStart {
				g.cursors = append(g.cursors, cursor{p, p.start})
			} else {
				g.cursors = append(g.cursors, cursor{p, p.end})
			}
		}
	}
	if s.groups == nil {
		s.groups = map[string]*group{}
	}
	s.groups[c.Group] = g
	return nil
}

// StopConsuming stops a group at its latest commit.
func (s *Cluster) StopConsuming(name string) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	g := s.groups[name]
	if g == nil {
		return fmt.Errorf("%w: the cluster has no group %q", plan.ErrNotFound, name)
	}
	for i, c := range g.cursors {
		g.cursors[i].at = g.committed(c, s.now)
	}
	g.stopped = true
	return nil
}

// coordinator returns the broker that a group's name falls on, or the next that is up.
func (s *Cluster) coordinator(name string) int32 {
	home := s.order[crc32.ChecksumIEEE([]byte(name))%uint32(len(s.order))]
	i, _ := slices.BinarySearch(s.live, home.ID)
	return s.live[i%len(s.live)]
}

// Groups implements [admin.LoadReader].
func (s *Cluster) Groups(ctx context.Context) (groups []admin.Group, err error) {
	s.mu.Lock()
	live := s.live
	s.mu.Unlock()
	if len(live) == 0 {
		return nil, fmt.Errorf("%w: no answer to %s", admin.ErrUnreachable, ListGroups)
	}
	listed := map[int32][]admin.Group{}
	errs := s.serve(ctx, ListGroups, len(live), func(i int) int32 { return live[i] }, func(int) error {
		if len(listed) > 0 {
			return nil // gathered once for all brokers
		}
		for _, name := range slices.Sorted(maps.Keys(s.groups)) {
			g, at := s.groups[name], s.coordinator(name)
			listed[at] = append(listed[at], admin.Group{Name: name, Coordinator: at, Share: g.Share, Empty: g.stopped || g.Standalone, Standalone: g.Standalone})
		}
		return nil
	})
	for i, broker := range live {
		if errs[i] == nil {
			groups = append(groups, listed[broker]...)
		}
	}
	slices.SortFunc(groups, func(a, b admin.Group) int { return cmp.Compare(a.Name, b.Name) })
	return groups, cmp.Or(errs...)
}

// Positions implements [admin.LoadReader].
func (s *Cluster) Positions(ctx context.Context, groups []admin.Group) []admin.Positions {
	out := make([]admin.Positions, len(groups))
	for i, err := range s.serve(ctx, OffsetFetch, len(groups), func(i int) int32 { return groups[i].Coordinator }, func(i int) error {
		if _, err := s.reach(groups[i].Coordinator); err != nil {
			return err
		}
		g := s.groups[groups[i].Name]
		switch {
		case g == nil:
			return nil
		case g.Denied:
			return fmt.Errorf("%w: group %q: %w", admin.ErrDenied, g.Group, kerr.GroupAuthorizationFailed)
		case s.coordinator(g.Group) != groups[i].Coordinator:
			return kerr.NotCoordinator
		}
		out[i].Offsets = make([]admin.Position, 0, len(g.cursors))
		for _, c := range g.cursors {
			if s.topics[c.p.topic.name] == c.p.topic { // offsets are deleted with their topic
				out[i].Offsets = append(out[i].Offsets, admin.Position{Partition: c.p.id(), Offset: int64(g.committed(c, s.now) / recordSize)})
			}
		}
		return nil
	}) {
		if err != nil {
			out[i] = admin.Positions{Err: err}
		}
	}
	return out
}
