package plan

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
)

// After returns the cluster as it will be once p has run: new replicas in
// sync, and intended leaders elected where they are in sync. It passes over
// changes to partitions that c lacks.
func (c Cluster) After(p Plan) Cluster {
	c.Partitions = slices.Clone(c.Partitions)
	for _, s := range p.Creations {
		c.create(s)
	}
	for _, s := range p.Growths {
		c.grow(s.Topic, s.First, s.Replicas)
	}
	for _, at := range c.find(len(p.Unclean), func(i int) PartitionID { return p.Unclean[i] }) {
		if at >= 0 {
			c.electUnclean(&c.Partitions[at])
		}
	}
	for i, at := range p.locate(c) {
		if at >= 0 {
			c.Partitions[at].apply(&p.Changes[i])
		}
	}
	return c
}

func (c *Cluster) create(s Creation) {
	c.Partitions = slices.DeleteFunc(c.Partitions, func(p Partition) bool { return p.Topic == s.Topic })
	c.grow(s.Topic, 0, s.Replicas)
	if t, ok := c.Topics[s.Topic]; ok {
		t.ID = ""
		c.Topics = maps.Clone(c.Topics)
		c.Topics[s.Topic] = t
	}
}

func (c *Cluster) grow(topic string, first int32, replicas [][]int32) {
	for i, r := range replicas {
		c.Partitions = append(c.Partitions, Partition{
			Topic: topic, Partition: first + int32(i), Replicas: r, Size: Known(Bytes(0)), Traffic: Known(0.0),
		})
	}
}

func (c *Cluster) electUnclean(p *Partition) {
	for _, id := range p.Replicas {
		if b, ok := c.Broker(id); ok && !b.Offline && p.CurrentLeader() == NoLeader {
			p.Leader, p.ISR = Known(id), []int32{id}
		}
	}
}

func (p *Partition) apply(ch *Change) {
	old, leader := p.From(), p.CurrentLeader()
	to := ch.To.withDirsOf(Placement{p.Replicas, p.Dirs})
	if p.ISR != nil {
		isr := make([]int32, 0, len(to.Replicas))
		for _, b := range to.Replicas {
			copied := leader != NoLeader && !old.Has(b)
			if copied || p.InSync(b) {
				isr = append(isr, b)
			}
		}
		p.ISR = isr
	}
	p.Replicas, p.Dirs, p.Adding, p.Removing = to.Replicas, to.Dirs, nil, nil
	p.Offline, p.Observers, p.Copied = among(p.Offline, to.Replicas), among(p.Observers, to.Replicas), nil
	if ch.Size.Known {
		p.Size = ch.Size
	}
	first := slices.IndexFunc(p.Replicas, p.InSync)
	switch {
	case leader == NoLeader || first < 0:
		leader = NoLeader
	case !to.Has(leader) || ch.Elects() && first == 0:
		leader = p.Replicas[first]
	}
	if p.Leader.Known || first != 0 || leader != p.Replicas[0] {
		p.Leader = Known(leader)
	}
}

// Then returns the net effect of p followed by q, where q was planned against
// the cluster after p. A replica that both move is copied once, and one that q
// moves back at most to another log dir. It fails if q does not start where p ends.
//
// A bound on copying carries over if the other plan moves no replica to
// another broker; no other bound is proven for the pair. The result lists each
// shortfall, warning and hazard of the two once, and has the higher of the disk ceilings
// that they set.
func (p Plan) Then(q Plan) (Plan, error) {
	if p.ClusterID != "" && q.ClusterID != "" && p.ClusterID != q.ClusterID {
		return Plan{}, fmt.Errorf("%w: the plans are for clusters %q and %q", ErrWrongCluster, p.ClusterID, q.ClusterID)
	}
	changes, err := joinChanges(tidy(p.Changes), tidy(q.Changes))
	if err != nil {
		return Plan{}, err
	}
	net := Plan{
		ClusterID:   cmp.Or(p.ClusterID, q.ClusterID),
		Changes:     changes,
		Creations:   slices.Concat(p.Creations, q.Creations),
		Growths:     slices.Concat(p.Growths, q.Growths),
		Cuts:        slices.Concat(p.Cuts, q.Cuts),
		Unclean:     slices.Concat(p.Unclean, q.Unclean),
		Drained:     slices.Concat(p.Drained, minus(q.Drained, p.Drained)),
		MaxDiskFill: max(p.MaxDiskFill, q.MaxDiskFill),
		Bound:       joinBounds(p, q),
		Shortfalls:  joinShortfalls(p.Shortfalls, q.Shortfalls),
		Warnings:    joinWarnings(p.Warnings, q.Warnings),
		Rules:       p.Rules,
		Hazards:     joinHazards(p.Hazards, q.Hazards),
	}
	if net.Rules.Empty() {
		net.Rules = q.Rules
	}
	if len(p.TopicIDs)+len(q.TopicIDs) > 0 {
		net.TopicIDs = map[string]string{}
		maps.Copy(net.TopicIDs, q.TopicIDs)
		maps.Copy(net.TopicIDs, p.TopicIDs)
	}
	net.placeNewPartitions()
	var f faults
	for i := range q.Changes {
		for _, b := range p.Drained {
			if ch := &q.Changes[i]; ch.To.Has(b) && !ch.From.Has(b) {
				f.partition(ch.ID(), fmt.Errorf("%w: the second plan puts it on broker %d, which the first drains; leave that broker out", ErrInvalid, b))
			}
		}
	}
	if err := cmp.Or(f.err(), net.Validate()); err != nil {
		return Plan{}, err
	}
	return net, nil
}

func joinChanges(first, second []Change) ([]Change, error) {
	var f faults
	out := make([]Change, 0, max(len(first), len(second)))
	for _, b := range second {
		for len(first) > 0 && first[0].ID().Compare(b.ID()) < 0 {
			out, first = append(out, first[0]), first[1:]
		}
		if len(first) > 0 && first[0].ID() == b.ID() {
			a := first[0]
			first = first[1:]
			if !slices.Equal(a.To.Replicas, b.From.Replicas) {
				f.partition(b.ID(), fmt.Errorf("%w: the first plan ends at %v and the second starts from %v; make the second against cluster.After(first)",
					ErrStale, a.To.Replicas, b.From.Replicas))
			}
			b.Leader, b.From, b.To = a.Leader, a.From, b.To.withDirsOf(a.To)
			if b.Replaces = a.Replaces; b.Redirects() && sameSet(b.To.Replicas, b.Replaces.Replicas) {
				continue // the reassignment in flight is wanted after all
			}
			b.Elect = b.Elect || a.Elect
			b.Temporary = (a.Temporary || b.Temporary) && len(b.To.Replicas) < len(b.From.Replicas)
			b.Priority = max(a.Priority, b.Priority)
			if a.Reason != ReasonLeader {
				b.Reason = a.Reason
			}
		}
		out = append(out, b)
	}
	return tidy(append(out, first...)), f.err()
}

// placeNewPartitions folds each change to a partition that the plan itself
// creates into the step that creates it.
func (p *Plan) placeNewPartitions() {
	fold := func(topic string, first int32, replicas [][]int32) [][]int32 {
		replicas = slices.Clone(replicas)
		p.Changes = tidy(slices.DeleteFunc(p.Changes, func(ch Change) bool {
			i := int(ch.Partition - first)
			if ch.Topic != topic || i < 0 || i >= len(replicas) {
				return false
			}
			if slices.Equal(ch.From.Replicas, replicas[i]) {
				replicas[i] = ch.To.Replicas
			}
			return true
		}))
		return replicas
	}
	for i, s := range p.Creations {
		p.Creations[i].Replicas = fold(s.Topic, 0, s.Replicas)
	}
	for i, s := range p.Growths {
		p.Growths[i].Replicas = fold(s.Topic, s.First, s.Replicas)
	}
}

func joinShortfalls(first, second []Shortfall) []Shortfall {
	said := make(map[Shortfall]bool, len(first))
	for _, s := range first {
		said[s] = true
	}
	return slices.Concat(first, slices.DeleteFunc(slices.Clone(second), func(s Shortfall) bool { return said[s] }))
}

// joinHazards keeps one hazard for each risk and topic.
func joinHazards(first, second []Hazard) []Hazard {
	var out []Hazard
	at := map[hazardKey]int{}
	for _, h := range slices.Concat(first, second) {
		switch i, ok := at[hazardKey{h.Risk, h.Topic}]; {
		case !ok:
			at[hazardKey{h.Risk, h.Topic}] = len(out)
			out = append(out, h)
		case len(out[i].Partitions) == 0 || len(h.Partitions) == 0:
			out[i].Partitions = nil
		default:
			both := slices.Concat(out[i].Partitions, h.Partitions)
			slices.Sort(both)
			out[i].Partitions = slices.Compact(both)
		}
	}
	return out
}

func joinBounds(p, q Plan) Cost {
	switch {
	case q.Empty():
		return p.Bound
	case p.Empty():
		return q.Bound
	}
	pMoves, qMoves := p.Cost().Moves > 0, q.Cost().Moves > 0
	switch {
	case pMoves && !qMoves && !q.drops():
		return Cost{Moves: p.Bound.Moves, Bytes: p.Bound.Bytes}
	case qMoves && !pMoves && !p.drops():
		return Cost{Moves: q.Bound.Moves, Bytes: q.Bound.Bytes}
	}
	return Cost{}
}

func (p Plan) drops() bool {
	return slices.ContainsFunc(p.Changes, func(c Change) bool { return len(c.To.Replicas) < len(c.From.Replicas) })
}

// Reverse returns the plan that puts every replica back, in its old order and,
// where that is known, its old log dir. Elections of a replica that was first
// already, new topics, new partitions and deleted records have no reverse and
// are left out, and so are cancelled reassignments. The result is bound by no
// rules, and lists no hazards or warnings until it is passed to [Plan.For].
func (p Plan) Reverse() Plan {
	back := Plan{ClusterID: p.ClusterID, TopicIDs: p.TopicIDs, MaxDiskFill: p.MaxDiskFill}
	for _, c := range p.Changes {
		back.Changes = append(back.Changes, Change{
			Topic: c.Topic, Partition: c.Partition, From: c.To.withDirsOf(c.From), To: c.From,
			Size: c.Size, Traffic: c.Traffic, Reason: ReasonRollback,
		})
	}
	back.Changes = tidy(back.Changes)
	return back
}
