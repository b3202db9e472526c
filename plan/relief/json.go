package relief

import (
	"encoding/json"

	"github.com/kmove/kmove/internal/jsonform"
	"github.com/kmove/kmove/plan"
)

// encoding/json cannot write a map whose keys are partitions. Each struct with
// such a map has a JSON form that embeds it without its methods, and hides that
// one field behind a [jsonform.ByPartition].

// MarshalJSON writes the fields by their names, with keys such as "orders-0" in Offsets.
func (o Options) MarshalJSON() ([]byte, error) { return json.Marshal(o.jsonForm()) }

// UnmarshalJSON reads what [Options.MarshalJSON] writes.
func (o *Options) UnmarshalJSON(text []byte) error { return json.Unmarshal(text, o.jsonForm()) }

func (o *Options) jsonForm() *optionsJSON {
	return &optionsJSON{(*optionsFields)(o), jsonform.Of(&o.Offsets)}
}

type (
	optionsFields Options
	optionsJSON   struct {
		*optionsFields
		Offsets *jsonform.ByPartition[plan.PartitionID, plan.Offsets]
	}
)

// MarshalJSON writes the fields by their names, with keys such as "orders-0" in Offsets.
func (o MoveOptions) MarshalJSON() ([]byte, error) { return json.Marshal(o.jsonForm()) }

// UnmarshalJSON reads what [MoveOptions.MarshalJSON] writes.
func (o *MoveOptions) UnmarshalJSON(text []byte) error { return json.Unmarshal(text, o.jsonForm()) }

func (o *MoveOptions) jsonForm() *moveOptionsJSON {
	return &moveOptionsJSON{(*moveOptionsFields)(o), jsonform.Of(&o.Offsets)}
}

type (
	moveOptionsFields MoveOptions
	moveOptionsJSON   struct {
		*moveOptionsFields
		Offsets *jsonform.ByPartition[plan.PartitionID, plan.Offsets]
	}
)

// MarshalJSON writes the fields by their names, with keys such as "orders-0" in Offsets.
func (o RecreateOptions) MarshalJSON() ([]byte, error) { return json.Marshal(o.jsonForm()) }

// UnmarshalJSON reads what [RecreateOptions.MarshalJSON] writes.
func (o *RecreateOptions) UnmarshalJSON(text []byte) error { return json.Unmarshal(text, o.jsonForm()) }

func (o *RecreateOptions) jsonForm() *recreateOptionsJSON {
	return &recreateOptionsJSON{(*recreateOptionsFields)(o), jsonform.Of(&o.Offsets)}
}

type (
	recreateOptionsFields RecreateOptions
	recreateOptionsJSON   struct {
		*recreateOptionsFields
		Offsets *jsonform.ByPartition[plan.PartitionID, plan.Offsets]
	}
)
