package plan

import (
	"cmp"
	"fmt"
	"slices"
)

// Resource is one row of the table of loads: what a leader adds to its broker,
// what a follower adds, and how much the broker can carry. [Resources] lists
// the rows, and whatever balances, ranks or reports loads reads them from there.
type Resource struct {
	// Aim asks a planner to balance the load. Name is that aim's text form, and
	// the [Reason] of the changes made for it.
	Aim  Aim
	Name string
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

// Format returns a figure in this unit as people read it, such as "1.5 GiB/s".
func (u Unit) Format(v float64) string {
	switch u {
	case UnitBytes:
		return Bytes(v).String()
	case UnitBytesPerSec:
		return Bytes(v).String() + "/s"
	case UnitCores:
	}
	return fmt.Sprintf("%.3g %s", v, u)
}

// Resources returns the table of loads, in the order of their aims.
func Resources() []Resource {
	size := func(p *Partition, _ int) Optional[float64] { return asFloat(p.Size) }
	written := func(p *Partition, _ int) Optional[float64] { return p.Traffic }
	return []Resource{
		{
			Aim: ByBytes, Name: "bytes", Unit: UnitBytes, Leader: size, Follower: size,
			Capacity: func(b Broker) Optional[float64] { return asFloat(b.Capacity()) },
		},
		{
			Aim: ByTraffic, Name: "traffic", Unit: UnitBytesPerSec, Leader: written, Follower: written,
			Capacity: func(b Broker) Optional[float64] { return b.Limits.BytesInPerSec },
		},
		{
			Aim: ByEgress, Name: "egress", Unit: UnitBytesPerSec, Leader: sent,
			Follower: func(*Partition, int) Optional[float64] { return Known(0.0) },
			Capacity: func(b Broker) Optional[float64] { return b.Limits.BytesOutPerSec },
		},
		{
			Aim: ByCPU, Name: "cpu", Unit: UnitCores,
			Leader:   func(p *Partition, _ int) Optional[float64] { return p.CPU },
			Follower: func(p *Partition, _ int) Optional[float64] { return p.FollowerCPU },
			Capacity: func(b Broker) Optional[float64] { return b.Limits.CPU },
		},
	}
}

// Resources returns the rows of the table of loads that a asks for.
func (a Aim) Resources() []Resource {
	return slices.DeleteFunc(Resources(), func(r Resource) bool { return !a.Has(r.Aim) })
}

// LoadAims returns the aims of all the rows of [Resources], joined.
func LoadAims() Aim {
	var all Aim
	for _, r := range Resources() {
		all |= r.Aim
	}
	return all
}

// Portions returns a number for each of the brokers that its share of the load
// is proportional to. If any of them has a Weight, that is the number, and it
// is 1 for the rest. Otherwise it is the capacity, and a broker whose capacity
// is unknown, such as one yet to be bought, counts as the mean of the others.
func (r Resource) Portions(brokers []Broker) []float64 {
	weighted := slices.ContainsFunc(brokers, func(b Broker) bool { return b.Weight.Known })
	portions := make([]float64, len(brokers))
	var sum, known float64
	for i, b := range brokers {
		if weighted {
			portions[i] = b.Weight.Or(1)
		} else if capacity := r.Capacity(b).Value; capacity > 0 {
			portions[i], sum, known = capacity, sum+capacity, known+1
		}
	}
	for i := range portions {
		portions[i] = cmp.Or(portions[i], sum/max(known, 1), 1)
	}
	return portions
}

func (r Resource) errUnknown() error {
	if r.Unit == UnitBytes {
		return errUnsized("do not balance " + r.Name)
	}
	return fmt.Errorf("%w: its %s is unknown; sample it or fill it in, or do not balance %[2]s", ErrMissingData, r.Name)
}

// tooSmall says that some brokers carry more than they can. They are the given
// pool, or the whole cluster if that is nil.
func (r Resource) tooSmall(load, capacity float64, pool []int32) Shortfall {
	who := "its brokers"
	if pool != nil {
		who = fmt.Sprint("the pool of brokers ", pool)
	}
	return Shortfall{Cause: CauseCapacity, Detail: fmt.Sprintf(
		"the cluster is too small for its %s: %s must carry %s and can carry %s; add brokers, or larger ones",
		r.Name, who, r.Unit.Format(load), r.Unit.Format(capacity))}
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
