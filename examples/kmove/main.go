// Kmove plans and carries out Kafka partition reassignments from the command line.
//
//	kmove plan rebalance --bootstrap-server localhost:9092 > plan.json
//	kmove apply --bootstrap-server localhost:9092 --throttle 50MiB --journal run.journal plan.json
//
// Standard output carries JSON alone, and standard error whatever is for people.
// It exits with 0 on success, 1 on a failure and 2 on a wrong call.
// docs/command-line.md describes the commands.
package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/alecthomas/kong"

	"github.com/kmove/kmove/plan"
	"github.com/kmove/kmove/reassign"
)

type commands struct {
	Snapshot     snapshotCmd     `cmd:"" group:"Look" help:"Print the cluster as it is now."`
	Top          topCmd          `cmd:"" group:"Look" help:"Rank brokers, topics and partitions by traffic or size."`
	CheckRestart checkRestartCmd `cmd:"" group:"Look" help:"Say whether brokers can be stopped now; exit 1 if not."`
	Check        checkCmd        `cmd:"" group:"Look" help:"List what breaks the rules or is unhealthy; exit 1 if anything does."`
	WhatIf       whatIfCmd       `cmd:"" group:"Look" help:"Say what the loss of brokers, disks or a rack would do."`
	Size         sizeCmd         `cmd:"" group:"Look" help:"Find the fewest brokers that carry the load with a rack lost."`
	RestartWaves restartWavesCmd `cmd:"" group:"Look" help:"Group the brokers that may be restarted together."`
	Plan         planCmds        `cmd:"" group:"Plan" help:"Print a plan. Planning changes nothing."`
	Forecast     forecastCmd     `cmd:"" group:"Plan" help:"Say how long a plan will take."`
	Report       reportCmd       `cmd:"" group:"Plan" help:"Show a plan as text or as a page."`
	Apply        applyCmd        `cmd:"" group:"Run" help:"Run a plan to its end. With --snapshot, rehearse it in memory."`
	Status       statusCmd       `cmd:"" group:"Run" help:"Say how a run stands."`
	Resume       resumeCmd       `cmd:"" group:"Run" help:"Finish the run in a journal, at a new rate if one is given."`
	Cancel       cancelCmd       `cmd:"" group:"Run" help:"Stop a run, and revert the moves in flight."`
	Rollback     rollbackCmd     `cmd:"" group:"Run" help:"Print the plan that undoes the run in a journal."`
	Restore      restoreCmd      `cmd:"" group:"Run" help:"Bring back the followers that a journal's runs have shed."`
	Autopilot    autopilotCmd    `cmd:"" group:"Run" help:"Heal and balance a cluster until interrupted. With --snapshot, rehearse that in memory."`
	Throttle     throttleCmds    `cmd:"" group:"Chores" help:"Show and clear throttles, or throttle a broker's recovery."`
	Topic        topicCmds       `cmd:"" group:"Chores" help:"List, describe, create, grow, configure and delete topics."`

	ImportCruiseControl importCruiseControlCmd `cmd:"" group:"Chores" help:"Print a rules file made from Cruise Control's capacity and broker set files."`
}

const (
	exitFailure   = 1
	exitWrongCall = 2
)

// wrongCall is a fault in the command line, as opposed to the cluster or a file.
type wrongCall string

func (e wrongCall) Error() string { return string(e) }

func wrongCallf(format string, args ...any) error { return wrongCall(fmt.Sprintf(format, args...)) }

// remedies say what to do on the command line about the library's errors.
var remedies = []struct {
	class   error
	command string // empty is any
	hint    string
}{
	{reassign.ErrRisk, "", "Nothing was changed. To run a risk, name it with --accept."},
	{plan.ErrStale, "apply", "--skip-stale runs what is not stale."},
	{plan.ErrImpossible, "plan drain", "--partial moves all that can be moved, and lists the rest."},
	{plan.ErrNotFound, "plan", "A new, empty broker is in no file of Kafka's tools: add it with --racks 4, or with --racks 4:a if brokers have racks."},
	{plan.ErrMissingData, "", "'kmove snapshot --sample 30s' records sizes and traffic, and --racks gives racks."},
}

func main() {
	os.Exit(run(context.Background(), os.Args[1:], os.Stdin, os.Stdout, os.Stderr))
}

// run carries out a command line and returns the exit code.
func run(ctx context.Context, args []string, stdin io.Reader, stdout, stderr io.Writer) int {
	con := newConsole(stdin, stdout, stderr)
	defer con.close()
	helped := false
	parser := kong.Must(&commands{},
		kong.Name("kmove"),
		kong.Description("Plan and carry out Kafka partition reassignments. Sizes and rates take plain bytes or units, such as 50MiB or 2TB."),
		kong.Writers(stderr, stderr),
		kong.ConfigureHelp(kong.HelpOptions{Compact: true, NoExpandSubcommands: true, WrapUpperBound: 120}),
		kong.Exit(func(int) { helped = true }),
		kong.BindFor(ctx),
		kong.Bind(con),
	)
	call, err := parser.Parse(args)
	var unparsed *kong.ParseError
	switch {
	case helped:
		return 0
	case len(args) == 0 && errors.As(err, &unparsed):
		_ = unparsed.Context.PrintUsage(false)
		return exitWrongCall
	case errors.As(err, &unparsed):
		call, err = unparsed.Context, wrongCall(err.Error())
	case err == nil:
		err = call.Run()
	}
	if err == nil {
		return 0
	}
	con.say("kmove: %v", err)
	if !errors.As(err, new(wrongCall)) {
		for _, r := range remedies {
			if errors.Is(err, r.class) && (r.command == "" || strings.HasPrefix(call.Command(), r.command)) {
				con.say("%s", r.hint)
			}
		}
		return exitFailure
	}
	command := "kmove"
	for _, step := range call.Path {
		if step.Command != nil {
			command += " " + step.Command.Name
		}
	}
	con.say("See '%s --help'.", command)
	return exitWrongCall
}
