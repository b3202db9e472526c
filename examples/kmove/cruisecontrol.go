package main

import (
	"context"
	"io"
	"os"
	"slices"
	"strings"

	"github.com/kmove/kmove/plan/format"
)

type importCruiseControlCmd struct {
	Files []string `arg:"" help:"Cruise Control's capacity.json, its brokerSets.json, or both."`
	Pool  []string `placeholder:"SET=TOPICS" sep:"none" help:"The topics of a broker set, as names or patterns with commas between. With a source, each other topic joins the set that holds it."`
	source
}

func (cmd *importCruiseControlCmd) Run(ctx context.Context, con *console) error {
	opts := format.CruiseControlOptions{Pools: map[string][]string{}}
	for _, pool := range cmd.Pool {
		set, topics, _ := strings.Cut(pool, "=")
		names := strings.FieldsFunc(topics, func(r rune) bool { return r == ',' || r == ' ' })
		if len(names) == 0 {
			return wrongCallf("--pool %q: give a broker set and its topics, as in 'blue=billing-*,ledger'", pool)
		}
		opts.Pools[set] = append(opts.Pools[set], names...)
	}
	var files []io.Reader
	for _, path := range cmd.Files {
		f, err := os.Open(path)
		if err != nil {
			return err
		}
		con.closers = append(con.closers, func() { _ = f.Close() })
		files = append(files, f)
	}
	if cmd.live() || cmd.offline() {
		var err error
		if _, opts.Cluster, err = cmd.look(ctx, con); err != nil {
			return err
		}
	}
	rules, notes, err := format.ImportCruiseControl(opts, files...)
	if err != nil {
		return err
	}
	for _, note := range notes {
		con.say("note: %s", note)
	}
	if len(rules.Topics) == 0 && slices.ContainsFunc(notes, func(note string) bool { return strings.Contains(note, "broker set") }) {
		con.say("To give broker sets their topics, add --pool SET=TOPICS, --bootstrap-server or --snapshot.")
	}
	return format.WriteRules(con.stdout, rules)
}
