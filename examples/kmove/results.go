package main

import (
	"time"

	"github.com/kmove/kmove/plan"
	"github.com/kmove/kmove/reassign"
	"github.com/kmove/kmove/throttle"
)

// Scripts rely on the keys of the results, so they do not follow the library's
// names. A list is never null, and a figure that is unknown always is.

func list[T, R any](items []T, convert func(T) R) []R {
	out := make([]R, len(items))
	for i, item := range items {
		out[i] = convert(item)
	}
	return out
}

func orEmpty[T any](items []T) []T { return append([]T{}, items...) }

func orNull[T ~int | ~int32 | ~int64 | ~float64](o plan.Optional[T]) *T {
	if !o.Known {
		return nil
	}
	return &o.Value
}

func seconds(d plan.Optional[time.Duration]) *float64 {
	return orNull(plan.Optional[float64]{Value: d.Value.Seconds(), Known: d.Known})
}

// limited returns a rate, or nil if there is none or it is unlimited.
func limited(r throttle.Rate) *throttle.Rate {
	return orNull(plan.Optional[throttle.Rate]{Value: r, Known: r > 0 && r != throttle.Unlimited})
}

type partitionName struct {
	Topic     string `json:"topic"`
	Partition int32  `json:"partition"`
}

func partitionJSON(id plan.PartitionID) partitionName { return partitionName(id) }

type copyResult struct {
	BytesDone   plan.Bytes     `json:"bytes_done"`
	BytesLeft   plan.Bytes     `json:"bytes_left"`
	BytesPerSec *throttle.Rate `json:"bytes_per_sec"`
	ETASeconds  *float64       `json:"eta_seconds"`
}

type statusResult struct {
	RunID     string `json:"run_id,omitempty"`
	Ended     bool   `json:"ended"`
	Held      string `json:"held,omitempty"`
	Queued    int    `json:"queued"`
	Running   int    `json:"running"`
	Done      int    `json:"done"`
	Skipped   int    `json:"skipped"`
	Failed    int    `json:"failed"`
	Cancelled int    `json:"cancelled"`
	Steps     int    `json:"steps"`
	StepsDone int    `json:"steps_done"`
	copyResult
	Throttle  *throttle.Rate  `json:"throttle_bytes_per_sec"`
	Moves     []moveResult    `json:"moves"`
	Owed      []settingResult `json:"owed"`
	Conflicts []settingResult `json:"conflicts"`
	Debts     []debtResult    `json:"debts"`
	Remaining []partitionName `json:"remaining"`
}

type moveResult struct {
	partitionName
	State  reassign.State `json:"state"`
	Stall  reassign.Stall `json:"stall,omitempty"`
	Detail string         `json:"detail,omitempty"`
	copyResult
}

type debtResult struct {
	partitionName
	Replicas []int32 `json:"replicas"`
}

func statusJSON(s reassign.Status) statusResult {
	return statusResult{
		RunID: s.RunID, Ended: s.Ended, Held: s.Held, Steps: s.Steps, StepsDone: s.StepsDone,
		Queued: s.Queued, Running: s.Running, Done: s.Done, Skipped: s.Skipped, Failed: s.Failed, Cancelled: s.Cancelled,
		copyResult: copyResult{s.BytesDone, s.BytesLeft, limited(s.Rate), seconds(s.ETA)},
		Throttle:   limited(s.Throttle.Default.In),
		Moves: list(s.Moves, func(m reassign.Move) moveResult {
			return moveResult{partitionJSON(m.Partition), m.State, m.Stall, m.Detail, copyResult{m.BytesDone, m.BytesLeft, limited(m.Rate), seconds(m.ETA)}}
		}),
		Owed:      list(s.Owed, settingJSON),
		Conflicts: list(s.Conflicts, settingJSON),
		Debts:     list(s.Debts, func(d plan.Debt) debtResult { return debtResult{partitionJSON(d.Partition), d.Was.Replicas} }),
		Remaining: list(s.Remaining, partitionJSON),
	}
}

// settingResult has a topic, a broker, or neither for the cluster-wide default.
type settingResult struct {
	Topic  string  `json:"topic,omitempty"`
	Broker *int32  `json:"broker,omitempty"`
	Key    string  `json:"key"`
	Value  *string `json:"value"`
}

func settingJSON(s reassign.Setting) settingResult {
	out := settingResult{Topic: s.Topic, Key: s.Key}
	if s.Topic == "" && s.Broker != reassign.AllBrokers {
		out.Broker = &s.Broker
	}
	if !s.Absent {
		out.Value = &s.Value
	}
	return out
}
