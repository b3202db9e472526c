package connect

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode"

	"github.com/magiconair/properties"
	"golang.org/x/text/encoding/charmap"
	utf "golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// settings are client properties, or the options of a JAAS login module.
type settings map[string]string

func readProperties(path string) (map[string]string, error) {
	raw, err := readFile(path)
	if err != nil {
		return nil, err
	}
	// Java reads these files as Latin-1. A byte order mark says otherwise.
	decoded, _, err := transform.Bytes(utf.BOMOverride(charmap.ISO8859_1.NewDecoder()), raw)
	if err != nil {
		return nil, err
	}
	// The parser takes a backslash before CRLF for the end of the value.
	text := strings.ReplaceAll(string(decoded), "\r\n", "\n")
	// The parser would make unknown keys of any bytes, and without security.protocol the connection is plaintext.
	if at := controlCharacter.FindStringIndex(text); at != nil {
		return nil, fmt.Errorf("line %d is not text; save the file as UTF-8, or as UTF-16 with a byte order mark", 1+strings.Count(text[:at[0]], "\n"))
	}
	loader := properties.Loader{Encoding: properties.UTF8, DisableExpansion: true}
	parsed, err := loader.LoadBytes([]byte(text + "\n"))
	if err != nil {
		// The parser's own message can quote a value.
		return nil, fmt.Errorf(`%s is not key=value, or has a bad \u escape; write a backslash as \\`, cmp.Or(lineNumber.FindString(err.Error()), "a line"))
	}
	if slices.ContainsFunc(parsed.Keys(), notASCII.MatchString) {
		// The key is not shown, since it may be a stray line of a secret.
		return nil, errors.New("a key has a character outside ASCII, such as a no-break space or a second byte order mark; type the keys again")
	}
	return parsed.Map(), nil
}

var (
	lineNumber       = regexp.MustCompile(`[Ll]ine \d+`)
	controlCharacter = regexp.MustCompile(`[\x00-\x08\x0b\x0e-\x1f]`)
	notASCII         = regexp.MustCompile(`[[:^ascii:]]`)
)

// readFile reads a small file. Its errors leave the path out, for the caller to show or not.
func readFile(path string) (data []byte, err error) {
	const limit = 16 << 20
	f, err := os.Open(path)
	if err == nil {
		data, err = io.ReadAll(io.LimitReader(f, limit+1))
		_ = f.Close()
	}
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		return nil, pathErr.Err
	}
	if len(data) > limit {
		return nil, errors.New("it is over 16 MiB, so it cannot be the right file")
	}
	return data, err
}

func (s settings) keys() []string { return slices.Sorted(maps.Keys(s)) }

// mayHoldSecret matches a value that has swallowed another line, by a stray
// backslash, or that was pasted under the wrong key.
var mayHoldSecret = regexp.MustCompile(`(?i)=|password|secret\s*:|-----`)

// show names a setting that is not secret for an error, with its value if that is safe.
func (s settings) show(key string) string {
	if mayHoldSecret.MatchString(s[key]) {
		return key + " (does its line end in a stray backslash?)"
	}
	return fmt.Sprintf("%s %q", key, s[key])
}

// duration returns a setting that is given in milliseconds, or the fallback if it is not set.
func (s settings) duration(key string, fallback time.Duration) (time.Duration, error) {
	value, set := s[key]
	if !set {
		return fallback, nil
	}
	ms, err := strconv.ParseUint(value, 10, 32)
	if err != nil {
		return 0, fmt.Errorf("%s is not a whole number of milliseconds", s.show(key))
	}
	return time.Duration(ms) * time.Millisecond, nil
}

func (s settings) isTrue(key string) bool { return strings.EqualFold(s[key], "true") }

func list(value string) []string {
	return strings.FieldsFunc(value, func(r rune) bool { return r == ',' || unicode.IsSpace(r) })
}
