package reassigntest

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"time"

	"github.com/kmove/kmove/plan"
)

// Story says what happens to a cluster. In the zero Story nothing does.
type Story struct {
	// Seed makes the noise repeatable.
	Seed uint64
	// Noise, from 0 to 1, lets each partition's size and loads wander around their
	// values by up to that share, independently and from hour to hour. A partition
	// keeps its size while it is being copied.
	Noise float64
	// Events are in any order. Those at the same time happen in the order given.
	Events []Event
}

// Event is what happens at one time of a [Story], in the order of its fields.
type Event struct {
	// At counts from the start of the story.
	At time.Duration
	// Join adds brokers that are like the cluster's first, but empty.
	Join []Joiner
	// Stop takes brokers down, and Start brings them back with their data.
	Stop, Start []int32
	// Scale changes some topics for good, if it names any.
	Scale Scale
}

// Joiner is a broker that joins. It needs a rack if the others have one.
type Joiner struct {
	ID   int32
	Rack string
}

// Scale multiplies the sizes and loads of topics.
type Scale struct {
	// Topics lists names or [path.Match] patterns.
	Topics []string
	By     float64
}

// String says what happens, as in "broker 3 stops".
func (e Event) String() string {
	var parts []string
	for _, j := range e.Join {
		parts = append(parts, fmt.Sprintf("broker %d joins", j.ID))
	}
	for _, id := range e.Stop {
		parts = append(parts, fmt.Sprintf("broker %d stops", id))
	}
	for _, id := range e.Start {
		parts = append(parts, fmt.Sprintf("broker %d starts", id))
	}
	if len(e.Scale.Topics) > 0 {
		parts = append(parts, fmt.Sprintf("%s is scaled by %g", strings.Join(e.Scale.Topics, ","), e.Scale.By))
	}
	return strings.Join(parts, ", ")
}

func invalid(format string, args ...any) error {
	return fmt.Errorf("%w: %s", plan.ErrInvalid, fmt.Sprintf(format, args...))
}

// Validate reports what is wrong with the story whatever the cluster.
func (s Story) Validate() error {
	var faults []error
	if within := s.Noise >= 0 && s.Noise <= 1; !within {
		faults = append(faults, invalid("noise is %v; give a share from 0 to 1, such as 0.3", s.Noise))
	}
	for i, e := range s.Events {
		scales := len(e.Scale.Topics) > 0
		switch positive := e.Scale.By > 0 && !math.IsInf(e.Scale.By, 0); {
		case e.At < 0:
			faults = append(faults, invalid("events[%d].at is %v, which is before the start", i, e.At))
		case scales != positive || !scales && e.Scale.By != 0:
			faults = append(faults, invalid("events[%d].scale needs topics, and a factor above zero to scale them by", i))
		case !scales && len(e.Join)+len(e.Stop)+len(e.Start) == 0:
			faults = append(faults, invalid("nothing happens in events[%d]; give it stop, start, join or scale", i))
		}
	}
	return errors.Join(faults...)
}

// largestFigure keeps scaled sizes, and their sums, within an int64.
const largestFigure = 1e15

// check reports the first event that cannot happen to c.
func (s Story) check(c plan.Cluster) error {
	brokers, racked, scaled := map[int32]bool{}, false, map[string]float64{}
	for _, b := range c.Brokers {
		brokers[b.ID], racked = true, racked || b.Rack != ""
	}
	for _, p := range c.Partitions {
		scaled[p.Topic] = max(scaled[p.Topic], 1, float64(p.Size.Value), p.Traffic.Value, p.Egress.Value)
	}
	for _, i := range s.order() {
		e := s.Events[i]
		for _, j := range e.Join {
			switch {
			case j.ID < 0 || brokers[j.ID]:
				return invalid("events[%d].join: the broker id %d is negative or in use", i, j.ID)
			case racked != (j.Rack != ""):
				return invalid("events[%d].join: broker %d must have a rack if the cluster's brokers do, and none if they do not", i, j.ID)
			}
			brokers[j.ID] = true
		}
		for _, id := range slices.Concat(e.Stop, e.Start) {
			if !brokers[id] {
				return fmt.Errorf("%w: events[%d]: the cluster has no broker %d at %v", plan.ErrNotFound, i, id, e.At)
			}
		}
		topics, err := e.Scale.selects(c)
		if err != nil {
			return fmt.Errorf("events[%d].scale: %w", i, err)
		}
		for _, topic := range slices.Sorted(maps.Keys(topics)) {
			if scaled[topic] *= e.Scale.By; scaled[topic] > largestFigure {
				return invalid("events[%d].scale makes a partition of %q larger than %v", i, topic, plan.Bytes(largestFigure))
			}
		}
	}
	return nil
}

func (s Scale) selects(c plan.Cluster) (map[string]bool, error) {
	if len(s.Topics) == 0 {
		return nil, nil
	}
	topics, err := plan.Scope{Include: s.Topics}.Select(c)
	maps.DeleteFunc(topics, func(_ string, selected bool) bool { return !selected })
	return topics, err
}

// order returns the indexes of the events by time.
func (s Story) order() []int {
	order := make([]int, len(s.Events))
	for i := range order {
		order[i] = i
	}
	slices.SortStableFunc(order, func(i, j int) int { return cmp.Compare(s.Events[i].At, s.Events[j].At) })
	return order
}

// Play makes the story happen from now on, as virtual time passes. Retention then
// holds each partition at its present size. It fails, and changes nothing, if the story
// is invalid or names a broker or topic that the cluster will not have.
//
// Package reassign/autopilot/rehearsal plays a story to an autopilot.
func (c *Cluster) Play(s Story) error {
	start := c.State()
	if err := s.Validate(); err != nil {
		return err
	}
	if err := s.check(start); err != nil {
		return err
	}
	p := &player{cluster: c, story: s, values: start.Partitions}
	if i := slices.IndexFunc(start.Brokers, func(b plan.Broker) bool { return b.ID == c.first }); i >= 0 {
		p.model = start.Brokers[i]
	}
	p.show(false)
	for _, i := range s.order() {
		topics, _ := s.Events[i].Scale.selects(start) // check has passed
		c.After(s.Events[i].At, func() { p.happen(s.Events[i], topics) })
	}
	if s.Noise > 0 {
		c.After(time.Hour, p.nextHour)
	}
	return nil
}

// player plays one story.
type player struct {
	cluster *Cluster
	story   Story
	// model is the broker that joiners are like.
	model plan.Broker
	// values are the figures that the partitions wander around.
	values []plan.Partition
	hour   uint64
}

func (p *player) happen(e Event, scaled map[string]bool) {
	// The story was checked, so these fail only if a test has added the same broker itself.
	for _, j := range e.Join {
		b := plan.Broker{ID: j.ID, Rack: j.Rack, Weight: p.model.Weight, Limits: p.model.Limits}
		for _, dir := range p.model.LogDirs {
			b.LogDirs = append(b.LogDirs, plan.LogDir{Path: dir.Path, Total: dir.Total, Volume: dir.Volume})
		}
		_ = p.cluster.AddBroker(b)
	}
	for _, id := range e.Stop {
		_ = p.cluster.Kill(id)
	}
	for _, id := range e.Start {
		_ = p.cluster.Restart(id)
	}
	if len(scaled) == 0 {
		return
	}
	for i := range p.values {
		if scaled[p.values[i].Topic] {
			multiply(&p.values[i], func() float64 { return e.Scale.By })
		}
	}
	p.show(false)
}

func (p *player) nextHour() {
	p.hour++
	p.show(true)
	p.cluster.After(time.Hour, p.nextHour)
}

// show gives the cluster the figures of the present hour. The first has no noise. With
// steady, the partitions that are being copied keep their sizes.
func (p *player) show(steady bool) {
	shown := slices.Clone(p.values)
	rng := rand.New(rand.NewPCG(p.story.Seed, p.hour))
	for i := 0; p.hour > 0 && i < len(shown); i++ {
		multiply(&shown[i], func() float64 { return 1 + p.story.Noise*(2*rng.Float64()-1) })
	}
	p.cluster.sim.SetFigures(shown, steady)
}

func multiply(p *plan.Partition, factor func() float64) {
	p.Size.Value = plan.Bytes(float64(p.Size.Value) * factor())
	for _, load := range [...]*plan.Optional[float64]{&p.Traffic, &p.Egress, &p.CPU, &p.FollowerCPU} {
		load.Value *= factor()
	}
}

// BytesCopied returns what reassignments and disk moves have copied since [New],
// finished or not. A copy counts with the most that it held, so that what retention
// deleted while it ran does not.
func (c *Cluster) BytesCopied() plan.Bytes { return c.sim.Copied() }

// Quiet returns how long from now nothing will happen by itself apart from logs
// growing and copies advancing, up to limit: the time until the next event or call of
// [Cluster.After]. A loop that only watches can sleep for that long.
func (c *Cluster) Quiet(limit time.Duration) time.Duration { return c.sim.Quiet(limit) }
