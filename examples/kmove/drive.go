package main

import (
	"context"
	"errors"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/kmove/kmove/plan/format"
	"github.com/kmove/kmove/reassign"
	"github.com/kmove/kmove/reassign/reassigntest"
)

// runFlags belong to every command that changes a cluster through the executor.
type runFlags struct {
	journalFlags
	Verbose    bool   `short:"v" help:"Say when each change starts and ends."`
	Poll       period `placeholder:"10s" help:"The longest wait between two looks at the cluster (default: suited to the run)."`
	StallLimit period `placeholder:"30m" help:"Give up on a change that is stalled for this long, and revert it (default: wait)."`
}

// action is a blocking call of a runner.
type action func(context.Context, *reassign.Runner) (reassign.Status, error)

// drive carries out an action and prints how it ended. again names the command
// that takes it up after an interruption.
func (f runFlags) drive(ctx context.Context, at *site, cfg reassign.Config, again string, act action) (err error) {
	if cfg.Journal, err = f.journal(at); err != nil {
		return err
	}
	admin, err := at.admin(ctx)
	if err != nil {
		return err
	}
	show := &progress{con: at.con, verbose: f.Verbose, forward: cfg.OnEvent}
	cfg.OnEvent, cfg.PollInterval = show.event, time.Duration(f.Poll)
	cfg.Rules, cfg.StallLimit = at.rules, time.Duration(f.StallLimit)
	if at.memory != nil {
		return f.explainRefusal(at, rehearse(ctx, at.con, at.memory, cfg, act))
	}
	cfg.OnStatus = show.status

	// Only now is there anything to stop cleanly. A second signal kills.
	running, stop := signal.NotifyContext(ctx, os.Interrupt, syscall.SIGTERM)
	defer stop()
	context.AfterFunc(running, stop)
	runner := reassign.New(admin, cfg)
	status, err := act(running, runner)
	switch {
	case errors.Is(err, reassign.ErrJournalGone) && status.Started && !status.Ended:
		at.con.say("the journal is gone, so no other process could put the configs back; cancelling the run")
		status, err = cancelRun(ctx, runner)
	case running.Err() != nil && errors.Is(err, context.Canceled) && !errors.Is(err, reassign.ErrFenced):
		err = errors.New("interrupted; any copies in flight go on under their throttle")
	}
	if !status.Started {
		return f.explainRefusal(at, err)
	}
	at.con.sayStatus(status)
	at.con.sayOwed(status.Owed)
	switch {
	case errors.Is(err, reassign.ErrFenced):
		err = errors.Join(err, errors.New("once the other process has ended: "+f.howToGoOn(ctx, at, again)))
	case !status.Ended || errors.Is(err, reassign.ErrJournalGone):
		err = errors.Join(err, errors.New(f.howToGoOn(ctx, at, again)))
	case len(status.Owed) > 0:
		at.con.say("once the cluster is repaired: %s", f.howToGoOn(ctx, at, again))
	}
	return errors.Join(err, at.con.print(statusJSON(status)))
}

// cancelRun cancels the run that only this runner remembers.
func cancelRun(ctx context.Context, r *reassign.Runner) (reassign.Status, error) {
	run, status, err := r.Inspect(ctx)
	if err != nil {
		return status, err
	}
	return r.Cancel(ctx, run.Plan)
}

// explainRefusal adds a remedy to the error of a run that has not started.
func (f runFlags) explainRefusal(at *site, err error) error {
	if f.given() && errors.Is(err, reassign.ErrBusy) {
		return errors.Join(err, errors.New(f.howToGetTheJournal(at)))
	}
	return err
}

// rehearse carries out an action in memory, and prints the cluster as it ends up.
//
// It works on a copy of the journal, which may be all that remembers a real run.
// Only a journal without a run receives the rehearsal's, and only once that has ended.
func rehearse(ctx context.Context, con *console, memory *reassigntest.Cluster, cfg reassign.Config, act action) error {
	given, scratch := cfg.Journal, new(reassigntest.Journal)
	if cfg.Journal = scratch; given != nil {
		if _, err := copyJournal(ctx, scratch, given); err != nil {
			return err
		}
	}
	status, err := act(ctx, reassign.New(memory, cfg))
	if !status.Started {
		return err
	}
	con.sayStatus(status)
	con.say("rehearsed in memory, where it took %v; no cluster was changed", memory.Elapsed().Round(time.Second))
	if given != nil && err == nil && len(status.Owed) == 0 {
		var kept bool
		if kept, err = copyJournal(ctx, given, scratch); err == nil && !kept {
			con.say("the journal holds a run already, and stays as it is")
		}
	}
	return errors.Join(err, format.WriteCluster(con.stdout, memory.State()))
}

// copyJournal copies the entries of src to dst if that has none, and says whether it did.
func copyJournal(ctx context.Context, dst, src reassign.Journal) (copied bool, err error) {
	entries, err := src.Read(ctx)
	if err != nil {
		return false, err
	}
	if held, err := dst.Read(ctx); err != nil || len(held) > 0 {
		return false, err
	}
	w, err := dst.Lock(ctx)
	if err != nil {
		return false, err
	}
	defer func() { err = errors.Join(err, w.Close()) }()
	for _, entry := range entries {
		if err := w.Append(ctx, entry); err != nil {
			return false, err
		}
	}
	return true, nil
}
