package reassign

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/kmove/kmove/internal/admin"
	"github.com/kmove/kmove/internal/rules"
	"github.com/kmove/kmove/plan"
)

// restartGoal is the leader and the order that a partition should have. A restart
// sends these itself and not through a plan, because a plan always elects a new
// first replica, and the leader to give back need not be the first.
type restartGoal struct {
	*restartPartition
	leader int32
	order  []int32
}

// restartMiss is a goal that was not met.
type restartMiss struct {
	id  plan.PartitionID
	why string
	// moving says that a reassignment in flight is the cause.
	moving bool
}

func describeMisses(missed []restartMiss, how string) string {
	const shown = 5
	text := fmt.Sprintf("%d of the partitions are left %s", len(missed), how)
	for _, m := range missed[:min(len(missed), shown)] {
		text += fmt.Sprintf("\n  %v: %s", m.id, m.why)
	}
	return text
}

// moveLeadersOff gives each partition that the wave leads, or is preferred for, to
// the replica that Kafka would elect, unless the rules prefer another. That replica
// is put first, so that Kafka does not hand the partition back too early.
func (x *restarter) moveLeadersOff(ctx context.Context, c plan.Cluster) error {
	book, err := c.Rulebook(rules.Options{IgnoreRacks: true})
	if err != nil {
		return err
	}
	if news := x.log.unrecorded(c, false); news != nil {
		if err := x.log.append(ctx, restartEntry{Step: restartNoted, Partitions: news}); err != nil {
			return err
		}
	}
	wave := x.log.wave
	var goals []restartGoal
	for i := range c.Partitions {
		p := &c.Partitions[i]
		leader, was := p.CurrentLeader(), x.log.partitions[p.ID()]
		if !slices.Contains(wave, leader) && !slices.Contains(wave, p.Replicas[0]) {
			continue
		}
		heirs := slices.DeleteFunc(append([]int32{leader}, was.Replicas...), func(id int32) bool {
			return slices.Contains(wave, id) || !p.InSync(id) || !book.Live(id)
		})
		if len(heirs) == 0 {
			continue // it is unprotected, and that was accepted
		}
		heir := heirs[max(0, slices.IndexFunc(heirs, func(id int32) bool { return id == leader || !book.MayLead(p.Topic, id).Refused() }))]
		goals = append(goals, restartGoal{was, heir, was.ledBy(heir)})
	}
	x.tell(EventRestart, "moving the leaders of %d partitions off brokers %v", len(goals), wave)
	missed, err := x.steer(ctx, goals)
	if missed != nil {
		x.tell(EventWarning, "%s", describeMisses(missed, "for Kafka to move off as the brokers stop"))
	}
	return err
}

// steer brings partitions to their goals, and returns those that cannot get there
// now. Each round decides from what the cluster shows, so a lost request, a lagging
// broker and an earlier process that died half way need no path of their own.
func (x *restarter) steer(ctx context.Context, goals []restartGoal) (missed []restartMiss, err error) {
	deadline := x.driver.Now().Add(restartPatience)
	for pause := restartPoll / 32; ; pause = min(2*pause, restartPoll) {
		var open []restartGoal
		for batch := range slices.Chunk(goals, admin.MaxBatch) {
			left, failed, err := x.steerOnce(ctx, batch)
			if err != nil && (!x.passing(err) || ctx.Err() != nil) {
				return nil, err
			} else if err != nil {
				left, failed = batch, nil
			}
			open, missed = append(open, left...), append(missed, failed...)
		}
		if goals = open; len(goals) == 0 || x.driver.Now().After(deadline) {
			break
		}
		if err := x.driver.Sleep(ctx, pause); err != nil {
			return nil, err
		}
	}
	for _, g := range goals {
		missed = append(missed, restartMiss{id: g.id(), why: fmt.Sprintf("broker %d was not seen to take over in %v", g.leader, restartPatience)})
	}
	return missed, nil
}

// steerOnce looks at the partitions and sends what each needs next. It returns the
// goals to look at again, and those that cannot be met.
func (x *restarter) steerOnce(ctx context.Context, goals []restartGoal) (open []restartGoal, missed []restartMiss, err error) {
	// The journal comes first, so that little time lies between the look and the writes.
	if err := x.log.confirm(ctx); err != nil {
		return nil, nil, err
	}
	ids := make([]plan.PartitionID, len(goals))
	for i, g := range goals {
		ids[i] = g.id()
	}
	view, err := x.driver.Partitions(ctx, ids)
	if err != nil {
		return nil, nil, err
	}
	var (
		reorders  []admin.Target
		elections []plan.PartitionID
	)
	for i, g := range goals {
		step := g.next(&view.Partitions[i], view.Live)
		if step.order != nil {
			reorders = append(reorders, admin.Target{Partition: g.id(), Replicas: step.order})
		}
		if step.elect {
			elections = append(elections, g.id())
		}
		if step.miss.why != "" {
			missed = append(missed, step.miss)
		} else if !step.done {
			open = append(open, g)
		}
	}
	// Kafka refuses, for one, any list that names a cordoned broker.
	refused, failed := map[plan.PartitionID]error{}, map[plan.PartitionID]bool{}
	for i, err := range x.driver.Reassign(ctx, reorders) {
		if failed[reorders[i].Partition] = err != nil; admin.Refused(err) {
			refused[reorders[i].Partition] = err
		}
	}
	elections = slices.DeleteFunc(elections, func(id plan.PartitionID) bool { return failed[id] })
	for i, err := range x.driver.Elect(ctx, admin.Preferred, elections) {
		if admin.Refused(err) {
			refused[elections[i]] = err
		}
	}
	open = slices.DeleteFunc(open, func(g restartGoal) bool {
		cause := refused[g.id()]
		if errors.Is(cause, ErrDenied) {
			err = cmp.Or(err, cause)
		} else if cause != nil {
			missed = append(missed, restartMiss{id: g.id(), why: cause.Error()})
		}
		return cause != nil
	})
	return open, missed, err
}

// restartStep is what a partition needs next.
type restartStep struct {
	// order, if set, is the replica list to send, and elect asks for an election after it.
	order []int32
	elect bool
	// done says that the goal is met, or no longer applies.
	done bool
	miss restartMiss
}

// next decides from one look at the partition.
func (g restartGoal) next(p *admin.Partition, live []int32) restartStep {
	switch {
	case errors.Is(p.Err, kerr.UnknownTopicOrPartition):
		return restartStep{done: true}
	case p.Err != nil:
		return restartStep{}
	case !g.describes(p.TopicID, p.Replicas):
		return restartStep{done: true}
	}
	// Sending a list to a partition that is moving would replace its move. One that
	// was moving when it was recorded may still show the list from mid-move.
	moving := g.Moving || len(p.Adding)+len(p.Removing) > 0
	ordered := moving || slices.Equal(p.Replicas, g.order)
	led := p.Leader == g.leader || g.leader == plan.NoLeader
	eligible := slices.Contains(p.ISR, g.leader) && slices.Contains(live, g.leader)
	switch {
	case led && ordered:
		return restartStep{done: true}
	case !led && eligible && p.Replicas[0] == g.leader:
		return restartStep{elect: true}
	case !led && eligible && !moving:
		return restartStep{order: g.ledBy(g.leader), elect: true}
	case !ordered:
		return restartStep{order: g.order}
	case moving:
		return restartStep{miss: restartMiss{g.id(), "it is being reassigned, and cannot be reordered", true}}
	}
	return restartStep{miss: restartMiss{id: g.id(), why: fmt.Sprintf("broker %d is offline or out of sync", g.leader)}}
}
