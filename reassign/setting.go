package reassign

import (
	"github.com/kmove/kmove/internal/admin"
	"github.com/kmove/kmove/internal/journal"
)

// AllBrokers is the Broker of a [Setting] that is the cluster-wide default.
const AllBrokers = admin.AnyBroker

// Setting is one config of a topic, or of Broker if Topic is empty.
type Setting struct {
	Topic  string
	Broker int32
	Key    string
	Value  string
	// Absent says that the config is not set on the topic or broker itself,
	// which differs from an empty Value.
	Absent bool
}

// String returns the setting for people, as in
// "broker 1: leader.replication.throttled.rate=1048576".
func (s Setting) String() string {
	key := journal.Key{Resource: admin.Resource{Topic: s.Topic, Broker: s.Broker}, Name: s.Key}
	return journal.Setting{Key: key, Value: journal.Value{Text: s.Value, Set: !s.Absent}}.String()
}

func settings(recorded []journal.Setting) (out []Setting) {
	for _, s := range recorded {
		out = append(out, Setting{Topic: s.Topic, Broker: s.Broker, Key: s.Name, Value: s.Text, Absent: !s.Set})
	}
	return out
}
