// Package connect turns what operators give Kafka's own tools, bootstrap servers
// and a Java client properties file, into options for a franz-go client.
//
// Package reassign takes a ready client and does not import this package, so a
// program that makes its own client compiles none of the libraries used here.
package connect

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
)

// Options returns the client options for a comma-separated list of bootstrap
// servers and a properties file, as --command-config takes. With no file the
// connection is plaintext; with no servers the file's bootstrap.servers are used.
//
// It supports TLS and mutual TLS with PEM, PKCS12 and JKS stores, and the SASL
// mechanisms PLAIN, SCRAM-SHA-256, SCRAM-SHA-512, OAUTHBEARER, GSSAPI and
// AWS_MSK_IAM. Any other way to log in is an error, and properties that do not
// concern the connection are ignored. docs/connecting.md lists the properties.
//
// Options reads files and makes no connection. A client fetches tokens, tickets
// and AWS credentials when it first needs them, and renews them for as long as it
// lives. Several clients may share the options, and then share one login. If a
// token server or a Kerberos KDC refuses the credentials, the request fails with
// franz-go's kerr.SaslAuthenticationFailed, as it does when a broker refuses them.
//
// No error, from Options or from the client's login, holds a secret.
func Options(bootstrap, propertiesFile string) ([]kgo.Opt, error) {
	if propertiesFile == "" {
		return OptionsFrom(map[string]string{"bootstrap.servers": bootstrap})
	}
	properties, err := readProperties(propertiesFile)
	var opts []kgo.Opt
	if err == nil {
		properties["bootstrap.servers"] = cmp.Or(bootstrap, properties["bootstrap.servers"])
		opts, err = OptionsFrom(properties)
	}
	if err != nil {
		return nil, fmt.Errorf("client properties %s: %w", propertiesFile, err)
	}
	return opts, nil
}

// OptionsFrom is [Options] for properties that come from somewhere other than a
// file, such as a secret store. They must include bootstrap.servers. The map is
// neither changed nor kept.
func OptionsFrom(properties map[string]string) ([]kgo.Opt, error) {
	s := settings{}
	for key, value := range properties {
		s[key] = strings.TrimSpace(value)
	}
	opts, err := s.options()
	if err != nil {
		return nil, err
	}
	seeds, err := s.seeds()
	if err != nil {
		return nil, err
	}
	return append(opts, kgo.SeedBrokers(seeds...)), nil
}

func (s settings) seeds() ([]string, error) {
	const form = "give one or more as host:port, with commas between"
	// The client would quote such an address, and the secret in it, in its errors.
	if strings.ContainsAny(s["bootstrap.servers"], "=@") {
		return nil, errors.New("the bootstrap servers hold a login, or their line ends in a stray backslash; " + form)
	}
	seeds := list(s["bootstrap.servers"])
	if len(seeds) == 0 {
		return nil, errors.New("no bootstrap server; " + form)
	}
	for i, seed := range seeds {
		// Java takes, and ignores, a listener's name in front.
		if _, addr, ok := strings.Cut(seed, "://"); ok {
			seeds[i] = addr
		}
	}
	return seeds, nil
}

func (s settings) options() ([]kgo.Opt, error) {
	for _, key := range s.keys() {
		if s["config.providers"] != "" && securityKey.MatchString(key) && strings.Contains(s[key], "${") {
			return nil, fmt.Errorf("%s refers to a config provider, which is not supported; write the value itself", key)
		}
	}
	opts, err := s.timeouts()
	if err != nil {
		return nil, err
	}
	if id := s["client.id"]; id != "" {
		opts = append(opts, kgo.ClientID(id))
	}
	protocol, err := s.protocol()
	if err != nil {
		return nil, err
	}
	if strings.HasPrefix(protocol, "SASL_") {
		mechanism, err := s.mechanism()
		if err != nil {
			return nil, err
		}
		opts = append(opts, kgo.SASL(mechanism))
	}
	if strings.HasSuffix(protocol, "SSL") {
		config, err := s.tlsConfig()
		if err != nil {
			return nil, err
		}
		opts = append(opts, kgo.DialTLSConfig(config))
	}
	return opts, nil
}

func (s settings) protocol() (string, error) {
	const choices = "PLAINTEXT, SSL, SASL_PLAINTEXT or SASL_SSL"
	switch protocol := strings.ToUpper(s["security.protocol"]); protocol {
	case "PLAINTEXT", "SSL", "SASL_PLAINTEXT", "SASL_SSL":
		return protocol, nil
	case "":
		if _, set := s["security.protocol"]; set {
			return "", errors.New("security.protocol is empty; set it to " + choices)
		}
		// Java would go on in plaintext, which whoever wrote these did not mean.
		if slices.ContainsFunc(s.keys(), securityKey.MatchString) {
			return "", errors.New("there are security settings but no security.protocol, spelt exactly so; set it to " + choices)
		}
		return "PLAINTEXT", nil
	}
	return "", fmt.Errorf("%s is unknown; use %s", s.show("security.protocol"), choices)
}

// securityKey matches the key of a security setting, also as people misspell it:
// in capitals, with underscores or hyphens, or in the quotes of a JSON file.
var securityKey = regexp.MustCompile(`(?i)^\W*(ssl[._-]|sasl[._-]|security[._-]?protocol\W*$)`)

func (s settings) timeouts() ([]kgo.Opt, error) {
	var opts []kgo.Opt
	for _, timeout := range []struct {
		key    string
		option func(time.Duration) kgo.Opt
	}{
		{"request.timeout.ms", func(d time.Duration) kgo.Opt {
			// franz-go refuses values outside this range.
			return kgo.RequestTimeoutOverhead(min(max(d, time.Second), 15*time.Minute))
		}},
		{"default.api.timeout.ms", kgo.RetryTimeout},
		{"socket.connection.setup.timeout.ms", kgo.DialTimeout},
	} {
		if _, set := s[timeout.key]; !set {
			continue
		}
		d, err := s.duration(timeout.key, 0)
		if err != nil {
			return nil, err
		}
		opts = append(opts, timeout.option(d))
	}
	return opts, nil
}
