package format

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/kmove/kmove/plan"
)

// This file draws the conclusions that the output of Kafka's tools supports
// but does not state. Each one comes with a note.

// notes are sentences for people.
type notes []string

func (n *notes) note(format string, args ...any) { *n = append(*n, fmt.Sprintf(format, args...)) }

// some names the first few items for a note, and counts the rest.
func some[T any](items []T) string {
	const most = 5
	text := strings.Join(convert(items[:min(len(items), most)], func(item T) string { return fmt.Sprint(item) }), ", ")
	if len(items) > most {
		text += fmt.Sprintf(" and %d more", len(items)-most)
	}
	return text
}

// serves reports whether p shows that the broker's replica is working. Kafka
// leaves the last replica in the ISR when it fails, so the ISR of a partition
// without a leader shows nothing.
func serves(p *plan.Partition, broker int32) bool {
	if slices.Contains(p.Offline, broker) || p.Leader == plan.Known(plan.NoLeader) {
		return false
	}
	return p.Leader == plan.Known(broker) || slices.Contains(p.ISR, broker)
}

// lapsed reports whether p shows that the broker's replica should be working and is not.
func lapsed(p *plan.Partition, broker int32) bool {
	expected := p.ISR != nil && !slices.Contains(p.Adding, broker) && !slices.Contains(p.Observers, broker)
	return slices.Contains(p.Offline, broker) || expected && !serves(p, broker)
}

// markDeadBrokers takes a broker to be offline if a listing shows replicas of
// it that are not working, and no file shows a sign of life. A broker that is
// only far behind looks the same, and is no better a place for new replicas.
// One lagging replica is too little to go by, and only gets a note.
func (m *merger) markDeadBrokers(files []*File) {
	alive, lagging, dead := map[int32]bool{}, map[int32]bool{}, map[int32]bool{}
	listsLive, hasListing := false, false
	for _, f := range files {
		listsLive = listsLive || f.listsLiveBrokers
		hasListing = hasListing || f.kind != KindSnapshot && f.kind != KindReassignment
		for _, b := range f.registered {
			alive[b.ID] = true
		}
		for _, b := range f.logDirs {
			alive[b.Reporter.Value] = alive[b.Reporter.Value] || len(b.Reported) > 0
		}
		// A snapshot without partitions only adds racks, disks or brokers.
		if f.kind == KindSnapshot && len(f.state.Partitions) > 0 {
			for _, b := range f.state.Brokers {
				alive[b.ID] = true
			}
		}
	}
	if !hasListing {
		return
	}
	for i := range m.cluster.Partitions {
		p := &m.cluster.Partitions[i]
		for _, id := range p.Replicas {
			if listsLive || lapsed(p, id) {
				dead[id] = listsLive || lagging[id] || slices.Contains(p.Offline, id) || p.Leader == plan.Known(plan.NoLeader)
				lagging[id] = true
			} else if serves(p, id) {
				alive[id] = true
			}
		}
	}
	for i := range m.cluster.Brokers {
		switch b := &m.cluster.Brokers[i]; {
		case b.Offline || alive[b.ID] || !lagging[b.ID]:
		case listsLive:
			b.Offline = true
			m.note("broker %d is taken to be offline: it holds replicas, and kcat does not list it among the brokers", b.ID)
		case dead[b.ID]:
			b.Offline = true
			m.note("broker %d is taken to be offline: it leads nothing and none of its replicas is in sync; if it is running, add %s", b.ID, KindLogDirs)
		default:
			m.note("broker %d may be down: it leads nothing, and its one replica is out of sync; it is taken to be live, so check before you move replicas there", b.ID)
		}
	}
}

// addHidden records the replicas that only kafka-log-dirs shows.
func (m *merger) addHidden(hidden []plan.ReplicaID) {
	before := len(m.cluster.Hidden)
	m.cluster.Hidden = union(m.cluster.Hidden, hidden)
	topics := map[string]bool{}
	for _, h := range m.cluster.Hidden[before:] {
		topics[h.Partition.Topic] = true
	}
	if len(topics) > 0 {
		m.note("kafka-log-dirs shows replicas of %s that no other file lists, so no plan can move them; describe every topic to include them",
			some(slices.Sorted(maps.Keys(topics))))
	}
}

// addStrays records the directories that old reassignments left behind. If an
// in-sync replica is missing as well, the partition moved between the two
// commands, and the files do not belong together.
func (m *merger) addStrays(s *dirSurvey) {
	var names []string
	for _, stray := range s.strays {
		at := m.partitions[stray.Partition]
		p := &m.cluster.Partitions[at]
		missing := slices.IndexFunc(p.Replicas, func(id int32) bool {
			failed, answered := s.failed[id]
			return answered && len(failed) == 0 && p.InSync(id) && s.dir(at, id) == ""
		})
		if missing >= 0 {
			m.fail(&plan.PartitionError{Partition: stray.Partition, Err: fmt.Errorf(
				"%w: kafka-log-dirs has it on broker %d and not on broker %d, but its replicas are %v; take both files again, one just after the other",
				ErrConflict, stray.Broker, p.Replicas[missing], p.Replicas)})
		}
		names = append(names, fmt.Sprintf("%v on broker %d (%v)", stray.Partition, stray.Broker, stray.Size))
	}
	if m.cluster.Strays = union(m.cluster.Strays, s.strays); len(names) > 0 {
		m.note("stray directories, which belong to no replica, take up disk space: %s", some(names))
	}
}

// markFailedReplicas finds the replicas on failed log dirs. Kafka cannot list
// what such a dir holds, so they are the ones that the broker's other dirs lack.
func (m *merger) markFailedReplicas(s *dirSurvey) {
	lost := map[int32][]plan.PartitionID{}
	for at := range m.cluster.Partitions {
		p := &m.cluster.Partitions[at]
		for i, id := range p.Replicas {
			failed := s.failed[id]
			if len(failed) == 0 {
				continue
			}
			dir := s.dir(at, id)
			missing := dir == "" && !serves(p, id) && !slices.Contains(p.Adding, id) && (s.topics[p.Topic] || lapsed(p, id))
			if !missing && !slices.Contains(failed, dir) {
				continue
			}
			p.Offline, lost[id] = union(p.Offline, []int32{id}), append(lost[id], p.ID())
			if missing && len(failed) == 1 && (p.Dirs == nil || p.Dirs[i] == "") {
				s.partition(at, &m.cluster).Dirs[i] = failed[0]
			}
		}
	}
	for _, id := range slices.Sorted(maps.Keys(lost)) {
		m.note("the log dir %s of broker %d has failed, so its replicas of %s are offline", some(s.failed[id]), id, some(lost[id]))
	}
}

// union returns have followed by those of more that it lacks, and changes neither.
func union[T comparable](have, more []T) []T {
	if len(more) == 0 {
		return have
	}
	seen := make(map[T]bool, len(have))
	for _, item := range have {
		seen[item] = true
	}
	have = slices.Clip(have)
	for _, item := range more {
		if !seen[item] {
			have, seen[item] = append(have, item), true
		}
	}
	return have
}
