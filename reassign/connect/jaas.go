package connect

import (
	"errors"
	"regexp"
	"strconv"
	"strings"
)

// The grammar of one login module, as Kafka reads it with Java's StreamTokenizer.
const (
	jaasGap   = `(?:\s|//.*|/\*(?s:.*?)\*/)*`
	jaasWord  = `[\pL\d_$.-]+`
	jaasValue = jaasWord + `|"(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*'`
)

var (
	jaasHead   = regexp.MustCompile(`^` + jaasGap + jaasWord + `\s` + jaasGap + `(?i:required|requisite|sufficient|optional)\b`)
	jaasOption = regexp.MustCompile(`^` + jaasGap + `(` + jaasWord + `)` + jaasGap + `=` + jaasGap + `(` + jaasValue + `)`)
	jaasEnd    = regexp.MustCompile(`^` + jaasGap + `;` + jaasGap + `$`)
	jaasEscape = regexp.MustCompile(`\\(?:[0-3][0-7]{2}|[0-7]{1,2}|.)`)
)

// parseJAAS returns the options of a login module, or none for an empty text.
// Its errors never quote the text: any word may be part of a password.
func parseJAAS(text string) (settings, error) {
	if text == "" {
		return settings{}, nil
	}
	head := jaasHead.FindString(text)
	if head == "" {
		return nil, errors.New(`does not begin with a login module and "required"`)
	}
	options := settings{}
	for text = text[len(head):]; !jaasEnd.MatchString(text); {
		m := jaasOption.FindStringSubmatch(text)
		if m == nil {
			return nil, errors.New("lacks quotes around a value, or does not end at its semicolon")
		}
		options[m[1]] = unquote(m[2])
		text = text[len(m[0]):]
	}
	return options, nil
}

func unquote(value string) string {
	if value[0] != '"' && value[0] != '\'' {
		return value
	}
	return jaasEscape.ReplaceAllStringFunc(value[1:len(value)-1], func(escape string) string {
		escape = escape[1:]
		if octal, err := strconv.ParseUint(escape, 8, 8); err == nil {
			return string(rune(octal))
		}
		if i := strings.Index("abfnrtv", escape); i >= 0 {
			return "\a\b\f\n\r\t\v"[i : i+1]
		}
		return escape
	})
}
