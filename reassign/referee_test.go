package reassign_test

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/kmove/kmove/internal/admin"
	"github.com/kmove/kmove/internal/sim"
	"github.com/kmove/kmove/plan"
	"github.com/kmove/kmove/reassign"
	"github.com/kmove/kmove/throttle"
)

// referee stands between the executor and the cluster, and judges each write
// against the cluster's true state. It shares no logic with the executor.
type referee struct {
	driver
	w       *world
	sim     *sim.Cluster
	journal reassign.Journal
	// read counts the entries read so far, of the list that starts with first.
	read    int
	first   []byte
	claimed map[reassign.Setting]bool
	// changes holds those of all the plans that were proposed, in order.
	changes  map[plan.PartitionID][]plan.Change
	topicIDs map[string]bool
	// cancelled says that the run is being cancelled, and impatient that it has a stall limit.
	cancelled, impatient bool
	// outdated says that a pause has made the present pass's look old. late says
	// that the next write goes out whatever its context says, and leaked that one has.
	outdated, late, leaked bool
	// around is called before and after each write.
	around func()

	// No client can know of a disturbance that is younger than blind.
	blind, disturbed time.Duration
	meddled          map[plan.PartitionID]bool
	copies           map[plan.PartitionID]int
	diskCopies       map[admin.DirMove]int
	start            plan.Cluster
	began            time.Time // when the cluster's clock started
}

type driver = admin.Driver

func newReferee(w *world, p plan.Plan, blind time.Duration) *referee {
	r := &referee{
		driver: w.Driver(), w: w, journal: w.cfg.Journal, blind: blind, disturbed: -time.Hour, start: w.State(),
		topicIDs: map[string]bool{}, began: w.Now().Add(-w.Elapsed()),
		changes: map[plan.PartitionID][]plan.Change{}, meddled: map[plan.PartitionID]bool{},
		copies: map[plan.PartitionID]int{}, diskCopies: map[admin.DirMove]int{}, claimed: map[reassign.Setting]bool{},
	}
	r.sim, _ = r.driver.(*sim.Cluster)
	r.propose(p)
	return r
}

// propose allows what a plan asks for, with one more copy of each partition in it.
func (r *referee) propose(p plan.Plan) {
	for _, c := range p.Changes {
		r.changes[c.ID()], r.topicIDs[p.TopicIDs[c.Topic]] = append(r.changes[c.ID()], c), true
	}
	r.log("propose", p.Changes)
}

// log tells the story of a seed that is replayed with -v.
func (r *referee) log(what ...any) {
	if testing.Verbose() {
		r.w.t.Log(r.w.Elapsed(), what)
	}
}

func (r *referee) planned(id plan.PartitionID, ok func(plan.Change) bool) bool {
	return slices.ContainsFunc(r.changes[id], ok)
}

// known reports whether some plan has the partition start from or go to these replicas.
func (r *referee) known(id plan.PartitionID, replicas []int32) bool {
	return r.planned(id, func(c plan.Change) bool {
		return slices.Equal(replicas, c.To.Replicas) || slices.Equal(replicas, c.From.Replicas)
	})
}

func (r *referee) Driver() admin.Driver { return r }

func (r *referee) knowable() bool {
	return !r.outdated && !r.leaked && (r.blind == 0 || r.w.Elapsed()-r.disturbed > r.blind)
}

func (r *referee) foul(id plan.PartitionID, what string, p plan.Partition) {
	r.w.t.Helper()
	r.w.t.Fatalf("at %v, %v (%v): %s: %+v", r.w.Elapsed(), id, r.changes[id], what, p)
}

func (r *referee) deleted(topic string) {
	for _, p := range r.start.Partitions {
		r.meddled[p.ID()] = r.meddled[p.ID()] || p.Topic == topic
	}
}

// expect makes someone else's change a part of what must be there at the end.
func (r *referee) expect(s reassign.Setting) {
	r.w.found = append(slices.DeleteFunc(r.w.found, func(o reassign.Setting) bool {
		return o.Topic == s.Topic && o.Broker == s.Broker && o.Key == s.Key
	}), s)
}

// write makes one write, and returns the states around it. The caller judges
// them, and then calls around again.
func (r *referee) write(ctx context.Context, items any, do func(context.Context) []error) (before, after plan.Cluster, errs []error) {
	r.late = false
	r.around()
	if before = r.w.State(); r.late {
		r.leaked, errs = true, do(context.WithoutCancel(ctx))
	} else {
		errs = do(ctx)
	}
	after = r.w.State()
	r.log("write", items, errs, "late:", r.late)
	return before, after, errs
}

// readClaims learns from the journal's new entries which configs it covers.
func (r *referee) readClaims() {
	entries, err := r.journal.Read(r.w.t.Context())
	r.w.must(err)
	if !bytes.Equal(r.first, entries[0]) {
		r.first, r.read = entries[0], 0
		clear(r.claimed)
	}
	for ; r.read < len(entries); r.read++ {
		var entry struct {
			Facts []struct {
				Is, Topic, Key string
				Broker         int32
			}
		}
		r.w.must(json.Unmarshal(entries[r.read], &entry))
		for _, f := range entry.Facts {
			if f.Is == "claimed" || f.Is == "released" {
				r.claimed[reassign.Setting{Topic: f.Topic, Broker: f.Broker, Key: f.Key}] = f.Is == "claimed"
			}
		}
	}
}

func (r *referee) AlterConfigs(ctx context.Context, writes []admin.ConfigWrite) []error {
	r.readClaims()
	for _, w := range writes {
		if !r.claimed[reassign.Setting{Topic: w.Resource.Topic, Broker: w.Resource.Broker, Key: w.Key}] {
			r.w.t.Fatalf("%+v is written before the journal has its earlier value", w)
		}
	}
	defer r.around()
	_, _, errs := r.write(ctx, writes, func(ctx context.Context) []error { return r.driver.AlterConfigs(ctx, writes) })
	return errs
}

func (r *referee) Reassign(ctx context.Context, targets []admin.Target) []error {
	defer r.around()
	before, after, errs := r.write(ctx, targets, func(ctx context.Context) []error { return r.driver.Reassign(ctx, targets) })
	for _, t := range targets {
		id := t.Partition
		was, _ := before.Partition(id.Topic, id.Partition)
		is, _ := after.Partition(id.Topic, id.Partition)
		if len(r.changes[id]) == 0 || !t.Cancel && !r.known(id, t.Replicas) && !r.meddled[id] {
			r.foul(id, "a target that was not planned", is)
		}
		if slices.Equal(was.Replicas, is.Replicas) || !r.knowable() {
			continue
		}
		if !r.topicIDs[before.Topics[id.Topic].ID] || was.Moving() && !r.planned(id, func(c plan.Change) bool {
			return slices.Equal(was.To().Replicas, c.To.Replicas) || c.Redirects()
		}) {
			r.foul(id, "someone else's partition was touched", was)
		}
		if was.Moving() && !t.Cancel && !slices.Equal(t.Replicas, was.To().Replicas) {
			r.foul(id, "a new target for a moving partition", was)
		}
		if t.Cancel && !r.cancelled && !r.impatient && !r.meddled[id] && !r.unwanted(was) {
			r.foul(id, "a copy that every plan wants was cancelled", was)
		}
		if len(is.ISR) < min(before.Topics[id.Topic].MinISR, len(was.ISR), len(is.To().Replicas)) {
			r.foul(id, "taken under min ISR", is)
		}
		if t.Cancel && !slices.ContainsFunc(is.ISR, was.InSync) {
			r.foul(id, "an unclean election", is)
		}
		if len(is.Adding) > 0 && !was.Moving() {
			if r.copies[id]++; r.copies[id] > len(r.changes[id]) && !r.meddled[id] {
				r.foul(id, "a copy was restarted", is)
			}
			r.wantThrottled(is, true)
		}
	}
	return errs
}

// unwanted reports whether a plan that came after the one which started p's move
// does without a broker of its target, or keeps one that it removes.
func (r *referee) unwanted(p plan.Partition) bool {
	changes, target := r.changes[p.ID()], p.To()
	first := slices.IndexFunc(changes, func(c plan.Change) bool { return slices.Equal(c.To.Replicas, target.Replicas) })
	return slices.ContainsFunc(changes[first+1:], func(c plan.Change) bool {
		return slices.ContainsFunc(p.Replicas, func(b int32) bool { return c.To.Has(b) != target.Has(b) })
	})
}

func (r *referee) wantThrottled(p plan.Partition, bothSides bool) {
	r.w.t.Helper()
	for _, b := range p.Adding {
		out, in := r.sim.Throttled(p.Topic, p.Partition, b)
		if p.CurrentLeader() != plan.NoLeader && !p.InSync(b) && (!in || bothSides && !out) {
			r.foul(p.ID(), "copying without a throttle", p)
		}
	}
}

func (r *referee) MoveDirs(ctx context.Context, moves []admin.DirMove) []error {
	defer r.around()
	before, after, errs := r.write(ctx, moves, func(ctx context.Context) []error { return r.driver.MoveDirs(ctx, moves) })
	for _, m := range moves {
		was, _ := before.Partition(m.Partition.Topic, m.Partition.Partition)
		is, _ := after.Partition(m.Partition.Topic, m.Partition.Partition)
		if is.FutureDirs[m.Broker] == "" || was.FutureDirs[m.Broker] != "" || r.meddled[m.Partition] || r.leaked || r.outdated {
			continue
		}
		r.diskCopies[m]++
		if r.diskCopies[m] > len(r.changes[m.Partition]) || !r.planned(m.Partition, func(c plan.Change) bool { return c.To.Dir(m.Broker) == m.Dir }) {
			r.foul(m.Partition, "a disk move that was restarted or not planned", is)
		}
	}
	r.wantDisksThrottled(after)
	return errs
}

func (r *referee) wantDisksThrottled(c plan.Cluster) {
	for _, p := range c.Partitions {
		for b := range p.FutureDirs {
			if !r.meddled[p.ID()] && !r.leaked && r.w.setting("", b, throttle.DiskRateConfig) == "unset" {
				r.foul(p.ID(), "a disk move without a throttle", p)
			}
		}
	}
}

func (r *referee) Elect(ctx context.Context, how admin.Election, ids []plan.PartitionID) []error {
	for _, id := range ids {
		if how != admin.Preferred || len(r.changes[id]) < 2 && !r.planned(id, plan.Change.Elects) && !r.meddled[id] {
			r.foul(id, "an election that was not planned", plan.Partition{})
		}
	}
	defer r.around()
	_, _, errs := r.write(ctx, ids, func(ctx context.Context) []error { return r.driver.Elect(ctx, how, ids) })
	return errs
}

// afterPass checks that no copy of the run has lost its throttle.
func (r *referee) afterPass() {
	r.outdated = false
	state := r.w.State()
	for _, p := range state.Partitions {
		if p.Moving() && !r.meddled[p.ID()] && !r.leaked && r.copies[p.ID()] > 0 {
			r.wantThrottled(p, false)
		}
	}
	r.wantDisksThrottled(state)
}

func (r *referee) onEvent(e reassign.Event) {
	r.log(e)
	id := e.Move.Partition
	if c := r.changes[id]; e.Move.State == reassign.Done && len(c) == 1 && c[0].Elects() && r.knowable() && !r.meddled[id] && r.disturbed < e.Time.Sub(r.began) {
		if p, _ := r.w.State().Partition(id.Topic, id.Partition); p.CurrentLeader() != c[0].To.Replicas[0] {
			r.foul(id, "done without its leader", p)
		}
	}
}

// judge checks how the run ended, once the faults have stopped.
func (r *referee) judge(s reassign.Status, err error) {
	t := r.w.t
	run, unread := reassign.ReadJournal(t.Context(), r.journal)
	if err != nil && !errors.Is(err, reassign.ErrCancelled) && !errors.Is(err, reassign.ErrIncomplete) && !errors.Is(err, reassign.ErrReplaced) || unread != nil || !s.Ended || len(s.Owed) > 0 {
		t.Fatalf("the run ended as %+v: %v, %v", s, err, unread)
	}
	r.w.Advance(time.Hour)
	byText := cmpopts.SortSlices(func(a, b reassign.Setting) bool { return a.String() < b.String() })
	if diff := cmp.Diff(r.w.found, r.w.Settings(), byText); diff != "" {
		t.Errorf("configs are not as found (-want +got):\n%s", diff)
	}
	state := r.w.State()
	for _, was := range r.start.Partitions {
		id := was.ID()
		if r.meddled[id] {
			continue
		}
		is, _ := state.Partition(id.Topic, id.Partition)
		if is.Moving() || len(is.FutureDirs) > 0 {
			r.foul(id, "still moving", is)
		}
		mine := func(c plan.Change) bool { return c.ID() == id }
		from, to := was.Replicas, was.Replicas
		if i := slices.IndexFunc(run.Rollback.Changes, mine); i >= 0 {
			from, to = run.Rollback.Changes[i].From.Replicas, run.Rollback.Changes[i].To.Replicas
		}
		if !slices.Equal(from, is.Replicas) || !slices.Equal(to, was.Replicas) {
			r.foul(id, fmt.Sprintf("the rollback takes it from %v to %v, and it began at %v", from, to, was.Replicas), is)
		}
		gaveUp := slices.ContainsFunc(s.Moves, func(m reassign.Move) bool { return m.Partition == id && m.GaveUp })
		if i := slices.IndexFunc(run.Plan.Changes, mine); i >= 0 && !run.Cancelled && !gaveUp {
			r.wantArrived(run.Plan.Changes[i], is)
		}
	}
	for _, m := range s.Moves {
		if !r.meddled[m.Partition] && (!m.GaveUp || !r.impatient) {
			t.Errorf("nobody meddled with %+v", m)
		}
	}
}

func (r *referee) wantArrived(c plan.Change, is plan.Partition) {
	// A change that only cancels knows the brokers to go back to, but not their order.
	cancels := c.Redirects() && slices.Equal(c.From.Replicas, c.To.Replicas) && r.known(c.ID(), is.Replicas) &&
		slices.Equal(slices.Sorted(slices.Values(is.Replicas)), slices.Sorted(slices.Values(c.To.Replicas)))
	if !cancels && !slices.Equal(is.Replicas, c.To.Replicas) {
		r.foul(c.ID(), "not where it should be", is)
	}
	for _, b := range c.To.Replicas {
		if dir := c.To.Dir(b); dir != "" && dir != is.To().Dir(b) && (dir != c.From.Dir(b) || len(r.changes[c.ID()]) == 1) {
			r.foul(c.ID(), "not in its dir", is)
		}
	}
}
