package format

import (
	"bytes"
	"cmp"
	"fmt"
	"maps"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/kmove/kmove/plan"
)

// form tells the JSON library how one Go type is read and written. The types of
// package plan carry no tags, so that the files can stay as they are whatever
// becomes of the types.
type form struct {
	read  *json.Unmarshalers
	write *json.Marshalers
}

func joinForms(forms ...form) (all form) {
	for _, f := range forms {
		all = form{json.JoinUnmarshalers(all.read, f.read), json.JoinMarshalers(all.write, f.write)}
	}
	return all
}

// twin gives a V the keys of W, a struct with the same fields and with tags.
// The conversion stops compiling when V gains a field that has no key.
func twin[V, W any](as func(*V) *W, required ...string) form {
	return converted(func(v *V) W { return *as(v) }, func(w W) (v V, _ error) {
		*as(&v) = w
		return v, nil
	}, required...)
}

// converted reads and writes a V as a W, whose object must have the required keys.
func converted[V, W any](to func(*V) W, from func(W) (V, error), required ...string) form {
	read := func(d *jsontext.Decoder, v *V) error {
		text, err := d.ReadValue()
		if err != nil || isAbsent(d, text) {
			return err
		}
		if text.Kind() == 'n' {
			return invalid("an item of the list is null; remove it")
		}
		var w W
		wrong := unmarshal(text, &w, d.Options())
		if wrong == nil {
			*v, err = from(w)
			if err = cmp.Or(checkKeys(text, required, d.Options()), err); err == nil {
				return nil
			}
			wrong = &valueError{err: err}
		}
		return &valueError{int(d.InputOffset()) - len(text) + wrong.offset, d.StackPointer() + wrong.path, wrong.err}
	}
	write := func(e *jsontext.Encoder, v *V) error { return json.MarshalEncode(e, new(to(v))) }
	return form{json.UnmarshalFromFunc(read), json.MarshalToFunc(write)}
}

// textMap is the form of a map of texts. The library would read null in it as
// an empty text, which for a config or a topic id means something else.
func textMap[M ~map[K]string, K comparable]() form {
	return form{read: converted(nil, func(w map[K]*string) (M, error) {
		m := make(M, len(w))
		for key, text := range w {
			if text == nil {
				return nil, invalid("a value is null; fill it, or remove its key")
			}
			m[key] = *text
		}
		return m, nil
	}).read}
}

// isAbsent reports whether text, which d has just read, is null for a key.
func isAbsent(d *jsontext.Decoder, text jsontext.Value) bool {
	if text[0] != 'n' {
		return false
	}
	parent, _ := d.StackIndex(d.StackDepth())
	return parent != '['
}

// checkKeys demands the required keys of an object. Where unknown keys are
// refused, which is in rules, it also refuses a key without content: that would
// demand nothing or select every broker, which its author cannot have meant.
func checkKeys(text jsontext.Value, required []string, options json.Options) error {
	strict, _ := json.GetOption(options, json.RejectUnknownMembers)
	var members map[string]jsontext.Value
	if len(required) == 0 && !strict || json.Unmarshal(text, &members) != nil {
		return nil
	}
	for _, key := range required {
		if v, ok := members[key]; !ok || v.Kind() == 'n' {
			return missingKey(key)
		}
	}
	for _, key := range slices.Sorted(maps.Keys(members)) {
		if v := members[key]; strict && (v.Kind() == 'n' || len(bytes.Trim(v, "[]{} \t\r\n")) == 0) {
			return emptyKey(key)
		}
	}
	return nil
}

func emptyKey(key string) error { return invalid("the key %q is empty; fill it, or remove it", key) }

func missingKey(key string) error { return invalid("the key %q is missing", key) }

// number is the form of a T and of an optional T. It may be typed in quotes.
func number[T ~int | ~int32 | ~int64 | ~float64](parse func([]byte) (T, error), format func([]byte, T) ([]byte, error)) form {
	read := func(d *jsontext.Decoder) (n plan.Optional[T], err error) {
		text, err := d.ReadValue()
		if err != nil || isAbsent(d, text) {
			return n, err
		}
		if text, err = numeral(text); err != nil {
			return n, err
		}
		n.Value, err = parse(text)
		n.Known = err == nil
		return n, err
	}
	write := func(e *jsontext.Encoder, v *T) error {
		text, err := format(e.AvailableBuffer(), *v)
		if err != nil {
			return err
		}
		return e.WriteValue(text)
	}
	return joinForms(form{
		json.UnmarshalFromFunc(func(d *jsontext.Decoder, v *T) error {
			n, err := read(d)
			*v = n.Value
			return err
		}),
		json.MarshalToFunc(write),
	}, form{
		json.UnmarshalFromFunc(func(d *jsontext.Decoder, v *plan.Optional[T]) (err error) {
			*v, err = read(d)
			return err
		}),
		json.MarshalToFunc(func(e *jsontext.Encoder, v *plan.Optional[T]) error {
			if !v.Known {
				return e.WriteToken(jsontext.Null)
			}
			return write(e, &v.Value)
		}),
	})
}

// numeral returns the digits of a number that may be in quotes.
func numeral(text jsontext.Value) ([]byte, error) {
	switch text.Kind() {
	case '0':
		return text, nil
	case '"':
		inner, _ := jsontext.AppendUnquote(nil, text)
		if v := jsontext.Value(bytes.TrimSpace(inner)); v.Kind() == '0' && v.IsValid() {
			return v, nil
		}
		return nil, invalid("%s is not one number", excerpt(inner))
	}
	return nil, mismatch(text, "a number")
}

func integer[T ~int | ~int32 | ~int64](low, high int64) form {
	return number(func(text []byte) (T, error) {
		n, err := parseInteger(text, low, high)
		return T(n), err
	}, func(text []byte, v T) ([]byte, error) { return appendInteger(text, int64(v), low, high) })
}

func parseInteger(text []byte, low, high int64) (int64, error) {
	n, err := strconv.ParseInt(strings.TrimSuffix(string(text), ".0"), 10, 64)
	if err != nil || n < low || n > high {
		return 0, invalid("%.60s is not a whole number from %d to %d", text, low, high)
	}
	return n, nil
}

func appendInteger(text []byte, n, low, high int64) ([]byte, error) {
	if n < low || n > high {
		return nil, invalid("%d is not a whole number from %d to %d", n, low, high)
	}
	return strconv.AppendInt(text, n, 10), nil
}

// parseID parses the number of a broker or a partition in a line of text.
func parseID(text string) (int32, error) {
	n, err := strconv.ParseUint(text, 10, 31)
	if err != nil {
		return 0, invalid("%s is not a whole number from 0 to %d", excerpt(text), math.MaxInt32)
	}
	return int32(n), nil
}

func parseFloat(text []byte) (float64, error) {
	v, err := strconv.ParseFloat(string(text), 64)
	if err != nil || v < 0 {
		return 0, invalid("%.60s is not a finite number from 0 up", text)
	}
	return v, nil
}

func appendFloat(text []byte, v float64) ([]byte, error) {
	if !(v >= 0) || math.IsInf(v, 0) {
		return nil, invalid("%v is not a finite number from 0 up", v)
	}
	if v >= 1e21 || v != 0 && v < 1e-6 {
		return strconv.AppendFloat(text, v, 'e', -1, 64), nil
	}
	return strconv.AppendFloat(text, v, 'f', -1, 64), nil
}

// controls matches an escape, or a control character that JSON leaves unescaped.
var controls = regexp.MustCompile(`\\.|[\x{7f}-\x{9f}]`)

// writeText writes every control character as \uXXXX, so that a name cannot
// steer the terminal that shows the file.
func writeText(e *jsontext.Encoder, text *string) error {
	quoted, err := jsontext.AppendQuote(e.AvailableBuffer(), *text)
	if err != nil {
		return invalid("%s is not UTF-8, which JSON needs", excerpt(*text))
	}
	if !isWord(*text) {
		quoted = controls.ReplaceAllFunc(quoted, func(match []byte) []byte {
			char, err := strconv.Unquote(`"` + string(match) + `"`)
			if err != nil || char == `"` || char == `\` {
				return match
			}
			return fmt.Appendf(nil, `\u%04x`, []rune(char)[0])
		})
	}
	if len(quoted) > maxToken {
		return tooLarge(maxToken, "bytes in a string")
	}
	return e.WriteValue(quoted)
}
