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

// operations is the set of what a principal may do with a resource (KIP-430).
// It is negative where the broker does not say.
type operations int32

func (o operations) has(op kmsg.ACLOperation) bool   { return o >= 0 && o&(1<<op) != 0 }
func (o operations) lacks(op kmsg.ACLOperation) bool { return o >= 0 && !o.has(op) }

// maxDenials keeps the error short where one ACL is missing on every topic.
const maxDenials = 20

// Authorize implements [admin.Driver].
func (d *Driver) Authorize(ctx context.Context, needs admin.Needs) error {
	names := slices.Compact(slices.Sorted(slices.Values(slices.Concat(needs.Configure, needs.Grow, needs.Create, needs.Delete, needs.Cut))))
	if len(names) == 0 && !needs.Alter && !needs.BrokerConfigs {
		return nil
	}
	cluster, topics, err := d.operations(ctx, names)
	if err != nil {
		return err
	}

	var errs []error
	if needs.Alter && cluster.lacks(kmsg.ACLOperationAlter) {
		errs = append(errs, alterCluster.missing(kerr.ClusterAuthorizationFailed))
	}
	if needs.BrokerConfigs && cluster.lacks(kmsg.ACLOperationAlterConfigs) {
		errs = append(errs, acl{operation: "AlterConfigs"}.missing(kerr.ClusterAuthorizationFailed))
	}
	if cluster.has(kmsg.ACLOperationCreate) {
		needs.Create = nil // it covers every topic
	}
	for _, need := range []struct {
		topics []string
		op     kmsg.ACLOperation
		name   string
	}{
		{needs.Configure, kmsg.ACLOperationAlterConfigs, "AlterConfigs"},
		{needs.Grow, kmsg.ACLOperationAlter, "Alter"},
		{needs.Create, kmsg.ACLOperationCreate, "Create"},
		{needs.Delete, kmsg.ACLOperationDelete, "Delete"},
	} {
		for _, topic := range need.topics {
			if ops, ok := topics[topic]; ok && ops.lacks(need.op) {
				errs = append(errs, acl{need.name, topic}.missing(kerr.TopicAuthorizationFailed))
			}
		}
	}
	if more := len(errs) - maxDenials; more > 0 {
		errs = append(errs[:maxDenials], fmt.Errorf("and %d more", more))
	}
	if len(errs) > 0 {
		return errors.Join(errs...)
	}
	return d.supports(ctx, needs)
}

func (d *Driver) operations(ctx context.Context, names []string) (cluster operations, topics map[string]operations, err error) {
	req := metadataRequest(append([]string{}, names...))
	req.IncludeClusterAuthorizedOperations, req.IncludeTopicAuthorizedOperations = true, true
	resp, err := ask[*kmsg.MetadataResponse](ctx, d, admin.AnyBroker, req, sized(brief, len(names)))
	if err != nil {
		return 0, nil, err
	}
	cluster = operations(resp.AuthorizedOperations)
	if resp.Version > 10 { // Kafka 2.8 moved it to a request of its own
		req := kmsg.NewPtrDescribeClusterRequest()
		req.IncludeClusterAuthorizedOperations = true
		if resp, err := ask[*kmsg.DescribeClusterResponse](ctx, d, admin.AnyBroker, req, brief); err == nil {
			cluster = operations(resp.ClusterAuthorizedOperations)
		}
	}
	topics = make(map[string]operations, len(names))
	for _, t := range resp.Topics {
		if t.ErrorCode == kerr.TopicAuthorizationFailed.Code {
			t.AuthorizedOperations = 0
		}
		topics[text(t.Topic)] = operations(t.AuthorizedOperations)
	}
	return cluster, topics, ctx.Err()
}
