package reassign

import (
	"context"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/kmove/kmove/internal/journal/store"
)

// FileJournal returns the journal in a file, which is created when first
// locked; its directory must exist. The lock is held on a second file beside
// it, named path + ".lock", and dies with the process.
//
// Every entry is checksummed and synced to disk. A last entry that a crash left
// half written is passed over, and dropped by the next writer. A file that is
// damaged in any other way, is no journal, or comes from a newer release fails
// with [ErrBadJournal] and stays as it is.
func FileJournal(path string) Journal { return fileJournal{store.File(path)} }

type fileJournal struct{ store.File }

func (j fileJournal) Lock(ctx context.Context) (JournalWriter, error) { return j.File.Lock(ctx) }

// TopicJournal returns the journal in a Kafka topic, for services that have no
// disk. The topic may be in the cluster that is being changed. The journal makes
// its own clients from opts, which should say only how to connect: seed
// brokers, TLS and SASL.
//
// The first Lock creates the topic, with one partition and three replicas, or
// one for each broker of a smaller cluster, whether or not it is up.
// One that you create yourself must have one partition and let
// nothing expire; cleanup.policy=compact does that. A topic that holds anything
// else, or comes from a newer release, fails with [ErrBadJournal] and stays as it is.
//
// The holder of the lock writes a heartbeat every two seconds. Lock fails with
// [ErrBusy] when it sees one, and takes over after ten seconds without, or at
// once if the holder closed its writer. Taking over fences the holder's
// transactional producer, so a holder that was only stalled can write no more.
// The writer has the method LeaseLeft that [JournalWriter] describes. It can hold
// the lock for any length of time, but ends if it cannot write for five minutes.
//
// It needs the ACLs Read, Write and DescribeConfigs on the topic, Create to
// create it, and Write on the transactional id "kmove-" + topic. With Delete on
// the topic, a new run removes the last at once; without, compaction keeps the
// remains of old runs to about the size of the largest.
func TopicJournal(topic string, opts ...kgo.Opt) Journal {
	return topicJournal{store.NewTopic(topic, opts...)}
}

type topicJournal struct{ *store.Topic }

func (j topicJournal) Lock(ctx context.Context) (JournalWriter, error) { return j.Topic.Lock(ctx) }
