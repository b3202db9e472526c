package e2e

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/kmove/kmove/internal/admin"
	"github.com/kmove/kmove/internal/journal"
	"github.com/kmove/kmove/internal/kafkatest"
	"github.com/kmove/kmove/plan"
	"github.com/kmove/kmove/reassign"
	"github.com/kmove/kmove/throttle"
)

func TestAStartingBrokerIsNotBelieved(t *testing.T) {
	if !kafkatest.Require(t).Version.ZooKeeper() {
		t.Skip("a KRaft broker answers nothing until it has caught up")
	}
	k := kafkatest.Shared(t)
	topic := k.Topic([][]int32{{1, 2}})
	seed, d := k.Client(kgo.SeedBrokers(k.Cluster.Addrs()[3])).SeedBrokers()[0], reassign.Kafka(k.Client()).Driver()
	k.Stop(4)
	ctx, stop := context.WithCancel(t.Context())
	var polling sync.WaitGroup
	poll := func(f func()) {
		polling.Go(func() {
			for d.Sleep(ctx, 2*time.Millisecond) == nil {
				f()
			}
		})
	}
	empty := 0
	poll(func() {
		if resp, err := kmsg.NewPtrMetadataRequest().RequestWith(ctx, seed); err == nil && len(resp.Brokers) == 0 {
			empty++
		}
	})
	fresh := k.Client(kgo.SeedBrokers(k.Cluster.Addrs()[3]))
	poll(func() {
		if c, err := reassign.Kafka(fresh).Driver().Metadata(ctx); err == nil && len(c.Partitions) == 0 {
			t.Errorf("the cluster reads as %+v", c)
		}
	})
	poll(func() {
		if err := d.Configs(ctx, []admin.ConfigQuery{{Resource: admin.Resource{Topic: topic}, From: 4}})[0].Err; errors.Is(err, kerr.UnknownTopicOrPartition) {
			t.Errorf("the topic reads as deleted: %v", err)
		}
	})
	err := k.Cluster.Restart(t.Context(), 4)
	stop()
	polling.Wait()
	kafkatest.Must(t, err)
	t.Logf("the broker gave %d replies without brokers", empty)
}

func TestASnapshotShowsHowFarACopyHasGot(t *testing.T) {
	k := kafkatest.Shared(t)
	topic := k.Topic([][]int32{{1}})
	k.Fill(topic, 8<<20)
	k.SetConfigs(kafkatest.OfTopic(topic), throttle.InListConfig+"=*")
	k.SetConfigs(kafkatest.OfBroker(2), throttle.InRateConfig+"=200000")
	kafkatest.Must(t, k.Reassign(topic, 0, 2))
	kafka := reassign.Kafka(k.Client())
	kafkatest.Eventually(t, func(ctx context.Context) error {
		c, err := reassign.Snapshot(ctx, kafka)
		if p, _ := c.Partition(topic, 0); err == nil && (p.Copied[2] == 0 || p.Copied[2] > p.Size.Value || p.Size.Value < 8*plan.MiB) {
			err = fmt.Errorf("the partition is %+v", p)
		}
		return err
	})
}

func TestTopicJournalStaysSmallAndNoticesItsDeletion(t *testing.T) {
	k := kafkatest.Shared(t)
	ctx, topic := t.Context(), "journal-"+rand.Text()
	w, err := reassign.TopicJournal(topic, kgo.SeedBrokers(k.Cluster.Addrs()...)).Lock(ctx)
	kafkatest.Must(t, err)
	defer func() { _ = w.Close() }()
	resets := int64(0)
	kafkatest.Eventually(t, func(ctx context.Context) error {
		kafkatest.Must(t, w.Reset(ctx, []byte(strconv.FormatInt(resets, 10))))
		resets++
		span := reassign.Kafka(k.Client()).Driver().Offsets(ctx, []plan.PartitionID{{Topic: topic}})[0]
		if resets < 10 || span.Err != nil || span.Start < 2*(resets-1) { // each entry is a record and a marker
			return fmt.Errorf("after %d resets it holds %+v", resets, span)
		}
		return nil
	})
	_, err = k.Admin.DeleteTopic(ctx, topic)
	kafkatest.Must(t, err)
	for err == nil {
		err = w.Append(ctx, nil)
	}
	if !errors.Is(err, journal.ErrGone) {
		t.Errorf("after the deletion, Append gave %v", err)
	}
}
