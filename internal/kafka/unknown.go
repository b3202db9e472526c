package kafka

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/kmove/kmove/internal/admin"
)

// errUninformed is the reply of a broker that does not know the state of the
// cluster. In ZooKeeper mode, one that has just started reports no brokers, no
// topics and no error until the controller has spoken to it.
var errUninformed = errors.New("its metadata does not list it, so it has just started or is fenced")

// checkSender fails if resp is metadata that leaves out the broker that sent it.
// The id of a seed broker is not known, so for [noBroker] any broker will do.
func checkSender(resp kmsg.Response, sender int32) error {
	meta, ok := resp.(*kmsg.MetadataResponse)
	if ok && !slices.ContainsFunc(meta.Brokers, func(b kmsg.MetadataResponseBroker) bool { return sender == noBroker || b.NodeID == sender }) {
		return errUninformed
	}
	return nil
}

// confirmUnknown checks each answer that a topic does not exist, since an
// uninformed broker says so of every topic. It keeps the answer only if the
// metadata agrees, and otherwise replaces it with a reason to ask again.
func (d *Driver) confirmUnknown(ctx context.Context, broker int32, answers map[resource]error) {
	var topics []string
	for r, err := range answers {
		if r.kind == kmsg.ConfigResourceTypeTopic && errors.Is(err, kerr.UnknownTopicOrPartition) {
			topics = append(topics, r.name)
		}
	}
	if len(topics) == 0 || d.only != nil { // the controller is always informed
		return
	}
	meta, err := ask[*kmsg.MetadataResponse](ctx, d, broker, metadataRequest(topics), sized(brief, len(topics)))
	if err != nil {
		for _, name := range topics {
			answers[resource{kmsg.ConfigResourceTypeTopic, name}] = err
		}
		return
	}
	for _, t := range meta.Topics {
		if len(t.Partitions) > 0 {
			answers[resource{kmsg.ConfigResourceTypeTopic, text(t.Topic)}] = fmt.Errorf("%w: the broker that was asked had not yet heard of the topic", admin.ErrUnreachable)
		}
	}
}
