package format

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strings"

	"github.com/kmove/kmove/plan"
)

// ReadCluster reads a snapshot, or any other one file that [Merge] takes.
func ReadCluster(r io.Reader) (plan.Cluster, error) {
	f, err := Read(r)
	if err != nil {
		return plan.Cluster{}, err
	}
	return Merge(f)
}

// ReadPlan reads a file for its [File.Plan].
func ReadPlan(r io.Reader) (plan.Plan, error) {
	f, err := Read(r)
	if err != nil {
		return plan.Plan{}, err
	}
	return f.Plan()
}

// Read reads r to its end as a file of any [Kind], which it tells from the
// content. Prompts and log lines around the data are passed over. Each error is
// an [Error], or several joined.
func Read(r io.Reader) (*File, error) {
	in := openInput(r, maxFile)
	f := &File{name: in.name}
	p := parser{stream: stream{input: in}, file: f}
	for c := p.peek(); c != eof; c = p.peek() {
		if c == '{' {
			p.document()
		} else {
			p.textLine()
		}
	}
	if len(p.faults) == 0 {
		p.finish()
	}
	if len(p.faults) > 0 {
		return nil, errors.Join(p.faults...)
	}
	return f, nil
}

// parser reads a file as lines of text, among which JSON documents stand.
type parser struct {
	stream
	file *File

	// announced is the line of text that says what the next document is.
	announced *announcement
	// bare, current and proposed are the reassignment documents, by the heading
	// that they came under.
	bare, current, proposed *document
	// stray is the first document of no known kind.
	stray *position

	// listing holds the partitions from kafka-topics, kcat and ZooKeeper.
	listing entries
	table   describeTable
}

type announcement struct {
	at position
	// subject is a heading or a ZooKeeper path.
	subject string
}

// The lines that Kafka's tools print around their JSON.
const (
	currentHeading  = "Current partition replica assignment"
	proposedHeading = "Proposed partition reassignment configuration"
	rollbackFooter  = "Save this to use as the --reassignment-json-file option during rollback"
	logDirsHeading  = "Received log directory information from brokers"
)

var (
	headings = regexp.MustCompile(strings.ReplaceAll(currentHeading+"|"+proposedHeading, " ", "[ "+noBreakSpace+"]+"))
	colours  = regexp.MustCompile("\x1b\\[[0-9;?]*[a-zA-Z]")
	dataKeys = regexp.MustCompile(`\\?["“”'](partitions|replicas|topics|logDirs)\\?["“”'] *:`)
)

func (p *parser) found(kind Kind) {
	if p.file.kind == "" || p.file.kind == KindTopics {
		p.file.kind = kind
	}
}

// announce notes what the next document must be.
func (p *parser) announce(at position, subject string) {
	// The same path again is a command that was retried.
	if a := p.announced; a != nil && (a.subject != subject || !isPath(subject)) {
		p.unanswered()
	}
	p.announced = &announcement{at, subject}
}

func (p *parser) unanswered() {
	if a := p.announced; a != nil && a.subject != otherNode {
		p.fail(a.at, invalid("no JSON document follows %s; the output is cut short, or the command failed", excerpt(a.subject)))
	}
}

// findHeading returns the heading in line and where it ends, or zero.
func findHeading(line []byte) (heading string, end int) {
	if !bytes.Contains(line, []byte("Current")) && !bytes.Contains(line, []byte("Proposed")) {
		return "", 0
	}
	at := headings.FindIndex(line)
	switch {
	case at == nil || dataKeys.Match(line[:at[0]]):
		return "", 0
	case line[at[0]] == currentHeading[0]:
		return currentHeading, at[1]
	}
	return proposedHeading, at[1]
}

func (p *parser) textLine() {
	at, line := p.at, p.restOfLine()
	if heading, end := findHeading(line); end > 0 {
		// The document may share the line, if line breaks were lost in pasting.
		p.consume(end)
		p.announce(at, heading)
		return
	}
	if bytes.Contains(line, []byte(noBreakSpace)) {
		line = bytes.ReplaceAll(line, []byte(noBreakSpace), []byte(" "))
	}
	if line, _, _ = bytes.Cut(line, []byte(" //")); bytes.IndexByte(line, '\x1b') >= 0 {
		line = colours.ReplaceAll(line, nil)
	}
	switch {
	case len(line) == 0, p.zooKeeperLine(at, line), line[0] == '#':
	case bytes.Contains(line, []byte(logDirsHeading)) && !dataKeys.Match(line):
		p.announce(at, logDirsHeading)
	case bytes.Contains(line, []byte(rollbackFooter)):
		p.file.rollback = true
	case bytes.HasPrefix(line, []byte("\x1f\x8b")):
		p.fail(at, invalid("the file is compressed with gzip; unpack it first"))
	case bytes.IndexByte(line, 0) >= 0:
		p.fail(at, invalid(notText))
	case bytes.HasPrefix(line, []byte("/*")):
		p.fail(at, invalid("only // starts a comment"))
	case bytes.HasPrefix(line, []byte("[{")), string(bytes.TrimSpace(line)) == "[":
		p.fail(at, invalid(`the document is a list; wrap it as {"version":1,"partitions":[...]}`))
	case p.describeLine(at, line):
	case bytes.IndexByte([]byte(`"}],:`), line[0]) >= 0 && len(bytes.Trim(line, ": \t")) > 0, dataKeys.Match(line):
		p.fail(at, invalid("%s looks like JSON outside a document; check the braces, and start each document on a line of its own", excerpt(line)))
	}
	p.skipLine()
}

// finish checks the file as a whole, and sorts what was read into p.file.
func (p *parser) finish() {
	p.unanswered()
	p.checkCounts()
	f := p.file
	switch {
	case p.bare != nil:
		p.bare.fill(f)
	case p.current != nil || p.proposed != nil:
		f.kind = KindToolOutput
		if p.current != nil {
			f.state.Partitions, f.named = p.current.takePartitions(), p.current.entries.brokers
		}
		if p.proposed != nil {
			f.target = p.proposed.takePartitions()
		}
		f.hasState, f.hasTarget = p.current != nil, p.proposed != nil
	case f.kind == "" && p.stray != nil:
		p.fail(*p.stray, ErrNoPartitions)
	case f.kind == "":
		p.fail(position{}, invalid("the file holds no reassignment or topics-to-move JSON, and no output of kafka-topics, kafka-log-dirs, kcat -L -J or ZooKeeper"))
	case f.kind != KindTopics:
		f.state.Partitions, f.named, f.hasState = slices.Clip(p.listing.partitions), p.listing.brokers, true
	}
	d := cmp.Or(p.bare, p.current, p.proposed)
	if d != nil && len(p.listing.partitions)+len(f.logDirs)+len(f.leaders)+len(f.registered) > 0 {
		p.fail(d.at, invalid("this document shares the file with the output of another tool, so it is unclear what is wanted; give each a file of its own"))
	}
	if err := cmp.Or(checkBrokers(f.state.Brokers), checkRules(f.state.Rules), checkRules(f.plan.Rules)); err != nil {
		p.fail(position{}, err)
	} else if err := errors.Join(plan.Cluster{Brokers: f.state.Brokers}.Validate(), f.plan.Validate()); err != nil {
		p.fail(position{}, err)
	}
}

// keep stores a reassignment document under the heading that it came with.
func (p *parser) keep(d *document, heading string) {
	slot := &p.bare
	switch heading {
	case currentHeading:
		slot = &p.current
	case proposedHeading:
		slot = &p.proposed
	}
	if other := cmp.Or(p.bare, p.current, p.proposed); other != nil && (*slot != nil || p.bare != nil || slot == &p.bare) {
		p.fail(d.at, fmt.Errorf("%w: another list of partitions starts on line %d; keep one, or put them under the lines %q and %q",
			ErrConflict, other.at.line, currentHeading, proposedHeading))
	}
	if slot != &p.bare && d.kind() == KindPlan {
		p.fail(d.at, invalid("a plan says where it starts from, and takes no heading; remove the line %q", heading))
	}
	*slot = d
}
