package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strconv"

	"github.com/kmove/kmove/logdir"
	"github.com/kmove/kmove/plan"
	"github.com/kmove/kmove/plan/format"
	"github.com/kmove/kmove/plan/resilience"
	"github.com/kmove/kmove/reassign"
)

// againstCapacity reads the source's cluster. It measures a live one if the rules
// give its brokers capacities, and otherwise only on request.
func (s sampledSource) againstCapacity(ctx context.Context, con *console) (plan.Cluster, error) {
	at, c, err := s.look(ctx, con, false)
	if err != nil {
		return c, err
	}
	con.sayUnmatched(c)
	limited := func(b plan.Broker) bool { return b.Limits != plan.Limits{} }
	if s.offline() || s.given() != "" || !slices.ContainsFunc(c.WithRulesApplied().Brokers, limited) {
		return c, nil
	}
	return s.measure(ctx, con, reassign.Kafka(at.client), c)
}

type whatIfCmd struct {
	Lose     brokers `placeholder:"3,4" help:"Brokers that are lost."`
	LoseRack names   `placeholder:"a" help:"Racks that are lost."`
	LoseDisk dirs    `placeholder:"3:/data1" help:"Log dirs whose disks are lost."`
	Each     bool    `help:"Rank the loss of every single broker, disk and rack, the worst first."`
	sampledSource
}

type whatIfResult struct {
	Safe bool `json:"safe"`
	resilience.Outcome
	Overloaded []int32 `json:"overloaded"`
}

type eachResult struct {
	Safe     bool                 `json:"safe"`
	Failures []resilience.Summary `json:"failures"`
}

func (cmd *whatIfCmd) Run(ctx context.Context, con *console) error {
	lost := resilience.Failure{Brokers: cmd.Lose, Racks: cmd.LoseRack}
	if cmd.LoseDisk != nil {
		lost.Disks = list(cmd.LoseDisk, func(d logdir.Dir) resilience.Disk { return resilience.Disk{Broker: d.Broker, Dir: d.Path} })
	}
	switch named := len(lost.Brokers)+len(lost.Racks)+len(lost.Disks) > 0; {
	case named && cmd.Each:
		return wrongCall("--each tries every failure, and cannot go with --lose, --lose-rack or --lose-disk")
	case !named && !cmd.Each:
		return wrongCall("say what is lost with --lose, --lose-rack or --lose-disk, or try every failure with --each")
	}
	c, err := cmd.againstCapacity(ctx, con)
	if err != nil {
		return err
	}
	if cmd.Each {
		return printEach(con, c)
	}
	outcome, err := resilience.WhatIf(c, lost)
	if err != nil {
		return err
	}
	con.say("%v", outcome)
	summary := outcome.Summary()
	return con.print(whatIfResult{summary.Safe(), outcome, orEmpty(summary.Overloaded)})
}

func printEach(con *console, c plan.Cluster) error {
	failures, err := resilience.Each(c)
	if err != nil {
		return err
	}
	harmful := 0
	for _, f := range failures {
		if !f.Safe() {
			harmful++
		}
	}
	con.say("%d of %d single failures harm a partition or overload a broker; the worst come first", harmful, len(failures))
	const shown = 10
	for _, f := range failures[:min(len(failures), shown)] {
		con.say("  %v", f)
	}
	if len(failures) > shown {
		con.say("  and %d more", len(failures)-shown)
	}
	return con.print(eachResult{harmful == 0, failures})
}

// factor multiplies something, and is zero unless its flag is given.
type factor float64

func (f *factor) UnmarshalText(text []byte) error {
	v, err := strconv.ParseFloat(string(text), 64)
	if positive := v > 0; err != nil || !positive {
		return fmt.Errorf("%q is not a factor above 0, such as 1.5 for half as much again", text)
	}
	*f = factor(v)
	return nil
}

type sizeCmd struct {
	Target  fraction `placeholder:"0.8" help:"The share of its capacity that no broker may exceed, even with a rack lost (default: 0.8)."`
	Growth  factor   `placeholder:"1.5" help:"Size for this many times today's load."`
	Plan    name     `placeholder:"OUT" help:"Write the plan that reaches the answer to this file."`
	Cluster name     `placeholder:"OUT" help:"Write the snapshot that the plan is for, with the new brokers, to this file."`
	planner
}

func (cmd *sizeCmd) Run(ctx context.Context, con *console) error {
	if cmd.Plan == "-" || cmd.Cluster == "-" {
		return wrongCall("standard output carries the answer; name a file for --plan and --cluster")
	}
	c, err := cmd.againstCapacity(ctx, con)
	if err != nil {
		return err
	}
	s, err := resilience.Size(c, resilience.SizeOptions{Target: float64(cmd.Target), Growth: float64(cmd.Growth)})
	if err != nil {
		return err
	}
	con.say("%v", s)
	err = con.save(string(cmd.Plan), func(w io.Writer) error {
		p, err := cmd.place(con, s.Cluster, s.Plan)
		if err != nil {
			return err
		}
		return format.WritePlan(w, p)
	})
	if err != nil {
		return err
	}
	if err := con.save(string(cmd.Cluster), func(w io.Writer) error { return format.WriteCluster(w, s.Cluster) }); err != nil {
		return err
	}
	s.Plan, s.Cluster = plan.Plan{}, plan.Cluster{} // these go to files of their own
	return con.print(s)
}

// save writes a file, unless its path is empty. It renders first, so that a
// failure leaves an earlier file whole.
func (con *console) save(path string, render func(io.Writer) error) error {
	if path == "" {
		return nil
	}
	var out bytes.Buffer
	if err := render(&out); err != nil {
		return err
	}
	if err := os.WriteFile(path, out.Bytes(), 0o666); err != nil {
		return err
	}
	con.say("wrote %s", path)
	return nil
}

type checkRestartCmd struct {
	Brokers brokers `required:"" aliases:"broker" placeholder:"4,5" help:"The brokers that would be down at the same time."`
	source
}

type restartResult struct {
	Safe bool `json:"safe"`
	resilience.Impact
}

func (cmd *checkRestartCmd) Run(ctx context.Context, con *console) error {
	_, c, err := cmd.look(ctx, con)
	if err != nil {
		return err
	}
	outcome, err := resilience.WhatIf(c, resilience.Failure{Brokers: cmd.Brokers})
	if err != nil {
		return err
	}
	impact := outcome.Impact
	if err = con.print(restartResult{impact.Safe(), impact}); !impact.Safe() {
		return errors.Join(errors.New(impact.String()), err)
	}
	con.say("%v", impact)
	return err
}

type restartWavesCmd struct {
	Brokers    brokers `placeholder:"1,2,3" help:"The brokers to restart (default: all that are live)."`
	MaxBrokers count   `placeholder:"N" help:"The most brokers in a wave."`
	Apart      brokers `placeholder:"1,2,3" help:"Brokers of which no two may be down together, such as those that are also controllers."`
	MinISR     count   `name:"min-isr" placeholder:"N" help:"Keep this many replicas in sync, even where a topic asks for fewer (default: two, where losing one rack would leave two)."`
	sampledSource
}

type wavesResult struct {
	resilience.Schedule
	Safe bool `json:"safe"`
}

func (cmd *restartWavesCmd) Run(ctx context.Context, con *console) error {
	c, err := cmd.againstCapacity(ctx, con)
	if err != nil {
		return err
	}
	s, err := resilience.RestartWaves(c, resilience.WaveOptions{
		Brokers: cmd.Brokers, MaxBrokers: int(cmd.MaxBrokers), Apart: cmd.Apart, MinISR: int(cmd.MinISR),
	})
	if err != nil {
		return err
	}
	con.say("%v", s)
	return con.print(wavesResult{s, s.Safe()})
}
