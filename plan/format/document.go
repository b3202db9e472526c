package format

import (
	"cmp"
	"fmt"
	"reflect"
	"slices"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/kmove/kmove/plan"
)

// kafkaVersion is the one version of Kafka's reassignment JSON.
const kafkaVersion = 1

// newestVersion is the highest value of the key "kmove".
const newestVersion = 2

// ownVersion returns the version of a snapshot or plan. A reader of version 1
// passes over the keys that it does not know. That is harmless for loads and
// warnings, but not for demands: rules, and changes that replace a move in
// flight. A file with demands has version 2, which such a reader refuses.
func ownVersion(hasDemands bool) plan.Optional[int32] {
	if hasDemands {
		return plan.Known[int32](2)
	}
	return plan.Known[int32](1)
}

// document is one JSON document of any kind. Its keys tell which.
type document struct {
	head
	entries entries
	// topics is left undecoded, since its form depends on the kind.
	topics []value

	at position
	// has says of each key whether it has a value other than null.
	has map[string]bool
	// wrong is the first mistake outside the entries. It is held back because
	// the document may turn out to be a log line.
	wrong *mistake
	// wrongTopics is a mistake only if "topics" is what the document is about.
	wrongTopics *mistake
}

// kind is empty if the document is of no known kind.
func (d *document) kind() Kind {
	switch listed := d.has["partitions"]; {
	case !listed && d.has["topics"] && (d.has["originating_broker"] || d.has["controllerid"] || slices.ContainsFunc(d.topics, isKcatTopic)):
		return KindKcat
	case !listed && d.has["topics"]:
		return KindTopics
	case !listed && slices.ContainsFunc(d.Brokers, func(b brokerJSON) bool { return b.Reporter.Known }):
		return KindLogDirs
	case !listed:
		return ""
	case d.has["cost"] || len(d.entries.changes) > 0 || !d.plan().Empty():
		return KindPlan
	case d.has["brokers"]:
		return KindSnapshot
	}
	return KindReassignment
}

// document reads the JSON document that comes next.
func (p *parser) document() {
	d := &document{at: p.at, has: map[string]bool{}}
	var subject string
	if p.announced != nil {
		subject = p.announced.subject
	}
	if p.begin(); isPath(subject) {
		p.zooKeeperNode(subject)
		p.announced = nil
		return
	}
	p.each(func() { p.member(d) })
	kind := d.kind()
	if d.has["kmove_rules"] {
		p.fail(d.at, fmt.Errorf("%w: this is a rules file, which describes no cluster and no plan", ErrWrongKind))
	}
	if kind == "" && !d.has["version"] && !d.has["kmove"] && !d.has["isr"] {
		p.stray = cmp.Or(p.stray, &d.at) // a log line in JSON
		return
	}
	if kind == KindTopics || kind == KindKcat {
		d.wrong = cmp.Or(d.wrong, d.wrongTopics)
	}
	if p.announced = nil; p.report(d.wrong) {
		return
	}
	switch {
	case kind == "" && d.has["isr"]:
		p.fault(d.at, errUnnamedNode)
	case d.Version.Or(kafkaVersion) != kafkaVersion:
		p.fault(d.at, fmt.Errorf(`%w: the document has "version": %d, and Kafka's format has only %d`, ErrVersion, d.Version.Value, kafkaVersion))
	case kind == "" || !d.has["partitions"] && (subject == currentHeading || subject == proposedHeading):
		p.fault(d.at, ErrNoPartitions)
	case kind == KindTopics:
		p.topicsToMove(d)
	case kind == KindLogDirs:
		p.logDirs(d)
	case slices.ContainsFunc(d.Brokers, func(b brokerJSON) bool { return !b.ID.Known }):
		p.fault(d.at, invalid(`one of the "brokers" has no "id"`))
	case kind == KindKcat:
		p.kcat(d)
	default:
		p.keep(d, subject)
	}
}

// documentKeys are those that mean something. Any other, such as "_comment", may come twice.
var documentKeys = append(keysOf(reflect.TypeFor[head]()), "partitions", "topics")

// member reads a top-level key and its value.
func (p *parser) member(d *document) {
	quoted := p.value()
	unquoted, _ := jsontext.AppendUnquote(nil, quoted.text)
	key := string(unquoted)
	if _, again := d.has[key]; again && slices.Contains(documentKeys, key) {
		d.wrong = cmp.Or(d.wrong, &mistake{quoted.at, repeatedKey(key)})
	}
	kind := p.next()
	d.has[key] = kind != 'n'
	switch {
	case key == "partitions" && kind == '{':
		p.fail(p.at, errUnnamedNode)
	case key == "partitions" && kind == '[':
		var e entry
		p.each(func() { p.readEntry(d, &e) })
	case key == "brokers" && kind == '[':
		p.each(func() { p.readBroker(d) })
	case key == "topics" && kind == '[':
		p.each(func() {
			v := p.value()
			d.topics = append(d.topics, value{v.text.Clone(), v.at})
		})
	case key == "topics":
		d.wrongTopics = decodeMember(key, p.value(), new(topicsKey), reading)
	case key == "partitions":
		d.wrong = cmp.Or(d.wrong, decodeMember(key, p.value(), new(partitionsKey), reading))
	case key == "rules":
		// A rule that is passed over would be broken, so an unknown key is an error.
		d.wrong = cmp.Or(d.wrong, decodeMember(key, p.value(), &d.head, readingRules))
	default:
		v := p.value()
		d.wrong = cmp.Or(d.wrong, decodeMember(key, v, &d.head, reading))
		if err := checkVersion("kmove", d.OwnVersion, newestVersion); err != nil && !p.stopped {
			p.faults = nil // the other keys of a newer version may mean anything
			p.fail(v.at, err)
		}
	}
}

// topicsKey and partitionsKey accept a list or null, and so name anything else.
type (
	topicsKey struct {
		Topics []jsontext.Value `json:"topics"`
	}
	partitionsKey struct {
		Partitions []jsontext.Value `json:"partitions"`
	}
)

// decodeMember decodes v into the field of a struct that has the key, if there is one.
func decodeMember[T any](key string, v value, out *T, options json.Options) *mistake {
	opening, _ := jsontext.AppendQuote([]byte("{"), key)
	opening = append(opening, ':')
	v.at.column -= len(opening)
	return decode(value{slices.Concat(opening, v.text, []byte("}")), v.at}, out, options)
}

func (p *parser) readEntry(d *document, e *entry) {
	v := p.entry()
	*e = entry{}
	m := decode(v, e, reading)
	if m == nil {
		d.entries.add(p.input, v.at, e)
		return
	}
	// Decoding stopped at the mistake, and the name may come after it.
	_ = decode(v, &e.entryName, json.JoinOptions(reading, jsontext.AllowDuplicateNames(true)))
	p.fault(m.at, e.place(m.err))
}

func (p *parser) readBroker(d *document) {
	if len(d.Brokers) == maxBrokers {
		p.fail(p.at, tooLarge(maxBrokers, "brokers"))
	}
	var b brokerJSON
	if m := decode(p.value(), &b, reading); m != nil && d.wrong == nil {
		d.wrong = &mistake{m.at, fmt.Errorf("brokers[%d]: %w", len(d.Brokers), m.err)}
	}
	d.Brokers = append(d.Brokers, b)
}

// checkBrokers enforces the limits on brokers and their log dirs.
func checkBrokers(brokers []plan.Broker) error {
	if len(brokers) > maxBrokers {
		return tooLarge(maxBrokers, "brokers")
	}
	if slices.ContainsFunc(brokers, func(b plan.Broker) bool { return len(b.LogDirs) > maxWidth }) {
		return tooLarge(maxWidth, "log dirs of one broker")
	}
	return nil
}

func (p *parser) topicsToMove(d *document) {
	if p.file.topics != nil {
		p.fail(d.at, fmt.Errorf("%w: this is the file's second list of topics; keep one", ErrConflict))
	}
	p.found(KindTopics)
	p.file.topics = make([]string, len(d.topics))
	seen := make(map[string]bool, len(d.topics))
	for i, v := range d.topics {
		var t struct {
			Name string `json:"topic"`
		}
		switch {
		case p.report(decode(v, &t, reading)):
		case t.Name == "":
			p.fault(v.at, errNoTopic)
		case seen[t.Name]:
			p.fault(v.at, &plan.TopicError{Topic: t.Name, Err: fmt.Errorf("%w; keep one entry", ErrDuplicateTopic)})
		}
		p.file.topics[i], seen[t.Name] = t.Name, true
	}
}

// fill makes f the file that d is, having no heading.
func (d *document) fill(f *File) {
	if f.kind = d.kind(); f.kind == KindPlan {
		f.plan = d.plan()
		f.plan.Changes = slices.Clip(d.entries.changes)
		f.target, f.hasTarget = d.takePartitions(), true
		if len(f.target) > 0 || f.plan.Cost() != orZero(d.Cost) {
			f.plan.Bound = plan.Cost{} // it was proven for what the plan did before an edit
		}
		return
	}
	f.state, f.named, f.hasState = d.cluster(), d.entries.brokers, true
	f.state.Partitions = d.takePartitions()
}

func (d *document) takePartitions() []plan.Partition {
	partitions := slices.Clip(d.entries.partitions)
	if !d.OwnVersion.Known {
		// Kafka's tool spells out "any" where it has nothing to say.
		for i := range partitions {
			if p := &partitions[i]; !slices.ContainsFunc(p.Dirs, func(dir string) bool { return dir != "" }) {
				p.Dirs = nil
			}
		}
	}
	return partitions
}
