package plan

import (
	"fmt"
	"slices"
	"strings"
)

// Risk names a way in which a step can lose records, redundancy or writes.
// Planning only lists risks; a plan runs once the caller accepts each by name.
type Risk string

// The risks.
const (
	// RiskUnderMinISR leaves a partition with fewer in-sync replicas than its
	// min ISR, for good or while a copy runs.
	RiskUnderMinISR Risk = "under-min-isr"
	// RiskFewerReplicas sheds followers for a while.
	RiskFewerReplicas Risk = "fewer-replicas"
	// RiskSingleReplica sheds every follower for a while. Accepting it accepts
	// RiskFewerReplicas too.
	RiskSingleReplica Risk = "single-replica"
	// RiskKeyRemap adds partitions, so that keys map to other partitions.
	RiskKeyRemap Risk = "key-remap"
	// RiskCompactedRemap does so on a compacted topic, where a key's old value
	// then outlives its newer ones.
	RiskCompactedRemap Risk = "compacted-remap"
	// RiskRetentionCut deletes records before their time.
	RiskRetentionCut Risk = "retention-cut"
	// RiskDataLoss deletes a topic with all its records.
	RiskDataLoss Risk = "data-loss"
	// RiskUncleanElection makes a leader of a replica that may lack records.
	RiskUncleanElection Risk = "unclean-election"
)

// UnmarshalText accepts the name of a risk, and nothing else.
func (r *Risk) UnmarshalText(text []byte) error {
	names := []string{
		string(RiskUnderMinISR), string(RiskFewerReplicas), string(RiskSingleReplica), string(RiskKeyRemap),
		string(RiskCompactedRemap), string(RiskRetentionCut), string(RiskDataLoss), string(RiskUncleanElection),
	}
	if !slices.Contains(names, string(text)) {
		return fmt.Errorf("%w: %q is no risk; the risks are %s", ErrInvalid, text, strings.Join(names, ", "))
	}
	*r = Risk(text)
	return nil
}

// AcceptedBy reports whether accepting the given risks accepts r.
func (r Risk) AcceptedBy(accepted []Risk) bool {
	return slices.Contains(accepted, r) || r == RiskFewerReplicas && slices.Contains(accepted, RiskSingleReplica)
}

// Hazard is a risk that a plan runs on one topic.
type Hazard struct {
	Risk  Risk
	Topic string
	// Partitions lists those at risk. Nil means the whole topic.
	Partitions []int32
}

// String names the risk and the place, and says what may happen.
func (h Hazard) String() string {
	return fmt.Sprintf("%s: %s %s", h.Risk, partitionsText(h.Topic, h.Partitions), h.Risk.effect())
}

// partitionsText names some partitions of a topic, or the topic if none is listed.
func partitionsText(topic string, partitions []int32) string {
	switch n := len(partitions); n {
	case 0:
		return fmt.Sprintf("topic %q", topic)
	case 1:
		return PartitionID{topic, partitions[0]}.String()
	default:
		return fmt.Sprintf("%v and %d more of its topic", PartitionID{topic, partitions[0]}, n-1)
	}
}

func (r Risk) effect() string {
	switch r {
	case RiskUnderMinISR:
		return "would have fewer replicas in sync than min.insync.replicas, which can stop acks=all writes"
	case RiskFewerReplicas:
		return "would have fewer replicas until they are restored"
	case RiskSingleReplica:
		return "would have one replica until the others are restored"
	case RiskKeyRemap:
		return "would map keys to other partitions"
	case RiskCompactedRemap:
		return "is compacted, and would keep old values of its keys in their old partitions"
	case RiskRetentionCut:
		return "would lose its oldest records"
	case RiskDataLoss:
		return "would lose all its records"
	case RiskUncleanElection:
		return "may lose acknowledged records"
	}
	return "is at risk"
}

type hazardKey struct {
	risk  Risk
	topic string
}

func (p Plan) hazards(c Cluster) []Hazard {
	var out []Hazard
	at := map[hazardKey]int{}
	add := func(risk Risk, topic string, partitions ...int32) {
		i, ok := at[hazardKey{risk, topic}]
		if !ok {
			i, at[hazardKey{risk, topic}] = len(out), len(out)
			out = append(out, Hazard{Risk: risk, Topic: topic})
		}
		out[i].Partitions = append(out[i].Partitions, partitions...)
	}
	for i := range p.Changes {
		ch := &p.Changes[i]
		if risk := ch.risk(c.Topics[ch.Topic].MinISR); risk != "" {
			add(risk, ch.Topic, ch.Partition)
		}
	}
	for _, s := range p.Creations {
		if s.Replace {
			add(RiskDataLoss, s.Topic)
		}
	}
	for _, s := range p.Growths {
		add(RiskKeyRemap, s.Topic)
		if c.Topics[s.Topic].Cleanup != CleanupDelete {
			add(RiskCompactedRemap, s.Topic)
		}
	}
	for _, s := range p.Cuts {
		add(RiskRetentionCut, s.Topic)
	}
	for _, id := range p.Unclean {
		add(RiskUncleanElection, id.Topic, id.Partition)
	}
	return out
}

func (c *Change) risk(minISR int) Risk {
	from, to := len(c.From.Replicas), len(c.To.Replicas)
	switch {
	case c.Temporary && to < from && to == 1:
		return RiskSingleReplica
	case to < from && to < minISR:
		return RiskUnderMinISR
	case c.Temporary && to < from:
		return RiskFewerReplicas
	case from < minISR && len(c.Added()) > 0:
		// Kafka caps min ISR at the length of the replica list, and that list
		// grows when the copy starts, before the new replica is in sync.
		return RiskUnderMinISR
	}
	return ""
}
