package kafka_test

import (
	"errors"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/kversion"

	"github.com/kmove/kmove/internal/admin"
	"github.com/kmove/kmove/plan"
	"github.com/kmove/kmove/reassign"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// answer has f answer each request of a kind, unless it returns false.
func answer[Req kmsg.Request, Resp kmsg.Response](c *kfake.Cluster, key kmsg.Key, f func(Req, Resp) bool) {
	c.ControlKey(key.Int16(), func(req kmsg.Request) (kmsg.Response, error, bool) {
		c.KeepControl()
		resp := req.ResponseKind().(Resp)
		return resp, nil, f(req.(Req), resp)
	})
}

// justStarted makes the brokers with an id below the result answer as in
// ZooKeeper mode before they have heard from the controller.
func justStarted(c *kfake.Cluster) *atomic.Int32 {
	below, unknown := new(atomic.Int32), kerr.UnknownTopicOrPartition.Code
	answer(c, kmsg.Metadata, func(req *kmsg.MetadataRequest, resp *kmsg.MetadataResponse) bool {
		for _, t := range req.Topics {
			resp.Topics = append(resp.Topics, kmsg.MetadataResponseTopic{Topic: t.Topic, ErrorCode: unknown})
		}
		return c.CurrentNode() < below.Load()
	})
	answer(c, kmsg.DescribeConfigs, func(req *kmsg.DescribeConfigsRequest, resp *kmsg.DescribeConfigsResponse) bool {
		r := req.Resources[0]
		resp.Resources = []kmsg.DescribeConfigsResponseResource{{ResourceType: r.ResourceType, ResourceName: r.ResourceName, ErrorCode: unknown}}
		return c.CurrentNode() < below.Load()
	})
	answer(c, kmsg.IncrementalAlterConfigs, func(req *kmsg.IncrementalAlterConfigsRequest, resp *kmsg.IncrementalAlterConfigsResponse) bool {
		r := req.Resources[0]
		resp.Resources = []kmsg.IncrementalAlterConfigsResponseResource{{ResourceType: r.ResourceType, ResourceName: r.ResourceName, ErrorCode: unknown}}
		return c.CurrentNode() < below.Load()
	})
	return below
}

func TestABrokerThatHasJustStartedIsNotBelieved(t *testing.T) {
	topic := admin.Resource{Topic: "t"}
	for name, read := range map[string]func(*testing.T, admin.Driver) error{
		"metadata": func(t *testing.T, d admin.Driver) error {
			c, err := d.Metadata(t.Context())
			if err == nil && len(c.Partitions) == 0 {
				return errors.New("the cluster is empty")
			}
			return err
		},
		"partitions": func(t *testing.T, d admin.Driver) error {
			view, err := d.Partitions(t.Context(), first)
			if err != nil {
				return err
			}
			return view.Partitions[0].Err
		},
		"configs": func(t *testing.T, d admin.Driver) error {
			return d.Configs(t.Context(), []admin.ConfigQuery{{Resource: topic, From: admin.AnyBroker}})[0].Err
		},
		"config writes": func(t *testing.T, d admin.Driver) error {
			return d.AlterConfigs(t.Context(), []admin.ConfigWrite{{Resource: topic, Key: "retention.ms", Delete: true}})[0]
		},
	} {
		t.Run(name, func(t *testing.T) {
			c := fake(t)
			below, d := justStarted(c), connect(t, c.ListenAddrs())
			must(t, read(t, d)) // broker 0 becomes the reader
			below.Store(1)
			if err := read(t, d); err != nil {
				wantError(t, err, admin.ErrUnreachable, "not yet heard")
				must(t, read(t, d))
			}
			below.Store(3)
			wantError(t, read(t, d), admin.ErrUnreachable, "just started")
			wantError(t, read(t, connect(t, c.ListenAddrs())), admin.ErrUnreachable, "just started")
		})
	}
}

func TestASlowListOfLogDirsOutlastsTheClientsLimit(t *testing.T) {
	c := fake(t)
	answer(c, kmsg.DescribeLogDirs, func(*kmsg.DescribeLogDirsRequest, *kmsg.DescribeLogDirsResponse) bool {
		c.SleepControl(func() { time.Sleep(1500 * time.Millisecond) })
		return false
	})
	s, err := reassign.Snapshot(t.Context(), connect(t, c.ListenAddrs(), kgo.RequestTimeoutOverhead(time.Second)))
	if must(t, err); !s.Partitions[0].Size.Known || s.Brokers[0].LogDirsError != "" {
		t.Errorf("the snapshot is %+v", s)
	}
}

func TestLogDirsThatDoNotFitOneReplyAreReadInPieces(t *testing.T) {
	c := fake(t)
	must(t, c.CreateTopic("wide", 40, nil))
	c.ControlKey(kmsg.DescribeLogDirs.Int16(), func(req kmsg.Request) (kmsg.Response, error, bool) {
		c.KeepControl()
		topics, n := req.(*kmsg.DescribeLogDirsRequest).Topics, 0
		for _, topic := range topics {
			n += len(topic.Partitions)
		}
		if c.CurrentNode() == 2 {
			return nil, errors.New("hang up"), true
		}
		return nil, nil, topics == nil || n > 32 // no reply
	})
	d := connect(t, c.ListenAddrs())
	d.SetWholeBound(time.Second)
	s, err := reassign.Snapshot(t.Context(), d)
	must(t, err)
	for _, p := range s.Partitions {
		if !p.Size.Known {
			t.Errorf("the size of %v is unknown", p.ID())
		}
	}
	for id, words := range []string{"orphans and hidden topics", "orphans and hidden topics", "broker 2 is unreachable"} {
		if got := s.Brokers[id].LogDirsError; !strings.Contains(got, words) {
			t.Errorf("broker %d has the error %q, want %q", id, got, words)
		}
	}
}

func TestMissingFeaturesAreNamed(t *testing.T) {
	versions := kversion.Stable()
	versions.SetMaxKeyVersion(kmsg.ElectLeaders.Int16(), -1)
	c := fake(t, kfake.MaxVersions(versions))
	answer(c, kmsg.IncrementalAlterConfigs, func(req *kmsg.IncrementalAlterConfigsRequest, resp *kmsg.IncrementalAlterConfigsResponse) bool {
		if !req.ValidateOnly {
			t.Error("a config was written")
		}
		resp.Resources = []kmsg.IncrementalAlterConfigsResponseResource{{ErrorCode: kerr.InvalidConfig.Code}}
		return true
	})
	d := connect(t, c.ListenAddrs())
	must(t, d.Authorize(t.Context(), admin.Needs{Alter: true, MoveDirs: true}))
	wantError(t, d.Authorize(t.Context(), admin.Needs{Alter: true, Elect: true}), plan.ErrImpossible, "ElectLeaders")
	wantError(t, d.Authorize(t.Context(), admin.Needs{BrokerConfigs: true}), plan.ErrImpossible, "takes no throttle rates")
}

func TestVendorsTieredStorageIsKnown(t *testing.T) {
	for tiering, hotset := range map[string]string{"confluent.tier.enable": "confluent.tier.local.hotset.ms", "redpanda.remote.write": "retention.local.target.ms"} {
		t.Run(tiering, func(t *testing.T) {
			c := fake(t)
			answer(c, kmsg.DescribeConfigs, func(_ *kmsg.DescribeConfigsRequest, resp *kmsg.DescribeConfigsResponse) bool {
				resp.Resources = []kmsg.DescribeConfigsResponseResource{{
					ResourceType: kmsg.ConfigResourceTypeTopic, ResourceName: "t",
					Configs: []kmsg.DescribeConfigsResponseResourceConfig{
						{Name: tiering, Value: new("true")}, {Name: "remote.storage.enable", Value: new("false")},
						{Name: hotset, Value: new("1000")}, {Name: "retention.ms", Value: new("9000")},
						{Name: "confluent.placement.constraints", Value: new("{}")},
					},
				}}
				return true
			})
			d := connect(t, c.ListenAddrs())
			s, err := reassign.Snapshot(t.Context(), d)
			must(t, err)
			if got := s.Topics["t"]; !got.Tiered || got.Retention.Time.Value != time.Second || len(got.Overrides) != 1 {
				t.Errorf("the topic is %+v", got)
			}
			wantError(t, d.Authorize(t.Context(), admin.Needs{Cut: []string{"t"}}), plan.ErrImpossible, tiering+"=true")
		})
	}
}
