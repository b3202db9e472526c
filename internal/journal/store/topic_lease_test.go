package store_test

import (
	"context"
	"errors"
	"net"
	"strconv"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/kmove/kmove/internal/journal"
	"github.com/kmove/kmove/reassign"
)

// freezable is a connection that sends nothing while its process counts as frozen.
type freezable struct {
	net.Conn
	frozen *atomic.Bool
}

func (c freezable) Write(p []byte) (int, error) {
	for c.frozen.Load() {
		time.Sleep(time.Millisecond)
	}
	return c.Conn.Write(p)
}

// hold locks the topic "journal" from a client that the test can freeze.
func (b journalBroker) hold(t *testing.T) (w reassign.JournalWriter, left func() time.Duration, frozen *atomic.Bool) {
	frozen = new(atomic.Bool)
	w, err := b.journal("journal", kgo.Dialer(func(ctx context.Context, network, addr string) (net.Conn, error) {
		conn, err := new(net.Dialer).DialContext(ctx, network, addr)
		return freezable{conn, frozen}, err
	})).Lock(t.Context())
	noError(t, err)
	t.Cleanup(func() {
		frozen.Store(false)
		_ = w.Close() // it may have lost the lock
	})
	return w, w.(journal.Leased).LeaseLeft, frozen
}

// takeOver locks the topic "journal", and checks that the last holder knows that its lease is over.
func (b journalBroker) takeOver(t *testing.T, left func() time.Duration) {
	w, err := b.journal("journal").Lock(t.Context())
	noError(t, err)
	if d := left(); d > 0 {
		t.Errorf("another has the lock, and the last holder thinks that it has %v left", d)
	}
	noError(t, w.Close())
}

func TestALeaseThatNobodyTookIsRenewedByAWrite(t *testing.T) {
	w, left, frozen := startJournalBroker(t).hold(t)
	frozen.Store(true)
	for left() > 0 {
		time.Sleep(10 * time.Millisecond)
	}
	frozen.Store(false)
	if noError(t, w.Append(t.Context(), nil)); left() <= 0 || left() > lease {
		t.Errorf("after a write %v is left", left())
	}
	if noError(t, w.Close()); left() > 0 {
		t.Errorf("after Close %v is left", left())
	}
}

func TestAHolderThatWakesBetweenClaimAndFenceIsOutwaited(t *testing.T) {
	b := startJournalBroker(t)
	w, left, frozen := b.hold(t)
	frozen.Store(true)
	b.fake.ControlKey(kmsg.InitProducerID.Int16(), func(kmsg.Request) (kmsg.Response, error, bool) {
		b.fake.DropControl()
		b.fake.SleepControl(func() {
			frozen.Store(false)
			if err := w.Append(t.Context(), []byte("awake")); err != nil {
				t.Error(err)
			}
			frozen.Store(true)
		})
		return nil, nil, false
	})
	b.takeOver(t, left)
	frozen.Store(false)
	if err := w.Append(t.Context(), nil); !errors.Is(err, journal.ErrBusy) {
		t.Errorf("the fenced holder got %v", err)
	}
}

func TestTheHolderOfADeletedTopicIsOutwaited(t *testing.T) {
	b := startJournalBroker(t)
	_, left, frozen := b.hold(t)
	frozen.Store(true)
	noError(t, b.fake.DeleteTopic("journal"))
	b.takeOver(t, left)
}

func TestAWriterSaysThatItsTopicIsGone(t *testing.T) {
	b := startJournalBroker(t)
	w, left, _ := b.hold(t)
	noError(t, b.fake.DeleteTopic("journal"))
	if err := w.Append(t.Context(), nil); !errors.Is(err, journal.ErrGone) || left() > 0 {
		t.Errorf("Append gave %v, with %v left", err, left())
	}
}

func TestRepeatedResetsLeaveOnlyTheLastEntry(t *testing.T) {
	b := startJournalBroker(t)
	w, _, _ := b.hold(t)
	const resets = 30
	for i := range resets {
		noError(t, w.Reset(t.Context(), []byte(strconv.Itoa(i))))
	}
	starts, err := b.admin.ListStartOffsets(t.Context(), "journal")
	noError(t, err)
	if start := starts["journal"][0].Offset; start < 2*(resets-1) { // each entry is a record and a marker
		t.Errorf("the topic still starts at offset %d", start)
	}
	if got, err := journalTexts(t.Context(), b.journal("journal")); len(got) != 1 || got[0] != strconv.Itoa(resets-1) {
		t.Errorf("it holds %q (%v)", got, err)
	}
}

func TestOfflineBrokersCountTowardsTheReplicationFactor(t *testing.T) {
	b := startJournalBroker(t)
	noError(t, b.fake.RemoveNode(0))
	b.fake.ControlKey(kmsg.DescribeCluster.Int16(), func(req kmsg.Request) (kmsg.Response, error, bool) {
		b.fake.KeepControl()
		resp := req.ResponseKind().(*kmsg.DescribeClusterResponse)
		resp.Brokers = []kmsg.DescribeClusterResponseBroker{{NodeID: 0, IsFenced: true}}
		return resp, nil, true
	})
	asked := make(chan kmsg.CreateTopicsRequestTopic, 1)
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	b.fake.ControlKey(kmsg.CreateTopics.Int16(), func(req kmsg.Request) (kmsg.Response, error, bool) {
		asked <- req.(*kmsg.CreateTopicsRequest).Topics[0]
		cancel()
		return req.ResponseKind(), nil, true
	})
	_, err := b.journal("journal").Lock(ctx)
	if len(asked) == 0 {
		t.Fatalf("nothing was created: %v", err)
	}
	if got := <-asked; len(got.ReplicaAssignment) != 1 || len(got.ReplicaAssignment[0].Replicas) != 3 {
		t.Errorf("it asked for %+v", got)
	}
}
