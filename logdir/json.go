package logdir

import (
	"encoding/json"

	"github.com/kmove/kmove/internal/jsonform"
	"github.com/kmove/kmove/plan"
)

// moveOptionsJSON hides Dirs, whose keys encoding/json cannot write, behind a map
// by partition and then by broker.
type moveOptionsJSON struct {
	moveOptionsFields
	Dirs jsonform.ByPartition[plan.PartitionID, map[int32]string]
}

// moveOptionsFields is MoveOptions without its methods.
type moveOptionsFields MoveOptions

// MarshalJSON writes the fields by their names, with Dirs as in {"orders-0":{"3":"/d1"}}.
func (o MoveOptions) MarshalJSON() ([]byte, error) { return json.Marshal(o.jsonForm()) }

// UnmarshalJSON reads what [MoveOptions.MarshalJSON] writes.
func (o *MoveOptions) UnmarshalJSON(text []byte) error {
	form := o.jsonForm()
	if err := json.Unmarshal(text, &form); err != nil {
		return err
	}
	*o = MoveOptions(form.moveOptionsFields)
	if o.Dirs = nil; form.Dirs != nil {
		o.Dirs = map[plan.ReplicaID]string{}
	}
	for partition, dirs := range form.Dirs {
		for broker, dir := range dirs {
			o.Dirs[plan.ReplicaID{Partition: partition, Broker: broker}] = dir
		}
	}
	return nil
}

func (o MoveOptions) jsonForm() moveOptionsJSON {
	form := moveOptionsJSON{moveOptionsFields: moveOptionsFields(o)}
	if o.Dirs != nil {
		form.Dirs = map[plan.PartitionID]map[int32]string{}
	}
	for id, dir := range o.Dirs {
		if form.Dirs[id.Partition] == nil {
			form.Dirs[id.Partition] = map[int32]string{}
		}
		form.Dirs[id.Partition][id.Broker] = dir
	}
	return form
}
