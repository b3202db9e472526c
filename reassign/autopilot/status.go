package autopilot

import (
	"slices"
	"time"

	"github.com/kmove/kmove/plan"
	"github.com/kmove/kmove/reassign"
)

// Phase is what a [Pilot] is doing.
type Phase string

// The phases.
const (
	Starting    Phase = "starting"    // it has made no pass yet
	Standby     Phase = "standby"     // another instance acts
	Unreachable Phase = "unreachable" // the cluster or the store does not answer
	Paused      Phase = "paused"
	Resting     Phase = "resting"
	Waiting     Phase = "waiting"
	Working     Phase = "working"
)

// Phases returns all phases.
func Phases() []Phase {
	return []Phase{Starting, Standby, Unreachable, Paused, Resting, Waiting, Working}
}

// Status is how a [Pilot] stands. Treat its slices as read-only.
type Status struct {
	Phase  Phase `json:"state"`
	DryRun bool  `json:"dry_run,omitempty"`
	// Decision is that of the latest pass, with its latest figures.
	Decision Decision `json:"decision"`
	// Alerts, Imbalance and Budget are as in [Verdict].
	Alerts    []Alert     `json:"alerts"`
	Imbalance []Imbalance `json:"imbalance"`
	Budget    Budget      `json:"budget"`

	// BytesLeft is what the run has yet to copy, and Stalls counts its stalled changes by cause.
	BytesLeft plan.Bytes             `json:"bytes_left"`
	Stalls    map[reassign.Stall]int `json:"stalls"`
	// Run is the status of the run that is going on, and the zero Status if none is.
	Run reassign.Status `json:"run,omitzero"`

	// LastGoodPass is when this instance last read the cluster and stored its
	// state, or found that another instance acts.
	LastGoodPass time.Time `json:"last_good_pass,omitzero"`
	// Until is as in [Verdict].
	Until time.Time `json:"until,omitzero"`
	// History holds the latest decisions, oldest first.
	History []Decision `json:"history"`
}

func (s *Status) setRun(run *Run) {
	s.Run, s.BytesLeft, s.Stalls = reassign.Status{}, 0, map[reassign.Stall]int{}
	if run == nil || run.Status.Ended {
		return
	}
	s.Run, s.BytesLeft = run.Status, run.Status.BytesLeft
	for _, m := range run.Status.Moves {
		if m.Stall != "" {
			s.Stalls[m.Stall]++
		}
	}
}

func (s *Status) setVerdict(v Verdict) {
	s.Decision, s.Alerts, s.Until, s.History = v.Decision, v.Alerts, v.Until, v.State.Log
	if slices.ContainsFunc(v.Alerts, func(a Alert) bool { return a.Kind == AlertUnreachable }) {
		s.Phase = Unreachable
		return
	}
	s.Imbalance, s.Budget, s.LastGoodPass = v.Imbalance, v.Budget, v.Time
	switch {
	case v.State.Paused:
		s.Phase = Paused
	case v.State.Run != nil:
		s.Phase = Working
	case v.Action == ActionRest:
		s.Phase = Resting
	default:
		s.Phase = Waiting
	}
}
