package sim

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sort"
	"time"
)

// ErrStuck ends a wait that nothing in the simulation can end.
var ErrStuck = errors.New("the simulated cluster is stuck")

var epoch = time.Date(2030, time.January, 1, 0, 0, 0, 0, time.UTC)

type clock struct {
	now time.Duration
	// changed is when a partition last changed or a copy last gained ground.
	changed time.Duration
	swept   time.Duration
	// news reaches the brokers in order, under the lock; timers run without it.
	news, timers []timer
}

type timer struct {
	at  time.Duration
	run func()
}

// Now returns the virtual time.
func (s *Cluster) Now() time.Time { return epoch.Add(s.Elapsed()) }

// Elapsed returns the virtual time since the start.
func (s *Cluster) Elapsed() time.Duration {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.now
}

// After calls f once d more of virtual time has passed.
func (s *Cluster) After(d time.Duration, f func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.after(d, f)
}

func (s *Cluster) after(d time.Duration, f func()) {
	at := s.now + max(d, 0)
	i := sort.Search(len(s.timers), func(i int) bool { return s.timers[i].at > at })
	s.timers = slices.Insert(s.timers, i, timer{at, f})
}

// announce runs f when the brokers learn of a change made now.
func (s *Cluster) announce(f func()) {
	if s.opts.Lag == 0 {
		f()
		return
	}
	s.news = append(s.news, timer{s.now + s.opts.Lag, f})
}

// Sleep lets d of virtual time pass. It fails once nothing has changed for the
// length of the horizon and no timer is left to change anything.
func (s *Cluster) Sleep(ctx context.Context, d time.Duration) error {
	if err := s.Advance(ctx, d); err != nil {
		return err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.timers) == 0 && s.now-s.changed > s.opts.Horizon {
		s.changed = s.now
		return fmt.Errorf("%w: nothing has made progress for %v", ErrStuck, s.opts.Horizon)
	}
	return nil
}

// Advance lets d of virtual time pass, or less if a timer cancels ctx.
func (s *Cluster) Advance(ctx context.Context, d time.Duration) error {
	s.mu.Lock()
	end := s.now + d
	s.mu.Unlock()
	for ctx.Err() == nil {
		due := s.advance(end, max(time.Minute, d/8))
		if due == nil {
			break
		}
		due()
	}
	return ctx.Err()
}

// advance moves time towards end, and stops to return a timer that is due.
func (s *Cluster) advance(end, stride time.Duration) func() {
	s.mu.Lock()
	defer s.mu.Unlock()
	for {
		for len(s.news) > 0 && s.news[0].at <= s.now {
			run := s.news[0].run
			s.news = s.news[1:]
			run()
		}
		if len(s.timers) > 0 && s.timers[0].at <= s.now {
			due := s.timers[0].run
			s.timers = s.timers[1:]
			return due
		}
		if s.now >= end {
			return nil
		}
		next := min(end, s.now+stride)
		for _, queue := range [...][]timer{s.news, s.timers} {
			if len(queue) > 0 {
				next = min(next, queue[0].at)
			}
		}
		s.replicate(next - s.now)
		// Resting partitions grow too. Counting that is linear in the cluster,
		// so it is done less often in a larger one.
		if s.traffic && s.now-s.swept > max(time.Minute, time.Duration(s.size)*100*time.Millisecond) {
			s.sweep()
		}
	}
}

func (s *Cluster) sweep() {
	s.swept = s.now
	if s.traffic {
		each(s.topics, func(p *partition) { p.grow(s.now) })
	}
}

// Quiet returns how long nothing will happen by itself, apart from logs growing and
// copies advancing, up to the given limit.
func (s *Cluster) Quiet(limit time.Duration) time.Duration {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.now < s.headless {
		return 0
	}
	for _, queue := range [...][]timer{s.news, s.timers} {
		if len(queue) > 0 {
			limit = min(limit, queue[0].at-s.now)
		}
	}
	return limit
}
