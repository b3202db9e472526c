package format

import (
	"bufio"
	"bytes"
	"cmp"
	"errors"
	"io"
	"maps"
	"slices"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/kmove/kmove/plan"
)

// WriteCluster writes c as a snapshot, if it is valid. Equal clusters give
// equal bytes, and [ReadCluster] gives c back.
//
// Kafka's tool can roll back from the file: a partition in mid-move is listed
// with the replicas that it started from.
func WriteCluster(w io.Writer, c plan.Cluster) error {
	if err := cmp.Or(checkBrokers(c.Brokers), checkRules(c.Rules), c.Validate()); err != nil {
		return err
	}
	h := clusterHead(c)
	h.OwnVersion = ownVersion(!c.Rules.Empty())
	return writeDocument(newLayout(w, true), h, c.Partitions, (*entry).setPartition)
}

// WritePlan writes p, if it is valid. Equal plans give equal bytes, and
// [ReadPlan] gives p back.
//
// Kafka's tool can execute the file's moves. It ignores all else: elections,
// new topics and partitions, and retention cuts.
func WritePlan(w io.Writer, p plan.Plan) error {
	if err := cmp.Or(checkRules(p.Rules), p.Validate()); err != nil {
		return err
	}
	h := planHead(p)
	h.OwnVersion = ownVersion(!p.Rules.Empty() || slices.ContainsFunc(p.Changes, plan.Change.Redirects))
	return writeDocument(newLayout(w, true), h, p.Changes, (*entry).setChange)
}

// WriteAssignment writes a exactly as Kafka's tool prints a reassignment: on
// one line, sorted, and with "any" for each log dir that is left open.
func WriteAssignment(w io.Writer, a plan.Assignment) error {
	ids := slices.SortedFunc(maps.Keys(a), plan.PartitionID.Compare)
	for _, id := range ids {
		if err := checkPlacement(a[id]); err != nil {
			return &plan.PartitionError{Partition: id, Err: err}
		}
	}
	return writeDocument(newLayout(w, false), head{}, ids, func(e *entry, id *plan.PartitionID) {
		to := a[*id]
		if to.Dirs == nil {
			to.Dirs = make([]string, len(to.Replicas))
		}
		e.entryName, e.placementJSON = entryName{id.Topic, plan.Known(id.Partition)}, newPlacementJSON(to)
	})
}

// writeDocument writes h, and then items as "partitions".
func writeDocument[T any](out *layout, h head, items []T, set func(*entry, *T)) error {
	h.Version = plan.Known[int32](kafkaVersion)
	writeKeys(out, &h)
	out.line([]byte(`"partitions":`))
	out.open('[')
	var e entry
	for i := 0; i < len(items) && out.err == nil; i++ {
		set(&e, &items[i])
		out.line(marshal(out, &e))
	}
	out.close(']')
	return out.finish()
}

// writeKeys writes the keys of a struct at the top level.
func writeKeys[T any](out *layout, v *T) {
	text := marshal(out, v)
	if out.err != nil {
		return
	}
	// What has just been encoded cannot fail to decode.
	d := jsontext.NewDecoder(bytes.NewBuffer(text))
	next := func() jsontext.Value {
		text, _ := d.ReadValue()
		return text
	}
	for _, _ = d.ReadToken(); d.PeekKind() == '"'; {
		key := string(next())
		out.line([]byte(key + ":"))
		kind := d.PeekKind()
		if kind != '[' && key != `"topic_settings"` && key != `"topic_ids"` {
			_, _ = out.w.Write(next())
			continue
		}
		out.open(byte(kind))
		for _, _ = d.ReadToken(); d.PeekKind() != ']' && d.PeekKind() != '}'; {
			if out.line(next()); kind == '{' {
				_, _ = out.w.WriteString(":" + string(next()))
			}
		}
		end, _ := d.ReadToken()
		out.close(byte(end.Kind()))
	}
}

// marshal encodes v without space. The text is valid until the next call.
func marshal[T any](out *layout, v *T) []byte {
	out.scratch.Reset()
	err := json.MarshalEncode(out.encoder, v)
	if e, ok := errors.AsType[*json.SemanticError](err); ok && e.Err != nil {
		err = &valueError{path: e.JSONPointer, err: e.Err}
	}
	if err != nil && !errors.Is(err, plan.ErrInvalid) && !errors.Is(err, ErrTooLarge) {
		err = invalid("%v", err)
	}
	out.err = cmp.Or(out.err, err)
	return bytes.TrimSuffix(out.scratch.Bytes(), []byte("\n"))
}

// layout puts each top-level key, and each item of a top-level list, on a line
// of its own, which makes files easy to diff and to edit. It keeps the first error.
type layout struct {
	w   *bufio.Writer
	err error
	// encoder writes one value at a time to scratch.
	encoder *jsontext.Encoder
	scratch bytes.Buffer
	// tall is false for a document on one line.
	tall bool
	// items counts the items so far of the document and of the list that is open.
	items []int
}

func newLayout(w io.Writer, tall bool) *layout {
	out := &layout{w: bufio.NewWriterSize(w, 64<<10), tall: tall}
	// A plain io.Writer keeps the encoder from using the buffer's memory as its own.
	out.encoder = jsontext.NewEncoder(struct{ io.Writer }{&out.scratch}, writing)
	out.open('{')
	return out
}

func (out *layout) open(bracket byte) {
	_ = out.w.WriteByte(bracket)
	out.items = append(out.items, 0)
}

// line starts an item with text.
func (out *layout) line(text []byte) {
	count := &out.items[len(out.items)-1]
	if *count++; *count > maxPartitions {
		out.err = cmp.Or(out.err, errLongList)
	} else if *count > 1 {
		_ = out.w.WriteByte(',')
	}
	out.breakLine()
	_, err := out.w.Write(text)
	out.err = cmp.Or(out.err, err)
}

func (out *layout) close(bracket byte) {
	count := out.items[len(out.items)-1]
	if out.items = out.items[:len(out.items)-1]; count > 0 {
		out.breakLine()
	}
	_ = out.w.WriteByte(bracket)
}

func (out *layout) breakLine() {
	if out.tall {
		_, _ = out.w.WriteString("\n  "[:1+len(out.items)])
	}
}

// finish ends the document. After an error it leaves it open, so that it cannot
// pass for a whole one.
func (out *layout) finish() error {
	if out.err != nil {
		return out.err
	}
	out.close('}')
	_ = out.w.WriteByte('\n')
	return out.w.Flush()
}
