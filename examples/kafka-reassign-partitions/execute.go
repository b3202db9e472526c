package main

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/kmove/kmove/plan"
)

const (
	emptyTarget = "Partition reassignment list cannot be empty"
	movesExist  = "Cannot execute because there is an existing partition assignment.  " +
		"Use --additional to override this and create a new partition assignment in addition to the existing one. " +
		"The --additional flag can also be used to change the throttle by resubmitting the current reassignment."
	// unknownClass is the Java exception that the stock tool names in these lines.
	unknownClass = "org.apache.kafka.common.errors.UnknownTopicOrPartitionException"
)

func unknownTopic(name string) error { return stockf("%s: Topic %s not found.", unknownClass, name) }

// execute starts every move at once and leaves its throttle for --verify to
// clear. That is not a job for a reassign.Runner, which holds moves back,
// elects leaders, and expects to be there to put the configs back.
func (t *tool) execute(ctx context.Context, target plan.Assignment) error {
	if len(target) == 0 {
		return stockf(emptyTarget)
	}
	if moves, err := t.listMoves(ctx); err != nil {
		return err
	} else if len(moves) > 0 && !t.has(flagAdditional) {
		return bareError(movesExist)
	}
	s, err := t.look(ctx)
	if err != nil {
		return err
	}
	if err := s.check(target); err != nil {
		return err
	}
	rollback, refused := plan.Assignment{}, refusals{}
	for id, to := range target {
		rollback[id] = s.byID[id].From()
		// Checked here because controllers before 4.1 cannot be asked to.
		if was := len(rollback[id].Replicas); t.has(flagKeepFactor) && was != len(to.Replicas) {
			refused[id] = fmt.Sprintf("The replication factor is changed from %d to %d", was, len(to.Replicas))
		}
	}
	err = t.printAssignment("Current partition replica assignment\n\n", rollback, "\nSave this to use as the --reassignment-json-file option during rollback\n")
	if err != nil {
		return err
	}
	if err := t.throttle(ctx, s, refused.from(target)); err != nil {
		return err
	}
	if err := t.start(ctx, s, target, refused); err != nil {
		return err
	}
	if err := refused.under("Error reassigning partition(s):"); err != nil {
		return err
	}
	fmt.Fprintf(t.out, "Successfully started partition reassignment%s for %s\n", plural(len(target)), join(sortedIDs(target), ","))
	return t.startDirMoves(ctx, dirMoves(target))
}

// from returns the part of a target that is not refused.
func (r refusals) from(target plan.Assignment) plan.Assignment {
	rest := maps.Clone(target)
	for id := range r {
		delete(rest, id)
	}
	return rest
}

// check reports the first thing that a target names and the cluster lacks.
func (s state) check(target plan.Assignment) error {
	ids := sortedIDs(target)
	for _, id := range ids {
		for _, b := range target[id].Replicas {
			if !s.live(b) {
				return stockf("Unknown broker id %d", b)
			}
		}
	}
	var missing []plan.PartitionID
	for _, id := range ids {
		if !s.hasTopic(id.Topic) {
			return unknownTopic(id.Topic)
		} else if _, ok := s.byID[id]; !ok {
			missing = append(missing, id)
		}
	}
	if len(missing) > 0 {
		return stockf("%s: Unable to find partition: %s", unknownClass, join(missing, ", "))
	}
	for _, m := range dirMoves(target) {
		var paths []string
		b, _ := s.Broker(m.broker)
		for _, dir := range b.LogDirs {
			paths = append(paths, dir.Path)
		}
		if paths != nil && !slices.Contains(paths, m.dir) {
			return m.failed(fmt.Errorf("broker %d has no log dir %q, only %q; nothing was changed", m.broker, m.dir, paths))
		}
	}
	return nil
}

// start submits the part of the target that is not refused, and adds to the refusals.
func (t *tool) start(ctx context.Context, s state, target plan.Assignment, refused refusals) error {
	var astray []plan.PartitionID
	for id, to := range refused.from(target) {
		if mustRevert(s.byID[id], to) {
			astray = append(astray, id)
		}
	}
	s, err := t.revert(ctx, s, astray, refused)
	if err != nil {
		return err
	}
	target = refused.from(target)
	// A new replica that is first created in another dir would be copied twice.
	fresh := slices.DeleteFunc(dirMoves(target), func(m dirMove) bool { return slices.Contains(s.byID[m.id].Replicas, m.broker) })
	if _, _, err := t.askForDirs(ctx, fresh); err != nil {
		return err
	}
	return t.submit(ctx, target, refused)
}

// mustRevert reports whether p's move must be cancelled before it gets a new
// target. KRaft would mix the two: the move can then hang for ever, with a
// broker both adding and removing, or end on other brokers than were asked for.
func mustRevert(p plan.Partition, to plan.Placement) bool {
	hung := slices.ContainsFunc(p.Adding, func(b int32) bool { return slices.Contains(p.Removing, b) })
	return p.Moving() && (hung || !sameBrokers(p.To(), to))
}

func sameBrokers(a, b plan.Placement) bool {
	return slices.Equal(slices.Sorted(slices.Values(a.Replicas)), slices.Sorted(slices.Values(b.Replicas)))
}
