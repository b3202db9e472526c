package format

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/kmove/kmove/plan"
)

// entry is an item of "partitions": the state of a partition in a snapshot, or
// a change if it says where it starts from. Either way its replicas are what
// Kafka's tool should make of the partition.
type entry struct {
	entryName
	placementJSON
	From     placementJSON               `json:"from,omitzero"`
	Replaces placementJSON               `json:"replaces,omitzero"`
	Leader   plan.Optional[brokerOrNone] `json:"leader,omitzero"`

	ISR       brokerList `json:"isr,omitzero"`
	Offline   brokerList `json:"offline,omitzero"`
	Observers brokerList `json:"observers,omitzero"`
	Adding    brokerList `json:"adding,omitzero"`
	Removing  brokerList `json:"removing,omitzero"`
	// InFlight holds the old and new replicas of a partition in mid-move, as
	// Kafka lists them.
	InFlight   placementJSON        `json:"in_flight,omitzero"`
	Copied     byBroker[plan.Bytes] `json:"copied_bytes,omitzero"`
	FutureDirs byBroker[string]     `json:"future_log_dirs,omitzero"`

	Size        plan.Optional[plan.Bytes] `json:"size_bytes,omitzero"`
	Traffic     plan.Optional[float64]    `json:"bytes_in_per_sec,omitzero"`
	Egress      plan.Optional[float64]    `json:"bytes_out_per_sec,omitzero"`
	CPU         plan.Optional[float64]    `json:"cpu,omitzero"`
	FollowerCPU plan.Optional[float64]    `json:"follower_cpu,omitzero"`

	CopyBytes plan.Optional[plan.Bytes] `json:"copy_bytes,omitzero"`
	Elect     bool                      `json:"elect,omitzero"`
	Temporary bool                      `json:"temporary,omitzero"`
	Priority  int                       `json:"priority,omitzero"`
	Reason    string                    `json:"reason,omitzero"`
}

type entryName struct {
	Topic     string               `json:"topic"`
	Partition plan.Optional[int32] `json:"partition"`
}

// place names as much of the entry in err as is known.
func (n entryName) place(err error) error {
	switch {
	case n.Topic == "":
		return err
	case !n.Partition.Known:
		return &plan.TopicError{Topic: n.Topic, Err: err}
	}
	return &plan.PartitionError{Partition: plan.PartitionID{Topic: n.Topic, Partition: n.Partition.Value}, Err: err}
}

type placementJSON struct {
	Replicas brokerList `json:"replicas,omitzero"`
	Dirs     dirList    `json:"log_dirs,omitzero"`
}

func newPlacementJSON(p plan.Placement) placementJSON { return placementJSON{p.Replicas, p.Dirs} }

func (p placementJSON) value() plan.Placement {
	return plan.Placement{Replicas: p.Replicas, Dirs: p.Dirs}
}

func (e *entry) setPartition(p *plan.Partition) {
	*e = entry{
		entryName: entryName{p.Topic, plan.Known(p.Partition)}, placementJSON: newPlacementJSON(p.From()),
		ISR: p.ISR, Offline: p.Offline, Observers: p.Observers, Adding: p.Adding, Removing: p.Removing, Copied: p.Copied, FutureDirs: p.FutureDirs,
		Size: p.Size, Traffic: p.Traffic, Egress: p.Egress, CPU: p.CPU, FollowerCPU: p.FollowerCPU,
	}
	if p.Leader.Known {
		e.Leader = plan.Known(brokerOrNone(p.Leader.Value))
	}
	if p.Moving() {
		e.InFlight = placementJSON{p.Replicas, p.Dirs}
	}
}

func (e *entry) partition() plan.Partition {
	return plan.Partition{
		Topic: e.Topic, Partition: e.Partition.Value, Replicas: e.Replicas, Dirs: e.Dirs,
		Leader: plan.Optional[int32]{Value: int32(e.Leader.Value), Known: e.Leader.Known},
		ISR:    e.ISR, Offline: e.Offline, Observers: e.Observers, Adding: e.Adding, Removing: e.Removing, Copied: e.Copied, FutureDirs: e.FutureDirs,
		Size: e.Size, Traffic: e.Traffic, Egress: e.Egress, CPU: e.CPU, FollowerCPU: e.FollowerCPU,
	}
}

func (e *entry) setChange(c *plan.Change) {
	*e = entry{
		entryName: entryName{c.Topic, plan.Known(c.Partition)}, placementJSON: newPlacementJSON(c.To),
		From: newPlacementJSON(c.From), Replaces: newPlacementJSON(c.Replaces), Size: c.Size, Traffic: c.Traffic,
		Elect: c.Elect, Temporary: c.Temporary, Priority: c.Priority, Reason: string(c.Reason),
		Leader: plan.Optional[brokerOrNone]{Value: brokerOrNone(c.Leader.Value), Known: c.Leader.Known},
	}
	if c.Size.Known {
		e.CopyBytes = plan.Known(c.Cost().Bytes)
	}
}

func (e *entry) change() plan.Change {
	return plan.Change{
		Topic: e.Topic, Partition: e.Partition.Value, From: e.From.value(), To: e.value(), Replaces: e.Replaces.value(),
		Elect: e.Elect, Temporary: e.Temporary, Priority: e.Priority, Size: e.Size, Traffic: e.Traffic, Reason: plan.Reason(e.Reason),
		Leader: plan.Optional[int32]{Value: int32(e.Leader.Value), Known: e.Leader.Known},
	}
}

// settle checks the replica list, and gives a partition in mid-move the list
// that Kafka shows for it.
func (e *entry) settle() error {
	if err := checkPlacement(e.value()); err != nil {
		return err
	}
	if e.InFlight.Replicas != nil {
		if err := checkPlacement(e.InFlight.value()); err != nil {
			return fmt.Errorf(`"in_flight": %w`, err)
		}
		given := e.Replicas
		e.placementJSON = e.InFlight
		if from := e.partition().From().Replicas; !slices.Equal(from, given) {
			return invalid(`"replicas" is %v, but "in_flight" less "adding" is %v; after an edit, remove "in_flight"`, given, from)
		}
		return nil
	}
	for _, b := range e.Adding {
		if !slices.Contains(e.Replicas, b) {
			if e.Replicas = append(e.Replicas, b); e.Dirs != nil {
				e.Dirs = append(e.Dirs, "")
			}
		}
	}
	return nil
}

func checkPlacement(p plan.Placement) error {
	if len(p.Replicas) == 0 {
		return fmt.Errorf("%w; name at least one broker", ErrNoReplicas)
	}
	for i, b := range p.Replicas {
		if slices.Contains(p.Replicas[:i], b) {
			return &plan.BrokerError{Broker: b, Err: fmt.Errorf("%w, %v; name distinct brokers", ErrDuplicateReplica, p.Replicas)}
		}
	}
	if p.Dirs != nil && len(p.Dirs) != len(p.Replicas) {
		return invalid("%d replicas and %d log dirs; give one dir for each replica, or none", len(p.Replicas), len(p.Dirs))
	}
	return nil
}

// brokerOrNone is a broker id, or -1.
type brokerOrNone int32

var errWide = tooLarge(maxWidth, "replicas of one partition")

// brokerList holds at most maxWidth broker ids. Such lists are most of a large
// file, so it handles its items without reflection.
type brokerList []int32

func (l *brokerList) UnmarshalJSONFrom(d *jsontext.Decoder) error {
	if d.PeekKind() != '[' {
		return json.UnmarshalDecode(d, (*[]int32)(l))
	}
	_, _ = d.ReadToken()
	ids := make([]int32, 0, 16)
	for d.PeekKind() != ']' {
		text, err := d.ReadValue()
		if err == nil {
			text, err = numeral(text)
		}
		id, rangeErr := parseInteger(text, 0, math.MaxInt32)
		if err = cmp.Or(err, rangeErr); err != nil {
			return &json.SemanticError{JSONPointer: d.StackPointer(), Err: err}
		}
		if ids = append(ids, int32(id)); len(ids) > maxWidth {
			return errWide
		}
	}
	*l = append(make([]int32, 0, len(ids)), ids...)
	_, err := d.ReadToken()
	return err
}

func (l brokerList) MarshalJSONTo(e *jsontext.Encoder) (err error) {
	if len(l) > maxWidth {
		return errWide
	}
	text := append(e.AvailableBuffer(), '[')
	for i, id := range l {
		if i > 0 {
			text = append(text, ',')
		}
		if text, err = appendInteger(text, int64(id), 0, math.MaxInt32); err != nil {
			return err
		}
	}
	return e.WriteValue(append(text, ']'))
}

// anyDir is how Kafka spells a log dir that is left open.
const anyDir = "any"

// dirList holds the log dir of each replica, and "" for one that is left open.
type dirList []string

func (l *dirList) UnmarshalJSONFrom(d *jsontext.Decoder) error {
	if err := json.UnmarshalDecode(d, (*[]string)(l)); err != nil {
		return err
	}
	for i, dir := range *l {
		switch dir {
		case anyDir:
			(*l)[i] = ""
		case "":
			return invalid(`a log dir is empty; write a path or "any"`)
		}
	}
	return nil
}

func (l dirList) MarshalJSONTo(e *jsontext.Encoder) error {
	return json.MarshalEncode(e, convert(l, func(dir string) string { return cmp.Or(dir, anyDir) }))
}

// byBroker is written in the order of the brokers' numbers.
type byBroker[V any] map[int32]V

func (m byBroker[V]) MarshalJSONTo(e *jsontext.Encoder) error {
	err := e.WriteToken(jsontext.BeginObject)
	for _, id := range slices.Sorted(maps.Keys(m)) {
		_, negative := appendInteger(nil, int64(id), 0, math.MaxInt32)
		err = cmp.Or(err, negative, e.WriteToken(jsontext.String(strconv.Itoa(int(id)))), json.MarshalEncode(e, m[id]))
	}
	return cmp.Or(err, e.WriteToken(jsontext.EndObject))
}
