package format

import (
	"cmp"
	"errors"
	"reflect"
	"strconv"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/kmove/kmove/plan"
)

// value is well-formed JSON, and its place in the file.
type value struct {
	text jsontext.Value
	at   position
}

// mistake is a value that is well formed but wrong.
type mistake struct {
	at  position
	err error
}

// decode fills out from v, and returns nil or the first mistake.
func decode[T any](v value, out *T, options json.Options) *mistake {
	wrong := unmarshal(v.text, out, options)
	if wrong == nil {
		return nil
	}
	return &mistake{v.at.after(v.text[:min(wrong.offset, len(v.text))]), wrong}
}

// report records m as a fault if there is one, and reports whether there was.
func (in *input) report(m *mistake) bool {
	if m != nil {
		in.fault(m.at, m.err)
	}
	return m != nil
}

// valueError is an error at an offset and a path within one JSON value.
type valueError struct {
	offset int
	path   jsontext.Pointer
	err    error
}

// Error gives the path as in rules[2].leaders, and then the cause.
func (e *valueError) Error() string {
	path := ""
	for step := range e.path.Tokens() {
		if _, err := strconv.Atoi(step); err == nil {
			path += "[" + step + "]"
		} else if isWord(step) && len(step) < 250 {
			path += "." + step
		} else {
			path += "." + excerpt(step)
		}
	}
	if path == "" {
		return e.err.Error()
	}
	return strings.TrimPrefix(path, ".") + ": " + e.err.Error()
}

func (e *valueError) Unwrap() error { return e.err }

// unmarshal is json.Unmarshal with errors that speak of the file, not of Go types.
func unmarshal[T any](text jsontext.Value, out *T, options json.Options) *valueError {
	err := json.Unmarshal(text, out, options)
	if err == nil {
		return nil
	}
	if nested, ok := errors.AsType[*valueError](err); ok {
		return nested
	}
	// The syntax has been checked, apart from keys that come twice.
	if syntax, ok := errors.AsType[*jsontext.SyntacticError](err); ok {
		return &valueError{int(syntax.ByteOffset), syntax.JSONPointer.Parent(), repeatedKey(syntax.JSONPointer.LastToken())}
	}
	e, ok := errors.AsType[*json.SemanticError](err)
	if !ok {
		return &valueError{err: invalid("%v", err)}
	}
	wrong := &valueError{min(int(e.ByteOffset), len(text)), e.JSONPointer, e.Err}
	switch {
	case errors.Is(e.Err, json.ErrUnknownName):
		wrong.path = e.JSONPointer.Parent()
		wrong.err = invalid("the key %s is unknown; the keys here are %s", excerpt(e.JSONPointer.LastToken()), strings.Join(keysOf(e.GoType), ", "))
	case !errors.Is(e.Err, plan.ErrInvalid) && !errors.Is(e.Err, ErrTooLarge):
		wrong.err = mismatch(text[wrong.offset:], cmp.Or(wanted[e.GoType.Kind()], "text in double quotes"))
	}
	return wrong
}

var wanted = map[reflect.Kind]string{
	reflect.Bool: "true or false", reflect.Slice: "a list", reflect.Struct: "an object", reflect.Map: "an object",
}

// mismatch says that the value at the start of text is not of the wanted type.
func mismatch(text jsontext.Value, want string) error {
	found := "a list"
	if kind := text.Kind(); kind == '{' {
		found = "an object"
	} else if kind != '[' {
		first, _ := jsontext.NewDecoder(strings.NewReader(string(text[:min(len(text), maxToken+2)]))).ReadValue()
		found = string(first)
	}
	return invalid("found %.60s where %s should be", found, want)
}

func repeatedKey(name string) error {
	return invalid("the key %s comes twice in one object; keep one", excerpt(name))
}

// keysOf lists the JSON keys of a struct.
func keysOf(t reflect.Type) []string {
	var keys []string
	for _, f := range reflect.VisibleFields(t) {
		if name, _, _ := strings.Cut(f.Tag.Get("json"), ","); name != "" {
			keys = append(keys, name)
		}
	}
	return keys
}
