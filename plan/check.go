package plan

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/kmove/kmove/internal/rules"
)

// Check reports why p cannot run on c: it is invalid, is for another cluster,
// names something that c lacks, sends a replica where none can go, gives a
// partition a new replica list that names a cordoned broker, breaks a rule, or is
// stale. A change that is under way or finished is not stale.
//
// The rules are both those of c and those that p was made under. A partition that
// breaks one already may change, as long as it gets no further out of line.
func (p Plan) Check(c Cluster) error {
	if err := p.Validate(); err != nil {
		return err
	}
	if p.ClusterID != "" && c.ID != "" && p.ClusterID != c.ID {
		return fmt.Errorf("%w: the plan is for cluster %q and this is %q; check the address, or plan again", ErrWrongCluster, p.ClusterID, c.ID)
	}
	if err := c.Rules.Validate(); err != nil || p.Empty() {
		return err
	}
	k := newChecker(p, c)
	for i, at := range p.locate(c) {
		k.partition(p.Changes[i].ID(), k.change(&p.Changes[i], at))
	}
	for i, at := range c.find(len(p.Unclean), func(i int) PartitionID { return p.Unclean[i] }) {
		k.partition(p.Unclean[i], k.exists(p.Unclean[i].Topic, at))
	}
	for _, s := range p.Creations {
		k.topic(s.Topic, k.creation(s))
	}
	for _, s := range p.Growths {
		k.topic(s.Topic, k.growth(s))
	}
	for _, s := range p.Cuts {
		k.topic(s.Topic, k.cut(s))
	}
	return k.err()
}

// Stale returns the partitions of p's changes that c no longer has as p
// expects them: gone, re-created, or changed by someone else.
func (p Plan) Stale(c Cluster) []PartitionID {
	k := newChecker(p, c)
	var out []PartitionID
	for i, at := range p.locate(c) {
		if ch := &p.Changes[i]; k.exists(ch.Topic, at) != nil || stale(ch, &c.Partitions[at]) != nil {
			out = append(out, ch.ID())
		}
	}
	return out
}

type checker struct {
	faults
	plan    Plan
	cluster Cluster
	// books holds the rulebook of the cluster, and then that of the plan's own
	// rules if it has any.
	books  []*rules.Book
	counts map[string]int32 // partitions per topic
	hidden map[string]bool
}

func newChecker(p Plan, c Cluster) *checker {
	k := &checker{plan: p, cluster: c, counts: map[string]int32{}, hidden: map[string]bool{}}
	for _, r := range c.Hidden {
		k.hidden[r.Partition.Topic] = true
	}
	k.books = []*rules.Book{c.book(rules.Options{})}
	if own := c; !p.Rules.Empty() {
		own.Rules = p.Rules
		k.books = append(k.books, own.book(rules.Options{}))
	}
	for i := range c.Partitions {
		k.counts[c.Partitions[i].Topic]++
	}
	return k
}

func (k *checker) sameTopic(topic string) error {
	if k.hidden[topic] {
		return fmt.Errorf("%w: it is hidden from this principal, or missing from the snapshot; grant the ACL Describe on topic %q", ErrNotFound, topic)
	}
	if k.counts[topic] == 0 {
		return fmt.Errorf("%w: the cluster has no topic %q; check the name, and that you may describe it", ErrNotFound, topic)
	}
	if was, is := k.plan.TopicIDs[topic], k.cluster.Topics[topic].ID; was != "" && is != "" && was != is {
		return fmt.Errorf("%w: the topic was deleted and created again; plan again", ErrStale)
	}
	return nil
}

func (k *checker) exists(topic string, at int) error {
	if err := k.sameTopic(topic); err != nil || at >= 0 {
		return err
	}
	return fmt.Errorf("%w: topic %q has %d partitions, numbered from 0", ErrNotFound, topic, k.counts[topic])
}

func stale(ch *Change, p *Partition) error {
	now := p.To().Replicas
	switch {
	case slices.Equal(now, ch.To.Replicas):
		return nil
	case ch.Redirects() && (sameSet(now, ch.Replaces.Replicas) || !p.Moving() && sameSet(now, ch.From.Replicas)):
		// The reassignment is still in flight, has ended, or has been cancelled.
		return nil
	case p.Moving():
		return fmt.Errorf("%w: someone else is moving it to %v; wait for that to end, then plan again", ErrStale, now)
	case !slices.Equal(now, ch.From.Replicas):
		return fmt.Errorf("%w: its replicas are %v, not %v; plan again, or skip what is stale", ErrStale, now, ch.From.Replicas)
	}
	return nil
}

func (k *checker) change(ch *Change, at int) error {
	if err := k.exists(ch.Topic, at); err != nil {
		return err
	}
	p := &k.cluster.Partitions[at]
	if err := stale(ch, p); err != nil {
		return err
	}
	now, relists := Placement{p.Replicas, p.Dirs}, !slices.Equal(p.To().Replicas, ch.To.Replicas)
	if relists && ch.Redirects() {
		// Cancelling deletes the copies so far, and needs no new list.
		now = p.From()
		relists = !slices.Equal(now.Replicas, ch.To.Replicas)
	}
	for _, id := range ch.To.Replicas {
		if !now.Has(id) {
			if err := k.receives(id); err != nil {
				return err
			}
		}
		dir := ch.To.Dir(id)
		if dir != "" && dir != now.Dir(id) && dir != ch.From.Dir(id) && dir != p.FutureDirs[id] {
			if err := k.dirReceives(id, dir); err != nil {
				return err
			}
		}
	}
	if r := k.books[0].MayRelist(ch.To.Replicas); relists && r.Refused() {
		return refusalError(r)
	}
	if !relists && !ch.Elect {
		return nil
	}
	return k.obeys(ch.Topic, rules.Change{From: ch.From.Replicas, To: ch.To.Replicas, Elect: ch.Elect, Temporary: ch.Temporary})
}

func (k *checker) obeys(topic string, ch rules.Change) error {
	for _, book := range k.books {
		if r := book.MayChange(topic, ch); r.Refused() {
			return refusalError(r)
		}
	}
	return nil
}

func (k *checker) receives(id int32) error {
	if !k.books[0].Listed(id) {
		return &BrokerError{Broker: id, Err: errNoBroker()}
	}
	return refusalError(k.books[0].Receives(id))
}

func (k *checker) dirReceives(id int32, path string) error {
	b, _ := k.cluster.Broker(id)
	if err := b.hasDir(path); err != nil {
		return &BrokerError{Broker: id, Err: err}
	}
	return refusalError(k.books[0].DirReceives(id, path))
}

// hasDir reports a log dir that the broker is known not to have.
func (b Broker) hasDir(path string) error {
	var paths []string
	for _, d := range b.LogDirs {
		paths = append(paths, d.Path)
	}
	if paths == nil || slices.Contains(paths, path) {
		return nil
	}
	return fmt.Errorf("%w: it has no log dir %q, only %q", ErrNotFound, path, paths)
}

func (k *checker) allReceive(topic string, replicas [][]int32) error {
	for _, list := range replicas {
		for _, id := range list {
			if err := k.receives(id); err != nil {
				return err
			}
		}
		if err := k.obeys(topic, rules.Change{To: list}); err != nil {
			return err
		}
	}
	return nil
}

// holds reports whether the topic's partitions from first on are exactly these.
func (k *checker) holds(topic string, first int32, replicas [][]int32) bool {
	if int(k.counts[topic]) != int(first)+len(replicas) {
		return false
	}
	for i, at := range k.cluster.find(len(replicas), func(i int) PartitionID { return PartitionID{topic, first + int32(i)} }) {
		if at < 0 || !slices.Equal(k.cluster.Partitions[at].Replicas, replicas[i]) {
			return false
		}
	}
	return true
}

func (k *checker) creation(s Creation) error {
	done := k.holds(s.Topic, 0, s.Replicas)
	switch err := k.sameTopic(s.Topic); {
	case k.cluster.Topics[s.Topic].Internal:
		return fmt.Errorf("%w: an internal topic cannot be re-created", ErrImpossible)
	case s.Replace && err != nil && !done:
		return err
	case !s.Replace && k.counts[s.Topic] > 0 && !done:
		return fmt.Errorf("%w: it exists already; choose another name", ErrStale)
	}
	return k.allReceive(s.Topic, s.Replicas)
}

func (k *checker) growth(s Growth) error {
	switch err := k.sameTopic(s.Topic); {
	case err != nil || k.holds(s.Topic, s.First, s.Replicas):
		return err
	case k.cluster.Topics[s.Topic].Internal:
		return fmt.Errorf("%w: an internal topic cannot get more partitions", ErrImpossible)
	case k.counts[s.Topic] != s.First:
		return fmt.Errorf("%w: it has %d partitions, not %d; plan again", ErrStale, k.counts[s.Topic], s.First)
	}
	return k.allReceive(s.Topic, s.Replicas)
}

func (k *checker) cut(s RetentionCut) error {
	var err error
	if tiered := k.cluster.Topics[s.Topic].Tiered; tiered != s.Local {
		err = fmt.Errorf("%w: only a tiered topic's local retention may be cut, and only a tiered topic has one; plan again", ErrStale)
	}
	return cmp.Or(k.sameTopic(s.Topic), err)
}
