package plan

import (
	"maps"
	"slices"
	"time"
)

// Measurement says where some of a snapshot's load figures came from, and when.
// A snapshot holds a few of them however many partitions it has.
type Measurement struct {
	// Load is the figure that was measured: [ByTraffic], [ByEgress] or [ByCPU].
	// [ByBytes] stands for the sizes of volumes that Kafka did not report.
	Load Aim
	// Source names what measured it, such as "sample", "history" or "prometheus".
	Source string
	// At is the end of the period that was measured, and Window is its length.
	At     time.Time
	Window time.Duration
	// Partitions holds, by topic, the sorted numbers of the partitions whose
	// figure this is. Nil means every partition that has the figure and that no
	// other Measurement of the same Load lists.
	Partitions map[string][]int32
}

// Measurements is the origin of all the load figures of a snapshot.
type Measurements []Measurement

// Of returns the origin of one figure of a partition, provided that the figure
// is known. It reports false if none is recorded, as for a figure set by hand.
func (ms Measurements) Of(load Aim, id PartitionID) (Measurement, bool) {
	var rest Measurement
	found := false
	for _, m := range ms {
		if m.Load != load {
			continue
		}
		if m.Partitions == nil {
			rest, found = m, true
		} else if _, listed := slices.BinarySearch(m.Partitions[id.Topic], id.Partition); listed {
			return m, true
		}
	}
	return rest, found
}

// Clone returns a copy that shares no memory with ms.
func (ms Measurements) Clone() Measurements {
	ms = slices.Clone(ms)
	for i := range ms {
		ms[i].Partitions = maps.Clone(ms[i].Partitions)
		for topic, numbers := range ms[i].Partitions {
			ms[i].Partitions[topic] = slices.Clone(numbers)
		}
	}
	return ms
}

// Reading is what a source of load found. Whatever it leaves out is unknown.
// A reassign.LoadMeter turns readings into the figures of a [Cluster].
type Reading struct {
	// Source, At and Window are recorded as the [Measurement] of each figure.
	// Source must not be empty.
	Source string
	At     time.Time
	Window time.Duration
	// Partitions holds the figures of single partitions.
	Partitions map[PartitionID]Rates
	// Topics holds totals over a topic's partitions. Each is shared among them in
	// proportion to the figures that they have already, or else to their sizes.
	// A figure in Partitions takes the place of that partition's share.
	Topics map[string]Rates
	// BrokerCPU holds the cores that each broker's process uses.
	BrokerCPU map[int32]float64
	// Volumes holds the size of each broker's volumes, by mount point. They give
	// a Total to the log dirs that have none.
	Volumes map[int32]map[string]Bytes
	// Notes tell people, in a sentence each, what could not be seen or was assumed.
	Notes []string
}

// Rates holds the load figures of a [Partition], under the same names. Most
// sources leave CPU and FollowerCPU unknown, and they are then estimated.
type Rates struct {
	Traffic, Egress  Optional[float64]
	CPU, FollowerCPU Optional[float64]
}
