package plan

// Resource is one row of the table of loads: what a leader adds to its broker,
// what a follower adds, and how much the broker can carry. [Resources] lists
// the rows, and whatever balances, ranks or reports loads reads them from there.
type Resource struct {
	// Aim asks a planner to balance the load, and its text form names the load.
	Aim Aim
	// Unit is what the figures count.
	Unit Unit
	// Leader and Follower return what one such replica of p adds to its broker,
	// when the partition has the given number of replicas.
	Leader, Follower func(p *Partition, replicas int) Optional[float64]
	// Capacity returns the most that b can carry.
	Capacity func(b Broker) Optional[float64]
}

// Unit is what the figures of a [Resource] count.
type Unit string

// The units of load.
const (
	UnitBytes       Unit = "bytes"
	UnitBytesPerSec Unit = "bytes/s"
	UnitCores       Unit = "cores"
)

// Resources returns the table of loads, in the order of their aims.
func Resources() []Resource {
	size := func(p *Partition, _ int) Optional[float64] { return asFloat(p.Size) }
	written := func(p *Partition, _ int) Optional[float64] { return p.Traffic }
	return []Resource{
		{
			Aim: ByBytes, Unit: UnitBytes, Leader: size, Follower: size,
			Capacity: func(b Broker) Optional[float64] { return asFloat(b.Capacity()) },
		},
		{
			Aim: ByTraffic, Unit: UnitBytesPerSec, Leader: written, Follower: written,
			Capacity: func(b Broker) Optional[float64] { return b.Limits.BytesInPerSec },
		},
		{
			Aim: ByEgress, Unit: UnitBytesPerSec, Leader: sent,
			Follower: func(*Partition, int) Optional[float64] { return Known(0.0) },
			Capacity: func(b Broker) Optional[float64] { return b.Limits.BytesOutPerSec },
		},
		{
			Aim: ByCPU, Unit: UnitCores,
			Leader:   func(p *Partition, _ int) Optional[float64] { return p.CPU },
			Follower: func(p *Partition, _ int) Optional[float64] { return p.FollowerCPU },
			Capacity: func(b Broker) Optional[float64] { return b.Limits.CPU },
		},
	}
}

// sent is what a leader sends: all that consumers read, and all that producers
// write once for each follower.
func sent(p *Partition, replicas int) Optional[float64] {
	if !p.Egress.Known || !p.Traffic.Known {
		return Optional[float64]{}
	}
	return Known(p.Egress.Value + p.Traffic.Value*float64(replicas-1))
}

func asFloat(b Optional[Bytes]) Optional[float64] {
	return Optional[float64]{Value: float64(b.Value), Known: b.Known}
}
