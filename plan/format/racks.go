package format

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/kmove/kmove/plan"
)

// Racks gives brokers their racks, where a file or a cluster does not say.
type Racks map[int32]string

// UnmarshalText reads a flag's value such as "1:a,2:b". An id alone, as in
// "4", names a broker without giving it a rack. It adds to what r holds, so the
// flag can be repeated.
func (r *Racks) UnmarshalText(text []byte) error {
	racks := Racks{}
	maps.Copy(racks, *r)
	for item := range strings.SplitSeq(string(text), ",") {
		number, rack, _ := strings.Cut(item, ":")
		id, err := parseID(strings.TrimSpace(number))
		if rack = strings.TrimSpace(rack); err != nil || strings.Contains(rack, ":") && strings.ContainsAny(rack, " ;\t\n") {
			return invalid("%s is not a broker id and a rack; write them as 1:a,2:b, or the id alone for a broker without a rack", excerpt(item))
		}
		if other := racks[id]; other != "" && rack != "" && other != rack {
			return &plan.BrokerError{Broker: id, Err: fmt.Errorf("%w: it is given the racks %q and %q; keep one", ErrConflict, other, rack)}
		}
		if racks[id] = cmp.Or(rack, racks[id]); len(racks) > maxBrokers {
			return tooLarge(maxBrokers, "brokers")
		}
	}
	*r = racks
	return nil
}

// UnmarshalJSON reads the object that encoding/json writes for r, or a string
// as [Racks.UnmarshalText] does.
func (r *Racks) UnmarshalJSON(text []byte) error {
	if !bytes.HasPrefix(text, []byte(`"`)) {
		return json.Unmarshal(text, (*map[int32]string)(r))
	}
	var flag string
	if err := json.Unmarshal(text, &flag); err != nil {
		return err
	}
	return r.UnmarshalText([]byte(flag))
}

// Apply returns c with these racks in place of its own, where they are not
// empty. A broker that c does not list is added: as a live one if it holds nothing, which is how a listing
// of partitions learns of empty brokers, and otherwise as offline.
func (r Racks) Apply(c plan.Cluster) plan.Cluster {
	unlisted := maps.Clone(r)
	c.Brokers = slices.Clone(c.Brokers)
	for i, b := range c.Brokers {
		if rack, ok := r[b.ID]; ok {
			c.Brokers[i].Rack = cmp.Or(rack, b.Rack)
			delete(unlisted, b.ID)
		}
	}
	if len(unlisted) == 0 {
		return c
	}
	holds := map[int32]bool{}
	for i := range c.Partitions {
		for _, id := range c.Partitions[i].Replicas {
			holds[id] = true
		}
	}
	for _, id := range slices.Sorted(maps.Keys(unlisted)) {
		c.Brokers = append(c.Brokers, plan.Broker{ID: id, Rack: r[id], Offline: holds[id]})
	}
	return c
}
