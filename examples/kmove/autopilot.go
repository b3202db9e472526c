package main

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"regexp"
	"strings"
	"syscall"
	"time"

	"github.com/kmove/kmove/plan"
	"github.com/kmove/kmove/plan/format"
	"github.com/kmove/kmove/reassign"
	"github.com/kmove/kmove/reassign/autopilot"
	"github.com/kmove/kmove/reassign/autopilot/rehearsal"
	"github.com/kmove/kmove/reassign/reassigntest"
	"github.com/kmove/kmove/throttle"
)

// autopilotFlags are named after the fields of autopilot.Settings, so that a refusal can name the flag.
type autopilotFlags struct {
	scopeFlags
	Off []autopilot.Job `group:"Autopilot" placeholder:"JOB" help:"Switch off some of heal, relieve, repair, elect and balance."`

	HealAfter   period   `group:"Autopilot" placeholder:"30m" help:"How long a broker or disk must be down before it is replaced."`
	MaxDown     fraction `group:"Autopilot" placeholder:"0.33" help:"Heal nothing while more than this share of the brokers is down."`
	DiskLimit   fraction `group:"Autopilot" placeholder:"0.9" help:"Relieve a disk that is this full ..."`
	DiskHorizon period   `group:"Autopilot" placeholder:"6h" help:"... or is on course to fill within this time."`

	Balance   plan.Aim `group:"Autopilot" placeholder:"AIMS" help:"Any of count,topics,bytes,traffic,egress,cpu,failover (default: the first three)."`
	Trigger   fraction `group:"Autopilot" placeholder:"0.2" help:"Balance when a broker is this far from its share ..."`
	Tolerance fraction `group:"Autopilot" placeholder:"0.05" help:"... and bring it this near."`
	Settle    period   `group:"Autopilot" placeholder:"10m" help:"How long the set of live brokers must be unchanged before balancing starts."`
	Smoothing period   `group:"Autopilot" placeholder:"12h" help:"The time over which sizes and loads are averaged."`
	Patience  period   `group:"Autopilot" placeholder:"6h" help:"How long an imbalance of sizes or loads must last."`
	CoolDown  period   `group:"Autopilot" placeholder:"24h" help:"How long balancing leaves alone a partition that was moved."`

	DailyBytes size              `group:"Autopilot" placeholder:"SIZE" help:"The most to copy in 24 hours, unless it is urgent (default: two thirds of what the cluster stores)."`
	Hours      []autopilot.Hours `group:"Autopilot" placeholder:"WINDOW" sep:"none" help:"Do only urgent work outside this window, such as 'Mon-Fri 22:00-06:00 Europe/Berlin'. Repeat it for more."`
}

func (f autopilotFlags) settings() autopilot.Settings {
	return autopilot.Settings{
		Topics: f.scope(), Off: f.Off, HealAfter: time.Duration(f.HealAfter), MaxDown: float64(f.MaxDown),
		DiskLimit: float64(f.DiskLimit), DiskHorizon: time.Duration(f.DiskHorizon),
		Balance: f.Balance, Trigger: float64(f.Trigger), Tolerance: float64(f.Tolerance), Settle: time.Duration(f.Settle),
		Smoothing: time.Duration(f.Smoothing), Patience: time.Duration(f.Patience), CoolDown: time.Duration(f.CoolDown),
		DailyBytes: plan.Optional[plan.Bytes](f.DailyBytes), Hours: f.Hours,
	}
}

type autopilotCmd struct {
	sampledSource
	journalFlags
	paceFlags
	autopilotFlags
	Interval period  `group:"Autopilot" placeholder:"1m" help:"The time between two passes."`
	DryRun   bool    `group:"Autopilot" help:"Say what would be done, and change nothing."`
	Listen   address `group:"Autopilot" placeholder:"ADDR" help:"Serve /metrics, /healthz and /status, all read-only, at this host:port."`
	Verbose  bool    `short:"v" help:"Say when each change starts and ends."`

	Story name   `group:"Rehearsal" placeholder:"FILE" help:"What happens to the cluster meanwhile."`
	For   period `group:"Rehearsal" placeholder:"720h" help:"How long to rehearse."`
	HTML  name   `group:"Rehearsal" placeholder:"OUT" help:"Draw the rehearsal as one self-contained page in this file."`
}

func (*autopilotCmd) Help() string {
	return "On a live cluster it runs until it is interrupted, and then prints its status. SIGUSR1 pauses it and SIGUSR2 continues it. " +
		"With --snapshot it rehearses in memory, and prints the cluster as it ends up with what was decided."
}

func (cmd *autopilotCmd) Run(ctx context.Context, con *console) error {
	if err := cmd.checkCall(); err != nil {
		return err
	}
	pace, err := cmd.config()
	if err != nil {
		return err
	}
	at, err := cmd.open(con)
	if err != nil {
		return err
	}
	cfg := autopilot.Config{
		Settings: cmd.settings(), Interval: time.Duration(cmd.Interval), DryRun: cmd.DryRun,
		Throttle: pace.Throttle, Policy: pace.Policy, Window: pace.Window,
	}
	if cfg.Rules = at.rules; pace.Adaptive.Cap > 0 {
		cfg.Policy = throttle.Adaptive(pace.Adaptive.Floor, pace.Adaptive.Cap)
	}
	if cmd.offline() {
		return asFlags(cmd.rehearse(ctx, at, cfg))
	}
	return asFlags(cmd.fly(ctx, at, cfg))
}

func (cmd *autopilotCmd) checkCall() error {
	loadFlag := cmd.loadFlags.given()
	switch offline := cmd.offline(); {
	case cmd.Throttle == 0 && cmd.ThrottleCap == 0 && !cmd.DryRun:
		return wrongCall("the autopilot copies data: give --throttle RATE, or --throttle unlimited")
	case offline && cmd.For == 0:
		return wrongCall("say how long to rehearse, as in --for 720h")
	case offline && loadFlag != "":
		return wrongCallf("%s needs a live cluster; give it to 'kmove snapshot' to have the load in the file", loadFlag)
	case cmd.HTML == "-":
		return wrongCall("standard output carries JSON alone; name a file for --html")
	case offline:
	case cmd.For > 0 || cmd.Story != "" || cmd.HTML != "":
		return wrongCall("--for, --story and --html are for a rehearsal; give --snapshot FILE")
	case len(cmd.Racks) > 0:
		return wrongCall("--racks is for a rehearsal; on a live cluster the autopilot goes by broker.rack")
	case !cmd.given() && !cmd.DryRun:
		return wrongCall("the autopilot keeps its state beside a journal; give --journal FILE or --journal-topic NAME")
	case loadFlag != "" && !cmd.settings().NeedsLoad():
		return wrongCallf("%s measures a load that is not balanced; add traffic, egress or cpu to --balance", loadFlag)
	}
	return nil
}

var wordStart = regexp.MustCompile(`\B[A-Z]`)

// asFlags makes a wrong call of the settings that the library refuses.
func asFlags(err error) error {
	var lines []string
	var visit func(error)
	visit = func(err error) {
		if joined, ok := err.(interface{ Unwrap() []error }); ok {
			for _, inner := range joined.Unwrap() {
				visit(inner)
			}
		} else if s, ok := errors.AsType[*autopilot.SettingError](err); ok {
			flag := strings.Replace(strings.ToLower(wordStart.ReplaceAllString(s.Name, "-$0")), "meter", "sample", 1)
			lines = append(lines, "--"+flag+" "+s.Problem)
		}
	}
	if visit(err); len(lines) == 0 {
		return err
	}
	return wrongCall(strings.Join(lines, "\n"))
}

// fly runs the autopilot on a live cluster until a signal ends it.
func (cmd *autopilotCmd) fly(ctx context.Context, at *site, cfg autopilot.Config) (err error) {
	kafka := reassign.Kafka(at.client)
	if cfg.Meter, err = cmd.meter(cmd.sampler(kafka)); err != nil {
		return err
	}
	if cmd.Journal != "" {
		cfg.Store = autopilot.FileStore(string(cmd.Journal))
	} else if cmd.JournalTopic != "" {
		cfg.Store = autopilot.TopicStore(string(cmd.JournalTopic), at.options...)
	}
	say := func(t time.Time, what fmt.Stringer) { at.con.say("%s %v", t.UTC().Format(time.RFC3339), what) }
	cfg.OnDecision = func(d autopilot.Decision) { say(d.Time, d) }
	cfg.OnEvent = func(e reassign.Event) {
		if cmd.tells(e) {
			say(e.Time, e)
		}
	}
	pilot, err := autopilot.New(kafka, cfg)
	if err != nil {
		return err
	}
	if cmd.Listen != "" {
		if err := cmd.Listen.serve(ctx, at.con, statusHandler(pilot.Status, cmp.Or(cfg.Interval, autopilot.DefaultInterval))); err != nil {
			return err
		}
	}
	// A second signal kills.
	ctx, stop := signal.NotifyContext(ctx, os.Interrupt, syscall.SIGTERM)
	defer stop()
	context.AfterFunc(ctx, stop)
	pauseOnSignals(ctx, pilot)
	if err := pilot.Run(ctx); err != nil {
		return err
	}
	status := pilot.Status()
	if status.Run.Started && !cmd.DryRun {
		at.con.say("copies in flight go on under their throttle; the next autopilot carries the run on, and so does 'kmove resume %s'", cmd.asFlag())
	}
	return at.con.print(withEmptyLists(status))
}

// tells reports whether an event of a run is worth a line.
func (cmd *autopilotCmd) tells(e reassign.Event) bool {
	return cmd.Verbose || e.Kind != reassign.EventStarted && e.Kind != reassign.EventEnded && e.Kind != reassign.EventRate
}

func (cmd *autopilotCmd) rehearse(ctx context.Context, at *site, cfg autopilot.Config) error {
	story, err := readStory(string(cmd.Story))
	if err != nil {
		return err
	}
	if _, err := at.admin(ctx); err != nil {
		return err
	}
	if cmd.given() {
		at.con.say("note: a rehearsal keeps its journal in memory, and leaves %s alone", cmd.asFlag())
	}
	if cmd.Listen != "" {
		at.con.say("note: a rehearsal serves nothing, and leaves --listen unused")
	}
	start := at.memory.Now()
	cfg.OnDecision = func(d autopilot.Decision) { at.con.say("%9s  %v", sinceStart(d.Time.Sub(start)), d) }
	if cmd.Verbose {
		cfg.OnEvent = func(e reassign.Event) { at.con.say("%9s  %v", sinceStart(e.Time.Sub(start)), e) }
	}
	result, err := rehearsal.Run(ctx, at.memory, story, cfg, time.Duration(cmd.For))
	if err != nil {
		return err
	}
	if late := len(story.Events) - len(result.Events); late > 0 {
		at.con.say("note: --for ends before %d of the story's events", late)
	}
	at.con.say("%9s  the rehearsal ends, with %v copied", sinceStart(time.Duration(cmd.For)), result.BytesCopied)
	return errors.Join(at.con.save(string(cmd.HTML), result.HTML), printRehearsal(at.con, result))
}

func readStory(path string) (reassigntest.Story, error) {
	if path == "" {
		return reassigntest.Story{}, nil
	}
	f, err := os.Open(path)
	if err != nil {
		return reassigntest.Story{}, err
	}
	defer func() { _ = f.Close() }()
	story, err := reassigntest.ReadStory(f)
	if err != nil {
		return story, fmt.Errorf("%s: %w", path, err)
	}
	return story, nil
}

// sinceStart gives a time as a story does, such as "48h5m".
func sinceStart(d time.Duration) string {
	text := d.Round(time.Second).String()
	if strings.HasSuffix(text, "m0s") {
		text = strings.TrimSuffix(text, "0s")
	}
	if strings.HasSuffix(text, "h0m") {
		text = strings.TrimSuffix(text, "0m")
	}
	return text
}

func printRehearsal(con *console, result rehearsal.Result) error {
	var cluster bytes.Buffer
	if err := format.WriteCluster(&cluster, result.Cluster); err != nil {
		return err
	}
	type decisionJSON struct {
		At string `json:"at"`
		autopilot.Decision
	}
	return con.print(struct {
		Cluster     json.RawMessage `json:"cluster"`
		BytesCopied plan.Bytes      `json:"bytes_copied"`
		Decisions   []decisionJSON  `json:"decisions"`
	}{cluster.Bytes(), result.BytesCopied, list(result.Decisions, func(d autopilot.Decision) decisionJSON {
		return decisionJSON{sinceStart(d.Time.Sub(result.Start)), d}
	})})
}
