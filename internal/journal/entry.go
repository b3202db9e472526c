package journal

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"

	"github.com/kmove/kmove/plan"
	"github.com/kmove/kmove/plan/format"
)

// runVersion is the version of the entries' format. Version 2 added the run's id,
// and the facts about its pace, its earlier plans and its takeovers.
const runVersion = 2

// runEntry is one entry of a journal. Only the first has more than a version and facts.
type runEntry struct {
	Version    int               `json:"kmove_run,omitempty"`
	ID         string            `json:"id,omitempty"`
	ClusterID  string            `json:"cluster_id,omitempty"`
	TopicIDs   map[string]string `json:"topic_ids,omitempty"`
	Recovering *int32            `json:"recovering,omitempty"`
	SkipStale  bool              `json:"skip_stale,omitempty"`
	Plan       json.RawMessage   `json:"plan,omitempty"`
	Facts      []Fact            `json:"facts"`
}

// EncodeStart returns the first entry of a run.
func EncodeStart(h Header, facts []Fact) ([]byte, error) {
	var text bytes.Buffer
	if err := format.WritePlan(&text, h.Plan); err != nil {
		return nil, err
	}
	e := runEntry{Version: runVersion, ID: h.ID, ClusterID: h.ClusterID, TopicIDs: h.TopicIDs, SkipStale: h.SkipStale, Plan: text.Bytes(), Facts: facts}
	if h.Recovering.Known {
		e.Recovering = &h.Recovering.Value
	}
	return json.Marshal(e)
}

// EncodeFacts returns an entry that holds only facts.
func EncodeFacts(facts []Fact) ([]byte, error) {
	return json.Marshal(runEntry{Version: runVersion, Facts: facts})
}

// Replay returns the record that the entries add up to, or nil if there are none.
func Replay(entries [][]byte) (*Record, error) {
	var rec *Record
	for i, raw := range entries {
		var err error
		if rec, err = replayEntry(rec, raw); err != nil {
			return nil, fmt.Errorf("%w: entry %d: %w", ErrBad, i+1, err)
		}
	}
	return rec, nil
}

func replayEntry(rec *Record, raw []byte) (*Record, error) {
	var e runEntry
	// A newer release's entry may not fit these types, so its version is judged first.
	switch err := json.Unmarshal(raw, &e); {
	case e.Version > runVersion:
		return nil, fmt.Errorf("it has version %d and this release reads up to %d; use a newer release", e.Version, runVersion)
	case err != nil:
		return nil, fmt.Errorf("%w; it is damaged, or comes from a newer release", err)
	case rec == nil && (e.Version < 1 || e.Plan == nil):
		return nil, fmt.Errorf("%w: it is not the start of a run", plan.ErrInvalid)
	case rec == nil:
		h, err := e.header()
		if err != nil {
			return nil, err
		}
		rec = NewRecord(h)
	}
	for _, f := range e.Facts {
		if err := rec.check(f); err != nil {
			return nil, err
		}
		rec.apply(f)
	}
	return rec, nil
}

func (e runEntry) header() (Header, error) {
	p, err := format.ReadPlan(bytes.NewReader(e.Plan))
	h := Header{ID: cmp.Or(e.ID, "0"), Job: Job{Plan: p}, ClusterID: e.ClusterID, TopicIDs: e.TopicIDs, SkipStale: e.SkipStale}
	if e.Recovering != nil {
		h.Recovering = plan.Known(*e.Recovering)
	}
	return h, err
}
