package resilience

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/kmove/kmove/plan"
)

// Summary is an [Outcome] in a few figures, by which failures can be ranked.
type Summary struct {
	Failure Failure `json:"lost"`
	// These count the partitions in the lists of the [Impact].
	Offline     int `json:"offline"`
	Unclean     int `json:"unclean"`
	UnderMinISR int `json:"under_min_isr"`
	Hidden      int `json:"hidden"`
	// Overloaded lists the survivors that gain load and end above their capacity.
	Overloaded []int32 `json:"overloaded,omitempty"`
	// Peak is the load nearest to its capacity among those that rise. It is the
	// zero Peak if none of them has a known capacity.
	Peak Peak `json:"peak,omitzero"`
	// Skew is the most leaders that a survivor has, over the mean of the survivors
	// that hold replicas. 1 is even.
	Skew float64 `json:"leader_skew"`
}

// Peak is one load of one broker.
type Peak struct {
	Broker int32 `json:"broker"`
	Load
}

// String returns the peak as in "broker 2 at egress 90 MiB/s (72% of 125 MiB/s)".
func (p Peak) String() string { return fmt.Sprintf("broker %d at %v", p.Broker, p.Load) }

// Summary returns the outcome in a few figures.
func (o Outcome) Summary() Summary {
	s := Summary{Failure: o.Failure, Offline: len(o.Offline), Unclean: len(o.Unclean), UnderMinISR: len(o.UnderMinISR), Hidden: len(o.Hidden)}
	var most, sum, holders int
	for _, b := range o.Survivors {
		if most, sum = max(most, b.Leaders), sum+b.Leaders; b.Replicas > 0 {
			holders++
		}
		for _, l := range b.Loads {
			if l.Rises() && l.Utilisation() > s.Peak.Utilisation() {
				s.Peak = Peak{b.Broker, l}
			}
		}
		if slices.ContainsFunc(b.Loads, func(l Load) bool { return l.Rises() && above(l.Utilisation(), 1) }) {
			s.Overloaded = append(s.Overloaded, b.Broker)
		}
	}
	s.Skew = float64(most*holders) / float64(max(1, sum))
	return s
}

// Safe reports whether no partition is harmed and no survivor is overloaded.
func (s Summary) Safe() bool {
	return s.Offline+s.Unclean+s.UnderMinISR+s.Hidden+len(s.Overloaded) == 0
}

// Compare orders the worse failure first: by partitions that go offline or lose
// records, then by those under min ISR or hidden, then by overloaded survivors,
// by the peak, and by the skew of leaders.
func (s Summary) Compare(other Summary) int {
	return cmp.Or(
		cmp.Compare(other.Offline+other.Unclean, s.Offline+s.Unclean),
		cmp.Compare(other.UnderMinISR+other.Hidden, s.UnderMinISR+s.Hidden),
		cmp.Compare(len(other.Overloaded), len(s.Overloaded)),
		cmp.Compare(other.Peak.Utilisation(), s.Peak.Utilisation()),
		cmp.Compare(other.Skew, s.Skew),
	)
}

// String gives the summary in one line.
func (s Summary) String() string {
	var parts []string
	for _, harmed := range []struct {
		n   int
		how string
	}{{s.Offline, "offline"}, {s.Unclean, "with an unclean election"}, {s.UnderMinISR, "under min ISR"}, {s.Hidden, "hidden"}} {
		if harmed.n > 0 {
			parts = append(parts, counted(harmed.n, "partition")+" "+harmed.how)
		}
	}
	if parts == nil {
		parts = append(parts, "no partition harmed")
	}
	if s.Overloaded != nil {
		parts = append(parts, counted(len(s.Overloaded), "broker")+" over capacity")
	}
	if s.Peak.Capacity > 0 {
		parts = append(parts, s.Peak.String())
	}
	if s.Skew > 0 {
		parts = append(parts, fmt.Sprintf("leaders up to %.2f times the mean", s.Skew))
	}
	return fmt.Sprintf("without %v: %s", s.Failure, strings.Join(parts, "; "))
}

// Each ranks every single failure, the worst first: see [Summary.Compare]. It
// tries each live broker, each rack if there are several and every live broker has
// one, and each disk of a broker that has several and whose replicas' dirs are known.
func Each(c plan.Cluster) ([]Summary, error) {
	m, err := newModel(c)
	if err != nil {
		return nil, err
	}
	out := []Summary{}
	for _, f := range m.singleFailures() {
		o, err := m.whatIf(f)
		if err != nil {
			return nil, err
		}
		out = append(out, o.Summary())
	}
	slices.SortStableFunc(out, Summary.Compare)
	return out, nil
}

// Inheritance counts the leaders that one broker would take over from another.
// To is [plan.NoLeader] for those that no broker could take.
type Inheritance struct {
	From    int32 `json:"from"`
	To      int32 `json:"to"`
	Leaders int   `json:"leaders"`
}

// String returns the inheritance as in "1 -> 2: 40 leaders".
func (h Inheritance) String() string {
	if h.To == plan.NoLeader {
		return fmt.Sprintf("%d -> no leader: %s", h.From, counted(h.Leaders, "partition"))
	}
	return fmt.Sprintf("%d -> %d: %s", h.From, h.To, counted(h.Leaders, "leader"))
}

// Inheritances says who would take over from each broker if it alone were lost.
// The list is sorted by From and then by To.
func Inheritances(c plan.Cluster) ([]Inheritance, error) {
	m, err := newModel(c)
	if err != nil {
		return nil, err
	}
	var out []Inheritance
	o := outage{index: &m.index, down: make([]bool, len(m.brokers))}
	for n := range m.brokers {
		b, heirs := &m.brokers[n], map[int32]int{}
		o.down[n] = true
		for _, i := range b.held {
			if p := &m.cluster.Partitions[i]; p.CurrentLeader() == b.ID {
				heirs[m.heir(p, o)]++
			}
		}
		o.down[n] = false
		for _, to := range slices.Sorted(maps.Keys(heirs)) {
			out = append(out, Inheritance{b.ID, to, heirs[to]})
		}
	}
	return out, nil
}
