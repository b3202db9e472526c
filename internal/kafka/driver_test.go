package kafka_test

import (
	"context"
	"errors"
	"net"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/kversion"
	"github.com/twmb/franz-go/pkg/sasl/plain"

	"github.com/kmove/kmove/internal/admin"
	"github.com/kmove/kmove/internal/kafka"
	"github.com/kmove/kmove/plan"
)

// These tests are about the wire. What the requests mean is checked on real
// brokers, by package admintest.

var first = []plan.PartitionID{{Topic: "t"}}

func fake(t *testing.T, opts ...kfake.Opt) *kfake.Cluster {
	t.Parallel()
	c, err := kfake.NewCluster(append(opts, kfake.NumBrokers(3), kfake.SeedTopics(1, "t"))...)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(c.Close)
	return c
}

func connect(t *testing.T, seeds []string, opts ...kgo.Opt) *kafka.Driver {
	client, err := kgo.NewClient(append(opts, kgo.SeedBrokers(seeds...))...)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(client.Close)
	return kafka.New(client)
}

// listen returns an address that accepts connections and never answers, and
// the listener, to close so that it refuses them.
func listen(t *testing.T) (string, net.Listener) {
	l, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = l.Close() })
	return l.Addr().String(), l
}

func wantError(t *testing.T, err, class error, words string) {
	t.Helper()
	if !errors.Is(err, class) || !strings.Contains(err.Error(), words) {
		t.Errorf("got %v, want %q and %q", err, class, words)
	}
}

func TestAnUnreachableClusterSaysWhatToCheck(t *testing.T) {
	t.Parallel()
	mute, _ := listen(t)
	_, err := connect(t, []string{mute}).Metadata(t.Context())
	wantError(t, err, admin.ErrUnreachable, "check the bootstrap address")
	if errors.Is(err, context.DeadlineExceeded) {
		t.Errorf("%v passes for the end of the caller's context", err)
	}

	ctx, cancel := context.WithTimeout(t.Context(), 50*time.Millisecond)
	defer cancel()
	if _, err := connect(t, []string{mute}).Metadata(ctx); !errors.Is(err, context.DeadlineExceeded) {
		t.Errorf("when the caller's context ends: %v", err)
	}
}

func TestWrongAdvertisedAddressesAreNamed(t *testing.T) {
	c := fake(t)
	addr, l := listen(t)
	_ = l.Close()
	c.ControlKey(kmsg.Metadata.Int16(), func(req kmsg.Request) (kmsg.Response, error, bool) {
		c.KeepControl()
		resp := req.ResponseKind().(*kmsg.MetadataResponse)
		resp.Brokers = []kmsg.MetadataResponseBroker{{NodeID: 1, Host: "127.0.0.1", Port: int32(l.Addr().(*net.TCPAddr).Port)}}
		return resp, nil, true
	})
	_, err := connect(t, c.ListenAddrs()).Metadata(t.Context())
	wantError(t, err, admin.ErrUnreachable, "advertised.listeners")
	wantError(t, err, admin.ErrUnreachable, addr)
}

func TestDeadSeedsArePassedOver(t *testing.T) {
	c := fake(t)
	mute, _ := listen(t)
	// Each client starts at a random seed, so it takes many to meet the mute one first.
	var wg sync.WaitGroup
	for range 20 {
		d := connect(t, []string{mute, c.ListenAddrs()[0]})
		wg.Go(func() {
			if _, err := d.Metadata(t.Context()); err != nil {
				t.Error(err)
			}
		})
	}
	wg.Wait()
}

func TestAWrongLoginIsDenied(t *testing.T) {
	c := fake(t, kfake.EnableSASL(), kfake.Superuser("PLAIN", "admin", "right"))
	// Left to itself the fake hangs up, where a broker says why.
	c.ControlKey(kmsg.SASLAuthenticate.Int16(), func(req kmsg.Request) (kmsg.Response, error, bool) {
		c.KeepControl()
		resp := req.ResponseKind().(*kmsg.SASLAuthenticateResponse)
		resp.ErrorCode = kerr.SaslAuthenticationFailed.Code
		return resp, nil, true
	})
	_, err := connect(t, c.ListenAddrs(), kgo.SASL(plain.Auth{User: "admin", Pass: "wrong"}.AsMechanism())).Metadata(t.Context())
	wantError(t, err, admin.ErrDenied, "user and password")
}

func TestNothingIsCachedOrCreated(t *testing.T) {
	c := fake(t, kfake.AllowAutoTopicCreation())
	d := connect(t, c.ListenAddrs(), kgo.AllowAutoTopicCreation())
	if o := d.Offsets(t.Context(), first)[0]; o.Err != nil {
		t.Fatal(o.Err)
	}
	if err := c.DeleteTopic("t"); err != nil {
		t.Fatal(err)
	}
	view, err := d.Partitions(t.Context(), first)
	if err != nil {
		t.Fatal(err)
	}
	wantError(t, view.Partitions[0].Err, kerr.UnknownTopicOrPartition, "")
	wantError(t, d.Offsets(t.Context(), first)[0].Err, kerr.UnknownTopicOrPartition, "")
	if cluster, err := d.Metadata(t.Context()); err != nil || len(cluster.Topics) > 0 {
		t.Errorf("the topics are %v (%v)", cluster.Topics, err)
	}
}

func TestReadsStayWithOneBrokerUntilItFails(t *testing.T) {
	c := fake(t)
	d := connect(t, c.ListenAddrs())
	var asked, failing atomic.Int32
	failing.Store(-1)
	c.ControlKey(kmsg.DescribeConfigs.Int16(), func(kmsg.Request) (kmsg.Response, error, bool) {
		c.KeepControl()
		asked.Store(c.CurrentNode())
		return nil, errors.New("hang up"), c.CurrentNode() == failing.Load()
	})
	readers := func() (ids []int32) {
		for range 5 {
			if err := d.Configs(t.Context(), []admin.ConfigQuery{{Resource: admin.Resource{Topic: "t"}, From: admin.AnyBroker}})[0].Err; err != nil {
				t.Fatal(err)
			}
			ids = append(ids, asked.Load())
		}
		return slices.Compact(ids)
	}
	before := readers()
	failing.Store(before[0])
	after := readers()
	failing.Store(-1)
	if last := readers(); len(before) != 1 || len(after) != 1 || after[0] == before[0] || !slices.Equal(after, last) {
		t.Errorf("the reads went to %v, then with that one failing to %v, and then to %v", before, after, last)
	}
}

func TestAMuteBrokerFailsOnlyItsOwnQueries(t *testing.T) {
	c := fake(t)
	c.ControlKey(kmsg.DescribeLogDirs.Int16(), func(kmsg.Request) (kmsg.Response, error, bool) {
		c.KeepControl()
		return nil, nil, c.CurrentNode() == 1
	})
	reports := connect(t, c.ListenAddrs()).LogDirs(t.Context(), []admin.DirQuery{{Broker: 1, Partitions: first}, {Broker: 2, Partitions: first}})
	wantError(t, reports[0].Err, admin.ErrUnreachable, "broker 1 is unreachable (no reply in 5")
	if reports[1].Err != nil {
		t.Error(reports[1].Err)
	}
}

func TestTheControllerIsFoundInZooKeeperMode(t *testing.T) {
	c := fake(t, kfake.MaxVersions(kversion.V2_7_0()))
	d := connect(t, c.ListenAddrs())
	var answered atomic.Int32
	c.ControlKey(kmsg.ListPartitionReassignments.Int16(), func(req kmsg.Request) (kmsg.Response, error, bool) {
		c.KeepControl()
		resp := req.ResponseKind().(*kmsg.ListPartitionReassignmentsResponse)
		if answered.Add(1); c.CurrentNode() != 2 { // the fake names its last broker as controller
			resp.ErrorCode = kerr.NotController.Code
		}
		return resp, nil, true
	})
	for range 3 {
		if _, err := d.Reassignments(t.Context()); err != nil {
			t.Fatal(err)
		}
	}
	if n := answered.Load(); n > 4 {
		t.Errorf("three lists took %d requests", n)
	}
	if cluster, err := d.Metadata(t.Context()); err != nil || len(cluster.Brokers) != 3 || cluster.Topics["t"].ID != "" {
		t.Errorf("the cluster is %+v (%v)", cluster, err)
	}
}

func TestOldBrokersRefuseLogDirsInSilence(t *testing.T) {
	c := fake(t, kfake.MaxVersions(kversion.V2_7_0()))
	c.ControlKey(kmsg.DescribeLogDirs.Int16(), func(req kmsg.Request) (kmsg.Response, error, bool) { return req.ResponseKind(), nil, true })
	report := connect(t, c.ListenAddrs()).LogDirs(t.Context(), []admin.DirQuery{{Broker: 0, All: true}})[0]
	wantError(t, report.Err, admin.ErrDenied, "Describe on the cluster")
}

func TestAnItemLeftOutOfAReplyIsNoSuccess(t *testing.T) {
	c := fake(t)
	c.ControlKey(kmsg.AlterPartitionAssignments.Int16(), func(req kmsg.Request) (kmsg.Response, error, bool) { return req.ResponseKind(), nil, true })
	errs := connect(t, c.ListenAddrs()).Reassign(t.Context(), []admin.Target{{Partition: first[0], Replicas: []int32{1}}})
	wantError(t, errs[0], admin.ErrUnreachable, "says nothing")
}
