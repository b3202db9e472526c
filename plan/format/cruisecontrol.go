package format

import (
	"errors"
	"fmt"
	"io"
	"maps"
	"path"
	"slices"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/kmove/kmove/plan"
)

// CruiseControlOptions supplies what Cruise Control's files do not say: which
// topics belong to which broker set. Its zero value assigns none.
type CruiseControlOptions struct {
	// Pools lists, by the id of a broker set, the names or patterns of its topics.
	Pools map[string][]string
	// Cluster, if given, assigns each other topic to the set that holds all of
	// its replicas.
	Cluster plan.Cluster
}

// ImportCruiseControl makes rules of Cruise Control's capacity file, its broker
// set file or both, which it tells apart by their content. Network capacity and
// "num.cores" become [plan.Limits], and broker sets become pools. It also returns
// a sentence for people about each thing that could not be carried over.
func ImportCruiseControl(opts CruiseControlOptions, files ...io.Reader) (plan.Rules, []string, error) {
	var im importer
	for _, r := range files {
		if err := im.read(r); err != nil {
			return plan.Rules{}, nil, err
		}
	}
	im.addCapacities()
	if err := im.addPools(opts); err != nil {
		return plan.Rules{}, nil, err
	}
	if err := errors.Join(checkRules(im.rules), checkNames(im.rules)); err != nil {
		return plan.Rules{}, nil, err
	}
	return im.rules, im.notes, nil
}

// cruiseControlFile has the keys of both kinds of file.
type cruiseControlFile struct {
	Capacities []brokerCapacity `json:"brokerCapacities"`
	Sets       []brokerSet      `json:"brokerSets"`
}

// defaultBroker stands for every broker that has no entry of its own.
const defaultBroker = -1

type brokerCapacity struct {
	Broker   plan.Optional[brokerOrNone] `json:"brokerId"`
	Capacity struct {
		// Disk is in MiB, as one figure or by log dir.
		Disk figures `json:"DISK"`
		// CPU is a percentage, or has the part "num.cores".
		CPU figures `json:"CPU"`
		// In and Out are in KiB per second.
		In    plan.Optional[float64]    `json:"NW_IN"`
		Out   plan.Optional[float64]    `json:"NW_OUT"`
		Other map[string]jsontext.Value `json:",embed"`
	} `json:"capacity"`
}

// figures is one number, or an object of numbers.
type figures struct {
	whole plan.Optional[float64]
	parts map[string]float64
}

func (f *figures) UnmarshalJSONFrom(d *jsontext.Decoder) error {
	if d.PeekKind() == '{' {
		return json.UnmarshalDecode(d, &f.parts)
	}
	return json.UnmarshalDecode(d, &f.whole)
}

type brokerSet struct {
	ID      string  `json:"brokerSetId"`
	Brokers []int32 `json:"brokerIds"`
}

type importer struct {
	cruiseControlFile
	rules plan.Rules
	notes
}

func (im *importer) read(r io.Reader) error {
	in, v := readSingle(r, maxRulesFile)
	var f cruiseControlFile
	switch {
	case in.report(decode(v, &f, reading)):
	case f.Capacities == nil && f.Sets == nil:
		in.fault(v.at, fmt.Errorf(`%w: it has neither "brokerCapacities" nor "brokerSets"`, ErrWrongKind))
	case f.Capacities != nil && im.Capacities != nil, f.Sets != nil && im.Sets != nil:
		in.fault(v.at, fmt.Errorf("%w: this is the second file of its kind; give the one that Cruise Control is configured with", ErrConflict))
	case len(f.Capacities) > maxBrokers || len(f.Sets) > maxBrokers:
		in.fault(v.at, tooLarge(maxBrokers, "brokers or broker sets"))
	default:
		in.fault(position{}, checkCapacities(f.Capacities))
		in.fault(position{}, checkSets(f.Sets))
	}
	im.Capacities, im.Sets = append(im.Capacities, f.Capacities...), append(im.Sets, f.Sets...)
	return errors.Join(in.faults...)
}

func checkCapacities(list []brokerCapacity) error {
	seen := map[brokerOrNone]bool{}
	for i, b := range list {
		c := b.Capacity
		switch _, hasCores := c.CPU.parts["num.cores"]; {
		case !b.Broker.Known:
			return fmt.Errorf("brokerCapacities[%d]: %w", i, missingKey("brokerId"))
		case seen[b.Broker.Value]:
			return invalid("brokerCapacities[%d]: broker %d is listed twice; keep one entry", i, b.Broker.Value)
		case !c.In.Known || !c.Out.Known:
			return invalid(`brokerCapacities[%d]: "capacity" lacks "NW_IN" or "NW_OUT"`, i)
		case c.CPU.parts != nil && !hasCores:
			return fmt.Errorf("brokerCapacities[%d].capacity.CPU: %w", i, missingKey("num.cores"))
		}
		seen[b.Broker.Value] = true
	}
	return nil
}

func checkSets(sets []brokerSet) error {
	named, setOf := map[string]bool{}, map[int32]string{}
	for i, set := range sets {
		if set.ID == "" || named[set.ID] || set.Brokers == nil {
			return invalid(`brokerSets[%d]: a set needs a "brokerSetId" of its own, and "brokerIds"`, i)
		}
		named[set.ID] = true
		for _, id := range set.Brokers {
			if other, ok := setOf[id]; ok && other != set.ID {
				return &plan.BrokerError{Broker: id, Err: fmt.Errorf("%w: it is in the broker sets %q and %q; keep one", ErrConflict, other, set.ID)}
			}
			setOf[id] = set.ID
		}
	}
	return nil
}

// addCapacities makes a rule of the default entry, and one for each group of
// brokers whose own entries are alike.
func (im *importer) addCapacities() {
	var inPercent []string
	disks, unknown := map[plan.Bytes][]string{}, map[string]bool{}
	for _, b := range im.Capacities {
		c, id, name := b.Capacity, int32(b.Broker.Value), fmt.Sprint("broker ", b.Broker.Value)
		cores, hasCores := c.CPU.parts["num.cores"]
		limits := plan.Limits{
			BytesInPerSec: plan.Known(c.In.Value * float64(plan.KiB)), BytesOutPerSec: plan.Known(c.Out.Value * float64(plan.KiB)),
			CPU: plan.Optional[float64]{Value: cores, Known: hasCores},
		}
		switch i := slices.IndexFunc(im.rules.Brokers, func(r plan.BrokerRule) bool { return r.Limits == limits && !r.Empty() }); {
		case id == defaultBroker:
			im.rules.Brokers, name = slices.Insert(im.rules.Brokers, 0, plan.BrokerRule{Limits: limits}), "the default broker"
		case i >= 0:
			im.rules.Brokers[i].IDs = append(im.rules.Brokers[i].IDs, id)
		default:
			im.rules.Brokers = append(im.rules.Brokers, plan.BrokerRule{Selector: plan.Selector{IDs: []int32{id}}, Limits: limits})
		}
		if c.CPU.whole.Known {
			inPercent = append(inPercent, name)
		}
		mib := c.Disk.whole.Value
		for _, part := range slices.Sorted(maps.Values(c.Disk.parts)) {
			mib += part
		}
		if size := plan.Bytes(min(mib*float64(plan.MiB), 1<<62)); size > 0 {
			disks[size] = append(disks[size], name)
		}
		for key := range c.Other {
			unknown[excerpt(key)] = true
		}
	}
	if len(im.Capacities) > 0 {
		im.note("Cruise Control's capacity thresholds are not in this file, and kmove uses all of a capacity; lower the figures to keep that headroom")
	}
	if len(inPercent) > 0 {
		im.note(`CPU is not carried over for %s: a percentage does not say how many cores there are; set "cpu" in the rules' "capacity"`, some(inPercent))
	}
	// A weight is no stand-in for a disk's size, since it would also share out traffic.
	if sizes := slices.Sorted(maps.Keys(disks)); len(sizes) > 0 {
		im.note(`DISK is not carried over (%s): Kafka reports the size of each log dir from release 3.3 on; for an older cluster, or to plan from files, give "total_bytes" in the snapshot`,
			some(convert(sizes, func(size plan.Bytes) string { return fmt.Sprintf("%v on %s", size, some(disks[size])) })))
	}
	if len(unknown) > 0 {
		im.note("these capacities are unknown, and are not carried over: %s", some(slices.Sorted(maps.Keys(unknown))))
	}
}

// addPools makes a rule of each broker set that has topics. The pools are not
// exclusive, or a topic that is created later would have nowhere to go.
func (im *importer) addPools(opts CruiseControlOptions) error {
	for _, id := range slices.Sorted(maps.Keys(opts.Pools)) {
		if !slices.ContainsFunc(im.Sets, func(s brokerSet) bool { return s.ID == id && len(s.Brokers) > 0 }) {
			return fmt.Errorf("%w: no broker set %q has brokers; the sets are [%s]", plan.ErrNotFound, id, some(convert(im.Sets, func(s brokerSet) string { return s.ID })))
		}
	}
	if len(im.Sets) == 0 {
		return nil
	}
	residents, unplaced := im.residents(opts)
	for _, set := range im.Sets {
		if topics := slices.Concat(opts.Pools[set.ID], residents[set.ID]); len(topics) > 0 {
			im.rules.Topics = append(im.rules.Topics, plan.TopicRule{Topics: topics, Brokers: plan.Selector{IDs: set.Brokers}})
		} else {
			im.note("the broker set %q (brokers %s) is not carried over: its file names no topics; name them, or give a cluster in which it holds some", set.ID, some(set.Brokers))
		}
	}
	if len(unplaced) > 0 {
		im.note("these topics do not lie within one broker set, and get no pool: %s", some(unplaced))
	}
	if len(im.rules.Topics) > 0 {
		im.note("Cruise Control's mapping policy is not carried over: a new topic has no pool until a rule names or matches it")
	}
	return nil
}

// residents sorts the cluster's topics that no pattern matches by the set that
// holds all their replicas, and also returns those that no one set holds.
func (im *importer) residents(opts CruiseControlOptions) (bySet map[string][]string, unplaced []string) {
	setOf, home := map[int32]string{}, map[string]string{}
	for _, set := range im.Sets {
		for _, id := range set.Brokers {
			setOf[id] = set.ID
		}
	}
	for i := range opts.Cluster.Partitions {
		p := &opts.Cluster.Partitions[i]
		for _, id := range p.To().Replicas {
			if set, seen := home[p.Topic]; !seen {
				home[p.Topic] = setOf[id]
			} else if set != setOf[id] {
				home[p.Topic] = ""
			}
		}
	}
	patterns := slices.Concat(slices.Collect(maps.Values(opts.Pools))...)
	bySet = map[string][]string{}
	for _, topic := range slices.Sorted(maps.Keys(home)) {
		matches := func(pattern string) bool {
			ok, _ := path.Match(pattern, topic)
			return ok
		}
		if !slices.ContainsFunc(patterns, matches) {
			bySet[home[topic]] = append(bySet[home[topic]], topic)
		}
	}
	return bySet, bySet[""]
}
