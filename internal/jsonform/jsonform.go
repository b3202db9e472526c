// Package jsonform lets encoding/json carry maps whose keys are partitions.
//
// The methods belong to the maps and not to plan.PartitionID. On the key they
// would change its JSON form, and that of every struct that embeds it.
package jsonform

import (
	"encoding/json"
	"fmt"
	"strconv"
	"strings"
)

// partition has the fields of plan.PartitionID, whose package imports this one.
type partition = struct {
	Topic     string
	Partition int32
}

// ByPartition is a map whose JSON keys are Kafka's names, such as "orders-0".
type ByPartition[K ~partition, V any] map[K]V

// MarshalJSON writes an object with sorted keys, or null for a nil map.
func (m ByPartition[K, V]) MarshalJSON() ([]byte, error) {
	if m == nil {
		return []byte("null"), nil
	}
	named := make(map[string]V, len(m))
	for key, v := range m {
		id := partition(key)
		if id.Partition < 0 {
			return nil, fmt.Errorf("partition %d of topic %q has a negative number", id.Partition, id.Topic)
		}
		named[id.Topic+"-"+strconv.Itoa(int(id.Partition))] = v
	}
	return json.Marshal(named)
}

// UnmarshalJSON adds to the map, as encoding/json does for any other.
func (m *ByPartition[K, V]) UnmarshalJSON(text []byte) error {
	var named map[string]V
	if err := json.Unmarshal(text, &named); err != nil {
		return err
	}
	if named == nil {
		*m = nil
	} else if *m == nil {
		*m = make(map[K]V, len(named))
	}
	for name, v := range named {
		dash := strings.LastIndexByte(name, '-')
		number, err := strconv.ParseUint(name[dash+1:], 10, 31)
		if dash < 0 || err != nil || strconv.FormatUint(number, 10) != name[dash+1:] {
			return fmt.Errorf(`%q is not a partition name such as "orders-0"`, name)
		}
		(*m)[K(partition{name[:dash], int32(number)})] = v
	}
	return nil
}

// Of returns m as a ByPartition that shares its variable.
func Of[K ~partition, V any](m *map[K]V) *ByPartition[K, V] { return (*ByPartition[K, V])(m) }
