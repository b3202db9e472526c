package relief

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/kmove/kmove/internal/rules"
	"github.com/kmove/kmove/internal/solver"
	"github.com/kmove/kmove/plan"
)

// broker is a broker as the steps planned so far leave it.
type broker struct {
	plan.Broker
	// number and rack are the rulebook's.
	number, rack int32
	disks        *rules.Disks
	pool         *pool
	load         load
	// capacity is by row of the model, and infinite where it is unknown.
	capacity [plan.MaxResources]float64
	// portion is what its share of the load is proportional to.
	portion float64
	// led is the bytes per second between it and clients.
	led      float64
	replicas int
	stored   plan.Bytes
	// free is the room on its roomiest disk.
	free int64
	// chosen says that the caller named it to receive replicas, or named none and
	// did not bar it.
	chosen, hot bool
	// hasChoice says that it has several volumes.
	hasChoice bool
}

// heat returns the broker's load with more added, relative to its portion.
func (b *broker) heat(more float64) float64 { return (b.load.sum + more) / b.portion }

// pool is the brokers of one exclusive pool, or those that are in none. A broker
// is compared with the others of its pool.
type pool struct {
	brokers []*broker
	// usual is the average heat of those in use, and fair that with the empty ones
	// that may receive, both before any step.
	usual, fair float64
	// warmest is the heat of the hottest that was not named hot.
	warmest float64
}

// request holds the options that the planners have in common.
type request struct {
	by           plan.Aim
	onto, barred []int32
	maxDiskFill  float64
	ignoreRacks  bool
	// anyFollowers lets the brokers outside onto receive followers.
	anyFollowers bool
}

// model is a cluster with its rulebook, and its load added up by broker.
type model struct {
	plan.Cluster
	book *rules.Book
	// ceiling is that of the options or the rules, or zero if neither has one.
	ceiling  float64
	brokers  []*broker // by id
	index    solver.Index
	numbered []*broker // as in index
	rows     []row
	// share is the part of its measured load that each of Partitions keeps: none
	// if it has no leader, and less than all once its topic has grown.
	share []float64
	// byTopic lists the places in Partitions of each topic, once that has been asked for.
	byTopic map[string][]int
	// guessed stands in for a partition whose egress is unknown.
	guessed plan.Partition
}

// newModel checks c and r. A broker that c does not list is offline.
func newModel(c plan.Cluster, r request) (*model, error) {
	relieved, err := rowsOf(r.by)
	if err != nil {
		return nil, err
	}
	chosen := func(id int32) bool {
		return !slices.Contains(r.barred, id) && (len(r.onto) == 0 || slices.Contains(r.onto, id))
	}
	barred := slices.Clone(r.barred)
	for _, b := range c.Brokers {
		if !r.anyFollowers && !chosen(b.ID) && !slices.Contains(barred, b.ID) {
			barred = append(barred, b.ID)
		}
	}
	m := &model{Cluster: c.WithRulesApplied(), ceiling: cmp.Or(r.maxDiskFill, c.Rules.MaxDiskFill), share: make([]float64, len(c.Partitions))}
	m.book, err = c.Rulebook(rules.Options{Barred: barred, MaxDiskFill: cmp.Or(m.ceiling, plan.DefaultDiskFill), IgnoreRacks: r.ignoreRacks})
	if err != nil {
		return nil, err
	}
	m.index, m.rows = m.book.Index(), tracked(relieved, m.Brokers)
	m.addBrokers(chosen)
	if err := m.checkOnto(r); err != nil {
		return nil, err
	}
	for i := range c.Partitions {
		p := &c.Partitions[i]
		replicas := p.To().Replicas
		for _, id := range replicas {
			b := m.byID(id)
			b.replicas, b.stored = b.replicas+1, b.stored+p.Size.Value
		}
		if m.hasLeader(p) {
			m.share[i] = 1
		}
		m.charge(replicas, p.CurrentLeader(), 1, m.demand(i, len(replicas)))
	}
	for _, b := range m.brokers {
		if b == b.pool.brokers[0] {
			b.pool.usual = b.pool.average(inUse)
			b.pool.fair = b.pool.average(func(b *broker) bool { return inUse(b) || b.chosen && m.receives(b) })
		}
	}
	return m, nil
}

func (m *model) addBrokers(chosen func(id int32) bool) {
	pools := map[int32]*pool{}
	for n, s := range m.book.Brokers() {
		id := m.index.IDs[n]
		b := &broker{number: int32(n), rack: s.Rack, disks: m.book.Disks(id), pool: cmp.Or(pools[s.Pool], new(pool)), chosen: chosen(id)}
		b.Broker, _ = m.Broker(id)
		b.ID, b.Offline, b.hasChoice = id, !m.book.Live(id), len(b.disks.Volumes()) > 1
		b.free = b.disks.Free(b.disks.Roomiest())
		for d, r := range m.rows {
			if b.capacity[d] = math.Inf(1); r.Unit != plan.UnitBytes {
				b.capacity[d] = r.Capacity(b.Broker).Or(math.Inf(1))
			}
		}
		pools[s.Pool], b.pool.brokers, m.numbered = b.pool, append(b.pool.brokers, b), append(m.numbered, b)
	}
	m.brokers = slices.SortedFunc(slices.Values(m.numbered), func(a, b *broker) int { return cmp.Compare(a.ID, b.ID) })
	all := make([]plan.Broker, len(m.brokers))
	for i, b := range m.brokers {
		all[i] = b.Broker
	}
	for _, r := range m.rows {
		for i, portion := range r.Portions(all) {
			if r.relieved {
				m.brokers[i].portion += portion
			}
		}
	}
}

func (m *model) checkOnto(r request) error {
	onto, err := m.named(r.onto)
	errs := []error{err}
	for _, b := range onto {
		if !b.chosen {
			errs = append(errs, brokerError(b.ID, "%w: named both to receive load and to be spared it; keep one", plan.ErrInvalid))
		} else if no := m.book.Receives(b.ID); no.Refused() {
			errs = append(errs, brokerError(b.ID, "%w: it %s", classOf(no), no.Reason))
		}
	}
	return errors.Join(errs...)
}

func (m *model) receives(b *broker) bool { return !m.book.Receives(b.ID).Refused() }

// where returns the brokers for which keep is true.
func (m *model) where(keep func(*broker) bool) []*broker {
	return slices.DeleteFunc(slices.Clone(m.brokers), func(b *broker) bool { return !keep(b) })
}

// saved returns a copy of each of m.brokers.
func (m *model) saved() []broker {
	copies := make([]broker, len(m.brokers))
	for n, b := range m.brokers {
		copies[n] = *b
	}
	return copies
}

func isChosen(b *broker) bool { return b.chosen }
func inUse(b *broker) bool    { return b.replicas > 0 }

// byID returns a broker, or nil if there is none.
func (m *model) byID(id int32) *broker {
	if n := m.index.Find(id); n >= 0 {
		return m.numbered[n]
	}
	return nil
}

// lost reports whether a broker's replica of p is offline, with the broker or its log dir.
func (m *model) lost(p *plan.Partition, id int32) bool {
	return m.book.ReplicaLost(id, p.Replicas, p.Dirs, p.Offline)
}

func (m *model) hasLeader(p *plan.Partition) bool {
	id := p.CurrentLeader()
	return id != plan.NoLeader && !m.lost(p, id)
}

// healthy reports whether a broker's replica of p is online and in sync.
func (m *model) healthy(p *plan.Partition, id int32) bool { return !m.lost(p, id) && p.InSync(id) }

// inSync counts the healthy replicas of p.
func (m *model) inSync(p *plan.Partition) int {
	n := 0
	for _, id := range p.Replicas {
		if m.healthy(p, id) {
			n++
		}
	}
	return n
}

// average returns the heat that the pool's live brokers which count would have if
// they shared their load.
func (p *pool) average(counts func(*broker) bool) float64 {
	var load, portions float64
	for _, b := range p.brokers {
		if !b.Offline && counts(b) {
			load, portions = load+b.load.sum, portions+b.portion
		}
	}
	return load / cmp.Or(portions, 1)
}

// tolerated returns the most that still counts as the given heat.
func tolerated(heat float64) float64 { return heat * (1 + plan.DefaultTolerance) }

// named returns the brokers with the given ids.
func (m *model) named(ids []int32) ([]*broker, error) {
	var out []*broker
	var errs []error
	for _, id := range ids {
		switch b := m.byID(id); {
		case b == nil:
			errs = append(errs, brokerError(id, "%w: the cluster has no such broker; check the id, and that it is running", plan.ErrNotFound))
		case slices.Contains(out, b):
			errs = append(errs, brokerError(id, "%w: named twice; keep one", plan.ErrInvalid))
		default:
			out = append(out, b)
		}
	}
	return out, errors.Join(errs...)
}

// partitionsOf returns the places in Partitions of a topic's partitions, by number.
func (m *model) partitionsOf(topic string) ([]int, error) {
	if m.byTopic == nil {
		m.byTopic = map[string][]int{}
		for i := range m.Partitions {
			m.byTopic[m.Partitions[i].Topic] = append(m.byTopic[m.Partitions[i].Topic], i)
		}
	}
	at := m.byTopic[topic]
	if at == nil {
		return nil, topicError(topic, "%w: the cluster has no such topic; check the name, and that you may describe it", plan.ErrNotFound)
	}
	slices.SortFunc(at, m.byName)
	return at, nil
}

func (m *model) byName(i, j int) int { return m.Partitions[i].ID().Compare(m.Partitions[j].ID()) }

// classOf returns the class of the error that a refusal amounts to.
func classOf(r rules.Refusal) error {
	if r.Cause == rules.CauseRule {
		return plan.ErrRule
	}
	return plan.ErrImpossible
}

func brokerError(id int32, format string, args ...any) error {
	return &plan.BrokerError{Broker: id, Err: fmt.Errorf(format, args...)}
}

func topicError(topic, format string, args ...any) error {
	return &plan.TopicError{Topic: topic, Err: fmt.Errorf(format, args...)}
}

// undone returns a shortfall of one partition.
func undone(id plan.PartitionID, cause plan.Cause, detail string) plan.Shortfall {
	return plan.Shortfall{Cause: cause, Topic: id.Topic, Partition: plan.Known(id.Partition), Detail: id.String() + " " + detail}
}
