package plan

import (
	"encoding/json"

	"github.com/kmove/kmove/internal/jsonform"
)

// MarshalJSON writes an object with keys such as "orders-0". For the file that
// Kafka's tool reads, use package format.
func (a Assignment) MarshalJSON() ([]byte, error) {
	return jsonform.ByPartition[PartitionID, Placement](a).MarshalJSON()
}

// UnmarshalJSON reads what [Assignment.MarshalJSON] writes.
func (a *Assignment) UnmarshalJSON(text []byte) error {
	return (*jsonform.ByPartition[PartitionID, Placement])(a).UnmarshalJSON(text)
}

// UnmarshalJSON reads a risk as [Risk.UnmarshalText] does, and the zero Risk too.
func (r *Risk) UnmarshalJSON(text []byte) error {
	name := string(*r)
	if err := json.Unmarshal(text, &name); err != nil {
		return err
	}
	if name == "" {
		*r = ""
		return nil
	}
	return r.UnmarshalText([]byte(name))
}

// encoding/json cannot write a map whose keys are partitions. Each struct with
// such a map has a JSON form that embeds it without its methods, and hides that
// one field behind a [jsonform.ByPartition].

// MarshalJSON writes the fields by their names, with keys such as "orders-0" in Partitions.
func (o ReplicaOptions) MarshalJSON() ([]byte, error) { return json.Marshal(o.jsonForm()) }

// UnmarshalJSON reads what [ReplicaOptions.MarshalJSON] writes.
func (o *ReplicaOptions) UnmarshalJSON(text []byte) error { return json.Unmarshal(text, o.jsonForm()) }

func (o *ReplicaOptions) jsonForm() *replicaOptionsJSON {
	return &replicaOptionsJSON{(*replicaOptionsFields)(o), jsonform.Of(&o.Partitions)}
}

type (
	replicaOptionsFields ReplicaOptions
	replicaOptionsJSON   struct {
		*replicaOptionsFields
		Partitions *jsonform.ByPartition[PartitionID, int]
	}
)

// MarshalJSON writes the fields by their names, with keys such as "orders-0" in Partitions.
func (r Reading) MarshalJSON() ([]byte, error) { return json.Marshal(r.jsonForm()) }

// UnmarshalJSON reads what [Reading.MarshalJSON] writes.
func (r *Reading) UnmarshalJSON(text []byte) error { return json.Unmarshal(text, r.jsonForm()) }

func (r *Reading) jsonForm() *readingJSON {
	return &readingJSON{(*readingFields)(r), jsonform.Of(&r.Partitions)}
}

type (
	readingFields Reading
	readingJSON   struct {
		*readingFields
		Partitions *jsonform.ByPartition[PartitionID, Rates]
	}
)
