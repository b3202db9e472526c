package resilience

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/kmove/kmove/plan"
)

// Outcome is the cluster just after a failure.
type Outcome struct {
	Failure Failure `json:"lost"`
	Impact
	// Elections lists the partitions whose leader would change, sorted.
	Elections []Election `json:"elections"`
	// Survivors lists the brokers that would be live, by id.
	Survivors []Survivor `json:"survivors"`
}

// Election is a change of one partition's leader. To may be [plan.NoLeader].
type Election struct {
	Topic     string `json:"topic"`
	Partition int32  `json:"partition"`
	From      int32  `json:"from"`
	To        int32  `json:"to"`
}

// ID returns the name of the partition.
func (e Election) ID() plan.PartitionID {
	return plan.PartitionID{Topic: e.Topic, Partition: e.Partition}
}

// String returns the election as in "orders-0: 1 -> 2".
func (e Election) String() string {
	if e.To == plan.NoLeader {
		return fmt.Sprintf("%s: %d -> no leader", escaped(e.ID().String()), e.From)
	}
	return fmt.Sprintf("%s: %d -> %d", escaped(e.ID().String()), e.From, e.To)
}

// Survivor is what a broker carries before and after a failure.
type Survivor struct {
	Broker        int32  `json:"broker"`
	Rack          string `json:"rack,omitempty"`
	Replicas      int    `json:"replicas"`
	LeadersBefore int    `json:"leaders_before"`
	Leaders       int    `json:"leaders"`
	// Loads has an entry for each row of [plan.Resources] that has figures.
	Loads []Load `json:"loads,omitempty"`
}

// String gives the broker's leaders and loads in one line.
func (s Survivor) String() string {
	parts := []string{fmt.Sprintf("broker %d: leads %d, was %d", s.Broker, s.Leaders, s.LeadersBefore)}
	for _, l := range s.Loads {
		parts = append(parts, l.String())
	}
	return strings.Join(parts, "; ")
}

// Load is what one broker carries of one row of [plan.Resources].
type Load struct {
	Resource string    `json:"resource"`
	Unit     plan.Unit `json:"unit"`
	Before   float64   `json:"before"`
	After    float64   `json:"after"`
	// Capacity is what the broker can carry after the failure. Zero is unknown.
	Capacity float64 `json:"capacity,omitempty"`
	// Unknown counts the broker's replicas whose load is unknown and left out.
	Unknown int `json:"unknown_replicas,omitempty"`
}

// Utilisation returns After as a fraction of the capacity, or zero if that is unknown.
func (l Load) Utilisation() float64 {
	if l.Capacity == 0 {
		return 0
	}
	return l.After / l.Capacity
}

// Rises reports whether the failure adds to the load.
func (l Load) Rises() bool { return above(l.After, l.Before) }

// String returns the load as in "egress 90 MiB/s (72% of 125 MiB/s)".
func (l Load) String() string {
	text := l.Resource + " " + l.Unit.Format(l.After)
	if l.Unknown > 0 {
		text += " or more"
	}
	if l.Capacity > 0 {
		text += fmt.Sprintf(" (%s of %s)", percent(l.Utilisation()), l.Unit.Format(l.Capacity))
	}
	return text
}

// WhatIf returns the cluster's state just after f. The elections are those that
// Kafka would hold. It fails if f names something that c lacks, or a rack or disk
// whose members c does not give.
func WhatIf(c plan.Cluster, f Failure) (Outcome, error) {
	m, err := newModel(c)
	if err != nil {
		return Outcome{}, err
	}
	out, err := m.whatIf(f)
	sortAll(&out.Offline, &out.Unclean, &out.UnderMinISR, &out.Moving, &out.Unprotected)
	slices.SortFunc(out.Elections, func(a, b Election) int { return a.ID().Compare(b.ID()) })
	return out, err
}

// whatIf leaves the elections and most lists of the impact unsorted.
func (m *model) whatIf(f Failure) (Outcome, error) {
	o, err := m.outage(f)
	if err != nil {
		return Outcome{}, err
	}
	out := Outcome{Failure: f, Elections: []Election{}, Survivors: []Survivor{}}
	changes := make([]change, len(m.brokers))
	m.touched(o, func(i int32, p *plan.Partition) {
		m.judge(&out.Impact, i, o)
		if from, to := p.CurrentLeader(), m.leader(p, o); from != to {
			out.Elections = append(out.Elections, Election{p.Topic, p.Partition, from, to})
			if changes[m.index.Find(from)].leaders--; to != plan.NoLeader {
				changes[m.index.Find(to)].leaders++
			}
		}
		m.shift(changes, p, o)
	})
	for _, h := range m.cluster.Hidden {
		if o.stops(h.Broker) || o.dirs[h.Broker] != nil {
			out.Hidden = append(out.Hidden, h.Partition)
		}
	}
	sortAll(&out.Hidden)
	measured := m.measured()
	for n := range m.brokers {
		if b := &m.brokers[n]; m.book.Live(b.ID) && !o.down[n] {
			out.Survivors = append(out.Survivors, m.survivor(b, changes[n], o.dirs[b.ID], measured))
		}
	}
	return out, nil
}

// change is what an outage adds to one broker.
type change struct {
	replicas, leaders int
	loads             loads
}

// shift adds to changes, by broker number, what the outage does to the load of p.
func (m *model) shift(changes []change, p *plan.Partition, o outage) {
	before, after := m.carrier(p, m.noOutage()), m.carrier(p, o)
	for _, id := range p.Replicas {
		switch ch := &changes[m.index.Find(id)]; {
		case o.stops(id):
		case o.takes(p, id):
			if ch.loads = plus(ch.loads, m.weigh(p, id, before), -1); !slices.Contains(p.Removing, id) {
				ch.replicas--
			}
		case before != after && id == after:
			ch.loads = plus(ch.loads, m.gain(p, id), 1)
		case before != after && id == before:
			ch.loads = plus(ch.loads, m.gain(p, id), -1)
		}
	}
}

// measured returns the rows of the table of loads that the cluster has figures for.
func (m *model) measured() []int {
	var rows []int
	for d := range m.table {
		if slices.ContainsFunc(m.brokers, func(b broker) bool { return b.load.Usage[d].Load > 0 }) {
			rows = append(rows, d)
		}
	}
	return rows
}

func (m *model) survivor(b *broker, ch change, failedDirs []string, rows []int) Survivor {
	s := Survivor{
		Broker: b.ID, Rack: b.Rack, Replicas: b.load.Replicas + ch.replicas,
		LeadersBefore: b.load.Leaders, Leaders: b.load.Leaders + ch.leaders,
	}
	left := b.Broker
	if failedDirs != nil {
		left.LogDirs = slices.DeleteFunc(slices.Clone(left.LogDirs), func(d plan.LogDir) bool { return slices.Contains(failedDirs, d.Path) })
	}
	s.Loads = slices.Grow(s.Loads, len(rows))
	for _, d := range rows {
		r, u := m.table[d], b.load.Usage[d]
		if failedDirs != nil {
			u.Capacity = r.Capacity(left)
		}
		s.Loads = append(s.Loads, Load{
			Resource: r.Name, Unit: r.Unit, Before: u.Load, After: max(0, u.Load+ch.loads[d]), Capacity: u.Capacity.Value, Unknown: u.Unknown,
		})
	}
	return s
}

// String gives the summary, the partitions harmed, and the survivors that gain most leaders.
func (o Outcome) String() string {
	lines := lines{o.Summary().String(), o.Impact.String()}
	heirs := slices.DeleteFunc(slices.Clone(o.Survivors), func(s Survivor) bool { return s.Leaders <= s.LeadersBefore })
	slices.SortStableFunc(heirs, func(a, b Survivor) int {
		return cmp.Compare(b.Leaders-b.LeadersBefore, a.Leaders-a.LeadersBefore)
	})
	if len(heirs) > 0 {
		lines = append(lines, counted(len(o.Elections), "election")+"; these brokers take over:")
	}
	for _, s := range heirs[:min(len(heirs), shown)] {
		lines.item("%v", s)
	}
	if len(heirs) > shown {
		lines.item("and %d more", len(heirs)-shown)
	}
	return strings.Join(lines, "\n")
}
