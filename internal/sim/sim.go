// Package sim is a Kafka cluster in memory, with virtual time. It models the
// KRaft controller's rules for reassignments and elections, replication as a
// fluid that shares each broker's quotas, log dirs, and brokers whose view lags
// behind the controller's. docs/testing.md says what it leaves out.
package sim

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/kmove/kmove/internal/admin"
	"github.com/kmove/kmove/plan"
	"github.com/kmove/kmove/throttle"
)

// Options tune the model. The zero value is a quick, consistent Kafka 4.4.
type Options struct {
	// Latency is how long each request takes.
	Latency time.Duration
	// Lag is how long brokers take to learn of a change.
	Lag time.Duration
	// Bandwidth limits each broker in each direction. Zero is 1 GiB/s.
	Bandwidth throttle.Rate
	// AwaitAll models Kafka 3.9: a move finishes only when every target replica
	// is in sync, the ISR keeps its last member, and cordons bar no target.
	AwaitAll bool
	// Horizon is how long sleepers may wait with nothing changing. Zero is 30 days.
	Horizon time.Duration
	// CopyRate is the most that one copy between brokers gains, as it does when
	// each fetch carries only so much of a partition. Zero is no limit.
	CopyRate throttle.Rate
}

// Cluster is the simulated cluster. It implements [admin.Driver].
type Cluster struct {
	mu      sync.Mutex
	opts    Options
	id      string
	brokers map[int32]*broker
	order   []*broker // by id
	live    []int32
	// topics is the controller's truth, and shown what brokers believe.
	topics, shown map[string]*topic
	created       int // topics, for their ids
	defaults      configs
	listed        map[*topic]bool // topics that have a throttle list
	busy          []*partition    // those with a copy to make
	traffic       bool            // whether any partition is written to
	size          int             // partitions at the start
	groups        map[string]*group

	clock
	flows    []flow
	copied   float64 // see Copied
	hook     func(Request) Fault
	headless time.Duration // the controller is away until then

	strays []plan.Stray

	refusesTopics, lacksRates bool
}

var _ admin.Driver = (*Cluster)(nil)

type broker struct {
	plan.Broker
	lagging bool
	dirs    []*dir
	prefer  map[plan.PartitionID]*dir
	configs configs
	links   [linkKinds]link
	// listing gathers its replicas while all brokers are described.
	listing []admin.Replica
}

type dir struct {
	plan.LogDir
	volume   *volume
	replicas int
}

type volume struct{ used, peak float64 }

func (v *volume) add(bytes float64) {
	v.used += bytes
	v.peak = max(v.peak, v.used)
}

// standIn is the log dir of a broker that was described without any.
const standIn = "/kafka"

// New returns a simulation of c, whose moves in flight go on from what they have copied.
func New(c plan.Cluster, opts Options) (*Cluster, error) {
	if err := c.Validate(); err != nil {
		return nil, err
	}
	opts.Bandwidth = cmp.Or(opts.Bandwidth, throttle.GiBps)
	opts.Horizon = cmp.Or(opts.Horizon, 30*24*time.Hour)
	s := &Cluster{
		opts: opts, id: c.ID, size: len(c.Partitions), brokers: map[int32]*broker{},
		topics: map[string]*topic{}, listed: map[*topic]bool{}, strays: c.Strays,
	}
	s.opts.Lag = 0
	for _, b := range c.Brokers {
		s.addBroker(b)
	}
	for i := range c.Partitions {
		if err := s.load(&c.Partitions[i], c.Topics); err != nil {
			return nil, err
		}
	}
	s.countLive()
	s.shown, s.opts.Lag = maps.Clone(s.topics), opts.Lag
	return s, nil
}

func (s *Cluster) addBroker(given plan.Broker) *broker {
	b := &broker{Broker: given}
	dirs := given.LogDirs
	if len(dirs) == 0 {
		dirs = []plan.LogDir{{Path: standIn}}
	}
	for _, d := range dirs {
		d.Cordoned = d.Cordoned || given.Cordoned
		v := &volume{used: float64(d.Other), peak: float64(d.Other)}
		for _, earlier := range b.dirs {
			if d.Volume != "" && earlier.Volume == d.Volume {
				v = earlier.volume
			}
		}
		b.dirs = append(b.dirs, &dir{LogDir: d, volume: v})
	}
	s.brokers[b.ID], s.order = b, append(s.order, b)
	return b
}

// maxPartitions bounds the table that a sparsely numbered topic can demand.
const maxPartitions = 5_000_000

func (s *Cluster) load(given *plan.Partition, settings map[string]plan.Topic) error {
	if given.Partition >= maxPartitions {
		return &plan.PartitionError{Partition: given.ID(), Err: fmt.Errorf("%w: no topic has that many partitions", plan.ErrInvalid)}
	}
	t := s.topics[given.Topic]
	if t == nil {
		t = newTopic(given.Topic, settings[given.Topic])
		s.topics[t.name] = t
		s.relist(t)
	}
	p := &partition{
		topic: t, number: given.Partition, leader: given.CurrentLeader(), given: given,
		end: float64(given.Size.Value), traffic: given.Traffic.Value,
		Reassignment: admin.Reassignment{Replicas: given.Replicas, Adding: given.Adding, Removing: given.Removing},
	}
	p.limit = max(p.end, t.limit(p))
	s.traffic = s.traffic || p.traffic > 0
	p.replicas = make([]replica, 0, len(given.Replicas)+1)
	for _, id := range given.Replicas {
		b := s.brokers[id]
		if b == nil {
			b = s.addBroker(plan.Broker{ID: id, Offline: true})
		}
		d := b.dir(plan.Placement{Replicas: given.Replicas, Dirs: given.Dirs}.Dir(id))
		if slices.Contains(given.Offline, id) && !b.Offline && (d == nil || !d.Offline) {
			d = b.failedDir()
		}
		r := p.host(b, d)
		r.inSync, r.at = given.InSync(id), min(float64(given.Copied[id]), p.end)
		if r.inSync || !slices.Contains(given.Adding, id) {
			r.at = p.end
		}
		r.future = b.dir(given.FutureDirs[id])
	}
	t.put(p)
	for _, r := range p.replicas {
		if r.offline() {
			p.dropFromISR(r.broker)
		}
	}
	s.settle(p)
	return nil
}

func (b *broker) dir(path string) *dir {
	for _, d := range b.dirs {
		if d.Path == path {
			return d
		}
	}
	return nil
}

// failedDir returns a dir for a replica that is known only to be offline.
func (b *broker) failedDir() *dir {
	if i := slices.IndexFunc(b.dirs, func(d *dir) bool { return d.Offline }); i >= 0 {
		return b.dirs[i]
	}
	return &dir{LogDir: plan.LogDir{Offline: true}, volume: &volume{}}
}

// nextDir picks a dir for a new replica as Kafka does: the one asked for, or
// else the one with the fewest partitions.
func (b *broker) nextDir(id plan.PartitionID) *dir {
	if d := b.prefer[id]; d != nil {
		delete(b.prefer, id)
		return d
	}
	best := b.dirs[0]
	for _, d := range b.dirs {
		if d.usable() && (!best.usable() || d.replicas < best.replicas) {
			best = d
		}
	}
	return best
}

func (d *dir) usable() bool { return !d.Offline && !d.Cordoned }

// countLive puts the brokers in order, and lists those that are up.
func (s *Cluster) countLive() {
	slices.SortFunc(s.order, func(a, b *broker) int { return cmp.Compare(a.ID, b.ID) })
	s.live = nil
	for _, b := range s.order {
		if !b.Offline {
			s.live = append(s.live, b.ID)
		}
	}
}

// each calls f for every partition of the topics, in order.
func each(topics map[string]*topic, f func(*partition)) {
	for _, name := range slices.Sorted(maps.Keys(topics)) {
		for _, p := range topics[name].partitions {
			if p != nil {
				f(p)
			}
		}
	}
}

// State returns the truth, which no lag or fault hides.
func (s *Cluster) State() plan.Cluster {
	s.mu.Lock()
	defer s.mu.Unlock()
	c := plan.Cluster{ID: s.id, Strays: s.strays, Topics: map[string]plan.Topic{}, Partitions: slices.Grow([]plan.Partition(nil), s.size)}
	for _, b := range s.order {
		c.Brokers = append(c.Brokers, b.Broker)
	}
	for name, t := range s.topics {
		c.Topics[name] = t.describe()
	}
	each(s.topics, func(p *partition) {
		p.grow(s.now)
		c.Partitions = append(c.Partitions, p.describe())
	})
	return c.Clone()
}

// Peak is the most that a volume has held.
type Peak struct {
	Broker int32
	// Dir is the volume's first dir, or empty if the broker's are unknown.
	Dir   string
	Used  plan.Bytes
	Total plan.Optional[plan.Bytes]
}

// Peaks returns the peak of every volume, by broker.
func (s *Cluster) Peaks() []Peak {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.sweep()
	var out []Peak
	for _, b := range s.order {
		for i, d := range b.dirs {
			if slices.ContainsFunc(b.dirs[:i], func(o *dir) bool { return o.volume == d.volume }) {
				continue
			}
			peak := Peak{Broker: b.ID, Used: plan.Bytes(d.volume.peak + 0.5), Total: d.Total}
			if len(b.LogDirs) > 0 {
				peak.Dir = d.Path
			}
			out = append(out, peak)
		}
	}
	return out
}
