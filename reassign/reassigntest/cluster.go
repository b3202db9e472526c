// Package reassigntest helps to test code that moves partitions, without Kafka.
//
// A [Cluster] is in memory and has virtual time: it plays moves out under the
// throttle configs that were really written to it, so the real executor runs a
// migration of days in a moment. Brokers can be made to die and requests to
// fail. docs/testing.md says what the model leaves out.
package reassigntest

import (
	"context"
	"time"

	"github.com/kmove/kmove/internal/admin"
	"github.com/kmove/kmove/internal/sim"
	"github.com/kmove/kmove/plan"
	"github.com/kmove/kmove/reassign"
	"github.com/kmove/kmove/throttle"
)

// ErrStuck is what a run fails with when nothing in the cluster has made
// progress for [Options.Horizon], where on real Kafka it would wait for ever.
var ErrStuck = sim.ErrStuck

// Options tune the model. The zero value is a quick and consistent Kafka 4.4.
type Options struct {
	// Latency is how long each request takes.
	Latency time.Duration
	// Lag is how long brokers take to learn what the controller has done.
	Lag time.Duration
	// Bandwidth limits each broker in each direction. Zero is 1 GiB/s.
	Bandwidth throttle.Rate
	// AwaitAll ends a move only when every replica of its target is in sync, as
	// ZooKeeper mode and KRaft from 3.8 to 4.1 do.
	AwaitAll bool
	// Horizon is how long a run may wait in vain. Zero is 30 days.
	Horizon time.Duration
	// CopyRate is the most that one copy between brokers gains, as it does when
	// each fetch carries only so much of a partition. Zero is no limit.
	CopyRate throttle.Rate
}

// Cluster is a [reassign.Admin] in memory. It is safe for concurrent use. Its
// time passes only in [Cluster.Advance], in [Cluster.Sleep] and while a runner
// waits. Make one with [New].
//
// Its other methods do what other people and accidents do. They take effect at
// once, and no fault applies to them.
type Cluster struct {
	sim *sim.Cluster
	// first is the id of the first broker that New was given.
	first int32
}

// New returns a cluster in the state c. A partition of unknown size is empty,
// and one with traffic grows until its topic's retention stops it.
func New(c plan.Cluster, opts Options) (*Cluster, error) {
	s, err := sim.New(c.Clone(), sim.Options(opts))
	if err != nil {
		return nil, err
	}
	out := &Cluster{sim: s}
	if len(c.Brokers) > 0 {
		out.first = c.Brokers[0].ID
	}
	return out, nil
}

// Driver makes the cluster a [reassign.Admin].
func (c *Cluster) Driver() admin.Driver { return c.sim }

// State returns the cluster as it truly is, which no lag or fault hides.
func (c *Cluster) State() plan.Cluster { return c.sim.State() }

// Settings returns every config that is set on a broker or a topic, sorted.
func (c *Cluster) Settings() []reassign.Setting {
	var out []reassign.Setting
	for _, w := range c.sim.Stored() {
		out = append(out, reassign.Setting{Topic: w.Resource.Topic, Broker: w.Resource.Broker, Key: w.Key, Value: w.Value})
	}
	return out
}

// Elapsed returns the virtual time since New.
func (c *Cluster) Elapsed() time.Duration { return c.sim.Elapsed() }

// Now returns the virtual time. Give it and [Cluster.Sleep] to your own code in
// place of package time, and a loop that runs for months takes a moment.
func (c *Cluster) Now() time.Time { return c.sim.Now() }

// Sleep lets d of virtual time pass. If ctx ends first, as it may in a function
// given to [Cluster.After], it stops there and returns the context's error.
func (c *Cluster) Sleep(ctx context.Context, d time.Duration) error { return c.sim.Advance(ctx, d) }

// Advance lets d of virtual time pass.
func (c *Cluster) Advance(d time.Duration) {
	_ = c.sim.Advance(context.Background(), d) // fails only if the context ends
}

// After calls f when d more of virtual time has passed, from the goroutine that
// is passing it. f may call the cluster, and a runner's Pause, Continue and SetThrottle.
func (c *Cluster) After(d time.Duration, f func()) { c.sim.After(d, f) }

// AddBroker makes a new, empty broker join. Its id must not be in use.
func (c *Cluster) AddBroker(b plan.Broker) error { return c.sim.AddBroker(b) }

// FailLogDir takes one of a broker's log dirs offline. The replicas in it lose
// their data, their place in the ISR and their leadership.
func (c *Cluster) FailLogDir(broker int32, path string) error {
	return c.sim.SetLogDirOffline(broker, path, true)
}

// RepairLogDir brings a failed log dir back, empty. Replicas that are still
// assigned to it are copied again.
func (c *Cluster) RepairLogDir(broker int32, path string) error {
	return c.sim.SetLogDirOffline(broker, path, false)
}

// SetSize makes a partition this large at once, on every replica in sync.
// Retention then holds it there, whatever its traffic.
func (c *Cluster) SetSize(id plan.PartitionID, size plan.Bytes) error { return c.sim.SetSize(id, size) }

// SetLoad gives a partition those of Traffic, Egress, CPU and FollowerCPU that
// are known in load. It ignores the other fields.
func (c *Cluster) SetLoad(id plan.PartitionID, load plan.Partition) error {
	return c.sim.SetLoad(id, load)
}

// RefuseConfigs makes a topic refuse every config write, or accept them again.
// Kafka does that when a topic's stored configs are not valid together.
func (c *Cluster) RefuseConfigs(topic string, refuse bool) error {
	return c.sim.RefuseConfigs(topic, refuse)
}

// RefuseNewTopics turns on or off a policy that refuses to create any topic.
func (c *Cluster) RefuseNewTopics(refuse bool) { c.sim.RefuseNewTopics(refuse) }

// RemoveThrottleSupport makes the brokers refuse throttle rates, as Redpanda's do.
func (c *Cluster) RemoveThrottleSupport() { c.sim.RemoveThrottleSupport() }

// Kill takes a broker down.
func (c *Cluster) Kill(broker int32) error { return c.sim.Kill(broker, false) }

// Wipe takes a broker down and empties its disks.
func (c *Cluster) Wipe(broker int32) error { return c.sim.Kill(broker, true) }

// Restart brings a broker up, to catch up from where it stopped.
func (c *Cluster) Restart(broker int32) error { return c.sim.Restart(broker) }

// SetLagging makes a broker's followers fall out of sync and fetch nothing, or
// lets them catch up again.
func (c *Cluster) SetLagging(broker int32, lagging bool) error {
	return c.sim.SetLagging(broker, lagging)
}

// FailController leaves the cluster without a controller for d.
func (c *Cluster) FailController(d time.Duration) { c.sim.FailController(d) }

// Reassign starts a move. With no replicas it cancels the one in flight.
func (c *Cluster) Reassign(id plan.PartitionID, replicas ...int32) error {
	return c.sim.Meddle(admin.Target{Partition: id, Replicas: replicas, Cancel: len(replicas) == 0})
}

// CreateTopic creates a topic with one partition for each list of replicas.
func (c *Cluster) CreateTopic(topic string, replicas ...[]int32) error {
	return c.sim.AddTopic(topic, replicas)
}

// DeleteTopic deletes a topic.
func (c *Cluster) DeleteTopic(topic string) error { return c.sim.RemoveTopic(topic) }

// Set sets a config, or deletes it if s is Absent.
func (c *Cluster) Set(s reassign.Setting) error {
	return c.sim.SetConfig(admin.ConfigWrite{
		Resource: admin.Resource{Topic: s.Topic, Broker: s.Broker}, Key: s.Key, Value: s.Value, Delete: s.Absent,
	})
}

// Request is a call that a client has made. Calls that go to several brokers
// at once are one Request.
type Request struct {
	// API is its name in Kafka's protocol, such as "ElectLeaders".
	API string
	// Write says that it is of a kind that changes the cluster.
	Write bool
	// Items counts its partitions, configs or topics. A write with none only
	// asks whether it would be allowed.
	Items int
	// Brokers lists those that it is addressed to by id.
	Brokers []int32
}

// Fault is what goes wrong with a request.
type Fault int

// The faults.
const (
	NoFault   = Fault(sim.NoFault)
	Drop      = Fault(sim.Drop)      // it is not served, and not answered
	LoseReply = Fault(sim.LoseReply) // it is served, and not answered
	Partial   = Fault(sim.Partial)   // every other item times out unserved
	Deny      = Fault(sim.Deny)      // it fails for lack of an ACL
)

// OnRequest has f see each request before it is served, and choose its fault.
// f may call the cluster. Nil removes it.
func (c *Cluster) OnRequest(f func(Request) Fault) {
	if f == nil {
		c.sim.OnRequest(nil)
		return
	}
	c.sim.OnRequest(func(r sim.Request) sim.Fault {
		return sim.Fault(f(Request{API: string(r.Kind), Write: r.Write, Items: r.Items, Brokers: r.Brokers}))
	})
}
