package main

import (
	"context"
	"fmt"

	"github.com/kmove/kmove/plan"
	"github.com/kmove/kmove/reassign"
)

type journalFlags struct {
	Journal      name `group:"Journal" xor:"journal" placeholder:"FILE" help:"The file that records the run, so that any process can finish or undo it."`
	JournalTopic name `group:"Journal" xor:"journal" placeholder:"NAME" help:"The same in a topic of the cluster."`
}

const errNoJournal = wrongCall("name the run's journal with --journal FILE or --journal-topic NAME")

func (f journalFlags) given() bool { return f.Journal != "" || f.JournalTopic != "" }

// journal returns the journal, or nil if none is named.
func (f journalFlags) journal(at *site) (reassign.Journal, error) {
	switch {
	case f.Journal != "":
		return reassign.FileJournal(string(f.Journal)), nil
	case f.JournalTopic == "":
		return nil, nil
	case at.client == nil:
		return nil, wrongCall("--journal-topic needs a live cluster; give --bootstrap-server")
	}
	return reassign.TopicJournal(string(f.JournalTopic), at.options...), nil
}

// asFlag returns the journal's flag as it would be typed into a shell.
func (f journalFlags) asFlag() string {
	if f.Journal == "" {
		return typed("--journal-topic", string(f.JournalTopic))
	}
	return typed("--journal", string(f.Journal))
}

func (f journalFlags) recorded(ctx context.Context, at *site) (reassign.Run, error) {
	j, err := f.journal(at)
	if err != nil {
		return reassign.Run{}, err
	}
	if j == nil {
		return reassign.Run{}, errNoJournal
	}
	run, err := reassign.ReadJournal(ctx, j)
	if err != nil {
		return run, fmt.Errorf("%s: %w", f.asFlag(), err)
	}
	return run, nil
}

// runArg names a run by its journal or, if it has none, by its plan.
type runArg struct {
	Plan string `arg:"" optional:"" help:"The run's plan, if it has no journal."`
}

// find opens the source, and returns the run's plan.
func (a runArg) find(ctx context.Context, con *console, s source, f journalFlags) (*site, plan.Plan, error) {
	at, err := s.open(con)
	if err != nil {
		return nil, plan.Plan{}, err
	}
	if a.Plan != "" {
		p, err := at.readPlan(ctx, a.Plan, true)
		return at, p, err
	}
	run, err := f.recorded(ctx, at)
	return at, run.Plan, err
}

type statusCmd struct {
	runArg
	source
	journalFlags
}

func (cmd *statusCmd) Run(ctx context.Context, con *console) error {
	at, p, err := cmd.find(ctx, con, cmd.source, cmd.journalFlags)
	if err != nil {
		return err
	}
	journal, err := cmd.journal(at)
	if err != nil {
		return err
	}
	admin, err := at.admin(ctx)
	if err != nil {
		return err
	}
	status, err := reassign.New(admin, reassign.Config{Journal: journal}).Poll(ctx, p)
	if err != nil {
		return err
	}
	con.sayStatus(status)
	return con.print(statusJSON(status))
}

type resumeCmd struct {
	source
	runFlags
	paceFlags
	WindDown bool `help:"Start nothing more: let the copies in flight finish, and put the configs back."`
	Continue bool `help:"End a pause that the journal records."`
}

func (cmd *resumeCmd) Run(ctx context.Context, con *console) error {
	cfg, err := cmd.config()
	if err != nil {
		return err
	}
	if !cmd.given() {
		return errNoJournal
	}
	at, err := cmd.open(con)
	if err != nil {
		return err
	}
	return cmd.drive(ctx, at, cfg, "resume", func(ctx context.Context, r *reassign.Runner) (reassign.Status, error) {
		if cmd.Continue {
			r.Continue()
		}
		if cmd.WindDown {
			return r.WindDown(ctx)
		}
		return r.Resume(ctx)
	})
}

type cancelCmd struct {
	runArg
	source
	runFlags
}

func (cmd *cancelCmd) Run(ctx context.Context, con *console) error {
	at, p, err := cmd.find(ctx, con, cmd.source, cmd.journalFlags)
	if err != nil {
		return err
	}
	err = cmd.drive(ctx, at, reassign.Config{}, "cancel", func(ctx context.Context, r *reassign.Runner) (reassign.Status, error) {
		return r.Cancel(ctx, p)
	})
	if err == nil && !cmd.given() {
		con.say("without a journal the run's throttles are unknown; %s removes what is left", at.source.command("throttle clear"))
	}
	return err
}

type rollbackCmd struct {
	source
	journalFlags
}

func (*rollbackCmd) Help() string {
	return "A journal in a file is enough. With a source, the plan is checked against it and its risks are listed. " +
		"A live cluster is believed over the journal."
}

func (cmd *rollbackCmd) Run(ctx context.Context, con *console) (err error) {
	at, c := &site{con: con}, plan.Cluster{}
	checked := cmd.live() || cmd.offline()
	if checked {
		if at, c, err = cmd.look(ctx, con); err != nil {
			return err
		}
	}
	run, err := cmd.recorded(ctx, at)
	if err == nil && cmd.live() {
		// The cluster may show moves that a runner sent after it had lost the journal.
		j, _ := cmd.journal(at) // recorded has checked it
		run, _, err = reassign.New(reassign.Kafka(at.client), reassign.Config{Journal: j}).Inspect(ctx)
	}
	if err != nil {
		return err
	}
	if !run.Ended {
		return fmt.Errorf("the run has not ended, so moves may be in flight; first run %s", at.source.command("cancel", cmd.asFlag()))
	}
	p := run.Rollback
	if checked {
		if err := p.Check(c); err != nil {
			return fmt.Errorf("%w\nwithout a source the plan is printed unchecked, for 'kmove apply --skip-stale'", err)
		}
		p = p.For(c)
	}
	return con.printPlan(p)
}
