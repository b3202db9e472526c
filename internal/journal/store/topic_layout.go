package store

import (
	"errors"
	"fmt"
	"slices"
	"strconv"

	"github.com/twmb/franz-go/pkg/kgo"
)

// Every record of a journal topic has the format's version in the header
// "kmove-journal". An entry is one transaction of records keyed
// "entry/INDEX/CHUNK", the last of them with the header "last". Entry 0 starts
// the list anew. All other records have the key "lease". Compaction therefore
// keeps one lease record, and lets each run overwrite those before it.
const (
	topicVersionHeader = "kmove-journal"
	topicLastHeader    = "last"
	topicEntryKey      = "entry/%d/%d"
	topicLeaseKey      = "lease"
	// topicChunkSize is well under Kafka's default limit for a batch.
	topicChunkSize = 512 << 10

	// A claim to the lease has a random value of its own.
	leaseHeld = "held"
	leaseFree = "free"
)

func topicRecord(key string, value []byte) *kgo.Record {
	return &kgo.Record{
		Key: []byte(key), Value: value,
		Headers: []kgo.RecordHeader{{Key: topicVersionHeader, Value: []byte(strconv.Itoa(layoutVersion))}},
	}
}

func leaseRecord(value string) *kgo.Record { return topicRecord(topicLeaseKey, []byte(value)) }

func entryRecords(index int, entry []byte) []*kgo.Record {
	var records []*kgo.Record
	for chunk := range slices.Chunk(entry, topicChunkSize) {
		records = append(records, topicRecord(fmt.Sprintf(topicEntryKey, index, len(records)), chunk))
	}
	if records == nil {
		records = append(records, topicRecord(fmt.Sprintf(topicEntryKey, index, 0), []byte{})) // nil would be a tombstone
	}
	last := records[len(records)-1]
	last.Headers = append(last.Headers, kgo.RecordHeader{Key: topicLastHeader})
	return records
}

func recordHeader(r *kgo.Record, key string) (string, bool) {
	if i := slices.IndexFunc(r.Headers, func(h kgo.RecordHeader) bool { return h.Key == key }); i >= 0 {
		return string(r.Headers[i].Value), true
	}
	return "", false
}

// topicLog is what the committed records of a journal topic add up to.
type topicLog struct {
	// next is the offset up to which it has been read.
	next    int64
	entries [][]byte
	// partial holds the chunks of an entry whose last has not come yet.
	partial [][]byte
	// gap says that a record is missing. In an old run that is as it should be.
	gap bool
	// held says that the last writer did not give up the lock.
	held bool
}

func (l *topicLog) add(r *kgo.Record) error {
	version, ok := recordHeader(r, topicVersionHeader)
	if !ok {
		return fmt.Errorf("the record at offset %d is not a journal's; name a topic that is used for nothing else", r.Offset)
	}
	if err := checkLayoutVersion(version); err != nil {
		return err
	}
	key := string(r.Key)
	if l.held = key != topicLeaseKey || string(r.Value) != leaseFree; key == topicLeaseKey {
		return nil
	}
	if key == fmt.Sprintf(topicEntryKey, 0, 0) {
		l.entries, l.partial, l.gap = nil, nil, false
	}
	if l.gap = l.gap || key != fmt.Sprintf(topicEntryKey, len(l.entries), len(l.partial)); l.gap {
		return nil
	}
	l.partial = append(l.partial, r.Value)
	if _, last := recordHeader(r, topicLastHeader); last {
		l.entries, l.partial = append(l.entries, slices.Concat(l.partial...)), nil
	}
	return nil
}

// check reports whether the latest run is whole.
func (l *topicLog) check() error {
	if l.gap || len(l.partial) > 0 {
		return errors.New("records of its latest run have been deleted; name a new topic, and clear the throttles that the run left")
	}
	return nil
}
