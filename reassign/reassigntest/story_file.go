package reassigntest

import (
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/go-json-experiment/json"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/kmove/kmove/plan"
)

const (
	// storyVersion is the newest version of a story file that is read.
	storyVersion = 1
	maxStoryFile = 16 * plan.MiB
)

type storyVersionJSON struct {
	Version *int `json:"kmove_story"`
}

type storyJSON struct {
	storyVersionJSON
	Seed   int64   `json:"seed"`
	Noise  float64 `json:"noise"`
	Events []struct {
		At string `json:"at"`
		// Ids are pointers, so that a null is not read as broker 0.
		Stop  []*int32 `json:"stop"`
		Start []*int32 `json:"start"`
		Join  []struct {
			ID   *int32 `json:"id"`
			Rack string `json:"rack"`
		} `json:"join"`
		Scale struct {
			Topics []string `json:"topics"`
			By     float64  `json:"by"`
		} `json:"scale"`
	} `json:"events"`
}

// ReadStory reads a valid story from a JSON document with the key "kmove_story";
// docs/autopilot.md gives the form. People type these files, so an unknown key is an
// error. Whatever is wrong with the text is a [plan.ErrInvalid] that gives the place.
func ReadStory(r io.Reader) (Story, error) {
	text, err := io.ReadAll(io.LimitReader(transform.NewReader(r, unicode.BOMOverride(transform.Nop)), int64(maxStoryFile)+1))
	if err != nil {
		return Story{}, err
	}
	// The version comes first, since the keys of a newer one may mean anything.
	var head storyVersionJSON
	var file storyJSON
	switch err := json.Unmarshal(text, &head); {
	case plan.Bytes(len(text)) > maxStoryFile:
		return Story{}, invalid("the story is larger than %v", maxStoryFile)
	case err != nil:
		return Story{}, unreadable(err)
	case head.Version == nil:
		return Story{}, invalid(`the key "kmove_story" is missing; a story starts with {"kmove_story": %d`, storyVersion)
	case *head.Version < 1 || *head.Version > storyVersion:
		return Story{}, invalid(`the file has "kmove_story": %d, and this release reads versions from 1 to %d`, *head.Version, storyVersion)
	}
	if err := json.Unmarshal(text, &file, json.RejectUnknownMembers(true)); err != nil {
		return Story{}, unreadable(err)
	}

	story := Story{Seed: uint64(file.Seed), Noise: file.Noise}
	var faults []error
	for i, e := range file.Events {
		id := func(id *int32) int32 {
			if id == nil {
				faults = append(faults, invalid("events[%d] lacks the id of a broker", i))
				return 0
			}
			return *id
		}
		event := Event{Scale: Scale(e.Scale)}
		if event.At, err = time.ParseDuration(e.At); err != nil {
			faults = append(faults, invalid(`events[%d].at is %q; give the time from the start in hours, minutes and seconds, as in "48h" or "1h5m"`, i, e.At))
		}
		for _, j := range e.Join {
			event.Join = append(event.Join, Joiner{id(j.ID), j.Rack})
		}
		for _, b := range e.Stop {
			event.Stop = append(event.Stop, id(b))
		}
		for _, b := range e.Start {
			event.Start = append(event.Start, id(b))
		}
		story.Events = append(story.Events, event)
	}
	if err := errors.Join(append(faults, story.Validate())...); err != nil {
		return Story{}, err
	}
	return story, nil
}

// unreadable words a decoding error without the names of Go types.
func unreadable(err error) error {
	wrong, ok := errors.AsType[*json.SemanticError](err)
	switch {
	case !ok:
		return fmt.Errorf("%w: the story is not JSON: %w", plan.ErrInvalid, err)
	case errors.Is(err, json.ErrUnknownName):
		return invalid("the story has the unknown key %q at %s", wrong.JSONPointer.LastToken(), wrong.JSONPointer)
	}
	return invalid(`the story has the wrong kind of value at %q; write it as in {"kmove_story": 1, "noise": 0.3, "events": [{"at": "1h", "stop": [3]}]}`, wrong.JSONPointer)
}
