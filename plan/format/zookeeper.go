package format

import (
	"bytes"
	"cmp"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/kmove/kmove/plan"
)

// A ZooKeeper node does not name its topic, so the get command before it must.
var (
	getCommand = regexp.MustCompile(`(?:^|[\s"'>])get\s+(?:-[sw]\s+)*["']?(/[^\s"']*)`)
	nodePath   = regexp.MustCompile(`/brokers/(?:topics/([\w.-]+)(?:/partitions/(\d+)/state)?|ids/(\d+))$`)

	errUnnamedNode = invalid(`this looks like a ZooKeeper node, which does not name its topic; put the line "get /brokers/topics/..." before it`)
)

// otherNode stands for a path whose content says nothing about placement.
const otherNode = "/"

// zooKeeperVersion is the last version of a topic's node.
const zooKeeperVersion = 3

type topicNode struct {
	Version  int32                `json:"version"`
	ID       string               `json:"topic_id"`
	Replicas map[int32]brokerList `json:"partitions"`
	Adding   map[int32]brokerList `json:"adding_replicas"`
	Removing map[int32]brokerList `json:"removing_replicas"`
}

type stateNode struct {
	Leader plan.Optional[brokerOrNone] `json:"leader"`
	ISR    brokerList                  `json:"isr"`
}

type brokerNode struct {
	Rack string `json:"rack"`
}

// zooKeeperLine takes a line if it asks for a node, or says that there is none.
func (p *parser) zooKeeperLine(at position, line []byte) bool {
	if bytes.HasPrefix(line, []byte("Node does not exist")) {
		p.announced = nil
		return true
	}
	if !bytes.Contains(line, []byte("get")) {
		return false
	}
	command := getCommand.FindSubmatch(line)
	switch {
	case command == nil || bytes.HasSuffix(command[1], []byte("/admin/reassign_partitions")):
		return false
	case nodePath.Match(command[1]):
		p.announce(at, string(command[1]))
	default:
		p.announce(at, otherNode)
	}
	return true
}

func isPath(subject string) bool { return strings.HasPrefix(subject, "/") }

// zooKeeperNode reads the next document as the node at a path.
func (p *parser) zooKeeperNode(path string) {
	v := p.entry()
	parts := nodePath.FindStringSubmatch(path)
	if parts == nil {
		// Any other node is passed over, unless that would drop partitions.
		var keys map[string]jsontext.Value
		if !p.report(decode(v, &keys, reading)) && (keys["partitions"] != nil || keys["isr"] != nil) {
			p.fail(v.at, errUnnamedNode)
		}
		return
	}
	p.found(KindZooKeeper)
	topic, partition, broker := parts[1], parts[2], parts[3]
	number, err := parseID(cmp.Or(partition, broker, "0"))
	p.fault(v.at, err)
	var wrong *mistake
	switch f := p.file; {
	case len(f.leaders) == maxPartitions:
		p.fail(v.at, tooLarge(maxPartitions, "partitions"))
	case len(f.registered) > maxBrokers:
		p.fail(v.at, tooLarge(maxBrokers, "brokers"))
	case broker != "":
		var n brokerNode
		wrong = decode(v, &n, reading)
		f.registered = append(f.registered, plan.Broker{ID: number, Rack: n.Rack})
	case partition != "":
		var n stateNode
		if wrong = decode(v, &n, reading); wrong == nil && (!n.Leader.Known || n.ISR == nil) {
			wrong = &mistake{v.at, invalid(`the key "leader" or "isr" is missing`)}
		}
		f.leaders = append(f.leaders, plan.Partition{Topic: topic, Partition: number, Leader: plan.Known(int32(n.Leader.Value)), ISR: n.ISR})
	default:
		wrong = p.topicNode(v, topic)
	}
	if wrong != nil {
		p.fault(wrong.at, fmt.Errorf("node %s: %w", path, wrong.err))
	}
}

func (p *parser) topicNode(v value, topic string) *mistake {
	var n topicNode
	switch wrong := decode(v, &n, reading); {
	case wrong != nil:
		return wrong
	case n.Replicas == nil:
		return &mistake{v.at, missingKey("partitions")}
	case n.Version > zooKeeperVersion:
		return &mistake{v.at, fmt.Errorf("%w: it has version %d, and Kafka wrote none above %d", ErrVersion, n.Version, zooKeeperVersion)}
	}
	p.fault(v.at, p.addTopic(topic, n.ID, plan.Topic{}))
	for _, number := range slices.Sorted(maps.Keys(n.Replicas)) {
		p.listing.add(p.input, v.at, &entry{
			entryName: entryName{topic, plan.Known(number)}, placementJSON: placementJSON{Replicas: n.Replicas[number]},
			Adding: n.Adding[number], Removing: n.Removing[number],
		})
	}
	return nil
}
