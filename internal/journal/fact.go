package journal

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"github.com/kmove/kmove/internal/admin"
	"github.com/kmove/kmove/plan"
	"github.com/kmove/kmove/throttle"
)

// Fact is one change to a [Record], as a journal stores it. Its [Kind] says
// which fields it uses.
type Fact struct {
	Kind Kind `json:"is"`
	// Change is an index into [Record.Changes].
	Change    int               `json:"change,omitempty"`
	State     State             `json:"state,omitempty"`
	Moved     bool              `json:"moved,omitempty"`
	Detail    string            `json:"detail,omitempty"`
	Topic     string            `json:"topic,omitempty"`
	TopicID   string            `json:"topic_id,omitempty"`
	Partition int32             `json:"partition,omitempty"`
	From      []int32           `json:"from,omitempty"`
	To        []int32           `json:"to,omitempty"`
	Dirs      []string          `json:"log_dirs,omitempty"`
	Broker    int32             `json:"broker,omitempty"`
	Key       string            `json:"key,omitempty"`
	Value     string            `json:"value,omitempty"`
	Set       bool              `json:"set,omitempty"`
	Wrote     []string          `json:"wrote,omitempty"`
	Stage     Stage             `json:"stage,omitempty"`
	Configs   map[string]string `json:"configs,omitempty"`
	Rates     []storedRates     `json:"rates,omitempty"`
	Pace      *Pace             `json:"pace,omitempty"`
	Extra     *storedChange     `json:"extra,omitempty"`
}

// Kind is the kind of a [Fact].
type Kind string

// The kinds of fact, each with the fields that it uses.
const (
	KindStarted   Kind = "started"   // Change
	KindEnded     Kind = "ended"     // Change, State, Moved, Detail
	KindExtra     Kind = "extra"     // Topic, TopicID, Partition, From, Dirs, To, Extra
	KindRebased   Kind = "rebased"   // Change, From, To
	KindReverting Kind = "reverting" // Change, State, Detail
	KindInDoubt   Kind = "in-doubt"  // Change
	KindReopened  Kind = "reopened"  // Change
	KindPace      Kind = "pace"      // Pace
	KindPaused    Kind = "paused"    // Set
	KindResumed   Kind = "resumed"
	KindClaimed   Kind = "claimed"   // Topic or Broker, Key, the earlier Value and Set, Wrote
	KindReleased  Kind = "released"  // Topic or Broker, Key
	KindConflict  Kind = "conflict"  // Topic or Broker, Key, Value, Set
	KindThrottle  Kind = "throttle"  // Rates
	KindTopic     Kind = "topic"     // Topic, Stage, Configs, Detail
	KindDebt      Kind = "debt"      // Topic, Partition, From, Dirs
	KindPaid      Kind = "paid"      // Topic, Partition
	KindBaseline  Kind = "baseline"  // Topic, Partition
	KindRemaining Kind = "remaining" // Topic, Partition
	KindCancelled Kind = "cancelled"
	KindFinished  Kind = "finished"
)

// storedRates are a broker's rates, or the default for [admin.AnyBroker].
type storedRates struct {
	Broker int32         `json:"broker"`
	Out    throttle.Rate `json:"out"`
	In     throttle.Rate `json:"in"`
	Disk   throttle.Rate `json:"disk"`
}

// storedChange is the rest of a change that is not in the run's plan.
type storedChange struct {
	Origin  Origin     `json:"origin"`
	ToDirs  []string   `json:"to_log_dirs,omitempty"`
	Elect   bool       `json:"elect,omitempty"`
	Size    plan.Bytes `json:"size_bytes,omitempty"`
	Traffic float64    `json:"bytes_in_per_sec,omitempty"`
}

// Add notes a change that is not in the run's plan, with all that c says of how
// far it has come, and returns its index.
func (rec *Record) Add(c Change) int {
	i := len(rec.Changes)
	rec.Note(Fact{
		Kind: KindExtra, Topic: c.Topic, TopicID: c.TopicID, Partition: c.Partition, From: c.From.Replicas, Dirs: c.From.Dirs, To: c.To.Replicas,
		Extra: &storedChange{c.Origin, c.To.Dirs, c.Elect, c.Size.Value, c.Traffic.Value},
	})
	if c.Started {
		rec.Note(Fact{Kind: KindStarted, Change: i})
	}
	if c.InDoubt {
		rec.Note(Fact{Kind: KindInDoubt, Change: i})
	}
	if c.Reverting != "" {
		rec.Note(Fact{Kind: KindReverting, Change: i, State: c.Reverting, Detail: c.Detail})
	}
	if c.State != "" {
		rec.Note(Fact{Kind: KindEnded, Change: i, State: c.State, Moved: c.Moved, Detail: c.Detail})
	}
	return i
}

// PartitionFact returns a fact that only names a partition.
func PartitionFact(kind Kind, id plan.PartitionID) Fact {
	return Fact{Kind: kind, Topic: id.Topic, Partition: id.Partition}
}

// DebtFact records the placement of a partition before its followers are shed.
func DebtFact(id plan.PartitionID, was plan.Placement) Fact {
	return Fact{Kind: KindDebt, Topic: id.Topic, Partition: id.Partition, From: was.Replicas, Dirs: was.Dirs}
}

// ConfigFact returns a fact about one config.
func ConfigFact(kind Kind, k Key, v Value, wrote []string) Fact {
	return Fact{Kind: kind, Topic: k.Topic, Broker: k.Broker, Key: k.Name, Value: v.Text, Set: v.Set, Wrote: wrote}
}

// ThrottleFact records the throttle in force.
func ThrottleFact(t throttle.Throttle) Fact {
	f := Fact{Kind: KindThrottle, Rates: []storedRates{{admin.AnyBroker, t.Default.Out, t.Default.In, t.Default.Disk}}}
	for _, b := range slices.Sorted(maps.Keys(t.Brokers)) {
		r := t.Brokers[b]
		f.Rates = append(f.Rates, storedRates{b, r.Out, r.In, r.Disk})
	}
	return f
}

// Note adds a fact to the record, and keeps it for [Record.TakeUnsaved].
func (rec *Record) Note(f Fact) {
	rec.apply(f)
	rec.unsaved = append(rec.unsaved, f)
}

// TakeUnsaved returns the facts noted since the last call. They are valid until
// the next is noted.
func (rec *Record) TakeUnsaved() []Fact {
	facts := rec.unsaved
	rec.unsaved = facts[:0]
	return facts
}

// check reports why a stored fact cannot be applied to the record.
func (rec *Record) check(f Fact) error {
	switch f.Kind {
	case KindStarted, KindEnded, KindRebased, KindReverting, KindInDoubt, KindReopened:
		if f.Change < 0 || f.Change >= len(rec.Changes) {
			return fmt.Errorf("%w: it names change %d of %d", plan.ErrInvalid, f.Change, len(rec.Changes))
		}
		if f.Kind == KindRebased {
			return plan.Plan{Changes: []plan.Change{*f.rebased(rec.Changes[f.Change].Change)}}.Validate()
		}
		if (f.Kind == KindEnded || f.Kind == KindReverting) && !slices.Contains([]State{Done, Skipped, Failed, Cancelled}, f.State) {
			return fmt.Errorf("%w: it ends a change as %q", plan.ErrInvalid, f.State)
		}
	case KindExtra:
		return plan.Plan{Changes: []plan.Change{*f.change().Change}}.Validate()
	case KindPace:
		if f.Pace == nil || min(f.Pace.Window.Out, f.Pace.Window.In, f.Pace.Window.Total, f.Pace.Window.Leaders, f.Pace.Window.Disk, f.Pace.Window.DiskBrokers) < 0 {
			return fmt.Errorf("%w: its window is missing or negative", plan.ErrInvalid)
		}
	case KindClaimed, KindReleased, KindConflict, KindThrottle, KindTopic, KindDebt, KindPaid, KindBaseline, KindRemaining, KindCancelled, KindFinished,
		KindPaused, KindResumed:
	default:
		return fmt.Errorf("%w: it holds a fact of the unknown kind %q", plan.ErrInvalid, f.Kind)
	}
	return nil
}

func (f Fact) change() *Change {
	extra := cmp.Or(f.Extra, &storedChange{Origin: Added}) // version 1 has none
	c := &plan.Change{
		Topic: f.Topic, Partition: f.Partition, Elect: extra.Elect,
		From: plan.Placement{Replicas: f.From, Dirs: f.Dirs}, To: plan.Placement{Replicas: f.To, Dirs: extra.ToDirs},
		Size: plan.Optional[plan.Bytes]{Value: extra.Size, Known: extra.Size > 0}, Traffic: plan.Optional[float64]{Value: extra.Traffic, Known: extra.Traffic > 0},
	}
	return &Change{Change: c, TopicID: f.TopicID, Origin: extra.Origin}
}

// rebased returns c as it is when it starts from the fact's replicas. Its
// intended leader stays, unless the fact gives it a new target as well.
func (f Fact) rebased(c *plan.Change) *plan.Change {
	next := *c
	next.From, next.Replaces, next.Elect = plan.Placement{Replicas: f.From}, plan.Placement{}, c.Elects()
	if f.To != nil {
		next.To = plan.Placement{Replicas: f.To}
	}
	return &next
}

func (rec *Record) apply(f Fact) {
	id := plan.PartitionID{Topic: f.Topic, Partition: f.Partition}
	key, value := Key{admin.Resource{Topic: f.Topic, Broker: f.Broker}, f.Key}, Value{f.Value, f.Set}
	switch f.Kind {
	case KindStarted:
		rec.Changes[f.Change].Started = true
	case KindEnded:
		c := rec.Changes[f.Change]
		c.State, c.Moved, c.Detail = f.State, f.Moved, f.Detail
	case KindExtra:
		rec.Changes = append(rec.Changes, f.change())
	case KindRebased:
		rec.Changes[f.Change].Change = f.rebased(rec.Changes[f.Change].Change)
	case KindReverting:
		rec.Changes[f.Change].Reverting, rec.Changes[f.Change].Detail = f.State, f.Detail
	case KindInDoubt:
		rec.Changes[f.Change].InDoubt = true
	case KindReopened:
		c := rec.Changes[f.Change]
		c.State, c.Reverting, rec.Ended, rec.Remaining = "", c.State, false, nil
	case KindPace:
		rec.Pace = *f.Pace
	case KindPaused:
		rec.Paused = f.Set
	case KindResumed:
		rec.Resumed = true
	case KindClaimed:
		rec.Claims[key] = Claim{Was: value, Wrote: f.Wrote}
	case KindReleased:
		rec.Released[key] = rec.Claims[key]
		delete(rec.Claims, key)
	case KindConflict:
		rec.Conflicts = append(rec.Conflicts, Setting{key, value})
	case KindThrottle:
		rec.Throttle = loadThrottle(f.Rates)
	case KindTopic:
		rec.Topics[f.Topic] = TopicMark{Stage: f.Stage, Detail: f.Detail, Configs: f.Configs}
	case KindDebt:
		rec.Debts[id] = plan.Placement{Replicas: f.From, Dirs: f.Dirs}
	case KindPaid:
		delete(rec.Debts, id)
	case KindBaseline:
		rec.Baseline[id] = true
	case KindRemaining:
		rec.Remaining = append(rec.Remaining, id)
	case KindCancelled:
		rec.Cancelled = true
	case KindFinished:
		rec.Ended = true
	}
}

func loadThrottle(stored []storedRates) throttle.Throttle {
	var t throttle.Throttle
	for _, s := range stored {
		rates := throttle.Rates{Out: s.Out, In: s.In, Disk: s.Disk}
		if s.Broker == admin.AnyBroker {
			t.Default = rates
			continue
		}
		if t.Brokers == nil {
			t.Brokers = map[int32]throttle.Rates{}
		}
		t.Brokers[s.Broker] = rates
	}
	return t
}
