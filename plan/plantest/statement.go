package plantest

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/kmove/kmove/plan"
)

// maxRange keeps a slip such as 0..999999999 from exhausting memory.
const maxRange = 5_000_000

// statement hands out the words of a line, each once, and keeps the first error.
type statement struct {
	words []string
	err   error
}

func (s *statement) fail(err error) { s.err = cmp.Or(s.err, err) }

func (s *statement) next(what string) string {
	if len(s.words) == 0 || strings.Contains(s.words[0], "=") {
		s.fail(fmt.Errorf("%s is missing", what))
		return ""
	}
	word := s.words[0]
	s.words = s.words[1:]
	return word
}

func (s *statement) flag(name string) bool {
	i := slices.Index(s.words, name)
	if i >= 0 {
		s.words = slices.Delete(s.words, i, i+1)
	}
	return i >= 0
}

func (s *statement) setting(key string) (string, bool) {
	for _, word := range s.words {
		if value, ok := strings.CutPrefix(word, key+"="); ok {
			return value, s.flag(word)
		}
	}
	return "", false
}

func optional[T ~int32 | ~int64 | ~float64](s *statement, key string, parse func(string) T) plan.Optional[T] {
	if text, ok := s.setting(key); ok {
		return plan.Known(parse(text))
	}
	return plan.Optional[T]{}
}

func (s *statement) list(key string) []string {
	if text, ok := s.setting(key); ok {
		return splitList(text)
	}
	return nil
}

func splitList(text string) []string { return strings.Split(text, ",") }

// brokers returns nil for an absent setting, and an empty list for an empty one.
func (s *statement) brokers(key string) []int32 {
	switch text, ok := s.setting(key); {
	case !ok:
		return nil
	case text == "":
		return []int32{}
	default:
		return s.numbers(text)
	}
}

func (s *statement) pair(text string) (key, value string) {
	key, value, ok := strings.Cut(text, ":")
	if !ok {
		s.fail(fmt.Errorf("%q is not two things joined by a colon", text))
	}
	return key, value
}

func (s *statement) number(text string) int32 {
	n, err := strconv.ParseUint(text, 10, 31)
	if err != nil {
		s.fail(fmt.Errorf("%q is not a whole number from 0 up; write a range as 1..3", text))
		return 0
	}
	return int32(n)
}

func (s *statement) numbers(text string) []int32 {
	var out []int32
	for item := range strings.SplitSeq(text, ",") {
		low, high, ranged := strings.Cut(item, "..")
		if !ranged {
			high = low
		}
		first, last := s.number(low), s.number(high)
		if last < first || last-first >= maxRange {
			s.fail(fmt.Errorf("the range %s runs backwards or is too long", item))
			return nil
		}
		for i := range last - first + 1 {
			out = append(out, first+i)
		}
	}
	return out
}

func (s *statement) partitions(text string) []plan.PartitionID {
	dash := strings.LastIndex(text, "-")
	if dash < 1 {
		s.fail(fmt.Errorf("%q is not cluster, broker, dir, topic, rule, ceiling, hidden, stray, or a partition such as t-0", text))
		return nil
	}
	var ids []plan.PartitionID
	for _, n := range s.numbers(text[dash+1:]) {
		ids = append(ids, plan.PartitionID{Topic: text[:dash], Partition: n})
	}
	return ids
}

func (s *statement) amount(text string) float64 {
	digits := strings.TrimRight(text, "KMGTiB")
	unit := map[string]float64{
		"": 1, "B": 1, "KB": 1e3, "MB": 1e6, "GB": 1e9, "TB": 1e12,
		"KiB": 1 << 10, "MiB": 1 << 20, "GiB": 1 << 30, "TiB": 1 << 40,
	}[text[len(digits):]]
	v, err := strconv.ParseFloat(digits, 64)
	if v *= unit; err != nil || unit == 0 || !(v >= 0 && v < math.MaxInt64) {
		s.fail(fmt.Errorf("%q is not an amount such as 100, 1.5GB or 10GiB", text))
		return 0
	}
	return v
}

func (s *statement) bytes(text string) plan.Bytes { return plan.Bytes(math.Round(s.amount(text))) }
