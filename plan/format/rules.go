package format

import (
	"fmt"
	"io"
	"math"
	"slices"

	"github.com/kmove/kmove/plan"
)

// rulesVersion is the version of a rules file that is written, and the newest
// that is read.
const rulesVersion = 1

// The limits on a rules file.
const (
	maxRulesFile = 64 * plan.MiB
	maxRules     = 100_000
)

// ReadRules reads a rules file, which is one JSON document with the key
// "kmove_rules". People type these files, so an unknown key is an error. Each
// error is an [Error] that gives the place, also as a path such as
// rules[2].leaders.
func ReadRules(r io.Reader) (plan.Rules, error) {
	var file rulesFile
	if err := readOnly(r, maxRulesFile, rulesFileJSON, &file); err != nil {
		return plan.Rules{}, err
	}
	if err := validateRules(file.rules); err != nil {
		return plan.Rules{}, &Error{File: nameOf(r), Err: err}
	}
	return file.rules, nil
}

// WriteRules writes a rules file with one rule on each line, if the rules are
// valid. Equal rules give equal bytes, and [ReadRules] gives them back.
func WriteRules(w io.Writer, rules plan.Rules) error {
	if err := validateRules(rules); err != nil {
		return err
	}
	return writeDocument(&writer{w: w}, rulesFileJSON, &rulesFile{version: rulesVersion, rules: rules})
}

func validateRules(rules plan.Rules) error {
	return rules.Validate()
}

type rulesFile struct {
	version int32
	rules   plan.Rules
}

var rulesFileJSON = closedRecord(slices.Concat(
	[]field[rulesFile]{key("kmove_rules", versionJSON("kmove_rules", rulesVersion), func(f *rulesFile) *int32 { return &f.version }).needed()},
	embedded(rulesFields, func(f *rulesFile) *plan.Rules { return &f.rules }),
)...)

// rulesJSON is the form of rules inside a snapshot or a plan. It too refuses an
// unknown key, since a rule that is passed over would be broken.
var rulesJSON = closedRecord(rulesFields...)

var rulesFields = []field[plan.Rules]{
	key("max_disk_fill", floatJSON, func(r *plan.Rules) *float64 { return &r.MaxDiskFill }),
	key("brokers", list(brokerRuleJSON, maxRules, "rules"), func(r *plan.Rules) *[]plan.BrokerRule { return &r.Brokers }),
	key("rules", list(topicRuleJSON, maxRules, "rules"), func(r *plan.Rules) *[]plan.TopicRule { return &r.Topics }),
}

var selectorFields = []field[plan.Selector]{
	key("ids", nonEmpty(list(idJSON, maxBrokers, "brokers")), func(s *plan.Selector) *[]int32 { return &s.IDs }),
	key("racks", nonEmpty(list(textJSON, maxBrokers, "racks")), func(s *plan.Selector) *[]string { return &s.Racks }),
}

var brokerRuleJSON = closedRecord(slices.Concat(
	embedded(selectorFields, func(r *plan.BrokerRule) *plan.Selector { return &r.Selector }),
	[]field[plan.BrokerRule]{
		key("weight", optional(floatJSON), func(r *plan.BrokerRule) *plan.Optional[float64] { return &r.Weight }),
		key("capacity", closedRecord(limitsFields...), func(r *plan.BrokerRule) *plan.Limits { return &r.Limits }),
		key("retired", boolJSON, func(r *plan.BrokerRule) *bool { return &r.Retired }),
		key("demoted", boolJSON, func(r *plan.BrokerRule) *bool { return &r.Demoted }),
	},
)...)

var siteJSON = closedRecord(append(
	embedded(selectorFields, func(s *plan.Site) *plan.Selector { return &s.Selector }),
	key("replicas", integer[int](0, math.MaxInt32), func(s *plan.Site) *int { return &s.Replicas }).needed(),
)...)

var topicRuleJSON = closedRecord(
	key("topics", list(textJSON, maxPartitions, "topics"), func(r *plan.TopicRule) *[]string { return &r.Topics }).needed(),
	key("brokers", selectorJSON, func(r *plan.TopicRule) *plan.Selector { return &r.Brokers }),
	key("exclusive", boolJSON, func(r *plan.TopicRule) *bool { return &r.Exclusive }),
	key("leaders", selectorJSON, func(r *plan.TopicRule) *plan.Selector { return &r.Leaders }),
	key("spread", nonEmpty(list(siteJSON, maxWidth, "sites")), func(r *plan.TopicRule) *[]plan.Site { return &r.Spread }),
	key("replication_factor", integer[int](1, math.MaxInt32), func(r *plan.TopicRule) *int { return &r.ReplicationFactor }),
	key("ignore_constraints", boolJSON, func(r *plan.TopicRule) *bool { return &r.IgnoreConstraints }),
	key("pin", boolJSON, func(r *plan.TopicRule) *bool { return &r.Pin }),
)

var selectorJSON = meaningful(closedRecord(selectorFields...), `this selects no broker; give "ids" or "racks", or remove the key`)

func nonEmpty[T any](c codec[[]T]) codec[[]T] {
	c.zero = func(v *[]T) bool { return len(*v) == 0 }
	return meaningful(c, "the list is empty; fill it, or remove the key")
}

// meaningful refuses a value that is given and yet equals the zero value. In a
// rule that value demands nothing, which cannot be what its author meant.
func meaningful[T any](c codec[T], complaint string) codec[T] {
	read := c.read
	c.read = func(s *scanner, v *T) {
		s.peek()
		at := s.here()
		if read(s, v); c.zero(v) {
			s.reject(at, invalid("%s", complaint))
		}
	}
	return c
}

// versionJSON stops at a newer version, whose other keys may mean anything.
func versionJSON(name string, newest int32) codec[int32] {
	c := integer[int32](1, math.MaxInt32)
	read := c.read
	c.read = func(s *scanner, v *int32) {
		at := s.here()
		if read(s, v); *v > newest {
			s.faults = nil
			s.fail(at, fmt.Errorf(`%w: the file has %q: %d, and this release reads none above %d; use a newer release`, ErrVersion, name, *v, newest))
		}
	}
	return c
}
