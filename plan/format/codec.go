package format

import (
	"cmp"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/kmove/kmove/plan"
)

// codec is the JSON form of a type. One description serves both directions, so
// that they cannot drift apart.
type codec[T any] struct {
	read  func(*scanner, *T)
	write func(*writer, *T)
	// zero reports whether the key can be left out.
	zero func(*T) bool
}

func isZero[T comparable](v *T) bool {
	var zero T
	return *v == zero
}

func integer[T ~int | ~int32 | ~int64](low, high int64) codec[T] {
	return codec[T]{
		read: func(s *scanner, v *T) { *v = T(s.integer(low, high)) },
		write: func(w *writer, v *T) {
			if n := int64(*v); n < low || n > high {
				w.err = cmp.Or[error](w.err, invalid("%d is not a whole number from %d to %d", n, low, high))
			}
			w.integer(int64(*v))
		},
		zero: isZero[T],
	}
}

func text[T ~string]() codec[T] {
	return codec[T]{
		read:  func(s *scanner, v *T) { *v = T(s.text()) },
		write: func(w *writer, v *T) { w.text(string(*v)) },
		zero:  isZero[T],
	}
}

var (
	idJSON    = integer[int32](0, math.MaxInt32)
	intJSON   = integer[int](math.MinInt, math.MaxInt)
	bytesJSON = integer[plan.Bytes](0, math.MaxInt64)
	textJSON  = text[string]()
	floatJSON = codec[float64]{
		read:  func(s *scanner, v *float64) { *v = s.float() },
		write: func(w *writer, v *float64) { w.float(*v) },
		zero:  isZero[float64],
	}
	boolJSON = codec[bool]{
		read:  func(s *scanner, v *bool) { *v = s.boolean() },
		write: func(w *writer, v *bool) { w.buf = strconv.AppendBool(w.buf, *v) },
		zero:  isZero[bool],
	}
)

func optional[T ~int32 | ~int64 | ~float64](c codec[T]) codec[plan.Optional[T]] {
	return codec[plan.Optional[T]]{
		read:  func(s *scanner, v *plan.Optional[T]) { c.read(s, &v.Value); v.Known = true },
		write: func(w *writer, v *plan.Optional[T]) { c.write(w, &v.Value) },
		zero:  func(v *plan.Optional[T]) bool { return !v.Known },
	}
}

// list is an array of at most limit items, which the plural noun names.
func list[T any](item codec[T], limit int, noun string) codec[[]T] {
	return codec[[]T]{
		read: func(s *scanner, v *[]T) {
			*v = []T{}
			s.array(func() {
				switch {
				case s.wrong != nil:
					s.skip()
				case len(*v) == limit:
					s.fail(s.here(), tooLarge(limit, noun))
				default:
					var zero T
					*v = append(*v, zero)
					item.read(s, &(*v)[len(*v)-1])
				}
			})
		},
		write: func(w *writer, v *[]T) {
			if len(*v) > limit {
				w.err = cmp.Or(w.err, tooLarge(limit, noun))
			}
			w.open('[')
			for i := range *v {
				w.item(2)
				item.write(w, &(*v)[i])
			}
			w.close(']', 2)
		},
		zero: func(v *[]T) bool { return *v == nil },
	}
}

const replicasNoun = "replicas of one partition"

// perReplica is a list with an item for each replica, kept in a slab.
func perReplica[T int32 | string](item codec[T], in func(*scanner) *slab[T]) codec[[]T] {
	c := list(item, maxWidth, replicasNoun)
	c.read = func(s *scanner, v *[]T) {
		slab := in(s)
		for ok := s.enter('[', ']', "a list"); ok; ok = s.next(']') {
			if len(slab.open) == maxWidth {
				s.fail(s.here(), tooLarge(maxWidth, replicasNoun))
			}
			var zero T
			slab.add(zero)
			item.read(s, &slab.open[len(slab.open)-1])
		}
		*v = slab.cut()
	}
	return c
}

// keyCodec is the form of a map's key.
type keyCodec[K cmp.Ordered] struct {
	parse  func(string) (K, error)
	format func(K) string
}

var (
	nameKey   = keyCodec[string]{func(text string) (string, error) { return text, nil }, func(text string) string { return text }}
	numberKey = keyCodec[int32]{parseID, func(n int32) string { return strconv.Itoa(int(n)) }}
)

// parseID parses the number of a broker or a partition.
func parseID(text string) (int32, error) {
	n, err := strconv.ParseUint(text, 10, 31)
	if err != nil {
		return 0, invalid("%s is not a whole number from 0 to %d", excerpt(text), math.MaxInt32)
	}
	return int32(n), nil
}

// dictionary is an object with keys of the user's choosing, written in order.
func dictionary[K cmp.Ordered, V any](key keyCodec[K], value codec[V]) codec[map[K]V] {
	return codec[map[K]V]{
		read: func(s *scanner, m *map[K]V) {
			*m = map[K]V{}
			s.object(func(name []byte) {
				k, err := key.parse(s.intern(name))
				if _, again := (*m)[k]; again && err == nil {
					err = repeatedKey(name)
				}
				if err != nil {
					s.reject(s.here(), err)
				}
				if len(*m) == maxPartitions {
					s.fail(s.here(), tooLarge(maxPartitions, "keys in an object"))
				}
				var v V
				value.read(s, &v)
				(*m)[k] = v
			})
		},
		write: func(w *writer, m *map[K]V) {
			w.open('{')
			for _, k := range slices.Sorted(maps.Keys(*m)) {
				w.item(2)
				w.text(key.format(k))
				w.buf = append(w.buf, ':')
				v := (*m)[k]
				value.write(w, &v)
			}
			w.close('}', 2)
		},
		zero: func(m *map[K]V) bool { return *m == nil },
	}
}

func repeatedKey(name []byte) error {
	return invalid("the key %s comes twice in one object; keep one", excerpt(name))
}

// field is one key of the object that stands for a T.
type field[T any] struct {
	codec[T]
	name     string
	required bool
}

// key is a field that is left out when zero, and may be absent or null.
func key[T, V any](name string, c codec[V], in func(*T) *V) field[T] {
	return field[T]{name: name, codec: codec[T]{
		read:  func(s *scanner, v *T) { c.read(s, in(v)) },
		write: func(w *writer, v *T) { c.write(w, in(v)) },
		zero:  func(v *T) bool { return c.zero(in(v)) },
	}}
}

// always makes f be written even when zero.
func (f field[T]) always() field[T] {
	f.zero = func(*T) bool { return false }
	return f
}

// needed makes f be written always, and demanded when read.
func (f field[T]) needed() field[T] {
	f.required = true
	return f.always()
}

// embedded makes the keys of a V part of the object that stands for a T.
func embedded[T, V any](fields []field[V], in func(*T) *V) []field[T] {
	out := make([]field[T], len(fields))
	for i, f := range fields {
		out[i] = key(f.name, f.codec, in)
		out[i].required = f.required
	}
	return out
}

// record is an object with up to 64 fixed keys. Others are passed over.
func record[T any](fields ...field[T]) codec[T] { return newRecord(fields, false) }

// closedRecord is a record in which an unknown key is an error.
func closedRecord[T any](fields ...field[T]) codec[T] { return newRecord(fields, true) }

func newRecord[T any](fields []field[T], closed bool) codec[T] {
	var required uint64
	for i, f := range fields {
		if f.required {
			required |= 1 << i
		}
	}
	return codec[T]{
		read: func(s *scanner, v *T) {
			s.peek()
			at := s.here()
			if missing := required &^ readFields(s, fields, closed, v); missing != 0 {
				for i, f := range fields {
					if missing&(1<<i) != 0 {
						s.reject(at, invalid("the key %q is missing", f.name))
					}
				}
			}
		},
		write: func(w *writer, v *T) {
			w.open('{')
			for i := range fields {
				if f := &fields[i]; !f.zero(v) {
					w.item(1)
					w.buf = append(append(append(w.buf, '"'), f.name...), '"', ':')
					f.write(w, v)
				}
			}
			w.close('}', 1)
		},
		zero: func(v *T) bool {
			for i := range fields {
				if !fields[i].zero(v) {
					return false
				}
			}
			return true
		},
	}
}

// readFields reads an object, and returns a bit for each field that had a value.
func readFields[T any](s *scanner, fields []field[T], closed bool, v *T) (given uint64) {
	var seen uint64
	s.object(func(name []byte) {
		i := 0
		for i < len(fields) && fields[i].name != string(name) {
			i++
		}
		if i == len(fields) && closed {
			s.reject(s.here(), unknownKey(name, fields))
		}
		if i < len(fields) && seen&(1<<i) != 0 {
			s.reject(s.here(), repeatedKey(name))
			i = len(fields)
		}
		if i < len(fields) {
			seen |= 1 << i
		}
		if i == len(fields) || s.peek() == 'n' {
			s.skip()
			return
		}
		given |= 1 << i
		sound := s.wrong == nil
		if fields[i].read(s, v); sound && s.wrong != nil && s.wrong.key == "" {
			s.wrong.key = fields[i].name
		}
	})
	return given
}

func unknownKey[T any](name []byte, fields []field[T]) error {
	known := make([]string, len(fields))
	for i, f := range fields {
		known[i] = f.name
	}
	return invalid("the key %s is unknown; the keys here are %s", excerpt(name), strings.Join(known, ", "))
}
