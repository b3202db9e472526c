// Package rules answers one question for every planner, for Plan.Check and for
// the executor: may this replica go there, and if not, why? It alone knows about
// liveness, cordons, racks, room on each disk, min ISR and the caller's rules.
//
// Get a [Book] from plan.Cluster.Rulebook. Package plan imports this one, so the
// cluster is described here in types of its own. Brokers are named by their ids.
package rules

import (
	"cmp"
	"slices"

	"github.com/kmove/kmove/internal/solver"
)

// Cluster is what a book needs to know of a cluster, apart from its replicas.
type Cluster struct {
	// Brokers have distinct ids that are not negative.
	Brokers []Broker
	// Topic returns the settings of a topic.
	Topic func(name string) Topic
	Rules []Rule
}

// Broker is one broker, with the caller's broker rules applied.
type Broker struct {
	ID   int32
	Rack string
	// Unlisted brokers are known only from the replicas that they hold, and are
	// Offline too.
	Unlisted, Offline, Cordoned bool
	// Weight is zero if the broker has none.
	Weight float64
	// RetiredBy and DemotedBy name the rule that says so, or are empty.
	RetiredBy, DemotedBy string
	Dirs                 []Dir
}

// Topic holds the settings of a topic that limit where its replicas may go.
type Topic struct {
	MinISR int
	// Constraints is the value of [ConstraintsConfig].
	Constraints string
	// Observed says that some replica of the topic is a Confluent observer.
	Observed bool
}

// Options are the limits of one request, on top of the cluster's own.
type Options struct {
	// Holders, if not empty, are the only brokers that may hold replicas.
	// Leaving brokers may hold none, and Barred ones receive none.
	Holders, Leaving, Barred []int32
	// MaxDiskFill is the share of a volume that no copy may fill it beyond.
	// Zero means all of it.
	MaxDiskFill float64
	// IgnoreRacks drops the spread over racks. Rules that name racks still hold.
	IgnoreRacks bool
}

// Book answers for one cluster and one request. Keep it up to date through
// [Book.Disks] as replicas are placed. It is not safe for concurrent use.
type Book struct {
	cluster Cluster
	index   solver.Index
	brokers []broker // by number, in the order of Cluster.Brokers
	racks   []string // by number
	// stranger stands for every broker that the cluster does not have.
	stranger broker
	byTopic  map[string]*Policy
	// bySource finds a policy by the rules and constraints that make it.
	bySource map[string]*Policy
}

type broker struct {
	Broker
	number  int32
	rack    int32
	leaving bool
	// closed says why the broker receives no replica of any topic.
	closed Refusal
	disks  *Disks
}

// New returns the book of a cluster whose disks are still empty.
func New(c Cluster, opts Options) *Book {
	k := &Book{
		cluster: c, brokers: make([]broker, len(c.Brokers)),
		stranger: broker{Broker: Broker{Unlisted: true, Offline: true}, number: -1, rack: -1, disks: NewDisks(nil, 0)},
		byTopic:  map[string]*Policy{}, bySource: map[string]*Policy{},
	}
	for i, b := range c.Brokers {
		leaving := slices.Contains(opts.Leaving, b.ID) || len(opts.Holders) > 0 && !slices.Contains(opts.Holders, b.ID)
		k.brokers[i] = broker{Broker: b, number: k.index.Add(b.ID), leaving: leaving, disks: NewDisks(b.Dirs, opts.MaxDiskFill)}
		k.brokers[i].closed = k.brokers[i].whyClosed(slices.Contains(opts.Barred, b.ID))
	}
	k.numberRacks(opts.IgnoreRacks)
	return k
}

func (b *broker) whyClosed(barred bool) Refusal {
	switch {
	case b.Offline:
		return refuse(CauseOffline, b.ID, "is offline and cannot receive a replica; start it, or choose another")
	case b.Cordoned:
		return refuse(CauseBarred, b.ID, "is cordoned and cannot receive a replica; lift the cordon, or choose another")
	case !b.disks.Open():
		return refuse(CauseBarred, b.ID, "has no log dir that is neither offline nor cordoned; choose another")
	case b.RetiredBy != "":
		return refuse(CauseRule, b.ID, "is retired by "+b.RetiredBy)
	case b.leaving:
		return refuse(CauseBarred, b.ID, "is being emptied")
	case barred:
		return refuse(CauseBarred, b.ID, "is barred")
	}
	return Refusal{}
}

// stays reports whether the broker is to carry a share of the load.
func (b *broker) stays() bool { return !b.Offline && !b.leaving && b.RetiredBy == "" }

// numberRacks gives a broker without a rack one to itself, since Kafka forgets
// the racks of dead brokers. If no broker that stays has a rack, all share one.
func (k *Book) numberRacks(ignore bool) {
	if ignore || !slices.ContainsFunc(k.brokers, func(b broker) bool { return b.Rack != "" && b.stays() }) {
		k.racks = []string{""}
		return
	}
	for i := range k.brokers {
		b := &k.brokers[i]
		r := slices.Index(k.racks, b.Rack)
		if r < 0 || b.Rack == "" {
			r, k.racks = len(k.racks), append(k.racks, b.Rack)
		}
		b.rack = int32(r)
	}
}

func (k *Book) broker(id int32) *broker {
	if n := k.index.Find(id); n >= 0 {
		return &k.brokers[n]
	}
	return &k.stranger
}

// Known reports whether the broker is listed or holds a replica.
func (k *Book) Known(id int32) bool { return k.index.Find(id) >= 0 }

// Listed reports whether the cluster lists the broker.
func (k *Book) Listed(id int32) bool { return !k.broker(id).Unlisted }

// Live reports whether the broker is running.
func (k *Book) Live(id int32) bool { return !k.broker(id).Offline }

// Leaving reports whether the request takes every replica off the broker.
func (k *Book) Leaving(id int32) bool { return k.broker(id).leaving }

// Demoted reports whether a rule gives the broker no leader.
func (k *Book) Demoted(id int32) bool { return k.broker(id).DemotedBy != "" }

// Lost reports whether a replica is out of service because its broker or its
// log dir is offline. An empty dir is unknown.
func (k *Book) Lost(id int32, dir string) bool {
	b := k.broker(id)
	return b.Offline || b.disks.Failed(dir)
}

// ReplicaLost reports whether a broker's replica of a partition is out of service.
// It takes the partition's replicas, their dirs as far as they are known, and the
// replicas that Kafka reports as offline.
func (k *Book) ReplicaLost(id int32, replicas []int32, dirs []string, offline []int32) bool {
	dir := ""
	if i := slices.Index(replicas, id); i >= 0 && i < len(dirs) {
		dir = dirs[i]
	}
	return slices.Contains(offline, id) || k.Lost(id, dir)
}

// Disks returns the room on the broker's disks.
func (k *Book) Disks(id int32) *Disks { return k.broker(id).disks }

// Rackless lists the brokers that stay and have no rack although others do.
// No spread over racks can be judged while there is one.
func (k *Book) Rackless() []int32 {
	var ids []int32
	for i := range k.brokers {
		if b := &k.brokers[i]; len(k.racks) > 1 && b.Rack == "" && b.stays() {
			ids = append(ids, b.ID)
		}
	}
	return ids
}

// MinISR returns the topic's min.insync.replicas, which is at least 1.
func (k *Book) MinISR(topic string) int { return max(1, k.cluster.Topic(topic).MinISR) }

// Receives says why the broker can be given no replica of any topic.
func (k *Book) Receives(id int32) Refusal {
	if !k.Listed(id) {
		return refuse(CauseOffline, id, "is not in the cluster; check the id, and that it is running")
	}
	return k.broker(id).closed
}

// MayRelist says why Kafka would refuse these brokers as a new replica list,
// even if they all hold the partition already.
func (k *Book) MayRelist(replicas []int32) Refusal {
	for _, id := range replicas {
		if k.broker(id).Cordoned {
			return refuse(CauseBarred, id, "is cordoned, and Kafka refuses any new replica list that names it; lift the cordon, or move the replica off it")
		}
	}
	return Refusal{}
}

// MayHold says which rule keeps the topic's replicas off the broker.
func (k *Book) MayHold(topic string, id int32) Refusal { return k.Policy(topic).MayHold(id) }

// MayLead says which rule keeps the broker from leading the topic's partitions.
func (k *Book) MayLead(topic string, id int32) Refusal { return k.Policy(topic).MayLead(id) }

// MayAdd says why a replica of the given size may not go to the broker, beside
// the replicas that the partition keeps. It asks all that there is to ask: the
// broker's state, the rules, the spread over racks and room on one disk.
func (k *Book) MayAdd(topic string, beside []int32, id int32, size int64) Refusal {
	policy, to := k.Policy(topic), k.broker(id)
	if r := cmp.Or(k.Receives(id), policy.MayHold(id)); r.Refused() {
		return r
	}
	if slices.Contains(beside, id) {
		return refuse(CauseBrokers, id, "holds the partition already")
	}
	if site := policy.siteOf(to); site >= 0 && policy.inSite(beside, site) >= policy.sites[site].Replicas {
		return refuse(CauseRule, id, policy.siteFull)
	}
	if k.emptierRack(policy, beside, to) {
		return refuse(CauseRack, id, "is in a rack that holds more of the partition than another that could take it")
	}
	_, r := k.Fit(id, "", size)
	return r
}

// Fit returns the log dir for a new replica of the given size: the one named,
// or else the roomiest. It is empty if the broker's dirs are unknown.
func (k *Book) Fit(id int32, dir string, size int64) (string, Refusal) {
	disks := k.Disks(id)
	if dir == "" {
		dir = disks.Roomiest()
	}
	if r := k.DirReceives(id, dir); r.Refused() {
		return "", r
	}
	if disks.Free(dir) < max(size, 1) {
		return "", refuse(CauseDiskFull, id, "has no disk with room for it under the ceiling; add disks or brokers, or raise the ceiling")
	}
	return dir, Refusal{}
}

// DirReceives says why a log dir that the broker has can be given no replica.
func (k *Book) DirReceives(id int32, path string) Refusal {
	for _, d := range k.broker(id).Dirs {
		switch {
		case d.Path != path:
		case d.Offline:
			return refusef(CauseOffline, id, "has log dir %q, but it is offline; choose another", path)
		case d.Cordoned:
			return refusef(CauseBarred, id, "has log dir %q, but it is cordoned; choose another", path)
		}
	}
	return Refusal{}
}
