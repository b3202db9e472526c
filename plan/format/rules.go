package format

import (
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/kmove/kmove/plan"
)

// rulesVersion is the version of a rules file that is written, and the newest
// that is read.
const rulesVersion = 1

// The limits on a rules file.
const (
	maxRulesFile = 16 * plan.MiB
	maxRules     = 10_000
)

// ReadRules reads valid rules from a rules file, which is one JSON document with
// the key "kmove_rules". People type these files, so an unknown key is an error.
// Each error is an [Error] that gives the place, also as a path such as
// rules[2].leaders.
func ReadRules(r io.Reader) (plan.Rules, error) {
	in, v := readSingle(r, maxRulesFile)
	// The version comes first, since the keys of a newer one may mean anything.
	var version rulesVersionJSON
	if !in.report(decode(v, &version, reading)) && !version.Version.Known {
		in.fault(v.at, invalid(`the key "kmove_rules" is missing; a rules file starts with {"kmove_rules": %d`, rulesVersion))
	}
	in.fault(v.at, checkVersion("kmove_rules", version.Version, rulesVersion))
	// An empty list of rules means what it says, but an empty ceiling is one that was forgotten.
	var ceiling struct {
		Fill jsontext.Value `json:"max_disk_fill"`
	}
	if decode(v, &ceiling, reading) == nil && ceiling.Fill.Kind() == 'n' {
		in.fault(v.at, emptyKey("max_disk_fill"))
	}
	var file rulesFile
	if len(in.faults) == 0 && !in.report(decode(v, &file, readingRules)) {
		rules := plan.Rules(file.rulesJSON)
		in.fault(position{}, errors.Join(checkRules(rules), checkNames(rules)))
	}
	if len(in.faults) > 0 {
		return plan.Rules{}, errors.Join(in.faults...)
	}
	return plan.Rules(file.rulesJSON), nil
}

// WriteRules writes a rules file with one rule on each line, if the rules are
// valid. Equal rules give equal bytes, and [ReadRules] gives them back.
func WriteRules(w io.Writer, rules plan.Rules) error {
	if err := errors.Join(checkRules(rules), checkNames(rules)); err != nil {
		return err
	}
	out := newLayout(w, true)
	writeKeys(out, &rulesFile{rulesVersionJSON{plan.Known[int32](rulesVersion)}, rulesJSON(rules)})
	return out.finish()
}

// checkRules enforces the limits before it validates, which compares the rules
// in pairs.
func checkRules(rules plan.Rules) error {
	switch {
	case len(rules.Brokers) > maxRules || len(rules.Topics) > maxRules:
		return tooLarge(maxRules, "rules in one list")
	case slices.ContainsFunc(rules.Topics, func(r plan.TopicRule) bool { return len(r.Spread) > maxWidth }):
		return tooLarge(maxWidth, "sites in one rule")
	}
	return rules.Validate()
}

// checkNames refuses a typed topic or rack that could never match one.
func checkNames(rules plan.Rules) error {
	var racks []string
	for _, rule := range rules.Brokers {
		racks = append(racks, rule.Racks...)
	}
	for i, rule := range rules.Topics {
		racks = append(append(racks, rule.Brokers.Racks...), rule.Leaders.Racks...)
		for _, site := range rule.Spread {
			racks = append(racks, site.Racks...)
		}
		for _, pattern := range rule.Topics {
			if !isWord(pattern) || strings.ContainsAny(pattern, ",;|") || strings.HasPrefix(pattern, "^") || strings.HasSuffix(pattern, "$") {
				return invalid("rules[%d].topics: no topic can match %s; give each name or pattern on its own, and use only *, ? and [a-z]", i, excerpt(pattern))
			}
		}
	}
	if i := slices.IndexFunc(racks, func(rack string) bool { return rack != strings.TrimSpace(rack) }); i >= 0 {
		return invalid("the rack %s has space around it, which Kafka's never have; remove the space", excerpt(racks[i]))
	}
	return nil
}

// checkVersion refuses a version that this release does not know.
func checkVersion(key string, version plan.Optional[int32], newest int32) error {
	if v := version.Or(newest); v < 1 || v > newest {
		return fmt.Errorf("%w: the file has %q: %d, and this release reads versions from 1 to %d; use a newer release", ErrVersion, key, v, newest)
	}
	return nil
}

type rulesVersionJSON struct {
	Version plan.Optional[int32] `json:"kmove_rules"`
}

type rulesFile struct {
	rulesVersionJSON
	rulesJSON
}

type rulesJSON struct {
	Brokers     []plan.BrokerRule `json:"brokers,omitempty"`
	Topics      []plan.TopicRule  `json:"rules,omitempty"`
	MaxDiskFill float64           `json:"max_disk_fill,omitzero"`
}

var ruleForms = joinForms(
	twin(func(v *plan.Selector) *selectorJSON { return (*selectorJSON)(v) }),
	converted(newBrokerRuleJSON, brokerRuleJSON.value),
	converted(newTopicRuleJSON, topicRuleJSON.value, "topics"),
	converted(newSiteJSON, siteJSON.value, "replicas"),
)

type selectorJSON struct {
	IDs   []int32  `json:"ids,omitempty"`
	Racks []string `json:"racks,omitempty"`
}

type brokerRuleJSON struct {
	selectorJSON
	Weight  plan.Optional[float64] `json:"weight,omitempty"`
	Limits  plan.Limits            `json:"capacity,omitempty"`
	Retired bool                   `json:"retired,omitzero"`
	Demoted bool                   `json:"demoted,omitzero"`
}

func newBrokerRuleJSON(r *plan.BrokerRule) brokerRuleJSON {
	return brokerRuleJSON{selectorJSON(r.Selector), r.Weight, r.Limits, r.Retired, r.Demoted}
}

func (r brokerRuleJSON) value() (plan.BrokerRule, error) {
	return plan.BrokerRule{Selector: plan.Selector(r.selectorJSON), Weight: r.Weight, Limits: r.Limits, Retired: r.Retired, Demoted: r.Demoted}, nil
}

type topicRuleJSON struct {
	Topics            []string           `json:"topics"`
	Brokers           plan.Selector      `json:"brokers,omitempty"`
	Exclusive         bool               `json:"exclusive,omitzero"`
	Leaders           plan.Selector      `json:"leaders,omitempty"`
	Spread            []plan.Site        `json:"spread,omitempty"`
	ReplicationFactor plan.Optional[int] `json:"replication_factor,omitempty"`
	Pin               bool               `json:"pin,omitzero"`
	IgnoreConstraints bool               `json:"ignore_constraints,omitzero"`
}

func newTopicRuleJSON(r *plan.TopicRule) topicRuleJSON {
	factor := plan.Optional[int]{Value: r.ReplicationFactor, Known: r.ReplicationFactor != 0}
	return topicRuleJSON{r.Topics, r.Brokers, r.Exclusive, r.Leaders, r.Spread, factor, r.Pin, r.IgnoreConstraints}
}

func (r topicRuleJSON) value() (plan.TopicRule, error) {
	if r.ReplicationFactor == plan.Known(0) {
		return plan.TopicRule{}, invalid(`"replication_factor" is 0; give one from 1 up, or remove the key`)
	}
	return plan.TopicRule{
		Topics: r.Topics, Brokers: r.Brokers, Exclusive: r.Exclusive, Leaders: r.Leaders, Spread: r.Spread,
		ReplicationFactor: r.ReplicationFactor.Value, Pin: r.Pin, IgnoreConstraints: r.IgnoreConstraints,
	}, nil
}

type siteJSON struct {
	selectorJSON
	Replicas int `json:"replicas"`
}

func newSiteJSON(s *plan.Site) siteJSON { return siteJSON{selectorJSON(s.Selector), s.Replicas} }

func (s siteJSON) value() (plan.Site, error) {
	return plan.Site{Selector: plan.Selector(s.selectorJSON), Replicas: s.Replicas}, nil
}
