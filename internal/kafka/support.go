package kafka

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/kmove/kmove/internal/admin"
	"github.com/kmove/kmove/throttle"
)

// supports reports what a run needs and the brokers lack. Other products speak
// Kafka's protocol without having all of its features.
func (d *Driver) supports(ctx context.Context, needs admin.Needs) error {
	req := kmsg.NewPtrApiVersionsRequest()
	req.ClientSoftwareName, req.ClientSoftwareVersion = "kmove", "1"
	versions, broker, err := askReader[*kmsg.ApiVersionsResponse](ctx, d, anyVersion{req}, brief)
	if err != nil {
		return err
	}
	var missing []string
	for _, need := range []struct {
		key    kmsg.Key
		needed bool
	}{
		{kmsg.AlterPartitionAssignments, needs.Alter},
		{kmsg.ElectLeaders, needs.Elect},
		{kmsg.AlterReplicaLogDirs, needs.MoveDirs},
		{kmsg.IncrementalAlterConfigs, needs.BrokerConfigs || len(needs.Configure) > 0},
	} {
		if need.needed && !slices.ContainsFunc(versions.ApiKeys, func(k kmsg.ApiVersionsResponseApiKey) bool { return k.ApiKey == need.key.Int16() }) {
			missing = append(missing, need.key.Name())
		}
	}
	if len(missing) > 0 {
		return fmt.Errorf("%w: broker %d does not serve the request %s", admin.ErrUnsupported, broker, strings.Join(missing, " or "))
	}
	if needs.BrokerConfigs {
		if err := d.supportsRates(ctx, broker); err != nil {
			return err
		}
	}
	return d.supportsCuts(ctx, needs.Cut)
}

// anyVersion is an ApiVersions request in the first version, which every broker answers.
type anyVersion struct{ *kmsg.ApiVersionsRequest }

func (anyVersion) MaxVersion() int16 { return 0 }

// supportsRates has a broker validate throttle rates without storing them. A
// rate that is not set cannot be read, so reading would tell nothing.
func (d *Driver) supportsRates(ctx context.Context, broker int32) error {
	r, rate := wire(admin.Resource{Broker: broker}), "1073741824"
	req := kmsg.NewPtrIncrementalAlterConfigsRequest()
	req.ValidateOnly = true
	req.Resources = []kmsg.IncrementalAlterConfigsRequestResource{{
		ResourceType: r.kind, ResourceName: r.name,
		Configs: []kmsg.IncrementalAlterConfigsRequestResourceConfig{{Name: throttle.OutRateConfig, Value: &rate}, {Name: throttle.InRateConfig, Value: &rate}},
	}}
	resp, err := ask[*kmsg.IncrementalAlterConfigsResponse](ctx, d, broker, req, consensus)
	if err != nil {
		return err
	}
	for _, got := range resp.Resources {
		switch err := failure(got.ErrorCode, got.ErrorMessage, r.acl("AlterConfigs")); {
		case errors.Is(err, admin.ErrDenied):
			return err
		case admin.Refused(err):
			return admin.NoRates(broker, err)
		}
	}
	return nil
}

func (d *Driver) supportsCuts(ctx context.Context, topics []string) error {
	queries := make([]admin.ConfigQuery, len(topics))
	for i, topic := range topics {
		queries[i] = admin.ConfigQuery{Resource: admin.Resource{Topic: topic}, From: admin.AnyBroker}
	}
	var errs []error
	for i, report := range d.Configs(ctx, queries) {
		if report.Err != nil && !errors.Is(report.Err, kerr.UnknownTopicOrPartition) {
			return report.Err
		}
		errs = append(errs, admin.CheckCut(topics[i], report.Entries))
	}
	return errors.Join(errs...)
}
