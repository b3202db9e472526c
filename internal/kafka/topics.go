package kafka

import (
	"context"
	"encoding/base64"
	"errors"
	"fmt"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// alterTopic sends the controller a request about one topic. The function
// result finds that topic's code and message in the reply, if it is there.
func alterTopic[R kmsg.Response](ctx context.Context, d *Driver, req kmsg.Request, needs acl, result func(R) (int16, *string, bool)) error {
	resp, err := askController(ctx, d, req, topicBound, func(r R) int16 {
		code, _, _ := result(r)
		return code
	})
	if err != nil {
		return err
	}
	code, message, ok := result(resp)
	if !ok {
		return errLeftOut
	}
	return failure(code, message, needs)
}

// topicBound allows for ZooKeeper mode, which answers once the brokers have acted.
const topicBound = 2 * consensus

// CreateTopic implements [admin.Driver].
func (d *Driver) CreateTopic(ctx context.Context, topic string, replicas [][]int32, configs map[string]string) error {
	return d.createTopic(ctx, topic, replicas, configs, false)
}

// maxTopicName is the length of the longest name that Kafka takes.
const maxTopicName = 249

// ValidateTopic implements [admin.Driver].
func (d *Driver) ValidateTopic(ctx context.Context, topic string, replicas [][]int32, configs map[string]string) error {
	err := d.createTopic(ctx, topic, replicas, configs, true)
	// Kafka checks nothing more about a name that is taken. Keeping the name as a
	// prefix satisfies prefixed ACLs and most naming policies. The scratch name is
	// the same each time, so that the ACL which a refusal asks for can be granted.
	for n := 1; errors.Is(err, kerr.TopicAlreadyExists); n++ {
		suffix := fmt.Sprint("-trial", n)
		scratch := topic[:min(len(topic), maxTopicName-len(suffix))] + suffix
		if err = d.createTopic(ctx, scratch, replicas, configs, true); err != nil {
			err = fmt.Errorf("trying it under the scratch name %q: %w", scratch, err)
		}
	}
	return err
}

func (d *Driver) createTopic(ctx context.Context, topic string, replicas [][]int32, configs map[string]string, validateOnly bool) error {
	t := kmsg.CreateTopicsRequestTopic{Topic: topic, NumPartitions: -1, ReplicationFactor: -1}
	for i, r := range replicas {
		t.ReplicaAssignment = append(t.ReplicaAssignment, kmsg.CreateTopicsRequestTopicReplicaAssignment{Partition: int32(i), Replicas: r})
	}
	for key, value := range configs {
		t.Configs = append(t.Configs, kmsg.CreateTopicsRequestTopicConfig{Name: key, Value: &value})
	}
	req := kmsg.NewPtrCreateTopicsRequest()
	req.TimeoutMillis, req.Topics, req.ValidateOnly = millis(topicBound), []kmsg.CreateTopicsRequestTopic{t}, validateOnly
	return alterTopic(ctx, d, req, acl{"Create", topic}, func(r *kmsg.CreateTopicsResponse) (int16, *string, bool) {
		if len(r.Topics) == 0 {
			return 0, nil, false
		}
		return r.Topics[0].ErrorCode, r.Topics[0].ErrorMessage, true
	})
}

// GrowTopic implements [admin.Driver].
func (d *Driver) GrowTopic(ctx context.Context, topic string, first int32, replicas [][]int32) error {
	t := kmsg.CreatePartitionsRequestTopic{
		Topic: topic, Count: first + int32(len(replicas)),
		Assignment: make([]kmsg.CreatePartitionsRequestTopicAssignment, len(replicas)), // nil would let Kafka choose
	}
	for i, r := range replicas {
		t.Assignment[i].Replicas = r
	}
	req := kmsg.NewPtrCreatePartitionsRequest()
	req.TimeoutMillis, req.Topics = millis(topicBound), []kmsg.CreatePartitionsRequestTopic{t}
	return alterTopic(ctx, d, req, acl{"Alter", topic}, func(r *kmsg.CreatePartitionsResponse) (int16, *string, bool) {
		if len(r.Topics) == 0 {
			return 0, nil, false
		}
		return r.Topics[0].ErrorCode, r.Topics[0].ErrorMessage, true
	})
}

// DeleteTopic implements [admin.Driver].
func (d *Driver) DeleteTopic(ctx context.Context, topic, id string) error {
	t := kmsg.DeleteTopicsRequestTopic{Topic: &topic}
	if id != "" {
		raw, err := base64.RawURLEncoding.DecodeString(id)
		if err != nil || len(raw) != len(t.TopicID) {
			return fmt.Errorf("%w: %q is not a topic id", kerr.UnknownTopicOrPartition, id)
		}
		t = kmsg.DeleteTopicsRequestTopic{TopicID: [16]byte(raw)}
	}
	req := kmsg.NewPtrDeleteTopicsRequest()
	req.TimeoutMillis = millis(topicBound)
	req.TopicNames, req.Topics = []string{topic}, []kmsg.DeleteTopicsRequestTopic{t} // before 2.8, and since
	err := alterTopic(ctx, d, req, acl{"Delete", topic}, func(r *kmsg.DeleteTopicsResponse) (int16, *string, bool) {
		if len(r.Topics) == 0 {
			return 0, nil, false
		}
		return r.Topics[0].ErrorCode, r.Topics[0].ErrorMessage, true
	})
	if errors.Is(err, kerr.UnknownTopicID) {
		return fmt.Errorf("%w (%w)", kerr.UnknownTopicOrPartition, err)
	}
	return err
}
