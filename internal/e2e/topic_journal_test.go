package e2e

import (
	"context"
	"crypto/rand"
	"errors"
	"net"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/kmove/kmove/internal/admin"
	"github.com/kmove/kmove/internal/kafkatest"
	"github.com/kmove/kmove/plan"
	"github.com/kmove/kmove/reassign"
)

// cable is a runner's network, which a test can cut and mend.
type cable struct {
	mu    sync.Mutex
	isCut bool
	conns []net.Conn
}

func (c *cable) dial(ctx context.Context, network, addr string) (net.Conn, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.isCut {
		return nil, &net.OpError{Op: "dial", Net: network, Err: errors.New("the cable is cut")}
	}
	conn, err := new(net.Dialer).DialContext(ctx, network, addr)
	if err == nil {
		c.conns = append(c.conns, conn)
	}
	return conn, err
}

func (c *cable) set(cut bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.isCut = cut
	for _, conn := range c.conns {
		_ = conn.Close() // many are closed already
	}
	c.conns = nil
}

// One story, since killing a broker and waiting out a lease are slow.
func TestTopicJournalThroughAMoveAKillAndATakeover(t *testing.T) {
	k := kafkatest.Shared(t)
	ctx, topic, seeds := t.Context(), "journal-"+rand.Text(), kgo.SeedBrokers(k.Cluster.Addrs()...)
	var link cable
	journal := reassign.TopicJournal(topic, seeds)
	var want []string
	write := func(w reassign.JournalWriter, entry string) {
		t.Helper()
		kafkatest.Must(t, w.Append(ctx, []byte(entry)))
		want = append(want, entry)
		got, err := journal.Read(ctx)
		if err != nil || !slices.EqualFunc(got, want, func(g []byte, w string) bool { return string(g) == w }) {
			t.Fatalf("it holds %.20q (%v), want %.20q", got, err, want)
		}
	}

	first, err := reassign.TopicJournal(topic, seeds, kgo.Dialer(link.dial)).Lock(ctx)
	kafkatest.Must(t, err)
	defer func() { _ = first.Close() }()
	write(first, "an old run")
	large := make([]byte, 5<<20)
	_, _ = rand.Read(large) // never fails
	kafkatest.Must(t, first.Reset(ctx, large))
	want = []string{string(large)}
	write(first, "")
	if starts, err := k.Admin.ListStartOffsets(ctx, topic); err != nil || starts[topic][0].Offset <= 0 {
		t.Errorf("the old run was not deleted: %v (%v)", starts, err)
	}
	if _, err := journal.Lock(ctx); !errors.Is(err, reassign.ErrBusy) {
		t.Fatalf("a second runner got %v", err)
	}

	// Its partition moves away from its leader, and then its leader dies, which is
	// also the coordinator of its transactions.
	old := k.Partitions(topic)[0]
	target := slices.DeleteFunc(k.Cluster.Brokers(), func(b int32) bool { return b == old.Leader })
	kafkatest.Must(t, k.Reassign(topic, 0, target...))
	write(first, "while it moves")
	k.AwaitReplicas(topic, [][]int32{target})
	write(first, "after it moved")
	victim := k.Admin.FindTxnCoordinators(ctx, "kmove-"+topic)["kmove-"+topic].NodeID
	target = append([]int32{victim}, slices.DeleteFunc(target, func(b int32) bool { return b == victim })[:2]...)
	kafkatest.Must(t, k.Reassign(topic, 0, target...))
	k.AwaitReplicas(topic, [][]int32{target})
	kafka := reassign.Kafka(k.Client())
	kafkatest.Must(t, kafka.Driver().Elect(ctx, admin.Preferred, []plan.PartitionID{{Topic: topic}})[0])
	_, err = reassign.Snapshot(ctx, kafka)
	kafkatest.Must(t, err)
	k.Cluster.Kill(victim)

	// The others still take it for alive.
	began := time.Now()
	c, err := reassign.Snapshot(ctx, kafka)
	kafkatest.Must(t, err)
	b, _ := c.Broker(victim)
	if p, _ := c.Partition(topic, 0); b.LogDirs != nil || p.Size.Value < 5*plan.MiB || time.Since(began) > 15*time.Second {
		t.Errorf("after %v, the snapshot has the killed broker as %+v and its partition as %+v", time.Since(began), b, p)
	}
	if audit, err := reassign.AuditThrottles(ctx, kafka); err != nil || !slices.Equal(audit.Unasked, []int32{victim}) {
		t.Errorf("the audit gives %+v (%v), want broker %d unasked", audit, err, victim)
	}
	write(first, "after its leader died")
	t.Logf("it wrote again %v after the kill", time.Since(began))

	// The runner loses its network, another takes over, and the first comes back.
	link.set(true)
	began = time.Now()
	second, err := journal.Lock(ctx)
	kafkatest.Must(t, err)
	t.Logf("the takeover took %v", time.Since(began))
	if left := first.(interface{ LeaseLeft() time.Duration }).LeaseLeft(); left > 0 {
		t.Errorf("the runner that lost the lock thinks that it has %v left", left)
	}
	link.set(false)
	if err := first.Append(ctx, []byte("too late")); !errors.Is(err, reassign.ErrBusy) {
		t.Errorf("the runner that lost the lock got %v", err)
	}
	write(second, "after the takeover")
	kafkatest.Must(t, second.Close())

	began = time.Now()
	third, err := journal.Lock(ctx)
	kafkatest.Must(t, err)
	if took := time.Since(began); took >= 10*time.Second {
		t.Errorf("after a clean close, Lock waited out the lease: %v", took)
	}
	write(third, "after a clean close")
	kafkatest.Must(t, third.Close())
}
