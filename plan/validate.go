package plan

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strings"
)

// Validate reports what is contradictory in c. Every planner calls it.
func (c Cluster) Validate() error {
	var f faults
	seen := make(map[int32]bool, len(c.Brokers))
	for _, b := range c.Brokers {
		if seen[b.ID] {
			f.broker(b.ID, fmt.Errorf("%w: listed twice", ErrInvalid))
		}
		seen[b.ID] = true
		f.broker(b.ID, b.validate())
	}
	for i := range c.Partitions {
		p := &c.Partitions[i]
		f.partition(p.ID(), p.validate())
	}
	f.duplicates(len(c.Partitions), func(i int) PartitionID { return c.Partitions[i].ID() })
	for _, s := range c.Strays {
		f.partition(s.Partition, cmp.Or(s.Partition.validate(), validateLoad(s.Size, Optional[float64]{})))
	}
	c.Rules.validate(&f)
	return f.err()
}

func (b Broker) validate() error {
	if b.ID < 0 {
		return fmt.Errorf("%w: a broker id cannot be negative", ErrInvalid)
	}
	if w := b.Weight; w.Known && (!finite(w.Value) || w.Value == 0) {
		return fmt.Errorf("%w: weight %v is not a positive number", ErrInvalid, w.Value)
	}
	if err := b.Limits.validate(); err != nil {
		return err
	}
	for i, d := range b.LogDirs {
		switch {
		case !absolute(d.Path):
			return notAbsolute(d.Path)
		case d.Total.Value < 0 || d.Other < 0:
			return fmt.Errorf("%w: log dir %q has a negative size", ErrInvalid, d.Path)
		case slices.ContainsFunc(b.LogDirs[:i], func(o LogDir) bool { return o.Path == d.Path }):
			return fmt.Errorf("%w: log dir %q is listed twice", ErrInvalid, d.Path)
		}
	}
	return nil
}

func (l Limits) validate() error {
	for _, limit := range [...]Optional[float64]{l.BytesInPerSec, l.BytesOutPerSec, l.CPU} {
		if limit.Known && (!finite(limit.Value) || limit.Value == 0) {
			return fmt.Errorf("%w: capacity %v is not a positive number", ErrInvalid, limit.Value)
		}
	}
	return nil
}

func (p *Partition) validate() error {
	if err := p.ID().validate(); err != nil {
		return err
	}
	if err := (Placement{p.Replicas, p.Dirs}).validate(); err != nil {
		return err
	}
	for _, list := range [...][]int32{p.ISR, p.Adding, p.Removing, p.Offline, p.Observers} {
		for _, b := range list {
			if !slices.Contains(p.Replicas, b) {
				return fmt.Errorf("%w: broker %d is in sync, adding, removing, offline or an observer, but not among the replicas %v", ErrInvalid, b, p.Replicas)
			}
		}
	}
	switch l := p.Leader; {
	case l.Known && l.Value != NoLeader && !slices.Contains(p.Replicas, l.Value):
		return fmt.Errorf("%w: leader %d is not among the replicas %v", ErrInvalid, l.Value, p.Replicas)
	case len(p.Adding) >= len(p.Replicas) || len(p.Removing) >= len(p.Replicas):
		return fmt.Errorf("%w: every one of the replicas %v is being added or removed", ErrInvalid, p.Replicas)
	}
	for _, load := range [...]Optional[float64]{p.Egress, p.CPU, p.FollowerCPU} {
		if !finite(load.Value) || load.Value > maxLoad {
			return fmt.Errorf("%w: its egress or CPU of %v is negative, too large or not a number", ErrInvalid, load.Value)
		}
	}
	for _, b := range p.Adding {
		if p.Copied[b] < 0 {
			return fmt.Errorf("%w: the %d bytes copied to broker %d are negative", ErrInvalid, p.Copied[b], b)
		}
	}
	return validateLoad(p.Size, p.Traffic)
}

// maxLoad is far beyond any partition, and keeps a stand-in such as the largest
// integer from overflowing a broker's sum.
const maxLoad = 1 << 50

func validateLoad(size Optional[Bytes], traffic Optional[float64]) error {
	switch {
	case size.Value < 0:
		return fmt.Errorf("%w: size %d is negative", ErrInvalid, size.Value)
	case !finite(traffic.Value):
		return fmt.Errorf("%w: traffic %v is negative or not a finite number", ErrInvalid, traffic.Value)
	case size.Value > maxLoad || traffic.Value > maxLoad:
		return fmt.Errorf("%w: its size or traffic is above %v; give bytes, or leave the figure unknown", ErrInvalid, Bytes(maxLoad))
	}
	return nil
}

func (id PartitionID) validate() error {
	if id.Topic == "" || id.Partition < 0 {
		return fmt.Errorf("%w: a partition needs a topic name and a number from 0 up", ErrInvalid)
	}
	return nil
}

func (p Placement) validate() error {
	if len(p.Replicas) == 0 {
		return fmt.Errorf("%w: the replica list is empty; name at least one broker", ErrInvalid)
	}
	for i, b := range p.Replicas {
		if b < 0 {
			return fmt.Errorf("%w: broker id %d is negative", ErrInvalid, b)
		}
		if slices.Contains(p.Replicas[:i], b) {
			return fmt.Errorf("%w: broker %d is in the replica list %v more than once; name distinct brokers", ErrInvalid, b, p.Replicas)
		}
	}
	if p.Dirs != nil && len(p.Dirs) != len(p.Replicas) {
		return fmt.Errorf("%w: %d replicas and %d log dirs; give one dir for each replica, or none", ErrInvalid, len(p.Replicas), len(p.Dirs))
	}
	for _, dir := range p.Dirs {
		if dir != "" && !absolute(dir) {
			return notAbsolute(dir)
		}
	}
	return nil
}

// Validate reports what is contradictory in p, without a cluster to compare
// it with. See [Plan.Check] for that.
func (p Plan) Validate() error {
	var f faults
	if !finite(p.MaxDiskFill) || p.MaxDiskFill > 1 {
		f.add(fmt.Errorf("%w: the disk ceiling %v is not a share between 0 and 1", ErrInvalid, p.MaxDiskFill))
	}
	p.Rules.validate(&f)
	for i := range p.Changes {
		c := &p.Changes[i]
		f.partition(c.ID(), c.validate())
	}
	f.duplicates(len(p.Changes), func(i int) PartitionID { return p.Changes[i].ID() })
	for _, id := range p.Unclean {
		f.partition(id, id.validate())
	}
	stepped := map[string]bool{}
	for _, s := range p.Creations {
		f.topic(s.Topic, validateNew(s.Topic, 0, s.Replicas, stepped))
	}
	for _, s := range p.Growths {
		f.topic(s.Topic, validateNew(s.Topic, s.First, s.Replicas, stepped))
	}
	for i, s := range p.Cuts {
		switch {
		case !s.To.Time.Known && !s.To.Size.Known || s.To.Time.Value < 0 || s.To.Size.Value < 0:
			f.topic(s.Topic, fmt.Errorf("%w: a retention cut needs a time or a size that is not negative", ErrInvalid))
		case slices.ContainsFunc(p.Cuts[:i], func(o RetentionCut) bool { return o.Topic == s.Topic }):
			f.topic(s.Topic, fmt.Errorf("%w: its retention is cut twice", ErrInvalid))
		}
	}
	return f.err()
}

func (c *Change) validate() error {
	if err := c.ID().validate(); err != nil {
		return err
	}
	if err := c.To.validate(); err != nil {
		return err
	}
	if err := c.From.validate(); err != nil {
		return fmt.Errorf("starting point: %w", err)
	}
	if c.Redirects() {
		if err := c.Replaces.validate(); err != nil {
			return fmt.Errorf("the target that it replaces: %w", err)
		}
	}
	return validateLoad(c.Size, c.Traffic)
}

func validateNew(topic string, first int32, replicas [][]int32, stepped map[string]bool) error {
	if stepped[topic] {
		return fmt.Errorf("%w: a plan can create or grow a topic only once", ErrInvalid)
	}
	stepped[topic] = true
	if len(replicas) == 0 {
		return fmt.Errorf("%w: no new partitions are listed", ErrInvalid)
	}
	for _, r := range replicas {
		if err := (Placement{Replicas: r}).validate(); err != nil {
			return err
		}
		if len(r) != len(replicas[0]) {
			return fmt.Errorf("%w: new partitions must have one replication factor, not %d and %d", ErrInvalid, len(replicas[0]), len(r))
		}
	}
	return PartitionID{topic, first}.validate()
}

// duplicates adds a fault for each partition that is listed again.
func (f *faults) duplicates(n int, id func(i int) PartitionID) {
	sorted := true
	for i := 1; i < n && sorted; i++ {
		sorted = id(i-1).Compare(id(i)) < 0
	}
	if sorted {
		return
	}
	seen := make(map[PartitionID]struct{}, n)
	for i := range n {
		if _, again := seen[id(i)]; again {
			f.partition(id(i), fmt.Errorf("%w: listed twice; keep one entry", ErrInvalid))
		}
		seen[id(i)] = struct{}{}
	}
}

// finite reports whether v is a number from 0 up.
func finite(v float64) bool { return v >= 0 && !math.IsInf(v, 1) }

// absolute accepts the paths of brokers on Unix and on Windows, whichever
// system this program runs on.
func absolute(path string) bool {
	return strings.HasPrefix(path, "/") || strings.HasPrefix(path, `\\`) ||
		len(path) > 2 && path[1] == ':' && (path[2] == '\\' || path[2] == '/')
}

func notAbsolute(path string) error {
	return fmt.Errorf("%w: log dir %q is not an absolute path; spell it as the broker's log.dirs does", ErrInvalid, path)
}
