package autopilot

import (
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"math"
	"slices"
	"time"

	"github.com/kmove/kmove/plan"
)

// The figures of a partition.
const (
	size = iota
	traffic
	egress
	leaderCPU
	followerCPU
	figureCount
)

// figures holds NaN where one is unknown.
type figures [figureCount]float32

var unknown = float32(math.NaN())

func known(v float32) bool { return !math.IsNaN(float64(v)) }

func figuresOf(p *plan.Partition) (f figures) {
	for i, v := range [figureCount]plan.Optional[float64]{{Value: float64(p.Size.Value), Known: p.Size.Known}, p.Traffic, p.Egress, p.CPU, p.FollowerCPU} {
		if f[i] = unknown; v.Known {
			f[i] = float32(v.Value)
		}
	}
	return f
}

func (f figures) giveTo(p *plan.Partition) {
	of := func(i int) plan.Optional[float64] {
		if !known(f[i]) {
			return plan.Optional[float64]{}
		}
		return plan.Known(float64(f[i]))
	}
	p.Size = plan.Optional[plan.Bytes]{Value: plan.Bytes(of(size).Value), Known: known(f[size])}
	p.Traffic, p.Egress, p.CPU, p.FollowerCPU = of(traffic), of(egress), of(leaderCPU), of(followerCPU)
}

// row is what is remembered of one partition.
type row struct {
	id plan.PartitionID
	// topic is a hash of its topic's id, brokers one of the set of its replicas,
	// and first its preferred leader. They show that it has changed between two looks.
	topic, brokers uint32
	first          int32
	// moved is when it last did, in seconds since 1970, and byOthers says that someone else did it.
	moved    uint32
	byOthers bool
	// ourMove says that at the last look a move of the autopilot's was in flight, or being taken back.
	ourMove bool
	// missed counts the measurements in a row that lacked its traffic.
	missed uint8
	// smooth is the moving average, and recent the mean since the cluster became uneven.
	smooth, recent figures
}

func (r *row) cooledAt(coolDown time.Duration) time.Time {
	if r.moved == 0 {
		return time.Time{}
	}
	return time.Unix(int64(r.moved), 0).Add(coolDown)
}

// table has a row for each partition, in order.
type table []row

// follow returns the table for c, whose partitions are sorted. It calls changed
// for each partition that has other replicas or another preferred leader.
func (t table) follow(c plan.Cluster, changed func(i int, r *row, copied bool)) table {
	out := make(table, len(c.Partitions))
	var topic uint32
	for i := range c.Partitions {
		p, r := &c.Partitions[i], &out[i]
		if i == 0 || p.Topic != c.Partitions[i-1].Topic {
			topic = crc32.ChecksumIEEE([]byte(c.Topics[p.Topic].ID))
		}
		replicas := target(p)
		brokers := hashSet(replicas)
		for len(t) > 0 && t[0].id != p.ID() && t[0].id.Compare(p.ID()) < 0 {
			t = t[1:]
		}
		if len(t) == 0 || t[0].id != p.ID() || t[0].topic != topic {
			*r = row{topic: topic, smooth: figuresOf(&plan.Partition{Size: p.Size})}
			r.recent = r.smooth
		} else if *r = t[0]; r.brokers != brokers || r.first != replicas[0] {
			changed(i, r, r.brokers != brokers)
		}
		r.id, r.brokers, r.first = p.ID(), brokers, replicas[0]
	}
	return out
}

// target returns the brokers that p is on, or is going to.
func target(p *plan.Partition) []int32 {
	if p.Moving() {
		return p.To().Replicas
	}
	return p.Replicas
}

// hashSet gives equal sets of brokers the same number, in any order.
func hashSet(ids []int32) (sum uint32) {
	for _, id := range ids {
		h := (uint32(id) + 1) * 0x9e3779b1
		h = (h ^ h>>15) * 0x85ebca6b
		sum += h ^ h>>13
	}
	return sum
}

// storedTopic holds a topic's rows, packed: a large cluster stores them twice an hour.
// Each row is little-endian: the partition's number, topic, brokers, first and moved as
// 32-bit words, a byte for missed, one for the flags, and smooth and recent as 32-bit floats.
type storedTopic struct {
	Topic string `json:"topic"`
	Rows  []byte `json:"rows"`
}

const rowBytes = 5*4 + 2 + 2*4*figureCount

// The flags of a stored row.
const (
	flagByOthers = 1 << iota
	flagOurMove
)

func (t table) stored() (topics []storedTopic) {
	packed, begin := make([]byte, 0, len(t)*rowBytes), 0
	for i := range t {
		r := &t[i]
		for _, word := range [...]uint32{uint32(r.id.Partition), r.topic, r.brokers, uint32(r.first), r.moved} {
			packed = binary.LittleEndian.AppendUint32(packed, word)
		}
		var flags byte
		if r.byOthers {
			flags |= flagByOthers
		}
		if r.ourMove {
			flags |= flagOurMove
		}
		packed = append(packed, r.missed, flags)
		for _, f := range [...]*figures{&r.smooth, &r.recent} {
			for _, v := range f {
				packed = binary.LittleEndian.AppendUint32(packed, math.Float32bits(v))
			}
		}
		if i == len(t)-1 || t[i+1].id.Topic != r.id.Topic {
			topics, begin = append(topics, storedTopic{r.id.Topic, packed[begin:]}), len(packed)
		}
	}
	return topics
}

func readTable(topics []storedTopic) (t table, err error) {
	for _, topic := range topics {
		if len(topic.Rows)%rowBytes != 0 {
			return nil, fmt.Errorf("the rows of topic %q are cut short", topic.Topic)
		}
		for packed := range slices.Chunk(topic.Rows, rowBytes) {
			word := func() uint32 {
				w := binary.LittleEndian.Uint32(packed)
				packed = packed[4:]
				return w
			}
			r := row{id: plan.PartitionID{Topic: topic.Topic, Partition: int32(word())}, topic: word(), brokers: word(), first: int32(word()), moved: word()}
			r.missed, r.byOthers, r.ourMove, packed = packed[0], packed[1]&flagByOthers != 0, packed[1]&flagOurMove != 0, packed[2:]
			for _, f := range [...]*figures{&r.smooth, &r.recent} {
				for i := range f {
					f[i] = math.Float32frombits(word())
				}
			}
			t = append(t, r)
		}
	}
	return t, nil
}
