package format

import (
	"bytes"
	"cmp"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode"
	"unique"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/kmove/kmove/plan"
)

// describeTable is the state of reading kafka-topics --describe, which prints
// a header line for each topic and a row for each partition.
type describeTable struct {
	headers []describeHeader
	row     row
}

type describeHeader struct {
	at         position
	topic      string
	partitions int
}

// row is a line's columns. Their order and number differ between releases.
type row []column

type column struct{ name, value string }

// knownColumns cannot start a line that is anything but a header or a row.
var knownColumns = []string{
	"Topic", "TopicId", "PartitionCount", "ReplicationFactor", "Configs",
	"Partition", "Leader", "Replicas", "Isr", "Adding Replicas", "Removing Replicas",
}

// split finds the columns of line. Tabs may have become spaces, so a column is
// told by its name: a word before a colon, and a capitalised word just before that.
func (r *row) split(line string) {
	*r = (*r)[:0]
	start := 0 // of the last column's value
	endValue := func(end int) {
		if n := len(*r); n > 0 {
			(*r)[n-1].value = strings.TrimSpace(line[start:end])
		}
	}
	for colon := range len(line) {
		if line[colon] != ':' {
			continue
		}
		before := strings.TrimRightFunc(line[start:colon], isLetter)
		name := start + len(before)
		if name == colon || !endsWord(before) {
			continue
		}
		if rest, ok := strings.CutSuffix(before, " "); ok {
			head := strings.TrimRightFunc(rest, isLetter)
			isValue := strings.TrimSpace(head) == "" && len(*r) > 0 && strings.HasPrefix((*r)[len(*r)-1].name, "Topic")
			if word := rest[len(head):]; word != "" && unicode.IsUpper(rune(word[0])) && endsWord(head) && len(*r) > 0 && !isValue {
				name = start + len(head)
			}
		}
		endValue(name)
		*r, start = append(*r, column{name: line[name:colon]}), colon+1
	}
	endValue(len(line))
}

func isLetter(r rune) bool { return r|0x20 >= 'a' && r|0x20 <= 'z' }

func endsWord(text string) bool {
	return text == "" || strings.TrimRightFunc(text, unicode.IsSpace) != text
}

func (r row) get(name string) (string, bool) {
	if i := slices.IndexFunc(r, func(c column) bool { return c.name == name }); i >= 0 {
		return r[i].value, true
	}
	return "", false
}

func (r row) has(name string) bool {
	_, ok := r.get(name)
	return ok
}

// describeLine takes a line if it is a header or a row, whole or damaged.
func (p *parser) describeLine(at position, text []byte) bool {
	if bytes.IndexByte(text, ':') < 0 {
		return false
	}
	line, r := string(text), &p.table.row
	if r.split(line); len(*r) == 0 {
		return false
	}
	damaged := slices.ContainsFunc(knownColumns, func(name string) bool {
		rest, ok := strings.CutPrefix(line, name)
		return ok && strings.HasPrefix(rest, ":")
	})
	header := r.has("Topic") && r.has("PartitionCount")
	if !header && (!r.has("Partition") || !r.has("Replicas")) && !damaged {
		return false
	}
	p.found(KindDescribe)
	for _, name := range knownColumns {
		i := slices.IndexFunc(*r, func(c column) bool { return c.name == name })
		if i >= 0 && (*r)[i+1:].has(name) {
			p.fault(at, invalid("the column %q comes twice; give each partition a line of its own", name))
			return true
		}
	}
	if header {
		p.fault(at, p.describeHeader(at, *r))
		return true
	}
	var e entry
	if err := p.describeRow(*r, &e); err != nil {
		p.fault(at, e.place(err))
	} else {
		p.listing.add(p.input, at, &e)
	}
	return true
}

// isWord reports whether text is visible ASCII, as Kafka's names and ids are.
func isWord(text string) bool {
	return !strings.ContainsFunc(text, func(r rune) bool { return r <= ' ' || r > '~' })
}

func (p *parser) topicName(r row) (string, error) {
	name, ok := r.get("Topic")
	if n := len(p.table.headers); !ok && n > 0 {
		return p.table.headers[n-1].topic, nil
	}
	if name == "" || !isWord(name) {
		return "", invalid("%s is no topic name; the line is cut short or damaged", excerpt(name))
	}
	return unique.Make(name).Value(), nil
}

func (p *parser) describeRow(r row, e *entry) (err error) {
	if e.Topic, err = p.topicName(r); err != nil {
		return err
	}
	needed := []string{"Partition", "Replicas", "Isr", "Adding Replicas", "Removing Replicas"}
	if !r.has(needed[3]) && !r.has(needed[4]) {
		needed = needed[:3]
	}
	for _, name := range needed {
		if !r.has(name) {
			return invalid("the line has no column %q; it is cut short or wrapped", name)
		}
	}
	for _, c := range r {
		switch c.name {
		case "Partition":
			var n int32
			if n, err = parseID(c.value); err == nil {
				e.Partition = plan.Known(n)
			}
		case "Leader":
			leader := plan.NoLeader
			if c.value != "none" && c.value != "-1" {
				leader, err = parseID(c.value)
			}
			e.Leader = plan.Known(brokerOrNone(leader))
		case "Replicas":
			e.Replicas, err = parseBrokers(c.value)
		case "Isr":
			if e.ISR, err = parseBrokers(c.value); e.ISR == nil {
				e.ISR = []int32{}
			}
		case "Adding Replicas":
			e.Adding, err = parseBrokers(c.value)
		case "Removing Replicas":
			e.Removing, err = parseBrokers(c.value)
		case "Offline", "Offline Replicas", "OfflineReplicas":
			e.Offline, err = parseBrokers(c.value)
		case "Observers":
			e.Observers, err = parseBrokers(c.value)
		}
		if err != nil {
			return fmt.Errorf("column %q: %w", c.name, err)
		}
	}
	return nil
}

func parseBrokers(text string) ([]int32, error) {
	if text == "" {
		return nil, nil
	}
	if strings.Count(text, ",") >= maxWidth {
		return nil, errWide
	}
	ids := make([]int32, 0, strings.Count(text, ",")+1)
	for item := range strings.SplitSeq(text, ",") {
		id, err := parseID(strings.TrimSpace(item))
		if err != nil {
			return nil, err
		}
		ids = append(ids, id)
	}
	return ids, nil
}

func (p *parser) describeHeader(at position, r row) error {
	name, err := p.topicName(r)
	if err != nil {
		return err
	}
	if len(p.table.headers) == maxPartitions {
		return tooLarge(maxPartitions, "topics")
	}
	text, _ := r.get("PartitionCount")
	count, err := parseID(text)
	if err != nil {
		return &plan.TopicError{Topic: name, Err: fmt.Errorf(`column "PartitionCount": %w`, err)}
	}
	p.table.headers = append(p.table.headers, describeHeader{at, name, int(count)})
	configs, _ := r.get("Configs")
	t, err := topicSettings(configs)
	if err != nil {
		return &plan.TopicError{Topic: name, Err: err}
	}
	id, _ := r.get("TopicId")
	if !isWord(id) {
		return &plan.TopicError{Topic: name, Err: invalid("%s is no topic id; the line is damaged", excerpt(id))}
	}
	return p.addTopic(name, strings.Clone(id), t)
}

// addTopic records what a listing says about a topic.
func (p *parser) addTopic(name, id string, t plan.Topic) error {
	const noID = "AAAAAAAAAAAAAAAAAAAAAA"
	if id != noID {
		t.ID = id
	}
	t.Internal = slices.Contains([]string{"__consumer_offsets", "__transaction_state", "__share_group_state"}, name)
	return mergeTopic(&p.file.state, name, t)
}

// topicSettings reads the column "Configs". That mixes the topic's own configs
// with the brokers', so only the placement constraints are kept as an override.
func topicSettings(column string) (plan.Topic, error) {
	const policy = "cleanup.policy"
	column, overrides, err := cutConstraints(column)
	if err != nil {
		return plan.Topic{}, err
	}
	configs := map[string]string{}
	var last string
	for item := range strings.SplitSeq(strings.ReplaceAll(column, " ", ""), ",") {
		if name, value, ok := strings.Cut(item, "="); ok {
			last, configs[name] = name, value
		} else if last == policy { // the one list among the configs that matter here
			last, configs[policy] = "", configs[policy]+","+item
		}
	}
	var failed error
	number := func(name string) plan.Optional[int64] {
		text, ok := configs[name]
		n, err := strconv.ParseInt(text, 10, 64)
		if ok && err != nil {
			failed = invalid("the config %s=%s is not a whole number", name, excerpt(text))
		}
		return plan.Optional[int64]{Value: n, Known: ok}
	}
	t := plan.Topic{
		Overrides:       overrides,
		MinISR:          int(number("min.insync.replicas").Value),
		UncleanElection: strings.EqualFold(configs["unclean.leader.election.enable"], "true"),
		Tiered:          strings.EqualFold(configs["remote.storage.enable"], "true"),
	}
	limit := func(name string) (int64, bool) {
		const inherit = -2
		n := number(name)
		if local := number("local." + name); t.Tiered && local.Or(inherit) != inherit {
			n = local
		}
		return n.Value, n.Or(-1) >= 0
	}
	if ms, ok := limit("retention.ms"); ok && ms <= math.MaxInt64/int64(time.Millisecond) {
		t.Retention.Time = plan.Known(time.Duration(ms) * time.Millisecond)
	}
	if size, ok := limit("retention.bytes"); ok {
		t.Retention.Size = plan.Known(plan.Bytes(size))
	}
	t.Cleanup, err = parseCleanup(cleanupName(cmp.Or(configs[policy], "delete")))
	return t, cmp.Or(failed, err)
}

// cutConstraints takes Confluent's placement constraints out of the column
// "Configs". They are JSON, so their commas do not separate configs.
func cutConstraints(column string) (rest string, overrides map[string]string, err error) {
	const name = "confluent.placement.constraints"
	before, after, _ := strings.Cut(column, name+"=")
	if after = strings.TrimSpace(after); after == "" || after[0] == ',' {
		return column, nil, nil
	}
	constraints, err := jsontext.NewDecoder(strings.NewReader(after)).ReadValue()
	if err != nil {
		return "", nil, invalid("the config %s is not whole JSON; the line is cut short or wrapped", name)
	}
	return strings.TrimRight(before, " ,") + after[len(constraints):], map[string]string{name: string(constraints)}, nil
}

// checkCounts compares each header with the rows that came.
func (p *parser) checkCounts() {
	for _, h := range p.table.headers {
		rows := 0
		if numbers := p.listing.topics[h.topic]; numbers != nil {
			rows = len(numbers.rising) + len(numbers.rest)
		}
		if rows != h.partitions {
			p.fault(h.at, &plan.TopicError{Topic: h.topic, Err: invalid(
				"it has %d partitions, and %d are listed; the output is cut short or filtered", h.partitions, rows)})
		}
	}
}
