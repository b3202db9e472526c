package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/kmove/kmove/internal/admin"
	"github.com/kmove/kmove/plan"
)

// dirMove asks for one replica to be in a log dir.
type dirMove struct {
	id     plan.PartitionID
	broker int32
	dir    string
}

func (m dirMove) String() string { return fmt.Sprintf("%v-%d", m.id, m.broker) }

func (m dirMove) failed(cause error) error { return stockf("Failed to alter dir for %v\n%w", m, cause) }

// dirMoves returns the dirs that a target names, by broker and then by partition.
func dirMoves(target plan.Assignment) []dirMove {
	var moves []dirMove
	for id, to := range target {
		for i, dir := range to.Dirs {
			if dir != "" {
				moves = append(moves, dirMove{id, to.Replicas[i], dir})
			}
		}
	}
	slices.SortFunc(moves, func(a, b dirMove) int { return cmp.Or(cmp.Compare(a.broker, b.broker), a.id.Compare(b.id)) })
	return moves
}

// dirs returns where a replica is, and where it is being moved to; "" is nowhere.
func (s state) dirs(m dirMove) (current, future string) {
	p := s.byID[m.id]
	return plan.Placement{Replicas: p.Replicas, Dirs: p.Dirs}.Dir(m.broker), p.FutureDirs[m.broker]
}

// startDirMoves repeats each request until its broker has the replica, for as long as --timeout allows.
func (t *tool) startDirMoves(ctx context.Context, moves []dirMove) error {
	limit := time.Duration(min(max(t.timeoutMillis, 0), math.MaxInt32)) * time.Millisecond
	ok, err := await(ctx, limit, func() (bool, error) {
		started, waiting, err := t.askForDirs(ctx, moves)
		for _, m := range started {
			fmt.Fprintf(t.out, "Successfully started moving log directory to %s for replica %v with broker %d \n", m.dir, m.id, m.broker)
		}
		moves = waiting
		return len(moves) == 0, err
	})
	if ok || err != nil {
		return err
	}
	return bareError(fmt.Sprintf("Timed out before log directory move%s could be started for: %s", plural(len(moves)), join(moves, ",")))
}

// askForDirs sends each broker its moves. One that does not have a replica yet
// remembers the dir, and creates the replica there.
func (t *tool) askForDirs(ctx context.Context, moves []dirMove) (started, waiting []dirMove, err error) {
	list := make([]admin.DirMove, len(moves))
	for i, m := range moves {
		list[i] = admin.DirMove{Partition: m.id, Broker: m.broker, Dir: m.dir}
	}
	for i, cause := range t.driver.StartDirMoves(ctx, list) {
		switch {
		case cause == nil:
			started = append(started, moves[i])
		case errors.Is(cause, kerr.ReplicaNotAvailable):
			waiting = append(waiting, moves[i])
		case err == nil:
			err = moves[i].failed(cause)
		}
	}
	return started, waiting, err
}
