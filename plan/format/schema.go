package format

import (
	"cmp"
	"math"
	"slices"
	"time"

	"github.com/kmove/kmove/plan"
)

// The keys of every value in a snapshot or plan. They are fixed: files that
// exist must open forever.

// anyDir is how Kafka spells a log dir that is left open.
const anyDir = "any"

var (
	sizeJSON     = optional(bytesJSON)
	leaderJSON   = optional(integer[int32](int64(plan.NoLeader), math.MaxInt32))
	replicasJSON = perReplica(idJSON, func(s *scanner) *slab[int32] { return &s.numbers })
	configsJSON  = dictionary(nameKey, textJSON)
	dirsJSON     = perReplica(codec[string]{
		read: func(s *scanner, dir *string) {
			switch *dir = s.text(); *dir {
			case anyDir:
				*dir = ""
			case "":
				s.reject(s.here(), invalid(`a log dir is empty; write a path or "any"`))
			}
		},
		write: func(w *writer, dir *string) { w.text(cmp.Or(*dir, anyDir)) },
	}, func(s *scanner) *slab[string] { return &s.paths })
)

var placementJSON = record(
	key("replicas", replicasJSON, func(p *plan.Placement) *[]int32 { return &p.Replicas }),
	key("log_dirs", dirsJSON, func(p *plan.Placement) *[]string { return &p.Dirs }),
)

var entryJSON = record(
	key("topic", textJSON, func(e *entry) *string { return &e.Topic }).needed(),
	key("partition", idJSON, func(e *entry) *int32 { return &e.Partition.Partition }).needed(),
	key("replicas", replicasJSON, func(e *entry) *[]int32 { return &e.Replicas }),
	key("log_dirs", dirsJSON, func(e *entry) *[]string { return &e.Dirs }),
	key("from", placementJSON, func(e *entry) *plan.Placement { return &e.from }),
	key("replaces", placementJSON, func(e *entry) *plan.Placement { return &e.replaces }),
	key("leader", leaderJSON, func(e *entry) *plan.Optional[int32] { return &e.Leader }),
	key("isr", replicasJSON, func(e *entry) *[]int32 { return &e.ISR }),
	key("adding", replicasJSON, func(e *entry) *[]int32 { return &e.Adding }),
	key("removing", replicasJSON, func(e *entry) *[]int32 { return &e.Removing }),
	key("in_flight", placementJSON, func(e *entry) *plan.Placement { return &e.inFlight }),
	key("future_log_dirs", dictionary(numberKey, textJSON), func(e *entry) *map[int32]string { return &e.FutureDirs }),
	key("size_bytes", sizeJSON, func(e *entry) *plan.Optional[plan.Bytes] { return &e.Size }),
	key("bytes_in_per_sec", optional(floatJSON), func(e *entry) *plan.Optional[float64] { return &e.Traffic }),
	key("bytes_out_per_sec", optional(floatJSON), func(e *entry) *plan.Optional[float64] { return &e.Egress }),
	key("cpu", optional(floatJSON), func(e *entry) *plan.Optional[float64] { return &e.CPU }),
	key("follower_cpu", optional(floatJSON), func(e *entry) *plan.Optional[float64] { return &e.FollowerCPU }),
	key("copy_bytes", sizeJSON, func(e *entry) *plan.Optional[plan.Bytes] { return &e.copied }),
	key("elect", boolJSON, func(e *entry) *bool { return &e.elect }),
	key("temporary", boolJSON, func(e *entry) *bool { return &e.temporary }),
	key("priority", intJSON, func(e *entry) *int { return &e.priority }),
	key("reason", text[plan.Reason](), func(e *entry) *plan.Reason { return &e.reason }),
)

var logDirJSON = record(
	key("path", textJSON, func(d *plan.LogDir) *string { return &d.Path }).needed(),
	key("total_bytes", sizeJSON, func(d *plan.LogDir) *plan.Optional[plan.Bytes] { return &d.Total }),
	key("other_bytes", bytesJSON, func(d *plan.LogDir) *plan.Bytes { return &d.Other }),
	key("volume", textJSON, func(d *plan.LogDir) *string { return &d.Volume }),
	key("offline", boolJSON, func(d *plan.LogDir) *bool { return &d.Offline }),
	key("cordoned", boolJSON, func(d *plan.LogDir) *bool { return &d.Cordoned }),
)

var limitsFields = []field[plan.Limits]{
	key("bytes_in_per_sec", optional(floatJSON), func(l *plan.Limits) *plan.Optional[float64] { return &l.BytesInPerSec }),
	key("bytes_out_per_sec", optional(floatJSON), func(l *plan.Limits) *plan.Optional[float64] { return &l.BytesOutPerSec }),
	key("cpu", optional(floatJSON), func(l *plan.Limits) *plan.Optional[float64] { return &l.CPU }),
}

var brokerFields = []field[brokerEntry]{
	key("id", optional(idJSON), func(b *brokerEntry) *plan.Optional[int32] { return &b.id }),
	key("rack", textJSON, func(b *brokerEntry) *string { return &b.Rack }),
	key("offline", boolJSON, func(b *brokerEntry) *bool { return &b.Offline }),
	key("cordoned", boolJSON, func(b *brokerEntry) *bool { return &b.Cordoned }),
	key("weight", optional(floatJSON), func(b *brokerEntry) *plan.Optional[float64] { return &b.Weight }),
	key("capacity", record(limitsFields...), func(b *brokerEntry) *plan.Limits { return &b.Limits }),
	key("log_dirs", list(logDirJSON, maxWidth, "log dirs of one broker"), func(b *brokerEntry) *[]plan.LogDir { return &b.LogDirs }),
}

// cleanupNames are Kafka's spellings of the policies, in the order of their values.
var cleanupNames = []string{"delete", "compact", "compact,delete"}

func parseCleanup(text string) (plan.Cleanup, error) {
	if text == "delete,compact" {
		return plan.CleanupCompactDelete, nil
	}
	if i := slices.Index(cleanupNames, text); i >= 0 {
		return plan.Cleanup(i), nil
	}
	return 0, invalid("%s is not one of the cleanup policies %q", excerpt(text), cleanupNames)
}

// spelled is a value that is written as text.
func spelled[T comparable](parse func(string) (T, error), format func(T) string) codec[T] {
	return codec[T]{
		read: func(s *scanner, v *T) {
			s.peek()
			at := s.here()
			var err error
			if *v, err = parse(s.text()); err != nil {
				s.reject(at, err)
			}
		},
		write: func(w *writer, v *T) {
			_, err := parse(format(*v))
			w.err = cmp.Or(w.err, err)
			w.text(format(*v))
		},
		zero: isZero[T],
	}
}

var cleanupJSON = spelled(parseCleanup, func(c plan.Cleanup) string {
	if c < 0 || int(c) >= len(cleanupNames) {
		return "unknown"
	}
	return cleanupNames[c]
})

var durationJSON = spelled(func(text string) (time.Duration, error) {
	d, err := time.ParseDuration(text)
	if err != nil {
		return 0, invalid(`%s is not a duration such as "168h" or "1h30m"`, excerpt(text))
	}
	return d, nil
}, time.Duration.String)

var retentionJSON = record(
	key("time", optional(durationJSON), func(r *plan.Retention) *plan.Optional[time.Duration] { return &r.Time }),
	key("bytes", sizeJSON, func(r *plan.Retention) *plan.Optional[plan.Bytes] { return &r.Size }),
)

var topicJSON = record(
	key("id", textJSON, func(t *plan.Topic) *string { return &t.ID }),
	key("min_isr", intJSON, func(t *plan.Topic) *int { return &t.MinISR }),
	key("internal", boolJSON, func(t *plan.Topic) *bool { return &t.Internal }),
	key("unclean_election", boolJSON, func(t *plan.Topic) *bool { return &t.UncleanElection }),
	key("cleanup", cleanupJSON, func(t *plan.Topic) *plan.Cleanup { return &t.Cleanup }),
	key("tiered", boolJSON, func(t *plan.Topic) *bool { return &t.Tiered }),
	key("retention", retentionJSON, func(t *plan.Topic) *plan.Retention { return &t.Retention }),
	key("overrides", configsJSON, func(t *plan.Topic) *map[string]string { return &t.Overrides }),
)

var hiddenJSON = record(
	key("topic", textJSON, func(h *plan.ReplicaID) *string { return &h.Partition.Topic }).needed(),
	key("partition", idJSON, func(h *plan.ReplicaID) *int32 { return &h.Partition.Partition }).needed(),
	key("broker", idJSON, func(h *plan.ReplicaID) *int32 { return &h.Broker }).needed(),
)

var partitionIDJSON = record(
	key("topic", textJSON, func(id *plan.PartitionID) *string { return &id.Topic }).needed(),
	key("partition", idJSON, func(id *plan.PartitionID) *int32 { return &id.Partition }).needed(),
)

var costJSON = record(
	key("moves", intJSON, func(c *plan.Cost) *int { return &c.Moves }).always(),
	key("disk_moves", intJSON, func(c *plan.Cost) *int { return &c.DiskMoves }).always(),
	key("bytes", bytesJSON, func(c *plan.Cost) *plan.Bytes { return &c.Bytes }).always(),
	key("leader_changes", intJSON, func(c *plan.Cost) *int { return &c.LeaderChanges }).always(),
)

var (
	newPartitionsJSON = list(replicasJSON, maxPartitions, "partitions")
	unreadJSON        = list(record(
		key("group", textJSON, func(u *plan.Unread) *string { return &u.Group }).needed(),
		key("records", integer[int64](0, math.MaxInt64), func(u *plan.Unread) *int64 { return &u.Records }).always(),
	), maxPartitions, "groups")
)

var creationJSON = record(
	key("topic", textJSON, func(c *plan.Creation) *string { return &c.Topic }).needed(),
	key("replicas", newPartitionsJSON, func(c *plan.Creation) *[][]int32 { return &c.Replicas }).needed(),
	key("configs", configsJSON, func(c *plan.Creation) *map[string]string { return &c.Configs }),
	key("replace", boolJSON, func(c *plan.Creation) *bool { return &c.Replace }),
	key("unread", unreadJSON, func(c *plan.Creation) *[]plan.Unread { return &c.Unread }),
)

var growthJSON = record(
	key("topic", textJSON, func(g *plan.Growth) *string { return &g.Topic }).needed(),
	key("first", idJSON, func(g *plan.Growth) *int32 { return &g.First }).needed(),
	key("replicas", newPartitionsJSON, func(g *plan.Growth) *[][]int32 { return &g.Replicas }).needed(),
)

var cutJSON = record(
	key("topic", textJSON, func(c *plan.RetentionCut) *string { return &c.Topic }).needed(),
	key("to", retentionJSON, func(c *plan.RetentionCut) *plan.Retention { return &c.To }).needed(),
	key("local", boolJSON, func(c *plan.RetentionCut) *bool { return &c.Local }),
	key("saved_bytes", bytesJSON, func(c *plan.RetentionCut) *plan.Bytes { return &c.Saved }),
	key("unread", unreadJSON, func(c *plan.RetentionCut) *[]plan.Unread { return &c.Unread }),
)

var shortfallJSON = record(
	key("cause", text[plan.Cause](), func(s *plan.Shortfall) *plan.Cause { return &s.Cause }).needed(),
	key("topic", textJSON, func(s *plan.Shortfall) *string { return &s.Topic }),
	key("partition", optional(idJSON), func(s *plan.Shortfall) *plan.Optional[int32] { return &s.Partition }),
	key("broker", optional(idJSON), func(s *plan.Shortfall) *plan.Optional[int32] { return &s.Broker }),
	key("rack", textJSON, func(s *plan.Shortfall) *string { return &s.Rack }),
	key("detail", textJSON, func(s *plan.Shortfall) *string { return &s.Detail }),
)

var hazardJSON = record(
	key("risk", text[plan.Risk](), func(h *plan.Hazard) *plan.Risk { return &h.Risk }).needed(),
	key("topic", textJSON, func(h *plan.Hazard) *string { return &h.Topic }),
	key("partitions", list(idJSON, maxPartitions, "partitions"), func(h *plan.Hazard) *[]int32 { return &h.Partitions }),
)

// The top-level keys, less the brokers and partitions.
var (
	headFields = []field[document]{
		key("version", optional(idJSON), func(d *document) *plan.Optional[int32] { return &d.version }),
		key("kmove", versionJSON("kmove", secondVersion), func(d *document) *int32 { return &d.ownVersion }),
		key("cluster_id", textJSON, func(d *document) *string { return &d.cluster.ID }),
		key("rules", rulesJSON, func(d *document) *plan.Rules { return &d.cluster.Rules }),
	}
	snapshotFields = []field[document]{
		key("topic_settings", dictionary(nameKey, topicJSON), func(d *document) *map[string]plan.Topic { return &d.cluster.Topics }),
		key("hidden_replicas", list(hiddenJSON, maxReplicas, "replicas"), func(d *document) *[]plan.ReplicaID { return &d.cluster.Hidden }),
	}
	planFields = []field[document]{
		key("cost", costJSON, func(d *document) *plan.Cost { return &d.cost }),
		key("bound", costJSON, func(d *document) *plan.Cost { return &d.plan.Bound }),
		key("hazards", list(hazardJSON, maxPartitions, "hazards"), func(d *document) *[]plan.Hazard { return &d.plan.Hazards }),
		key("shortfalls", list(shortfallJSON, maxPartitions, "shortfalls"), func(d *document) *[]plan.Shortfall { return &d.plan.Shortfalls }),
		key("drained", list(idJSON, maxBrokers, "brokers"), func(d *document) *[]int32 { return &d.plan.Drained }),
		key("max_disk_fill", floatJSON, func(d *document) *float64 { return &d.plan.MaxDiskFill }),
		key("creations", list(creationJSON, maxPartitions, "topics"), func(d *document) *[]plan.Creation { return &d.plan.Creations }),
		key("growths", list(growthJSON, maxPartitions, "topics"), func(d *document) *[]plan.Growth { return &d.plan.Growths }),
		key("retention_cuts", list(cutJSON, maxBrokers, "retention cuts"), func(d *document) *[]plan.RetentionCut { return &d.plan.Cuts }),
		key("unclean_elections", list(partitionIDJSON, maxPartitions, "partitions"), func(d *document) *[]plan.PartitionID { return &d.plan.Unclean }),
		key("topic_ids", configsJSON, func(d *document) *map[string]string { return &d.plan.TopicIDs }),
	}
)
