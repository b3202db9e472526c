package main

import (
	"context"
	"io"

	"github.com/kmove/kmove/plan/report"
)

type reportCmd struct {
	planArg
	HTML string `placeholder:"OUT" help:"Write one self-contained page to this file."`
	Text string `placeholder:"OUT" help:"Write the text to this file. With neither file, it goes to standard error."`
	sampledSource
}

func (cmd *reportCmd) Run(ctx context.Context, con *console) error {
	if cmd.HTML == "-" || cmd.Text == "-" {
		return wrongCall("standard output carries JSON alone; name a file for the report")
	}
	_, c, err := cmd.look(ctx, con, false)
	if err != nil {
		return err
	}
	p, err := (&site{con: con, files: c}).readPlan(ctx, cmd.Plan, false)
	if err != nil {
		return err
	}
	if cmd.HTML == "" && cmd.Text == "" {
		return report.Text(con.stderr, c, p)
	}
	if err := con.save(cmd.HTML, func(w io.Writer) error { return report.HTML(w, c, p) }); err != nil {
		return err
	}
	return con.save(cmd.Text, func(w io.Writer) error { return report.Text(w, c, p) })
}
