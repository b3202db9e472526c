package kafka

import (
	"cmp"
	"context"
	"errors"
	"net"
	"strconv"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// ActiveController asks the client's seeds, which must be KRaft controllers,
// for the address of the one that leads them.
func ActiveController(ctx context.Context, client *kgo.Client) (string, error) {
	const controllerEndpoints = 2
	var errs []error
	for _, seed := range client.SeedBrokers() {
		req := kmsg.NewPtrDescribeClusterRequest()
		req.EndpointType = controllerEndpoints
		resp, err := askNode[*kmsg.DescribeClusterResponse](ctx, seed, req, consensus)
		if err == nil {
			err = failure(resp.ErrorCode, resp.ErrorMessage, alterCluster)
		}
		if err != nil {
			errs = append(errs, err)
			continue
		}
		for _, node := range resp.Brokers {
			if node.NodeID == resp.ControllerID && resp.EndpointType == controllerEndpoints {
				return net.JoinHostPort(node.Host, strconv.Itoa(int(node.Port))), nil
			}
		}
	}
	return "", cmp.Or(errors.Join(errs...), errors.New("no node names one"))
}

// ThroughController returns a driver that sends every request to the client's
// first seed, which must be the [ActiveController]. A controller has no metadata
// for clients, so only Reassignments, Reassign, Configs and AlterConfigs work.
func ThroughController(client *kgo.Client) *Driver {
	d := New(client)
	d.only = client.SeedBrokers()[0]
	return d
}

// askNode sends a request to a controller.
func askNode[R kmsg.Response](ctx context.Context, node *kgo.Broker, req kmsg.Request, bound time.Duration) (R, error) {
	var none R
	resp, err := exchange(ctx, node, req, bound)
	switch {
	case err == nil:
		return resp.(R), nil
	case ctx.Err() != nil:
		return none, ctx.Err()
	}
	return none, unanswered("the controller", "check its address, the network, and the TLS and SASL settings", err)
}
