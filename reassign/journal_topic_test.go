package reassign_test

import (
	"slices"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"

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

func TestTopicJournalShowsItsLeaseAndItsTopics(t *testing.T) {
	j := startJournalBroker(t).journal("journal")
	if got := j.(interface{ Topics() []string }).Topics(); !slices.Equal(got, []string{"journal", "__transaction_state"}) {
		t.Errorf("its topics are %q", got)
	}
	w, err := j.Lock(t.Context())
	noError(t, err)
	if left := w.(interface{ LeaseLeft() time.Duration }).LeaseLeft(); left <= 0 {
		t.Errorf("a new lease has %v left", left)
	}
	noError(t, w.Close())
}
