package format

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/kmove/kmove/plan"
)

// kafkaVersion is the one version of Kafka's reassignment JSON.
const kafkaVersion = 1

// The versions of a snapshot or plan. A reader passes over keys that it does not
// know, so a file gets the lowest version whose readers do no harm with it.
const (
	firstVersion = 1
	// secondVersion has rules, or changes that replace a move in flight.
	secondVersion = 2
)

// document is one JSON document of any kind. Its keys tell which.
type document struct {
	version    plan.Optional[int32]
	ownVersion int32
	cluster    plan.Cluster
	brokers    []brokerEntry
	plan       plan.Plan
	cost       plan.Cost
	entries    entries

	at position
	// given has a bit for each of documentFields that the document has.
	given  uint64
	topics []topicEntry
	// wrongTopics is a fault only if "topics" is what the document is about.
	wrongTopics *wrongValue
}

type topicEntry struct {
	name string
	at   position
}

var topicEntryJSON = record(field[topicEntry]{name: "topic", required: true, codec: codec[topicEntry]{
	read: func(s *scanner, t *topicEntry) {
		t.at = s.here()
		if t.name = s.text(); t.name == "" {
			s.reject(t.at, invalid("the topic name is empty"))
		}
	},
}})

var documentFields = slices.Concat(headFields, snapshotFields, planFields, []field[document]{
	key("brokers", list(record(slices.Concat(brokerFields, logDirsFields)...), maxBrokers, "brokers"), func(d *document) *[]brokerEntry { return &d.brokers }),
	{name: "partitions", codec: codec[document]{read: readEntries}},
	{name: "topics", codec: codec[document]{read: func(s *scanner, d *document) {
		earlier := s.wrong
		s.wrong = nil
		list(topicEntryJSON, maxPartitions, "topics").read(s, &d.topics)
		d.wrongTopics, s.wrong = s.wrong, earlier
	}}},
	{name: "isr", codec: codec[document]{read: func(s *scanner, _ *document) { s.skip() }}},
})

func (d *document) has(name string) bool {
	return d.given&(1<<slices.IndexFunc(documentFields, func(f field[document]) bool { return f.name == name })) != 0
}

// kind is empty if the document is of no known kind.
func (d *document) kind() Kind {
	switch {
	case !d.has("partitions") && d.has("topics"):
		return KindTopics
	case !d.has("partitions") && slices.ContainsFunc(d.brokers, func(b brokerEntry) bool { return b.reporter.Known }):
		return KindLogDirs
	case !d.has("partitions"):
		return ""
	case d.has("cost") || d.entries.changes.len > 0 || !d.plan.Empty():
		return KindPlan
	case d.has("brokers"):
		return KindSnapshot
	}
	return KindReassignment
}

// document reads the JSON document that comes next.
func (p *parser) document() {
	d := &document{at: p.here()}
	var subject string
	if p.announced != nil {
		subject = p.announced.subject
	}
	if p.zooKeeperNode(d.at, subject) {
		p.announced = nil
		return
	}
	d.given = readFields(p.scanner, documentFields, false, d)
	kind := d.kind()
	if kind == "" && !d.has("version") && !d.has("kmove") && !d.has("isr") {
		p.wrong, p.stray = nil, cmp.Or(p.stray, &d.at) // a log line in JSON
		return
	}
	if kind == KindTopics {
		p.wrong = cmp.Or(p.wrong, d.wrongTopics)
	}
	if p.announced = nil; p.blame(func(err error) error { return err }) {
		return
	}
	switch {
	case kind == "" && d.has("isr"):
		p.fault(d.at, errUnnamedNode)
	case d.version.Or(kafkaVersion) != kafkaVersion:
		p.fault(d.at, fmt.Errorf(`%w: the document has "version": %d, and Kafka's format has only %d`, ErrVersion, d.version.Value, kafkaVersion))
	case kind == "" || !d.has("partitions") && (subject == currentHeading || subject == proposedHeading):
		p.fault(d.at, ErrNoPartitions)
	case kind == KindTopics:
		p.topicsToMove(d)
	case kind == KindLogDirs:
		p.logDirs(d)
	case slices.ContainsFunc(d.brokers, func(b brokerEntry) bool { return !b.id.Known }):
		p.fault(d.at, invalid(`one of the "brokers" has no "id"`))
	default:
		p.keep(d, subject)
	}
}

func (p *parser) topicsToMove(d *document) {
	if p.file.topics != nil {
		p.fail(d.at, fmt.Errorf("%w: this is the file's second list of topics; keep one", ErrConflict))
	}
	p.found(KindTopics)
	p.file.topics = make([]string, len(d.topics))
	seen := make(map[string]bool, len(d.topics))
	for i, t := range d.topics {
		if seen[t.name] {
			p.fault(t.at, &plan.TopicError{Topic: t.name, Err: fmt.Errorf("%w; keep one entry", ErrDuplicateTopic)})
		}
		p.file.topics[i], seen[t.name] = t.name, true
	}
}

// fill makes f the file that d is, having no heading.
func (d *document) fill(f *File) {
	if f.kind = d.kind(); f.kind == KindPlan {
		f.plan = d.plan
		f.plan.Rules = d.cluster.Rules
		f.plan.ClusterID, f.plan.Changes = d.cluster.ID, d.entries.changes.take()
		f.target, f.hasTarget = d.takePartitions(), true
		if len(f.target) > 0 || f.plan.Cost() != d.cost {
			f.plan.Bound = plan.Cost{} // it was proven for what the plan did before an edit
		}
		return
	}
	f.state, f.named, f.hasState = d.cluster, d.entries.brokers, true
	f.state.Partitions = d.takePartitions()
	for _, b := range d.brokers {
		b.ID = b.id.Value
		f.state.Brokers = append(f.state.Brokers, b.Broker)
	}
}

func (d *document) takePartitions() []plan.Partition {
	partitions := d.entries.partitions.take()
	if d.ownVersion == 0 {
		// Kafka's tool spells out "any" where it has nothing to say.
		for i := range partitions {
			if p := &partitions[i]; !slices.ContainsFunc(p.Dirs, func(dir string) bool { return dir != "" }) {
				p.Dirs = nil
			}
		}
	}
	return partitions
}

func readEntries(s *scanner, d *document) {
	if s.peek() == '{' {
		s.fail(s.here(), errUnnamedNode)
	}
	var e entry
	s.array(func() {
		s.peek()
		at, earlier := s.here(), s.wrong
		e, s.wrong = entry{Partition: plan.Partition{Partition: -1}}, nil
		if entryJSON.read(s, &e); !s.blame(e.place) {
			d.entries.add(s, at, &e)
		}
		s.wrong = earlier
	})
}

// place names as much of the entry in err as is known.
func (e *entry) place(err error) error {
	switch {
	case e.Topic == "":
		return err
	case e.Partition.Partition < 0:
		return &plan.TopicError{Topic: e.Topic, Err: err}
	}
	return &plan.PartitionError{Partition: e.ID(), Err: err}
}
