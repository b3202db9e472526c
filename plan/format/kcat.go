package format

import (
	"bytes"

	"github.com/kmove/kmove/plan"
)

// kcatTopic is an item of "topics" in the output of kcat -L -J, which is
// Kafka's Metadata reply without racks.
type kcatTopic struct {
	Name       string `json:"topic"`
	Error      string `json:"error"`
	Partitions []struct {
		Number   plan.Optional[int32]        `json:"partition"`
		Leader   plan.Optional[brokerOrNone] `json:"leader"`
		Replicas []kcatBroker                `json:"replicas"`
		ISR      []kcatBroker                `json:"isrs"`
	} `json:"partitions"`
}

type kcatBroker struct {
	ID plan.Optional[int32] `json:"id"`
}

// isKcatTopic recognises the output when a filter such as jq has dropped its other keys.
func isKcatTopic(v value) bool { return bytes.Contains(v.text, []byte(`"isrs"`)) }

func (p *parser) kcat(d *document) {
	p.found(KindKcat)
	for _, b := range d.Brokers {
		p.file.registered = append(p.file.registered, b.value())
		p.file.listsLiveBrokers = true
	}
	for _, v := range d.topics {
		var t kcatTopic
		switch {
		case p.report(decode(v, &t, reading)):
			continue
		case t.Name == "":
			p.fault(v.at, errNoTopic)
		case !isWord(t.Name):
			p.fault(v.at, invalid("%s is no topic name", excerpt(t.Name)))
		case len(t.Partitions) == 0:
			p.fault(v.at, &plan.TopicError{Topic: t.Name, Err: invalid(
				"kcat lists none of its partitions (error: %s); run kcat again, or remove the topic from the file", excerpt(t.Error))})
		}
		p.fault(v.at, p.addTopic(t.Name, "", plan.Topic{}))
		for _, part := range t.Partitions {
			e := entry{entryName: entryName{t.Name, part.Number}, Leader: part.Leader}
			var err error
			ids := func(brokers []kcatBroker) brokerList {
				return convert(brokers, func(b kcatBroker) int32 {
					if !b.ID.Known {
						err = missingKey("id")
					}
					return b.ID.Value
				})
			}
			if e.Replicas, e.ISR = ids(part.Replicas), ids(part.ISR); max(len(e.Replicas), len(e.ISR)) > maxWidth {
				err = errWide
			}
			if err != nil {
				p.fault(v.at, e.place(err))
			} else {
				p.listing.add(p.input, v.at, &e)
			}
		}
	}
}
