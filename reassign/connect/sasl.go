package connect

import (
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"

	"github.com/twmb/franz-go/pkg/sasl"
	"github.com/twmb/franz-go/pkg/sasl/plain"
	"github.com/twmb/franz-go/pkg/sasl/scram"
)

func (s settings) mechanism() (sasl.Mechanism, error) {
	const choices = "PLAIN, SCRAM-SHA-256 or SCRAM-SHA-512"
	name := strings.ToUpper(s["sasl.mechanism"])
	switch name {
	case "PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512":
	case "":
		return nil, errors.New("sasl.mechanism is not set, and its default, GSSAPI, is not supported; use " + choices)
	default:
		return nil, fmt.Errorf("%s is not supported; use %s", s.show("sasl.mechanism"), choices)
	}
	options, err := parseJAAS(s["sasl.jaas.config"])
	if err != nil {
		return nil, fmt.Errorf(`sasl.jaas.config %w; write it as: LoginModule required username="..." password="..."; `+
			`and end each line but its last with a backslash`, err)
	}
	user, password := options["username"], options["password"]
	if name == "PLAIN" {
		return plain.Auth{User: user, Pass: password}.AsMechanism(), nil
	}
	auth := scram.Auth{User: user, Pass: password, IsToken: strings.EqualFold(options["tokenauth"], "true")}
	if name == "SCRAM-SHA-256" {
		return auth.AsSha256Mechanism(), nil
	}
	return auth.AsSha512Mechanism(), nil
}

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

// parseJAAS returns the options of a login module, which include a username and
// a password. Its errors never quote the text: any word may be part of the password.
func parseJAAS(text string) (map[string]string, error) {
	if text == "" {
		return nil, errors.New("is not set")
	}
	head := jaasHead.FindString(text)
	if head == "" {
		return nil, errors.New(`does not begin with a login module and "required"`)
	}
	options := map[string]string{}
	for text = text[len(head):]; !jaasEnd.MatchString(text); {
		m := jaasOption.FindStringSubmatch(text)
		if m == nil {
			return nil, errors.New("lacks quotes around a value, or does not end at its semicolon")
		}
		options[m[1]] = unquote(m[2])
		text = text[len(m[0]):]
	}
	for _, key := range []string{"username", "password"} {
		if options[key] == "" {
			return nil, errors.New("has no " + key)
		}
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
