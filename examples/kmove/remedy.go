package main

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/kmove/kmove/reassign"
)

// A remedy is a whole command line, which works as printed in the state that the
// journal is in.

// typed returns a flag as it would be typed into a shell.
func typed(flag, value string) string {
	if strings.Trim(strings.ToLower(value), "abcdefghijklmnopqrstuvwxyz0123456789._-/:,") != "" {
		value = "'" + strings.ReplaceAll(value, "'", `'\''`) + "'"
	}
	return flag + "=" + value
}

// command returns a command line for the live cluster, in quotes. If the source
// is not live, it says what to add.
func (s source) command(words ...string) string {
	for _, f := range [][2]string{{"--bootstrap-server", s.BootstrapServer}, {"--command-config", s.CommandConfig}, {"--rules", s.Rules}} {
		if f[1] != "" {
			words = append(words, typed(f[0], f[1]))
		}
	}
	line := "'kmove " + strings.Join(words, " ") + "'"
	if !s.live() {
		line += " with the cluster's --bootstrap-server"
	}
	return line
}

// howToGoOn says how to finish a run that this process leaves unfinished. It asks
// the journal, which may have been deleted, or cancelled by another process.
func (f journalFlags) howToGoOn(ctx context.Context, at *site, command string) string {
	tidy := at.source.command("throttle clear")
	if !f.given() {
		return fmt.Sprintf("there is no journal: run the same command again to finish, and then %s to remove the throttles left", tidy)
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 5*time.Second)
	defer cancel()
	switch run, err := f.recorded(ctx, at); {
	case errors.Is(err, reassign.ErrNoRun):
		return fmt.Sprintf("the journal is gone: apply the plan again for what is left of it, or run %s to remove any throttles left", tidy)
	case err == nil && run.Cancelled:
		command = "cancel"
	}
	return "to finish, run " + at.source.command(command, f.asFlag())
}

// howToGetTheJournal says what to do about a journal that has another run, or another runner.
func (f journalFlags) howToGetTheJournal(at *site) string {
	line := func(command string) string { return at.source.command(command, f.asFlag()) }
	return fmt.Sprintf("%s shows the journal's run. Once no process is running it:\n  %s finishes it;\n  %s reverts the moves in flight;\n"+
		"  the flag --replace of apply gives it a new plan, and keeps the copies that are still useful.", line("status"), line("resume"), line("cancel"))
}
