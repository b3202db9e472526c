// Package kafka is the [admin.Driver] for real Kafka, from 2.7 in ZooKeeper
// mode on. It borrows the caller's client and never closes or reconfigures it.
//
// It routes its own requests. The client's routing answers from cached
// metadata, may create the topics that it looks up, and retries a dead broker
// for half a minute.
package kafka

import (
	"context"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"golang.org/x/sync/errgroup"

	"github.com/kmove/kmove/internal/admin"
	"github.com/kmove/kmove/plan"
)

// Driver talks to the cluster of one client.
type Driver struct {
	client *kgo.Client
	// wholeBound is the constant of that name, except in tests.
	wholeBound time.Duration
	// only is the controller that gets every request, or nil to use the brokers.
	only *kgo.Broker

	mu sync.Mutex
	// reader answers what any broker can. It is noBroker until one is chosen.
	reader int32
	// controller is noBroker unless the reader has said that it is not the
	// controller, as happens only in ZooKeeper mode.
	controller int32
}

var _ admin.Driver = (*Driver)(nil)

const noBroker = admin.AnyBroker

// New returns a driver that sends its requests through client.
func New(client *kgo.Client) *Driver {
	return &Driver{client: client, wholeBound: wholeBound, reader: noBroker, controller: noBroker}
}

// Driver returns d, which makes it a reassign.Admin.
func (d *Driver) Driver() admin.Driver { return d }

// Now implements [admin.Driver].
func (*Driver) Now() time.Time { return time.Now() }

// Sleep implements [admin.Driver].
func (*Driver) Sleep(ctx context.Context, d time.Duration) error {
	timer := time.NewTimer(d)
	defer timer.Stop()
	select {
	case <-ctx.Done():
	case <-timer.C:
	}
	return ctx.Err()
}

// scatter sorts the indexes below n by broker, and calls send for all brokers at once.
func scatter(n int, brokerOf func(i int) int32, send func(broker int32, indexes []int)) {
	groups := map[int32][]int{}
	for i := range n {
		b := brokerOf(i)
		groups[b] = append(groups[b], i)
	}
	var calls errgroup.Group
	calls.SetLimit(maxBrokerCalls)
	for b, indexes := range groups {
		calls.Go(func() error {
			send(b, indexes)
			return nil
		})
	}
	_ = calls.Wait() // each broker's failure is in its own results
}

// maxBrokerCalls bounds the answers in memory at once on a very large cluster.
const maxBrokerCalls = 256

// byTopic returns the partition numbers of each topic, each once.
func byTopic(ids []plan.PartitionID) map[string][]int32 {
	topics := map[string][]int32{}
	seen := make(map[plan.PartitionID]bool, len(ids))
	for _, id := range ids {
		if !seen[id] {
			seen[id] = true
			topics[id.Topic] = append(topics[id.Topic], id.Partition)
		}
	}
	return topics
}

func partitionID(topic string, partition int32) plan.PartitionID {
	return plan.PartitionID{Topic: topic, Partition: partition}
}

// outcomes holds the answers to one request, by item.
type outcomes[K comparable] struct {
	// whole is set if the request failed as a whole.
	whole error
	items map[K]error
}

func (o *outcomes[K]) set(item K, err error) {
	if o.items == nil {
		o.items = map[K]error{}
	}
	o.items[item] = err
}

func (o *outcomes[K]) of(item K) error {
	if o.whole != nil {
		return o.whole
	}
	if err, ok := o.items[item]; ok {
		return err
	}
	return errLeftOut
}
