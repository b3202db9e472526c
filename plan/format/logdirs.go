package format

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/kmove/kmove/plan"
)

// brokerReport is what kafka-log-dirs says about one broker.
type brokerReport struct {
	Reporter plan.Optional[int32] `json:"broker,omitzero"`
	Reported []dirReport          `json:"logDirs,omitzero"`
}

type dirReport struct {
	Path     string          `json:"logDir"`
	Error    string          `json:"error"`
	Replicas []replicaReport `json:"partitions"`
}

type replicaReport struct {
	Name   partitionName             `json:"partition"`
	Size   plan.Optional[plan.Bytes] `json:"size"`
	Future bool                      `json:"isFuture"`
}

// partitionName is read from Kafka's spelling, such as "orders-0".
type partitionName struct{ id plan.PartitionID }

func (n *partitionName) UnmarshalText(text []byte) error {
	name := string(text)
	dash := strings.LastIndexByte(name, '-')
	number, err := parseID(name[dash+1:])
	if dash < 1 || err != nil {
		return invalid(`%s is not a partition name such as "orders-0"`, excerpt(name))
	}
	n.id = plan.PartitionID{Topic: name[:dash], Partition: number}
	return nil
}

func (b brokerReport) check() error {
	if !b.Reporter.Known || b.Reported == nil {
		return invalid(`one of the "brokers" lacks "broker" or "logDirs"`)
	}
	for _, dir := range b.Reported {
		if dir.Path == "" {
			return &plan.BrokerError{Broker: b.Reporter.Value, Err: missingKey("logDir")}
		}
		if slices.ContainsFunc(dir.Replicas, func(r replicaReport) bool { return r.Name.id.Topic == "" || !r.Size.Known }) {
			return &plan.BrokerError{Broker: b.Reporter.Value, Err: invalid(`a replica in %s lacks "partition" or "size"`, excerpt(dir.Path))}
		}
	}
	return nil
}

func (p *parser) logDirs(d *document) {
	p.found(KindLogDirs)
	for _, b := range d.Brokers {
		p.fault(d.at, b.check())
		p.file.logDirs = append(p.file.logDirs, b.brokerReport)
	}
	if len(p.file.logDirs) > maxPartitions {
		p.fail(d.at, tooLarge(maxPartitions, "reports of a broker"))
	}
}

// dirSurvey gathers what kafka-log-dirs says about the partitions that other files list.
type dirSurvey struct {
	// found runs parallel to the cluster's partitions, and holds their dirs and sizes.
	found []plan.Partition
	// failed holds the failed dirs of each broker that answered, which may be none.
	failed map[int32][]string
	// topics are those that the output covers, since it can be limited to some.
	topics map[string]bool
	hidden []plan.ReplicaID
	strays []plan.Stray
}

// addLogDirs merges what kafka-log-dirs said. A partition's size is that of its
// largest replica. A directory that belongs to no listed replica counts as other
// data in its dir, and is recorded as a hidden replica or as a stray.
func (m *merger) addLogDirs(files []*File) {
	reports := map[int32][]dirReport{}
	for _, f := range files {
		for _, b := range f.logDirs {
			reports[b.Reporter.Value] = append(reports[b.Reporter.Value], b.Reported...)
		}
	}
	if len(reports) == 0 {
		return
	}
	m.index()
	s := &dirSurvey{found: make([]plan.Partition, len(m.cluster.Partitions)), failed: map[int32][]string{}, topics: map[string]bool{}}
	for _, id := range slices.Sorted(maps.Keys(reports)) {
		m.broker(plan.Broker{ID: id, LogDirs: m.readDirs(id, reports[id], s)})
	}
	m.addHidden(s.hidden)
	m.addStrays(s)
	m.markFailedReplicas(s)
	for _, p := range s.found {
		if p.Replicas != nil {
			m.partition(p)
		}
	}
}

// readDirs returns a broker's dirs, and notes its replicas in s.
func (m *merger) readDirs(broker int32, reports []dirReport, s *dirSurvey) []plan.LogDir {
	type replica struct {
		id     plan.PartitionID
		future bool
	}
	type sighting struct {
		Dir   string
		Bytes int64
	}
	seen := map[replica]sighting{}
	var dirs []plan.LogDir
	for _, report := range reports {
		i := slices.IndexFunc(dirs, func(d plan.LogDir) bool { return d.Path == report.Path })
		if i < 0 {
			if i = len(dirs); i == maxWidth {
				m.fail(&plan.BrokerError{Broker: broker, Err: tooLarge(maxWidth, "log dirs")})
				return nil
			}
			dirs = append(dirs, plan.LogDir{Path: report.Path})
		}
		dir := &dirs[i]
		dir.Offline = dir.Offline || report.Error != ""
		for _, r := range report.Replicas {
			id, is := r.Name.id, sighting{report.Path, int64(r.Size.Value)}
			was, again := seen[replica{id, r.Future}]
			seen[replica{id, r.Future}], s.topics[id.Topic] = is, true
			switch at, listed := m.partitions[id]; {
			case again && was != is:
				m.fail(&plan.PartitionError{Partition: id, Err: conflict(fmt.Sprintf("its replica on broker %d", broker), was, is)})
			case again:
			case !listed:
				dir.Other += r.Size.Value
				s.hidden = append(s.hidden, plan.ReplicaID{Partition: id, Broker: broker})
			case !slices.Contains(m.cluster.Partitions[at].Replicas, broker):
				dir.Other += r.Size.Value
				s.strays = append(s.strays, plan.Stray{Partition: id, Broker: broker, Dir: report.Path, Size: r.Size})
			default:
				noteReplica(s.partition(at, &m.cluster), broker, report.Path, r)
			}
		}
	}
	if len(dirs) > 0 {
		s.failed[broker] = nil
	}
	for _, dir := range dirs {
		if dir.Offline {
			s.failed[broker] = append(s.failed[broker], dir.Path)
		}
	}
	return dirs
}

// partition returns what has been found of the cluster's partition at an index.
func (s *dirSurvey) partition(at int, c *plan.Cluster) *plan.Partition {
	found, listed := &s.found[at], &c.Partitions[at]
	if found.Replicas == nil {
		*found = plan.Partition{Topic: listed.Topic, Partition: listed.Partition, Replicas: listed.Replicas, Dirs: make([]string, len(listed.Replicas))}
	}
	return found
}

// dir returns where a broker reported its replica of the partition at an index, or "".
func (s *dirSurvey) dir(at int, broker int32) string {
	return plan.Placement{Replicas: s.found[at].Replicas, Dirs: s.found[at].Dirs}.Dir(broker)
}

func noteReplica(found *plan.Partition, broker int32, dir string, r replicaReport) {
	if !r.Future {
		found.Dirs[slices.Index(found.Replicas, broker)], found.Size = dir, plan.Known(max(found.Size.Value, r.Size.Value))
		return
	}
	if found.FutureDirs == nil {
		found.FutureDirs = map[int32]string{}
	}
	found.FutureDirs[broker] = dir
}
