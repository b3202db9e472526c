package connect

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/jcmturner/gokrb5/v8/client"
	"github.com/jcmturner/gokrb5/v8/config"
	"github.com/jcmturner/gokrb5/v8/keytab"
	"github.com/jcmturner/gokrb5/v8/types"
	"github.com/twmb/franz-go/pkg/sasl"
	"github.com/twmb/franz-go/pkg/sasl/kerberos"
)

// kerberosLogin is the GSSAPI mechanism for a principal with a keytab. It keeps
// one Kerberos client, which caches and renews its tickets, and makes another
// from the files when that one fails. A rotated keytab therefore needs no restart.
type kerberosLogin struct {
	jaas    settings
	service string

	mu     sync.Mutex
	client *client.Client // nil before the first login, and after a failure or Close
}

func (s settings) kerberosMechanism(jaas settings) (sasl.Mechanism, error) {
	if jaas["keyTab"] == "" || jaas["principal"] == "" || !jaas.isTrue("useKeyTab") {
		return nil, errors.New(`GSSAPI, the default sasl.mechanism, needs a keytab, and reads neither the ticket cache nor a JAAS file; ` +
			`set sasl.jaas.config=com.sun.security.auth.module.Krb5LoginModule required useKeyTab=true keyTab="FILE" principal="NAME@REALM";`)
	}
	login := &kerberosLogin{jaas: jaas, service: cmp.Or(jaas["serviceName"], s["sasl.kerberos.service.name"])}
	if login.service == "" || mayHoldSecret.MatchString(login.service) {
		return nil, errors.New("GSSAPI needs sasl.kerberos.service.name: the first part of the brokers' principals, usually kafka")
	}
	// A wrong file is reported at once, and not at the first connection.
	if _, err := login.newClient(); err != nil {
		return nil, err
	}
	return login, nil
}

func (*kerberosLogin) Name() string { return "GSSAPI" }

func (k *kerberosLogin) Authenticate(ctx context.Context, host string) (sasl.Session, []byte, error) {
	k.mu.Lock()
	defer k.mu.Unlock()
	for {
		fresh := k.client == nil
		if fresh {
			var err error
			if k.client, err = k.newClient(); err != nil {
				return nil, nil, err
			}
		}
		session, first, err := kerberos.Auth{Client: k.client, Service: k.service}.AsMechanism().Authenticate(ctx, host)
		if err == nil {
			return session, first, nil
		}
		k.logOut()
		if !fresh {
			continue
		}
		problem := fmt.Sprintf("getting a Kerberos ticket for the service %s at %s: %v", k.service, host, err)
		// The library gives the kind of a failure only as text.
		if strings.Contains(problem, "Networking_Error") || strings.Contains(problem, "KDC_ERR_SVC_UNAVAILABLE") {
			return nil, nil, errors.New(problem)
		}
		return nil, nil, refusal(problem + "; check the keytab, the principal, and that the broker's principal has this host name")
	}
}

// Close ends the renewal of tickets; franz-go calls it when a client closes.
// Another client with the same options logs in again when it needs to.
func (k *kerberosLogin) Close() {
	k.mu.Lock()
	defer k.mu.Unlock()
	k.logOut()
}

func (k *kerberosLogin) logOut() {
	if k.client != nil {
		k.client.Destroy()
		k.client = nil
	}
}

// newClient reads krb5.conf and the keytab. It does not contact the KDC.
func (k *kerberosLogin) newClient() (*client.Client, error) {
	conf, err := readKerberosConfig()
	if err != nil {
		return nil, err
	}
	data, err := readFile(strings.TrimPrefix(k.jaas["keyTab"], "file:"))
	if err != nil {
		return nil, fmt.Errorf("%s: %w", k.jaas.show("keyTab"), err)
	}
	keys := keytab.New()
	if keys.Unmarshal(data) != nil { // its error can quote the keys
		return nil, fmt.Errorf("%s is damaged, or is not a keytab", k.jaas.show("keyTab"))
	}
	user, realm, _ := strings.Cut(k.jaas["principal"], "@")
	if realm = cmp.Or(realm, conf.LibDefaults.DefaultRealm); realm == "" {
		return nil, fmt.Errorf("%s has no realm, and krb5.conf has no default_realm; write it as NAME@REALM", k.jaas.show("principal"))
	}
	// Like Java, ask the KDC only for kinds of key that the keytab holds.
	name, _ := types.ParseSPNString(user)
	conf.LibDefaults.DefaultTktEnctypeIDs = slices.DeleteFunc(conf.LibDefaults.DefaultTktEnctypeIDs, func(kind int32) bool {
		_, _, err := keys.GetEncryptionKey(name, realm, 0, kind)
		return err != nil
	})
	if len(conf.LibDefaults.DefaultTktEnctypeIDs) == 0 {
		return nil, fmt.Errorf("%s has no key for %s of a type in krb5.conf's default_tkt_enctypes; klist -ke lists its keys",
			k.jaas.show("keyTab"), k.jaas.show("principal"))
	}
	// Java does not negotiate FAST either, and Active Directory fails a client that tries.
	return client.NewWithKeytab(user, realm, keys, conf, client.DisablePAFXFAST(true)), nil
}

var (
	javaKerberosConfig = regexp.MustCompile(`-Djava\.security\.krb5\.conf=(\S+)`)
	// canonicalizeSetting has no effect here, and the library refuses its common value "fallback".
	canonicalizeSetting = regexp.MustCompile(`(?m)^\s*dns_canonicalize_hostname\b.*$`)
)

// readKerberosConfig reads the krb5.conf that Kafka's tools are given, or else the system's.
func readKerberosConfig() (*config.Config, error) {
	path := cmp.Or(os.Getenv("KRB5_CONFIG"), "/etc/krb5.conf")
	if m := javaKerberosConfig.FindStringSubmatch(os.Getenv("KAFKA_OPTS")); m != nil {
		path = m[1]
	}
	data, err := readFile(path)
	if err != nil {
		return nil, fmt.Errorf("the Kerberos configuration %s: %w; set KRB5_CONFIG to its path", path, err)
	}
	conf, err := config.NewFromString(canonicalizeSetting.ReplaceAllString(string(data), ""))
	if err != nil && !errors.As(err, new(config.UnsupportedDirective)) {
		return nil, fmt.Errorf("the Kerberos configuration %s: %w", path, err)
	}
	return conf, nil
}
