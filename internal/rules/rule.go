package rules

import (
	"encoding/json"
	"path"
	"slices"
	"strings"
)

// Selector chooses brokers. A broker matches if its id or its rack is listed.
type Selector struct {
	IDs   []int32
	Racks []string
}

// Has reports whether the selector lists the broker's id or rack.
func (s Selector) Has(b Broker) bool {
	return slices.Contains(s.IDs, b.ID) || slices.Contains(s.Racks, b.Rack)
}

func (s Selector) empty() bool { return len(s.IDs)+len(s.Racks) == 0 }

// mayHave is Has, and also true of a dead broker whose rack Kafka has forgotten
// and which may therefore be in a listed one.
func (s Selector) mayHave(b Broker) bool {
	return s.Has(b) || b.Offline && b.Rack == "" && len(s.Racks) > 0
}

// Site is a group of brokers that holds a fixed number of a partition's replicas.
type Site struct {
	Selector
	Replicas int
}

// Rule is a plan.TopicRule with the name that refusals call it by.
type Rule struct {
	Name                              string
	Topics                            []string
	Brokers, Leaders                  Selector
	Spread                            []Site
	Factor                            int
	Exclusive, Pin, IgnoreConstraints bool
}

func (r *Rule) covers(topic string) bool {
	return slices.ContainsFunc(r.Topics, func(pattern string) bool {
		matched, _ := path.Match(pattern, topic)
		return matched
	})
}

// ConstraintsConfig is the topic config in which Confluent Server keeps a topic's
// replica placement.
const ConstraintsConfig = "confluent.placement.constraints"

// constraints returns the rule that a value of [ConstraintsConfig] amounts to.
// It fails for observers, for anything unfamiliar, and for a rack that no broker
// is known to be in.
func (k *Book) constraints(text string) (Rule, bool) {
	type group struct {
		Count       int `json:"count"`
		Constraints struct {
			Rack string `json:"rack"`
		} `json:"constraints"`
	}
	var placement struct {
		Version   int     `json:"version"`
		Replicas  []group `json:"replicas"`
		Observers []group `json:"observers"`
		Promotion string  `json:"observerPromotionPolicy"`
	}
	decoder := json.NewDecoder(strings.NewReader(text))
	decoder.DisallowUnknownFields()
	if decoder.Decode(&placement) != nil || len(placement.Observers) > 0 || len(placement.Replicas) == 0 || placement.Version > 2 {
		return Rule{}, false
	}
	rule := Rule{Name: ConstraintsConfig}
	for _, g := range placement.Replicas {
		rack := g.Constraints.Rack
		if g.Count < 1 || rack == "" || !slices.ContainsFunc(k.cluster.Brokers, func(b Broker) bool { return b.Rack == rack }) {
			return Rule{}, false
		}
		rule.Spread = append(rule.Spread, Site{Selector{Racks: []string{rack}}, g.Count})
	}
	return rule, true
}
