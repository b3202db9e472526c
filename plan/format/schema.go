package format

import (
	"maps"
	"math"
	"slices"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/kmove/kmove/plan"
)

// This file and entry.go hold the keys of snapshots and plans. A key is never
// renamed or removed, since the files that exist must open forever.

// forms holds the form of every type that needs one.
var forms = joinForms(
	integer[int32](0, math.MaxInt32), integer[brokerOrNone](-1, math.MaxInt32), integer[int](math.MinInt, math.MaxInt),
	integer[int64](0, math.MaxInt64), integer[plan.Bytes](0, math.MaxInt64), number(parseFloat, appendFloat),
	form{write: json.MarshalToFunc(writeText)},
	textMap[map[string]string](), textMap[byBroker[string]](),
	converted(formatCleanup, parseCleanup), converted(formatDuration, parseDuration),
	converted(newHiddenJSON, hiddenJSON.value, "topic", "partition", "broker"),
	converted(newStrayJSON, strayJSON.value, "topic", "partition", "broker"),
	converted(newMeasurementJSON, measurementJSON.value, "load"),
	converted(
		func(v *[][]int32) []brokerList { return convert(*v, func(r []int32) brokerList { return r }) },
		func(w []brokerList) ([][]int32, error) {
			return convert(w, func(r brokerList) []int32 { return r }), nil
		},
	),
	twin(func(v *plan.LogDir) *logDirJSON { return (*logDirJSON)(v) }, "path"),
	twin(func(v *plan.Limits) *limitsJSON { return (*limitsJSON)(v) }),
	twin(func(v *plan.Topic) *topicJSON { return (*topicJSON)(v) }),
	twin(func(v *plan.Retention) *retentionJSON { return (*retentionJSON)(v) }),
	twin(func(v *plan.PartitionID) *partitionIDJSON { return (*partitionIDJSON)(v) }, "topic", "partition"),
	twin(func(v *plan.Cost) *costJSON { return (*costJSON)(v) }),
	twin(func(v *plan.Unread) *unreadJSON { return (*unreadJSON)(v) }, "group"),
	twin(func(v *plan.Creation) *creationJSON { return (*creationJSON)(v) }, "topic", "replicas"),
	twin(func(v *plan.Growth) *growthJSON { return (*growthJSON)(v) }, "topic", "first", "replicas"),
	twin(func(v *plan.RetentionCut) *cutJSON { return (*cutJSON)(v) }, "topic", "to"),
	twin(func(v *plan.Shortfall) *shortfallJSON { return (*shortfallJSON)(v) }, "cause"),
	twin(func(v *plan.Hazard) *hazardJSON { return (*hazardJSON)(v) }, "risk"),
	twin(func(v *plan.Warning) *warningJSON { return (*warningJSON)(v) }, "kind"),
	ruleForms,
)

// The options of the JSON library: reading passes over unknown keys, and
// readingRules refuses them.
var (
	reading      = json.WithUnmarshalers(forms.read)
	readingRules = json.JoinOptions(reading, json.RejectUnknownMembers(true))
	writing      = json.JoinOptions(json.WithMarshalers(forms.write), json.Deterministic(true), jsontext.PreserveRawStrings(true),
		jsontext.AllowDuplicateNames(true)) // there are none, and looking for them takes time
)

// head holds the top-level keys of a snapshot or plan, less "partitions".
type head struct {
	Version    plan.Optional[int32] `json:"version,omitzero"`
	OwnVersion plan.Optional[int32] `json:"kmove,omitzero"`
	ClusterID  string               `json:"cluster_id,omitzero"`
	Rules      rulesJSON            `json:"rules,omitempty"`

	Brokers      []brokerJSON          `json:"brokers,omitzero"`
	Topics       map[string]plan.Topic `json:"topic_settings,omitzero"`
	Hidden       []plan.ReplicaID      `json:"hidden_replicas,omitzero"`
	Strays       []plan.Stray          `json:"strays,omitzero"`
	Measurements plan.Measurements     `json:"measurements,omitzero"`

	Cost        *plan.Cost          `json:"cost,omitzero"`
	Bound       *plan.Cost          `json:"bound,omitzero"`
	Hazards     []plan.Hazard       `json:"hazards,omitzero"`
	Shortfalls  []plan.Shortfall    `json:"shortfalls,omitzero"`
	Warnings    []plan.Warning      `json:"warnings,omitzero"`
	Drained     []int32             `json:"drained,omitzero"`
	MaxDiskFill float64             `json:"max_disk_fill,omitzero"`
	Creations   []plan.Creation     `json:"creations,omitzero"`
	Growths     []plan.Growth       `json:"growths,omitzero"`
	Cuts        []plan.RetentionCut `json:"retention_cuts,omitzero"`
	Unclean     []plan.PartitionID  `json:"unclean_elections,omitzero"`
	TopicIDs    map[string]string   `json:"topic_ids,omitzero"`
}

func clusterHead(c plan.Cluster) head {
	return head{
		ClusterID: c.ID, Rules: rulesJSON(c.Rules), Brokers: append([]brokerJSON{}, convert(c.Brokers, newBrokerJSON)...),
		Topics: c.Topics, Hidden: c.Hidden, Strays: c.Strays, Measurements: c.Measurements,
	}
}

func (h *head) cluster() plan.Cluster {
	c := plan.Cluster{ID: h.ClusterID, Rules: plan.Rules(h.Rules), Topics: h.Topics, Hidden: h.Hidden, Strays: h.Strays, Measurements: h.Measurements}
	c.Brokers = append(c.Brokers, convert(h.Brokers, brokerJSON.value)...)
	return c
}

func planHead(p plan.Plan) head {
	return head{
		ClusterID: p.ClusterID, Rules: rulesJSON(p.Rules), Cost: new(p.Cost()), Bound: &p.Bound,
		Hazards: p.Hazards, Shortfalls: p.Shortfalls, Warnings: p.Warnings, Drained: p.Drained, MaxDiskFill: p.MaxDiskFill,
		Creations: p.Creations, Growths: p.Growths, Cuts: p.Cuts, Unclean: p.Unclean, TopicIDs: p.TopicIDs,
	}
}

func (h *head) plan() plan.Plan {
	return plan.Plan{
		ClusterID: h.ClusterID, Rules: plan.Rules(h.Rules), Bound: orZero(h.Bound),
		Hazards: h.Hazards, Shortfalls: h.Shortfalls, Warnings: h.Warnings, Drained: h.Drained, MaxDiskFill: h.MaxDiskFill,
		Creations: h.Creations, Growths: h.Growths, Cuts: h.Cuts, Unclean: h.Unclean, TopicIDs: h.TopicIDs,
	}
}

type brokerJSON struct {
	ID           plan.Optional[int32]   `json:"id,omitzero"`
	Rack         string                 `json:"rack,omitzero"`
	Offline      bool                   `json:"offline,omitzero"`
	Cordoned     bool                   `json:"cordoned,omitzero"`
	Weight       plan.Optional[float64] `json:"weight,omitzero"`
	Limits       plan.Limits            `json:"capacity,omitzero"`
	LogDirs      []plan.LogDir          `json:"log_dirs,omitzero"`
	LogDirsError string                 `json:"log_dirs_error,omitzero"`
	// The output of kafka-log-dirs has a list of brokers too, with these keys.
	brokerReport
}

func newBrokerJSON(b plan.Broker) brokerJSON {
	return brokerJSON{plan.Known(b.ID), b.Rack, b.Offline, b.Cordoned, b.Weight, b.Limits, b.LogDirs, b.LogDirsError, brokerReport{}}
}

func (b brokerJSON) value() plan.Broker {
	return plan.Broker{
		ID: b.ID.Value, Rack: b.Rack, Offline: b.Offline, Cordoned: b.Cordoned, Weight: b.Weight, Limits: b.Limits,
		LogDirs: b.LogDirs, LogDirsError: b.LogDirsError,
	}
}

type logDirJSON struct {
	Path     string                    `json:"path"`
	Total    plan.Optional[plan.Bytes] `json:"total_bytes,omitzero"`
	Other    plan.Bytes                `json:"other_bytes,omitzero"`
	Volume   string                    `json:"volume,omitzero"`
	Offline  bool                      `json:"offline,omitzero"`
	Cordoned bool                      `json:"cordoned,omitzero"`
}

type limitsJSON struct {
	BytesInPerSec  plan.Optional[float64] `json:"bytes_in_per_sec,omitzero"`
	BytesOutPerSec plan.Optional[float64] `json:"bytes_out_per_sec,omitzero"`
	CPU            plan.Optional[float64] `json:"cpu,omitzero"`
}

type topicJSON struct {
	ID              string            `json:"id,omitzero"`
	MinISR          int               `json:"min_isr,omitzero"`
	Internal        bool              `json:"internal,omitzero"`
	UncleanElection bool              `json:"unclean_election,omitzero"`
	Cleanup         plan.Cleanup      `json:"cleanup,omitzero"`
	Tiered          bool              `json:"tiered,omitzero"`
	Retention       plan.Retention    `json:"retention,omitzero"`
	Overrides       map[string]string `json:"overrides,omitzero"`
}

type retentionJSON struct {
	Time plan.Optional[time.Duration] `json:"time,omitzero"`
	Size plan.Optional[plan.Bytes]    `json:"bytes,omitzero"`
}

type partitionIDJSON struct {
	Topic     string `json:"topic"`
	Partition int32  `json:"partition"`
}

type hiddenJSON struct {
	partitionIDJSON
	Broker int32 `json:"broker"`
}

func newHiddenJSON(h *plan.ReplicaID) hiddenJSON {
	return hiddenJSON{partitionIDJSON(h.Partition), h.Broker}
}

func (h hiddenJSON) value() (plan.ReplicaID, error) {
	return plan.ReplicaID{Partition: plan.PartitionID(h.partitionIDJSON), Broker: h.Broker}, nil
}

type strayJSON struct {
	partitionIDJSON
	Broker int32                     `json:"broker"`
	Dir    string                    `json:"log_dir,omitzero"`
	Size   plan.Optional[plan.Bytes] `json:"size_bytes,omitzero"`
}

func newStrayJSON(s *plan.Stray) strayJSON {
	return strayJSON{partitionIDJSON(s.Partition), s.Broker, s.Dir, s.Size}
}

func (s strayJSON) value() (plan.Stray, error) {
	return plan.Stray{Partition: plan.PartitionID(s.partitionIDJSON), Broker: s.Broker, Dir: s.Dir, Size: s.Size}, nil
}

type measurementJSON struct {
	Load       plan.Aim           `json:"load"`
	Source     string             `json:"source,omitzero"`
	At         string             `json:"at,omitzero"`
	WindowMS   float64            `json:"window_ms,omitzero"`
	Partitions map[string][]int32 `json:"partitions,omitzero"`
}

func newMeasurementJSON(m *plan.Measurement) measurementJSON {
	w := measurementJSON{Load: m.Load, Source: m.Source, WindowMS: float64(m.Window) / float64(time.Millisecond), Partitions: m.Partitions}
	if !m.At.IsZero() {
		w.At = m.At.UTC().Format(time.RFC3339Nano)
	}
	return w
}

func (w measurementJSON) value() (plan.Measurement, error) {
	window := math.Round(w.WindowMS * float64(time.Millisecond))
	m := plan.Measurement{Load: w.Load, Source: w.Source, Window: time.Duration(window), Partitions: w.Partitions}
	if window >= math.MaxInt64 {
		return m, invalid("a window of %v ms is too long", w.WindowMS)
	}
	if w.At != "" && m.At.UnmarshalText([]byte(w.At)) != nil {
		return m, invalid(`%s is not a time such as "2030-01-31T12:00:00Z"`, excerpt(w.At))
	}
	for numbers := range maps.Values(m.Partitions) {
		slices.Sort(numbers)
	}
	return m, nil
}

type costJSON struct {
	Moves         int        `json:"moves"`
	DiskMoves     int        `json:"disk_moves"`
	Bytes         plan.Bytes `json:"bytes"`
	LeaderChanges int        `json:"leader_changes"`
}

type unreadJSON struct {
	Group   string `json:"group"`
	Records int64  `json:"records"`
}

type creationJSON struct {
	Topic    string            `json:"topic"`
	Replicas [][]int32         `json:"replicas"`
	Configs  map[string]string `json:"configs,omitzero"`
	Replace  bool              `json:"replace,omitzero"`
	Unread   []plan.Unread     `json:"unread,omitzero"`
}

type growthJSON struct {
	Topic    string    `json:"topic"`
	First    int32     `json:"first"`
	Replicas [][]int32 `json:"replicas"`
}

type cutJSON struct {
	Topic  string         `json:"topic"`
	To     plan.Retention `json:"to"`
	Local  bool           `json:"local,omitzero"`
	Saved  plan.Bytes     `json:"saved_bytes,omitzero"`
	Unread []plan.Unread  `json:"unread,omitzero"`
}

type shortfallJSON struct {
	Cause     plan.Cause           `json:"cause"`
	Topic     string               `json:"topic,omitzero"`
	Partition plan.Optional[int32] `json:"partition,omitzero"`
	Broker    plan.Optional[int32] `json:"broker,omitzero"`
	Rack      string               `json:"rack,omitzero"`
	Detail    string               `json:"detail,omitzero"`
}

type hazardJSON struct {
	Risk       plan.Risk `json:"risk"`
	Topic      string    `json:"topic,omitzero"`
	Partitions []int32   `json:"partitions,omitzero"`
}

type warningJSON struct {
	Kind       plan.WarningKind     `json:"kind"`
	Topic      string               `json:"topic,omitzero"`
	Partitions []int32              `json:"partitions,omitzero"`
	Broker     plan.Optional[int32] `json:"broker,omitzero"`
	Dir        string               `json:"log_dir,omitzero"`
	Detail     string               `json:"detail,omitzero"`
}

// cleanupNames are Kafka's spellings of the policies, in the order of their values.
var cleanupNames = []string{"delete", "compact", "compact,delete"}

// cleanupName refuses to be written unless it is one of cleanupNames.
type cleanupName string

func (n cleanupName) MarshalText() ([]byte, error) {
	_, err := parseCleanup(n)
	return []byte(n), err
}

func formatCleanup(c *plan.Cleanup) cleanupName {
	if *c < 0 || int(*c) >= len(cleanupNames) {
		return "unknown"
	}
	return cleanupName(cleanupNames[*c])
}

func parseCleanup(name cleanupName) (plan.Cleanup, error) {
	if name == "delete,compact" {
		return plan.CleanupCompactDelete, nil
	}
	if i := slices.Index(cleanupNames, string(name)); i >= 0 {
		return plan.Cleanup(i), nil
	}
	return 0, invalid("%s is not one of the cleanup policies %q", excerpt(string(name)), cleanupNames)
}

func formatDuration(d *plan.Optional[time.Duration]) *string {
	if !d.Known {
		return nil
	}
	return new(d.Value.String())
}

func parseDuration(text *string) (plan.Optional[time.Duration], error) {
	d, err := time.ParseDuration(orZero(text))
	if err != nil {
		return plan.Optional[time.Duration]{}, invalid(`%s is not a duration such as "168h" or "1h30m"`, excerpt(orZero(text)))
	}
	return plan.Known(d), nil
}

// convert maps a slice, and keeps a nil one nil.
func convert[T, U any](items []T, f func(T) U) []U {
	if items == nil {
		return nil
	}
	out := make([]U, len(items))
	for i, item := range items {
		out[i] = f(item)
	}
	return out
}

func orZero[T any](p *T) (v T) {
	if p != nil {
		v = *p
	}
	return v
}
