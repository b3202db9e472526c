package main

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/kmove/kmove/plan"
	"github.com/kmove/kmove/plan/format"
)

// maxYAML is the size of the largest rules file that is read as YAML.
const maxYAML = 16 * plan.MiB

// readRules reads a rules file. One whose name does not end in .json is read as
// YAML, which JSON is too.
func readRules(path string) (plan.Rules, error) {
	f, err := os.Open(path)
	if err != nil {
		return plan.Rules{}, err
	}
	defer func() { _ = f.Close() }()
	if strings.EqualFold(filepath.Ext(path), ".json") {
		return format.ReadRules(f)
	}
	text, err := yamlToJSON(f)
	if err != nil {
		return plan.Rules{}, fmt.Errorf("%s: %w: %w", path, plan.ErrInvalid, err)
	}
	rules, err := format.ReadRules(bytes.NewReader(text))
	if fault, ok := errors.AsType[*format.Error](err); ok {
		// Its line and column are those of the JSON, which nobody has seen.
		err = &format.Error{File: path, Err: fault.Err}
	}
	return rules, err
}

func yamlToJSON(r io.Reader) ([]byte, error) {
	text, err := io.ReadAll(io.LimitReader(r, int64(maxYAML)+1))
	if err != nil {
		return nil, err
	}
	if plan.Bytes(len(text)) > maxYAML {
		return nil, fmt.Errorf("the file is larger than %v", maxYAML)
	}
	var document, next yaml.Node
	decoder := yaml.NewDecoder(bytes.NewReader(text))
	if err := decoder.Decode(&document); errors.Is(err, io.EOF) {
		return nil, errors.New("the file is empty; a rules file starts with kmove_rules: 1")
	} else if err != nil {
		return nil, withLikelyCause(err, text)
	}
	for err = decoder.Decode(&next); !errors.Is(err, io.EOF); err = decoder.Decode(&next) {
		if err != nil {
			return nil, err
		}
		if next.Content[0].ShortTag() != "!!null" {
			return nil, fmt.Errorf("line %d: a second document starts; put all rules in one", next.Line)
		}
	}
	if err := keepAsTyped(&document); err != nil {
		return nil, err
	}
	var value any
	if err := document.Decode(&value); err != nil {
		return nil, err
	}
	return json.Marshal(value)
}

// withLikelyCause adds to a syntax error what typing or pasting most often gets
// wrong, which YAML's own messages do not name.
func withLikelyCause(err error, text []byte) error {
	switch {
	case bytes.Contains(text, []byte("```")):
		return fmt.Errorf("%w; remove Markdown's ``` marks", err)
	case bytes.ContainsRune(text, '\u00a0'):
		return fmt.Errorf("%w; the file has no-break spaces, so replace those with plain ones", err)
	case regexp.MustCompile(`(?m)^ *\t`).Match(text):
		return fmt.Errorf("%w; YAML is indented with spaces, so replace the tabs", err)
	case regexp.MustCompile(`([-:]\s+|[\[,]\s*)\*`).Match(text):
		return fmt.Errorf("%w; a pattern that starts with * needs quotes", err)
	}
	return err
}

// keepAsTyped stops YAML from reading a name as a date, and a broker id with a
// leading zero as an octal number. Keys, and numbers that JSON lacks, become
// strings, so that the reader of rules can name them.
func keepAsTyped(n *yaml.Node) error {
	switch tag := n.ShortTag(); {
	case tag == "!!timestamp", tag == "!!float" && strings.ContainsAny(n.Value, "nN"): // .inf and .nan
		n.Tag = "!!str"
	case tag == "!!int" && len(n.Value) > 1 && n.Value[0] == '0':
		return fmt.Errorf("line %d: write %s without the leading zero, or in quotes if it is a name", n.Line, n.Value)
	}
	for i, child := range n.Content {
		if n.Kind == yaml.MappingNode && i%2 == 0 && child.Kind == yaml.ScalarNode && child.ShortTag() != "!!merge" {
			child.Tag = "!!str"
		}
		if err := keepAsTyped(child); err != nil {
			return err
		}
	}
	return nil
}

// sayUnmatched points out what the rules name and the cluster lacks. That is no
// error, since a rule may wait for a topic or outlive a broker, but it may be a typo.
func (con *console) sayUnmatched(c plan.Cluster) {
	if names := c.UnmatchedRules(); len(names) > 0 {
		const shown = 10
		if len(names) > shown {
			names = append(names[:shown], "...")
		}
		con.say("note: the rules name what the cluster does not have: %s", strings.Join(names, ", "))
	}
}

// sayUnchecked names the loads that have a capacity and lack figures, since a broker
// that is too small for one of them would pass.
func (con *console) sayUnchecked(c plan.Cluster) {
	loads := c.Loads()
	for _, r := range plan.Resources() {
		if slices.ContainsFunc(loads, func(l plan.Load) bool { return l.Of(r.Aim).Capacity.Known && l.Of(r.Aim).Unknown > 0 }) {
			con.say("note: the capacity for %s is not fully checked, since some partitions have no figure for it", r.Name)
		}
	}
}

type checkCmd struct{ sampledSource }

type problemJSON struct {
	Kind      plan.ProblemKind `json:"kind"`
	Topic     string           `json:"topic,omitempty"`
	Partition *int32           `json:"partition,omitempty"`
	Broker    *int32           `json:"broker,omitempty"`
	Detail    string           `json:"detail"`
}

func (cmd *checkCmd) Run(ctx context.Context, con *console) error {
	c, err := cmd.againstCapacity(ctx, con)
	if err != nil {
		return err
	}
	problems, err := plan.Problems(c)
	if err != nil {
		return err
	}
	con.sayUnchecked(c)
	ifKnown := func(o plan.Optional[int32]) *int32 {
		if !o.Known {
			return nil
		}
		return &o.Value
	}
	list, seen := make([]problemJSON, len(problems)), map[plan.ProblemKind]int{}
	for i, p := range problems {
		list[i] = problemJSON{p.Kind, p.Topic, ifKnown(p.Partition), ifKnown(p.Broker), p.Detail}
	}
	if err := con.print(map[string][]problemJSON{"problems": list}); err != nil {
		return err
	}
	if len(problems) == 0 {
		con.say("nothing is out of line")
		return nil
	}
	const shownOfAKind = 5
	for _, p := range problems {
		if seen[p.Kind]++; seen[p.Kind] <= shownOfAKind {
			con.say("%s: %v", p.Kind, p)
		}
	}
	if seen[plan.ProblemRule] > 0 {
		con.say("With the same rules, 'kmove plan repair' mends what breaks them, and 'kmove plan rebalance' balances as well.")
	}
	if seen[plan.ProblemOffline] > 0 {
		con.say("'kmove plan heal' replaces offline replicas.")
	}
	return fmt.Errorf("problems found: %d", len(problems))
}
