package store_test

import (
	"context"
	"errors"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/kmove/kmove/internal/journal"
	"github.com/kmove/kmove/internal/journal/store"
	"github.com/kmove/kmove/reassign"
	"github.com/kmove/kmove/reassign/reassigntest"
)

const lease = 2 * time.Second

// public makes a store a [reassign.Journal].
type public struct{ journal.Store }

func (p public) Lock(ctx context.Context) (reassign.JournalWriter, error) { return p.Store.Lock(ctx) }

func noError(t *testing.T, errs ...error) {
	t.Helper()
	if err := errors.Join(errs...); err != nil {
		t.Fatal(err)
	}
}

func appendToJournal(ctx context.Context, j reassign.Journal, entry string) error {
	w, err := j.Lock(ctx)
	if err != nil {
		return err
	}
	return errors.Join(w.Append(ctx, []byte(entry)), w.Close())
}

func journalTexts(ctx context.Context, j reassign.Journal) (texts []string, err error) {
	entries, err := j.Read(ctx)
	for _, e := range entries {
		texts = append(texts, string(e))
	}
	return texts, err
}

// journalBroker is a fake that speaks Kafka's protocol. The same journal runs
// against real brokers in internal/e2e.
type journalBroker struct {
	fake   *kfake.Cluster
	seeds  kgo.Opt
	client *kgo.Client
	admin  *kadm.Client
}

func startJournalBroker(t *testing.T) journalBroker {
	t.Parallel()
	fake, err := kfake.NewCluster(kfake.NumBrokers(3))
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(fake.Close)
	b := journalBroker{fake: fake, seeds: kgo.SeedBrokers(fake.ListenAddrs()...)}
	if b.client, err = kgo.NewClient(b.seeds, kgo.MetadataMinAge(10*time.Millisecond)); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(b.client.Close)
	b.admin = kadm.NewClient(b.client)
	return b
}

func (b journalBroker) journal(topic string, opts ...kgo.Opt) reassign.Journal {
	j := store.NewTopic(topic, append(opts, b.seeds)...)
	j.Lease = lease
	return public{j}
}

func (b journalBroker) end(t *testing.T, topic string) int64 {
	ends, err := b.admin.ListEndOffsets(t.Context(), topic)
	if err != nil {
		t.Fatal(err)
	}
	return ends[topic][0].Offset
}

func TestTopicJournalConforms(t *testing.T) {
	reassigntest.TestJournal(t, func(t *testing.T) reassign.Journal { return startJournalBroker(t).journal("journal") })
}

func TestTopicJournalIsTakenOverFromADeadRunner(t *testing.T) {
	b := startJournalBroker(t)
	j := b.journal("journal")
	dead, err := j.Lock(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	if err := dead.Append(t.Context(), []byte("plan")); err != nil {
		t.Fatal(err)
	}
	store.Abandon(dead)
	// It died in the middle of a Reset.
	producer, err := kgo.NewClient(b.seeds, kgo.TransactionalID("kmove-journal"))
	noError(t, err, producer.BeginTransaction(), producer.ProduceSync(t.Context(), &kgo.Record{
		Topic: "journal", Key: []byte("entry/0/0"), Value: []byte("half a"), Headers: []kgo.RecordHeader{{Key: "kmove-journal", Value: []byte("1")}},
	}).FirstErr())
	producer.Close()
	if got, err := journalTexts(t.Context(), j); !slices.Equal(got, []string{"plan"}) {
		t.Errorf("with a write left open it holds %q (%v)", got, err)
	}
	if err := appendToJournal(t.Context(), j, "step"); err != nil {
		t.Fatal(err)
	}
	if got, err := journalTexts(t.Context(), j); !slices.Equal(got, []string{"plan", "step"}) {
		t.Errorf("it holds %q (%v)", got, err)
	}
}

func TestTopicJournalPassesOverWhatCompactionLeavesOfAnOldRun(t *testing.T) {
	b := startJournalBroker(t)
	noError(t, b.fake.CreateTopic("journal", 1, map[string]string{"cleanup.policy": "compact"}))
	b.fake.ControlKey(kmsg.DeleteRecords.Int16(), func(req kmsg.Request) (kmsg.Response, error, bool) {
		b.fake.KeepControl()
		return req.ResponseKind(), nil, true
	})
	j := b.journal("journal")
	w, err := j.Lock(t.Context())
	noError(t, err)
	noError(t, w.Reset(t.Context(), make([]byte, 1<<20)), w.Append(t.Context(), []byte("a")), w.Append(t.Context(), []byte("b")))
	noError(t, w.Reset(t.Context(), []byte("plan")), w.Append(t.Context(), []byte("step")), w.Close())
	b.fake.Compact()
	noError(t, appendToJournal(t.Context(), j, "more"))
	if got, err := journalTexts(t.Context(), j); !slices.Equal(got, []string{"plan", "step", "more"}) {
		t.Errorf("it holds %.20q (%v)", got, err)
	}
}

func TestReadingATopicJournalCreatesNothing(t *testing.T) {
	b := startJournalBroker(t)
	if got, err := b.journal("journal").Read(t.Context()); got != nil || err != nil {
		t.Errorf("Read = %q, %v", got, err)
	}
	if topics, err := b.admin.ListTopics(t.Context()); len(topics) > 0 || err != nil {
		t.Errorf("the topics are %v (%v)", topics.Names(), err)
	}
}

func TestTopicJournalRefusesOtherTopicsUntouched(t *testing.T) {
	b := startJournalBroker(t)
	compact := map[string]*string{"cleanup.policy": new("compact")}
	version := func(v string) []kgo.RecordHeader { return []kgo.RecordHeader{{Key: "kmove-journal", Value: []byte(v)}} }
	for _, c := range []struct {
		topic      string
		partitions int32
		configs    map[string]*string
		record     *kgo.Record
		want       string
	}{
		{"wide", 2, compact, nil, "has 2 partitions"},
		{"expiring", 1, map[string]*string{"retention.ms": new("1000000")}, nil, "records expire"},
		{"foreign", 1, compact, &kgo.Record{Key: []byte("order")}, "not a journal's"},
		{"newer", 1, compact, &kgo.Record{Key: []byte("lease"), Headers: version("2")}, "newer release"},
		{"beheaded", 1, compact, &kgo.Record{Key: []byte("entry/1/0"), Value: []byte("step"), Headers: version("1")}, "have been deleted"},
	} {
		if _, err := b.admin.CreateTopic(t.Context(), c.partitions, 1, c.configs, c.topic); err != nil {
			t.Fatal(err)
		}
		if c.record != nil {
			c.record.Topic = c.topic
			if err := b.client.ProduceSync(t.Context(), c.record).FirstErr(); err != nil {
				t.Fatal(err)
			}
		}
		before := b.end(t, c.topic)
		_, err := b.journal(c.topic).Lock(t.Context())
		if !errors.Is(err, journal.ErrBad) || !strings.Contains(err.Error(), c.want) || !strings.Contains(err.Error(), c.topic) {
			t.Errorf("%s: Lock gave %v, want ErrBad and %q", c.topic, err, c.want)
		}
		if after := b.end(t, c.topic); after != before {
			t.Errorf("%s: %d records were written", c.topic, after-before)
		}
	}
}
