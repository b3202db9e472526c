package reassign_test

import (
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/kmove/kmove/internal/journal"
	"github.com/kmove/kmove/reassign"
)

// journalBroker is a fake that speaks Kafka's protocol.
type journalBroker struct {
	seeds  kgo.Opt
	client *kgo.Client
	admin  *kadm.Client
}

func startJournalBroker(t *testing.T) journalBroker {
	t.Parallel()
	fake, err := kfake.NewCluster()
	noError(t, err)
	t.Cleanup(fake.Close)
	seeds := kgo.SeedBrokers(fake.ListenAddrs()...)
	client, err := kgo.NewClient(seeds)
	noError(t, err)
	t.Cleanup(client.Close)
	return journalBroker{seeds, client, kadm.NewClient(client)}
}

func (b journalBroker) journal(topic string) reassign.Journal {
	return reassign.WithLease(reassign.TopicJournal(topic, b.seeds), 2*time.Second)
}

func TestTopicJournalKeepsItsOptionalMethods(t *testing.T) {
	j := startJournalBroker(t).journal("journal")
	if _, ok := j.(journal.Preparer); !ok {
		t.Error("it cannot be prepared")
	}
	w, err := j.Lock(t.Context())
	noError(t, err)
	if left := w.(interface{ LeaseLeft() time.Duration }).LeaseLeft(); left <= 0 {
		t.Errorf("a new lease has %v left", left)
	}
	noError(t, w.Close())
}
