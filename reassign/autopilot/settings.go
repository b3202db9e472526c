package autopilot

import (
	"cmp"
	"errors"
	"fmt"
	"path"
	"slices"
	"time"

	"github.com/kmove/kmove/plan"
)

// Job is a kind of work.
type Job string

// The jobs, most urgent first.
const (
	Heal    Job = "heal"    // replaces the replicas on dead brokers and disks
	Relieve Job = "relieve" // moves replicas off a disk that is about to fill
	Repair  Job = "repair"  // mends what breaks the rules, or is badly spread over racks
	Elect   Job = "elect"   // gives leadership back to the preferred replicas
	Balance Job = "balance" // fills new brokers, and corrects a lasting imbalance
)

// Jobs returns all jobs, most urgent first.
func Jobs() []Job { return []Job{Heal, Relieve, Repair, Elect, Balance} }

// UnmarshalText accepts the name of a job, or an empty text for none.
func (j *Job) UnmarshalText(text []byte) error {
	if *j = Job(text); *j != "" && !slices.Contains(Jobs(), *j) {
		return fmt.Errorf("%q is no job; the jobs are %v", text, Jobs())
	}
	return nil
}

// urgent jobs heed neither the budget nor the hours, and do not wait for a quiet cluster.
func (j Job) urgent() bool { return j == Heal || j == Relieve }

// outranks reports whether j may replace a run of the other job. A run that has
// no job was found in the journal, and gives way only to urgent work.
func (j Job) outranks(other Job) bool {
	if other == "" {
		return j.urgent()
	}
	return j != Elect && slices.Index(Jobs(), j) < slices.Index(Jobs(), other)
}

// Settings say when to act and what to aim for. A zero field takes its value from
// [Defaults], and docs/autopilot.md gives the reason for each.
type Settings struct {
	// Rules are obeyed by every plan, and the Repair job mends what breaks them.
	Rules plan.Rules
	// Topics limits what may change. The other topics still count as load.
	Topics plan.Scope
	// Off lists the jobs that are switched off. Their alerts are still raised.
	Off []Job

	// HealAfter is how long a broker or disk must be down before it is replaced.
	HealAfter time.Duration
	// MaxDown is the share of the brokers that may be down for healing to go on.
	// A single broker is always healed, and a whole rack of several never is.
	MaxDown float64

	// DiskLimit is the fill at which a disk is relieved. One that will be full
	// within DiskHorizon, at the rate that it has kept up, is relieved earlier.
	DiskLimit   float64
	DiskHorizon time.Duration

	// Balance is what to even out.
	Balance plan.Aim
	// Trigger is how far a broker must be from its share for balancing to start,
	// and Tolerance how near it is then brought. Both are fractions of the share.
	Trigger, Tolerance float64
	// Settle is how long the set of live brokers must be unchanged, and nobody
	// else reassigning, before work that is not urgent starts.
	Settle time.Duration
	// Smoothing is the time over which sizes and loads are averaged, and Patience
	// how long an imbalance in those averages must last.
	Smoothing, Patience time.Duration
	// CoolDown is how long balancing leaves alone a partition that was moved.
	CoolDown time.Duration

	// DailyBytes is the most that work which is not urgent may copy in any 24
	// hours. Unknown means two thirds of what the cluster stores.
	DailyBytes plan.Optional[plan.Bytes]
	// Hours are the times at which such work may go on. Empty means always.
	Hours []Hours
}

// Defaults returns the settings that the zero Settings stands for.
func Defaults() Settings { return Settings{}.filled() }

func (s Settings) filled() Settings {
	s.HealAfter, s.MaxDown = cmp.Or(s.HealAfter, 30*time.Minute), cmp.Or(s.MaxDown, 1.0/3)
	s.DiskLimit = cmp.Or(s.DiskLimit, max(0.9, (1+s.Rules.MaxDiskFill)/2))
	s.DiskHorizon = cmp.Or(s.DiskHorizon, 6*time.Hour)
	s.Balance = cmp.Or(s.Balance, plan.ByCount|plan.ByTopics|plan.ByBytes)
	s.Trigger, s.Tolerance = cmp.Or(s.Trigger, 0.2), cmp.Or(s.Tolerance, plan.DefaultTolerance)
	s.Settle, s.CoolDown = cmp.Or(s.Settle, 10*time.Minute), cmp.Or(s.CoolDown, day)
	s.Smoothing, s.Patience = cmp.Or(s.Smoothing, 12*time.Hour), cmp.Or(s.Patience, 6*time.Hour)
	return s
}

const (
	day = 24 * time.Hour
	// samplesPerSmoothing is how many samples are taken within [Settings.Smoothing].
	samplesPerSmoothing = 24
	// diskMargin is the least gap between the fill that starts relief and the one that ends it.
	diskMargin = 0.05
	// longestSetting keeps the multiples of a duration from overflowing.
	longestSetting = 365 * day
)

func (s Settings) samplePeriod() time.Duration { return s.Smoothing / samplesPerSmoothing }

// ceiling is the fill that relief aims for, and that no copy but a healing one goes beyond.
func (s Settings) ceiling() float64 {
	return min(cmp.Or(s.Rules.MaxDiskFill, plan.DefaultDiskFill), s.DiskLimit-diskMargin)
}

// NeedsLoad reports whether Balance asks for figures that a snapshot lacks.
func (s Settings) NeedsLoad() bool { return s.Balance&plan.LoadAims()&^plan.ByBytes != 0 }

// SettingError is a setting that is refused. It is also a [plan.ErrInvalid].
type SettingError struct {
	// Name is that of the field of [Settings] or [Config].
	Name    string
	Problem string
}

// Error names the setting and then the problem.
func (e *SettingError) Error() string { return "the setting " + e.Name + " " + e.Problem }

// Unwrap returns [plan.ErrInvalid].
func (e *SettingError) Unwrap() error { return plan.ErrInvalid }

// refusals collects a [SettingError] for each check that fails.
type refusals []error

func (r *refusals) unless(ok bool, name, format string, args ...any) {
	if !ok {
		*r = append(*r, &SettingError{name, fmt.Sprintf(format, args...)})
	}
}

func (r *refusals) duration(name string, d time.Duration) {
	r.unless(d > 0 && d <= longestSetting, name, "is %v; give a time above zero and up to a year", d)
}

// Validate returns a [SettingError] for each setting that is wrong, joined.
func (s Settings) Validate() error {
	var r refusals
	s = s.filled()
	r.duration("HealAfter", s.HealAfter)
	r.duration("DiskHorizon", s.DiskHorizon)
	r.duration("Settle", s.Settle)
	r.duration("Smoothing", s.Smoothing)
	r.duration("Patience", s.Patience)
	r.duration("CoolDown", s.CoolDown)
	r.unless(s.MaxDown > 0 && s.MaxDown <= 1, "MaxDown", "is %v; give a share above 0 and up to 1", s.MaxDown)
	r.unless(s.DiskLimit > 2*diskMargin && s.DiskLimit <= 1, "DiskLimit", "is %v; give a share above %v and up to 1", s.DiskLimit, 2*diskMargin)
	r.unless(s.Tolerance > 0 && s.Tolerance < 1, "Tolerance", "is %v; give a share between 0 and 1", s.Tolerance)
	r.unless(s.Trigger > s.Tolerance && s.Trigger <= 1, "Trigger",
		"is %v; give a share above the tolerance of %v and up to 1, or balancing would never rest", s.Trigger, s.Tolerance)
	all := plan.ByCount | plan.ByTopics | plan.LoadAims() | plan.ByFailover
	r.unless(all.Has(s.Balance) && s.Balance != plan.ByFailover, "Balance", "is %q; give some of %v, and not failover alone", s.Balance, all)
	r.unless(s.DailyBytes.Value >= 0, "DailyBytes", "is %d; give a size from zero up", s.DailyBytes.Value)
	for _, j := range s.Off {
		r.unless(slices.Contains(Jobs(), j), "Off", "names %q; the jobs are %v", j, Jobs())
	}
	for _, h := range s.Hours {
		err := h.validate()
		r.unless(err == nil, "Hours", "is wrong: %v", err)
	}
	for _, pattern := range slices.Concat(s.Topics.Include, s.Topics.Exclude) {
		_, err := path.Match(pattern, "")
		r.unless(err == nil && pattern != "", "Topics", "has %q, which is no topic or pattern", pattern)
	}
	err := s.Rules.Validate()
	r.unless(err == nil, "Rules", "is wrong: %v", err)
	return errors.Join(r...)
}
