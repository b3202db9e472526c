package main

import (
	"context"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/kmove/kmove/plan"
	"github.com/kmove/kmove/plan/format"
	"github.com/kmove/kmove/reassign"
	"github.com/kmove/kmove/reassign/connect"
	"github.com/kmove/kmove/reassign/reassigntest"
)

// source says which cluster a command is about: a live one, or one in files.
type source struct {
	BootstrapServer string       `group:"Source" placeholder:"HOSTS" help:"A live cluster, as host:port with commas between."`
	CommandConfig   string       `group:"Source" placeholder:"FILE" help:"Java client properties, for TLS and SASL."`
	Snapshot        []string     `group:"Source" placeholder:"FILE" sep:"none" help:"Work offline on a snapshot or the output of Kafka's tools; - is standard input. Repeat it to merge files."`
	Racks           format.Racks `group:"Source" placeholder:"1:a,2:b" help:"Racks, where the source lacks them. A broker that it does not know is added; give the id alone if it has no rack."`
	Rules           string       `group:"Source" placeholder:"FILE" help:"Your rules, as JSON or YAML, in place of any that a snapshot has."`
}

func (s source) live() bool    { return s.BootstrapServer != "" || s.CommandConfig != "" }
func (s source) offline() bool { return len(s.Snapshot) > 0 }

// site is an opened source.
type site struct {
	con    *console
	source source
	// client and options are set for a live cluster, and files for the other kind.
	client  *kgo.Client
	options []kgo.Opt
	files   plan.Cluster
	racks   format.Racks
	// rules are those of --rules, or else of the files.
	rules plan.Rules
	// memory stands in for the cluster of the files, once admin has been called.
	memory *reassigntest.Cluster
}

// open reads the source's files, or readies a client for the rest of the command.
func (s source) open(con *console) (*site, error) {
	at := &site{con: con, source: s, racks: s.Racks}
	var err error
	if s.Rules != "" {
		if at.rules, err = readRules(s.Rules); err != nil {
			return nil, err
		}
	}
	switch {
	case s.live() && s.offline():
		return nil, wrongCall("--snapshot works offline, and cannot go with --bootstrap-server or --command-config")
	case s.offline():
		files := make([]*format.File, len(s.Snapshot))
		for i, path := range s.Snapshot {
			if files[i], err = con.read(path); err != nil {
				return nil, err
			}
		}
		var notes []string
		at.files, notes, err = format.MergeWithNotes(files...)
		for _, note := range notes {
			con.say("note: %s", note)
		}
		if s.Rules == "" {
			at.rules = at.files.Rules
		}
		return at, err
	case !s.live():
		return nil, wrongCall("name a cluster with --bootstrap-server HOSTS, or a file with --snapshot FILE")
	}
	if at.options, err = connect.Options(s.BootstrapServer, s.CommandConfig); err != nil {
		return nil, err
	}
	if at.client, err = kgo.NewClient(at.options...); err != nil {
		return nil, wrongCallf("--bootstrap-server: %v", err)
	}
	con.closers = append(con.closers, at.client.Close)
	return at, nil
}

// look opens the source and reads its cluster.
func (s source) look(ctx context.Context, con *console) (*site, plan.Cluster, error) {
	at, err := s.open(con)
	if err != nil {
		return nil, plan.Cluster{}, err
	}
	c, err := at.cluster(ctx)
	return at, c, err
}

func (at *site) cluster(ctx context.Context) (c plan.Cluster, err error) {
	if c = at.files; at.client != nil {
		if c, err = reassign.Snapshot(ctx, reassign.Kafka(at.client)); err != nil {
			return c, err
		}
		at.con.sayGaps(c)
	}
	if c.Rules = at.rules; len(at.racks) > 0 {
		c = at.racks.Apply(c)
	}
	return c, nil
}

// admin returns the live cluster, or else one in memory that starts as the files have it.
func (at *site) admin(ctx context.Context) (reassign.Admin, error) {
	if at.client != nil {
		return reassign.Kafka(at.client), nil
	}
	c, err := at.cluster(ctx)
	if err == nil {
		at.memory, err = reassigntest.New(c, reassigntest.Options{})
	}
	return at.memory, err
}
