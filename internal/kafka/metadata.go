package kafka

import (
	"cmp"
	"context"
	"encoding/base64"
	"errors"
	"maps"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/kmove/kmove/internal/admin"
	"github.com/kmove/kmove/plan"
)

// metadataRequest asks about some topics, or all if topics is nil.
func metadataRequest(topics []string) *kmsg.MetadataRequest {
	req := kmsg.NewPtrMetadataRequest()
	req.AllowAutoTopicCreation = false
	if topics != nil {
		req.Topics = make([]kmsg.MetadataRequestTopic, len(topics))
	}
	for i := range topics {
		req.Topics[i].Topic = &topics[i]
	}
	return req
}

// metadata reads some topics, or all if topics is nil, and says who answered.
func (d *Driver) metadata(ctx context.Context, topics []string) (*kmsg.MetadataResponse, int32, error) {
	bound := sized(brief, len(topics))
	if topics == nil {
		bound = lengthy
	}
	return askReader[*kmsg.MetadataResponse](ctx, d, metadataRequest(topics), bound)
}

func liveBrokers(resp *kmsg.MetadataResponse) []int32 {
	ids := make([]int32, len(resp.Brokers))
	for i, b := range resp.Brokers {
		ids[i] = b.NodeID
	}
	slices.Sort(ids)
	return ids
}

func text(s *string) string {
	if s == nil {
		return ""
	}
	return *s
}

// topicID spells an id as Kafka's tools do. Before 2.8 there are none.
func topicID(id [16]byte) string {
	if id == [16]byte{} {
		return ""
	}
	return base64.RawURLEncoding.EncodeToString(id[:])
}

func roles(p *kmsg.MetadataResponseTopicPartition) (leader int32, isr []int32) {
	if isr = p.ISR; isr == nil {
		isr = []int32{}
	}
	return max(p.Leader, plan.NoLeader), isr
}

// Metadata implements [admin.Driver].
func (d *Driver) Metadata(ctx context.Context) (plan.Cluster, error) {
	resp, from, err := d.metadata(ctx, nil)
	if err != nil {
		return plan.Cluster{}, err
	}
	brokers, live := d.registered(ctx, from), liveBrokers(resp)
	for _, b := range resp.Brokers {
		brokers[b.NodeID] = plan.Broker{ID: b.NodeID, Rack: text(b.Rack)}
	}

	c := plan.Cluster{ID: text(resp.ClusterID), Topics: make(map[string]plan.Topic, len(resp.Topics))}
	slices.SortFunc(resp.Topics, func(a, b kmsg.MetadataResponseTopic) int { return cmp.Compare(text(a.Topic), text(b.Topic)) })
	for _, t := range resp.Topics {
		if len(t.Partitions) == 0 {
			continue // being created or deleted
		}
		name := text(t.Topic)
		c.Topics[name] = plan.Topic{ID: topicID(t.TopicID), Internal: t.IsInternal}
		slices.SortFunc(t.Partitions, func(a, b kmsg.MetadataResponseTopicPartition) int { return cmp.Compare(a.Partition, b.Partition) })
		for i := range t.Partitions {
			p := &t.Partitions[i]
			leader, isr := roles(p)
			c.Partitions = append(c.Partitions, plan.Partition{
				Topic: name, Partition: p.Partition, Replicas: p.Replicas, Leader: plan.Known(leader), ISR: isr,
				Offline: onLive(p.OfflineReplicas, live),
			})
			for _, b := range p.Replicas {
				if _, ok := brokers[b]; !ok {
					brokers[b] = plan.Broker{ID: b, Offline: true}
				}
			}
		}
	}
	c.Brokers = slices.SortedFunc(maps.Values(brokers), func(a, b plan.Broker) int { return cmp.Compare(a.ID, b.ID) })
	return c, ctx.Err()
}

// onLive returns the replicas whose broker is up.
func onLive(replicas, live []int32) (found []int32) {
	for _, b := range replicas {
		if slices.Contains(live, b) {
			found = append(found, b)
		}
	}
	return found
}

// registered returns the brokers that have registered, fenced or not, each as
// offline. Only Kafka 4.0 and later tell, so a failure is no error.
func (d *Driver) registered(ctx context.Context, from int32) map[int32]plan.Broker {
	req := kmsg.NewPtrDescribeClusterRequest()
	req.IncludeFencedBrokers = true
	brokers := map[int32]plan.Broker{}
	if resp, err := exchange(ctx, d.client.Broker(int(from)), req, brief); err == nil {
		for _, b := range resp.(*kmsg.DescribeClusterResponse).Brokers {
			brokers[b.NodeID] = plan.Broker{ID: b.NodeID, Rack: text(b.Rack), Offline: true}
		}
	}
	return brokers
}

// Partitions implements [admin.Driver].
func (d *Driver) Partitions(ctx context.Context, ids []plan.PartitionID) (admin.View, error) {
	var moving map[plan.PartitionID]admin.Reassignment
	if len(ids) > 0 {
		var err error
		if moving, err = d.reassignments(ctx, ids); err != nil {
			return admin.View{}, err
		}
	}
	view, err := d.Topics(ctx, ids)
	for i := range view.Partitions {
		if r, ok := moving[ids[i]]; ok && view.Partitions[i].Err == nil {
			view.Partitions[i].Reassignment = r
		}
	}
	return view, err
}

// Topics is [Driver.Partitions] from the metadata alone, which takes no
// permission on the cluster and does not tell what is moving.
func (d *Driver) Topics(ctx context.Context, ids []plan.PartitionID) (admin.View, error) {
	resp, _, err := d.metadata(ctx, slices.AppendSeq([]string{}, maps.Keys(byTopic(ids))))
	if err != nil {
		return admin.View{}, err
	}
	topics := make(map[string]*kmsg.MetadataResponseTopic, len(resp.Topics))
	for i := range resp.Topics {
		t := &resp.Topics[i]
		slices.SortFunc(t.Partitions, func(a, b kmsg.MetadataResponseTopicPartition) int { return cmp.Compare(a.Partition, b.Partition) })
		topics[text(t.Topic)] = t
	}
	view := admin.View{Live: liveBrokers(resp), Partitions: make([]admin.Partition, len(ids))}
	for i, id := range ids {
		view.Partitions[i] = partitionOf(topics[id.Topic], id)
	}
	return view, nil
}

func partitionOf(t *kmsg.MetadataResponseTopic, id plan.PartitionID) admin.Partition {
	out := admin.Partition{Leader: plan.NoLeader}
	if t == nil {
		out.Err = errLeftOut
		return out
	}
	if out.Err = failure(t.ErrorCode, nil, acl{"Describe", id.Topic}); out.Err != nil {
		if errors.Is(out.Err, kerr.InvalidTopicException) {
			out.Err = kerr.UnknownTopicOrPartition // no topic can have that name
		}
		return out
	}
	out.TopicID, out.TopicSize = topicID(t.TopicID), int32(len(t.Partitions))
	at, ok := slices.BinarySearchFunc(t.Partitions, id.Partition, func(p kmsg.MetadataResponseTopicPartition, n int32) int {
		return cmp.Compare(p.Partition, n)
	})
	if !ok {
		out.Err = kerr.UnknownTopicOrPartition
		return out
	}
	out.Replicas = t.Partitions[at].Replicas
	out.Leader, out.ISR = roles(&t.Partitions[at])
	return out
}
