package connect

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/sasl"
	"github.com/twmb/franz-go/pkg/sasl/plain"
	"github.com/twmb/franz-go/pkg/sasl/scram"
)

// mechanism returns the SASL mechanism that the properties describe.
func (s settings) mechanism() (sasl.Mechanism, error) {
	jaas, err := parseJAAS(s["sasl.jaas.config"])
	if err != nil {
		return nil, fmt.Errorf(`sasl.jaas.config %w; write it as: LoginModule required name="value" ...; `+
			`and end each line but its last with a backslash`, err)
	}
	// These would otherwise be told that they lack a keytab, since GSSAPI is the default.
	switch {
	case len(jaas) == 0 && s["sasl.username"] != "":
		return nil, errors.New(`sasl.username is a setting of librdkafka, and this file must have Java's: ` +
			`sasl.mechanism, and sasl.jaas.config=LoginModule required username="..." password="...";`)
	case s["sasl.mechanism"] == "" && jaas["username"] != "":
		return nil, errors.New("sasl.jaas.config has a username, which the default mechanism, GSSAPI, does not take; set sasl.mechanism to PLAIN, SCRAM-SHA-256 or SCRAM-SHA-512")
	}
	switch name := strings.ToUpper(cmp.Or(s["sasl.mechanism"], "GSSAPI")); name {
	case "PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512":
		return s.passwordMechanism(name, jaas)
	case "OAUTHBEARER":
		return s.oauthMechanism(jaas)
	case "GSSAPI":
		return s.kerberosMechanism(jaas)
	case "AWS_MSK_IAM":
		return s.iamMechanism(jaas)
	}
	return nil, fmt.Errorf("%s is not supported; use PLAIN, SCRAM-SHA-256, SCRAM-SHA-512, OAUTHBEARER, GSSAPI or AWS_MSK_IAM", s.show("sasl.mechanism"))
}

func (s settings) passwordMechanism(name string, jaas settings) (sasl.Mechanism, error) {
	const form = `write it as: LoginModule required username="..." password="...";`
	if s["sasl.jaas.config"] == "" {
		return nil, fmt.Errorf("sasl.jaas.config is not set; %s", form)
	}
	for _, key := range []string{"username", "password"} {
		if jaas[key] == "" {
			return nil, fmt.Errorf("sasl.jaas.config has no %s; %s", key, form)
		}
	}
	if name == "PLAIN" {
		return plain.Auth{User: jaas["username"], Pass: jaas["password"]}.AsMechanism(), nil
	}
	auth := scram.Auth{User: jaas["username"], Pass: jaas["password"], IsToken: jaas.isTrue("tokenauth")}
	if name == "SCRAM-SHA-256" {
		return auth.AsSha256Mechanism(), nil
	}
	return auth.AsSha512Mechanism(), nil
}

// onlyClasses refuses a setting that names a Java class other than the known
// ones, since that class may log in as someone else or in another way. Only the
// class's own name counts, because Kafka has moved some between packages.
func (s settings) onlyClasses(key string, known ...string) error {
	if class := s[key]; class != "" && !slices.Contains(known, class[strings.LastIndex(class, ".")+1:]) {
		return fmt.Errorf("%s is Java code that cannot run here; only %s is supported", s.show(key), strings.Join(known, " or "))
	}
	return nil
}

// refusal says that credentials were turned down before any broker saw them. It
// has the class of a broker's refusal, so that callers give up instead of waiting.
type refusal string

func (r refusal) Error() string { return string(r) }
func (refusal) Unwrap() error   { return kerr.SaslAuthenticationFailed }
